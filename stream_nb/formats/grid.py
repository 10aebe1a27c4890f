"""The one form in which text becomes columns: cells with no quoting, padding or faults.

polars passes over short rows, stray quotes and unexpected keys in silence. So the scanners check
each record and copy its cells into a grid, where there is nothing to misread. Each cell follows a
unit separator, and each row ends in a record separator.

The numbers are read here, because one cell that is no number would fail polars' whole call.
"""

from collections.abc import Collection, Sequence
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_nb.formats.floats import read_float
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined, kernel
from stream_nb.records.values import MISSING_NUMBER

if TYPE_CHECKING:
    import polars as pl

CELL, ROW = 0x1F, 0x1E

_FEW = 0.02  # of the rows: so many with a cell that is no plain number are cheap to read alone
_MISSING = np.array([int.from_bytes(b"\1" + word.encode()) for word in sorted(MISSING_NUMBER)])
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8)


class _Split(NamedTuple):
    numbers: Array  # by column, then row
    failures: Array  # by column
    irregular: Array
    rest: Array  # a grid of the other columns


def is_sparse(size: int, rows: int, width: int) -> bool:
    """Whether so many rows are short that, as columns, they would far outgrow `size` bytes."""
    return rows * width > max(2 * size, 1 << 20)


def read_grid(
    grid: Array, rows: int, names: Sequence[str], numeric: Collection[str]
) -> tuple["pl.DataFrame", Array]:
    """The columns, and the rows that they do no justice to. What a short row lacks is missing.

    A `numeric` column holds floats if nearly all its cells are plain numbers, and else text.
    """
    import polars as pl

    wanted = set(numeric)
    slots = {name: slot for slot, name in enumerate(n for n in names if n in wanted)}
    columns: dict[str, pl.Series] = {}
    irregular = np.zeros(rows, np.bool_)
    if slots:
        failures, rest = np.zeros(len(slots), np.int64), np.empty_like(grid, np.uint8)
        split = _Split(np.empty((len(slots), rows)), failures, irregular, rest)
        size = _split(grid, np.array([slots.get(name, NONE) for name in names]), split)
        if failures.max() > _FEW * rows:
            return read_grid(grid, rows, names, list(compress(slots, failures <= _FEW * rows)))
        numbers, grid = pl.Series(split.numbers.reshape(-1)), rest[:size]
        columns = {name: numbers.slice(slot * rows, rows) for name, slot in slots.items()}
    if texts := [name for name in names if name not in slots]:
        columns |= zip(texts, _read_texts(grid, len(texts)), strict=True)
    return pl.DataFrame({name: columns[name] for name in names}), irregular


def _read_texts(grid: Array, width: int) -> list["pl.Series"]:
    import polars as pl

    names = list(map(str, range(width + 1)))
    return pl.read_csv(
        b"".join([chr(CELL).join(names).encode(), bytes([ROW]), grid.data]),
        schema=dict.fromkeys(names, pl.String),
        separator=chr(CELL),
        eol_char=chr(ROW),
        quote_char=None,
        encoding="utf8-lossy",  # such rows are refused by their tables
    ).get_columns()[1:]


@kernel
def _split(grid: Array, slots: Array, split: _Split) -> int:
    """Returns the size of the rest."""
    numbers, failures, irregular, rest = split
    at = out = 0
    for row in range(len(irregular)):
        first = out
        for slot in slots:
            if slot == NONE:
                at, out = _copy_cell(grid, at, rest, out)
                continue
            number = np.nan
            if grid[np.uint64(at)] == CELL:
                start = at + 1
                number, at = read_float(grid, start)
                if number != number or not _ends_cell(grid[np.uint64(at)]):
                    number, (at, missing) = np.nan, _pass_word(grid, start)
                    failures[slot] += not missing
                    irregular[row] |= not missing
            numbers[np.uint64(slot), np.uint64(row)] = number
        if out == first:  # polars is shown no empty row
            rest[out], out = CELL, out + 1
        rest[out], at, out = ROW, at + 1, out + 1
    return out


@inlined
def _copy_cell(grid: Array, at: int, rest: Array, out: int) -> tuple[int, int]:
    byte = grid[np.uint64(at)]
    while byte != ROW:
        rest[np.uint64(out)] = byte
        at, out = at + 1, out + 1
        byte = grid[np.uint64(at)]
        if byte == CELL:
            break
    return at, out


@inlined
def _pass_word(grid: Array, start: int) -> tuple[int, bool]:
    """The end of a cell, and whether it marks a missing number."""
    at, word = start, 1
    while not _ends_cell(grid[at]):
        at, word = at + 1, word << 8 | _LOWER[grid[at]]
    missing = False
    for mark in _MISSING:
        missing |= word == mark
    return at, missing and at - start < 8


@inlined
def _ends_cell(byte: int) -> bool:
    return byte | 1 == CELL
