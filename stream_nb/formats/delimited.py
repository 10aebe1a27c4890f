"""Delimited text, such as CSV and TSV, as tables."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_nb.errors import RecordError, StreamNBError
from stream_nb.formats import csv_scan
from stream_nb.formats.csv_scan import Scan
from stream_nb.formats.dialect import Dialect, is_note, is_totals_row
from stream_nb.formats.format import Cut, TextTable, cached_property
from stream_nb.formats.number_marks import Style, has_marks, localised, plain_mark, without_marks
from stream_nb.native.arrays import Array
from stream_nb.records.batch import any_too_large
from stream_nb.records.cells import NO_COLUMN, Column, without_rows
from stream_nb.records.grid import Grid
from stream_nb.records.number_parser import UNSURE, read_numbers

log = logging.getLogger(__name__)

_FOOTER_ROWS = 20  # a row of totals, and the notes below it
_FEW_MARKED = 0.02  # of the rows; so many numbers with marks are quicker to read by row
_LOOKED_AT = 16  # cells that are no plain numbers, to see whether they have marks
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
        widths, width = scan.found.rows["width"], dialect.layout.width
        self._misfits = widths == 0
        self.names = dialect.names[: widths.max(initial=width)]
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
        if not self._is_plain or has_marks("".join(texts)):
            texts = list(map(localised, texts, self._styles.values()))
        return dict(zip(self.names, texts, strict=True))

    @cached_property
    def _is_plain(self) -> bool:
        return all(style.is_plain for style in self._styles.values())

    def columns(self) -> tuple[Grid, Array]:
        return self._grid

    @cached_property
    def _grid(self) -> tuple[Grid, Array]:
        cells = without_rows(self._scan.found, unreadable := self.unreadable())
        grid = _StyledGrid(cells, Grid.numbered(self.names), list(self._styles.values()))
        irregular = unreadable | self._misfits
        irregular[self._like_headers(grid.column(self.names[0]))] = True
        return grid, irregular

    def _like_headers(self, first: Column) -> Array:
        """The rows that are as long as the header, and begin with a name."""
        rows = np.flatnonzero(self._scan.rows["size"] == len("".join(self._headings).encode()))
        if not (self._headings and len(rows)):
            return rows[:0]
        cells, positions = first.of_rows(rows).distinct()
        names = {name.encode() for name in self._headings}
        return np.extract(np.array(list(map(names.__contains__, cells)))[positions], rows)


@dataclass(frozen=True)
class _StyledGrid(Grid):
    """A grid whose columns may have decimal commas, thousands marks and units."""

    styles: list[Style]

    def numbers(self, names: list[str]) -> Array:
        columns = [self.numbering.get(name, NO_COLUMN) for name in names]
        styles = [Style() if column == NO_COLUMN else self.styles[column] for column in columns]
        numbers = read_numbers(self.cells, columns, b"".join(map(plain_mark, styles)))
        if not any_too_large(numbers.reshape(-1)):
            return numbers
        is_unsure = numbers == UNSURE
        for slot in np.flatnonzero(is_unsure.sum(axis=0) > _FEW_MARKED * len(numbers)):
            rows = np.flatnonzero(is_unsure[:, slot])
            cells, style = Column(self.cells.of_rows(rows), columns[slot]), styles[slot]
            some = cells.of_rows(slice(_LOOKED_AT)).texts()
            if any(localised(cell, style) is not cell for cell in some):  # and not, say, times
                plain = Column.of_series(without_marks(cells.series(), style))
                numbers[rows, slot] = read_numbers(plain.cells, [0], b".")[:, 0]
        return numbers
