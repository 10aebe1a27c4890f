"""Labels from a source of their own, handed out in step with the events."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from stream_nb.batches import TypedBatch, TypedStream
from stream_nb.connectors.source import Positions, SourceEvent, SourceStream
from stream_nb.errors import RecordError, StreamNBError
from stream_nb.labels.arrivals import Arrivals, labels_of, times_of
from stream_nb.learner.learner import Learner
from stream_nb.native.arrays import Array
from stream_nb.records.encoder import Encoder
from stream_nb.records.sample import Sample
from stream_nb.records.schema import Schema
from stream_nb.records.table import Table

if TYPE_CHECKING:
    import polars as pl

_FRESH = 0.25  # seconds for which "there is nothing more" is believed
_STRAGGLERS = 0.05  # the share of a file's labels that may be a whole wait out of order
_SILENCE = 3.0  # seconds after which a pipe is taken to have no more labels from the past
_GRACE = 10.0  # seconds that a stopping run waits for the labels of the events that it has read

LabelStream = Iterator[TypedBatch | float | None]


class Label(NamedTuple):
    row: int
    key: str
    label: str
    time: float


class LabelFeed:
    """Reads only the id, label and time of each record.

    In a `backfill` the events are all there already, so a pipe that pauses is slow and not idle.
    """

    def __init__(self, learner: Learner, from_pipe: bool, backfill: bool, followed: bool) -> None:
        self.schema = Schema(
            msgspec.structs.replace(learner.settings, fields={}, weight=None), sample=Sample()
        )
        self.from_pipe, self._followed = from_pipe, followed
        self._learner, self._wait = learner, learner.settings.wait.seconds
        self.is_live_pipe, self._is_slow_pipe = from_pipe and not backfill, from_pipe and backfill
        self.ended = False
        self.batch: TypedBatch | None = None  # that the next labels come from
        self.done = 0  # records that are taken or refused
        self._positions: Positions = {}
        self._labels: deque[Label] = deque()
        self._refused: deque[tuple[int, RecordError]] = deque()
        self._row, self._idle_at = 0, -math.inf
        self._heard_at = math.inf  # the start of the present silence
        self._loaded = self._stragglers = 0
        self._latest = -math.inf  # of the labels' times

    def typed(self, source: SourceStream) -> TypedStream:
        """The typing stage of the labels, which refuses one that has no id."""
        for item in source:
            if isinstance(item, SourceEvent):
                yield item
                continue
            for typed in Encoder(_Narrowed(item.table, self.schema), self.schema, True).batches():
                batch = TypedBatch(self._learner, item, typed)
                pairs = enumerate(zip(Arrivals().keys(batch), labels_of(batch), strict=True))
                without_id = [
                    row for row, (key, label) in pairs if key is None and label is not None
                ]
                yield batch.refusing(dict.fromkeys(without_id, RecordError("the label has no id")))

    def start(
        self, stream: LabelStream, stop: threading.Event, refuse: Callable[[TypedBatch], None]
    ) -> None:
        """`stream` is `with_pause_times` of the typed labels, with None while it has nothing."""
        self._stream, self._stop, self._refuse = stream, stop, refuse

    def peek(self, event_time: float | None = None) -> Label | None:
        """The next label. Waits for a source that is behind, but not for one that is idle."""
        patient = event_time is not None and self._is_slow_pipe
        stop, since = self._stop, math.inf
        while not self._labels and not self.ended:
            now = time.monotonic()
            if now - self._idle_at < _FRESH and not (patient or self._may_have_more(event_time)):
                break
            self._read()
            if stop.is_set() and not self._labels:
                since = min(since, now)
                if (patient and self.ended) or now - since > _GRACE:
                    raise StreamNBError(
                        "Stopped while events waited for --labels to catch up, so nothing since "
                        "the last snapshot was saved."
                    )
        return self._labels[0] if self._labels else None

    def take(self) -> Label:
        label = self._labels.popleft()
        self._pass_to_next()
        return label

    def state(self) -> dict[str, Any]:
        reached = self.batch.source.positions(self._row) if self.batch else {}
        return {key: at for key, at in (self._positions | reached).items() if at}

    def restore(self, state: dict[str, Any]) -> None:
        self._positions = dict(state)

    def _may_have_more(self, event_time: float | None) -> bool:
        """A pipe's pause is not believed at once while it is drained, or for a past event."""
        if not self.is_live_pipe:
            return False
        past = event_time is not None and 0 < self._wait < time.time() - event_time
        return self._stop.is_set() or (past and self._idle_at - self._heard_at < _SILENCE)

    def _read(self) -> None:
        item = next(self._stream, SourceEvent.END)
        if isinstance(item, TypedBatch):
            self._load(item)
            self._heard_at = time.monotonic()
        elif isinstance(item, float):
            self._idle_at, self._heard_at = item, min(self._heard_at, item)
        self.ended = item is SourceEvent.END

    def _load(self, batch: TypedBatch) -> None:
        if self.batch and self.batch.source.origin is not batch.source.origin:
            self._positions |= self.batch.source.positions(self._row)
        self.batch, self._row = batch, batch.typed.start
        rows, times = batch.typed.accepted.tolist(), times_of(batch).tolist()
        labels = zip(rows, Arrivals().keys(batch), labels_of(batch), times, strict=True)
        self._labels += (
            Label(row, key, label, when)
            for row, key, label, when in labels
            if key and label is not None
        )
        self._refused = deque(batch.typed.rejected)
        self._check_order(batch)
        self._pass_to_next()

    def _check_order(self, batch: TypedBatch) -> None:
        """A label is taken when the events reach its time, and holds up all that are behind it."""
        source, straggler = batch.source, None
        live = self.is_live_pipe or self._followed or source.timestamps is not None
        if live or not self._wait:
            return
        for label in self._labels:
            self._latest = max(self._latest, label.time)
            if label.time < self._latest - self._wait:
                self._stragglers, straggler = self._stragglers + 1, straggler or label
        self._loaded += len(self._labels)
        if straggler and self._stragglers > _STRAGGLERS * self._loaded:
            raise StreamNBError(
                f"The labels are not in order of time ({source.place(straggler.row)} goes "
                "back more than the whole wait), so many would come too late. Sort them by --time."
            )

    def _pass_to_next(self) -> None:
        """Report the refused records as they are passed, so that a restart repeats none."""
        assert self.batch
        row = self._labels[0].row if self._labels else self.batch.typed.stop
        self.done, self._row = self.done + row - self._row, row
        while self._refused and self._refused[0][0] < row:
            typed = self.batch.typed._replace(rejected=[self._refused.popleft()])
            self._refuse(self.batch._replace(typed=typed))


def with_pause_times(items: TypedStream) -> LabelStream:
    """Each pause as the moment at which it was noticed, which may be long before it is seen."""
    for item in items:
        if item is not SourceEvent.END:
            yield item if isinstance(item, TypedBatch) else time.monotonic()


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
