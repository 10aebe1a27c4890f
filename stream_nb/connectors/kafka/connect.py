"""Kafka Connect's JSON: logical types in an envelope's schema, and decimals that have none."""

import base64
import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any

import msgspec

from stream_nb.connectors.kafka.logical_types import Converter, converter_for
from stream_nb.errors import RecordError, SettingsError
from stream_nb.records.inference import SAMPLE
from stream_nb.records.names import Names, lies_in
from stream_nb.records.values import shown

_CACHE_SIZE = 100  # schemas
_ENOUGH = 16  # distinct values, to tell decimals from codes
_UUID_BYTES = 16  # an id or a digest has so many, or more
# What a schema or a value of another shape raises.
_MISFITS = (ValueError, OverflowError, TypeError, LookupError, AttributeError, RecursionError)

_decode = msgspec.json.Decoder().decode
_members = msgspec.json.Decoder(dict[str, msgspec.Raw] | None).decode
_items = msgspec.json.Decoder(list[msgspec.Raw] | None).decode
_encode = msgspec.json.Encoder().encode


@functools.lru_cache(_CACHE_SIZE)
def payload_decoder(schema: bytes, path: tuple[str, ...]) -> Callable[[bytes], bytes] | None:
    """What converts the record at that path of a payload. None if the schema does not cover it."""
    try:
        part = _decode(schema)
        for key in path:
            part = _fields(part)[key]
        convert = _struct_converter(_fields(part))
    except _MISFITS:
        return None
    return (lambda text: _encode(convert(text))) if convert else bytes


def _fields(struct: dict[str, Any]) -> dict[str, Any]:
    return {field["field"]: field for field in struct["fields"]}


def _converter(schema: dict[str, Any]) -> Converter | None:
    """From a value's JSON to what is written in its place. None if it holds no logical type."""
    if logical := converter_for(schema.get("name"), schema.get("parameters", {})):
        return lambda text: None if (value := _decode(text)) is None else logical(value)
    if schema["type"] == "struct":
        return _struct_converter(_fields(schema))
    if schema["type"] == "array" and (item := _converter(schema["items"])):
        return lambda text: (items := _items(text)) and list(map(item, items))
    if schema["type"] == "map" and (entry := _converter(schema["values"])):
        if schema["keys"]["type"] == "string":
            return lambda text: (m := _members(text)) and {key: entry(m[key]) for key in m}
        return lambda text: (
            (pairs := _items(text))
            and [(key, entry(value)) for key, value in filter(None, map(_items, pairs))]
        )
    return None


def _struct_converter(fields: dict[str, Any]) -> Converter | None:
    converters = [(name, each) for name, field in fields.items() if (each := _converter(field))]

    def convert(text: bytes) -> dict[str, Any] | None:
        name = "the record"
        try:
            members = _members(text)  # those that are left alone keep their spelling
            for name, convert_member in converters:
                if members and name in members:
                    members[name] = convert_member(members[name])
        except _MISFITS:
            raise RecordError(f"{name} does not fit the schema in its envelope") from None
        return members

    return convert if converters else None


class DecimalCheck:
    """Stops a run whose first records hold decimals in base64 outside the `exempt` fields."""

    def __init__(self, exempt: Collection[str]) -> None:
        self._exempt, self._names = exempt, Names()
        self._values = defaultdict[str, set[str]](set)
        self._left = SAMPLE

    def check(self, records: Iterable[bytes]) -> None:
        if not self._left:
            return
        for text in records:
            with contextlib.suppress(*_MISFITS):
                for name, value in self._names.flatten(_decode(text)).items():
                    if isinstance(value, str) and value:
                        self._values[name].add(value[:32])
            self._left -= 1
            if not self._left:
                break
        for name, values in self._values.items():
            if _are_decimals(values) and not any(lies_in(name, k) for k in self._exempt):
                raise SettingsError(
                    f"The field {name!r} seems to hold decimals in base64, such as "
                    f"{shown(min(values))}, which cannot be read without their schema. If the "
                    "messages have one (value.converter.schemas.enable=true), use --unwrap "
                    "payload, or payload.after for Debezium. Or have them written as numbers: "
                    "decimal.handling.mode=double in Debezium, or "
                    "value.converter.decimal.format=NUMERIC in Connect. If they are not decimals, "
                    "declare the field with --categorical or --ignore."
                )


def _are_decimals(values: set[str]) -> bool:
    """Whether these distinct values are integers as Connect writes them, and unlike codes."""
    if len(values) < _ENOUGH or not all(map(_is_integer, values)):
        return False
    # Any four letters are valid base64. Codes have no padding, and use less of its alphabet.
    characters = set("".join(values))
    if "=" not in characters and not (len(characters) > 48 and characters & {"+", "/"}):
        return False
    decoded = list(map(base64.b64decode, values))
    is_text = all(data.isascii() and data.decode().isprintable() for data in decoded)
    negative = sum(data[0] >= 0x80 for data in decoded) / len(decoded)
    is_random = len(set(map(len, decoded))) == 1 and 0.1 < negative < 0.9
    return not (is_text or is_random)


def _is_integer(value: str) -> bool:
    """Whether it is the base64 of an integer in the fewest bytes, as Java writes it."""
    try:
        number = int.from_bytes(base64.b64decode(value), signed=True)
    except ValueError:
        return False
    size = max(number, ~number).bit_length() // 8 + 1
    return (
        size < _UUID_BYTES
        and base64.b64encode(number.to_bytes(size, signed=True)).decode() == value
    )
