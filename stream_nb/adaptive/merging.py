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

Scales = tuple[float, float]  # what brings our counts, and theirs, to the same time

_PARAMETER = ("weight", "squares")


def merge_state(ours: State, theirs: State, scales: Scales) -> None:
    """Add `theirs`, which is laid out as `ours` is."""
    by_field, overall = _merge_cells(ours.cells, theirs.cells, scales)
    _average(ours.fields, theirs.fields, by_field, (*_PARAMETER, "centre", "spread"))
    _average(ours.classes, theirs.classes, overall, _PARAMETER)
    _average(ours.coefficients, theirs.coefficients, overall, _PARAMETER)
    _average(ours.stream, theirs.stream, overall, ("mean_weight", "advantage"))
    _append_recent(ours, theirs)
    ours.classes["records"] += theirs.classes["records"]
    ours.fields["seen"] += theirs.fields["seen"]
    ours.stream["records"] += theirs.stream["records"]
    ours.stream["fields"], ours.stream["repeats"] = np.count_nonzero(ours.fields["seen"]), 0
    ours.stream["deficit"] = np.maximum(ours.stream["deficit"], theirs.stream["deficit"])


def merged_table(
    ours: FeatureTable, theirs: FeatureTable, state: State, classes: Array, scales: Scales
) -> FeatureTable:
    """The features of both, in the fields of `state`. Their classes have these numbers there."""
    wanted = np.isin(theirs.keys_and_salts[1], state.fields["salt"])
    keys, salts = np.hstack([ours.keys_and_salts, theirs.keys_and_salts[:, wanted]])
    keys, first, rows = np.unique(keys, return_index=True, return_inverse=True)
    size, width = ours.vocabulary.size, len(state.classes)
    cells, added = (np.zeros((len(keys), width), CELL) for _ in range(2))
    cells[rows[:size]] = used_cells(*ours, width)
    added[np.ix_(rows[size:], classes)] = used_cells(*theirs, len(classes))[wanted]
    _merge_cells(cells, added, scales)
    return FeatureTable.of(keys, salts[first], cells)


def _merge_cells(ours: Array, theirs: Array, scales: Scales) -> tuple[Array, Array]:
    """Returns their fraction of the counts in each row, and in all."""
    added = theirs["count"] * scales[1]
    ours["count"] = total = ours["count"] * scales[0] + added
    by_row = _fraction(added.sum(axis=1), total.sum(axis=1))
    _average(ours, theirs, by_row[:, None], _PARAMETER)
    return by_row, _fraction(added.sum(), total.sum())


def _fraction(part: Array, total: Array) -> Array:
    return part / np.where(total > 0, total, 1)


def _average(ours: Array, theirs: Array, fraction: Array, columns: tuple[str, ...]) -> None:
    for column in columns:
        ours[column] = (1 - fraction) * ours[column] + fraction * theirs[column]


def _append_recent(ours: State, theirs: State) -> None:
    """Keep each class's latest records, taking theirs to have come after ours."""
    for c, added in enumerate(theirs.classes["records"]):
        latest = np.arange(added - min(added, NEIGHBOURS), added)
        positions = (ours.classes["records"][c] + latest) % NEIGHBOURS
        ours.recent[c][:, positions] = theirs.recent[c][:, latest % NEIGHBOURS]
