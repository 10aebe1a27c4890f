"""The model as the server's threads share it with the learner's, and the locks that guard it."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from stream_nb.evaluation.metrics import Metrics
from stream_nb.evaluation.monitor import Counts, Monitor
from stream_nb.evaluation.mutual_information import informative_fields
from stream_nb.learner.learner import Learner
from stream_nb.learner.summary import summarise, value_shares
from stream_nb.pipeline.scoring import ModelLock
from stream_nb.server.messages import StoppingError
from stream_nb.snapshots.lineage import Trace

_SLICE_SECONDS = 0.0003  # about the longest that a query waits for the learner
_MIN_ROWS = 16  # in a slice


class FairLock:
    """A lock that a waiting thread gets before the last holder can take it again."""

    def __init__(self) -> None:
        self._turnstile, self._lock = threading.Lock(), threading.Lock()

    def acquire(self, timeout: float = -1) -> bool:
        if not self._turnstile.acquire(timeout=timeout):
            return False
        try:
            return self._lock.acquire(timeout=timeout)
        finally:
            self._turnstile.release()

    def release(self) -> None:
        self._lock.release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()


class ModelHandle:
    """A learner and its metrics. To change them takes both locks, `read_lock` first.

    `score_lock` is held to run the model's loops and the monitor. `read_lock` is held to read
    the model at length, which then holds up the learner but no prediction.
    """

    def __init__(
        self, learner: Learner, metrics: Metrics, trace_of: Callable[[Learner], Trace]
    ) -> None:
        self.learner, self._metrics, self.trace_of = learner, metrics, trace_of
        self.monitor = Monitor(learner)
        self.read_lock, self.score_lock = FairLock(), FairLock()
        self._closed = False

    def replace(self, learner: Learner, metrics: Metrics) -> None:
        with self.read_lock, self.score_lock:
            self.learner, self._metrics = learner, metrics

    def close(self) -> None:
        """Refuse the work that still waits in threads, so that it cannot hold up a stop."""
        self._closed = True

    def check_open(self) -> None:
        if self._closed:
            raise StoppingError

    @contextlib.contextmanager
    def locked(self, lock: FairLock) -> Iterator[Learner]:
        """For a worker thread: the learner, under one of the two locks."""
        with lock:
            self.check_open()
            yield self.learner

    def evaluation(self) -> dict[str, Any]:
        with self.locked(self.read_lock) as learner:
            return self._metrics.report(learner.classes.names)

    def counts(self) -> Counts:
        with self.locked(self.score_lock):
            return self.monitor.counts()

    def summary(self, top: int) -> dict[str, Any]:
        with self.locked(self.read_lock) as learner:
            return summarise(learner, top, self.score_lock)

    def informative_fields(self) -> list[dict[str, Any]]:
        with self.locked(self.read_lock) as learner:
            return informative_fields(learner)

    def value_shares(self, field: str) -> dict[str, Any] | None:
        with self.locked(self.read_lock) as learner:
            return value_shares(learner, field)


class LearnerLock(ModelLock):
    """Takes both locks for the learner, for a slice of a batch at a time.

    A record's cost varies a thousandfold between models, so the last batch sizes the next slices.
    """

    def __init__(self, model: ModelHandle) -> None:
        self._read_lock, self._score_lock = model.read_lock, model.score_lock
        self._entered = self._seconds = 0.0
        self.max_rows = _MIN_ROWS

    def __enter__(self) -> None:
        self._read_lock.acquire()
        self._score_lock.acquire()
        self._entered = time.thread_time()

    def __exit__(self, *_: object) -> None:
        self._seconds += time.thread_time() - self._entered
        self._score_lock.release()
        self._read_lock.release()

    def resize(self, rows: int) -> None:
        """Call after each batch, with its size."""
        fitting = max(int(rows * _SLICE_SECONDS / max(self._seconds, 1e-6)), _MIN_ROWS)
        # The time of a quick batch is mostly that of the call, so it cannot shrink the slices.
        if fitting > (self.max_rows or 0) or self._seconds > _SLICE_SECONDS:
            self.max_rows = fitting
        self._seconds = 0.0
