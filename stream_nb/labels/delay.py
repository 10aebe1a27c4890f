"""When the labels of a replay come, which are in fact there from the start."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_nb.connectors.source import Pause
from stream_nb.errors import RecordError
from stream_nb.labels.arrivals import Arrivals
from stream_nb.native.arrays import NONE, Array
from stream_nb.pipeline.intake import TypedBatch
from stream_nb.records import values
from stream_nb.records.dates import check_times
from stream_nb.records.inference import SAMPLE
from stream_nb.settings import Span


class Delay(NamedTuple):
    """A span after each record, or until the time in a field."""

    span: Span = Span()
    field: str | None = None

    def with_times(self, items: Iterator[TypedBatch | Pause]) -> Iterator[TypedBatch | Pause]:
        """Reads the times that the model does not. A record with a wrong one is refused."""
        arrivals, sampled = Arrivals(), bool(self.span.records)
        for item in items:
            if not sampled and isinstance(item, TypedBatch) and item.delivery.table.size:
                sampled = True
                for name in filter(
                    None, (item.batch.schema.settings.roles.get("time"), self.field)
                ):
                    check_times(name, item.delivery.table.values(name)[:SAMPLE])
            yield self._checked(item, arrivals) if isinstance(item, TypedBatch) else item

    def dues(self, parcel: TypedBatch, times: Array, arrivals: Arrivals) -> Array:
        """When each label comes: a time, or a number of events from its own."""
        if self.field:
            return self._in_field(parcel, arrivals, self.field)[0]
        seconds = self.span.seconds
        return times + seconds if seconds else np.full(len(times), self.span.records)

    def _checked(self, parcel: TypedBatch, arrivals: Arrivals) -> TypedBatch:
        batch, settings = parcel.batch, parcel.batch.schema.settings
        errors = self._in_field(parcel, arrivals, self.field)[1] if self.field else {}
        if settings.time and not (settings.timed or self.span.records):
            given = arrivals.field(parcel, settings.roles["time"])
            batch.rows.steps["time"], more = _seconds(given, batch.schema.read_time)
            errors |= more
        if not errors:
            return parcel
        kept = np.delete(np.arange(len(batch.accepted)), list(errors))
        rejected = batch.rejected + [(int(batch.accepted[row]), errors[row]) for row in errors]
        rejected.sort(key=lambda refusal: refusal[0])
        rest = batch._replace(rows=batch.rows.take(kept), accepted=batch.accepted[kept])
        return parcel._replace(batch=rest._replace(rejected=rejected))

    @staticmethod
    def _in_field(
        parcel: TypedBatch, arrivals: Arrivals, name: str
    ) -> tuple[Array, dict[int, RecordError]]:
        dues, errors = _seconds(arrivals.field(parcel, name), values.to_seconds)
        labels = parcel.batch.rows.steps["label"]
        return dues, {
            row: RecordError(f"field {name!r}: {error}")
            for row, error in errors.items()
            if labels[row] != NONE
        }


def _seconds(
    given: list[Any], read: Callable[[Any], float]
) -> tuple[Array, dict[int, RecordError]]:
    seconds, errors = np.full(len(given), math.nan), {}
    for row, value in enumerate(given):
        try:
            seconds[row] = read(value)
        except RecordError as error:
            errors[row] = error.with_traceback(None)
    return seconds, errors
