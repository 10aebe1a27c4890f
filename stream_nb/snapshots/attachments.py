"""Files that snapshots refer to by name, and do not copy: the segments of the event store.

A file never changes, and its name holds its checksum. Each snapshot that has any is preceded by a
manifest, which lists them. A file goes when no manifest of a kept snapshot lists it.
"""

import functools
import secrets
import shlex
import shutil
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import xxhash

from stream_nb.errors import SnapshotError
from stream_nb.snapshots.atomic import replacing
from stream_nb.snapshots.store import ATTACHMENTS, Store, explained
from stream_nb.snapshots.versions import Version

_MANIFEST = ".manifest"
_BLOCK = 1 << 20


class MissingFileError(SnapshotError):
    """A snapshot refers to a file that is gone or damaged."""


class Attachments:
    """The files of a model directory. Without one, they are in a temporary folder."""

    def __init__(self, store: Store | None = None) -> None:
        self._store = store
        self._unpublished: set[str] = set()
        self._verified: set[str] = set()
        self._manifests: dict[str, list[str]] = {}

    def add(self, content: Any) -> str:
        """Write a file from a buffer. Returns its name."""
        name = f"{secrets.token_hex(8)}-{xxhash.xxh3_64_hexdigest(content)}.arrow"
        with explained(f"write the events that are kept to {self._folder}"):
            if self._store:
                with replacing(self._folder / name) as file:
                    file.write(content)
            else:  # nothing needs it after a crash
                (self._folder / name).write_bytes(content)
        self._unpublished.add(name)
        self._verified.add(name)
        return name

    def path(self, name: str) -> Path:
        """Where to read a file. The first time, it is fetched if need be, and checked."""
        if self._store and name not in self._verified:
            with explained(f"read {name} in {self._store.name}"):
                if not self._is_whole(self._store, name):
                    place = shlex.quote(self._store.name)
                    raise MissingFileError(
                        f"The event store of {self._store.name} lacks the file {name}, or it is "
                        "damaged. Restore the whole directory from a backup, or give up the "
                        f"events: `stream-nb merge {place} --model {place} --drop-waiting`."
                    )
            self._verified.add(name)
        return self._folder / name

    def discard(self, name: str) -> None:
        """Say that no later snapshot needs a file."""
        self._verified.discard(name)
        if name in self._unpublished:
            self._unpublished.remove(name)
            (self._folder / name).unlink()

    def publish(self, number: int, names: list[str], sources: Iterable[Store]) -> set[str]:
        """Make these files durable for a snapshot, copying from `sources` those that are not here.

        Returns the files that were there before, for `collect`.
        """
        assert self._store
        before = self._store.attachments()
        for name in set(names) - before - self._unpublished:
            source = next((s for s in sources if self._is_whole(s, name)), None)
            if source is None:
                self.path(name)
            else:
                with (
                    source.fetch(name).open("rb") as theirs,
                    replacing(self._folder / name) as ours,
                ):
                    shutil.copyfileobj(theirs, ours)
        self._unpublished.clear()
        if names:
            manifest = f"{number}-{secrets.token_hex(4)}{_MANIFEST}"
            with replacing(self._folder / manifest) as file:
                file.write("\n".join(names).encode())
            for name in (*(set(names) - before), manifest):
                self._store.attach(name)
            self._manifests[manifest] = names
        return before

    def collect(self, before: set[str], newest: list[str], kept: Collection[Version]) -> None:
        """Remove those of `before` that no snapshot needs. A later writer's files are not there."""
        assert self._store
        older = {str(version.number) for version in sorted(kept)[:-1]}
        manifests = {n for n in before if n.endswith(_MANIFEST) and n.partition("-")[0] in older}
        for name in manifests - self._manifests.keys():
            self._manifests[name] = self._store.fetch(name).read_text().split()
        for name in before.difference(manifests, newest, *map(self._manifests.get, manifests)):  # type: ignore[arg-type]
            self._store.detach(name)
            self._manifests.pop(name, None)

    def collect_all_but(self, number: int) -> None:
        """Remove all but the files of the snapshot that this process has just published."""
        assert self._store
        self._manifests = {n: f for n, f in self._manifests.items() if n.startswith(f"{number}-")}
        needed = set(self._manifests).union(*self._manifests.values())
        copies = {path.name for path in self._store.path.glob(f"{ATTACHMENTS}/*")}
        for name in (self._store.attachments() | copies) - needed:
            self._store.detach(name)

    @functools.cached_property
    def _folder(self) -> Path:
        if self._store:
            return self._store.attachment_folder()
        self._temporary = tempfile.TemporaryDirectory(prefix="stream-nb-")
        return Path(self._temporary.name)

    @staticmethod
    def _is_whole(store: Store, name: str) -> bool:
        try:
            if _has_its_checksum(path := store.fetch(name)):
                return True
            if store.remote:  # it may be only this machine's copy that is damaged
                path.unlink()
                return _has_its_checksum(store.fetch(name))
        except FileNotFoundError:
            pass
        return False


def _has_its_checksum(path: Path) -> bool:
    checksum = xxhash.xxh3_64()
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            checksum.update(block)
    return path.name.endswith(f"-{checksum.hexdigest()}.arrow")
