"""Labels from a source of their own, read in step with the events."""

import math
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from stream_nb.batches import TypedBatch, TypedStream
from stream_nb.connectors.source import Positions, SourceEvent, SourceStream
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

SORTED = 100_000  # labels of a file are read ahead, and so put in order of time

_POLL = 0.25  # seconds between two looks at a source that has nothing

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

    @property
    def ended(self) -> bool:
        return self._ended and not self.is_interrupted

    @property
    def is_interrupted(self) -> bool:
        return self._stop.is_set()

    def typed(self, source: SourceStream) -> TypedStream:
        """The typing stage of the labels, which refuses one that has no id."""
        for item in source:
            if isinstance(item, SourceEvent):
                yield item
                continue
            arrivals = Arrivals()
            for typed in Encoder(_Narrowed(item.table, self.schema), self.schema, True).batches():
                labels = typed.rows.steps["label"]
                if self._value is not None:
                    labels[labels == NONE] = len(typed.labels)
                    typed.labels.append(self._value)
                batch = TypedBatch(self._learner, item, typed)
                without_id = np.flatnonzero((arrivals.keys(batch) == 0) & (labels != NONE)).tolist()
                yield batch.refusing(dict.fromkeys(without_id, RecordError("the label has no id")))

    def start(
        self, stream: LabelStream, stop: threading.Event, refuse: Callable[[TypedBatch], None]
    ) -> None:
        """`stream` is `with_pause_times` of the typed labels, with None while it has nothing."""
        self._stream, self._stop, self._refuse = stream, stop, refuse
        self._arrivals = Arrivals()

    def begin_at(self, first: float) -> None:
        if not math.isfinite(self._lag):
            self._lag = time.time() - first

    @property
    def horizon(self) -> float:
        """A topic or a file that has nothing more is up to date. A pipe may just be slow, so its
        time runs on from its last label no faster than the wall clock."""
        if self.ended:
            return math.inf
        silent_until = self._idle_at - self._lag if self.is_pipe else self._idle_at
        return max(self._last, silent_until)

    def due(self, until: float, most: int, *, for_events: bool = False) -> Array:
        """Waits for a source that is behind, but not for one that has nothing more."""
        ahead, patient = SORTED if self._at_rest else 1, for_events and self._backfill
        while not self._ended and len(self) < len(super().due(until, most)) + ahead:
            if self._stop.is_set() and not self.is_pipe:  # a pipe cannot be read again
                break
            if time.time() - self._idle_at < _POLL and not (patient or self._stop.is_set()):
                break
            self._read()
        return super().due(until, most)

    def drop(self, count: int) -> None:
        self._taken = max([self._taken, *self.labels["time"][:count][-1:]])
        super().drop(count)

    def _read(self) -> None:
        item = next(self._stream, SourceEvent.END)
        if isinstance(item, TypedBatch):
            self._load(item)
        elif isinstance(item, float):
            self._idle_at = item
        self._ended = item is SourceEvent.END

    def _load(self, batch: TypedBatch) -> None:
        typed = batch.typed
        rows = np.flatnonzero(typed.rows.steps["label"] != NONE)
        times = np.append(self._last, times_of(batch)[rows])
        # A label without a time comes when the one before it does.
        times = times[np.maximum.accumulate(np.arange(len(times)) * ~np.isnan(times))]
        self._check_order(batch, rows, times[1:])
        if typed.rejected:
            self._refuse(batch)
        keys = self._arrivals.keys(batch)[rows]
        self.add(keys, times[1:], typed.rows.steps["label"][rows], typed.labels)
        self.first_id, self._last = self._arrivals.first_id, float(times[-1])
        if math.isfinite(self._last):
            self._lag, self._idle_at = time.time() - self._last, -math.inf
        self.positions.positions |= batch.source.positions(typed.stop)
        self.read += batch.size

    def _check_order(self, batch: TypedBatch, rows: Array, times: Array) -> None:
        wait = self._learner.settings.wait.seconds
        if self._at_rest and wait and (lost := rows[times < self._taken - wait]).size:
            place = batch.source.place(int(batch.typed.accepted[lost[0]]))
            raise StreamNBError(
                f"The labels are far out of order: {place} goes back more than the whole wait, "
                f"past more than {SORTED:,} others. Sort them by --time."
            )


def with_pause_times(items: TypedStream) -> LabelStream:
    """Each pause as the moment at which it was noticed, which may be long before it is seen."""
    for item in items:
        if item is not SourceEvent.END:
            yield item if isinstance(item, TypedBatch) else time.time()


class _Narrowed(Table):
    """A table without the fields that a schema does not know."""

    def __init__(self, table: Table, schema: Schema) -> None:
        self._table, self._schema, self.size = table, schema, table.size
        matches = zip(table.names, schema.names.match(table.names), strict=True)
        self.names = [name for name, match in matches if schema.knows(match)]

    def record(self, row: int) -> Mapping[Any, Any]:
        flat = self._schema.names.flatten(self._table.record(row))
        return {name: value for name, value in flat.items() if self._schema.knows(name)}

    def columns(self, numeric: Collection[str]) -> tuple["pl.DataFrame | None", Array]:
        frame, irregular = self._table.columns(numeric)
        if frame is None:
            return None, np.ones(self.size, np.bool_)
        return frame[[name for name in self.names if name in frame.columns]], irregular
