"""The `Client` protocol on each library, and the choice between them."""

import importlib.util
import os
from collections.abc import Mapping

from stream_nb.connectors.kafka.address import Address
from stream_nb.connectors.kafka.client import Client
from stream_nb.connectors.kafka.options import CLIENT_VARIABLE, for_client
from stream_nb.errors import SettingsError

_DEFAULTS = {
    "client.id": "stream-nb",
    "reconnect.backoff.max.ms": "1000",
    # What a predictor that was killed leaves behind holds up the others for so long.
    "session.timeout.ms": "10000",
    "heartbeat.interval.ms": "1000",
    "transaction.timeout.ms": "15000",
}


def connect(address: Address, properties: Mapping[str, str]) -> Client:
    """On confluent-kafka if it is installed, unless the environment names the library."""
    installed = importlib.util.find_spec("confluent_kafka") is not None
    name = os.environ.get(CLIENT_VARIABLE) or ("confluent-kafka" if installed else "kafka-python")
    settings = _DEFAULTS | for_client(properties)
    if name == "kafka-python":
        from stream_nb.connectors.kafka.clients.kafka_python import KafkaPythonClient

        return KafkaPythonClient(address, settings)
    if name == "confluent-kafka" and installed:
        from stream_nb.connectors.kafka.clients.confluent import ConfluentClient

        return ConfluentClient(address, settings)
    raise SettingsError(
        f"{CLIENT_VARIABLE} takes kafka-python, or confluent-kafka with the `fast` extra."
    )
