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
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO

import s3fs
import xxhash
from botocore.exceptions import BotoCoreError, ClientError

from stream_nb.errors import SnapshotError
from stream_nb.snapshots.atomic import replacing
from stream_nb.snapshots.local import folder_lock
from stream_nb.snapshots.store import ATTACHMENTS, REJECTED, Store, explained, remove_lines
from stream_nb.snapshots.versions import Version, file_name

_CHECK = "Check AWS_ENDPOINT_URL, the credentials and the bucket's name"
_CONFLICT_PAUSES = (0.1, 0.3, 1.0, 3.0, 5.0)  # seconds before each further try


class Bucket(Store):
    """A `Store` under a prefix of an S3 bucket."""

    remote = True

    def __init__(self, url: str) -> None:
        self.name = self.address = url.rstrip("/")
        self.rejected = f"{self.name}/rejected/"
        self._s3 = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
        self._uploaded = 0  # bytes of the refused records
        self._has_published = False

    @functools.cached_property
    def path(self) -> Path:
        """A model that is removed and begun again has a new identity, and so a new folder."""
        key = f"{self.name}/identity"
        with explained(f"write to {self.name}"), _as_os_errors():
            with contextlib.suppress(FileExistsError):
                if not self._s3.exists(key):
                    self._upload(key, lambda file: file.write(secrets.token_hex(16).encode()))
            token = self._s3.cat_file(key)
            self._check_conditional_writes(key, token)
        home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
        return home / "stream-nb" / xxhash.xxh3_128_hexdigest(key.encode() + token)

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
            self._uploaded, self._has_published = 0, False
            if copies := list(self.path.glob(f"{ATTACHMENTS}/*")):
                stored = self.attachments()  # another machine may have erased some meanwhile
                for copy in copies:
                    if copy.name not in stored:
                        copy.unlink()
            yield

    def create(self, number: int, write: Callable[[BinaryIO], None]) -> None:
        prefix = f"{number:08}-"
        ours = f"{prefix}{secrets.token_hex(4)}.jsonl"
        if (spool := self.path / REJECTED).exists() and spool.stat().st_size > self._uploaded:
            with spool.open("rb") as source:
                source.seek(self._uploaded)
                self._upload(self.rejected + ours, lambda file: shutil.copyfileobj(source, file))
                self._uploaded = source.tell()
        self._upload(f"{self.name}/{file_name(number)}", write)
        if not self._has_published:  # a run that crashed may have got as far as its refused records
            with _as_os_errors():
                for key in self._s3.find(self.rejected, prefix=prefix):
                    if Path(key).name != ours:
                        self._s3.rm_file(key)
        self._has_published = True

    def remove(self, version: Version) -> None:
        with _as_os_errors():
            self._s3.rm_file(f"{self.name}/{version.name}")

    def remove_rejected(self, select: Callable[[bytes], bool]) -> int:
        removed = 0
        with tempfile.TemporaryDirectory() as folder, _as_os_errors():
            copy = Path(folder) / REJECTED
            for key in self._s3.find(self.rejected):
                self._s3.get_file(key, str(copy))
                if count := remove_lines(copy, select):
                    self._s3.put_file(str(copy), key)
                    removed += count
        if self._uploaded:
            with (self.path / REJECTED).open("rb") as spool:
                uploaded = spool.read(self._uploaded).splitlines(keepends=True)
            self._uploaded -= sum(map(len, copies := list(filter(select, uploaded))))
            removed -= len(copies)
        return removed + super().remove_rejected(select)

    def attachments(self) -> set[str]:
        with _as_os_errors():
            return {Path(key).name for key in self._s3.find(f"{self.name}/{ATTACHMENTS}/")}

    def attach(self, name: str) -> None:
        with _as_os_errors():
            self._s3.put_file(str(self.path / ATTACHMENTS / name), self._key_of(name))

    def fetch(self, name: str) -> Path:
        if not (path := self.attachment_folder() / name).exists():
            with (
                _as_os_errors(),
                self._s3.open(self._key_of(name)) as file,
                replacing(path) as copy,
            ):
                shutil.copyfileobj(file, copy)
        return path

    def detach(self, name: str) -> None:
        with _as_os_errors():
            self._s3.rm_file(self._key_of(name))
        (self.path / ATTACHMENTS / name).unlink(missing_ok=True)

    def _key_of(self, name: str) -> str:
        return f"{self.name}/{ATTACHMENTS}/{name}"

    def _upload(self, key: str, write: Callable[[BinaryIO], object]) -> None:
        """Create an object, or raise FileExistsError if another writer has.

        It goes through a file, so that a write that fails leaves no part of an object. A token
        shows that it is ours, since a request can take effect and still be answered with an error.
        """
        token, pauses = secrets.token_hex(16), list(_CONFLICT_PAUSES)
        with tempfile.NamedTemporaryFile() as file:
            write(file)  # type: ignore[arg-type]
            file.flush()
            while True:
                try:
                    with _as_os_errors():
                        self._s3.put_file(file.name, key, mode="create", Metadata={"token": token})
                    return
                except OSError as error:
                    with contextlib.suppress(FileNotFoundError), _as_os_errors():
                        if token in self._s3.metadata(key).values():
                            return
                    if _status(error) == HTTPStatus.PRECONDITION_FAILED:
                        raise FileExistsError from error
                    if _status(error) != HTTPStatus.CONFLICT or not pauses:
                        raise
                    time.sleep(pauses.pop(0))

    def _check_conditional_writes(self, key: str, content: bytes) -> None:
        """The server itself must refuse to write an object again. An old s3fs only looks first."""
        try:
            self._upload(key, lambda file: file.write(content))
        except FileExistsError as error:
            if _status(error) == HTTPStatus.PRECONDITION_FAILED:
                return
        raise SnapshotError(
            f"Two writers could replace each other's snapshots in {self.name}: its server ignores "
            f"conditional writes (If-None-Match), or s3fs {s3fs.__version__} does not send them. "
            "Upgrade the one at fault, or use a folder."
        )


def _status(error: BaseException | None) -> int | None:
    """The HTTP status of the answer that caused an error."""
    if isinstance(error, ClientError):
        return int(error.response["ResponseMetadata"]["HTTPStatusCode"])
    return _status(error.__cause__) if error else None


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError, PermissionError, ValueError) as error:
        raise OSError(f"{str(error).rstrip('.')}. {_CHECK}") from error
