"""The table of rules: how a value of each kind of field, and of each role, is read."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from stream_nb.records import values
from stream_nb.records.labels import LabelRules
from stream_nb.settings import Settings

_CACHED_CATEGORIES, _CACHED_LENGTH = 4096, 64


class Rule(NamedTuple):
    """The two ways to read a value.

    `by_row` converts one value or raises RecordError. It is the definition. `by_column` converts
    the named columns, and marks each row whose value `by_row` might convert otherwise or refuse.
    """

    by_row: Callable[[Any], Any]
    by_column: Callable[[Any, list[Any]], Any]  # is given a `columns.Columns`


NUMBER = Rule(values.to_number, lambda columns, names: columns.numbers(names))
UNREAD = Rule(lambda value: None, lambda columns, names: None)


def rules_for(settings: Settings, labels: LabelRules) -> dict[str, Rule]:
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
        "ignored": UNREAD,
        "label": Rule(labels.read, lambda columns, names: columns.distinct(names[0])),
        "weight": Rule(values.to_weight, lambda columns, names: columns.weights(names[0])),
        "time": time if settings.timed else UNREAD,
        "id": UNREAD,
    }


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
