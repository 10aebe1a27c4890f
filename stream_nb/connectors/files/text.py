"""Cuts chunks of text into tables, as they arrive, and keeps count of where each record lies."""

import re
from collections.abc import Callable, Generator, Iterator

from stream_nb.connectors.files.bookmarks import FileCursor
from stream_nb.connectors.source import (
    FIRST_ROWS,
    MAX_ROWS,
    Origin,
    Pause,
    Positions,
    SourceBatch,
    SourceConfig,
    SourceStream,
    StoppedError,
    numbering,
)
from stream_nb.errors import StreamNBError
from stream_nb.formats.detection import Opening, open_format
from stream_nb.formats.format import Format, TextTable
from stream_nb.formats.json_formats import JsonDocument
from stream_nb.records.limits import MAX_RECORD_BYTES, TOO_LARGE
from stream_nb.records.table import Refusal

_LINE_END = re.compile(rb"\r\n|\n|\r")
_KEPT = 1 << 12  # bytes of a record that is too large to keep
_CONTINUED = "this was added to the last line of the file after that line had been read"


class Text:
    """An empty chunk means that nothing more has arrived. The chunks end where the text does."""

    def __init__(
        self, origin: Origin, chunks: Iterator[bytes], trail: FileCursor, config: SourceConfig
    ) -> None:
        self._origin, self._chunks, self._trail, self._reading = origin, chunks, trail, config
        self._buffer, self._final, self._limit = b"", False, FIRST_ROWS
        self._records, self._lines = trail.start.records, trail.start.lines

    def read(self, suffix: str, progress: Callable[[], float | None]) -> SourceStream:
        try:
            opening = yield from self._open(suffix)
            if opening:
                yield from self._go_to_start(opening)
                yield from self._cut_all(opening.format, progress)
        except StoppedError:
            return
        self._trail.leave(self._records, self._lines)
        yield Pause.END

    def _fill(self) -> SourceStream:
        """Wait for more bytes, or for the end."""
        for chunk in self._chunks:
            if self._origin.rewindable and self._reading.stop.is_set():
                raise StoppedError
            if chunk:
                self._buffer += chunk
                return
            yield Pause.IDLE
        self._final = True

    def _use(self, size: int) -> None:
        self._trail.advance(memoryview(self._buffer)[:size])
        self._buffer = self._buffer[size:]

    def _open(self, suffix: str) -> Generator[SourceBatch | Pause, None, Opening | None]:
        opening = None
        while not opening and not self._final:
            if len(self._buffer) > 2 * MAX_RECORD_BYTES:
                raise StreamNBError(
                    f"The first row of {self._origin.name} has no end: {TOO_LARGE}."
                )
            yield from self._fill()
            opening = open_format(self._buffer, suffix, self._trail.options, self._final)
        return opening

    def _go_to_start(self, opening: Opening) -> SourceStream:
        """Pass over the title, or over what an earlier run has read."""
        target, last = max(self._trail.start.size, opening.size), b"\n"
        self._lines = max(self._lines, opening.lines)
        while self._trail.size < target and (self._buffer or not self._final):
            size = min(len(self._buffer), target - self._trail.size)
            last = self._buffer[size - 1 : size] or last
            self._use(size)
            if self._trail.size < target:
                yield from self._fill()
        if self._records and last not in b"\r\n" and not isinstance(opening.format, JsonDocument):
            self._lines -= 1  # the end of the file was counted as the end of that line
            yield from self._refuse_line(_CONTINUED)

    def _cut_all(self, text_format: Format, progress: Callable[[], float | None]) -> SourceStream:
        while self._buffer or not self._final:
            cut = text_format.cut(self._buffer, self._lines + 1, self._limit, self._final)
            drained = cut.table.size < self._limit and cut.lines < self._limit
            if cut.table.size:
                yield self._delivery(cut.table, isinstance(text_format, JsonDocument), progress())
                self._limit = MAX_ROWS
            self._use(cut.size)
            self._records, self._lines = self._records + cut.table.size, self._lines + cut.lines
            if not cut.size and len(self._buffer) > MAX_RECORD_BYTES:
                yield from self._refuse_large(text_format)
            elif not self._final and (drained or not cut.size):
                yield from self._fill()

    def _delivery(self, table: TextTable, in_document: bool, progress: float | None) -> SourceBatch:
        records, lines = self._records, self._lines
        bookmark = self._trail.ahead(table.data)

        def positions(rows: int) -> Positions:
            if not self._origin.rewindable:
                return {}
            start, end, line = table.places[min(rows, table.size - 1)].item()
            if rows < table.size:
                return bookmark(start, records + rows, lines + line)
            # Not past the last record: a longer export has no `]` or blank line there.
            line += len(table.data[start:end].splitlines()) - in_document
            if not in_document and (line_end := _LINE_END.match(table.data, end)):
                end = line_end.end()
            return bookmark(end, records + rows, lines + line)

        return SourceBatch(self._origin, table, numbering(records, table.size), positions, progress)

    def _refuse_line(self, cause: str) -> SourceStream:
        """Refuse what is left of the current line, without holding more than a chunk of it."""
        beginning = b""
        while not (b"\n" in self._buffer or b"\r" in self._buffer or self._final):
            beginning += self._buffer[: _KEPT - len(beginning)]
            self._use(len(self._buffer))
            yield from self._fill()
        end = _LINE_END.search(self._buffer)
        beginning += self._buffer[: min(_KEPT - len(beginning), end.start() if end else _KEPT)]
        self._use(end.end() if end else len(self._buffer))
        self._lines += 1
        if beginning.strip():
            self._records += 1
            after = self._trail.ahead(b"")(0, self._records, self._lines)
            table, ids = Refusal(beginning, self._lines, cause), numbering(self._records - 1, 1)
            kept = after if self._origin.rewindable else {}
            yield SourceBatch(self._origin, table, ids, lambda _: kept)

    def _refuse_large(self, text_format: Format) -> SourceStream:
        if isinstance(text_format, JsonDocument):  # where its next record begins cannot be known
            raise StreamNBError(
                f"{self._origin.name}, line {self._lines + 1}: {TOO_LARGE}, or a brace is missing. "
                "Mend it, or write the records as JSON Lines."
            )
        yield from self._refuse_line(TOO_LARGE)
