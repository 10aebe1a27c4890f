"""The `Client` interface on confluent-kafka."""

import uuid
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any

import confluent_kafka as library
import msgspec
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka import TopicPartition as NativePartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from stream_nb.connectors.kafka import libraries
from stream_nb.connectors.kafka.address import Address
from stream_nb.connectors.kafka.client import (
    Assignment,
    Committed,
    Description,
    Headers,
    Message,
    TopicPartition,
)
from stream_nb.connectors.kafka.libraries import ANSWER_SECONDS
from stream_nb.connectors.kafka.libraries.confluent_link import Link, their_offsets
from stream_nb.connectors.kafka.libraries.confluent_producer import ConfluentProducer

_CONSUMER = {
    "enable.auto.commit": False,
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "group.protocol": "classic",
}
_MEMBER = _CONSUMER | {"topic.metadata.refresh.interval.ms": libraries.LOOK_AGAIN_MS}
_READER = _CONSUMER | {
    "group.id": "stream-nb",  # the library wants a name, but this consumer never joins or commits
    "enable.partition.eof": True,
    "check.crcs": True,
    "fetch.wait.max.ms": 25,
    "fetch.max.bytes": libraries.BYTES_PER_FETCH,
    "queued.max.messages.kbytes": libraries.BYTES_PER_FETCH >> 10,
    "fetch.queue.backoff.ms": 5,  # by default, a full queue stops fetching for a second
}


class _Message(msgspec.Struct, gc=False):
    value: bytes
    key: bytes | None
    headers: Headers | None
    topic: str
    partition: int
    offset: int
    timestamp: int


class ConfluentClient:
    """A consumer for the messages, an admin client for questions, and a consumer for the group."""

    def __init__(self, address: Address, properties: Mapping[str, str]) -> None:
        self._topics, self._link = address.topics, Link(address, properties)
        self._positions: dict[TopicPartition, int] = {}
        self._paused: set[TopicPartition] = set()
        self._in_group: Any = None
        self._joined = False
        self._share: Assignment | None = None
        self._opened = ExitStack()

    def describe(self, topic: str) -> Description | None:
        asked = library.TopicCollection([topic])
        with self._link.our_errors():
            found = self._ask("describe_topics", asked, unless=KafkaError.UNKNOWN_TOPIC_OR_PART)
            if not found:
                return None
            (topic_id, partitions) = found[topic].topic_id, found[topic].partitions
            halves = topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits()
            number = (halves[0] % 2**64) << 64 | halves[1] % 2**64
            written = str(uuid.UUID(int=number)) if number else None
            return Description(self._cluster_id, written, frozenset(p.id for p in partitions))

    def topic_names(self) -> list[str]:
        with self._link.our_errors():
            return list(self._admin.list_topics(timeout=ANSWER_SECONDS).topics)

    def create(self, topic: str) -> None:
        with self._link.our_errors():
            self._ask("create_topics", [NewTopic(topic)], unless=KafkaError.TOPIC_ALREADY_EXISTS)

    def offsets_at(self, parts: Collection[TopicPartition], when: int) -> dict[TopicPartition, int]:
        asked = dict.fromkeys(_theirs(parts), OffsetSpec.for_timestamp(when))
        with self._link.our_errors():
            level = library.IsolationLevel.READ_COMMITTED
            found = self._ask("list_offsets", asked, isolation_level=level)
        return {(part.topic, part.partition): answer.offset for part, answer in found.items()}

    def assign(self, offsets: Mapping[TopicPartition, int]) -> None:
        with self._link.our_errors():
            self._pause(set())
            self._consumer.assign(their_offsets(offsets))
        self._positions = dict(offsets)

    def fetch(
        self, parts: Collection[TopicPartition], timeout: float
    ) -> Mapping[TopicPartition, Sequence[Message]]:
        with self._link.our_errors():
            self._pause(self._positions.keys() - parts)
            # `consume` waits until it has as many as it is asked for.
            events = self._consumer.consume(1, timeout)
            events += self._consumer.consume(libraries.MESSAGES_PER_FETCH, 0) if events else []
            messages = [event for event in events if event.error() is None]
            notices = [e for e in events if e.error()] if len(messages) < len(events) else []
            try:
                ends = dict(filter(None, map(_end_of_partition, notices)))
            except KafkaException:
                self.assign(self._positions)  # the messages beside the error must come again
                raise
            passed = self._consumer.position(_theirs(parts))
        fetched = _by_partition(messages)
        for part, offset in [
            *((part, batch[-1].offset + 1) for part, batch in fetched.items()),
            *(((each.topic, each.partition), each.offset) for each in passed),
            *ends.items(),
        ]:
            if part in parts:
                self._positions[part] = max(self._positions[part], offset)
        return fetched

    def positions(self, parts: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return {part: self._positions[part] for part in parts}

    def committed(
        self, group: str, parts: Collection[TopicPartition]
    ) -> dict[TopicPartition, Committed]:
        with self._link.our_errors():
            found = _checked(self._group_consumer(group).committed(_theirs(parts), ANSWER_SECONDS))
        known = (each for each in found if each.offset >= 0)
        return {(p.topic, p.partition): Committed(p.offset, _note(p)) for p in known}

    def commit(self, group: str, offsets: Mapping[TopicPartition, int], note: str) -> None:
        asked = [library.ConsumerGroupTopicPartitions(group, their_offsets(offsets, note))]
        with self._link.our_errors():
            _checked(self._ask("alter_consumer_group_offsets", asked)[group].topic_partitions)

    def share(self, group: str) -> Assignment | None:
        with self._link.our_errors():
            consumer = self._group_consumer(group)
            if not self._joined:
                consumer.subscribe(list(self._topics), self._on_assign, self._on_revoke)
                self._joined = True
            if event := consumer.poll(0 if self._share else 0.05):
                raise KafkaException(event.error())
        return self._share

    def producer(self, transactional_id: str) -> ConfluentProducer:
        return ConfluentProducer(self._link, transactional_id, self._group_consumer)

    def close(self) -> None:
        self._opened.close()
        self.__dict__.pop("_admin", None)

    def _on_assign(self, consumer: Any, parts: list[Any]) -> None:
        mine = frozenset((part.topic, part.partition) for part in parts)
        self._share = Assignment(mine, consumer.consumer_group_metadata())
        consumer.assign([])  # the other consumer reads them

    def _on_revoke(self, _consumer: Any, _parts: list[Any]) -> None:
        self._share = None

    def _pause(self, parts: set[TopicPartition]) -> None:
        if parts != self._paused:
            self._consumer.pause(_theirs(parts - self._paused))
            self._consumer.resume(_theirs(self._paused - parts))
            self._paused = parts

    def _ask(self, request: str, asked: Any, unless: int | None = None, **options: Any) -> Any:
        futures = getattr(self._admin, request)(asked, request_timeout=ANSWER_SECONDS, **options)
        try:
            return {key: self._link.answer(self._admin, future) for key, future in futures.items()}
        except KafkaException as error:
            if error.args[0].code() == unless:
                return None
            raise

    @cached_property
    def _admin(self) -> Any:
        return self._link.open(AdminClient, {})

    @cached_property
    def _cluster_id(self) -> str | None:
        future = self._admin.describe_cluster(request_timeout=ANSWER_SECONDS)
        cluster_id: str | None = self._link.answer(self._admin, future).cluster_id
        return cluster_id

    @cached_property
    def _consumer(self) -> Any:
        return self._opened.enter_context(self._link.open(library.Consumer, _READER))

    def _group_consumer(self, group: str) -> Any:
        if self._in_group is None:
            consumer = self._link.open(library.Consumer, _MEMBER | {"group.id": group})
            self._in_group = self._opened.enter_context(consumer)
        return self._in_group


def _by_partition(events: list[Any]) -> dict[TopicPartition, list[Message]]:
    of: Any = library.Message
    getters = of.value, of.key, of.headers, of.topic, of.partition, of.offset
    times = map(itemgetter(1), map(of.timestamp, events))
    messages = map(_Message, *(map(getter, events) for getter in getters), times)
    fetched: dict[TopicPartition, list[Message]] = {}
    for part, run in groupby(messages, attrgetter("topic", "partition")):
        fetched.setdefault(part, []).extend(run)
    return fetched


def _end_of_partition(notice: Any) -> tuple[TopicPartition, int] | None:
    code = notice.error().code()
    if code == KafkaError._PARTITION_EOF:
        return (notice.topic(), notice.partition()), notice.offset()
    if code != KafkaError.GROUP_AUTHORIZATION_FAILED:  # it needs no group
        raise KafkaException(notice.error())
    return None


def _theirs(parts: Collection[TopicPartition]) -> list[NativePartition]:
    return [NativePartition(*part) for part in parts]


def _note(part: Any) -> str:
    with suppress(UnicodeDecodeError):  # the library misreads those of other programs
        return part.metadata or ""
    return ""


def _checked(parts: list[Any]) -> list[Any]:
    for part in parts:
        if part.error:
            raise KafkaException(part.error)
    return parts
