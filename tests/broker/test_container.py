"""The container's set-up on the real testcontainers, with a stand-in for the Docker engine."""

from unittest import mock

import pytest

import docker
from tests.broker import SERVERS, running_broker
from tests.broker.container import ContainerServer


@pytest.fixture
def engine(monkeypatch):
    monkeypatch.delenv("STREAM_NB_BROKER", raising=False)
    monkeypatch.setattr(ContainerServer, "is_possible", lambda: True)
    monkeypatch.setitem(SERVERS, "jvm", mock.Mock())
    with mock.patch("testcontainers.core.container.DockerClient", autospec=True) as client:
        client.return_value.client = mock.Mock()
        client.return_value.create.return_value.logs.return_value = b"Kafka Server started"
        yield client.return_value


def test_every_port_is_published_on_loopback_only(engine):
    with running_broker() as broker:
        published = docker.utils.convert_port_bindings(engine.create.call_args.kwargs["ports"])
    assert published == {
        f"{port}/tcp": [{"HostIp": "127.0.0.1", "HostPort": str(port)}]
        for port in broker.ports.values()
    }
    SERVERS["jvm"].assert_not_called()


def test_a_container_that_cannot_start_is_removed_and_the_jvm_is_used(engine):
    engine.start.side_effect = docker.errors.APIError("no space left")
    with running_broker():
        SERVERS["jvm"].return_value.start.assert_called_once()
        engine.create.return_value.remove.assert_called_once()
