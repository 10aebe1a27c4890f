"""Adaptive models merge: their counts add up, and their weights are averaged."""

import functools

import numpy as np
import pytest

from stream_nb import NaiveBayes, SettingsError
from tests.adaptive import sets
from tests.adaptive.test_invariants import CSV, adaptive_state
from tests.cli import run
from tests.model.streams import ADAPTIVE, assert_same_answers, learned, new_model, state_of, stream
from tests.model.test_merging import QUERIES, both_ways


def features(model, column):
    """A column of the feature table, by key and label."""
    state, labels = adaptive_state(model), model.__getstate__()["classes"]
    rows = zip(state["keys"], state["features"][column], strict=True)
    return {(key, c): x for key, row in rows for c, x in zip(labels, row, strict=True) if x}


@both_ways
def test_an_empty_model_is_the_identity(options):
    model, empty = learned(stream(0), options | ADAPTIVE), new_model(options | ADAPTIVE)
    for merged in (model.merge(empty), empty.merge(model)):
        assert_same_answers(merged, model, QUERIES)


@both_ways
def test_the_counts_are_those_of_the_whole_in_any_grouping(options):
    """Without numbers, whose intervals follow each part's own spread."""
    counted = ("colour", "body", "tags", "title", "at")
    records = [({name: x[name] for name in counted}, y, w) for x, y, w in stream(1)]
    a, b, c = parts = [learned(records[i : i + 50], options | ADAPTIVE) for i in (100, 0, 50)]
    before, whole = list(map(state_of, parts)), learned(records, options | ADAPTIVE)
    left, right = a.merge(b).merge(c), a.merge(b.merge(c))
    assert features(left, "count") == pytest.approx(features(whole, "count"), rel=1e-9)
    assert features(left, "weight") == pytest.approx(features(right, "weight"), abs=1e-6)
    assert left.inspect()["classes"] == pytest.approx(whole.inspect()["classes"], rel=1e-9)
    assert list(map(state_of, parts)) == before


def test_weights_are_averaged_by_the_counts():
    small, large = (NaiveBayes(adaptive=True) for _ in "12")
    small.learn_many([{"k": "u"}] * 100, list("ab" * 50))
    large.learn_many([{"k": "u"}] * 300, list("baa" * 100))
    ours, theirs = features(small, "weight"), features(large, "weight")
    expected = {cell: 0.25 * ours[cell] + 0.75 * theirs[cell] for cell in ours}
    assert len(expected) == 2
    assert features(small.merge(large), "weight") == pytest.approx(expected, abs=1e-6)


def test_the_latest_records_of_both_are_neighbours():
    parts = [NaiveBayes(adaptive=True) for _ in "12"]
    for part, value, count in zip(parts, "uv", (200, 28), strict=True):
        part.learn_many([{"k": value}] * count, ["a"] * count)
    u, v, both = (adaptive_state(m)["recent"][0, 0] for m in (*parts, parts[0].merge(parts[1])))
    assert np.roll(both, -228).tolist() == [u[0]] * 100 + [v[0]] * 28


def test_a_field_that_is_spelled_in_two_ways_keeps_the_first_ones_features():
    first, second = (NaiveBayes(adaptive=True) for _ in "12")
    first.learn_many([{"k": "u"}, {"k": "v"}], ["a", "b"])
    second.learn_many([{"K": "u"}, {"K": "w"}], ["a", "b"])
    assert features(first.merge(second), "count") == features(first, "count")


def test_a_merge_keeps_to_the_budget_and_goes_on_learning():
    parts = [NaiveBayes({"t": "text"}, adaptive=True, memory="400kb") for _ in "ab"]
    for part, y in zip(parts, "ab", strict=True):
        part.learn_many([{"t": f"{y} {y}{n}"} for n in range(250)], [y] * 250)
    merged = parts[0].merge(parts[1])
    assert len(adaptive_state(merged)["keys"]) < 600 < 2 * len(adaptive_state(parts[0])["keys"])
    merged.learn_one({"t": "c"}, "c")
    assert merged.predict_many([{"t": "a"}, {"t": "b"}]) == ["a", "b"]


@pytest.mark.parametrize("name", ["weather", "waimai", "banking77"])
def test_merged_parts_keep_most_of_the_lead(data, name):
    train, test = sets.split(data, name)
    plain, whole = (sets.accuracy(sets.learned(train, adaptive=a), test) for a in (False, True))
    parts = (sets.learned(train[i::4], adaptive=True) for i in range(4))
    assert sets.accuracy(functools.reduce(NaiveBayes.merge, parts), test) > (plain + whole) / 2


def test_a_plain_model_does_not_merge_with_an_adaptive_one():
    with pytest.raises(SettingsError, match="adaptive is False in one and True in another"):
        new_model({}).merge(new_model(ADAPTIVE))


def test_the_command(tmp_path):
    (tmp_path / "a.csv").write_text(CSV)
    a, b, both = (tmp_path / name for name in ("a", "b", "both"))
    for part in (a, b):
        run("learn", tmp_path / "a.csv", "--label", "y", "--adaptive", "--model", part)
    run("merge", a, b, "--model", both, "--again")
    twice = {cell: 2 * count for cell, count in features(NaiveBayes.load(a), "count").items()}
    assert features(NaiveBayes.load(both), "count") == twice
