"""Typing bags by column. `Names.flatten` is the definition.

A bag's field is a frame with a line for each value, in order: its `row`, its `key` if the bag is an
object, and the `value`. That is a quote and then a string, or else a number, `true` or `false`.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from stream_nb.model.terms import tokens_cell
from stream_nb.native.arrays import Array
from stream_nb.records import values
from stream_nb.records.batch import Distinct
from stream_nb.records.columns import Cells, Columns, distinct
from stream_nb.records.limits import MAX_DEPTH, MAX_NUMBER
from stream_nb.records.names import Shape, bag_count, bag_token
from stream_nb.records.table import unnamed

_OPENING = tokens_cell([])
_CONSTANTS = {"true": True, "false": False, None: None}
_PLAIN = (1e-4, 1e5)  # the numbers between these are printed with no exponent


class BagColumns(Columns):
    """Columns, and beside them the fields of bags. `shapes` tells which lists are bags."""

    def __init__(
        self, frame: pl.DataFrame, bags: dict[str, pl.DataFrame], shapes: dict[str, Shape]
    ) -> None:
        self.bags = dict(bags)
        for name in [name for name, shape in shapes.items() if Shape.LIST in shape]:
            if name in frame.columns and (found := self._fields(unnamed(frame[name]), name)):
                self.bags |= found
                # An empty list is no bag, but a list of no tokens.
                empty = (unnamed(frame[name]).list.len() == 0).arg_true()
                rest = pl.Series([[]], dtype=pl.List(pl.String)).gather(
                    pl.repeat(None, frame.height, dtype=pl.UInt32, eager=True).scatter(empty, 0)
                )
                frame = frame.with_columns(rest.alias(name))
        super().__init__(frame)
        for name in shapes.keys() & self._types.keys():
            if self._types[name] == pl.List(pl.String):  # with a null, tokens are a bag
                lists = unnamed(frame[name])
                if _items(lists).has_nulls():
                    self.by_row |= lists.list.contains(None).fill_null(False).to_numpy()
        for name in self.bags.keys() & self._types.keys():  # a record may have two of one name
            rows = self.bags[name]["row"].to_numpy()
            self.by_row[rows] |= frame[name].is_not_null().to_numpy()[rows]

    def present(self, name: str, inside: bool) -> Array:
        if inside or self._types[name] != pl.List:
            return super().present(name, inside)
        return (unnamed(self._frame[name]).list.len().fill_null(0) > 0).to_numpy()

    def texts(self, name: str, case_sensitive: bool) -> Cells:
        spans, data = super().texts(name, case_sensitive)
        if name not in self.bags:
            return spans, data
        bag = self.bags[name]
        is_member = bag["key"].is_not_null().to_numpy()
        for part, pieces_of in ((~is_member, _list_pieces), (is_member, _object_pieces)):
            if part.any():
                found, pieces, unsure = pieces_of(bag.filter(part), case_sensitive)
                self.by_row[unsure] = True
                data += _lay_out(found, pieces, spans, len(data))
        return spans, data

    def _fields(self, column: pl.Series, name: str) -> dict[str, pl.DataFrame] | None:
        """The fields of a column of lists, unless it holds tokens or something unusual."""
        if not isinstance(column.dtype, pl.List) or not (
            column.dtype.inner.is_nested() or column.dtype.inner.is_numeric()
        ):
            return None
        found: dict[str, pl.DataFrame] = {}
        rows = pl.Series(np.arange(len(column)))
        for inner, at, cells in _leaves(column, rows, name, MAX_DEPTH // 2):
            if cells is None or inner in found or inner in self.bags:
                return None
            keys = cells.clear(len(cells))
            found[inner] = pl.DataFrame({"row": at, "key": keys, "value": cells})
        return found


def between(bag: pl.DataFrame, start: int, stop: int) -> pl.DataFrame:
    """The values of these rows, which are numbered from 0 again."""
    first, last = bag["row"].to_numpy().searchsorted([start, stop]).tolist()
    part = bag[first:last]
    return part.replace_column(0, part["row"] - start)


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


def _list_pieces(bag: pl.DataFrame, case_sensitive: bool) -> tuple[Array, list[Distinct], Array]:
    """The rows of the tokens, their bytes in a cell, and the rows that are left to `flatten`."""
    found, rows = distinct(_rounded(bag["value"])), bag["row"].to_numpy()
    tokens = [bag_token(_value(cell)) for cell in found.values]
    kept = np.array(list(map(bool, tokens)))[found.positions]
    pieces = [_piece(token, case_sensitive) for token in tokens]
    return rows[kept], [Distinct(pieces, found.positions[kept])], rows[:0]


def _object_pieces(bag: pl.DataFrame, case_sensitive: bool) -> tuple[Array, list[Distinct], Array]:
    """As `_list_pieces`. Keys and counts are converted apart, since their pairs are far more."""
    found, rows = distinct(bag["value"]), bag["row"].to_numpy()
    counts, words = [], []
    for value in map(_value, found.values):
        count = bag_count(value)
        is_word = math.isnan(count) and not _marks_missing(value)
        word = bag_token(value) if is_word else None
        counts.append(1.0 if word else count)
        words.append(f"={word}" if word else "")
    keys = distinct(bag["key"] + pl.Series(words).gather(found.positions))
    tokens = [_piece(key, case_sensitive)[:-1] for key in keys.values]
    amounts = [tokens_cell([("", count)]).removeprefix(_OPENING) for count in counts]
    each = np.array(counts)[found.positions]
    unsure = ~((each >= 0) & (each <= MAX_NUMBER))
    unsure |= pl.Series(rows * len(tokens) + keys.positions).is_duplicated().to_numpy()
    kept = (each > 0) & np.array(list(map(bool, tokens)))[keys.positions]
    pieces = [
        Distinct([*texts, b""], np.where(kept, column.positions, len(texts)))
        for texts, column in ((tokens, keys), (amounts, found))
    ]
    return rows, pieces, rows[unsure]


def _lay_out(rows: Array, pieces: list[Distinct], spans: Array, offset: int) -> bytes:
    """Join the pieces of each row into a cell, and enter in `spans` where it lies."""
    first, last = np.diff(rows, prepend=-1) != 0, np.diff(rows, append=-1) != 0
    pieces = [Distinct([b"", _OPENING], first.astype(np.int64)), *pieces]
    lengths = np.sum([np.array(list(map(len, texts)))[at] for texts, at in pieces], axis=0)
    ends = offset + lengths.cumsum()
    spans[rows[first], 0], spans[rows[first], 1] = (ends - lengths)[first], ends[last]
    lines = np.stack([np.array(texts, object)[at] for texts, at in pieces], axis=1)
    return b"".join(lines.reshape(-1).tolist())


def _rounded(cells: pl.Series) -> pl.Series:
    """Round the numbers whose token is beyond doubt, so that few distinct ones are left."""
    numbers = cells.cast(pl.Float64, strict=False)
    fractional = ((numbers != numbers.floor()) & numbers.abs().is_between(*_PLAIN)).fill_null(False)
    if not fractional.any():
        return cells
    low, high = ((numbers * (1 + margin)).round_sig_figs(1) for margin in (-1e-9, 1e-9))
    return low.cast(pl.String).zip_with(fractional & (low == high), cells)


def _value(cell: Any) -> Any:
    if cell in _CONSTANTS:
        return _CONSTANTS[cell]
    return cell[1:] if cell.startswith('"') else values.Numeral(cell)


def _marks_missing(value: Any) -> bool:
    """Such a value is a word in a bag, but counts once in a field that is declared as text."""
    return (values.spelling(value) or "").lower() in values.MISSING_NUMBER


def _piece(token: str | None, case_sensitive: bool) -> bytes:
    return values.to_text([token], case_sensitive).removeprefix(_OPENING)
