"""Typing by column, in compiled loops. It marks the rows that must be typed by row after all."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.model.terms import MARK, calendar_cell
from stream_nb.native.arrays import Array
from stream_nb.records import values
from stream_nb.records.batch import Buffer, Distinct, any_too_large, pack
from stream_nb.records.case_folding import fold_all
from stream_nb.records.cells import Column
from stream_nb.records.grid import Grid
from stream_nb.records.limits import MAX_NUMBER
from stream_nb.records.number_parser import UNSURE
from stream_nb.records.time_parser import read_times

if TYPE_CHECKING:
    import polars as pl

_SHORT = 2048  # rows, which a dict gets through before polars has planned its query
_USUAL_EPOCHS = (3e8, 1e10)  # in seconds. Outside lie the dates that are written as one number
_LIST = bytes([MARK])


class Columns:
    """Some rows of a grid, whose columns bear the schema's names. An absent column is missing.

    Each method reads columns as one type of value, and marks in `by_row` the rows whose value is
    unusual or may be refused. What it returns for those rows means nothing. Those for categories,
    texts and calendars return each row's start and end in `buffer`.
    """

    def __init__(self, grid: Grid, bags: Mapping[str, "pl.DataFrame"]) -> None:
        self._grid = grid
        self._begin(grid.columns, len(grid.cells.rows), bags)

    def _begin(self, names: list[str], size: int, bags: Mapping[str, "pl.DataFrame"]) -> None:
        self.names, self._size, self.bags = names, size, bags
        self.by_row, self.buffer = np.zeros(size, np.bool_), Buffer()
        for name in bags.keys() & names:  # a record may have two of one name
            rows = bags[name]["row"].to_numpy()
            self.by_row[rows] |= self.present(name, inside=True)[rows]

    def numbers(self, names: list[str]) -> Array:
        """A matrix with a column for each name."""
        return self._checked(self._floats(names))

    def categories(self, name: str, convert: Callable[[Any], bytes], case_sensitive: bool) -> Array:
        return self._folded(name, convert, case_sensitive, as_category=True)

    def texts(self, name: str, case_sensitive: bool) -> Array:
        spans = self._own_texts(name, case_sensitive)
        if name in self.bags:
            from stream_nb.records.bags import add_bag

            self.by_row[add_bag(self.bags[name], case_sensitive, spans, self.buffer)] = True
        return spans

    def calendars(self, name: str) -> Array:
        seconds = self._seconds(name, own_clock=True)
        is_time = np.isfinite(seconds)
        days, hours = np.divmod(np.where(is_time, seconds, 0).astype(np.int64) // 3600, 24)
        months = days.astype("M8[D]").astype("M8[M]").astype(np.int64) % 12 + 1
        codes = is_time * (hours << 7 | ((days + 3) % 7 + 1) << 4 | months)
        is_used = np.bincount(codes) > 0
        used = np.flatnonzero(is_used).tolist()
        cells = (calendar_cell(n >> 7, n >> 4 & 7, n & 15) if n else b"" for n in used)
        spans: Array = self._added(cells).take(is_used.cumsum()[codes] - 1, axis=0)
        return spans

    def distinct(self, name: str) -> Distinct:
        found, lists = _single_values(self._grid.column(name))
        self.by_row[lists] = True
        return found

    def weights(self, name: str) -> Array:
        weights = self._checked(self._plain_floats(name))
        self.by_row |= weights < 0
        return np.nan_to_num(weights, nan=1.0)

    def times(self, name: str, half_life: float) -> Array:
        seconds = self._seconds(name, own_clock=False)
        self.by_row |= values.is_future(seconds, half_life)
        return seconds

    def present(self, name: str, inside: bool) -> Array:
        """Which rows have a value in a column that is not typed.

        `inside` an object that a field takes whole, even a missing one shows that it is there.
        """
        column = self._grid.column(name)
        return column.spans()[:, 1] > 0 if inside else column.present()

    def is_nested(self, name: str) -> bool:
        """Whether a column's values may hold other fields."""
        return False

    def _strings(self, name: str) -> Column | None:
        """The column, if it is one of text."""
        return self._grid.column(name)

    def _floats(self, names: list[str]) -> Array:
        """As `read_numbers`."""
        return self._grid.numbers(names)

    def _plain_floats(self, name: str) -> Array:
        """A column in which a duration is not a number."""
        return self._floats([name])[:, 0]

    def _checked(self, numbers: Array) -> Array:
        if any_too_large(numbers.reshape(-1)):
            too_large = np.abs(numbers) > MAX_NUMBER
            self.by_row[np.flatnonzero(too_large) // numbers[0].size] = True
            numbers[too_large] = np.nan
        return numbers

    def _seconds(self, name: str, own_clock: bool) -> Array:
        """Since 1970. With `own_clock`, they are whole, and text keeps its local hour."""
        numbers = self._plain_floats(name)
        written = np.flatnonzero(numbers == UNSURE)
        column = self._strings(name) if len(written) else None
        if column:
            numbers[written] = np.nan
        seconds: Array = values.epoch_seconds(self._checked(numbers))
        if own_clock:
            unusual = (seconds < _USUAL_EPOCHS[0]) | (seconds > _USUAL_EPOCHS[1])
            self.by_row |= unusual
            seconds[unusual] = np.nan
        if column:
            seconds[written] = read_times(column.of_rows(written), own_clock)
        return self._checked(seconds)

    def _own_texts(self, name: str, case_sensitive: bool) -> Array:
        def convert(value: Any) -> bytes:
            return values.to_text(value, case_sensitive)

        return self._folded(name, convert, case_sensitive, as_category=False)

    def _folded(
        self, name: str, convert: Callable[[Any], bytes], case_sensitive: bool, as_category: bool
    ) -> Array:
        """What the compiled loop leaves is converted once for each distinct value."""
        if (column := self._strings(name)) is None:
            return self._converted(self.distinct(name), convert)
        spans, left = fold_all(column, self.buffer, case_sensitive, as_category)
        if len(rows := np.flatnonzero(left)):
            found, lists = _single_values(column.of_rows(rows))
            self.by_row[rows[lists]] = True
            spans[rows] = self._converted(found, convert)
        return spans

    def _converted(self, found: Distinct, convert: Callable[[Any], bytes]) -> Array:
        return self._added(map(convert, found.values)).take(found.positions, axis=0)

    def _added(self, cells: Iterable[bytes]) -> Array:
        spans, data = pack(list(cells))
        return spans + self.buffer.add(data)


def _single_values(column: Column) -> tuple[Distinct, Array]:
    """The distinct texts, with None for a list; and the rows that have a list."""
    cells, positions = column.distinct()
    texts = [None if cell.startswith(_LIST) else cell.decode() for cell in cells]
    is_list = np.array([text is None for text in texts])
    lists = np.flatnonzero(is_list[positions]) if is_list.any() else positions[:0]
    return Distinct(texts, positions), lists


def distinct(column: "pl.Series") -> Distinct:
    """A column of single values, in the order of their first appearance. None comes last."""
    import polars as pl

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
