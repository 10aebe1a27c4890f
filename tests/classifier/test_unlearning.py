"""`unlearn_one` and `unlearn_many`, against a model that never saw those records."""

import pickle
import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

from stream_nb import NaiveBayes
from stream_nb.errors import RecordError, SettingsError
from tests.model.streams import assert_same_answers, learned, seeds, state_of, stream


def split(seed):
    """All records, those that go, and those that stay. The newest stays, and so the clock."""
    records, rng = stream(seed, 70), random.Random(seed)
    for x, _, _ in records:
        x["amount"] = x["amount"] and float(round(x["amount"]) % 7)
    records.append(({"at": 1.7e9 + 210}, "class 0", 1.0))
    rate, lost = rng.choice([0.1, 0.5, 0.9]), f"class {rng.randrange(1, 5)}"
    goes = [y == lost or rng.random() < rate for _, y, _ in records[:-1]] + [False]
    pairs = list(zip(records, goes, strict=True))
    return records, [r for r, out in pairs if out], [r for r, out in pairs if not out]


@pytest.mark.parametrize(
    "options", [{}, {"prior_alpha": 1, "alpha": 0.1}, {"half_life": "30s", "time": "at"}]
)
@settings(max_examples=12, deadline=None)
@given(seed=seeds)
def test_it_equals_never_having_learned_them(options, seed):
    records, gone, rest = split(seed)
    model, expected = learned(records, options), learned(rest, options)
    for record in gone[:3]:
        model.unlearn_one(*record)
    if gone[3:]:
        model.unlearn_many(*map(list, zip(*gone[3:], strict=True)))
    assert (model.records, model.classes) == (expected.records, expected.classes)
    queries = [x for x, _, _ in records[:30]]
    assert_same_answers(model, expected, queries)
    for each in (model, expected):
        each.learn_many(*map(list, zip(*records[:30], strict=True)))
    assert_same_answers(model, expected, queries)


@pytest.mark.parametrize("size", [40, 2100])
@pytest.mark.parametrize("adaptive", [False, True])
def test_inferred_fields_follow(size, adaptive):
    rng = np.random.default_rng(size)
    X = pd.DataFrame({"x": rng.normal(size=size), "colour": rng.choice(["red", "blue"], size)})
    X["body"], y = [f"Say it {i % 7} times, and Again" for i in range(size)], np.arange(size) % 2
    odd = pd.DataFrame(
        {"x": [3.5] * 20, "colour": "green", "only": [f"v{i % 2}" for i in range(20)]}
    )
    model, expected = NaiveBayes(adaptive=adaptive), NaiveBayes(adaptive=adaptive)
    model.learn_many(odd, [2] * 20)
    model.learn_many(X, y)
    expected.learn_many(X[5:], y[5:])
    model.unlearn_many(odd, [2] * 20)
    for i, x in enumerate(X[:5].to_dict("records")):
        model.unlearn_one(x, y[i])
    assert (model.fields, model.classes) == (expected.fields, [0, 1])
    assert b"green" not in pickle.dumps(model)
    assert model.inspect()["classes"] == expected.inspect()["classes"]
    if not adaptive:  # whose weights keep what the records taught them
        assert_same_answers(model, expected, X[:20].to_dict("records"))


def test_a_young_model_loses_an_outlier_and_a_kind_that_it_caused():
    model = NaiveBayes()
    records = [{"x": 1e99, "n": "none of them"}, {"x": 1.5, "n": 1.5}, {"x": 2.5, "n": 2.5}]
    model.learn_many(records, ["a"] * 3)
    model.unlearn_one(records[0], "a")
    assert model.fields == {"x": "numeric", "n": "numeric"}
    assert model.inspect()["fields"]["x"]["classes"]["a"]["deviation"] == 0.5


@pytest.mark.parametrize("constant", [0.0, 3.0, 0.1, 2**0.5])
def test_a_field_that_is_left_constant_says_nothing(constant):
    model = NaiveBayes({"x": "numeric"})
    for x, y in [(constant, "a"), (731.3, "a"), *[(constant, y) for y in "aaabb"]]:
        model.learn_one({"x": x}, y)
    model.unlearn_one({"x": 731.3}, "a")
    model.learn_one({"x": constant}, "a")
    assert model.predict_proba_one({"x": 9.0})["a"] == pytest.approx(5 / 7, abs=1e-12)


def test_taking_back_everything_leaves_an_empty_model():
    records = stream(1, 50)
    model = learned(records)
    model.unlearn_many(*map(list, zip(*records, strict=True)))
    assert (model.records, model.classes, model.predict_one({"number": 1})) == (0, [], None)


KINDS = {"x": "numeric", "bin": "binned", "colour": "categorical", "body": "text"}
RECORDS = [{"x": float(i), "bin": i % 2, "colour": "red", "body": "hi there"} for i in range(6)]


@pytest.mark.parametrize("kinds", [KINDS, {}])
@pytest.mark.parametrize(
    ("x", "y", "w"),
    [
        (RECORDS[1], "c", 1),
        (RECORDS[1], "a", 9),
        (RECORDS[5], "b", 0.5),
        (RECORDS[1] | {"new": 1}, "a", 1),
        (RECORDS[1] | {"x": 40.0}, "a", 1),
        (RECORDS[5] | {"x": 5.1}, "b", 1),
        (RECORDS[1] | {"x": None}, "a", 1),
        (RECORDS[1] | {"bin": 7}, "a", 1),
        (RECORDS[1] | {"colour": "blue"}, "a", 1),
        (RECORDS[1] | {"body": "hi you"}, "a", 1),
        (RECORDS[5] | {"body": "hi"}, "b", 1),
    ],
)
def test_what_was_never_learned_is_refused_with_all_the_rest(kinds, x, y, w):
    model = NaiveBayes(kinds)
    model.learn_many(RECORDS, list("aaaaab"))
    before = state_of(model), model.fields
    with pytest.raises(RecordError, match="never learned"):
        model.unlearn_many([RECORDS[0], x], ["a", y], [1, w])
    assert (state_of(model), model.fields) == before


@pytest.mark.parametrize("outlier", [1e7, 1e12, 1e100])
def test_an_outlier_that_would_take_the_variance_with_it_is_refused(outlier):
    model = NaiveBayes({"x": "numeric"})
    model.learn_many([{"x": x} for x in (1, 2, 4, outlier, 5, 7)], list("aaaabb"))
    with pytest.raises(RecordError, match=r"so far from the rest.*configure\(reset=\['x'\]\)"):
        model.unlearn_one({"x": outlier}, "a")


def test_a_record_of_unknown_age_is_refused():
    by_records, by_time = NaiveBayes(half_life=10), NaiveBayes(half_life="1h", time="at")
    by_records.learn_one({}, "a")
    by_time.learn_one({"at": 1.7e9}, "a")
    with pytest.raises(SettingsError, match="half-life in records"):
        by_records.unlearn_one({}, "a")
    with pytest.raises(RecordError, match="no 'at' as late"):
        by_time.unlearn_one({"at": 1.7e9 + 1}, "a")
