"""From topic to topic on a real broker, predicting and learning records of 20 numbers."""

import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import confluent_kafka
import numpy as np
from kafka import KafkaConsumer, KafkaProducer
from river import naive_bayes

from benchmarks import data
from benchmarks.case import Row, Sizes, best_rate, speed
from benchmarks.process import MODULE
from benchmarks.topics import PARTITIONS, filled, learning, on_a_broker, rate
from tests.broker import Broker
from tests.broker.topic import ScratchTopic

_LIBRARIES = ("confluent-kafka", "kafka-python")
_PACE = 1000  # records a second, at which the delay is measured


def throughput(broker: Broker, sizes: Sizes) -> Iterator[Row]:
    few, some, many = sizes.prefix, 10 * sizes.prefix, 40 * sizes.prefix
    topics = {records: filled(broker, _lines(records)) for records in (1000, few, some, many)}
    rate(broker, topics[1000], 1000, "kafka-python")  # compiles the loops and warms the broker
    with_river = best_rate(few, lambda: _loop(broker, topics[few], few, _river()), 1)
    bare = best_rate(some, lambda: _loop(broker, topics[some], some, bytes), 2)
    bare_confluent = best_rate(many, lambda: _confluent_loop(broker, topics[many], many), 5)
    peers = {
        ("confluent-kafka", many): [
            ("kafka-python, json, river", with_river, 20.0),
            ("bare consume and produce", bare_confluent, 0.8),
        ],
        ("kafka-python", some): [("bare consume and produce", bare, 0.7)],
    }
    for (library, records), compared in peers.items():
        ours = max(rate(broker, topics[records], records, library) for _ in range(2))
        for peer in compared:
            yield speed(f"topic to topic, {records:,} records, {library}", ours, *peer)


def delay(broker: Broker, sizes: Sizes) -> Iterator[Row]:
    """From the call that produces a record until a read_committed consumer has its prediction."""
    records, warm_up = max(sizes.prefix // 2, 5000), 3 * _PACE
    for library in _LIBRARIES:
        source, output = filled(broker, _lines(1000)), broker.create_topic(PARTITIONS)
        with tempfile.TemporaryDirectory() as model:
            command = [*MODULE, *learning(source, output, model)]
            environment = os.environ | {"STREAM_NB_KAFKA_CLIENT": library}
            with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as learner:
                try:
                    delays = _delays(source, output, 1000, warm_up + records)[warm_up:]
                finally:
                    learner.terminate()
        median, p99 = np.percentile(delays, [50, 99]) * 1000
        yield Row(f"delay at {_PACE:,}/s, {library}", f"median {median:.0f} ms, p99 {p99:.0f} ms")


def _lines(records: int) -> Path:
    return data.file(data.numbers, records, "jsonl")


def _river() -> Callable[[bytes], bytes]:
    model = naive_bayes.GaussianNB()

    def answer(value: bytes) -> bytes:
        x = json.loads(value)
        y = x.pop(data.LABEL)
        probabilities = model.predict_proba_one(x)
        model.learn_one(x, y)
        best = max(probabilities, key=probabilities.get, default=None)
        return json.dumps({"prediction": best, "probabilities": probabilities}).encode()

    return answer


def _loop(
    broker: Broker, source: ScratchTopic, records: int, answer: Callable[[bytes], bytes]
) -> None:
    """With no transactions, and tuned as our own use of the client is."""
    output, servers = broker.create_topic(PARTITIONS), {"bootstrap_servers": broker.address}
    reading = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": 25, "max_poll_records": 10_000}
    with (
        closing(KafkaConsumer(source.name, **servers, **reading)) as consumer,
        closing(KafkaProducer(**servers, linger_ms=100, batch_size=1 << 18)) as producer,
    ):
        while records > 0:
            for messages in consumer.poll(timeout_ms=100).values():
                for message in messages:
                    producer.send(output.name, answer(message.value), message.key)
                records -= len(messages)


def _confluent_loop(broker: Broker, source: ScratchTopic, records: int) -> None:
    """A copy with no transactions, tuned as our own use of the client is."""
    output = broker.create_topic(PARTITIONS)
    common: dict[str, Any] = {"bootstrap.servers": broker.address, "socket.nagle.disable": True}
    reading = {"group.id": output.name, "fetch.wait.max.ms": 25, "fetch.queue.backoff.ms": 5}
    writing = {"queue.buffering.max.messages": 0}
    with (
        confluent_kafka.Consumer(common | reading) as consumer,
        confluent_kafka.Producer(common | writing) as producer,
    ):
        consumer.assign(_from_start(source))
        while records > 0:
            messages = consumer.consume(min(records, 10_000), 0.1)
            for message in messages:
                producer.produce(output.name, message.value(), message.key())
            records -= len(messages)
    output.delete()


def _from_start(topic: ScratchTopic) -> list[confluent_kafka.TopicPartition]:
    return [confluent_kafka.TopicPartition(topic.name, n, 0) for n in range(PARTITIONS)]


def _delays(source: ScratchTopic, output: ScratchTopic, waiting: int, records: int) -> list[float]:
    """A record's key is the moment at which it was sent. `waiting` older ones come first."""
    common: dict[str, Any] = {"bootstrap.servers": source.address, "socket.nagle.disable": True}

    def send() -> None:
        values, start = _lines(records).read_bytes().splitlines(), time.perf_counter()
        with confluent_kafka.Producer(
            common | {"linger.ms": 0, "enable.idempotence": True}
        ) as producer:
            for number, value in enumerate(values):
                time.sleep(max(0, start + number / _PACE - time.perf_counter()))
                producer.produce(source.name, value, b"%f" % time.perf_counter())

    with confluent_kafka.Consumer(
        common | {"group.id": output.name, "fetch.wait.max.ms": 10}
    ) as consumer:
        consumer.assign(_from_start(output))

        def receive() -> float:
            if (message := consumer.poll(120)) is None:
                raise SystemExit("The learner has stopped answering.")
            return time.perf_counter() - float(message.key())

        for _ in range(waiting):
            receive()
        threading.Thread(target=send).start()
        return [receive() for _ in range(records)]


CASES = {"kafka": on_a_broker(throughput), "kafka-delay": on_a_broker(delay)}
