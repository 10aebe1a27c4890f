"""Changing the settings of an existing model. Those that shape the statistics cannot change."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from stream_nb.errors import SettingsError
from stream_nb.learner.learner import Learner
from stream_nb.records.sample import Sample
from stream_nb.records.schema import Schema
from stream_nb.settings import Field, Settings, may_have_role


def change_settings(
    learner: Learner,
    changes: Mapping[str, Any],
    reset: Collection[str] = (),
    *,
    learning: bool = True,
) -> None:
    """Lay `changes` over the model's settings. The fields in `reset` are forgotten first.

    A model that is not `learning` may name its answers by an id that is also a feature.
    """
    old = learner.schema
    forgotten = [_known_name(old, name) for name in reset]
    kept = {name: field for name, field in old.fields.items() if name not in forgotten}
    declared = {name: field for name, field in old.settings.fields.items() if name in kept}
    fields = changes.get("fields", {})
    spelled = dict(
        zip(old.names.match([str(n).strip() for n in fields]), fields.values(), strict=True)
    )
    roles = {
        role: old.names.match([changes[role].strip()])[0]
        for role in ("label", "time", "weight", "id")
        if isinstance(changes.get(role), str)
    }
    base = msgspec.structs.replace(old.settings, fields=declared)
    settings = base.changed({**changes, **roles, "fields": spelled})
    settings = _keeping_details(settings, declared, spelled)
    _check_fixed_settings(old.settings, settings)
    _check_fields(kept, settings, learning)
    reasons = {name: reason for name, reason in old.reasons.items() if name in kept}
    # A time field that has not been read so far needs a look at a sample too.
    new_time = settings.timed and (not old.settings.timed or settings.time != old.settings.time)
    settled = old.settled and not forgotten and not (learning and new_time)
    sample = old.sample.without([*forgotten, *settings.fields, *settings.roles.values()])
    if not learning:
        sample = Sample(records=sample.records)
    elif forgotten or (sample.records and settings.fields.keys() != old.settings.fields.keys()):
        sample = dataclasses.replace(sample, is_complete=False)
    schema = Schema(settings, kept, reasons).with_sample(sample, settled)
    learner.check_growth(schema)  # these two refuse before anything has changed
    learner.classes.decisions(settings)
    if forgotten:  # apart, since a field may come again with the kind that it had
        learner.configure(Schema(base, kept, reasons, sample))
    learner.configure(schema)


def _keeping_details(
    settings: Settings, declared: Mapping[str, Field], given: Mapping[str, Any]
) -> Settings:
    """A field that is only named with the kind it has keeps its other settings."""
    same = {name: field for name, field in declared.items() if given.get(name) == field.kind}
    return msgspec.structs.replace(settings, fields=settings.fields | same)


def _known_name(schema: Schema, name: str) -> str:
    (match,) = schema.names.match([name.strip()])
    if match not in schema.fields:
        known = ", ".join(schema.fields)
        raise SettingsError(f"There is no field {name!r} to reset. The model has: {known}.")
    return match


def _check_fixed_settings(old: Settings, new: Settings) -> None:
    fixed = {
        "half_life": old.fading != new.fading,
        "adaptive": old.adaptive and not new.adaptive,
        "case_sensitive": old.case_sensitive != new.case_sensitive,
        "weight": old.weight != new.weight,
        "label": old.label is not None and old.label != new.label,
        "time": old.fading.seconds and old.time != new.time,
    }
    for name, differs in fixed.items():
        if differs:
            raise SettingsError(
                f"The model was learned with {name} = {getattr(old, name)!r}, which cannot change "
                f"to {getattr(new, name)!r}. Leave the setting out, or start a new model directory."
            )


def _check_fields(existing: Mapping[str, Field], settings: Settings, learning: bool) -> None:
    wanted = {
        name: str(field)
        for name, field in settings.fields.items()
        if existing.get(name, field).fixed != field.fixed
    }
    for role, name in settings.roles.items():
        if (
            (learning or role != "id")
            and name in existing
            and not may_have_role(existing[name], role)
        ):
            wanted[name] = f"the {role}"
    for name, field in existing.items():
        if name in wanted:
            raise SettingsError(
                f"The model has {name!r} as {field}, so it cannot be {wanted[name]}. "
                f"Leave that out, or start the field afresh with --reset-field {name!r}."
            )
