"""Reads a pipe without waiting for more than has arrived, or taking more than is soon done."""

import contextlib
import fcntl
import io
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from stream_nb.connectors.source import TICK, StoppedError
from stream_nb.formats.decoding import CHUNK

_BURST = 0.002  # a gap this short is a writer catching up, and not a pause
_IN_FLIGHT = 8  # chunks that the pipeline's threads and queues hold at once
_DRAIN = 0.4  # seconds in which those should be done
_FIRST, _LEAST = 1 << 16, 1 << 12  # bytes in a chunk


class Pipe(io.RawIOBase):
    """A pipe, read as its bytes arrive.

    What is taken out cannot be read again, so a run that is stopped finishes it all. To keep that
    short, the size of a chunk follows the time that earlier ones took.
    """

    def __init__(self, descriptor: int, stop: threading.Event) -> None:
        # A pipe holds 64 KB, which makes a fast writer and us take turns. Linux allows more.
        with contextlib.suppress(OSError, AttributeError):
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1 << 20)
        self._descriptor, self._stop, self._size = descriptor, stop, _FIRST
        self._handed_on: deque[tuple[float, int]] = deque(maxlen=_IN_FLIGHT)  # time and size
        self._changed = threading.Condition()
        self._arrived: list[bytes] = []
        self._arrived_bytes = 0
        self._end: BaseException | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return os.readv(self._descriptor, [memoryview(buffer)[: self._size]])

    def as_they_arrive(self, blocking: Iterator[bytes]) -> Iterator[bytes]:
        """Chunks that are read from this pipe, with an empty one for each pause."""
        self._end, wait = None, TICK
        # A daemon, since nothing can wake a thread that waits on a pipe.
        threading.Thread(target=self._pump, args=[blocking], name="pipe", daemon=True).start()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._arrived_bytes or self._end, wait)
                chunk, end = b"".join(self._arrived), self._end
                self._arrived, self._arrived_bytes = [], 0
                self._changed.notify_all()
            if chunk:
                self._resize(len(chunk))
            elif isinstance(end, StopIteration):
                return
            elif end or (self._stop.is_set() and wait == TICK):
                raise end or StoppedError
            yield chunk
            wait = _BURST if chunk else TICK

    def _resize(self, size: int) -> None:
        now = time.monotonic()
        if len(self._handed_on) == _IN_FLIGHT:  # the oldest has been through the pipeline by now
            then, done = self._handed_on[0]
            fitting = done * min(_DRAIN / max(now - then, 1e-6), 16)
            self._size = int(min(max(fitting, _LEAST), CHUNK))
        self._handed_on.append((now, size))

    def _pump(self, blocking: Iterator[bytes]) -> None:
        end: BaseException = StopIteration()
        try:
            for chunk in blocking:
                with self._changed:
                    self._arrived.append(chunk)
                    self._arrived_bytes += len(chunk)
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._arrived_bytes < self._size)
                if self._stop.is_set():
                    break
        except Exception as error:  # noqa: BLE001 - raised again in the reader's thread
            end = error
        with self._changed:
            # Ctrl-C also kills the writer, perhaps in the middle of a record.
            self._end = StoppedError() if self._stop.is_set() else end
            self._changed.notify_all()
