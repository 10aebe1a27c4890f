"""Predictors that share a topic through a consumer group."""

import contextlib
import itertools
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from stream_nb import NaiveBayes
from stream_nb.pipeline.predictions import PredictionWriter
from tests.cli import run
from tests.kafka.streams import Running, answered, events, fill

pytestmark = pytest.mark.usefixtures("library")

SHORT_TIMEOUTS = ["-X", "session.timeout.ms=3000", "-X", "heartbeat.interval.ms=300"]
SHORT_TIMEOUTS += ["-X", "transaction.timeout.ms=4000"]


def publish(folder, records):
    model = NaiveBayes(fields={"amount": "numeric", "shop": "categorical"})
    for event in events(0, records):
        y = event.pop("y")
        model.learn_one(event, y)
    model.save(folder)
    return folder


@pytest.fixture
def model(tmp_path):
    return publish(tmp_path / "model", 50)


def partitions_of(process):
    assignments = re.findall(r"gives this process (.*)", process.log)
    return assignments[-1].count(":") if assignments else 0


@contextlib.contextmanager
def producing(topic):
    """Fills the topic while the block runs. Gives a list that ends with the count so far."""
    counts, enough = [0], threading.Event()

    def flow():
        while not enough.wait(0.05):
            fill(topic, counts[-1], counts[-1] + 30)
            counts.append(counts[-1] + 30)

    with ThreadPoolExecutor() as pool:
        filling = pool.submit(flow)
        try:
            yield counts
        finally:
            enough.set()
            filling.result()


def test_three_predictors_with_one_killed_one_added_and_one_paused(new_topic, model, tmp_path):
    source, output = new_topic(partitions=6), new_topic(partitions=2)
    command = ["predict", source.url, "--model", model, "--group", source.name, *SHORT_TIMEOUTS]
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def start():
            log = tmp_path / f"{next(numbers)}.log"
            return stack.enter_context(Running(log, *command, "--output", output.url))

        def settle(*members):
            for member in members:
                member.wait_until(
                    lambda m=member: partitions_of(m) == 6 // len(members), "its share"
                )
            sent = counts[-1]
            members[0].wait_until(lambda: source.committed(source.name) > sent, "answers")

        first, second, third = start(), start(), start()
        first.wait_for_log("gives this process")
        with producing(source) as counts:
            settle(first, second, third)
            first.kill()
            fourth = start()
            publish(model, 100)
            settle(fourth, second, third)
            second.send_signal(signal.SIGSTOP)
            settle(third, fourth)
            second.send_signal(signal.SIGCONT)
            third.finish()
            settle(second, fourth)
        second.wait_until(lambda: source.committed(source.name) == counts[-1], "the last answers")
        second.finish()
        fourth.finish()
    assert answered(output) == list(range(counts[-1]))
    assert {each["model_version"] for each in output.records()} == {1, 2}


def test_a_group_resumes_and_without_one_all_is_read(new_topic, model):
    source = new_topic(partitions=2)
    command = ["predict", source.url, "--model", model, "--until-end"]
    fill(source, 0, 4)
    assert len(run(*command, "--group", source.name).lines) == 4
    source.transact(list(events(4, 6)), commit=True)
    later = run(*command, "--group", source.name).lines
    assert sorted(line["id"] for line in later) == [f"{source.name}:0:2", f"{source.name}:1:2"]
    assert len(run(*command).lines) == 6


def test_a_group_takes_up_a_new_partition_and_a_stop_repeats_nothing(new_topic, model, tmp_path):
    source = new_topic()
    command = ["predict", source.url, "--model", model, "--group", source.name, "--start", "latest"]
    fill(source, 0, 2)
    with Running(tmp_path / "log", *command, "--output", tmp_path / "out.jsonl") as predictor:
        predictor.wait_for_log("gives this process")
        fill(source, 2, 4)
        # A rebalance before their commit would write these lines again.
        predictor.wait_until(lambda: source.committed(source.name) == 4, "the commit")
        source.grow(2)
        fill(source, 4, 6, partition=1)
        predictor.wait_until(
            lambda: (tmp_path / "out.jsonl").read_text().count("\n") == 4, "answers"
        )
        predictor.finish()
    assert source.committed(source.name) == 6


def test_a_slow_predictor_keeps_its_partitions_and_needs_no_group_named(new_topic, model):
    source, output = new_topic(), new_topic()
    command = ["predict", source.url, "--model", model, "--until-end", "--output", output.url]
    fill(source, 0, 5)
    write = PredictionWriter.write

    def slowly(*arguments):
        time.sleep(4)
        write(*arguments)

    with mock.patch.object(PredictionWriter, "write", slowly):
        assert run(*command, *SHORT_TIMEOUTS).stderr.count("gives this process") == 1
    fill(source, 5, 8)
    run(*command)
    assert answered(output) == list(range(8))


def test_a_predictor_that_gains_a_topic_goes_on_where_it_was(new_topic, model):
    first, second, output, elsewhere = (new_topic() for _ in range(4))

    def predict(url, target=output):
        run("predict", url, "--model", model, "--until-end", "--output", target.url)

    fill(first, 0, 3)
    predict(first.url)
    fill(first, 3, 5)
    fill(second, 5, 7)
    predict(f"{first.url},{second.name}")
    fill(first, 7, 8)
    predict(first.url)
    assert answered(output) == list(range(8))
    predict(first.url, elsewhere)
    assert answered(elsewhere) == [0, 1, 2, 3, 4, 7]


def test_a_group_that_was_reset_beyond_an_open_transaction_goes_on_from_there(new_topic, model):
    source = new_topic()
    command = ["predict", source.url, "--model", model, "--until-end", "--group", source.name]
    with source.producer(transactional_id=source.name) as upstream:
        upstream.init_transactions()
        upstream.begin_transaction()
        upstream.send(source.name, b"{}").get()
        source.reset(source.name, source.ends()[0])
        assert run(*command).lines == []
        upstream.commit_transaction()
    source.transact(list(events(0, 2)), commit=True)
    assert len(run(*command).lines) == 2
