"""The typing stage: turns each table into typed batches, and tells the user the inferred kinds."""

import functools
import itertools
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_nb.batches import TypedBatch, TypedStream
from stream_nb.connectors.source import SourceBatch, SourceEvent, SourceStream
from stream_nb.connectors.workers import started_ahead
from stream_nb.learner.learner import Learner
from stream_nb.records.batch import TypedRows, blank_rows
from stream_nb.records.encoder import Encoder
from stream_nb.records.inference import SAMPLE
from stream_nb.records.schema import Schema

log = logging.getLogger(__name__)

_BACKLOG = 64  # records
_ANNOUNCED = 40  # fields that are named at a time


class _Started(NamedTuple):
    """A table's batches under a schema."""

    schema: Schema
    batches: Iterator[TypedRows]


@dataclass(frozen=True)
class TypingStage:
    """Turns the tables of a source into typed batches."""

    model: Callable[[], Learner]  # asked before each table, so a predictor can move to a newer one
    learning: bool  # whether labels are read, and the schema grows by new fields
    strict: bool = False  # whether a refused record comes as a batch of its own

    def __call__(self, source: SourceStream) -> TypedStream:
        """Tables are typed ahead on other cores, and again if the schema has changed since."""
        learner = self.model()
        first = schema = learner.schema
        is_steady = False  # whether the last table left the schema as it was

        def job_for(item: SourceBatch | SourceEvent) -> Callable[[], _Started] | None:
            if is_steady and isinstance(item, SourceBatch) and is_backlog(item):
                return functools.partial(self._start, item, schema)
            return None

        for item, job in started_ahead(source, job_for):
            if (latest := self.model()) is not learner:
                learner, schema = latest, latest.schema
            if isinstance(item, SourceEvent):
                yield item
                continue
            before, started = schema, job.result() if job else None
            batches = started.batches if started and started.schema is schema else None
            for typed in item.typed or batches or self._typed(item, schema):
                schema = typed.schema
                yield TypedBatch(learner, item, typed)
            is_steady = schema is before
        if self.learning:
            announce_provisional(first, schema)

    def _start(self, batch: SourceBatch, schema: Schema) -> _Started:
        """Only the first batch is made, since all of a wide table's may not fit in memory."""
        batches = self._typed(batch, schema)
        return _Started(schema, itertools.chain([next(batches)], batches))

    def _typed(self, batch: SourceBatch, schema: Schema) -> Iterator[TypedRows]:
        if not batch.table.size:
            yield TypedRows(schema, blank_rows(0, schema), [], np.arange(0), [], 0, 0)
        encoder = Encoder(batch.table, schema, self.learning)
        while encoder.done < batch.table.size:
            yield encoder.take(batch.table.size, stop_at_refusal=self.strict)


def is_backlog(batch: SourceBatch) -> bool:
    """Whether it is a good part of a file or pipe, which says at once when it has no more."""
    return batch.table.size >= _BACKLOG and batch.table.line(0) is not None and not batch.typed


def announce_fields(before: Schema, after: Schema) -> None:
    """Tell the user each kind that has become final, and why it was chosen."""
    if after is not before:
        was_final = before.fields.keys() - before.sample.fields.keys()
        final = after.reasons.keys() - after.sample.fields.keys() - was_final
        _announce("Inferred fields:", after, [name for name in after.fields if name in final])


def announce_provisional(before: Schema, after: Schema) -> None:
    """At the end of a run: the kinds that it gave or changed, and that may still change."""
    names = [
        name
        for name, field in after.fields.items()
        if name in after.sample.fields and before.fields.get(name) != field
    ]
    _announce(f"Inferred fields, provisional until each has {SAMPLE:,} values:", after, names)


def _announce(title: str, schema: Schema, names: list[str]) -> None:
    width = min(max((len(repr(name)) - 2 for name in names), default=0), 30)
    lines = [
        f"  {repr(name)[1:-1]:{width}}  {schema.fields[name].kind:11}  {schema.reasons[name]}"
        for name in names[:_ANNOUNCED]
    ]
    if names[_ANNOUNCED:]:
        lines.append(f"  and {len(names) - _ANNOUNCED:,} more, which `stream-nb inspect` lists")
    if names:
        log.info("%s", "\n".join([title, *lines]))
