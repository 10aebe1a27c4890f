"""A model's fields and their kinds, and typing by row: the definition of what a record means."""

import contextlib
import copy
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import xxhash

from stream_nb.errors import RecordError
from stream_nb.model.model import names_by_group
from stream_nb.records import values
from stream_nb.records.inference import check_times
from stream_nb.records.names import Names, parts_of
from stream_nb.records.rules import UNREAD, LabelRules, Rule, rules_for
from stream_nb.records.sample import DECLARED_IN_INPUT, Sample, Sampler, is_missing
from stream_nb.settings import TEXT_KINDS, Field, Settings

Record = Mapping[Any, Any]

_UNUSED = 3  # after the groups of features: where the values of other known names go


class Typed(NamedTuple):
    """A record that fits, with its values in the order of the model's fields."""

    numbers: list[float]
    binned: list[float]
    cells: list[bytes]
    label: Any = None
    weight: float = 1.0
    time: float = math.nan
    sample: int = 0  # its number in the schema's sample, if it is there
    misfits: Sequence[RecordError] = ()  # of the values that did not fit an inferred kind


class Schema:
    """The settings, and the name and kind of each field. It types one record at a time.

    It never changes: a new field, or another value of a provisional one, makes a new schema. So a
    refused record leaves no trace.
    """

    def __init__(
        self,
        settings: Settings,
        fields: Mapping[str, Field] | None = None,
        reasons: Mapping[str, str] | None = None,
        sample: Sample | None = None,
    ) -> None:
        self.settings = settings
        self.fields = {**(fields or {}), **settings.fields}
        self.reasons = {k: v for k, v in (reasons or {}).items() if k not in settings.fields}
        self.settled = sample is not None  # whether the first records have been checked
        self.sample = sample or Sample(is_complete=True)
        self.groups = names_by_group(self.fields)
        self.labels = LabelRules(settings)
        self._bags = [name for name in self.reasons if self.fields[name].kind == "text"]
        self.names = self._names()
        self.rules = rules_for(settings, self.labels)
        # The roles that are read into a row's step, which has a place named after each.
        self.step_roles = {
            role: name
            for role, name in settings.roles.items()
            if role != "label" and self.rules[role] is not UNREAD
        }
        self._label_name = settings.roles.get("label")
        self._slots = self._plan()
        self._inferred = {name for name, why in self.reasons.items() if why != DECLARED_IN_INPUT}

    def check_times(self, records: Iterable[Record]) -> None:
        """Refuse a time field whose first values are dates written as numbers."""
        if self.settings.timed:
            name, times = self.settings.roles["time"], []
            for record in records:
                with contextlib.suppress(RecordError):
                    times.append(self.names.flatten(as_mapping(record)).get(name))
            check_times(name, times)

    def with_sample(self, sample: Sample, settled: bool = True) -> "Schema":
        schema = copy.copy(self)
        schema.sample, schema.settled = sample, settled
        return schema

    def sampler(self, declared: Mapping[str, Field] = {}) -> Sampler:
        return Sampler(self.sample, self.names, self._slots, declared, self._event_of)

    def after(self, sampler: Sampler) -> "Schema":
        """With the sample that a sampler has come to, and the kinds that it shows."""
        sample, fields, reasons = sampler.finish(self.features), dict(self.fields), {}
        for name in sampler.order:
            decision = sampler.decisions.get(name)
            if decision:
                reasons[name] = decision.reason
            if name in sampler.decisions and (name in fields) != bool(decision):
                fields.pop(name, None)
            elif decision and fields[name].kind != decision.kind:
                del fields[name]  # a model adds fields only at the end
            if decision:
                fields.setdefault(name, Field(decision.kind))
        if fields == self.fields:
            schema = self.with_sample(sample)
            schema.reasons = self.reasons | reasons
            return schema
        if self.sample.is_complete:  # all is learned again, so the order can be that of arrival
            fixed = [name for name in fields if name not in sampler.order]
            fields = {name: fields[name] for name in (*fixed, *sampler.order) if name in fields}
        reasons = {name: why for name, why in (self.reasons | reasons).items() if name in fields}
        return Schema(self.settings, fields, reasons, sample)

    @functools.cached_property
    def features(self) -> set[str]:
        return {name for names in self.groups for name in names}

    def carried_from(self, old: "Schema") -> list[list[int]]:
        """In each group, where the fields were in `old` that keep their kind. They come first."""
        carried: list[list[int]] = []
        for before, now in zip(old.groups, self.groups, strict=True):
            carried.append(columns := list[int]())
            for column, name in enumerate(before):
                is_next = now[len(columns) : len(columns) + 1] == [name]
                if is_next and self.fields[name].kind == old.fields[name].kind:
                    columns.append(column)
        return carried

    def revises(self, old: "Schema") -> bool:
        """Whether it reads a value differently that `old` has read, rather than just add fields."""
        if self.fields is old.fields:
            return False
        return any(
            name not in self.fields or self.fields[name].kind != field.kind
            for name, field in old.fields.items()
        ) or (
            sum(map(len, self.carried_from(old))) < len(old.features)
            or any(name in self.fields and name not in old.fields for name in old.sample.fields)
        )

    def knows(self, name: str) -> bool:
        return name in self._slots

    def rule_of(self, name: str) -> Rule:
        """The rule of a field's kind."""
        return self.rules[self.fields[name].kind]

    def read(self, record: Record) -> Typed:
        """Type a record that is only to be scored. Its label, weight and time are not looked at."""
        (numbers, binned, cells, _), _, misfits = self._features(record)
        return Typed(numbers, binned, cells, misfits=misfits)

    def read_to_learn(
        self, record: Record, label: Any = ..., weight: float = 1.0
    ) -> tuple[Typed, "Schema"]:
        """`read_labelled`, with the schema that has sampled the record if there is need to."""
        typed, is_evidence = self.read_labelled(record, label, weight)
        if not is_evidence or typed.label is None:
            return typed, self
        sampler = self.sampler()
        number = sampler.add(as_mapping(record))
        schema = self.after(sampler)
        if schema.fields is not self.fields:
            typed, _ = schema.read_labelled(record, label, weight)
        return typed._replace(sample=number), schema

    def read_labelled(
        self, record: Record, label: Any = ..., weight: float = 1.0
    ) -> tuple[Typed, bool]:
        """Type a record to learn, and tell whether it is evidence for a kind that is not final.

        The label is the record's own unless one is given. `weight` multiplies the record's own.
        """
        (numbers, binned, cells, _), flat, misfits = self._features(record)
        accepted = self.rules["label"].by_row(flat.get(self._label_name) if label is ... else label)
        if accepted is None and self.settings.id is None:  # with an id, the label may follow
            return Typed(numbers, binned, cells, misfits=misfits), False
        total, when = weight, math.nan
        if (name := self.step_roles.get("weight")) is not None:
            total = values.to_weight(weight * self._read_role("weight", flat.get(name)))
        if (name := self.step_roles.get("time")) is not None:
            when = self._read_role("time", flat.get(name))
        typed = Typed(numbers, binned, cells, accepted, total, when, 0, misfits)
        if not total or self.sample.is_complete:
            return typed, bool(total)
        new = () if flat is record else flat.keys() - self._slots.keys()
        provisional = flat.keys() & self.sample.fields.keys() if self.sample.fields else ()
        return typed, bool(new or provisional) and not all(
            is_missing(flat[name]) for name in (*new, *provisional)
        )

    def read_time(self, value: Any) -> float:
        """A value of the time field in seconds, even where the model itself has no use for it."""
        try:
            return values.to_time(value, self.settings.fading.seconds)
        except RecordError as error:
            raise _in_field(self.settings.roles["time"], error) from None

    def cure_for(self, field: str | None) -> str | None:
        """What to do if the refusal of a field's value shows that its kind was inferred wrongly."""
        if field not in self.reasons:
            return None
        return (
            f"{field!r} was inferred to be {self.fields[field].kind}. If that is wrong, declare "
            "its kind (--categorical, --text or --ignore; fields= in Python), and start the field "
            "afresh with --reset-field if the model has learned it."
        )

    def _features(self, record: Record) -> tuple[list[list[Any]], Record, list[RecordError]]:
        """The typed values by group, the flat record (itself, if all is known), and the misfits."""
        if type(record) is not dict:
            record = as_mapping(record)
        misfits: list[RecordError] = []
        if record.keys() <= self._slots.keys() and not (self._bags and self._has_bag(record)):
            try:
                row = self._convert(record.items(), misfits)
                if not misfits:
                    return row, record, misfits
            except RecordError as error:  # it may have an object where there was a single value
                if isinstance(record.get(error.field), str):
                    raise
        flat, misfits = self.names.flatten(record), []
        row = self._convert((item for item in flat.items() if item[0] in self._slots), misfits)
        return row, flat, misfits

    def _has_bag(self, record: Record) -> bool:
        return any(parts_of(record.get(name)) is not None for name in self._bags)

    def _convert(
        self, items: Iterable[tuple[str, Any]], misfits: list[RecordError]
    ) -> list[list[Any]]:
        numbers, binned, counted = self.groups
        row: list[list[Any]] = [
            [math.nan] * len(numbers),
            [math.nan] * len(binned),
            [b""] * len(counted),
            [None],
        ]
        slots = self._slots
        for name, value in items:
            group, index, convert = slots[name]
            try:
                row[group][index] = convert(value)
            except RecordError as error:
                if name not in self._inferred:
                    raise _in_field(name, error) from None
                misfits.append(_in_field(name, error))
        return row

    def _read_role(self, role: str, value: Any) -> float:
        try:
            return float(self.rules[role].by_row(value))
        except RecordError as error:
            raise _in_field(self.step_roles[role], error) from None

    def _event_of(self, flat: Record) -> str | None:
        """A hash of a record's id and of all that may be a feature. None if it has no id."""
        roles = self.settings.roles
        if "id" not in roles or is_missing(key := flat.get(roles["id"])):
            return None
        unused = {*roles.values(), *self.settings.fields} - self.features
        given = sorted((n, str(v)) for n, v in flat.items() if n not in unused and v is not None)
        return xxhash.xxh3_64_hexdigest(ascii((str(key).strip(), given)).encode())

    def _names(self) -> Names:
        roles = self.settings.roles.values()
        whole = [
            name
            for name, field in self.fields.items()
            if name not in self.reasons or field.kind not in ("numeric", "binned", "categorical")
        ]
        texts = [name for name, field in self.fields.items() if field.kind in TEXT_KINDS]
        return Names([*self.fields, *roles], [*whole, *roles], self._bags, texts)

    def _plan(self) -> dict[str, tuple[int, int, Callable[[Any], Any]]]:
        """For each known name: the group and index that its value goes to, and its converter."""
        known = [*self.fields, *self.settings.roles.values()]
        return dict.fromkeys(known, (_UNUSED, 0, UNREAD.by_row)) | {
            name: (group, index, self.rule_of(name).by_row)
            for group, names in enumerate(self.groups)
            for index, name in enumerate(names)
        }


def as_mapping(record: Any) -> Record:
    if isinstance(record, Mapping):
        return record
    if not hasattr(record, "keys"):
        raise RecordError(f"a record is a mapping of fields, not {values.shown(record)}")
    return dict(record)  # a row of pandas or of sqlite3


def _in_field(name: str, error: RecordError) -> RecordError:
    return RecordError(f"field {name!r}: {error}", name)
