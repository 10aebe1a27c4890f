"""Turns arriving events and labels into rows for the model to score or to learn."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from stream_nb.batches import TypedBatch
from stream_nb.errors import RecordError, SettingsError, StreamNBError
from stream_nb.evaluation.metrics import Metrics
from stream_nb.labels.arrivals import Arrivals, contents_of, labels_of, times_of
from stream_nb.labels.delay import Delay
from stream_nb.labels.event_store import EventStore
from stream_nb.labels.feed import LabelFeed
from stream_nb.labels.waiting import Event, Waiting
from stream_nb.learner.learner import Learner, Predictions
from stream_nb.native.arrays import NONE, Array
from stream_nb.records.batch import TypedRows, blank_rows
from stream_nb.records.schema import Schema
from stream_nb.settings import Settings

_AT_A_TIME = 1 << 16  # labels that are taken while no event comes


class Plan(NamedTuple):
    """The model's work. A row is an event that has just come, or one that has got its label."""

    batch: TypedBatch
    serials: Array
    fresh: Array  # which rows are events that have just come


class Joiner:
    """Joins labels to earlier events by id, and plans what the model scores and learns."""

    def __init__(
        self, learner: Learner, feed: LabelFeed | None = None, delay: Delay | None = None
    ) -> None:
        settings = learner.settings
        _check(learner, feed, delay)
        self.feed, self._learner, self.delay = feed, learner, delay
        self._waiting = Waiting(settings, _default_label(learner))
        self._store, self._arrivals = EventStore(), Arrivals()
        self._other_stores: list[EventStore] = []
        self._by_count = bool(settings.wait.records or (delay and delay.span.records))
        self._by_wall = False  # whether the records have no times but those at which they come
        self._events = 0
        self._last: TypedBatch | None = None
        self._held = self._undelayed = 0  # labels under a delay, and those of them without a time

    @property
    def counts(self) -> dict[str, int]:
        waiting = self._waiting
        return {
            "waiting": len(waiting.events),
            "early_labels": len(waiting.early),
            **waiting.counts,
        }

    @property
    def expects_labels(self) -> bool:
        """Whether a source without any label is to be expected."""
        return bool(self.feed or self._learner.settings.label_wait or self._learner.records)

    @property
    def progress(self) -> int:
        """Grows with each label that is read and each wait that ends."""
        counts = self._waiting.counts
        return (self.feed.done if self.feed else 0) + counts["defaulted"] + counts["expired"]

    @property
    def events(self) -> int:
        return self._events

    def plan(self, batch: TypedBatch) -> Plan | None:
        """None if every record is complete and nothing waits, so the batch can go as it is."""
        typed, waiting = batch.typed, self._waiting
        self._last = batch
        if typed.schema.revises(self._learner.schema):
            self._store.retype(self._learner.schema, typed.schema, self._learner.evidence.records)
        filled, sizes = contents_of(typed.rows)
        times = self._times(batch)
        complete = filled.all() and (typed.rows.steps["label"] != NONE).all()
        may_be_late = self.feed or self.delay or typed.schema.settings.label_wait
        if complete and waiting.is_blank and not may_be_late:
            self._events += len(filled)
            waiting.advance(
                self._events if self._by_count else np.fmax.reduce(times, initial=np.nan)
            )
            return None
        self._tidy()
        serials = self._store.add(typed.rows)
        for store in self._other_stores:
            store.add(blank_rows(len(serials), Schema(Settings())))
        sizes += 8 * len(self._learner.classes)
        dues = self.delay.dues(batch, times, self._arrivals) if self.delay else times
        records = zip(
            *(serials, self._arrivals.keys(batch), labels_of(batch), filled.tolist()),
            *(times.tolist(), dues.tolist(), sizes.tolist()),
            strict=True,
        )
        for record in records:
            self._arrive(*record)
        if self.delay and waiting.counts["dropped"]:
            raise StreamNBError(
                f"--delay holds more records than there is room for ({len(waiting.events):,}), "
                "so some would not be scored. Shorten it, or raise --max-waiting."
            )
        return self._planned(batch, typed, serials.start)

    def plan_meanwhile(self, events_ended: bool) -> Plan | None:
        """What there is to do while no event comes. After the last, labels move the clock."""
        waiting, feed = self._waiting, self.feed
        self._tidy()
        for _ in range(_AT_A_TIME):
            if not feed or not feed.peek() or (waiting.is_crowded and not events_ended):
                break
            self._take_label(feed, moves_clock=events_ended)
        if events_ended and self.delay:
            if 0 < self._undelayed == self._held:
                raise SettingsError(
                    "No labelled record has the time that --delay needs. Check the field's name."
                )
            waiting.advance(math.inf)
        elif self._by_wall and not self._by_count:
            waiting.advance(time.time())
        last = self._last or (feed.batch if feed else None)
        return self._planned(last, None, 0) if last and waiting.steps else None

    def add_store(self) -> EventStore:
        """Room for the predictions of another model that follows the same plans."""
        self._other_stores.append(EventStore())
        return self._other_stores[-1]

    def evaluate(
        self,
        plan: Plan,
        predictions: Predictions,
        metrics: Metrics | None,
        store: EventStore | None = None,
    ) -> tuple[Array, Predictions]:
        """Give `metrics` the predictions that have now got their labels, as they were made at the
        time. Returns the table's rows that have just come, and their predictions."""
        here = slice(predictions.start, predictions.start + len(predictions.choices))
        fresh, serials, labelled = plan.fresh[here], plan.serials[here], predictions.labelled
        _, probabilities, known, choices, _, truth, _ = predictions
        fresh_ones = Predictions(
            0,
            probabilities[fresh],
            known[fresh],
            choices[fresh],
            labelled[fresh],
            truth[fresh],
            None,
        )
        store, has_class = store or self._store, truth != NONE
        latest = np.append(metrics.previous if metrics else NONE, truth[has_class])
        store.remember(serials[fresh], fresh_ones, latest[has_class.cumsum() - has_class][fresh])
        if metrics:
            classes = probabilities.shape[1]
            metrics.update(*store.recall(serials[labelled], truth[labelled], classes))
        return plan.batch.typed.accepted[here][fresh], fresh_ones

    def state(self) -> dict[str, Any]:
        self._tidy(always=True)
        counters = {"events": self._events, "by_count": self._by_count}
        return counters | {"ids": self._waiting.state(), "shelf": self._store.state(self._learner)}

    def restore(self, state: dict[str, Any]) -> None:
        self._events = state["events"]
        self._waiting.restore(state["ids"], same_clock=state["by_count"] == self._by_count)
        self._store.restore(state["shelf"], self._learner)

    @staticmethod
    def merge_states(
        ours: dict[str, Any] | None, theirs: dict[str, Any] | None, same_id: bool
    ) -> dict[str, Any] | None:
        """Only ours may have events that wait, since they wait by its settings and its clock."""
        if theirs and (count := Waiting.count_in(theirs["ids"])):
            raise SettingsError(
                "The models cannot be merged: only the first keeps its waiting events and early "
                f"labels, and another has {count:,}. Name that one first, let it learn what it "
                "waits for, or give up all that waits with `stream-nb merge --drop-waiting`."
            )
        if not (theirs and same_id):
            return ours
        return ours | {"ids": Waiting.merge_states(ours["ids"], theirs["ids"])} if ours else theirs

    def _arrive(
        self,
        serial: int,
        key: str | None,
        label: str | None,
        filled: bool,
        when: float,
        due: float,
        size: int,
    ) -> None:
        waiting = self._waiting
        if self.feed:
            self._catch_up(self.feed, when)
        if label is not None and key is not None and (not filled or waiting.knows_event(key)):
            when = math.nan if self._by_count else when
            waiting.advance(when)
            waiting.label(key, label, when)
            return
        self._events += 1
        when = self._events if self._by_count else when
        waiting.advance(when)
        if self.delay and label is not None:
            waiting.steps.append((serial, None, True))
            due = due + when if self._by_count else -math.inf if math.isnan(due) else due
            self._held, self._undelayed = self._held + 1, self._undelayed + (due == -math.inf)
            waiting.hold(Event(due, serial, serial, math.inf, size, label))
        else:
            waiting.event(key, serial, label, when, size)

    def _catch_up(self, feed: LabelFeed, until: float) -> None:
        """Take the labels from before an event. Those with no time go as soon as there is room."""
        while (label := feed.peek(until)) and not label.time > until:
            self._take_label(feed, moves_clock=label.time <= until)
            if self._waiting.is_crowded and not label.time <= until:
                break

    def _take_label(self, feed: LabelFeed, moves_clock: bool) -> None:
        _, key, label, when = feed.take()
        when = math.nan if self._by_count else when
        self._waiting.advance(when if moves_clock else math.nan)
        self._waiting.label(key, label, when)

    def _times(self, batch: TypedBatch) -> Array:
        settings = batch.typed.schema.settings
        timeless = settings.time is None and batch.source.timestamps is None
        if timeless and self.delay and not self._by_count:
            raise SettingsError(
                "This --delay needs each record's time. Name the field, with --time."
            )
        self._by_wall = timeless and bool(settings.wait.seconds)
        return np.full(len(batch.typed.accepted), time.time()) if self._by_wall else times_of(batch)

    def _planned(self, batch: TypedBatch, arrived: TypedRows | None, first_serial: int) -> Plan:
        waiting, schema = self._waiting, arrived.schema if arrived else self._learner.schema
        waiting.advance(math.nan)
        steps, waiting.steps = waiting.steps, []
        numbers, labels, is_fresh = list(zip(*steps, strict=True)) or [(), (), ()]
        serials, fresh = np.array(numbers, np.int64), np.array(is_fresh, np.bool_)
        distinct = {label: position for position, label in enumerate(dict.fromkeys(labels))}
        distinct_labels, distinct[None] = list(distinct), NONE
        if beyond := self._learner.labels_without_room(distinct_labels, schema):
            # Stopping would be for good: the label may be in the snapshot already.
            waiting.note_unlearned([label for label in labels if label in beyond])
            distinct |= dict.fromkeys(beyond, NONE)
        rows = self._store.rows(serials, schema)
        rows.steps["label"] = list(map(distinct.__getitem__, labels))
        accepted = np.zeros(len(serials), np.int64)
        if arrived:
            accepted[fresh] = arrived.accepted[serials[fresh] - first_serial]
        start, stop = (arrived.start, arrived.stop) if arrived else (0, 0)
        typed = TypedRows(schema, rows, distinct_labels, accepted, [], start, stop)
        return Plan(batch._replace(typed=typed), serials, fresh)

    def _tidy(self, always: bool = False) -> None:
        if always or self._store.is_untidy:
            events = self._waiting.events.values()
            serials = np.array([event.serial for event in events], np.int64)
            for store in (self._store, *self._other_stores):
                store.keep_only(serials)


def _check(learner: Learner, feed: LabelFeed | None, delay: Delay | None) -> None:
    settings = learner.settings
    if feed and settings.id is None:
        raise SettingsError("A label finds its event by id. Name that field, with --id.")
    if delay and (feed or settings.label_wait is not None):
        raise SettingsError("--delay holds back labels that are there. These are late already.")


def _default_label(learner: Learner) -> str | None:
    try:
        label: str | None = learner.schema.labels.read(learner.settings.default_label)
    except RecordError as error:
        raise SettingsError(f"--default-label is wrong: {error}.") from None
    return label
