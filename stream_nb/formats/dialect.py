"""Works out from its first rows how a table was saved: separator, quoting, header and numbers."""

import logging
import re
import statistics
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.formats.csv_scan import Layout, Scan, scan
from stream_nb.formats.format import BOM, ReadOptions
from stream_nb.formats.number_marks import Style, styles
from stream_nb.records.limits import MAX_FIELDS

log = logging.getLogger(__name__)

_SEPARATORS = "\t;,|"  # where two fit equally well, the first
SAMPLE_ROWS = 200
_SAMPLE_CELLS = 10_000  # for the decimal marks
_SAMPLE_BYTES = 1 << 16  # for stray quotes
_TITLE_ROWS = 20

# Excel's first line, which may have been quoted or padded when the file was saved again.
_SEPARATOR_LINE = re.compile(
    rb'(?:\xef\xbb\xbf)?(?:"?sep=([^\w"\r\n\x80-\xff])"?[,;\t ]*[\r\n]+)?', re.IGNORECASE
)
_COMMENTS = re.compile(rb"(?:\s*+#[^\r\n]*+)*+")
# Where no header marks the start of the data, a row may begin with a value such as #ff0000.
_SPACED_COMMENTS = re.compile(rb"(?:\s*+#(?![^#\s])[^\r\n]*+)*+")
_QUOTED_CELL = re.compile(rb'"(?<![^\t\r\n]")(?![\t\r\n])(?:[^"]++|"")*+(?:"(?![^\t\r\n])|\Z)')
_NUMBER = re.compile(r"-?\.?\d[\d.]*(?:[eE][+-]?\d+)?").fullmatch
_TOTAL = re.compile(
    r"(?:(?:grand |sub-?)?totals?|sum|summe|gesamt(?:summe)?|totale|totaal|suma"
    r"|итого|合计|总计|合計)\s?[:：]?",
    re.IGNORECASE,
).fullmatch


class Dialect(NamedTuple):
    """How a table was saved."""

    layout: Layout
    names: list[str]
    styles: dict[str, Style]
    start: int = 0  # where the header, or the first record, begins
    may_have_totals: bool = True  # False if ordinary rows look like a row of totals


class _Sample(NamedTuple):
    """Rows as they were found from `start` on, and their cells."""

    start: int
    found: Scan
    rows: list[list[str]]

    @classmethod
    def of(cls, head: bytes, start: int, layout: Layout, final: bool) -> "_Sample":
        found = scan(head[start:], layout, SAMPLE_ROWS, final)
        rows = (found.cells(i, "replace") for i in range(len(found.rows)))
        return cls(start, found, [[cell.strip() for cell in row] for row in rows])

    def offset(self, row: int) -> int:
        return self.start + int(self.found.places["start"][row])


def sniff(head: bytes, options: ReadOptions, final: bool) -> Dialect | None:
    """The dialect, or None if no more than the header has arrived and more may come."""
    layout, start = read_layout(head, options, final)
    if options.header:
        sample, top = _find_header(head, start, layout, options, final)
    else:
        sample, top = _Sample.of(head, start, layout, final), 0
    rows = sample.rows[top:]
    if len(rows) < (2 if options.header and not final else 1):
        return None
    if options.header:
        filled = statistics.mode([len(_trimmed(row)) for row in rows[::-1]])
        width = min(max(filled, len(_trimmed(rows[0]))), len(rows[0]))
        names = _names(rows[0][: max(width, MAX_FIELDS)], options)
        header = sample.found.joined(top, width)
    else:
        width, header = statistics.mode(list(map(len, rows))), b""
        names = [str(i + 1) for i in range(width)]
    if not 0 < width <= MAX_FIELDS:
        raise StreamNBError(
            f"The first row has {width:,} columns, and a table may have 1 to {MAX_FIELDS:,}. "
            "Check its quotes; if each column is a record, add --transpose."
        )
    if top or head[: sample.offset(top)].lstrip(BOM + b" \t\r\n").startswith(b"#"):
        log.info("The table begins on line %d.", len(head[: sample.offset(top)].splitlines()) + 1)
    body = [row for row in rows[options.header :] if len(row) >= width]
    records = [row for row in body if not is_note(row)]
    cells = body[: max(20, _SAMPLE_CELLS // width)]
    columns = {name: [row[i] for row in cells if i < len(row)] for i, name in enumerate(names)}
    return Dialect(
        layout._replace(width=width, full_width=len(names), header=header),
        names,
        styles(columns, layout.separator, options.decimal),
        sample.offset(top),
        may_have_totals=not any(map(is_totals_row, records[:-1])),
    )


def read_layout(head: bytes, options: ReadOptions, final: bool) -> tuple[Layout, int]:
    """The separator and quoting, and where the text after a `sep=` line begins.

    Without a header, it begins after the comments too.
    """
    hint = _SEPARATOR_LINE.match(head)
    assert hint  # all of it is optional
    start = _skip(_COMMENTS if options.header else _SPACED_COMMENTS, head, hint.end())
    body = head[start:] if head[start:].strip() else head[hint.end() :]
    stray_quotes = b'"' in _QUOTED_CELL.sub(b"", body[:_SAMPLE_BYTES])
    separator = options.separator or (hint[1] or b"").decode()
    separator = separator or _guess_separator(body, stray_quotes, options, final)
    return Layout(separator, stray_quotes), hint.end() if options.header else start


def is_totals_row(cells: list[str]) -> bool:
    """Whether a row has a word such as "Total", and else only numbers and empty cells."""
    words = [cell for cell in cells if any(map(str.isalpha, cell))]
    return len(words) == 1 and bool(_TOTAL(words[0])) and any(map(str.isdigit, "".join(cells)))


def is_note(cells: list[str]) -> bool:
    """Whether a row has too little in it to be more than a remark below the table."""
    return sum(map(bool, cells)) < 2


def _skip(comments: re.Pattern[bytes], head: bytes, start: int) -> int:
    match = comments.match(head, start)
    return match.end() if match else start


def _guess_separator(body: bytes, stray_quotes: bool, options: ReadOptions, final: bool) -> str:
    fits = {
        separator: _fit(scan(body, Layout(separator, stray_quotes), SAMPLE_ROWS, final), options)
        for separator in _SEPARATORS + " "
    }
    best = max(_SEPARATORS, key=fits.__getitem__)
    # Prose has spaces too, so they must give both an expected name and regular rows.
    return " " if not fits[best][0] and fits[" "] > (True, max(0.9, fits[best][1])) else best


def _fit(found: Scan, options: ReadOptions) -> tuple[bool, float]:
    """Whether the first row names an expected field, and how regular the rows are."""
    widths = found.rows["cells"].tolist()
    if not widths:
        return False, 0.0
    width = statistics.mode(widths)
    regular = widths.count(width) / len(widths) if width > 1 else 0.0
    named = options.header and names_expected(found.cells(0, "replace"), options)
    return named and (widths[0] > 1 or len(options.expected) == 1 or width == 1), regular


def names_expected(row: Iterable[str], options: ReadOptions) -> bool:
    return any(cell.strip().casefold() in options.expected for cell in row)


def _trimmed(row: list[str]) -> list[str]:
    return row[: max((i + 1 for i, cell in enumerate(row) if cell), default=0)]


def _find_header(
    head: bytes, start: int, layout: Layout, options: ReadOptions, final: bool
) -> tuple[_Sample, int]:
    """A sample, and the header's row in it.

    Lines that start with # are comments. Only if no header follows them is one of them the header,
    as in `#id,x,y`.
    """
    end = _skip(_COMMENTS, head, start)
    sample = _Sample.of(head, end, layout, final)
    top = _header_row(sample.rows, options)
    first, *below = sample.rows[top:] or [[]]
    named = names_expected(first, options)
    if named and _is_header(first, below, options):
        return sample, top
    comments = _Sample.of(head[:end], start, layout, final=True)
    if not first and not final and len(comments.rows) < SAMPLE_ROWS:
        return sample, top
    widths = {len(row) for row in sample.rows or comments.rows[-1:]}
    for i, row in enumerate(comments.rows):
        if len(row) not in widths or (first and ",".join(row).endswith(",".join(first))):
            continue
        if names_expected([row[0].lstrip("# "), *row], options) or (
            i == len(comments.rows) - 1 and not named and _has_number(first)
        ):
            return _Sample.of(head, comments.offset(i), layout, final), 0
    return sample, top


def _header_row(rows: list[list[str]], options: ReadOptions) -> int:
    """The first row that names an expected field or is as wide as the table, and is well filled.

    A row that does both comes first, since a title may do either. Comments come last.
    """
    width = statistics.mode([len(_trimmed(row)) for row in reversed(rows)] or [0])
    candidates = sorted(enumerate(rows[:_TITLE_ROWS]), key=lambda pair: pair[1][0].startswith("#"))
    for i, row in candidates:
        wide = len(row) >= width and sum(map(bool, row)) > width / 2
        if wide and names_expected(row, options):
            if _is_header(row, rows[i + 1 :], options):
                return i
            break
    for i, row in enumerate(rows[:_TITLE_ROWS]):
        filled = sum(map(bool, row))
        if (filled > 1 or not i) and names_expected(row, options):
            return i
        if len(_trimmed(row)) >= width and filled > width / 2:
            return i
    return 0


def _is_header(row: list[str], below: list[list[str]], options: ReadOptions) -> bool:
    """Whether a row's expected names are no values, which would recur or lie among numbers."""
    named = {cell for cell in row if cell.casefold() in options.expected}
    again = any(other != row and not named.isdisjoint(other) for other in below)
    return not again and not _has_number(row)


def _has_number(row: list[str]) -> bool:
    return any(_NUMBER(cell) for cell in row)


def _names(cells: list[str], options: ReadOptions) -> list[str]:
    """The columns' names. An unnamed one goes by its position, and a repeat gets a suffix."""
    _check_is_header(cells, options)
    if (bare := cells[0].lstrip("# ")).casefold() in options.expected:
        cells = [bare, *cells[1:]]  # --label x finds the first column of `# x,y`
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = cell or f"column {position}"
        if name in names and name.casefold() == (options.label or "").casefold():
            raise StreamNBError(f"Two columns are named {name!r}. Rename one of them.")
        while name in names:
            name = f"{name} ({position})"
        names[name] = None
    return list(names)


def _check_is_header(cells: list[str], options: ReadOptions) -> None:
    """Refuses a row of data that happens to hold the numbers by which columns are asked for."""
    named = [cell for cell in cells if cell.casefold() in options.expected]
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
    counts_up = len(numbers) > 1 and all(b == a + 1 for a, b in pairwise(numbers))
    if named and all(map(str.isdecimal, options.expected)) and not counts_up:
        raise SettingsError(
            "The first row looks like data, not like a header. Add --no-header: the columns are "
            "then named 1, 2, 3 and so on."
        )
