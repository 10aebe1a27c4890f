"""Merging two adaptive scorers: their counts add up, and their weights are averaged.

A weight counts in proportion to the counts of its feature, its field or its whole scorer. So an
empty scorer changes nothing, and it does not matter how several merges are grouped.
"""

import numpy as np

from stream_nb.adaptive.constants import NEIGHBOURS
from stream_nb.adaptive.features import FeatureTable
from stream_nb.adaptive.state import CELL, State
from stream_nb.model.sparse_table import used_cells
from stream_nb.native.arrays import Array

_PARAMETER = ("weight", "squares")


def merge_state(ours: State, theirs: State, scale: float) -> None:
    """Add `theirs`, which is laid out as `ours` is. `scale` brings its counts to our time."""
    by_field, overall = _merge_cells(ours.cells, theirs.cells, scale)
    _average(ours.fields, theirs.fields, by_field, _PARAMETER)
    _average(ours.scaling, theirs.scaling, by_field, ("centre", "spread"))
    _average(ours.classes, theirs.classes, overall, _PARAMETER)
    _average(ours.coefficients, theirs.coefficients, overall, _PARAMETER)
    _average(ours.stream, theirs.stream, overall, ("mean_weight", "advantage"))
    _append_recent(ours, theirs)
    ours.classes["records"] += theirs.classes["records"]
    ours.fields["seen"] += theirs.fields["seen"]
    ours.scaling["seen"] += theirs.scaling["seen"]
    ours.stream["records"] += theirs.stream["records"]
    ours.stream["fields"], ours.stream["repeats"] = np.count_nonzero(ours.fields["seen"]), 0
    ours.stream["deficit"] = np.maximum(ours.stream["deficit"], theirs.stream["deficit"])


def merged_table(
    ours: FeatureTable, theirs: FeatureTable, wanted: Array, classes: Array, scale: float
) -> FeatureTable:
    """Ours, which has no spare room, with their `wanted` rows. `classes` numbers their columns."""
    keys, salts = np.hstack([ours.keys_and_salts, theirs.keys_and_salts[:, wanted]])
    keys, first, rows = np.unique(keys, return_index=True, return_inverse=True)
    size, width = ours.cells.shape
    cells, added = (np.zeros((len(keys), width), CELL) for _ in range(2))
    cells[rows[:size]] = ours.cells
    added[np.ix_(rows[size:], classes)] = used_cells(*theirs, len(classes))[wanted]
    _merge_cells(cells, added, scale)
    return FeatureTable.of(keys, salts[first], cells)


def _merge_cells(ours: Array, theirs: Array, scale: float) -> tuple[Array, Array]:
    """Returns their fraction of the counts in each row, and in all."""
    added = theirs["count"] * scale
    ours["count"] += added
    by_row = _fraction(added.sum(axis=1), ours["count"].sum(axis=1))
    _average(ours, theirs, by_row[:, None], _PARAMETER)
    return by_row, _fraction(added.sum(), ours["count"].sum())


def _fraction(part: Array, total: Array) -> Array:
    return part / np.where(total > 0, total, 1)


def _average(ours: Array, theirs: Array, fraction: Array, columns: tuple[str, ...]) -> None:
    for column in columns:
        ours[column] = (1 - fraction) * ours[column] + fraction * theirs[column]


def _append_recent(ours: State, theirs: State) -> None:
    """Keep each class's latest records, taking theirs to have come after ours."""
    for c, added in enumerate(theirs.cursors):
        latest = np.arange(added - min(added, NEIGHBOURS), added)
        old = c * NEIGHBOURS + latest % NEIGHBOURS
        new = c * NEIGHBOURS + (ours.cursors[c] + latest) % NEIGHBOURS
        ours.recent[:, new] = theirs.recent[:, old]
        ours.fingerprints[new] = theirs.fingerprints[old]
        ours.cursors[c] += added
