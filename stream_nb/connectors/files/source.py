"""Files and standard input as sources. Each is read as what its first bytes show it to be."""

import contextlib
import dataclasses
import functools
import io
import logging
import os
import re
import select
import stat
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

from stream_nb.connectors.files import follow
from stream_nb.connectors.files.bookmarks import (
    Bookmarks,
    ContinuedError,
    FileCursor,
    LogMark,
    ReadSettings,
    last_unfinished,
)
from stream_nb.connectors.files.parquet import read_parquet
from stream_nb.connectors.files.pipe import Pipe
from stream_nb.connectors.files.text import TextReader
from stream_nb.connectors.source import (
    TICK,
    Origin,
    Source,
    SourceConfig,
    SourceEvent,
    SourceStream,
    StoppedError,
    until_stopped,
)
from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.formats import workbooks
from stream_nb.formats.decoding import (
    CHUNK,
    Chunks,
    as_utf8,
    chunks_of,
    decompressed,
    opener_of,
)
from stream_nb.formats.format import ReadOptions
from stream_nb.formats.json_envelope import envelope_records

log = logging.getLogger(__name__)

_ZIP, _PARQUET, _OLD_EXCEL = b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"
_WHOLE = (_ZIP, _PARQUET, _OLD_EXCEL)  # these cannot be read from front to back
_NOT_DATA = re.compile(
    r"(?:^|/)(?:\.[^./]|__macosx/|(?:readme|licen[cs]e)(?:\.\w+)?$)", re.IGNORECASE
)
_UNDOABLE = 8  # of a run's last files: a snapshot before each last line would cost too much
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


class FileSource(Source):
    """Files, one after the other. With `follow`, the last is a log that is read on as it grows."""

    def __init__(self, paths: Sequence[str], follow: bool = False) -> None:
        self._paths, self._follow = list(map(Path, paths)), follow

    def read(self, config: SourceConfig) -> SourceStream:
        bookmarks = None if config.positions is None else Bookmarks(config.positions)
        with contextlib.suppress(StoppedError):
            if not self._follow:
                live = follow.live_log(self._paths)
                if bookmarks and (last := bookmarks.latest_at(str(live.absolute()))) and last.log:
                    follow.warn_of_rotation(live, self._paths, last.log)
                yield from self._read_each(config, bookmarks)
            elif (live := follow.live_log(self._paths)).is_file():
                yield from _read_log(live, self._paths, config, bookmarks)
            else:  # a named pipe, held open so that it keeps what comes between two reads
                with _explaining_errors(pipe := self._paths[-1]), _open(pipe):
                    yield from self._read_each(config, bookmarks)
                    while True:
                        yield from _read_path(pipe, config, bookmarks)

    def _read_each(self, config: SourceConfig, bookmarks: Bookmarks | None) -> SourceStream:
        for path in self._paths[:-_UNDOABLE]:
            for item in _read_path(path, config, bookmarks):
                yield item if isinstance(item, SourceEvent) else item._replace(unfinished=False)
        for path in self._paths[-_UNDOABLE:]:
            yield from _read_path(path, config, bookmarks)


class StdinSource(Source):
    def read(self, config: SourceConfig) -> SourceStream:
        if os.isatty(0):
            log.info("Reading records from the keyboard. End with Ctrl-D.")
        with contextlib.suppress(StoppedError):
            yield from _read_pipe(os.dup(0), "stdin", config)


def continues_last_record(paths: Sequence[str], follows: bool, config: SourceConfig) -> bool:
    """Whether one of the files adds to the record that was read last, which had no line end."""
    positions = last_unfinished(config.positions or {})
    sources = [FileSource([path]) for path in paths]
    if follows and paths:  # the record may be in a rotated file by now
        sources.append(FileSource([str(follow.live_log(list(map(Path, paths))))], follow=True))
    logging.disable(logging.WARNING)  # the run itself says all there is to say about these files
    try:
        for source in sources if positions else ():
            try:
                next(source.read(dataclasses.replace(config, positions=dict(positions))), None)
            except StreamNBError as error:
                if isinstance(error, ContinuedError):
                    return True
        return False
    finally:
        logging.disable(logging.NOTSET)


def _read_path(path: Path, config: SourceConfig, bookmarks: Bookmarks | None) -> SourceStream:
    if config.stop.is_set():
        raise StoppedError
    with _explaining_errors(path), _open(path) as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            mark = follow.mark_of(path, follow.first_bytes(file), status)
            yield from _SeekableFile(
                file, str(path), status.st_size, config, bookmarks, mark
            ).read()
        else:
            while not select.select([file], [], [], TICK)[0]:  # until a writer has come
                if config.stop.is_set():
                    raise StoppedError
                yield SourceEvent.IDLE
            yield from _read_pipe(os.dup(file.fileno()), str(path), config)


def _open(path: Path) -> io.BufferedReader:
    """Opens a named pipe without waiting for its writer, since no signal could end that wait."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return os.fdopen(descriptor, "rb")


def _read_log(
    path: Path, named: Sequence[Path], config: SourceConfig, bookmarks: Bookmarks | None
) -> SourceStream:
    with _explaining_errors(path), path.open("rb") as live:
        if live.peek(4).startswith(_WHOLE) or config.options.transpose or opener_of(live):
            raise SettingsError(
                f"{path} cannot be followed: only plain text grows a record at a time. "
                "Leave out --follow."
            )
    resumed = bookmarks.latest_at(str(path.absolute())) if bookmarks and not config.again else None
    followed = follow.FollowedLog(path, named, resumed.log if resumed else None, config.stop)
    for other in followed.read_first:
        yield from _read_path(other, config, bookmarks)
    layout = resumed.layout if resumed else ReadSettings()
    with _explaining_errors(path):
        for file in followed.files():
            if isinstance(file, SourceEvent):
                yield file
                continue
            cursor = FileCursor(Origin(file.name), config, bookmarks)
            yield from _read_log_file(file, cursor, layout, config)
            layout = cursor.layout


def _read_log_file(
    file: follow.LogFile, cursor: FileCursor, inherited: ReadSettings, config: SourceConfig
) -> SourceStream:
    def chunks(wait: bool = False) -> Iterator[bytes]:
        return as_utf8(file.chunks(wait), file.name, config.options.encoding)

    cursor.log = lambda: file.mark
    cursor.rotated_from = file.mark.path if file.is_successor else ""
    reader = TextReader(cursor, chunks, config.options, _suffix(file.mark.path), inherited)
    try:
        yield from reader.read(growing=chunks(wait=True))
    except follow.TruncatedError:  # and a line that was half read is dropped
        cursor.finish()
        yield SourceEvent.END


def _read_pipe(descriptor: int, name: str, config: SourceConfig) -> SourceStream:
    """A pipe is always new. What cannot be read as it arrives is first copied to a file."""
    pipe = Pipe(descriptor, config.stop)
    file: Any = io.BufferedReader(pipe)
    blocking = as_utf8(_unless_whole(file, name, config), name, config.options.encoding)
    chunks = pipe.as_they_arrive(blocking)
    try:
        cursor = FileCursor(Origin(name, rewindable=False), config, None)
        yield from TextReader(cursor, lambda: chunks, config.options).read()
    except _NeededWholeError:
        with tempfile.TemporaryFile() as copy:
            copy.writelines(pipe.as_they_arrive(iter(lambda: file.read1(CHUNK), b"")))
            size = copy.tell()
            copy.seek(0)
            with os.fdopen(os.dup(copy.fileno()), "rb") as whole:
                yield from _SeekableFile(whole, name, size, config, None, rewindable=False).read()
    if not config.stop.is_set():  # it has ended, so no thread waits on it
        os.close(descriptor)


class _NeededWholeError(Exception):
    """The bytes cannot be read from front to back."""


def _unless_whole(file: io.BufferedReader, name: str, config: SourceConfig) -> Iterator[bytes]:
    if config.options.transpose or file.peek(4).startswith(_WHOLE):
        raise _NeededWholeError
    yield from decompressed(file, name)


@contextlib.contextmanager
def _explaining_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StreamNBError(f"Cannot read {error.filename or path}: {error.strerror}.") from None


def _suffix(name: str) -> str:
    return PurePath(follow.without_rotation(name.lower())).suffix


@dataclasses.dataclass
class _SeekableFile:
    """A file, an archive's member or a pipe's copy: bytes that can be read more than once."""

    file: Any
    name: str
    size: int
    config: SourceConfig
    bookmarks: Bookmarks | None
    mark: LogMark | None = None
    rewindable: bool = True

    def read(self) -> SourceStream:
        self.file.seek(0)
        magic, options = self.file.peek(4)[:4], self.config.options
        if magic == _PARQUET or options.format == "parquet":
            yield from read_parquet(self.file, self._cursor(), self.config)
        elif magic == _OLD_EXCEL:
            yield from self._read_workbook()
        elif magic == _ZIP or options.format == "xlsx":
            yield from self._read_zip()
        elif options.transpose:
            yield from self._read_converted(*workbooks.transposed(self._text(), self.name, options))
        elif records := self._envelope_records():
            yield from self._read_text(records, options._replace(format="json"))
        else:
            yield from self._read_text(self._text, options)

    def _cursor(self) -> FileCursor:
        origin = Origin(self.name, rewindable=self.rewindable)
        cursor = FileCursor(origin, self.config, self.bookmarks)
        cursor.log = lambda: self.mark
        return cursor

    def _bytes(self) -> Iterator[bytes]:
        self.file.seek(0)
        return until_stopped(decompressed(self.file, self.name), self.config.stop)

    def _text(self) -> Iterator[bytes]:
        return filter(None, as_utf8(self._bytes(), self.name, self.config.options.encoding))

    def _envelope_records(self) -> Chunks | None:
        options = self.config.options
        if options.pattern or options.format not in (None, "json"):
            return None
        return envelope_records(self._text, self.name, options)

    def _read_text(self, chunks: Chunks, options: ReadOptions) -> SourceStream:
        reader = TextReader(
            self._cursor(),
            lambda: until_stopped(chunks(), self.config.stop),
            options,
            _suffix(self.name),
        )
        return reader.read(lambda: self.file.tell() / (self.size or 1))

    def _read_converted(self, text: bytes, options: ReadOptions) -> SourceStream:
        return self._read_text(chunks_of(text), options)

    def _read_workbook(self) -> SourceStream:
        self.file.seek(0)
        stoppable = functools.partial(until_stopped, stop=self.config.stop)
        converted = workbooks.workbook_as_csv(self.file, self.name, self.config.options, stoppable)
        return self._read_converted(*converted)

    def _read_zip(self) -> SourceStream:
        try:
            archive = zipfile.ZipFile(self.file)
            if _WORKBOOK_PARTS & set(archive.namelist()):
                workbooks.check_workbook(archive, self.name)
                yield from self._read_workbook()
                return
            members = [
                m for m in archive.filelist if m.file_size and not _NOT_DATA.search(m.filename)
            ]
            if not members:
                raise StreamNBError(f"{self.name} holds no file of data. Check the archive.")
            for member in members:
                with archive.open(member) as file:
                    yield from dataclasses.replace(
                        self,
                        file=io.BufferedReader(file),
                        name=f"{self.name}/{member.filename}",
                        size=member.file_size,
                        mark=None,
                    ).read()
        except (zipfile.BadZipFile, RuntimeError) as error:  # encrypted, or packed oddly
            raise StreamNBError(f"{self.name} cannot be unzipped: {error}.") from None
