"""Numeric fields: a Gaussian for each class, from Welford's running moments.

The variance is stored rather than the sum of squares. It cannot overflow on an endless stream,
and fading, which scales only the weights, leaves it alone. The third and fourth central moments
are stored divided by the variance, so they overflow no sooner than it does.

Those two tell when a class is nearly constant: its variance comes from a few odd records, and is
noise. Such a class borrows the variance of all classes. docs/model.md has the formulas.

Taking a record back subtracts, which loses digits when little is left of what a class once held.
So the largest weight and moments are noted then, and the loop says when it is time to recount.
Provisional records that disturb a constant are counted, so that it comes back without a recount.
"""

import math
from typing import Any

import numpy as np

from stream_nb.model.rows import NO_EVIDENCE, NO_SCORES, PROVISIONAL, SETTLES, STEP, Rows
from stream_nb.model.smoothing import TINY
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined, kernel, summing
from stream_nb.native.lanes import (
    LANES,
    all_between,
    fetch,
    filled,
    load,
    logarithms,
    magnitude,
    only_first,
    product_of,
    put,
    split_exponent,
    store,
    sum_of,
    where_above,
)
from stream_nb.settings import Field, Settings

ROUNDING = 1e-14  # a deviation within this fraction of the mean is rounding error
HEAVY_TAILS = 6.0  # twice a Gaussian's kurtosis; that of a flag set on one record in eight
CREDIBLE = 30.0  # odd records that it takes to trust a flag's variance in full
TWO_VALUES = 1e-3  # how near the kurtosis must be to skewness² + 1, which only two values reach

# The planes of the table. The last three are what a class is scored with, and are derived.
_WEIGHT, _MEAN, _VARIANCE, _THIRD, _FOURTH, _CENTRE, _PRECISION, _LOG_PEAK = range(8)
# Once a record is taken back, the highest `_sizes` that have been subtracted from come after them.
_STORED, _HIGHS = _CENTRE, _LOG_PEAK + 1
# Then a value that the class had as a constant, and how many of its records have another.
_CONSTANT, _OTHERS, _PLANES = range(_HIGHS + 3, _HIGHS + 6)

_NOISE = 1e-13  # of the highest sum: what the rounding of many subtractions may leave
_RECOUNT = 1e-4  # of the highest sum: with less left, nine digits are in doubt
_CLEARLY = 1e-6  # a relative difference that is not rounding

# The planes of what all classes have together. `WITHIN` is about each class's own mean.
_ALL_WEIGHT, _ALL_MEAN, _ALL_VARIANCE, _WITHIN, _WITHIN_FOURTH, _ORIGIN = range(6)

# For each class: how much is derived, the sum of its fields' log peaks, and their least support.
# One more row, the last, is stale whenever any class is.
_DERIVED = np.dtype([("stage", "i8"), ("log_peak", "f8"), ("support", "f8")])
_STALE, _WHOLE_RECORDS, _EACH_FIELD = range(3)
_EPSILON, _LEAST = math.ulp(1.0), math.ulp(0.0)


class Gaussians:
    """All the numeric fields of a model."""

    def __init__(self) -> None:
        self._padded, self._fields = np.zeros((_HIGHS, 0, 0)), 0
        self._outdate()

    def configure(self, fields: list[Field], classes: int, _settings: Settings) -> None:
        if self._table.shape[1:] != (classes, len(fields)):
            self._set(self._table, len(self._table), classes, len(fields))

    def run(self, rows: Rows, likelihoods: Array, evidence: Array) -> None:
        row = 0
        while row < len(rows.steps):
            row = self.run_until_inexact(rows, likelihoods, evidence, row) + 1

    def run_until_inexact(self, rows: Rows, likelihoods: Array, evidence: Array, start: int) -> int:
        """Run from `start` on, up to a kept row whose class then needs recounting.

        Returns that row, or else the number of rows.
        """
        while (row := self._run(rows.steps, rows.numbers, likelihoods, evidence, start)) < 0:
            self._add_highs()
            start = ~row
        return row

    def copy(self) -> "Gaussians":
        return Gaussians._of(self._table)

    def replace(self, recounted: "Gaussians", classes: Array | slice) -> None:
        self._table[:_STORED, classes] = recounted._table[:_STORED, classes]
        self._table[_HIGHS:, classes] = 0.0
        self._outdate()

    def judge(self, rows: Rows, taken: "Gaussians") -> tuple[Array, Array]:
        """By class and field: where these rows cannot have been learned, and where they are wild.

        Taking back a wild one would leave too few digits of the other records. `taken` has learned
        just the records that the rows take back. Nothing changes.
        """
        held, left = self.copy(), self.copy()
        held._add_highs()
        left.run(rows, NO_SCORES, NO_EVIDENCE)
        with np.errstate(all="ignore"):
            return _judge(held._table, taken._table, left._table)

    @property
    def totals(self) -> Array:
        """The stored weights by field and class."""
        totals: Array = self._table[_WEIGHT].T
        return totals

    def moments(self, field: int) -> Array:
        """By class (the columns): stored weight, mean, variance, and the two higher moments."""
        return self._table[:_STORED, :, field].copy()

    def parameters(self, field: int, unit: float) -> Array:
        """The mean and precision (the rows) of each class. Precision 0 says nothing."""
        alone = Gaussians._of(self._table[..., field, None])  # others may be scoring meanwhile
        steps, classes = np.zeros(1, STEP), self._table.shape[1]
        steps["label"], steps["classes"], steps["unit"] = NONE, classes, unit
        alone._run(steps, np.zeros((1, 1)), np.zeros((1, classes)), NO_EVIDENCE, 0)
        return alone._table[_CENTRE:_LOG_PEAK, :, 0]

    def merge(
        self, other: "Gaussians", fields: Array, classes: Array, scales: tuple[float, float]
    ) -> None:
        if len(other._table) > _HIGHS:
            self._add_highs()
        _fade(self._padded, self._derived, scales[0])
        _merge(self._padded, other._padded, fields, classes, scales[1])

    def remove(self, field: int) -> None:
        table = np.delete(self._table, field, axis=2)
        self._set(table, *table.shape)

    def state(self) -> dict[str, Any]:
        highs = self._table[_HIGHS:]
        return {"moments": self._table[:_STORED]} | ({"highs": highs} if highs.any() else {})

    def restore(self, state: dict[str, Any]) -> None:
        moments = state["moments"]
        self._table[: len(moments)] = moments
        self._table[_HIGHS:] = 0.0
        if "highs" in state:
            self._add_highs()
            self._table[_HIGHS:][: len(state["highs"])] = state["highs"]
        if len(moments) == _THIRD:  # format 1 has no higher moments, so take a Gaussian's
            self._table[_THIRD], self._table[_FOURTH] = 0.0, 3 * moments[_VARIANCE]
        self._outdate()

    @classmethod
    def _of(cls, table: Array) -> "Gaussians":
        gaussians = cls()
        gaussians._set(table, *table.shape)
        return gaussians

    @property
    def _table(self) -> Array:
        """By plane, class and field. The loops have `_padded`, whose fields fill whole lanes."""
        return self._padded[..., : self._fields]

    def _run(
        self, steps: Array, numbers: Array, likelihoods: Array, evidence: Array, start: int
    ) -> int:
        table, pooled, derived = self._padded, self._pooled, self._derived
        has_highs = len(table) > _HIGHS or None
        return _run(table, pooled, derived, steps, numbers, likelihoods, evidence, start, has_highs)

    def _add_highs(self) -> None:
        if len(self._padded) < _PLANES:
            self._set(self._table, _PLANES, *self._table.shape[1:])

    def _set(self, table: Array, planes: int, classes: int, fields: int) -> None:
        """Copy as much of a table as fits into a new one, which starts on a cache line."""
        width = in_whole_lanes(fields)
        room = np.zeros(planes * classes * width + LANES)
        padded = room[-room.ctypes.data // 8 % LANES :][: len(room) - LANES]
        padded, part = padded.reshape(planes, classes, width), table[:, :classes, :fields]
        padded[tuple(map(slice, part.shape))] = part
        self._padded, self._fields = padded, fields
        self._outdate()

    def _outdate(self) -> None:
        self._pooled = np.zeros((_ORIGIN + 1, self._fields))
        self._derived = np.zeros(self._padded.shape[1] + 1, _DERIVED)


def in_whole_lanes(fields: int) -> int:
    return -(-fields // LANES) * LANES


@inlined
def log_density(x: Any, mean: Any, precision: Any) -> Any:
    """Of a Gaussian, for numbers or arrays. Here a precision is 1 / (2 * variance)."""
    return 0.5 * np.log(precision / math.pi) + _exponent(x, mean, precision)


@inlined
def _exponent(x: Any, mean: Any, precision: Any) -> Any:
    return -1.0 * precision * (x - mean) * (x - mean)  # lanes have no unary minus


@kernel
def _run(
    table: Array,
    pooled: Array,
    derived: Array,
    steps: Array,
    numbers: Array,
    likelihoods: Array,
    evidence: Array,
    start: int,
    has_highs: bool | None,
) -> int:
    """Returns where it stopped, or `~row` before a row that needs the planes of the highs.

    Where `has_highs` is None, numba leaves out the subtraction, which takes seconds to compile.
    """
    for row in range(start, len(steps)):
        step, values = steps[row], numbers[row]
        if has_highs is None and (step.weight < 0 or step.outcome == PROVISIONAL):
            return ~row
        if step.slot != NONE:
            _score(table, pooled, derived, step, values, likelihoods, evidence)
        if step.rescale != 1.0:
            _fade(table, derived, step.rescale)
        if step.label != NONE and step.outcome != SETTLES:
            derived[step.label].stage = derived[-1].stage = _STALE
            if step.gain > 0:
                if has_highs is not None:
                    _count_others(table, step.label, values, step.outcome == PROVISIONAL)
                _learn(table, step.label, values, step)
            elif has_highs is not None:
                is_exact = _take_back(table, step.label, values, step.gain, step.empties)
                if step.kept and not is_exact:
                    return row
    return len(steps)


@inlined
def _score(
    table: Array,
    pooled: Array,
    derived: Array,
    step: Any,
    values: Array,
    likelihoods: Array,
    evidence: Array,
) -> None:
    if derived[-1].stage == _STALE:
        _derive(table, pooled, derived, step.classes, step.unit)
    is_whole = True
    for f in range(0, len(values), LANES):
        is_whole &= all_between(fetch(values, f, 0.0), LANES, -math.inf, math.inf)
    for c in range(step.classes):
        if (len(evidence) or not is_whole) and derived[c].stage != _EACH_FIELD:
            _derive_peaks(table, c, len(values))
            derived[c].stage = _EACH_FIELD  # last, since other threads may be scoring
        if is_whole:
            likelihoods[step.slot, c] += derived[c].log_peak + _exponents(table, c, values)
        else:
            total = filled(0.0)
            for f in range(0, len(values), LANES):
                total = total + _log_densities(table, c, values, f)
            likelihoods[step.slot, c] += sum_of(total)
    for c in range(step.classes if len(evidence) else 0):
        for f in range(0, len(values), LANES):
            put(evidence[step.slot, :, c], f, _log_densities(table, c, values, f))


@summing
def _exponents(table: Array, c: int, values: Array) -> float:
    mean, precision, total = table[_CENTRE, c], table[_PRECISION, c], 0.0
    for f in range(len(values)):
        total += _exponent(values[f], mean[f], precision[f])
    return total


@inlined
def _log_densities(table: Array, c: int, values: Array, f: int) -> Any:
    """Of the lanes of fields from `f` on. That of a missing value is 0."""
    mean, precision = load(table[_CENTRE, c], f, LANES), load(table[_PRECISION, c], f, LANES)
    x, peak = fetch(values, f, math.nan), load(table[_LOG_PEAK, c], f, LANES)
    return where_above(x, -math.inf, peak + _exponent(x, mean, precision), 0.0)


@inlined
def _derive_peaks(table: Array, c: int, fields: int) -> None:
    for f in range(0, fields, LANES):
        peaks = 0.5 * logarithms(_squared_peaks(table[_PRECISION, c], f), min(fields - f, LANES))
        store(table[_LOG_PEAK, c], f, peaks)


@inlined
def _squared_peaks(precisions: Array, f: int) -> Any:
    """1 for a field that says nothing."""
    precision = load(precisions, f, LANES)
    return where_above(precision, 0.0, precision * (1 / math.pi), 1.0)


@inlined
def _derive(table: Array, pooled: Array, derived: Array, classes: int, unit: float) -> None:
    """Derive the classes that have learned, and those that borrow a variance from all."""
    is_pooled = False
    for c in range(classes):
        own = derived[c]
        if own.stage != _STALE and own.support >= unit:
            continue
        if own.stage == _STALE:
            own.support = _derive_class(table, c, pooled.shape[1])
        if own.support < unit:
            if not is_pooled:
                _derive_pooled(table, pooled)
            _borrow_variances(table, pooled, c, unit)
            is_pooled = True
        own.stage, own.log_peak = _WHOLE_RECORDS, _sum_log_peaks(table[_PRECISION, c])
    derived[-1].stage = _WHOLE_RECORDS


@inlined
def _derive_class(table: Array, c: int, fields: int) -> float:
    """Give a class its own Gaussians. Returns the least of their supports."""
    is_sound = True
    for f in range(0, fields, LANES):
        mean, fourth = load(table[_MEAN, c], f, LANES), load(table[_FOURTH, c], f, LANES)
        variance = load(table[_VARIANCE, c], f, LANES)
        margin = where_above(
            fourth, HEAVY_TAILS * variance, 0.0, variance - _rounding_variance(mean)
        )
        is_sound &= all_between(margin, fields - f, 0.0, math.inf)
        store(table[_CENTRE, c], f, mean)
        store(table[_PRECISION, c], f, only_first(0.5 / variance, fields - f))
    support = math.inf
    for f in range(0 if is_sound else fields):
        support = min(support, _support(table, c, f))
    return support


@inlined
def _sum_log_peaks(precisions: Array) -> float:
    """By one logarithm. The powers of two are taken out of the product, lest it overflow."""
    exponents, products = filled(0.0), filled(1.0)
    for f in range(0, len(precisions), LANES):
        exponent, products = split_exponent(products * _squared_peaks(precisions, f))
        exponents = exponents + exponent
    return float(0.5 * (sum_of(exponents) * math.log(2) + math.log(product_of(products))))


@inlined
def _support(table: Array, c: int, f: int) -> float:
    """The stored weight behind a class's variance, over the number of records that it needs.

    With heavy tails, weight / kurtosis is about the weight of the odd records. The class is nearly
    constant when the result is less than the weight of one fresh record.
    """
    variance, third, fourth = table[_VARIANCE, c, f], table[_THIRD, c, f], table[_FOURTH, c, f]
    needed = CREDIBLE if fourth - third * third - variance <= TWO_VALUES * fourth else 1.0
    support: float = table[_WEIGHT, c, f] * (variance / (fourth * needed))
    support = support if fourth > HEAVY_TAILS * variance else math.inf
    return support if variance > _rounding_variance(table[_MEAN, c, f]) else 0.0


@inlined
def _borrow_variances(table: Array, pooled: Array, c: int, unit: float) -> None:
    """Derive a class that is nearly constant in some fields, or never had them."""
    for f in range(pooled.shape[1]):
        mean, variance = table[_MEAN, c, f], table[_VARIANCE, c, f]
        if _support(table, c, f) < unit:
            records, overall = table[_WEIGHT, c, f] / unit, pooled[_ALL_VARIANCE, f]
            within, fourth = pooled[_WITHIN, f], pooled[_WITHIN_FOURTH, f]
            if fourth > HEAVY_TAILS * within:
                # Trust goes by the odd records that the class should have seen, not those it did.
                trust = min(records * (within / (fourth * CREDIBLE)), 1.0)
                variance = trust * variance + (1 - trust) * within
            least = max(overall / (records + 1), _rounding_variance(pooled[_ALL_MEAN, f]))
            variance = max(variance, least) if overall >= TINY else math.inf
            mean = mean if records else pooled[_ALL_MEAN, f]
        table[_CENTRE, c, f], table[_PRECISION, c, f] = mean, 0.5 / variance


@inlined
def _rounding_variance(mean: Any) -> Any:
    variance = (ROUNDING * mean) * (ROUNDING * mean)
    return where_above(variance, TINY, variance, TINY)


@inlined
def _derive_pooled(table: Array, pooled: Array) -> None:
    """Pool all classes, around the heaviest one's mean so that a large offset costs no digits."""
    weights, means, variances = table[_WEIGHT], table[_MEAN], table[_VARIANCE]
    total, mean, origin = pooled[_ALL_WEIGHT], pooled[_ALL_MEAN], pooled[_ORIGIN]
    between, within, fourth = pooled[_ALL_VARIANCE], pooled[_WITHIN], pooled[_WITHIN_FOURTH]
    heaviest, classes, fields = between, len(weights), len(total)
    total[:], mean[:], heaviest[:], within[:], fourth[:] = TINY, 0.0, 0.0, 0.0, 0.0
    for c in range(classes):
        for f in range(fields):
            total[f] += weights[c, f]
            origin[f] = means[c, f] if weights[c, f] >= heaviest[f] else origin[f]
            heaviest[f] = max(heaviest[f], weights[c, f])
    between[:] = 0.0
    for c in range(classes):
        for f in range(fields):
            fraction = weights[c, f] / total[f]
            mean[f] += fraction * (means[c, f] - origin[f])
            within[f] += fraction * variances[c, f]
    for c in range(classes):
        for f in range(fields):
            fraction, gap = weights[c, f] / total[f], means[c, f] - origin[f] - mean[f]
            between[f] += fraction * gap * gap
            fourth[f] += fraction * variances[c, f] / max(within[f], TINY) * table[_FOURTH, c, f]
    for f in range(fields):
        mean[f] += origin[f]
        between[f] += within[f]


@inlined
def _learn(table: Array, c: int, values: Array, step: Any) -> None:
    weight, mean, variance = table[_WEIGHT, c], table[_MEAN, c], table[_VARIANCE, c]
    third, fourth, gain = table[_THIRD, c], table[_FOURTH, c], step.gain
    # With forgetting, a mean must be able to reach a constant. If rounding left it just short,
    # the gap would pass for a spread once the true one had faded.
    least_move = 0.0 if step.unit == 1.0 else _EPSILON
    planes, common = (weight, mean, variance, third, fourth), filled(weight[0])
    for f in range(0, len(values), LANES):
        x, own = fetch(values, f, 0.0), load(weight, f, LANES)
        rest = (
            load(mean, f, LANES), load(variance, f, LANES),
            load(third, f, LANES), load(fourth, f, LANES),
        )  # fmt: skip
        record = gain, x, 0.0, 0.0, 0.0
        if all_between(own - common + (x - x), len(values) - f, -_LEAST, _LEAST):
            # No value is or was missing, so the compiler can divide once for all such fields.
            after = _combine((common, *rest), record, least_move)
            for i in range(_STORED):
                store(planes[i], f, after[i])
        else:
            before = (own, *rest)
            after = _combine(before, record, least_move)
            for i in range(_STORED):  # a missing value is above nothing
                store(planes[i], f, where_above(x, -math.inf, after[i], before[i]))


@inlined
def _count_others(table: Array, c: int, values: Array, may_start: bool) -> None:
    """Before a record is learned: count each value that differs from its class's constant."""
    constant, others = table[_CONSTANT, c], table[_OTHERS, c]
    for f in range(len(values)):
        is_constant = table[_WEIGHT, c, f] > 0 and not table[_VARIANCE, c, f]
        if others[f]:
            others[f] += abs(values[f] - constant[f]) > 0  # unlike !=, false for a missing value
        elif may_start and is_constant and abs(values[f] - table[_MEAN, c, f]) > 0:
            constant[f], others[f] = table[_MEAN, c, f], 1.0


@inlined
def _combine(first: Any, second: Any, least_move: float) -> tuple[Any, ...]:
    """The five moments of two groups together. A record is a group with no spread.

    The first may be lanes of fields, and then so may the second's mean.
    """
    total, gap = first[_WEIGHT] + second[_WEIGHT], second[_MEAN] - first[_MEAN]
    # One division gives the lighter group's fraction, which is the one that needs all its digits.
    lead = first[_WEIGHT] - second[_WEIGHT]
    light = where_above(lead, 0.0, second[_WEIGHT], first[_WEIGHT]) / total
    kept, added = (
        where_above(lead, 0.0, 1.0 - light, light),
        where_above(lead, 0.0, light, 1.0 - light),
    )
    move = added * gap
    if least_move:
        least = least_move * magnitude(first[_MEAN])
        least = where_above(gap, least, least, where_above(0.0 - gap, least, 0.0 - least, gap))
        move = where_above(magnitude(least), magnitude(move), least, move)
    # Start from the heavier group's mean, which loses no digits.
    mean = where_above(lead, 0.0, first[_MEAN] + move, second[_MEAN] - kept * gap)
    rest = where_above(lead, 0.0, second[_MEAN] - mean, kept * gap)
    own, between = kept * first[_VARIANCE], added * (gap * rest)
    variance = own + between
    if second[_VARIANCE]:
        variance = variance + added * second[_VARIANCE]
    scale = 1.0 / (variance + TINY)
    third, fourth = between * scale * (rest - move), between * scale * (gap * gap - 3.0 * between)
    third, fourth = _add_shifted(third, fourth, first, own * scale, 0.0 - move)
    if second[_VARIANCE]:
        third, fourth = _add_shifted(third, fourth, second, added * second[_VARIANCE] * scale, rest)
    return total, mean, variance, third, fourth


@inlined
def _add_shifted(third: Any, fourth: Any, group: Any, fraction: Any, shift: Any) -> tuple[Any, Any]:
    """Add the higher moments of a group that has this fraction of the variance."""
    return (
        third + fraction * (group[_THIRD] + 3.0 * shift),
        fourth + fraction * (group[_FOURTH] + shift * (4.0 * group[_THIRD] + 6.0 * shift)),
    )


@kernel
def _take_back(table: Array, c: int, values: Array, gain: float, is_last: int) -> bool:
    """Subtract a record, whose gain is negative. Returns whether enough digits are left."""
    if is_last:
        table[:, c] = 0.0
    is_exact = True
    for f in range(len(values) if gain else 0):
        if not math.isnan(values[f]) and table[_WEIGHT, c, f]:
            is_exact &= _subtract(table[:, :, f], c, values[f], gain)
    return is_exact


@inlined
def _subtract(field: Array, c: int, value: float, gain: float) -> bool:
    own = field[:, c]
    before, highs = (own[0], own[1], own[2], own[3], own[4]), own[_HIGHS:]
    for i, size in enumerate(_sizes(before)):
        highs[i] = max(highs[i], size)
    if before[_WEIGHT] + gain <= _NOISE * highs[0]:
        was_alone = not before[_VARIANCE] and highs[0] * _RECOUNT <= -gain
        own[:] = 0.0
        return bool(was_alone)
    weight, mean, variance, third, fourth = _combine(before, (gain, value, 0.0, 0.0, 0.0), 0.0)
    constant, was_last_other = own[_CONSTANT], own[_OTHERS] == 1 and value != own[_CONSTANT]
    if was_last_other:
        own[_CONSTANT] = own[_OTHERS] = 0.0
    elif own[_OTHERS]:
        own[_OTHERS] -= value != constant
    if not highs[1]:  # a constant
        own[_WEIGHT] = weight
        return bool(weight >= _RECOUNT * highs[0])
    sizes = _sizes((weight, mean, variance, third, fourth))  # NaN where a moment is negative
    is_exact = sizes[1] >= _RECOUNT**0.5 * highs[1] and sizes[2] >= _RECOUNT**0.25 * highs[2]
    is_exact |= highs[1] <= math.sqrt(weight * _rounding_variance(mean))
    if not variance > _noise(weight, before[_MEAN], highs[0], highs[1]):
        error = ROUNDING * (abs(before[_MEAN]) * highs[0] + highs[1] * math.sqrt(highs[0])) / weight
        mean = constant if was_last_other else _constant_near(mean, error, field, c)
        variance = third = fourth = highs[1] = highs[2] = 0.0
        is_exact |= was_last_other
    elif not sizes[2] > _NOISE**0.25 * highs[2]:  # they are lost, so take a Gaussian's
        third, fourth = 0.0, 3 * variance
    own[0], own[1], own[2], own[3] = weight, mean, variance, third
    own[_FOURTH] = max(fourth, third * third + variance)  # no distribution has less
    return bool(is_exact and weight >= _RECOUNT * highs[0])


@inlined
def _sizes(moments: Any) -> tuple[Any, Any, Any]:
    """The weight, and the sums of squares and of fourth powers: as roots, lest they overflow."""
    spread = np.sqrt(moments[_WEIGHT]) * np.sqrt(moments[_VARIANCE])
    return moments[_WEIGHT], spread, np.sqrt(spread) * np.sqrt(np.sqrt(moments[_FOURTH]))


@inlined
def _noise(weight: Any, mean: Any, high_weight: Any, high_spread: Any) -> Any:
    """The variance that rounding alone may leave. A large mean has fewer digits for the gaps."""
    of_mean = 4 * _EPSILON * np.abs(mean) * np.sqrt(high_weight)
    return high_spread / weight * (_NOISE * high_spread + of_mean)


@inlined
def _constant_near(mean: float, error: float, field: Array, c: int) -> float:
    """The value of a class that is left constant: another class's, or else a round number.

    If its mean kept the error, the next record with that value would seem to show a spread.
    """
    for other in range(field.shape[1]):
        is_constant = other != c and field[_WEIGHT, other] and not field[_VARIANCE, other]
        if is_constant and abs(field[_MEAN, other] - mean) <= error:
            return float(field[_MEAN, other])
    scale = 10.0 ** np.floor(-math.log10(max(1000 * error, TINY)))  # far too round to be chance
    rounded = float(np.rint(mean * scale) / scale + 0.0)
    return rounded if abs(rounded - mean) <= error else mean


def _judge(held: Array, taken: Array, left: Array) -> tuple[Array, Array]:
    """For `Gaussians.judge`, from the tables before, of the rows alone, and after."""
    highs = np.maximum(held[_HIGHS:_CONSTANT], _sizes(held))
    weight = held[_WEIGHT] - taken[_WEIGHT]
    # All is as a variance of the weight that is held, since none may be left.
    noise, gap = _noise(held[_WEIGHT], held[_MEAN], *highs[:2]), taken[_MEAN] - held[_MEAN]
    slack = _CLEARLY * held[_VARIANCE] + 10 * noise + (_CLEARLY * held[_MEAN]) ** 2
    odds = taken[_WEIGHT] / np.maximum(weight, _CLEARLY * highs[0])
    needed = taken[_WEIGHT] / held[_WEIGHT] * taken[_VARIANCE] + odds * gap * gap
    unlearned = (weight < -_CLEARLY * taken[_WEIGHT]) | (needed > held[_VARIANCE] + slack)
    unlearned |= (weight <= _NOISE * highs[0]) & (held[_VARIANCE] > taken[_VARIANCE] + slack)
    # A class that seems constant is judged by the others' spread, or else by its own size.
    others = left[_VARIANCE].max(axis=0, initial=0.0)
    scale = np.where(left[_VARIANCE], left[_VARIANCE], np.where(others, others, left[_MEAN] ** 2))
    error = _EPSILON * highs[1] / left[_WEIGHT] * highs[1]
    wild = (left[_WEIGHT] > 0) & (scale > 0) & (error > _CLEARLY * scale)
    return unlearned & (taken[_WEIGHT] > 0), wild & (taken[_WEIGHT] > 0)


@kernel
def _fade(table: Array, derived: Array, factor: float) -> None:
    for c in range(table.shape[1]):
        derived[c].stage = derived[-1].stage = _STALE
        for f in range(table.shape[2]):
            table[_WEIGHT, c, f] *= factor
    for plane in range(_HIGHS, min(len(table), _CONSTANT)):
        highs, root = table[plane], _root(factor, plane)
        for c in range(table.shape[1]):
            for f in range(table.shape[2]):
                highs[c, f] *= root


@inlined
def _root(factor: float, plane: int) -> float:
    """What scaling the weights by `factor` does to a plane of the highs."""
    return float(factor ** (0.5 ** (plane - _HIGHS)))


@kernel
def _merge(table: Array, other: Array, fields: Array, classes: Array, scale: float) -> None:
    for c in range(len(classes)):
        for f in range(len(fields)):
            ours, theirs = table[:, classes[c], fields[f]], other[:, c, f]
            added = theirs[_WEIGHT] * scale, theirs[1], theirs[2], theirs[3], theirs[4]
            if added[_WEIGHT]:
                ours[0], ours[1], ours[2], ours[3], ours[4] = _combine(ours, added, 0.0)
                for plane in range(_CONSTANT, len(table)):
                    ours[plane] = 0.0
                for plane in range(_HIGHS, min(len(other), _CONSTANT)):
                    ours[plane] = max(ours[plane], theirs[plane] * _root(scale, plane))
