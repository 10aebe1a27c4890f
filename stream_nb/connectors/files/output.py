"""Where lines of output go: standard output, or a file that a later run can cut back and go on."""

import contextlib
import glob
import os
import stat
import sys
from pathlib import Path
from typing import BinaryIO, NamedTuple

import xxhash

from stream_nb.errors import SettingsError, StreamNBError

STDOUT = "-"
_TAIL = 4096
_NOT_TEXT = (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".zst", ".zip")


class Mark(NamedTuple):
    """A length that a file had, with a digest of the bytes before it to know the file by."""

    size: int
    tail: str


class Output:
    """The file is created when it is first written to."""

    def __init__(self, target: str | Path) -> None:
        self.path = None if target == STDOUT else Path(target).expanduser().absolute()
        self._file: BinaryIO | None = None if self.path else sys.stdout.buffer
        self._length = 0  # that the open file has, unless another program cuts it
        if self.path and self.path.suffix.lower() in _NOT_TEXT:
            raise SettingsError(
                f"{target}: output is plain text, never {self.path.suffix}. "
                "Name a .jsonl file or, for predictions, a .csv or .tsv file."
            )

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path and self.path.is_file() else 0

    @property
    def is_empty(self) -> bool:
        return not (self._length if self._file else self.size)

    @property
    def was_rotated(self) -> bool:
        """Whether the file that is being written has been renamed, removed or truncated."""
        if not (self.path and self._file):
            return False
        written = os.fstat(self._file.fileno())
        if not stat.S_ISREG(written.st_mode):
            return False
        try:
            return written.st_size < self._length or not os.path.samestat(written, self.path.stat())
        except FileNotFoundError:
            return True

    def reopen(self) -> None:
        """Go on in the file that now has this name."""
        if self._file:
            os.fsync(self._file.fileno())
        self.close()
        self.write(b"")

    def rotated_file(self, mark: Mark) -> "Output | None":
        """The newest file that the mark was made on, of those with this name and a number or date.

        Any other may be a backup, or the output of another model on the same records.
        """
        assert self.path
        names = map(glob.escape, (self.path.name, self.path.stem))
        named = (path for name in names for path in self.path.parent.glob(f"{name}[.-][0-9]*"))
        plain = [path for path in named if path.is_file() and path.suffix.lower() not in _NOT_TEXT]
        newest_first = sorted(plain, key=lambda path: -path.stat().st_mtime)
        return next((file for file in map(Output, newest_first) if file.continues(mark)), None)

    def claim(self, overwrite: bool) -> None:
        """Start on an empty file."""
        if self.size and not overwrite:
            raise SettingsError(f"{self.path} exists. Name another file, or pass --overwrite.")
        self.cut(0)
        self.write(b"")

    def write(self, data: bytes) -> None:
        try:
            if self._file is None:
                self._file = Path(self.path or "").open("ab")  # noqa: SIM115 - see `close`
                self._length = self.size
            self._length += len(data)
            self._file.write(data)
            self._file.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise StreamNBError(
                f"Cannot write to {self.path or 'stdout'}: {error.strerror}."
            ) from None

    def sync(self) -> Mark:
        if self._file and self.size:
            os.fsync(self._file.fileno())
        return self._mark_at(self.size)

    def continues(self, mark: Mark) -> bool:
        """Whether this is still the file that the mark was made on."""
        return self.size >= mark.size and self._mark_at(mark.size) == mark

    def begins_with(self, data: bytes) -> bool:
        with Path(self.path or "").open("rb") as file:
            return file.read(len(data)) == data

    def cut(self, size: int) -> None:
        if self.path and self.size > size:
            os.truncate(self.path, size)
            self._length = size

    def end_line(self) -> None:
        """Keep a line that a crash cut short apart from the next."""
        if self.size and not self._before(self.size).endswith(b"\n"):
            self.write(b"\n")

    def close(self) -> None:
        if self.path and self._file:
            with contextlib.suppress(OSError):  # `write` has reported it
                self._file.close()
            self._file = None

    def _mark_at(self, size: int) -> Mark:
        return Mark(size, xxhash.xxh3_64_hexdigest(self._before(size)))

    def _before(self, size: int) -> bytes:
        if not (size and self.path):
            return b""
        with self.path.open("rb") as file:
            file.seek(max(size - _TAIL, 0))
            return file.read(min(size, _TAIL))
