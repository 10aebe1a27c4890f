"""Positions in files. A file is known by its records, whatever its name, packing or line ends."""

import logging
import uuid
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec
import xxhash
from msgspec.structs import replace

from stream_nb.connectors.files.fingerprints import Fingerprint
from stream_nb.connectors.files.overlap import OverlapSearch, Sketch
from stream_nb.connectors.source import (
    Origin,
    Positions,
    SourceBatch,
    SourceConfig,
    numbering,
    until_stopped,
)
from stream_nb.errors import StreamNBError
from stream_nb.formats.decoding import Chunks
from stream_nb.native.arrays import Array
from stream_nb.records.table import Table

log = logging.getLogger(__name__)

MAX_SKETCHES = 256  # files read longer ago are known only by the digest of all their records
MAX_EARLIER = 32  # lengths at which runs left a growing file

_PREFIX = "file:"
_FORMAT_1_HEAD = 4096


class ContinuedError(StreamNBError):
    """A record that was learned as a file's last has grown since."""


class ReadSettings(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a text was read, so that resuming needs no flags."""

    options: dict[str, Any] = {}  # those that differ from the defaults
    header: bytes = b""  # of a followed table, for the files after it that lack their own


class LogMark(msgspec.Struct, frozen=True):
    """What finds a file again once it has been rotated away from `path`."""

    path: str
    size: int  # of the first bytes, whose digest is `head`
    head: str
    inode: int
    modified: int  # in nanoseconds
    unread: int = 0  # bytes that it had beyond those that were read


class Unfinished(msgspec.Struct, frozen=True):
    """A last record that had no line end, and that its writer may therefore continue."""

    records: int  # before it, with their `digest`
    digest: str
    size: int
    text: str  # the digest of its bytes
    refused: bool

    def begins(self, record: bytes) -> bool:
        return digest_of(record[: self.size]) == self.text


class Bookmark(msgspec.Struct, frozen=True, omit_defaults=True):
    """The first `records` of a file have been read. A file has one bookmark, however it grows."""

    records: int
    digest: str
    head: str  # the digest as of the first record, which rules out most other files at once
    unfinished: Unfinished | None = None
    name: str = ""
    serial: int = 0  # higher for a file that was read later
    layout: ReadSettings = ReadSettings()
    earlier: list[tuple[int, str]] = []  # records and digest, since a shorter copy may turn up
    sketch: Sketch | None = None
    log: LogMark | None = None


class Block(NamedTuple):
    """Consecutive records of a file."""

    table: Table
    offset: int = 0  # the bytes and lines of a text that come before them
    lines: int = 0
    unfinished: bool = False  # only the end of the file ended them


class Start(NamedTuple):
    """A file's first `records` were read before. The last of them lie in the block at `offset`."""

    records: int = 0
    digest: str = ""
    before: Fingerprint | None = None  # of the records before that block
    offset: int = 0
    lines: int = 0
    continued: Unfinished | None = None  # the next record, as it was when it was read


class Bookmarks:
    """The files' bookmarks among `positions`, indexed by how the files begin."""

    def __init__(self, positions: Positions) -> None:
        self._positions = positions
        self.marks: dict[str, Bookmark] = {}
        self.sketches: dict[str, Sketch] = {}
        self.layouts: list[ReadSettings] = []
        self.serial = 0
        self._by_head: dict[str, list[str]] = {}
        self._format_1: list[dict[str, Any]] = []
        self.update(dict(positions))

    def __bool__(self) -> bool:
        return bool(self.marks or self._format_1)

    def update(self, positions: Positions) -> None:
        """A position of None withdraws a bookmark."""
        self._positions.update(positions)
        for key in (key for key in positions if key.startswith(_PREFIX)):
            self.marks.pop(key, None)
            self.sketches.pop(key, None)
            if (stored := positions[key]) and "size" in stored:
                self._format_1.append(stored | {"key": key})
            elif stored:
                self._add(key, msgspec.convert(stored, Bookmark))

    def _add(self, key: str, mark: Bookmark) -> None:
        self.marks[key], self.serial = mark, max(self.serial, mark.serial)
        first_may_change = mark.unfinished and not mark.unfinished.records
        self._by_head.setdefault("" if first_may_change else mark.head, []).append(key)
        if mark.sketch:
            self.sketches[key] = mark.sketch
        if mark.layout not in self.layouts:
            self.layouts.append(mark.layout)

    def beginning_like(self, head: str, first: Table) -> dict[str, Bookmark]:
        """Those of the files that had this first record."""
        keys = [*self._by_head.get(head, ()), *self._by_head.get("", ())]
        marks = {key: self.marks[key] for key in keys if key in self.marks}
        return {
            key: mark
            for key, mark in marks.items()
            if mark.head == head or (mark.unfinished and mark.unfinished.begins(first.original(0)))
        }

    def latest_at(self, path: str) -> Bookmark | None:
        """That of the file which was last read under this path."""
        marks = (mark for mark in self.marks.values() if mark.log and mark.log.path == path)
        return max(marks, key=lambda mark: mark.serial, default=None)

    def by_bytes(self, chunks: Chunks) -> tuple[list[dict[str, Any]], bool]:
        """Snapshots of format 1 know a file by a digest of its first `size` bytes.

        Returns those bookmarks that match, shortest first, and whether a file with the same first
        lines was read.
        """
        stream = chunks() if self._format_1 else iter(())
        first = next(stream, b"")
        marks = [
            mark
            for mark in self._format_1
            if self._positions[mark["key"]]
            and mark["head"] == digest_of(first[: min(mark["size"], _FORMAT_1_HEAD)])
        ]
        found, state, done, rest = [], xxhash.xxh3_128(), 0, memoryview(first)
        for mark in sorted(marks, key=lambda mark: (mark["size"], mark["records"])):
            while done < mark["size"] and (rest := rest or memoryview(next(stream, b""))):
                part, rest = rest[: mark["size"] - done], rest[mark["size"] - done :]
                state.update(part)
                done += len(part)
            if state.hexdigest() == mark["digest"]:
                found.append(mark)
        more_than_a_header = first.count(b"\n", 0, _FORMAT_1_HEAD) > 4
        return found, more_than_a_header and any(mark["size"] > _FORMAT_1_HEAD for mark in marks)


class _PrefixSearch:
    """Finds the bookmarks whose records a file begins with."""

    def __init__(self, bookmarks: Bookmarks) -> None:
        self._bookmarks = bookmarks
        self.candidates: dict[str, Bookmark] = {}
        self.found: dict[str, Start] = {}

    def add(self, before: Fingerprint, block: Block, hashes: Array) -> None:
        if not before.records:
            head = before.digest(hashes[:1])
            self.candidates = self._bookmarks.beginning_like(head, block.table)
        for key, mark in self.candidates.items():
            here, last = (before, block.offset, block.lines), mark.unfinished
            if last and 0 <= (row := last.records - before.records) < len(hashes):
                is_same_before = before.digest(hashes[:row]) == last.digest
                if is_same_before and last.begins(block.table.original(row)):
                    self.found[key] = Start(last.records, last.digest, *here, last)
            rows = mark.records - before.records
            if block.unfinished and rows < len(hashes) and key in self.found:
                continue  # the lines of an open quote are still arriving
            if 0 < rows <= len(hashes) and before.digest(hashes[:rows]) == mark.digest:
                self.found[key] = Start(mark.records, mark.digest, *here)

    def furthest(self, file: Fingerprint) -> tuple[str | None, Start]:
        """The start, and the key of the bookmark that the file carries on."""
        whole = file.records, file.digest()
        is_whole = any(start.records == file.records for start in self.found.values())
        if not is_whole and any(whole in mark.earlier for mark in self.candidates.values()):
            return None, Start(*whole)
        return max(
            self.found.items(),
            key=lambda found: (found[1].records, bool(found[1].continued)),
            default=(None, Start()),
        )


class FileCursor:
    """One run's way through one file: finds where to start, then gives each batch its position.

    Without `bookmarks` it only numbers the records.
    """

    def __init__(self, origin: Origin, config: SourceConfig, bookmarks: Bookmarks | None) -> None:
        self.origin, self.bookmarks, self._config = origin, bookmarks, config
        self.answered = Bookmarks({} if bookmarks is None else dict(config.answered))
        self.start, self.records, self.is_read = Start(), 0, False
        self.fingerprint = Fingerprint()
        self.layout = ReadSettings()
        self.log: Callable[[], LogMark | None] = lambda: None
        self.rotated_from = ""  # the path of a log whose earlier files this one cannot be
        self._key = _PREFIX + uuid.uuid4().hex
        self._earlier: list[tuple[int, str]] = []
        self._unfinished: Unfinished | None = None
        self._changes: Positions = {}  # to the bookmarks of other files
        self._reached: Callable[[], Positions] = dict

    @property
    def must_search(self) -> bool:
        return bool(self.bookmarks or self.answered)

    def search(self, blocks: Iterable[tuple[Block, Array]], at_least: int = 0) -> None:
        """Goes through the whole file, before any of it is learned, to set `start`.

        Raises if the file repeats earlier records that cannot be told from its new ones.
        """
        assert self.bookmarks is not None
        marks = self.bookmarks.marks
        sketches = {k: s for k, s in self.bookmarks.sketches.items() if not self._precedes(k)}
        learned, answered = _PrefixSearch(self.bookmarks), _PrefixSearch(self.answered)
        overlap, file = OverlapSearch(sketches), self.fingerprint
        for block, hashes in until_stopped(blocks, self._config.stop):
            learned.add(file, block, hashes)
            answered.add(file, block, hashes)
            overlap.add(file, hashes)
            file = file.extended(hashes)
            if not (sketches or learned.candidates or answered.candidates):
                break
        learned.candidates = {k: m for k, m in learned.candidates.items() if not self._precedes(k)}
        learned.found = {k: start for k, start in learned.found.items() if k in learned.candidates}
        self.origin.answered = max(self.origin.answered, answered.furthest(file)[1].records)
        key, start = learned.furthest(file)
        if at_least > start.records:
            key, start = None, Start(at_least)
        repeated = [k for k in overlap.repeated(file, start.records) if k not in learned.found]
        if self._config.again:  # and so that a run which resumes this one is not stopped
            self._changes |= dict.fromkeys(learned.found) | self._without_sketches(repeated)
            return
        if repeated:
            raise self.repeats(marks[repeated[0]].name)
        if key:
            self._changes[key] = None
            reached = [(start.records, start.digest)]
            self._earlier = (marks[key].earlier + reached)[-MAX_EARLIER:]
        self.start, self.is_read = start, start.records == file.records

    def search_by_bytes(self, chunks: Chunks) -> tuple[dict[str, Any], dict[str, Any], bool]:
        """The furthest bookmarks of format 1, learned and answered, or {}; and if one is alike."""
        assert self.bookmarks is not None
        (found, alike), (sent, _) = self.bookmarks.by_bytes(chunks), self.answered.by_bytes(chunks)
        if self._config.again:
            self._changes |= dict.fromkeys(mark["key"] for mark in found)
            found, alike = [], False
        return found[-1] if found else {}, sent[-1] if sent else {}, alike

    def repeats(self, earlier: str) -> StreamNBError:
        return StreamNBError(
            f"{self.origin.name} repeats records that were read from {earlier}, but does not just "
            "add to them: it was edited, sorted or cut, or the two overlap. Nothing was learned "
            "from it. Put only its new records in a file, or learn it into a new --model. To "
            "count the repeated records twice, name this file alone and pass --again."
        )

    def begin(self) -> None:
        """Call after the search, if there is one. The file is then read from `start.offset`."""
        start, name = self.start, self.origin.name
        if start.continued and not start.continued.refused:
            raise ContinuedError(
                f"Record {start.records + 1:,} of {name} was half written when it was learned, and "
                "it cannot be taken back, since it was a late label or other records followed it. "
                "Nothing more was learned from the file. Put the records after it in a file of "
                "their own, or learn all sources into a new --model."
            )
        if start.records:
            log.info(
                "Skipping the first %s records of %s, which were read before. "
                "Pass --again to read them once more.",
                *(f"{start.records:,}", name),
            )
        self.origin.is_new = not start.records
        self.fingerprint = start.before or self.fingerprint
        self.records = self.fingerprint.records
        if self.bookmarks is not None and len(self.bookmarks.sketches) >= MAX_SKETCHES:
            marks = self.bookmarks.marks
            by_age = sorted(self.bookmarks.sketches, key=lambda key: -marks[key].serial)
            others = [key for key in by_age if key not in self._changes]
            self._changes |= self._without_sketches(others[MAX_SKETCHES - 1 :])

    def skip(self, hashes: Array) -> None:
        """Passes over records that lie before the start."""
        self.fingerprint = self.fingerprint.extended(hashes)
        self.records = self.fingerprint.records
        expected = self.start.digest if self.records == self.start.records else ""
        if expected and expected != self.fingerprint.digest():
            raise StreamNBError(
                f"{self.origin.name} has just changed in the part that was read before. "
                "Run the command again."
            )

    def batch(
        self, block: Block, hashes: Callable[[], Array], progress: float | None
    ) -> SourceBatch:
        """Takes the next records after the start."""
        table, before = block.table, self.fingerprint
        ids, self.records = numbering(self.records, table.size), self.records + table.size
        if self.bookmarks is None:
            return SourceBatch(self.origin, table, ids, lambda _: {}, progress)
        more = hashes()
        after = self.fingerprint = before.extended(more)
        if block.unfinished and not self._unfinished:
            text, refused = table.original(0), next(table.records(table.size), None) is None
            stable = before.records, before.digest()
            self._unfinished = Unfinished(*stable, len(text), digest_of(text), refused)
        unfinished, log_mark, serial = self._unfinished, self.log(), self.bookmarks.serial + 1

        def positions(rows: int) -> Positions:
            read = after if rows >= table.size else before.extended(more[:rows])
            if read.records <= self.start.records:
                return {}
            last = unfinished if unfinished and read.records > unfinished.records else None
            mark = Bookmark(
                *(read.records, read.digest(), read.head, last, self.origin.name, serial),
                *(self.layout, self._earlier, Sketch.of(read), log_mark),
            )
            return self._changes | {self._key: _stored(mark)}

        self._reached = lambda: positions(table.size)
        return SourceBatch(
            self.origin, table, ids, positions, progress, unfinished=block.unfinished
        )

    def finish(self) -> None:
        """Let the rest of this run know the file, in case it comes again."""
        if self.bookmarks is not None:
            self.bookmarks.update(self._reached())

    def _precedes(self, key: str) -> bool:
        assert self.bookmarks is not None
        mark = self.bookmarks.marks[key].log
        return bool(mark and mark.path == self.rotated_from)

    def _without_sketches(self, keys: Iterable[str]) -> Positions:
        assert self.bookmarks is not None
        return {key: _stored(replace(self.bookmarks.marks[key], sketch=None)) for key in keys}


def files_in(positions: Positions) -> Positions:
    """The files' bookmarks, with no more than it takes to know that a file begins alike."""
    needed = ("records", "digest", "head", "unfinished", "size")
    files = {key: mark for key, mark in positions.items() if key.startswith(_PREFIX) and mark}
    return {key: {n: mark[n] for n in needed if n in mark} for key, mark in files.items()}


def digests_in(positions: Positions) -> set[str]:
    """Of the records that each run has read of each file."""
    marks = [positions[key] for key in files_in(positions)]
    earlier = (digest for mark in marks for _, digest in mark.get("earlier", ()))
    return {*(mark["digest"] for mark in marks), *earlier}


def last_unfinished(positions: Positions) -> Positions:
    """The bookmark of the file that was read last, made to raise if its last record has grown."""
    marks = Bookmarks(dict(positions)).marks
    key = max(marks, key=lambda key: marks[key].serial, default="")
    if not key or not (last := marks[key].unfinished):
        return {}
    return {key: _stored(replace(marks[key], sketch=None, unfinished=replace(last, refused=False)))}


def digest_of(data: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def _stored(mark: Bookmark) -> Any:
    return msgspec.json.decode(msgspec.json.encode(mark))
