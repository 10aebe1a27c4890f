"""Answers for Python callers, in the kind of table that they handed in."""

import sys
from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np
import polars as pl

from stream_nb.native.arrays import Array
from stream_nb.records import values
from stream_nb.records.frames import library_of


def probabilities_like(data: Any, probabilities: Array, labels: Sequence[Any]) -> Any:
    library = library_of(data)
    if library == "numpy":
        return probabilities
    if library == "pandas":
        return sys.modules[library].DataFrame(probabilities, index=data.index, columns=list(labels))
    if library == "builtins":
        return [dict(zip(labels, row, strict=True)) for row in probabilities.tolist()]
    columns = dict(zip(map(values.spelling, labels), probabilities.T, strict=True))
    frame = pl.DataFrame(columns, height=len(probabilities))
    return frame if library == "polars" else frame.to_arrow()


def predictions_like(data: Any, choices: Array, labels: Sequence[Any]) -> Any:
    """`choices` are positions in `labels`, or -1 for no prediction."""
    library, options = library_of(data), np.array([*labels, None], object)
    if library in ("polars", "pyarrow"):
        plain = [label.value if isinstance(label, Enum) else label for label in options]
        column = pl.Series("prediction", plain, strict=False).gather(choices)
        return column if library == "polars" else column.to_arrow()
    if library == "builtins":
        return options[choices].tolist()
    complete = len({type(label) for label in labels}) == 1 and (choices >= 0).all()
    predictions = (np.array(labels) if complete else options)[choices]
    if library == "numpy":
        return predictions
    return sys.modules[library].Series(predictions, index=data.index, name="prediction")
