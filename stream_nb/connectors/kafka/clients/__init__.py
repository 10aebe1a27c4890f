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
# The logins that only one library has, and how to get that one.
_ONLY_ON = {
    "OAUTHBEARER": ("confluent-kafka", "Run pip install 'stream-nb[fast]', and leave"),
    "AWS_MSK_IAM": ("kafka-python", "Leave"),
}


def connect(address: Address, properties: Mapping[str, str]) -> Client:
    """On confluent-kafka if it is installed, unless the environment or the login says otherwise."""
    installed = importlib.util.find_spec("confluent_kafka") is not None
    mechanism = properties.get("sasl.mechanism", "")
    fast = installed and mechanism != "AWS_MSK_IAM"
    name = os.environ.get(CLIENT_VARIABLE) or ("confluent-kafka" if fast else "kafka-python")
    needed, cure = _ONLY_ON.get(mechanism, (name, ""))
    if name != needed:
        raise SettingsError(f"{mechanism} works only on {needed}. {cure} {CLIENT_VARIABLE} unset.")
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
