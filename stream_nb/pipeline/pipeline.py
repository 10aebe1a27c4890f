"""A pipeline, and the loop that takes each batch through its stages. `build` makes one.

Three threads work at once. One reads the source. One checks and types what was read. The caller's
joins late labels, scores, learns, writes and commits.
"""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from stream_nb.batches import TypedBatch, TypedStream
from stream_nb.connectors.sink import Sink
from stream_nb.connectors.source import Origin, Source, SourceBatch, SourceConfig, SourceStream
from stream_nb.errors import StreamNBError
from stream_nb.labels.idle import Idle, with_idle_times
from stream_nb.labels.joiner import Joiner
from stream_nb.labels.plan import Plan
from stream_nb.native.arrays import NONE
from stream_nb.pipeline.commit import Committer
from stream_nb.pipeline.label_input import LabelInput
from stream_nb.pipeline.predictions import PredictionWriter
from stream_nb.pipeline.rejections import Rejections
from stream_nb.pipeline.schema_check import SchemaCheck
from stream_nb.pipeline.scoring import Scorer
from stream_nb.pipeline.threads import Threads
from stream_nb.pipeline.typing_stage import TypingStage, announce_fields, is_backlog

log = logging.getLogger(__name__)

Stage = Callable[[TypedStream], TypedStream]
Slices = Iterator[TypedBatch | None]

_SLICE_SECONDS = 0.2  # about the longest that a signal or a due snapshot waits
_FIRST_SLICE = 64  # records


@dataclass
class RunStats:
    """What a run has done so far."""

    read: int = 0
    labelled: int = 0
    late_labels: int = 0  # that were read from a source of their own
    progress: float | None = None
    origins: dict[int, Origin] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)
    earlier: int = 0  # the records that earlier runs have read
    last_label: float | None = None  # when one was last read, by any run

    @property
    def read_ever(self) -> int:
        return self.earlier + self.read

    @property
    def skipped(self) -> int:
        return sum(origin.skipped for origin in self.origins.values())

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def add(self, batch: TypedBatch) -> None:
        self.read += batch.size
        if labels := int((batch.typed.rows.steps["label"] != NONE).sum()):
            self.labelled, self.last_label = self.labelled + labels, time.time()
        self.progress = batch.source.progress
        self.origins[id(batch.source.origin)] = batch.source.origin

    def set_late_labels(self, count: int) -> None:
        if count > self.late_labels:
            self.late_labels, self.last_label = count, time.time()

    def state(self) -> dict[str, Any]:
        return {"read": self.read_ever, "last_label": self.last_label}

    def restore(self, state: dict[str, Any]) -> None:
        self.earlier, self.last_label = state["read"], state["last_label"]


@dataclass(frozen=True)
class Pipeline:
    """The stages, in the order in which a record meets them."""

    config: SourceConfig
    source: Source
    schema_check: SchemaCheck
    typing: TypingStage
    stages: Sequence[Stage]
    rejections: Rejections
    label_input: LabelInput | None
    joiner: Joiner | None
    scorer: Scorer
    writer: PredictionWriter | None
    sinks: Sequence[Sink]
    committer: Committer
    stats: RunStats

    @property
    def lag(self) -> int | None:
        """How many events and labels wait to be read, if their sources know."""
        lags = [self.source.lag, self.label_input.source.lag if self.label_input else None]
        return None if lags == [None, None] else sum(filter(None, lags))

    @property
    def unlabelled(self) -> int:
        return self.stats.read - self.stats.labelled - self.rejections.count

    @contextlib.contextmanager
    def running(self) -> Iterator[Slices]:
        """Gives the slices of the run. Leaving the block ends the threads, and commits.

        Each slice is a batch that has just taken effect, or None every `TICK` while there is none.
        Between two slices the stages stand still.
        """
        with contextlib.ExitStack() as stack:
            stack.callback(self.source.close)
            if self.label_input:
                stack.callback(self.label_input.source.close)
            answered = [stack.enter_context(sink.open(self.config)) for sink in self.sinks]
            positions = {key: at for each in answered for key, at in each.items()}
            try:
                with Threads() as threads:
                    yield self._slices(
                        threads, dataclasses.replace(self.config, answered=positions)
                    )
            except (StreamNBError, OSError) as error:
                self._save_what_is_whole(error)
                raise
            self.committer.finish(failed=False)

    def _slices(self, threads: Threads, config: SourceConfig) -> Slices:
        if self.label_input:
            self.label_input.start(threads, config, self.rejections.add)
        read = threads.prefetch("read", _decoded(self.source.read(config)), config.stop)
        typed = self.typing(self.schema_check(filter(None, read)))
        for stage in self.stages:
            typed = stage(typed)
        size = _SliceSize()
        items = threads.prefetch("type", typed, config.stop)
        for item in with_idle_times(items, self.joiner, config.stop):
            if isinstance(item, TypedBatch):
                yield from self._process(item, size)
                continue
            if isinstance(item, Idle) and self.joiner:
                self._process_labels(self.joiner, item)
            self._between_batches()
            yield None
        self.schema_check.finish(self.stats.labelled)

    def _process(self, batch: TypedBatch, size: "_SliceSize") -> Slices:
        learner, typed, origin = batch.learner, batch.typed, batch.source.origin
        start, checked = typed.start, False
        while origin.must_finish or not self.config.stop.is_set():
            if not checked:  # before anything changes, so that a last snapshot is still possible
                self.rejections.stop_if_strict(batch)
                announce_fields(learner.schema, typed.schema if batch.size else learner.schema)
                learner.check_room(typed)
                checked = True
            records = min(size.records, self.committer.records_to_next or size.records)
            part = batch.part(start, start := min(start + records, typed.stop))
            with self.committer.processing(part), size.timed(part.size):
                # With no record too: the first snapshot must say where the labels start.
                if part.size or self.label_input:
                    self.rejections.add(part)
                    for plan in self.joiner.plans(part) if self.joiner else [None]:
                        self._score(part, plan)
            self.stats.add(part)
            self._between_batches()
            yield part
            if start == typed.stop:
                return

    def _between_batches(self) -> None:
        if self.label_input:
            self.stats.set_late_labels(self.label_input.feed.read)
        self.committer.between_batches()

    def _process_labels(self, joiner: Joiner, idle: Idle) -> None:
        with self.committer.processing_labels(lambda: joiner.progress):
            for plan in joiner.plans_meanwhile(idle.events_ended):
                self._score(plan.batch, plan)

    def _score(self, batch: TypedBatch, plan: Plan | None) -> None:
        if plan:
            batch = batch._replace(typed=plan.typed_for(batch.learner))
        for scored in self.scorer.run(batch, plan):
            if self.writer:
                self.writer.write(scored)

    def _save_what_is_whole(self, cause: Exception) -> None:
        self.config.stop.set()  # so that no sink waits for a server that is away
        try:
            self.committer.finish(failed=True)
        except (StreamNBError, OSError) as error:
            if str(error) != str(cause):
                log.warning("The work since the last snapshot could not be saved: %s", error)


class _SliceSize:
    """How many records to work on at once, judged by the time that the last ones took."""

    def __init__(self) -> None:
        self.records = _FIRST_SLICE

    @contextlib.contextmanager
    def timed(self, records: int) -> Iterator[None]:
        started = time.monotonic()
        yield
        fitting = records * _SLICE_SECONDS / max(time.monotonic() - started, 1e-6)
        if records >= self.records or fitting < records:  # a short batch says little of a long one
            self.records = max(int(min(fitting, 16 * records)), 1)


def _decoded(source: SourceStream) -> SourceStream:
    """Has the reading thread do the scanning that a table of JSON would put off.

    A backlog is left to the typing workers, which scan several tables at once.
    """
    for item in source:
        if isinstance(item, SourceBatch) and not item.typed and not is_backlog(item):
            _ = item.table.names
        yield item
