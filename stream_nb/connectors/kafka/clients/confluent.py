"""The `Client` and `Producer` protocols on confluent-kafka."""

import logging
import re
import uuid
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import filterfalse, groupby, repeat
from operator import itemgetter
from typing import Any

import confluent_kafka as library
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka import TopicPartition as NativePartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from stream_nb.connectors.kafka.address import Address
from stream_nb.connectors.kafka.client import (
    BYTES_PER_FETCH,
    LARGEST_MESSAGE,
    MESSAGES_PER_FETCH,
    METADATA_MAX_AGE_MS,
    REQUEST_SECONDS,
    Assignment,
    Committed,
    FencedError,
    GroupCommit,
    InvalidRecordError,
    OutgoingMessages,
    OutOfRangeError,
    StaleGenerationError,
    TooLargeError,
    TopicDescription,
    UnavailableError,
    login_failure,
    refusal,
    tls_failure,
    truncation,
)
from stream_nb.connectors.kafka.messages import (
    Messages,
    TopicPartition,
)
from stream_nb.connectors.kafka.options import without_secrets
from stream_nb.errors import SettingsError

_SILENT = logging.getLogger("librdkafka")
_SILENT.disabled = True

_CONSUMER = {
    "enable.auto.commit": False,
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "group.protocol": "classic",
}
_MEMBER = _CONSUMER | {"topic.metadata.refresh.interval.ms": METADATA_MAX_AGE_MS}
_READER = _CONSUMER | {
    "group.id": "stream-nb",  # the library wants a name, but this consumer never joins or commits
    "enable.partition.eof": True,
    "check.crcs": True,
    "fetch.wait.max.ms": 25,
    "fetch.max.bytes": BYTES_PER_FETCH,
    "queued.max.messages.kbytes": BYTES_PER_FETCH >> 10,
    "fetch.queue.backoff.ms": 5,  # by default, a full queue stops fetching for a second
}
_PRODUCER = {
    "partitioner": "murmur2_random",  # as Java and kafka-python place a key
    "message.max.bytes": LARGEST_MESSAGE,
    # A partition has one batch in flight, and the library spins while another is ready.
    "batch.size": 1_000_000,
    "queue.buffering.max.messages": 0,  # no limit, as the sink has one
    "retry.backoff.ms": 10,
    "delivery.report.only.error": True,
}

# Java's names for what librdkafka names otherwise.
_RENAMED = {"fetch.max.wait.ms": "fetch.wait.max.ms", "max.request.size": "message.max.bytes"}
# A connection that breaks during a handshake is reported as a failure of the handshake.
_BROKEN = re.compile(
    r"disconnected|transport failure|timed out|reset by peer|broken pipe", re.IGNORECASE
)
_TRANSLATIONS: dict[str, type[Exception]] = {
    "_AUTO_OFFSET_RESET": OutOfRangeError,
    "OFFSET_OUT_OF_RANGE": OutOfRangeError,
    "ILLEGAL_GENERATION": StaleGenerationError,
    "UNKNOWN_MEMBER_ID": StaleGenerationError,
    "_FENCED": FencedError,
    "PRODUCER_FENCED": FencedError,
    "INVALID_PRODUCER_EPOCH": FencedError,
    "INVALID_RECORD": InvalidRecordError,
    "MSG_SIZE_TOO_LARGE": TooLargeError,
    "RECORD_LIST_TOO_LARGE": TooLargeError,
}
_PERMANENT = re.compile(
    r"AUTHORIZATION_FAILED|UNSUPPORTED|POLICY|_BAD_COMPRESSION|_NOT_IMPLEMENTED|INCONSISTENT_GROUP|"
    r"INVALID_(TRANSACTION_TIMEOUT|SESSION_TIMEOUT|GROUP_ID|REPLICATION)|TOPIC_EXCEPTION"
)


class ConfluentClient:
    """A consumer for the messages, an admin client for questions, and a consumer for each group."""

    batch_size = 20_000

    def __init__(self, address: Address, properties: Mapping[str, str]) -> None:
        self._topics, self._factory = address.topics, ClientFactory(address, properties)
        self._positions: dict[TopicPartition, int] = {}
        self._paused: set[TopicPartition] = set()
        self._group_consumers: dict[tuple[str, str], Any] = {}
        self._denied: dict[str, KafkaError] = {}  # by group
        self._joined = False
        self._assignment: Assignment | None = None
        self._opened = ExitStack()

    @property
    def throttles(self) -> int:
        return self._factory.throttles

    def describe(self, topic: str) -> TopicDescription | None:
        asked = library.TopicCollection([topic])
        with self._factory.translated_errors():
            found = self._request("describe_topics", asked, unless=KafkaError.UNKNOWN_TOPIC_OR_PART)
            if not found:
                return None
            (topic_id, partitions) = found[topic].topic_id, found[topic].partitions
            halves = topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits()
            number = (halves[0] % 2**64) << 64 | halves[1] % 2**64
            written = str(uuid.UUID(int=number)) if number else None
            return TopicDescription(self._cluster_id, written, frozenset(p.id for p in partitions))

    def topic_names(self) -> list[str]:
        with self._factory.translated_errors():
            return list(self._admin.list_topics(timeout=REQUEST_SECONDS).topics)

    def groups(self) -> dict[str, bool]:
        with self._factory.translated_errors():
            future = self._admin.list_consumer_groups(request_timeout=REQUEST_SECONDS)
            found = self._result(self._admin, future)
            if found.errors:
                raise KafkaException(found.errors[0])
        return {group.group_id: not group.is_simple_consumer_group for group in found.valid}

    def delete_group(self, group: str) -> None:
        with self._factory.translated_errors():
            self._request("delete_consumer_groups", [group])

    def create(self, topic: str) -> None:
        with self._factory.translated_errors():
            self._request(
                "create_topics", [NewTopic(topic)], unless=KafkaError.TOPIC_ALREADY_EXISTS
            )

    def offsets_at(
        self, partitions: Collection[TopicPartition], when: int, *, uncommitted: bool = False
    ) -> dict[TopicPartition, int]:
        asked = dict.fromkeys(_native(partitions), OffsetSpec.for_timestamp(when))
        with self._factory.translated_errors():
            level = library.IsolationLevel["READ_UNCOMMITTED" if uncommitted else "READ_COMMITTED"]
            found = self._request("list_offsets", asked, isolation_level=level)
        return {
            (partition.topic, partition.partition): answer.offset
            for partition, answer in found.items()
        }

    def assign(self, offsets: Mapping[TopicPartition, int]) -> None:
        with self._factory.translated_errors():
            self._pause(set())
            self._consumer.assign([NativePartition(*key, at) for key, at in offsets.items()])
        self._positions = dict(offsets)

    def fetch(
        self, partitions: Collection[TopicPartition], timeout: float
    ) -> Mapping[TopicPartition, Messages]:
        with self._factory.translated_errors():
            self._pause(self._positions.keys() - partitions)
            # `consume` waits until it has as many as it is asked for.
            events = self._consumer.consume(1, timeout)
            events += self._consumer.consume(MESSAGES_PER_FETCH, 0) if events else []
            notices = list(filter(library.Message.error, events))
            messages = list(filterfalse(library.Message.error, events)) if notices else events
            try:
                ends = dict(filter(None, map(_end_of_partition, notices)))
            except KafkaException:
                self.assign(self._positions)  # the messages beside the error must come again
                raise
            passed = self._consumer.position(_native(partitions))
        fetched = _by_partition(messages)
        for partition, offset in [
            *((partition, int(batch.offsets[-1]) + 1) for partition, batch in fetched.items()),
            *(((each.topic, each.partition), each.offset) for each in passed),
            *ends.items(),
        ]:
            if partition in partitions:
                self._positions[partition] = max(self._positions[partition], offset)
        return fetched

    def positions(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return {partition: self._positions[partition] for partition in partitions}

    def committed(
        self, group: str, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, Committed]:
        with self._factory.translated_errors():
            consumer = self._group_consumer(group)
            return _committed(consumer.committed(_native(partitions), REQUEST_SECONDS))

    def committed_now(
        self, group: str, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, Committed]:
        """Not by the admin client, whose calls for this crash while a coordinator moves."""
        with self._factory.translated_errors():
            consumer = self._group_consumer(group, "read_uncommitted")
            if group not in self._denied:
                try:
                    return _committed(consumer.committed(_native(partitions), REQUEST_SECONDS))
                except KafkaException:  # a denial is a timeout, and is told once by an event
                    error = None if (event := consumer.poll(0)) is None else event.error()
                    if not error or error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
                        raise
                    self._denied[group] = error
            raise KafkaException(self._denied[group])

    def commit(self, group: str, offsets: Mapping[TopicPartition, Committed]) -> None:
        asked = [library.ConsumerGroupTopicPartitions(group, _native_offsets(offsets))]
        with self._factory.translated_errors():
            _checked(self._request("alter_consumer_group_offsets", asked)[group].topic_partitions)

    def assignment(self, group: str) -> Assignment | None:
        with self._factory.translated_errors():
            consumer = self._group_consumer(group)
            if not self._joined:
                consumer.subscribe(list(self._topics), self._on_assign, self._on_revoke)
                self._joined = True
            if event := consumer.poll(0 if self._assignment else 0.05):
                raise KafkaException(event.error())
        return self._assignment

    def producer(self, transactional_id: str) -> "ConfluentProducer":
        return ConfluentProducer(self._factory, transactional_id, self._group_consumer)

    def close(self) -> None:
        self._opened.close()
        self.__dict__.pop("_admin", None)

    def _on_assign(self, consumer: Any, partitions: list[Any]) -> None:
        assigned = frozenset((partition.topic, partition.partition) for partition in partitions)
        self._assignment = Assignment(assigned, consumer.consumer_group_metadata())
        consumer.assign([])  # the other consumer reads them

    def _on_revoke(self, _consumer: Any, _parts: list[Any]) -> None:
        self._assignment = None

    def _pause(self, partitions: set[TopicPartition]) -> None:
        if partitions != self._paused:
            self._consumer.pause(_native(partitions - self._paused))
            self._consumer.resume(_native(self._paused - partitions))
            self._paused = partitions

    def _request(self, method: str, asked: Any, unless: int | None = None, **options: Any) -> Any:
        admin = self._admin
        futures = getattr(admin, method)(asked, request_timeout=REQUEST_SECONDS, **options)
        try:
            return {key: self._result(admin, future) for key, future in futures.items()}
        except KafkaException as error:
            if error.args[0].code() == unless:
                return None
            raise

    def _result(self, admin: Any, future: Future[Any]) -> Any:
        """An admin client goes on asking a broker that has died, so one that waits is replaced."""
        try:
            return self._factory.result(admin, future)
        except KafkaException as error:
            if error.args[0].code() in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT):
                self.__dict__.pop("_admin", None)
            raise

    @cached_property
    def _admin(self) -> Any:
        return self._factory.open(AdminClient, {})

    @cached_property
    def _cluster_id(self) -> str | None:
        future = self._admin.describe_cluster(request_timeout=REQUEST_SECONDS)
        cluster_id: str | None = self._result(self._admin, future).cluster_id
        return cluster_id

    @cached_property
    def _consumer(self) -> Any:
        return self._opened.enter_context(self._factory.open(library.Consumer, _READER))

    def _group_consumer(self, group: str, isolation: str = "read_committed") -> Any:
        if (key := (group, isolation)) not in self._group_consumers:
            settings = _MEMBER | {"group.id": group, "isolation.level": isolation}
            consumer = self._factory.open(library.Consumer, settings)
            self._group_consumers[key] = self._opened.enter_context(consumer)
        return self._group_consumers[key]


class ConfluentProducer:
    def __init__(
        self, factory: "ClientFactory", transactional_id: str, consumer_of: Callable[[str], Any]
    ) -> None:
        self._factory, self._consumer_of = factory, consumer_of
        self._failures = failures = deque[KafkaError]()
        self._producer = factory.open(
            library.Producer,
            _PRODUCER
            | {
                "transactional.id": transactional_id,
                "throttle_cb": factory.on_throttle,
                "on_delivery": lambda error, _: None if failures else failures.append(error),
            },
        )
        self.timeout = int(factory.properties["transaction.timeout.ms"]) / 1000
        with factory.translated_errors():
            self._producer.init_transactions(2 * REQUEST_SECONDS)

    def close(self) -> None:
        self._producer.purge(blocking=False)
        del self._producer

    def transact(self, messages: Sequence[OutgoingMessages], commit: GroupCommit) -> None:
        producer = self._producer
        with self._factory.translated_errors():
            producer.begin_transaction()
            try:
                for each in messages:
                    self._send(each)
                offsets, group = _native_offsets(commit.offsets), self._group_metadata(commit)
                producer.send_offsets_to_transaction(offsets, group, self.timeout)
                producer.commit_transaction(self.timeout)
                producer.poll(0)  # reports any throttling
            except KafkaException:
                producer.poll(0)
                if self._failures:  # the first cause
                    raise KafkaException(self._failures[0]) from None
                raise

    def _group_metadata(self, commit: GroupCommit) -> Any:
        if commit.assignment:
            return commit.assignment.group_metadata
        return self._consumer_of(commit.group).consumer_group_metadata()

    def _send(self, messages: OutgoingMessages) -> None:
        topic, keys, values, headers = messages
        produce = self._producer.produce
        if headers:
            for key, value, each in zip(keys, values, headers, strict=True):
                produce(topic, value, key, headers=list(each))
        else:
            deque(map(produce, repeat(topic), values, keys), maxlen=0)


class ClientFactory:
    """Opens the library's clients, and translates its errors."""

    def __init__(self, address: Address, properties: Mapping[str, str]) -> None:
        self._address, self.properties = address, properties
        self._auth_failure: Exception | None = None
        self.throttles = 0

    def open(self, kind: Any, defaults: Mapping[str, Any]) -> Any:
        given = {_RENAMED.get(name, name): value for name, value in self.properties.items()}
        if given.get("ssl.endpoint.identification.algorithm") == "":
            given["ssl.endpoint.identification.algorithm"] = "none"
        common = {
            "bootstrap.servers": self._address.brokers,
            "allow.auto.create.topics": False,
            "socket.nagle.disable": True,
            "enable.metrics.push": False,
            "log_level": 0,  # we report an outage once, in our own words
            "logger": _SILENT,  # a fatal error too, which no level keeps off stderr
            "error_cb": self._on_error,
        }
        try:
            return kind({**common, **defaults, **given})
        except KafkaException as error:
            raise SettingsError(
                f"A Kafka property is wrong: {self._redacted(error.args[0])}."
            ) from None

    def result(self, admin: Any, future: Future[Any]) -> Any:
        """The library would wait out its timeout after a login has failed, so listen meanwhile."""
        self._auth_failure = None
        while not wait([future], 0.05).done:
            admin.poll(0)
            if self._auth_failure:
                raise self._auth_failure
        return future.result()

    @contextmanager
    def translated_errors(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as exception:
            error = exception.args[0]
            if error.code() == KafkaError._LOG_TRUNCATION:
                raise truncation(str(self._address)) from None
            if _PERMANENT.search(error.name()):
                raise refusal(self._address.brokers, self._redacted(error)) from None
            raise _TRANSLATIONS.get(error.name(), UnavailableError)(self._redacted(error)) from None

    def on_throttle(self, event: Any) -> None:
        self.throttles += event.throttle_time > 0

    def _on_error(self, error: KafkaError) -> None:
        brokers, cause = self._address.brokers, self._redacted(error)
        if _BROKEN.search(cause):
            return
        if error.code() == KafkaError._AUTHENTICATION:
            self._auth_failure = login_failure(brokers, cause, self.properties)
        elif error.code() == KafkaError._SSL or "SSL alert" in cause:
            self._auth_failure = tls_failure(brokers, cause)

    def _redacted(self, error: KafkaError) -> str:
        return without_secrets(
            re.sub(r"^\S+://\S+: | \(after \d+ms.*", "", error.str()), self.properties
        )


def _by_partition(events: list[Any]) -> dict[TopicPartition, Messages]:
    of: Any = library.Message
    grouped: dict[TopicPartition, list[Any]] = {}
    for topic, of_topic in groupby(events, of.topic):
        for number, run in groupby(of_topic, of.partition):
            grouped.setdefault((topic, number), []).extend(run)
    return {
        partition: Messages.of(
            partition,
            len(run),
            *(map(getter, run) for getter in (of.value, of.key, of.headers, of.offset)),
            map(itemgetter(1), map(of.timestamp, run)),
        )
        for partition, run in grouped.items()
    }


def _end_of_partition(notice: Any) -> tuple[TopicPartition, int] | None:
    code = notice.error().code()
    if code == KafkaError._PARTITION_EOF:
        return (notice.topic(), notice.partition()), notice.offset()
    if code != KafkaError.GROUP_AUTHORIZATION_FAILED:  # it needs no group
        raise KafkaException(notice.error())
    return None


def _native(partitions: Collection[TopicPartition]) -> list[NativePartition]:
    return [NativePartition(*partition) for partition in partitions]


def _native_offsets(offsets: Mapping[TopicPartition, Committed]) -> list[NativePartition]:
    return [NativePartition(*partition, *committed) for partition, committed in offsets.items()]


def _committed(partitions: list[Any]) -> dict[TopicPartition, Committed]:
    known = (each for each in _checked(partitions) if each.offset >= 0)
    return {(p.topic, p.partition): Committed(p.offset, _metadata(p)) for p in known}


def _metadata(partition: Any) -> str:
    with suppress(UnicodeDecodeError):  # the library misreads those of other programs
        return partition.metadata or ""
    return ""


def _checked(partitions: list[Any]) -> list[Any]:
    for partition in partitions:
        if partition.error:
            raise KafkaException(partition.error)
    return partitions
