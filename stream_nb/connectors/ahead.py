"""Makes the next item in another thread, so that cutting, typing and learning overlap."""

import queue
import sys
import threading
from collections.abc import Iterator
from typing import TypeVar

Item = TypeVar("Item")

_TICK = 0.05  # seconds
_DONE = StopIteration()


def read_ahead(items: Iterator[Item], stop: threading.Event) -> Iterator[Item | None]:
    """The items, with None now and then while there is none. Closing this sets `stop`."""
    ready: queue.Queue[Item | BaseException] = queue.Queue(maxsize=1)

    def produce() -> None:
        try:
            for item in items:
                ready.put(item)
            ready.put(_DONE)
        except BaseException as error:  # noqa: BLE001 - raised again in the consumer's thread
            ready.put(error)

    def take() -> Item | BaseException | None:
        try:
            return ready.get(timeout=_TICK)
        except queue.Empty:
            return None

    threading.Thread(target=produce, daemon=True).start()
    try:
        while not isinstance(item := take(), BaseException):
            yield item
    except GeneratorExit:  # let the thread close its source, rather than die inside a library
        stop.set()
        while not sys.is_finalizing() and not isinstance(take(), BaseException):
            pass
        raise
    if item is not _DONE:
        raise item
