"""Snapshots in S3, which has no rename and no lock, but can refuse to replace an object.

A snapshot is named by its number alone, so of two writers with the same number only one succeeds.
What a writer appends to is in a folder on its machine, and refused records are uploaded from there.
"""

import contextlib
import functools
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import s3fs
import xxhash
from botocore.exceptions import BotoCoreError, ClientError

from stream_nb.errors import SnapshotError
from stream_nb.snapshots.local import folder_lock
from stream_nb.snapshots.store import REJECTED, explained
from stream_nb.snapshots.versions import Version, file_name

_CHECK = "Check AWS_ENDPOINT_URL, the credentials and the bucket's name"


class Bucket:
    """A `Store` under a prefix of an S3 bucket."""

    remote = True

    def __init__(self, url: str) -> None:
        self.name = self.address = url.rstrip("/")
        self.rejected = f"{self.name}/rejected/"
        self._s3 = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
        self._uploaded = 0  # bytes of the refused records

    @functools.cached_property
    def path(self) -> Path:
        """A model that is removed and begun again has a new identity, and so a new folder."""
        key = f"{self.name}/identity"
        with explained(f"write to {self.name}"), _as_os_errors():
            if self._add(key, token := secrets.token_hex(16)) and self._add(key, token):
                self._s3.rm_file(key)
                raise SnapshotError(
                    f"The server of {self.name} ignores conditional writes (If-None-Match), so "
                    "two writers could replace each other's snapshots. Upgrade it, or use a folder."
                )
            identity = xxhash.xxh3_128_hexdigest(key.encode() + self._s3.cat_file(key))
        home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
        return home / "stream-nb" / identity

    def versions(self) -> dict[Version, int]:
        with _as_os_errors():
            try:
                objects = [o for o in self._s3.ls(self.name, detail=True) if o["type"] == "file"]
            except FileNotFoundError:
                objects = []
        found = {Version.of(Path(o["name"]).name, o["LastModified"]): o["size"] for o in objects}
        return {version: size for version, size in found.items() if version}

    @contextlib.contextmanager
    def open(self, version: Version) -> Iterator[BinaryIO]:
        with tempfile.TemporaryFile() as copy:
            with _as_os_errors(), self._s3.open(f"{self.name}/{version.name}") as source:
                shutil.copyfileobj(source, copy)
            yield copy

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with folder_lock(self.path, self.name):
            (self.path / REJECTED).unlink(missing_ok=True)  # what no snapshot covers is read again
            self._uploaded = 0
            yield

    def create(self, number: int, write: Callable[[BinaryIO], None]) -> None:
        if (spool := self.path / REJECTED).exists() and spool.stat().st_size > self._uploaded:
            with spool.open("rb") as source:
                source.seek(self._uploaded)
                key = f"{self.rejected}{number:08}-{secrets.token_hex(4)}.jsonl"
                self._upload(key, lambda file: shutil.copyfileobj(source, file))
                self._uploaded = source.tell()
        self._upload(f"{self.name}/{file_name(number)}", write)

    def remove(self, version: Version) -> None:
        with _as_os_errors():
            self._s3.rm_file(f"{self.name}/{version.name}")

    def _upload(self, key: str, write: Callable[[BinaryIO], None]) -> None:
        """Through a file, so that a write that fails leaves no part of an object."""
        with tempfile.NamedTemporaryFile() as file, _as_os_errors():
            write(file)  # type: ignore[arg-type]
            file.flush()
            self._s3.put_file(file.name, key, mode="create")

    def _add(self, key: str, text: str) -> bool:
        try:
            with _as_os_errors():
                self._s3.pipe_file(key, text.encode(), mode="create")
        except FileExistsError:
            return False
        return True


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError, PermissionError, ValueError) as error:
        raise OSError(f"{str(error).rstrip('.')}. {_CHECK}") from error
    except OSError as error:
        # s3fs knows a lost race only by a detail of the answer that AWS alone sends.
        if isinstance(cause := error.__cause__, ClientError) and (
            cause.response["Error"]["Code"] in ("PreconditionFailed", "ConditionalRequestConflict")
        ):
            raise FileExistsError from error
        raise
