"""The scorer's own counts: adding a record's features to them, taking them back, and fading."""

from typing import Any

import numpy as np

from stream_nb.adaptive.features import (
    REPEAT,
    FeatureTable,
    add_feature,
    drop_marked,
    find_intervals,
    look_up,
)
from stream_nb.adaptive.neighbours import number_of
from stream_nb.adaptive.state import NUMBER, Scratch, State
from stream_nb.model.rows import Rows
from stream_nb.model.sparse_table import fade_counts, left_after
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined
from stream_nb.native.hash_table import remove


@inlined
def fade(state: State, table: FeatureTable, scratch: Scratch, factor: float) -> None:
    if factor != 1.0:
        fade_counts(table.vocabulary, table.cells["count"], state.cells["count"], factor)
        drop_marked(table)
        look_up(state.fields, table, scratch)  # the rows have moved


@inlined
def count(state: State, table: FeatureTable, scratch: Scratch, room: int, step: Any) -> None:
    """Add the record in `scratch` to its class. At most `room` of its features can be new."""
    features, max_size = scratch.features, table.vocabulary.head[0].size + room
    label, gain = np.uint64(step.label), step.gain
    state.classes[label].records += 1
    for f in range(len(state.fields)):
        field, value, distinct = state.fields[f], scratch.values[f], 0
        if value.first == value.last:
            continue
        if not field.seen:
            state.stream[0].fields += 1
        field.seen += 1
        for i in range(value.first, value.last):
            feature = features[np.uint64(i)]
            if feature.row == NONE and table.vocabulary.head[0].size < max_size:
                add_feature(table, features, i, field.salt)
            if feature.row >= 0:
                table.cells[np.uint64(feature.row), label].count += gain
            distinct += feature.row != REPEAT
        state.cells[f, label].count += gain * distinct


@inlined
def take_back(
    state: State, table: FeatureTable, scratch: Scratch, encoded: Array, rows: Rows, row: int
) -> None:
    """The reverse of `count`. A feature or a field that is left with nothing loses its weights."""
    step = rows.steps[row]
    state.classes[step.label].records = max(state.classes[step.label].records - 1, 0)
    for f in range(len(state.fields)):
        field, value, total = state.fields[f], scratch.values[f], state.cells[f, step.label]
        own, taken = scratch.features[value.first : value.last], 0
        if len(own) and field.kind == NUMBER:
            x = number_of(rows, row, f)
            find_intervals(table, own, field.salt, x, encoded[f].exponent, step)
        for feature in own:
            if feature.row >= 0:
                _take_back_feature(table, feature.row, step)
                taken += 1
        left = left_after(total.count, -step.gain * taken, step.unit)
        total.count = 0.0 if step.empties else left
        if len(own) and field.seen:
            field.seen -= 1
            if not field.seen:
                state.stream[0].fields -= 1
                field.weight = field.squares = 0.0
                _clear(state.cells[f])


@inlined
def _take_back_feature(table: FeatureTable, row: int, step: Any) -> None:
    cells = table.cells[row]
    left = left_after(cells[step.label].count, -step.gain, step.unit)
    cells[step.label].count = left
    if not left and not sum(cells["count"]):
        _clear(cells)
        remove(table.vocabulary, row)


@inlined
def _clear(cells: Array) -> None:
    for cell in cells:
        cell.count = cell.weight = cell.squares = 0.0
