"""Typing bags by column. `Names.flatten` is the definition.

A bag's field is a frame with a line for each value, in order: its `row`, its `key` if the bag is an
object, and the `value`. That is a quote and then a string, or else a number, `true` or `false`.
"""

import math
from typing import Any

import numpy as np
import polars as pl

from stream_nb.model.terms import tokens_cell
from stream_nb.native.arrays import Array
from stream_nb.records import values
from stream_nb.records.batch import Buffer, Distinct
from stream_nb.records.columns import distinct
from stream_nb.records.limits import MAX_NUMBER
from stream_nb.records.names import bag_count, bag_token

_OPENING = tokens_cell([])
_CONSTANTS = {"true": True, "false": False, None: None}
_PLAIN = (1e-4, 1e5)  # the numbers between these are printed with no exponent


def add_bag(bag: pl.DataFrame, case_sensitive: bool, spans: Array, buffer: Buffer) -> Array:
    """Add a field's cells to the buffer and to `spans`. Returns the rows left to `flatten`."""
    is_member, left = bag["key"].is_not_null().to_numpy(), [np.arange(0)]
    for part, pieces_of in ((~is_member, _list_pieces), (is_member, _object_pieces)):
        if part.any():
            found, pieces, unsure = pieces_of(bag.filter(part), case_sensitive)
            left.append(unsure)
            buffer.add(_lay_out(found, pieces, spans, buffer.size))
    return np.concatenate(left)


def between(bag: pl.DataFrame, start: int, stop: int) -> pl.DataFrame:
    """The values of these rows, which are numbered from 0 again."""
    first, last = bag["row"].to_numpy().searchsorted([start, stop]).tolist()
    part = bag[first:last]
    return part.replace_column(0, part["row"] - start)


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
