"""A real, single-node Apache Kafka on loopback: in a container if possible, else on the JVM."""

import os
import socket
import uuid
from contextlib import closing, contextmanager

from tests.broker.container import ContainerServer
from tests.broker.jvm import JvmServer
from tests.broker.security import LISTENERS, secured
from tests.broker.topic import ScratchTopic, wait_until

SERVERS = {"docker": ContainerServer, "jvm": JvmServer}
SETTINGS = {
    "node.id": 1,
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": ",".join(
        ["PLAINTEXT:PLAINTEXT", "CONTROLLER:PLAINTEXT", *map(":".join, LISTENERS.items())]
    ),
    "group.min.session.timeout.ms": 1000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "log.retention.ms": -1,  # tests invent timestamps, which would look long expired
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
}


class NoBrokerError(Exception):
    """This machine has no means to run a broker."""


class Broker:
    """A broker that keeps its port and its data from `stop` to `start`."""

    def __init__(self, server, ports, authority):
        self.ports, self.authority = ports, authority
        self.address = f"127.0.0.1:{ports['PLAINTEXT']}"
        self._server = server
        self._running = False

    def start(self):
        """Start it unless it is running, and wait until it serves."""
        if not self._running:
            self._server.start()
            self._running = True
            wait_until(self._server.is_ready, "the broker to start", timeout=300)

    def stop(self):
        if self._running:
            self._server.stop()
            self._running = False

    def restart(self):
        self.stop()
        self.start()

    @contextmanager
    def paused(self):
        """The broker keeps its connections and answers nothing, as behind a broken network."""
        self._server.pause()
        try:
            yield
        finally:
            self._server.resume()

    def create_topic(self, partitions=1, name=None, configs=None):
        topic = ScratchTopic(self.address, name or f"test-{uuid.uuid4().hex[:12]}")
        topic.create(partitions, configs)
        return topic


def free_ports(count):
    # All are held until all are known, or the same one could come twice.
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def choose_server():
    """The first way that works here. STREAM_NB_BROKER=docker or jvm allows only that one."""
    only = os.environ.get("STREAM_NB_BROKER")
    for name, server in SERVERS.items():
        if (not only or only == name) and server.is_possible():
            return server
    raise NoBrokerError("A Kafka broker needs a running Docker engine, or Java 17+ and Maven.")


@contextmanager
def running_broker(port=None):
    """A new, empty broker, which is removed with its data on exit."""
    plain, controller_port, *others = free_ports(2 + len(LISTENERS))
    ports = {"PLAINTEXT": port or plain, **dict(zip(LISTENERS, others, strict=True))}
    authority, security = secured()
    advertised = ",".join(f"{name}://127.0.0.1:{number}" for name, number in ports.items())
    settings = SETTINGS | security | {"advertised.listeners": advertised}
    with closing(choose_server()(settings, ports, controller_port)) as server:
        broker = Broker(server, ports, authority)
        broker.start()
        yield broker
