"""Writes predictions as JSON. Numbers that came from the input keep their spelling."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import msgspec

from stream_nb.records.values import Numeral

_MANY_ROWS, _MOST_KEYS = 16, 512  # between these, a class of its own pays for being made


def json_lines(records: list[Any]) -> bytes:
    try:
        return _encoder.encode_lines(records)
    except UnicodeEncodeError:  # an id or a kept field has a lone surrogate
        return _encoder.encode_lines(_repaired(records))


def objects(keys: Sequence[str], columns: Iterable[Iterable[Any]], rows: int) -> Iterator[Any]:
    """For `json_lines`: an object for each row. A struct is quicker to make than a dict."""
    if not keys:
        return repeat({}, rows)
    if rows >= _MANY_ROWS and len(keys) <= _MOST_KEYS and (struct := struct_of(tuple(keys), Any)):
        return map(struct, *columns)
    return map(dict, map(zip, repeat(keys), zip(*columns, strict=True)))


@functools.lru_cache(16)
def struct_of(keys: tuple[str, ...], kind: Any) -> type[msgspec.Struct] | None:
    """An object with exactly these keys. None if one has a quote or a control character."""
    names = {f"x{i}": key for i, key in enumerate(keys)}
    try:
        fields = [(name, kind) for name in names]
        return msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False)
    except ValueError:
        return None


def _plain(value: Any) -> Any:
    return msgspec.Raw(value.encode()) if isinstance(value, Numeral) else str(value)


_encoder = msgspec.json.Encoder(enc_hook=_plain)


def _repaired(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        return type(value)(*map(_repaired, msgspec.structs.astuple(value)))
    if isinstance(value, dict):
        return {_repaired(key): _repaired(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_repaired, value))
    return value.encode(errors="replace").decode() if type(value) is str else value
