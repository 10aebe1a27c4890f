"""Merging learners: one model from several, as if it had seen all their records."""

import dataclasses
from collections.abc import Mapping

import msgspec
import numpy as np

from stream_nb.adaptive.model import AdaptiveModel
from stream_nb.errors import RecordError, SettingsError
from stream_nb.learner.learner import Learner
from stream_nb.native.arrays import Array
from stream_nb.records.inference import wrong_kind
from stream_nb.records.sample import Sample
from stream_nb.records.schema import Record, Schema
from stream_nb.settings import Settings, may_have_role


def merged(first: Learner, *others: Learner) -> Learner:
    """A new model, with the first one's smoothing and decision settings. No part changes."""
    result = Learner.from_state(first.state_with_labels(copied=True))
    for other in others:
        _check_settings(result.settings, other.settings)
        _add(result, other)
    if isinstance(result.model, AdaptiveModel):
        result.model.merge_scorers(
            (part.model, _class_numbers(result, part)) for part in (first, *others)
        )
    return result


def _class_numbers(result: Learner, part: Learner) -> Array:
    return np.array([result.classes.find(c) for c in part.classes.labels], np.int64)


def _add(result: Learner, other: Learner) -> None:
    """Its final fields are added as statistics, and its provisional ones as the values so far."""
    result.configure(_incomplete(result.schema))
    sampler = result.schema.sampler()
    sampler.follow_bags(other.schema.names)
    result.configure(result.schema.after(sampler))
    theirs = [name for name in other.schema.fields if name not in other.schema.sample.fields]
    names = dict(zip(theirs, result.schema.names.match(theirs), strict=True))
    schema = _joint_schema(result.schema, other.schema, names)
    evidence = other.evidence.trimmed(_incomplete(other.schema))
    other = _without_provisional(other)
    first = schema.sample.records + 1
    if evidence.records:
        sampler = schema.sampler()
        for record in evidence.records.values():
            sampler.add(record)
        schema = schema.after(sampler)
    for records in (result.evidence.records, evidence.records):
        _check_fit(records, schema)
    result.configure(schema, other.classes.labels)
    classes = _class_numbers(result, other)
    ours, scale = result.model.prior.scales(other.model.prior)
    result.model.merge(other.model, classes, names)
    numbers = enumerate(evidence.records, first)
    result.model.kept_samples.update(new for new, old in numbers if old in other.model.kept_samples)
    evidence = evidence.moved(first, classes, scale)
    final = set(names.values())
    added = ([i for i, name in enumerate(group) if name in final] for group in schema.groups)
    result.learn_evidence(evidence, added)
    result.evidence.merge(evidence.trimmed(schema), ours)


def _check_fit(records: Mapping[int, Record], schema: Schema) -> None:
    """Refuse provisional values that the other model's kind would lose."""
    try:
        misfits = [(n, error) for n, x in records.items() for error in schema.read(x).misfits]
        if wrong := wrong_kind(misfits, len(records)):
            raise wrong[1]
    except RecordError as error:
        raise SettingsError(
            f"The models cannot be merged: one's values do not fit another's kinds ({error}). "
            "Declare the kind when you learn the parts."
        ) from None


def _incomplete(schema: Schema) -> Schema:
    sample = dataclasses.replace(schema.sample, is_complete=False)
    return schema.with_sample(sample, schema.settled)


def _without_provisional(learner: Learner) -> Learner:
    schema = learner.schema
    if not schema.sample.fields:
        return learner
    fields = {name: f for name, f in schema.fields.items() if name not in schema.sample.fields}
    reasons = {name: why for name, why in schema.reasons.items() if name in fields}
    learner = Learner.from_state(learner.state_with_labels(copied=True))
    learner.configure(_incomplete(learner.schema))
    learner.configure(Schema(schema.settings, fields, reasons, Sample()))
    return learner


def check_mergeable(settings: Settings) -> None:
    """Refuse the settings under which parts do not add up to the whole."""
    if settings.fading.records:
        raise SettingsError(
            "Models with a half-life in records cannot be merged: a record's age depends on how "
            "the parts' records interleave, and that is not known. Give the half-life as a "
            "duration over a time field."
        )


def _check_settings(ours: Settings, theirs: Settings) -> None:
    check_mergeable(ours)
    check_mergeable(theirs)
    differences = {
        "half_life": ours.fading != theirs.fading,
        "adaptive": ours.adaptive != theirs.adaptive,
        "case_sensitive": ours.case_sensitive != theirs.case_sensitive,
        "label": len({s.label.casefold() for s in (ours, theirs) if s.label}) > 1,
    }
    for name, differs in differences.items():
        if differs:
            raise SettingsError(
                f"The models cannot be merged: {name} is {getattr(ours, name)!r} in one and "
                f"{getattr(theirs, name)!r} in another. Learn the parts with the same settings."
            )


def _joint_schema(ours: Schema, theirs: Schema, names: Mapping[str, str]) -> Schema:
    fields, reasons, declared = dict(ours.fields), dict(ours.reasons), dict(ours.settings.fields)
    for their_name, name in names.items():
        field = theirs.fields[their_name]
        if name in ours.sample.fields and fields.get(name) != field:
            fields.pop(name, None)  # their final kind holds, and our values are learned again
        if name not in fields:
            fields[name] = field
            if their_name in theirs.reasons:
                reasons[name] = theirs.reasons[their_name]
            else:
                declared[name] = field
        elif fields[name].fixed != field.fixed:
            raise SettingsError(
                f"The models cannot be merged: {name!r} is {fields[name]} in one and "
                f"{field} in another. Learn the parts again with the same kinds: declare this "
                "one, or all of them by the config that `stream-nb init` writes."
            )
    _check_roles(ours, theirs)
    roles = theirs.settings.roles | ours.settings.roles
    settings = ours.settings.changed({**roles, "fields": msgspec.to_builtins(declared)})
    sample = ours.sample.without([*names.values(), *roles.values()])
    return Schema(settings, fields, reasons).with_sample(sample, ours.settled or theirs.settled)


def _check_roles(ours: Schema, theirs: Schema) -> None:
    for one, other in ((ours, theirs), (theirs, ours)):
        for role, name in one.settings.roles.items():
            feature = other.fields.get(other.names.match([name])[0])
            if feature and not may_have_role(feature, role) and feature != one.fields.get(name):
                raise SettingsError(
                    f"The models cannot be merged: {name!r} is the {role} in one and "
                    f"{feature} in another. Learn the parts with the same settings."
                )
