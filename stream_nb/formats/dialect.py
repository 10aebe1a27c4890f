"""Works out from its first rows how a table was saved: separator, title, header and numbers."""

import logging
import statistics
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.formats.csv_scan import Scan, scan
from stream_nb.formats.format import Options
from stream_nb.formats.number_marks import Style, styles
from stream_nb.records.limits import MAX_FIELDS

log = logging.getLogger(__name__)

_SEPARATORS = "\t;,|"  # where two fit equally well, the first
SAMPLE_ROWS = 200
_SAMPLE_CELLS = 10_000  # for the decimal marks
_TITLE_ROWS = 20


class Dialect(NamedTuple):
    separator: str
    names: list[str]
    header: bytes  # as a row of the grid; empty if there is none
    styles: dict[str, Style]
    start: int  # where the header, or the first record, begins
    lines: int  # before that


def sniff(head: bytes, options: Options, final: bool) -> Dialect | None:
    """None if no more than the header has arrived, and more may come."""
    separator = separator_of(head, options, final)
    found = scan(head, separator, 0, b"", SAMPLE_ROWS, final)
    if len(found.rows) < (2 if options.header and not final else 1):
        return None
    rows = [[cell.strip() for cell in found.cells(i, "replace")] for i in range(len(found.rows))]
    if options.header:
        top = _header_row(rows, options)
        filled = statistics.mode([len(_trimmed(row)) for row in rows[top:][::-1]])
        names = _names(rows[top][: max(filled, len(_trimmed(rows[top])))], options)
        header = b"\x1f".join(found.grid_row(top)[:-1].split(b"\x1f")[: len(names) + 1])
    else:
        top, header = 0, b""
        names = [str(i + 1) for i in range(statistics.mode(list(map(len, rows))))]
    if not 0 < len(names) <= MAX_FIELDS:
        raise StreamNBError(
            f"The first row has {len(names):,} columns, and a table may have 1 to {MAX_FIELDS:,}. "
            "Check its quotes; if each column is a record, add --transpose."
        )
    start, _, lines = found.places[top].item()
    if top:
        log.info("Skipped the title above the header on line %d.", lines + 1)
    body = rows[top + options.header :][: max(20, _SAMPLE_CELLS // len(names))]
    columns = {n: [row[i] for row in body if len(row) >= len(names)] for i, n in enumerate(names)}
    return Dialect(
        separator, names, header, styles(columns, separator, options.decimal), start, lines
    )


def separator_of(head: bytes, options: Options, final: bool) -> str:
    if options.separator:
        return options.separator
    fits = {s: _fit(scan(head, s, 0, b"", SAMPLE_ROWS, final), options) for s in _SEPARATORS + " "}
    best = max(_SEPARATORS, key=fits.__getitem__)
    # Prose has spaces too, so they must give both an expected name and regular rows.
    return " " if not fits[best][0] and fits[" "] > (True, max(0.9, fits[best][1])) else best


def _fit(found: Scan, options: Options) -> tuple[bool, float]:
    """Whether the first row names an expected field, and how regular the rows are."""
    widths = found.rows["cells"].tolist()
    if not widths:
        return False, 0.0
    width = statistics.mode(widths)
    share = widths.count(width) / len(widths) if width > 1 else 0.0
    named = options.header and names_expected(found.cells(0, "replace"), options)
    return named and (widths[0] > 1 or len(options.expected) == 1 or width == 1), share


def names_expected(row: Iterable[str], options: Options) -> bool:
    return any(cell.strip().casefold() in options.expected for cell in row)


def _trimmed(row: list[str]) -> list[str]:
    return row[: max((i + 1 for i, cell in enumerate(row) if cell), default=0)]


def _header_row(rows: list[list[str]], options: Options) -> int:
    """The first row that names an expected field or is as wide as the table, and is well filled.

    A row that does both comes first, since a title may do either.
    """
    width = statistics.mode([len(_trimmed(row)) for row in reversed(rows)])
    for i, row in enumerate(rows[:_TITLE_ROWS]):
        wide = len(row) >= width and sum(map(bool, row)) > width / 2
        if wide and names_expected(row, options):
            if _heads(row, rows[i + 1 :], options):
                return i
            break
    for i, row in enumerate(rows[:_TITLE_ROWS]):
        filled = sum(map(bool, row))
        if (filled > 1 or not i) and names_expected(row, options):
            return i
        if len(_trimmed(row)) >= width and filled > width / 2:
            return i
    return 0


def _heads(row: list[str], below: list[list[str]], options: Options) -> bool:
    """A value may be spelled like an expected name, but it comes again, or lies among numbers."""
    named = {cell for cell in row if cell.casefold() in options.expected}
    again = any(other != row and not named.isdisjoint(other) for other in below)
    return not again and not any(cell.lstrip("-").replace(".", "").isdecimal() for cell in row)


def _names(cells: list[str], options: Options) -> list[str]:
    """A column without a name goes by its position, and a repeated name gets a suffix."""
    _check_is_header(cells, options)
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = cell or f"column {position}"
        if name in names and name.casefold() == (options.label or "").casefold():
            raise StreamNBError(f"Two columns are named {name!r}. Rename one of them.")
        while name in names:
            name = f"{name} ({position})"
        names[name] = None
    return list(names)


def _check_is_header(cells: list[str], options: Options) -> None:
    """Columns are asked for by number, and a row of data happens to hold that number."""
    named = [cell for cell in cells if cell.casefold() in options.expected]
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
    counts_up = len(numbers) > 1 and all(b == a + 1 for a, b in pairwise(numbers))
    if named and all(map(str.isdecimal, options.expected)) and not counts_up:
        raise SettingsError(
            "The first row looks like data, not like a header. Add --no-header: the columns are "
            "then named 1, 2, 3 and so on."
        )
