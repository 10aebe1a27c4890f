"""Parquet files, read a slice of rows at a time."""

import io
from collections.abc import Iterator

from stream_nb.connectors.files.bookmarks import Bookmarks, FileCursor
from stream_nb.connectors.files.unpacking import CHUNK
from stream_nb.connectors.source import (
    Origin,
    Pause,
    Positions,
    SourceBatch,
    SourceConfig,
    SourceStream,
    numbering,
)
from stream_nb.formats.parquet import parquet_tables


def read_parquet(
    file: io.BufferedReader,
    name: str,
    config: SourceConfig,
    bookmarks: Bookmarks | None,
    rewindable: bool,
) -> SourceStream:
    """Its bookmark covers the whole file, which cannot grow, and counts the rows that are done."""

    def chunks() -> Iterator[bytes]:
        file.seek(0)
        return iter(lambda: file.read(CHUNK), b"")

    trail = FileCursor(name, chunks, config if rewindable else SourceConfig(), bookmarks)
    if config.positions is not None:
        for chunk in chunks():
            trail.advance(chunk)
    done, bookmark = trail.start.records, trail.ahead(b"")
    origin = Origin(name, is_new=not done, rewindable=rewindable, answered=trail.answered)
    for table, progress in parquet_tables(file, name, done):
        if config.stop.is_set():
            return

        def positions(rows: int, before: int = done) -> Positions:
            return bookmark(0, before + rows, 0) if rewindable else {}

        ids, done = numbering(done, table.size), done + table.size
        yield SourceBatch(origin, table, ids, positions, progress)
    trail.leave(done, 0)
    yield Pause.END
