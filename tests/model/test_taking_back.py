"""Rows that take back, settle or keep a record, against a model that learns only what is left."""

import copy
import random

import numpy as np
import pytest
from hypothesis import given, settings

from stream_nb import NaiveBayes
from stream_nb.learner.learner import Learner
from stream_nb.learner.summary import summarise
from stream_nb.model.rows import FINAL, PROVISIONAL, SETTLES, Scores
from stream_nb.native.arrays import NONE
from stream_nb.records.batch import blank_rows, with_records
from stream_nb.records.schema import Schema
from stream_nb.settings import Settings
from tests.model.streams import FIELDS, seeds, stream

CLASSES = [f"class {c}" for c in range(5)]
DENSE = {name: FIELDS[name] for name in ("number", "often_constant", "age", "amount", "wait")}


class Keeper:
    """A caller that keeps records, as the event store does. Rows wait until `flush`."""

    def __init__(self, fields, **options):
        self.learner = Learner(Schema(Settings.parse({"fields": fields, **options})), CLASSES)
        self.kept, self.gone, self.recounts = {}, [], 0
        self._pending, self._after = [], []
        self.learner.model.kept_rows = self._kept_rows

    def rows(self, entries):
        schema = self.learner.schema
        typed = [schema.read(entry["x"]) for entry in entries]
        rows = with_records(blank_rows(len(entries), schema), np.arange(len(entries)), typed)
        for name in ("label", "weight", "time", "outcome", "sample"):
            rows.steps[name] = [entry.get(name, 0) for entry in entries]
        return rows

    def add(self, key, x, label, weight=1.0, time=np.nan, outcome=FINAL, sample=0):
        step = {"label": label, "weight": weight, "time": time, "outcome": outcome}
        self.kept[key] = step | {"x": x, "sample": sample}
        self._queue(self.kept[key])

    def forget(self, key):
        entry = self.kept.pop(key)
        self._queue(entry | {"weight": -entry["weight"]})
        return entry

    def move(self, key, label):
        self.add(key, **self.forget(key) | {"label": label})

    def settle(self, key):
        if self.kept[key]["outcome"] == PROVISIONAL:
            self.kept[key] = self.kept[key] | {"outcome": FINAL}
            self._queue(self.kept[key] | {"outcome": SETTLES})

    def release(self, key):
        self.flush()
        self.gone.append(self.kept.pop(key))
        self.learner.model.release(self.rows(self.gone[-1:]))

    def flush(self):
        rows = self.rows(self._pending)
        rows.steps["kept"] = 1 + np.arange(len(self._pending))
        self.learner.run(rows, Scores.empty(0, len(CLASSES)))
        self._pending, self._after = [], []
        return self.learner.model

    def restart(self):
        self.flush()
        self.learner = Learner.from_state(copy.deepcopy(self.learner.state()))
        self.learner.model.kept_rows = self._kept_rows

    def answers(self, records):
        self.flush()
        rows = self.rows([{"x": x, "label": NONE} for x in records])
        rows.steps["slot"] = np.arange(len(records))
        scores = Scores.empty(len(records), len(CLASSES))
        self.learner.run(rows, scores)
        return scores

    def relearned(self):
        """One that has only ever had the records that are left, at this one's time."""
        now = self.flush().prior.now
        other = Keeper({})
        other.learner = Learner(self.learner.schema, CLASSES)
        other.add("clock", {}, 0, time=now)
        for key, entry in enumerate([*self.gone, *self.kept.values()]):
            other.add(key, **entry)
        other.forget("clock")
        return other

    def _queue(self, entry):
        self._pending.append(entry)
        self._after.append(list(self.kept.values()))

    def _kept_rows(self, number):
        self.recounts += 1
        yield self.rows(self._after[number - 1] if number else list(self.kept.values()))


def corrected(seed, fields, pause, **options):
    """Events with outliers, of which some are moved, settled, forgotten and released."""
    keeper, rng = Keeper(fields, **options), random.Random(seed)
    for i, (x, label, weight) in enumerate(stream(seed, 60)):
        if rng.random() < 0.1:
            x["number"] = rng.choice([1e4, -1e9, 1e140])
        x["amount"] = x["amount"] and float(round(x["amount"]) % 7)
        time = x["at"] if "time" in options else float(i)
        c = CLASSES.index(label or CLASSES[0])
        keeper.add(i, x, c, weight or 1.0, time, rng.choice([FINAL, PROVISIONAL]))
        key, action = rng.choice(list(keeper.kept)), rng.randrange(8)
        if action < 3:
            keeper.move(key, rng.randrange(5))
        elif action == 3:
            keeper.forget(key)
        elif action == 4:
            keeper.settle(key)
        elif action == 5 and abs(keeper.kept[min(keeper.kept)]["x"]["number"] or 0) < 1e3:
            keeper.release(min(keeper.kept))
        pause(keeper, i)
    for key, entry in list(keeper.kept.items()):
        if abs(entry["x"]["number"] or 0) > 1e3:
            keeper.forget(key)
    return keeper


def assert_same_gaussians(ours, theirs):
    ours, theirs = (model.gaussians.state()["moments"] for model in (ours, theirs))
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


OPTIONS = [
    {},
    {"prior_alpha": 2.0, "id": "id", "label_wait": "9d", "default_label": "class 0"},
    {"priors": "uniform", "costs": {"class 0": {"class 3": 0.01, "class 4": 0.01}}},
    {"half_life": 9},
    {"half_life": "30s", "time": "at"},
]


@pytest.mark.parametrize("options", OPTIONS)
@settings(max_examples=12, deadline=None)
@given(seed=seeds)
def test_corrections_equal_learning_what_is_left(options, seed):
    keeper = corrected(seed, FIELDS, lambda keeper, i: i == 30 and keeper.restart(), **options)
    other, queries = keeper.relearned(), [x for x, _, _ in stream(seed + 1, 20)]
    ours, theirs = keeper.answers(queries), other.answers(queries)
    np.testing.assert_allclose(ours.probabilities, theirs.probabilities, rtol=0, atol=1e-9)
    assert_same_gaussians(keeper.flush(), other.flush())
    assert keeper.learner.records == len(keeper.kept) + len(keeper.gone)


@pytest.mark.parametrize("options", [{}, {"half_life": 3}])
@settings(max_examples=8, deadline=None)
@given(seed=seeds)
def test_recounts_do_not_depend_on_batches_or_restarts(options, seed):
    pauses = (lambda *_: None, lambda keeper, _: keeper.flush(), lambda keeper, _: keeper.restart())
    first, *others = (corrected(seed, DENSE, pause, **options).flush() for pause in pauses)
    for other in others:
        np.testing.assert_equal(other.state(), first.state())


def test_ordinary_moves_and_constants_need_no_recount():
    keeper, rng = Keeper({"x": "numeric", "same": "numeric", "far": "numeric"}), random.Random(0)
    for key in range(600):
        keeper.add(key, {"x": rng.lognormvariate(0, 1), "same": 0.1, "far": rng.gauss(1e9, 1)}, 0)
        if key > 50 and key % 2:
            keeper.move(key - 50, 1)
    keeper.flush()
    assert keeper.recounts == 0


@pytest.mark.parametrize("options", [{}, {"half_life": 50}])
def test_a_constant_comes_back_without_a_recount(options):
    keeper, rng = Keeper({"hits": "numeric"}, **options), random.Random(0)
    for key in range(100):
        hits = rng.uniform(1, 2) * 1e6 if key % 10 > 7 else 0.123456789
        keeper.add(key, {"hits": hits}, 0, time=float(key), outcome=PROVISIONAL)
        if key % 10 == 9:
            keeper.move(key, 1)
            keeper.restart()
            keeper.move(key - 1, 1)
    assert keeper.flush().gaussians.moments(0)[1:, 0].tolist() == [0.123456789, 0, 0, 0]
    assert keeper.recounts == 0


def test_many_mild_outliers_are_caught_too():
    keeper = Keeper({"x": "numeric"})
    for key, x in enumerate([0.1, 0.2, 0.7, *(1.3**n for n in range(100))]):
        keeper.add(key, {"x": x}, 0)
    for key in range(102, 2, -1):
        keeper.forget(key)
    assert_same_gaussians(keeper.flush(), keeper.relearned().flush())
    assert keeper.recounts < 30


def test_without_the_kept_rows_an_outlier_leaves_a_valid_model():
    keeper = Keeper({"x": "numeric"})
    keeper.learner.model.kept_rows = None
    for key, x in enumerate([1.0, 2.0, 4.0, 1e100, 5.0, 7.0]):
        keeper.add(key, {"x": x}, key // 4)
    keeper.forget(3)
    assert keeper.answers([{"x": 2.0}]).probabilities.sum() == pytest.approx(1)
    weight, _, variance, _, fourth = keeper.flush().gaussians.moments(0)[:, 0]
    assert weight == 3
    assert min(variance, fourth) >= 0


def test_a_recount_narrows_the_bins_again():
    keeper = Keeper({"x": "binned"})
    for key in range(140):
        keeper.add(key, {"x": 1 + key / 100 if key < 40 else 2.0**key}, 0)
        if key == 19:
            for old in range(20):
                keeper.release(old)
    for key in range(40, 140):
        keeper.forget(key)
    assert len(keeper.flush().bins.intervals(0)) < 40
    keeper.flush().recount()
    assert keeper.flush().bins.intervals(0) == keeper.relearned().flush().bins.intervals(0)


def test_kept_records_of_both_sides_can_be_taken_back_after_a_merge():
    parts = [Keeper({"x": "numeric"}), Keeper({"x": "numeric"})]
    for key, x in enumerate([1.0, 2.0, 4.0, 8.0, 1e50, -1e70]):
        parts[key % 2].add(key, {"x": x}, 0)
    for key, part in enumerate(parts):
        part.release(key)
    parts[0].flush().merge(parts[1].flush(), np.arange(5), {"x": "x"})
    parts[0].kept |= parts[1].kept
    parts[0].forget(4)
    parts[0].forget(5)
    moments = parts[0].flush().gaussians.moments(0)[:3, 0]
    assert moments == pytest.approx([4, 3.75, np.var([1, 2, 4, 8])], rel=1e-12)


def test_the_prior_comes_from_the_settled_once_there_are_enough():
    keeper = Keeper({}, id="id", label_wait="9d", default_label="Class 0")
    for key in range(100):
        keeper.add(key, {}, int(key in (0, 1, 2, 3)), outcome=PROVISIONAL)
    for key in range(24):
        keeper.settle(key)
    assert keeper.flush().prior.probabilities()[:2] == pytest.approx([0.96, 0.04])
    keeper.settle(24)
    assert keeper.flush().prior.probabilities()[:2] == pytest.approx([0.84, 0.16])
    assert keeper.flush().prior.weights[:2].tolist() == [96, 4]
    for key in range(25, 45):  # young reports count as soon as they are more than the settled say
        keeper.move(key, 1)
    keeper.restart()
    assert keeper.answers([{}]).probabilities[0, :2] == pytest.approx([0.76, 0.24])


def test_an_empty_class_is_never_chosen_and_can_come_back():
    costs = {"class 0": {"class 1": 0.01}, "class 2": {"class 1": 0.01}}
    keeper = Keeper({"x": "numeric"}, prior_alpha=5.0, costs=costs)
    for key in range(3):
        keeper.add(key, {"x": 0.1}, key, weight=0.1)
    entry = keeper.forget(1)
    scores = keeper.answers([{}])
    assert (repr(scores.probabilities[0, :3].tolist()), scores.choices[0]) == ("[0.5, 0.0, 0.5]", 0)
    assert summarise(keeper.learner, 1)["priors"] == {"class 0": 0.5, "class 2": 0.5}
    keeper.add(1, **entry)
    assert keeper.answers([{}]).choices[0] == 1


def test_the_clock_of_records_does_not_run_back():
    keeper = Keeper({}, half_life=2)
    for key in range(3):
        keeper.add(key, {}, 0, time=keeper.flush().prior.next_time)
    keeper.forget(2)
    prior = keeper.flush().prior
    assert (prior.now, prior.next_time) == (2, 3)
    assert prior.weights[0] / prior.unit == pytest.approx(0.5 + 0.5**0.5)


def test_a_record_from_before_any_time_is_taken_back_at_its_age():
    keeper = Keeper({}, half_life="1s", time="at")
    for key, time in enumerate([np.nan, 101.0, 110.0]):
        keeper.add(key, {}, 0, time=time)
    keeper.forget(0)
    prior = keeper.flush().prior
    assert prior.weights[0] / prior.unit == pytest.approx(1 + 2**-9, rel=1e-12)


@pytest.mark.parametrize("options", [{}, {"half_life": 3}])
@pytest.mark.parametrize("is_complete", [True, False])
def test_a_kind_that_changes_after_corrections(options, is_complete):
    keeper = Keeper({}, id="id", label_wait="9d", default_label="class 0", **options)
    if not is_complete:
        keeper.learner.schema = keeper.learner.final_schema

    def event(key, value):
        keeper.flush()
        typed, schema = keeper.learner.schema.read_to_learn({"x": value}, CLASSES[key % 3])
        keeper.learner.configure(schema)
        keeper.add(key, {"x": value}, key % 3, 1.0, float(key), PROVISIONAL, typed.sample)

    for key, value in enumerate(["a", 1.5, 2.5, "b"]):
        event(key, value)
    assert keeper.learner.schema.fields["x"].kind == "categorical"
    keeper.settle(0)
    keeper.settle(1)
    keeper.release(0)
    keeper.release(1)
    keeper.move(2, 1)
    keeper.forget(3)
    for key in range(4, 60):
        event(key, key + 0.25)
        if key % 5 == 0:
            keeper.forget(key)
    assert keeper.learner.schema.fields["x"].kind == "numeric"
    other = keeper.relearned().flush()
    assert_same_gaussians(keeper.flush(), other)
    assert keeper.flush().prior.settled == pytest.approx(other.prior.settled)
    keeper.flush().recount()
    assert_same_gaussians(keeper.flush(), other)


def test_a_loaded_model_shows_no_empty_class():
    keeper = Keeper({"x": "numeric"})
    keeper.add(0, {"x": 1.0}, 1)
    keeper.add(1, {"x": 2.0}, 3)
    keeper.flush()
    model = NaiveBayes.__new__(NaiveBayes)
    model.__setstate__(keeper.learner.state() | {"progress": {}})
    assert model.inspect()["priors"] == {"class 1": 0.5, "class 3": 0.5}
    assert keeper.learner.drop_empty_classes().tolist() == [NONE, 0, NONE, 1, NONE]
    assert keeper.learner.model.kept_rows is not None
