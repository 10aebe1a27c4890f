"""Reading from a pipe without ever waiting for more than has arrived."""

import contextlib
import fcntl
import io
import os
import queue
import threading
from collections.abc import Iterator

from stream_nb.connectors.files.unpacking import CHUNK
from stream_nb.connectors.source import StoppedError

_TICK = 0.05  # seconds between signs of life while nothing arrives
_BURST = 0.002  # a gap this short is a writer catching up, and not a pause


def open_pipe(descriptor: int) -> io.BufferedReader:
    """A pipe holds 64 KB, which makes a fast writer and us take turns. Linux allows more."""
    with contextlib.suppress(OSError, AttributeError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1 << 20)
    return os.fdopen(descriptor, "rb")


def as_they_arrive(blocking: Iterator[bytes], stop: threading.Event) -> Iterator[bytes]:
    """The chunks, joined where several are waiting, with an empty one for each pause.

    When the run is stopped, all that was taken out of the pipe is still handed on.
    """
    waiting: queue.Queue[bytes | Exception | None] = queue.Queue(maxsize=8)
    threading.Thread(target=_pump, args=(blocking, waiting, stop), daemon=True).start()
    parts, wait = list[bytes](), _TICK
    while True:
        try:
            item = waiting.get(block=not parts, timeout=wait)
        except queue.Empty:
            if not parts and stop.is_set():
                raise StoppedError from None
            item = b""
        if item and isinstance(item, bytes):
            parts.append(item)
            if sum(map(len, parts)) < CHUNK:
                continue
        if parts or item == b"":
            yield b"".join(parts)
        parts, wait = [], _BURST if parts else _TICK
        if isinstance(item, Exception):
            raise item
        if item is None:
            return


def _pump(
    blocking: Iterator[bytes], waiting: queue.Queue[bytes | Exception | None], stop: threading.Event
) -> None:
    try:
        for chunk in blocking:
            waiting.put(chunk)
            if stop.is_set():
                return
        # Ctrl-C also kills the writer, perhaps in the middle of a record.
        waiting.put(StoppedError() if stop.is_set() else None)
    except Exception as error:  # noqa: BLE001 - raised again in the reader's thread
        waiting.put(error)
