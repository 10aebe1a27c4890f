"""Binned fields: categories that are intervals, between given edges or found in the stream.

An automatic bin is a prefix of a float's order-preserving bits: the longest prefix that leaves at
most `MAX_BINS` bins occupied. Such bins are evenly spaced within each power of two, so they suit
heavy tails, give zero a bin of its own, and depend only on the set of values seen, so they merge.
Where forgetting has emptied most of them, they narrow again.
"""

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from stream_nb.model.rows import FADED, SETTLES, Rows
from stream_nb.model.smoothing import TINY, multiply, smoothed, smoothing
from stream_nb.model.sparse_table import left_after
from stream_nb.native.arrays import NONE, Array, resized
from stream_nb.native.byte_ops import bits_of
from stream_nb.native.decorators import inlined, kernel
from stream_nb.settings import Field, Settings

MAX_BINS = 64

_FIELD = np.dtype([("bins", "i8"), ("shift", "i8"), ("fixed", "i8"), ("alpha", "f8")])
_MAGNITUDE = np.iinfo(np.int64).max


class _Table(NamedTuple):
    fields: Array  # `shift` is the number of low bits that automatic bins ignore
    starts: Array  # (field, bin): where each bin begins, in order-preserving bits, ascending
    counts: Array  # (field, bin, class)
    totals: Array  # (field, class)


class Bins:
    """All the binned fields of a model."""

    def __init__(self) -> None:
        self._table = _Table(
            np.zeros(0, _FIELD), np.zeros((0, 0), np.int64), np.zeros((0, 0, 0)), np.zeros((0, 0))
        )

    def configure(self, fields: list[Field], classes: int, settings: Settings) -> None:
        width = max([MAX_BINS, *(len(field.edges) for field in fields)]) + 1
        n, self._products = len(fields), np.ones(classes)
        shapes = (n,), (n, width), (n, width, classes), (n, classes)
        self._table = table = _Table(
            *(resized(array, *shape) for array, shape in zip(self._table, shapes, strict=True))
        )
        table.fields["alpha"] = [settings.alpha_of(field) for field in fields]
        for i, field in enumerate(fields):
            if field.edges:
                starts = [_ordered(edge) for edge in (-math.inf, *field.edges)]
                table.starts[i, : len(starts)] = starts
                table.fields["bins"][i], table.fields["fixed"][i] = len(starts), True

    def run(self, rows: Rows, likelihoods: Array, evidence: Array) -> None:
        _run(self._table, self._products, rows.steps, rows.binned, likelihoods, evidence)

    def copy(self) -> "Bins":
        return copy.deepcopy(self)

    def replace(self, recounted: "Bins", *, fading: bool) -> None:
        self._table = recounted._table
        for field in range(len(self._table.fields) if fading else 0):
            _fade(self._table, field, 1.0)  # drops the bins of records that have faded away

    def lacking(self, rows: Rows) -> Array:
        """By class and field, where these rows would take back more than a bin has."""
        lacks = np.zeros(self._table.totals.shape, np.bool_)
        _find_lacking(self.copy()._table, rows.steps, rows.binned, lacks)
        return lacks.T

    def intervals(self, field: int) -> list[tuple[float, float]]:
        bins, shift, fixed, _ = self._table.fields[field].item()
        starts = self._table.starts[field, :bins].tolist()
        ends = [*starts[1:], _MAGNITUDE] if fixed else [start + (1 << shift) for start in starts]
        return list(zip(map(_unordered, starts), map(_unordered, ends), strict=True))

    @property
    def totals(self) -> Array:
        """The stored weights by field and class."""
        return self._table.totals

    def counts(self, field: int) -> tuple[Array, Array]:
        """The stored weights by bin and class, and by class."""
        bins = self._table.fields["bins"][field]
        return self._table.counts[field, :bins].copy(), self._table.totals[field].copy()

    def merge(
        self, other: "Bins", fields: Array, classes: Array, scales: tuple[float, float]
    ) -> None:
        self._table.counts[:] *= scales[0]
        self._table.totals[:] *= scales[0]
        self._table.totals[np.ix_(fields, classes)] += other._table.totals * scales[1]
        _merge(self._table, other._table, fields, classes, scales[1])

    def remove(self, field: int) -> None:
        self._table = _Table(*(np.delete(array, field, axis=0) for array in self._table))

    def state(self) -> dict[str, Any]:
        fields, starts, counts, totals = self._table
        bins, shifts = fields["bins"], fields["shift"]
        return {
            "bins": bins,
            "shifts": shifts,
            "starts": starts,
            "counts": counts,
            "totals": totals,
        }

    def restore(self, state: dict[str, Any]) -> None:
        fields = self._table.fields
        fields["bins"], fields["shift"] = state["bins"], state["shifts"]
        self._table = _Table(fields, state["starts"], state["counts"], state["totals"])


@inlined
def _ordered(x: float) -> int:
    """An integer that sorts as the floats do. Adding zero turns -0.0 into 0.0."""
    bits = bits_of(x + 0.0)
    return int((bits & _MAGNITUDE) * (bits >> 63 | 1))


def _unordered(key: int) -> float:
    return math.copysign(np.int64(min(abs(key), _ordered(math.inf))).view(np.float64), key)


@kernel
def _run(
    table: _Table, products: Array, steps: Array, values: Array, likelihoods: Array, evidence: Array
) -> None:
    """`products` holds the part of each class's likelihood that still awaits its logarithm."""
    for row in range(len(steps)):
        step = steps[row]
        products[:] = 1.0
        for field in range(len(table.fields)):
            x = values[row, field]
            found = NONE if math.isnan(x) else _find(table, field, _ordered(x))
            if step.slot != NONE and found != NONE:
                _score(table, field, found, step, likelihoods[step.slot], products, evidence)
            if step.rescale != 1.0:
                _fade(table, field, step.rescale)
                found = NONE
            if step.label != NONE and step.outcome != SETTLES:
                _learn(table, field, found, x, step)
        if step.slot != NONE:
            for c in range(step.classes):
                likelihoods[step.slot, c] += math.log(products[c])


@inlined
def _score(
    table: _Table, field: int, found: int, step: Any, sums: Array, products: Array, evidence: Array
) -> None:
    bins, alpha = table.fields[field].bins, table.fields[field].alpha * step.unit
    counts, totals = table.counts[field, found], table.totals[field]
    if alpha or sum(counts):  # else an empty bin would rule out every class
        for c in range(step.classes):
            probability = smoothed(counts[c], smoothing(totals[c], bins, alpha))
            sums[c], products[c] = multiply(sums[c], products[c], probability)
            if len(evidence):
                evidence[step.slot, field, c] = math.log(probability)


@inlined
def _learn(table: _Table, field: int, found: int, x: float, step: Any) -> None:
    if step.weight < 0:
        _take_back(table, field, found, x, step)
    elif not math.isnan(x):
        if found == NONE:
            found = _occupy(table, field, _ordered(x))
        table.counts[field, found, step.label] += step.gain
        table.totals[field, step.label] += step.gain


@kernel
def _take_back(table: _Table, field: int, found: int, x: float, step: Any) -> None:
    """An automatic bin that is left with nothing goes. It may have faded away already."""
    counts, totals, c = table.counts[field], table.totals[field], step.label
    if not math.isnan(x):
        totals[c] = left_after(totals[c], -step.gain, step.unit)
    if found != NONE:
        counts[found, c] = left_after(counts[found, c], -step.gain, step.unit)
    if step.empties:
        counts[:, c], totals[c] = 0.0, 0.0
    if step.empties or (found != NONE and not counts[found, c]):
        _drop_lighter(table, field, TINY)


@kernel
def _find_lacking(table: _Table, steps: Array, values: Array, lacks: Array) -> None:
    """Subtracts with no floor. With forgetting, bins are dropped and split, so only totals tell."""
    for row in range(len(steps)):
        step = steps[row]
        for field in range(len(table.fields)):
            if math.isnan(values[row, field]):
                continue
            table.totals[field, step.label] += step.gain
            left = table.totals[field, step.label]
            if step.unit == 1.0:
                found, left = _find(table, field, _ordered(values[row, field])), step.gain
                if found != NONE:
                    table.counts[field, found, step.label] += step.gain
                    left = table.counts[field, found, step.label]
            lacks[field, step.label] |= left < 1e-3 * step.gain - 1e-8


@inlined
def _find(table: _Table, field: int, key: int) -> int:
    spec, starts = table.fields[field], table.starts[field]
    low, size = 0, spec.bins
    while size > 16:
        half = size >> 1
        low += half * (starts[np.uint64(low + half)] <= key)
        size -= half
    for i in range(low + 1, low + size):  # among a few, counting has no branch to mispredict
        low += starts[np.uint64(i)] <= key
    inside = size and (spec.fixed or starts[low] >> spec.shift == key >> spec.shift)
    return low if inside else NONE


@kernel
def _occupy(table: _Table, field: int, key: int) -> int:
    """The bin of `key`. If it is new and there is no room, all bins widen until there is."""
    spec, starts, counts = table.fields[field], table.starts[field], table.counts[field]
    found = _find(table, field, key)
    while found == NONE and spec.bins == MAX_BINS:
        _widen(table, field, spec.shift + 1)
        found = _find(table, field, key)
    if found != NONE:
        return found
    found = int(spec.bins)
    while found and starts[found - 1] > key:
        starts[found] = starts[found - 1]
        _move(counts, found - 1, found)
        found -= 1
    starts[found] = key >> spec.shift << spec.shift
    spec.bins += 1
    return found


@inlined
def _widen(table: _Table, field: int, shift: int) -> None:
    spec, starts, counts = table.fields[field], table.starts[field], table.counts[field]
    bins = 0
    for old in range(spec.bins):
        start = starts[old] >> shift << shift
        if not bins or starts[bins - 1] != start:
            starts[bins] = start
            bins += 1
        _move(counts, old, bins - 1)
    spec.bins, spec.shift = bins, shift


@kernel
def _fade(table: _Table, field: int, factor: float) -> None:
    spec, counts, before = table.fields[field], table.counts[field], table.fields[field].bins
    for c in range(counts.shape[1]):
        table.totals[field, c] *= factor
        for old in range(spec.bins):
            counts[old, c] *= factor
    _drop_lighter(table, field, FADED)
    dropped = spec.bins < before
    while dropped and spec.shift and spec.bins <= MAX_BINS // 4:
        _narrow(table, field)


@inlined
def _drop_lighter(table: _Table, field: int, least: float) -> None:
    spec, starts, counts = table.fields[field], table.starts[field], table.counts[field]
    bins = 0
    for old in range(spec.bins):
        if spec.fixed or sum(counts[old]) >= least:
            starts[bins] = starts[old]
            _move(counts, old, bins)
            bins += 1
        else:
            counts[old, :] = 0.0
    spec.bins, spec.shift = bins, spec.shift if bins else 0


@inlined
def _narrow(table: _Table, field: int) -> None:
    """Halve every bin and split its weight evenly. A half that gets no new values fades away."""
    spec, starts, counts = table.fields[field], table.starts[field], table.counts[field]
    spec.bins, spec.shift = 2 * spec.bins, spec.shift - 1
    for half in range(spec.bins - 1, -1, -1):
        starts[half] = starts[half // 2] + (half % 2 << spec.shift)
        for c in range(counts.shape[1]):
            counts[half, c] = counts[half // 2, c] / 2


@inlined
def _move(counts: Array, source: int, target: int) -> None:
    if source != target:
        for c in range(counts.shape[1]):
            counts[target, c] += counts[source, c]
            counts[source, c] = 0.0


@kernel
def _merge(table: _Table, other: _Table, fields: Array, classes: Array, scale: float) -> None:
    for theirs in range(len(fields)):
        field, spec = fields[theirs], other.fields[theirs]
        if spec.shift > table.fields[field].shift:
            _widen(table, field, spec.shift)
        for i in range(spec.bins):
            found = _occupy(table, field, other.starts[theirs, i])
            for c in range(len(classes)):
                table.counts[field, found, classes[c]] += other.counts[theirs, i, c] * scale
