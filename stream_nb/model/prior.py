"""The class weights and the clock: the first loop, which prepares each step for the others.

Forgetting costs nothing per stored value. Old weights stay put and new records weigh more: one
that arrives `e` half-lives into the current era is stored with weight 2^e. When an era ends, all
stored weights are scaled down by an exact power of two, so nothing overflows. Eras are counted
from time zero, so two models that reach the same time store their weights in the same unit.
"""

import math
from typing import Any

import numpy as np

from stream_nb.model.rows import ABSENT, FINAL, PROVISIONAL, SETTLES, STEP, Scores
from stream_nb.native.arrays import NONE, Array, resized
from stream_nb.native.decorators import inlined, kernel
from stream_nb.settings import Span

ERA = 4.0  # half-lives

_STATE = np.dtype(
    [
        ("records", "i8"),
        ("provisional", "i8"),  # how many of them have not settled
        ("classes", "i8"),
        ("now", "f8"),  # the latest time learned, in records or seconds; NaN before the first
        ("first", "f8"),  # the first, which the records that came before any time count as from
        ("before", "f8"),  # `now` before the latest run
        ("rewinds", "i8"),  # whether the next record sets the clock, even to an earlier time
        ("half_life", "f8"),  # 0 if nothing fades
        ("by_time", "i8"),
        ("alpha", "f8"),
        ("default", "i8"),  # the class that an event counts as until its label comes, or NONE
    ]
)
_CLASS = np.dtype([("weight", "f8"), ("settled", "f8"), ("records", "i8"), ("final", "i8")])


class Prior:
    """P(c) = (N_c + alpha) / (N + K * alpha), unless fixed priors are given.

    K counts the classes that have records. While labels are provisional, the N_c are corrected by
    those that have settled.
    """

    def __init__(self, half_life: Span) -> None:
        self._state, self._classes = np.zeros(1, _STATE), np.zeros(0, _CLASS)
        self._state[["now", "first", "before"]] = np.nan
        self._state["half_life"] = half_life.seconds or half_life.records
        self._state["by_time"] = half_life.seconds > 0
        self._fixed = np.zeros(0)
        self.met_kept = False  # whether the latest run had a kept record

    @property
    def records(self) -> int:
        return int(self._state["records"][0])

    @property
    def known(self) -> int:
        """How many classes have been learned. There may be room for more."""
        return int(self._state["classes"][0])

    @property
    def weights(self) -> Array:
        """The stored weight of each class."""
        return self._classes["weight"]

    @property
    def settled(self) -> Array:
        """The part of `weights` whose labels are not provisional."""
        return self._classes["settled"]

    @property
    def records_by_class(self) -> Array:
        return self._classes["records"]

    @property
    def settled_by_class(self) -> Array:
        """How many of `records_by_class` are not provisional."""
        return self._classes["final"]

    @property
    def now(self) -> float:
        """The latest time learned, by the half-life's clock. NaN before the first, or with none."""
        return float(self._state["now"][0])

    @property
    def next_time(self) -> float:
        """The time of the next new record, if the half-life counts records."""
        return _next_time(self.now)

    @property
    def unit(self) -> float:
        """Stored weights, divided by this, are weights as of the latest record."""
        return _unit(self.now, float(self._state["half_life"][0]))

    def probabilities(self) -> Array:
        """The prior of each class, as the next record would be scored with."""
        steps, scores = np.zeros(1, STEP), Scores.empty(1, len(self._classes))
        steps["label"] = NONE
        _run(self._state.copy(), self._classes, self._fixed, steps, scores[0], scores[1])
        prior: Array = np.abs(scores.probabilities[0])
        return prior

    def configure(self, classes: int, alpha: float, fixed: Array, default: int) -> None:
        self._classes = resized(self._classes, classes)
        self._state["classes"] = min(self.known, classes)
        self._state["alpha"], self._state["default"] = alpha, default
        self._fixed = fixed

    def run(self, steps: Array, scores: Scores) -> None:
        self.met_kept = _run(self._state, self._classes, self._fixed, steps, scores[0], scores[1])

    def allow_rewind(self) -> None:
        """The next record that is learned sets the clock to its own time."""
        self._state["rewinds"] = True

    def now_after(self, steps: Array) -> float:
        """What `now` was after these, the first steps of the latest run."""
        moved = steps["time"][steps["fades"] != 0]
        return float(moved[-1] if len(moved) else self._state["before"][0])

    def weigh(self, steps: Array, now: float) -> None:
        """Prepare the steps of earlier records for the other loops, as of `now`."""
        half_life = float(self._state["half_life"][0])
        steps["slot"], steps["outcome"], steps["classes"] = NONE, FINAL, self.known
        steps["fades"], steps["empties"], steps["rescale"] = False, False, 1.0
        steps["unit"], steps["gain"] = _unit(now, half_life), steps["weight"]
        if not math.isnan(now):
            times = np.where(np.isnan(steps["time"]), self._state["first"], steps["time"])
            steps["gain"] *= _growth(np.minimum(times, now), now, half_life)

    def scales(self, other: "Prior") -> tuple[float, float]:
        """The factors that bring our weights, and those of `other`, to their common era."""
        half_life, times = self._state["half_life"][0], (self.now, other.now)
        ours, theirs = (_rescale(then, np.fmax(*times), half_life) for then in times)
        return ours, theirs

    def merge(self, other: "Prior", classes: Array) -> tuple[float, float]:
        """Add `other`. Returns the `scales`."""
        ours, theirs = self.scales(other)
        for name in ("weight", "settled"):
            self._classes[name] *= ours
            self._classes[name][classes] += other._classes[name] * theirs
        for name in ("records", "final"):
            self._classes[name][classes] += other._classes[name]
        state = self._state
        if math.isnan(self.now):
            state["first"] = other.now if self.records else other._state["first"]
        state["now"] = np.fmax(self.now, other.now)
        state["records"] += other.records
        state["provisional"] += other._state["provisional"]
        state["classes"] = len(self._classes)
        return ours, theirs

    def state(self) -> dict[str, Any]:
        return {
            "records": self.records,
            "now": self._state["now"].copy(),
            "first": self._state["first"].copy(),
            "weights": self.weights.copy(),
            "settled": self.settled.copy(),
            "records_by_class": self.records_by_class.copy(),
            "final_by_class": self.settled_by_class.copy(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        if "settled" not in state:
            state = _with_all_settled(state)
        own, classes = self._state, self._classes
        classes["weight"], classes["settled"] = state["weights"], state["settled"]
        classes["records"], classes["final"] = state["records_by_class"], state["final_by_class"]
        own["records"], own["now"], own["first"] = state["records"], state["now"], state["first"]
        own["classes"] = len(classes)
        own["provisional"] = (classes["records"] - classes["final"]).sum()


def _with_all_settled(state: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 count no records by class. Unless the weights do, each may have them all."""
    weights, records = state["weights"], state["records"]
    are_counts = weights.sum() == records and weights.all() and not (weights % 1).any()
    counts = weights if are_counts else np.full(len(weights), records)
    by_class = {"settled": weights, "records_by_class": counts, "final_by_class": counts}
    return state | by_class | {"first": state["now"]}


@kernel
def _run(
    states: Array, classes: Array, fixed: Array, steps: Array, priors: Array, likelihoods: Array
) -> bool:
    state, kept, scored = states[0], 0, NONE  # the slot that has the prior as it stands
    state.before, unit = state.now, _unit(state.now, state.half_life)
    for step in steps:
        step.classes, step.unit, step.rescale, step.gain = state.classes, unit, 1.0, step.weight
        step.fades = step.empties = False
        if step.slot != NONE:
            if scored == NONE:
                scored = step.slot
                _fill_prior(priors[scored], state, classes, fixed, unit)
            _start_scores(priors, likelihoods, step, scored)
        if step.label == NONE:
            continue
        scored = NONE
        is_new = step.weight >= 0 and step.outcome != SETTLES
        if not is_new and not classes[step.label].records:
            step.label = NONE  # there is nothing to take back or to settle
            continue
        if state.half_life:
            _advance_clock(state, step, is_new)
            unit = _unit(state.now, state.half_life)
        if step.rescale != 1.0:
            for each in classes:
                each.weight *= step.rescale
                each.settled *= step.rescale
        _count(state, classes[step.label], step)
        state.classes = max(state.classes, step.label + 1)
        kept |= step.kept
    return kept != 0


@inlined
def _count(state: Any, own: Any, step: Any) -> None:
    if step.weight >= 0 and step.outcome == FINAL:  # the usual record, which needs no checks
        own.weight, own.settled = own.weight + step.gain, own.settled + step.gain
        own.records, own.final, state.records = own.records + 1, own.final + 1, state.records + 1
        return
    change = -1 if step.weight < 0 else 1
    state.provisional -= own.records - own.final
    if step.outcome != SETTLES:
        own.records, state.records = own.records + change, state.records + change
        own.weight = max(own.weight + step.gain, 0.0) if own.records else 0.0
        step.empties = not own.records
    if step.outcome != PROVISIONAL:
        own.final, own.settled = own.final + change, own.settled + step.gain
    own.final = min(max(own.final, 0), own.records)
    own.settled = min(max(own.settled, 0.0), own.weight) if own.final else 0.0
    if own.final == own.records:
        own.settled = own.weight
    state.provisional += own.records - own.final


@inlined
def _start_scores(priors: Array, likelihoods: Array, step: Any, source: int) -> None:
    """A row starts with the prior of the slot `source`, and with no evidence."""
    prior, same, sums = priors[step.slot], priors[source], likelihoods[step.slot]
    for c in range(len(prior)):
        prior[c], sums[c] = same[c], 0.0


@inlined
def _fill_prior(prior: Array, state: Any, classes: Array, fixed: Array, unit: float) -> None:
    is_late = state.provisional and state.default != NONE and classes[state.default].records
    if is_late:
        _correct_for_late_labels(prior, state, classes)
    total, alpha = 0.0, state.alpha * unit
    for c in range(state.classes):
        weight = fixed[c] if len(fixed) else (prior[c] if is_late else classes[c].weight) + alpha
        prior[c] = weight if classes[c].records else ABSENT
        total += prior[c]
    for c in range(0 if total else state.classes):  # all have faded away
        prior[c] = 1.0 if classes[c].records else ABSENT
        total += prior[c]
    for c in range(state.classes if total else 0):
        prior[c] /= total


@inlined
def _correct_for_late_labels(weights: Array, state: Any, classes: Array) -> None:
    """Young events are under-reported. Raise each class to its share of the settled weight.

    That comes out of the default class, which keeps at least what one more settled record of its
    own would show.
    """
    total, settled, records = 0.0, 0.0, state.records - state.provisional
    for c in range(state.classes):
        weights[c] = classes[c].weight
        total, settled = total + weights[c], settled + classes[c].settled
    rest = own = weights[state.default]
    for c in range(state.classes if settled else 0):
        if c != state.default and records * weights[c] >= total:
            missing = max(classes[c].settled / settled * total - weights[c], 0.0)
            weights[c], rest = weights[c] + missing, rest - missing
    weights[state.default] = max(rest, own / (records + 1))


@inlined
def _advance_clock(state: Any, step: Any, is_new: bool) -> None:
    time = step.time if state.by_time or step.kept else _next_time(state.now)
    if math.isnan(time):  # a new record without a time is as new as the newest
        time = state.first if step.kept else state.now
    if not is_new and not time <= state.now:
        time = state.now
    step.time = time
    if math.isnan(time):
        return
    if state.rewinds or not time <= state.now:
        state.rewinds = False
        step.rescale = _rescale(state.now, time, state.half_life)
        state.first = time if math.isnan(state.now) else state.first
        state.now, step.fades = time, True
    step.gain *= _growth(time, state.now, state.half_life)


@inlined
def _next_time(now: float) -> float:
    return 0.0 if math.isnan(now) else now + 1


@inlined
def _era(now: float, half_life: float) -> float:
    return float(np.floor(now / (ERA * half_life)))


@inlined
def _growth(time: Any, now: float, half_life: float) -> Any:
    """The stored weight of a record from `time`, in the era of `now`."""
    return np.exp2((time - _era(now, half_life) * ERA * half_life) / half_life)


@inlined
def _unit(now: float, half_life: float) -> float:
    return 1.0 if math.isnan(now) else float(_growth(now, now, half_life))


@inlined
def _rescale(then: float, now: float, half_life: float) -> float:
    """What brings weights stored at `then` into the era of `now`."""
    if math.isnan(now):
        return 1.0
    if math.isnan(then):  # records learned before any had a time count as learned now
        return _unit(now, half_life)
    return float(np.exp2((_era(then, half_life) - _era(now, half_life)) * ERA))
