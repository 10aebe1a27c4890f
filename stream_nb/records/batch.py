"""Typed records, ready for the model."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from stream_nb.errors import MisfitError, RecordError
from stream_nb.model.model import BINNED, COUNTED, NUMBERS
from stream_nb.model.rows import STEP, Rows
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import kernel
from stream_nb.records.limits import MAX_NUMBER
from stream_nb.records.schema import Record, Schema, Typed


class Distinct(NamedTuple):
    """A column, as its distinct values and each row's position among them."""

    values: list[Any]
    positions: Array

    @classmethod
    def of(cls, items: list[Any]) -> "Distinct":
        """From hashable values of one type, in the order first seen. None comes last."""
        seen = [*(item for item in dict.fromkeys(items) if item is not None), None]
        position = dict(zip(seen, count())).__getitem__
        return cls(seen, np.fromiter(map(position, items), np.int64, len(items)))

    def converted(self, convert: Callable[[Any], Any]) -> tuple[list[Any], Array]:
        """Each distinct value converted, or None if it is refused; and which of them were."""
        results, refused = [], np.zeros(len(self.values), np.bool_)
        for i, value in enumerate(self.values):
            try:
                results.append(convert(value))
            except RecordError:
                results.append(None)
                refused[i] = True
        return results, refused


class TypedRows(NamedTuple):
    """The records `start` to `stop` of a table. Only the accepted ones have a row."""

    schema: Schema
    rows: Rows  # a step's label is a position in `labels`, not yet a class
    labels: list[Any]
    accepted: Array  # each row's position in the table
    rejected: list[tuple[int, RecordError]]
    start: int
    stop: int
    misfits: Sequence[tuple[int, RecordError]] = ()  # values that an accepted row goes without

    @property
    def faults(self) -> list[tuple[int, RecordError]]:
        """The refusals and the misfits in order, as they are kept for the user."""
        misfits = [
            (row, MisfitError(f"{error}; the record was used without this value", error.field))
            for row, error in self.misfits
        ]
        return sorted([*self.rejected, *misfits], key=lambda fault: fault[0])

    def typed(self, row: int) -> Typed:
        """One row's values."""
        _, numbers, binned, spans, data = self.rows
        cells = [data[start:end].tobytes() for start, end in spans[row].tolist()]
        return Typed(numbers[row].tolist(), binned[row].tolist(), cells)


class Buffer:
    """Bytes that grow at their end."""

    def __init__(self) -> None:
        self.room, self.size = np.empty(0, np.uint8), 0

    def reserve(self, more: int) -> None:
        if self.size + more > len(self.room):
            old, self.room = self.room, np.empty(2 * self.size + more, np.uint8)
            self.room[: self.size] = old[: self.size]

    def add(self, data: bytes) -> int:
        """Returns where they begin."""
        self.reserve(len(data))
        start, self.size = self.size, self.size + len(data)
        self.room[start : self.size] = np.frombuffer(data, np.uint8)
        return start

    def finish(self) -> Array:
        """The bytes, read-only, and with the spare room given back."""
        self.room.resize(self.size, refcheck=False)
        self.room.flags.writeable = False
        return self.room


def blank_steps(size: int) -> Array:
    """Steps that neither score nor learn."""
    step = np.zeros(1, STEP)
    step["label"], step["slot"], step["weight"], step["time"] = NONE, NONE, 1.0, np.nan
    return step.repeat(size)


def blank_rows(size: int, schema: Schema) -> Rows:
    """Rows with every value missing, which are neither scored nor learned."""
    numbers = np.full((size, len(schema.groups[NUMBERS])), np.nan)
    binned = np.full((size, len(schema.groups[BINNED])), np.nan)
    cells = np.zeros((size, len(schema.groups[COUNTED]), 2), np.int64)
    return Rows(blank_steps(size), numbers, binned, cells, np.frombuffer(b"", np.uint8))


@kernel
def any_too_large(numbers: Array) -> bool:
    found = 0
    for i in range(len(numbers)):
        found += abs(numbers[i]) > MAX_NUMBER
    return found > 0


def spans_of(lengths: Array, offset: int = 0) -> Array:
    """Where cells of these lengths start and end, when they are laid end to end from `offset`."""
    spans = np.empty((len(lengths), 2), np.int64)
    spans[:, 1] = lengths.cumsum() + offset
    spans[:, 0] = spans[:, 1] - lengths
    return spans


def pack(cells: Sequence[bytes], offset: int = 0) -> tuple[Array, bytes]:
    """The spans of these cells, and their bytes laid end to end."""
    return spans_of(np.fromiter(map(len, cells), np.int64, len(cells)), offset), b"".join(cells)


def with_records(rows: Rows, where: Array, records: Sequence[Typed]) -> Rows:
    """Write records into these rows. Where a record's values end early, the rest are missing."""
    if not records:
        return rows
    numbers, binned, cells, _, weights, times, *_ = zip(*records, strict=True)
    rows.steps["weight"][where], rows.steps["time"][where] = weights, times
    for target, lists in ((rows.numbers, numbers), (rows.binned, binned)):
        target[where] = _padded(lists, target.shape[1], np.nan)
    width = rows.cells.shape[1]
    spans, data = pack(list(chain.from_iterable(_padded(cells, width, b""))), len(rows.data))
    rows.cells[where] = spans.reshape(len(records), width, 2)
    return rows._replace(data=np.frombuffer(rows.data.tobytes() + data, np.uint8))


def retyped(rows: Rows, old: Schema, new: Schema, kept: Mapping[int, Record]) -> Rows:
    """Rows of `old` as `new` would have typed them. `kept` has the sampled records, by number."""
    size, carried = len(rows.steps), new.carried_from(old)
    result = blank_rows(size, new)._replace(steps=rows.steps, data=rows.data)
    if new.revises(old):
        numbers = rows.steps["sample"].tolist()
        where = [row for row, number in enumerate(numbers) if number in kept]
        records = [new.read(kept[numbers[row]]) for row in where]
        result = with_records(result._replace(steps=rows.steps.copy()), np.array(where), records)
    for target, source, columns in zip(result[1:4], rows[1:4], carried, strict=True):
        target[:, : len(columns)] = source[:size, columns]
    return result._replace(steps=rows.steps)


def _padded(lists: Sequence[list[Any]], width: int, missing: Any) -> list[list[Any]]:
    return [row if len(row) == width else row + [missing] * (width - len(row)) for row in lists]
