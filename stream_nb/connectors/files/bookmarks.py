"""Positions in files. A file is known by its content: by a digest of all that was read of it."""

import logging
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import xxhash

from stream_nb.connectors.source import Positions, SourceConfig
from stream_nb.formats.format import Options

log = logging.getLogger(__name__)

_PREFIX = "file:"
_HEAD = 4096
_REMEMBERED = ("format", "header", "separator", "decimal", "pattern")


class Bookmark(msgspec.Struct, frozen=True):
    """The first `size` bytes of a file, after unpacking, held so many records and line ends."""

    size: int = 0
    records: int = 0
    lines: int = 0
    digest: str = ""
    head: str = ""  # a digest of the first bytes, which rules out other files without reading them
    options: dict[str, Any] = {}  # those that the file was read with, so that resuming needs none


class Bookmarks:
    """Finds a file's bookmarks among `positions` by their digests, without going through all."""

    def __init__(self, positions: Positions) -> None:
        self._positions = positions
        self._head_sizes: set[int] = set()
        self._keys: dict[str, dict[int, dict[str, list[str]]]] = {}  # by head, size and digest
        self._index(positions)

    def update(self, positions: Positions) -> None:
        self._positions.update(positions)
        self._index(positions)

    def matches(self, chunks: Callable[[], Iterator[bytes]]) -> tuple[dict[str, Bookmark], bool]:
        """The bookmarks whose bytes the file begins with, and whether any has the same head."""
        if not self._keys:
            return {}, False
        stream = filter(None, chunks())
        rest = memoryview(next(stream, b""))
        heads = {_digest(rest[:size]) for size in self._head_sizes if size <= len(rest)}
        by_size = {n: keys for head in heads for n, keys in self._keys.get(head, {}).items()}
        found, state, done = list[str](), xxhash.xxh3_128(), 0
        for size in sorted(by_size):
            while done < size and (rest := rest or memoryview(next(stream, b""))):
                part, rest = rest[: size - done], rest[size - done :]
                state.update(part)
                done += len(part)
            if done < size:
                break
            found += by_size[size].get(state.hexdigest(), ())
        standing = filter(self._positions.get, found)  # `--again` withdraws bookmarks
        matches = {key: msgspec.convert(self._positions[key], Bookmark) for key in standing}
        return matches, max(by_size, default=0) > _HEAD

    def _index(self, positions: Positions) -> None:
        for key, mark in files_in(positions).items():
            self._head_sizes.add(min(mark["size"], _HEAD))
            by_digest = self._keys.setdefault(mark["head"], {}).setdefault(mark["size"], {})
            by_digest.setdefault(mark["digest"], []).append(key)


class FileCursor:
    """One run's way through one file. It begins at the furthest bookmark that the file matches.

    Earlier bookmarks stay as they are, because a shorter copy of the file may turn up again.
    """

    def __init__(
        self,
        name: str,
        chunks: Callable[[], Iterator[bytes]],
        config: SourceConfig,
        bookmarks: Bookmarks | None,
    ) -> None:
        self._key = _PREFIX + uuid.uuid4().hex
        self._shared = bookmarks
        matches, alike = self._shared.matches(chunks) if self._shared else ({}, False)
        self._withdrawn = dict.fromkeys(matches if config.again else ())
        found = [] if config.again else matches.values()
        self.start = max(found, key=lambda mark: (mark.size, mark.records), default=Bookmark())
        sent = Bookmarks(config.answered).matches(chunks)[0] if self._shared else {}
        self.answered = max((mark.records for mark in sent.values()), default=0)
        given = {name: getattr(config.options, name) for name in _REMEMBERED}
        self._options = self.start.options | {
            name: value for name, value in given.items() if value != getattr(Options(), name)
        }
        self.options = config.options._replace(**self._options)
        self.size, self._head, self._hash = 0, b"", xxhash.xxh3_128()
        if self.start.records:
            log.info(
                "Skipping the first %s records of %s, which were read before. "
                "Pass --again to learn them once more.",
                *(f"{self.start.records:,}", name),
            )
        elif alike and not config.again:
            log.warning(
                "%s begins like a file that was read before, but differs further on, so it is read "
                "whole. Records that are in both count twice; `stream-nb rollback` undoes that.",
                name,
            )

    def advance(self, data: bytes | memoryview) -> None:
        self.size += len(data)
        if self._shared is not None:
            self._hash.update(data)
            self._head += data[: _HEAD - len(self._head)]

    def ahead(self, data: bytes) -> Callable[[int, int, int], Positions]:
        """Makes the bookmark of a size within the coming `data`, and of its records and lines."""
        size, head, state = self.size, self._head, self._hash.copy()

        def positions(used: int, records: int, lines: int) -> Positions:
            digest = state.copy()
            digest.update(memoryview(data)[:used])
            first = _digest((head + data[: min(used, _HEAD)])[:_HEAD])
            mark = Bookmark(size + used, records, lines, digest.hexdigest(), first, self._options)
            return self._withdrawn | {self._key: msgspec.to_builtins(mark)}

        return positions

    def leave(self, records: int, lines: int) -> None:
        """Let this run know the file, in case it is named twice."""
        if self._shared is not None and records > self.start.records:
            self._shared.update(self.ahead(b"")(0, records, lines))


def files_in(positions: Positions) -> Positions:
    """The files' bookmarks, with no more than it takes to know a file again."""
    files = {key: mark for key, mark in positions.items() if key.startswith(_PREFIX) and mark}
    return {key: mark | {"options": {}} for key, mark in files.items()}


def _digest(data: bytes | memoryview) -> str:
    return xxhash.xxh3_64_hexdigest(data)
