"""The batches that pass between the stages of a pipeline, after a source's `SourceBatch`."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_nb.connectors.source import Origin, SourceBatch, SourceEvent
from stream_nb.errors import RecordError
from stream_nb.learner.learner import Learner, Predictions
from stream_nb.native.arrays import Array
from stream_nb.records.batch import TypedRows, blank_rows
from stream_nb.records.table import Records


class TypedBatch(NamedTuple):
    """A stretch of a source's batch, typed for a learner's fields."""

    learner: Learner
    source: SourceBatch
    typed: TypedRows
    trusted: bool = True  # False while most records of a new source have been refused

    @classmethod
    def empty(cls, learner: Learner) -> "TypedBatch":
        """For work that comes from no source's records."""
        source = SourceBatch(Origin("late labels"), Records([]), (), lambda _: {})
        rows = blank_rows(0, learner.schema)
        return cls(learner, source, TypedRows(learner.schema, rows, [], np.arange(0), [], 0, 0))

    @property
    def size(self) -> int:
        """Its records, accepted or refused."""
        return len(self.typed.accepted) + len(self.typed.rejected)

    def part(self, start: int, stop: int) -> "TypedBatch":
        """The records between these rows of the source's table."""
        typed = self.typed
        if (start, stop) == (typed.start, typed.stop):
            return self
        first, last = np.searchsorted(typed.accepted, (start, stop)).tolist()
        part = typed._replace(
            rows=typed.rows.part(first, last),
            accepted=typed.accepted[first:last],
            rejected=[refusal for refusal in typed.rejected if start <= refusal[0] < stop],
            misfits=[misfit for misfit in typed.misfits if start <= misfit[0] < stop],
            start=start,
            stop=stop,
        )
        return self._replace(typed=part)

    def refusing(self, errors: Mapping[int, RecordError]) -> "TypedBatch":
        """With more records refused. The keys count the rows that were accepted so far."""
        if not errors:
            return self
        typed = self.typed
        kept = np.delete(np.arange(len(typed.accepted)), list(errors))
        rejected = typed.rejected + [(int(typed.accepted[row]), errors[row]) for row in errors]
        rejected.sort(key=lambda refusal: refusal[0])
        rows, accepted = typed.rows.take(kept), typed.accepted[kept]
        return self._replace(typed=typed._replace(rows=rows, accepted=accepted, rejected=rejected))


class ScoredBatch(NamedTuple):
    """Predictions for some rows of a source's table, each made before its record was learned."""

    batch: TypedBatch
    rows: Array
    predictions: Predictions
    explanations: list[Any]
    learned: Array  # how many records the model had learned at each row


TypedStream = Iterator[TypedBatch | SourceEvent]
