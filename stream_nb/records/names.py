"""Field names: nested keys become dotted names, and names match regardless of spaces and case."""

import copy
import enum
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from stream_nb.errors import RecordError
from stream_nb.records.limits import MAX_DEPTH, MAX_FIELDS, TOO_DEEP, TOO_WIDE
from stream_nb.records.values import Numeral, as_float, is_sequence, spelling

_SINGLE = (str, float, int, type(None))
SINGLE_TYPES = {*_SINGLE, bool, Numeral}


class Shape(enum.Flag):
    """What a bag is written as."""

    LIST = 1
    OBJECT = 2


class Names:
    """Matches the keys of records to known field names.

    A name in `whole` takes an object or a list as its value, which is then not flattened. One in
    `bags` takes what such a value holds. A list is a bag too if a known name lies in it without a
    position, as `items.sku` does. One in `texts` is a bag if it holds more than tokens or counts.
    """

    def __init__(
        self,
        known: Iterable[str] = (),
        whole: Iterable[str] = (),
        bags: Iterable[str] = (),
        texts: Iterable[str] = (),
    ) -> None:
        self._known: set[str] = set()
        self._by_fold: dict[str, str | None] = {}  # None where two known names differ only in case
        self._positional: dict[str, bool] = {}  # by each folded name that known ones lie in
        self._bags = {name.casefold() for name in bags}
        self._texts = {name.casefold() for name in texts}
        self._whole = {name.casefold() for name in whole} | self._bags
        self.add(known)

    def add(self, names: Iterable[str]) -> None:
        self._last: tuple[tuple[Any, ...], tuple[str, ...]] = (), ()  # a flat record's keys, named
        for name in names:
            if name not in self._known:
                self._known.add(name)
                outer = name.casefold()
                self._by_fold[outer] = None if outer in self._by_fold else name
                while "." in outer:
                    outer, _, key = outer.rpartition(".")
                    self._positional[outer] = self._positional.get(outer) or key.isdecimal()

    def copy(self) -> "Names":
        names = copy.copy(self)
        names._known, names._by_fold = set(self._known), dict(self._by_fold)
        names._positional = dict(self._positional)
        return names

    def with_bag(self, name: str, replaced: Iterable[str]) -> "Names":
        """A copy in which `name` is a bag, without the names that lay in it."""
        return Names(
            self._known.difference(replaced), self._whole, [*self._bags, name], self._texts
        )

    def flatten(
        self, record: Mapping[Any, Any], containers: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """The record's values, under known names where they match and dotted names elsewhere.

        `containers` receives the objects and lists that were taken apart, the outer ones first.
        """
        is_flat, (keys, names) = {*map(type, record.values())} <= SINGLE_TYPES, self._last
        if is_flat and tuple(record) == keys:
            return dict(zip(names, record.values(), strict=True))
        flat: dict[str, Any] = {}
        self._gather(record.items(), "", 1, flat, {} if containers is None else containers)
        if not flat.keys() <= self._known:
            flat = dict(zip(self.match(flat), flat.values(), strict=True))
        if is_flat and len(flat) == len(record):
            self._last = tuple(record), tuple(flat)
        return flat

    def match(self, names: Collection[str]) -> list[str]:
        """For names that occur together: the known name that each stands for, or else itself."""
        folds = Counter(name.casefold() for name in names)
        return [
            name
            if name in self._known or folds[name.casefold()] > 1
            else self._by_fold.get(name.casefold()) or name
            for name in names
        ]

    def resembles_known(self, name: str) -> bool:
        return name.casefold() in self._by_fold

    def has_inside(self, name: str) -> bool:
        """Whether a known name lies in the object or list of this name."""
        return name.casefold() in self._positional

    def is_bag(self, name: str, container: Any) -> bool:
        """Whether an object or a list of this name is read as a bag."""
        folded = name.casefold()
        if folded in self._texts and folded not in self._bags:
            if isinstance(container, Mapping):
                return any(v is not None and math.isnan(bag_count(v)) for v in container.values())
            return any(isinstance(item, Mapping) or is_sequence(item) for item in container)
        unordered = folded not in self._whole and self._positional.get(folded) is False
        return folded in self._bags or (unordered and not isinstance(container, Mapping))

    def bags_around(self, fields: Iterable[str]) -> dict[str, Shape]:
        """The names at which a bag would give one of these fields, with the shapes it may have."""
        paths = (field.split(".") for field in fields)
        names = {".".join(path[: i + 1]) for path in paths for i in range(len(path))}
        shapes = {
            name: Shape(self.is_bag(name, [0]) + 2 * self.is_bag(name, {"key": "word"}))
            for name in sorted(names)
            if self.container_of(name) is None
        }
        return {name: shape for name, shape in shapes.items() if shape}

    def container_of(self, name: str) -> str | None:
        """The known field that takes whole the object in which a dotted name would lie."""
        folded = name.casefold()
        while "." in folded:
            folded = folded.rpartition(".")[0]
            if folded in self._whole:
                return self._by_fold[folded] or folded
        return None

    def _gather(
        self,
        items: Iterable[tuple[Any, Any]],
        prefix: str,
        depth: int,
        flat: dict[str, Any],
        containers: dict[str, Any],
    ) -> None:
        if depth > MAX_DEPTH:
            raise RecordError(TOO_DEEP)
        for key, value in items:
            name = prefix + str(key).strip()
            if not isinstance(value, _SINGLE) and (parts := parts_of(value)) is not None:
                if self.is_bag(name, value):
                    _gather_bag(value, name, depth + 1, flat)
                    continue
                if name.casefold() not in self._whole:
                    containers[name] = value
                    self._gather(parts, name + ".", depth + 1, flat, containers)
                    continue
            if flat.get(name) is None:
                flat[name] = value
            elif value is not None:
                raise RecordError(f"the record has two fields named {name!r}")
            if len(flat) > MAX_FIELDS:
                raise RecordError(f"the record has {TOO_WIDE}")


def object_prefixes(shapes: Mapping[str, Shape]) -> tuple[str, ...]:
    """How the names begin of the columns that would show a bag as an ordinary object."""
    return tuple(f"{name}." for name, shape in shapes.items() if Shape.OBJECT in shape)


def lies_in(name: str, outer: str) -> bool:
    """Whether a field is `outer` itself, or inside the object of that name."""
    return f"{name.strip()}.".casefold().startswith(f"{outer.strip()}.".casefold())


def parts_of(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """The keys of an object or the positions of a list, with their values. Tokens have none."""
    if isinstance(value, _SINGLE):
        return None
    if isinstance(value, Mapping):
        return value.items()
    return enumerate(value) if is_sequence(value) and not all(map(_is_token, value)) else None


def _gather_bag(bag: Any, name: str, depth: int, flat: dict[str, Any]) -> None:
    """A list's values become tokens, and an object's keys become counted tokens."""
    found: dict[str, Any] = {}
    if isinstance(bag, Mapping):
        counts = dict[str, float]()
        for key, value in bag.items():
            if not isinstance(value, _SINGLE) and (
                isinstance(value, Mapping) or is_sequence(value)
            ):
                _add_tokens(
                    value, name if isinstance(value, Mapping) else f"{name}.*", depth, found
                )
                counts[key] = 1.0
            elif 0 <= (count := bag_count(value)) < math.inf:
                counts[key] = count
            elif token := bag_token(value):
                counts[f"{key}={token}"] = 1.0
        found[name] = counts
    else:
        _add_tokens(bag, name, depth, found)
    for inner, tokens in found.items():
        if flat.get(inner) is not None:
            raise RecordError(f"the record has two fields named {inner!r}")
        flat[inner] = tokens


def _add_tokens(value: Any, name: str, depth: int, found: dict[str, Any]) -> None:
    if depth > MAX_DEPTH:
        raise RecordError(TOO_DEEP)
    is_single = type(value) in SINGLE_TYPES  # asking for a Mapping is slow
    if not is_single and isinstance(value, Mapping):
        for key, item in value.items():
            _add_tokens(item, f"{name}.{str(key).strip()}", depth + 1, found)
    elif not is_single and is_sequence(value):
        for item in value:
            _add_tokens(item, name, depth + 1, found)
    elif token := bag_token(value):
        found.setdefault(name, []).append(token)
        if len(found) > MAX_FIELDS:
            raise RecordError(f"the record has {TOO_WIDE}")


def bag_token(value: Any) -> str | None:
    """A value in a bag. A number that is not whole keeps one digit, so that it comes again."""
    if _is_token(value):
        return str(value).strip()
    text = spelling(value)
    is_kept = text in ("true", "false") or (text and text.isdecimal())
    if is_kept or not math.isfinite(number := bag_count(value)):
        return text
    return f"{number:.0f}" if number.is_integer() else f"{float(f'{number:.1g}'):g}"


def bag_count(value: Any) -> float:
    """A value in a bag as a number, or NaN."""
    try:
        return as_float(value)
    except RecordError:
        return math.nan


def _is_token(value: object) -> bool:
    return isinstance(value, str) and not isinstance(value, Numeral)
