"""The class weights and the clock: the first loop, which prepares each step for the others.

Forgetting costs nothing per stored value. Old weights stay put and new records weigh more: one
that arrives `e` half-lives into the current era is stored with weight 2^e. When an era ends, all
stored weights are scaled down by an exact power of two, so nothing overflows. Eras are counted
from time zero, so two models that reach the same time store their weights in the same unit.
"""

import math
from typing import Any

import numpy as np

from stream_nb.model.rows import Scores
from stream_nb.native.arrays import NONE, Array, resized
from stream_nb.native.decorators import inlined, kernel
from stream_nb.settings import Span

ERA = 4.0  # half-lives

_STATE = np.dtype(
    [
        ("records", "i8"),
        ("classes", "i8"),
        ("now", "f8"),  # the latest time learned, in records or seconds; NaN before the first
        ("half_life", "f8"),  # 0 if nothing fades
        ("by_time", "i8"),
        ("alpha", "f8"),
    ]
)


class Prior:
    """P(c) = (N_c + alpha) / (N + K * alpha), unless fixed priors are given."""

    def __init__(self, half_life: Span) -> None:
        span = half_life.seconds or half_life.records
        self._state = np.array([(0, 0, np.nan, span, half_life.seconds > 0, 0.0)], _STATE)
        self._fixed = np.zeros(0)
        self.weights = np.zeros(0)

    @property
    def records(self) -> int:
        return int(self._state["records"][0])

    @property
    def known(self) -> int:
        """How many classes have been learned. There may be room for more."""
        return int(self._state["classes"][0])

    @property
    def unit(self) -> float:
        """Stored weights, divided by this, are weights as of the latest record."""
        return _unit(float(self._state["now"][0]), float(self._state["half_life"][0]))

    def configure(self, classes: int, alpha: float, fixed: Array) -> None:
        self.weights = resized(self.weights, classes)
        self._state["alpha"] = alpha
        self._fixed = fixed

    def run(self, steps: Array, scores: Scores) -> None:
        _run(self._state, self.weights, self._fixed, steps, scores[0], scores[1])

    def scales(self, other: "Prior") -> tuple[float, float]:
        """The factors that bring our weights, and those of `other`, to their common era."""
        half_life, *times = self._state["half_life"][0], *self._state["now"], *other._state["now"]
        ours, theirs = (_rescale(then, np.fmax(*times), half_life) for then in times)
        return ours, theirs

    def merge(self, other: "Prior", classes: Array) -> tuple[float, float]:
        """Add `other`. Returns the `scales`."""
        ours, theirs = self.scales(other)
        self.weights *= ours
        self.weights[classes] += other.weights * theirs
        self._state["now"] = np.fmax(self._state["now"], other._state["now"])
        self._state["records"] += other.records
        self._state["classes"] = len(self.weights)
        return ours, theirs

    def state(self) -> dict[str, Any]:
        return {"records": self.records, "now": self._state["now"].copy(), "weights": self.weights}

    def restore(self, state: dict[str, Any]) -> None:
        self.weights = state["weights"]
        self._state["records"], self._state["now"] = state["records"], state["now"]
        self._state["classes"] = len(self.weights)


@kernel
def _run(
    states: Array, weights: Array, fixed: Array, steps: Array, priors: Array, likelihoods: Array
) -> None:
    state = states[0]
    unit = _unit(state.now, state.half_life)
    for step in steps:
        step.classes, step.unit, step.rescale, step.gain = state.classes, unit, 1.0, step.weight
        step.fades = False
        if step.slot != NONE:
            likelihoods[step.slot, :] = 0.0
            fill_prior(priors[step.slot], weights, fixed, state.classes, state.alpha * unit)
        if step.label == NONE:
            continue
        if state.half_life:
            _advance_clock(state, step)
            unit = _unit(state.now, state.half_life)
        count_class(weights, step)
        state.classes = max(state.classes, step.label + 1)
        state.records += 1


@inlined
def count_class(weights: Array, step: Any) -> None:
    """Fade the class weights as the step says, and add its record."""
    if step.rescale != 1.0:
        for c in range(step.classes):
            weights[c] *= step.rescale
    weights[step.label] += step.gain


@inlined
def fill_prior(prior: Array, weights: Array, fixed: Array, classes: int, alpha: float) -> None:
    """The probabilities of the first `classes` classes: from `fixed`, unless it is empty."""
    total = 0.0
    for c in range(classes):
        prior[c] = fixed[c] if len(fixed) else weights[c] + alpha
        total += prior[c]
    for c in range(classes):
        prior[c] = prior[c] / total if total else 1 / classes


@inlined
def _advance_clock(state: Any, step: Any) -> None:
    time = step.time if state.by_time else float(state.records)
    if math.isnan(time):  # a record without a time is as new as the newest
        step.gain *= _unit(state.now, state.half_life)
        return
    if not time <= state.now:
        step.rescale = _rescale(state.now, time, state.half_life)
        state.now, step.fades = time, True
    step.gain *= _growth(time, state.now, state.half_life)


@inlined
def _era(now: float, half_life: float) -> float:
    return float(np.floor(now / (ERA * half_life)))


@inlined
def _growth(time: float, now: float, half_life: float) -> float:
    """The stored weight of a record from `time`, in the era of `now`."""
    return float(np.exp2((time - _era(now, half_life) * ERA * half_life) / half_life))


@inlined
def _unit(now: float, half_life: float) -> float:
    return 1.0 if math.isnan(now) else _growth(now, now, half_life)


@inlined
def _rescale(then: float, now: float, half_life: float) -> float:
    """What brings weights stored at `then` into the era of `now`."""
    if math.isnan(now):
        return 1.0
    if math.isnan(then):  # records learned before any had a time count as learned now
        return _unit(now, half_life)
    return float(np.exp2((_era(then, half_life) - _era(now, half_life)) * ERA))
