"""Seeded streams that use every kind of field, and ways to compare the models that learn them."""

import random

import numpy as np
from hypothesis import strategies as st

from stream_nb import NaiveBayes

FIELDS = {
    "number": "numeric",
    "often_constant": "numeric",
    "colour": "categorical",
    "age": {"kind": "binned", "edges": [30, 40]},
    "amount": "binned",
    "body": "text",
    "tags": "bernoulli",
    "title": {"kind": "complement", "alpha": 0.5},
    "name": {"kind": "text", "chars": [2, 3]},
    "review": {"kind": "bernoulli", "words": [1, 2]},
    "day": "calendar",
    "milk": {"kind": "categorical", "count_missing": True},
    "wait": "numeric",
}
PLAIN = {}
BY_RECORDS = {"half_life": 7}
BY_TIME = {"half_life": "20s", "time": "at"}
ADAPTIVE = {"adaptive": True}
SMALL_BUDGET = {"memory": "3kb"}

seeds = st.integers(0, 2**32)


def stream(seed, size=150):
    """(record, label, weight). Classes and values keep appearing, and some records come late."""
    rng = random.Random(seed)

    def words(c):
        return " ".join(f"w{int(rng.expovariate(0.2)) + c}" for _ in range(rng.randrange(6)))

    records = []
    for i in range(size):
        c = rng.randrange(min(2 + i // 20, 5))
        x = {
            "number": rng.gauss(c, 1 + c),
            "often_constant": float(c) if c % 2 else float(rng.randrange(3)),
            "colour": f"c{rng.randrange(3 + i // 10)}",
            "age": float(rng.randrange(20, 50) + c),
            "amount": rng.choice([0.0, -1.0, 1.0, 1.0, 1.0, 1.0]) * rng.lognormvariate(c, 2),
            "body": words(c),
            "tags": words(c),
            "title": words(c),
            "name": words(c)[:7],
            "review": words(c),
            "day": f"2024-0{1 + c}-1{rng.randrange(3)}T{10 + rng.randrange(c + 2)}:00:00+05:30",
            "milk": "t" if rng.random() < 0.2 * c else None,
            "wait": f"00:0{c}:{rng.randrange(10, 60)}",
            "at": 1.7e9 + 3 * i - rng.choice([0, 0, 0, 50]),
        }
        x = {
            name: value if name == "at" or rng.random() < 0.85 else None
            for name, value in x.items()
        }
        label = f"class {c}" if rng.random() < 0.9 else None
        records.append((x, label, rng.choice([1.0, 1.0, 1.0, 0.0, 0.25, 3.5])))
    return records


def new_model(settings):
    fields = FIELDS | ({} if "time" in settings else {"at": "ignored"}) | settings.get("fields", {})
    return NaiveBayes(**settings | {"fields": fields})


def learned(records, settings=PLAIN):
    model = new_model(settings)
    for x, y, w in records:
        model.learn_one(x, y, w)
    return model


def state_of(model):
    """Every bit of the statistics, in a form that `==` compares."""
    return model.classes, _bits(model.__getstate__()["model"])


def _bits(value):
    if isinstance(value, dict):
        return {name: _bits(part) for name, part in value.items()}
    return np.shape(value), np.asarray(value).tobytes()


def assert_same_answers(first, second, queries):
    for ours, theirs in zip(*(m.predict_proba_many(queries) for m in (first, second)), strict=True):
        assert ours.keys() == theirs.keys()
        for label, probability in ours.items():
            assert abs(probability - theirs[label]) <= 1e-9
