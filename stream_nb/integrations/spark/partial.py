"""What one Spark task learns from its partition, and how such results are merged."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from stream_nb.connectors.files.sink import rejected_lines
from stream_nb.connectors.source import Origin, SourceBatch
from stream_nb.errors import StreamNBError
from stream_nb.integrations.spark.tables import POSITION, STAMP, RowKind, coalesced
from stream_nb.integrations.spark.tail import Tail
from stream_nb.learner.learner import Learner, advised
from stream_nb.learner.merging import merged
from stream_nb.model.model import COUNTED
from stream_nb.records import frames
from stream_nb.records.batch import TypedRows
from stream_nb.records.encoder import Encoder
from stream_nb.records.inference import Decision

Offsets = dict[tuple[str, int], int]  # the next one of each topic and partition

_MAX_REJECTED = 1 << 26  # bytes; they all travel to the driver


@dataclass
class Partial:
    """The model of some partitions, and what became of their rows."""

    state: dict[str, Any] = field(default_factory=dict)
    read: int = 0
    repeated: int = 0  # messages that the model held already
    offsets: Offsets = field(default_factory=dict)
    rejected: bytearray = field(default_factory=bytearray)  # as JSON Lines
    misfits: Counter[str | None] = field(default_factory=Counter)  # by field; they are lines too
    new_fields: dict[str, Decision] = field(default_factory=dict)  # those that the sample lacked
    words: dict[str, Decision] = field(default_factory=dict)  # such fields, but provisional
    tails: list[tuple[pa.Table, int, int]] = field(default_factory=list)  # see `Task.learn`
    kinds_differ: bool = False  # whether two tasks took one of those for different kinds
    error: StreamNBError | None = None  # raised by the driver, or Spark would retry and bury it

    @property
    def refused(self) -> int:
        return self.rejected.count(b"\n") - self.misfits.total()

    @property
    def first_rejected(self) -> str:
        return self.rejected[:500].partition(b"\n")[0].decode(errors="replace")

    def keep_rejected(self, lines: bytes | bytearray) -> None:
        self.rejected += lines
        if len(self.rejected) > _MAX_REJECTED:
            raise StreamNBError(
                f"Over {_MAX_REJECTED >> 20} MB of records were refused, so nothing was learned. "
                f"Mend the settings, or filter those records out. The first: {self.first_rejected}"
            )


class LearnedOffsets(NamedTuple):
    """The messages that a model holds: those before these offsets, which existed at that time."""

    offsets: Offsets
    by: float = math.inf  # seconds since the epoch


@dataclass
class ExecutorConfig:
    """All that an executor needs to know."""

    state: dict[str, Any]  # of a model that has the settings and fields, and has learned nothing
    shape: RowKind
    learned: LearnedOffsets
    strict: bool

    def run(self, index: int, partitions: int, batches: Iterable[pa.RecordBatch]) -> Partial:
        learner, result = Learner.from_state(self.state), Partial()
        known = learner.schema.fields
        try:
            tail, tables = Tail(partitions), coalesced(batches)
            for rows in tail.held_back_from(tables) if learner.settings.adaptive else tables:
                self.learn(learner, rows, index, result.read, result)
            result.tails = [(tail.rows, index, result.read)] if tail.rows else []
            result.state = learner.state_with_labels(copied=False)
        except StreamNBError as error:
            result.error = error
        schema = learner.schema
        for name in (name for name in schema.fields if name not in known):
            decision = Decision(schema.fields[name].kind, schema.reasons[name])
            if name not in schema.sample.fields:
                result.new_fields[name] = decision
            elif name in schema.groups[COUNTED]:
                result.words[name] = decision
        return result

    def learn(
        self, learner: Learner, rows: pa.Table, index: int, before: int, result: Partial
    ) -> None:
        """Learn rows of the partition `index`, which has so many `before` them."""
        if self.shape is not RowKind.RECORDS:
            rows = self.shape.without_tombstones(self._unlearned(rows, result))
        table, label, targets = self.shape.table(rows), learner.settings.label, None
        if self.shape is not RowKind.MESSAGES and label in rows.column_names:
            targets = frames.to_targets(rows[label], table.size)  # so that they keep their type
        for batch in Encoder(table, learner.schema, True, targets).batches():
            learner.learn(batch)
            if batch.rejected or batch.misfits:
                origin, ids = Origin("Spark"), self._ids(rows, index, before)
                self._refuse(SourceBatch(origin, table, ids, lambda _: {}), batch, result)
        result.read += table.size

    def _unlearned(self, rows: pa.Table, result: Partial) -> pa.Table:
        """Notes how far the messages reach, and leaves out those that the model holds."""
        places, fresh = pl.DataFrame(rows.select(list(POSITION))), np.ones(len(rows), np.bool_)
        groups = places.with_row_index().partition_by("topic", "partition", as_dict=True)
        for key, group in groups.items():
            offsets, place = group["offset"].to_numpy(), (key[0], key[1])
            fresh[group["index"].to_numpy()] = offsets >= self.learned.offsets.get(place, 0)
            result.offsets[place] = max(result.offsets.get(place, 0), int(offsets.max()) + 1)
        if self.shape is RowKind.MESSAGES and STAMP in rows.column_names and not fresh.all():
            self._check_same_topic(rows.filter(~fresh))
        result.repeated += len(rows) - int(fresh.sum())
        return rows.filter(fresh)

    def _check_same_topic(self, skipped: pa.Table) -> None:
        """Spark gives no topic's id. But a message that the model holds is older than the model."""
        oldest = pc.min(skipped[STAMP]).as_py()
        if oldest and oldest.timestamp() > self.learned.by:
            raise StreamNBError(
                f"The messages of {skipped['topic'][0]} are newer than the model, yet lie before "
                "its offsets: the topic was deleted and created again. Learn into a new model "
                "directory, or run `stream-nb learn --again --until-end` on the topic first."
            )

    def _ids(self, rows: pa.Table, index: int, before: int) -> list[str]:
        if self.shape is RowKind.RECORDS:
            return [f"{index}:{before + row + 1}" for row in range(len(rows))]
        places = zip(*(rows[name].to_pylist() for name in POSITION), strict=True)
        return [":".join(map(str, place)) for place in places]

    def _refuse(self, source: SourceBatch, batch: TypedRows, result: Partial) -> None:
        if self.strict:
            row, error = min([*batch.rejected, *batch.misfits], key=lambda each: each[0])
            raise advised(error, batch.schema, f"{source.place(row)}: ")
        result.keep_rejected(rejected_lines(source, batch.faults))
        result.misfits.update(error.field for _, error in batch.misfits)


def combined(parts: Iterable[Partial]) -> Partial:
    """Give them in order, so that classes, spellings and kinds are those that came first."""
    whole, learner = Partial(), None
    for part in parts:
        whole.read, whole.repeated = whole.read + part.read, whole.repeated + part.repeated
        whole.misfits += part.misfits
        whole.tails += part.tails
        whole.offsets = _furthest(whole.offsets, part.offsets)
        whole.kinds_differ |= part.kinds_differ or not _agree(whole.new_fields, part.new_fields)
        whole.words = part.words | whole.words
        for name in whole.words.keys() & whole.new_fields.keys():
            if whole.new_fields[name].kind in ("numeric", "binned"):  # which would lose the words
                whole.new_fields[name], whole.kinds_differ = whole.words[name], True
        whole.error = whole.error or part.error
        if whole.error or whole.kinds_differ:
            continue
        try:
            whole.keep_rejected(part.rejected)
            theirs = Learner.from_state(part.state)
            learner = merged(learner, theirs) if learner else theirs
        except StreamNBError as error:
            whole.error = error
    whole.state = learner.state_with_labels(copied=False) if learner else {}
    return whole


def _furthest(ours: Offsets, theirs: Offsets) -> Offsets:
    return ours | {key: max(offset, ours.get(key, 0)) for key, offset in theirs.items()}


def _agree(ours: dict[str, Decision], theirs: Mapping[str, Decision]) -> bool:
    """Adds to `ours` the fields that only the others have."""
    kinds, agreed = {name.casefold(): decision.kind for name, decision in ours.items()}, True
    for name, decision in theirs.items():
        if name.casefold() not in kinds:
            ours[name] = decision
        elif kinds[name.casefold()] != decision.kind:
            agreed = False
    return agreed
