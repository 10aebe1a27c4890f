"""Reads cells such as 2026-03-01, 2026-03-01 12:00:00.5 and 2026-03-01T12:00:00+01:00 as times."""

import numpy as np

from stream_nb.native.arrays import NONE, Array
from stream_nb.native.byte_ops import word_at
from stream_nb.native.decorators import inlined, kernel
from stream_nb.records.cells import Column, span_of
from stream_nb.records.number_parser import POINT, UNSURE, leading_digits, value_of

_DASH, _PLUS, _COLON, _SPACE, _T, _Z, _ZERO = b"-+: TZ0"
_FIRST_YEAR, _LAST_YEAR = 1900, 2199  # a float holds each microsecond of these
_MONTHS = np.arange(12 * (_FIRST_YEAR - 1970), 12 * (_LAST_YEAR + 1 - 1970) + 1)
_FIRST_DAYS = _MONTHS.astype("M8[M]").astype("M8[D]").astype(np.int64)  # since 1970
_DATE, _CLOCK, _OFFSET = len("2026-03-01"), len("T12:00:00"), len("+01:00")
_DECIMALS = 6


def read_times(column: Column, own_clock: bool) -> Array:
    """Seconds since 1970, or UNSURE. With `own_clock`, whole seconds as if each time were UTC."""
    seconds = np.empty(len(column.cells.rows))
    _read_all(column, own_clock, seconds)
    return seconds


@kernel
def _read_all(column: Column, own_clock: bool, seconds: Array) -> None:
    data = column.cells.data
    for row in range(len(seconds)):
        at, end = span_of(column.cells, row, column.number)
        whole, is_time = _read_date(data, at) if end - at >= _DATE else (0, False)
        at, micro = at + _DATE, 0
        if is_time and end - at >= _CLOCK and (data[at] == _T or data[at] == _SPACE):
            minutes, second = _read_minutes(data, at + 1), _two_digits(data, at + 7)
            is_time = minutes != NONE and data[at + 6] == _COLON and 0 <= second < 60
            whole += 60 * minutes + second
            micro, at = _read_micro(data, at + _CLOCK, end)
            offset, at = _read_offset(data, at, end)
            micro -= 60_000_000 * offset
        exact = (whole * 1_000_000 + (0 if own_clock else micro)) / 1e6
        seconds[row] = exact if is_time and at == end else UNSURE


@inlined
def _read_date(data: Array, at: int) -> tuple[int, bool]:
    century, year = _two_digits(data, at), _two_digits(data, at + 2)
    month, day = _two_digits(data, at + 5), _two_digits(data, at + 8)
    index = 12 * (100 * century + year - _FIRST_YEAR) + month - 1
    is_month = year != NONE and 1 <= month <= 12 and 0 <= index < len(_FIRST_DAYS) - 1
    if not (is_month and data[at + 4] == _DASH and data[at + 7] == _DASH):
        return 0, False
    days = _FIRST_DAYS[index] + day - 1
    return 86_400 * days, _FIRST_DAYS[index] <= days < _FIRST_DAYS[index + 1]


@inlined
def _read_micro(data: Array, at: int, end: int) -> tuple[int, int]:
    """The microseconds after a point, and their end. Python drops any further digits."""
    if end - at < 2 or data[at] != POINT:
        return 0, at
    word = word_at(data, at + 1, end - at - 1)
    count = min(leading_digits(word), _DECIMALS)
    at += count + (count > 0)
    while count and at < end and _ZERO <= data[at] <= _ZERO + 9:
        at += 1
    return value_of(word, count) * 10 ** (_DECIMALS - count), at


@inlined
def _read_offset(data: Array, at: int, end: int) -> tuple[int, int]:
    """The minutes by which a zone is ahead, and its end."""
    if end - at == _OFFSET and (data[at] == _PLUS or data[at] == _DASH):
        minutes = _read_minutes(data, at + 1)
        return minutes if data[at] == _PLUS else -minutes, at if minutes == NONE else end
    return 0, at + (at < end and data[at] == _Z)


@inlined
def _read_minutes(data: Array, at: int) -> int:
    """Those of 12:30, or NONE."""
    hour, minute = _two_digits(data, at), _two_digits(data, at + 3)
    is_clock = 0 <= hour < 24 and 0 <= minute < 60 and data[at + 2] == _COLON
    return 60 * hour + minute if is_clock else NONE


@inlined
def _two_digits(data: Array, at: int) -> int:
    tens, ones = data[np.uint64(at)] - _ZERO, data[np.uint64(at + 1)] - _ZERO
    return int(10 * tens + ones) if 0 <= tens <= 9 and 0 <= ones <= 9 else NONE
