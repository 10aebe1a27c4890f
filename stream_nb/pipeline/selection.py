"""Which records are to be forgotten: the request, and its test of events and of raw records."""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import xxhash

from stream_nb.errors import RecordError, SettingsError
from stream_nb.labels.arrivals import id_text, keys_of
from stream_nb.model.model import COUNTED, GROUP_OF
from stream_nb.model.rows import Rows
from stream_nb.native.arrays import Array
from stream_nb.records import values
from stream_nb.records.schema import Schema
from stream_nb.records.table import Table
from stream_nb.settings import TEXT_KINDS

# What may be a value in a line of an unknown format: a cell, a quoted text, or a word.
_PIECES = [re.compile(each) for each in (r"[^,;|\t]+", r'[^"]+', r"[^\s,;|\"=]+", r"[\w.@+-]+")]


class NotForgottenError(SettingsError):
    """A request to forget was refused, and nothing has changed."""


class Request(NamedTuple):
    """The selectors, which narrow each other, and what to do with their records."""

    ids: Sequence[Any] | None = None
    since: Any = None
    until: Any = None
    where: Mapping[str, Any] = {}
    tables: Sequence[Table] | None = None  # the records themselves
    erase: bool = False
    again: bool = False  # subtract even what has been subtracted before
    strict: bool = False  # a record that cannot be read refuses all

    @property
    def has_span(self) -> bool:
        return self.since is not None or self.until is not None

    def digest(self) -> int:
        """Of the selectors. It is too short to tell much about them."""
        ids = sorted(map(id_text, self.ids or ()))
        selectors = ascii((ids, self.since, self.until, sorted(self.where.items())))
        digest = xxhash.xxh32(selectors.encode())
        for table in self.tables or ():
            for row in range(table.size):
                digest.update(table.original(row))
        return digest.intdigest()


class Selection:
    """A request's ids, span of time and values, as one schema reads them."""

    def __init__(self, request: Request, schema: Schema) -> None:
        self._request, self._schema, self._roles = request, schema, schema.settings.roles
        if request[:5] == Request()[:5]:
            raise NotForgottenError(
                "Say which records to forget: by ids, a span of time, a field's value, or the "
                "records themselves."
            )
        if request.ids is not None and "id" not in self._roles:
            raise NotForgottenError("This model has no --id. Give the records themselves.")
        self.ids = [text for each in request.ids or () if (text := id_text(each))]
        self.since, self.until = _time(request.since, -math.inf), _time(request.until, math.inf)
        if self.since >= self.until:
            raise NotForgottenError("The span of time is empty: since must be before until.")
        names = schema.names.match(list(request.where))
        self._where = dict(zip(names, request.where.values(), strict=True))
        self._wanted = {name: self._typed(name, value) for name, value in self._where.items()}
        self._keys = keys_of(self.ids)

    def marks(self, rows: Rows, keys: Array, labels: Array, names: Sequence[Any]) -> Array:
        """Which rows pass. `keys` are those of their ids, and `labels` positions in `names`."""
        passes = np.ones(size := len(keys), np.bool_)
        if self._request.ids is not None:
            passes &= np.isin(keys, self._keys)
        if self._request.has_span:
            passes &= (self.since <= rows.steps["time"]) & (rows.steps["time"] < self.until)
        for name, wanted in self._wanted.items():
            if name == self._roles.get("label"):
                same = [x is not None and self._schema.labels.key(x) == wanted for x in names]
                passes &= np.array([*same, False])[labels]
                continue
            group = GROUP_OF[self._schema.fields[name].kind]
            column = rows[1 + group][:size, self._schema.groups[group].index(name)]
            if group != COUNTED:
                passes &= column == wanted
                continue
            data, spans = rows.data.tobytes(), column[passes].tolist()
            passes[passes] = [self._compared(name, data[a:b]) == wanted for a, b in spans]
        return passes

    def may_name(self, text: bytes, keys: set[int]) -> bool:
        """Whether a raw record has one of these ids, or may pass. It may be of any format."""
        record, name = self._fields_of(text), self._roles.get("id")
        found = list(record.values()) if record else _pieces(text.decode(errors="replace"))

        def values_of(name: str | None) -> list[Any]:
            return [record.get(name)] if record else found

        own_id = record.get(name)
        own_keys = keys_of(found if own_id is None else [own_id]).tolist()
        if keys.intersection(own_keys):
            return True
        if self._request.tables is not None:
            return False
        if self._request.ids is not None and not np.isin(own_keys, self._keys).any():
            return False
        if self._request.has_span and "time" in self._roles:
            if not any(self.since <= t < self.until for t in times(values_of(self._roles["time"]))):
                return False
        elif self._request.has_span and own_id is not None:
            return False
        return all(_key(x) in map(_key, values_of(field)) for field, x in self._where.items())

    def signature(self, text: bytes) -> frozenset[str]:
        """The words of a raw record's values, which are the same in JSON and in a table."""
        record = self._fields_of(text)
        texts = map(str, record.values()) if record else [text.decode(errors="replace")]
        return frozenset(_PIECES[-1].findall(" ".join(texts).casefold()))

    def _fields_of(self, text: bytes) -> Mapping[Any, Any]:
        with contextlib.suppress(ValueError, RecursionError):
            flat = self._schema.names.flatten(msgspec.json.decode(text, type=dict[str, Any]))
            return {name: value for name, value in flat.items() if value is not None}
        return {}

    def _typed(self, name: str, value: Any) -> Any:
        schema = self._schema
        if name != self._roles.get("label") and name not in schema.features:
            cause = "is not a feature" if schema.knows(name) else "is not a field of this model"
            raise NotForgottenError(
                f"{name!r} {cause}, so no record can be found by it. Use the label, or one of "
                f"{values.shown(sorted(schema.features))}."
            )
        try:
            if name not in schema.features:
                return schema.labels.key(schema.labels.read(value))
            typed = schema.rule_of(name).by_row(value)
        except RecordError as error:
            raise NotForgottenError(f"No record can have that {name!r}: {error}.") from None
        if not isinstance(typed, bytes):
            return typed
        if not typed:
            raise NotForgottenError(f"That is no value of {name!r}: it stands for a missing one.")
        return self._compared(name, typed)

    def _compared(self, name: str, cell: bytes) -> bytes:
        """A category is followed by its spelling."""
        kind = self._schema.fields[name].kind
        return cell if kind in (*TEXT_KINDS, "calendar") else cell.partition(b"\xff")[0]


def times(raw: Sequence[Any]) -> Iterator[float]:
    """In seconds, or NaN for what is no time."""
    for value in raw:
        try:
            yield math.nan if value is None else values.to_seconds(value)
        except RecordError:
            yield math.nan


def _time(value: Any, default: float) -> float:
    if value is None:
        return default
    if math.isnan(seconds := next(times([value]))):
        raise NotForgottenError(
            f"{values.shown(value)} is not a time. Give it in ISO 8601, or as epoch seconds."
        )
    return seconds


def _pieces(text: str) -> list[str]:
    return list({piece for pattern in _PIECES for piece in pattern.findall(text)})


def _key(value: Any) -> str:
    return values.key(str(value), case_sensitive=False)
