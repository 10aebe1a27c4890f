"""The event store: four tables on disk, of which a snapshot holds only the names of the files.

events   what each event was when it came, in order of arrival
changes  the latest state of those that have had a label since, by serial number
ids      the latest event of each id, by the id's hash
early    the labels that have found no event, by the id's hash
"""

import bisect
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from stream_nb.labels.events import CHANGE, CHANGING, Events, Layout
from stream_nb.labels.segments import Block, Segment, Segments, SortedTable
from stream_nb.native.arrays import Array
from stream_nb.records.batch import retyped
from stream_nb.records.schema import Record, Schema
from stream_nb.snapshots.attachments import Attachments

REMEMBERED = 1_000_000  # ids of events that have gone, by which late labels and repeats are known
MAX_EARLY = 50_000_000  # labels

ID = np.dtype([("key", "i8"), ("serial", "i8"), ("content", "i8")])  # a hash of its features
EARLY = np.dtype([("key", "i8"), ("serial", "i8"), ("label", "i4")])  # numbered as they come

_SEGMENT_BYTES = 1 << 23


class EventStore:
    """Events are added at the end, and go from the start. `layout` is that of all that is read."""

    def __init__(self, files: Attachments, layout: Layout) -> None:
        self.layout = layout
        self.ids, self.early = SortedTable(files, ID), SortedTable(files, EARLY)
        self._changes = SortedTable(files, CHANGE)
        self._events = Segments(files, self._joined, _SEGMENT_BYTES)

    @property
    def bytes_per_event(self) -> float:
        extents = [segment.extent for segment in self._events.list]
        return max((extent.bytes / extent.rows for extent in extents), default=0.0)

    def take(self, serials: Array) -> list[Events]:
        """These events, whose numbers are sorted, in parts that may share the store's arrays."""
        parts, start = [], 0
        while start < len(serials):
            segment = self._segment_of(serials[start])
            stop = int(serials.searchsorted(segment.extent.last, side="right"))
            rows = serials[start:stop] - _first(segment)
            is_run = rows[-1] - rows[0] + 1 == len(rows)
            which = slice(rows[0], rows[-1] + 1) if is_run else rows
            parts.append(Events.read(segment.read(), which, self.layout))
            start = stop
        changes = self._changes.find(serials)
        changes = changes.take(changes["serial"].argsort(kind="stable"))
        for part in parts:
            _apply(changes, part.states)
        return parts

    def scan(self, first: int) -> Iterator[Events]:
        """All from this one on, a segment at a time."""
        for segment in self._events.list:
            if parts := self.take(np.arange(max(first, _first(segment)), segment.extent.last + 1)):
                yield Events.joined(parts)

    def count_arrived(self, first: int, by: float, most: float) -> int:
        """How many events from this one on had arrived by then. It may stop counting at `most`."""
        count = 0
        for segment in self._events.list:
            if segment.extent.last >= first:
                arrived = segment.read().columns["arrived"][max(first - _first(segment), 0) :]
                count += (here := int(arrived.searchsorted(by, side="right")))
                if here < len(arrived) or count >= most:
                    break
        return count

    def append(self, events: Events) -> None:
        self._events.append(events.block(self.layout))

    def change(self, states: Array) -> None:
        """Store the states of events that are stored, in order of their numbers."""
        changes = np.empty(len(states), CHANGE)
        changes["key"] = states["serial"]
        for name in ("serial", *CHANGING):
            changes[name] = states[name]
        self._changes.add(changes)

    def drop_before(self, first: int, early: int) -> None:
        """Events before `first` have gone, and there have been so many early labels."""
        self._events.drop_before(first)
        self._changes.drop_before(first)
        self.ids.drop_before(first - REMEMBERED)
        self.early.drop_before(early - MAX_EARLY)

    def erase(self, serials: Array, first: int) -> None:
        """Blank these events and those before `first`, and drop the names that the layout lacks."""

        def change(block: Block) -> Block | None:
            own, layout = block.columns["serial"], self.layout
            blank = np.isin(own, serials) | (own < first)
            is_stale = any({*names} - {*getattr(layout, of)} for of, names in block.names.items())
            if not (is_stale or blank.any()):
                return None
            return Events.read(block, slice(None), layout).blanked(blank).block(layout)

        self._events.rewrite(change)
        self._changes.remove(lambda c: np.isin(c["serial"], serials) | (c["serial"] < first))

    def retype(
        self,
        schemas: tuple[Schema, Schema],
        layouts: tuple[Layout, Layout],
        kept: Mapping[int, Record],
    ) -> None:
        """Follow a change of kinds. Only the `kept` records have a value of a provisional field."""

        def change(block: Block) -> Block | None:
            if not np.isin(block.columns["sample"], list(kept)).any():
                return None
            old = Events.read(block, slice(None), layouts[0])
            new = Events.of(old.states, retyped(old.rows(slice(None)), *schemas, kept), layouts[1])
            return new._replace(predictions=old.predictions).block(layouts[1])

        self._events.rewrite(change)

    def keep_only(self, layout: Layout) -> None:
        """Remove the values of all other fields."""
        self._events.rewrite(lambda block: Events.read(block, slice(None), layout).block(layout))

    def state(self) -> dict[str, Any]:
        return {name: table.state() for name, table in self._tables().items()}

    def restore(self, state: dict[str, Any]) -> None:
        for name, table in self._tables().items():
            table.restore(state[name])

    @property
    def files(self) -> list[str]:
        """Those that the last `state` refers to."""
        return [s.extent.file for table in self._tables().values() for s in table.list]

    def _tables(self) -> dict[str, Segments]:
        tables = self._events, self._changes, self.ids, self.early
        return dict(zip(("events", "changes", "ids", "early"), tables, strict=True))

    def _segment_of(self, serial: int) -> Segment:
        segments = self._events.list
        return segments[bisect.bisect_left(segments, serial, key=lambda s: s.extent.last)]

    def _joined(self, blocks: list[Block]) -> Block:
        parts = [Events.read(block, slice(None), self.layout) for block in blocks]
        return Events.joined(parts).block(self.layout)


def _first(segment: Segment) -> int:
    return segment.extent.last + 1 - segment.extent.rows


def _apply(changes: Array, states: Array) -> None:
    """Both are in order of their serial numbers."""
    serials = np.ascontiguousarray(states["serial"])
    start, stop = changes["serial"].searchsorted([serials[0], serials[-1] + 1])
    if start < stop:
        own = changes[start:stop]
        rows = serials.searchsorted(own["serial"])
        for name in CHANGING:
            states[name][rows] = own[name]
