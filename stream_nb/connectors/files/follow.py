"""Following a log as it grows, until it is rotated or truncated."""

import io
import logging
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from stream_nb.connectors.files.unpacking import CHUNK
from stream_nb.connectors.source import StoppedError

log = logging.getLogger(__name__)

_POLL = 0.05  # seconds
_TAIL = 1024  # bytes that must still be in their place for the file to be the same


def tail(file: io.BufferedReader, path: Path, stop: threading.Event) -> Iterator[bytes]:
    """Chunks, with an empty one for each pause. They end when `path` has become another log."""
    descriptor, offset, last = file.fileno(), 0, b""
    while True:
        # Look before reading, so that all that was written before a rotation is read.
        rotated = _replaced(descriptor, path)
        data = os.pread(descriptor, len(last) + CHUNK, offset - len(last))
        if not data.startswith(last):
            log.info("%s was truncated. Reading it from its start.", path)
            return
        chunk = data[len(last) :]
        if rotated and not chunk:
            log.info("%s was rotated. Reading the new file.", path)
            return
        offset, last = offset + len(chunk), data[-_TAIL:]
        yield chunk
        if not chunk and stop.wait(_POLL):
            raise StoppedError


def _replaced(descriptor: int, path: Path) -> bool:
    """A writer keeps to the old file until it reopens its log, so the new one must have bytes."""
    try:
        current = path.stat()
    except FileNotFoundError:
        return False
    return current.st_size > 0 and not os.path.samestat(current, os.fstat(descriptor))
