"""The count table alone: a row with a negative gain undoes the row that it once learned."""

import random

import numpy as np
import pytest
from hypothesis import given, settings

from stream_nb.model.counted import Counts
from stream_nb.model.rows import NO_EVIDENCE, STEP, Rows
from stream_nb.model.terms import calendar_cell, category_cell, tokens_cell
from stream_nb.native.arrays import NONE
from stream_nb.settings import Field, Settings
from tests.model.streams import seeds

CLASSES = 3
FIELDS = [
    Field("categorical", count_missing=True),
    Field("calendar"),
    Field("text"),
    Field("bernoulli", words=(1, 2)),
    Field("complement"),
    Field("text", chars=(2, 3)),
    Field("text"),
]


def record(rng):
    """(cells, class, gain)"""

    def word():
        return rng.choice(["w", "文", "averylongprefixthatisshared"]) + str(rng.randrange(25))

    cells = [
        category_cell(key := word(), key.upper()),
        calendar_cell(rng.randrange(24), rng.randrange(1, 8), rng.randrange(1, 13)),
        *(" ".join(word() for _ in range(rng.randrange(5))).encode() for _ in range(4)),
        tokens_cell((word(), rng.choice([1, 0.3, 7])) for _ in range(rng.randrange(4))),
    ]
    cells = [cell if rng.random() < 0.9 else b"" for cell in cells]
    return cells, rng.randrange(CLASSES), rng.choice([1.0, 0.1, 100 * rng.random()])


def rows_of(records, sign):
    steps = np.zeros(len(records), STEP)
    steps["slot"], steps["classes"], steps["unit"], steps["rescale"] = NONE, CLASSES, 1, 1
    steps["label"], steps["gain"] = [r[1] for r in records], [sign * r[2] for r in records]
    cells = [cell for r in records for cell in r[0]]
    ends = np.cumsum([0, *map(len, cells)])
    spans = np.stack([ends[:-1], ends[1:]], axis=1).reshape(len(records), len(FIELDS), 2)
    none = np.zeros((len(records), 0))
    return Rows(steps, none, none, spans, np.frombuffer(b"".join(cells), np.uint8))


def learn(counts, records, sign=1):
    counts.run(rows_of(records, sign), np.zeros((0, 0)), NO_EVIDENCE)
    return counts


def new_counts(budget=10**9, **options):
    counts = Counts()
    counts.configure(FIELDS, CLASSES, Settings(**options))
    counts.budgets = np.full(CLASSES + 1, budget)
    return counts


def likelihoods(counts, records):
    rows, result = rows_of(records, 0), np.zeros((len(records), CLASSES))
    rows.steps["label"], rows.steps["slot"] = NONE, np.arange(len(records))
    counts.run(rows, result, NO_EVIDENCE)
    return result


def assert_same(ours, theirs, queries):
    assert likelihoods(ours, queries) == pytest.approx(likelihoods(theirs, queries), abs=1e-9)
    for field in range(len(FIELDS)):
        terms = [np.array(counts.terms(field, slice(None)), object) for counts in (ours, theirs)]
        assert sorted(terms[0]) == sorted(terms[1])
        assert ours.distinct(field) == len(terms[1])
        (weights, totals), (expected, expected_totals) = ours.counts(field), theirs.counts(field)
        weights, expected = weights[terms[0].argsort()], expected[terms[1].argsort()]
        np.testing.assert_allclose(weights, expected, rtol=1e-9)  # so a zero must be a zero
        np.testing.assert_allclose(totals, expected_totals, rtol=1e-9)
    assert sorted(ours.state()["terms"]) == sorted(theirs.state()["terms"])
    assert ours.state()["counts"].shape == theirs.state()["counts"].shape


@settings(max_examples=15, deadline=None)
@given(seeds)
def test_taking_back_equals_learning_the_rest_from_scratch(seed):
    rng, counts, kept = random.Random(seed), new_counts(), []
    for _ in range(3):
        new = [record(rng) for _ in range(40)]
        learn(counts, new)
        kept = rng.sample(kept + new, len(kept + new))
        for i in range(20):  # corrected labels
            old, kept[i] = kept[i], (kept[i][0], rng.randrange(CLASSES), kept[i][2])
            learn(learn(counts, [old], -1), [kept[i]])
        cut = rng.choice([0, 3, 30])
        assert counts.first_unlearned(rows_of(kept[cut:], -1)) == NONE
        learn(counts, kept[cut:], -1)
        del kept[cut:]
        assert_same(counts, learn(new_counts(), kept), new)


def test_the_first_row_that_was_not_learned_is_found_and_nothing_changes():
    rng = random.Random(0)
    records = [record(rng) for _ in range(30)]
    counts = learn(new_counts(), records)
    stranger = ([b"", b"", b"never", *[b""] * 4], 0, 1.0)
    assert counts.first_unlearned(rows_of([*records[:7], stranger, *records[7:]], -1)) == 7
    assert counts.first_unlearned(rows_of([*records, records[3], records[4]], -1)) == 30
    assert_same(counts, learn(new_counts(), records), records)


@pytest.mark.parametrize("lost", ["evicted", "faded"])
def test_a_term_that_was_dropped_is_passed_over(lost):
    rng = random.Random(1)
    records = [record(rng) for _ in range(100)]
    counts = learn(new_counts(5000) if lost == "evicted" else new_counts(half_life=9), records)
    if lost == "faded":
        known, tick = counts.distinct(3), rows_of(records[:1], 0)
        tick.steps["rescale"] = 2.0**-16
        counts.run(tick, np.zeros((0, 0)), NO_EVIDENCE)
        assert counts.distinct(3) < known
        records = [(cells, c, gain * 2.0**-16) for cells, c, gain in records]
    assert counts.first_unlearned(rows_of(records, -1)) == NONE
    assert_same(learn(counts, records, -1), new_counts(), records)
