"""Reads a text from its first new record, cutting it into tables as its chunks arrive."""

import contextlib
import functools
import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from stream_nb.connectors.files.bookmarks import Block, FileCursor, ReadSettings
from stream_nb.connectors.files.fingerprints import Fingerprint, hash_spans
from stream_nb.connectors.source import (
    FIRST_ROWS,
    MAX_ROWS,
    SourceEvent,
    SourceStream,
    StoppedError,
)
from stream_nb.connectors.workers import with_results
from stream_nb.errors import StreamNBError
from stream_nb.formats.decoding import Chunks
from stream_nb.formats.delimited import Delimited
from stream_nb.formats.detection import open_format
from stream_nb.formats.format import Format, ReadOptions, TextTable
from stream_nb.formats.json_formats import JsonDocument
from stream_nb.native.arrays import Array
from stream_nb.records.limits import MAX_RECORD_BYTES, TOO_LARGE
from stream_nb.records.table import Refusal

log = logging.getLogger(__name__)

_LINE_END = re.compile(rb"\r\n|\n|\r")
_WORD = re.compile(rb"\w+")
_BOM = b"\xef\xbb\xbf"
_KEPT = 1 << 12  # bytes of a record that is too large to keep
_TITLE_LINES = 20
# These come from the model, or choose the text that a bookmark is then looked up for.
_NOT_REMEMBERED = ("label", "expected", "encoding", "sheet", "transpose")


class TextCutter:
    """Cuts chunks of UTF-8 into blocks of records. An empty chunk means that no more has come."""

    def __init__(self, name: str, chunks: Iterator[bytes], ends_on_stop: bool = False) -> None:
        self._ends_on_stop = ends_on_stop  # whether a stop ends the text after its last whole line
        self.limit = MAX_ROWS  # records in the next block
        self.header = b""  # all of a table up to its first record
        self.names = b""  # the line of that which names the columns
        self._name, self._chunks = name, chunks
        self._format: Format | None = None
        self._buffer, self._final = b"", False
        self._offset = self._lines = 0
        self._ignored, self._separator = b"\r", b","

    def open(self, suffix: str, options: ReadOptions, header: bytes) -> Iterator[SourceEvent]:
        """Finds the format and passes over any title. A table with no header gets `header`."""
        detected, added = None, b""
        while not detected and not self._final:
            if len(self._buffer) > 2 * MAX_RECORD_BYTES:
                raise StreamNBError(f"The first row of {self._name} has no end: {TOO_LARGE}.")
            yield from self._fill()
            added = b"" if _has_header(self._buffer, header) else header
            detected = open_format(added + self._buffer, suffix, options, self._final)
        if not detected:
            return
        self._format, text = detected.format, added + self._buffer
        if isinstance(detected.format, Delimited):
            self._ignored, self._separator = b'\r"', detected.format.separator.encode()
        if isinstance(detected.format, Delimited) and options.header:
            end = _LINE_END.search(text, detected.size)
            self.header = text[: end.start() if end else len(text)] + b"\n"
            names = self.header[detected.size :].removeprefix(_BOM).replace(b'"', b"")
            self.names = names.replace(self._separator, b"\0")
        if not added:
            yield from self.skip_to(detected.size, detected.lines)

    def skip_to(self, offset: int, lines: int) -> Iterator[SourceEvent]:
        self._lines = max(self._lines, lines)
        while self._offset < offset and (self._buffer or not self._final):
            self._use(min(len(self._buffer), offset - self._offset))
            if self._offset < offset:
                yield from self._fill()

    def blocks(self) -> Iterator[Block | SourceEvent]:
        unfinished = False
        while self._format and (self._buffer or not self._final):
            limit = self.limit
            cut = self._format.cut(self._buffer, self._lines + 1, limit, unfinished)
            if cut.table.size:
                yield Block(cut.table, self._offset, self._lines, unfinished)
            self._use(cut.size)
            self._lines += cut.lines
            drained = not cut.size or (cut.table.size < limit and cut.lines < limit)
            if not cut.size and len(self._buffer) > MAX_RECORD_BYTES:
                yield from self._refuse_large()
            elif drained and not self._final:
                yield from self._fill()
            elif not cut.size:
                unfinished = True

    def hashes(self, block: Block) -> Array:
        """Line ends, and a table's quotes and separator, may differ each time that it is saved."""
        marks = self._ignored, self._separator
        if not isinstance(table := block.table, TextTable):
            kept = table.original(0)
            return hash_spans(kept, np.array([0]), np.array([len(kept)]), *marks)
        starts, ends = table.places["start"], table.places["end"]
        if len(table.data) > MAX_RECORD_BYTES:  # as if `_refuse_large` had cut them
            ends = np.where(ends - starts > MAX_RECORD_BYTES, starts + _KEPT, ends)
        return hash_spans(table.data, starts, ends, *marks)

    def _fill(self) -> Iterator[SourceEvent]:
        """Waits for more bytes, or for the end."""
        try:
            for chunk in self._chunks:
                if chunk:
                    self._buffer += chunk
                    return
                yield SourceEvent.IDLE
        except StoppedError:
            if not self._ends_on_stop:
                raise
            self._buffer = self._buffer[: self._buffer.rfind(b"\n") + 1]
        self._final = True

    def _use(self, size: int) -> None:
        self._buffer, self._offset = self._buffer[size:], self._offset + size

    def _refuse_large(self) -> Iterator[Block | SourceEvent]:
        """Refuses the current line, without holding more than a chunk of it."""
        if isinstance(self._format, JsonDocument):  # where its next record begins cannot be known
            raise StreamNBError(
                f"{self._name}, line {self._lines + 1}: {TOO_LARGE}, or a brace is missing. "
                "Mend it, or write the records as JSON Lines."
            )
        offset, beginning = self._offset, _LINE_END.split(self._buffer[:_KEPT])[0]
        while not (b"\n" in self._buffer or b"\r" in self._buffer or self._final):
            self._use(len(self._buffer))
            yield from self._fill()
        end = _LINE_END.search(self._buffer)
        self._use(end.end() if end else len(self._buffer))
        self._lines += 1
        if beginning.strip():
            yield Block(Refusal(beginning, self._lines, TOO_LARGE), offset, self._lines - 1)


@dataclass
class TextReader:
    """One file or pipe of text. Each call of `chunks` reads what it holds now, from its start."""

    cursor: FileCursor
    chunks: Chunks
    options: ReadOptions
    suffix: str = ""
    inherited: ReadSettings = field(
        default_factory=ReadSettings
    )  # from the file before it in a log

    def read(
        self,
        progress: Callable[[], float | None] = lambda: None,
        growing: Iterator[bytes] | None = None,
    ) -> SourceStream:
        """With `growing`, the records come from those chunks, which wait for more."""
        cursor = self.cursor
        self.search()
        cursor.begin()
        if growing or not cursor.is_read:
            # A log's last record waits for more lines, and a pipe cannot give it again.
            ends_on_stop = bool(self.options.multiline) and not cursor.origin.rewindable
            cutter = TextCutter(cursor.origin.name, growing or self.chunks(), ends_on_stop)
            yield from self._open(cutter, cursor.layout)
            if growing:
                cursor.layout = ReadSettings(
                    cursor.layout.options, cutter.header or cursor.layout.header
                )
            cursor.fingerprint = cursor.start.before or Fingerprint(cutter.names)
            yield from cutter.skip_to(cursor.start.offset, cursor.start.lines)
            yield from self._batches(cutter, progress)
        cursor.finish()
        yield SourceEvent.END

    def search(self) -> None:
        """Sets the cursor's layout and start."""
        cursor = self.cursor
        cursor.layout = self._with_given(self.inherited)
        if not cursor.must_search:
            return
        learned, answered, alike = cursor.search_by_bytes(self.chunks)
        cursor.layout = (
            self._with_given(ReadSettings(learned["options"])) if learned else cursor.layout
        )
        cursor.layout = self._remembered_layout() or cursor.layout
        cursor.origin.answered = answered.get("records", 0)
        known = self._records_within(learned["size"]) if learned else 0
        cutter = self._opened(cursor.layout)
        cursor.fingerprint = Fingerprint(cutter.names)
        blocks = (block for block in cutter.blocks() if isinstance(block, Block))
        cursor.search(with_results(blocks, cutter.hashes), known)
        if alike and not cursor.start.records:
            raise cursor.repeats("a file that began the same")

    def _batches(self, cutter: TextCutter, progress: Callable[[], float | None]) -> SourceStream:
        cursor = self.cursor
        cutter.limit = min(cursor.start.records - cursor.records, MAX_ROWS) or FIRST_ROWS
        for block in cutter.blocks():
            if isinstance(block, SourceEvent):
                yield block
            elif cursor.records < cursor.start.records:
                cursor.skip(cutter.hashes(block))
                cutter.limit = min(cursor.start.records - cursor.records, MAX_ROWS) or FIRST_ROWS
            else:
                yield cursor.batch(block, functools.partial(cutter.hashes, block), progress())
                cutter.limit = MAX_ROWS

    def _open(self, cutter: TextCutter, layout: ReadSettings) -> Iterator[SourceEvent]:
        return cutter.open(self.suffix, self.options._replace(**layout.options), layout.header)

    def _opened(self, layout: ReadSettings) -> TextCutter:
        cutter = TextCutter(self.cursor.origin.name, self.chunks())
        list(self._open(cutter, layout))
        return cutter

    def _with_given(self, layout: ReadSettings) -> ReadSettings:
        """Flags beat what is remembered."""
        given = {
            name: value
            for name, value in self.options._asdict().items()
            if name not in _NOT_REMEMBERED and value != ReadOptions._field_defaults[name]
        }
        return ReadSettings(layout.options | given, layout.header)

    def _remembered_layout(self) -> ReadSettings | None:
        """That of an earlier file, if it gives this one the same first record."""
        bookmarks = self.cursor.bookmarks
        assert bookmarks is not None
        for stored in reversed(bookmarks.layouts):
            if (layout := self._with_given(stored)) == self._with_given(ReadSettings()):
                continue
            with contextlib.suppress(StreamNBError):  # it does not fit this file
                cutter = self._opened(layout)
                cutter.limit = 1
                if isinstance(first := next(cutter.blocks(), None), Block):
                    head = Fingerprint(cutter.names).digest(cutter.hashes(first))
                    marks = bookmarks.beginning_like(head, first.table)
                    if any(mark.layout == stored for mark in marks.values()):
                        return layout
        return None

    def _records_within(self, size: int) -> int:
        """How many records begin in the first bytes, as a bookmark of format 1 counts them."""
        count = 0
        for block in self._opened(self.cursor.layout).blocks():
            if isinstance(block, SourceEvent) or block.offset >= size:
                break
            if not isinstance(block.table, TextTable):
                count += 1
                continue
            places = block.table.places[block.table.places["start"] < size - block.offset]
            count += len(places)
            if len(places) and places["end"][-1] > size - block.offset:
                log.warning(
                    "Record %s of %s was half written when an earlier release read it, and stays "
                    "as it was read.",
                    *(f"{count:,}", self.cursor.origin.name),
                )
        return count


def _has_header(text: bytes, header: bytes) -> bool:
    """Whether one of the first lines has most of the names in the last line of `header`."""
    if not header:
        return True
    names = set(_WORD.findall(header.splitlines()[-1]))
    lines = text[: len(header) + (1 << 16)].splitlines()[:_TITLE_LINES]
    return any(2 * len(names.intersection(_WORD.findall(line))) > len(names) for line in lines)
