"""Whole tables from Python callers, on their way through a learner."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from stream_nb.errors import RecordError
from stream_nb.learner.learner import Learner, advised
from stream_nb.native.arrays import Array
from stream_nb.records import frames
from stream_nb.records.batch import Distinct, TypedRows
from stream_nb.records.encoder import Encoder
from stream_nb.records.inference import SAMPLE
from stream_nb.records.matrix import Matrix
from stream_nb.records.schema import Schema
from stream_nb.records.table import Table
from stream_nb.records.values import shown


def learn_table(learner: Learner, X: Any, y: Any, w: Any) -> None:
    """Every row is checked before the first is learned."""
    X, schema = frames.checked(X), learner.schema
    targets = frames.to_targets(y, len(X))
    weights = None if w is None else frames.to_weights(w, len(X))
    if len(X) and not schema.settled:
        sample = frames.to_table(X[:SAMPLE]).records(SAMPLE)
        records = (record for record in sample if isinstance(record, Mapping))
        schema = schema.settle(records, frames.declared(X))
    batches: Iterable[TypedRows] = Matrix.of(X, schema, targets, weights) or list(
        _encoded(frames.to_table(X), schema, targets, weights)
    )
    if not learner.classes.has_room(len(targets.values)):
        learner.classes.check_room(c for batch in batches for c in learner.new_labels(batch))
    for batch in batches:
        learner.learn(batch)


def score_table(learner: Learner, X: Any) -> tuple[Array, Array]:
    """The probabilities by row and class, and each row's choice."""
    X, schema = frames.checked(X), learner.schema
    probabilities, choices = np.empty((len(X), len(learner.classes))), np.empty(len(X), np.int32)
    for batch in Matrix.of(X, schema, None, None) or _encoded(_recognised(X, schema), schema):
        for outcome in learner.score_and_learn(batch):
            start = batch.start + outcome.start
            here = slice(start, start + len(outcome.choices))
            probabilities[here], choices[here] = outcome.probabilities, outcome.choices
    return probabilities, choices


def _recognised(X: Any, schema: Schema) -> Table:
    """A table with none of the model's fields would get the prior in every row."""
    table, features = frames.to_table(X), [name for names in schema.groups for name in names]
    names = [name.strip() for name in table.names]
    outermost = {name.partition(".")[0].casefold() for name in features}  # a cell may hold a dict
    known = any(name.partition(".")[0].casefold() in outermost for name in names)
    if features and names and table.size and not known:
        raise RecordError(
            f"The model knows none of the columns {shown(names)}. It has {shown(features)}. "
            "Name the columns as they were when it learned; a matrix's are named 0, 1, 2."
        )
    return table


def _encoded(
    table: Table, schema: Schema, targets: Distinct | None = None, weights: Array | None = None
) -> Iterator[TypedRows]:
    for batch in Encoder(table, schema, targets is not None, targets).batches():
        for row, error in batch.rejected:
            raise advised(error, batch.schema, f"Row {row}: ")
        if weights is not None:
            batch.rows.steps["weight"] *= weights[batch.start : batch.stop]
        yield batch
