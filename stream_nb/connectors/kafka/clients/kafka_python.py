"""The `Client` and `Producer` protocols on kafka-python."""

import logging
import re
import ssl
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from itertools import repeat
from operator import attrgetter
from typing import Any

from kafka import (
    ConsumerRebalanceListener,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    errors,
)
from kafka import TopicPartition as NativePartition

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
from stream_nb.connectors.kafka.clients.kafka_python_network import open_network, skip_close_at_exit
from stream_nb.connectors.kafka.messages import Messages, TopicPartition
from stream_nb.connectors.kafka.options import without_secrets
from stream_nb.errors import SettingsError

# It logs every failed attempt as an error. We report an outage once, in our own words.
logging.getLogger("kafka").propagate = False

_REQUEST_MS = REQUEST_SECONDS * 1000
_BYTES_PER_PARTITION = 1 << 20
_POLL_MS = 500
_PARTS = [attrgetter(name) for name in ("value", "key", "headers", "offset", "timestamp")]

_KNOWN = (
    KafkaAdminClient.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
)
_RENAMED = {"sasl.username": "sasl_plain_username", "sasl.password": "sasl_plain_password"}
_TLS = (
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.key.password",
    "ssl.endpoint.identification.algorithm",
)
_LOGIN_ERRORS = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)
_TLS_ERROR = re.compile(r"\[SSL: (?!UNEXPECTED_EOF)[^(]*")
_TRANSLATIONS: list[tuple[Any, type[Exception]]] = [
    (errors.OffsetOutOfRangeError, OutOfRangeError),
    ((errors.CommitFailedError, errors.UnknownMemberIdError), StaleGenerationError),
    ((errors.MessageSizeTooLargeError, errors.RecordListTooLargeError), TooLargeError),
    (errors.InvalidRecordError, InvalidRecordError),
]
# By name, since the library may only quote them in another error.
_FENCED = re.compile("ProducerFencedError|InvalidProducerEpochError")
_PERMANENT = (
    errors.AuthorizationError,
    errors.IncompatibleBrokerVersion,
    errors.InvalidTransactionTimeoutError,
    errors.InvalidTopicError,
    errors.InvalidGroupIdError,
    errors.InvalidSessionTimeoutError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidReplicationFactorError,
    errors.PolicyViolationError,
    errors.UnsupportedCodecError,
    errors.UnsupportedVersionError,
)


class KafkaPythonClient:
    """A consumer for the messages, an admin client for questions, and consumers for the group.

    The first cannot tell a topic's id, and its questions would queue behind a waiting fetch.
    """

    batch_size = 10_000

    def __init__(self, address: Address, properties: Mapping[str, str]) -> None:
        self._topics, self._factory = address.topics, ClientFactory(address, properties)
        self._assigned: set[TopicPartition] = set()
        self._group_consumers: dict[str, Any] = {}
        self._membership: _Membership | None = None
        self._group_admin: Any = None
        self._opened = ExitStack()
        self._opened.callback(self._close_group_admin)

    @property
    def throttles(self) -> int:
        return self._factory.throttles

    def describe(self, topic: str) -> TopicDescription | None:
        with self._factory.translated_errors():
            (found,) = self._admin.describe_topics([topic])
            if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
                return None
            _check(errors.for_code(found["error_code"]))
            topic_id = found.get("topic_id")
            partitions = frozenset(each["partition_index"] for each in found["partitions"])
            return TopicDescription(
                self._cluster_id, str(topic_id) if topic_id else None, partitions
            )

    def topic_names(self) -> list[str]:
        with self._factory.translated_errors():
            return list(self._admin.list_topics())

    def groups(self) -> dict[str, bool]:
        with self._factory.translated_errors():
            return {g["group_id"]: bool(g["protocol_type"]) for g in self._admin.list_groups()}

    def delete_group(self, group: str) -> None:
        with self._asking_coordinator() as admin:
            admin.delete_groups([group])

    def create(self, topic: str) -> None:
        with self._factory.translated_errors(), suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics({topic: {"num_partitions": -1, "replication_factor": -1}})

    def offsets_at(
        self, partitions: Collection[TopicPartition], when: int, *, uncommitted: bool = False
    ) -> dict[TopicPartition, int]:
        asked = dict.fromkeys(_native(partitions), when)
        with self._factory.translated_errors():
            level = "read_uncommitted" if uncommitted else "read_committed"
            found = self._admin.list_partition_offsets(asked, isolation_level=level)
        return {partition: answer.offset for partition, answer in found.items()}

    def assign(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._assigned = set(offsets)
        with self._factory.translated_errors():
            self._consumer.assign(_native(offsets))
            for partition, offset in offsets.items():
                self._consumer.seek(NativePartition(*partition), offset)

    def fetch(
        self, partitions: Collection[TopicPartition], timeout: float
    ) -> Mapping[TopicPartition, Messages]:
        with self._factory.translated_errors():
            paused = self._consumer.paused()
            self._consumer.resume(*paused.intersection(_native(partitions)))
            self._consumer.pause(*_native(self._assigned.difference(partitions, paused)))
            # After a pause, the first poll only sets a half-read fetch aside, and would then sleep.
            fetched = self._consumer.poll(0) or self._consumer.poll(timeout * 1000)
        return {
            partition: Messages.of(partition, len(run), *(map(part, run) for part in _PARTS))
            for partition, run in fetched.items()
        }

    def positions(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        with self._factory.translated_errors():
            return {
                partition: self._consumer.position(partition, timeout_ms=0)
                for partition in _native(partitions)
            }

    def committed(
        self, group: str, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, Committed]:
        with self._factory.translated_errors():
            if group not in self._group_consumers:
                self._group_consumers[group] = self._open_consumer(group_id=group)
            consumer = self._group_consumers[group]
            found = {
                p: consumer.committed(p, True, timeout_ms=_REQUEST_MS) for p in _native(partitions)
            }
        return _committed(found)

    def committed_now(
        self, group: str, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, Committed]:
        with self._asking_coordinator() as admin:
            return _committed(admin.list_group_offsets({group: _native(partitions)})[group])

    def commit(self, group: str, offsets: Mapping[TopicPartition, Committed]) -> None:
        with self._asking_coordinator() as admin:
            for error in admin.alter_group_offsets(group, _native_offsets(offsets)).values():
                _check(error)

    def assignment(self, group: str) -> Assignment | None:
        with self._factory.translated_errors():
            if self._membership is None:
                consumer = self._open_consumer(
                    group_id=group, metadata_max_age_ms=METADATA_MAX_AGE_MS
                )
                self._membership = _Membership(consumer, self._topics)
                self._opened.callback(self._membership.close)
            return self._membership.assignment()

    def producer(self, transactional_id: str) -> "KafkaPythonProducer":
        return KafkaPythonProducer(self._factory, transactional_id)

    def close(self) -> None:
        self._opened.close()

    @contextmanager
    def _asking_coordinator(self) -> Iterator[Any]:
        """An admin client never forgets a group's coordinator, so one that fails is replaced."""
        with self._factory.translated_errors(), ExitStack() as on_failure:
            on_failure.callback(self._close_group_admin)
            if self._group_admin is None:
                self._group_admin = self._factory.open(
                    KafkaAdminClient, request_timeout_ms=_REQUEST_MS
                )
            yield self._group_admin
            on_failure.pop_all()

    def _close_group_admin(self) -> None:
        admin, self._group_admin = self._group_admin, None
        if admin:
            admin.close()

    @cached_property
    def _admin(self) -> Any:
        admin = self._factory.open(KafkaAdminClient, request_timeout_ms=_REQUEST_MS)
        self._opened.callback(admin.close)
        return admin

    @cached_property
    def _cluster_id(self) -> str | None:
        cluster_id: str | None = self._admin.describe_cluster().get("cluster_id")
        return cluster_id

    @cached_property
    def _consumer(self) -> Any:
        allowance = BYTES_PER_FETCH // max(len(self._assigned), 1)
        return self._open_consumer(
            auto_offset_reset="none",
            max_poll_records=MESSAGES_PER_FETCH,
            max_partition_fetch_bytes=min(_BYTES_PER_PARTITION, allowance),
            # A fetch that waits at the end of one partition delays those that have more.
            fetch_max_wait_ms=25,
        )

    def _open_consumer(self, **settings: Any) -> Any:
        consumer = self._factory.open(
            KafkaConsumer,
            enable_auto_commit=False,
            isolation_level="read_committed",
            allow_auto_create_topics=False,
            metrics_enabled=False,
            **settings,
        )
        self._opened.callback(consumer.close, timeout_ms=_REQUEST_MS)
        return consumer


class _Producer(KafkaProducer):  # type: ignore[misc]
    def flush(self, timeout: float | None = None) -> None:
        """Ignores errors, which a split batch causes and which would keep `close` from closing."""
        with suppress(errors.KafkaError):
            super().flush(timeout)


class KafkaPythonProducer:
    def __init__(self, factory: "ClientFactory", transactional_id: str) -> None:
        self._factory = factory
        with factory.translated_errors(), ExitStack() as on_failure:
            self._producer = factory.open(
                _Producer,
                transactional_id=transactional_id,
                allow_auto_create_topics=False,
                metrics_enabled=False,
                max_block_ms=2 * _REQUEST_MS,
                max_request_size=LARGEST_MESSAGE,
                batch_size=1 << 18,
                linger_ms=100,  # the end of a transaction sends what waits
                retry_backoff_ms=10,
            )
            skip_close_at_exit(self._producer)
            on_failure.callback(self.close)
            self._producer.init_transactions()
            on_failure.pop_all()
        self.timeout: float = self._producer.config["transaction_timeout_ms"] / 1000

    def transact(self, messages: Sequence[OutgoingMessages], commit: GroupCommit) -> None:
        group = commit.assignment.group_metadata if commit.assignment else commit.group
        with self._factory.translated_errors():
            self._producer.begin_transaction()
            self._send(messages)
            self._producer.send_offsets_to_transaction(_native_offsets(commit.offsets), group)
            self._producer.commit_transaction()

    def close(self) -> None:
        self._producer.close(timeout=0.1)

    def _send(self, messages: Sequence[OutgoingMessages]) -> None:
        producer, sent = self._producer, list[Any]()
        try:
            for topic, keys, values, headers in messages:
                lists = map(_header_list, headers) if headers else repeat(None)
                sent.extend(map(producer.send, repeat(topic), values, keys, lists))
        finally:
            producer.flush()
            for future in sent:  # only they tell of a failure, and of its first cause
                if future.exception or not future.is_done:
                    future.get()


class _Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Membership of a consumer group. It keeps the group's consumer from fetching anything.

    It polls without a pause, in a thread of its own: the library throws away a join that ends
    between two polls, and each new one unsettles the whole group.
    """

    def __init__(self, consumer: Any, topics: Sequence[str]) -> None:
        self._consumer, self._closed = consumer, threading.Event()
        self._assignment: Assignment | None = None
        self._errors: list[Exception] = []
        consumer.subscribe(topics, listener=self)
        for topic in topics:  # or, as the group's leader, it might assign nothing
            consumer.partitions_for_topic(topic)
        self._thread = threading.Thread(target=self._keep_polling, daemon=True)
        self._thread.start()

    def assignment(self) -> Assignment | None:
        if self._errors:
            raise self._errors.pop()
        return self._assignment

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        for partition in assigned:
            self._consumer.seek(
                partition, 0
            )  # else each poll would wait to learn the group's offset
        self._assignment = Assignment(frozenset(assigned), self._consumer.group_metadata())

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._assignment = None

    def _keep_polling(self) -> None:
        while not self._closed.is_set():
            try:
                self._consumer.poll(_POLL_MS)
            except Exception as error:  # noqa: BLE001 - raised again by `assignment`
                self._errors[:] = [error]
                self._closed.wait(_POLL_MS / 1000)


class ClientFactory:
    """Opens the library's clients from Kafka's property names, and translates its errors."""

    def __init__(self, address: Address, properties: Mapping[str, str]) -> None:
        self._address, self._properties = address, properties
        self._auth_failure: Exception | None = None
        self.throttles = 0
        if properties.get("sasl.mechanism") == "AWS_MSK_IAM":
            _check_aws_login()
        self._settings = dict(_setting(*pair) for pair in properties.items() if pair[0] not in _TLS)
        if "SSL" in properties.get("security.protocol", ""):
            self._settings["ssl_context"] = _tls_context(properties)

    def open(self, kind: Any, **defaults: Any) -> Any:
        given = {name: v for name, v in self._settings.items() if name in kind.DEFAULT_CONFIG}
        # A constructor that fails leaves its I/O thread running, so keep hold of the network.
        with ExitStack() as on_failure:

            def network(**settings: Any) -> Any:
                opened = open_network(
                    self._is_auth_failure, self._on_throttle, _REQUEST_MS, settings
                )
                return on_failure.enter_context(closing(opened))

            try:
                opened = kind(
                    bootstrap_servers=list(self._address.servers),
                    kafka_client=network,
                    **{"bootstrap_timeout_ms": _REQUEST_MS} | defaults | given,
                )
            except (ValueError, errors.KafkaConfigurationError) as error:
                raise SettingsError(
                    f"A Kafka property is wrong: {self._redacted(error)}."
                ) from None
            on_failure.pop_all()
        return opened

    @contextmanager
    def translated_errors(self) -> Iterator[None]:
        """Many failures that the library calls final do pass, such as a missing leader."""
        brokers = self._address.brokers
        self._auth_failure = None
        try:
            yield
        except errors.LogTruncationError:
            raise truncation(str(self._address)) from None
        except errors.KafkaError as error:
            if self._auth_failure:
                raise self._auth_failure from None
            for native, translated in _TRANSLATIONS:
                if isinstance(error, native):
                    raise translated(self._redacted(error)) from error
            if _FENCED.search(str(error)):
                raise FencedError(self._redacted(error)) from error
            if isinstance(error, _PERMANENT):
                raise refusal(brokers, self._redacted(error)) from None
            raise UnavailableError(self._redacted(error)) from error

    def _on_throttle(self) -> None:
        self.throttles += 1

    def _is_auth_failure(self, error: Exception) -> bool:
        if isinstance(error, _LOGIN_ERRORS):
            brokers = self._address.brokers
            self._auth_failure = login_failure(brokers, self._redacted(error), self._properties)
        elif cause := _TLS_ERROR.search(str(error)):
            self._auth_failure = tls_failure(self._address.brokers, self._redacted(cause[0]))
        return self._auth_failure is not None

    def _redacted(self, error: object) -> str:
        return without_secrets(error, self._properties)


def _setting(name: str, value: str) -> tuple[str, Any]:
    """A property as the library names and types it."""
    key = _RENAMED.get(name, name.replace(".", "_"))
    default = _KNOWN.get(key, ...)
    if isinstance(default, bool):
        return key, value.lower() == "true"
    if isinstance(default, int | float) or (default is None and key.endswith("_bytes")):
        try:
            return key, int(value)
        except ValueError:
            raise SettingsError(f"The Kafka property {name} takes a whole number.") from None
    if not isinstance(default, str | None) or "_" in name or key.startswith("ssl_"):
        raise SettingsError(f"kafka-python has no property {name}. Check its spelling.")
    return key, None if (key, value) == ("compression_type", "none") else value


def _check_aws_login() -> None:
    """The library would take anything that is missing here for a broker that does not answer."""
    try:
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session
    except ImportError:
        raise SettingsError("AWS_MSK_IAM needs botocore: pip install 'stream-nb[s3]'.") from None
    try:
        session = Session()
        if not session.get_config_variable("region"):
            raise SettingsError("AWS_MSK_IAM needs the cluster's region. Set AWS_DEFAULT_REGION.")
        if (credentials := session.get_credentials()) is None:
            raise SettingsError(
                "AWS_MSK_IAM found no credentials. Give this machine a role, or set AWS_PROFILE, "
                "or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        raise SettingsError(f"AWS_MSK_IAM cannot get its credentials: {error}") from None


def _tls_context(properties: Mapping[str, str]) -> ssl.SSLContext:
    authority, certificate, key, password, identification = map(properties.get, _TLS)
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            context.load_cert_chain(certificate, key, password or "")
    except OSError as error:
        raise SettingsError(
            f"Cannot load the TLS files: {error}. They must be PEM, and an encrypted key needs "
            "the right ssl.key.password."
        ) from None
    context.check_hostname = identification not in ("", "none")
    return context


def _header_list(headers: Collection[tuple[str, bytes | None]]) -> list[tuple[str, bytes]]:
    return [(name, value or b"") for name, value in headers]  # it cannot send a null


def _native(partitions: Collection[TopicPartition]) -> list[Any]:
    return [NativePartition(*partition) for partition in partitions]


def _native_offsets(offsets: Mapping[TopicPartition, Committed]) -> dict[Any, Any]:
    # confluent-kafka ends metadata with NUL, and reads beyond the end of any that has none.
    return {
        NativePartition(*partition): OffsetAndMetadata(offset, f"{metadata}\0")
        for partition, (offset, metadata) in offsets.items()
    }


def _committed(offsets: Mapping[TopicPartition, Any]) -> dict[TopicPartition, Committed]:
    return {
        partition: Committed(at.offset, (at.metadata or "").rstrip("\0"))
        for partition, at in offsets.items()
        if at and at.offset >= 0
    }


def _check(error: type[Exception]) -> None:
    if error is not errors.NoError:
        raise error()
