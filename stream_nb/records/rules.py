"""The table of rules: how a value of each kind of field, and of each role, is read.

A new kind needs one entry in `rules_for`. Every interface then reads it alike.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from stream_nb.errors import RecordError
from stream_nb.records import values
from stream_nb.settings import Settings

_CACHED_CATEGORIES, _CACHED_LENGTH = 4096, 64
_TEXT = (str, values.Numeral, values.Localised)


class Rule(NamedTuple):
    """The two ways to read a value.

    `by_row` converts one value or raises RecordError. It is the definition. `by_column` converts
    the named columns, and marks each row whose value `by_row` might convert otherwise or refuse.
    """

    by_row: Callable[[Any], Any]
    by_column: Callable[[Any, list[Any]], Any]  # is given a `columns.Columns`


NUMBER = Rule(values.to_number, lambda columns, names: columns.numbers(names))
CALENDAR = Rule(values.to_calendar, lambda columns, names: list(map(columns.calendars, names)))
UNREAD = Rule(lambda value: None, lambda columns, names: None)


def rules_for(settings: Settings, labels: "LabelRules") -> dict[str, Rule]:
    """The rule of each kind and each role."""
    case_sensitive, half_life = settings.case_sensitive, settings.fading.seconds
    to_category = _category_cache(case_sensitive)
    category = Rule(
        to_category,
        lambda columns, names: [columns.categories(n, to_category, case_sensitive) for n in names],
    )
    text = Rule(
        lambda value: values.to_text(value, case_sensitive),
        lambda columns, names: [columns.texts(name, case_sensitive) for name in names],
    )
    time = Rule(
        lambda value: values.to_time(value, half_life),
        lambda columns, names: columns.times(names[0], half_life),
    )
    return {
        "numeric": NUMBER,
        "binned": NUMBER,
        "categorical": category,
        "text": text,
        "bernoulli": text,
        "complement": text,
        "calendar": CALENDAR,
        "ignored": UNREAD,
        "label": Rule(labels.read, lambda columns, names: columns.distinct(names[0])),
        "weight": Rule(values.to_weight, lambda columns, names: columns.weights(names[0])),
        "time": time if settings.timed else UNREAD,
        "id": UNREAD,
    }


class LabelRules:
    """Applies `label_map`, `classes` and fixed `priors` to labels."""

    def __init__(self, settings: Settings) -> None:
        self._case_sensitive = settings.case_sensitive
        self._renamed = {self.key(old): new for old, new in settings.label_map.items()}
        # A class without a fixed prior could never be predicted, so the priors are a list too.
        lists = (settings.classes, settings.priors if isinstance(settings.priors, dict) else ())
        self._lists = [{self.key(name): name for name in names} for names in lists if names]

    def key(self, label: Any) -> str:
        """What all the spellings of a class have in common."""
        return values.key(values.spelling(label) or "", self._case_sensitive)

    def read(self, value: Any) -> Any:
        """The label to learn, in the type that it came in, or None if the record has none."""
        try:
            text = values.spelling(value)
        except RecordError as error:
            raise RecordError(f"the label {error}") from None
        if text is None:
            return None
        if not self._renamed and not self._lists:
            return text if type(value) in _TEXT else value
        if self.key(text) in self._renamed:
            value = text = self._renamed[self.key(text)]
        for allowed in self._lists:
            if self.key(text) not in allowed:
                names = values.shown(list(allowed.values()))
                raise RecordError(f"the label {values.shown(text)} is not one of {names}")
        return values.spelling(text) if type(value) in _TEXT else value


class CategoryCache(dict[Any, bytes]):
    """`values.to_category` with the recent results. Indexing it is quicker than calling it."""

    def __init__(self, case_sensitive: bool) -> None:
        self._case_sensitive = case_sensitive

    def __call__(self, value: Any) -> bytes:
        return self[value] if type(value) is str else self.__missing__(value)

    def __missing__(self, value: Any) -> bytes:
        cell = values.to_category(value, self._case_sensitive)
        if type(value) is str and len(value) <= _CACHED_LENGTH:  # True and 1 would share a key
            if len(self) >= _CACHED_CATEGORIES:
                self.clear()
            self[value] = cell
        return cell


_category_cache = functools.cache(CategoryCache)
