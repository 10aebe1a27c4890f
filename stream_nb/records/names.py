"""Field names: nested keys become dotted names, and names match regardless of spaces and case."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from stream_nb.errors import RecordError
from stream_nb.records.limits import MAX_DEPTH, MAX_FIELDS, TOO_DEEP, TOO_WIDE
from stream_nb.records.values import Numeral, is_sequence


class Names:
    """Matches the keys of records to known field names.

    A name in `whole` takes an object or a list as its value, which is then not flattened.
    """

    def __init__(self, known: Iterable[str] = (), whole: Iterable[str] = ()) -> None:
        self._known: set[str] = set()
        self._by_fold: dict[str, str | None] = {}  # None where two known names differ only in case
        self._whole = {name.casefold() for name in whole}
        self.add(known)

    def add(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._known:
                self._known.add(name)
                self._by_fold[name.casefold()] = None if name.casefold() in self._by_fold else name

    def flatten(self, record: Mapping[Any, Any]) -> dict[str, Any]:
        """The record's values, under known names where they match and dotted names elsewhere."""
        flat: dict[str, Any] = {}
        self._gather(record.items(), "", 1, flat)
        if flat.keys() <= self._known:
            return flat
        return dict(zip(self.match(flat), flat.values(), strict=True))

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

    def container_of(self, name: str) -> str | None:
        """The known field that takes whole the object in which a dotted name would lie."""
        folded = name.casefold()
        while "." in folded:
            folded = folded.rpartition(".")[0]
            if folded in self._whole:
                return self._by_fold[folded] or folded
        return None

    def _gather(
        self, items: Iterable[tuple[Any, Any]], prefix: str, depth: int, flat: dict[str, Any]
    ) -> None:
        if depth > MAX_DEPTH:
            raise RecordError(TOO_DEEP)
        for key, value in items:
            name = prefix + str(key).strip()
            if not isinstance(value, str | float | int) and name.casefold() not in self._whole:
                if isinstance(value, Mapping):
                    self._gather(value.items(), name + ".", depth + 1, flat)
                    continue
                if is_sequence(value) and not all(map(_is_token, value)):
                    self._gather(enumerate(value), name + ".", depth + 1, flat)
                    continue
            if flat.get(name) is None:
                flat[name] = value
            elif value is not None:
                raise RecordError(f"the record has two fields named {name!r}")
            if len(flat) > MAX_FIELDS:
                raise RecordError(f"the record has {TOO_WIDE}")


def lies_in(name: str, outer: str) -> bool:
    """Whether a field is `outer` itself, or inside the object of that name."""
    return f"{name.strip()}.".casefold().startswith(f"{outer.strip()}.".casefold())


def _is_token(value: object) -> bool:
    return isinstance(value, str) and not isinstance(value, Numeral)
