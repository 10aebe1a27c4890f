"""One DataFrame into a model: settle the kinds, learn each partition, and merge as a tree."""

import logging
import pickle
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame

from stream_nb.connectors.kafka.bookmark import Bookmark, as_positions, offsets_in
from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.integrations.spark.partial import ExecutorConfig, LearnedOffsets, Partial, combined
from stream_nb.integrations.spark.tables import POSITION, STAMP, RowKind, first_rows
from stream_nb.learner.learner import Learner
from stream_nb.learner.merging import check_mergeable, merged
from stream_nb.pipeline.checkpoint import Checkpoint
from stream_nb.records.encoder import Encoder
from stream_nb.records.inference import Decision, mostly_misfit
from stream_nb.records.names import lies_in
from stream_nb.records.sample import WHOLE_RECORDS, Sample
from stream_nb.records.schema import Schema
from stream_nb.settings import Field

log = logging.getLogger(__name__)

_FAN_IN = 8  # partial models that one task, or the driver, merges
_NARROW = 4096  # bytes in a row: 10,000 such are within Spark's usual limit on a batch
_PARTITIONS = "stream_nb.partitions"  # tells a task how many there are
_BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"


def check(frame: DataFrame, learner: Learner) -> None:
    """Refuse before any job starts."""
    settings = learner.settings
    if settings.label_wait or settings.default_label:
        raise SettingsError(
            "Late labels cannot be joined in parallel. Join them in Spark first, and leave out "
            "label_wait and default_label."
        )
    check_mergeable(settings)
    if RowKind.of(frame) is RowKind.MESSAGES:
        return
    for name in [*settings.roles.values(), *([] if learner.records else settings.fields)]:
        if not any(lies_in(name, column) for column in frame.columns):
            raise SettingsError(f"There is no column {name!r}. They are: {frame.columns}.")


def learned_from(
    frame: DataFrame, base: Checkpoint, skip: LearnedOffsets, *, strict: bool
) -> tuple[Checkpoint, Partial]:
    """A new model of `base` and the frame, less the messages in `skip`, and the job's counts."""
    shape, schema, positions = RowKind.of(frame), base.learner.schema, base.progress.positions
    if shape is RowKind.MESSAGES:
        frame = frame.select(*POSITION, "value", *{STAMP} & set(frame.columns))
    narrow = False
    if not schema.settled or schema.sample.is_open:
        sample = shape.without_tombstones(first_rows(frame, WHOLE_RECORDS))
        table, narrow = shape.table(sample), sample.nbytes < _NARROW * len(sample)
        schema = _with_final_kinds(
            next(Encoder(table, schema, True).batches()).schema if table.size else schema
        )
    offsets = offsets_in(positions)
    with _without_size_checks(frame) if narrow else nullcontext():
        while (
            result := _run(
                frame, task := ExecutorConfig(Learner(schema).state(), shape, skip, strict)
            )
        ).kinds_differ:
            log.info("Fields that the sample lacked got different kinds. Reading the rows again.")
            schema = _with_fields(schema, result.new_fields)
    if result.error:
        raise result.error
    whole = merged(base.learner, Learner.from_state(result.state)) if result.state else base.learner
    for tail in result.tails:
        task.learn(whole, *tail, result)
    for name, count in result.misfits.items():
        found = f"{count:,} values of {name!r} did not fit. {schema.cure_for(name) or ''}"
        if mostly_misfit(count, result.read):
            raise StreamNBError(f"Nothing was learned, since {found}")
        log.warning("%s", found)
    if result.repeated:
        log.warning("Skipped %s messages that the model had learned.", f"{result.repeated:,}")
    bookmarks = {topic: Bookmark.of(topic, positions) for topic, _ in result.offsets}
    reached = {at: max(offset, offsets.get(at, 0)) for at, offset in result.offsets.items()}
    progress = base.progress.replace(positions=positions | as_positions(bookmarks, reached))
    return Checkpoint(whole, progress), result


def _with_final_kinds(schema: Schema) -> Schema:
    """Each task infers the other kinds, and keeps the values that merging decides them from."""
    fields = {name: f for name, f in schema.fields.items() if name not in schema.sample.fields}
    reasons = {name: reason for name, reason in schema.reasons.items() if name in fields}
    return Schema(schema.settings, fields, reasons, Sample() if schema.settled else None)


def _with_fields(schema: Schema, new: Mapping[str, Decision]) -> Schema:
    fields = {name: Field(decision.kind) for name, decision in new.items()}
    reasons = {name: decision.reason for name, decision in new.items()}
    return Schema(schema.settings, schema.fields | fields, schema.reasons | reasons, Sample())


@contextmanager
def _without_size_checks(frame: DataFrame) -> Iterator[None]:
    """Spark weighs its Arrow batch after every row, which takes a third of the job's time.

    At this limit it does not, and goes by the number of rows. A limit that the user set stands.
    """
    conf = frame.sparkSession.conf
    with ExitStack() as stack:
        if conf.get(_BATCH_BYTES, None) is None:
            conf.set(_BATCH_BYTES, str(2**31 - 1))
            stack.callback(conf.unset, _BATCH_BYTES)
        yield


def _run(frame: DataFrame, task: ExecutorConfig) -> Partial:
    def learn_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        context = TaskContext.get()
        assert context
        index, partitions = context.partitionId(), int(context.getLocalProperty(_PARTITIONS) or 1)
        part = task.run(index, partitions, batches)
        yield pa.record_batch({"index": [index], "part": [pickle.dumps(part)]})

    parts: Any = frame.mapInArrow(learn_partition, "index long, part binary").rdd
    parts.context.setLocalProperty(_PARTITIONS, str(parts.getNumPartitions()))
    # Unlike treeReduce, this merges neighbours, and so keeps the order of the partitions.
    while (count := parts.getNumPartitions()) > _FAN_IN:
        groups = parts.groupBy(lambda part: part[0] // _FAN_IN, -(-count // _FAN_IN), int)
        parts = groups.map(lambda group: (group[0], pickle.dumps(_in_order(group[1]))))
    return _in_order(parts.collect())


def _in_order(parts: Iterable[tuple[int, bytes]]) -> Partial:
    return combined(pickle.loads(part) for _, part in sorted(parts))
