"""Inferred kinds: provisional at first, the same however records arrive, and never at a loss."""

import copy
import json
import random
from datetime import timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

from stream_nb import NaiveBayes, RecordError, SettingsError
from stream_nb.records import sample
from tests.cli import run
from tests.model.streams import assert_same_answers, state_of

KINDS = {
    "message": "text",
    "postcode": "categorical",
    "size": "numeric",
    "amount": "binned",
    "merchant": "categorical",
    "row": "ignored",
    "point.0": "numeric",
    "point.1": "numeric",
    "items.sku": "text",
    "items.price": "text",
    "cart": "text",
}


def stream(size, late_from=0):
    """Each field's first values suggest another kind than the one in `KINDS`."""
    rng, records = random.Random(size), []
    merchants = rng.sample(range(10**5, 10**6), 60)
    for i in range(size):
        c, early = rng.randrange(2), i < late_from + 45
        words = (f"w{rng.randrange(30) + 9 * c}" for _ in range(6))
        items = range(1 if early else rng.randint(1, 3))
        x = {
            "message": "Ok" if early else " ".join(words),
            "postcode": str(94110 + i % 7) if early else f"SW{rng.randrange(5) + c}A",
            "size": rng.gauss(c, 1),
            "amount": rng.lognormvariate(c, 2),
            "merchant": rng.choice(merchants[20 * c :][:40]),
            "row": i,
            "point": [rng.gauss(c, 1), rng.gauss(0, 1)],
            "items": [{"sku": f"s{rng.randrange(9) + c}", "price": rng.random()} for _ in items],
            "cart": {f"sku{rng.randrange(90) + 30 * c}": rng.randint(1, 2)},
        }
        x = x if i >= late_from else {"size": x["size"]}
        records.append(x | {"y": "ab"[c], "id": f"e{i}"})
    return records


def one_by_one(records, **settings):
    model = NaiveBayes({"id": "ignored"}, label="y", **settings)
    for x in records:
        model.learn_one(x, x["y"])
    return model


def in_tables(records, size, **settings):
    """With a snapshot's state between each table and the next."""
    model = NaiveBayes({"id": "ignored"}, label="y", **settings)
    for start in range(0, len(records), size):
        model, part = copy.copy(model), records[start : start + size]
        model.learn_many(part, [x["y"] for x in part])
    return model


def written(path, records):
    path.write_text("".join(json.dumps(x) + "\n" for x in records))
    return path


@pytest.mark.parametrize("settings", [{}, {"adaptive": True}, {"half_life": 100}], ids=str)
def test_a_new_model_is_the_same_however_its_records_arrive(settings, tmp_path):
    records = stream(1100)
    expected = in_tables(records, len(records), **settings)
    assert expected.fields == {"id": "ignored"} | KINDS
    assert state_of(one_by_one(records, **settings)) == state_of(expected)
    assert state_of(in_tables(records, 170, **settings)) == state_of(expected)
    NaiveBayes({"id": "ignored"}, label="y", **settings).save(tmp_path / "m")
    for name, part in {"first": records[:40], "rest": records[40:]}.items():
        run("learn", written(tmp_path / f"{name}.jsonl", part), "--model", tmp_path / "m")
    assert state_of(NaiveBayes.load(tmp_path / "m")) == state_of(expected)


@pytest.mark.parametrize("settings", [{}, {"half_life": 300}], ids=str)
def test_late_fields_lose_nothing_when_their_kinds_change(settings):
    records = stream(2100, late_from=1050)
    declared = NaiveBayes(KINDS | {"id": "ignored"}, label="y", **settings)
    declared.learn_many(records, [x["y"] for x in records])
    for model in (one_by_one(records, **settings), in_tables(records, 365, **settings)):
        assert model.fields == declared.fields
        assert_same_answers(model, declared, records[-50:])
        assert not model._learner.evidence.records


@pytest.mark.parametrize("order", [1, -1])
def test_parts_whose_kinds_differ_merge(order):
    records = stream(1100)
    whole, parts = in_tables(records, 1100), [records[:30], records[30:]]
    first, second = (in_tables(part, 1100) for part in parts[::order])
    merged = first.merge(second)
    assert merged.fields == whole.fields
    assert_same_answers(merged, whole, records[-50:])


@pytest.mark.parametrize("fields", [{}, {"x": "numeric"}])
def test_a_merge_that_would_lose_a_field_is_refused(fields):
    numbers, words = NaiveBayes(fields), NaiveBayes()
    numbers.learn_many([{"x": i / 7} for i in range(1000)], ["a"] * 1000)
    words.learn_many([{"x": "red"}] * 20, ["a"] * 20)
    for first, second in ((numbers, words), (words, numbers)):
        with pytest.raises(SettingsError, match="cannot be merged"):
            first.merge(second)


def test_small_parts_merge_and_go_on():
    records = stream(1100)
    merged = in_tables(records[:30], 30).merge(in_tables(records[30:200], 200))
    merged.learn_many(records[200:], [x["y"] for x in records[200:]])
    assert merged.fields == {"id": "ignored"} | KINDS
    assert_same_answers(merged, in_tables(records, 1100), records[-50:])


def test_events_that_wait_for_labels_take_the_new_kinds(tmp_path):
    records, model = stream(1100), tmp_path / "m"
    events = [{name: x[name] for name in x if name != "y"} for x in records]
    labels = [{"id": x["id"], "y": x["y"]} for x in records]
    options = "--label", "y", "--id", "id", "--label-wait", "5000", "--model", model
    for name, part in enumerate([events[:40], labels[:20] + events[40:], labels[20:]]):
        run("learn", written(tmp_path / f"{name}.jsonl", part), *options)
    assert_same_answers(NaiveBayes.load(model), in_tables(records, 1100), records[-50:])


def test_kinds_that_change_between_files_reach_every_candidate_and_the_crosscheck(tmp_path):
    records = stream(300)
    files = [
        written(tmp_path / f"{i}.jsonl", x) for i, x in enumerate([records[:40], records[40:]])
    ]
    options = "--label", "y", "--ignore", "id", "--json"
    assert run("crosscheck", *files, *options).json["ok"]
    run("replay", *files, *options, "--compare", "adaptive=on,off")
    apart = run("replay", *files, *options, "--shuffle", "1").json
    whole = run("replay", written(tmp_path / "all.jsonl", records), *options, "--shuffle", "1").json
    assert apart["log_loss"] == pytest.approx(whole["log_loss"])


def test_a_bag_has_no_order_and_explains_by_its_values():
    model = in_tables(stream(300), 300)
    items = [{"sku": "s0", "price": 0.52}, {"sku": "s9", "price": 0.7}]
    forwards, backwards = (model.explain_one({"items": x}) for x in (items, items[::-1]))
    assert forwards["log_odds"] == pytest.approx(backwards["log_odds"])
    assert forwards["tokens"]["items.sku"].keys() == {"s0", "s9"}
    assert forwards["tokens"]["items.price"].keys() == {"0.5", "0.7"}


@pytest.mark.parametrize("value", [1, True, "red", 0.25, {"qty": 2}], ids=str)
def test_keys_that_are_data_fill_no_fields(value):
    model = NaiveBayes()
    model.learn_many([{"tags": {f"u{i % 11_000}": value}} for i in range(12_000)], ["a"] * 12_000)
    assert model.fields.keys() <= {"tags", "tags.qty"}
    assert model.inspect()["fields"]["tags"]["distinct"] == 11_000


@pytest.mark.parametrize("bag", [{"a": "red"}, {"a": {"qty": 2}}, [{"sku": "a"}], [[1, 2], [3]]])
def test_a_bag_that_is_declared_as_init_writes_it_reads_the_same(bag):
    other = {f"k{i}": bag["a"] for i in range(2)} if isinstance(bag, dict) else bag * 2
    records = [{"x": {f"k{i}": bag["a"]} if isinstance(bag, dict) else bag} for i in range(40)]
    inferred = NaiveBayes()
    inferred.learn_many([*records, {"x": other}], ["a"] * 41)
    declared = NaiveBayes(inferred.fields)
    declared.learn_many([*records, {"x": other}], ["a"] * 41)
    assert set(inferred.fields.values()) == {"text"}
    assert state_of(declared) == state_of(inferred)


def test_optional_fields_are_no_bag():
    rng, names = random.Random(0), [a + b for a in "abcdef" for b in "uvwxyz"]
    model = NaiveBayes()
    model.learn_many([{"o": {rng.choice(names): rng.random()}} for _ in range(500)], ["a"] * 500)
    assert len(model.fields) == len(names)


def test_li_hangs_table_needs_no_declaration():
    rows = zip([1] * 5 + [2] * 5 + [3] * 5, "SMMSSSMMLLLMMLL", "--++---+++++++-", strict=True)
    model = NaiveBayes(prior_alpha=1)
    for a, b, y in rows:
        model.learn_one({"a": a, "b": b}, y)
    assert model.predict_proba_one({"a": 2, "b": "S"})["-"] == pytest.approx(28 / 43)


@pytest.mark.parametrize("table", [list, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("form", [lambda n: timedelta(seconds=n), Decimal])
def test_values_of_other_types_are_kept_as_what_they_are(table, form):
    model, records = NaiveBayes(), [{"took": form(7 * i % 200)} for i in range(200)]
    for part in (records[:1] * 12, records[::2] + records[1::2]):
        model = copy.copy(model)
        model.learn_many(table(part), ["a"] * len(part))
    mean = model.inspect()["fields"]["took"]["classes"]["a"]["mean"]
    assert mean == pytest.approx(sum(range(200)) / 212)


def test_large_values_are_decided_early(monkeypatch):
    monkeypatch.setattr(sample, "MAX_BYTES", 100_000)
    model = NaiveBayes()
    for i in range(60):
        model.learn_one({"body": "many words " * 1000, "code": "1" if i < 50 else "x"}, "a")
    assert model.fields == {"body": "text", "code": "categorical"}
    assert len(model.__getstate__()["evidence"]) < 10_000


def test_what_is_ignored_is_not_kept():
    model = NaiveBayes({"user.email": "ignored"})
    model.learn_one({"user": {"email": "secret", "age": 7}}, "a")
    assert model.records == 1
    assert list(model._learner.evidence.records.values()) == [{"user.age": 7}]


def test_a_promoted_snapshot_holds_no_values(tmp_path):
    source, model = written(tmp_path / "in.jsonl", stream(20)), tmp_path / "m"
    run("learn", source, "--label", "y", "--model", model)
    run("promote", "--model", model, "--to", tmp_path / "live")
    assert NaiveBayes.load(model)._learner.evidence.records
    assert not NaiveBayes.load(tmp_path / "live")._learner.evidence.records


def test_a_misfit_costs_only_its_value():
    model = NaiveBayes({"size": "numeric"})
    model.learn_many([{"zip": i / 7, "size": i % 2 + i / 999} for i in range(1000)], [0, 1] * 500)
    without = copy.copy(model)
    model.learn_one({"zip": "SW1A 1AA", "size": 1.5}, 1)
    without.learn_one({"size": 1.5}, 1)
    assert state_of(model) == state_of(without)
    assert model.predict_proba_one({"zip": "SW1A", "size": 1}) == model.predict_proba_one(
        {"size": 1}
    )
    model.learn_many([{"zip": 1}, {"zip": "x"}], [0, 1])
    positions = [position for position, _ in model.misfits["zip"]["latest"]]
    assert positions == ["record 1001", "a query", "row 1"]
    with pytest.raises(RecordError, match="like most others"):
        model.learn_many([{"zip": "x"}] * 30, [0] * 30)
    assert model.records == 1003
    with pytest.raises(RecordError, match="field 'size'"):
        model.learn_one({"size": "large"}, 1)


def test_the_commands_keep_a_misfit_and_stop_at_many(tmp_path):
    good = [{"zip": i / 7, "y": "ab"[i % 2]} for i in range(1000)]
    odd, model = {"zip": "SW1A 1AA", "y": "a"}, tmp_path / "m"
    source = written(tmp_path / "in.jsonl", [*good, odd, *good[:5]])
    said = run("learn", source, "--label", "y", "--model", model).stderr
    assert "0 rejected, 1 left out as misfits. See" in said
    assert NaiveBayes.load(model).records == 1006
    kept = json.loads((model / "rejected.jsonl").read_text())
    assert (kept["position"], json.loads(kept["record"])) == (1001, odd)
    one, many = (written(tmp_path / f"{n}.jsonl", [odd] * n) for n in (1, 30))
    assert run("predict", one, "--model", model).json["prediction"] == "a"
    assert "--strict" in run("predict", one, "--model", model, "--strict", status=1).stderr
    assert "'zip' was inferred" in run("learn", many, "--model", model, status=1).stderr
    assert NaiveBayes.load(model).records == 1006


BASKET = {"milk": {"kind": "categorical", "count_missing": True}}


def baskets(count):
    return [{"milk": "t" if i % 2 else None, "size": i / 7} for i in range(count)]


def test_a_merge_of_provisional_fields_counts_absence_once():
    part, whole = NaiveBayes(BASKET), NaiveBayes(BASKET)
    part.learn_many(baskets(40), ["a", "b"] * 20)
    whole.learn_many(baskets(40) * 2, ["a", "b"] * 40)
    assert part.merge(part).predict_proba_one({}) == pytest.approx(whole.predict_proba_one({}))


def test_a_late_change_of_kind_counts_absence_once():
    late = [{"milk": "t", "code": code} for code in ["94110"] * 9 + ["SW1A 1AA"] * 9]
    inferred, declared = NaiveBayes(BASKET), NaiveBayes(BASKET | {"code": "categorical"})
    for model in (inferred, declared):
        model.learn_many(baskets(1100), ["a", "b"] * 550)
        for record in late:
            model.learn_one(record, "b")
    assert inferred.predict_proba_one({})["b"] == pytest.approx(declared.predict_proba_one({})["b"])


def test_thai_sentences_are_text_with_nothing_declared():
    model = NaiveBayes()
    model.learn_one({"review": "อาหารแย่มาก", "city": "ภูเก็ต"}, "bad")
    model.learn_one({"review": "อาหารอร่อยมาก", "city": "เชียงใหม่"}, "good")
    assert model.fields == {"review": "text", "city": "categorical"}
    assert model.predict_proba_one({"review": "ร้านนี้แย่"})["bad"] > 0.6
