"""Folds a column of texts or categories, by a table of what `values.fold` makes of each character.

Where a character's neighbours matter, as with accents or colour codes, `values` folds the text.
"""

import functools
import math
import unicodedata
from typing import NamedTuple

import numpy as np

from stream_nb.model.terms import MARK, ONCE
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.byte_ops import copy_run, read_code, same_run, word_at
from stream_nb.native.decorators import inlined, kernel, trailing_zeros
from stream_nb.records import values
from stream_nb.records.batch import Buffer
from stream_nb.records.cells import Column, is_missing, span_of

# An entry holds the number of folded bytes in its lowest byte, and those bytes above it. Then
# comes the rank of the mark that it ends in, if any: normalising sorts adjacent marks by rank.
_UNKNOWN, _DEPENDS = 0, -1
_KNOWN = 1 << 62  # so that the entry of a character that is dropped is not `_UNKNOWN`
_LONGEST = 6
_RANK, _RANKS = 56, 0x3F  # its place in an entry, and its mask
_PAGE = 128  # characters whose entries are worked out together
_GROWTH = _LONGEST // 2 + 1  # of a cell at most, with its spelling
_USUAL_CELL = 1 << 10
_ESCAPE = 0x1B
_EACH = np.uint64(0x0101_0101_0101_0101)
_TOP_BITS, _ESCAPES = _EACH * np.uint64(0x80), _EACH * np.uint64(_ESCAPE)
# Added to a byte, these set its top bit from "A" on, and from past "Z" on.
_FROM_A, _PAST_Z = _EACH * np.uint64(0x80 - ord("A")), _EACH * np.uint64(0x7F - ord("Z"))
_SIGN, _OTHER = 1, 2  # a byte that is no digit is one that a number may have, or is not
_IN_A_NUMBER = np.array(
    [0 if byte in b"0123456789" else _SIGN if byte in b"+-.eE" else _OTHER for byte in range(256)],
    np.uint8,
)
_IS_SPACE = np.array([code < 128 and chr(code).isspace() for code in range(256)])
_DECOMPOSABLE = 0x2_0000  # above, no character has parts
_JOINING_LETTERS = (range(0x1161, 0x11C3), range(0x16D40, 0x16D80))  # Hangul and Kirat Rai


class Folded(NamedTuple):
    spans: Array
    left: Array  # the cells that are not folded here. Their spans mean nothing


def fold_all(column: Column, buffer: Buffer, case_sensitive: bool, as_category: bool) -> Folded:
    """`values.to_text` or `values.to_category` of each cell, added to the buffer."""
    rows, table, row = len(column.cells.rows), _table(case_sensitive), 0
    folded = Folded(np.empty((rows, 2), np.int64), np.empty(rows, np.bool_))
    style = _Style(as_category, not case_sensitive)
    if not len(buffer.room):
        buffer.reserve(len(column.cells.data) + _GROWTH * _USUAL_CELL)
    while True:
        row, buffer.size, code = _fold(column, table, style, folded, buffer.room, row, buffer.size)
        if row == rows:
            return folded
        if code == NONE:
            buffer.reserve(2 * len(buffer.room))
        else:
            _fill(table, code - code % _PAGE, case_sensitive)


class _Style(NamedTuple):
    as_category: bool
    lowers: bool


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
    column: Column, table: Array, style: _Style, folded: Folded, room: Array, first: int, size: int
) -> tuple[int, int, int]:
    """Stops at the end, when the room is full, or at a character that the table lacks.

    Returns the row, the bytes in use, and that character or NONE.
    """
    data = column.cells.data
    for row in range(first, len(folded.left)):
        at, end = span_of(column.cells, row, column.number)
        if size + _GROWTH * (end - at) + 16 > len(room):
            return row, size, NONE
        is_list = at < end and data[np.uint64(at)] == MARK
        left, out = is_list and style.as_category, size
        if is_list:
            room[out], at, out = MARK, at + 1, out + 1
        while at < end and not left:  # the cell, or each token of a list
            after = _token_end(data, at) if is_list else end
            (start, stop), at = _trimmed(data, at, after), after + 1
            if start == stop or (not is_list and is_missing(data, start, stop)):
                continue
            key = out
            out, code = _fold_text(data, start, stop, table, style.lowers, room, out)
            if code > 0:
                return row, size, code
            # A space at either end came from a wider one, which trimming would have taken.
            left = code == _DEPENDS or out == key or _trimmed(room, key, out) != (key, out)
            if is_list:
                room[out], out = ONCE, out + 1
            elif style.as_category and not left:
                left = _may_be_respelled(room, key, out)
                if out - key != stop - start or not same_run(room, key, data, start, out - key):
                    room[out] = MARK
                    out = copy_run(data, start, stop, room, out + 1)
        folded.left[row] = left
        folded.spans[row, 0], folded.spans[row, 1], size = size, out, out
    return len(folded.left), size, NONE


@inlined
def _fold_text(
    data: Array, at: int, end: int, table: Array, lowers: bool, room: Array, out: int
) -> tuple[int, int]:
    """Returns the end of the copy, and 0, `_DEPENDS`, or a character that the table lacks."""
    before, case_bits = 0, _TOP_BITS if lowers else np.uint64(0)
    while at < end:
        word = word_at(data, at, end - at)
        capitals = (word + _FROM_A) & ~(word + _PAST_Z) & case_bits
        _store(room, out, word | capitals >> np.uint64(2))
        unusual = (word | (word ^ _ESCAPES) - _EACH) & _TOP_BITS
        if not unusual:
            at, out, before = at + 8, out + 8, 0
            continue
        plain = trailing_zeros(unusual) >> 3
        at, out, before = at + plain, out + plain, 0 if plain else before
        if data[np.uint64(at)] == _ESCAPE:
            return out, _DEPENDS
        while at < end and data[np.uint64(at)] >= 0x80:
            code, at = read_code(data, at)
            entry = table[np.uint64(code)]
            rank = entry >> _RANK & _RANKS
            if entry == _UNKNOWN or entry == _DEPENDS or 0 < rank <= before:
                return out, code if entry == _UNKNOWN else _DEPENDS
            before = rank if entry & 0xFF else before  # a dropped character parts no marks
            _store(room, out, np.uint64(entry >> 8))
            out += entry & 0xFF
    return out + end - at, 0


@inlined
def _store(room: Array, at: int, word: np.uint64) -> None:
    for i in range(8):  # compiles to a single store
        room[np.uint64(at + i)] = word >> np.uint64(8 * i)


@inlined
def _may_be_respelled(room: Array, start: int, end: int) -> bool:
    """Whether a key may be a number that has a plainer spelling, as 1.50 has."""
    kinds = 0
    while start < end and not kinds & _OTHER:
        kinds, start = kinds | _IN_A_NUMBER[room[np.uint64(start)]], start + 1
    return kinds == _SIGN


@inlined
def _token_end(data: Array, at: int) -> int:
    while data[np.uint64(at)] != ONCE:
        at += 1
    return at


@inlined
def _trimmed(text: Array, start: int, end: int) -> tuple[int, int]:
    while start < end and _IS_SPACE[text[np.uint64(start)]]:
        start += 1
    while start < end and _IS_SPACE[text[np.uint64(end - 1)]]:
        end -= 1
    return start, end
