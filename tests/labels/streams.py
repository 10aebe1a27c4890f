"""Streams of events and labels, and what a learner that joins them should do."""

import json
import random

from stream_nb import NaiveBayes

FIELDS = ["--numeric", "amount", "--categorical", "shop", "--text", "note"]
FLAGS = ["--label", "y", "--id", "id", *FIELDS]


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def event(key, at=None, amount=1.0, **more):
    return {"id": key, "amount": amount, **({} if at is None else {"at": at}), **more}


def label(key, y, at=None):
    return {"id": key, "y": y, **({} if at is None else {"at": at})}


def jumble(seed, size=300):
    """In order of time. Labels come first, late, twice or never, and some events come twice."""
    rng, records = random.Random(seed), []
    for key in range(size):
        at, y = 1000 + key + rng.random(), rng.choice(["ok", "fraud", "odd"][: 2 + (key > 99)])
        amount, note = rng.gauss(len(y), 1), f"{y} {rng.choice('abc')} {rng.choice('xyz')}"
        seen = event(f"e{key}", at, amount, shop=rng.choice(["n", "s", y]), note=note)
        records += [seen | {"y": y}] if rng.random() < 0.1 else [seen]
        records += [seen | {"at": at + rng.uniform(0, 50)}] if rng.random() < 0.05 else []
        for _ in range(rng.choice([0, 1, 1, 1, 2])):
            records.append(label(f"e{key}", y, at + rng.uniform(-10, 40)))
            y = "ok"
    return sorted(records, key=lambda record: record["at"])


class Reference:
    """The rules, one record at a time, on the Python interface."""

    def __init__(self, records, wait=float("inf"), default=None):
        fields = {"amount": "numeric", "shop": "categorical", "note": "text"}
        self.model, self._fields = NaiveBayes(fields=fields), fields
        self.predictions, self.verdicts, self._waits = [], [], wait < float("inf")
        self._waiting, self._early, self._done = {}, {}, set()
        for record in records:
            for key, (seen, _) in list(self._waiting.items()):
                if seen["at"] + wait <= record["at"]:
                    self._finish(key, default)
            self._take(record)

    def _take(self, record):
        key, y = record["id"], record.get("y")
        known = key in self._waiting or key in self._done
        if y and (known or "amount" not in record):
            if key in self._waiting:
                self._finish(key, y)
            elif not known:
                self._early.setdefault(key, y)
            return
        x = self._features(record)
        self.predictions.append((key, self.model.predict_proba_one(x)))
        if not known:
            self._waiting[key] = record, self.model.predict_one(x)
            if key in self._early:
                self._finish(key, self._early.pop(key))
            elif y:
                self._finish(key, y)
                self._done -= set() if self._waits else {key}

    def _finish(self, key, y):
        record, predicted = self._waiting.pop(key)
        self._done.add(key)
        if y:
            self.verdicts.append(predicted == y)
            self.model.learn_one(self._features(record), y)

    def _features(self, record):
        return {name: record[name] for name in self._fields}
