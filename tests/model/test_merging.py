import functools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb import NaiveBayes, SettingsError
from stream_nb.connectors.positions import merge_positions
from tests.model.streams import (
    PLAIN,
    assert_same_answers,
    learned,
    new_model,
    seeds,
    state_of,
    stream,
)

SLOWLY = {"half_life": "60s", "time": "at"}  # spans eras, yet nothing fades enough to be dropped
both_ways = pytest.mark.parametrize("options", [PLAIN, SLOWLY], ids=["plain", "fading"])
QUERIES = [x for x, _, _ in stream(0, 30)]


@both_ways
@settings(max_examples=5)
@given(seed=seeds)
def test_an_empty_model_is_the_identity(options, seed):
    model = learned(stream(seed), options)
    assert state_of(model.merge(new_model(options))) == state_of(model)
    assert_same_answers(new_model(options).merge(model), model, QUERIES)


@both_ways
@settings(max_examples=15)
@given(seed=seeds, order=st.permutations(range(3)), dealt=st.booleans())
def test_parts_in_any_order_and_grouping_equal_the_whole(options, seed, order, dealt):
    records = stream(seed)
    parts = (records[i::3] if dealt else records[50 * i : 50 * i + 50] for i in order)
    a, b, c = models = [learned(part, options) for part in parts]
    before, whole = list(map(state_of, models)), learned(records, options)
    for merged in (a.merge(b).merge(c), a.merge(b.merge(c))):
        assert_same_answers(merged, whole, QUERIES)
        assert merged.records == whole.records
        assert merged.inspect()["classes"] == pytest.approx(whole.inspect()["classes"], rel=1e-9)
    assert list(map(state_of, models)) == before


@both_ways
@settings(max_examples=8)
@given(seed=seeds)
def test_a_merged_model_goes_on_learning_and_fading(options, seed):
    records = stream(seed)
    merged = learned(records[30:80], options).merge(learned(records[:30], options))
    for record in records[80:]:
        merged.learn_one(*record)
    assert_same_answers(merged, learned(records, options), QUERIES)


def test_parts_may_meet_other_fields_in_other_orders():
    records = [
        ({"a": 1.0, "k": "x"}, "p"),
        ({"b": 5.0, "A": 2.0, "j": "u"}, "q"),
        ({"j": "v", "k": "y", "b": 7.0}, "P"),
        ({"a": 4.0, "b": 1.0}, "q"),
    ]
    whole, parts = NaiveBayes(), [NaiveBayes() for _ in records]
    for part, record in zip(parts, records, strict=True):
        part.learn_one(*record)
        whole.learn_one(*record)
    assert_same_answers(functools.reduce(NaiveBayes.merge, parts), whole, [x for x, _ in records])


def test_a_merge_keeps_to_the_budget():
    first, second = (NaiveBayes({"t": "text"}, memory="10kb") for _ in range(2))
    first.learn_one({"t": [f"a{i}" for i in range(120)]}, "a")
    second.learn_one({"t": [f"b{i}" for i in range(120)] * 2}, "b")
    summary = first.merge(second).inspect()
    assert summary["evicted"] + summary["fields"]["t"]["distinct"] == 240
    assert not summary["fields"]["t"]["telling"]["a"]


@pytest.mark.parametrize(
    ("ours", "theirs", "cause"),
    [
        ({"half_life": 5}, {"half_life": 5}, "half-life in records"),
        (SLOWLY, {}, "half_life is"),
        ({"case_sensitive": True}, {}, "case_sensitive is"),
        ({"fields": {"x": "text"}}, {"fields": {"x": "numeric"}}, "'x' is text in one"),
    ],
)
def test_models_that_cannot_be_merged_are_refused(ours, theirs, cause):
    with pytest.raises(SettingsError, match=cause):
        NaiveBayes(**ours).merge(NaiveBayes(**theirs))


def test_the_whole_has_read_each_partition_as_far_as_any_part():
    ours, theirs = (
        {"kafka:events": {"topic_id": "t", "offsets": offsets}}
        for offsets in ({"0": 9, "1": 2}, {"0": 4, "1": 7, "2": 1})
    )
    assert merge_positions(ours, theirs) == {
        "kafka:events": {"topic_id": "t", "offsets": {"0": 9, "1": 7, "2": 1}}
    }
