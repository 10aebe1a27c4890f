"""Learning and scoring whole tables for Python callers. Each is what `frames.checked` returns."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from stream_nb.errors import RecordError
from stream_nb.learner.learner import Learner, advised
from stream_nb.native.arrays import Array
from stream_nb.records import frames
from stream_nb.records.batch import Distinct, TypedRows
from stream_nb.records.encoder import Encoder
from stream_nb.records.inference import SAMPLE
from stream_nb.records.schema import Schema
from stream_nb.records.values import shown


def learn_table(learner: Learner, X: Any, targets: Distinct, weights: Array | None) -> None:
    """Every row is checked before the first is learned."""
    schema = learner.schema if learner.schema.settled else _settled(learner.schema, X, weights)
    encoder = Encoder(frames.to_table(X), schema, True, targets, weights)
    batches = encoder.views if encoder.is_typed else list(_accepted(encoder)).__iter__
    if not learner.has_room(encoder.schema, len(targets.values)):
        labels = (label for batch in batches() for label in learner.new_labels(batch))
        learner.check_growth(encoder.schema, labels)
    for batch in batches():
        learner.learn(batch)


def score_table(learner: Learner, X: Any) -> tuple[Array, Array]:
    """The probabilities by row and class, and each row's choice."""
    encoder = Encoder(frames.to_table(X), learner.schema, False)
    if len(X) and not encoder.is_typed:
        _check_columns(frames.column_names(X), learner.schema)
    probabilities, choices = np.empty((len(X), len(learner.classes))), np.empty(len(X), np.int32)
    for batch in encoder.views() if encoder.is_typed else _accepted(encoder):
        for predictions in learner.score_and_learn(batch):
            start = batch.start + predictions.start
            here = slice(start, start + len(predictions.choices))
            probabilities[here], choices[here] = predictions.probabilities, predictions.choices
    return probabilities, choices


def _settled(schema: Schema, X: Any, weights: Array | None) -> Schema:
    """With the kinds that the first rows show. Rows of weight 0 add no field of their own."""
    sample = list(frames.to_table(X[:SAMPLE]).records(SAMPLE))
    weighted = sample if weights is None else list(compress(sample, weights))
    if not weighted:
        return schema
    declared = frames.declared(X)
    settled = schema.settle(sample, declared)
    if len(weighted) == len(sample):
        return settled
    # The kinds still come from all the rows: with gaps, a row counter would not be recognised.
    used = set(settled.names.match(schema.settle(weighted, declared).fields))
    fields = {name: field for name, field in settled.fields.items() if name in used}
    reasons = {name: reason for name, reason in settled.reasons.items() if name in fields}
    return Schema(schema.settings, fields, reasons, settled=True)


def _check_columns(names: list[str], schema: Schema) -> None:
    """Refuse a table with none of the model's fields, which would get the prior in every row."""
    features = [name for group in schema.groups for name in group]
    outermost = {name.partition(".")[0].casefold() for name in features}  # a cell may hold a dict
    known = any(name.partition(".")[0].strip().casefold() in outermost for name in names)
    if features and names and not known:
        raise RecordError(
            f"The model knows none of the columns {shown(names)}. It has {shown(features)}. "
            "Name the columns as they were when it learned; a matrix's are named 0, 1, 2."
        )


def _accepted(encoder: Encoder) -> Iterator[TypedRows]:
    """Its batches, up to the first refusal, which is raised."""
    for batch in encoder.batches():
        for row, error in batch.rejected:
            raise advised(error, batch.schema, f"Row {row}: ")
        yield batch
