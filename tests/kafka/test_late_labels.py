"""Labels on a topic of their own, which may be behind, away or read ahead."""

import json
import os
import select
import threading
import time
from contextlib import ExitStack
from unittest import mock

import pytest

from stream_nb import NaiveBayes
from stream_nb.connectors.kafka.client import UnavailableError
from stream_nb.connectors.kafka.clients.confluent import ConfluentClient
from stream_nb.connectors.kafka.clients.kafka_python import KafkaPythonClient
from stream_nb.labels.feed import LabelFeed
from tests.broker.topic import wait_until
from tests.cli import Process, run
from tests.end_to_end.workspace import read_lines, send, wait_for
from tests.kafka.soak import LIBRARIES, soak
from tests.kafka.streams import Running, learned
from tests.kafka.test_reader import open_reader
from tests.kafka.test_transactions import crash_before_snapshot
from tests.labels import streams as late
from tests.labels.streams import event, label
from tests.labels.test_feed import pipe, signal_at_the_first

WAITING = [*late.FLAGS, "--label-wait", "25s", "--default-label", "ok"]


def produce(topic, records):
    """Each record's time becomes its timestamp."""
    bare = [{name: v for name, v in record.items() if name != "at"} for record in records]
    topic.produce(bare, timestamps=[round(record["at"] * 1000) for record in records])


@pytest.fixture
def learn(tmp_path):
    def learn(source, labels, *more):
        model = "--model", tmp_path / "model"
        return run("learn", source, "--labels", labels.url, *WAITING, *model, *more).stderr

    return learn


def test_a_short_soak(broker, tmp_path):
    soak(broker, tmp_path, records=900, kills=3, restarts=0, seed=1, late=True)


@pytest.mark.usefixtures("library")
def test_partitions_of_labels_are_merged_by_timestamp_through_a_kill(new_topic, tmp_path):
    source, labels, output = new_topic(), new_topic(partitions=3), new_topic()
    stream = [r for r in late.jumble(seed=3, size=120) if not ("amount" in r and "y" in r)]
    for number, record in enumerate(stream):  # whole milliseconds, and no two the same
        record["at"] = (round(record["at"] * 2) * 500 + number % 500) / 1000
    stream.sort(key=lambda record: record["at"])
    stream.append(event("last", 5000.0, shop="n", note="ok"))
    expected = late.Reference(stream, wait=25, default="ok")
    produce(labels, [record for record in stream if "y" in record])
    produce(source, [record for record in stream if "y" not in record])
    command = ["learn", source.url, "--labels", labels.url, *WAITING, "--model", tmp_path / "model"]
    command += ["--output", output.url, "--snapshot-every", 100]
    with Running(tmp_path / "log", *command) as learner:
        learner.wait_until(lambda: len(output.messages()) == len(expected.predictions), "answers")
    assert "were not sent again" in run(*command, "--until-end").stderr
    found = output.records()
    assert [each["id"] for each in found] == [key for key, _ in expected.predictions]
    for each, (_, probabilities) in zip(found, expected.predictions, strict=True):
        assert each["probabilities"] == pytest.approx(probabilities, abs=1e-9)
    late.assert_same_statistics(NaiveBayes.load(tmp_path / "model"), expected.model())


@pytest.mark.parametrize("age", [0, 86_400], ids=["live events", "past events"])
def test_no_wait_ends_while_a_label_is_written_and_not_yet_fetched(
    library, new_topic, learn, tmp_path, monkeypatch, age
):
    client = {"kafka-python": KafkaPythonClient, "confluent-kafka": ConfluentClient}[library]
    labels, fetch, due, at = new_topic(), client.fetch, LabelFeed.due, time.time() - age - 40
    asked, slow = threading.Event(), threading.Event()

    def slow_fetch(*arguments):
        return time.sleep(0.01) or {} if slow.is_set() else fetch(*arguments)

    def tell_when_asked(*arguments, **options):
        found = due(*arguments, **options)
        asked.set()
        return found

    def write(send_events):
        send_events(event(1, at))
        asked.wait(60)
        slow.set()
        time.sleep(0.1)
        produce(labels, [label(1, "bad", at + 1)])
        send_events(event(2, at + 30))
        time.sleep(0.5)
        slow.clear()

    monkeypatch.setattr(client, "fetch", slow_fetch)
    monkeypatch.setattr(LabelFeed, "due", tell_when_asked)
    signal_at_the_first(monkeypatch, LabelFeed, "_check_order")
    with pipe() as (events, send_events):
        threading.Thread(target=write, args=(send_events,), daemon=True).start()
        learn(events, labels, "--time", "at")
    learn(late.write(tmp_path / "none.jsonl", []), labels, "--until-end")
    assert learned(tmp_path / "model") == {"bad": 1, "ok": 1}


def test_a_topic_of_labels_is_not_idle_while_a_partition_has_no_leader(new_topic, monkeypatch):
    monkeypatch.setenv("STREAM_NB_KAFKA_CLIENT", "kafka-python")
    with open_reader(new_topic().url, until_end=False) as reader:
        assert reader.idle
        reader.doubt_ends()
        with mock.patch.object(KafkaPythonClient, "offsets_at", side_effect=UnavailableError):
            assert not reader.poll(1)
            assert not reader.idle
        wait_until(lambda: not reader.poll(1) and reader.idle, "the leader's answer", timeout=30)


def test_while_the_broker_is_away_live_events_are_answered_and_no_wait_ends(broker, tmp_path):
    command = ["learn", "--labels", broker.create_topic().url, *late.FLAGS, "--output", "-"]
    command += ["--label-wait", "2s", "--default-label", "ok"]

    def answer(key):
        for each in learners:
            send(each, json.dumps(event(key)) + "\n")
        for each in learners:
            wait_for(each, lambda each=each: select.select([each.stdout], [], [], 0)[0])
            assert json.loads(each.stdout.readline())["id"] == key

    with ExitStack() as stack:
        learners = []
        for name in LIBRARIES:  # both at once, since this mostly waits
            env = os.environ | {"STREAM_NB_KAFKA_CLIENT": name}
            learner = Process(*command, "--model", tmp_path / name, env=env)
            learners.append(stack.enter_context(learner))
        answer("before")
        with broker.paused():
            answer("first")
            time.sleep(2.5)
            answer("second")
            for each in learners:
                each.terminate()
            said = [each.communicate(timeout=60)[1].decode() for each in learners]
    for summary in said:  # the wait of the one before may have ended
        assert "3 waiting" in summary or "2 waiting" in summary, summary


@pytest.mark.parametrize("kept_in", ["topic", "file"])
def test_labels_that_were_read_ahead_and_refused_count_once_through_a_crash(
    new_topic, learn, tmp_path, kept_in
):
    source, labels, dead = new_topic(), new_topic(partitions=2), new_topic()
    produce(source, [event(1, 1), event(2, 2)])
    labels.produce([{"about": 1}, {"about": 2, "y": "odd"}, {"id": 2}], timestamps=[9000] * 3)
    labels.transact([None], commit=True)
    options = ["--labels-id", "about", "--labels-value", "bad", "--group", source.name]
    options += ["--until-end", *(["--rejected", dead.url] if kept_in == "topic" else [])]
    with crash_before_snapshot():
        learn(source.url, labels, *options)
    learn(source.url, labels, *options)
    labels.transact([None], commit=True)
    assert "0 rejected" in learn(source.url, labels, *options)
    assert learned(tmp_path / "model") == {"bad": 1, "odd": 1}
    assert labels.committed(source.name) == sum(labels.ends().values())
    if kept_in == "topic":
        assert dead.records() == [{"id": 2}]
    else:
        (refused,) = read_lines(tmp_path / "model/rejected.jsonl")
        assert json.loads(refused["record"]) == {"id": 2}


def test_a_start_at_the_latest_is_kept_for_the_labels_too(new_topic, learn, tmp_path):
    source, labels = new_topic(), new_topic()
    produce(labels, [label(1, "old", 1)])
    learn(source.url, labels, "--start", "latest", "--until-end")
    produce(source, [event(1, 2), event(2, 3)])
    produce(labels, [label(2, "bad", 4)])
    learn(source.url, labels, "--start", "latest", "--until-end")
    assert learned(tmp_path / "model") == {"ok": 1, "bad": 1}


@pytest.mark.parametrize("wait", [[], ["--label-wait", 1]])
def test_a_wrong_name_for_the_id_uses_up_no_labels(new_topic, learn, tmp_path, monkeypatch, wait):
    source, labels = new_topic(), new_topic()
    produce(source, [event(1, 1), event(2, 100)])
    labels.produce([{"about": 1, "y": "bad"}], timestamps=[3000])
    signal_at_the_first(monkeypatch, LabelFeed, "drop")
    with pipe():  # restores the signal handlers
        assert "the label has no id" in learn(source.url, labels, *wait)
    learn(source.url, labels, "--labels-id", "about", "--until-end", *wait)
    assert learned(tmp_path / "model") == {"bad": 1, "ok": 1}
