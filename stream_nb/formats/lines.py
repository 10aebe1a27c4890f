"""Finds lines, whether they end in LF, CRLF or CR."""

import numpy as np

from stream_nb.formats.format import PLACE
from stream_nb.native.arrays import Array
from stream_nb.native.byte_search import next_control_or
from stream_nb.native.decorators import inlined, kernel

TAB, LF, CR, SPACE, QUOTE = b'\t\n\r "'


def find_lines(data: bytes, limit: int, final: bool) -> tuple[Array, int, int]:
    """The places of up to `limit` lines that are not blank; the bytes and line ends used up."""
    text = whole_lines(data, final)
    places = np.empty(min(limit, len(text)), PLACE)
    found, size, lines = _find(text, places)
    return places[:found], min(size, len(data)), lines


def whole_lines(data: bytes, final: bool) -> Array:
    """The bytes up to the last line end, so that a scan of a line needs no other bound."""
    if final:
        return np.frombuffer(data if data.endswith(b"\n") else data + b"\n", np.uint8)
    end = data.rfind(b"\n") + 1
    end = max(end, data.rfind(b"\r", end, -1) + 1)  # a last CR may be half of a CRLF
    return np.frombuffer(data, np.uint8, end)


@kernel
def _find(data: Array, places: Array) -> tuple[int, int, int]:
    found = at = lines = 0
    while at < len(data) and found < len(places):
        start = text = skip_bom(data, at)
        end = line_end(data, start)
        while data[text] == SPACE or data[text] == TAB:
            text += 1
        if text < end:
            places[found].start, places[found].end, places[found].line = start, end, lines
            found += 1
        at, lines = after_line_end(data, end), lines + 1
    return found, at, lines


@inlined
def line_end(data: Array, at: int) -> int:
    """Where the next line end begins. The data must end in one."""
    while True:
        at = next_control_or(data, at, LF, CR)
        if is_line_end(data[np.uint64(at)]):
            return at
        at += 1


@inlined
def is_line_end(byte: int) -> bool:
    return byte == LF or byte == CR


@inlined
def after_line_end(data: Array, at: int) -> int:
    return at + 2 if data[at] == CR and at + 1 < len(data) and data[at + 1] == LF else at + 1


@inlined
def ends_line(data: Array, at: int) -> bool:
    """Whether a line end finishes with this byte."""
    return is_line_end(data[at]) and after_line_end(data, at) == at + 1


@inlined
def skip_bom(data: Array, at: int) -> int:
    """Files that were joined end to end have byte order marks in the middle."""
    is_bom = at + 3 <= len(data) and data[at] == 0xEF and data[at + 1] == 0xBB
    return at + 3 if is_bom and data[at + 2] == 0xBF else at
