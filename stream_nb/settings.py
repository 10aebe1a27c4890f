"""A model's settings: one typed schema for Python arguments, config files and snapshots."""

import re
import sys
from collections.abc import Mapping
from datetime import timedelta
from itertools import pairwise
from typing import Annotated, Any, Literal, get_args

import msgspec

from stream_nb.errors import SettingsError

Kind = Literal[
    "numeric", "categorical", "binned", "text", "bernoulli", "complement", "calendar", "ignored"
]
TEXT_KINDS = ("text", "bernoulli", "complement")

Finite = Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e150)]
_Characters = Annotated[int, msgspec.Meta(ge=1, le=8)]
_Words = Annotated[int, msgspec.Meta(ge=1, le=4)]

_WAIT = "30d"
_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_BYTES = {"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_QUANTITY = re.compile(r"\s*(\d+(?:\.\d+)?(?:e[+-]?\d\d?)?)\s*([a-z]*)\s*")


class Span(msgspec.Struct, frozen=True):
    """A stretch of the stream: a number of records or of seconds. The other is zero."""

    records: float = 0.0
    seconds: float = 0.0

    @classmethod
    def parse(cls, value: float | str, name: str) -> "Span":
        match = _QUANTITY.fullmatch(str(value))
        if not match or not float(match[1]) or match[2] not in ("", *_SECONDS):
            raise SettingsError(
                f"{name} is {value!r}. Give a number of records, such as 1000, "
                "or a duration, such as 10s, 5m, 12h or 7d."
            )
        amount, unit = float(match[1]), match[2]
        return cls(seconds=amount * _SECONDS[unit]) if unit else cls(records=amount)


class Field(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How one field is modelled."""

    kind: Kind
    edges: tuple[Finite, ...] = ()
    alpha: Amount | None = None
    chars: tuple[_Characters, _Characters] | None = None  # the shortest and the longest n-grams
    words: tuple[_Words, _Words] | None = None
    count_missing: bool = False

    def __post_init__(self) -> None:
        if self.edges and self.kind != "binned":
            raise ValueError("only a binned field has edges")
        if any(low >= high for low, high in pairwise(self.edges)):
            raise ValueError("edges must increase")
        if self.alpha is not None and self.kind in ("numeric", "ignored"):
            raise ValueError(f"alpha does not apply to a field that is {self.kind}")
        for name, sizes in (("chars", self.chars), ("words", self.words)):
            if sizes and self.kind not in TEXT_KINDS:
                raise ValueError(f"only a text field has {name}")
            if sizes and sizes[0] > sizes[1]:
                raise ValueError(f"{name} gives the shortest run first, as in {sorted(sizes)}")
        if self.count_missing and self.kind != "categorical":
            raise ValueError("only a categorical field has count_missing")

    @property
    def fixed(self) -> "Field":
        """What shapes the field's statistics, and so cannot change: all but its smoothing."""
        return msgspec.structs.replace(self, alpha=None)

    def __str__(self) -> str:
        """What is `fixed`, for an error message."""
        details = [f"edges {', '.join(f'{edge:g}' for edge in self.edges)}"] * bool(self.edges)
        details += [f"chars = {list(self.chars)}"] if self.chars else []
        details += [f"words = {list(self.words)}"] if self.words else []
        details += ["count_missing"] * self.count_missing
        return f"{self.kind} with {' and '.join(details)}" if details else self.kind


class Settings(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Every setting of a model. docs/settings.md describes them."""

    label: str | None = None
    id: str | None = None
    time: str | None = None
    weight: str | None = None
    fields: dict[str, Field] = {}
    case_sensitive: bool = False
    half_life: float | str | None = None
    adaptive: bool = False
    alpha: Amount = 1.0
    prior_alpha: Amount = 0.0
    priors: dict[str, Amount] | Literal["uniform"] | None = None
    costs: dict[str, dict[str, Finite]] = {}
    min_confidence: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0
    memory: int | str = "1GB"
    label_map: dict[str, str] = {}
    classes: tuple[str, ...] = ()
    label_wait: float | str | None = None
    default_label: str | None = None
    max_waiting: Annotated[int, msgspec.Meta(ge=1)] = 50_000_000
    labels_id: str | None = None
    labels_value: str | None = None

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Settings":
        """Check settings as a user writes them, where a field may be just the name of its kind."""
        plain = _plain(given)
        if isinstance(classes := plain.get("classes"), list):
            plain["classes"] = list(map(_text, classes))
        if isinstance(renamed := plain.get("label_map"), dict):
            plain["label_map"] = {old: _text(new) for old, new in renamed.items()}
        if isinstance(fields := plain.get("fields"), dict):
            plain["fields"] = {name.strip(): _field(name, spec) for name, spec in fields.items()}
        try:
            settings = msgspec.convert(plain, cls)
        except msgspec.ValidationError as error:
            raise SettingsError(f"A setting is wrong: {str(error).replace('$.', '')}.") from None
        settings._check()
        return settings

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """These settings with `changes` laid over them, field by field."""
        current = msgspec.to_builtins(self)
        fields = {**current.get("fields", {}), **changes.get("fields", {})}
        return self.parse({**current, **changes, "fields": fields})

    @property
    def roles(self) -> dict[str, str]:
        """The names of the fields that have a role, by that role."""
        roles = {"label": self.label, "id": self.id, "time": self.time, "weight": self.weight}
        return {role: name.strip() for role, name in roles.items() if name is not None}

    @property
    def fading(self) -> Span:
        return Span() if self.half_life is None else Span.parse(self.half_life, "half_life")

    @property
    def wait(self) -> Span:
        """How long an event is kept, and so can get a label."""
        return Span.parse(_WAIT if self.label_wait is None else self.label_wait, "label_wait")

    @property
    def timed(self) -> bool:
        """Whether the time field is read."""
        return self.time is not None and bool(self.fading.seconds or self.id is not None)

    @property
    def budget(self) -> int:
        """The bytes that the count table may fill."""
        match = _QUANTITY.fullmatch(str(self.memory).lower())
        if not match or match[2] not in _BYTES or float(match[1]) * _BYTES[match[2]] < 1000:
            raise SettingsError(f"memory is {self.memory!r}. Give a size, such as 200MB or 2GB.")
        return int(float(match[1]) * _BYTES[match[2]])

    def alpha_of(self, field: Field) -> float:
        return self.alpha if field.alpha is None else field.alpha

    def _check(self) -> None:
        _ = self.budget, self.wait
        if (self.label_wait or self.labels_id) and self.id is None:
            raise SettingsError("A label finds its event by id. Name that field, with --id.")
        if self.default_label is not None and self.label_wait is None:
            raise SettingsError("Say how long a label may take to come, with --label-wait.")
        if self.fading.seconds and self.time is None:
            raise SettingsError(
                f"A half-life of {self.half_life} needs each record's time. Name the time field "
                "(--time), or give the half-life as a number of records."
            )
        if isinstance(self.priors, dict) and not all(self.priors.values()):
            raise SettingsError("A prior is 0. Give every class a prior above 0.")
        for role, name in self.roles.items():
            if name in self.fields and not may_have_role(self.fields[name], role):
                raise SettingsError(f"{name!r} is the {role} field, so it cannot be a feature too.")
            if role != "label" and name == self.roles.get("label"):
                raise SettingsError(f"{name!r} is the label, so it cannot be the {role} field too.")
        for name, field in self.fields.items():
            if field.kind == "complement" and not self.alpha_of(field):
                raise SettingsError(f"Complement text needs smoothing. Give {name!r} an alpha.")


def may_have_role(field: Field, role: str) -> bool:
    """The label, id, time and weight are no features, except that the time may be a calendar."""
    return field.kind == "ignored" or (field.kind, role) == ("calendar", "time")


def _field(name: str, spec: object) -> dict[str, Any]:
    table: dict[str, Any] = dict(spec) if isinstance(spec, dict) else {"kind": spec}
    if table.get("kind") == "text" and "variant" in table:
        table["kind"] = table.pop("variant")
    if table.get("kind") == "multinomial":
        table["kind"] = "text"
    if table.get("words") == [1, 1] and not table.get("chars"):  # as any text is counted
        del table["words"]
    try:
        msgspec.convert(table, Field)
    except msgspec.ValidationError as error:
        cure = f"The kinds are {', '.join(get_args(Kind)[:-1])} and ignored"
        if table.get("kind") in TEXT_KINDS and table.keys() & {"chars", "words"}:
            cure = "Give a range, such as chars = [2, 4] (at most 8) or words = [1, 2] (at most 4)"
        raise SettingsError(
            f"Field {name!r} is declared wrongly: {str(error).replace('$.', '')}. {cure}."
        ) from None
    return table


def _plain(value: Any) -> Any:
    """As a config file would hold it: Python callers may name classes and fields by any type."""
    if hasattr(value, "tolist"):  # numpy's arrays and scalars
        value = value.tolist()
    if isinstance(value, timedelta):
        return f"{value.total_seconds()}s"
    if isinstance(value, Mapping):
        return {_text(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | range):
        return list(map(_plain, value))
    try:
        return msgspec.to_builtins(value)
    except TypeError:
        raise SettingsError(f"A setting cannot be a {type(value).__name__}.") from None


def _text(name: Any) -> str:
    return str(name).lower() if isinstance(name, bool) else str(name)
