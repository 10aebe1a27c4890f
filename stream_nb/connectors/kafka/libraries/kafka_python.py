"""The `Client` interface on kafka-python."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any

from kafka import (
    KafkaAdminClient,
    KafkaConsumer,
    errors,
)
from kafka import TopicPartition as NativePartition

from stream_nb.connectors.kafka import libraries
from stream_nb.connectors.kafka.address import Address
from stream_nb.connectors.kafka.client import (
    Assignment,
    Committed,
    Description,
    Message,
    TopicPartition,
)
from stream_nb.connectors.kafka.libraries.kafka_python_link import ANSWER_MS, Link, their_offsets
from stream_nb.connectors.kafka.libraries.kafka_python_member import Membership
from stream_nb.connectors.kafka.libraries.kafka_python_producer import KafkaPythonProducer

_BYTES_PER_PARTITION = 1 << 20


class KafkaPythonClient:
    """A consumer for the messages, an admin client for questions, and consumers for the group.

    The first cannot tell a topic's id, and its questions would queue behind a waiting fetch.
    """

    def __init__(self, address: Address, properties: Mapping[str, str]) -> None:
        self._topics, self._link = address.topics, Link(address, properties)
        self._assigned: set[TopicPartition] = set()
        self._in_group: Any = None
        self._membership: Membership | None = None
        self._opened = ExitStack()

    def describe(self, topic: str) -> Description | None:
        with self._link.our_errors():
            (found,) = self._admin.describe_topics([topic])
            if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
                return None
            _check(errors.for_code(found["error_code"]))
            topic_id = found.get("topic_id")
            partitions = frozenset(each["partition_index"] for each in found["partitions"])
            return Description(self._cluster_id, str(topic_id) if topic_id else None, partitions)

    def topic_names(self) -> list[str]:
        with self._link.our_errors():
            return list(self._admin.list_topics())

    def create(self, topic: str) -> None:
        with self._link.our_errors(), suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics({topic: {"num_partitions": -1, "replication_factor": -1}})

    def offsets_at(self, parts: Collection[TopicPartition], when: int) -> dict[TopicPartition, int]:
        asked = dict.fromkeys(_theirs(parts), when)
        with self._link.our_errors():
            found = self._admin.list_partition_offsets(asked, isolation_level="read_committed")
        return {part: answer.offset for part, answer in found.items()}

    def assign(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._assigned = set(offsets)
        with self._link.our_errors():
            self._consumer.assign(_theirs(offsets))
            for part, offset in offsets.items():
                self._consumer.seek(NativePartition(*part), offset)

    def fetch(
        self, parts: Collection[TopicPartition], timeout: float
    ) -> Mapping[TopicPartition, Sequence[Message]]:
        with self._link.our_errors():
            paused = self._consumer.paused()
            self._consumer.resume(*paused.intersection(_theirs(parts)))
            self._consumer.pause(*_theirs(self._assigned.difference(parts, paused)))
            # After a pause, the first poll only sets a half-read fetch aside, and would then sleep.
            return dict(self._consumer.poll(0) or self._consumer.poll(timeout * 1000))

    def positions(self, parts: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        with self._link.our_errors():
            return {part: self._consumer.position(part, timeout_ms=0) for part in _theirs(parts)}

    def committed(
        self, group: str, parts: Collection[TopicPartition]
    ) -> dict[TopicPartition, Committed]:
        with self._link.our_errors():
            consumer = self._in_group = self._in_group or self._open_consumer(group_id=group)
            found = {p: consumer.committed(p, True, timeout_ms=ANSWER_MS) for p in _theirs(parts)}
        return {
            part: Committed(at.offset, (at.metadata or "").rstrip("\0"))
            for part, at in found.items()
            if at
        }

    def commit(self, group: str, offsets: Mapping[TopicPartition, int], note: str) -> None:
        with self._link.our_errors():
            for error in self._admin.alter_group_offsets(
                group, their_offsets(offsets, note)
            ).values():
                _check(error)

    def share(self, group: str) -> Assignment | None:
        with self._link.our_errors():
            if self._membership is None:
                consumer = self._open_consumer(
                    group_id=group, metadata_max_age_ms=libraries.LOOK_AGAIN_MS
                )
                self._membership = Membership(consumer, self._topics)
                self._opened.callback(self._membership.close)
            return self._membership.share()

    def producer(self, transactional_id: str) -> KafkaPythonProducer:
        return KafkaPythonProducer(self._link, transactional_id)

    def close(self) -> None:
        self._opened.close()

    @cached_property
    def _admin(self) -> Any:
        admin = self._link.open(KafkaAdminClient, request_timeout_ms=ANSWER_MS)
        self._opened.callback(admin.close)
        return admin

    @cached_property
    def _cluster_id(self) -> str | None:
        cluster_id: str | None = self._admin.describe_cluster().get("cluster_id")
        return cluster_id

    @cached_property
    def _consumer(self) -> Any:
        allowance = libraries.BYTES_PER_FETCH // max(len(self._assigned), 1)
        return self._open_consumer(
            auto_offset_reset="none",
            max_poll_records=libraries.MESSAGES_PER_FETCH,
            max_partition_fetch_bytes=min(_BYTES_PER_PARTITION, allowance),
            # A fetch that waits at the end of one partition delays those that have more.
            fetch_max_wait_ms=25,
        )

    def _open_consumer(self, **settings: Any) -> Any:
        consumer = self._link.open(
            KafkaConsumer,
            enable_auto_commit=False,
            isolation_level="read_committed",
            allow_auto_create_topics=False,
            metrics_enabled=False,
            **settings,
        )
        self._opened.callback(consumer.close, timeout_ms=ANSWER_MS)
        return consumer


def _theirs(parts: Collection[TopicPartition]) -> list[Any]:
    return [NativePartition(*part) for part in parts]


def _check(error: type[Exception]) -> None:
    if error is not errors.NoError:
        raise error()
