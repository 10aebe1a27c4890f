"""When and in which order a run's work is made durable.

A snapshot is taken

- when it is due, once the model has learned something or events wait;
- at the end of a run, also of one that failed between two batches;
- after the first batch of a source whose start moves, such as a topic's latest offset;
- between a pipe and a file, and before a source whose first records are mostly refused;
- before a record that the end of a file has cut off (see partial_record.py);
- when a sink asks for one.

None is taken in the middle of a batch, or while most records of a new source are refused.
"""

import contextlib
import itertools
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

from stream_nb.batches import TypedBatch
from stream_nb.connectors.sink import InputPosition, Sink
from stream_nb.connectors.source import Origin, Positions
from stream_nb.native.arrays import NONE
from stream_nb.pipeline.checkpoint import Checkpoint, StageState, Undo
from stream_nb.pipeline.open_model import OpenModel
from stream_nb.pipeline.scoring import ModelLock
from stream_nb.settings import Span
from stream_nb.snapshots.lineage import Trace
from stream_nb.snapshots.versions import Version

log = logging.getLogger(__name__)

_EACH_RECORD = Span.parse("1", "every")


class Stateful(Protocol):
    """A stage whose state a run takes over from the one before."""

    def state(self) -> StageState: ...
    def restore(self, state: StageState) -> None: ...


class Committer:
    """Tells the sinks how far the input is dealt with. For a run that takes no snapshots."""

    def __init__(self, sinks: Sequence[Sink], label_positions: Callable[[], Positions]) -> None:
        self.latest: Version | None = None  # the last snapshot of this run
        self._sinks, self._reached = sinks, InputPosition(label_positions=label_positions)
        self._consistent = True  # the stages hold exactly the records up to `_reached`

    @property
    def records_to_next(self) -> int | None:
        """Before a snapshot falls due, if snapshots go by records."""
        return None

    @property
    def trace(self) -> Trace:
        """Of the model that this run saves."""
        return Trace(None, None)

    @property
    def can_commit(self) -> bool:
        return self._consistent

    @contextlib.contextmanager
    def processing(self, batch: TypedBatch) -> Iterator[None]:
        """Around the work on a batch. If that fails, nothing more is committed."""
        for sink in self._sinks:
            sink.begin(batch.source.origin)
        self._consistent = False
        yield
        self._reached = self._reached._replace(batch=batch.source, rows=batch.typed.stop)
        self._consistent = batch.trusted  # while a source is in doubt, its output is held back

    @contextlib.contextmanager
    def processing_labels(self, count: Callable[[], int]) -> Iterator[None]:
        """Around the work on late labels between batches. `count` grows with each that is done."""
        for sink in () if self._reached.batch else self._sinks:
            sink.begin(None)
        consistent, self._consistent = self._consistent, False
        yield
        self._consistent = consistent

    def between_batches(self) -> None:
        for sink in self._sinks if self._consistent else ():
            sink.advance(self._reached)

    def finish(self, failed: bool) -> None:
        for sink in self._sinks if self._consistent else ():
            sink.flush(self._reached)


class Checkpointer(Committer):
    """Also snapshots the model, together with the positions and the state of every stage."""

    def __init__(
        self,
        sinks: Sequence[Sink],
        label_positions: Callable[[], Positions],
        model: OpenModel,
        stages: Mapping[str, Stateful],  # by their field in `PipelineState`
        start_moves: bool,
        follows: bool,  # a log
        lock: ModelLock,
    ) -> None:
        super().__init__(sinks, label_positions)
        self.progress = model.progress  # as of the last snapshot
        self._model, self._stages, self._start_moves = model, stages, start_moves
        self._follows, self._lock = follows, lock
        self._earlier = dict(model.progress.positions)  # of the origins before the present one
        self._origin: Origin | None = None
        self._unsaved, self._since = 0, time.monotonic()
        # The snapshot to go back to, while an unfinished record is the last thing that was done.
        undo = model.progress.undo
        stands = undo and undo.snapshot == model.version and not model.settings_changed
        self._before_unfinished = undo.before if undo and stands else None
        for name, stage in stages.items():
            if state := getattr(model.progress, name):
                stage.restore(state)

    @property
    def records_to_next(self) -> int | None:
        every = self._every.records
        return max(int(every - self._unsaved % every), 1) if every else None

    @contextlib.contextmanager
    def processing(self, batch: TypedBatch) -> Iterator[None]:
        origin, before = batch.source.origin, self._origin
        next_origin = origin if before and origin is not before else None
        # After a crash, a file's output is cut off and a pipe's is kept, so they must not mix.
        mixes = bool(before and before.rewindable != origin.rewindable)
        if mixes or not batch.trusted:  # what came before a doubtful source is not in doubt
            self.commit()
        self._commit_for_sinks(next_origin)
        if not batch.source.unfinished:
            self._before_unfinished = None
        elif origin is not before or self._before_unfinished is None:
            self._before_unfinished = self._snapshot_before(batch)
        if origin is not before:
            self._origin, self._earlier = origin, self._earlier | self._reached.positions()
        with super().processing(batch):
            yield
        self._unsaved += max(batch.size, 1)  # positions can move with no record

    @contextlib.contextmanager
    def processing_labels(self, count: Callable[[], int]) -> Iterator[None]:
        before = count()
        with super().processing_labels(count):
            yield
        self._unsaved += count() - before
        if count() > before:
            self._before_unfinished = None

    @contextlib.contextmanager
    def amending(self) -> Iterator[None]:
        """Around a change that comes from no source. It is committed at once."""
        with self.processing_labels(itertools.count().__next__):
            yield
        self.commit()

    def between_batches(self) -> None:
        super().between_batches()
        if (every := self._every).records:
            due = self._unsaved >= every.records
        else:
            due = time.monotonic() - self._since >= every.seconds
        if (due and self._worth_saving) or (self._start_moves and not self.latest):
            self.commit()
        self._commit_for_sinks(None)

    def commit(self, even_unchanged: bool = False) -> None:
        """The sinks are flushed, then one snapshot says how far all got.

        A crash in between leaves output beyond the last snapshot. The next run learns those records
        again, and each sink either cuts off what it has of them or does not send it again.
        """
        self._since = time.monotonic()
        if not self._consistent or not (self._unsaved or even_unchanged):
            return
        for sink in self._sinks:
            sink.flush(self._reached)
        for sink in self._sinks:
            sink.before_snapshot()
        positions = self._earlier | self._reached.positions()
        before, directory = self._before_unfinished, self._model.writer.directory
        self.progress = self.progress.replace(
            undo=None if before is None else Undo(before, directory.next_number()),
            positions={key: at for key, at in positions.items() if at},
            **{name: stage.state() for name, stage in self._stages.items()},
        )
        with self._lock:  # tables close up the gaps of terms that were taken back
            state = Checkpoint(self._model.learner, self.progress).state()
        self.latest = self._model.writer.publish(state)
        self._unsaved, self._since = 0, time.monotonic()

    def finish(self, failed: bool) -> None:
        super().finish(failed)
        if failed:
            if self._worth_saving:
                self.commit()
            return
        self.commit(even_unchanged=self._model.settings_changed and not self.latest)
        if self._consistent:
            for sink in self._sinks:
                sink.after_last_snapshot()
        elif self._unsaved:
            log.warning("Most records so far were refused, so nothing from this source was saved.")

    @property
    def trace(self) -> Trace:
        """The model, and the snapshot that it has gone on from."""
        number = self.latest.number if self.latest else self._model.version
        return Trace(number or None, self.progress.model_id)

    @property
    def _every(self) -> Span:
        """A log's first records are saved at once: only a bookmark finds it after a rotation."""
        every, is_first = self._model.every, self._follows and not self.latest
        return _EACH_RECORD if is_first and self._worth_saving and every.seconds else every

    @property
    def _worth_saving(self) -> bool:
        """Until a label has come, the settings may be wrong. Events that wait must be kept."""
        model = self._model
        return bool(model.learner.records) or "joiner" in self._stages or model.positions_only

    def _snapshot_before(self, batch: TypedBatch) -> int | None:
        """The number of a snapshot of the present state, if one can be taken."""
        has_label = (batch.typed.rows.steps["label"] != NONE).any()
        if not (self._consistent and (self._worth_saving or has_label)):
            return None
        self.commit(even_unchanged=not self.latest)
        return self.latest.number if self.latest else None

    def _commit_for_sinks(self, next_origin: Origin | None) -> None:
        if any(sink.needs_snapshot(next_origin) for sink in self._sinks):
            self.commit(even_unchanged=self._worth_saving)
