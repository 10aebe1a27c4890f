"""From a table to batches: by columns where that is safe, and record by record for the rest."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.errors import RecordError
from stream_nb.model.model import BINNED, NUMBERS
from stream_nb.model.rows import Rows
from stream_nb.native.arrays import NONE, Array, resized
from stream_nb.records import values
from stream_nb.records.batch import Distinct, TypedRows, blank_rows, with_records
from stream_nb.records.schema import Schema, Typed
from stream_nb.records.table import Table

if TYPE_CHECKING:
    from stream_nb.records.columns import Columns

_MAX_CELLS = 1 << 21  # in a batch, so that a model of many fields takes fewer rows at a time
_FEW = 16  # so many rows are quicker to type one by one than as columns


class Encoder:
    """Types one table, a stretch at a time.

    With `learning`, labels, weights and times are read, and the schema grows by new fields.
    `targets` are labels that come beside the table, and keep their types.
    """

    def __init__(
        self, table: Table, schema: Schema, learning: bool, targets: Distinct | None = None
    ) -> None:
        self._table, self._learning, self._targets = table, learning, targets
        self.schema = schema
        self.done = 0

    def batches(self) -> Iterator[TypedRows]:
        while self.done < self._table.size:
            yield self.take(self._table.size)

    def take(self, limit: int, *, stop_at_refusal: bool = False) -> TypedRows:
        """The next batch, of at most `limit` records.

        With `stop_at_refusal` it ends before a refused record, or is that record alone.
        """
        start = self.done
        stop = min(start + limit, start + self._most_rows(), self._table.size)
        rows, labels, doubtful = self._by_columns(start, stop)
        typed: dict[int, Typed] = {}
        rejected = []
        for row in (np.flatnonzero(doubtful) + start).tolist():
            if row >= stop:
                break
            try:
                typed[row - start] = self._alone(row)
            except RecordError as error:
                if stop_at_refusal:
                    stop = max(row, start + 1)
                rejected += [(row, error.with_traceback(None))] if row < stop else []
            stop = min(stop, max(row + 1, start + self._most_rows()))
        rows = self._widened(rows.part(0, stop - start))
        where = np.fromiter(typed, np.int64, len(typed))
        rows = with_records(rows, where, list(typed.values()))
        rows.steps["label"][where] = [_position(labels, record.label) for record in typed.values()]
        accepted = np.arange(start, stop)
        if rejected:
            accepted = np.delete(accepted, [row - start for row, _ in rejected])
            rows = rows.take(accepted - start)
        self.done = stop
        return TypedRows(self.schema, rows, labels, accepted, rejected, start, stop)

    def _most_rows(self) -> int:
        return _MAX_CELLS // (len(self.schema.fields) + 8)

    def _alone(self, row: int) -> Typed:
        record = self._table.record(row)
        if not self._learning:
            return self.schema.read(record)
        if self._targets:
            label = self._targets.values[self._targets.positions[row]]
            typed, self.schema = self.schema.read_to_learn(record, label)
            return typed
        typed, self.schema = self.schema.read_to_learn(record)
        return typed._replace(label=values.spelling(typed.label))

    @functools.cached_property
    def _frame(self) -> tuple[Any, Array]:
        schema, table = self.schema, self._table
        numeric = {*schema.groups[NUMBERS], *schema.groups[BINNED], schema.settings.weight}
        matches = zip(table.names, schema.names.match(table.names), strict=True)
        return table.columns([name for name, match in matches if match in numeric])

    def _by_columns(self, start: int, stop: int) -> tuple[Rows, list[Any], Array]:
        """The rows and their labels, and which of the rows need to be typed alone after all."""
        schema, roles = self.schema, self.schema.settings.roles
        if stop - start <= _FEW or not self._table.names or self._frame[0] is None:
            return blank_rows(stop - start, schema), [], np.ones(stop - start, np.bool_)
        from stream_nb.records.columns import Columns

        frame, irregular = self._frame[0][start:stop], self._frame[1][start:stop]
        frame.columns = schema.names.match(frame.columns)
        columns, labels = Columns(frame, schema), list[Any]()
        rows = columns.features()
        if self._learning:
            labels, rows.steps["label"] = self._labels(columns, start, stop)
            if "weight" in roles:
                rows.steps["weight"] = columns.weights(roles["weight"])
            if schema.settings.timed:
                rows.steps["time"] = columns.times(roles["time"])
        doubtful = irregular | columns.doubtful
        for name in frame.columns:
            if not schema.knows(name) and self._matters(name, frame[name].dtype):
                doubtful |= columns.present(name, inside=bool(schema.names.container_of(name)))
        return rows, labels, doubtful

    def _labels(self, columns: "Columns", start: int, stop: int) -> tuple[list[Any], Array]:
        if self._targets:
            found = Distinct(self._targets.values, self._targets.positions[start:stop])
            labels = columns.converted(found, self.schema.labels.read)
        else:
            found = columns.distinct(self.schema.settings.roles.get("label"))
            labels = list(map(values.spelling, columns.converted(found, self.schema.labels.read)))
        known = np.array([NONE if label is None else i for i, label in enumerate(labels)])
        return labels, known[found.positions]

    def _matters(self, name: str, dtype: Any) -> bool:
        """Whether a value in a column that is no known field can make a difference."""
        schema = self.schema
        if container := schema.names.container_of(name):
            field = schema.fields.get(container)
            return container != schema.settings.id and (field is None or field.kind != "ignored")
        nested = dtype.is_nested() or dtype.is_object()
        return (
            self._learning or nested or name != name.strip() or schema.names.resembles_known(name)
        )

    def _widened(self, rows: Rows) -> Rows:
        """Make room for the fields that were first seen in these rows."""
        steps, numbers, binned, cells, data = rows
        numeric, _, counted = map(len, self.schema.groups)
        if numbers.shape[1] < numeric:
            numbers = np.pad(
                numbers, ((0, 0), (0, numeric - numbers.shape[1])), constant_values=np.nan
            )
        if cells.shape[1] < counted:
            cells = resized(cells, len(cells), counted, 2)
        return Rows(steps, np.ascontiguousarray(numbers), binned, cells, data)


def _position(labels: list[Any], label: Any) -> int:
    if label is None:
        return NONE
    labels.append(label)
    return len(labels) - 1
