"""Types whole columns at once. Wherever the answer is not plain, the row is marked as doubtful."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from stream_nb.errors import RecordError
from stream_nb.model.model import BINNED, COUNTED, NUMBERS
from stream_nb.model.rows import Rows
from stream_nb.model.terms import category_cell
from stream_nb.native.arrays import Array
from stream_nb.records import values
from stream_nb.records.batch import Distinct, blank_rows, pack, spans_of
from stream_nb.records.folding import fold_all
from stream_nb.records.limits import MAX_NUMBER
from stream_nb.records.schema import Schema
from stream_nb.records.table import unnamed
from stream_nb.settings import TEXT_KINDS

_BEFORE_SPELLING = category_cell("", " ")[:-1]
_MANY = 256  # distinct categories
_SHORT = 2048  # rows, which a dict gets through before polars has planned its query
_PLAIN = r"^(?:[A-Za-z][ -~]{2,}[!-~]|[1-9][0-9]*)$"  # lowering it gives its key
_ISO_TIME = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:[0-5]\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)?$"


class Columns:
    """Some rows of a frame, whose columns bear the schema's names."""

    def __init__(self, frame: pl.DataFrame, schema: Schema) -> None:
        self._frame, self._types = frame, dict(zip(frame.columns, frame.dtypes, strict=True))
        self._schema, self._size = schema, frame.height
        self.doubtful = np.zeros(frame.height, np.bool_)

    def features(self) -> Rows:
        groups = self._schema.groups
        rows = blank_rows(self._size, self._schema, self._matrix(groups[NUMBERS]))
        data, size = [], 0
        for index, name in enumerate(groups[COUNTED]):
            if found := self._cells(name):
                spans, cells = found
                rows.cells[:, index] = spans + size
                data.append(cells)
                size += len(cells)
        return rows._replace(
            binned=self._matrix(groups[BINNED]),
            data=np.frombuffer(b"".join(data), np.uint8),
        )

    def distinct(self, name: str | None) -> Distinct:
        column = self._plain(name)
        return (
            Distinct([None], np.zeros(self._size, np.int64)) if column is None else distinct(column)
        )

    def converted(self, found: Distinct, convert: Callable[[Any], Any]) -> list[Any]:
        """Convert each distinct value once. One that is refused gives None."""
        results, refused = [], np.zeros(len(found.values), np.bool_)
        for i, value in enumerate(found.values):
            try:
                results.append(convert(value))
            except RecordError:
                results.append(None)
                refused[i] = True
        if refused.any():
            self.doubtful |= refused[found.positions]
        return results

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

    def weights(self, name: str | None) -> Array:
        weights = self._matrix([name])[:, 0]
        self.doubtful |= weights < 0
        return np.nan_to_num(weights, nan=1.0)

    def times(self, name: str | None) -> Array:
        column = self._plain(name)
        if column is not None and column.dtype == pl.String and _first_is_iso(column):
            column = self._parse_times(column)
        if column is not None and column.dtype in (pl.Datetime, pl.Date):
            seconds: Array = column.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6
        else:
            seconds = values.epoch_seconds(self._matrix([name])[:, 0])
        self.doubtful |= seconds > self._schema.latest_time()
        return seconds

    def _column(self, name: str | None) -> pl.Series | None:
        return unnamed(self._frame[name]) if name in self._types else None

    def _plain(self, name: str | None) -> pl.Series | None:
        """The column, if it is there and holds single values."""
        column = self._column(name)
        if column is None or column.null_count() == self._size:
            return None
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
            self.doubtful |= column.is_not_null().to_numpy()
            return None
        return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column

    def _matrix(self, names: list[Any]) -> Array:
        if not names:
            return np.zeros((self._size, 0))
        if all(type(self._types.get(name)) is pl.Float64 for name in names):
            matrix: Array = np.array(self._frame[names].to_numpy(), order="C")
        else:
            matrix = np.stack([self._numbers(self._plain(n)).to_numpy() for n in names], axis=1)
        if np.fmax.reduce(matrix, None) > MAX_NUMBER or np.fmin.reduce(matrix, None) < -MAX_NUMBER:
            self.doubtful |= (np.abs(matrix) > MAX_NUMBER).any(axis=1)
        return matrix

    def _numbers(self, column: pl.Series | None) -> pl.Series:
        if column is not None and column.dtype == pl.Float64:
            return column
        if column is None or column.dtype.is_temporal():
            self.doubtful |= False if column is None else column.is_not_null().to_numpy()
            return pl.Series(np.full(self._size, np.nan))
        if column.dtype.is_decimal():  # through text, which rounds correctly
            column = column.cast(pl.String)
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.null_count() > column.null_count():
            failed = (numbers.is_null() & column.is_not_null()).arg_true()
            missing = column.gather(failed).str.to_lowercase().is_in(values.MISSING_NUMBER)
            self.doubtful[failed.filter(~missing).to_numpy()] = True
        return numbers

    def _parse_times(self, column: pl.Series) -> pl.Series:
        text = pl.col(column.name).str.replace(" ", "T", literal=True)
        zoned = text.str.ends_with("Z") | text.str.slice(-6, 1).is_in(["+", "-"])
        full = pl.when(zoned).then(text).otherwise(text + "Z")
        parsed = full.str.to_datetime("%+", time_unit="us", time_zone="UTC", strict=False)
        times = column.to_frame().select(pl.when(text.str.contains(_ISO_TIME)).then(parsed))
        self.doubtful |= (times.to_series().is_null() & column.is_not_null()).to_numpy()
        return times.to_series()

    def _cells(self, name: str) -> tuple[Array, bytes] | None:
        is_text, column = self._schema.fields[name].kind in TEXT_KINDS, self._column(name)
        if is_text and column is not None and column.dtype == pl.List(pl.String):
            return self._token_lists(column)
        if (column := self._plain(name)) is None:
            return None
        return self._texts(column) if is_text else self._categories(column)

    def _categories(self, column: pl.Series) -> tuple[Array, bytes]:
        found = distinct(column)
        if column.dtype == pl.String and len(found.values) > _MANY:
            spans, data = self._many_categories(pl.Series(found.values, dtype=pl.String))
        else:
            cells = self.converted(found, self._schema.to_category)
            spans, data = pack([cell or b"" for cell in cells])
        return spans.take(found.positions, axis=0), data

    def _many_categories(self, texts: pl.Series) -> tuple[Array, bytes]:
        left = ~texts.str.contains(_PLAIN).fill_null(False).to_numpy()
        plain = texts.filter(~left)
        keys = plain if self._schema.settings.case_sensitive else plain.str.to_lowercase()
        spans = np.empty((len(texts), 2), np.int64)
        spans[~left], data = _joined(keys.zip_with(keys == plain, keys + "\0" + plain))
        others = list(map(self._schema.to_category, texts.filter(left).to_list()))
        spans[left], more = pack(others, len(data))
        return spans, data.replace(b"\0", _BEFORE_SPELLING) + more

    def _texts(self, column: pl.Series) -> tuple[Array, bytes]:
        case_sensitive = self._schema.settings.case_sensitive
        if column.dtype != pl.String:
            return pack([values.to_text(value, case_sensitive) for value in column.to_list()])
        spans, text = _joined(column)
        data, spans, left = fold_all(text, spans, case_sensitive)
        exact = b""
        if left.any():
            cells = [values.to_text(text, case_sensitive) for text in column.filter(left).to_list()]
            spans[left], exact = pack(cells, len(data))
        return spans, b"".join([data.data, exact])

    def _token_lists(self, column: pl.Series) -> tuple[Array, bytes]:
        """A list's cell is that of an empty list, and then a piece for each token."""
        case_sensitive, lengths = self._schema.settings.case_sensitive, column.list.len()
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
        texts = column.to_list()
        seen = [*(text for text in dict.fromkeys(texts) if text is not None), None]
        position = dict(zip(seen, count())).__getitem__
        return Distinct(seen, np.fromiter(map(position, texts), np.int64, len(texts)))
    found = column.drop_nulls().unique(maintain_order=True)
    if column.dtype == pl.String:
        codes = column.cast(pl.Enum(found)).to_physical()
    else:
        codes = column.replace_strict(found, pl.int_range(len(found), eager=True), default=None)
    return Distinct([*found.to_list(), None], codes.cast(pl.Int64).fill_null(len(found)).to_numpy())


def _joined(texts: pl.Series) -> tuple[Array, bytes]:
    lengths = texts.str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
    return spans_of(lengths), texts.str.join("").cast(pl.Binary).item()


def _first_is_iso(column: pl.Series) -> bool:
    return bool(column.drop_nulls().head(1).str.contains(_ISO_TIME).item())
