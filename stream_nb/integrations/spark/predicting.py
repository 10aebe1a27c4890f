"""Adding predictions to a DataFrame."""

import copy
import os
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from stream_nb.classifier.naive_bayes import NaiveBayes
from stream_nb.errors import SettingsError
from stream_nb.integrations.spark.tables import RowKind
from stream_nb.learner.learner import Learner
from stream_nb.native.arrays import NONE
from stream_nb.records.encoder import Encoder
from stream_nb.records.table import Table

_ADDED = ("prediction", "probabilities", "refused")
_CELLS = 1 << 22  # probabilities at a time


def predict(dataframe: DataFrame, model: NaiveBayes | str | os.PathLike[str]) -> DataFrame:
    """The rows with `prediction` and `probabilities`, by the model as it is now.

    In a row that cannot be read those are null, and `refused` gives the cause.
    """
    shape = RowKind.of(dataframe)
    if taken := [name for name in dataframe.columns if name.casefold() in _ADDED]:
        raise SettingsError(f"The DataFrame has a column {taken[0]!r} already. Rename it.")
    # A learner cannot be pickled for the executors, but the model around it can.
    fixed = copy.copy(model) if isinstance(model, NaiveBayes) else NaiveBayes.load(model)
    kinds = _labels(fixed._learner).type, pa.map_(pa.string(), pa.float64()), pa.string()
    empty = pa.schema(zip(_ADDED, kinds, strict=True)).empty_table()
    added = dataframe.sparkSession.createDataFrame(empty).schema

    def answer(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        stride = max(_CELLS // max(len(fixed.classes), 1), 1)
        for batch in batches:
            for start in range(0, len(batch), stride):
                rows = batch.slice(start, stride)
                columns = _answers(fixed._learner, shape.table(pa.table(rows)))
                yield pa.record_batch([*rows.columns, *columns], [*rows.column_names, *_ADDED])

    return dataframe.mapInArrow(answer, StructType([*dataframe.schema, *added]))


def _answers(learner: Learner, table: Table) -> list[pa.Array]:
    classes = len(learner.classes)
    probabilities, choices = np.zeros((table.size, classes)), np.full(table.size, NONE)
    causes = np.full(table.size, None)
    for batch in Encoder(table, learner.schema, learning=False).batches():
        for row, error in batch.rejected:
            causes[row] = str(error)
        for outcome in learner.score_and_learn(batch):
            rows = batch.accepted[outcome.start : outcome.start + len(outcome.choices)]
            probabilities[rows], choices[rows] = outcome.probabilities, outcome.choices
    refused = pa.array(causes, pa.string())
    read = refused.is_null().to_numpy(zero_copy_only=False)
    names = pa.array(learner.classes.names, pa.string())
    by_class = pa.MapArray.from_arrays(
        np.r_[0, read.cumsum() * classes].astype(np.int32),
        names.take(np.tile(np.arange(classes), read.sum())),
        pa.array(probabilities[read].ravel()),
        mask=refused.is_valid(),
    )
    return [_labels(learner).take(pa.array(choices, mask=choices == NONE)), by_class, refused]


def _labels(learner: Learner) -> pa.Array:
    """In their own type if they share one, and otherwise as text."""
    labels = learner.classes.stored()
    if len(set(map(type, labels))) == 1:
        return pa.array(labels)
    return pa.array(learner.classes.names, pa.string())
