"""The interface to where snapshots are kept: a local folder or an S3 bucket."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO, Protocol

from stream_nb.errors import SnapshotError
from stream_nb.snapshots.atomic import replacing, sync_directory
from stream_nb.snapshots.versions import Version

REJECTED = "rejected.jsonl"
ATTACHMENTS = "events"


class LockedError(SnapshotError):
    """Another process holds the writer's lock."""


class Store(Protocol):
    """The place that holds the snapshots of a model: a folder, or a prefix in S3."""

    name: str  # as the user gave it
    address: str  # the same for all names of one place
    rejected: str  # where a user finds the refused records
    remote: bool

    @property
    def path(self) -> Path:
        """The folder for the files that a writer appends to."""

    def versions(self) -> dict[Version, int]:
        """Each with its size in bytes."""

    def open(self, version: Version) -> AbstractContextManager[BinaryIO]:
        """Raises FileNotFoundError if the version has been removed."""

    def held(self) -> AbstractContextManager[None]:
        """The writer's lock. Raises LockedError if another process holds it."""

    def create(self, number: int, write: Callable[[BinaryIO], None]) -> None:
        """Add a version, whole or not at all. Raises FileExistsError if its number is taken."""

    def remove(self, version: Version) -> None: ...

    def remove_rejected(self, select: Callable[[bytes], bool]) -> int:
        """Remove the lines of the refused records that `select` picks. Returns how many."""
        files = [path for path in self.path.glob(f"{REJECTED}*") if is_rejected(path.name)]
        return sum(remove_lines(path, select) for path in files)

    def attachment_folder(self) -> Path:
        """Where attachments are written and read. Only the owner can look into it."""
        (folder := self.path / ATTACHMENTS).mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)  # a copy of the directory may have lost that
        sync_directory(self.path)
        return folder

    def attachments(self) -> set[str]:
        """The names of those that are stored."""

    def attach(self, name: str) -> None:
        """Store a file that has been written to the `attachment_folder`."""

    def fetch(self, name: str) -> Path:
        """A stored attachment on this machine. It may raise FileNotFoundError."""

    def detach(self, name: str) -> None:
        """Remove an attachment."""


def is_rejected(name: str) -> bool:
    """Whether this is the file of refused records, or a plain one that it was rotated to."""
    return bool(re.fullmatch(rf"{re.escape(REJECTED)}[\d.-]*", name))


def remove_lines(path: Path, select: Callable[[bytes], bool]) -> int:
    with path.open("rb") as lines:
        picked = {number for number, line in enumerate(lines) if select(line)}
    if picked:
        with path.open("rb") as lines, replacing(path) as file:
            os.fchmod(file.fileno(), path.stat().st_mode)
            file.writelines(line for number, line in enumerate(lines) if number not in picked)
    return len(picked)


@contextmanager
def explained(action: str, but: type[OSError] | tuple[()] = ()) -> Iterator[None]:
    """Turn an OSError, other than `but`, into a SnapshotError that names the action."""
    try:
        yield
    except but:
        raise
    except OSError as error:
        cause = str(error.strerror or error).rstrip(".")
        raise SnapshotError(f"Cannot {action}: {cause}.") from error
