"""A model's fields and their kinds, and typing by row: the definition of what a record means."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from stream_nb.errors import RecordError
from stream_nb.model.model import names_by_group
from stream_nb.records import values
from stream_nb.records.inference import Decision, check_times, infer
from stream_nb.records.limits import MAX_FIELDS, TOO_WIDE
from stream_nb.records.names import Names
from stream_nb.records.rules import UNREAD, LabelRules, Rule, rules_for
from stream_nb.settings import Field, Settings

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


class Schema:
    """The settings, and the name and kind of each field. It types one record at a time.

    It never changes: a new field makes a new schema, so a refused record leaves no trace.
    """

    def __init__(
        self,
        settings: Settings,
        fields: Mapping[str, Field] | None = None,
        reasons: Mapping[str, str] | None = None,
        settled: bool = False,
    ) -> None:
        self.settings = settings
        self.fields = {**(fields or {}), **settings.fields}
        self.reasons = {k: v for k, v in (reasons or {}).items() if k not in settings.fields}
        self.settled = settled  # whether a sample has been seen; later fields have only one value
        self.groups = names_by_group(self.fields)
        self.labels = LabelRules(settings)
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

    def settle(self, sample: Iterable[Record], declared: Mapping[str, Field] = {}) -> "Schema":
        """Decide the kinds of the undeclared fields. A file's own declarations beat inference."""
        names, seen = self._names(), defaultdict(list)
        for record in sample:
            try:
                flat = names.flatten(_as_mapping(record))
                values.spelling("".join(flat))  # refuses a lone surrogate, as `_extended` will
            except RecordError:
                continue
            names.add(flat)
            for name, value in flat.items():
                seen[name].append(value)
        self._check_times(seen)
        unknown = [name for name in seen if not self.knows(name)]
        decisions = {
            name: Decision(declared[name].kind, "declared in the input")
            if name in declared
            else infer(seen[name])
            for name in unknown[: MAX_FIELDS - len(self.fields)]
        }
        return self._extended(decisions)

    def check_first(self, record: Record) -> None:
        """What `settle` checks of a sample, for a model that gets one record at a time."""
        if self.settings.timed:
            self._check_times({name: [v] for name, v in self.names.flatten(dict(record)).items()})

    def knows(self, name: str) -> bool:
        return name in self._slots

    def rule_of(self, name: str) -> Rule:
        """The rule of a field's kind."""
        return self.rules[self.fields[name].kind]

    def read(self, record: Record) -> Typed:
        """Type a record that is only to be scored. Its label, weight and time are not looked at."""
        (numbers, binned, cells, _), _ = self._features(record)
        return Typed(numbers, binned, cells)

    def read_to_learn(
        self, record: Record, label: Any = ..., weight: float = 1.0
    ) -> tuple[Typed, "Schema"]:
        """Type a record, and return with it the schema that has any fields it is the first with.

        The label is the record's own unless one is given. `weight` multiplies the record's own.
        """
        (numbers, binned, cells, _), flat = self._features(record)
        accepted = self.rules["label"].by_row(flat.get(self._label_name) if label is ... else label)
        if accepted is None and self.settings.id is None:  # with an id, the label may follow
            return Typed(numbers, binned, cells), self
        total, when = weight, math.nan
        if (name := self.step_roles.get("weight")) is not None:
            total = values.to_weight(weight * self._read_role("weight", flat.get(name)))
        if (name := self.step_roles.get("time")) is not None:
            when = self._read_role("time", flat.get(name))
        if total and flat is not record:
            decisions = {name: infer([flat[name]]) for name in flat if name not in self._slots}
            if any(decisions.values()):
                return self._extended(decisions).read_to_learn(record, label, weight)
        return Typed(numbers, binned, cells, accepted, total, when), self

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

    def _check_times(self, sample: Mapping[str, list[Any]]) -> None:
        if self.settings.timed:
            name = self.settings.roles["time"]
            check_times(name, sample.get(name, ()))

    def _features(self, record: Record) -> tuple[list[list[Any]], Record]:
        """The typed values by group, and the flat record: itself, if all its keys are known."""
        if type(record) is not dict:
            record = _as_mapping(record)
        if record.keys() <= self._slots.keys():
            try:
                return self._convert(record.items()), record
            except RecordError as error:  # it may have an object where there was a single value
                if isinstance(record.get(error.field), str):
                    raise
        flat = self.names.flatten(record)
        return self._convert(item for item in flat.items() if item[0] in self._slots), flat

    def _convert(self, items: Iterable[tuple[str, Any]]) -> list[list[Any]]:
        numbers, binned, counted = self.groups
        row: list[list[Any]] = [
            [math.nan] * len(numbers),
            [math.nan] * len(binned),
            [b""] * len(counted),
            [None],
        ]
        slots = self._slots
        try:
            for name, value in items:
                group, index, convert = slots[name]
                row[group][index] = convert(value)
        except RecordError as error:
            raise _in_field(name, error) from None
        return row

    def _read_role(self, role: str, value: Any) -> float:
        try:
            return float(self.rules[role].by_row(value))
        except RecordError as error:
            raise _in_field(self.step_roles[role], error) from None

    def _names(self) -> Names:
        roles = self.settings.roles.values()
        whole = [
            name
            for name, field in self.fields.items()
            if name not in self.reasons or field.kind not in ("numeric", "categorical")
        ]
        return Names([*self.fields, *roles], [*whole, *roles])

    def _plan(self) -> dict[str, tuple[int, int, Callable[[Any], Any]]]:
        """For each known name: the group and index that its value goes to, and its converter."""
        known = [*self.fields, *self.settings.roles.values()]
        return dict.fromkeys(known, (_UNUSED, 0, UNREAD.by_row)) | {
            name: (group, index, self.rule_of(name).by_row)
            for group, names in enumerate(self.groups)
            for index, name in enumerate(names)
        }

    def _extended(self, decisions: Mapping[str, Decision | None]) -> "Schema":
        made = {name: decision for name, decision in decisions.items() if decision}
        if len(self.fields) + len(made) > MAX_FIELDS:
            raise RecordError(f"the model would have {TOO_WIDE}")
        for name in made:
            if not name.isascii() and not name.isprintable():
                values.spelling(name)  # refuses a lone surrogate, which no snapshot could hold
        fields = self.fields | {name: Field(decision.kind) for name, decision in made.items()}
        reasons = self.reasons | {name: decision.reason for name, decision in made.items()}
        return Schema(self.settings, fields, reasons, settled=True)


def _as_mapping(record: Any) -> Record:
    if isinstance(record, Mapping):
        return record
    if not hasattr(record, "keys"):
        raise RecordError(f"a record is a mapping of fields, not {values.shown(record)}")
    return dict(record)  # a row of pandas or of sqlite3


def _in_field(name: str, error: RecordError) -> RecordError:
    return RecordError(f"field {name!r}: {error}", name)
