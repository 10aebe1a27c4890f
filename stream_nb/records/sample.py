"""The first values of each inferred field, from which its kind is chosen.

A field is provisional until it has had `SAMPLE` values, and so is the shape of a list or an object.
Its kind depends only on those values, never on how they were cut into batches.
"""

import math
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from operator import length_hint
from typing import Any

import numpy as np

from stream_nb.errors import RecordError
from stream_nb.records import values
from stream_nb.records.inference import SAMPLE, Decision, infer, is_bag
from stream_nb.records.limits import MAX_FIELDS, TOO_WIDE
from stream_nb.records.names import SINGLE_TYPES, Names, lies_in
from stream_nb.records.values import Localised, Numeral
from stream_nb.settings import Field

Record = Mapping[Any, Any]

WHOLE_RECORDS = 2 * SAMPLE  # a model's first records, which are kept with all their features
MAX_BYTES = 64 << 20  # of values. Past it, the fields that hold the most are decided early
DECLARED_IN_INPUT = "declared in the input"

_VALUE_BYTES = 16


@dataclass(frozen=True)
class Sample:
    """The values so far of all that is provisional. It never changes: a `Sampler` makes the next.

    While it `is_complete`, every record of the model is kept whole, so a change of kind can be
    followed by learning all of them again.
    """

    fields: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    containers: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)  # lists and objects
    is_complete: bool = False
    records: int = 0  # how many have been sampled. Each is known by its number, from 1 on
    size: int = 0  # bytes, or more
    latest: Mapping[int, Record] = field(default_factory=dict)  # what to keep of the last ones
    events: Mapping[str, int] = field(default_factory=dict)  # numbers, by a hash of id and values

    @property
    def is_open(self) -> bool:
        return bool(self.fields or self.containers or self.is_complete)

    def needs_less_than(self, old: "Sample") -> bool:
        """Whether something that was provisional is no longer."""
        return (old.is_complete and not self.is_complete) or not (
            old.fields.keys() <= self.fields.keys()
            and old.containers.keys() <= self.containers.keys()
        )

    def without(self, names: Collection[str]) -> "Sample":
        """With these fields final, and so the shape of whatever they lie in."""
        names = set(names)
        fields = {name: seen for name, seen in self.fields.items() if name not in names}
        final = Names(names)
        containers = {n: seen for n, seen in self.containers.items() if not final.has_inside(n)}
        return replace(self, fields=fields, containers=containers)

    def with_events_of(self, numbers: Collection[int]) -> "Sample":
        """Knowing the repeats of only these records."""
        return replace(self, events={key: n for key, n in self.events.items() if n in numbers})

    def kept(self, record: Record, names: Names, features: Collection[str]) -> dict[str, Any]:
        """A copy of the part of a record that a change of kind may need, as plain data."""
        containers: dict[str, Any] = {}
        flat = names.flatten(record, containers)
        inside: tuple[str, ...] = ()
        kept = {}
        for name, value in containers.items():
            if name in self.containers and not name.startswith(inside):
                kept[name], inside = _plain(value), (*inside, f"{name}.")
        for name, value in flat.items():
            wanted = name in self.fields or (self.is_complete and name in features)
            if wanted and value is not None and not name.startswith(inside):
                kept[name] = _plain(value)
        return kept

    def state(self) -> dict[str, Any]:
        """All but the values, which are in the records that the learner keeps."""
        names = {"fields": list(self.fields), "containers": list(self.containers)}
        counts = {"is_complete": self.is_complete, "records": self.records, "size": self.size}
        return names | counts | ({"events": dict(self.events)} if self.events else {})

    @classmethod
    def from_state(cls, state: dict[str, Any], kept: Iterable[Record], names: Names) -> "Sample":
        fields, containers = ({n: list[Any]() for n in state[k]} for k in ("fields", "containers"))
        for record in kept:
            shapes: dict[str, Any] = {}
            for seen, found in ((fields, names.flatten(record, shapes)), (containers, shapes)):
                for name in found.keys() & seen.keys():
                    seen[name] += [] if is_missing(found[name]) else [found[name]]
        counts = state["is_complete"], state["records"], state["size"]
        return cls(
            _extended({}, fields), _extended({}, containers), *counts, {}, state.get("events", {})
        )


class Sampler:
    """Adds records to a sample, and then decides the kinds. `known` has the names with a meaning.

    `declared` has the kinds that the source itself states, which beat inference. `event_of` tells
    which event a flat record is, if it has an id. A repeat gets the same number, and adds nothing.
    """

    def __init__(
        self,
        sample: Sample,
        names: Names,
        known: Collection[str],
        declared: Mapping[str, Field],
        event_of: Callable[[Record], str | None],
    ) -> None:
        self._event_of, self._events, self._count = event_of, dict(sample.events), sample.records
        self.names, self._before, self._known, self._declared = names, sample, known, declared
        self._fields = {name: list(seen) for name, seen in sample.fields.items()}
        self._containers = {name: list(seen) for name, seen in sample.containers.items()}
        self._is_complete, self._size = sample.is_complete, sample.size
        self._records: dict[int, Record] = {}
        self._fixed_shapes: set[str] = set()
        self._new: set[str] = set()
        # By field, in the order first seen. None for a field that a bag has replaced.
        self.decisions: dict[str, Decision | None] = {}
        self.order = dict.fromkeys(sample.fields)

    @property
    def is_open(self) -> bool:
        return bool(self._fields or self._containers or self._is_complete)

    def add(self, record: Record) -> int:
        """Returns the record's number. If it is refused, nothing changes."""
        containers: dict[str, Any] = {}
        flat = self.names.flatten(record, containers)
        if (event := self._event_of(flat)) and (number := self._events.get(event)):
            self._records.setdefault(number, record)
            return number
        shapes = {n: v for n, v in containers.items() if self._has_open_shape(n) and len(v)}
        for name, value in shapes.items():
            seen = [*self._containers.get(name, ()), value]
            if is_bag(seen if _reviewed(len(seen)) == len(seen) else [seen[0], value]):
                self._make_bag(name)
                return self.add(record)
        self._add_values(flat)
        for name, value in shapes.items():
            self._containers.setdefault(name, []).append(value)
            if len(self._containers[name]) == SAMPLE:
                self._fix_shape(name)
        number = self._count = self._count + 1
        self._records[number] = record
        if event:
            self._events[event] = number
        if self._size > MAX_BYTES:
            self._shrink()
        self._is_complete &= number < WHOLE_RECORDS and bool(self._fields or self._containers)
        return number

    def finish(self, features: Collection[str]) -> Sample:
        """The new sample. It completes `decisions`. `features` are the fields modelled so far."""
        before = self._before
        for name, seen in self._fields.items():
            if (count := _reviewed(len(seen))) != _reviewed(len(before.fields.get(name, ()))):
                self._decide(name, seen[:count])
        sample = Sample(
            _extended(before.fields, self._fields),
            _extended(before.containers, self._containers),
            self._is_complete,
            self._count,
            self._size if self.is_open else 0,
        )
        if not sample.is_open:
            return sample
        features = {*features, *self.decisions} if sample.is_complete else ()
        kept = {n: sample.kept(record, self.names, features) for n, record in self._records.items()}
        latest = {n: x for n, x in kept.items() if x or sample.is_complete}
        return replace(sample, latest=latest, events=self._events)

    def follow_bags(self, names: Names) -> None:
        """Make a bag of each provisional list or object that is one under other names."""
        for name, seen in list(self._containers.items()):
            if name in self._containers and any(names.is_bag(name, each) for each in seen[:1]):
                self._make_bag(name)

    def _has_open_shape(self, name: str) -> bool:
        return name in self._containers or not (
            name in self._fixed_shapes or self.names.has_inside(name)
        )

    def _add_values(self, flat: Record) -> None:
        fields, full, held = self._fields, [], []
        if any(self._is_new(name, flat[name]) for name in flat.keys() - fields.keys()):
            self._add_names([name for name in flat if self._is_new(name, flat[name])])
        for name, value in flat.items():
            if (seen := fields.get(name)) is not None and not is_missing(value):
                seen.append(value)
                held.append(value)
                if len(seen) == SAMPLE:
                    full.append(name)
            elif self._is_complete:
                held.append(value)
        self._size += _bytes(held) - _VALUE_BYTES
        for name in full:
            self._decide(name, fields.pop(name))

    def _is_new(self, name: str, value: Any) -> bool:
        seen = name in self._known or name in self._fields or self.decisions.get(name)
        return not seen and (name in self._declared or not is_missing(value))

    def _add_names(self, new: list[str]) -> None:
        if not new:
            return
        if len(self._known) + len(self._new) + len(new) > MAX_FIELDS:
            raise RecordError(f"the model would have {TOO_WIDE}")
        for name in new:
            values.spelling(name)  # refuses a lone surrogate, which no snapshot could hold
        if not self._new:
            self.names = self.names.copy()
        self.names.add(new)
        self._new.update(new)
        for name in new:
            self.order[name] = None
            if name in self._declared:
                self.decisions[name] = Decision(self._declared[name].kind, DECLARED_IN_INPUT)
            else:
                self._fields[name] = []

    def _decide(self, name: str, seen: list[Any]) -> None:
        if decision := infer(seen):
            self.decisions[name] = decision

    def _make_bag(self, outer: str) -> None:
        """Replace the fields inside a list or an object by those of a bag, with their values."""
        earlier = self._containers.get(outer, [])
        replaced = [name for name in self._fields if name.startswith(f"{outer}.")]
        for name in replaced:
            del self._fields[name]
            self.decisions[name] = None
        self._new.difference_update(replaced)
        self._containers = {n: v for n, v in self._containers.items() if not lies_in(n, outer)}
        self.names = self.names.with_bag(outer, replaced)
        for value in earlier:
            self._add_values(self.names.flatten({outer: value}))

    def _fix_shape(self, name: str) -> None:
        del self._containers[name]
        self._fixed_shapes.add(name)

    def _shrink(self) -> None:
        """Decide the largest fields from the values that they have, until half the room is free."""
        sizes = {name: _bytes(seen) for name, seen in self._fields.items()}
        self._is_complete, self._size = False, sum(sizes.values())
        for name in sorted(sizes, key=lambda name: -sizes[name]):
            if self._size > MAX_BYTES // 2:
                self._size -= sizes[name]
                self._decide(name, self._fields.pop(name))
                for outer in [outer for outer in self._containers if lies_in(name, outer)]:
                    self._fix_shape(outer)


def is_missing(value: Any) -> bool:
    """Whether a value says nothing under any kind."""
    if type(value) is str:
        return value.strip() in values.MISSING
    if type(value) is float:
        return math.isnan(value)
    try:
        return type(value) not in (Numeral, int) and values.spelling(value) is None
    except RecordError:
        return False


def _reviewed(count: int) -> int:
    """How many of so many values the kind is chosen from. Choosing anew at each would be slow."""
    return count - count % (1 if count <= 30 else 10 if count <= 100 else 50)


def _extended(
    before: Mapping[str, tuple[Any, ...]], now: Mapping[str, list[Any]]
) -> dict[str, tuple[Any, ...]]:
    """With copies of the values that are new, since a caller may change its own."""
    return {
        name: (old := before.get(name, ())) + tuple(map(_plain, seen[len(old) :]))
        for name, seen in now.items()
    }


def _plain(value: Any) -> Any:
    """A copy that every kind reads as it reads the value, in types that a snapshot can hold."""
    if type(value) in (float, bool, Numeral) or (type(value) is str and value.isascii()):
        return value
    if type(value) is int and value.bit_length() < 64:
        return value
    if isinstance(value, Mapping):
        return {_plain(str(key)) or "": _plain(item) for key, item in value.items()}
    if values.is_sequence(value):
        return list(map(_plain, value))
    try:
        text = values.spelling(value)
    except RecordError:  # it fits no kind
        return None
    if text is None or type(value) is str or isinstance(value, Localised):
        return text and value
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral | np.floating | float) and text[-1].isdigit():
        return Numeral(text)
    try:
        number = Localised(text)
        number.plain = repr(values.to_number(value))
    except RecordError:
        return text
    return f"PT{float(number.plain):f}S" if values.is_duration(value) else number


def _bytes(value: Any) -> int:
    if isinstance(value, str | bytes):
        return _VALUE_BYTES + len(value)
    if values.is_sequence(value) or isinstance(value, Mapping):
        if {*map(type, value)} <= SINGLE_TYPES:
            return _VALUE_BYTES * (1 + len(value)) + sum(map(length_hint, value))
        return _VALUE_BYTES + sum(map(_bytes, value))
    return _VALUE_BYTES
