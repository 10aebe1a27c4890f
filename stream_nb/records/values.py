"""Converts one value, from any source, to a number, a weight, a time, a category or a text."""

import math
import numbers
import operator
import re
import reprlib
import time
import unicodedata
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np

from stream_nb.errors import RecordError
from stream_nb.model.terms import calendar_cell, category_cell, tokens_cell
from stream_nb.records.limits import MAX_NUMBER

MISSING = frozenset({"", "?", "NaN", "nan"})
# In lower case. C prints a NaN with its sign; then come SQL dumps, pandas and spreadsheets.
MISSING_NUMBER = frozenset(
    {"", "?", "na", "n/a", "null", "nan", "-nan", "+nan", "\\n", "<na>"}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?"}
)
_SEQUENCES = (list, tuple, set, frozenset, np.ndarray)

_NUMBER = re.compile(
    r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE
)
# Numbers as programs print them. 007 and 12e4 are codes, and are not the same as 7 and 120000.
_PRINTED_NUMBER = re.compile(
    r"[+-]?(?:0|[1-9]\d*)(?:\.\d+(?:[eE][+-]?\d{1,3})?|[eE][+-]\d{1,3})?", re.ASCII
)
_WITH_MARKS = re.compile(r"[+-]?\d[\d.,]*\d").fullmatch
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．＋－", "0123456789.+-")
# Unicode's default ignorable code points. Those that shape an emoji or a letter stay in a spelling.
_SHAPING = (
    "\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200c\u200d\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0000-\U000e0fff"
)
_BLANK = (  # none is printable
    "\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\ufeff\ufff0-\ufff8"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
)
_BLANKS, _IGNORABLE = re.compile(f"[{_BLANK}]"), re.compile(f"[{_BLANK}{_SHAPING}]")
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)")
_DAY = 86_400
# ISO 8601. Years and months have no fixed length, so they can only be 0.
_ISO_DURATION = re.compile(
    r"([+-]?)P(?=.)(?:0Y)?(?:0M)?(?:#W)?(?:#D)?(?:T(?=.)(?:#H)?(?:#M)?(?:#S)?)?".replace(
        "#", r"(-?[0-9]{1,20}(?:[.,][0-9]+)?)"
    )
)
# As Python, pandas and SQL print one. The days have their own sign: -1 days +23:59:00.
_CLOCK_DURATION = re.compile(
    r"(?=.)(?:([+-]?\d{1,9}) days?(?:,? |$))?"
    r"(?:([+-]?)(\d{1,9}):([0-5]\d):([0-5]\d(?:[.,]\d+)?))?",
    re.ASCII,
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*"
_DAY_OF_MONTH, _YEAR = r"(?P<day>\d\d?)", r"(?P<year>\d{4})"
_CLOCK = (
    r"(?:(?:[-t :,]+| at )(?P<hour>\d\d?)(?:[:.][0-5]\d){1,2}(?:[.,]\d+)? ?(?P<half>[ap]m)?"
    r" ?(?:[a-z]{1,4} ?)?(?:[+-]\d\d:?(?:\d\d)?)?)?"
)
# Those that can be read in one way only, which 03/01/2026 cannot.
_WRITTEN_TIMES = [
    re.compile(rf"(?:[a-z]{{3,9}},? )??{form}", re.IGNORECASE)
    for form in (
        rf"{_YEAR}[-/.年](?P<month>\d\d?)[-/.月]{_DAY_OF_MONTH}日?{_CLOCK}",
        rf"{_DAY_OF_MONTH}\.(?P<month>\d\d?)\.{_YEAR}{_CLOCK}",
        rf"{_DAY_OF_MONTH}[-/ ]{_MONTH}[-/ ]{_YEAR}{_CLOCK}",
        rf"{_MONTH} +{_DAY_OF_MONTH},? {_YEAR}{_CLOCK}",
        rf"{_MONTH} +{_DAY_OF_MONTH}{_CLOCK} {_YEAR}",
    )
]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DATE_FORMS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by the number of digits
_EPOCH_UNITS = ((1e17, 1e9), (1e14, 1e6), (1e11, 1e3))  # from this size on: ns, µs, ms


class Numeral(str):
    """A number of a JSON document, as it was written."""

    __slots__ = ()


class Localised(str):
    """A cell such as `1.234,5`, which knows the plain number that it stands for."""

    __slots__ = ("plain",)
    plain: str


_NUMBER_TYPES = (Numeral, numbers.Real, Decimal, np.bool_)


def shown(value: object) -> str:
    """A value as messages quote it: short, and with control characters escaped."""
    return reprlib.repr(str(value) if isinstance(value, str) else value)


def is_sequence(value: Any) -> bool:
    """Whether it is a list or the like. An array with no dimensions is a single value."""
    return isinstance(value, _SEQUENCES) and getattr(value, "ndim", 1) > 0


def spelling(value: Any) -> str | None:
    """A single value as the text that a reader sees, or None if it is missing."""
    if type(value) is not str and isinstance(value, Enum):
        value = value.value
    if isinstance(value, str):
        text = visible(value)
    elif isinstance(value, bool | np.bool_):
        text = "true" if value else "false"
    elif isinstance(value, np.ndarray) and not value.ndim:
        return spelling(value.tolist())
    elif isinstance(value, Mapping) or is_sequence(value):
        if len(value):
            raise RecordError(f"{shown(value)} is not a single value")
        return None
    elif isinstance(value, bytes):
        text = visible(value.decode(errors="surrogateescape"))
    elif value is None or type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    else:
        text = str(value.item() if isinstance(value, np.generic) else value)
    return None if text in MISSING else _well_formed(text)


def visible(text: str) -> str:
    """Trimmed, and without a terminal's colour codes or characters that show as nothing."""
    if "\x1b" in text:
        text = _TERMINAL_CODES.sub("", text)
    return (text if text.isascii() or text.isprintable() else _BLANKS.sub("", text)).strip()


def fold(text: str, case_sensitive: bool) -> str:
    """As Unicode folds identifiers: no ignorable characters, NFKC, and then case folding."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _IGNORABLE.sub("", text))
    return text if case_sensitive else text.casefold()


def key(text: str, case_sensitive: bool) -> str:
    """What two spellings of one label or category have in common."""
    text = fold(text, case_sensitive).strip() or text
    if not _PRINTED_NUMBER.fullmatch(text):
        return text
    digits = f"{Decimal(text):f}"
    digits = digits.rstrip("0").removesuffix(".") if "." in digits else digits
    return "0" if digits == "-0" else digits


def to_number(value: Any) -> float:
    """The value of a numeric or binned field: NaN if it is missing, and seconds if a duration."""
    try:
        number = value if type(value) is float else as_float(value)
    except RecordError:
        if (seconds := _duration_seconds(value)) is None:
            raise
        return seconds
    if abs(number) > MAX_NUMBER:
        raise RecordError(f"{number:g} is beyond ±{MAX_NUMBER:g}")
    return number


def is_duration(value: Any) -> bool:
    """Whether it is a length of time: a timedelta, or text such as PT3M25S or 00:03:25."""
    seconds = _duration_seconds(value)
    return seconds is not None and not math.isnan(seconds)


def to_weight(value: Any) -> float:
    weight = to_number(as_float(value))
    if weight < 0:
        raise RecordError(f"the weight {weight:g} is negative")
    return 1.0 if math.isnan(weight) else weight


def to_time(value: Any, half_life: float) -> float:
    """A record's time, as `to_seconds` gives it. One in the future is refused."""
    seconds = math.nan if value is None else to_seconds(value)
    if is_future(seconds, half_life):
        raise RecordError(f"{shown(value)} is in the future (a time without a zone is UTC)")
    return seconds


def is_future(seconds: Any, half_life: float = 0.0) -> Any:
    """Whether a time, or each of an array, is too far ahead of the clock to be believed.

    Clocks may differ by five minutes. A longer half-life allows up to a day, since so much then
    fades the model by at most a half.
    """
    return seconds > time.time() + min(max(half_life, 300), 86_400)


def to_seconds(value: Any) -> float:
    """Seconds since 1970, from an epoch number or an ISO 8601 time. NaN if it is missing."""
    try:
        return float(epoch_seconds(to_number(as_float(value))))
    except RecordError:
        pass
    moment = _to_datetime(value)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def to_calendar(value: Any) -> bytes:
    """The cell of a calendar field, by the time's own clock. That of an epoch number is UTC."""
    try:
        number = as_float(value)
        if math.isnan(number):
            return b""
        moment = number_as_date(number) or _EPOCH + timedelta(0, float(epoch_seconds(number)) // 1)
    except (ValueError, OverflowError, RecordError):
        try:
            moment = _to_datetime(value)
        except RecordError:
            if (written := _written_time(visible(str(value)))) is None:
                raise
            moment = written
    return calendar_cell(moment.hour, moment.isoweekday(), moment.month)


def number_as_date(number: float) -> datetime | None:
    """The date that a number such as 20260301 spells, with or without the time of day."""
    digits = f"{number:.0f}" if number.is_integer() else ""
    if len(digits) not in _DATE_FORMS or not "1900" <= digits[:4] <= "2100":
        return None
    try:
        return datetime.strptime(digits, _DATE_FORMS[len(digits)]).replace(tzinfo=UTC)
    except ValueError:
        return None


def epoch_seconds(number: Any) -> Any:
    """Epoch numbers, one or an array, in seconds. Their size tells their unit."""
    divisor = 1.0
    for least, unit in _EPOCH_UNITS:
        divisor = np.maximum(divisor, (abs(number) >= least) * unit)
    return number / divisor


def to_category(value: Any, case_sensitive: bool) -> bytes:
    """The cell of a categorical field: empty if the value is missing."""
    text = spelling(value)
    return b"" if text is None else category_cell(key(text, case_sensitive), text)


def to_text(value: Any, case_sensitive: bool) -> bytes:
    """The cell of a text field, from prose, a list of tokens or a mapping of token counts."""
    if type(value) is str or not (isinstance(value, Mapping) or is_sequence(value)):
        return fold(spelling(value) or "", case_sensitive).encode()
    if isinstance(value, Mapping):
        counted = [(token, to_weight(count)) for token, count in value.items()]
    else:
        counted = [(token, 1.0) for token in value]
    tokens = ((fold(_token(token) or "", case_sensitive), n) for token, n in counted if n)
    return tokens_cell((token, count) for token, count in tokens if token)


def as_float(value: Any) -> float:
    if type(value) is str and _NUMBER.fullmatch(value):
        return float(value)
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.tolist()
    if isinstance(value, np.timedelta64):  # numpy counts it among the integers
        raise RecordError(f"{shown(value)} is not a number")
    if isinstance(value, _NUMBER_TYPES):
        try:
            return float(value)
        except OverflowError:
            return math.inf
    text = value.plain if isinstance(value, Localised) else spelling(value)
    if text is None or text.lower() in MISSING_NUMBER:
        return math.nan
    if not _NUMBER.fullmatch(text) and not _NUMBER.fullmatch(text := text.translate(_FULL_WIDTH)):
        cure = " (in a table, --decimal names the decimal mark)" if _WITH_MARKS(text) else ""
        raise RecordError(f"{shown(value)} is not a number{cure}")
    return float(text)


def _duration_seconds(value: Any) -> float | None:
    """None if it is no duration. A timedelta keeps whole microseconds, as polars' rows do."""
    if hasattr(value, "as_py"):  # a scalar of Arrow
        value = value.as_py()
    if isinstance(value, timedelta):
        return math.trunc(value / timedelta(microseconds=1)) / 1e6
    if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] not in ("Y", "M"):
        return float(np.trunc(value / np.timedelta64(1, "us"))) / 1e6
    text = value.strip() if isinstance(value, str) else ""
    if match := _ISO_DURATION.fullmatch(text):
        sign, *parts = match.groups("0")
        return float(_sum_of_parts(sign, parts, (7 * _DAY, _DAY, 3600, 60, 1)))
    if match := _CLOCK_DURATION.fullmatch(text):
        days, sign, *parts = match.groups("0")
        return float(int(days) * _DAY + _sum_of_parts(sign, parts, (3600, 60, 1)))
    return None


def _sum_of_parts(sign: str, parts: list[str], units: tuple[int, ...]) -> Decimal:
    amounts = (Decimal(part.replace(",", ".")) for part in parts)
    total = sum(map(operator.mul, amounts, units), Decimal())
    return -total if sign == "-" else total


def _to_datetime(value: Any) -> datetime:
    try:
        return value if isinstance(value, datetime) else datetime.fromisoformat(visible(str(value)))
    except ValueError:
        raise RecordError(
            f"{shown(value)} is not a time, such as 2026-03-01T12:00:00Z or 1772366400"
        ) from None


def _written_time(text: str) -> datetime | None:
    """The day and the hour on the clock, of a time such as 10/Oct/2000:13:55:36 -0700."""
    match = next(filter(None, (form.fullmatch(text) for form in _WRITTEN_TIMES)), None)
    if match is None:
        return None
    month, hour = match["month"].lower(), int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    try:
        number = _MONTHS.index(month) + 1 if month.isalpha() else int(month)
        return datetime(int(match["year"]), number, int(match["day"]), hour, tzinfo=UTC)
    except ValueError:
        return None


def _token(value: Any) -> str | None:
    return _well_formed(visible(value)) if isinstance(value, str) else spelling(value)


def _well_formed(text: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise RecordError(f"{shown(text)} is not valid Unicode") from None
    return text
