import math
import time
from datetime import timedelta

import numpy as np
import pytest

from stream_nb import NaiveBayes, RecordError, SettingsError

DAY, START = 86_400, 1.6e9


def timed(*records):
    model = NaiveBayes({"k": "categorical", "x": "numeric"}, half_life="1d", time="at")
    for days, label in records:
        model.learn_one({"at": days and START + days * DAY, "k": label, "x": days}, label)
    return model


def test_a_late_record_is_as_old_as_its_time():
    weights = timed((10, "new"), (7, "late"), (11, "newest")).inspect()["classes"]
    assert weights == pytest.approx({"new": 1 / 2, "late": 1 / 16, "newest": 1})


def test_a_record_without_a_time_is_as_new_as_the_newest():
    weights = timed((None, "first"), (1, "a"), (2, "b"), (None, "c")).inspect()["classes"]
    assert weights == pytest.approx({"first": 0.5, "a": 0.5, "b": 1, "c": 1})


def test_a_gap_of_thousands_of_half_lives_leaves_only_the_new():
    model = timed((-3000, "old"), (-2999, "old"), (1, "new"), (-5000, "older"))
    assert model.predict_proba_one({"k": "old", "x": 3}) == {"old": 0, "new": 1, "older": 0}


def test_a_time_in_the_future_cannot_wipe_the_model():
    model = timed((1, "a"))
    with pytest.raises(RecordError, match="in the future"):
        model.learn_one({"at": time.time() + 30 * DAY}, "b")
    assert model.inspect()["classes"] == pytest.approx({"a": 1})


def test_an_endless_stream_does_not_overflow():
    model = NaiveBayes(half_life=2)
    model.learn_many(np.random.default_rng(0).normal(size=(20_000, 2)), np.arange(20_000) % 2)
    assert sum(model.inspect()["classes"].values()) == pytest.approx(1 / (1 - 2**-0.5))
    assert all(map(math.isfinite, model.predict_proba_one({"0": 1, "1": 1}).values()))


def test_faded_values_are_dropped():
    model = NaiveBayes({"k": "categorical"}, half_life=10)
    model.learn_many([{"k": f"v{i}"} for i in range(3000)], ["a"] * 3000)
    # A weight falls to 1e-4 in 13.3 half-lives, and is looked at every 4.
    assert 133 <= model.inspect()["fields"]["k"]["distinct"] <= 173


def test_a_duration_needs_a_time_field():
    with pytest.raises(SettingsError, match="`time=`"):
        NaiveBayes(half_life="1d")


def test_a_half_life_may_be_a_timedelta():
    model = NaiveBayes(time="at", half_life=timedelta(days=1))
    model.learn_many([{"at": "2024-01-01"}, {"at": "2024-01-03"}], ["old", "new"])
    assert model.inspect()["classes"] == pytest.approx({"old": 0.25, "new": 1})
