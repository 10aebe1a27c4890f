"""Parquet, read a slice of rows at a time."""

import io
from collections.abc import Iterator
from typing import Any

from stream_nb.errors import StreamNBError
from stream_nb.records.table import Frame

_MAX_ROWS = 1 << 16


def parquet_tables(file: io.BufferedReader, name: str, skip: int) -> Iterator[tuple[Frame, float]]:
    """The rows after the first `skip`, each table with the share of the file that is then read."""
    import polars as pl

    try:
        raw: Any = file.raw
        raw.seek(0)  # polars starts where the descriptor stands, which a buffer hides
        rows = pl.scan_parquet(raw if isinstance(raw, io.FileIO) else raw.read())
        done, total = skip, rows.select(pl.len()).collect().item()
        for frame in rows.slice(skip).collect_batches(chunk_size=_MAX_ROWS):
            done += frame.height
            yield Frame(frame), done / total
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise StreamNBError(f"{name} cannot be read as Parquet: {error}") from None
