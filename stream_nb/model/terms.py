"""The tokenizer: splits a cell of a categorical or text field into the terms that are counted.

A cell is UTF-8 that is already folded. Two bytes that UTF-8 never uses give it structure:

    category        key [0xFF first spelling]
    prose           text, which is split here
    ready tokens    0xFF (token 0xFE | token 0xFF amount as 8 bytes)*
    calendar        ready tokens, one for each part
"""

import functools
import struct
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_nb.native.arrays import Array
from stream_nb.native.byte_ops import count_lowercase, read_code, word_at
from stream_nb.native.byte_search import BLOCK, between
from stream_nb.native.decorators import inlined, kernel, prefetch, trailing_zeros
from stream_nb.native.hash_table import KEY

TERM = np.dtype(
    [
        *KEY,  # its entry is its row in the count table
        ("amount", "f8"),
        ("overall", "f8"),  # the sum of that row, where a formula needs it
    ]
)

MARK, ONCE = 0xFF, 0xFE
GAP, _WORD, _SYMBOL, _UNSPACED, _DIGIT = range(5)
_HAN_AND_KANA = (
    (0x3005, 0x3007),
    (0x3041, 0x30FF),
    (0x31F0, 0x31FF),
    (0x3400, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x1AFF0, 0x1B16F),
)
OTHER_UNSPACED = (  # the other scripts with no spaces between their words, or between their stems
    (0x0E00, 0x109F),  # Thai, Lao, Tibetan, Myanmar
    (0x1100, 0x11FF),  # Hangul's letters
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x1AAF),  # Tai Le, New Tai Lue, Buginese, Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0x1BC0, 0x1BFF),  # Batak
    (0x3100, 0x31BF),  # Bopomofo
    (0xA000, 0xA4CF),  # Yi
    (0xA960, 0xA9FF),  # Javanese, and more of Hangul and Myanmar
    (0xAA60, 0xAADF),  # Tai Viet, and more of Myanmar
    (0xAC00, 0xD7FF),  # Hangul's syllables
    (0x11700, 0x1174F),  # Ahom
    (0x11EE0, 0x11F5F),  # Makasar, Kawi
    (0x17000, 0x18D7F),  # Tangut, Khitan
    (0x1B170, 0x1B2FF),  # Nushu
)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    "January", "February", "March", "April", "May", "June", "July", "August", "September",
    "October", "November", "December",
)  # fmt: skip
_HOUR, _WEEKDAY = b"hw"  # the first bytes of those parts of a calendar
_ASSIGNED = 0x2_0000  # above lie two planes of Han, and then nothing that is written
_A, _Z, _UPPER_A, _UPPER_Z, _ZERO, _NINE, _DOLLAR = b"azAZ09$"  # the ASCII that is no gap
_AHEAD = 512  # bytes of text that are being loaded
_ONE = np.uint64(1)
_amount = struct.Struct("d").pack


def category_cell(key: str, spelling: str) -> bytes:
    return key.encode() if key == spelling else key.encode() + b"\xff" + spelling.encode()


def tokens_cell(tokens: Iterable[tuple[str, float]]) -> bytes:
    return b"\xff" + b"".join(
        [token.encode() + (b"\xfe" if n == 1 else b"\xff" + _amount(n)) for token, n in tokens]
    )


@functools.cache
def calendar_cell(hour: int, weekday: int, month: int) -> bytes:
    """Monday is 1, and so is January."""
    parts = f"hour {hour}", f"weekday {_WEEKDAYS[weekday - 1]}", f"month {_MONTHS[month - 1]}"
    return tokens_cell((part, 1) for part in parts)


def key_of(stored: bytes) -> str:
    return stored.partition(b"\xff")[0].decode()


def spelling_of(stored: bytes) -> str:
    return stored.rpartition(b"\xff")[2].decode()


def tokens_of(cell: bytes) -> dict[str, float]:
    """How often each token occurs in a cell of text, exactly as the model's loop sees it."""
    terms = np.empty(len(cell), TERM)
    found = _split_alone(np.frombuffer(cell, np.uint8), character_roles(), terms) if cell else 0
    tokens: dict[str, float] = {}
    for start, end, amount in terms[["start", "end", "amount"]][:found].tolist():
        token = cell[start:end].decode()
        tokens[token] = tokens.get(token, 0.0) + amount
    return tokens


@functools.cache
def character_roles() -> Array:
    """The role of each code point: a gap, part of a word, a symbol, or of an unspaced script."""
    by_category = {"Sc": _SYMBOL, "So": _SYMBOL, "Nd": _DIGIT} | dict.fromkeys(
        ("Lu", "Ll", "Lt", "Lm", "Lo", "Mn", "Mc", "Me", "Nl", "No"), _WORD
    )
    categories = map(unicodedata.category, map(chr, range(_ASSIGNED)))
    roles = np.zeros(0x11_0000, np.uint8)
    roles[:_ASSIGNED] = bytearray([by_category.get(category, GAP) for category in categories])
    roles[_ASSIGNED : 2 * _ASSIGNED] = _UNSPACED
    for first, last in _HAN_AND_KANA + OTHER_UNSPACED:
        block = roles[first : last + 1]
        block[block == _WORD] = _UNSPACED
    roles[roles == _DIGIT] = _WORD  # a number is one token in any script
    return roles


@inlined
def calendar_part(first_byte: int) -> int:
    """Whether a term of a calendar is an hour (0), a weekday (1) or a month (2)."""
    return 0 if first_byte == _HOUR else 1 if first_byte == _WEEKDAY else 2


@inlined
def split_category(data: Array, start: int, stop: int, terms: Array, n: int) -> int:
    """Append a category to the first `n` terms. Returns the new number of terms."""
    _emit(terms, n, start, _next_mark(data, _marks_from(data, start), stop)[0])
    return n + 1


@inlined
def split_text(data: Array, start: int, stop: int, roles: Array, terms: Array, n: int) -> int:
    """Append a cell's tokens, at most one for each byte. Returns the new number of terms."""
    if data[start] != MARK:
        return _split_prose(data, start, stop, roles, terms, n)
    start, marks = start + 1, _marks_from(data, start + 1)
    while start < stop:
        end, marks = _next_mark(data, marks, stop)
        _emit(terms, n, start, end)
        start = end + 1
        if end < stop and data[np.uint64(end)] == MARK:
            terms[n].amount = np.uint64(word_at(data, start, 8)).view(np.float64)
            start, marks = start + 8, _marks_from(data, start + 8)  # its bytes may look like marks
        n += 1
    return n


@inlined
def read_token(data: Array, at: int, stop: int, roles: Array) -> tuple[int, int]:
    """The role of the word or other character at a position, and the position after it."""
    role, end = _read_character(data, at, roles)
    if role == _WORD:
        end = max(end, at + count_lowercase(data, at, stop))
        while end < stop:
            next_role, after = _read_character(data, end, roles)
            if next_role != _WORD:
                break
            end = after
    return role, end


@inlined
def _split_prose(data: Array, at: int, stop: int, roles: Array, terms: Array, n: int) -> int:
    """Find the runs between ASCII gaps in a bit mask, so that no branch depends on their lengths.

    A run of ASCII letters and digits is a token. Any other is split by its characters' roles.
    """
    while at < stop:
        prefetch(data, at + _AHEAD)
        plain, others = _classify(data, at, min(stop - at, BLOCK))
        runs = plain | others
        if not ~runs:
            return _split_characters(data, at, stop, roles, terms, n)
        starts, ends = runs & ~(runs << _ONE), ~runs & runs << _ONE
        while ends:
            start, end = at + trailing_zeros(starts), at + trailing_zeros(ends)
            if others & (ends & -ends) - (starts & -starts):  # the bits of this run
                n = _split_characters(data, start, end, roles, terms, n)
            else:
                _emit(terms, n, start, end)
                n += 1
            starts, ends = starts & starts - _ONE, ends & ends - _ONE
        at += trailing_zeros(starts)  # to a run that goes on past the block, if there is one
    return n


@inlined
def _classify(data: Array, at: int, size: int) -> tuple[np.uint64, np.uint64]:
    """A bit for each ASCII letter or digit, and one for each other byte that may be no gap."""
    plain = between(data, at, _A, _Z) | between(data, at, _UPPER_A, _UPPER_Z)
    plain |= between(data, at, _ZERO, _NINE)
    others = between(data, at, 0x80, 0xFF) | between(data, at, _DOLLAR, _DOLLAR)
    inside = ~np.uint64(0) >> np.uint64(BLOCK - size)
    return plain & inside, others & inside


@inlined
def _split_characters(data: Array, at: int, stop: int, roles: Array, terms: Array, n: int) -> int:
    previous, previous_role = at, GAP
    while at < stop:
        role, end = read_token(data, at, stop, roles)
        if role == _UNSPACED and previous_role == _UNSPACED:
            _emit(terms, n, previous, end)
            n += 1
        if role != GAP:
            _emit(terms, n, at, end)
            n += 1
        previous, previous_role, at = at, role, end
    return n


@inlined
def _read_character(data: Array, at: int, roles: Array) -> tuple[int, int]:
    """The role of the character at a position, and the position after it."""
    lead = data[np.uint64(at)]
    if lead < 0x80:
        return roles[lead], at + 1
    code, after = read_code(data, at)
    return roles[code], after


@inlined
def _marks_from(data: Array, at: int) -> tuple[int, Any]:
    """A block's position, and a bit for each MARK or ONCE in it."""
    return at, between(data, at, ONCE, MARK)


@inlined
def _next_mark(data: Array, marks: tuple[int, Any], stop: int) -> tuple[int, tuple[int, Any]]:
    """The position of the first of these marks or of a later one, or `stop`; and those left."""
    block, bits = marks
    while not bits and block + BLOCK < stop:
        block, bits = _marks_from(data, block + BLOCK)
    return min(block + trailing_zeros(bits), stop), (block, bits & bits - _ONE)


@inlined
def _emit(terms: Array, n: int, start: int, end: int) -> None:
    term = terms[np.uint64(n)]
    term.start, term.end, term.amount = start, end, 1.0


@kernel
def _split_alone(data: Array, roles: Array, terms: Array) -> int:
    return split_text(data, 0, len(data), roles, terms, 0)
