"""What the API is a view of: a model directory that is followed, or a job that is learning."""

import threading
from concurrent.futures import Future
from typing import Any

from stream_nb.evaluation.metrics import Metrics
from stream_nb.learner.learner import Learner
from stream_nb.learner.summary import summarise
from stream_nb.pipeline.job import Job
from stream_nb.pipeline.latest import Latest
from stream_nb.server.errands import Errands
from stream_nb.server.inbox import Inbox
from stream_nb.server.replies import RefusedError
from stream_nb.server.turns import FairLock, Slices
from stream_nb.snapshots.directory import ModelDirectory
from stream_nb.snapshots.versions import Version

_LOOK_EVERY = 0.1  # seconds


class Subject:
    """Either lock keeps the model still. Hold `scoring` to run its loops, and `steady` to read it
    at length, which then holds up no prediction. Who needs both takes `steady` first.
    """

    def __init__(self, learner: Learner, metrics: Metrics, version: Version | None) -> None:
        self.learner, self.metrics, self.version = learner, metrics, version
        self.steady, self.scoring = FairLock(), FairLock()
        self.is_recovering = False  # it still lacks something that an earlier run had

    def evaluation(self) -> dict[str, Any]:
        with self.steady:
            return self.metrics.report(self.learner.classes.names)

    def summary(self, top: int) -> dict[str, Any]:
        with self.steady:
            return summarise(self.learner, top, self.scoring)


class Followed(Subject):
    """A new snapshot is loaded beside the old one, which answers until then."""

    def __init__(self, latest: Latest) -> None:
        super().__init__(latest(), _stored_metrics(latest), latest.version)
        self._latest = latest

    def follow(self, stop: threading.Event) -> None:
        while not stop.wait(_LOOK_EVERY):
            if (learner := self._latest()) is not self.learner:
                metrics = _stored_metrics(self._latest)
                with self.steady, self.scoring:
                    self.learner, self.metrics = learner, metrics
                    self.version = self._latest.version


class Taught(Subject):
    """Make it before the job runs, and close it after. With `by_http`, /learn is the source."""

    def __init__(self, job: Job, directory: ModelDirectory, by_http: bool) -> None:
        assert job.checkpoints
        assert job.metrics
        super().__init__(job.model(), job.metrics, max(directory.versions(), default=None))
        self.job, self._checkpoints = job, job.checkpoints
        self.inbox = Inbox(job, job.checkpoints, directory) if by_http else None
        self.snapshots = Errands[None, Version | None]()
        self._asked: list[tuple[None, Future[Version | None]]] = []
        self.is_recovering = True
        Slices(job, self.steady, self.scoring)
        job.each_tick.append(self._on_tick)

    def close(self) -> None:
        self.snapshots.close()
        for _, answer in self._asked:
            answer.set_exception(RefusedError(500, "The snapshot failed. See the server's log."))
        if self.inbox:
            self.inbox.close()

    def _on_tick(self) -> None:
        """Only the learner's thread can take a snapshot, between two batches."""
        self.is_recovering = bool(self.inbox and not self.inbox.recovered.is_set())
        self._asked = self.snapshots.take(0)
        if self._asked and self.learner.records:
            self._checkpoints.commit()
        self.version = self._checkpoints.latest or self.version
        while self._asked:
            self._asked.pop()[1].set_result(self.version)


def _stored_metrics(latest: Latest) -> Metrics:
    metrics = Metrics()
    if latest.progress.metrics:
        metrics.restore(latest.progress.metrics)
    return metrics
