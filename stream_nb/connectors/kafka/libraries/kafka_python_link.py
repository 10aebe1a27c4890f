"""Opens kafka-python's clients from Kafka's property names, and turns its errors into ours."""

import logging
import re
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from kafka import (
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from stream_nb.connectors.kafka import client
from stream_nb.connectors.kafka.address import Address
from stream_nb.connectors.kafka.libraries import ANSWER_SECONDS
from stream_nb.connectors.kafka.properties import without_secrets
from stream_nb.errors import SettingsError

# It logs every failed attempt as an error. We report an outage once, in our own words.
logging.getLogger("kafka").propagate = False

ANSWER_MS = ANSWER_SECONDS * 1000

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
_OURS: list[tuple[Any, type[Exception]]] = [
    (errors.OffsetOutOfRangeError, client.OutOfRangeError),
    ((errors.CommitFailedError, errors.UnknownMemberIdError), client.StaleError),
    ((errors.MessageSizeTooLargeError, errors.RecordListTooLargeError), client.TooLargeError),
]
_LASTING = (
    errors.AuthorizationError,
    errors.IncompatibleBrokerVersion,
    errors.InvalidTransactionTimeoutError,
    errors.InvalidRecordError,
    errors.InvalidTopicError,
    errors.InvalidGroupIdError,
    errors.InvalidSessionTimeoutError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidReplicationFactorError,
    errors.PolicyViolationError,
    errors.UnsupportedCodecError,
    errors.UnsupportedVersionError,
)


class Link:
    def __init__(self, address: Address, properties: Mapping[str, str]) -> None:
        self._address, self._properties = address, properties
        self._denial: Exception | None = None
        self._settings = dict(_setting(*pair) for pair in properties.items() if pair[0] not in _TLS)
        if "SSL" in properties.get("security.protocol", ""):
            self._settings["ssl_context"] = _tls_context(properties)

    def open(self, kind: Any, **defaults: Any) -> Any:
        given = {name: v for name, v in self._settings.items() if name in kind.DEFAULT_CONFIG}
        # A constructor that fails leaves its I/O thread running, so keep hold of the network.
        with ExitStack() as on_failure:
            try:
                opened = kind(
                    bootstrap_servers=list(self._address.servers),
                    kafka_client=lambda **kw: on_failure.enter_context(
                        closing(self._network(**kw))
                    ),
                    **{"bootstrap_timeout_ms": ANSWER_MS} | defaults | given,
                )
            except (ValueError, errors.KafkaConfigurationError) as error:
                raise SettingsError(f"A Kafka property is wrong: {self._shown(error)}.") from None
            on_failure.pop_all()
        return opened

    @contextmanager
    def our_errors(self) -> Iterator[None]:
        """Many failures that the library calls final do pass, such as a missing leader."""
        brokers = self._address.brokers
        self._denial = None
        try:
            yield
        except errors.LogTruncationError:
            raise client.truncation(str(self._address)) from None
        except errors.KafkaError as error:
            if self._denial:
                raise self._denial from None
            for theirs, ours in _OURS:
                if isinstance(error, theirs):
                    raise ours(self._shown(error)) from error
            if isinstance(error, _LASTING):
                raise client.refusal(brokers, self._shown(error)) from None
            raise client.UnavailableError(self._shown(error)) from error

    def _network(self, **settings: Any) -> Any:
        # The clients do not accept these two, and their defaults block a call for up to 30 seconds.
        settings["socket_connection_setup_timeout_ms"] = ANSWER_MS
        settings["socket_connection_setup_timeout_max_ms"] = ANSWER_MS
        selector = NetworkSelector(**settings)
        connections = _Connections(selector, **settings)
        connections.is_denial = self._note_loss
        return KafkaNetClient(selector, connections)

    def _note_loss(self, error: Exception) -> bool:
        if isinstance(error, _LOGIN_ERRORS):
            self._denial = client.login_failure(self._address.brokers, self._shown(error))
        elif cause := _TLS_ERROR.search(str(error)):
            self._denial = client.tls_failure(self._address.brokers, self._shown(cause[0]))
        return self._denial is not None

    def _shown(self, error: object) -> str:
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


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    """The library only logs a failed login or TLS handshake and tries again, so listen for them."""

    is_denial: Callable[[Exception], bool]

    async def _connect(self, node: Any, connection: Any, **options: Any) -> None:
        connection.close_future.add_errback(self._on_loss)
        await super()._connect(node, connection, **options)

    async def _build_transport(self, node: Any, **options: Any) -> Any:
        """It drops bytes that it reads together with a hang-up, as a refusal and its cause are."""
        transport = await super()._build_transport(node, **options)
        receive, held = transport._sock_recv, list[Exception]()

        def bytes_first() -> tuple[bytes, Exception | None]:
            data, error = (b"", held.pop()) if held else receive()
            held.extend([error] if data and error else [])
            return data, None if data else error

        transport._sock_recv = bytes_first
        return transport

    def _on_loss(self, error: Exception) -> None:
        if self.is_denial(error) and not self.bootstrapped:
            self.close()  # ends the attempts


def their_offsets(offsets: Mapping[client.TopicPartition, int], note: str) -> dict[Any, Any]:
    # confluent-kafka ends a note with NUL, and reads beyond the end of one that has none.
    note = note and f"{note}\0"
    return {TopicPartition(*part): OffsetAndMetadata(at, note) for part, at in offsets.items()}
