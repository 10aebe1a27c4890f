"""Follows a log as it grows, and from each of its files to the next when it is rotated.

A file is found again by its first bytes, since rotation may rename, copy or compress it.
"""

import contextlib
import functools
import io
import itertools
import logging
import os
import re
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from stream_nb.connectors.files.bookmarks import LogMark, digest_of
from stream_nb.connectors.source import TICK, SourceEvent, until_stopped
from stream_nb.formats.decoding import CHUNK, decompressed, opener_of

log = logging.getLogger(__name__)

_HEAD = 1 << 16  # bytes by which a file is found again
_TAIL = 1024  # bytes that must still be in their place for the file to be the same
_BANNER_LINES = 20  # that each file of a log may begin with
_REMEMBERED = 8  # files that were finished
_SECOND = 10**9  # some tools round the time of a file that they compress

_PACKED = r"(?:\.(?:gz|zst|zstd|xz|bz2))?"
_STAMP = r"[._-]\d[\d._:T-]*"
_DATE = r"[._-]\d{4}-?\d\d-?\d\d[\d._:T-]*"


class TruncatedError(Exception):
    """The file that was being read has lost its content, and there is no copy."""


class RotatedFile(NamedTuple):
    """One of a log's older files, as the directory showed it."""

    path: Path
    stamp: str  # the number or date in its name
    is_appended: bool  # as in app.log.1; a name such as app.1.log could be that of another log
    inode: int
    modified: int
    size: int

    @property
    def number(self) -> int | None:
        """As logrotate counts, from the newest file."""
        return int(self.stamp[1:]) if re.fullmatch(r"\.\d{1,5}", self.stamp) else None

    @property
    def scheme(self) -> tuple[bool, bool]:
        return self.is_appended, self.number is None

    @property
    def age(self) -> tuple[int, ...]:
        """Sorts the files of one scheme, oldest first."""
        if self.number is None:
            return tuple(map(int, re.findall(r"\d+", self.stamp)))
        # Libraries that put the number before the extension count in either direction.
        return (-self.number,) if self.is_appended else (self.modified, -self.number)


def without_rotation(name: str) -> str:
    """A file's name without what rotation and compression have appended to it."""
    return re.sub(rf"(?:{_STAMP})?{_PACKED}$", "", name, count=1)


def live_log(paths: Sequence[Path]) -> Path:
    """The last path, or the one that it is rotated from or named after, since a glob sorts app.log
    before app.log.1 and app.log.old.
    """

    def is_live(path: Path) -> bool:
        named_after = last.name.startswith(f"{path.name}.")
        return named_after or bool(_rotated_name(path).fullmatch(last.name))

    last = paths[-1]
    return next((path for path in paths if path.parent == last.parent and is_live(path)), last)


def warn_of_rotation(path: Path, named: Sequence[Path], mark: LogMark) -> None:
    """For a run that reads only the `named` files, if the log grew and was then rotated."""
    listing = FollowedLog(path, (), mark, threading.Event()).listing()
    old = _find(mark, [file for file in listing if file.is_appended])
    if old and old.modified > mark.modified and old.path not in named:
        log.warning(
            "%s has been rotated to %s, which may hold records that were never read. "
            "Name '%s*' to learn those too.",
            *(path, old.path.name, path),
        )


def mark_of(path: Path, head: bytes, status: os.stat_result, unread: int = 0) -> LogMark:
    name = str(path.absolute())
    return LogMark(name, len(head), digest_of(head), status.st_ino, status.st_mtime_ns, unread)


def first_bytes(file: io.BufferedReader) -> bytes:
    """Those by which a file is found again. A file that is still being compressed has none."""
    file.seek(0)
    if not (opener := opener_of(file)):
        return os.pread(file.fileno(), _HEAD, 0)
    with contextlib.suppress(Exception):  # each decompressor has errors of its own
        return bytes(opener(file).read(_HEAD))
    return b""


class LogFile:
    """One file of a log. If it is copied and truncated, reading goes on in the copy."""

    def __init__(self, followed: "FollowedLog", path: Path) -> None:
        self.name = str(path)
        self.is_successor = False  # the file before it was found, so it is not that one
        self._log = followed
        self._file = path.open("rb")
        self.head = first_bytes(self._file)
        self.mark = mark_of(followed.path, self.head, os.fstat(self._file.fileno()))

    def close(self) -> None:
        self._file.close()

    def chunks(self, wait: bool) -> Iterator[bytes]:
        """With `wait` they end once the log has a newer file, and an empty one is a pause."""
        offset, last = 0, b""
        for _ in until_stopped(itertools.count(), self._log.stop):
            if self._is_compressed():
                yield from self._decompressed_after(offset)
                return
            # Look before reading, so that all that was written before a rotation is read.
            descriptor = self._file.fileno()
            is_complete = not wait or self._log.has_moved_on(self.mark)
            data = os.pread(descriptor, len(last) + CHUNK, offset - len(last))
            status = os.fstat(descriptor)
            if not data.startswith(last) or self._begins_anew():
                self._go_to_copy()
                continue
            chunk = data[len(last) :]
            if is_complete and not chunk:
                return
            if chunk:
                if offset <= len(self.head) < _HEAD:
                    self.head += chunk[len(self.head) - offset : _HEAD - offset]
                offset, last = offset + len(chunk), data[-_TAIL:]
                unread = max(0, status.st_size - offset)
                self.mark = mark_of(self._log.path, self.head, status, unread)
            yield chunk
            if not chunk:
                self._log.stop.wait(TICK)

    def _decompressed_after(self, offset: int) -> Iterator[bytes]:
        for chunk in until_stopped(decompressed(self._file, self.name), self._log.stop):
            if len(chunk) > offset:
                yield chunk[offset:]
            offset = max(0, offset - len(chunk))

    def _begins_anew(self) -> bool:
        """If little more than a header was read, only the copy shows that it was written again."""
        listing = self._log.listing() if self.head.count(b"\n") <= _BANNER_LINES else []
        head = os.pread(self._file.fileno(), _HEAD, 0)
        copy = self._log.find(self.mark, listing)
        if not head.startswith(self.head):
            return True
        if not copy or copy.inode == self.mark.inode or copy.modified < self.mark.modified:
            return False
        return not head.startswith(_head(copy))

    def _is_compressed(self) -> bool:
        self._file.seek(0)
        return bool(opener_of(self._file))

    def _go_to_copy(self) -> None:
        while True:
            copy = self._log.find(self.mark, self._log.listing())
            if not copy or copy.inode == self.mark.inode:
                _warn_of_loss(self.mark, "was truncated")
                raise TruncatedError
            with contextlib.suppress(FileNotFoundError):
                file = copy.path.open("rb")
                if (status := os.fstat(file.fileno())).st_ino == copy.inode:
                    break
                file.close()
        self._file.close()
        self._file, self.mark = file, mark_of(self._log.path, self.head, status)


class FollowedLog:
    """The files of the log at `path`, in order and without end.

    They begin with the one that `resumed` marks. Without that they begin with the newest rotated
    files that are `named`, and else with the live file.
    """

    def __init__(
        self, path: Path, named: Sequence[Path], resumed: LogMark | None, stop: threading.Event
    ) -> None:
        self.path, self.stop = path, stop
        self._named = set(named)
        self._resumed = resumed
        self._finished: deque[LogMark] = deque(maxlen=_REMEMBERED)  # before `_last`
        self._last = resumed  # the file that the next one comes after
        listing = self.listing()
        if resumed:
            coming = [_find(resumed, listing), *self._after(resumed, listing)]
        else:
            newest = max(listing, key=lambda file: file.modified, default=None)
            files = [file for file in listing if newest and file.scheme == newest.scheme]
            coming = [*itertools.takewhile(lambda file: file.path in self._named, files[::-1])]
            if older := files[: len(files) - len(coming)]:
                head, old = _head(older[-1]), older[-1]
                self._last = LogMark("", len(head), digest_of(head), old.inode, old.modified)
        rotated = [file.path for file in listing if file not in coming and file.path in self._named]
        self._first = None if resumed or not coming else coming[-1]  # the oldest named file
        known = {path, *(file.path for file in listing)}
        # The named files that `files` will not come to.
        self.read_first = [*(other for other in named if other not in known), *rotated]

    def files(self) -> Iterator[LogFile | SourceEvent]:
        while not self.stop.is_set():
            if not (file := self._open_next()):
                yield SourceEvent.IDLE
                self.stop.wait(TICK)
                continue
            with contextlib.closing(file):
                yield file
            if self._last and not self._resumed:
                self._finished.append(self._last)
            self._last, self._resumed, self._first = file.mark, None, None
            log.info("Finished %s. Going on with the log's next file.", file.name)

    def listing(self) -> list[RotatedFile]:
        """The rotated files that hold anything, oldest first."""
        pattern = _rotated_name(self.path)
        while True:
            with contextlib.suppress(FileNotFoundError):  # it is being rotated just now
                files: dict[tuple[str, bool], RotatedFile] = {}
                # While a file is being compressed, the plain one sorts first and stands for both.
                for match in filter(None, map(pattern.fullmatch, _names_in(self.path.parent))):
                    appended, inserted = match.groups()
                    status = (path := self.path.with_name(match[0])).stat()
                    key = appended or inserted, bool(appended)
                    facts = status.st_ino, status.st_mtime_ns, status.st_size
                    files.setdefault(key, RotatedFile(path, *key, *facts))
                filled = (file for file in files.values() if _head(file))
                return sorted(filled, key=lambda file: (file.scheme, file.age))

    def find(self, mark: LogMark, listing: list[RotatedFile]) -> RotatedFile | None:
        """What the marked file has become. Files may begin alike, so the earlier ones go first."""
        for earlier in (*self._finished, None if self._resumed else self._last):
            if earlier and earlier is not mark and (found := _find(earlier, listing)):
                passed = listing[: listing.index(found) + 1]
                listing = [f for f in listing if f not in passed or f.scheme != found.scheme]
        return _find(mark, listing)

    def has_moved_on(self, current: LogMark) -> bool:
        """A writer keeps to the old file until it reopens its log, so a new one must have bytes."""
        with contextlib.suppress(FileNotFoundError):
            status = self.path.stat()
            if status.st_ino == current.inode or status.st_size:
                return status.st_ino != current.inode
        return bool(self._after(current, self.listing()))

    def _after(self, mark: LogMark | None, listing: list[RotatedFile]) -> list[RotatedFile]:
        if mark and (found := self.find(mark, listing)):
            later = listing[listing.index(found) + 1 :]
            return [file for file in later if file.scheme == found.scheme]
        since = mark.modified if mark else 0
        return [file for file in listing if file.is_appended and file.modified > since]

    def _open_next(self) -> LogFile | None:
        """None if there is no next file yet, or if the files moved while it was chosen."""
        listing, last = self.listing(), self._last
        previous = self.find(last, listing) if last else None
        live = self._open(self.path)
        later = self._after(last, listing)
        if self._first and not later:
            later = [file for file in listing if file.scheme == self._first.scheme]
        if later and live and live.head.startswith(_head(later[-1])):
            later.pop()  # a copy of the live file, which is about to be truncated
        stayed = self._is_resumed(live, previous)
        resumed = previous if self._resumed else None
        rotated = None if stayed else resumed or next(iter(later), None)
        chosen = self._open(rotated.path) if rotated else live
        if live and live is not chosen:
            live.close()
        if not chosen:
            return None
        if self.listing() != listing:
            chosen.close()
            return None
        if previous and not resumed:
            chosen.is_successor = True
            _warn_of_gap(self.path, previous, later)
        elif last and last.path and not (previous or stayed) and (self._resumed or later):
            _warn_of_loss(last, "was rotated or truncated")
        return chosen

    def _open(self, path: Path) -> LogFile | None:
        """None if it is absent or empty."""
        with contextlib.suppress(FileNotFoundError):
            if (file := LogFile(self, path)).head:
                return file
            file.close()
        return None

    def _is_resumed(self, live: LogFile | None, copy: RotatedFile | None) -> bool:
        """Whether the live file is still the one that the last run was reading."""
        if not (self._resumed and live and _begins(live.head, self._resumed)):
            return False
        return not copy or live.mark.inode == self._resumed.inode


def _rotated_name(path: Path) -> re.Pattern[str]:
    """app.log.1 or app.log-20270131, and app.1.log or app-2027-01-31.log, compressed or not."""
    name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
    return re.compile(rf"(?:{name}({_STAMP})|{stem}(\.\d{{1,5}}|{_DATE}){suffix}){_PACKED}")


def _names_in(folder: Path) -> list[str]:
    with contextlib.suppress(OSError):  # a log may be readable in a folder that is not
        return sorted(entry.name for entry in os.scandir(folder) if entry.is_file())
    return []


@functools.lru_cache(maxsize=512)
def _head(rotated: RotatedFile) -> bytes:
    try:
        with rotated.path.open("rb") as file:
            if os.fstat(file.fileno()).st_ino != rotated.inode:
                raise FileNotFoundError
            return first_bytes(file)
    except PermissionError:
        log.warning("%s may not be read, so any new records in it are left out.", rotated.path)
        return b""


def _begins(head: bytes, mark: LogMark) -> bool:
    return digest_of(head[: mark.size]) == mark.head


def _find(mark: LogMark, listing: Sequence[RotatedFile]) -> RotatedFile | None:
    """Of the files that begin as the marked one did, the first that was written since."""
    recent = (file for file in listing if file.modified > mark.modified - _SECOND)
    return min(
        (file for file in recent if _begins(_head(file), mark)),
        key=lambda file: file.modified < mark.modified,
        default=None,
    )


def _warn_of_loss(mark: LogMark, event: str) -> None:
    when = datetime.fromtimestamp(mark.modified / _SECOND, UTC)
    amount = (
        f"At least {mark.unread:,} unread bytes are" if mark.unread else "If it had more, that is"
    )
    log.warning(
        "%s %s, and no rotated file holds what it had. It was last read as of %s. %s gone.",
        *(mark.path, event, f"{when:%Y-%m-%d %H:%M:%S} UTC", amount),
    )


def _warn_of_gap(path: Path, previous: RotatedFile, later: Sequence[RotatedFile]) -> None:
    """Numbered files show by their names whether one is missing."""
    following = (later[0].number or 0) if later else 0
    numbers = range(following + 1, previous.number or 0) if previous.is_appended else ()
    names = {re.sub(f"{_PACKED}$", "", name) for name in _names_in(path.parent)}
    if missing := [name for n in numbers if (name := f"{path.name}.{n}") not in names]:
        log.warning("These rotated files are gone, unread: %s.", ", ".join(missing))
