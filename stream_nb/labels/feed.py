"""Labels from a source of their own, read in step with the events."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from stream_nb.batches import TypedBatch, TypedStream
from stream_nb.connectors.source import Positions, SourceBatch, SourceEvent, SourceStream
from stream_nb.errors import RecordError, StreamNBError
from stream_nb.labels.arrivals import Arrivals, label_of_setting, times_of
from stream_nb.labels.label_queue import LabelQueue
from stream_nb.learner.learner import Learner
from stream_nb.native.arrays import NONE, Array
from stream_nb.records.encoder import Encoder
from stream_nb.records.sample import Sample
from stream_nb.records.schema import Schema
from stream_nb.records.table import Table

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger(__name__)

SORTED = 100_000  # labels of a file or a topic are read ahead, and so put in order of time

# All in seconds.
_POLL = 0.25  # between two looks at a source that has nothing
_LIVE = 60.0  # the age up to which an event is answered without waiting for the latest labels
_AWAY = 5.0  # of silence, after which live events go on without the source

LabelStream = Iterator[TypedBatch | float | None]


class LabelPositions:
    """How far the source of labels has been read. What is not yet due is in the queue."""

    def __init__(self) -> None:
        self.positions: Positions = {}

    def state(self) -> Positions:
        return {key: at for key, at in self.positions.items() if at}

    def restore(self, state: Positions) -> None:
        self.positions = dict(state)


class LabelFeed(LabelQueue):
    """Reads only the id, label and time of each record.

    In a `backfill` the events are all there already, so they wait for a pipe that pauses.
    """

    def __init__(self, learner: Learner, *, is_pipe: bool, at_rest: bool, backfill: bool) -> None:
        super().__init__()
        settings = learner.settings
        id_field = settings.labels_id or settings.id
        own = msgspec.structs.replace(settings, fields={}, weight=None, id=id_field)
        self.schema, self.positions = Schema(own, sample=Sample()), LabelPositions()
        self.is_pipe, self._at_rest, self._backfill = is_pipe, at_rest, backfill
        self._learner, self._value = learner, label_of_setting(learner.schema, "labels_value")
        self._ended = False
        self._last = self._taken = -math.inf  # the times of the last labels read and taken
        self._idle_at = -math.inf  # when it last had nothing more, by the wall clock
        self._lag = math.inf  # of the last label, or else the first event, behind the wall clock
        self._events: SourceBatch | None = None  # the latest
        self._events_at = self._heard_at = time.time()  # when they came, and the last item did
        # For each batch of events since the last pause: when it came, and the time before it.
        self._unconfirmed: deque[tuple[float, float]] = deque()
        self._doubted: list[TypedBatch] = []  # read while most labels are refused

    @property
    def ended(self) -> bool:
        return self._ended and not self.is_interrupted

    @property
    def is_interrupted(self) -> bool:
        return self._stop.is_set()

    @property
    def is_doubted(self) -> bool:
        return bool(self._doubted) and not self.ended

    def typed(self, source: SourceStream) -> TypedStream:
        """The typing stage of the labels, which refuses one that has no id.

        Records without a label are passed over, unless a new source has had nothing else: then
        --labels-value was probably forgotten.
        """
        has_labels = False
        for item in source:
            if isinstance(item, SourceEvent):
                yield item
                continue
            if not item.table.size:  # tombstones, markers and --start move the positions too
                yield TypedBatch.empty(self._learner)._replace(source=item)
            arrivals = Arrivals()
            for typed in Encoder(_Narrowed(item.table, self.schema), self.schema, True).batches():
                labels = typed.rows.steps["label"]
                if self._value is not None:
                    labels[labels == NONE] = len(typed.labels)
                    typed.labels.append(self._value)
                batch = TypedBatch(self._learner, item, typed)
                without_id = np.flatnonzero((arrivals.keys(batch) == 0) & (labels != NONE)).tolist()
                errors = dict.fromkeys(without_id, RecordError("the label has no id"))
                has_labels |= not item.origin.is_new or bool((labels != NONE).any())
                if not has_labels:
                    errors = dict.fromkeys(range(len(labels)), RecordError("it has no label"))
                yield batch.refusing(errors)

    def start(
        self, stream: LabelStream, stop: threading.Event, refuse: Callable[[TypedBatch], None]
    ) -> None:
        """`stream` is `with_pause_times` of the typed labels, with None while it has nothing."""
        self._stream, self._stop, self._refuse = stream, stop, refuse
        self._arrivals = Arrivals()

    def expect(self, events: SourceBatch, reached: float) -> None:
        if events is not self._events and not self._ended:
            self._events, self._events_at = events, time.time()
            self._unconfirmed.append((self._events_at, float(reached)))

    def begin_at(self, first: float) -> None:
        if not math.isfinite(self._lag):
            self._lag = time.time() - first

    @property
    def horizon(self) -> float:
        """A topic or a file that has nothing more is up to date with the events that came before
        it was asked. A pipe may just be slow, so its time runs on from its last label no faster
        than the wall clock."""
        if self.ended:
            return math.inf
        if self.is_doubted:
            return -math.inf
        if self.is_pipe:
            return max(self._last, self._idle_at - self._lag)
        confirmed = min(self._idle_at, self._unconfirmed[0][1] if self._unconfirmed else math.inf)
        return max(confirmed, self._last if len(self) >= SORTED else -math.inf)

    def due(self, until: float, most: int, *, for_events: bool = False) -> Array:
        """Waits for a source that is behind, but not for one that has nothing more.

        Past events, and waits that are counted, also wait for one that is away. They must meet
        every label that was written before them, for the result to be the same in each run.
        """
        is_live = until > time.time() - _LIVE and not self._learner.settings.wait.records
        if not for_events:
            since = time.time() - _POLL
        elif self.is_pipe:
            since = math.inf if self._backfill else self._events_at - _POLL
        else:
            since = self._events_at - _POLL * is_live
        ahead = 1 if self.is_pipe else SORTED
        while not self._ended and len(self) < len(super().due(until, most)) + ahead:
            if self._stop.is_set() and not self.is_pipe:  # a pipe cannot be read again
                break
            if self._idle_at >= since and not self._stop.is_set():
                break
            self._read()
            if is_live and time.time() - self._heard_at > _AWAY:
                break
        return super().due(until, most)

    def drop(self, count: int) -> None:
        self._taken = max([self._taken, *self.labels["time"][:count][-1:]])
        super().drop(count)

    def _read(self) -> None:
        item = next(self._stream, SourceEvent.END)
        if item is not None:
            self._heard_at = time.time()
        if isinstance(item, TypedBatch):
            self._load(item)
            self._acknowledge(item)
        elif isinstance(item, float):
            self._idle_at = item
            while self._unconfirmed and self._unconfirmed[0][0] <= item:
                self._unconfirmed.popleft()
        self._ended = item is SourceEvent.END

    def _load(self, batch: TypedBatch) -> None:
        if not batch.size:
            return
        typed = batch.typed
        rows = np.flatnonzero(typed.rows.steps["label"] != NONE)
        times = np.append(self._last, times_of(batch)[rows])
        # A label without a time comes when the one before it does.
        times = times[np.maximum.accumulate(np.arange(len(times)) * ~np.isnan(times))]
        self._check_order(batch, rows, times[1:])
        keys = self._arrivals.keys(batch)[rows]
        self.add(keys, times[1:], typed.rows.steps["label"][rows], typed.labels)
        self.first_id, self._last = self._arrivals.first_id, float(times[-1])
        if math.isfinite(self._last):
            self._lag, self._idle_at = time.time() - self._last, -math.inf
        self.read += batch.size

    def _acknowledge(self, batch: TypedBatch) -> None:
        """Move past a batch. While a setting may be wrong, the next run must read it again."""
        self._doubted.append(batch)
        if batch.trusted or self.is_pipe:
            for each in self._doubted:
                if each.typed.rejected:
                    self._refuse(each)
                self.positions.positions |= each.source.positions(each.typed.stop)
            self._doubted = []
        elif batch.typed.rejected:
            row, cause = batch.typed.rejected[0]
            log.warning("Most labels so far are refused, as %s: %s", batch.source.place(row), cause)

    def _check_order(self, batch: TypedBatch, rows: Array, times: Array) -> None:
        wait = self._learner.settings.wait.seconds
        if self._at_rest and wait and (lost := rows[times < self._taken - wait]).size:
            place = batch.source.place(int(batch.typed.accepted[lost[0]]))
            raise StreamNBError(
                f"The labels are far out of order: {place} goes back more than the whole wait, "
                f"past more than {SORTED:,} others. Sort them by --time."
            )


def with_pause_times(items: TypedStream) -> LabelStream:
    """Each pause as a moment up to which all is delivered: when the source was last asked."""
    asked = time.time()
    for item in items:
        if isinstance(item, TypedBatch):
            yield item
        elif item is SourceEvent.IDLE:
            yield asked
            asked = time.time()


class _Narrowed(Table):
    """A table without the fields that a schema does not know."""

    def __init__(self, table: Table, schema: Schema) -> None:
        self._table, self._schema, self.size = table, schema, table.size
        matches = zip(table.names, schema.names.match(table.names), strict=True)
        self.names = [name for name, match in matches if schema.knows(match)]

    def record(self, row: int) -> Mapping[Any, Any]:
        flat = self._schema.names.flatten(self._table.record(row))
        return {name: value for name, value in flat.items() if self._schema.knows(name)}

    def columns(self) -> tuple["pl.DataFrame | None", Array]:
        frame, irregular = self._table.columns()
        if frame is None:
            return None, np.ones(self.size, np.bool_)
        return frame[[name for name in self.names if name in frame.columns]], irregular
