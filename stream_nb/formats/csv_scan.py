"""The scanner of delimited text: finds the rows, checks them, and notes where their cells lie."""

from typing import NamedTuple

import numpy as np

from stream_nb.formats.format import PLACE
from stream_nb.formats.lines import (
    QUOTE,
    SPACE,
    TAB,
    after_line_end,
    ends_line,
    is_line_end,
    line_end,
    skip_bom,
    whole_lines,
)
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.byte_search import BLOCK, count, matches, next_control_or
from stream_nb.native.decorators import inlined, kernel, trailing_zeros
from stream_nb.records.cells import ROW, SEPARATOR, SPAN, Cells
from stream_nb.records.limits import MAX_RECORD_BYTES

# `cells` is how many the row has, or a fault. `size` is the bytes in them.
SCANNED = np.dtype([("cells", "i8"), ("size", "i8")])
UNCLOSED, CONTROL = -1, -2
_UNFINISHED = -3  # a quote is open at the end of the bytes


# Tab-separated lines that each have the cells of a whole row are rows, even between two quotes, if
# there are so many of them: few where the text is known to have stray quotes, and else more.
_ROWS_IF_STRAY, _ROWS_IF_QUOTED = 2, 10


class Layout(NamedTuple):
    """What the scanner knows about a table."""

    separator: str
    stray_quotes: bool = False  # whether the writer leaves cells with quotes in them unquoted
    width: int = 0  # the columns that every row has; 0 for any number
    full_width: int = 0  # with the unnamed columns after those, which a row may leave out
    header: bytes = b""  # as `Scan.joined` gives it


class _Rules(NamedTuple):
    """A layout in the numbers that the compiled loop takes."""

    separator: int
    width: int
    full_width: int
    literal_rows: int


class Scan(NamedTuple):
    """The rows that were found, and the bytes and line ends that they used up."""

    places: Array
    rows: Array
    found: Cells  # a row that does not fit has none
    size: int
    lines: int

    def spans(self, row: int) -> Array:
        first, width = self.found.rows[row].item()
        return self.found.spans[first : first + width]

    def joined(self, row: int, width: int | None = None) -> bytes:
        """A row's cells, or its first `width`, with `SEPARATOR` between them."""
        bounds = iter(self.spans(row)[:width].view(np.uint32).tolist())
        cells = map(self.found.data.data.__getitem__, map(slice, bounds, bounds))
        return bytes([SEPARATOR]).join(cells)

    def cells(self, row: int, errors: str = "strict") -> list[str]:
        return self.joined(row).decode(errors=errors).split(chr(SEPARATOR))


def scan(data: bytes, layout: Layout, limit: int, final: bool) -> Scan:
    """Up to `limit` rows. Blank rows and repeats of the header are skipped."""
    text, separator = whole_lines(data, final), ord(layout.separator)
    limit = min(limit, len(text))
    places, rows = np.empty(limit, PLACE), np.empty(limit, SCANNED)
    cells = Cells(text, np.empty(count(text, separator) + limit + 1, SPAN), np.empty(limit, ROW))
    rules = _Rules(
        separator,
        layout.width,
        layout.full_width,
        _ROWS_IF_STRAY if layout.stray_quotes else _ROWS_IF_QUOTED,
    )
    header = np.frombuffer(layout.header + bytes([SEPARATOR]), np.uint8)
    found, size, lines, escaped = _scan(cells, rules, header, final, places, rows)
    if escaped:
        text = text[:size].copy()
        _unescape(text, cells.spans[:escaped])
        text.flags.writeable = False
    cells = Cells(text, cells.spans, cells.rows[:found])
    return Scan(places[:found], rows[:found], cells, min(size, len(data)), lines)


@kernel
def _scan(
    found: Cells, rules: _Rules, header: Array, final: bool, places: Array, rows: Array
) -> tuple[int, int, int, int]:
    """Returns the rows, bytes and line ends, and how many spans `_unescape` must go through."""
    data, spans, width = found.data, found.spans, rules.width
    row = at = lines = first = escaped = 0
    while at < len(data) and row < len(places):
        start = skip_bom(data, at)
        no_more = final or len(data) - start > MAX_RECORD_BYTES
        end, cells, size, breaks, doubled = _read_any(data, start, rules, no_more, spans, first)
        if cells == _UNFINISHED and not no_more:
            break
        written = cells
        while 0 < width < cells and spans[first + cells - 1].start == spans[first + cells - 1].end:
            cells -= 1  # trailing separators
        fits = _fits(written, rules) or cells == width or (cells > 0 and not width)
        if cells in (_UNFINISHED, UNCLOSED) or (breaks and width and not fits):
            # Refuse this line alone, so that an open quote cannot swallow the rows after it.
            end, cells, breaks = line_end(data, start), UNCLOSED, 0
        if cells < 0 or (size and not _is_header(data, spans, first, cells, size, header)):
            places[row].start, places[row].end, places[row].line = start, end, lines
            rows[row].cells, rows[row].size = cells if fits or cells < 0 else written, size
            found.rows[row].first, found.rows[row].width = first, cells * fits
            row, first = row + 1, first + cells * fits
            escaped = first if doubled else escaped
        at, lines = after_line_end(data, end), lines + breaks + 1
    return row, at, lines, escaped


@kernel
def _unescape(text: Array, spans: Array) -> None:
    """Halves the doubled quotes in each cell whose span is reversed."""
    for span in spans:
        if span.start > span.end:
            at, end = np.int64(span.end), np.int64(span.start)
            span.start = out = at
            while at < end:
                byte = text[np.uint64(out)] = text[np.uint64(at)]
                at, out = at + 1 + (byte == QUOTE), out + 1
            span.end = out


@inlined
def _fits(cells: int, rules: _Rules) -> bool:
    return cells > 0 and cells in (rules.width, rules.full_width)


@inlined
def _is_header(data: Array, spans: Array, first: int, cells: int, size: int, header: Array) -> bool:
    if size + cells != len(header):
        return False
    known = 0
    for span in spans[first : first + cells]:
        at, end = np.int64(min(span.start, span.end)), max(span.start, span.end)
        while at < end and data[at] == header[known]:
            at, known = at + 1 + (data[at] == QUOTE and span.start > span.end), known + 1
        if at < end or header[known] != SEPARATOR:
            return False
        known += 1
    return True


@inlined
def _read_any(
    data: Array, start: int, rules: _Rules, final: bool, spans: Array, first: int
) -> tuple[int, int, int, int, int]:
    """`_read_row` with quoting, or without it if the row's quotes turn out to be text."""
    quoting = True
    while True:
        row = _read_row(data, start, rules.separator, quoting, spans, first)
        if not (quoting and _quotes_are_text(data, start, rules, row[1], row[3], final)):
            return row
        quoting = False


@inlined
def _read_row(
    data: Array, at: int, separator: int, quoting: bool, spans: Array, first: int
) -> tuple[int, int, int, int, int]:
    """Returns its end, its cells or fault, their size, its line breaks and its doubled quotes.

    The span of a cell with doubled quotes is reversed.
    """
    cell, size, breaks, doubled, control = first, 0, 0, 0, 0
    while True:
        if data[np.uint64(at)] > QUOTE or data[np.uint64(at)] == separator:
            start, more = _read_plain(data, at, separator, spans[cell:])
            at, cell, size = start, cell + more, size + start - at - more
        at = start = _skip_spaces(data, at, separator)
        end, pairs = NONE, 0
        if quoting and data[np.uint64(at)] == QUOTE:
            close, inside, found, controls = _closing_quote(data, at + 1)
            if close == NONE:
                return at, _UNFINISHED, 0, inside, 0
            after = _skip_spaces(data, close + 1, separator)
            if _ends_cell(data[np.uint64(after)], separator):
                start, end, at, pairs = _after_spaces(data, at + 1), close, after, found
                breaks, doubled, control = breaks + inside, doubled + pairs, control + controls
            elif inside:
                return at, UNCLOSED, 0, inside, 0
        if end == NONE:
            at, controls = _cell_end(data, at, separator)
            end, control = at, control + controls
        while end > start and data[np.uint64(end - 1)] == SPACE:
            end -= 1
        span = spans[np.uint64(cell)]
        span.start, span.end = (end, start) if pairs else (start, end)
        cell, size = cell + 1, size + end - start
        if data[np.uint64(at)] != separator:
            return at, CONTROL if control else cell - first, size - doubled, breaks, doubled
        at += 1


@inlined
def _read_plain(data: Array, at: int, separator: int, spans: Array) -> tuple[int, int]:
    """The cells that end before the next space, quote or line end: where they do, and how many."""
    block, cells = at, 0
    while True:
        ends = matches(data, block, separator, 0)
        others = matches(data, block, QUOTE, SPACE + 1) & ~ends
        ends &= others - np.uint64(1) & ~others
        while ends:
            span, end = spans[np.uint64(cells)], block + trailing_zeros(ends)
            span.start, span.end = at, end
            at, cells, ends = end + 1, cells + 1, ends & ends - np.uint64(1)
        if others:
            return at, cells
        block += BLOCK


@inlined
def _cell_end(data: Array, at: int, separator: int) -> tuple[int, int]:
    """The next separator or line end, and the refused controls before it."""
    controls = 0
    while True:
        at = next_control_or(data, at, separator, separator)
        if _ends_cell(data[np.uint64(at)], separator):
            return at, controls
        at, controls = at + 1, controls + _is_refused(data[np.uint64(at)])


@inlined
def _ends_cell(byte: int, separator: int) -> bool:
    return byte == separator or is_line_end(byte)


@inlined
def _closing_quote(data: Array, at: int) -> tuple[int, int, int, int]:
    """The closing quote's position, or NONE; the line breaks, doubled quotes and controls."""
    breaks = pairs = controls = 0
    while True:
        at = next_control_or(data, at, QUOTE, QUOTE)
        if at >= len(data):
            return NONE, breaks, pairs, controls
        if data[np.uint64(at)] != QUOTE:
            breaks, controls = breaks + ends_line(data, at), controls + _is_refused(data[at])
        elif data[np.uint64(at + 1)] == QUOTE:
            at, pairs = at + 1, pairs + 1
        else:
            return at, breaks, pairs, controls
        at += 1


@inlined
def _is_refused(byte: int) -> bool:
    return byte | 1 == SEPARATOR


@inlined
def _after_spaces(data: Array, at: int) -> int:
    while data[np.uint64(at)] == SPACE:
        at += 1
    return at


@inlined
def _quotes_are_text(
    data: Array, start: int, rules: _Rules, cells: int, breaks: int, final: bool
) -> bool:
    """Many writers of tab-separated text do not quote, so there a quote may open nothing."""
    if rules.separator != TAB or not breaks:
        return False
    if cells == UNCLOSED or (cells == _UNFINISHED and final):
        return True
    first = _literal_cells(data, start, TAB)
    if first == 1 or (rules.width and not _fits(first, rules)):
        return False
    rows = rules.literal_rows if cells in (first, _UNFINISHED) else _ROWS_IF_STRAY
    for _ in range(rows - 1):
        start = _next_line(data, start)
        if start == len(data) or _literal_cells(data, start, TAB) != first:
            return False
    return breaks + 1 >= rows


@inlined
def _literal_cells(data: Array, at: int, separator: int) -> int:
    cells = 1
    for i in range(at, line_end(data, at)):
        cells += data[i] == separator
    return cells


@inlined
def _next_line(data: Array, at: int) -> int:
    return after_line_end(data, line_end(data, at))


@inlined
def _skip_spaces(data: Array, at: int, separator: int) -> int:
    while data[np.uint64(at)] in (SPACE, TAB) and data[np.uint64(at)] != separator:
        at += 1
    return at
