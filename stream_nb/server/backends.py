"""What a server answers from: the snapshots in a directory, or a pipeline that is learning."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, cast

from stream_nb.batches import TypedBatch
from stream_nb.evaluation.metrics import Metrics
from stream_nb.learner.learner import Learner
from stream_nb.pipeline.build import RunConfig, Task, build_pipeline
from stream_nb.pipeline.commit import Checkpointer
from stream_nb.pipeline.forgetting import Forgetter, Forgotten
from stream_nb.pipeline.gate import Gate
from stream_nb.pipeline.model_follower import ModelFollower
from stream_nb.pipeline.open_model import OpenModel
from stream_nb.pipeline.selection import NotForgottenError, Request
from stream_nb.server.command_queue import CommandQueue
from stream_nb.server.http_source import HttpSource
from stream_nb.server.journal import erase_journals
from stream_nb.server.messages import RefusedError
from stream_nb.server.model_handle import LearnerLock, ModelHandle
from stream_nb.server.monitoring import Activity
from stream_nb.snapshots.versions import Version

SnapshotQueue = CommandQueue[None, Version | None]

ForgetQueue = CommandQueue[Request, Forgotten]

_POLL_EVERY = 0.1  # seconds


class Backend:
    """A model, and all else that the routes need. This base class never changes its model."""

    kind = "snapshots"  # where the model's records come from
    source: HttpSource | None = None  # if it learns from /learn
    snapshots: SnapshotQueue | None = None  # if it can be asked for one
    forgetting: ForgetQueue | None = None  # if it learns

    def __init__(self, model: ModelHandle, version: Version | None) -> None:
        self.model, self._version = model, version
        self.activity = Activity(model.learner.records)

    @property
    def version(self) -> Version | None:
        """The newest snapshot."""
        return self._version

    @property
    def is_starting(self) -> bool:
        """Whether the model may still lack records that an earlier run had."""
        return False

    @property
    def lag(self) -> int | None:
        return None

    @property
    def late_labels(self) -> dict[str, int] | None:
        """The joiner's counts, if there is one."""
        return None

    @property
    def last_label(self) -> float | None:
        """When the learner last read a label."""
        return None

    def sample(self) -> None:
        """Call about once a second."""
        self.activity.sample(self.model.learner.records, self.lag)

    def status(self) -> dict[str, Any]:
        return {
            "source": self.kind,
            "records": self.model.learner.records,
            "lag": self.lag,
            "late_labels": self.late_labels,
            "last_label": self.last_label,
            "snapshot": (version := self.version) and version._asdict(),
            **self.activity.report(),
        }

    def close(self) -> None:
        """Refuse the requests that still wait for the pipeline, which has ended."""


class SnapshotBackend(Backend):
    """For plain `serve`. A new snapshot is loaded beside the old one, which answers until then."""

    def __init__(self, follower: ModelFollower) -> None:
        model = ModelHandle(follower(), _stored_metrics(follower), follower.trace_of)
        super().__init__(model, follower.version)
        self._follower = follower

    @property
    def last_label(self) -> float | None:
        return (self._follower.progress.stats or {}).get("last_label")

    def follow(self, stop: threading.Event) -> None:
        while not stop.wait(_POLL_EVERY):
            self._take_up(self._follower())

    def _take_up(self, learner: Learner) -> None:
        if learner is not self.model.learner:
            self.model.replace(learner, _stored_metrics(self._follower))
            self._version = self._follower.version


class PredictorBackend(SnapshotBackend):
    """For `predict --http`. Run its `pipeline` with `on_step`."""

    def __init__(self, config: RunConfig, task: Task, follower: ModelFollower) -> None:
        super().__init__(follower)
        self.kind, self._lock = "stream", LearnerLock(self.model)
        task = dataclasses.replace(task, lock=self._lock, monitor=self.model.monitor)
        self.pipeline = build_pipeline(config, task)

    @property
    def lag(self) -> int | None:
        return self.pipeline.lag

    def on_slice(self, batch: TypedBatch | None) -> None:
        if batch:
            self.activity.add_batch(batch)
            self._lock.resize(batch.size)
        self._take_up(self._follower.learner)


class LearnerBackend(Backend):
    """For `learn --http` and, `by_http`, for `serve --learn`. Run its `pipeline` with `on_step`."""

    snapshots: SnapshotQueue
    forgetting: ForgetQueue

    def __init__(self, config: RunConfig, opened: OpenModel, by_http: bool) -> None:
        metrics = Metrics(learner=opened.learner)
        newest = max(opened.writer.directory.versions(), default=None)
        super().__init__(
            ModelHandle(opened.learner, metrics, lambda _: self._checkpointer.trace), newest
        )
        self.kind = "http" if by_http else "stream"
        self._gate = Gate(config.stop)
        self.source = HttpSource(opened, self._gate) if by_http else None
        self.snapshots, self.forgetting = SnapshotQueue(), ForgetQueue()
        self._lock = LearnerLock(self.model)
        # By HTTP, what was predicted is what /predict has answered, and not what /learn scores.
        monitor = None if by_http else self.model.monitor
        gate = None if by_http else self._gate  # that source types its own records
        task = dataclasses.replace(
            Task.learn(opened, metrics), lock=self._lock, monitor=monitor, gate=gate
        )
        self.pipeline = build_pipeline(config, task, self.source)
        self._checkpointer = cast("Checkpointer", self.pipeline.committer)
        self._awaiting_snapshot: list[Future[Version | None]] = []
        self._to_forget: tuple[Request, Future[Forgotten]] | None = None
        self._is_running = False
        journal = self.source.journal if self.source else None
        self._forgetter = Forgetter(
            *(opened, self.pipeline.joiner, metrics, self._checkpointer),
            functools.partial(erase_journals, opened.writer.directory, journal),
            self._changing,
        )

    @property
    def version(self) -> Version | None:
        return self._checkpointer.latest or self._version

    @property
    def is_starting(self) -> bool:
        return not (self.source.recovered.is_set() if self.source else self._is_running)

    @property
    def lag(self) -> int | None:
        return self.pipeline.lag

    @property
    def late_labels(self) -> dict[str, int] | None:
        return self.pipeline.joiner.counts if self.pipeline.joiner else None

    @property
    def last_label(self) -> float | None:
        return self.pipeline.stats.last_label

    def on_slice(self, batch: TypedBatch | None) -> None:
        """Runs in the learner's thread, between two batches: only then can a snapshot be taken."""
        self._is_running = True
        if batch:
            self.activity.add_batch(batch)
            self._lock.resize(batch.size)
        if self.source:
            self.source.on_slice(batch, self.pipeline.joiner, self._checkpointer)
        self._gate.done = batch if batch and not self.source else self._gate.done
        self._forget()
        self._awaiting_snapshot = [result for _, result in iter(self.snapshots.take, None)]
        if self._awaiting_snapshot and self.model.learner.records:
            self._checkpointer.commit()
        while self._awaiting_snapshot:
            self._awaiting_snapshot.pop().set_result(self.version)

    def close(self) -> None:
        self.snapshots.close()
        for result in self._awaiting_snapshot:
            result.set_exception(RefusedError(500, "The snapshot failed. See the server's log."))
        self.forgetting.close()
        if self._to_forget:
            cause = "The server has stopped before it had finished. Send the request again."
            self._to_forget[1].set_exception(RefusedError(503, cause))

    def _forget(self) -> None:
        """A request waits until no record is on its way through the pipeline."""
        self._to_forget = self._to_forget or self.forgetting.take()
        if not self._to_forget:
            return
        request, result = self._to_forget
        with self._gate.drained() as is_drained:
            if not is_drained:
                return
            try:
                forgotten = self._forgetter.forget(request)
            except NotForgottenError as refusal:
                result.set_exception(RefusedError(422, str(refusal)))
            else:
                if request.erase:
                    self.activity.clear_rejections()
                result.set_result(forgotten)
            self._to_forget = None

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self.model.read_lock, self.model.score_lock:
            self.model.monitor.counts()  # it adds up by name, while the classes keep their numbers
            yield


def _stored_metrics(follower: ModelFollower) -> Metrics:
    metrics = Metrics(learner=follower.learner)
    if follower.progress.metrics:
        metrics.restore(follower.progress.metrics)
    return metrics
