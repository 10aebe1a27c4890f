"""Rewrites cells by their field's settings: prose into n-grams, a missing value into a category.

The loops are given the rewritten rows, so they know nothing of these settings.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_nb.model.rows import Rows
from stream_nb.model.terms import GAP, MARK, ONCE, category_cell, character_roles, read_token
from stream_nb.native.arrays import Array
from stream_nb.native.byte_ops import copy_run
from stream_nb.native.decorators import inlined, kernel
from stream_nb.settings import Field

MAX_TEXT = 1 << 18  # bytes of a text that n-grams are taken from, since each gives several

_FIELD = np.dtype(
    [
        ("min_chars", "i8"),
        ("max_chars", "i8"),  # 0 if it has no such n-grams
        ("min_words", "i8"),
        ("max_words", "i8"),
        ("count_missing", "i8"),
        ("growth", "i8"),  # the most bytes that one byte of its text can become
    ]
)
_MISSING = np.frombuffer(category_cell("?", "(missing)"), np.uint8)
_SPARE = 24  # bytes of a cell: for `_MISSING`, or for padding and what `copy_run` overwrites
_BUFFER = 1 << 18  # bytes of cells at a time, which then stay in the processor's cache
_SPACE = ord(" ")


class _Line(NamedTuple):
    """One text with single spaces, and the units that its n-grams are made of."""

    text: Array
    units: Array  # (character or token, start and end in `text`)


class Expansion:
    """Rewrites the cells of a list of counted fields into their derived terms."""

    def __init__(self, fields: list[Field]) -> None:
        self._needed = any(f.chars or f.words or f.count_missing for f in fields)
        if self._needed:
            self._fields = np.array(list(map(_spec, fields)), _FIELD)
            self._roles = character_roles()
            size = MAX_TEXT + _SPARE
            self._line = _Line(np.empty(size, np.uint8), np.empty((size, 2), np.int64))
            self._buffer = np.empty(_BUFFER, np.uint8)

    def parts(self, rows: Rows) -> Iterable[Rows]:
        """The rewritten rows, a few at a time. Each part is valid until the next."""
        return self._rewritten(rows) if self._needed else (rows,)

    def _rewritten(self, rows: Rows) -> Iterator[Rows]:
        start, size = 0, len(rows.steps)
        rewritten = rows._replace(cells=rows.cells[:size].copy())
        while start < size:
            stop, needed = _rewrite(
                self._fields, self._roles, self._line, rewritten.cells, rows.data, start,
                self._buffer,
            )  # fmt: skip
            if stop == start:
                self._buffer = np.empty(needed, np.uint8)
                continue
            data = np.frombuffer(self._buffer.data.toreadonly(), np.uint8)
            yield rewritten._replace(data=data).part(start, stop)
            start = stop


def _spec(field: Field) -> tuple[int, ...]:
    ranges = [sizes or (1, 0) for sizes in (field.chars, field.words)]
    # A byte lies in n runs of size n, and ends at most one.
    growth = sum(n + 1 for low, high in ranges for n in range(low, high + 1))
    return *ranges[0], *ranges[1], field.count_missing, growth


@kernel
def _rewrite(
    fields: Array, roles: Array, line: _Line, cells: Array, data: Array, first: int, out: Array
) -> tuple[int, int]:
    """Move the rows from `first` on to `out`. Returns the first that may not fit, and its size."""
    n = 0
    for row in range(first, len(cells)):
        needed = 0
        for f in range(len(fields)):
            size = cells[row, f, 1] - cells[row, f, 0] + _SPARE
            needed += size + min(size, len(line.text)) * fields[f].growth
        if n + needed > len(out):
            return row, needed
        for f in range(len(fields)):
            start, stop = cells[row, f, 0], cells[row, f, 1]
            cells[row, f, 0] = n
            cells[row, f, 1] = n = _rewrite_cell(fields[f], roles, line, data, start, stop, out, n)
    return len(cells), 0


@inlined
def _rewrite_cell(
    field: Any, roles: Array, line: _Line, data: Array, start: int, stop: int, out: Array, n: int
) -> int:
    if start == stop:
        return copy_run(_MISSING, 0, len(_MISSING), out, n) if field.count_missing else n
    if data[start] == MARK and field.count_missing:  # an explanation's way to leave the field out
        return n
    if data[start] == MARK or not field.growth:
        return copy_run(data, start, stop, out, n)
    if stop - start > MAX_TEXT:
        stop = start + MAX_TEXT
        while _continues_character(data[stop]):
            stop -= 1
    out[n], n = MARK, n + 1
    if field.max_words:
        units = _read_tokens(data, start, stop, roles, line)
        n = _write_ngrams(line, units, field.min_words, field.max_words, out, n)
    if field.max_chars:
        units = _read_characters(data, start, stop, line)
        n = _write_ngrams(line, units, field.min_chars, field.max_chars, out, n)
    return n


@inlined
def _read_tokens(data: Array, at: int, stop: int, roles: Array, line: _Line) -> int:
    """Fill `line` with tokens, and a space for each gap between them. Returns their number."""
    units = size = 0
    while at < stop:
        role, end = read_token(data, at, stop, roles)
        if role != GAP:
            line.units[units, 0] = size
            line.units[units, 1] = size = copy_run(data, at, end, line.text, size)
            units += 1
        elif size and line.text[size - 1] != _SPACE:
            line.text[size], size = _SPACE, size + 1
        at = end
    return units


@inlined
def _read_characters(data: Array, start: int, stop: int, line: _Line) -> int:
    """Fill `line` with characters, and return their number.

    A space is put at each end, so that a run shows where a word begins or ends.
    """
    units = size = 0
    for at in range(start - 1, stop + 1):
        byte = max(data[at], _SPACE) if start <= at < stop else _SPACE
        if byte == _SPACE and size and line.text[size - 1] == _SPACE:
            continue
        if not _continues_character(byte):
            line.units[units, 0], units = size, units + 1
        line.text[size], size = byte, size + 1
        line.units[units - 1, 1] = size
    return units


@inlined
def _write_ngrams(line: _Line, units: int, low: int, high: int, out: Array, n: int) -> int:
    for size in range(low, high + 1):
        for i in range(units - size + 1):
            start, end = line.units[np.uint64(i), 0], line.units[np.uint64(i + size - 1), 1]
            n = copy_run(line.text, start, end, out, n)
            out[np.uint64(n)], n = ONCE, n + 1
    return n


@inlined
def _continues_character(byte: int) -> bool:
    return byte & 0xC0 == 0x80
