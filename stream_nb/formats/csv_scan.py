"""The scanner of delimited text: finds the rows, checks them, and copies their cells to a grid."""

from typing import NamedTuple

import numpy as np

from stream_nb.formats.format import PLACE
from stream_nb.formats.grid import CELL, ROW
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
from stream_nb.native.byte_ops import same_bytes
from stream_nb.native.decorators import inlined, kernel
from stream_nb.records.limits import MAX_RECORD_BYTES

# `cells` is how many the row has, or a fault. A row that does not fit is empty in the grid.
SCANNED = np.dtype([("cells", "i8"), ("fits", "i8"), ("grid_end", "i8")])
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
    header: bytes = b""  # as a row of the grid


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
    grid: Array
    size: int
    lines: int

    def grid_row(self, row: int) -> bytes:
        ends = self.rows["grid_end"]
        return self.grid[ends[row - 1] if row else 0 : ends[row]].tobytes()

    def cells(self, row: int, errors: str = "strict") -> list[str]:
        return self.grid_row(row)[:-1].decode(errors=errors).split(chr(CELL))[1:]


def scan(data: bytes, layout: Layout, limit: int, final: bool) -> Scan:
    """Up to `limit` rows. Blank rows and repeats of the header are skipped."""
    text = whole_lines(data, final)
    limit = min(limit, len(text))
    places, rows = np.empty(limit, PLACE), np.empty(limit, SCANNED)
    grid = np.empty(len(text) + 2 * limit + 2, np.uint8)
    rules = _Rules(
        ord(layout.separator),
        layout.width,
        layout.full_width,
        _ROWS_IF_STRAY if layout.stray_quotes else _ROWS_IF_QUOTED,
    )
    header = np.frombuffer(layout.header, np.uint8)
    found, size, lines, filled = _scan(text, rules, header, final, places, rows, grid)
    return Scan(places[:found], rows[:found], grid[:filled], min(size, len(data)), lines)


@kernel
def _scan(
    data: Array,
    rules: _Rules,
    header: Array,
    final: bool,
    places: Array,
    rows: Array,
    grid: Array,
) -> tuple[int, int, int, int]:
    separator, width = rules.separator, rules.width
    found = at = lines = filled = 0
    while at < len(data) and found < len(places):
        start = skip_bom(data, at)
        end, breaks = line_end(data, start), 0
        out = filled + 1 + end - start
        cells = _copy_plain(data[start:end], separator, grid[filled:out])
        no_more = final or len(data) - start > MAX_RECORD_BYTES
        if not cells:
            end, out, cells, breaks = _read_any(data, start, rules, no_more, grid, filled)
        if cells == _UNFINISHED and not no_more:
            break
        written = cells
        while 0 < width < cells and grid[out - 1] == CELL:  # trailing separators
            out, cells = out - 1, cells - 1
        fits = _fits(written, rules) or cells == width or (cells > 0 and not width)
        if cells in (_UNFINISHED, UNCLOSED) or (breaks and width and not fits):
            # Refuse this line alone, so that an open quote cannot swallow the rows after it.
            end, cells, breaks = line_end(data, start), UNCLOSED, 0
        if cells < 0 or not (out - filled == cells or same_bytes(grid[filled:out], header)):
            if not fits:
                grid[filled], out, cells = CELL, filled + 1, cells if cells < 0 else written
            grid[out], filled = ROW, out + 1
            places[found].start, places[found].end, places[found].line = start, end, lines
            rows[found].cells, rows[found].fits, rows[found].grid_end = cells, fits, filled
            found += 1
        at, lines = after_line_end(data, end), lines + breaks + 1
    return found, at, lines, filled


@inlined
def _fits(cells: int, rules: _Rules) -> bool:
    return cells > 0 and cells in (rules.width, rules.full_width)


@inlined
def _copy_plain(line: Array, separator: int, copy: Array) -> int:
    """Copies a line and counts its cells: 0 if it has quotes, controls or padding. No branches."""
    if not len(line) or line[0] == SPACE or line[-1] == SPACE:
        return 0
    mark, odd, cells = np.uint8(separator), np.uint8(0), np.int32(1)
    copy[0], spaces = CELL, np.uint8(0)
    for i in range(len(line)):
        byte = line[np.uint64(i)]
        copy[np.uint64(i + 1)] = np.uint8(CELL) if byte == mark else byte
        cells = np.int32(cells + (byte == mark))
        odd = np.uint8(odd | (byte == QUOTE) | ((byte < SPACE) & (byte != mark)))
        spaces = np.uint8(spaces | (byte == SPACE))
    for i in range(len(line) if spaces else 0):
        a, b = copy[np.uint64(i)], copy[np.uint64(i + 1)]
        odd = np.uint8(odd | ((a == SPACE) & (b == CELL)) | ((a == CELL) & (b == SPACE)))
    return 0 if odd else int(cells)


@inlined
def _read_any(
    data: Array, start: int, rules: _Rules, final: bool, grid: Array, filled: int
) -> tuple[int, int, int, int]:
    """`_read_row` with quoting, or without it if the row's quotes turn out to be text."""
    quoting = True
    while True:
        end, out, cells, breaks = _read_row(data, start, rules.separator, quoting, grid, filled)
        if not (quoting and _quotes_are_text(data, start, rules, cells, breaks, final)):
            return end, out, cells, breaks
        quoting = False


@inlined
def _read_row(
    data: Array, at: int, separator: int, quoting: bool, grid: Array, out: int
) -> tuple[int, int, int, int]:
    """Copies a row. Returns its end, the end of its copy, its cells or fault, and its breaks."""
    cells = breaks = 0
    control = False
    while True:
        grid[np.uint64(out)] = CELL
        first = out = out + 1
        at, cells = _skip_spaces(data, at, separator), cells + 1
        if quoting and data[np.uint64(at)] == QUOTE:
            close, inside = _closing_quote(data, at + 1)
            if close == NONE:
                return at, out, _UNFINISHED, inside
            after = _skip_spaces(data, close + 1, separator)
            if data[after] == separator or is_line_end(data[after]):
                out, found = _copy_quoted(data, at + 1, close, grid, out)
                at, breaks, control = after, breaks + inside, control or found
            elif inside:
                return at, out, UNCLOSED, inside
        byte = data[np.uint64(at)]
        while byte != separator and (byte > CELL or not is_line_end(byte)):
            control |= byte | 1 == CELL
            grid[np.uint64(out)] = byte
            at, out = at + 1, out + 1
            byte = data[np.uint64(at)]
        while out > first and grid[np.uint64(out - 1)] == SPACE:
            out -= 1
        if byte != separator:
            return at, out, CONTROL if control else cells, breaks
        at += 1


@inlined
def _closing_quote(data: Array, at: int) -> tuple[int, int]:
    """The closing quote's position, or NONE, and the line breaks before it."""
    breaks = 0
    while at < len(data):
        if data[at] == QUOTE:
            if data[at + 1] != QUOTE:
                return at, breaks
            at += 1
        elif ends_line(data, at):
            breaks += 1
        at += 1
    return NONE, breaks


@inlined
def _copy_quoted(data: Array, at: int, close: int, grid: Array, out: int) -> tuple[int, bool]:
    """Returns the end of the copy, and whether it holds one of the grid's separators."""
    control = False
    while data[at] == SPACE:
        at += 1
    while at < close:
        control |= data[at] | 1 == CELL
        grid[out] = data[at]
        at, out = at + (2 if data[at] == QUOTE else 1), out + 1
    return out, control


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
