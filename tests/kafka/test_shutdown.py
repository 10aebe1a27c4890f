"""A process ends: after each kind of failure, and soon after SIGTERM."""

import os
import time
from contextlib import ExitStack

import pytest

from tests.cli import run
from tests.kafka.soak import LIBRARIES
from tests.kafka.streams import FLAGS, Running, answered, fail, fill, learned, versions


def terminate(process):
    """Returns the exit status. The two seconds stretch only when the cores are overbooked."""
    limit = 2 * max(1, os.getloadavg()[0] / os.cpu_count())
    started = time.monotonic()
    process.terminate()
    status = process.wait(60)
    assert time.monotonic() - started < limit, process.log
    assert "Traceback" not in process.log
    return status


@pytest.fixture
def start(tmp_path):
    """`start(library, name, *command)` gives a process that is killed after the test."""
    with ExitStack() as stack:

        def start(library, name, *command):
            environment = os.environ | {"STREAM_NB_KAFKA_CLIENT": library}
            log = tmp_path / f"{library}-{name}.log"
            return stack.enter_context(Running(log, *command, env=environment))

        yield start


@pytest.mark.usefixtures("library")
def test_a_topic_that_is_missing_has_a_gap_or_is_new_ends_the_process(new_topic, tmp_path):
    source, options = new_topic(), [*FLAGS, "--model", tmp_path]
    assert "There is no topic" in fail("learn", f"{source.url}s", *options)
    fill(source, 0, 3)
    run("learn", source.url, *options, "--until-end")
    fill(source, 3, 6)
    source.delete_before(5)
    assert "--accept-gap" in fail("learn", source.url, *options)
    source.delete()
    source.create()
    assert "created again" in fail("learn", source.url, *options)


def test_deleting_the_input_ends_the_process_with_a_snapshot(library, new_topic, start, tmp_path):
    source, output, model = new_topic(), new_topic(), tmp_path / "model"
    fill(source, 0, 3)
    options = [*FLAGS, "--model", model, "--output", output.url]
    learner = start(library, "learner", "learn", source.url, *options)
    learner.wait_until(output.messages, "answers")
    source.delete()
    assert learner.wait(60) == 1
    assert "was deleted" in learner.log
    assert sum(learned(model).values()) == 3


def test_without_a_broker_a_bounded_run_gives_up_and_a_live_one_stops(dead_url, start, tmp_path):
    bounded = [start(library, "replay", "replay", dead_url, *FLAGS) for library in LIBRARIES]
    for library in LIBRARIES:
        command = ["learn", dead_url, *FLAGS, "--model"]
        reader = start(library, "reader", *command, tmp_path / "a")
        writer = start(library, "writer", *command, tmp_path / "b", "--output", f"{dead_url}2")
        for process, status in ((reader, 0), (writer, 1)):
            process.wait_for_log("not answering")
            assert terminate(process) == status
    for process in bounded:
        assert process.wait(90) == 1
        assert "served nothing for 30 seconds" in process.log


def test_sigterm_under_a_backlog_saves_what_was_answered(library, new_topic, start, tmp_path):
    source, output, model = new_topic(), new_topic(), tmp_path / "model"
    words = " ".join(f"w{number}" for number in range(40))
    with source.producer(compression_type="lz4") as producer:
        for number in range(30_000):
            value = f'{{"text": "{words}", "y": "c{number % 50}"}}'
            producer.send(source.name, value.encode(), b"%d" % number)
    options = ["--label", "y", "--text", "text", "--output", output.url, "--explain"]
    learner = start(library, "learner", "learn", source.url, "--model", model, *options)
    learner.wait_until(lambda: output.ends("read_committed")[0] > 200, "answers")
    assert terminate(learner) == 0
    count = int(sum(learned(model).values()))
    assert 0 < count < 30_000
    assert answered(output) == list(range(count))


def test_sigterm_while_the_broker_is_silent(library, broker, new_topic, start, tmp_path):
    source, output, predictions = new_topic(), new_topic(), new_topic()
    fill(source, 0, 5)
    run("learn", source.url, *FLAGS, "--model", tmp_path / "served", "--until-end")
    learn = ["learn", source.url, *FLAGS, "--snapshot-every", "1h", "--model"]
    predict = ["predict", source.url, "--model", tmp_path / "served"]
    learner = start(library, "learner", *learn, tmp_path / "model", "--output", output.url)
    predictor = start(library, "predictor", *predict, "--output", predictions.url)
    for process, topic in ((learner, output), (predictor, predictions)):
        process.wait_until(lambda topic=topic: len(topic.messages()) == 5, "answers")
    with broker.paused():
        assert (terminate(learner), terminate(predictor)) == (0, 0)
    assert sum(learned(tmp_path / "model").values()) == 5


def test_sigterm_with_answers_that_cannot_be_sent_saves_nothing(
    library, broker, new_topic, start, tmp_path
):
    output, file, model = new_topic(), tmp_path / "events.jsonl", tmp_path / "model"
    file.write_text('{"y": "ok"}\n')
    command = ["learn", file, "--label", "y", "--model", model, "--output", output.url]
    learner = start(library, "learner", *command, "--follow", "--snapshot-every", 1)
    learner.wait_until(lambda: versions(model), "a snapshot")
    with broker.paused():
        with file.open("a") as appended:
            appended.write('{"y": "fraud"}\n')
        time.sleep(1)
        assert terminate(learner) == 1
    assert "Stopped while Kafka" in learner.log
    assert learned(model) == {"ok": 1}
    run(*command)
    assert [each["id"] for each in output.records()] == [1, 2]
