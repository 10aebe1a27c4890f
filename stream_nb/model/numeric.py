"""Numeric fields: a Gaussian for each class, from Welford's running mean and variance.

The variance is stored rather than the sum of squares. It cannot overflow on an endless stream,
and fading, which scales only the weights, leaves it alone.
"""

import math
from typing import Any

import numpy as np

from stream_nb.model.rows import Rows
from stream_nb.model.smoothing import TINY, multiply
from stream_nb.native.arrays import NONE, Array, resized
from stream_nb.native.decorators import inlined, kernel, summing
from stream_nb.settings import Field, Settings

# The planes of the table. The last two are derived from the others when a class is scored.
WEIGHT, MEAN, VARIANCE, _PRECISION, _LOG_PEAK = range(5)
_ALL = 0  # the table's row for all classes together, which is derived too; class c has row c + 1

# For each row of the table: how much of it is derived, and the sum of its fields' log peaks.
_DERIVED = np.dtype([("stage", "i8"), ("log_peak", "f8")])
_STALE, _WHOLE_RECORDS, _EACH_FIELD = range(3)

CONSTANT = 1e-14  # a deviation within this share of the mean is rounding error


class Gaussians:
    """All the numeric fields of a model."""

    def __init__(self) -> None:
        self._set(np.zeros((5, 1, 0)))

    def configure(self, fields: list[Field], classes: int, _settings: Settings) -> None:
        self._set(resized(self._table, 5, classes + 1, len(fields)))

    def run(self, rows: Rows, likelihoods: Array, evidence: Array) -> None:
        _run(self._table, self._derived, rows.steps, rows.numbers, likelihoods, evidence)

    def moments(self, field: int) -> Array:
        """Stored weight, mean and variance (the rows) of each class (the columns)."""
        return self._table[:_PRECISION, _ALL + 1 :, field].copy()

    def merge(
        self, other: "Gaussians", fields: Array, classes: Array, scales: tuple[float, float]
    ) -> None:
        self._table[WEIGHT] *= scales[0]
        _merge(self._table, other._table, fields, classes, scales[1])
        self._set(self._table)

    def remove(self, field: int) -> None:
        self._set(np.delete(self._table, field, axis=2))

    def state(self) -> dict[str, Any]:
        return {"moments": self._table[:_PRECISION, _ALL + 1 :]}

    def restore(self, state: dict[str, Any]) -> None:
        self._table[:_PRECISION, _ALL + 1 :] = state["moments"]
        self._set(self._table)

    def _set(self, table: Array) -> None:
        self._table = np.ascontiguousarray(table)
        self._derived = np.zeros(table.shape[1], _DERIVED)


@kernel
def _run(
    table: Array, derived: Array, steps: Array, numbers: Array, likelihoods: Array, evidence: Array
) -> None:
    for row in range(len(steps)):
        step, values = steps[row], numbers[row]
        if step.slot != NONE:
            for c in range(step.classes):
                if derived[c + 1].stage == _STALE:
                    _derive_precisions(table, derived, c + 1)
                total = derived[c + 1].log_peak + _exponents(table, c + 1, values)
                if math.isnan(total) or len(evidence):  # a missing value, or a field with no spread
                    by_field = _score_each_field(table, derived, c, values, step, evidence)
                    total = by_field if math.isnan(total) else total
                likelihoods[step.slot, c] += total
        if step.label != NONE:
            if step.rescale != 1.0:
                _fade(table[WEIGHT], step.rescale)
            _learn(table, step.label + 1, values, step.gain)
            derived[_ALL].stage = derived[step.label + 1].stage = _STALE


@summing
def _exponents(table: Array, row: int, values: Array) -> float:
    mean, precision, total = table[MEAN, row], table[_PRECISION, row], 0.0
    for field in range(len(values)):
        total += _exponent(values[field], mean[field], precision[field])
    return total


@inlined
def _score_each_field(
    table: Array, derived: Array, c: int, values: Array, step: Any, evidence: Array
) -> float:
    mean, precision, peak = table[MEAN, c + 1], table[_PRECISION, c + 1], table[_LOG_PEAK, c + 1]
    if derived[c + 1].stage != _EACH_FIELD:
        derived[c + 1].stage = _EACH_FIELD
        for field in range(len(values)):
            peak[field] = _log_peak(precision[field]) if precision[field] else 0.0
    total = 0.0
    for field in range(len(values)):
        x = values[field]
        if math.isnan(x):
            continue
        if precision[field]:
            value = peak[field] + _exponent(x, mean[field], precision[field])
        else:
            if derived[_ALL].stage == _STALE:
                _derive_overall(table, derived)
            value = _score_without_spread(table, c + 1, field, x, step.unit)
        total += value
        if len(evidence):
            evidence[step.slot, field, c] = value
    return total


@inlined
def _score_without_spread(table: Array, row: int, field: int, x: float, unit: float) -> float:
    """A class that is constant, or never had the field, borrows the spread of all classes."""
    overall, weight = table[VARIANCE, _ALL, field], table[WEIGHT, row, field]
    if overall < TINY:
        return 0.0
    precision = 0.5 / max(overall / (weight / unit + 1), TINY)
    mean = table[MEAN, row if weight else _ALL, field]
    return _log_peak(precision) + _exponent(x, mean, precision)


@inlined
def _exponent(x: float, mean: float, precision: float) -> float:
    """With `_log_peak`, the log density. Here a precision is 1 / (2 * variance)."""
    return -precision * (x - mean) * (x - mean)


@inlined
def _log_peak(precision: float) -> float:
    return 0.5 * math.log(precision / math.pi)


@inlined
def _derive_precisions(table: Array, derived: Array, row: int) -> None:
    """A field with no spread gets precision 0. The fields' peaks share one logarithm."""
    mean, variance, precision = table[MEAN, row], table[VARIANCE, row], table[_PRECISION, row]
    for field in range(len(mean)):
        noise = CONSTANT * mean[field]
        spread = variance[field] > max(noise * noise, TINY)
        precision[field] = 0.5 / variance[field] if spread else 0.0
    derived[row].stage, derived[row].log_peak = _WHOLE_RECORDS, math.nan
    logarithm, product = 0.0, 1.0
    for field in range(len(mean)):
        if not precision[field]:
            return
        logarithm, product = multiply(logarithm, product, precision[field] * (1 / math.pi))
    derived[row].log_peak = 0.5 * (logarithm + math.log(product))


@inlined
def _derive_overall(table: Array, derived: Array) -> None:
    """Pools around the heaviest class's mean, so that a large offset costs no digits."""
    weight, mean, variance = table[WEIGHT, _ALL], table[MEAN, _ALL], table[VARIANCE, _ALL]
    origin = table[_PRECISION, _ALL]  # otherwise unused
    weight[:] = 0.0
    for row in range(_ALL + 1, table.shape[1]):
        for f in range(len(weight)):
            if table[WEIGHT, row, f] >= weight[f]:
                weight[f], origin[f] = table[WEIGHT, row, f], table[MEAN, row, f]
    weight[:], mean[:], variance[:] = 0.0, 0.0, 0.0
    for row in range(_ALL + 1, table.shape[1]):
        added, means, variances = table[WEIGHT, row], table[MEAN, row], table[VARIANCE, row]
        for f in range(len(weight)):
            _pool(weight, mean, variance, f, added[f], means[f] - origin[f], variances[f])
    for f in range(len(weight)):
        mean[f] += origin[f]
    derived[_ALL].stage = _EACH_FIELD


@inlined
def _learn(table: Array, row: int, values: Array, gain: float) -> None:
    weight, mean, variance = table[WEIGHT, row], table[MEAN, row], table[VARIANCE, row]
    for field in range(len(values)):
        x = values[field]
        _pool(weight, mean, variance, field, 0.0 if math.isnan(x) else gain, x, 0.0)


@inlined
def _pool(
    weights: Array, means: Array, variances: Array, i: int, added: float, x: float, spread: float
) -> None:
    """Add a group of weight `added`, mean `x` and variance `spread`. A record has no spread."""
    weight, mean, variance = weights[i], means[i], variances[i]
    total = weight + added
    kept, share, gap = weight / total, added / total, x - mean
    # Step from the heavier group's mean, which loses no digits.
    pooled = mean + share * gap if share <= 0.5 else x - kept * gap
    rest = x - pooled if share <= 0.5 else kept * gap
    pooled_variance = kept * variance + share * (spread + gap * rest)
    # Choosing between values, not between paths, lets the callers' loops run in vector lanes.
    weights[i] = total
    means[i] = pooled if added else mean
    variances[i] = pooled_variance if added else variance


@inlined
def _fade(weights: Array, factor: float) -> None:
    for row in weights:
        for field in range(len(row)):
            row[field] *= factor


@kernel
def _merge(table: Array, other: Array, fields: Array, classes: Array, scale: float) -> None:
    for c in range(len(classes)):
        row = classes[c] + 1
        weight, mean, variance = table[WEIGHT, row], table[MEAN, row], table[VARIANCE, row]
        for f in range(len(fields)):
            theirs = other[:, c + 1, f]
            added = theirs[WEIGHT] * scale
            _pool(weight, mean, variance, fields[f], added, theirs[MEAN], theirs[VARIANCE])
