"""A model directory: snapshots in versions, one writer, and readers that never block it."""

import contextlib
import logging
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from stream_nb.errors import SettingsError, SnapshotError
from stream_nb.snapshots import format as snapshot_format
from stream_nb.snapshots.atomic import PARTIAL, replacing, sync_directory
from stream_nb.snapshots.attachments import Attachments
from stream_nb.snapshots.format import DamagedError
from stream_nb.snapshots.local import Folder
from stream_nb.snapshots.store import Store, explained
from stream_nb.snapshots.versions import Version, expired

log = logging.getLogger(__name__)

_ID_BYTES = 8


class Snapshot(NamedTuple):
    """One version of a model directory, and the state that it holds."""

    version: Version
    state: dict[str, Any]


class ModelDirectory:
    """The snapshots of one model, in a folder or at `s3://bucket/prefix`."""

    def __init__(self, place: str | os.PathLike[str]) -> None:
        self.store = _store_at(os.fspath(place))

    def __str__(self) -> str:
        return self.store.name

    @property
    def path(self) -> Path:
        """The folder for the files that a writer appends to."""
        return self.store.path

    def sizes(self) -> dict[Version, int]:
        with explained(f"read the model directory {self}"):
            return self.store.versions()

    def versions(self) -> list[Version]:
        """Oldest first."""
        return sorted(self.sizes())

    def next_number(self) -> int:
        return max((version.number for version in self.versions()), default=0) + 1

    def read(self, version: Version) -> Snapshot:
        """Raises DamagedError, or FileNotFoundError if the writer has removed it meanwhile."""
        with (
            explained(f"read {self}/{version.name}", but=FileNotFoundError),
            self.store.open(version) as file,
        ):
            return Snapshot(version, snapshot_format.read(file))

    def require_model(self) -> list[Version]:
        """The versions. Raises SnapshotError if there are none."""
        versions = self.versions()
        if not versions:
            raise SnapshotError(
                f"There is no model in {self}. Check the path, or make one with `stream-nb learn`."
            )
        return versions

    def load(self) -> Snapshot:
        """The newest snapshot that is whole."""
        versions = self.require_model()
        for version in reversed(versions):
            try:
                return self.read(version)
            except DamagedError as error:
                name = f"{self}/{version.name}"
                log.warning("The snapshot %s is damaged: %s. Trying the one before.", name, error)
            except FileNotFoundError:
                if self.versions() != versions:
                    return self.load()
        raise SnapshotError(
            f"Every snapshot in {self} is damaged. Restore the directory from a backup, or "
            "learn into a new one."
        )

    @contextlib.contextmanager
    def writer(self) -> Iterator["Writer"]:
        with self.store.held():
            yield Writer(self)


class Writer:
    """Adds snapshots to a directory. It stops if another writer has added one meanwhile."""

    def __init__(self, directory: ModelDirectory) -> None:
        self.directory, self._number = directory, directory.next_number()
        self.attachments = Attachments(directory.store)

    def new_model_id(self) -> str:
        """The id for a model that has none in a snapshot. After a crash it is the same again."""
        folder = self.directory.path
        if self.directory.store.remote:  # the folder is named for a random token in the bucket
            return folder.name[: 2 * _ID_BYTES]
        with explained(f"write to the directory {folder}"):
            if not (path := folder / "identity").exists():
                with replacing(path) as file:
                    file.write(secrets.token_hex(_ID_BYTES).encode())
            return path.read_text()

    def publish(self, state: dict[str, Any], sources: Sequence[ModelDirectory] = ()) -> Version:
        """Store a state as the newest version, and remove the versions that have expired.

        A model that has no id yet gets one. Attachments that it lacks are copied from `sources`.
        """
        directory, store = self.directory, self.directory.store
        if "progress" in state and not state["progress"].get("model_id"):
            state = state | {"progress": state["progress"] | {"model_id": self.new_model_id()}}
        with explained(f"write a snapshot to {directory}"):
            if directory.next_number() > self._number:  # its number may be free again, by expiry
                raise self._conflict()
            files = state.get("progress", {}).get("attachments", [])
            before = self.attachments.publish(self._number, files, [s.store for s in sources])
            try:
                store.create(self._number, lambda file: snapshot_format.write(file, state))
            except FileExistsError:
                raise self._conflict() from None
            versions = directory.require_model()
            if versions[-1].number != self._number:
                raise self._conflict()
            for old in (gone := expired(versions)):
                store.remove(old)
            self.attachments.collect(before, files, {*versions} - {*gone})
        self._number += 1
        return versions[-1]

    def remove_history(self) -> None:
        """Leave only the snapshot that was just published, and no file that a crash has left."""
        directory, newest = self.directory, self._number - 1
        with explained(f"remove the older snapshots in {directory}"):
            if (versions := directory.versions())[-1].number != newest:
                raise self._conflict()
            for version in versions[:-1]:
                directory.store.remove(version)
            self.attachments.collect_all_but(newest)
            for leftover in directory.path.rglob(f"*{PARTIAL}"):
                leftover.unlink()
            for folder in directory.path.glob("**"):
                sync_directory(folder)

    def _conflict(self) -> SnapshotError:
        return SnapshotError(
            f"Another process has written a newer snapshot to {self.directory}, so this one stops. "
            "Run one writer at a time; a new run goes on from that snapshot."
        )


def _store_at(place: str) -> Store:
    if not re.match(r"\w+://|s3:/", place):
        return Folder(Path(place))
    if not re.fullmatch(r"s3://[\w.-]+(/[^?]*)?", place):  # not repeated: it may hold a secret
        raise SettingsError(
            "A model is in a folder, or at s3://bucket/prefix. Give that as plain text, with the "
            "credentials in the environment."
        )
    try:
        from stream_nb.snapshots.s3 import Bucket
    except ImportError:
        raise SnapshotError("S3 needs an extra: pip install 'stream-nb[s3]'.") from None
    return Bucket(place)
