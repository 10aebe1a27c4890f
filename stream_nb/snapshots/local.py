"""Snapshots in a folder: a lock keeps out other writers, and a rename makes each one whole."""

import contextlib
import fcntl
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from stream_nb.snapshots.atomic import PARTIAL, replacing, sync_directory
from stream_nb.snapshots.store import ATTACHMENTS, REJECTED, LockedError, Store, explained
from stream_nb.snapshots.versions import Version, file_name


class Folder(Store):
    """A `Store` on the local file system."""

    remote = False

    def __init__(self, path: Path) -> None:
        self._path = path.expanduser()
        self.name, self.address = str(self.path), str(self.path.resolve())
        self.rejected = str(self.path / REJECTED)

    @property
    def path(self) -> Path:
        return self._path

    def versions(self) -> dict[Version, int]:
        found = {}
        for file in self.path.iterdir() if self.path.exists() else ():
            with contextlib.suppress(FileNotFoundError):  # the writer has just removed it
                status = file.stat()
                if version := Version.of(file.name, datetime.fromtimestamp(status.st_mtime, UTC)):
                    found[version] = status.st_size
        return found

    def open(self, version: Version) -> BinaryIO:
        return (self.path / version.name).open("rb")

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with folder_lock(self.path, self.name):
            for leftover in self.path.glob(f"*.snapshot{PARTIAL}"):
                leftover.unlink()
            yield

    def create(self, number: int, write: Callable[[BinaryIO], None]) -> None:
        with replacing(self.path / file_name(number, datetime.now(UTC))) as file:
            write(file)

    def remove(self, version: Version) -> None:
        (self.path / version.name).unlink(missing_ok=True)

    def attachments(self) -> set[str]:
        return {file.name for file in self.path.glob(f"{ATTACHMENTS}/*")}

    def attach(self, name: str) -> None:
        return

    def fetch(self, name: str) -> Path:
        return self.path / ATTACHMENTS / name

    def detach(self, name: str) -> None:
        self.fetch(name).unlink(missing_ok=True)


@contextlib.contextmanager
def folder_lock(folder: Path, name: str) -> Iterator[None]:
    """The system releases the lock when the process ends, however it ends."""
    with explained(f"write to the directory {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        sync_directory(folder.resolve().parent)
        lock = (folder / "lock").open("a")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LockedError(
                f"Another process is writing to {name}. Stop it, or use another directory."
            ) from None
        yield
