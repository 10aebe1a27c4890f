"""The bodies of requests and responses: records in, and JSON or a refusal out."""

import functools
import re
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np
from starlette.responses import Response

from stream_nb.errors import RecordError
from stream_nb.formats.format import TextTable
from stream_nb.formats.json_formats import JsonDocument
from stream_nb.formats.json_table import JsonTable
from stream_nb.model.model import COUNTED, NUMBERS
from stream_nb.native.arrays import Array
from stream_nb.pipeline.selection import Request
from stream_nb.records.json_text import json_lines, struct_of
from stream_nb.records.schema import Schema
from stream_nb.records.table import Table
from stream_nb.server.limits import MAX_RECORDS

JSON = "application/json"

_LIST = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")
_decode_flat = msgspec.json.Decoder(dict[str, str | int | float | bool | None]).decode
_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    408: {"connection": "close"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


class Events(NamedTuple):
    """The records of a query that have an id and no label."""

    table: TextTable
    rows: list[int]


class RefusedError(Exception):
    """A request is answered with this status, and a message that gives the cause and the cure."""

    def __init__(self, status: int, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status, self._details = status, details

    def response(self) -> Response:
        body = json_lines([{"error": str(self), **self._details}])
        return Response(body, self.status, _HEADERS.get(self.status), JSON)


class StoppingError(RefusedError):
    def __init__(self) -> None:
        super().__init__(503, "The server is stopping, and has done nothing with this request.")


class BadRecordError(RefusedError):
    def __init__(self, table: Table, row: int, error: RecordError, schema: Schema) -> None:
        cure = schema.cure_for(error.field)
        message = f"Record {row + 1} was refused: {error}." + (f" {cure}" if cure else "")
        super().__init__(422, message, record=row + 1, field=error.field, cause=str(error))
        self.table, self.row, self.error = table, row, error


def json_response(data: Any) -> Response:
    return Response(json_lines([data]), media_type=JSON)


def is_list(body: bytes) -> bool:
    return bool(_LIST.match(body))


def read_body(body: bytes, max_records: int = MAX_RECORDS) -> TextTable:
    """The table of one record or of a list, by the readers that files use."""
    if not is_list(body):
        return JsonTable.of([body])
    if not body.rstrip().endswith(b"]"):
        raise RefusedError(422, "The body is not valid JSON: its list does not end with a ].")
    table = JsonDocument().cut(body, 1, max_records + 1, final=True).table
    if table.size > max_records:
        raise RefusedError(
            413, f"The list has more than {max_records:,} records. Send it in parts."
        )
    return table


class _ForgetBody(msgspec.Struct, forbid_unknown_fields=True):
    ids: list[str | int] | None = None
    since: str | float | None = None
    until: str | float | None = None
    where: dict[str, str | int | float | bool] = {}
    records: msgspec.Raw = msgspec.Raw()
    erase: bool = False
    again: bool = False


def read_forget_request(body: bytes) -> Request:
    try:
        given = msgspec.json.decode(body, type=_ForgetBody)
    except (ValueError, RecursionError) as error:
        cure = f"It is an object with some of: {', '.join(_ForgetBody.__struct_fields__)}."
        raise RefusedError(422, f"The body is wrong: {error}. {cure}") from None
    tables = [read_body(bytes(given.records))] if len(given.records) else None
    selectors = given.ids, given.since, given.until, given.where, tables
    return Request(*selectors, erase=given.erase, again=given.again, strict=True)


def read_flat_record(body: bytes, schema: Schema) -> dict[str, Any] | None:
    """A record of single values with Python's numbers, which are far quicker to decode.

    None for any other body, and where a number such as 1.50 would lose a spelling that counts.
    """
    try:
        record = _decode_flat(body)
    except ValueError:
        return None
    spelled = (*schema.groups[COUNTED], schema.settings.roles.get("id", ""))
    return None if float in map(type, map(record.get, spelled)) else record


def read_number_list(body: bytes, schema: Schema) -> Array | None:
    """A matrix of records with a number for each field, if the model has no other kind or id."""
    decoder = _number_list_decoder(schema)
    if decoder is None or body.count(b"{") > MAX_RECORDS:
        return None
    try:
        records, width = decoder.decode(body), len(schema.groups[NUMBERS])
    except ValueError:
        return None
    numbers = chain.from_iterable(map(msgspec.structs.astuple, records))
    return np.fromiter(numbers, float, len(records) * width).reshape(-1, width)


@functools.lru_cache(1)
def _number_list_decoder(schema: Schema) -> msgspec.json.Decoder[list[Any]] | None:
    numeric, binned, counted = schema.groups
    if binned or counted or not numeric or schema.settings.id is not None:
        return None
    record = struct_of(tuple(numeric), float)
    return msgspec.json.Decoder(list[record]) if record else None  # type: ignore[valid-type]
