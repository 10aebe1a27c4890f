"""Folds many texts at once, by a table of what `values.fold` makes of each character.

Where a character's neighbours matter, as with accents or colour codes, `values` folds the text.
"""

import functools
import math
import unicodedata
from typing import NamedTuple

import numpy as np

from stream_nb.native.arrays import NONE, Array
from stream_nb.native.byte_ops import read_code
from stream_nb.native.decorators import inlined, kernel
from stream_nb.records import values

# An entry holds the number of folded bytes in its lowest byte, and those bytes above it. Then
# comes the rank of the mark that it ends in, if any: normalising sorts adjacent marks by rank.
_UNKNOWN, _DEPENDS = 0, -1
_KNOWN = 1 << 62  # so that the entry of a character that is dropped is not `_UNKNOWN`
_LONGEST = 6
_RANK, _RANKS = 56, 0x3F  # its place in an entry, and its mask
_PAGE = 128  # characters whose entries are worked out together
_SPACE, _ESCAPE = b" \x1b"
_SHORT = max(map(len, values.MISSING))
_IS_SPACE = np.array([code < 128 and chr(code).isspace() for code in range(256)])
_DECOMPOSABLE = 0x2_0000  # above, no character has parts
_JOINING_LETTERS = (range(0x1161, 0x11C3), range(0x16D40, 0x16D80))  # Hangul and Kirat Rai


class Folded(NamedTuple):
    data: Array
    spans: Array
    left: Array  # the texts that are not folded here. Their spans mean nothing


def fold_all(data: bytes, spans: Array, case_sensitive: bool) -> Folded:
    """`values.to_text` for each of these spans of UTF-8."""
    room = len(data) * (1 if data.isascii() else _LONGEST // 2)
    folded = Folded(np.empty(room, np.uint8), np.empty_like(spans), np.empty(len(spans), np.bool_))
    text, table, row, size = np.frombuffer(data, np.uint8), _table(case_sensitive), 0, 0
    while True:
        row, size, unknown = _fold(text, spans, table, folded, row, size)
        if unknown == NONE:
            return folded._replace(data=folded.data[:size])
        _fill(table, unknown - unknown % _PAGE, case_sensitive)


@functools.cache
def _table(case_sensitive: bool) -> Array:
    table = np.zeros(0x11_0000, np.int64)
    _fill(table, 0, case_sensitive)
    return table


def _fill(table: Array, first: int, case_sensitive: bool) -> None:
    for code in range(first, first + _PAGE):
        folded = values.fold(chr(code), case_sensitive).encode()
        odd_space = chr(code).isspace() and not folded.isascii()
        blank = not folded and not values.visible(chr(code))  # the rest may be a missing value
        if odd_space or blank or len(folded) > _LONGEST or joins_previous(chr(code)):
            table[code] = _DEPENDS
        else:
            last = unicodedata.normalize("NFKC", chr(code))[-1]
            rank = math.ceil(unicodedata.combining(last) / 4) << _RANK
            table[code] = _KNOWN | rank | int.from_bytes(folded, "little") << 8 | len(folded)


def joins_previous(character: str) -> bool:
    """Whether normalising may merge it, or a part of it, with the character before."""
    first = unicodedata.normalize("NFKD", character)[0]
    if unicodedata.category(first).startswith("M"):
        return first != character or first in _composing_marks()
    return any(ord(first) in letters for letters in _JOINING_LETTERS)


@functools.cache
def _composing_marks() -> frozenset[str]:
    decomposed = (unicodedata.normalize("NFD", chr(code)) for code in range(_DECOMPOSABLE))
    return frozenset("".join(parts[1:] for parts in decomposed))


@kernel
def _fold(
    text: Array, spans: Array, table: Array, folded: Folded, first: int, size: int
) -> tuple[int, int, int]:
    """Stops at the end, or at a row with a character that the table lacks, which it returns."""
    data = folded.data
    for row in range(first, len(spans)):
        start, end = _trimmed(text, spans[row, 0], spans[row, 1])
        at, out, before, left = start, size, 0, 0 < end - start <= _SHORT
        while at < end and not left:
            if text[np.uint64(at)] < 0x80:
                left = text[np.uint64(at)] == _ESCAPE
                data[np.uint64(out)] = table[text[np.uint64(at)]] >> 8
                at, out, before = at + 1, out + 1, 0
                continue
            code, at = read_code(text, at)
            entry = table[code]
            if entry == _UNKNOWN:
                return row, size, code
            rank = entry >> _RANK & _RANKS
            left = entry == _DEPENDS or 0 < rank <= before
            before = rank if entry & 0xFF else before  # a dropped character parts no marks
            for i in range(0 if left else entry & 0xFF):
                data[np.uint64(out)] = entry >> 8 * (i + 1)
                out += 1
        # A space at either end came from a wider one, which trimming would have taken.
        folded.left[row] = left or (out > size and _SPACE in (data[size], data[out - 1]))
        folded.spans[row, 0], folded.spans[row, 1], size = size, out, out
    return len(spans), size, NONE


@inlined
def _trimmed(text: Array, start: int, end: int) -> tuple[int, int]:
    while start < end and _IS_SPACE[text[start]]:
        start += 1
    while start < end and _IS_SPACE[text[end - 1]]:
        end -= 1
    return start, end
