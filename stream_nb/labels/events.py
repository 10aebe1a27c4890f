"""Events in memory: their values, their labels, and the predictions that were made for them."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.labels.segments import Block, taken
from stream_nb.model.rows import STEP, Rows
from stream_nb.native.arrays import NONE, Array, concatenated, resized
from stream_nb.native.byte_ops import copy_run
from stream_nb.native.decorators import kernel
from stream_nb.records.schema import Schema

# An event came without a label and has none yet, has got one since, or came with one. No label
# can find a closed one: it has no id. Nor can it find one that was forgotten.
WAITING, JOINED, COMPLETE, CLOSED, FORGOTTEN = range(5)

# What a later label changes. A label is its position in the joiner's list, or NONE.
_CHANGING = [
    ("time", "f8"),  # seconds, or NaN
    ("number", "f8"),  # its place among the records that were learned: its time, in records
    ("scored_at", "i8"),  # its place among those that the metrics have, or NONE
    ("scored_as", "i4"),  # the label that they have for it
    ("label", "i4"),  # the label that the model has for it
    ("outcome", "i1"),  # of the step that learned it
    ("status", "i1"),
    ("predicted", "i1"),  # whether there is a prediction to score
]
CHANGE = np.dtype([("key", "i8"), ("serial", "i8"), *_CHANGING], align=True)
EVENT = np.dtype(
    [
        ("serial", "i8"),  # events are numbered as they come
        ("key", "i8"),  # the hash of its id, or 0
        ("arrived", "f8"),  # by the joiner's clock
        ("weight", "f8"),
        ("sample", "i8"),
        ("previous", "i4"),  # the latest label when it came, which is a baseline's guess
        *_CHANGING,
    ],
    align=True,
)
CHANGING = [name for name, _ in _CHANGING]


class Prediction(NamedTuple):
    """One model's, for each event."""

    probabilities: Array  # (event, class)
    choices: Array


class Layout(NamedTuple):
    """What the columns of events stand for. Fields and classes go by name, since numbers change."""

    numbers: list[str]
    binned: list[str]
    cells: list[str]
    classes: list[str]
    models: int  # whose predictions are kept

    @classmethod
    def of(
        cls, schema: Schema, classes: Sequence[str], models: int, without: Collection[str] = ()
    ) -> "Layout":
        numbers, binned, cells = (
            [f"{schema.fields[name].kind} {name}" for name in names if name not in without]
            for names in schema.groups
        )
        return cls(numbers, binned, cells, list(classes), models)

    @property
    def fields(self) -> list[str]:
        return [*self.numbers, *self.binned, *self.cells]


class Events(NamedTuple):
    """Some events, in one layout."""

    states: Array
    numbers: Array
    binned: Array
    cells: Array
    data: Array
    predictions: list[Prediction]

    @classmethod
    def of(cls, states: Array, rows: Rows, layout: Layout) -> "Events":
        """With no predictions yet."""
        size = len(states)
        shape = size, len(layout.classes)
        predictions = [
            Prediction(np.zeros(shape), np.full(size, NONE, np.int32)) for _ in range(layout.models)
        ]
        cells, data = _packed(rows.cells[:size], rows.data)
        return cls(states, rows.numbers[:size], rows.binned[:size], cells, data, predictions)

    @classmethod
    def read(cls, block: Block, rows: Array | slice, layout: Layout) -> "Events":
        """Some rows of a segment. A field that it does not have is missing in them."""
        states = taken(block.columns, rows, EVENT)

        def column(name: str, of: str, missing: float) -> Array:
            wanted = getattr(layout, of)
            if name not in block.columns:
                return np.full((len(states), len(wanted)), missing)
            values = block.columns[name]
            values = values[rows] if isinstance(rows, slice) else values.take(rows, axis=0)
            if (stored := block.names[of][: values.shape[1]]) == wanted:
                return values
            result, places = np.full((len(states), len(wanted)), missing), _places(stored, wanted)
            result[:, places[:-1][places[:-1] != NONE]] = values[:, places[:-1] != NONE]
            return result

        cells = np.stack([column("starts", "cells", 0), column("ends", "cells", 0)], axis=2)
        classes, predictions = _places(block.names["classes"], layout.classes), []
        for model in range(layout.models):
            choices = block.columns.get(f"choices{model}")
            choices = np.full(len(states), NONE) if choices is None else choices[rows]
            probabilities = column(f"probabilities{model}", "classes", 0.0)
            predictions.append(Prediction(probabilities, classes[choices]))
        numbers, binned = column("numbers", "numbers", np.nan), column("binned", "binned", np.nan)
        return cls(states, numbers, binned, *_packed(cells, block.data), predictions)

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        starts = np.cumsum([0, *(len(part.data) for part in parts)])
        moved = [p._replace(cells=p.cells + at) for p, at in zip(parts, starts, strict=False)]
        *arrays, predictions = zip(*moved, strict=True)
        states, numbers, binned, cells, data = map(concatenated, arrays)
        data.flags.writeable = False
        by_model = [zip(*each, strict=True) for each in zip(*predictions, strict=True)]
        joined = [Prediction(*map(np.concatenate, each)) for each in by_model]
        return cls(states, numbers, binned, cells, data, joined)

    def take(self, rows: Array) -> "Events":
        states, numbers, binned, cells = (_rows_of(array, rows) for array in self[:4])
        predictions = [Prediction(*(_rows_of(a, rows) for a in each)) for each in self.predictions]
        return Events(states, numbers, binned, *_packed(cells, self.data), predictions)

    def blanked(self, which: Array) -> "Events":
        """A copy in which these events have nothing but their place."""
        events = self.take(rows := np.arange(len(which)))
        states, arrived = events.states, np.append(-np.inf, self.states["arrived"])
        states[which] = 0
        states["serial"], states["time"][which] = self.states["serial"], np.nan
        states["arrived"] = arrived[np.maximum.accumulate((rows + 1) * ~which)]  # still in order
        states["status"][which] = FORGOTTEN
        for name in ("label", "previous", "scored_at", "scored_as"):
            states[name][which] = NONE
        events.numbers[which] = events.binned[which] = np.nan
        events.cells[which] = 0
        for probabilities, choices in events.predictions:
            probabilities[which], choices[which] = 0.0, NONE
        return events.take(rows)

    def rows(self, which: Array | slice) -> Rows:
        """For the model. The steps are neither scored nor learned."""
        steps = np.zeros(len(weights := self.states["weight"][which]), STEP)
        steps["label"], steps["slot"], steps["weight"] = NONE, NONE, weights
        steps["sample"], steps["time"] = self.states["sample"][which], self.states["time"][which]
        numbers, binned, cells = (_rows_of(array, which) for array in self[1:4])
        return Rows(steps, numbers, binned, cells, self.data)

    def block(self, layout: Layout) -> Block:
        columns = {name: self.states[name].copy() for name in EVENT.names or ()}
        columns |= {"numbers": self.numbers, "binned": self.binned}
        starts, ends = (self.cells[:, :, side].astype(np.int32) for side in range(2))
        columns |= {"starts": starts, "ends": ends}
        for model, (probabilities, choices) in enumerate(self.predictions):
            widened = resized(probabilities, len(choices), len(layout.classes))
            columns |= {f"probabilities{model}": widened, f"choices{model}": choices}
        names = {name: getattr(layout, name) for name in Layout._fields[:4]}
        return Block(columns, names, self.data)


def _places(stored: Sequence[str], wanted: Sequence[str]) -> Array:
    """Where each stored name is among those wanted, or NONE; and a last NONE."""
    place: Mapping[str, int] = {name: i for i, name in enumerate(wanted)}
    return np.array([*(place.get(name, NONE) for name in stored), NONE], np.int32)


def _rows_of(array: Array, rows: Array | slice) -> Array:
    """Always a copy, which loops can take for their usual type."""
    return array[rows].copy() if isinstance(rows, slice) else array.take(rows, axis=0)


def _packed(cells: Array, data: Array) -> tuple[Array, Array]:
    """The cells, laid end to end in data of their own."""
    cells, source = cells.astype(np.int64, order="C"), data.view()
    size = int(cells[:, :, 1].sum() - cells[:, :, 0].sum())
    packed, source.flags.writeable = np.empty(size + 8, np.uint8), False
    if cells.size:
        _gather(cells.reshape(-1, 2), source, packed)
    packed.flags.writeable = False
    return cells, packed[:size]


@kernel
def _gather(spans: Array, data: Array, packed: Array) -> None:
    filled = 0
    for span in spans:
        start, filled = filled, copy_run(data, span[0], span[1], packed, filled)
        span[0], span[1] = start, filled
