"""The threads of a pipeline, which let reading, typing and learning overlap."""

import contextlib
import queue
import threading
from collections.abc import Iterator
from typing import Self, TypeVar

import numpy as np

from stream_nb.connectors.source import TICK

Item = TypeVar("Item")

_DONE = StopIteration()
_LARGE_BLOCK = 31 << 20  # bytes; glibc overlooks one of 32 MiB or more


class Threads:
    """Starts threads, and ends them all when its `with` block is left, however that happens."""

    def __init__(self) -> None:
        self._leaving = threading.Event()
        self._unfinished: dict[threading.Thread, threading.Event] = {}  # each with its `stop`
        self._started: list[threading.Thread] = []

    def __enter__(self) -> Self:
        # glibc keeps freed memory for reuse only up to twice the largest block that it has mapped
        # and freed. Without this one, each batch's arrays would be paged in anew.
        np.empty(_LARGE_BLOCK, np.uint8)
        return self

    def __exit__(self, *exception: object) -> None:
        self._leaving.set()
        for stop in list(self._unfinished.values()):
            stop.set()
        for thread in self._started:
            thread.join()

    def prefetch(
        self, name: str, items: Iterator[Item], stop: threading.Event
    ) -> Iterator[Item | None]:
        """The items, made one ahead in a new thread, with None every `TICK` while there is none.

        Setting `stop` must make `items` end.
        """
        ready: queue.Queue[Item | BaseException] = queue.Queue(maxsize=1)
        thread = threading.Thread(target=self._produce, args=(items, ready), name=name)
        self._unfinished[thread] = stop
        self._started.append(thread)
        thread.start()
        return self._consume(ready, thread)

    def _produce(self, items: Iterator[Item], ready: queue.Queue[Item | BaseException]) -> None:
        try:
            for item in items:
                if not self._put(ready, item):
                    return
            self._put(ready, _DONE)
        except BaseException as error:  # noqa: BLE001 - raised again in the consumer's thread
            self._put(ready, error)

    def _put(self, ready: queue.Queue[Item | BaseException], item: Item | BaseException) -> bool:
        while not self._leaving.is_set():
            with contextlib.suppress(queue.Full):
                ready.put(item, timeout=TICK)
                return True
        return False

    def _consume(
        self, ready: queue.Queue[Item | BaseException], thread: threading.Thread
    ) -> Iterator[Item | None]:
        while not self._leaving.is_set():
            try:
                item = ready.get(timeout=TICK)
            except queue.Empty:
                yield None
                continue
            if item is _DONE:
                del self._unfinished[thread]
                return
            if isinstance(item, BaseException):
                raise item
            yield item
