"""Quick readings of plain bodies. Where one could differ from the readers', it gives None."""

import functools
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from stream_nb.records.batch import TypedRows, blank_rows
from stream_nb.records.json_text import struct_of
from stream_nb.records.limits import MAX_NUMBER
from stream_nb.records.schema import Schema
from stream_nb.server.limits import MAX_RECORDS

_decode = msgspec.json.Decoder(dict[str, str | int | float | bool | None]).decode


def flat_record(body: bytes, schema: Schema) -> dict[str, Any] | None:
    """One for `Queue.put_plain`. An id such as 1.50 would lose its spelling."""
    try:
        record = _decode(body)
    except ValueError:
        return None
    return None if isinstance(record.get(schema.settings.roles.get("id", "")), float) else record


def batch_of_numbers(body: bytes, schema: Schema) -> TypedRows | None:
    """Of a list of records that have a number for each field, for a model of nothing else."""
    decoder = _decoder_for(schema)
    if decoder is None or body.count(b"{") > MAX_RECORDS:
        return None
    try:
        records = decoder.decode(body)
    except ValueError:
        return None
    size, rows = len(records), blank_rows(len(records), schema)
    values = chain.from_iterable(map(msgspec.structs.astuple, records))
    rows.numbers.reshape(-1)[:] = np.fromiter(values, np.float64, rows.numbers.size)
    if not (np.abs(rows.numbers) <= MAX_NUMBER).all():
        return None
    return TypedRows(schema, rows, [], np.arange(size), [], 0, size)


@functools.lru_cache(1)
def _decoder_for(schema: Schema) -> msgspec.json.Decoder[list[Any]] | None:
    numeric, binned, counted = schema.groups
    if binned or counted or not numeric or schema.settings.id is not None:
        return None
    record = struct_of(tuple(numeric), float)
    return msgspec.json.Decoder(list[record]) if record else None  # type: ignore[valid-type]
