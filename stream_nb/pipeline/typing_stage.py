"""The typing stage: infers the kinds of the fields, then turns each table into typed batches."""

import itertools
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from stream_nb.batches import TypedBatch, TypedStream
from stream_nb.connectors.source import Pause, SourceBatch, SourceStream
from stream_nb.learner.learner import Learner
from stream_nb.records.batch import TypedRows, blank_rows
from stream_nb.records.encoder import Encoder
from stream_nb.records.inference import SAMPLE
from stream_nb.records.schema import Record, Schema
from stream_nb.settings import Field

log = logging.getLogger(__name__)

_LIVE_WAIT = 0.45  # seconds, from the first record; a source notices a pause within 0.05 more
_ANNOUNCED = 40  # fields that are named at a time


@dataclass(frozen=True)
class TypingStage:
    model: Callable[[], Learner]  # asked before each table, so a predictor can move to a newer one
    learning: bool  # whether labels are read, and the schema grows by new fields
    strict: bool = False  # whether a refused record comes as a batch of its own

    def __call__(self, source: SourceStream) -> TypedStream:
        learner = self.model()
        schema = learner.schema
        if self.learning and not schema.settled:
            schema, source = infer_kinds(source, schema)
        for item in source:
            if (latest := self.model()) is not learner:
                learner, schema = latest, latest.schema
            if isinstance(item, Pause):
                yield item
                continue
            for typed in item.typed or self._typed(item, schema):
                schema = typed.schema
                yield TypedBatch(learner, item, typed)

    def _typed(self, batch: SourceBatch, schema: Schema) -> Iterator[TypedRows]:
        if not batch.table.size:
            yield TypedRows(schema, blank_rows(0, schema), [], np.arange(0), [], 0, 0)
        encoder = Encoder(batch.table, schema, self.learning)
        while encoder.done < batch.table.size:
            yield encoder.take(batch.table.size, stop_at_refusal=self.strict)


def infer_kinds(source: SourceStream, schema: Schema) -> tuple[Schema, SourceStream]:
    """From the first records. Returns the schema, and the source with nothing lost."""
    held: list[SourceBatch | Pause] = []
    size, deadline = 0, None
    for item in source:
        if isinstance(item, SourceBatch) and item.typed and not size:
            return item.typed[0].schema, itertools.chain(held, [item], source)
        if isinstance(item, SourceBatch) and item.table.size:
            size, deadline = size + item.table.size, deadline or time.monotonic() + _LIVE_WAIT
        if item is not Pause.IDLE:
            held.append(item)
        elif deadline and time.monotonic() > deadline:
            held.append(item)
            break
        if size >= SAMPLE:
            break
    sample, declared, left = list[Record](), dict[str, Field](), SAMPLE
    for table in (item.table for item in held if isinstance(item, SourceBatch)):
        sample += table.records(left)
        declared, left = {**table.declared, **declared}, max(left - table.size, 0)
    return schema.settle(sample, declared) if sample else schema, itertools.chain(held, source)


def announce_fields(before: Schema, after: Schema) -> None:
    """Tell the user which kind each new field was given, and why."""
    if after is before:
        return
    new = [name for name in after.reasons if name not in before.fields]
    width = min(max((len(repr(name)) - 2 for name in new), default=0), 30)
    lines = [
        f"  {repr(name)[1:-1]:{width}}  {after.fields[name].kind:11}  {after.reasons[name]}"
        for name in new[:_ANNOUNCED]
    ]
    if new[_ANNOUNCED:]:
        lines.append(f"  and {len(new) - _ANNOUNCED:,} more, which `stream-nb inspect` lists")
    if new:
        title = "New fields, from their first values:" if before.settled else "Inferred fields:"
        log.info("%s", "\n".join([title, *lines]))
