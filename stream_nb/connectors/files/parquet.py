"""Reads a Parquet file from its first new row."""

import functools
import io
from collections.abc import Iterator

from stream_nb.connectors.files.bookmarks import Block, FileCursor, digest_of
from stream_nb.connectors.files.fingerprints import hash_rows
from stream_nb.connectors.source import SourceConfig, SourceEvent, SourceStream, until_stopped
from stream_nb.connectors.workers import with_results
from stream_nb.formats.decoding import CHUNK
from stream_nb.formats.parquet import parquet_tables
from stream_nb.native.arrays import Array
from stream_nb.records.table import Frame, Table


def read_parquet(file: io.BufferedReader, cursor: FileCursor, config: SourceConfig) -> SourceStream:
    def chunks() -> Iterator[bytes]:
        file.seek(0)
        return until_stopped(iter(lambda: file.read(CHUNK), b""), config.stop)

    def tables(skip: int = 0) -> Iterator[tuple[Frame, float]]:
        found = until_stopped(parquet_tables(file, cursor.origin.name, skip), config.stop)
        return ((table, progress) for table, progress in found if table.size)

    if cursor.must_search:
        learned, answered, _ = cursor.search_by_bytes(chunks)
        cursor.origin.answered = answered.get("records", 0)
        blocks = with_results((Block(t) for t, _ in tables()), lambda block: _hashes(block.table))
        cursor.search(blocks, learned.get("records", 0))
    cursor.begin()
    if not cursor.is_read:
        known = tables(cursor.records)
        while (left := cursor.start.records - cursor.records) > 0:
            cursor.skip(_hashes(next(known)[0])[:left])
        for table, progress in tables(cursor.records):
            yield cursor.batch(Block(table), functools.partial(_hashes, table), progress)
    cursor.finish()
    yield SourceEvent.END


def _hashes(table: Table) -> Array:
    """The names of the columns are part of each row, and their order is not."""
    frame = table.columns()[0]
    frame = frame[sorted(frame.columns)]
    names = digest_of("\0".join(frame.columns).encode())
    hashes: Array = hash_rows(frame) ^ int(names, 16)
    return hashes
