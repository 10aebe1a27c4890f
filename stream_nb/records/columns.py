"""Typing by column, with polars. It marks the rows that must be typed by row after all."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from stream_nb.model.terms import calendar_cell, category_cell
from stream_nb.native.arrays import Array
from stream_nb.records import values
from stream_nb.records.batch import Distinct, any_too_large, pack, spans_of
from stream_nb.records.case_folding import fold_all
from stream_nb.records.limits import MAX_NUMBER
from stream_nb.records.table import unnamed

_BEFORE_SPELLING = category_cell("", " ")[:-1]
_MANY = 256  # distinct categories
_SHORT = 2048  # rows, which a dict gets through before polars has planned its query
_SIMPLE = r"^(?:[A-Za-z][ -~]{2,}[!-~]|[1-9][0-9]*)$"  # lowering it gives its key
_USUAL_EPOCHS = (3e8, 1e10)  # in seconds. Outside lie the dates that are written as one number
_ISO_TIME = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:[0-5]\d(\.\d{1,6})?(Z|[+-][01]\d:[0-5]\d)?$"


Cells = tuple[Array, bytes]  # each row's start and end, in these bytes


class Columns:
    """Some rows of a frame, whose columns bear the schema's names. An absent column is missing.

    Each method reads columns as one type of value, and marks in `by_row` the rows whose value is
    unusual or may be refused. What it returns for those rows means nothing.
    """

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame, self._types = frame, dict(zip(frame.columns, frame.dtypes, strict=True))
        self._size = frame.height
        self.by_row = np.zeros(frame.height, np.bool_)

    def numbers(self, names: list[str]) -> Array:
        """A matrix with a column for each name."""
        if all(type(self._types.get(name)) is pl.Float64 for name in names):
            matrix: Array = np.array(self._frame[names].to_numpy(), order="C")
        else:
            matrix = np.stack([self._floats(self._scalars(n)).to_numpy() for n in names], axis=1)
        if any_too_large(matrix.reshape(-1)):
            self.by_row |= (np.abs(matrix) > MAX_NUMBER).any(axis=1)
        return matrix

    def categories(self, name: str, convert: Callable[[Any], bytes], case_sensitive: bool) -> Cells:
        found = self.distinct(name)
        if len(found.values) > _MANY and isinstance(found.values[0], str):
            spans, data = _many_categories(pl.Series(found.values), convert, case_sensitive)
        else:
            spans, data = pack(list(map(convert, found.values)))
        return spans.take(found.positions, axis=0), data

    def texts(self, name: str, case_sensitive: bool) -> Cells:
        if self._types.get(name) == pl.List(pl.String):
            return _token_lists(unnamed(self._frame[name]), case_sensitive)
        column = self._scalars(name)
        if column is None:
            return np.zeros((self._size, 2), np.int64), b""
        if column.dtype != pl.String:
            return pack([values.to_text(value, case_sensitive) for value in column.to_list()])
        spans, text = _joined(column)
        data, spans, left = fold_all(text, spans, case_sensitive)
        exact = b""
        if left.any():
            cells = [values.to_text(text, case_sensitive) for text in column.filter(left).to_list()]
            spans[left], exact = pack(cells, len(data))
        return spans, b"".join([data.data, exact])

    def calendars(self, name: str) -> Cells:
        times = self._datetimes(name, own_clock=True)
        if times is None:
            seconds = values.epoch_seconds(self._plain_numbers(name))
            unusual = (seconds < _USUAL_EPOCHS[0]) | (seconds > _USUAL_EPOCHS[1])
            self.by_row |= unusual
            whole = pl.Series(np.where(unusual, np.nan, seconds), nan_to_null=True).cast(pl.Int64)
            times = (whole * 1000).cast(pl.Datetime("ms"))
        hours, weekdays, months = (
            part.cast(pl.Int32) for part in (times.dt.hour(), times.dt.weekday(), times.dt.month())
        )
        found = distinct(hours * 256 + weekdays * 16 + months)
        cells = [calendar_cell(n >> 8, n >> 4 & 15, n & 15) if n else b"" for n in found.values]
        spans, data = pack(cells)
        return spans.take(found.positions, axis=0), data

    def distinct(self, name: str) -> Distinct:
        column = self._scalars(name)
        return (
            Distinct([None], np.zeros(self._size, np.int64)) if column is None else distinct(column)
        )

    def weights(self, name: str) -> Array:
        weights = self._plain_numbers(name)
        self.by_row |= weights < 0
        return np.nan_to_num(weights, nan=1.0)

    def times(self, name: str, half_life: float) -> Array:
        if (times := self._datetimes(name, own_clock=False)) is not None:
            seconds: Array = times.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6
        else:
            seconds = values.epoch_seconds(self._plain_numbers(name))
        self.by_row |= values.is_future(seconds, half_life)
        return seconds

    def present(self, name: str, inside: bool) -> Array:
        """Which rows have a value in a column that is not typed.

        `inside` an object that a field takes whole, even a missing one shows that it is there.
        """
        column = unnamed(self._frame[name])
        present = column.is_not_null()
        if inside:
            return present.to_numpy()
        if column.dtype == pl.String:
            present &= ~column.is_in(values.MISSING)
        elif column.dtype.is_float():
            present &= column.is_not_nan()
        return present.to_numpy()

    def _scalars(self, name: str) -> pl.Series | None:
        """The column, if it is there and holds single values."""
        column = unnamed(self._frame[name]) if name in self._types else None
        if column is None or column.null_count() == self._size:
            return None
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
            self.by_row |= column.is_not_null().to_numpy()
            return None
        return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column

    def _plain_numbers(self, name: str) -> Array:
        """A column in which a duration is not a number."""
        self.by_row |= self._types.get(name) == pl.Duration
        return self.numbers([name])[:, 0]

    def _floats(self, column: pl.Series | None) -> pl.Series:
        if column is not None and column.dtype == pl.Float64:
            return column
        if column is not None and column.dtype == pl.Duration:
            return pl.Series(column.dt.total_microseconds().cast(pl.Float64).to_numpy() / 1e6)
        if column is None or column.dtype.is_temporal():
            self.by_row |= False if column is None else column.is_not_null().to_numpy()
            return pl.Series(np.full(self._size, np.nan))
        if column.dtype.is_decimal():  # through text, which rounds correctly
            column = column.cast(pl.String)
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.null_count() > column.null_count():
            failed = (numbers.is_null() & column.is_not_null()).arg_true()
            missing = column.gather(failed).str.to_lowercase().is_in(values.MISSING_NUMBER)
            self.by_row[failed.filter(~missing).to_numpy()] = True
        return numbers

    def _datetimes(self, name: str, own_clock: bool) -> pl.Series | None:
        """The column, if it holds dates or times. With `own_clock`, text keeps its local hour."""
        column = self._scalars(name)
        if column is None or column.dtype == pl.Datetime:
            return column
        if column.dtype == pl.Date:
            return column.cast(pl.Datetime("ms"))
        if column.dtype != pl.String or not _first_is_iso(column):
            return None
        text = pl.col(column.name).str.replace(" ", "T", literal=True)
        zoned = text.str.ends_with("Z") | text.str.slice(-6, 1).is_in(["+", "-"])
        full = pl.when(zoned).then(text).otherwise(text + "Z")
        if own_clock:
            full = text.str.head(19) + "Z"
        parsed = full.str.to_datetime("%+", time_unit="us", time_zone="UTC", strict=False)
        times = column.to_frame().select(pl.when(text.str.contains(_ISO_TIME)).then(parsed))
        self.by_row |= (times.to_series().is_null() & column.is_not_null()).to_numpy()
        return times.to_series()


def _many_categories(
    texts: pl.Series, convert: Callable[[Any], bytes], case_sensitive: bool
) -> Cells:
    left = ~texts.str.contains(_SIMPLE).fill_null(False).to_numpy()
    simple = texts.filter(~left)
    keys = simple if case_sensitive else simple.str.to_lowercase()
    spans = np.empty((len(texts), 2), np.int64)
    spans[~left], data = _joined(keys.zip_with(keys == simple, keys + "\0" + simple))
    others = list(map(convert, texts.filter(left).to_list()))
    spans[left], more = pack(others, len(data))
    return spans, data.replace(b"\0", _BEFORE_SPELLING) + more


def _token_lists(column: pl.Series, case_sensitive: bool) -> Cells:
    """A list's cell is that of an empty list, and then a piece for each token."""
    lengths = column.list.len()
    tokens, opening = distinct(column.filter(lengths > 0).explode()), values.to_text([], False)
    pieces = [values.to_text([t], case_sensitive).removeprefix(opening) for t in tokens.values]
    ordered = np.array(pieces, object)[tokens.positions].tolist()
    spans = spans_of(lengths.fill_null(0).to_numpy().astype(np.int64)).tolist()
    return pack(
        [
            opening + b"".join(ordered[start:end]) if present else b""
            for (start, end), present in zip(spans, column.is_not_null().to_list(), strict=True)
        ]
    )


def distinct(column: pl.Series) -> Distinct:
    """A column of single values, in the order of their first appearance. None comes last."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
    elif column.dtype in (pl.Categorical, pl.Enum, pl.Null):
        column = column.cast(pl.String)
    if column.dtype == pl.String and len(column) <= _SHORT:
        return Distinct.of(column.to_list())
    found = column.drop_nulls().unique(maintain_order=True)
    if column.dtype == pl.String:
        codes = column.cast(pl.Enum(found)).to_physical()
    else:
        codes = column.replace_strict(found, pl.int_range(len(found), eager=True), default=None)
    return Distinct([*found.to_list(), None], codes.cast(pl.Int64).fill_null(len(found)).to_numpy())


def _joined(texts: pl.Series) -> Cells:
    lengths = texts.str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
    return spans_of(lengths), texts.str.join("").cast(pl.Binary).item()


def _first_is_iso(column: pl.Series) -> bool:
    return bool(column.drop_nulls().head(1).str.contains(_ISO_TIME).item())
