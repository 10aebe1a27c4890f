import json
import random

import pytest

from stream_nb import NaiveBayes
from tests.cli import run
from tests.labels.streams import (
    FLAGS,
    KINDS,
    Reference,
    assert_same_statistics,
    event,
    jumble,
    label,
    write,
)

WAITING = ["--time", "at", "--label-wait", "25s", "--default-label", "ok"]


def learn(tmp_path, records, *flags, name="in.jsonl", status=0):
    source = write(tmp_path / name, records)
    return run("learn", source, "--model", tmp_path / "m", *FLAGS, *flags, status=status)


def classes(tmp_path):
    return run("inspect", "--model", tmp_path / "m", "--json").json["classes"]


def assert_predictions(path, reference):
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert [line["id"] for line in lines] == [key for key, _ in reference.predictions]
    for line, (_, expected) in zip(lines, reference.predictions, strict=True):
        assert {y: p for y, p in line["probabilities"].items() if p or y in expected} == (
            pytest.approx(expected, abs=1e-9)
        )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("default", [None, "ok"])
def test_each_event_is_predicted_on_arrival_and_scored_by_its_last_label(tmp_path, seed, default):
    records, out = jumble(seed), tmp_path / "out.jsonl"
    reference, flags = Reference(records, 25, default), WAITING[: 6 if default else 4]
    source = write(tmp_path / "in.jsonl", records)
    report = run("replay", source, *FLAGS, *flags, "--output", out, "--json").json
    assert_predictions(out, reference)
    assert report["records"] == len(reference.verdicts)
    assert report["right"] == sum(reference.verdicts)


@pytest.mark.parametrize("seed", range(3))
def test_stopping_anywhere_and_any_batching_change_nothing(tmp_path, monkeypatch, seed):
    records, rng, out = jumble(seed), random.Random(seed), tmp_path / "out.jsonl"
    for stop in [*sorted(rng.sample(range(1, len(records)), 5)), len(records)]:
        every = rng.choice([17, 50, 1000])
        monkeypatch.setattr("stream_nb.labels.joiner._MOST", rng.choice([1, 3, 1000]))
        learn(tmp_path, records[:stop], *WAITING, "--output", out, "--snapshot-every", every)
    reference = Reference(records, 25, "ok")
    assert_predictions(out, reference)
    assert_same_statistics(NaiveBayes.load(tmp_path / "m"), reference.model())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("flags", [[], ["--adaptive"], ["--half-life", "40s"]])
def test_the_model_is_the_one_learned_from_the_last_labels(tmp_path, seed, flags):
    records = jumble(seed, 400)
    learn(tmp_path, records, *WAITING, *flags, "--snapshot-every", 100)
    fading = {"half_life": "40s", "time": "at"} if "40s" in flags else {}
    expected = Reference(records, 25, "ok", predicts=False, **fading).model()
    assert_same_statistics(NaiveBayes.load(tmp_path / "m"), expected)


@pytest.mark.parametrize("seed", range(3))
def test_labels_from_their_own_source_act_as_if_they_were_in_the_stream(
    tmp_path, monkeypatch, seed
):
    records, out = [r for r in jumble(seed) if not {"amount", "y"} <= {*r}], tmp_path / "out.jsonl"
    events = [record for record in records if "amount" in record]
    labels = tmp_path / "labels.csv"
    rows = [f"{r['id']};{r['y']};{r['at']};by phone" for r in records if "amount" not in r]
    random.Random(seed).shuffle(rows)
    labels.write_text("\n".join(["ID;y;at;amount", *rows]))
    monkeypatch.setattr("stream_nb.labels.joiner._MOST", [1, 4, 1000][seed])
    learn(tmp_path, events, *WAITING, "--labels", labels, "--output", out)
    reference = Reference(records, 25, "ok")
    assert_predictions(out, reference)
    learn(tmp_path, events, "--labels", labels)
    assert_same_statistics(NaiveBayes.load(tmp_path / "m"), reference.model())


def test_labels_may_come_in_a_later_run(tmp_path):
    events = [event(key, amount=key) for key in range(5)]
    assert "5 waiting" in learn(tmp_path, events).stderr
    done = learn(tmp_path, [label(0, "a"), label("1", "b")], name="first.jsonl")
    assert "Warning" not in done.stderr
    more = write(tmp_path / "more.jsonl", [label(2, "b"), label(0, "b")])
    result = learn(tmp_path, events, "--labels", more)
    assert classes(tmp_path) == {"b": 3}
    assert "2 waiting, 3 joined, 1 corrected" in result.stderr


def test_the_prediction_that_is_scored_is_the_one_made_at_the_time(tmp_path):
    known = [event(f"k{i}", shop="n", y="a") for i in range(2)]
    turned = [event(f"t{i}", shop="n", y="b") for i in range(9)]
    source = write(tmp_path / "in.jsonl", [*known, event("x", shop="n"), *turned])
    before = run("replay", source, *FLAGS, "--json").json
    source.write_text(source.read_text() + json.dumps(label("x", "a")))
    after = run("replay", source, *FLAGS, "--json").json
    assert (after["records"], after["right"]) == (before["records"] + 1, before["right"] + 1)


def test_without_room_the_oldest_waits_end_early_and_no_class_is_lost(tmp_path):
    events = [event(key, at=key) for key in range(5)]
    records = [*events, label(1, "bad", 6), label(4, "bad", 7)]
    result = learn(tmp_path, records, *WAITING, "--max-waiting", 3)
    assert classes(tmp_path) == {"bad": 1, "ok": 4}
    assert "2 ended early for room, 1 too late" in result.stderr
    assert "Raise --max-waiting" in result.stderr


def test_an_event_that_is_itself_late_still_waits_a_whole_wait(tmp_path):
    records = [event("new", 1000), event("old", 10), event("older", 5)]
    learn(tmp_path, [*records, label("old", "bad", 1020), label("older", "bad", 1030)], *WAITING)
    assert classes(tmp_path) == {"bad": 1, "ok": 2}


def test_one_chargeback_does_not_make_the_next_payment_fraud(tmp_path):
    records = [event(1, 0, 900), event(0, 0, 5), label(1, "fraud", 2), event(2, 3, 3)]
    assert learn(tmp_path, records, *WAITING, "--output", "-").lines[-1]["prediction"] == "ok"


def test_a_message_that_is_sent_twice_and_corrected_counts_once(tmp_path):
    learn(tmp_path, [{"id": "m", "note": "cheap pills", "y": y} for y in ("spam", "SPAM", "ham")])
    assert classes(tmp_path) == {"ham": 1}


def test_records_that_share_an_id_and_differ_all_count(tmp_path):
    records = [event(n % 10, amount=n % 70, y="ab"[n % 2]) for n in range(100)]
    assert "30 repeated" in learn(tmp_path, records).stderr
    assert classes(tmp_path) == {"a": 35, "b": 35}


def test_a_label_may_bring_a_reason_and_repeat_a_value_of_its_event(tmp_path):
    records = [event(1, 1, 5.0, shop="n"), event(1, 2, 5.0, y="bad", why="call")]
    learn(tmp_path, [*records, label(1, "worse", 3) | {"why": "mail"}], *WAITING)
    assert classes(tmp_path) == {"worse": 1}


def test_a_label_finds_its_event_though_the_time_is_a_feature(tmp_path):
    records = [event(1, "2026-08-01T10:00:00Z"), label(1, "bad", "2026-08-02T23:00:00Z")]
    learn(tmp_path, records, "--time", "at", "--calendar", "at")
    assert classes(tmp_path) == {"bad": 1}


@pytest.mark.parametrize("key", ["é" * 3, "x" * 100])
def test_any_text_can_be_an_id(tmp_path, key):
    learn(tmp_path, [event(key), event(key + "x"), label(f" {key} ", "bad")])
    assert classes(tmp_path) == {"bad": 1}


def test_corrections_outlast_a_change_of_kind(tmp_path):
    events = [event(n, code=n % 3, y="a") for n in range(20)]
    learn(tmp_path, [*events, label(1, "b")])
    learn(tmp_path, [event(n, code=f"c{n % 3}", y="a") for n in range(20, 40)], name="more.jsonl")
    learn(tmp_path, [label(1, "a"), label(2, "b")], name="labels.jsonl")
    model = NaiveBayes.load(tmp_path / "m")
    records = [event(n, code=n % 3 if n < 20 else f"c{n % 3}") for n in range(40)]
    expected = NaiveBayes(KINDS | {"id": "ignored"})
    expected.learn_many(records, ["ab"[n == 2] for n in range(40)])
    for x in ({"code": 2}, {"code": 1}, {"code": "c1"}):
        assert model.predict_proba_one(x) == pytest.approx(expected.predict_proba_one(x))


def test_a_time_in_the_future_ends_no_wait(tmp_path):
    records = [event(1, 10), event(2, "2999-01-01"), event(3, 11), label(1, "bad", 12)]
    assert "1 rejected" in learn(tmp_path, records, *WAITING).stderr
    assert classes(tmp_path) == {"bad": 1, "ok": 1}


def test_the_wait_can_be_a_number_of_events(tmp_path):
    records = [event(1), event(2), label(1, "bad"), event(3), event(4), label(2, "bad")]
    learn(tmp_path, records, "--label-wait", 2, "--default-label", "ok")
    assert classes(tmp_path) == {"bad": 1, "ok": 3}


def test_an_event_keeps_its_weight_and_fields_that_only_it_has(tmp_path):
    records = [event(key, y="a") for key in range(1100)]
    learn(tmp_path, [*records, event("x", w=3, colour="red"), label("x", "b")], "--weight", "w")
    summary = run("inspect", "--model", tmp_path / "m", "--json").json
    assert summary["classes"] == {"a": 1100, "b": 3}
    assert summary["fields"]["colour"]["kind"] == "categorical"


def test_waiting_events_survive_the_reset_of_a_field(tmp_path):
    events = [{"id": key, "p": 1.0 + key, "q": 100.0 * key} for key in range(4)]
    model = ["--model", tmp_path / "m"]
    run("learn", write(tmp_path / "e.jsonl", events), *model, "--label", "y", "--id", "id")
    labels = write(tmp_path / "l.jsonl", [label(key, "ab"[key // 2]) for key in range(4)])
    run("learn", labels, *model, "--reset-field", "p")
    asked = write(tmp_path / "x.jsonl", [{"id": 1, "q": 50}, {"id": 2, "q": 250}])
    assert [line["prediction"] for line in run("predict", asked, *model).lines] == ["a", "b"]


def test_a_bad_label_is_kept_once_with_its_place(tmp_path):
    labels = tmp_path / "labels.jsonl"
    labels.write_text('{"id": 1, "y": "a"}\n{"y": "a"}\n{"id": 2, "y": "b"}\n{"id": 3, "y": "b"}\n')
    for _ in range(2):
        learn(tmp_path, [event(1), event(2)], "--labels", labels)
    (kept,) = map(json.loads, (tmp_path / "m/rejected.jsonl").read_text().splitlines())
    assert (kept["line"], kept["cause"]) == (2, "the label has no id")


def test_labels_without_ids_stop_the_run_before_any_default_is_learned(tmp_path):
    labels = write(tmp_path / "labels.jsonl", [{"key": 1, "y": "bad"}])
    events = [event(key, at=100 * key) for key in range(5)]
    assert "--id field" in learn(tmp_path, events, *WAITING, "--labels", labels, status=2).stderr
    assert not list((tmp_path / "m").glob("*.snapshot"))


def test_labels_too_far_out_of_order_to_be_sorted_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("stream_nb.labels.feed.SORTED", 1)
    monkeypatch.setattr("stream_nb.labels.joiner._MOST", 1)
    events = [event(key, at=10 * key) for key in range(50)]
    write(tmp_path / "l1.jsonl", [label(key, "bad", 10 * key) for key in (30, 40)])
    write(tmp_path / "l2.jsonl", [label(2, "bad", 20)])
    done = learn(tmp_path, events, *WAITING, "--labels", tmp_path / "l?.jsonl", status=1)
    assert "l2.jsonl, line 1 goes back" in done.stderr
    assert not list((tmp_path / "m").glob("*.snapshot"))


@pytest.mark.parametrize("text", ['{"id": 1, "at": 5}\n', "id,at\n1,5\n", "id,at,y\n1,5,\n"])
def test_reports_without_labels_are_not_used_up_for_a_forgotten_flag(tmp_path, text):
    (reports := tmp_path / "reports").write_text(text)
    events, flags = [event(key, key) for key in range(5)], [*WAITING, "--labels", reports]
    assert "--labels-value" in learn(tmp_path, events, *flags, status=2).stderr
    learn(tmp_path, events, *flags, "--labels-value", "bad")
    assert classes(tmp_path) == {"bad": 1, "ok": 4}


def test_records_without_a_label_among_labels_are_passed_over(tmp_path):
    updates = [*({"id": key, "at": 5} for key in range(4)), label(1, "bad", 6)]
    labels, events = write(tmp_path / "l.jsonl", updates), [event(key, key) for key in range(5)]
    assert "0 rejected" in learn(tmp_path, events, *WAITING, "--labels", labels).stderr
    assert classes(tmp_path) == {"bad": 1, "ok": 4}


def test_a_source_of_labels_may_have_its_own_id_and_no_label(tmp_path):
    reports = tmp_path / "reports.csv"
    reports.write_text("payment,at\n1,5\n2,6\n")
    flags = "--labels", reports, "--labels-id", "payment", "--labels-value", "bad"
    learn(tmp_path, [event(key, key) for key in range(5)], *WAITING, *flags)
    assert classes(tmp_path) == {"bad": 2, "ok": 3}
    reversals = write(tmp_path / "reversals.jsonl", [{"payment": 2, "y": "ok"}, {"payment": 4}])
    learn(tmp_path, [], "--labels", reversals, name="none.jsonl")
    assert classes(tmp_path) == {"bad": 2, "ok": 3}


def test_ids_that_never_match_are_pointed_out(tmp_path):
    events = [event(f"t{key}", at=key) for key in range(50)]
    labels = write(tmp_path / "l.jsonl", [label(f"T{key}", "bad", key) for key in range(20)])
    assert "'T0', and an event 't0'" in learn(tmp_path, events, *WAITING, "--labels", labels).stderr


def test_only_events_that_got_no_label_are_unlabelled(tmp_path):
    source = write(tmp_path / "in.jsonl", [event(1), event(2), event(3), label(2, "a")])
    report = run("replay", source, *FLAGS, "--json").json
    assert (report["records"], report["unlabelled"]) == (1, 2)


def test_an_early_label_of_one_class_too_many_does_not_stop_every_run(tmp_path, monkeypatch):
    monkeypatch.setattr("stream_nb.learner.classes.MAX_CLASSES", 2)
    learn(tmp_path, [event(0, y="a"), label(1, "b")], name="first.jsonl")
    learn(tmp_path, [label(2, "c")], name="second.jsonl")
    learn(tmp_path, [label(3, "B")], name="third.jsonl")
    assert "1 unlearned" in learn(tmp_path, [event(1), event(2), event(3)]).stderr
    assert classes(tmp_path) == {"a": 1, "b": 2}


def test_crosscheck_follows_late_labels(tmp_path):
    source = write(tmp_path / "in.jsonl", jumble(0, 100))
    assert run("crosscheck", source, *FLAGS, *WAITING, "--json").json["ok"]


@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        (["--label-wait", "1h"], "--id"),
        (["--id", "id", "--default-label", "ok"], "--label-wait"),
        (["--id", "id", "--label-wait", "1h"], "--time"),
        (["--id", "id", "--label-wait", "9", "--default-label", "z", "--classes", "a,b"], "'z'"),
    ],
)
def test_settings_that_cannot_work_name_the_cure(tmp_path, flags, cure):
    source = write(tmp_path / "in.jsonl", [event(1, y="a")])
    assert cure in run("replay", source, "--label", "y", *flags, status=2).stderr
