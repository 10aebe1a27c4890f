"""From a record's values to its cues."""

import math
from typing import Any

import numpy as np

from stream_nb.adaptive.features import CueTable, find, mix
from stream_nb.adaptive.memory import CATEGORY, NUMBER, TEXT, Scratch
from stream_nb.model.rows import Rows
from stream_nb.model.smoothing import TINY
from stream_nb.model.terms import split_category, split_text
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.byte_ops import bits_of
from stream_nb.native.decorators import inlined

CODES_PER_SPREAD = 31.75

_MAX_OFFSET = 4.0  # spreads; with CODES_PER_SPREAD, this fills a byte
_MAX_PULL = 16.0  # spreads; a wilder value moves the centre and the spread no further
_MEMORY = 500  # values that the centre and the spread follow
_STEM = 4  # characters


@inlined
def read(
    fields: Array, table: CueTable, scratch: Scratch, roles: Array, rows: Rows, row: int
) -> int:
    """Fill the readings and the cues for one record. Returns the number of cues."""
    numeric = rows.numbers.shape[1]
    numbers, n = numeric + rows.binned.shape[1], 0
    for f in range(len(fields)):
        field, reading = fields[f], scratch.readings[f]
        reading.first, reading.offset, reading.code = n, 0.0, 0
        if f < numbers:
            reading.number = rows.numbers[row, f] if f < numeric else rows.binned[row, f - numeric]
            if not math.isnan(reading.number):
                n = _read_number(field, reading, scratch.cues, n)
        else:
            start, stop = rows.cells[row, f - numbers, 0], rows.cells[row, f - numbers, 1]
            if start < stop and field.kind == CATEGORY:
                split_category(rows.data, start, stop, scratch.terms, 0)
                n = _read_category(field, reading, rows.data, scratch, n)
            elif start < stop:
                found = split_text(rows.data, start, stop, roles, scratch.terms, 0)
                n = _read_tokens(field, rows.data, found, table.head[0].seed, scratch, n)
        reading.last = n
    look_up(table, scratch.cues[:n])
    for f in range(len(fields)):
        _weigh(fields[f], scratch.readings[f], scratch.cues)
    return n


@inlined
def look_up(table: CueTable, cues: Array) -> None:
    for cue in cues:
        cue.row = find(table, cue.key)


@inlined
def follow(field: Any, x: float) -> None:
    """Move a number's centre and spread. Repeats are skipped, or the spread would vanish."""
    if field.seen and x == field.latest:
        return
    field.seen, field.latest = field.seen + 1, x
    rate, gap = 1 / min(field.seen, _MEMORY), x - field.centre
    if field.spread > TINY:
        gap = min(max(gap, -_MAX_PULL * field.spread), _MAX_PULL * field.spread)
    field.centre += rate * gap
    field.spread += rate * ((1 - rate) * abs(gap) - field.spread)


@inlined
def _read_number(field: Any, reading: Any, cues: Array, n: int) -> int:
    """A wide and a narrow interval. Widths are powers of 4, so a new spread keeps one of them."""
    x, exponent = reading.number, 0
    if field.spread > TINY:
        gap = x - field.centre
        reading.offset = gap / (field.spread + abs(gap) / _MAX_OFFSET)
        reading.code = np.int8(reading.offset * CODES_PER_SPREAD)
        exponent = (bits_of(field.spread) >> 52) - 1 | 1
    for i in range(2):
        level = exponent - 2 * i
        interval = np.floor(x / _float(level << 52)) if exponent else x
        cues[n + i].key = mix(field.salt + level, bits_of(interval + 0.0))
    return n + 2


@inlined
def _read_category(field: Any, reading: Any, data: Array, scratch: Scratch, n: int) -> int:
    key, term = field.salt, scratch.terms[0]
    for byte in data[term.start : term.end]:
        key = _extend(key, byte)
    scratch.cues[n].key = key = mix(key, 0)
    reading.code = np.int8(key % 255 + 1)  # 0 stands for a missing value
    return n + 1


@inlined
def _read_tokens(field: Any, data: Array, found: int, seed: int, scratch: Scratch, n: int) -> int:
    """Each distinct token and its stem. How often a token occurs is left to the plain model."""
    size = 2
    while size < 2 * found:
        size *= 2
    tokens = scratch.tokens[:size]
    tokens[:] = 0
    for term in scratch.terms[:found]:
        key, stem, characters = field.salt, field.salt, 0
        for byte in data[term.start : term.end]:
            key = _extend(key, byte)
            characters += byte & 0xC0 != 0x80
            stem = key if characters <= _STEM else stem
        if term.amount and _is_new(tokens, key | 1, seed):
            scratch.cues[n].key, scratch.cues[n + 1].key = mix(key, 0), mix(stem, 1)
            n += 2
    return n


@inlined
def _is_new(tokens: Array, key: int, seed: int) -> bool:
    mask = len(tokens) - 1
    slot = mix(key, seed) & mask
    while tokens[slot] and tokens[slot] != key:
        slot = (slot + 1) & mask
    new, tokens[slot] = not tokens[slot], key
    return new


@inlined
def _weigh(field: Any, reading: Any, cues: Array) -> None:
    """A field's cues overlap, so n of them count as much as √n would."""
    known = 0
    if field.kind == TEXT:  # a token counts twice, even if only its stem is known
        for i in range(reading.first, reading.last, 2):
            known += 2 * (cues[i].row != NONE or cues[i + 1].row != NONE)
    else:
        for i in range(reading.first, reading.last):
            known += cues[i].row != NONE
    reading.scale = 1 / math.sqrt(max(known, 1))
    if field.kind == NUMBER:
        reading.compared = reading.first < reading.last and field.spread > TINY
    else:
        reading.compared = field.kind == CATEGORY and known > 0


@inlined
def _extend(key: int, byte: int) -> int:
    return np.int64(np.uint64(key ^ byte) * np.uint64(0x100_0000_01B3))  # type: ignore[return-value]


@inlined
def _float(bits: int) -> float:
    return np.int64(bits).view(np.float64)
