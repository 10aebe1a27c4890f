"""A queue of commands from the server's thread to a thread of the pipeline."""

import queue
import threading
from concurrent.futures import Future
from typing import Generic, TypeVar

from stream_nb.server.messages import StoppingError

Command = TypeVar("Command")
Result = TypeVar("Result")


class CommandQueue(Generic[Command, Result]):
    """Each command has a future for its result. The limit on requests bounds the queue."""

    def __init__(self) -> None:
        self._waiting: queue.SimpleQueue[tuple[Command, Future[Result]]] = queue.SimpleQueue()
        self._lock, self._closed = threading.Lock(), False

    def submit(self, command: Command) -> Future[Result]:
        result = Future[Result]()
        result.set_running_or_notify_cancel()  # a client that leaves cannot take it back
        with self._lock:
            if self._closed:
                raise StoppingError
            self._waiting.put((command, result))
        return result

    def take(self, timeout: float = 0) -> tuple[Command, Future[Result]] | None:
        """The next command, or None if none comes within `timeout` seconds."""
        try:
            return self._waiting.get(timeout=timeout)
        except queue.Empty:
            return None

    def close(self) -> None:
        """Refuse the commands that were not taken, and all later ones."""
        with self._lock:
            self._closed = True
        for _, result in iter(self.take, None):
            result.set_exception(StoppingError())
