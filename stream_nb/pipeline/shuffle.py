"""The stage that shuffles the records. The order depends only on the seed and their number."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stream_nb.batches import TypedBatch, TypedStream
from stream_nb.connectors.source import Origin, SourceBatch
from stream_nb.errors import StreamNBError
from stream_nb.native.arrays import NONE, Array
from stream_nb.records.batch import TypedRows, blank_rows, retyped
from stream_nb.records.table import Records

MAX_BYTES = 10**9  # of typed records

_CELLS = 1 << 19  # in a batch
_COPIED_BYTES = 64  # about what a value takes that is kept for the output


class _Copied(Records):
    """Only the fields that the output and the joiner look up."""

    def __init__(self, columns: Mapping[str, list[Any]], size: int) -> None:
        self._columns, self.size = columns, size

    def values(self, name: str) -> list[Any]:
        return self._columns[name]


def shuffled(items: TypedStream, seed: int, copied: Sequence[str] | None) -> TypedStream:
    """Refusals go on at once. `copied` names the fields that are looked up later, if any row is."""
    batches, held = list[TypedRows](), 0
    ids, columns = list[Any](), {name: list[Any]() for name in copied or ()}
    for batch in (item for item in items if isinstance(item, TypedBatch)):
        source, typed = batch.source, batch.typed
        batches.append(typed._replace(rejected=[], misfits=()))
        held += sum(array.nbytes for array in typed.rows)
        if copied is not None:
            rows = typed.accepted.tolist()
            ids += map(source.ids.__getitem__, rows)
            for name, column in columns.items():
                column.extend(map(source.table.values(name).__getitem__, rows))
            held += len(rows) * (len(columns) + 1) * _COPIED_BYTES
        if held > MAX_BYTES:
            raise StreamNBError(
                f"--shuffle holds the records in memory, and these pass its limit of "
                f"{MAX_BYTES / 1e9:g} GB. Replay a sample, or shuffle the file beforehand."
            )
        none = typed._replace(rows=typed.rows.part(0, 0), accepted=typed.accepted[:0])
        yield batch._replace(typed=none)
    if not batches:
        return
    whole = _joined(batches)
    order = np.random.default_rng(seed).permutation(whole.stop)
    origin = Origin(source.origin.name)
    stride = max(_CELLS // (len(whole.schema.fields) + 8), 1)
    for start in range(0, whole.stop, stride):
        chosen = order[start : start + stride]
        size, done = len(chosen), (start + len(chosen)) / whole.stop
        table = _Copied({name: _at(column, chosen) for name, column in columns.items()}, size)
        part = whole._replace(rows=whole.rows.take(chosen), accepted=np.arange(size), stop=size)
        mixed = SourceBatch(origin, table, _at(ids, chosen), source.positions, done)
        yield TypedBatch(batch.learner, mixed, part)


def _at(column: list[Any], rows: Array) -> list[Any]:
    return list(map(column.__getitem__, rows.tolist())) if column else []


def _joined(batches: list[TypedRows]) -> TypedRows:
    """One batch, with the fields of the last. It empties the list, so that memory is freed."""
    schema, size = batches[-1].schema, sum(len(typed.accepted) for typed in batches)
    kept = {n: x for typed in batches for n, x in typed.schema.sample.latest.items()}
    rows, data, labels = blank_rows(size, schema), bytearray(), dict[Any, int]()
    stop = size
    while batches:
        typed = batches.pop()
        own = retyped(typed.rows.part(0, len(typed.accepted)), typed.schema, schema, kept)
        steps, numbers, binned, cells, own_data = own
        here, stop = slice(stop - len(steps), stop), stop - len(steps)
        numbered = [labels.setdefault(label, len(labels)) for label in typed.labels]
        rows.steps[here] = steps
        rows.steps["label"][here] = np.array([*numbered, NONE])[steps["label"]]
        rows.numbers[here], rows.binned[here], rows.cells[here] = numbers, binned, cells + len(data)
        data += own_data.data
    rows = rows._replace(data=np.frombuffer(memoryview(data).toreadonly(), np.uint8))
    schema = schema.with_sample(dataclasses.replace(schema.sample, latest=kept))
    return TypedRows(schema, rows, list(labels), np.arange(0), [], 0, size)
