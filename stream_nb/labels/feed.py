"""Labels from a source of their own, handed out in step with the events."""

import contextlib
import dataclasses
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from stream_nb.connectors.ahead import read_ahead
from stream_nb.connectors.source import Pause, Positions, SourceBatch, SourceConfig, SourceStream
from stream_nb.errors import RecordError, SettingsError, StreamNBError
from stream_nb.formats.format import Options
from stream_nb.labels.arrivals import Arrivals, labels_of, times_of
from stream_nb.learner.learner import Learner
from stream_nb.native.arrays import Array
from stream_nb.pipeline.intake import TypedBatch
from stream_nb.pipeline.mistakes import SchemaCheck
from stream_nb.pipeline.probation import TRIAL
from stream_nb.pipeline.rejections import place_of
from stream_nb.records.encoder import Encoder
from stream_nb.records.schema import Schema
from stream_nb.records.table import Table

if TYPE_CHECKING:
    import polars as pl

_FRESH = 0.25  # seconds for which "there is nothing more" is believed
_STRAGGLERS = 0.05  # the share of a file's labels that may be a whole wait out of order
_SILENCE = 3.0  # seconds after which a pipe is taken to have no more labels from the past
_GRACE = 10.0  # seconds that a stopping run waits for the labels of the events that it has read


class Label(NamedTuple):
    row: int
    key: str
    label: str
    time: float


class LabelFeed:
    """Reads only the id, label and time of each record. Its format is its own.

    In a `backfill` the events are all there already, so a pipe that pauses is slow and not idle.
    """

    def __init__(
        self,
        source: Callable[[SourceConfig], SourceStream],
        from_pipe: bool = False,
        backfill: bool = False,
    ) -> None:
        self._source = source
        self.is_live_pipe, self._is_slow_pipe = from_pipe and not backfill, from_pipe and backfill
        self.ended = False
        self.parcel: TypedBatch | None = None  # that the next labels come from
        self.done = 0  # records that are taken or refused
        self._positions: Positions = {}
        self._labels: deque[Label] = deque()
        self._refused: deque[tuple[int, RecordError]] = deque()
        self._row, self._idle_at = 0, -math.inf
        self._heard_at = math.inf  # the start of the present silence
        self._refusals = self._loaded = self._stragglers = 0
        self._latest = -math.inf  # of the labels' times

    @contextlib.contextmanager
    def open(
        self, learner: Learner, reading: SourceConfig, refuse: Callable[[TypedBatch], None]
    ) -> Iterator[None]:
        settings = msgspec.structs.replace(learner.settings, fields={}, weight=None)
        schema, resumes = Schema(settings), reading.positions is not None
        expected = frozenset(name.casefold() for name in settings.roles.values())
        options = Options()._replace(label=settings.label, expected=expected)
        positions = dict(self._positions) if resumes else None
        # Events read before a signal still need their labels, but a pipe's writer may be dead.
        stop = reading.stop if self.is_live_pipe or self._is_slow_pipe else threading.Event()
        own = dataclasses.replace(reading, options=options, positions=positions, stop=stop)
        watched = SchemaCheck(schema, (), learning=False, needs_label=True).over(self._source(own))
        self._refuse, self._reading, self._wait = refuse, reading, settings.wait.seconds
        self._stream = read_ahead(_parcels(watched, learner, schema), stop)
        try:
            yield
        finally:
            self._stream.close()  # type: ignore[attr-defined]

    def peek(self, event_time: float | None = None) -> Label | None:
        """The next label. Waits for a source that is behind, but not for one that is idle."""
        patient = event_time is not None and self._is_slow_pipe
        stop, since = self._reading.stop, math.inf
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
        reached = self.parcel.delivery.positions(self._row) if self.parcel else {}
        return {key: at for key, at in (self._positions | reached).items() if at}

    def restore(self, state: dict[str, Any]) -> None:
        self._positions = dict(state)

    def _may_have_more(self, event_time: float | None) -> bool:
        """A pipe's pause is not believed at once while it is drained, or for a past event."""
        if not self.is_live_pipe:
            return False
        past = event_time is not None and 0 < self._wait < time.time() - event_time
        return self._reading.stop.is_set() or (past and self._idle_at - self._heard_at < _SILENCE)

    def _read(self) -> None:
        item = next(self._stream, Pause.END)
        if isinstance(item, TypedBatch):
            self._load(item)
            self._heard_at = time.monotonic()
        elif isinstance(item, float):
            self._idle_at, self._heard_at = item, min(self._heard_at, item)
        self.ended = item is Pause.END
        if self._refusals > (min(self.done, TRIAL) if self.ended else TRIAL) / 2:
            raise SettingsError(
                "Most of the first labels were refused, so a setting is probably wrong. Each "
                "record of --labels needs the --id field and the --label field."
            )

    def _load(self, parcel: TypedBatch) -> None:
        if self.parcel and self.parcel.delivery.origin is not parcel.delivery.origin:
            self._positions |= self.parcel.delivery.positions(self._row)
        self.parcel, self._row, refused = parcel, parcel.batch.start, list(parcel.batch.rejected)
        rows, times = parcel.batch.accepted.tolist(), times_of(parcel).tolist()
        for row, key, label, when in zip(
            rows, Arrivals().keys(parcel), labels_of(parcel), times, strict=True
        ):
            if label is not None and key is None:
                refused.append((row, RecordError("the label has no id")))
            elif label is not None and key is not None:
                self._labels.append(Label(row, key, label, when))
        self._refusals += sum(self.done + row - self._row < TRIAL for row, _ in refused)
        self._refused = deque(sorted(refused, key=lambda refusal: refusal[0]))
        self._check_order(parcel)
        self._pass_to_next()

    def _check_order(self, parcel: TypedBatch) -> None:
        """A label is taken when the events reach its time, and holds up all that are behind it."""
        delivery, straggler = parcel.delivery, None
        live = self.is_live_pipe or self._reading.follow or delivery.messages is not None
        if live or not self._wait:
            return
        for label in self._labels:
            self._latest = max(self._latest, label.time)
            if label.time < self._latest - self._wait:
                self._stragglers, straggler = self._stragglers + 1, straggler or label
        self._loaded += len(self._labels)
        if straggler and self._stragglers > _STRAGGLERS * self._loaded:
            raise StreamNBError(
                f"The labels are not in order of time ({place_of(delivery, straggler.row)} goes "
                "back more than the whole wait), so many would come too late. Sort them by --time."
            )

    def _pass_to_next(self) -> None:
        """Report the refused records as they are passed, so that a restart repeats none."""
        assert self.parcel
        row = self._labels[0].row if self._labels else self.parcel.batch.stop
        self.done, self._row = self.done + row - self._row, row
        while self._refused and self._refused[0][0] < row:
            batch = self.parcel.batch._replace(rejected=[self._refused.popleft()])
            self._refuse(self.parcel._replace(batch=batch))


def _parcels(
    source: SourceStream, learner: Learner, schema: Schema
) -> Iterator[TypedBatch | float]:
    """With the moment of each pause."""
    for item in source:
        if isinstance(item, SourceBatch):
            for batch in Encoder(_Narrowed(item.table, schema), schema, learning=True).batches():
                yield TypedBatch(learner, item, batch)
        elif item is Pause.IDLE:
            yield time.monotonic()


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
