"""Streams of events and labels, and what a learner that joins them should do."""

import json
import math
import random
from dataclasses import dataclass

import pytest

from stream_nb import NaiveBayes

KINDS = {"amount": "numeric", "shop": "categorical", "note": "text"}
FIELDS = ["--numeric", "amount", "--categorical", "shop", "--text", "note"]
FLAGS = ["--label", "y", "--id", "id", *FIELDS]


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def event(key, at=None, amount=1.0, **more):
    return {"id": key, "amount": amount, **({} if at is None else {"at": at}), **more}


def label(key, y, at=None):
    return {"id": key, "y": y, **({} if at is None else {"at": at})}


def jumble(seed, size=150):
    """In order of time. Labels come first, late, twice or never, and are corrected. Events come
    twice, share an id with another, and have wild amounts."""
    rng, records = random.Random(seed), []
    for number in range(size):
        classes = ["ok", "ok", "fraud", "odd"][: 3 + (number > size / 3)]
        at, y = 1000 + number + rng.random(), rng.choice(classes)
        key = f"e{max(number - rng.choice([0] * 9 + [3]), 0)}"
        amount = rng.gauss(len(y), 1) * rng.choice([1] * 30 + [1e9])
        note = f"{y} {rng.choice('abc')} w{rng.randrange(size)}"
        seen = event(key, at, amount, shop=rng.choice(["n", "s", y]), note=note)
        records += [seen | {"y": y}] if rng.random() < 0.1 else [seen]
        if rng.random() < 0.1:
            records.append(seen | {"at": at + rng.uniform(0, 50)} | rng.choice([{}, {"y": y}]))
        for _ in range(rng.choice([0, 1, 1, 1, 2, 3])):
            records.append(label(key, y, at + rng.uniform(-10, 40)))
            y = rng.choice(classes)
    return sorted(records, key=lambda record: record["at"])


def assert_same_statistics(model, expected):
    """The prior is left out: with a default label, it goes by the events that are old enough."""
    assert model.records == expected.records
    assert model.inspect()["classes"] == pytest.approx(expected.inspect()["classes"], rel=1e-9)
    ours, theirs = model.inspect()["fields"], expected.inspect()["fields"]
    for y, moments in theirs["amount"]["classes"].items():
        assert ours["amount"]["classes"][y] == pytest.approx(moments, rel=1e-9)
    for name in ("shop", "note"):
        assert ours[name]["distinct"] == theirs[name]["distinct"]


@dataclass
class Event:
    key: str
    x: dict
    at: float
    predicted: str | None
    y: str | None = None
    came_whole: bool = False
    settled: bool = False


class Reference:
    """The rules, one record at a time. Each prediction comes from a model learned from scratch."""

    def __init__(self, records, wait=math.inf, default=None, predicts=True, **settings):
        self.events, self.predictions, self._early = [], [], {}
        self._default, self._predicts, self._settings = default, predicts, settings
        for record in records:
            for each in self.events:
                each.settled = each.at + wait <= record["at"]
            self._take(record)

    @property
    def verdicts(self):
        return [each.predicted == each.y for each in self.events if each.y]

    def model(self, **settings):
        model = NaiveBayes(KINDS, **self._settings, **settings)
        for each in self.events:
            if each.y:
                model.learn_one(each.x | {"at": each.at} if self._settings else each.x, each.y)
        return model

    def _take(self, record):
        key, y = record["id"], record.get("y")
        x = {name: record[name] for name in KINDS if name in record}
        same = [each for each in self.events if each.key == key and x in ({}, each.x)]
        if x and same and (not y or (same[-1].came_whole and not same[-1].settled)):
            self._predict(key, x)
        if y and same:
            same[-1].y = same[-1].y if same[-1].settled else y
        elif not x:
            self._early[key] = y
        elif not same:
            posterior = self._predict(key, x)
            predicted, early = (
                max(posterior or [None], key=posterior.get),
                self._early.pop(key, None),
            )
            label = y or early or self._default
            self.events.append(Event(key, x, record["at"], predicted, label, bool(y)))

    def _predict(self, key, x):
        self.predictions.append((key, self._posterior(x) if self._predicts else {}))
        return self.predictions[-1][1]

    def _posterior(self, x):
        if not self._default:
            return self.model().predict_proba_one(x)
        labels, old = [e.y for e in self.events], [e.y for e in self.events if e.settled]
        prior = {y: labels.count(y) / len(labels) for y in labels}
        for y in prior.keys() - {self._default}:
            if len(old) * prior[y] >= 1:
                prior[y] = max(prior[y], old.count(y) / len(old))
        if self._default in prior:
            prior[self._default] += 1 - sum(prior.values())
        likelihoods = self.model(priors="uniform").predict_proba_one(x)
        total = sum(prior[y] * likelihoods[y] for y in prior)
        return {y: prior[y] * likelihoods[y] / total for y in prior}
