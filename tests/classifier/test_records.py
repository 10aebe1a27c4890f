"""What the Python calls make of single records and their labels."""

import copy
import enum
import math
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pytest

from stream_nb import NaiveBayes, RecordError, SettingsError
from tests.model.streams import state_of

Colour = enum.Enum("Colour", {"RED": "red"})


@pytest.fixture
def model():
    model = NaiveBayes({"a": "numeric", "b": "numeric"})
    for a, b, y in ((1.0, 2.0, "p"), (2.0, 1.0, "p"), (5.0, 7.0, "q"), (7.0, 4.0, "q")):
        model.learn_one({"a": a, "b": b}, y)
    return model


def test_before_the_first_label_there_is_no_answer():
    model = NaiveBayes({"a": "numeric", "b": "numeric"})
    x = {"a": 1.0, "b": 2.0}
    for missing in (None, "", "?", math.nan):
        model.learn_one(x, missing)
    model.learn_one(x, "weightless", w=0)
    assert (model.predict_one(x), model.predict_proba_one(x), model.records) == (None, {}, 0)


def test_ties_go_to_the_class_seen_first():
    model = NaiveBayes()
    model.learn_many([{}, {}], ["z", "a"])
    assert model.predict_one({}) == "z"


@pytest.mark.parametrize("label", [7, 2.5, True, "7", np.int64(3), np.True_, Colour.RED], ids=repr)
def test_a_label_comes_back_in_its_type(label):
    model = NaiveBayes()
    model.learn_one({"x": 1}, label)
    for answer in (model.predict_one({}), copy.copy(model).predict_one({})):
        assert (answer, type(answer)) == (label, type(label))


def test_spellings_of_a_label_are_one_class():
    model = NaiveBayes()
    for label in ("Spam", " spam ", "ＳＰＡＭ", 1, 1.0, "1", "007", 7):
        model.learn_one({}, label)
    assert model.inspect()["classes"] == {"Spam": 3, "1": 3, "007": 1, "7": 1}


@pytest.mark.parametrize(
    "value",
    ["many", math.inf, -math.inf, 1.0001e150, -1e300, 10**400, 1j],
    ids=lambda v: str(v)[:9],
)
def test_a_refused_record_changes_nothing(model, value):
    before = state_of(model), model.fields
    for x in ({"a": 1.0, "b": value}, {"new": 1.0, "b": value}):
        for label in ("p", "new"):
            with pytest.raises(RecordError, match="field 'b'"):
                model.learn_one(x, label)
        with pytest.raises(RecordError, match="field 'b'"):
            model.predict_one(x)
    assert (state_of(model), model.fields) == before


@pytest.mark.parametrize("weight", [-1, math.inf, "heavy"])
def test_a_wrong_weight_is_refused(model, weight):
    with pytest.raises(RecordError):
        model.learn_one({"a": 1.0, "b": 1.0}, "p", weight)
    assert model.records == 4


@pytest.mark.parametrize("value", [3, "3", " 3.0", Decimal(3), np.float32(3), np.int8(3)], ids=repr)
def test_a_number_may_come_in_any_type(model, value):
    expected = model.predict_proba_one({"a": 3.0, "b": 3.0})
    assert model.predict_proba_one({"a": value, "b": 3.0}) == expected


@pytest.mark.parametrize("missing", [None, math.nan, "", "?", "NA"], ids=repr)
def test_a_missing_value_says_nothing(model, missing):
    assert model.predict_proba_one({"a": missing, "b": 3}) == model.predict_proba_one({"b": 3})


def test_the_largest_numbers_are_learned(model):
    for x in (1e150, -1e150):
        model.learn_one({"a": x, "b": x}, "p")
    assert model.predict_proba_one({"a": 1e149, "b": 0}) == {"p": 1, "q": 0}


def test_a_new_field_is_learned_beside_known_numbers(model):
    model.learn_one({"a": 1.0, "b": 1.0, "country": "DE"}, "p")
    assert model.fields["country"] == "categorical"


def test_threads_share_a_model():
    model = NaiveBayes()

    def work(label):
        for i in range(400):
            model.learn_one({"x": i, "k": f"v{i}"}, label)
            assert sum(model.predict_proba_one({"x": i}).values()) == pytest.approx(1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, "abcd"))
    assert model.inspect()["classes"] == dict.fromkeys("abcd", 400)


def test_smoothing_may_change_but_not_what_shapes_the_statistics():
    changed, born = NaiveBayes({"t": "bernoulli"}), NaiveBayes({"t": "bernoulli"}, alpha=0.1)
    for model in (changed, born):
        model.learn_many([{"t": "a b"}, {"t": "b c"}], ["p", "q"])
        model.predict_one({"t": "a"})
    changed.configure(alpha=0.1)
    assert changed.predict_proba_one({"t": "a"}) == born.predict_proba_one({"t": "a"})
    for setting in ({"half_life": 5}, {"fields": {"t": "text"}}):
        with pytest.raises(SettingsError, match="cannot"):
            changed.configure(**setting)


@pytest.mark.parametrize("kind", ["numeric", "binned", "categorical", "text", "bernoulli"])
def test_a_reset_field_starts_afresh_and_leaves_the_others(kind):
    records, labels = [{"a": i, "b": i % 4} for i in range(8)], list("ppqqqpqq")
    model, expected = NaiveBayes({"a": kind, "b": kind}), NaiveBayes({"a": "ignored", "b": kind})
    model.learn_many(records, labels)
    expected.learn_many(records, labels)
    model.configure(reset=["a"], fields={"a": "categorical"})
    assert model.predict_proba_many(records) == expected.predict_proba_many(records)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"alpah": 1}, "alpah"),
        ({"alpha": -1}, "alpha"),
        ({"alpha": math.nan}, "alpha"),
        ({"half_life": "soon"}, "such as 1000"),
        ({"half_life": 0}, "such as 1000"),
        ({"memory": "lots"}, "such as 200MB"),
        ({"fields": {"x": "number"}}, "The kinds are"),
        ({"fields": {"x": {"kind": "binned", "edges": [2, 1]}}}, "edges must increase"),
        ({"fields": {"x": "complement"}, "alpha": 0}, "needs smoothing"),
        ({"fields": {"y": "text"}, "label": "y"}, "cannot be a feature"),
        ({"priors": {"a": 0, "b": 1}}, "above 0"),
        ({"min_confidence": 80}, "min_confidence"),
    ],
)
def test_a_wrong_setting_is_named(settings, cause):
    with pytest.raises(SettingsError, match=cause):
        NaiveBayes(**settings)
