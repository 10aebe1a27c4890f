"""What a field's first values show: its kind and, for the time field, whether they are times."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from stream_nb.errors import RecordError, SettingsError
from stream_nb.model.terms import OTHER_UNSPACED
from stream_nb.native.arrays import Array
from stream_nb.records.limits import MAX_NUMBER
from stream_nb.records.names import SINGLE_TYPES
from stream_nb.records.values import (
    Localised,
    Numeral,
    as_float,
    is_duration,
    is_sequence,
    number_as_date,
    shown,
    spelling,
    to_calendar,
    to_number,
)
from stream_nb.settings import Kind

SAMPLE = 1000  # values
_ENOUGH = 100  # values, to show that a field is an identifier, a counter or a closed set
_MOST = 0.95
_FEW_VALUES = 10
_MANY_KEYS, _RARE = 20, 5  # a rare key is in at most one object out of so many
_CALENDAR = "; the kind calendar would use their hour, weekday and month"

_CODE = re.compile(r"0\d+")
_PLAIN_NUMBERS = re.compile(r"(?:-?+(?:0|[1-9][0-9]*+)(?:\.[0-9]++,|,))+")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLOCK = r"\d\d?[:.]\d\d(?:[:.]\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[+-]\d\d:?(?:\d\d)?)?"
_TIMESTAMP = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|\d{{4}}年\d\d?月\d\d?日|[a-z]{{3}} {_MONTH} +\d\d? {_CLOCK} ?(?:[a-z]{{3,4}} )?\d{{4}}"
    rf"|(?:[a-z]{{3}},? )?(?:\d\d?[-/ ]{_MONTH}[-/ ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}))"
    rf"(?:(?:[-t :,]+| at ){_CLOCK})?|\d\d?:\d\d:\d\d(?:[.,]\d+)?",
    re.IGNORECASE,
)
_HAN_OR_KANA = re.compile(r"[\u3041-\u30ff\u3400-\u9fff]")
_UNSPACED = re.compile("[" + "".join(f"{chr(a)}-{chr(b)}" for a, b in OTHER_UNSPACED) + "]")
_LETTER = re.compile(r"[^\W\d_]")
_EPOCH_YEARS = (946_684_800, 2_208_988_800)  # 2000 to 2040
_EPOCH_SPREAD = 5 * 365 * 86_400


class Decision(NamedTuple):
    """An inferred kind, and the reason that is shown to the user."""

    kind: Kind
    reason: str


def infer(values: Sequence[Any]) -> Decision | None:
    """The kind of a field that has these values, in order. None if all of them are missing."""
    if _are_plain_numbers(values):
        return _of_numbers(np.fromiter(map(float, values), float))
    composite = [value for value in values if type(value) not in SINGLE_TYPES]
    if any(is_sequence(value) and len(value) for value in composite):
        return Decision("text", "lists of tokens")
    if any(isinstance(value, Mapping) and len(value) for value in composite):
        return Decision("text", "objects whose keys are data")
    spelled = _map(_spelling, values)
    present, texts = list(compress(values, spelled)), list(filter(None, spelled))
    numbers = _map(_number, present)
    found = list(filter(_is_present, numbers))
    others = numbers.count(None)
    if not found and not others:
        return None
    mostly_numbers = others <= max(1, (1 - _MOST) * len(texts)) and len(found) > 2 * others
    if mostly_numbers and not any(map(_CODE.fullmatch, texts)):
        return _of_numbers(np.array(found))
    dated = list(compress(present, _map(_is_timestamp, present)))
    seconds = np.array(_map(to_number, list(compress(present, _map(is_duration, present)))))
    # 10:03:25 is a time of day if the values come in order, as a log's do.
    of_day = len(dated) == len(texts) and _in_order(seconds)
    if len(seconds) >= _MOST * len(texts) and not of_day:
        return Decision(_of_measurements(seconds).kind, "durations, in seconds")
    if len(dated) >= _MOST * len(texts):
        return Decision("ignored", f"timestamps{_advice(dated[0]) if not len(seconds) else ''}")
    decision = _of_words(texts)
    if len(found) > others > 0:  # the user may well have meant numbers
        odd = next(text for text, number in zip(texts, numbers, strict=True) if number is None)
        return decision._replace(reason=f"{decision.reason}; not all are numbers: {shown(odd)}")
    return decision


def is_bag(containers: Sequence[Any]) -> bool:
    """Whether these are lists whose length varies, or objects whose keys are data.

    Such keys are many, and each is rare. It takes more of them if their values are not counts,
    since a record may well have some dozens of optional fields.
    """
    objects = [each for each in containers if isinstance(each, Mapping)]
    if len(objects) < len(containers):
        return len({len(each) for each in containers if is_sequence(each)}) > 1
    if len(objects) < _RARE:
        return False
    items = [item for each in objects for item in each.items() if item[1] is not None]
    keys = len({key for key, _ in items})
    if keys < _MANY_KEYS or len(items) * _RARE > keys * len(objects):
        return False
    counts = (value is True or (_spelling(value) or "").isdecimal() for _, value in items)
    return keys >= 10 * _MANY_KEYS or all(counts) or _are_numbered({key for key, _ in items})


def mostly_misfit(misfits: int, records: int) -> bool:
    """Whether a field's kind is wrong, rather than some values. A few records cannot show that."""
    return misfits > max(records / 2, 10)


def wrong_kind(
    misfits: Sequence[tuple[int, RecordError]], records: int
) -> tuple[int, RecordError] | None:
    """The first misfit of a field that mostly misfits in a table of so many records."""
    counts = Counter(error.field for _, error in misfits)
    return next((m for m in misfits if mostly_misfit(counts[m[1].field], records)), None)


def check_times(name: str, sample: Iterable[Any]) -> None:
    """Refuse a field whose first values are mostly dates written as one number, as 20260301.

    No single value can tell: of the seconds that pass through that range, 1 in 27 is a date too.
    """
    numbers = [number for number in map(_number, sample) if _is_present(number)]
    dates = list(filter(is_date, numbers))
    if len(dates) > len(numbers) / 2:
        raise SettingsError(
            f"The times in {name!r}, such as {dates[0]:.0f}, look like dates, but a number is read "
            "as a time since 1970. Write them as 2026-03-01 or 2026-03-01T12:00:00. If they are "
            "seconds after all, add 1000000000 to each."
        )


def is_date(value: Any) -> bool:
    """Whether it is a date written as one number, with or without the time of day."""
    return number_as_date(_number(value) or math.nan) is not None


def _map(function: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
    """The function of each value. For a text that repeats, it is called once."""
    of_text = {text: function(text) for text in {v for v in values if type(v) is str}}
    return [of_text[value] if type(value) is str else function(value) for value in values]


def _is_timestamp(value: Any) -> bool:
    return isinstance(value, date) or bool(_TIMESTAMP.fullmatch((_spelling(value) or "")[:64]))


def _advice(time: Any) -> str:
    """How to use times that are set aside. A calendar cannot tell which day 03/01/2026 is."""
    try:
        to_calendar(time)
    except RecordError:
        return f"{_CALENDAR} if they were written as 2026-03-01 12:00"
    return _CALENDAR


def _are_plain_numbers(values: Sequence[Any]) -> bool:
    """The commonest case, which needs no closer look at each value."""
    types = set(map(type, values))
    if types == {int}:
        return all(abs(value) < MAX_NUMBER for value in values)
    if types == {float}:
        return all(map(math.isfinite, values))
    joined = ",".join([*values, ""]) if types <= {str, Numeral} else ""
    return joined.count(",") == len(values) and bool(_PLAIN_NUMBERS.fullmatch(joined))


def _are_numbered(keys: Iterable[Any]) -> bool:
    """Whether they differ only in their digits, as sku812 and sku7 do."""
    return len({re.sub(r"\d+", "", str(key)) for key in keys}) == 1


def _of_numbers(found: Array) -> Decision:
    numbers = found[np.abs(found) <= MAX_NUMBER]  # the others are never learned
    if not len(numbers):
        return Decision("numeric", "numbers")
    whole, enough = not (numbers % 1).any(), len(numbers) >= _ENOUGH
    if enough and whole and _are_row_numbers(numbers):
        return Decision("ignored", "a row counter")
    if enough and _are_epoch_times(numbers):
        return Decision("ignored", f"epoch times{_CALENDAR}")
    if whole and _are_codes(numbers):
        return Decision("categorical", "whole numbers that repeat, as codes do")
    return _of_measurements(numbers)


def _of_measurements(numbers: Array) -> Decision:
    """Gaussian, unless no Gaussian fits."""
    n, ordered = len(numbers), np.sort(numbers)
    distinct = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
    if distinct <= min(_FEW_VALUES, n / 4):
        return Decision("binned", "numbers with few distinct values")
    if n >= _ENOUGH and np.count_nonzero(ordered == ordered[n // 2]) > n / 2:
        return Decision("binned", "numbers that are mostly one value")
    if n >= _ENOUGH and abs(_skewness(numbers)) > 2:
        return Decision("binned", "skewed numbers")
    return Decision("numeric", "numbers")


def _skewness(numbers: Array) -> float:
    gaps = numbers - numbers.mean()
    gaps /= np.abs(gaps).max()
    return float((gaps * gaps * gaps).mean() / (gaps * gaps).mean() ** 1.5)


def _are_row_numbers(numbers: Array) -> bool:
    """Counting up, with short gaps where rows were left out, or each number of a range once."""
    steps, distinct = np.diff(numbers), len(np.unique(numbers))
    counts_up = (steps == 1).mean() >= 0.9 and distinct >= _MOST * len(numbers)
    with_gaps = steps.min() > 0 and np.median(steps) <= 3
    return bool(counts_up or with_gaps or distinct == len(numbers) == np.ptp(numbers) + 1)


def _are_codes(numbers: Array) -> bool:
    """Far apart, and yet repeated much more often than chance or rounding would have it."""
    distinct = np.unique(numbers)
    if len(numbers) < 20 or len(distinct) < 2 or distinct[0] < 100:
        return False
    repeated, gap = 1 - len(distinct) / len(numbers), np.median(np.diff(distinct))
    return bool(repeated >= 0.2 and repeated * gap >= 5 and (distinct % 5 == 0).mean() <= 0.5)


def _are_epoch_times(numbers: Array) -> bool:
    """In the range of a clock and, unlike measurements of that size, nearly in order."""
    low, high = numbers.min(), numbers.max()
    return any(
        _EPOCH_YEARS[0] <= low / unit < high / unit < _EPOCH_YEARS[1]
        and (high - low) / unit < _EPOCH_SPREAD
        for unit in (1, 1e3, 1e6, 1e9)
    ) and _in_order(numbers)


def _in_order(numbers: Array) -> bool:
    steps = np.diff(numbers)
    return len(steps) >= 10 and bool(max((steps >= 0).mean(), (steps <= 0).mean()) >= 0.8)


def _of_words(texts: list[str]) -> Decision:
    n, distinct = len(texts), len(set(texts))
    words = sum(_words(text[:400]) for text in texts) / n
    closed_set = n >= _ENOUGH and distinct <= 20 and words < 5
    short_phrases = n >= 20 and distinct > n / 2 and words >= 1.5
    if (words >= 3 and not closed_set) or short_phrases:
        return Decision("text", "prose")
    if n >= _ENOUGH and distinct >= 0.99 * n:
        return Decision("ignored", "an identifier")
    return Decision("categorical", f"{distinct} distinct value{'s' * (distinct > 1)}")


@lru_cache(4 * SAMPLE)  # a provisional field is looked at again and again
def _words(text: str) -> float:
    """A word of Chinese or Japanese has about 1.5 characters, and one of Thai about 3.5."""
    spaced, ideographs = _HAN_OR_KANA.subn(" ", text)
    words = sum(bool(_LETTER.search(word)) for word in spaced.split())
    return max(words, len(_UNSPACED.findall(spaced)) / 3.5) + ideographs / 1.5


def _is_present(number: float | None) -> TypeGuard[float]:
    return number is not None and not math.isnan(number)


def _spelling(value: Any) -> str | None:
    try:
        return spelling(value)
    except RecordError:
        return None


def _number(value: Any) -> float | None:
    """None if it is no number. One that will be refused as too large or unclear is still one."""
    if isinstance(value, bool | np.bool_):
        return None
    try:
        return as_float(value)
    except RecordError:
        return math.nan if isinstance(value, Localised) else None
