"""Reads cells as numbers, to the last bit as `float` reads them.

The cells go through each step together, eight digits at a time. The steps have no branches, so the
compiler gives each cell a lane of a vector.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from stream_nb.native.arrays import NONE, Array
from stream_nb.native.byte_ops import word_at
from stream_nb.native.decorators import inlined, kernel, trailing_zeros
from stream_nb.records.cells import Cells, is_among, short_word, short_words
from stream_nb.records.values import MISSING_NUMBER

UNSURE = np.inf  # stands for a cell that is neither a plain number nor missing
POINT = ord(".")

_MINUS, _PLUS, _E, _ZERO, _A, _Z = b"-+e0AZ"
_MISSING = short_words(MISSING_NUMBER)

_EACH = 0x0101_0101_0101_0101
_ZEROS, _TOP_BITS = np.uint64(_ZERO * _EACH), np.uint64(0x80 * _EACH)
_PAST_NINE = np.uint64((0x80 - 10) * _EACH)  # added to a byte, it sets the top bit from 10 on
_PAIRS, _FOURS = np.uint64(0x00FF_00FF_00FF_00FF), np.uint64(0x0000_FFFF_0000_FFFF)
_BY_10, _BY_100, _BY_10_000 = (np.uint64(10**n << 8 * n | 1) for n in (1, 2, 4))
_ALL, _BYTE = ~np.uint64(0), np.uint64(0xFF)

_MOST_DIGITS = 9e18  # that a whole number holds
_ROUNDS = 8  # of eight bytes. A longer number is left UNSURE
_RANGE = 200
_POWERS = np.array(  # each as a float, and what is left of it
    [
        (float(power), float(power - Fraction(float(power))))
        for power in (Fraction(10) ** n for n in range(-_RANGE, _RANGE + 1))
    ]
)


_NULL = np.uint32(0), np.uint32(0)
_CACHE_LINE = 64  # a vector that lies across two is slower to load
_LANES = 256
_STATE = np.dtype(
    [
        ("origin", "i8", _LANES),
        ("start", "i8", _LANES),  # after the sign
        ("at", "i8", _LANES),
        ("end", "i8", _LANES),
        ("mark", "u8", _LANES),
        ("point", "i8", _LANES),  # where the mark was found, or NONE
        ("word", "u8", _LANES),  # the bytes at `at`
        ("digits", "i8", _LANES),
        ("rest", "f8", _LANES),  # the digits that those had no room for
        ("dropped", "i8", _LANES),  # how many they are
        ("unit", "f8", _LANES),  # and ten to that power
        ("exponent", "i8", _LANES),
        ("sign", "f8", _LANES),  # 1 or -1. NaN or UNSURE if that is the result
        ("number", "f8", _LANES),
    ],
    align=True,
)


def read_numbers(cells: Cells, columns: list[int], marks: bytes) -> Array:
    """A matrix of these columns, each with its decimal mark. NaN where a value is missing."""
    numbers, room = np.empty((len(cells.rows), len(columns))), np.empty(2 * _STATE.itemsize, "u1")
    state = room[-room.ctypes.data % _CACHE_LINE :][: _STATE.itemsize].view(_STATE)
    wanted = np.array(columns, np.int64), np.frombuffer(marks, np.uint8)
    _read_all(cells, *wanted, state, numbers.reshape(-1))
    return numbers


@kernel
def _read_all(cells: Cells, columns: Array, marks: Array, state: Array, numbers: Array) -> None:
    data, lanes = cells.data, state[0]
    for first in range(0, len(numbers), _LANES):
        size = min(len(numbers) - first, _LANES)
        _load(cells, columns, marks, first, lanes, size)
        for turn in range(_ROUNDS):
            for i in range(size):
                lanes.word[i] = whole_word(data, lanes.at[i])
            if not turn:
                _begin(lanes, size)
            going, unfinished = _add_digits(lanes, size)
            if not going:
                break
        for i in range(size if unfinished else 0):
            if lanes.at[i] < lanes.end[i]:
                _read_ending(data, lanes, i)
        _finish(lanes, size)
        for i in range(size):
            numbers[np.uint64(first + i)] = lanes.number[i]


@inlined
def _load(cells: Cells, columns: Array, marks: Array, first: int, lanes: Any, size: int) -> None:
    """Give the lanes the cells from the `first` on, counted row by row."""
    row, slot = divmod(first, len(columns))
    lane = 0
    while lane < size:
        count, place = min(len(columns) - slot, size - lane), cells.rows[np.uint64(row)]
        spans, width = cells.spans[place.first :], place.width
        for step in range(count):
            i, column = np.uint64(lane + step), np.uint64(columns[np.uint64(slot + step)])
            span = (spans[column].start, spans[column].end) if column < width else _NULL
            lanes.at[i], lanes.end[i] = span
            lanes.mark[i] = marks[np.uint64(slot + step)]
        row, slot, lane = row + 1, 0, lane + count


@inlined
def _begin(lanes: Any, size: int) -> None:
    """A sign is taken for a leading zero."""
    for i in range(size):
        first, is_empty = lanes.word[i] & _BYTE, lanes.at[i] == lanes.end[i]
        is_signed = (first == np.uint64(_MINUS)) | (first == np.uint64(_PLUS))
        lanes.word[i] ^= first ^ np.uint64(_ZERO) if is_signed else np.uint64(0)
        lanes.sign[i] = np.nan if is_empty else -1.0 if first == np.uint64(_MINUS) else 1.0
        lanes.start[i], lanes.point[i], lanes.rest[i] = lanes.at[i] + is_signed, NONE, 0.0
        lanes.origin[i], lanes.unit[i] = lanes.at[i], 1.0
        lanes.digits[i] = lanes.dropped[i] = lanes.exponent[i] = 0


@inlined
def _add_digits(lanes: Any, size: int) -> tuple[int, int]:
    """Returns how many cells may have more digits, and how many have more bytes."""
    going = unfinished = 0
    for i in range(size):
        word, at, end, point = lanes.word[i], lanes.at[i], lanes.end[i], lanes.point[i]
        before = leading_digits(word)
        shift = np.uint64(8 * before & 63)
        is_mark = (word >> shift & _BYTE == lanes.mark[i]) & (before < min(end - at, 8))
        is_point = is_mark & (point == NONE)
        after = _ALL << shift if is_point else np.uint64(0)
        word = word & ~after | word >> np.uint64(8) & after
        lanes.point[i] = at + before if is_point else point
        count = min(leading_digits(word), end - at - is_point)
        value, tens = value_of(word, count), _power_of_ten(count)
        digits, dropped = lanes.digits[i], lanes.dropped[i]
        fits = (digits * tens < _MOST_DIGITS) & (dropped == 0)
        lanes.digits[i] = digits * np.int64(tens if fits else 1.0) + (value if fits else 0)
        lanes.rest[i] = lanes.rest[i] * tens + (0 if fits else value)
        lanes.unit[i] *= 1.0 if fits else tens
        lanes.dropped[i] = dropped + (0 if fits else count)
        lanes.at[i] = at = at + count + is_point
        going, unfinished = going + ((at < end) & (count + is_point == 8)), unfinished + (at < end)
    return going, unfinished


@inlined
def _read_ending(data: Array, lanes: Any, i: int) -> None:
    """What follows the digits is an exponent, or else the cell is no number."""
    at, end = lanes.at[i] + 1, lanes.end[i]
    if data[at - 1] | 0x20 == _E and at < end:
        is_negative = data[at] == _MINUS
        at += is_negative | (data[at] == _PLUS)
        word = whole_word(data, at)
        if 0 < end - at <= leading_digits(word):
            lanes.exponent[i] = value_of(word, end - at) * (1 - 2 * is_negative)
            return
    lanes.sign[i] = np.nan if _is_missing(data, lanes.origin[i], end) else UNSURE


@inlined
def _finish(lanes: Any, size: int) -> None:
    for i in range(size):
        start, at, point, sign = lanes.start[i], lanes.at[i], lanes.point[i], lanes.sign[i]
        power = lanes.exponent[i] + lanes.dropped[i] + (0 if point == NONE else point + 1 - at)
        fraction = lanes.rest[i] / lanes.unit[i]
        number = _scaled(lanes.digits[i], fraction, max(min(power, _RANGE), -_RANGE))
        has_digits = at - start > (point != NONE)
        is_bare = (lanes.mark[i] != np.uint64(POINT)) & ((point == start) | (point == at - 1))
        is_sure = has_digits & (not is_bare) & (abs(power) <= _RANGE) & (number != UNSURE)
        failed = np.nan if np.isnan(sign) else UNSURE
        lanes.number[i] = number * sign if is_sure & (abs(sign) == 1) else failed


@inlined
def _power_of_ten(power: int) -> float:
    """Up to the fifteenth. A table would cost a load for each lane."""
    low = (10.0 if power & 1 else 1.0) * (100.0 if power & 2 else 1.0)
    return low * (1e4 if power & 4 else 1.0) * (1e8 if power & 8 else 1.0)


@inlined
def whole_word(data: Array, at: int) -> np.uint64:
    """The next eight bytes, with zeros past the end of the data."""
    return word_at(data, at, 8) if at + 8 <= len(data) else word_at(data, at, len(data) - at)


@inlined
def leading_digits(word: np.uint64) -> int:
    """How many of these eight bytes are digits, before one is not."""
    word ^= _ZEROS
    return int(trailing_zeros((word + _PAST_NINE | word) & _TOP_BITS)) >> 3


@inlined
def value_of(word: np.uint64, count: int) -> int:
    """The number that the first `count` of these bytes spell."""
    half = np.uint64(32 - 4 * count)  # no shift may be by a whole word
    word = (word ^ _ZEROS) << half << half
    word = word * _BY_10 >> np.uint64(8) & _PAIRS
    word = word * _BY_100 >> np.uint64(16) & _FOURS
    return np.int64(word * _BY_10_000 >> np.uint64(32))  # type: ignore[return-value]


@inlined
def _is_missing(data: Array, start: int, end: int) -> bool:
    word = short_word(data, start, end)
    for i in range(end - start if word else 0):
        word |= (0x20 if _A <= data[start + i] <= _Z else 0) << 8 * i
    return is_among(word, _MISSING)


@inlined
def _scaled(digits: int, fraction: float, power: int) -> float:
    """(digits + fraction) * 10**power, to about 80 bits. UNSURE if its rounding stays open."""
    high, scale = float(digits), _POWERS[np.uint64(_RANGE + power), 0]
    low = (digits - np.int64(high)) + fraction
    head = high * scale
    tail = _product_error(high, scale, head) + (
        high * _POWERS[np.uint64(_RANGE + power), 1] + low * scale
    )
    margin = head * 2.0**-80
    return float(head + tail) if head + (tail - margin) == head + (tail + margin) else UNSURE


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
