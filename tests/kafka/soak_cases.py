"""What the soak sends, and what the model must hold afterwards."""

import bisect
import random
from typing import NamedTuple

import pytest

from stream_nb import NaiveBayes
from stream_nb.snapshots.directory import ModelDirectory
from tests.kafka.streams import FLAGS, classes_of, events, fill, learned
from tests.labels import streams as late


class Labelled:
    """Each record brings its label."""

    flags, summary = (*FLAGS, "--snapshot-every", "1s"), ""

    def __init__(self, source):
        self._source, self.topics = source, [source]

    def fill(self, start, stop):
        fill(self._source, start, stop)

    def check(self, model, records):
        assert learned(model) == classes_of(events(0, records)), "The counts differ."


class Report(NamedTuple):
    at: float
    event: int
    y: str


class LateLabels:
    """An event comes each second. Its labels come on another topic: none, one or several, from
    just before the event until just before its wait ends. A wait lasts for three lives."""

    def __init__(self, source, labels, records, kills):
        self._source, self._labels, self.topics = source, labels, [source, labels]
        self._records, self._wait = records, 3 * records // kills
        self._reports = sorted(each for n in range(records) for each in self._reports_on(n))
        self._sent = 0
        self.flags = [*late.FLAGS, "--labels", labels.url, "--labels-id", "about"]
        self.flags += ["--labels-value", "fraud", "--default-label", "ok"]
        self.flags += ["--label-wait", f"{self._wait}s", "--snapshot-every", records // kills // 4]

    def fill(self, start, stop):
        """The labels go first. After the last event come all that are left."""
        end = bisect.bisect(self._reports, (stop,)) if stop < self._records else len(self._reports)
        reports, self._sent = self._reports[self._sent : end], end
        self._labels.produce(
            [{"about": n} | ({} if y == "fraud" else {"y": y}) for _, n, y in reports],
            timestamps=[_timestamp(each.at) for each in reports],
            partition=[each.event % self._labels.partitions for each in reports],
        )
        numbers = range(start, stop)
        self._source.produce(
            [late.event(n, **_features(n)) for n in numbers],
            keys=[b"%d" % n for n in numbers],
            timestamps=list(map(_timestamp, numbers)),
        )

    def check(self, model, records):
        last = {each.event: each.y for each in self._reports}
        ours, expected = NaiveBayes.load(model), NaiveBayes(late.KINDS)
        for n in range(records):
            expected.learn_one(_features(n), last.get(n, "ok"))
        late.assert_same_statistics(ours, expected)
        for x in map(_features, range(0, records, max(records // 200, 1))):
            assert _likelihoods(ours, x) == pytest.approx(_likelihoods(expected, x), rel=1e-9)

        numbers = ModelDirectory(model).load().state["progress"]["late"]["numbers"]
        counts = {name: number[0] for name, number in numbers.items()}
        assert counts["joined"] == len(last)
        assert counts["surplus_labels"] == counts["early_labels"] == 0
        assert counts["defaulted"] + counts["waiting"] == records - len(last)
        assert counts["waiting"] < self._wait, "Waits have not ended."
        names = "joined", "corrected", "defaulted", "waiting"
        self.summary = f"Events: {', '.join(f'{counts[name]:,} {name}' for name in names)}."

    def _reports_on(self, number):
        rng = random.Random(-number)
        delays = [-3, 0.5, self._wait / 3, self._wait / 2, self._wait - 2, self._wait - 0.5]
        for delay in rng.sample(delays, rng.choice([0, 0, 1, 1, 2, 3])):
            yield Report(number + delay, number, rng.choice(["fraud", "fraud", "ok", "odd"]))


def _timestamp(at):
    return round(1000 * (1_700_000_000 + at))


def _features(number):
    rng = random.Random(number)
    note = f"{rng.choice('abc')} w{rng.randrange(500)}"
    return {"amount": rng.gauss(5, 2), "shop": rng.choice("nesw"), "note": note}


def _likelihoods(model, x):
    """Relative to the default label's. The prior is left out, since it goes by settled events."""
    posterior, prior = model.predict_proba_one(x), model.predict_proba_one({})
    return {y: posterior[y] / prior[y] * prior["ok"] / posterior["ok"] for y in prior}
