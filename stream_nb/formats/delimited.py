"""Delimited text, such as CSV and TSV, as tables."""

import functools
import logging
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.errors import RecordError, StreamNBError
from stream_nb.formats import csv_scan
from stream_nb.formats.csv_scan import Scan
from stream_nb.formats.dialect import Dialect, is_note, is_totals_row
from stream_nb.formats.format import Cut, TextTable
from stream_nb.formats.grid import is_sparse, read_grid
from stream_nb.formats.number_marks import localised, without_marks
from stream_nb.native.arrays import Array

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger(__name__)

_FOOTER_ROWS = 20  # a row of totals, and the notes below it
_FAULTS = {
    csv_scan.UNCLOSED: "a quote opens a cell, and the row does not end properly after it",
    csv_scan.CONTROL: "the row holds the control character U+001E or U+001F",
}
_HEADED = (
    "If these are values, the file has no header: add --no-header and name columns 1, 2, 3. "
    "For raw log lines, pass --pattern."
)
_NUMBERED = "With --no-header, columns go by their position, counted from 1."


class Delimited:
    """The format of a table whose dialect is known."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect, self.separator = dialect, dialect.layout.separator

    def cut(self, data: bytes, first_line: int, limit: int, final: bool) -> Cut:
        layout = self._dialect.layout
        found = csv_scan.scan(data, layout, limit, final)
        size, lines = found.size, found.lines
        if (totals := self._totals_row(data, found, final)) is not None:
            start, _, line = found.places[totals].item()
            found = csv_scan.scan(data, layout, totals, final)
            if not final:  # it is an ordinary record if another follows
                size, lines = start, line
            else:
                log.info(
                    "Skipped the row of totals on line %d, and all below it.", first_line + line
                )
                size, lines = len(data), line + len(data[start:].splitlines())
        return Cut(_Rows(data, first_line, found, self._dialect), size, lines)

    def _totals_row(self, data: bytes, found: Scan, final: bool) -> int | None:
        """The row that looks like totals, if only a few notes follow it."""
        last = _last_record(found) if self._dialect.may_have_totals else None
        if last is None or not is_totals_row(found.cells(last, "replace")):
            return None
        rest = data[found.places["end"][last] :]
        below = csv_scan.scan(rest, self._dialect.layout, _FOOTER_ROWS, final)
        return last if len(below.rows) < _FOOTER_ROWS and _last_record(below) is None else None


def _last_record(found: Scan) -> int | None:
    """The last row that is no note, if it is near the end. A row that does not fit has no cells."""
    rows = range(len(found.rows))[::-1][:_FOOTER_ROWS]
    return next((row for row in rows if not is_note(found.cells(row, "replace"))), None)


class _Rows(TextTable):
    """The rows of one scan. It has the unnamed last columns only if a row uses them."""

    has_fixed_names = True

    def __init__(self, data: bytes, first_line: int, scan: Scan, dialect: Dialect) -> None:
        super().__init__(data, scan.places, first_line)
        self._scan, self._dialect, self._styles = scan, dialect, dialect.styles
        self._misfits = scan.rows["fits"] == 0
        width = dialect.layout.width
        self.names = dialect.names[: scan.rows["cells"].max(initial=width, where=~self._misfits)]
        self.naming = _HEADED if dialect.layout.header else _NUMBERED
        # Values could be mistaken for fewer names than three, or for numbered ones.
        header = self.names[:width]
        distinctive = width > 2 and not any(map(str.isdecimal, header))
        self._headings = set(header) if distinctive else set()

    def record(self, row: int) -> dict[str, Any]:
        self.text(row)
        if self._misfits[row]:
            cells, width = int(self._scan.rows["cells"][row]), len(self._dialect.names)
            plural = "" if cells == 1 else "s"
            raise RecordError(_FAULTS.get(cells, f"the row has {cells} cell{plural}, not {width}"))
        texts = self._scan.cells(row)
        if texts[0] in self._headings and set(texts) == self._headings:
            raise StreamNBError(
                f"Line {self.line(row)} repeats the header in another order, so the columns below "
                "it have moved. If files were joined end to end, name each of them instead."
            )
        texts += [""] * (len(self.names) - len(texts))
        values = map(localised, texts, self._styles.values())
        return dict(zip(self.names, values, strict=True))

    def columns(self, numeric: Collection[str]) -> tuple["pl.DataFrame | None", Array]:
        if is_sparse(len(self._scan.grid), self.size, len(self.names)):
            return super().columns(numeric)
        styles = {name: self._styles[name] for name in numeric}
        plain = {name for name, style in styles.items() if style.mark != "," and not style.unit}
        unclear = {name for name in plain if styles[name].point_is_unclear}
        if unclear and self._has("."):
            plain -= unclear
        frame, irregular = read_grid(self._scan.grid, self.size, self.names, plain)
        has_commas = functools.cache(lambda: self._has(","))  # rarer marks are left to `record`
        types = dict(zip(self.names, frame.dtypes, strict=True))
        marked = [
            without_marks(name, style)
            for name, style in styles.items()
            if not types[name].is_float() and (name not in plain or has_commas())
        ]
        irregular |= self.unreadable() | self._misfits
        irregular[self._like_headers(frame.to_series())] = True
        return frame.with_columns(marked) if marked else frame, irregular

    def _verbatim(self, column: str) -> tuple[list[Any], Array]:
        cells, irregular = super()._verbatim(column)
        return [cell or "" for cell in cells], irregular

    def _like_headers(self, first: "pl.Series") -> Array:
        """The rows that are as long as the header, and begin with a name."""
        length = len(" ".join(self._headings).encode()) + 2
        rows = np.flatnonzero(np.diff(self._scan.rows["grid_end"], prepend=0) == length)
        if first.dtype.is_float() or not self._headings:
            return rows[:0]  # a name among numbers is irregular anyway
        return np.extract(first.gather(rows).is_in(self.names).fill_null(False).to_numpy(), rows)

    def _has(self, mark: str) -> bool:
        return bool((self._scan.grid == ord(mark)).any())
