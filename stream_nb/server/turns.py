"""How the learner and the queries share one model."""

import asyncio
import threading
import time

from stream_nb.pipeline.scoring import ModelLock

_SLICE = 0.0003  # seconds; about the longest that a query waits for the learner
_TURN = 0.3 * _SLICE  # the queries' share when both sides have no end of work
_PATIENCE = 0.005  # seconds for which the event loop itself waits
_FEWEST_ROWS = 16


class FairLock:
    """Whoever waits holds the door, so the thread that has just left cannot slip in again."""

    def __init__(self) -> None:
        self._door, self._room = threading.Lock(), threading.Lock()

    def acquire(self, timeout: float = -1) -> bool:
        if not self._door.acquire(timeout=timeout):
            return False
        try:
            return self._room.acquire(timeout=timeout)
        finally:
            self._door.release()

    def release(self) -> None:
        self._room.release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()


class LoopTurn:
    """The event loop's side of the lock. Queries that come together wait for the learner once."""

    def __init__(self, lock: FairLock) -> None:
        self._lock = lock
        self._ends: float | None = None

    def take(self) -> bool:
        """If it returns True, the caller has the model until it next awaits."""
        if self._ends and time.monotonic() > self._ends:
            self._give_back()
        if not self._ends and self._lock.acquire(timeout=_PATIENCE):
            self._ends = time.monotonic() + _TURN
            asyncio.get_running_loop().call_soon(self._give_back)
        return bool(self._ends)

    def _give_back(self) -> None:
        if self._ends:
            self._ends = None
            self._lock.release()


class Slices(ModelLock):
    """The learner's side of the locks. It sizes the slices by what the last ones have cost."""

    def __init__(self, steady: FairLock, scoring: FairLock) -> None:
        self._steady, self._scoring = steady, scoring
        self._entered = self._spent = 0.0
        self.max_rows = _FEWEST_ROWS

    def __enter__(self) -> None:
        self._steady.acquire()
        self._scoring.acquire()
        self._entered = time.thread_time()

    def __exit__(self, *_: object) -> None:
        self._spent += time.thread_time() - self._entered
        self._scoring.release()
        self._steady.release()

    def resize(self, rows: int) -> None:
        most = self.max_rows or 0
        fitting = max(int(rows * _SLICE / max(self._spent, 1e-6)), _FEWEST_ROWS)
        if fitting > most or self._spent > _SLICE:  # else the cost was mostly that of a call
            self.max_rows = fitting
        self._spent = 0.0
