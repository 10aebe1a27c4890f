"""What the joiner needs to know of a batch's records: their ids, labels, times and sizes."""

from typing import Any

import numpy as np
import xxhash

from stream_nb.batches import TypedBatch
from stream_nb.connectors.source import SourceBatch
from stream_nb.model.rows import Rows
from stream_nb.native.arrays import Array
from stream_nb.records import values

_LONG = 64  # characters; a longer id is known by its hash


class Arrivals:
    """Reads each column once for a table, which may come as many batches."""

    def __init__(self) -> None:
        self._source: SourceBatch | None = None
        self._columns: dict[str, list[Any]] = {}

    def keys(self, batch: TypedBatch) -> list[str | None]:
        name = batch.typed.schema.settings.roles.get("id")
        if name is None:
            return [None] * len(batch.typed.accepted)
        return list(map(event_key, self.field(batch, name)))

    def field(self, batch: TypedBatch, name: str) -> list[Any]:
        if batch.source is not self._source:
            self._source, self._columns = batch.source, {}
        if name not in self._columns:
            self._columns[name] = batch.source.table.values(name)
        return list(map(self._columns[name].__getitem__, batch.typed.accepted.tolist()))


def event_key(value: Any) -> str | None:
    """What an event is known by, from its id field. None if the record has no id."""
    key = "" if value is None else str(value).strip()
    if len(key) > _LONG or not key.isascii():
        return xxhash.xxh3_128_hexdigest(key.encode(errors="surrogatepass"))
    return key or None


def labels_of(batch: TypedBatch) -> list[str | None]:
    typed = batch.typed
    return list(map([*typed.labels, None].__getitem__, typed.rows.steps["label"].tolist()))


def times_of(batch: TypedBatch) -> Array:
    """By the time field, else by the source's timestamps. NaN where there is neither."""
    typed, timestamps = batch.typed, batch.source.timestamps
    if typed.schema.settings.time is not None or timestamps is None:
        return typed.rows.steps["time"]
    stamps = timestamps()[typed.accepted]
    # One producer with a wrong clock must not end every wait.
    return np.where((stamps > 0) & ~values.is_future(stamps), stamps, np.nan)


def contents_of(rows: Rows) -> tuple[Array, Array]:
    """Whether each row has any feature, and the bytes that it takes."""
    size = len(rows.steps)
    numbers, binned, cells = rows.numbers[:size], rows.binned[:size], rows.cells[:size]
    text = (cells[:, :, 1] - cells[:, :, 0]).sum(axis=1)
    filled = (text > 0) | ~np.isnan(numbers).all(axis=1) | ~np.isnan(binned).all(axis=1)
    return filled, text + 8 * (numbers.shape[1] + binned.shape[1] + 2 * cells.shape[1])
