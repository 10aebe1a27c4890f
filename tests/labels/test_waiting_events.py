"""Events that wait outlast a merge and a run that fails."""

import pytest

from stream_nb import NaiveBayes
from stream_nb.errors import RecordError
from tests.cli import run
from tests.labels.streams import FLAGS, event, label, write


@pytest.fixture
def learn(tmp_path):
    def learn(name, records, *flags):
        source = write(tmp_path / "in.jsonl", records)
        return run("learn", source, *FLAGS, "--label-wait", 100, "--model", tmp_path / name, *flags)

    return learn


def test_the_first_part_of_a_merge_keeps_its_waiting_events(learn, tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    learn("a", [event("1", amount=5.0), label("2", "fraud")])
    learn("b", [event("3", y="ok", extra=1.0)])
    run("merge", a, b, "--model", a)
    learn("a", [label("1", "fraud"), event("2", amount=7.0)])
    summary = NaiveBayes.load(a).inspect()
    assert summary["classes"] == {"ok": 1, "fraud": 2}
    assert summary["fields"]["amount"]["classes"]["fraud"]["mean"] == 6


def test_a_merge_knows_the_labels_that_its_parts_have_had(learn, tmp_path):
    labels = [write(tmp_path / f"{key}.jsonl", [label(key, "ok")]) for key in "ab"]
    for key, source in zip("ab", labels, strict=True):
        learn(key, [event(key)], "--labels", source)
    run("merge", tmp_path / "a", tmp_path / "b", "--model", tmp_path / "all")
    for key, source in zip("ab", labels, strict=True):
        said = learn("all", [event(key, amount=2.0)], "--labels", source).stderr
        assert f"Skipping the first 1 records of {source}" in said


@pytest.mark.parametrize("waiting", [event("2"), label("2", "ok")])
def test_a_merge_drops_what_waits_in_another_part_only_if_told_to(learn, tmp_path, waiting):
    learn("a", [event("1", y="ok")])
    learn("b", [event("3", y="ok"), waiting])
    command = "merge", tmp_path / "a", tmp_path / "b", "--model", tmp_path / "all"
    assert "Name that one first" in run(*command, status=2).stderr
    assert not (tmp_path / "all").exists()
    run(*command, "--drop-waiting")
    assert NaiveBayes.load(tmp_path / "all").records == 2


def test_a_run_that_fails_before_any_label_keeps_its_events(learn, tmp_path):
    events = write(tmp_path / "events.jsonl", [event("1"), event("2")]).read_text()
    flags = *FLAGS, "--label-wait", "1h", "--strict", "--model", tmp_path / "a"
    run("learn", *flags, stdin=events + "{broken\n", status=1)
    learn("a", [label("1", "ok"), label("2", "fraud")])
    assert NaiveBayes.load(tmp_path / "a").records == 2


@pytest.mark.parametrize("option", ["--id", "--time"])
def test_a_first_run_with_a_mistyped_field_reads_nothing(tmp_path, option):
    events = write(tmp_path / "events.jsonl", [event("1", 1000), event("2", 2000)])
    labels = write(tmp_path / "labels.jsonl", [label("1", "fraud", 1001) | {"typo": "1"}])
    flags = *FLAGS, "--time", "at", "--labels", labels, "--model", tmp_path / "m"
    assert f"Check {option}." in run("learn", events, *flags, option, "typo", status=2).stderr
    run("learn", events, *flags)
    assert NaiveBayes.load(tmp_path / "m").records == 1


@pytest.mark.parametrize("cuts", [[], [150], [100, 201, 290]])
def test_kinds_are_inferred_from_each_event_once(tmp_path, cuts):
    events = [event(f"e{n}", amount=n % 7 / 3, ref=f"r{n * 7919 % 1000}x") for n in range(100)]
    records = [*events, *events, *(each | {"y": "ab"[n % 2]} for n, each in enumerate(events))]
    flags = "--label", "y", "--id", "id", "--label-wait", 1000, "--model"
    run("learn", write(tmp_path / "once.jsonl", records[200:]), *flags, tmp_path / "once")
    for stop in [*cuts, None]:
        run("learn", write(tmp_path / "in.jsonl", records[:stop]), *flags, tmp_path / "m")
    ours, theirs = (NaiveBayes.load(tmp_path / name).inspect()["fields"] for name in ("m", "once"))
    assert theirs["ref"]["kind"] == "ignored"
    assert ours == theirs


def test_a_record_that_python_learns_twice_can_be_unlearned_twice():
    model, twice = NaiveBayes(id="id"), event("1", amount=2.5)
    for x in (twice, twice, event("2", amount=4.5)):
        model.learn_one(x, "ok")
    for mean in (3.5, 4.5):
        model.unlearn_one(twice, "ok")
        assert model.inspect()["fields"]["amount"]["classes"]["ok"]["mean"] == pytest.approx(mean)


def test_a_stored_model_is_scored_with_its_prior_and_only_on_labels(tmp_path):
    events = write(tmp_path / "events.jsonl", [event(n, 1000 + n) for n in range(40)])
    labels = write(tmp_path / "labels.jsonl", [label(n, "bad", 1001 + n) for n in range(5)])
    model, waiting = ("--model", tmp_path / "m"), ("--label-wait", "30s", "--default-label", "ok")
    run("learn", events, "--labels", labels, *FLAGS, "--time", "at", *waiting, *model)
    check = write(tmp_path / "check.jsonl", [event("a", 2000, y="bad"), event("b", 2001)])
    assert run("replay", check, *model, "--json").json["records"] == 1
    limit = "--check", check, "--max-log-loss", 9
    said = run("promote", *model, "--to", tmp_path / "live", *limit).stderr
    assert "Scored 1 record" in said
    assert "log loss 0.6931" in said  # of the ten events that are old enough, five are bad


def test_python_unlearns_only_the_events_that_are_no_longer_kept(learn, tmp_path):
    events = [event(n, amount=n % 7 + 0.5) for n in range(130)]
    learn("m", events, "--default-label", "ok")
    model = NaiveBayes.load(tmp_path / "m")
    with pytest.raises(RecordError, match="still keeps"):
        model.unlearn_one(events[30], "ok")
    model.unlearn_one(events[29], "ok")
    assert model.records == 129
