"""A table of nothing but a model's numeric fields. It needs no typing, and is not copied."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_nb.errors import RecordError
from stream_nb.model.model import BINNED, COUNTED, NUMBERS
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import kernel
from stream_nb.records import frames
from stream_nb.records.batch import Distinct, TypedRows, blank_rows
from stream_nb.records.limits import MAX_NUMBER
from stream_nb.records.schema import Schema

_ROWS = 8192  # in a batch, which then stays in the processor's cache from one loop to the next


@dataclass
class Matrix:
    """Its batches, as often as they are asked for. Each is valid until the next is taken."""

    schema: Schema
    numbers: Array
    labels: Distinct | None
    weights: Array | None

    @classmethod
    def of(
        cls, data: Any, schema: Schema, targets: Distinct | None, weights: Array | None
    ) -> "Matrix | None":
        """None unless every value is plainly acceptable: the encoder decides about the rest."""
        names, groups = frames.numeric_columns(data), schema.groups
        if not names or names != groups[NUMBERS] or groups[BINNED] or groups[COUNTED]:
            return None
        numbers = frames.to_matrix(data)
        if _any_beyond(numbers.reshape(-1), MAX_NUMBER):
            return None
        try:
            labels = targets and targets._replace(values=[*map(schema.labels.read, targets.values)])
        except RecordError:
            return None
        return cls(schema, numbers, labels, weights)

    def __iter__(self) -> Iterator[TypedRows]:
        size, labels = len(self.numbers), self.labels.values if self.labels else []
        blank = blank_rows(min(size, _ROWS), self.schema)
        known = np.array([NONE if label is None else i for i, label in enumerate(labels)], np.int32)
        for start in range(0, size, _ROWS):
            stop = min(start + _ROWS, size)
            rows = blank.part(0, stop - start)._replace(numbers=self.numbers[start:stop])
            if self.labels:
                rows.steps["label"] = known.take(self.labels.positions[start:stop])
            if self.weights is not None:
                rows.steps["weight"] = self.weights[start:stop]
            yield TypedRows(self.schema, rows, labels, np.arange(start, stop), [], start, stop)


@kernel
def _any_beyond(numbers: Array, limit: float) -> bool:
    found = 0
    for i in range(len(numbers)):
        found += abs(numbers[i]) > limit
    return found > 0
