"""The stage that notices settings which do not match the field names in the input."""

import contextlib
import difflib
import logging
import re
from collections.abc import Collection
from typing import Any

from stream_nb.connectors.source import Origin, SourceBatch, SourceEvent, SourceStream
from stream_nb.errors import RecordError, SettingsError
from stream_nb.formats.format import ReadOptions
from stream_nb.records.inference import SAMPLE
from stream_nb.records.names import lies_in
from stream_nb.records.schema import Schema
from stream_nb.records.table import Table

log = logging.getLogger(__name__)

_LISTED = 30
_NUMERIC = ("numeric", "binned")
_IN_A_LIST = re.compile(r"(.+?)\.0\.")


class SchemaCheck:
    """Compares the names in each origin's first records with those that the settings expect.

    A table's header settles the question. In JSON a key may still come, so there it is a warning.
    """

    def __init__(
        self,
        schema: Schema,
        keep: Collection[str],
        learning: bool,
        needs_label: bool,
        labels_may_follow: bool = False,
    ) -> None:
        self._schema, self._learning = schema, learning
        roles = schema.settings.roles
        self._label = roles.get("label") if needs_label else None
        named = [roles["id"]] if "id" in roles else []
        if learning:
            named += [
                *schema.settings.fields,
                *(roles[r] for r in ("time", "weight") if r in roles),
            ]
        self._named = list(dict.fromkeys([*named, *keep]))
        # A query may leave out its id, as it may any feature.
        self._optional = set() if learning else set(named).difference(keep)
        # A new model keeps these for life, so a slip would spoil it.
        lasting = ("weight", "time") if schema.settings.fading.seconds else ("weight",)
        self._lasting = [roles[r] for r in lasting if r in roles and not schema.settled]
        self._labels_may_follow = labels_may_follow  # in a later run
        self._missing_label: SettingsError | None = None

    def __call__(self, source: SourceStream) -> SourceStream:
        origin: Origin | None = None
        found: dict[str, None] = {}
        left, hinted = 0, False
        for item in source:
            if isinstance(item, SourceBatch) and item.origin is not origin:
                origin, table, found, left = item.origin, item.table, {}, SAMPLE
                left *= not origin.interactive
            if origin and left > 0 and item is not SourceEvent.IDLE:
                if isinstance(item, SourceBatch):
                    found |= dict.fromkeys(self._names_in(item.table, left))
                    left -= item.table.size
                if item is SourceEvent.END or table.has_fixed_names:
                    left = 0
                if left <= 0 and found:
                    self._check(origin.name, list(found), table)
            elif left > 0 and not hinted:  # on a slow stream the check may be hours away
                hinted = True
                self._hint(list(found))
            yield item

    def finish(self, labelled: int) -> None:
        """At the end of the input, with the number of records that had a label."""
        if self._missing_label and not (labelled or self._labels_may_follow):
            raise self._missing_label

    def _names_in(self, table: Table, limit: int) -> list[str]:
        names = self._schema.names
        if table.has_fixed_names:
            return names.match(table.names)
        found: dict[str, Any] = {}
        roles, features = {*self._schema.settings.roles.values()}, self._schema.features
        wanted = {*roles, *features, *self._named}
        for record in table.records(limit):
            with contextlib.suppress(RecordError):
                found |= names.flatten(record)
            if found.keys() >= wanted and found.keys() > roles:  # no more could change the verdict
                break
        return list(found)

    def _hint(self, found: list[str]) -> None:
        label = self._label
        if label is not None and label not in found and (closest := _closest(label, found)):
            log.warning("No record has had the label %r so far.%s", label, closest)

    def _check(self, source: str, found: list[str], table: Table) -> None:
        certain, label = table.has_fixed_names, self._label
        where = f"in {source}" if certain else f"in the first records of {source}"
        cure = f"The fields are: {_listed(found)}. {table.naming or _unwrapping(found)}".rstrip()
        if label is not None and label not in found:
            closest, may_follow = _closest(label, found), self._schema.settings.id is not None
            later = " If labels come later, add --labels or --label-wait." * may_follow
            self._missing_label = SettingsError(
                f"There is no label {label!r} {where}.{closest} {cure}{later}"
            )
            if certain or closest:
                raise self._missing_label
            fate = "wait for their labels" if may_follow else "are not learned"
            log.warning("No record has the label %r %s. They %s.", label, where, fate)
        roles = self._schema.settings.roles
        if self._learning and {roles.get("id"), roles.get("label")} <= {*found} <= {
            *roles.values()
        }:
            return  # late labels, which have no features
        if self._schema.settled:
            self._check_features(where, set(found), certain, cure)
        for name in [n for n in self._named if not any(lies_in(other, n) for other in found)]:
            closest = _closest(name, found)
            if name in self._optional and not (certain or closest):
                continue
            message = f"There is no field {name!r} {where}.{closest}"
            if certain and name in self._lasting:
                raise SettingsError(f"{message} {cure}")
            log.warning("%s", message)
            self._named.remove(name)
        self._lasting = []

    def _check_features(self, where: str, found: set[str], certain: bool, cure: str) -> None:
        features = [name for names in self._schema.groups for name in names]
        absent = [name for name in features if name not in found]
        if absent and absent == features:
            message = f"The model knows none of the fields {where}. It has {_listed(features)}."
            if certain and not self._learning:
                raise SettingsError(f"{message} {cure}")
            log.warning("%s %s", message, cure)
        elif certain and (absent := [name for name in absent if name not in self._named]):
            shifted = " Columns without a header must be where they were when it learned."
            note = shifted if absent[0].isdecimal() else ""
            log.warning("The model has fields that are not %s: %s.%s", where, _listed(absent), note)


def expecting(options: ReadOptions, schema: Schema) -> ReadOptions:
    """The options, with the names by which a reader can tell a header or a list of records."""
    names = [*schema.fields, *schema.settings.roles.values()]
    expected = frozenset(name.casefold() for name in names)
    settings = schema.settings
    non_numeric = {name for name, field in settings.fields.items() if field.kind not in _NUMERIC}
    non_numeric |= {settings.roles[role] for role in ("label", "id") if role in settings.roles}
    return options._replace(
        label=settings.label, expected=expected, non_numeric=frozenset(non_numeric)
    )


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:_LISTED])) + (", …" if len(names) > _LISTED else "")


def _unwrapping(found: list[str]) -> str:
    """An API's answer often holds the records in a list, and so reads as one wide record."""
    inside = next(filter(None, map(_IN_A_LIST.match, found)), None)
    return (
        f"If the records are the list {inside[1]!r}, take it out first, as with jq."
        if inside
        else ""
    )


def _closest(name: str, found: list[str]) -> str:
    by_fold = {other.casefold(): other for other in found}
    nested = [other for other in by_fold if other.endswith(f".{name.casefold()}")]
    close = nested or difflib.get_close_matches(name.casefold(), by_fold, n=1, cutoff=0.7)
    return f" Did you mean {by_fold[close[0]]!r}?" if close else ""
