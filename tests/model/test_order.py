"""Results depend only on the settings and the order of the records, to the last bit."""

import json
import pickle
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb import NaiveBayes, RecordError
from tests.cli import run
from tests.model.streams import (
    ADAPTIVE,
    BY_RECORDS,
    BY_TIME,
    PLAIN,
    SMALL_BUDGET,
    learned,
    new_model,
    seeds,
    state_of,
    stream,
)

every_setting = pytest.mark.parametrize(
    "options",
    [
        pytest.param(PLAIN, id="plain"),
        pytest.param(BY_RECORDS, id="by records"),
        pytest.param(BY_TIME, id="by time"),
        pytest.param(SMALL_BUDGET, id="budget"),
        pytest.param(BY_TIME | SMALL_BUDGET, id="by time, budget"),
        pytest.param(ADAPTIVE, id="adaptive"),
        pytest.param(ADAPTIVE | BY_RECORDS, id="adaptive, by records"),
        pytest.param(ADAPTIVE | BY_TIME | SMALL_BUDGET, id="adaptive, by time, budget"),
    ],
)
cuts = st.lists(st.integers(0, 150), max_size=5).map(lambda at: [0, *sorted(at), 150])


@every_setting
@settings(max_examples=12)
@given(seed=seeds, cuts=cuts, table=st.sampled_from([list, pl.DataFrame]), resume=st.booleans())
def test_any_batching_and_resuming_equal_one_at_a_time(options, seed, cuts, table, resume):
    records, model = stream(seed), new_model(options)
    for start, stop in pairwise(cuts):
        xs, ys, ws = ([record[i] for record in records[start:stop]] for i in range(3))
        model.learn_many(table(xs), ys, ws)
        model = pickle.loads(pickle.dumps(model)) if resume else model
    expected, queries = learned(records, options), [x for x, _, _ in records[::5]]
    assert state_of(model) == state_of(expected)
    assert model.predict_proba_many(queries) == list(map(expected.predict_proba_one, queries))
    assert bool(model.inspect()["evicted"]) == ("memory" in options)


@every_setting
@settings(max_examples=5)
@given(seed=seeds)
def test_predicting_changes_nothing(options, seed):
    records, model = stream(seed), new_model(options)
    for (x, y, w), (query, _, _) in zip(records, stream(seed + 1), strict=True):
        model.predict_proba_one(query | {"colour": "never learned", "new field": 1})
        model.learn_one(x, y, w)
    model.explain_one(query)
    expected = learned(records, options)
    assert (state_of(model), model.fields) == (state_of(expected), expected.fields)
    assert model.predict_proba_one(query) == expected.predict_proba_one(query)


@every_setting
def test_the_command_resumes_a_saved_model_and_answers_as_python_does(options, tmp_path):
    options = options | {"label": "y", "weight": "w"}
    records = [(x | {"w": w}, y, 1.0) for x, y, w in stream(3)]
    model, source, directory = learned(records[:60], options), tmp_path / "a.jsonl", tmp_path / "m"
    model.save(directory)
    source.write_text("".join(json.dumps(x | {"y": y}) + "\n" for x, y, _ in records[60:]))
    lines = run("learn", source, "--model", directory, "--output", "-").lines
    for (x, y, _), line in zip(records[60:], lines, strict=True):
        assert line["probabilities"] == pytest.approx(model.predict_proba_one(x), rel=1e-12)
        model.learn_one(x, y)
    assert state_of(NaiveBayes.load(directory)) == state_of(model)


@pytest.mark.parametrize("options", [PLAIN, {"half_life": 900}, ADAPTIVE])
def test_the_shortcuts_for_numbers_equal_the_general_path(options):
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(9000, 5)), rng.integers(-2, 3, 9000), rng.integers(3, size=9000) / 2
    X[rng.random(X.shape) < 0.02] = np.nan
    xs = [dict(zip("01234", row, strict=True)) for row in X.tolist()]
    matrix, dicts, general = (
        NaiveBayes(dict.fromkeys("01234", "numeric"), **options) for _ in "123"
    )
    matrix.learn_many(X, y, w)
    general.learn_many(xs, y.tolist(), w)
    for record in zip(xs, y.tolist(), w.tolist(), strict=True):
        dicts.learn_one(*record)
    assert state_of(matrix) == state_of(general) == state_of(dicts)
    expected = general.predict_proba_many(xs)
    assert matrix.predict_proba_many(X).tolist() == [list(row.values()) for row in expected]
    assert [dicts.predict_proba_one(x) for x in xs[:200]] == expected[:200]


@pytest.mark.parametrize("numbers", [[], ["a"], ["a", "b"]], ids=len)
def test_the_shortcut_for_categories_equals_the_general_path(numbers):
    values = ["DE", " de", None, "?", 1, True, "true", 1.0, "long " * 20]
    fields = dict.fromkeys(numbers, "numeric") | {"k": "categorical"}
    xs = [dict.fromkeys(numbers, i % 7) | {"k": values[i % 9]} for i in range(300)]
    ys = [i % 4 for i in range(300)]
    quick, general = NaiveBayes(fields), NaiveBayes(fields)
    general.learn_many(xs, ys)
    for x, y in zip(xs, ys, strict=True):
        quick.learn_one(x, y)
        with pytest.raises(RecordError):
            quick.learn_one(x | {"k": "\ud800"}, y)
    assert state_of(quick) == state_of(general)
    assert list(map(quick.predict_proba_one, xs)) == general.predict_proba_many(xs)
