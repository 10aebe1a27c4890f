import logging
import socket

import pytest

from stream_nb.connectors.kafka.clients.confluent import ConfluentProducer
from stream_nb.connectors.kafka.clients.kafka_python import KafkaPythonProducer


@pytest.fixture(params=["kafka-python", "confluent-kafka"])
def library(request, monkeypatch):
    """Runs a test on each client library."""
    monkeypatch.setenv("STREAM_NB_KAFKA_CLIENT", request.param)
    return request.param


@pytest.fixture
def producer_class(library):
    return {"kafka-python": KafkaPythonProducer, "confluent-kafka": ConfluentProducer}[library]


@pytest.fixture(autouse=True)
def capture_info_logs(caplog):
    caplog.set_level(logging.INFO, logger="stream_nb")


@pytest.fixture
def dead_url():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"kafka://127.0.0.1:{held.getsockname()[1]}/events"
