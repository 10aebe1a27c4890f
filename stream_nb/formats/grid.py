"""Turns a grid, which is checked cells with no quoting or padding, into columns.

polars passes over short rows, stray quotes and unexpected keys in silence. So the scanners check
each record and copy its cells into a grid, where there is nothing to misread. Each cell follows a
unit separator, and each row ends in a record separator.

The numbers are parsed here. polars takes longer, and one cell that is no number fails its call.
"""

from collections.abc import Collection, Sequence
from fractions import Fraction
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined, kernel
from stream_nb.records.values import MISSING_NUMBER

if TYPE_CHECKING:
    import polars as pl

CELL, ROW = 0x1F, 0x1E

_MAX_FAILURES = 0.02  # of the rows; with more cells that are no plain number, a column is text
_MISSING = np.array([int.from_bytes(b"\1" + word.encode()) for word in sorted(MISSING_NUMBER)])
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8)

_MINUS, _PLUS, _POINT, _E = b"-+.e"
_ZERO, _TEN = np.uint64(ord("0")), np.uint64(10)
_FULL = np.uint64(10**18)  # one more digit might not fit 64 bits
_EXACT, _EXACT_POWER = np.uint64(2**53), 22  # up to these, a float holds the number exactly

_RANGE = 200
_POWERS = np.array(  # each as a float, and what is left of it
    [
        (float(power), float(power - Fraction(float(power))))
        for power in (Fraction(10) ** n for n in range(-_RANGE, _RANGE + 1))
    ]
)


class _Split(NamedTuple):
    """A grid, divided into its numbers and the rest."""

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
    """The columns, and the rows that must be read alone. What a short row lacks is missing.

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
        if failures.max() > _MAX_FAILURES * rows:
            return read_grid(
                grid, rows, names, list(compress(slots, failures <= _MAX_FAILURES * rows))
            )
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
    """Parses the numeric columns and copies the others. Returns the size of the copy."""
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
                number, at = _read_float(grid, start)
                if number != number or not _ends_cell(grid[np.uint64(at)]):
                    number, (at, missing) = np.nan, _skip_word(grid, start)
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
def _skip_word(grid: Array, start: int) -> tuple[int, bool]:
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


@inlined
def _read_float(text: Array, at: int) -> tuple[float, int]:
    """The number exactly as `float` reads it, or NaN, and its end. Another byte must follow."""
    negative = text[np.uint64(at)] == _MINUS
    start = at + (negative | (text[np.uint64(at)] == _PLUS))
    digits, at, fits = _read_digits(text, start, np.uint64(0))
    count, power = at - start, 0
    if text[np.uint64(at)] == _POINT:
        digits, end, still_fits = _read_digits(text, at + 1, digits)
        power, at, fits = at + 1 - end, end, fits & still_fits
        count -= power
    if text[np.uint64(at)] | 0x20 == _E:
        sign = text[at + 1]
        start = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
        exponent, at, _ = _read_digits(text, start, np.uint64(0))
        fits &= 0 < at - start <= 4
        power += -int(np.int64(exponent)) if sign == _MINUS else int(np.int64(exponent))
    if not (fits and count and -_RANGE <= power <= _RANGE):
        return np.nan, at
    if digits <= _EXACT and -_EXACT_POWER <= power <= 0:
        number = float(digits) / _POWERS[np.uint64(_RANGE - power), 0]
    else:
        number = _scaled(digits, power)
    return number * (1.0 - 2.0 * negative), at


@inlined
def _read_digits(text: Array, at: int, digits: np.uint64) -> tuple[np.uint64, int, bool]:
    fits = True
    while True:
        digit = np.uint64(text[np.uint64(at)]) - _ZERO
        if digit >= _TEN:
            return digits, at, fits
        fits &= bool(digits < _FULL)
        digits, at = digits * _TEN + digit, at + 1


@inlined
def _scaled(digits: np.uint64, power: int) -> float:
    """digits * 10**power, worked out to about 100 bits. NaN if those leave its rounding open."""
    high, scale = float(digits), _POWERS[_RANGE + power, 0]
    low = float(np.int64(digits - np.uint64(high)))
    head = high * scale
    tail = _product_error(high, scale, head) + (high * _POWERS[_RANGE + power, 1] + low * scale)
    margin = head * 2.0**-90
    return float(head + tail) if head + (tail - margin) == head + (tail + margin) else np.nan


@inlined
def _product_error(a: float, b: float, product: float) -> float:
    """What rounding took from a * b, exactly (Dekker's product)."""
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2


@inlined
def _halves(number: float) -> tuple[float, float]:
    spread = number * (2.0**27 + 1)
    high = spread - (spread - number)
    return high, number - high
