"""The records that a request to forget brings along, and the stored events that they stand for."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_nb.labels.arrivals import contents_of, keys_of, salts_of
from stream_nb.labels.events import FORGOTTEN, Events
from stream_nb.learner.learner import Learner
from stream_nb.native.arrays import NONE, Array
from stream_nb.pipeline.selection import NotForgottenError, Request, Selection, times
from stream_nb.records.batch import TypedRows
from stream_nb.records.encoder import Encoder
from stream_nb.records.table import Table


class Given(NamedTuple):
    """One record. `key` and `content` are the hashes of its id and its features, or 0."""

    batch: int
    row: int
    key: int
    content: int
    label: Any
    passes: bool  # the request's other selectors


class GivenRecords:
    """A record with an id counts once, as it did when it was learned."""

    def __init__(self, request: Request, selection: Selection, learner: Learner) -> None:
        self.unread: list[bytes] = []  # refused now, and so when they were to be learned
        self._schema, self._strict = learner.schema, request.strict
        self._batches: list[tuple[Table, TypedRows]] = []
        self._with_id: dict[tuple[int, int], Given] = {}
        self._without_id = defaultdict[tuple[Any, ...], list[Given]](list)
        self._labels: dict[int, Any] = {}  # by key, of the records that have no features
        self._anonymous: list[Given] = []
        self._found: set[tuple[int, int]] = set()
        for table in request.tables or ():
            self._read(table, request, selection, learner)
        self._keys = np.array([key for key, _ in self._with_id], np.int64)
        self._contents = np.array([content for content, *_ in self._without_id], np.int64)

    def marks(self, events: Events, labels: list[str | None], passes: Array) -> Array:
        """Which of the events are among the records. Those records are then not `left`."""
        states, marks = events.states, np.zeros(len(events.states), np.bool_)
        contents = contents_of(events.rows(slice(None)), salts_of(self._schema))
        for row in np.flatnonzero(np.isin(states["key"], self._keys) & (states["key"] != 0)):
            names = {(int(states["key"][row]), each) for each in (0, int(contents[row]))}
            self._found |= (names := names & self._with_id.keys())
            marks[row] = bool(names)
        alike = (states["key"] == 0) & np.isin(contents, self._contents) & passes
        for row in np.flatnonzero(alike & (states["status"] != FORGOTTEN)):
            label = [*labels, None][states["label"][row]]
            if same := self._without_id.get(self._identity(int(contents[row]), label, states[row])):
                marks[row] = True
                same.pop()
        return marks

    def left(self) -> list[Given]:
        """Those that pass the other selectors, and are not in the store. In order."""
        with_features = {key for key, content in self._with_id if content}
        left = [
            each._replace(label=self._labels.get(each.key, each.label))
            for name, each in self._with_id.items()
            if name not in self._found and (each.content or each.key not in with_features)
        ]
        left += [x for same in self._without_id.values() for x in same if x.label is not None]
        return sorted((each for each in left if each.passes), key=lambda each: each[:2])

    def to_unlearn(self, records: list[Given]) -> Iterator[TypedRows]:
        by_batch = defaultdict[int, list[Given]](list)
        for each in records:
            by_batch[each.batch].append(each)
        for number, own in by_batch.items():
            typed, labels = self._batches[number][1], {each.label: 0 for each in own}
            rows = typed.rows.take(np.array([each.row for each in own]))
            positions = {label: i for i, label in enumerate(labels)}
            rows.steps["label"] = [positions[each.label] for each in own]
            yield typed._replace(rows=rows, labels=list(labels))

    def text_of(self, record: Given) -> bytes:
        table, typed = self._batches[record.batch]
        return table.original(int(typed.accepted[record.row]))

    def texts(self) -> Iterator[bytes]:
        """Of those without an id that pass the other selectors."""
        return map(self.text_of, self._anonymous)

    def _read(self, table: Table, request: Request, selection: Selection, learner: Learner) -> None:
        roles = self._schema.settings.roles
        keys = keys_of(table.values(roles["id"]) if "id" in roles else [None] * table.size)
        seconds = np.full(table.size, np.nan)
        if request.has_span and "time" in roles:
            seconds[:] = list(times(table.values(roles["time"])))
        for typed in Encoder(table, learner.final_schema, True).batches():
            for row, error in typed.rejected:
                if self._strict:
                    raise NotForgottenError(f"Record {row + 1} was refused: {error}.")
                self.unread.append(table.original(row))
            steps, own = typed.rows.steps, keys[typed.accepted]
            timed = typed.rows._replace(steps=steps.copy())
            timed.steps["time"] = seconds[typed.accepted]
            passes = selection.marks(timed, own, steps["label"], typed.labels)
            contents = contents_of(typed.rows, salts_of(typed.schema))
            columns = (each.tolist() for each in (own, contents, steps["label"], passes))
            for row, (key, content, label, passed) in enumerate(zip(*columns, strict=True)):
                label = None if label == NONE else typed.labels[label]  # noqa: PLW2901
                self._add(Given(len(self._batches), row, key, content, label, passed), steps[row])
            self._batches.append((table, typed))

    def _add(self, record: Given, step: Any) -> None:
        if not record.key:
            self._without_id[self._identity(record.content, record.label, step)].append(record)
            self._anonymous += [record] * record.passes
            return
        first = self._with_id.setdefault(name := (record.key, record.content), record)
        if record.label is not None:  # the last label wins
            self._with_id[name] = first._replace(label=record.label)
            self._labels.pop(record.key, None)
            self._labels |= {} if record.content else {record.key: record.label}

    def _identity(self, content: int, label: Any, step: Any) -> tuple[Any, ...]:
        """All that tells a record without an id from another."""
        time = repr(float(step["time"])) if self._schema.settings.timed else None
        return content, label and self._schema.labels.key(label), time, float(step["weight"])
