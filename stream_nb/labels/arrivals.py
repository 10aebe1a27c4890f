"""What the joiner needs to know of a parcel's records: their ids, labels, times and sizes."""

import time
from typing import Any

import numpy as np
import xxhash

from stream_nb.connectors.source import SourceBatch
from stream_nb.model.rows import Rows
from stream_nb.native.arrays import Array
from stream_nb.pipeline.intake import TypedBatch

_LONG = 64  # characters; a longer id is known by its hash


class Arrivals:
    """Reads each column once for a table, which may come as many parcels."""

    def __init__(self) -> None:
        self._delivery: SourceBatch | None = None
        self._columns: dict[str, list[Any]] = {}

    def keys(self, parcel: TypedBatch) -> list[str | None]:
        name = parcel.batch.schema.settings.roles.get("id")
        if name is None:
            return [None] * len(parcel.batch.accepted)
        keys = ["" if value is None else str(value).strip() for value in self.field(parcel, name)]
        return [
            (key if len(key) <= _LONG and key.isascii() else _hash(key)) or None for key in keys
        ]

    def field(self, parcel: TypedBatch, name: str) -> list[Any]:
        if parcel.delivery is not self._delivery:
            self._delivery, self._columns = parcel.delivery, {}
        if name not in self._columns:
            self._columns[name] = parcel.delivery.table.values(name)
        return list(map(self._columns[name].__getitem__, parcel.batch.accepted.tolist()))


def labels_of(parcel: TypedBatch) -> list[str | None]:
    batch = parcel.batch
    return list(map([*batch.labels, None].__getitem__, batch.rows.steps["label"].tolist()))


def times_of(parcel: TypedBatch) -> Array:
    """By the time field, else by Kafka's timestamp. NaN where there is neither."""
    batch, messages = parcel.batch, parcel.delivery.messages
    if batch.schema.settings.time is not None or messages is None:
        return batch.rows.steps["time"]
    stamps = np.array([messages[row].timestamp for row in batch.accepted.tolist()]) / 1000
    # One producer with a wrong clock must not end every wait.
    return np.where((stamps > 0) & (stamps < time.time() + 300), stamps, np.nan)


def contents_of(rows: Rows) -> tuple[Array, Array]:
    """Whether each row has any feature, and the bytes that it takes."""
    size = len(rows.steps)
    numbers, binned, cells = rows.numbers[:size], rows.binned[:size], rows.cells[:size]
    text = (cells[:, :, 1] - cells[:, :, 0]).sum(axis=1)
    filled = (text > 0) | ~np.isnan(numbers).all(axis=1) | ~np.isnan(binned).all(axis=1)
    return filled, text + 8 * (numbers.shape[1] + binned.shape[1] + 2 * cells.shape[1])


def _hash(key: str) -> str:
    return xxhash.xxh3_128_hexdigest(key.encode(errors="surrogatepass"))
