"""The JSON formats, which find where each record lies: JSON Lines, and documents."""

import numpy as np

from stream_nb.formats.format import PLACE, Cut
from stream_nb.formats.json_escapes import BACKSLASH, BEGIN
from stream_nb.formats.json_scan import CLOSE, COMMA, END, OPEN
from stream_nb.formats.json_table import JsonTable
from stream_nb.formats.lines import (
    QUOTE,
    SPACE,
    ends_line,
    find_lines,
    is_line_end,
    skip_bom,
)
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined, kernel


class JsonLines:
    """One object on each line."""

    def cut(self, data: bytes, first_line: int, limit: int, final: bool) -> Cut:
        places, size, lines = find_lines(data, limit, final)
        return Cut(JsonTable(data, places, first_line), size, lines)


class JsonDocument:
    """An array of objects, or objects that are spread over lines. It is never loaded whole."""

    def cut(self, data: bytes, first_line: int, limit: int, final: bool) -> Cut:
        places = np.empty(min(limit, len(data)), PLACE)
        found, size, lines = _find_elements(np.frombuffer(data, np.uint8), final, places)
        return Cut(JsonTable(data, places[:found], first_line), size, lines)


@kernel
def _find_elements(data: Array, final: bool, places: Array) -> tuple[int, int, int]:
    found = at = lines = 0
    while at < len(data) and found < len(places):
        if data[at] <= SPACE or data[at] in (BEGIN, END, COMMA) or skip_bom(data, at) > at:
            at, lines = max(at + 1, skip_bom(data, at)), lines + ends_line(data, at)
            continue
        end, breaks = _element_end(data, at)
        if end == NONE and not final:
            break
        end = len(data) if end == NONE else end
        places[found].start, places[found].end, places[found].line = at, end, lines
        found, at, lines = found + 1, end, lines + breaks
    return found, at, lines


@inlined
def _element_end(data: Array, start: int) -> tuple[int, int]:
    """Where an element ends, or NONE, and the line ends inside it."""
    depth = breaks = 0
    quoted = escaped = False
    for at in range(start, len(data)):
        byte = data[at]
        if not depth and (is_line_end(byte) or (not quoted and byte in (COMMA, END))):
            return at, breaks  # it is no object, and will be refused
        if is_line_end(byte):  # which no string holds: a quote that is missing does no more harm
            breaks, quoted, escaped = breaks + ends_line(data, at), False, False
        elif quoted:
            quoted, escaped = escaped or byte != QUOTE, byte == BACKSLASH and not escaped
        elif byte == QUOTE:
            quoted = True
        elif byte == OPEN:
            depth += 1
        elif byte == CLOSE:
            depth -= 1
            if depth <= 0:
                return at + 1, breaks
    return NONE, breaks
