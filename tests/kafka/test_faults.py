"""Learners as processes of their own, which are killed, paused and slowed."""

import itertools
import os
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest import mock

import pytest
from kafka import KafkaAdminClient
from kafka.errors import UnknownBrokerIdError

from stream_nb.connectors.kafka import retry
from stream_nb.snapshots.directory import Writer
from tests.broker import running_broker
from tests.broker.topic import wait_until
from tests.cli import run
from tests.kafka.soak import LIBRARIES, soak
from tests.kafka.streams import FLAGS, Running, answered, fill, versions
from tests.kafka.test_reader import numbered, open_reader, read, values


def test_a_transaction_that_hangs_is_left_behind_and_sent_again(
    producer_class, new_topic, tmp_path, monkeypatch
):
    transact, calls, over = producer_class.transact, itertools.count(), threading.Event()
    monkeypatch.setattr(
        producer_class,
        "transact",
        lambda *given: over.wait() if next(calls) == 1 else transact(*given),
    )
    source, output = new_topic(), new_topic()
    fill(source, 0, 20)
    options = ["--output", output.url, "--until-end", "-X", "transaction.timeout.ms=4000"]
    log = run("learn", source.url, *FLAGS, "--model", tmp_path / "model", *options).stderr
    over.set()
    assert "did not end" in log
    assert answered(output) == list(range(20))


@pytest.fixture
def on_both_libraries(tmp_path):
    """Starts a learner on each library at once, for tests that mostly wait."""
    with ExitStack() as stack:

        def start(command_of):
            return [
                stack.enter_context(
                    Running(
                        tmp_path / f"{library}.log",
                        *("learn", *FLAGS, "--model", tmp_path / library, *command_of(library)),
                        env=os.environ | {"STREAM_NB_KAFKA_CLIENT": library},
                    )
                )
                for library in LIBRARIES
            ]

        yield start


def test_a_producer_quota_is_named_and_only_slows_the_answers(broker, on_both_libraries):
    source, outputs = broker.create_topic(), {name: broker.create_topic() for name in LIBRARIES}
    fill(source, 0, 6000)

    def command(library):
        output = outputs[library]
        broker.limit_producer(output.name, 51200)
        options = ["-X", f"client.id={output.name}"]
        return source.url, "--output", output.url, "--until-end", *options

    for learner, output in zip(on_both_libraries(command), outputs.values(), strict=True):
        assert learner.wait(200) == 0, learner.log
        assert "producer_byte_rate" in learner.log
        assert "not answering" not in learner.log
        assert answered(output) == list(range(6000))


@pytest.mark.usefixtures("shared_broker")  # skips where there can be none
def test_a_transaction_log_with_too_many_replicas_is_named(on_both_libraries):
    with running_broker(settings={"transaction.state.log.replication.factor": 3}) as alone:
        source = alone.create_topic()
        for learner in on_both_libraries(
            lambda _: [source.url, "--output", alone.create_topic().url]
        ):
            learner.wait_for_log("transaction.state.log.replication.factor")


def test_a_short_soak_on_both_libraries(broker, tmp_path):
    soak(broker, tmp_path, records=6000, kills=4, restarts=2, seed=1)


@pytest.mark.usefixtures("library")
def test_a_paused_learner_that_wakes_after_its_replacement_does_nothing(new_topic, tmp_path):
    source, output = new_topic(), new_topic()
    fill(source, 0, 10)
    command = ["learn", source.url, *FLAGS, "--output", output.url, "--snapshot-every", 5]
    with Running(tmp_path / "log", *command, "--model", tmp_path / "old") as old:
        old.wait_until(lambda: len(versions(tmp_path / "old")) == 2, "its snapshots")
        old.send_signal(signal.SIGSTOP)
        assert "Another process" in run(*command, "--model", tmp_path / "old", status=1).stderr
        shutil.copytree(tmp_path / "old", tmp_path / "new")  # as on another machine
        fill(source, 10, 20)
        run(*command, "--model", tmp_path / "new", "--until-end")
        fill(source, 20, 30)
        old.send_signal(signal.SIGCONT)
        assert old.wait(120) == 1
        assert "Another learner has taken over" in old.log
        assert "not answering" not in old.log
        assert "FATAL" not in old.log
    assert len(versions(tmp_path / "old")) == 2
    assert answered(output) == list(range(20))
    run(*command, "--model", tmp_path / "new", "--until-end")
    assert answered(output) == list(range(30))


@pytest.mark.usefixtures("library")
def test_a_snapshot_that_outlasts_every_timeout_costs_nothing(new_topic, tmp_path):
    source, output = new_topic(partitions=2), new_topic()
    fill(source, 0, 15)
    publish, waits = Writer.publish, [4]

    def slowly(*arguments):
        time.sleep(waits.pop() if waits else 0)
        return publish(*arguments)

    options = ["--output", output.url, "--snapshot-every", 10, "--until-end"]
    for name in ("transaction.timeout.ms", "session.timeout.ms", "max.poll.interval.ms"):
        options += ["-X", f"{name}=3000"]
    with mock.patch.object(Writer, "publish", slowly):
        run("learn", source.url, *FLAGS, "--model", tmp_path, *options)
    assert answered(output) == list(range(15))


def test_readers_wait_out_a_broker_that_restarts_or_is_down_at_their_start(
    broker, new_topic, caplog, monkeypatch
):
    monkeypatch.setattr(retry, "GIVE_UP_AFTER", 600)
    events, readers = new_topic(partitions=2), []
    events.produce(numbered(0, 10))
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        for library in LIBRARIES:  # both at once, since a restart is slow
            monkeypatch.setenv("STREAM_NB_KAFKA_CLIENT", library)
            live = stack.enter_context(open_reader(events.url, until_end=False))
            readers.append((live, read(live, 10), open_reader(events.url)))
        broker.stop()
        for live, _, _ in readers:
            caplog.clear()
            wait_until(lambda r=live: not r.poll(1) and "not answering" in caplog.text, "a warning")
            assert not live.idle
        entering = [pool.submit(stack.enter_context, new) for _, _, new in readers]
        broker.start()
        assert [len(read(new.result())) for new in entering] == [10, 10]
        events.produce(numbered(10, 20))
        for live, before, _ in readers:
            assert sorted(values(before + read(live, 10)), key=int) == numbered(0, 20)
    assert "answering again" in caplog.text


def test_a_partition_with_no_leader_is_waited_for(new_topic, monkeypatch):
    monkeypatch.setenv("STREAM_NB_KAFKA_CLIENT", "kafka-python")
    events, real = new_topic(), KafkaAdminClient.list_partition_offsets
    events.produce([b"a"])
    errors = [UnknownBrokerIdError(-1)]  # as it is for a moment after a restart

    def offsets(*arguments, **options):
        if errors:
            raise errors.pop()
        return real(*arguments, **options)

    monkeypatch.setattr(KafkaAdminClient, "list_partition_offsets", offsets)
    with open_reader(events.url) as topic:
        assert (values(read(topic)), errors) == ([b"a"], [])
