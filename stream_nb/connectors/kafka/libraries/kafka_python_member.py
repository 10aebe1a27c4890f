"""Membership of a consumer group on kafka-python."""

import threading
from collections.abc import Collection, Sequence
from typing import Any

from kafka import ConsumerRebalanceListener

from stream_nb.connectors.kafka.client import Assignment, TopicPartition

_POLL_MS = 500


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Notes what the group assigns, and keeps the group's consumer from fetching it.

    It polls without a pause, in a thread of its own: the library throws away a join that ends
    between two polls, and each new one unsettles the whole group.
    """

    def __init__(self, consumer: Any, topics: Sequence[str]) -> None:
        self._consumer, self._closed = consumer, threading.Event()
        self._share: Assignment | None = None
        self._errors: list[Exception] = []
        consumer.subscribe(topics, listener=self)
        for topic in topics:  # or, as the group's leader, it might share out nothing
            consumer.partitions_for_topic(topic)
        self._thread = threading.Thread(target=self._attend, daemon=True)
        self._thread.start()

    def share(self) -> Assignment | None:
        if self._errors:
            raise self._errors.pop()
        return self._share

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        for part in assigned:
            self._consumer.seek(part, 0)  # else each poll would wait to learn the group's offset
        self._share = Assignment(frozenset(assigned), self._consumer.group_metadata())

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._share = None

    def _attend(self) -> None:
        while not self._closed.is_set():
            try:
                self._consumer.poll(_POLL_MS)
            except Exception as error:  # noqa: BLE001 - raised again by `share`
                self._errors[:] = [error]
                self._closed.wait(_POLL_MS / 1000)
