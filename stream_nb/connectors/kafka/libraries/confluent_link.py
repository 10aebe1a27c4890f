"""Opens confluent-kafka's clients, and turns its errors into ours."""

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from stream_nb.connectors.kafka import client
from stream_nb.connectors.kafka.address import Address
from stream_nb.connectors.kafka.properties import without_secrets
from stream_nb.errors import SettingsError

# Java's names for what librdkafka names otherwise.
_RENAMED = {"fetch.max.wait.ms": "fetch.wait.max.ms", "max.request.size": "message.max.bytes"}
# A connection that breaks during a handshake is reported as a failure of the handshake.
_BROKEN = re.compile(
    r"disconnected|transport failure|timed out|reset by peer|broken pipe", re.IGNORECASE
)
_OURS: dict[str, type[Exception]] = {
    "_AUTO_OFFSET_RESET": client.OutOfRangeError,
    "OFFSET_OUT_OF_RANGE": client.OutOfRangeError,
    "ILLEGAL_GENERATION": client.StaleError,
    "UNKNOWN_MEMBER_ID": client.StaleError,
    "MSG_SIZE_TOO_LARGE": client.TooLargeError,
    "RECORD_LIST_TOO_LARGE": client.TooLargeError,
}
_LASTING = re.compile(
    r"AUTHORIZATION_FAILED|UNSUPPORTED|POLICY|_BAD_COMPRESSION|_NOT_IMPLEMENTED|INCONSISTENT_GROUP|"
    r"INVALID_(TRANSACTION_TIMEOUT|SESSION_TIMEOUT|RECORD|GROUP_ID|REPLICATION)|TOPIC_EXCEPTION"
)


class Link:
    def __init__(self, address: Address, properties: Mapping[str, str]) -> None:
        self._address, self._properties = address, properties
        self._denial: Exception | None = None

    @property
    def transaction_seconds(self) -> float:
        return int(self._properties["transaction.timeout.ms"]) / 1000

    def open(self, kind: Any, defaults: Mapping[str, Any]) -> Any:
        given = {_RENAMED.get(name, name): value for name, value in self._properties.items()}
        if given.get("ssl.endpoint.identification.algorithm") == "":
            given["ssl.endpoint.identification.algorithm"] = "none"
        common = {
            "bootstrap.servers": self._address.brokers,
            "allow.auto.create.topics": False,
            "socket.nagle.disable": True,
            "enable.metrics.push": False,
            "log_level": 0,  # we report an outage once, in our own words
            "error_cb": self._on_error,
        }
        try:
            return kind({**common, **defaults, **given})
        except KafkaException as error:
            raise SettingsError(
                f"A Kafka property is wrong: {self._shown(error.args[0])}."
            ) from None

    def answer(self, admin: Any, future: Future[Any]) -> Any:
        """The library would wait out its timeout after a login has failed, so listen meanwhile."""
        self._denial = None
        while not wait([future], 0.05).done:
            admin.poll(0)
            if self._denial:
                raise self._denial
        return future.result()

    @contextmanager
    def our_errors(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as exception:
            error = exception.args[0]
            if error.code() == KafkaError._LOG_TRUNCATION:
                raise client.truncation(str(self._address)) from None
            if _LASTING.search(error.name()):
                raise client.refusal(self._address.brokers, self._shown(error)) from None
            raise _OURS.get(error.name(), client.UnavailableError)(self._shown(error)) from None

    def _on_error(self, error: KafkaError) -> None:
        brokers, cause = self._address.brokers, self._shown(error)
        if _BROKEN.search(cause):
            return
        if error.code() == KafkaError._AUTHENTICATION:
            self._denial = client.login_failure(brokers, cause)
        elif error.code() == KafkaError._SSL or "SSL alert" in cause:
            self._denial = client.tls_failure(brokers, cause)

    def _shown(self, error: KafkaError) -> str:
        return without_secrets(
            re.sub(r"^\S+://\S+: | \(after \d+ms.*", "", error.str()), self._properties
        )


def their_offsets(
    offsets: Mapping[client.TopicPartition, int], note: str = ""
) -> list[TopicPartition]:
    return [TopicPartition(*part, offset, note) for part, offset in offsets.items()]
