"""Cells of text that lie in the bytes they came in, and the loops that look at a column of them.

A cell is UTF-8 with no quoting. A list of strings is written as `model.terms` writes ready tokens.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_nb.model.terms import MARK
from stream_nb.native import hash_table as words
from stream_nb.native.arrays import Array
from stream_nb.native.byte_ops import copy_run, word_at
from stream_nb.native.decorators import inlined, kernel
from stream_nb.native.hash_table import Vocabulary
from stream_nb.records import values
from stream_nb.records.batch import Distinct, spans_of

if TYPE_CHECKING:
    import polars as pl

SPAN = np.dtype([("start", "u4"), ("end", "u4")])  # both are 0 for a null, but not for ""
ROW = np.dtype([("first", "u4"), ("width", "u4")])  # its spans. The columns past them are null
NO_COLUMN = 1 << 32
MAX_BYTES = (1 << 32) - 1
SEPARATOR = 0x1F  # between joined cells. The scanners leave it in none

_SHORT = 7  # bytes that a word holds beside their number
_FEW_VALUES = 256


def short_words(texts: Iterable[str]) -> Array:
    """These texts as `short_word` gives them."""
    return np.array([int.from_bytes(text.encode() + b"\1", "little") for text in sorted(texts)])


_MISSING = short_words(values.MISSING)


class Cells(NamedTuple):
    """Rows of cells."""

    data: Array  # read-only
    spans: Array
    rows: Array

    def of_rows(self, rows: slice | Array) -> "Cells":
        return self._replace(rows=self.rows[rows])


def without_rows(cells: Cells, dropped: Array) -> Cells:
    """With nulls in these rows, whose bytes may not be UTF-8."""
    if not dropped.any():
        return cells
    rows = cells.rows.copy()
    rows["width"][dropped] = 0
    return cells._replace(rows=rows)


class Column(NamedTuple):
    """One cell of each row."""

    cells: Cells
    number: int

    @classmethod
    def of(cls, data: bytes, spans: Array) -> "Column":
        rows = np.ones((len(spans), 2), np.uint32)
        rows[:, 0] = np.arange(len(spans))
        starts_and_ends = spans.astype(np.uint32).view(SPAN)[:, 0]
        return cls(Cells(np.frombuffer(data, np.uint8), starts_and_ends, rows.view(ROW)[:, 0]), 0)

    @classmethod
    def of_series(cls, texts: "pl.Series") -> "Column":
        """From strings of at most `MAX_BYTES` in all."""
        import polars as pl

        lengths = texts.str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
        return cls.of(texts.str.join("").cast(pl.Binary).item(), spans_of(lengths))

    def of_rows(self, rows: slice | Array) -> "Column":
        return Column(self.cells.of_rows(rows), self.number)

    def spans(self) -> Array:
        spans = np.empty((len(self.cells.rows), 2), np.int64)
        _spans(self, spans)
        return spans

    def present(self) -> Array:
        """Which cells are neither missing nor an empty list."""
        present = np.empty(len(self.cells.rows), np.bool_)
        _present(self, present)
        return present

    def may_have_padding(self) -> Array:
        """Which cells have a byte at either end that is not printable ASCII. A list has one."""
        padded = np.empty(len(self.cells.rows), np.bool_)
        _may_have_padding(self, padded)
        return padded

    def distinct(self) -> Distinct:
        """The bytes of the cells, in the order first seen."""
        positions = np.empty(len(self.cells.rows), np.int64)
        vocabulary = Vocabulary.empty(_FEW_VALUES, 16 * _FEW_VALUES)
        if not _intern(self, vocabulary, positions):
            vocabulary = Vocabulary.empty(len(positions), int(np.diff(self.spans()).sum()))
            _intern(self, vocabulary, positions)
        entries, heap = vocabulary.used
        starts, data = entries["start"].tolist(), heap.tobytes()
        return Distinct(list(map(data.__getitem__, map(slice, starts, starts[1:]))), positions)

    def texts(self) -> list[str]:
        """The cells of a scanner. The marks in a list come as surrogate escapes."""
        return self._joined().decode(errors="surrogateescape").split(chr(SEPARATOR))[:-1]

    def series(self) -> "pl.Series":
        """As `texts`, but a list is garbled."""
        import polars as pl

        joined = pl.Series("cells", [self._joined().decode(errors="replace")])
        return joined.str.split(chr(SEPARATOR)).explode(empty_as_null=False).head(-1)

    def _joined(self) -> bytes:
        joined = np.empty(len(self.cells.data) + len(self.cells.rows) + 8, np.uint8)
        return joined[: _join(self, joined)].tobytes()


@inlined
def span_of(cells: Cells, row: int, column: int) -> tuple[int, int]:
    place = cells.rows[np.uint64(row)]
    if column >= place.width:
        return 0, 0
    span = cells.spans[np.uint64(place.first + column)]
    return np.int64(span.start), np.int64(span.end)  # type: ignore[return-value]


@inlined
def short_word(data: Array, start: int, end: int) -> int:
    """A few bytes as one number, with a 1 after them. 0 if they are too many."""
    if not 0 < end - start <= _SHORT:
        return 1 if start == end else 0
    return np.int64(word_at(data, start, end - start)) | 1 << 8 * (end - start)  # type: ignore[return-value]


@inlined
def is_among(word: int, others: Array) -> bool:
    found = False
    for other in others:
        found |= word == other
    return found


@inlined
def is_missing(data: Array, start: int, end: int) -> bool:
    return is_among(short_word(data, start, end), _MISSING)


@kernel
def _spans(column: Column, spans: Array) -> None:
    for row in range(len(spans)):
        spans[row, 0], spans[row, 1] = span_of(column.cells, row, column.number)


@kernel
def _present(column: Column, present: Array) -> None:
    data = column.cells.data
    for row in range(len(present)):
        start, end = span_of(column.cells, row, column.number)
        is_empty_list = end - start == 1 and data[start] == MARK
        present[row] = not (is_empty_list or is_missing(data, start, end))


@kernel
def _may_have_padding(column: Column, padded: Array) -> None:
    data = column.cells.data
    for row in range(len(padded)):
        start, end = span_of(column.cells, row, column.number)
        padded[row] = start < end and not (
            _is_printable(data[start]) & _is_printable(data[end - 1])
        )


@inlined
def _is_printable(byte: int) -> bool:
    return 0x20 < byte < 0x7F


@kernel
def _intern(column: Column, vocabulary: Vocabulary, positions: Array) -> bool:
    """Whether there was room for all the values."""
    for row in range(len(positions)):
        start, end = span_of(column.cells, row, column.number)
        if not words.has_room(vocabulary, 1, end - start):
            return False
        positions[row] = words.intern(vocabulary, 0, column.cells.data, start, end, end)
    return True


@kernel
def _join(column: Column, joined: Array) -> int:
    size = 0
    for row in range(len(column.cells.rows)):
        start, end = span_of(column.cells, row, column.number)
        size = copy_run(column.cells.data, start, end, joined, size) + 1
        joined[size - 1] = SEPARATOR
    return size
