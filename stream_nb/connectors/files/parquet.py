"""Reads a Parquet file from its first new row."""

import functools
import io
from collections.abc import Iterator

from stream_nb.connectors.files.bookmarks import Block, FileCursor, digest_of
from stream_nb.connectors.files.fingerprints import hash_rows
from stream_nb.connectors.files.unpacking import CHUNK
from stream_nb.connectors.source import Pause, SourceConfig, SourceStream, StoppedError
from stream_nb.formats.parquet import parquet_tables
from stream_nb.native.arrays import Array
from stream_nb.records.table import Frame


def read_parquet(file: io.BufferedReader, cursor: FileCursor, config: SourceConfig) -> SourceStream:
    def check_stop() -> None:
        if config.stop.is_set():
            raise StoppedError

    def chunks() -> Iterator[bytes]:
        file.seek(0)
        while chunk := file.read(CHUNK):
            check_stop()
            yield chunk

    def tables(skip: int) -> Iterator[tuple[Frame, float]]:
        for table, progress in parquet_tables(file, cursor.origin.name, skip):
            check_stop()
            if table.size:
                yield table, progress

    if cursor.must_search:
        learned, answered, _ = cursor.search_by_bytes(chunks)
        cursor.origin.answered = answered.get("records", 0)
        cursor.search(((Block(t), _hashes(t)) for t, _ in tables(0)), learned.get("records", 0))
    cursor.begin()
    if not cursor.is_read:
        for table, _ in tables(cursor.records) if cursor.records < cursor.start.records else ():
            known = _hashes(table)[: cursor.start.records - cursor.records]
            cursor.skip(known)
            if cursor.records == cursor.start.records:
                break
        for table, progress in tables(cursor.records):
            yield cursor.batch(Block(table), functools.partial(_hashes, table), progress)
    cursor.finish()
    yield Pause.END


def _hashes(table: Frame) -> Array:
    """The names of the columns are part of each row."""
    frame = table.columns(())[0]
    names = digest_of("\0".join(frame.columns).encode())
    hashes: Array = hash_rows(frame) ^ int(names, 16)
    return hashes
