"""The stage that keeps events, joins labels to them, and plans what the model does about it."""

import functools
import math
import time
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_nb.batches import TypedBatch
from stream_nb.errors import StreamNBError
from stream_nb.evaluation.metrics import Metrics
from stream_nb.labels import matching, waits
from stream_nb.labels.arrivals import Arrivals, contents_of, label_of_setting, salts_of, times_of
from stream_nb.labels.delay import DelayedLabels
from stream_nb.labels.event_store import EventStore
from stream_nb.labels.events import EVENT, FORGOTTEN, Events, Layout
from stream_nb.labels.feed import LabelFeed
from stream_nb.labels.label_list import LabelList
from stream_nb.labels.label_queue import LabelQueue
from stream_nb.labels.lookup import Lookup
from stream_nb.labels.matching import COUNTS, CURSOR, OPERATION, RECORD, RULES, SLOT, STATE, Work
from stream_nb.labels.migration import migrated
from stream_nb.labels.notices import warn_of
from stream_nb.labels.plan import Plan, learned_rows
from stream_nb.learner.learner import Learner
from stream_nb.model.model import COUNTED
from stream_nb.model.rows import Rows
from stream_nb.native.arrays import NONE, Array, concatenated
from stream_nb.records.schema import Schema
from stream_nb.snapshots.attachments import Attachments

_MOST, _MOST_BYTES = 1 << 15, 1 << 25  # of the records in one plan, and of its labels


class Resuming(NamedTuple):
    """What a run changes about the model that it goes on with."""

    reset: Collection[str] = ()  # the fields that start afresh
    end_waits: bool = False  # whether the user has confirmed a shorter wait
    use_default: bool = True  # whether an event without a label counts as the default label


class _Arrived(NamedTuple):
    """A batch, with what matching needs of each record, and its state should it be an event."""

    batch: TypedBatch
    records: Array
    states: Array


class Joiner:
    """`learners` all follow its plans. `metrics` are those of the first, which the records are for.

    A plan must be carried out before the next is asked for.
    """

    def __init__(
        self,
        learners: Sequence[Learner],
        metrics: Metrics | None,
        source: LabelQueue,
        files: Attachments,
        resuming: Resuming,
    ) -> None:
        self.source, self._metrics, self._resuming = source, metrics, resuming
        self._learners, self._learner = learners, learners[0]
        self.fates = np.zeros(0, np.int32)  # of the last batch's records, as in `matching.FATES`
        self.progress = 0  # grows with each label that is read or taken, and each wait that ends
        self._labels, self._arrivals = LabelList(self._learner.schema), Arrivals()
        self._states = np.zeros(1, STATE)
        self._state = state = self._states[0]
        state["clock"] = state["restart"] = state["first_time"] = math.nan
        state["reached"], state["previous"] = -math.inf, NONE
        self._rules = self._new_rules()
        self._models = len(learners) if metrics else 0  # whose predictions are stored
        self._store = EventStore(files, self._layout(self._learner.schema))
        self._by_wall = False  # whether the records have no times but those at which they come
        self._new_default = False  # whether the events that wait have another label, or none
        self._running: tuple[Plan, int] | None = None  # with the first event that was kept before
        for learner in learners:
            learner.model.kept_rows = functools.partial(self._kept_rows, learner)

    @property
    def counts(self) -> dict[str, int]:
        return {name: int(self._state[name]) for name in COUNTS} | {"kept": self._kept}

    @property
    def events(self) -> int:
        """All that have come."""
        return int(self._state["size"])

    @property
    def has_default(self) -> bool:
        """Whether an event counts as the default label until it gets another."""
        return bool(self._rules["default"] != NONE)

    @property
    def store(self) -> EventStore:
        return self._store

    @property
    def labels(self) -> list[str | None]:
        """A stored label is a position in this list."""
        return self._labels.labels

    @property
    def is_delay(self) -> bool:
        return isinstance(self.source, DelayedLabels)

    @property
    def expects_labels(self) -> bool:
        """Whether a source without any label is to be expected."""
        learner = self._learner
        return bool(self._rules["has_source"] or learner.settings.label_wait or learner.records)

    def plans(self, batch: TypedBatch) -> Iterator[Plan]:
        """For a batch of records, and the labels that come between them."""
        self.follow(self._learner.schema, batch.typed.schema)
        yield from self._prepare(batch)
        arrived, start, is_done = self._arrived(batch), 0, False
        times = arrived.records["time"]
        while not is_done:
            stop = min(start + (most := self._most()), len(times))
            until = times[stop - 1] if start < stop else self._state["reached"]
            labels = self._labels_due(until, most, for_events=True)
            if is_cut := len(labels) == most:
                stop = start + int(times[start:stop].searchsorted(labels["time"][-1]))
            start += yield from self._match(arrived, slice(start, stop), labels, until < math.inf)
            is_done = start == len(times) and not is_cut and not self._count_over(-math.inf, 1)
        self.fates = arrived.records["fate"]
        if self.is_delay and self._state["dropped"]:
            raise StreamNBError(
                f"--delay holds more records than there is room for ({self._kept:,}), "
                "so some would not be scored. Shorten it, or raise --max-waiting."
            )

    def plans_meanwhile(self, events_ended: bool) -> Iterator[Plan]:
        """What there is to do while no event comes. After the last, labels move the clock."""
        yield from self._prepare(batch := TypedBatch.empty(self._learner))
        if events_ended and isinstance(self.source, DelayedLabels):
            self.source.check_had_times()
        labels = self._labels_due(math.inf, self._most())
        if self._by_wall and not len(labels):
            matching.advance(self._states.view(np.recarray)[0], time.time())
        if len(labels) or self._count_over(-math.inf, 1):
            nothing = _Arrived(batch, np.zeros(0, RECORD), np.zeros(0, EVENT))
            yield from self._match(nothing, slice(0, 0), labels, events_ended)

    def kept_events(self) -> Iterator[Events]:
        """All, oldest first, in the layout of the model's schema."""
        return self._scan(self._learner.schema)

    def take_back(self, events: Events) -> None:
        """Mark some kept events as forgotten, and take them out of the model."""
        batch = TypedBatch.empty(self._learner)
        for plan in self._change(batch, events, matching.forget):
            self._learner.learn(plan.typed_for(self._learner))

    def remove_labels(self, keys: Array) -> None:
        """Remove those that have come for these ids, and wait for an event or for their time."""
        store, queue = self._store, self.source
        self._state["early_labels"] -= (store.early.find(keys)["label"] != NONE).sum()
        store.early.remove(lambda columns: np.isin(columns["key"], keys))
        queue.labels = queue.labels[~np.isin(queue.labels["key"], keys)]

    def follow(self, old: Schema, new: Schema) -> None:
        """Make the stored events follow any change of kinds."""
        if new.revises(old):
            layouts = self._layout(old), self._layout(new)
            self._store.retype((old, new), layouts, self._learner.evidence.records)

    def erase(self) -> None:
        """Leave nothing of the events that were forgotten or have gone, nor a label of theirs."""
        store, queue, forgotten = self._store, self.source, [np.zeros(0, np.int64)]
        used = {int(self._rules["default"])}
        for states in (events.states for events in self.kept_events()):
            forgotten.append(states["serial"][states["status"] == FORGOTTEN])
            used.update(np.unique(states["label"]).tolist())
        store.erase(np.concatenate(forgotten), int(self._state["first"]))
        for segment in store.early.list:
            used.update(np.unique(segment.read().columns["label"]).tolist())
        are_classes = self._labels.classes_in(self._learner) != NONE
        labels = [x if i in used or are_classes[i] else None for i, x in enumerate(self.labels)]
        self._labels = LabelList(self._learner.schema, labels)
        waiting, used = queue.labels, set(np.unique(queue.labels["label"]).tolist())
        names = [name if i in used else None for i, name in enumerate(queue.names)]
        queue.labels, queue.names = waiting[:0], {}
        queue.add(waiting["key"], waiting["time"], waiting["label"], names)

    def state(self) -> dict[str, Any]:
        """Writes the part of the store that is only in memory."""
        return {name: self._rules[name].item() for name in ("wait", "by_count")} | {
            "default": NONE if self._new_default else self._rules["default"].item(),
            "numbers": {name: self._states[name].copy() for name in STATE.names or ()},
            "labels": self._labels.labels,
            "fields": self._layout(self._learner.schema).fields,
            "models": self._models,
            "store": self._store.state(),
            "attachments": self._store.files,
        }

    def restore(self, state: dict[str, Any]) -> None:
        schema, store = self._learner.schema, self._store
        if "shelf" in state:
            state = migrated(state, self._learner, store)
        for name, number in state["numbers"].items():
            self._states[name] = number
        self._labels = LabelList(schema, state["labels"])
        self._rules, self._models = self._new_rules(), max(self._models, state["models"])
        store.restore(state["store"])
        self._new_default = state["default"] != self._rules["default"] != NONE
        waits.change_wait(store, self._state, self._rules, state, self._resuming.end_waits)
        # The model has lost the values of a field that was reset, so the events must too.
        reset = schema.names.match([name.strip() for name in self._resuming.reset])
        layout = Layout.of(schema, self._learner.classes.names, self._models, without=reset)
        if {*state["fields"]} - {*layout.fields}:
            store.keep_only(layout)

    @staticmethod
    def waiting_in(state: dict[str, Any]) -> int:
        """The events without a label, and the labels without an event, in a state."""
        if "shelf" in state:
            return len(state["ids"]["keys"]) + len(state["ids"]["early"]["keys"])
        return int(state["numbers"]["waiting"][0] + state["numbers"]["early_labels"][0])

    @property
    def _kept(self) -> int:
        return int(self._state["size"] - self._state["first"])

    def _prepare(self, batch: TypedBatch) -> Iterator[Plan]:
        """Catch up with what has changed since the state was saved, such as by Python."""
        state, prior = self._state, self._learner.model.prior
        state["number"] = max(state["number"], prior.next_time)
        state["now"] = prior.now if self._learner.settings.fading.seconds else math.nan
        if math.isnan(state["first_time"]):
            state["first_time"] = state["now"]
        if self._metrics:
            if self._metrics.records < state["scored"]:  # they have started anew
                state["scored_from"] = state["size"]
            state["scored"] = self._metrics.records
        if self._new_default:
            for events in self._scan(batch.typed.schema):
                yield from self._change(batch, events, matching.assign_default)
            self._new_default, self.progress = False, self.progress + 1

    def _arrived(self, batch: TypedBatch) -> _Arrived:
        typed, source, steps = batch.typed, self.source, batch.typed.rows.steps
        source.expect(batch.source, self._state["reached"])
        records, states = np.zeros(len(steps), RECORD), np.zeros(len(steps), EVENT)
        records["key"], records["hold"] = self._arrivals.keys(batch), -math.inf
        records["content"] = contents_of(typed.rows, salts_of(typed.schema))
        records["label"] = self._labels.positions_of(typed.labels)[steps["label"]]
        states["serial"] = states["label"] = states["scored_at"] = states["scored_as"] = NONE
        states["weight"], states["sample"] = steps["weight"], steps["sample"]
        timeless = typed.schema.settings.time is None and batch.source.timestamps is None
        states["time"] = times = np.full(len(steps), time.time()) if timeless else times_of(batch)
        if isinstance(source, DelayedLabels):
            times, timeless = source.times(batch, times), False
        self._by_wall = timeless and not self._rules["by_count"]
        if timeless and not self._by_wall:  # nothing says which labels came first, so all did
            records["time"] = math.inf
        elif len(records):
            reached = np.fmax.accumulate(np.append(self._state["reached"], times))
            source.begin_at(reached[np.isfinite(reached).argmax()])
            records["time"], self._state["reached"] = reached[1:], reached[-1]
        if isinstance(source, DelayedLabels):
            source.hold_back(batch, records, times)
        return _Arrived(batch, records, states)

    def _labels_due(self, until: float, most: int, *, for_events: bool = False) -> Array:
        """This also learns how far waits may end."""
        source, read = self.source, self.source.read
        labels = source.due(until, most, for_events=for_events).copy()
        labels["label"] = self._labels.positions_of(list(source.names))[labels["label"]]
        self.progress += source.read - read
        if self._rules["by_count"]:  # a time cannot be compared with a count
            is_behind = source.is_interrupted or source.is_doubted or len(labels) == most
            self._rules["horizon"] = -math.inf if is_behind else math.inf
        else:
            self._rules["horizon"] = min(
                [source.horizon, *source.labels["time"][len(labels) :][:1]]
            )
        return labels

    def _match(
        self, arrived: _Arrived, part: slice, labels: Array, labels_move_clock: bool
    ) -> Generator[Plan, None, int]:
        """One plan. Returns how many of the records it has dealt with."""
        typed, records, store = arrived.batch.typed, arrived.records[part], self._store
        state, counts = self._state, self.counts
        store.layout = self._layout(typed.schema)
        self._rules["labels_move_clock"] = labels_move_clock
        oldest = self._oldest_needed(records, labels if labels_move_clock else labels[:0])
        lookup = Lookup(store, records, labels, state["first"])
        serials = lookup.events_needed(oldest)
        new = Events.of(arrived.states[part], typed.rows.part(part.start, part.stop), store.layout)
        events = Events.joined([*store.take(serials), new])
        work = self._work(events, typed.schema, len(records) + len(labels))
        work = work._replace(slots=lookup.slots, order=np.arange(oldest + len(records)))
        cursor = work.cursor[0]
        cursor["newest"] = oldest
        accepted = np.append(np.zeros(len(serials), np.int64), typed.accepted[part])
        match = functools.partial(matching.match, records=records, labels=labels)
        yield from self._carry_out(arrived.batch, accepted, events, work, match)
        self.source.drop(cursor["labels"])
        self.progress += int(cursor["labels"] + cursor["oldest"])
        store.layout = self._layout(typed.schema)  # with the classes that the model has by now
        store.drop_before(state["first"], state["early"])
        are_kept = events.states["serial"][len(serials) :] >= state["first"]
        store.append(events.take(np.flatnonzero(are_kept) + len(serials)))
        state["early"] = lookup.save(state["early"])
        warn_of(counts, self.counts, self._arrivals.first_id, self.source.first_id)
        return int(cursor["records"])

    def _oldest_needed(self, records: Array, labels: Array) -> int:
        """The events whose waits can end, and the first whose wait cannot, but not too many."""
        times, most = np.append(records["time"][-1:], labels["time"][-1:]), 2 * self._most()
        clock = times[np.isfinite(times)].max(initial=-math.inf)
        over = self._count_over(
            self.events + len(records) if self._rules["by_count"] else clock, most
        )
        surplus = self._kept + len(records) - int(self._rules["room"])
        return min(max(over, surplus) + 1, self._kept, most)

    def _change(
        self, batch: TypedBatch, events: Events, change: Callable[[Work], None]
    ) -> Iterator[Plan]:
        """The plan for a change to stored events that no record or label asks for."""
        work, accepted = (
            self._work(events, batch.typed.schema, 0),
            np.zeros(len(events.states), int),
        )
        return self._carry_out(batch, accepted, events, work, change)

    def _carry_out(
        self,
        batch: TypedBatch,
        accepted: Array,
        events: Events,
        work: Work,
        loop: Callable[[Work], None],
    ) -> Iterator[Plan]:
        """Run a loop, and yield its plan. Then tell the models and the store of its effects."""
        state, cursor, states = self._state, work.cursor[0], events.states
        before, first = concatenated([states]), state["first"]
        loop(work)
        operations = work.operations[: cursor["operations"]]
        plan = Plan(
            batch,
            accepted,
            events,
            before,
            operations,
            self._labels,
            state["first_time"],
            self.has_default,
        )
        self._running = plan, first
        yield plan
        self._running = None
        if len(ended := work.order[: cursor["oldest"]]):
            for learner in self._learners:
                rows = learned_rows(events, self._labels, learner, state["first_time"], ended)
                learner.model.release(rows)
        changed = np.zeros(len(states), np.bool_)
        for name in ("label", "status", "outcome"):
            changed |= states[name] != before[name]
        changed &= before["serial"] >= state["first"]
        self._store.change(states.take(np.flatnonzero(changed)))

    def _work(self, events: Events, schema: Schema, arrivals: int) -> Work:
        salts, meanings = salts_of(schema), self._labels.meanings_in(self._learner, schema)
        operations = np.empty(2 * (len(events.states) + arrivals), OPERATION)
        return Work(
            *(self._states, self._rules.reshape(1), np.zeros(1, CURSOR), meanings),
            *(np.zeros(0, SLOT), np.arange(0), operations, *events[:5]),
            salts[len(salts) - len(schema.groups[COUNTED]) :] != 0,
        )

    def _kept_rows(self, learner: Learner, done: int) -> Iterator[Rows]:
        """All that the model has of the store, after so many operations of the running plan."""
        plan, first = self._running or (None, self._state["first"])
        if not plan:  # else the models may be running side by side, and it is right already
            self._store.layout = self._layout(learner.schema)
        stored = self._store.scan(first)
        for events in plan.kept_after(done, stored) if plan else stored:
            yield learned_rows(events, self._labels, learner, self._state["first_time"])

    def _count_over(self, clock: float, most: int) -> int:
        return waits.count_over(self._store, self._state, self._rules, clock, most)

    def _new_rules(self) -> Array:
        settings, rules = self._learner.settings, np.zeros((), RULES)
        wait, default = settings.wait, label_of_setting(self._learner.schema, "default_label")
        rules["wait"], rules["by_count"] = wait.seconds or wait.records, wait.records > 0
        if self.is_delay and settings.id is None:
            rules["wait"] = 1  # no other label can follow the delayed one
        rules["room"], rules["horizon"] = settings.max_waiting, math.inf
        rules["default"] = self._labels.positions_of(
            [default if self._resuming.use_default else None]
        )[0]
        rules["has_source"] = isinstance(self.source, LabelFeed)
        rules["relearns"] = any(each.settings.adaptive for each in self._learners)
        rules["evaluates"] = self._metrics is not None
        return rules

    def _scan(self, schema: Schema) -> Iterator[Events]:
        self._store.layout = self._layout(schema)
        return self._store.scan(self._state["first"])

    def _layout(self, schema: Schema) -> Layout:
        return Layout.of(schema, self._learner.classes.names, self._models)

    def _most(self) -> int:
        size = max(self._store.bytes_per_event, 8 * self._models * len(self._learner.classes), 1)
        return max(min(_MOST, int(_MOST_BYTES // size)), 1)
