"""`replay --delay`: a source of late labels, which are in fact there from the start."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stream_nb.batches import TypedBatch, TypedStream
from stream_nb.errors import RecordError, SettingsError
from stream_nb.labels.arrivals import Arrivals
from stream_nb.labels.label_queue import LabelQueue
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
        """When each label comes."""
        if self.field:
            return self._in_field(batch, arrivals, self.field)[0]
        return times + (self.span.seconds or self.span.records)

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


class DelayedLabels(LabelQueue):
    """Takes the labels off the records, and gives them back when they are due."""

    def __init__(self, delay: Delay) -> None:
        super().__init__()
        self.delay, self._arrivals = delay, Arrivals()
        self._records = self._labelled = self._timed = 0
        self._hold = -math.inf

    def times(self, batch: TypedBatch, times: Array) -> Array:
        """What the delay is measured in: these times, or else the records' numbers."""
        if self.delay.span.records:
            return np.arange(self._records, self._records + len(times), dtype=np.float64)
        if batch.typed.schema.settings.time is None and batch.source.timestamps is None:
            raise SettingsError(
                "This --delay needs each record's time. Name the field, with --time."
            )
        return times

    def hold_back(self, batch: TypedBatch, records: Array, times: Array) -> None:
        """Each record with a label and features becomes an event with an id of its own."""
        dues = self.delay.dues(batch, times, self._arrivals)
        labelled = (records["label"] != NONE) & ((records["content"] != 0) | (records["key"] == 0))
        held = labelled & (dues > records["time"])
        numbers = np.arange(self._records, self._records + len(records))
        # The keys of ids are odd, so these are those of no other record.
        records["key"][labelled] = 2 + 2 * numbers[labelled]
        records["label"][held] = NONE
        holds = np.maximum.accumulate(np.append(self._hold, np.where(held, dues, -math.inf)))
        records["hold"], self._hold = holds[1:], holds[-1]
        typed = batch.typed
        self.add(records["key"][held], dues[held], typed.rows.steps["label"][held], typed.labels)
        self._records += len(records)
        self._labelled += labelled.sum()
        self._timed += (labelled & ~np.isnan(dues)).sum()

    def check_had_times(self) -> None:
        if self._labelled and not self._timed:
            raise SettingsError(
                "No labelled record has the time that --delay needs. Check the field's name."
            )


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
