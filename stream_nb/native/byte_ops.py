"""Byte operations for compiled loops. They take eight bytes at a time, to spare branches."""

import numpy as np

from stream_nb.native.arrays import Array
from stream_nb.native.decorators import inlined, trailing_zeros

_EACH = 0x0101_0101_0101_0101
_TOP_BITS = np.uint64(0x80 * _EACH)
# Added to a byte, these set its top bit from "a" on, and from past "z" on.
_FROM_A, _PAST_Z = np.uint64((0x80 - ord("a")) * _EACH), np.uint64((0x7F - ord("z")) * _EACH)


@inlined
def word_at(data: Array, at: int, length: int) -> np.uint64:
    """Up to 8 bytes as one number, the first in its lowest bits."""
    word, length = np.uint64(0), min(length, 8)
    if at + 8 <= len(data):
        for i in range(8):  # compiles to a single load
            word |= np.uint64(data[np.uint64(at + i)]) << np.uint64(8 * i)
        half = np.uint64(4 * length)  # since a shift by all 64 bits is undefined
        return word & ~(~np.uint64(0) << half << half)
    for i in range(length):
        word |= np.uint64(data[at + i]) << np.uint64(8 * i)
    return word


@inlined
def same_bytes(first: Array, second: Array) -> bool:
    return len(first) == len(second) and same_run(first, 0, second, 0, len(first))


@inlined
def same_run(first: Array, i: int, second: Array, j: int, length: int) -> bool:
    while length > 0 and word_at(first, i, length) == word_at(second, j, length):
        i, j, length = i + 8, j + 8, length - 8
    return length <= 0


@inlined
def copy_run(source: Array, at: int, end: int, target: Array, out: int) -> int:
    """Returns the end of the copy. Up to 7 bytes after it are overwritten too."""
    shift = out - at
    while at < end:
        word = word_at(source, at, len(source) - at)
        for i in range(8):  # compiles to a single store
            target[np.uint64(at + shift + i)] = word >> np.uint64(8 * i)
        at += 8
    return end + shift


@inlined
def count_lowercase(data: Array, at: int, end: int) -> int:
    """How many of the next bytes, up to 8, are a to z. There must be one before `end`."""
    word = word_at(data, at, end - at)
    others = (word | ~(word + _FROM_A) | (word + _PAST_Z)) & _TOP_BITS
    return int(trailing_zeros(others)) >> 3


@inlined
def bits_of(number: float) -> int:
    """A float's bits as an integer. For a positive float, it grows about as the logarithm does."""
    return np.float64(number).view(np.int64)  # type: ignore[return-value]


@inlined
def read_code(text: Array, at: int) -> tuple[int, int]:
    """The code point of a UTF-8 character beyond ASCII, and the position after it."""
    lead = text[np.uint64(at)]
    width = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    code = lead & (0x7F >> width)
    for i in range(at + 1, at + width):
        code = code << 6 | text[np.uint64(i)] & 0x3F
    return code, at + width
