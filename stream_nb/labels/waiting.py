"""Matches labels with events by id. Here an event is a serial number; the store has its values."""

import heapq
import logging
import math
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np

from stream_nb.settings import Settings

log = logging.getLogger(__name__)

MAX_BYTES = 1 << 30  # of the waiting events' values, however few they are

_COUNTS = (
    "joined", "defaulted", "expired", "dropped", "surplus_labels", "repeated_events", "unlearned",
)  # fmt: skip


class Event(NamedTuple):
    due: float  # when the clock reaches this, the wait ends; NaN until there is a clock
    serial: int
    key: Any
    closes: float  # a label from this time on is too late, however far the clock is
    size: int
    fallback: str | None  # what it is learned as when the wait ends


class Waiting:
    """The events that await labels, by id.

    Its result is `steps`: what the model is to do, in order, as (serial, label, is scored).
    """

    def __init__(self, settings: Settings, default_label: str | None) -> None:
        self.steps: list[tuple[int, str | None, bool]] = []
        self.counts = dict.fromkeys(_COUNTS, 0)
        self.clock = math.nan  # in seconds, or in events if the wait is a number of records
        self.events: OrderedDict[Any, Event] = OrderedDict()
        self.early: OrderedDict[str, tuple[str, float]] = OrderedDict()  # labels, with their times
        self._finished: OrderedDict[str, None] = OrderedDict()
        self._deadlines: list[Event] = []  # a heap, which may hold events that are gone
        self._bytes = 0
        self._wait = settings.wait.seconds or settings.wait.records or math.inf
        self._room, self._default = settings.max_waiting, default_label

    @property
    def is_blank(self) -> bool:
        return not (self.events or self.early or self._finished)

    @property
    def is_crowded(self) -> bool:
        return len(self.early) >= self._room / 2

    def advance(self, time: float) -> None:
        """Move the clock on to `time`, which may be NaN, and end the waits that are due."""
        if time > self.clock:
            self.clock = time
        elif math.isnan(self.clock) and not math.isnan(time):
            self._start_clock(time)
        deadlines = self._deadlines
        while deadlines and deadlines[0].due <= self.clock:
            event = heapq.heappop(deadlines)
            if self.events.get(event.key) is event:
                self._end(event)

    def event(
        self, key: str | None, serial: int, label: str | None, time: float, size: int
    ) -> None:
        """A record to score. If it has a label of its own, it need not wait."""
        closes = (self.clock if math.isnan(time) else time) + self._wait
        if key is not None and key in self.early:
            early, sent = self.early.pop(key)
            if not sent >= closes:
                self.counts["joined"] += 1
                self._finish(key)
                self.steps.append((serial, early, True))
                return
            self.counts["surplus_labels"] += 1
        self.steps.append((serial, label, True))
        if key is None:
            return
        if label is not None:
            if self._wait < math.inf:  # it may be an early label with fields of its own
                self._finish(key)
        elif self.knows_event(key):
            self._count("repeated_events", key)
        else:
            due = self.clock + self._wait  # an event that is itself late still gets a whole wait
            self.hold(Event(due, serial, key, closes, size, self._default))

    def label(self, key: str, label: str, time: float) -> None:
        event = self.events.get(key)
        if event and not time >= event.closes:
            self.counts["joined"] += 1
            self._remove(event)
            self.steps.append((event.serial, label, False))
        elif event or key in self._finished or key in self.early:
            self._count("surplus_labels", key)
            if event:
                self._end(event)
        else:
            self.early[key] = label, time
            if len(self.early) > self._room:
                self._finish(dropped := self.early.popitem(last=False)[0])
                self._count("dropped", dropped)

    def note_unlearned(self, labels: list[str]) -> None:
        """These labels found their events, but the model cannot have more classes."""
        for label in labels:
            self._count("unlearned", label)

    def knows_event(self, key: str | None) -> bool:
        return key in self.events or key in self._finished

    def hold(self, event: Event) -> None:
        self.events[event.key] = event
        self._bytes += event.size
        if event.due < math.inf:
            heapq.heappush(self._deadlines, event)
        while len(self.events) > self._room or self._bytes > MAX_BYTES:
            self._remove(oldest := next(iter(self.events.values())))
            self._count("dropped", oldest.key)
        if len(self._deadlines) > 2 * len(self.events) + 1000:
            self._list_deadlines()

    def state(self) -> dict[str, Any]:
        due, serials, keys, closes, sizes, _ = _columns(self.events.values(), 6)
        labels, times = _columns(self.early.values(), 2)
        return {
            "counts": dict(self.counts),
            "clock": np.array([self.clock, self._wait]),
            "keys": keys,
            "serials_and_sizes": np.array([serials, sizes], np.int64),
            "times": np.array([due, closes]),
            "early": {"keys": list(self.early), "labels": labels, "times": np.array(times)},
            "finished": list(self._finished),
        }

    def restore(self, state: dict[str, Any], same_clock: bool) -> None:
        """If the wait has changed its unit, or had no end, every event's wait starts anew."""
        self.counts, early = state["counts"], state["early"]
        (clock, wait), times = state["clock"].tolist(), state["times"]
        if same_clock and wait < math.inf:
            self.clock, times = clock, times + (self._wait - wait)
        else:
            times = np.full_like(times, math.nan)
        columns = zip(
            state["keys"], *state["serials_and_sizes"].tolist(), *times.tolist(), strict=True
        )
        for key, serial, size, due, closes in columns:
            self.events[key] = Event(due, serial, key, closes, size, self._default)
            self._bytes += size
        self._list_deadlines()
        labels = zip(early["labels"], early["times"].tolist(), strict=True)
        self.early.update(zip(early["keys"], labels, strict=True))
        self._finished = OrderedDict.fromkeys(state["finished"])

    @staticmethod
    def count_in(state: dict[str, Any]) -> int:
        """The events and early labels that wait in a state."""
        return len(state["keys"]) + len(state["early"]["keys"])

    @staticmethod
    def merge_states(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
        """Ours, which then also knows the ids that they are done with."""
        return ours | {"finished": list(dict.fromkeys([*theirs["finished"], *ours["finished"]]))}

    def _start_clock(self, time: float) -> None:
        self.clock = time
        for event in [event for event in self.events.values() if math.isnan(event.due)]:
            self.events[event.key] = event._replace(due=time + self._wait)
        self._list_deadlines()

    def _end(self, event: Event) -> None:
        self._remove(event)
        self.counts["expired" if event.fallback is None else "defaulted"] += 1
        if event.fallback is not None:
            self.steps.append((event.serial, event.fallback, False))
        ended = self.counts["expired"] + self.counts["defaulted"]
        if ended in _LOGGED_AT and not self.counts["joined"] and len(self.early) >= _SUSPECT:
            log.warning(_NO_MATCH, f"{len(self.early):,}", next(iter(self.early)), event.key)

    def _remove(self, event: Event) -> None:
        del self.events[event.key]
        self._bytes -= event.size
        if event.key != event.serial:  # a delayed label needs no id
            self._finish(event.key)

    def _finish(self, key: str) -> None:
        """Remember an id, so that a second label or a second copy of the event changes nothing."""
        self._finished[key] = None
        if len(self._finished) > self._room:
            self._finished.popitem(last=False)

    def _list_deadlines(self) -> None:
        self._deadlines = sorted(event for event in self.events.values() if event.due < math.inf)

    def _count(self, name: str, key: Any) -> None:
        self.counts[name] = count = self.counts[name] + 1
        if count in _LOGGED_AT and isinstance(key, str):  # a delayed label has no id
            log.warning(_WARNINGS[name], f"{count:,}", key)


def _columns(rows: Any, width: int) -> list[Any]:
    return list(zip(*rows, strict=True)) or [()] * width


_LOGGED_AT = frozenset(10**power for power in range(15))
_SUSPECT = 10  # labels, none of which has found its event
_NO_MATCH = (
    "Waits are ending, and none of %s labels has found its event. Check that the ids are written "
    "alike: a label has %r, and an event %r."
)
_WARNINGS = {
    "unlearned": "The model has all the classes that it can. Late labels of further classes, not "
    "learned: %s so far, the latest %r. Check --label, or list the classes (--classes).",
    "dropped": "Too many events or labels are waiting. Dropped so far, and never learned: %s, the "
    "latest with id %r. Raise --max-waiting, or shorten --label-wait.",
    "surplus_labels": "Labels ignored so far because the event had one or its wait had ended: %s, "
    "the latest with id %r.",
    "repeated_events": "Events that repeat an earlier id, and are predicted but not learned: %s so "
    "far, the latest with id %r. An id must name one event, and a label that comes first "
    "must have no features: --ignore its other fields.",
}
