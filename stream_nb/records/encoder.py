"""Types a table into batches: by column where that is safe, and by row for the rest."""

import functools
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import Any

import numpy as np

from stream_nb.errors import RecordError
from stream_nb.model.model import COUNTED
from stream_nb.model.rows import Rows
from stream_nb.native.arrays import NONE, Array
from stream_nb.records import values
from stream_nb.records.batch import (
    Distinct,
    TypedRows,
    blank_rows,
    blank_steps,
    with_records,
)
from stream_nb.records.columns import Columns
from stream_nb.records.grid import Grid
from stream_nb.records.inference import SAMPLE
from stream_nb.records.limits import MAX_NUMBER
from stream_nb.records.names import object_prefixes
from stream_nb.records.sample import WHOLE_RECORDS
from stream_nb.records.schema import Schema, Typed, as_mapping
from stream_nb.records.table import Table
from stream_nb.settings import TEXT_KINDS

_MAX_CELLS = 1 << 21  # in a batch, so that a model of many fields takes fewer rows at a time
_SPAN = np.complex128  # a start and an end as one item, which numpy copies far faster than two
_FEW = 16  # so many rows are quicker to type by row than by column


class Encoder:
    """Types one table, a stretch at a time.

    With `learning`, labels, weights and times are read, and the schema grows by new fields. Records
    are sampled ahead of their typing, so that a large table has its final kinds from its first row.
    `targets` are labels that come beside the table, and keep their types. `weights` come beside it
    too, and multiply those of the records.
    """

    def __init__(
        self,
        table: Table,
        schema: Schema,
        learning: bool,
        targets: Distinct | None = None,
        weights: Array | None = None,
    ) -> None:
        self._table, self._learning = table, learning
        self._targets, self._weights = targets, weights
        self.schema = schema
        self.done = 0
        self._looked = 0  # the rows before this one have been sampled, where there was need to
        self._unsampled: int | None = None  # the next row that must be, if typing has met it
        self._numbers: dict[int, int] = {}  # by row, of those that the sample's `latest` has
        self._refused: dict[int, RecordError] = {}
        self._frames: tuple[Any, tuple[Any, ...]] | None = None
        if learning and table.size and not schema.settled:
            schema.check_times(table.records(SAMPLE))
        self._look_at_first_records()

    def batches(self) -> Iterator[TypedRows]:
        while self.done < self._table.size:
            yield self.take(self._table.size)

    def take(self, limit: int, *, stop_at_refusal: bool = False) -> TypedRows:
        """The next batch, of at most `limit` records.

        With `stop_at_refusal` it ends before a refused record, or is that record alone. A record
        with a misfit is then refused too.
        """
        self._look_at_first_records()
        start, schema = self.done, self.schema
        stop = min(start + limit, start + self._most_rows(), self._table.size)
        if self._learning and schema.sample.is_complete:
            stop = min(stop, self._looked)
        rows, labels, left = self._by_column(start, stop)
        left[[row - start for row in self._refused if start <= row < stop]] = True
        by_row = (np.flatnonzero(left) + start).tolist()
        typed, rejected, stop = self._typed_by_row(by_row, start, stop, stop_at_refusal)
        numbers = {row - start: n for row, n in self._numbers.items() if start <= row < stop}
        if self._unsampled is not None:
            self._look_ahead(by_row[by_row.index(self._unsampled) :])
            if stop == start:
                return self.take(limit, stop_at_refusal=stop_at_refusal)
        rows = rows.part(0, stop - start)
        where = np.fromiter(typed, np.int64, len(typed))
        rows = with_records(rows, where, list(typed.values()))
        rows.steps["label"][where] = [_appended(labels, record.label) for record in typed.values()]
        rows.steps["sample"][list(numbers)] = list(numbers.values())
        misfits = [(start + row, error) for row in typed for error in typed[row].misfits]
        accepted = np.arange(start, stop)
        if rejected:
            accepted = np.delete(accepted, [row - start for row, _ in rejected])
            rows = rows.take(accepted - start)
        self.done = stop
        return TypedRows(schema, rows, labels, accepted, rejected, start, stop, misfits)

    def _typed_by_row(
        self, rows: list[int], start: int, stop: int, strict: bool
    ) -> tuple[dict[int, Typed], list[tuple[int, RecordError]], int]:
        """The records by their place in the batch, the refusals, and where the batch ends."""
        typed, rejected = dict[int, Typed](), list[tuple[int, RecordError]]()
        for row in rows:
            try:
                record, is_evidence = self._by_row(row)
                if is_evidence and row >= self._looked:
                    self._unsampled = row
                    return typed, rejected, row
                if strict and record.misfits:
                    raise record.misfits[0]
                typed[row - start] = record
            except RecordError as error:
                if strict and row > start:
                    return typed, rejected, row
                rejected.append((row, error.with_traceback(None)))
                if strict:
                    return typed, rejected, row + 1
        return typed, rejected, stop

    def _look_at_first_records(self) -> None:
        """While the sample is complete it takes every record, and no column need be searched."""
        sampling = self._learning and self.schema.sample.is_complete
        if sampling and self._looked <= self.done < self._table.size:
            self._look_ahead(range(self.done, self._table.size))

    def _look_ahead(self, rows: Sequence[int]) -> None:
        """Sample the first of these rows, and take up the kinds that they show."""
        sampler, numbers = self.schema.sampler(self._table.declared), {}
        self._numbers, self._refused, self._unsampled = {}, {}, None
        for row in rows[:WHOLE_RECORDS]:
            self._looked = row + 1
            try:
                record = self._table.record(row)
                if self.schema.read_labelled(record, *self._label_and_weight(row))[1]:
                    numbers[row] = sampler.add(as_mapping(record))
            except RecordError as error:
                self._refused[row] = error.with_traceback(None)
            if len(numbers) >= SAMPLE and not sampler.is_open:
                break
        if numbers:
            self.schema = self.schema.after(sampler)
            self._numbers = {row: n for row, n in numbers.items() if n in self.schema.sample.latest}

    def _most_rows(self) -> int:
        return _MAX_CELLS // (len(self.schema.fields) + 8)

    def _by_row(self, row: int) -> tuple[Typed, bool]:
        if row in self._refused:
            raise self._refused[row]
        record = self._table.record(row)
        if not self._learning:
            return self.schema.read(record), False
        typed, is_evidence = self.schema.read_labelled(record, *self._label_and_weight(row))
        label = typed.label if self._targets else values.spelling(typed.label)
        return typed._replace(label=label), is_evidence

    def _label_and_weight(self, row: int) -> tuple[Any, float]:
        label = self._targets.values[self._targets.positions[row]] if self._targets else ...
        return label, 1.0 if self._weights is None else float(self._weights[row])

    @functools.cached_property
    def _typed_targets(self) -> tuple[list[Any], Array]:
        targets = self._targets or Distinct([], np.arange(0))
        return targets.converted(self.schema.rules["label"].by_row)

    def _read(self) -> tuple[Any, ...]:
        """The columns, irregular rows, bags and their shapes, read again if the fields change."""
        schema = self.schema
        texts = (name for name in schema.groups[COUNTED] if schema.fields[name].kind in TEXT_KINDS)
        shapes = schema.names.bags_around(texts)
        if not self._frames or self._frames[0] != shapes:
            table = self._table.with_bags(shapes)
            frame, irregular = table.columns() if table.names else Table.columns(table)
            self._frames = shapes, (frame, irregular, table.bags(), shapes)
        return self._frames[1]

    def _columns(self, start: int, stop: int) -> Columns:
        frame, _, bags, shapes = self._read()
        part, names = frame[start:stop], self.schema.names.match(frame.columns)
        if not isinstance(part, Grid):
            from stream_nb.records.frame_columns import FrameColumns

            part.columns = names
            return FrameColumns(part, shapes)
        if bags:
            from stream_nb.records.bags import between

            bags = {name: between(bag, start, stop) for name, bag in bags.items()}
        return Columns(part.renamed(names), bags)

    def _by_column(self, start: int, stop: int) -> tuple[Rows, list[Any], Array]:
        """The rows and their labels, and which of the rows are left to be typed by row."""
        schema = self.schema
        if stop - start <= _FEW or (read := self._read())[0] is None:
            return blank_rows(stop - start, schema), [], np.ones(stop - start, np.bool_)
        _, irregular, _, shapes = read
        columns, labels = self._columns(start, stop), list[Any]()
        rows = self._features(columns, stop - start)
        if self._learning:
            labels, rows.steps["label"] = self._labels(columns, start, stop)
            for role, name in schema.step_roles.items():
                rows.steps[role] = schema.rules[role].by_column(columns, [name])
            if self._weights is not None:
                with np.errstate(over="ignore"):
                    rows.steps["weight"] *= self._weights[start:stop]
                columns.by_row |= rows.steps["weight"] > MAX_NUMBER
        left = irregular[start:stop] | columns.by_row
        objects = () if self._table.has_fixed_names else object_prefixes(shapes)
        for name in columns.names:
            if name.startswith(objects) or (
                not schema.knows(name) and self._matters(name, columns.is_nested(name))
            ):
                left |= columns.present(name, inside=bool(schema.names.container_of(name)))
            elif self._learning and name in schema.sample.fields:
                unseen = max(self._looked - start, 0)
                left[unseen:] |= columns.present(name, inside=False)[unseen:]
        for name in filter(self._needs_rows, columns.bags):
            left[columns.bags[name]["row"].to_numpy()] = True
        return rows, labels, left

    def _needs_rows(self, name: str) -> bool:
        """Whether the records with this field of a bag must be typed by row."""
        schema, field = self.schema, self.schema.fields.get(name)
        return (
            field is None
            or field.kind not in (*TEXT_KINDS, "ignored")
            or (self._learning and name in schema.sample.fields)
            or name in schema.settings.roles.values()
        )

    def _features(self, columns: Columns, size: int) -> Rows:
        """Neighbouring fields with one rule are read in one call."""
        numbers, binned, counted = (
            [rule.by_column(columns, [*run]) for rule, run in groupby(names, self.schema.rule_of)]
            for names in self.schema.groups
        )
        spans = [each.view(_SPAN) for each in chain.from_iterable(counted)]
        cells = _side_by_side(spans, size, _SPAN).view(np.int64).reshape(size, -1, 2)
        return Rows(
            blank_steps(size),
            _side_by_side(numbers, size, float),
            _side_by_side(binned, size, float),
            cells,
            columns.buffer.finish(),
        )

    def _labels(self, columns: Columns, start: int, stop: int) -> tuple[list[Any], Array]:
        """The distinct labels, and each row's position among them."""
        rule, name = self.schema.rules["label"], self.schema.settings.roles.get("label")
        if self._targets:
            positions, (labels, refused) = self._targets.positions[start:stop], self._typed_targets
        else:
            found = rule.by_column(columns, [name])
            positions, (labels, refused) = found.positions, found.converted(rule.by_row)
            labels = list(map(values.spelling, labels))
        if refused.any():
            columns.by_row |= refused[positions]
        return list(labels), _positions(labels)[positions]

    def _matters(self, name: str, nested: bool) -> bool:
        """Whether a value in a column that is no known field can make a difference."""
        schema = self.schema
        if container := schema.names.container_of(name):
            field = schema.fields.get(container)
            return container != schema.settings.id and (field is None or field.kind != "ignored")
        return (
            self._learning or nested or name != name.strip() or schema.names.resembles_known(name)
        )


def _side_by_side(matrices: list[Array], size: int, dtype: Any) -> Array:
    if len(matrices) == 1:
        return matrices[0]
    return np.hstack([np.zeros((size, 0), dtype), *matrices])


def _positions(labels: list[Any]) -> Array:
    """The position of each label, or NONE for one that is missing."""
    return np.array([NONE if label is None else i for i, label in enumerate(labels)], np.int32)


def _appended(labels: list[Any], label: Any) -> int:
    if label is None:
        return NONE
    labels.append(label)
    return len(labels) - 1
