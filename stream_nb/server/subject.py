"""What the API is a view of: a model directory that is followed, or a job that is learning."""

import dataclasses
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from stream_nb.batches import TypedBatch
from stream_nb.evaluation.metrics import Metrics
from stream_nb.learner.learner import Learner
from stream_nb.learner.summary import summarise
from stream_nb.pipeline.build import RunConfig, Task, build_pipeline
from stream_nb.pipeline.checkpointer import Checkpointer
from stream_nb.pipeline.learning import OpenModel
from stream_nb.pipeline.model_follower import ModelFollower
from stream_nb.server.errands import Errands
from stream_nb.server.inbox import Inbox
from stream_nb.server.replies import RefusedError
from stream_nb.server.turns import FairLock, Slices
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

    def __init__(self, latest: ModelFollower) -> None:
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
    """Builds a learner's pipeline. Call `on_step` at each of its steps, and `close` after it.

    With `by_http`, /learn is the source.
    """

    def __init__(self, config: RunConfig, model: OpenModel, by_http: bool) -> None:
        newest = max(model.writer.directory.versions(), default=None)
        super().__init__(model.learner, Metrics(), newest)
        self.inbox = Inbox(model) if by_http else None
        self._slices = Slices(self.steady, self.scoring)
        task = dataclasses.replace(Task.learn(model, self.metrics), lock=self._slices)
        self.pipeline = build_pipeline(config, task, self.inbox)
        self.on_batch: Callable[[TypedBatch], None] = lambda _: None
        self.snapshots = Errands[None, Version | None]()
        self._asked: list[tuple[None, Future[Version | None]]] = []
        self.is_recovering = True

    def close(self) -> None:
        self.snapshots.close()
        for _, answer in self._asked:
            answer.set_exception(RefusedError(500, "The snapshot failed. See the server's log."))

    def on_step(self, batch: TypedBatch | None) -> None:
        """Only the learner's thread can take a snapshot, between two batches."""
        checkpointer = self.pipeline.committer
        assert isinstance(checkpointer, Checkpointer)
        if batch:
            self.on_batch(batch)
            self._slices.resize(batch.size)
        if self.inbox:
            self.inbox.on_step(batch, checkpointer)
        self.is_recovering = bool(self.inbox and not self.inbox.recovered.is_set())
        self._asked = self.snapshots.take(0)
        if self._asked and self.learner.records:
            checkpointer.commit()
        self.version = checkpointer.latest or self.version
        while self._asked:
            self._asked.pop()[1].set_result(self.version)


def _stored_metrics(latest: ModelFollower) -> Metrics:
    metrics = Metrics()
    if latest.progress.metrics:
        metrics.restore(latest.progress.metrics)
    return metrics
