"""What the joiner needs to know of a batch's records: their ids, features and times.

Ids and features are known by 64-bit hashes, which are stored, and so must never change.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash

from stream_nb.batches import TypedBatch, TypedStream
from stream_nb.connectors.source import SourceBatch
from stream_nb.errors import RecordError, SettingsError
from stream_nb.model.rows import Rows
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.byte_ops import bits_of, word_at
from stream_nb.native.decorators import inlined, kernel
from stream_nb.native.hash_table import mix
from stream_nb.records import values
from stream_nb.records.batch import pack
from stream_nb.records.schema import Schema

_LONG = 64  # bytes


class Arrivals:
    """Reads each column once for a table, which may come as many batches."""

    def __init__(self) -> None:
        self._source: SourceBatch | None = None
        self._columns: dict[str | None, Any] = {}
        self.first_id = ""  # for a message

    def keys(self, batch: TypedBatch) -> Array:
        """The key of each record's id, or 0."""
        name, columns = batch.typed.schema.settings.roles.get("id"), self._of(batch)
        if name is None:
            return np.zeros(len(batch.typed.accepted), np.int64)
        if None not in columns:
            spans, data = batch.source.table.spans(name)
            columns[None] = _keys(spans, data)
            if not self.first_id and len(spans):
                self.first_id = data[slice(*spans[0])].tobytes().decode(errors="replace")
        keys: Array = columns[None][batch.typed.accepted]
        return keys

    def field(self, batch: TypedBatch, name: str) -> list[Any]:
        if name not in (columns := self._of(batch)):
            columns[name] = batch.source.table.values(name)
        return list(map(columns[name].__getitem__, batch.typed.accepted.tolist()))

    def _of(self, batch: TypedBatch) -> dict[str | None, Any]:
        if batch.source is not self._source:
            self._source, self._columns = batch.source, {}
        return self._columns


def check_first_events(items: TypedStream) -> TypedStream:
    """The stage that refuses a wrong --id or --time, with which files would be read in vain."""
    checked = False
    for item in items:
        if not checked and isinstance(item, TypedBatch) and item.size:
            checked, schema, table = True, item.typed.schema, item.source.table
            roles = schema.settings.roles
            for role in ("id", "time") if (item.typed.rows.steps["label"] == NONE).all() else ():
                if role in roles and not any(map(id_text, table.values(roles[role]))):
                    raise SettingsError(
                        f"The first events of {item.source.origin.name} have no {roles[role]!r}, "
                        f"which their labels need, so nothing was read. Check --{role}. The fields "
                        f"are {values.shown(list(table.names))[1:-1]}."
                    )
        yield item


def id_text(value: Any) -> str:
    """An id as it is compared. Empty if the record has none."""
    return "" if value is None else str(value).strip()


def keys_of(ids: Sequence[Any]) -> Array:
    spans, data = pack([id_text(each).encode(errors="surrogatepass") for each in ids])
    return _keys(spans, np.frombuffer(data, np.uint8))


def label_of_setting(schema: Schema, name: str) -> str | None:
    try:
        label: str | None = schema.labels.read(getattr(schema.settings, name))
    except RecordError as error:
        raise SettingsError(f"--{name.replace('_', '-')} is wrong: {error}.") from None
    return label


def times_of(batch: TypedBatch) -> Array:
    """By the time field, else by the source's timestamps. NaN where there is neither."""
    typed, timestamps = batch.typed, batch.source.timestamps
    if typed.schema.settings.time is not None or timestamps is None:
        return typed.rows.steps["time"]
    stamps = timestamps()[typed.accepted]
    # One producer with a wrong clock must not end every wait.
    return np.where((stamps > 0) & ~values.is_future(stamps), stamps, np.nan)


def salts_of(schema: Schema) -> Array:
    """A hash of each feature's name. That of the time is 0: a label has a time of its own."""
    names, time = [name for group in schema.groups for name in group], schema.settings.time
    hashes = [name != time and xxhash.xxh3_64_intdigest(name.encode()) >> 1 | 1 for name in names]
    return np.array(hashes, np.int64)


def contents_of(rows: Rows, salts: Array) -> Array:
    """A hash of each row's features, whatever their order. 0 if it has none."""
    contents = np.zeros(size := len(rows.steps), np.int64)
    _contents(
        contents, rows.numbers[:size], rows.binned[:size], rows.cells[:size], rows.data, salts
    )
    return contents


def _keys(spans: Array, data: Array) -> Array:
    keys, data = np.zeros(len(spans), np.int64), data.view()
    data.flags.writeable = False
    unusual = np.zeros(len(spans), np.bool_)
    _hash_ids(np.ascontiguousarray(spans, np.int64), data, keys, unusual)
    if unusual.any():  # older snapshots know these only by their digests
        digests = [xxhash.xxh3_128_hexdigest(data[a:b].data) for a, b in spans[unusual].tolist()]
        keys[unusual] = keys_of(digests)
    return keys


@kernel
def _hash_ids(spans: Array, data: Array, keys: Array, unusual: Array) -> None:
    for row in range(len(spans)):
        start, end = spans[row, 0], spans[row, 1]
        if start < end:
            keys[row], bits = _hash(data, start, end, 0) | 1, 0
            for at in range(start, end):
                bits |= data[np.uint64(at)]
            unusual[row] = end - start > _LONG or bits >= 0x80


@kernel
def _contents(
    contents: Array, numbers: Array, binned: Array, cells: Array, data: Array, salts: Array
) -> None:
    for row in range(len(contents)):
        content = first = 0
        for group in (numbers, binned):
            for field in range(group.shape[1]):
                x = group[row, field]
                content ^= 0 if math.isnan(x) else mix(bits_of(x + 0.0), salts[first + field])
            first += group.shape[1]
        for field in range(cells.shape[1]):
            start, end, salt = cells[row, field, 0], cells[row, field, 1], salts[first + field]
            content ^= _hash(data, start, end, salt) if start < end and salt else 0
        contents[row] = content


@inlined
def _hash(data: Array, start: int, end: int, salt: int) -> int:
    code = mix(end - start, salt)
    for at in range(start, end, 8):
        code = mix(code, np.int64(word_at(data, at, end - at)))
    return code
