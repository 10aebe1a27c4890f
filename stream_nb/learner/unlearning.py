"""Taking back records that the caller hands in again: the checks before, and the schema after."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from stream_nb.errors import RecordError, SettingsError
from stream_nb.learner.evidence import Evidence
from stream_nb.model.model import BINNED, COUNTED, NUMBERS, Decisions, Model
from stream_nb.model.rows import Rows
from stream_nb.model.terms import tokens_of
from stream_nb.native.arrays import NONE, Array
from stream_nb.records.batch import TypedRows
from stream_nb.records.schema import Record, Schema
from stream_nb.records.values import shown
from stream_nb.settings import TEXT_KINDS

_ROUNDING = 1e-9  # of a class's weight


def labelled_rows(batch: TypedRows, classes: Array, schema: Schema) -> Rows:
    """A copy of the rows that count, with negative weights. `classes` are those of its labels."""
    if batch.schema.fields != schema.fields:
        name = next(n for n, field in batch.schema.fields.items() if schema.fields.get(n) != field)
        raise _never_learned(f"the model has no such field as {name!r}", name)
    steps = batch.rows.steps
    rows = batch.rows.take(np.flatnonzero((steps["label"] != NONE) & (steps["weight"] > 0)))
    for position in rows.steps["label"][classes[rows.steps["label"]] == NONE][:1]:
        raise _never_learned(f"the model has no class {shown(batch.labels[position])}")
    rows.steps["label"], rows.steps["weight"] = classes[rows.steps["label"]], -rows.steps["weight"]
    return rows


def check(rows: Rows, model: Model, schema: Schema, names: Sequence[str], relearns: bool) -> None:
    """Refuse rows that were plainly never learned, or that cannot be taken back exactly.

    `names` are those of the classes. If the learner `relearns` next, outliers do no harm.
    """
    _check_times(rows.steps["time"], model.prior.now, schema)
    model.prior.weigh(rows.steps, model.prior.now)
    taken = _model_of(rows, schema, len(names))
    _check_weights(rows.steps, model, taken, schema, names)
    unlearned, wild = model.gaussians.judge(rows, taken.gaussians)
    _refuse_values(unlearned, model.names[NUMBERS], names)
    _refuse_values(model.bins.lacking(rows), model.names[BINNED], names)
    if (row := model.counts.first_unlearned(rows)) != NONE:
        raise _never_learned(
            f"the class {names[rows.steps['label'][row]]!r} has not had all those categories and "
            "words, or not so often"
        )
    if (unkept := model.unkept) and (
        unkept.gaussians.judge(rows, taken.gaussians)[0].any() or unkept.bins.lacking(rows).any()
    ):
        raise still_kept()
    for c, f in np.argwhere(wild)[: not relearns]:
        name = model.names[NUMBERS][f]
        raise RecordError(
            f"A value of {name!r} lies so far from the rest of the class {names[c]!r} that their "
            "variance would be lost with it, so nothing was taken back. Learn the other records "
            f"anew, or start the field afresh with --reset-field {name!r}.",
            name,
        )


def find_samples(rows: Rows, evidence: Evidence, schema: Schema) -> None:
    """Give each row that has a provisional value the number that it has in the sample."""
    sample = schema.sample
    if not sample.is_open:
        return
    wanted = [[sample.is_complete or n in sample.fields for n in names] for names in schema.groups]
    is_text = [schema.fields[name].kind in TEXT_KINDS for name in schema.groups[COUNTED]]
    learned, candidates = evidence.rows(schema), defaultdict[Any, list[Any]](list)
    numbers = learned.steps["sample"].tolist()
    for number, (key, texts) in zip(numbers, _keys(learned, wanted, is_text, schema), strict=True):
        candidates[key].append((number, texts))
    needed = has_values(rows)[:, np.concatenate(wanted) != 0].sum(axis=1) + sample.is_complete
    for row, (key, texts) in enumerate(_keys(rows, wanted, is_text, schema)):
        alike = candidates[key]
        # The same text may have other bytes, if it came in another form.
        found = next((each for each in alike if each[1] == texts), None) or next(
            (each for each in alike if [*map(tokens_of, each[1])] == [*map(tokens_of, texts)]), None
        )
        if found and needed[row]:
            rows.steps["sample"][row] = found[0]
            alike.remove(found)
        elif needed[row]:
            raise _never_learned("the model has had no record with those values, label and weight")


def without_unused(schema: Schema, rows: Rows, model: Model) -> Schema:
    """Without the final, inferred fields that only these rows had, once they are taken back."""
    features = [name for names in model.names for name in names]
    is_unused = has_values(rows).any(axis=0) & ~model.totals.any(axis=1)
    unused = {features[f] for f in np.flatnonzero(is_unused)} & schema.reasons.keys()
    if not (unused := unused - schema.sample.fields.keys()):
        return schema
    fields = {name: field for name, field in schema.fields.items() if name not in unused}
    reasons = {name: why for name, why in schema.reasons.items() if name in fields}
    return Schema(schema.settings, fields, reasons).with_sample(schema.sample, schema.settled)


def resampled(schema: Schema, records: Mapping[int, Record]) -> Schema:
    """With all that is provisional inferred from just these records."""
    old = schema.sample
    fields, containers = dict.fromkeys(old.fields, ()), dict.fromkeys(old.containers, ())
    empty = dataclasses.replace(old, fields=fields, containers=containers, records=0, size=0)
    sampler = schema.with_sample(empty).sampler()
    sampler.decisions |= dict.fromkeys(old.fields)
    for record in records.values():
        sampler.add(record)
    schema = schema.after(sampler)
    sample = dataclasses.replace(
        schema.sample,
        fields={name: seen for name, seen in schema.sample.fields.items() if seen},
        containers={name: seen for name, seen in schema.sample.containers.items() if seen},
        records=old.records,
        latest={},
        events=old.with_events_of(records).events,
    )
    return schema.with_sample(sample)


def _check_times(times: Array, now: float, schema: Schema) -> None:
    if schema.settings.fading.records:
        raise SettingsError(
            "With a half-life in records, nothing tells how far a record has faded, so it cannot "
            "be taken back. Give the half-life as a duration over a time field."
        )
    if not np.isnan(now) and not (times <= now).all():
        name = schema.settings.roles["time"]
        if np.isnan(times).any():
            raise RecordError(
                f"A record has no {name!r}, so nothing tells how far it has faded, and nothing was "
                "taken back. Give it the newest time that the model had when it was learned.",
                name,
            )
        raise _never_learned(f"the model has had no {name!r} as late as that", name)


def _model_of(rows: Rows, schema: Schema, classes: int) -> Model:
    """The statistics of the records that the rows take back."""
    model, steps = Model(schema.settings), rows.steps.copy()
    model.configure(schema.fields, classes, schema.settings, Decisions(np.zeros(0), np.eye(0)))
    model.counts.budgets[:] = 1 << 62
    steps["weight"], steps["gain"] = -steps["weight"], -steps["gain"]
    model.learn_values(rows._replace(steps=steps))
    return model


def _check_weights(
    steps: Array, model: Model, taken: Model, schema: Schema, names: Sequence[str]
) -> None:
    """What is left must add up: records have weight, and no field has more than its class."""
    prior, slack = model.prior, _ROUNDING * model.prior.weights
    records = prior.records_by_class - np.bincount(steps["label"], minlength=len(names))
    weights = prior.weights + np.bincount(steps["label"], steps["gain"], len(names))
    wrong = (records < 0) | (weights < -slack) | ((records == 0) & (weights > 1e3 * slack))
    if prior.records_by_class.sum() == prior.records and np.isnan(prior.now):
        wrong |= (records > 0) & (weights <= 0)
    for c in np.flatnonzero(wrong)[:1]:
        raise _never_learned(
            f"the class {names[c]!r} has {prior.records_by_class[c]:,} records that weigh "
            f"{prior.weights[c] / prior.unit:g}, and these are "
            f"{prior.records_by_class[c] - records[c]:,} that weigh "
            f"{(prior.weights[c] - weights[c]) / prior.unit:g}"
        )
    if len(steps) > prior.records:
        raise _never_learned(f"the model has only {prior.records:,} records")
    if (records < prior.records_by_class - prior.settled_by_class).any():
        raise still_kept()
    features = [name for group in model.names for name in group]
    is_text = np.array([schema.fields[name].kind in TEXT_KINDS for name in features], np.bool_)
    held = model.totals
    most = np.where(is_text[:, None] & (records > 0), np.inf, weights)
    too_much = held - taken.totals > most + 1e3 * _ROUNDING * np.maximum(held, prior.weights)
    _refuse_values(too_much.T, features, names)


def _refuse_values(wrong: Array, fields: Sequence[str], classes: Sequence[str]) -> None:
    for c, f in np.argwhere(wrong)[:1]:
        name = fields[f]
        raise _never_learned(f"the class {classes[c]!r} has had other values of {name!r}", name)


def _never_learned(cause: str, field: str | None = None) -> RecordError:
    return RecordError(
        f"That was never learned: {cause}. Nothing was taken back. Give each record as it was "
        "learned, with the same label and weight.",
        field,
    )


def still_kept() -> RecordError:
    return RecordError(
        "The model still keeps such records as events, whose labels may change, so nothing was "
        "taken back. Forget them by their ids, with `stream-nb forget --ids`."
    )


def has_values(rows: Rows) -> Array:
    """By row and field, in the model's order."""
    numbers, binned, cells = (array[: len(rows.steps)] for array in rows[1:4])
    return np.hstack([~np.isnan(numbers), ~np.isnan(binned), cells[..., 0] < cells[..., 1]])


def _keys(
    rows: Rows, wanted: list[list[bool]], is_text: list[bool], schema: Schema
) -> Iterable[tuple[Any, list[bytes]]]:
    """What tells the rows apart, in the wanted fields of each group. Texts come separately."""
    steps, data = rows.steps, rows.data.tobytes()
    numeric, binned, counted = map(np.flatnonzero, wanted)
    columns = [
        steps["label"],
        abs(steps["weight"]),
        rows.numbers[:, numeric],
        rows.binned[:, binned],
    ]
    columns += [steps["time"]] if schema.settings.fading.seconds else []
    numbers = np.nan_to_num(np.column_stack(columns), nan=np.inf).tolist()
    are_texts = [is_text[f] for f in counted]
    for values, spans in zip(numbers, rows.cells[:, counted].tolist(), strict=True):
        texts: list[bytes] = []
        for (start, end), text in zip(spans, are_texts, strict=True):
            (texts if text else values).append(data[start:end])
        yield tuple(values), texts
