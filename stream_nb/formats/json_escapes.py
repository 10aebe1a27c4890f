"""Decodes the JSON strings that have escapes, and lists of strings, each in its own place."""

import numpy as np

from stream_nb.formats.lines import QUOTE
from stream_nb.model.terms import MARK, ONCE
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined, kernel
from stream_nb.records.cells import SEPARATOR, Cells

BACKSLASH, BEGIN, _U = b"\\[u"

_MEANINGS = np.frombuffer(bytes.maketrans(b"bfnrt", b"\b\f\n\r\t"), np.uint8)
_HIGH, _LOW, _PAST_LOW = 0xD800, 0xDC00, 0xE000  # the halves of a surrogate pair


def unescaped(cells: Cells, leaves: Cells) -> tuple[Cells, Cells, Array, Array]:
    """Both, in a copy of their bytes; and the rows of each that could not be decoded.

    The spans of the cells to decode are reversed. Their escapes must be well formed.
    """
    text = cells.data.copy()
    odd, odd_leaves = (np.zeros(len(each.rows), np.bool_) for each in (cells, leaves))
    _unescape(cells, text, odd)
    _unescape(leaves, text, odd_leaves)
    text.flags.writeable = False
    return cells._replace(data=text), leaves._replace(data=text), odd, odd_leaves


@kernel
def _unescape(cells: Cells, text: Array, odd: Array) -> None:
    for row in range(len(odd)):
        first = np.int64(cells.rows[row].first)
        for span in cells.spans[first : first + cells.rows[row].width]:
            if span.start > span.end:
                start = np.int64(span.end).item()
                end = _decode(cells.data, start, np.int64(span.start).item(), text)
                span.start, span.end = start, max(end, start)
                odd[row] |= end == NONE


@inlined
def _decode(data: Array, at: int, end: int, text: Array) -> int:
    """Returns the new end, or NONE."""
    is_list = data[at] == BEGIN and data[at - 1] != QUOTE
    out, inside = at, not is_list
    if is_list:
        text[out], out = MARK, out + 1
    while at < end:
        byte, at = data[np.uint64(at)], at + 1
        if byte == BACKSLASH and data[np.uint64(at)] == _U:
            code, at = _read_code(data, at + 1, end)
            if code == SEPARATOR or _HIGH <= code < _PAST_LOW:
                return NONE
            out = _write_code(text, out, code)
        elif byte == BACKSLASH:
            text[np.uint64(out)], at, out = _MEANINGS[data[np.uint64(at)]], at + 1, out + 1
        elif is_list and byte == QUOTE:
            text[np.uint64(out)], out, inside = ONCE, out + inside, not inside
        elif inside:
            text[np.uint64(out)], out = byte, out + 1
    return out


@inlined
def _read_code(data: Array, at: int, end: int) -> tuple[int, int]:
    """The code point of four hexadecimal digits, or of a pair that they begin; and its end."""
    code, at = _hexadecimal(data, at), at + 4
    if _HIGH <= code < _LOW and at + 6 <= end and data[at] == BACKSLASH and data[at + 1] == _U:
        low = _hexadecimal(data, at + 2)
        if _LOW <= low < _PAST_LOW:
            return 0x1_0000 + ((code - _HIGH) << 10 | low - _LOW), at + 6
    return code, at


@inlined
def _hexadecimal(data: Array, at: int) -> int:
    code = 0
    for i in range(4):
        digit = data[np.uint64(at + i)]
        code = code << 4 | (digit & 0xF) + 9 * (digit >> 6)
    return code


@inlined
def _write_code(text: Array, out: int, code: int) -> int:
    """As UTF-8. Returns its end."""
    more = (code >= 0x80) + (code >= 0x800) + (code >= 0x1_0000)
    text[np.uint64(out)] = code >> 6 * more | (0xFF80 >> more & 0xFF if more else 0)
    for i in range(more):
        text[np.uint64(out + more - i)] = 0x80 | code >> 6 * i & 0x3F
    return out + more + 1
