"""Rows that take a record back, and labels that are provisional, in the adaptive mode."""

import random

import numpy as np
import pytest

from stream_nb import NaiveBayes
from stream_nb.model.rows import FINAL, PROVISIONAL, Scores
from stream_nb.records.batch import blank_rows, with_records

FIELDS = {"x": "numeric", "b": "binned", "k": "categorical", "t": "text", "only": "numeric"}
STRANGER = {"x": 987.0, "b": -654.0, "k": "unique", "t": "zebra quagga w1", "only": 321.0}


def records(seed, size):
    rng = random.Random(seed)
    for y in rng.choices("ab", k=size):
        x = {"x": rng.gauss(y == "a", 1), "b": rng.uniform(0, 3), "k": rng.choice("uv" + y)}
        yield x | {"t": f"w{rng.randrange(9)} w{rng.randrange(500)} {y}"}, y


def learned(pairs, **options):
    model = NaiveBayes(FIELDS, adaptive=True, **options)
    model.learn_many(*zip(*pairs, strict=True))
    return model


def scorer(model):
    return model.__getstate__()["model"]["adaptive"]


def counts(model):
    state = scorer(model)
    return dict(zip(state["keys"].tolist(), state["features"]["count"].tolist(), strict=True))


def run(model, pairs, outcome, weight=1.0):
    learner, size = model._flushed(), len(pairs)
    typed = [learner.schema.read(x) for x, _ in pairs]
    rows = with_records(blank_rows(size, learner.schema), np.arange(size), typed)
    rows.steps["label"] = [learner.classes.find(y) for _, y in pairs]
    rows.steps["outcome"], rows.steps["weight"] = outcome, weight
    learner.run(rows, Scores.empty(0, len(model.classes)))


def test_the_counts_are_those_of_a_model_that_never_saw_the_records():
    pairs = list(records(0, 900))
    model, other = learned(pairs), learned(pairs[:600] + pairs[700:])
    model.unlearn_many(*zip(*pairs[600:700], strict=True))
    assert counts(model) == counts(other)
    for part, column in [("cells", "count"), ("classes", "records"), ("fields", "seen")]:
        assert np.array_equal(scorer(model)[part][column], scorer(other)[part][column])


@pytest.mark.parametrize("position", [0, 1, 150])
def test_nothing_is_left_that_only_the_record_had(position):
    """Even if it came before the numbers had a spread."""
    pairs = list(records(0, 200))
    alone = learned([(STRANGER, "a")])
    model = learned([*pairs[:position], (STRANGER, "a"), *pairs[position:]])
    before = counts(model)
    model.unlearn_one(STRANGER, "a")
    state = scorer(model)
    only = state["fields"]["seen"] == 0
    # Two intervals of each number, the category, and two words with their stems.
    assert len(before.keys() - counts(model).keys()) == 6 + 1 + 4
    assert only.sum() == 1
    assert state["fields"]["salt"][only] not in state["salts"]
    assert not state["scaling"]["centre"][only].any()
    assert not state["cells"]["weight"][only].any()
    assert scorer(alone)["fingerprints"].max() not in state["fingerprints"]
    assert np.count_nonzero(state["fingerprints"]) == 200


def test_a_number_is_found_in_its_intervals_after_the_spread_has_changed():
    pairs = list(records(0, 300))
    wider = [(x | {"x": 30 * x["x"]}, y) for x, y in records(1, 600)]
    model = learned([*pairs, ({"x": 5000.0}, "a"), *wider])
    before = counts(model)
    model.unlearn_one({"x": 5000.0}, "a")
    assert len(before) - len(counts(model)) == 2
    assert counts(model).items() < before.items()


def test_taking_back_does_not_depend_on_batches_or_on_saving(tmp_path):
    pairs = list(records(0, 2500))
    whole, parts = learned(pairs, memory="400kb"), learned(pairs, memory="400kb")
    twice = [pair for pair in pairs for _ in "12"]
    run(whole, twice, FINAL, [-1, 1] * len(pairs))
    for start in range(0, len(twice), 500):
        run(parts, twice[start : start + 500], FINAL, [-1, 1] * 250)
        parts.save(tmp_path / str(start))
        parts = NaiveBayes.load(tmp_path / str(start))
    np.testing.assert_equal(scorer(whole), scorer(parts))


def test_a_provisional_label_counts_and_teaches_no_weight():
    model, young = learned(records(0, 300)), list(records(1, 200))
    before, counted = scorer(model), counts(model)
    run(model, young, PROVISIONAL)
    after = scorer(model)
    assert after["classes"]["records"].sum() == 500
    np.testing.assert_equal(after["stream"], before["stream"])
    for part in ("coefficients", "classes", "fields", "cells"):
        assert np.array_equal(after[part]["weight"], before[part]["weight"])
    run(model, young, PROVISIONAL, -1.0)
    assert counts(model) == counted


def test_an_empty_class_has_no_effect_and_can_be_dropped():
    model, xs = learned([(STRANGER, "c"), *records(0, 600)]), [x for x, _ in records(1, 50)]
    run(model, [(STRANGER, "c")], FINAL, -1.0)
    learner = model._flushed()
    typed = [learner.schema.read(x) for x in xs]
    rows = with_records(blank_rows(50, learner.schema), np.arange(50), typed)
    rows.steps["slot"], before, after = np.arange(50), Scores.empty(50, 3), Scores.empty(50, 2)
    learner.run(rows, before)
    learner.drop_empty_classes()
    learner.run(rows, after)
    assert learner.model.answering == "adaptive"
    assert not before.probabilities[:, 0].any()
    assert before.probabilities[:, 1:] == pytest.approx(after.probabilities, rel=1e-12)
