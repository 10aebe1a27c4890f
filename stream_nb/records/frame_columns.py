"""Typing by column for a polars frame, whose columns have types of their own."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from stream_nb.native.arrays import Array
from stream_nb.records import values
from stream_nb.records.batch import Distinct, spans_of
from stream_nb.records.cells import MAX_BYTES, Column
from stream_nb.records.columns import Columns, distinct
from stream_nb.records.limits import MAX_DEPTH
from stream_nb.records.names import Shape
from stream_nb.records.number_parser import UNSURE, read_numbers
from stream_nb.records.table import unnamed


class FrameColumns(Columns):
    """Some rows of a frame. Its strings are typed as cells are. `shapes` names the bags."""

    def __init__(self, frame: pl.DataFrame, shapes: Mapping[str, Shape]) -> None:
        bags: dict[str, pl.DataFrame] = {}
        for name in [name for name, shape in shapes.items() if Shape.LIST in shape]:
            if name in frame.columns and (found := _fields(unnamed(frame[name]), name, bags)):
                bags |= found
                # An empty list is no bag, but a list of no tokens.
                empty = (unnamed(frame[name]).list.len() == 0).arg_true()
                rest = pl.Series([[]], dtype=pl.List(pl.String)).gather(
                    pl.repeat(None, frame.height, dtype=pl.UInt32, eager=True).scatter(empty, 0)
                )
                frame = frame.with_columns(rest.alias(name))
        self._frame, self._types = frame, dict(zip(frame.columns, frame.dtypes, strict=True))
        self._begin(frame.columns, frame.height, bags)
        for name in shapes.keys() & self._types.keys():
            if self._types[name] == pl.List(pl.String):  # with a null, tokens are a bag
                lists = unnamed(frame[name])
                if _items(lists).has_nulls():
                    self.by_row |= lists.list.contains(None).fill_null(False).to_numpy()

    def distinct(self, name: str) -> Distinct:
        column = self._scalars(name)
        return (
            Distinct([None], np.zeros(self._size, np.int64)) if column is None else distinct(column)
        )

    def present(self, name: str, inside: bool) -> Array:
        column = unnamed(self._frame[name])
        present = column.is_not_null()
        if inside:
            return present.to_numpy()
        if column.dtype == pl.String:
            present &= ~column.is_in(values.MISSING)
        elif column.dtype.is_float():
            present &= column.is_not_nan()
        elif column.dtype == pl.List:
            present &= column.list.len() > 0
        return present.to_numpy()

    def is_nested(self, name: str) -> bool:
        return self._types[name].is_nested() or self._types[name].is_object()

    def _strings(self, name: str) -> Column | None:
        column = self._scalars(name)
        if column is None or column.dtype != pl.String or column.estimated_size() > MAX_BYTES:
            return None
        return Column.of_series(column)

    def _floats(self, names: list[str]) -> Array:
        if all(type(self._types.get(name)) is pl.Float64 for name in names):
            return np.array(self._frame[names].to_numpy(), order="C")
        return np.stack(list(map(self._column_of_floats, names)), axis=1)

    def _plain_floats(self, name: str) -> Array:
        self.by_row |= self._types.get(name) == pl.Duration
        return super()._plain_floats(name)

    def _seconds(self, name: str, own_clock: bool) -> Array:
        column = self._scalars(name)
        if column is not None and column.dtype == pl.Date:
            column = column.cast(pl.Datetime("ms"))
        if column is None or column.dtype != pl.Datetime:
            return super()._seconds(name, own_clock)
        if own_clock:
            return (column.dt.replace_time_zone(None).dt.epoch("ms") // 1000).cast(float).to_numpy()
        return _in_seconds(column.dt.epoch("us"))

    def _own_texts(self, name: str, case_sensitive: bool) -> Array:
        if self._types.get(name) == pl.List(pl.String):
            return self._added(_token_lists(unnamed(self._frame[name]), case_sensitive))
        return super()._own_texts(name, case_sensitive)

    def _scalars(self, name: str) -> pl.Series | None:
        """The column, if it is there and holds single values."""
        column = unnamed(self._frame[name]) if name in self._types else None
        if column is None or column.null_count() == self._size:
            return None
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
            self.by_row |= column.is_not_null().to_numpy()
            return None
        return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column

    def _column_of_floats(self, name: str) -> Array:
        column = self._scalars(name)
        if column is None:
            return np.full(self._size, np.nan)
        if column.dtype == pl.Duration:
            return _in_seconds(column.dt.total_microseconds())
        if column.dtype.is_temporal():
            return np.where(column.is_null().to_numpy(), np.nan, UNSURE)
        if column.dtype == pl.String or column.dtype.is_decimal():
            return read_numbers(Column.of_series(column.cast(pl.String)).cells, [0], b".")[:, 0]
        return column.cast(pl.Float64).to_numpy()


def _in_seconds(microseconds: pl.Series) -> Array:
    """polars would multiply by the reciprocal, which rounds differently."""
    seconds: Array = microseconds.cast(pl.Float64).to_numpy() / 1e6
    return seconds


def _token_lists(column: pl.Series, case_sensitive: bool) -> list[bytes]:
    """A list's cell is that of an empty list, and then a piece for each token."""
    lengths = column.list.len()
    tokens, opening = distinct(column.filter(lengths > 0).explode()), values.to_text([], False)
    pieces = [values.to_text([t], case_sensitive).removeprefix(opening) for t in tokens.values]
    ordered = np.array(pieces, object)[tokens.positions].tolist()
    spans = spans_of(lengths.fill_null(0).to_numpy().astype(np.int64)).tolist()
    return [
        opening + b"".join(ordered[start:end]) if present else b""
        for (start, end), present in zip(spans, column.is_not_null().to_list(), strict=True)
    ]


def _fields(
    column: pl.Series, name: str, known: Mapping[str, pl.DataFrame]
) -> dict[str, pl.DataFrame] | None:
    """The fields of a column of lists, unless it holds tokens or something unusual."""
    if not isinstance(column.dtype, pl.List) or not (
        column.dtype.inner.is_nested() or column.dtype.inner.is_numeric()
    ):
        return None
    found: dict[str, pl.DataFrame] = {}
    rows = pl.Series(np.arange(len(column)))
    for inner, at, cells in _leaves(column, rows, name, MAX_DEPTH // 2):
        if cells is None or inner in found or inner in known:
            return None
        keys = cells.clear(len(cells))
        found[inner] = pl.DataFrame({"row": at, "key": keys, "value": cells})
    return found


def _leaves(
    column: pl.Series, rows: pl.Series, name: str, depth: int
) -> Iterator[tuple[str, pl.Series, pl.Series | None]]:
    """Each field in a nested column, with its rows and its values, or None for another type."""
    dtype = column.dtype
    if dtype == pl.List and depth:
        lengths = column.list.len().fill_null(0)
        rows = pl.Series(rows.to_numpy().repeat(lengths.to_numpy()))
        yield from _leaves(_items(column), rows, name, depth - 1)
    elif dtype == pl.Struct and depth:
        for part in column.struct.unnest():
            yield from _leaves(unnamed(part), rows, f"{name}.{part.name.strip()}", depth - 1)
    elif dtype in (pl.String, pl.Boolean, pl.Null) or dtype.is_integer() or dtype.is_float():
        cells = (column.cast(pl.Float64) if dtype.is_float() else column).cast(pl.String)
        cells = '"' + cells if dtype == pl.String else cells
        yield name, rows.filter(cells.is_not_null()), cells.drop_nulls()
    else:
        yield name, rows, None


def _items(lists: pl.Series) -> pl.Series:
    return lists.explode(empty_as_null=False, keep_nulls=False)
