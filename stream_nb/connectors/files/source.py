"""Opens a path or standard input, and reads it as what its first bytes show it to be."""

import dataclasses
import io
import logging
import os
import re
import shutil
import stat
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

from stream_nb.connectors.files import pipe, sheets
from stream_nb.connectors.files.bookmarks import Bookmarks, FileCursor
from stream_nb.connectors.files.envelope import unwrapped
from stream_nb.connectors.files.follow import tail
from stream_nb.connectors.files.parquet import read_parquet
from stream_nb.connectors.files.text import Text
from stream_nb.connectors.files.unpacking import Chunks, as_utf8, chunks_of, decompressed, opener_of
from stream_nb.connectors.source import Origin, Source, SourceConfig, SourceStream
from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.formats.format import Options

log = logging.getLogger(__name__)

_ZIP, _PARQUET, _OLD_EXCEL = b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"
_PACKED = (".gz", ".zst", ".zstd", ".xz", ".bz2")
_WHOLE = (_ZIP, _PARQUET, _OLD_EXCEL)  # these cannot be read from front to back
_NOT_DATA = re.compile(
    r"(?:^|/)(?:\.[^./]|__macosx/|(?:readme|licen[cs]e)(?:\.\w+)?$)", re.IGNORECASE
)
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


class FileSource(Source):
    """Files, one after the other. With `follow`, the last is read on as it grows."""

    def __init__(self, paths: Sequence[str], follow: bool = False) -> None:
        self._paths, self._follow = paths, follow

    def read(self, config: SourceConfig) -> SourceStream:
        bookmarks = None if config.positions is None else Bookmarks(config.positions)
        for number, path in enumerate(self._paths, 1):
            follow = self._follow and number == len(self._paths)
            yield from _read_path(Path(path), config, bookmarks, follow)


class StdinSource(Source):
    def read(self, config: SourceConfig) -> SourceStream:
        if os.isatty(0):
            log.info("Reading records from the keyboard. End with Ctrl-D.")
        return _read_pipe(os.dup(0), "stdin", config)


def _read_path(
    path: Path, config: SourceConfig, bookmarks: Bookmarks | None, follow: bool
) -> SourceStream:
    while not config.stop.is_set():
        try:
            with path.open("rb") as file:
                if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    yield from _read_pipe(os.dup(file.fileno()), str(path), config)
                    return
                growing = (lambda f=file: tail(f, path, config.stop)) if follow else None
                yield from _File(file, str(path), config, bookmarks, rewindable=True).read(growing)
        except OSError as error:
            raise StreamNBError(f"Cannot read {path}: {error.strerror}.") from None
        if not follow:
            return


def _read_pipe(descriptor: int, name: str, config: SourceConfig) -> SourceStream:
    """A pipe is always new. What cannot be read as it arrives is first copied to a file."""
    config = dataclasses.replace(config, positions=None)
    file = pipe.open_pipe(descriptor)  # never closed: a thread may be waiting on it
    blocking = as_utf8(_unless_whole(file, name, config), name, config.options.encoding)
    chunks = pipe.as_they_arrive(blocking, config.stop)
    try:
        trail = FileCursor(name, lambda: chunks, config, None)
        yield from Text(Origin(name, rewindable=False), chunks, trail, config).read(
            "", lambda: None
        )
    except _NeededWholeError:
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            with os.fdopen(os.dup(copy.fileno()), "rb") as whole:
                yield from _File(whole, name, config, None, rewindable=False).read()


class _NeededWholeError(Exception):
    """The bytes cannot be read from front to back."""


def _unless_whole(file: io.BufferedReader, name: str, config: SourceConfig) -> Iterator[bytes]:
    if config.options.transpose or file.peek(4).startswith(_WHOLE):
        raise _NeededWholeError
    yield from decompressed(file, name)


@dataclasses.dataclass
class _File:
    """Bytes that can be read again from their start."""

    file: Any
    name: str
    config: SourceConfig
    bookmarks: Bookmarks | None
    rewindable: bool
    size: int = 0

    def read(self, growing: Callable[[], Iterator[bytes]] | None = None) -> SourceStream:
        self.size = self.size or os.fstat(self.file.fileno()).st_size or 1
        magic, options = self.file.peek(4)[:4], self.config.options
        if growing and (magic in _WHOLE or options.transpose or opener_of(self.file)):
            raise SettingsError(
                f"{self.name} cannot be followed: only plain text grows a record at a time. "
                "Leave out --follow."
            )
        if magic == _PARQUET or options.format == "parquet":
            yield from read_parquet(
                self.file, self.name, self.config, self.bookmarks, self.rewindable
            )
        elif magic == _OLD_EXCEL:
            yield from self._read_workbook()
        elif magic == _ZIP or options.format == "xlsx":
            yield from self._read_zip()
        elif options.transpose:
            yield from self._read_made(*sheets.transposed(self._chunks(), self.name, options))
        elif not growing and (records := self._unwrapped()):
            yield from self._read_text(
                records, dataclasses.replace(self.config, options=options._replace(format="json"))
            )
        else:
            chunks = as_utf8(growing(), self.name, options.encoding) if growing else None
            yield from self._read_text(self._chunks, self.config, chunks)

    def _bytes(self) -> Iterator[bytes]:
        self.file.seek(0)
        return decompressed(self.file, self.name)

    def _chunks(self) -> Iterator[bytes]:
        return filter(None, as_utf8(self._bytes(), self.name, self.config.options.encoding))

    def _unwrapped(self) -> Chunks | None:
        options = self.config.options
        if options.pattern or options.format not in (None, "json"):
            return None
        return unwrapped(self._bytes, self.name, options)

    def _read_text(
        self,
        chunks: Chunks,
        config: SourceConfig,
        growing: Iterator[bytes] | None = None,
    ) -> SourceStream:
        trail = FileCursor(self.name, chunks, config, self.bookmarks)
        origin = Origin(self.name, is_new=not trail.start.records, rewindable=self.rewindable)
        origin.answered = trail.answered
        suffixes = [s for s in PurePath(self.name.lower()).suffixes if s not in _PACKED]
        return Text(origin, growing or chunks(), trail, config).read(
            "".join(suffixes[-1:]), lambda: None if growing else self.file.tell() / self.size
        )

    def _read_made(self, text: bytes, options: Options) -> SourceStream:
        config = dataclasses.replace(self.config, options=options)
        return self._read_text(chunks_of(text), config)

    def _read_workbook(self) -> SourceStream:
        self.file.seek(0)
        return self._read_made(*sheets.workbook_as_csv(self.file, self.name, self.config.options))

    def _read_zip(self) -> SourceStream:
        try:
            archive = zipfile.ZipFile(self.file)
            if _WORKBOOK_PARTS & set(archive.namelist()):
                sheets.check_workbook(archive, self.name)
                yield from self._read_workbook()
                return
            members = [
                m for m in archive.filelist if m.file_size and not _NOT_DATA.search(m.filename)
            ]
            if not members:
                raise StreamNBError(f"{self.name} holds no file of data. Check the archive.")
            for member in members:
                with archive.open(member) as file:
                    name = f"{self.name}/{member.filename}"
                    buffered = io.BufferedReader(file)  # type: ignore[type-var]
                    yield from _File(
                        buffered,
                        name,
                        self.config,
                        self.bookmarks,
                        self.rewindable,
                        member.file_size,
                    ).read()
        except (zipfile.BadZipFile, RuntimeError) as error:  # encrypted, or packed oddly
            raise StreamNBError(f"{self.name} cannot be unzipped: {error}.") from None
