"""The tokenizer: splits a cell of a categorical or text field into the terms that are counted.

A cell is UTF-8 that is already folded. The byte 0xFF, which UTF-8 never uses, gives it structure:

    category        key [0xFF first spelling]
    prose           text, which is split here
    ready tokens    0xFF (token 0xFF amount as 8 bytes)*
"""

import functools
import struct
import unicodedata
from collections.abc import Iterable

import numpy as np

from stream_nb.native.arrays import Array
from stream_nb.native.byte_ops import count_lowercase, read_code
from stream_nb.native.decorators import inlined, kernel

TERM = np.dtype(
    [
        ("start", "i8"),
        ("end", "i8"),  # the key is `data[start:end]`
        ("stop", "i8"),  # `data[start:stop]` is stored with it
        ("amount", "f8"),
        ("cell", "i8"),  # the number of the cell that it came from
        ("code", "i8"),  # its hash
        ("entry", "i8"),  # its row in the count table, or NONE
        ("overall", "f8"),  # the sum of that row, where a formula needs it
    ]
)

_MARK = 0xFF
_GAP, _WORD, _SYMBOL, _IDEOGRAPH = range(4)
_HAN_AND_KANA = (
    (0x3005, 0x3007),
    (0x3041, 0x30FF),
    (0x31F0, 0x31FF),
    (0x3400, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x1AFF0, 0x1B16F),
)
_ASSIGNED = 0x2_0000  # above lie two planes of Han, and then nothing that is written
_amount = struct.Struct("d").pack


def category_cell(key: str, spelling: str) -> bytes:
    return key.encode() if key == spelling else key.encode() + b"\xff" + spelling.encode()


def tokens_cell(tokens: Iterable[tuple[str, float]]) -> bytes:
    return b"\xff" + b"".join([token.encode() + b"\xff" + _amount(n) for token, n in tokens])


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
    """For each code point, whether it is a gap, part of a word, a symbol or an ideograph."""
    by_category = dict.fromkeys(("Sc", "So"), _SYMBOL) | dict.fromkeys(
        ("Lu", "Ll", "Lt", "Lm", "Lo", "Mn", "Mc", "Me", "Nd", "Nl", "No"), _WORD
    )
    categories = map(unicodedata.category, map(chr, range(_ASSIGNED)))
    roles = np.zeros(0x11_0000, np.uint8)
    roles[:_ASSIGNED] = bytearray([by_category.get(category, _GAP) for category in categories])
    roles[_ASSIGNED : 2 * _ASSIGNED] = _IDEOGRAPH
    for first, last in _HAN_AND_KANA:
        block = roles[first : last + 1]
        block[block == _WORD] = _IDEOGRAPH
    return roles


@inlined
def split_category(data: Array, start: int, stop: int, terms: Array, n: int) -> int:
    """Append a category to the first `n` terms. Returns the new number of terms."""
    _emit(terms, n, start, _next_mark(data, start, stop))
    terms[n].stop = stop
    return n + 1


@inlined
def split_text(data: Array, start: int, stop: int, roles: Array, terms: Array, n: int) -> int:
    """Append a cell's tokens, at most one for each byte. Returns the new number of terms."""
    if data[start] != _MARK:
        return _split_prose(data, start, stop, roles, terms, n)
    start += 1
    while start < stop:
        end = _next_mark(data, start, stop)
        _emit(terms, n, start, end)
        terms[n].amount = data[end + 1 : end + 9].view(np.float64)[0]
        start, n = end + 9, n + 1
    return n


@inlined
def _split_prose(data: Array, at: int, stop: int, roles: Array, terms: Array, n: int) -> int:
    previous, previous_role = at, _GAP
    while at < stop:
        role, end = _read_character(data, at, roles)
        if role == _WORD:
            end = max(end, at + count_lowercase(data, at, stop))
            while end < stop:
                next_role, after = _read_character(data, end, roles)
                if next_role != _WORD:
                    break
                end = after
        if role == _IDEOGRAPH and previous_role == _IDEOGRAPH:
            _emit(terms, n, previous, end)
            n += 1
        if role != _GAP:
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
def _next_mark(data: Array, at: int, stop: int) -> int:
    while at < stop and data[np.uint64(at)] != _MARK:
        at += 1
    return at


@inlined
def _emit(terms: Array, n: int, start: int, end: int) -> None:
    term = terms[np.uint64(n)]
    term.start, term.end, term.stop, term.amount = start, end, end, 1.0


@kernel
def _split_alone(data: Array, roles: Array, terms: Array) -> int:
    return split_text(data, 0, len(data), roles, terms, 0)
