"""Topic to topic, through the commands: each answer is there once."""

import json
import re
from contextlib import closing, contextmanager
from unittest import mock

import pytest
from kafka import OffsetAndMetadata, TopicPartition

from stream_nb.connectors.kafka import batching
from stream_nb.connectors.kafka.address import Address
from stream_nb.connectors.kafka.batching import Transaction
from stream_nb.connectors.kafka.client import UnavailableError
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.kafka.transactions import TransactionalWriter
from stream_nb.connectors.source import SourceConfig
from stream_nb.errors import StreamNBError
from stream_nb.snapshots.directory import Writer
from tests.cli import run
from tests.kafka.streams import (
    FLAGS,
    Running,
    answered,
    classes_of,
    events,
    fail,
    fill,
    learned,
    reference,
)
from tests.labels.streams import write

pytestmark = pytest.mark.usefixtures("library")


class Crash(BaseException):
    """Nothing handles it, so nothing is saved."""


@pytest.fixture
def learn(tmp_path):
    def learn(source, *more, status=0):
        model = ["--model", tmp_path / "model", "--until-end"]
        stdin = "" if status else None  # a failure gets a process of its own
        return run("learn", source, *FLAGS, *model, *more, status=status, stdin=stdin)

    return learn


def failing(owner, name, *, at_call, error, after):
    """Patches a method so that one call fails, before or after it has done its work."""
    real, calls = getattr(owner, name), []

    def method(*arguments):
        calls.append(None)
        if after or len(calls) != at_call:
            result = real(*arguments)
        if len(calls) == at_call:
            raise error
        return result

    return mock.patch.object(owner, name, method)


@contextmanager
def crash_before_snapshot():
    with failing(Writer, "publish", at_call=1, error=Crash, after=False), pytest.raises(Crash):
        yield


def assert_predicted_as_without_kafka(topic, count):
    messages = sorted(topic.messages(), key=lambda message: int(message.key))
    assert [int(message.key) for message in messages] == list(range(count))
    for message, expected in zip(messages, reference(0, count), strict=True):
        assert json.loads(message.value)["probabilities"] == pytest.approx(expected, abs=1e-9)


def test_predictions_keep_their_keys_and_a_second_run_goes_on(new_topic, learn):
    source, output = new_topic(partitions=3), new_topic(partitions=2)
    fill(source, 0, 60)
    learn(source.url, "--output", output.url, "-X", "compression.type=zstd")
    fill(source, 60, 90)
    learn(source.url, "--output", output.url)
    assert_predicted_as_without_kafka(output, 90)
    assert source.committed(f"stream-nb.learn.{source.name}.{output.name}") == 90
    places = {message.key: message.partition for message in output.messages()}
    assert [places[key] for key in (b"0", b"1", b"2", b"3")] == [0, 1, 0, 1]  # as Java places them


@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
@pytest.mark.parametrize(
    "step", [(TransactionalWriter, "commit"), (Writer, "publish")], ids=["transaction", "snapshot"]
)
def test_a_crash_at_any_step_of_a_commit_repeats_and_loses_nothing(
    new_topic, learn, tmp_path, step, after
):
    source, output = new_topic(partitions=2), new_topic()
    fill(source, 0, 100)
    options = ["--output", output.url, "--snapshot-every", 30]
    with failing(*step, at_call=2, error=Crash, after=after), pytest.raises(Crash):
        learn(source.url, *options)
    assert len(answered(output)) in (30, 60)
    learn(source.url, "--output", output.url, "--snapshot-every", 20)
    assert_predicted_as_without_kafka(output, 100)
    assert learned(tmp_path / "model") == classes_of(events(0, 100))


@pytest.mark.parametrize("after", [False, True], ids=["it failed", "it went through"])
def test_a_transaction_with_no_answer_is_sent_again_only_if_it_failed(
    new_topic, learn, producer_class, after
):
    source, output = new_topic(), new_topic()
    fill(source, 0, 50)
    with failing(producer_class, "transact", at_call=2, error=UnavailableError(), after=after):
        log = learn(source.url, "--output", output.url, "--snapshot-every", 20).stderr
    assert "Retrying" in log
    assert answered(output) == list(range(50))


@pytest.mark.parametrize("after", [False, True], ids=["it failed", "it went through"])
def test_so_it_is_for_a_run_without_a_group_which_leaves_none_behind(
    new_topic, tmp_path, producer_class, after
):
    output, file = new_topic(), tmp_path / "events.jsonl"
    write(file, events(0, 50))
    with failing(producer_class, "transact", at_call=1, error=UnavailableError(), after=after):
        assert "Retrying" in run("replay", file, *FLAGS, "--output", output.url).stderr
    assert [each["id"] for each in output.records()] == list(range(1, 51))
    with output.admin() as admin:
        groups = [group["group_id"] for group in admin.list_groups()]
    assert not [name for name in groups if re.fullmatch(r"stream-nb\.[0-9a-f]{16}", name)]


def test_a_topic_added_or_removed_after_a_crash_repeats_no_answer(new_topic, learn):
    first, second, output = new_topic(), new_topic(), new_topic()
    fill(first, 0, 5)
    with crash_before_snapshot():
        learn(first.url, "--output", output.url)
    fill(first, 5, 8)
    fill(second, 8, 10)
    with crash_before_snapshot():
        learn(first.url, second.url, "--output", output.url)
    fill(first, 10, 12)
    assert "had sent 8" in learn(first.url, "--output", output.url).stderr
    assert answered(output) == list(range(12))


@pytest.mark.parametrize("kind", ["topic", "file"])
@pytest.mark.parametrize("kept", ["--output", "--rejected"])
def test_an_output_added_after_a_crash_gets_all_since_the_snapshot(
    new_topic, learn, tmp_path, kind, kept
):
    output, dead, records = new_topic(), new_topic(), [*events(0, 5), {"amount": "much"}]
    if kind == "topic":
        (topic := new_topic()).produce(records)
        source = topic.url
    else:
        write(source := tmp_path / "events.jsonl", records)
    targets = {"--output": output.url, "--rejected": dead.url}
    both = [word for pair in targets.items() for word in pair]
    with crash_before_snapshot():
        learn(source, kept, targets[kept])
    taking_over = failing(TransactionalWriter, "open", at_call=1, error=Crash, after=True)
    with taking_over, pytest.raises(Crash):
        learn(source, *both)
    learn(source, *both)
    assert (len(output.messages()), len(dead.messages())) == (5, 1)


def test_the_metadata_of_release_0_1_is_understood(new_topic, learn):
    source, output, dead = new_topic(), new_topic(), new_topic()
    source.produce([b"no"], timestamps=[0])
    fill(source, 0, 6)
    with output.admin() as admin:
        topic_id = admin.describe_topics([output.name])[0]["topic_id"]
        metadata = f'{{"by":"learn","run":"5f1c","serial":3,"to":"{topic_id}","files":{{}}}}\0'
        offsets = {TopicPartition(source.name, 0): OffsetAndMetadata(4, metadata)}
        admin.alter_group_offsets(f"stream-nb.learn.{source.name}.{output.name}", offsets)
    outputs = ["--output", output.url, "--rejected", dead.url]
    assert "--take-over" in learn(source.url, *outputs, status=2).stderr  # it has read nothing
    learn(source.url, "--end", "1970-01-01T00:00:00.003Z")
    learn(source.url, *outputs)
    assert (answered(output), dead.messages()) == ([3, 4, 5], [])


def test_the_other_library_takes_over_after_a_crash(new_topic, learn, library, monkeypatch):
    source, output = new_topic(), new_topic()
    fill(source, 0, 5)
    with crash_before_snapshot():
        learn(source.url, "--output", output.url)
    (other,) = {"kafka-python", "confluent-kafka"} - {library}
    monkeypatch.setenv("STREAM_NB_KAFKA_CLIENT", other)
    assert "had sent 5" in learn(source.url, "--output", output.url).stderr
    assert answered(output) == list(range(5))


def test_a_file_is_answered_once_and_a_new_one_under_its_name_whole(new_topic, learn, tmp_path):
    output, file = new_topic(), tmp_path / "events.jsonl"
    options = ["--output", output.url, "--snapshot-every", 30]

    def crash():
        with failing(Writer, "publish", at_call=2, error=Crash, after=False), pytest.raises(Crash):
            learn(file, *options)

    write(file, events(0, 100))
    crash()
    assert "had sent 30" in learn(file, *options).stderr
    write(file, events(0, 200))
    crash()
    write(file, events(200, 400))
    learn(file, *options)
    assert [each["id"] for each in output.records()] == [*range(1, 161), *range(1, 201)]


def test_a_new_model_repeats_no_answer_unless_asked_or_the_output_is_new(new_topic, tmp_path):
    source, output = new_topic(), new_topic()
    fill(source, 0, 5)

    def learn(model, *more):
        options = ["--model", tmp_path / model, "--output", output.url, "--until-end"]
        return run("learn", source.url, *FLAGS, *options, *more).stderr

    learn("a")
    assert "had sent 5 of these" in learn("b", "--take-over")
    assert len(answered(output)) == 5
    learn("b", "--again")
    assert len(answered(output)) == 10
    output.delete()
    assert "Created the topic" in learn("c", "--take-over")
    assert answered(output) == list(range(5))


def test_an_undecodable_message_is_a_dead_letter_once_with_its_bytes(new_topic, learn, tmp_path):
    source, dead = new_topic(), new_topic()
    fill(source, 0, 5)
    source.produce([b"\xff{no", {"amount": "much"}], keys=[b"k", b"l"], headers=[{"a": b"b"}, {}])
    with crash_before_snapshot():
        learn(source.url, "--rejected", dead.url)
    assert f"2 rejected. See {dead.url}" in learn(source.url, "--rejected", dead.url).stderr
    assert "0 rejected" in learn(source.url, "--rejected", dead.url).stderr
    first, second = dead.messages()
    assert (first.key, first.value, first.headers[0]) == (b"k", b"\xff{no", ("a", b"b"))
    assert dict(first.headers)["stream-nb.position"].decode() == f"{source.name}:0:5"
    assert b"'much'" in dict(second.headers)["stream-nb.cause"]
    assert learned(tmp_path / "model") == classes_of(events(0, 5))


def test_a_message_that_is_too_large_is_cut_if_dead_and_stops_the_run_if_not(new_topic, learn):
    source, small = new_topic(), new_topic(configs={"max.message.bytes": "20000"})
    source.produce([{"y": "ok", "note": "n" * 30_000}, {"y": "ok"}, b"x" * 30_000])
    failure = learn(source.url, "--output", small.url, "--keep", "note", status=1)
    assert "max.message.bytes" in failure.stderr
    assert "Learned 2" in learn(source.url, "--rejected", small.url).stderr
    (dead_letter,) = small.messages()
    assert (dead_letter.value, dead_letter.headers[-1]) == (
        b"x" * 10_000,
        ("stream-nb.cut-from", b"30000"),
    )


def test_a_topic_that_takes_only_small_batches_gets_every_prediction(new_topic, learn):
    source, small = new_topic(), new_topic(configs={"max.message.bytes": "20000"})
    fill(source, 0, 400)
    learn(source.url, "--output", small.url)
    assert_predicted_as_without_kafka(small, 400)


def test_tombstones_and_markers_are_passed_once_and_leave_no_lag(new_topic, learn, tmp_path):
    source = new_topic()
    source.transact([{"y": "ok"}, None], commit=True)
    assert "1 tombstones skipped" in learn(source.url).stderr
    source.transact([{"y": "aborted"}], commit=False)
    source.produce([None, None])
    assert "2 tombstones skipped" in learn(source.url).stderr
    assert "tombstones" not in learn(source.url).stderr
    assert learned(tmp_path / "model") == {"ok": 1}
    assert source.committed(f"stream-nb.learn.{source.name}.model") == 7


def test_recovery_ends_although_markers_leave_gaps(new_topic, learn):
    source, output = new_topic(), new_topic()
    for commit in (True, False, True):
        source.transact(list(events(0, 3)), commit=commit)
    with crash_before_snapshot():
        learn(source.url, "--output", output.url)
    assert "Learned 6" in learn(source.url, "--output", output.url).stderr
    assert [int(each["id"].split(":")[-1]) for each in output.records()] == [0, 1, 2, 8, 9, 10]


def test_a_wrong_setting_uses_up_no_answers(new_topic, learn):
    source, output = new_topic(), new_topic()
    fill(source, 0, 5)
    assert (
        "no payload"
        in learn(source.url, "--output", output.url, "--unwrap", "payload", status=1).stderr
    )
    learn(source.url, "--output", output.url)
    assert answered(output) == list(range(5))


def test_strict_sends_what_came_before_the_refusal(new_topic, learn):
    source, output = new_topic(), new_topic()
    fill(source, 0, 5)
    source.produce([b"no"])
    assert "--strict" in learn(source.url, "--output", output.url, "--strict", status=1).stderr
    assert answered(output) == list(range(5))


def test_a_start_at_the_latest_is_kept_for_the_next_run(new_topic, learn, tmp_path):
    source = new_topic()
    fill(source, 0, 5)
    learn(source.url, "--start", "latest")
    fill(source, 5, 9)
    learn(source.url, "--start", "latest")
    assert learned(tmp_path / "model") == classes_of(events(5, 9))


def test_a_range_of_time_is_replayed_and_checked_without_any_group(new_topic):
    source = new_topic(partitions=2)
    source.produce(
        list(events(0, 40)), timestamps=[1_700_000_000_000 + 1000 * n for n in range(40)]
    )
    span = ["--start", "2023-11-14T22:13:30Z", "--end", "1700000035", "--json"]
    with source.admin() as admin:
        before = admin.list_groups()
        assert run("replay", source.url, *FLAGS, *span).json["records"] == 25
        report = run("crosscheck", source.url, *FLAGS, *span).json
        assert (report["ok"], report["records"]) == (True, 25)
        assert len(admin.list_groups()) == len(before)


@pytest.mark.parametrize("same_model", [False, True])
def test_of_two_learners_that_start_together_one_goes_on(new_topic, same_model):
    source, output = new_topic(), new_topic()

    def learner(model):
        inputs, options = [Address.parse(source.url)], KafkaOptions(group=source.name)
        config = SourceConfig(model_id=model)
        return closing(TransactionalWriter(Address.parse(output.url), inputs, config, options))

    def commit(writer, offset):
        writer.commit(Transaction([], {(source.name, 0): offset}, {}))

    with learner("a") as slow, learner("a" if same_model else "b") as quick:
        take_over = slow._take_over

        def overtaken():
            partitions, slow._take_over = take_over(), take_over
            quick.open()
            commit(quick, 10)
            return partitions

        slow._take_over = overtaken
        winner, loser = (slow, quick) if same_model else (quick, slow)
        with pytest.raises(StreamNBError, match="taken over" if same_model else "Another model"):
            loser.open() if loser is slow else (slow.open(), commit(quick, 15))
        commit(winner, 20)
    assert source.committed(source.name) == 20


def test_another_model_is_refused_and_the_first_does_not_notice(new_topic, learn, tmp_path):
    source, more, output = new_topic(), new_topic(), new_topic()
    fill(source, 0, 5)
    group, command = f"stream-nb.learn.{source.name}.{output.name}", ["learn", source.url, *FLAGS]
    answering = ["--output", output.url]
    with Running(tmp_path / "log", *command, *answering, "--model", tmp_path / "first") as first:
        first.wait_until(lambda: source.committed(group) == 5, "answers")
        for options in (answering, [more.url, *answering], ["--group", group]):
            refused = run(*command, *options, "--model", tmp_path / "model", status=2)
            assert "--take-over" in refused.stderr
        fill(source, 5, 8)
        first.wait_until(lambda: source.committed(group) == 8, "more answers")
        first.finish()
        assert "Retrying" not in first.log
    fill(source, 8, 10)
    learn(source.url, *answering, "--take-over")
    learn(source.url, *answering)
    assert (
        "Another model" in run(*command, *answering, "--model", tmp_path / "first", status=2).stderr
    )
    assert answered(output) == list(range(10))


def test_dropping_the_output_after_a_crash_repeats_no_dead_letter(new_topic, learn):
    source, output, dead = new_topic(), new_topic(), new_topic()
    source.produce([*events(0, 5), b"no"])
    with crash_before_snapshot():
        learn(source.url, "--output", output.url, "--rejected", dead.url)
    learn(source.url, "--rejected", dead.url)
    assert len(dead.messages()) == 1


@pytest.mark.parametrize("kind", ["topic", "file"])
def test_a_crash_between_the_parts_of_a_split_transaction_repeats_nothing(
    new_topic, learn, tmp_path, monkeypatch, producer_class, kind
):
    monkeypatch.setattr(batching, "_FIRST_LIMIT", 500)
    output, dead = new_topic(), new_topic()
    records = [{"amount": "much"} if n % 10 == 4 else e for n, e in enumerate(events(0, 60))]
    if kind == "topic":
        (topic := new_topic(partitions=2)).produce(records)
        source = topic.url
    else:
        write(source := tmp_path / "events.jsonl", records)
    outputs = ["--output", output.url, "--rejected", dead.url]
    crash = failing(producer_class, "transact", at_call=3, error=Crash, after=True)
    with crash, pytest.raises(Crash):
        learn(source, *outputs)
    assert 0 < len(output.messages()) < 20
    learn(source, *outputs)
    ids = [each["id"] for each in output.records()]
    assert (len(ids), len(set(ids)), len(dead.messages())) == (54, 54, 6)


def test_a_compacted_output_needs_keys_and_says_so(new_topic, learn, tmp_path):
    output, file = new_topic(configs={"cleanup.policy": "compact"}), tmp_path / "events.jsonl"
    write(file, events(0, 5))
    assert "cleanup.policy=delete" in learn(file, "--output", output.url, status=1).stderr


@pytest.mark.parametrize("answering", [False, True], ids=["for lag", "in transactions"])
def test_a_predictor_never_resumes_from_a_learners_offsets(new_topic, learn, tmp_path, answering):
    source = new_topic()
    ours, theirs = f"{source.name}.learn", f"{source.name}.predict"
    output = ["--output", new_topic().url] if answering else []
    predict = ["predict", source.url, "--model", tmp_path / "model", "--until-end", "--group"]
    fill(source, 0, 5)
    learn(source.url, "--group", ours, *output)
    assert "offsets of `learn`" in fail(*predict, ours, status=2)
    run(*predict, theirs)
    refused = ["learn", source.url, "--model", tmp_path / "model", "--group", theirs, *output]
    assert "offsets of `predict`" in run(*refused, "--until-end", "--take-over", status=2).stderr
    source.reset(theirs, 2)
    assert "belongs to predictors" in run(*refused, "--until-end", status=2).stderr
    assert source.committed(theirs) == 2
