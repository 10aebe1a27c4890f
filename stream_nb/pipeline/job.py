"""The loop: each batch is scored, learned and written, and then the learner may snapshot."""

import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from stream_nb.connectors.ahead import read_ahead
from stream_nb.connectors.source import Origin, SourceConfig, SourceStream
from stream_nb.errors import StreamNBError
from stream_nb.evaluation.metrics import Metrics
from stream_nb.labels.joiner import Joiner, Plan
from stream_nb.labels.lulls import Lulls
from stream_nb.learner.learner import Learner, Predictions
from stream_nb.native.arrays import NONE
from stream_nb.pipeline.announcements import announce_fields
from stream_nb.pipeline.checkpoints import Checkpoints
from stream_nb.pipeline.intake import TypedBatch, parcels, settle
from stream_nb.pipeline.mistakes import SchemaCheck
from stream_nb.pipeline.predictions import PredictionWriter
from stream_nb.pipeline.probation import on_probation
from stream_nb.pipeline.rejections import Rejections, place_of
from stream_nb.pipeline.relay import Relay
from stream_nb.pipeline.scoring import apply
from stream_nb.records.batch import TypedRows
from stream_nb.records.schema import Schema


@dataclass
class Tally:
    """What a run has done so far."""

    read: int = 0
    labelled: int = 0
    rejected: int = 0
    skipped: int = 0
    progress: float | None = None
    started: float = field(default_factory=time.monotonic)

    @property
    def unlabelled(self) -> int:
        return self.read - self.rejected - self.labelled

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started


@dataclass
class Job:
    source: Callable[[SourceConfig], SourceStream]
    reading: SourceConfig
    model: Callable[[], Learner]  # asked before each table, so a predictor can move to a newer one
    rejections: Rejections
    learning: bool = True
    strict: bool = False
    predictions: PredictionWriter | None = None
    checkpoints: Checkpoints | None = None
    metrics: Metrics | None = None
    joiner: Joiner | None = None
    relay: Relay | None = None
    observers: list[Callable[[TypedBatch, Predictions], None]] = field(default_factory=list)
    with_evidence: bool = False  # whether the observers get each field's log-likelihoods
    at_most: int | None = None  # rows between two calls of the observers
    after: list[Callable[[TypedBatch], None]] = field(
        default_factory=list
    )  # once it has taken effect
    # Held while the model or the metrics change, so that other threads can read them.
    lock: contextlib.AbstractContextManager[Any] = field(default_factory=contextlib.nullcontext)
    each_tick: list[Callable[[], None]] = field(default_factory=list)  # between two batches
    reorder: Callable[[Iterator[TypedBatch]], Iterator[TypedBatch]] = iter
    # Entered while the model scores a batch, for other models to do the same.
    meanwhile: Callable[[TypedRows, Plan | None], contextlib.AbstractContextManager[None]] = (
        lambda _batch, _plan: contextlib.nullcontext()
    )
    checked: bool = False  # the source vouches for its records, so none may stop the run
    from_stdin: bool = False
    tally: Tally = field(default_factory=Tally)

    def run(self) -> None:
        learner, checkpoints = self.model(), self.checkpoints
        watch, source = self._open(learner)
        every = math.ceil(checkpoints.every.records) if checkpoints else 0
        typed = parcels(source, self.model, learning=self.learning, strict=self.strict, every=every)
        lulls = Lulls(self.joiner, checkpoints, functools.partial(apply, self), self.reading.stop)
        typed = lulls.noticed_in(typed)
        if self.joiner and self.joiner.delay:
            typed = self.joiner.delay.with_times(typed)
        ready = (
            (p for p in typed if isinstance(p, TypedBatch)) if self.strict else on_probation(typed)
        )
        ready = self.reorder(ready)
        origins: dict[int, Origin] = {}
        with contextlib.ExitStack() as stack:
            self._take_up(learner, stack)
            stream = read_ahead(ready, self.reading.stop)
            stack.callback(stream.close)  # type: ignore[attr-defined]
            for parcel in lulls.used_in(stream):
                if parcel:
                    origins[id(parcel.delivery.origin)] = parcel.delivery.origin
                    self._process(parcel)
                if self.relay:
                    self.relay.pass_on()
                if checkpoints:
                    checkpoints.commit_if_due()
                for callback in self.each_tick:
                    callback()
        self.tally.skipped = sum(origin.skipped for origin in origins.values())
        if watch.missing_label and not self.tally.labelled and not (self.joiner and checkpoints):
            raise watch.missing_label

    def preview(self) -> Schema:
        """The kinds that a run would infer."""
        watch, source = self._open(self.model())
        with contextlib.closing(source):  # type: ignore[type-var]
            schema, _ = settle(source, self.model().schema)
        if watch.missing_label:
            raise watch.missing_label
        return schema

    def _take_up(self, learner: Learner, stack: contextlib.ExitStack) -> None:
        """Restore what the last run left besides the model, and open Kafka and the late labels."""
        feed = self.joiner.feed if self.joiner else None
        for key, part in {
            "metrics": self.metrics,
            "joiner": self.joiner,
            "label_positions": feed,
        }.items():
            if part and self.checkpoints:
                with self.lock:
                    self.checkpoints.carry(key, part)
        if self.relay:
            self.relay.label_positions = feed.state if feed else dict
            stack.enter_context(self.relay.open(self.reading))
        if feed:
            stack.enter_context(feed.open(learner, self.reading, self._refuse))

    def _open(self, learner: Learner) -> tuple[SchemaCheck, SourceStream]:
        schema = learner.schema
        names = [*schema.fields, *schema.settings.roles.values()]
        expected = frozenset(name.casefold() for name in names)
        options = self.reading.options._replace(label=schema.settings.label, expected=expected)
        keep = self.predictions.layout.keep if self.predictions else ()
        only_predicts = not self.learning or bool(self.predictions and learner.records)
        labelled_later = bool(self.joiner and self.joiner.expects_labels)
        watch = SchemaCheck(schema, keep, self.learning, not (only_predicts or labelled_later))
        reading = dataclasses.replace(self.reading, options=options)
        source = self.source(reading)
        return watch, source if self.checked else watch.over(source)

    def _process(self, parcel: TypedBatch) -> None:
        learner, delivery, batch, _ = parcel
        self._stop_if_strict(parcel)
        announce_fields(learner.schema, batch.schema if delivery.table.size else learner.schema)
        learner.classes.check_room(learner.new_labels(batch))  # while a snapshot is still possible
        if self.checkpoints:
            self.checkpoints.before(parcel)
        if delivery.table.size:
            self.rejections.add(delivery, batch)
            apply(self, parcel, self.joiner.plan(parcel) if self.joiner else None)
        if self.relay:
            self.relay.reached(parcel)
        if self.checkpoints:
            self.checkpoints.after(parcel)
        self.tally.read += batch.stop - batch.start
        self.tally.labelled += int((batch.rows.steps["label"] != NONE).sum())
        self.tally.rejected, self.tally.progress = self.rejections.count, delivery.progress
        for callback in self.after:
            callback(parcel)

    def _stop_if_strict(self, parcel: TypedBatch) -> None:
        if self.strict and parcel.batch.rejected:
            row, error = parcel.batch.rejected[0]
            place = place_of(parcel.delivery, row)
            raise StreamNBError(f"Stopped by --strict at {place}: {error}.")

    def _refuse(self, labels: TypedBatch) -> None:
        self._stop_if_strict(labels)
        self.rejections.add(labels.delivery, labels.batch)
        self.tally.rejected = self.rejections.count
