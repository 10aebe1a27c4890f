"""Protobuf messages turned into JSON.

Google's own JSON would leave out zeros, quote 64-bit numbers, and refuse a time past the year 9999.
"""

import base64
import functools
import importlib
import re
from collections.abc import Mapping
from typing import Any

from google.protobuf import json_format, message_factory, text_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from stream_nb.connectors.kafka.logical_types import (
    NANOS,
    Converter,
    decimal,
    time_of_day,
    timestamp,
    to_json,
)
from stream_nb.errors import RecordError

_ROOT = "stream-nb/message.proto"
_CACHE_SIZE = 1000  # message types

# A registry lists no reference for the files of Google and Confluent.
_GOOGLE_FILE = re.compile(r"(google/(?:protobuf|type)/\w+)\.proto")
_DECIMAL_FILES = ("confluent/type/decimal.proto", "confluent/types/decimal.proto")
_DECIMAL_FILE = """
    syntax: "proto3" package: "confluent.type"
    message_type {
        name: "Decimal"
        field { name: "value" number: 1 type: TYPE_BYTES }
        field { name: "scale" number: 3 type: TYPE_INT32 }
    }
"""


class ProtobufDecoder:
    """Decodes the messages of one schema. It and its `references` are descriptors in base64."""

    def __init__(self, name: object, text: str, references: Mapping[str, str]) -> None:
        self._name, self._pool = name, DescriptorPool()
        try:
            self._file = _add_file(self._pool, _ROOT, {**references, _ROOT: text})
        except (DecodeError, TypeError, ValueError, ImportError, RecursionError) as error:
            raise RecordError(f"it is not valid Protobuf ({error})") from None
        self._message_class = functools.lru_cache(_CACHE_SIZE)(self._find_class)

    def __call__(self, body: bytes) -> bytes:
        try:
            indexes, start = _message_indexes(body)
            message = self._message_class(indexes).FromString(body[start:])
            return to_json(_plain(message)).encode()
        except (DecodeError, IndexError, ValueError, OverflowError, json_format.Error):
            raise RecordError(
                f"the message is not valid Protobuf for schema {self._name}"
            ) from None

    def _find_class(self, indexes: tuple[int, ...]) -> Any:
        names, types = [self._file.package], self._file.message_type
        for index in indexes:
            names.append(types[index].name)
            types = types[index].nested_type
        descriptor = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        return message_factory.GetMessageClass(descriptor)


def _add_file(pool: DescriptorPool, name: str, files: Mapping[str, str]) -> FileDescriptorProto:
    """Add a file to the pool, after those that it imports."""
    file = FileDescriptorProto()
    if name in files:
        file.ParseFromString(base64.b64decode(files[name], validate=True))
    elif google := _GOOGLE_FILE.fullmatch(name):
        importlib.import_module(f"{google[1].replace('/', '.')}_pb2").DESCRIPTOR.CopyToProto(file)
    elif name in _DECIMAL_FILES:
        text_format.Parse(_DECIMAL_FILE, file)
    # Any other stays empty, which will do for a file of options such as confluent/meta.proto.
    file.name = name
    for imported in file.dependency:
        try:
            pool.FindFileByName(imported)
        except KeyError:
            _add_file(pool, imported, files)
    pool.Add(file)
    return file


def _message_indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """The path to the message's type in its file, and where the message begins.

    The path's length comes first. A length of 0 stands for the file's first type.
    """
    length, position = _zigzag_varint(body, 0)
    indexes = []
    for _ in range(length):
        index, position = _zigzag_varint(body, position)
        indexes.append(index)
    return tuple(indexes) or (0,), position


def _zigzag_varint(data: bytes, start: int) -> tuple[int, int]:
    """A number that may not be negative, and the position after it."""
    number = 0
    for count, byte in enumerate(data[start : start + 5]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80 and not number & 1:
            return number >> 1, start + count + 1
    raise ValueError("not an index")


def _plain(message: Any) -> Any:
    return _message_converter(message.DESCRIPTOR)(message)


@functools.lru_cache(_CACHE_SIZE)
def _message_converter(descriptor: Descriptor) -> Converter:
    if descriptor.full_name in _WELL_KNOWN:
        return _WELL_KNOWN[descriptor.full_name]
    names = set(descriptor.fields_by_name)
    if descriptor.name == "VariableScaleDecimal" and names == {"scale", "value"}:  # Debezium's
        return _decimal
    fields = [(f.name, f.has_presence, _field_converter(f)) for f in descriptor.fields]
    # A field without presence is not sent when it is zero, so there absent means zero.
    return lambda message: {
        name: None if optional and not message.HasField(name) else convert(getattr(message, name))
        for name, optional, convert in fields
    }


def _field_converter(field: FieldDescriptor) -> Converter:
    if field.message_type and field.message_type.GetOptions().map_entry:
        convert = _value_converter(field.message_type.fields_by_name["value"])
        return lambda entries: {key: convert(entries[key]) for key in sorted(entries)}
    convert = _value_converter(field)
    return (lambda values: list(map(convert, values))) if field.is_repeated else convert


def _value_converter(field: FieldDescriptor) -> Converter:
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return lambda number: names.get(number, number)
    return _plain if field.message_type else lambda value: value


def _decimal(message: Any) -> float:
    return decimal(message.scale, message.value)


def _date(day: Any) -> str | None:
    """None for a part of a date, such as a birthday without its year."""
    whole = day.year and day.month and day.day
    return f"{day.year:04}-{day.month:02}-{day.day:02}" if whole else None


_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_AS_IN_JSON = ("Struct", "Value", "ListValue", "FieldMask")
_WELL_KNOWN: dict[str, Converter] = {
    **{f"google.protobuf.{name}Value": lambda wrapper: wrapper.value for name in _WRAPPED},
    **{f"google.protobuf.{name}": json_format.MessageToDict for name in _AS_IN_JSON},
    "google.protobuf.Timestamp": lambda at: timestamp(NANOS, at.seconds * NANOS + at.nanos),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / NANOS,
    "google.type.Date": _date,
    "google.type.TimeOfDay": lambda at: time_of_day(
        NANOS, (at.hours * 3600 + at.minutes * 60 + at.seconds) * NANOS + at.nanos
    ),
    "confluent.type.Decimal": _decimal,
}
