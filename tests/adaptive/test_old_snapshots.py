"""An adaptive model in snapshot format 1 opens, answers as it did, and goes on learning."""

import random
from pathlib import Path

import pytest

from stream_nb import NaiveBayes

FORMAT_1 = Path(__file__).with_name("format-1")
FIELDS = {"x": "numeric", "y": "binned", "colour": "categorical", "note": "text"}
QUERIES = [
    {"x": 0.5, "y": 0.1, "colour": "red", "note": "up today"},
    {"x": -0.2, "y": 0.3, "note": "down"},
    {"colour": "blue"},
]
ANSWERS = [0.9744, 0.077254, 0.592826]  # P(same), as the code that wrote the snapshot gave it


def records(seed, size):
    """The snapshot has learned `records(0, 600)` with `FIELDS` and a half-life of 100."""
    rng = random.Random(seed)
    for _ in range(size):
        x, y = rng.uniform(-1, 1), rng.uniform(-1, 1)
        note = rng.choice(["up", "down", "up" if x * y > 0 else "down"]) + " today"
        record = {"x": x, "y": y, "colour": rng.choice(["red", "blue"]), "note": note}
        yield record, "same" if x * y > 0 else "different"


def test_it_answers_as_it_did():
    model = NaiveBayes.load(FORMAT_1)
    assert model.inspect()["answering"] == "adaptive"
    assert [model.predict_proba_one(x)["same"] for x in QUERIES] == pytest.approx(ANSWERS, abs=1e-5)


def test_it_goes_on_learning_and_is_saved_again(tmp_path):
    model, right = NaiveBayes.load(FORMAT_1), 0
    for x, y in records(1, 500):
        right += model.predict_one(x) == y
        model.learn_one(x, y)
    assert right > 440  # the plain model gets about 333
    model.save(tmp_path)
    assert NaiveBayes.load(tmp_path).predict_proba_many(QUERIES) == model.predict_proba_many(
        QUERIES
    )
