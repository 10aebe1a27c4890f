"""A real Apache Kafka on loopback: one node in a container or on the JVM, or a cluster."""

import os
import socket
import sys
import uuid
from contextlib import ExitStack, closing, contextmanager

from kafka import KafkaAdminClient
from kafka.protocol.admin.client_quotas import AlterClientQuotasRequest

from tests.broker.container import ContainerServer
from tests.broker.jvm import JvmServer
from tests.broker.security import LISTENERS, secured
from tests.broker.topic import ScratchTopic, wait_until

SERVERS = {"docker": ContainerServer, "jvm": JvmServer}
SETTINGS = {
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

    def launch(self):
        if not self._running:
            self._server.start()
            self._running = True

    def start(self):
        """Start it unless it is running, and wait until it serves."""
        self.launch()
        wait_until(self._server.is_ready, "the broker to start", timeout=300)

    def stop(self):
        if self._running:
            self._server.stop()
            self._running = False

    def kill(self):
        self._server.kill()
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

    def limit_producer(self, client_id, bytes_per_second):
        """Set a quota, for which neither library has a call."""
        entry = AlterClientQuotasRequest.EntryData
        entity = entry.EntityData(entity_type="client-id", entity_name=client_id)
        rate = entry.OpData(key="producer_byte_rate", value=bytes_per_second, remove=False)
        request = AlterClientQuotasRequest(
            entries=[entry(entity=[entity], ops=[rate])], validate_only=False
        )

        async def send():
            return await admin._manager.send(request)

        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            assert not admin._manager.run(send).entries[0].error_code

    def create_topic(self, partitions=1, name=None, configs=None):
        return _new_topic(self.address, partitions, name, configs)


class Cluster:
    """Brokers by their ids. Each topic has a replica on all of them."""

    def __init__(self, brokers):
        self.brokers = brokers
        self.address = ",".join(broker.address for broker in brokers.values())

    def create_topic(self, partitions=1):
        return _new_topic(self.address, partitions)


def _new_topic(address, partitions, name=None, configs=None):
    topic = ScratchTopic(address, name or f"test-{uuid.uuid4().hex[:12]}")
    topic.create(partitions, configs)
    return topic


def free_ports(count):
    # All are held until all are known, or the same one could come twice.
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


@contextmanager
def running_broker(port=None, settings=None):
    """A new, empty broker, which is removed with its data on exit.

    It runs in the first way that works. STREAM_NB_BROKER=docker or jvm allows only that one.
    """
    only = os.environ.get("STREAM_NB_BROKER")
    ways = [name for name in SERVERS if (only or name) == name and SERVERS[name].is_possible()]
    for name in ways:
        with ExitStack() as stack:
            try:
                brokers = stack.enter_context(_running(SERVERS[name], [port], settings or {}))
            except Exception as error:
                if name == ways[-1]:
                    raise
                sys.stderr.write(f"The broker did not start on {name}, so on to the JVM: {error}\n")
                continue
            yield brokers[1]
            return
    raise NoBrokerError("A Kafka broker needs a running Docker engine, or Java 17+ and Maven.")


@contextmanager
def running_cluster(size):
    """New brokers on the JVM, each also a controller, which can lose any one of them."""
    if not JvmServer.is_possible():
        raise NoBrokerError("A Kafka cluster needs Java 17+ and Maven.")
    settings = {name: size for name in SETTINGS if name.endswith("replication.factor")}
    settings |= {"min.insync.replicas": size - 1, "transaction.state.log.min.isr": size - 1}
    settings |= {"broker.session.timeout.ms": 4000, "broker.heartbeat.interval.ms": 500}
    with _running(JvmServer, [None] * size, settings) as brokers:
        yield Cluster(brokers)


@contextmanager
def _running(kind, plain_ports, settings):
    """A broker for each of these ports, or for None on a free one."""
    free = iter(free_ports(len(plain_ports) * (2 + len(LISTENERS))))
    controllers = {node: next(free) for node in range(1, len(plain_ports) + 1)}
    voters = ",".join(f"{node}@127.0.0.1:{port}" for node, port in controllers.items())
    authority, security = secured()
    common = SETTINGS | security | settings | {"controller.quorum.voters": voters}
    cluster_id = uuid.uuid4().hex[:21] + "A"  # 16 bytes in base64
    with ExitStack() as stack:
        brokers = {}
        for node, plain in enumerate(plain_ports, 1):
            ports = {"PLAINTEXT": plain or next(free)} | {name: next(free) for name in LISTENERS}
            advertised = ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())
            own = common | {"node.id": node, "advertised.listeners": advertised}
            server = stack.enter_context(closing(kind(own, ports, controllers[node], cluster_id)))
            brokers[node] = Broker(server, ports, authority)
            brokers[node].launch()  # none is ready until most are running
        for broker in brokers.values():
            broker.start()
        yield brokers
