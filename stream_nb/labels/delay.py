"""When the labels of a replay come, which are in fact there from the start."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stream_nb.batches import TypedBatch, TypedStream
from stream_nb.errors import RecordError
from stream_nb.labels.arrivals import Arrivals
from stream_nb.native.arrays import NONE, Array
from stream_nb.records import values
from stream_nb.records.inference import SAMPLE, check_times
from stream_nb.settings import Span


class Delay(NamedTuple):
    """A span after each record, or until the time in a field."""

    span: Span = Span()
    field: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Delay | None":
        """From `--delay`."""
        if (text := text.strip()) in ("", "0"):
            return None
        return cls(Span.parse(text, "--delay")) if re.match(r"[-\d.]", text) else cls(field=text)

    def with_times(self, items: TypedStream) -> TypedStream:
        """The stage that reads the times which the model does not, and refuses wrong ones."""
        arrivals, sampled = Arrivals(), bool(self.span.records)
        for item in items:
            if not sampled and isinstance(item, TypedBatch) and item.source.table.size:
                sampled = True
                for name in filter(
                    None, (item.typed.schema.settings.roles.get("time"), self.field)
                ):
                    check_times(name, item.source.table.values(name)[:SAMPLE])
            yield self._checked(item, arrivals) if isinstance(item, TypedBatch) else item

    def dues(self, batch: TypedBatch, times: Array, arrivals: Arrivals) -> Array:
        """When each label comes: a time, or a number of events from its own."""
        if self.field:
            return self._in_field(batch, arrivals, self.field)[0]
        seconds = self.span.seconds
        return times + seconds if seconds else np.full(len(times), self.span.records)

    def _checked(self, batch: TypedBatch, arrivals: Arrivals) -> TypedBatch:
        typed, settings = batch.typed, batch.typed.schema.settings
        errors = self._in_field(batch, arrivals, self.field)[1] if self.field else {}
        if settings.time and not (settings.timed or self.span.records):
            given = arrivals.field(batch, settings.roles["time"])
            typed.rows.steps["time"], more = _seconds(given, typed.schema.read_time)
            errors |= more
        return batch.refusing(errors)

    @staticmethod
    def _in_field(
        batch: TypedBatch, arrivals: Arrivals, name: str
    ) -> tuple[Array, dict[int, RecordError]]:
        dues, errors = _seconds(arrivals.field(batch, name), values.to_seconds)
        labels = batch.typed.rows.steps["label"]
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
