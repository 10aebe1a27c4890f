"""The values of the waiting events and the predictions made for them, as arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_nb.learner.learner import Learner, Predictions
from stream_nb.model.rows import Rows
from stream_nb.native.arrays import NONE, Array, resized
from stream_nb.native.decorators import kernel
from stream_nb.records.batch import blank_rows, retyped, spans_of
from stream_nb.records.schema import Record, Schema

_SLACK = 1 << 24  # bytes that may lie unused before the store is tidied

# Each column's empty form, and the value that stands for a missing one.
_COLUMNS: dict[str, tuple[Array, float]] = {
    "serial": (np.zeros(0, np.int64), 0),
    "weight": (np.zeros(0), 1.0),
    "time": (np.zeros(0), np.nan),
    "sample": (np.zeros(0, np.int64), 0),
    "numbers": (np.zeros((0, 0)), np.nan),
    "binned": (np.zeros((0, 0)), np.nan),
    "cells": (np.zeros((0, 0, 2), np.int64), 0),
    "probabilities": (np.zeros((0, 0)), 0.0),
    "choice": (np.zeros(0, np.int32), NONE),
    "previous": (np.zeros(0, np.int32), NONE),  # the latest label then: a baseline's guess
    "known": (np.zeros(0, np.int32), NONE),  # NONE if no prediction was made
}
_GROUPS = ("numbers", "binned", "cells")


class EventStore:
    """Rows are added at the end, numbered in order. Those no longer needed go in bulk."""

    def __init__(self) -> None:
        self._columns = {name: empty for name, (empty, _) in _COLUMNS.items()}
        self._data = np.zeros(0, np.uint8)
        self._size = self._filled = self._next = 0
        self._untidy_at = _SLACK

    @property
    def is_untidy(self) -> bool:
        return self._bytes() > self._untidy_at

    def add(self, rows: Rows) -> range:
        """Returns their serial numbers."""
        count = len(rows.steps)
        serials, place = (
            range(self._next, self._next + count),
            slice(self._size, self._size + count),
        )
        cells, data = _packed(rows.cells[:count], rows.data)
        given = {
            "serial": np.arange(serials.start, serials.stop),
            "weight": rows.steps["weight"],
            "time": rows.steps["time"],
            "sample": rows.steps["sample"],
            "numbers": rows.numbers[:count],
            "binned": rows.binned[:count],
            "cells": cells + self._filled,
        }
        for name, (_, missing) in _COLUMNS.items():
            width = given[name].shape[1] if name in _GROUPS else 0
            self._room(name, place.stop, width)[place] = given.get(name, missing)
        filled = self._filled + len(data)
        if filled > len(self._data):
            self._data = resized(self._data, 2 * filled)
        self._data[self._filled : filled] = data
        self._size, self._filled, self._next = place.stop, filled, serials.stop
        return serials

    def rows(self, serials: Array, schema: Schema) -> Rows:
        at, steps = self._find(serials), blank_rows(len(serials), schema).steps
        for name in ("weight", "time", "sample"):
            steps[name] = self._columns[name][at]
        widths = zip(_GROUPS, map(len, schema.groups), strict=True)
        numbers, binned, cells = (self._room(name, 0, width)[at] for name, width in widths)
        return Rows(steps, numbers, binned, cells, _read_only(self._data))

    def retype(self, old: Schema, new: Schema, kept: Mapping[int, Record]) -> None:
        """Follow a change of kinds. `kept` has the sampled records, by number."""
        rows = retyped(self.rows(self._columns["serial"][: self._size], old), old, new, kept)
        columns = {name: column[: self._size] for name, column in self._columns.items()}
        cells, self._data = _packed(rows.cells, rows.data)
        self._columns = columns | {"numbers": rows.numbers, "binned": rows.binned, "cells": cells}
        self._filled = len(self._data)

    def remember(self, serials: Array, outcome: Predictions, previous: Array) -> None:
        at, classes = self._find(serials), outcome.probabilities.shape[1]
        self._room("probabilities", 0, classes)[at] = outcome.probabilities
        self._columns["choice"][at], self._columns["known"][at] = outcome.choices, outcome.known
        self._columns["previous"][at] = previous

    def recall(self, serials: Array, truth: Array, classes: int) -> tuple[Predictions, Array]:
        """The predictions that were made for these events, with their labels, and `previous`."""
        at = self._find(serials)
        made = self._columns["known"][at] != NONE
        at, labelled = at[made], np.ones(made.sum(), np.bool_)
        probabilities = self._room("probabilities", 0, classes)[at]
        known, choices = self._columns["known"][at], self._columns["choice"][at]
        outcome = Predictions(0, probabilities, known, choices, labelled, truth[made], None)
        return outcome, self._columns["previous"][at]

    def keep_only(self, serials: Array) -> None:
        at = self._find(serials)
        columns = {name: column[at] for name, column in self._columns.items()}
        columns["cells"], self._data = _packed(columns["cells"], self._data)
        self._columns, self._size, self._filled = columns, len(at), len(self._data)
        self._untidy_at = 2 * self._bytes() + _SLACK

    def state(self, learner: Learner) -> dict[str, Any]:
        columns = {name: column[: self._size] for name, column in self._columns.items()}
        rest = {"data": self._data[: self._filled], "next": self._next, "names": _names(learner)}
        return {"columns": columns} | rest

    def restore(self, state: dict[str, Any], learner: Learner) -> None:
        """Fields and classes go by name, since a reset or a rollback may have renumbered them."""
        columns, then, now = state["columns"], state["names"], _names(learner)
        columns.setdefault("sample", np.zeros_like(columns["serial"]))  # format 1 has none
        for name in now:
            numbers = {item: number for number, item in enumerate(now[name])}
            moves = np.array([*(numbers.get(item, NONE) for item in then[name]), NONE], np.int32)
            old, new = columns[name], _blank(name, len(columns[name]), len(numbers))
            kept = np.flatnonzero(moves[: old.shape[1]] != NONE)
            new[:, moves[kept]] = old[:, kept]
            columns[name] = new
            if name == "probabilities":
                columns["choice"] = moves[columns["choice"]]
                columns["previous"] = moves[columns["previous"]]
                columns["known"] = np.minimum(columns["known"], len(numbers))
        self._columns, self._data, self._next = columns, state["data"], state["next"]
        self._size, self._filled = len(columns["serial"]), len(self._data)

    def _find(self, serials: Array) -> Array:
        return self._columns["serial"][: self._size].searchsorted(serials)

    def _room(self, name: str, rows: int, width: int) -> Array:
        """A column, grown to so many rows and, if it has a width, to that."""
        old = self._columns[name]
        if rows > len(old) or (old.ndim > 1 and width > old.shape[1]):
            length = len(old) if rows <= len(old) else rows * 3 // 2
            new = _blank(name, length, max(width, *old.shape[1:2], 0))
            new[tuple(map(slice, old.shape))] = old
            self._columns[name] = new
        return self._columns[name]

    def _bytes(self) -> int:
        return self._filled + sum(column[: self._size].nbytes for column in self._columns.values())


def _blank(name: str, rows: int, width: int) -> Array:
    empty, missing = _COLUMNS[name]
    return np.full((rows, width, 2)[: empty.ndim], missing, empty.dtype)


def _names(learner: Learner) -> dict[str, list[str]]:
    schema = learner.schema
    fields = [[f"{schema.fields[name].kind} {name}" for name in names] for names in schema.groups]
    return dict(zip(_GROUPS, fields, strict=True)) | {"probabilities": learner.classes.names}


def _read_only(data: Array) -> Array:
    view = data.view()
    view.flags.writeable = False
    return view


def _packed(cells: Array, data: Array) -> tuple[Array, Array]:
    """The cells, laid end to end in data of their own."""
    spans = np.ascontiguousarray(cells).reshape(-1, 2)
    lengths = spans[:, 1] - spans[:, 0]
    packed = np.empty(lengths.sum(), np.uint8)
    if len(packed):
        _gather(spans, _read_only(data), packed)
    return spans_of(lengths).reshape(cells.shape), packed


@kernel
def _gather(spans: Array, data: Array, packed: Array) -> None:
    filled = 0
    for cell in range(len(spans)):
        for position in range(spans[cell, 0], spans[cell, 1]):
            packed[filled] = data[position]
            filled += 1
