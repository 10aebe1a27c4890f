"""Avro messages turned into JSON."""

import io
import json
from collections.abc import Mapping
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from stream_nb.connectors.kafka.logical_types import converter_for, to_json
from stream_nb.errors import RecordError

# fastavro's converters fail on values that producers do write, and know nothing of Connect. So a
# schema gets a logical type of our own, and holds its converter under the same name.
_OURS = "stream-nb"


def _convert(value: Any, schema: Any, _reader_schema: object) -> Any:
    return schema[_OURS](value)


LOGICAL_READERS.update(
    {f"{kind}-{_OURS}": _convert for kind in ("int", "long", "bytes", "fixed", "record")}
)


class AvroDecoder:
    """Decodes the messages of one schema. Each of its `references` follows those that it uses."""

    def __init__(self, name: object, text: str, references: Mapping[str, str]) -> None:
        self._name = name
        named: dict[str, Any] = {}
        for reference in references.values():
            _parse(reference, named)
        self._schema = _parse(text, named)
        _check_bounded(self._schema, named, ())

    def __call__(self, body: bytes) -> bytes:
        stream = io.BytesIO(body)
        try:
            wrapper: Any = fastavro.schemaless_reader(stream, self._schema, None)
        except Exception:  # noqa: BLE001 - damaged bytes raise errors of many kinds
            raise RecordError(f"the message is not valid Avro for schema {self._name}") from None
        if stream.tell() != len(body):
            raise RecordError(f"the message has more bytes than schema {self._name} accounts for")
        return to_json(wrapper["value"]).encode()


def _parse(text: str, named: dict[str, Any]) -> Any:
    """The schema as the one field of a record, since only a record keeps the types that it names.

    `named` holds the types that the schema may refer to, and gains its own.
    """
    try:
        field = {"name": "value", "type": json.loads(text, object_hook=_for_reading)}
        wrapper = {"type": "record", "name": "_StreamNBMessage", "fields": [field]}
        return fastavro.parse_schema(wrapper, named)
    except Exception as error:  # noqa: BLE001 - fastavro raises errors of many kinds
        raise RecordError(f"it is not valid Avro ({error})") from None


def _for_reading(part: dict[str, Any]) -> dict[str, Any]:
    """One object of a schema, with our converter in place of fastavro's."""
    part.pop("default", None)  # reading needs none, and registries accept invalid ones
    convert = converter_for(part.pop("logicalType", None), part) or converter_for(
        part.get("connect.name"), part.get("connect.parameters", {})
    )
    return part | {"logicalType": _OURS, _OURS: convert} if convert else part


def _check_bounded(schema: Any, named: dict[str, Any], within: tuple[str, ...]) -> bool:
    """Whether a value takes any bytes. Refuses a schema whose decoding might never end."""
    if isinstance(schema, list):
        return bool([_check_bounded(branch, named, within) for branch in schema])
    if isinstance(schema, str):
        if schema in within:
            raise RecordError(f"{schema} contains itself")
        return _check_bounded(named[schema], named, within) if schema in named else schema != "null"
    if schema["type"] in ("record", "error"):
        inside = (*within, schema["name"])
        return bool(sum(_check_bounded(field["type"], named, inside) for field in schema["fields"]))
    if schema["type"] == "map":
        _check_bounded(schema["values"], named, within)
    if schema["type"] == "array" and not _check_bounded(schema["items"], named, within):
        raise RecordError("it has an array of items that hold nothing")
    return bool(schema["type"] != "null" and schema.get("size") != 0)
