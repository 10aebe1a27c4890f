"""From tables to typed batches: settles the kinds of the fields, then types each table."""

import itertools
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from stream_nb.connectors.source import Pause, SourceBatch, SourceStream
from stream_nb.learner.learner import Learner
from stream_nb.records.batch import TypedRows, blank_rows
from stream_nb.records.encoder import Encoder
from stream_nb.records.inference import SAMPLE
from stream_nb.records.schema import Record, Schema
from stream_nb.settings import Field

_LIVE_WAIT = 0.45  # seconds, from the first record; a source notices a pause within 0.05 more


class TypedBatch(NamedTuple):
    """A batch, with where it came from and the model that it was typed for."""

    learner: Learner
    delivery: SourceBatch
    batch: TypedRows
    trusted: bool = True  # False while most records of a new source have been refused


def settle(source: SourceStream, schema: Schema) -> tuple[Schema, SourceStream]:
    """Infer kinds from the first records. Returns the schema, and the source with nothing lost."""
    held: list[SourceBatch | Pause] = []
    size, deadline = 0, None
    for item in source:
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


def parcels(
    source: SourceStream, model: Callable[[], Learner], *, learning: bool, strict: bool, every: int
) -> Iterator[TypedBatch | Pause]:
    """`model` gives the learner to type for. No batch crosses a multiple of `every` records."""
    learner = model()
    schema, done = learner.schema, 0
    if learning and not schema.settled:
        schema, source = settle(source, schema)
    for item in source:
        if (latest := model()) is not learner:
            learner, schema = latest, latest.schema
        if isinstance(item, Pause):
            yield item
            continue
        if item.messages is not None and not item.messages:  # only a topic's offsets have moved
            nothing = TypedRows(schema, blank_rows(0, schema), [], np.arange(0), [], 0, 0)
            yield TypedBatch(learner, item, nothing)
        encoder = Encoder(item.table, schema, learning)
        while encoder.done < item.table.size:
            limit = every - done % every if every else item.table.size
            batch = encoder.take(limit, stop_at_refusal=strict)
            schema, done = batch.schema, done + batch.stop - batch.start
            yield TypedBatch(learner, item, batch)
