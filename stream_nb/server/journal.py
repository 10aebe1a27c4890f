"""The write-ahead log of /learn: accepted requests, on disk until enough snapshots hold them.

A segment is named by the journal's identity and the number of its first record. An entry is

    size of the body (u32) | records in it (u32) | XXH3-64 of the body | the body
"""

import logging
import os
import re
import secrets
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import xxhash

from stream_nb.connectors.source import Positions
from stream_nb.errors import StreamNBError
from stream_nb.server.messages import read_body
from stream_nb.snapshots.atomic import replacing, sync_directory
from stream_nb.snapshots.directory import ModelDirectory

log = logging.getLogger(__name__)

_HEAD = struct.Struct("<IIQ")
_NAME = re.compile(r"([0-9a-f]{16})-([0-9]{16})\.journal")
_KEPT = 6  # segments, so that any of the latest snapshots can stand in for a damaged one


class Entry(NamedTuple):
    body: bytes
    records: int


class Journal:
    """A folder of segments. Records count from 1, and a position is the last one learned."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        folder.chmod(0o700)  # it holds whole records, with the fields that the model ignores
        sync_directory(folder.parent)
        found = [name for file in sorted(folder.iterdir()) if (name := _NAME.fullmatch(file.name))]
        self._folder, self._identity = folder, found[0][1] if found else secrets.token_hex(8)
        self._starts = [int(name[2]) - 1 for name in found]  # the position before each segment
        self._size = 0  # of the whole entries in the segment that is being written
        self._writing = False
        self.key = f"journal:{self._identity}"
        self.end = 0

    @classmethod
    def of(cls, directory: ModelDirectory, positions: Positions) -> "Journal":
        """The journal of the model with these positions.

        No request is answered before a snapshot has named the journal. So unless that snapshot is
        damaged, a model that does not name it has replaced the one that the records were meant for.
        """
        journal, versions = cls(directory.path / "journal"), directory.versions()
        if not journal._starts or journal.key in positions:
            return journal
        if versions and directory.load().version != versions[-1]:
            return journal
        aside = journal._folder.rename(directory.path / f"journal-{journal._identity}")
        log.warning("The journal does not belong to this model. It is set aside as %s.", aside)
        return cls(journal._folder)

    def position_in(self, positions: Positions) -> int:
        return int(positions.get(self.key, 0))

    def entries_after(self, position: int) -> Iterator[tuple[int, Entry]]:
        """The entries, each with the position before it. Read all before the first `append`."""
        self.end = position
        needed = [start for start in self._starts if start <= position][-1:]
        for start in needed + [start for start in self._starts if start > position]:
            if start > self.end:
                lost = f"{self.end + 1:,} to {start:,}"
                log.warning("The journal in %s has lost its records %s.", self._folder, lost)
            before = start
            for entry in _read(self._path(start)):
                if before + entry.records > position:
                    yield before, entry
                before += entry.records
            self.end = max(self.end, before)

    def append(self, entries: Sequence[Entry]) -> None:
        """The entries are on the disk when this returns, and not in the journal if it raises."""
        data = _encoded(entries)
        try:
            if not self._writing:
                self._begin_segment()
            with self._path(self._starts[-1]).open("r+b", buffering=0) as file:
                _write_at(file.fileno(), self._size, data)
        except OSError as error:
            raise StreamNBError(f"Cannot write to the journal: {error.strerror}.") from None
        self._size += len(data)
        self.end += sum(entry.records for entry in entries)

    def snapshot_holds(self, position: int) -> None:
        """Go on in a new segment, and remove the old ones that no recent snapshot needs."""
        self._writing = False
        while len(self._starts) >= _KEPT and self._starts[1] <= position:
            self._path(self._starts.pop(0)).unlink(missing_ok=True)

    def erase(self, position: int, select: Callable[[bytes], bool]) -> None:
        """Remove the records up to a position, and the later ones that `select` picks.

        Within a segment that stays, an empty record keeps the place of each.
        """
        for start in list(self._starts):
            entries, number, is_needed = [], start, False
            for entry in _read(path := self._path(start)):
                records = [b"{}"] * entry.records
                if number + entry.records > position:
                    table, is_needed = read_body(entry.body), True
                    for row in range(max(position - number, 0), entry.records):
                        records[row] = b"{}" if select(text := table.original(row)) else text
                entries.append(Entry(b"[%b]" % b",".join(records), entry.records))
                number += entry.records
            if is_needed:
                with replacing(path) as file:
                    file.write(_encoded(entries))
            else:
                path.unlink()
                self._starts.remove(start)
        self._writing = False
        sync_directory(self._folder)

    def _begin_segment(self) -> None:
        self._path(self.end).write_bytes(b"")  # one of this name holds no whole entry
        sync_directory(self._folder)
        self._starts = sorted({*self._starts, self.end})
        self._size, self._writing = 0, True

    def _path(self, start: int) -> Path:
        return self._folder / f"{self._identity}-{start + 1:016}.journal"


def erase_journals(
    directory: ModelDirectory,
    live: Journal | None,
    positions: Positions,
    select: Callable[[bytes], bool],
) -> None:
    """`Journal.erase` for the model's journal, which may be `live`, and for those set aside."""
    for folder in filter(Path.is_dir, directory.path.glob("journal*")):
        journal = live if live and folder.name == "journal" else Journal(folder)
        journal.erase(journal.position_in(positions), select)


def _encoded(entries: Sequence[Entry]) -> bytes:
    return b"".join(_HEAD.pack(len(e.body), e.records, _digest(e)) + e.body for e in entries)


def _digest(entry: Entry) -> int:
    return xxhash.xxh3_64_intdigest(entry.body, seed=entry.records)


def _write_at(descriptor: int, offset: int, data: bytes) -> None:
    try:
        done = 0
        while done < len(data):
            done += os.pwrite(descriptor, data[done:], offset + done)
        os.fsync(descriptor)
    except OSError:
        os.ftruncate(descriptor, offset)
        raise


def _read(path: Path) -> Iterator[Entry]:
    """The entries up to the first that is not whole, as a crash during a write leaves one."""
    with path.open("rb") as file:
        total = path.stat().st_size
        while (left := total - file.tell()) >= _HEAD.size:
            size, records, digest = _HEAD.unpack(file.read(_HEAD.size))
            entry = Entry(file.read(min(size, left)), records)
            if _digest(entry) != digest:
                break
            yield entry
        if left:
            log.warning(
                "The last %s bytes of %s are skipped. Either a crash cut off a request before it "
                "was answered, or the file is damaged.",
                *(f"{left:,}", path),
            )
