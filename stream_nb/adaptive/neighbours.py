"""Standardising numbers, and the search for each class's recent record that is nearest.

A record is kept as one byte for each number or category, in its class's ring. A fingerprint finds
it again if it is taken back. Nothing here depends on the weights, and only categories depend on the
feature table, so `search_ahead` can run while earlier records are still being scored.
"""

import math
from typing import Any

import numpy as np

from stream_nb.adaptive.constants import (
    CODES_PER_SPREAD,
    MAX_DEVIATION,
    MAX_Z,
    MIN_DISTANCE,
    MISMATCH_DISTANCE,
    NEIGHBOURS,
    SCALING_WINDOW,
)
from stream_nb.adaptive.state import CATEGORY, Scratch, Search, State
from stream_nb.model.rows import Rows
from stream_nb.model.smoothing import TINY
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.byte_ops import bits_of
from stream_nb.native.decorators import inlined, kernel
from stream_nb.native.hash_table import mix

_FARTHEST = np.uint16(0xFFFF)


@kernel
def search_ahead(state: State, found: Search, rows: Rows) -> None:
    """Do all that this file does for these rows, which have no categories."""
    for row in range(len(rows.steps)):
        digest = encode_numbers(state, found.encoded[row], rows, row)
        search(state, found, row, digest, rows, row)


@inlined
def encode_numbers(state: State, encoded: Array, rows: Rows, row: int) -> int:
    """Standardise a record's numbers. Returns their hash, which missing ones leave alone."""
    digest = 0
    for f in range(rows.numbers.shape[1] + rows.binned.shape[1]):
        x, scaling, own = number_of(rows, row, f), state.scaling[f], encoded[f]
        own.z, own.code, own.exponent = 0.0, 0, 0
        own.compared = scaling.spread > TINY and not math.isnan(x)
        if own.compared:
            gap = x - scaling.centre
            own.z = z = gap / (scaling.spread + abs(gap) / MAX_Z)
            own.code = np.int8(z * CODES_PER_SPREAD)
            own.exponent = (bits_of(scaling.spread) >> 52) - 1 | 1
        if not math.isnan(x):
            digest ^= mix(state.fields[f].salt, bits_of(x + 0.0))
    return digest


@inlined
def encode_categories(fields: Array, scratch: Scratch, encoded: Array) -> int:
    """The same for categories, once they are looked up. Of a calendar, the first part counts."""
    digest = 0
    for f in range(len(fields)):
        value, own = scratch.values[f], encoded[f]
        if fields[f].kind == CATEGORY:
            own.code, own.compared = 0, value.known > 0  # 0 stands for a missing value
            if value.first < value.last:
                key = scratch.features[value.first].key
                own.code, digest = np.int8(key % 255 + 1), digest ^ key
    return digest


@inlined
def search(state: State, found: Search, at: int, digest: int, rows: Rows, row: int) -> None:
    """Score the record that is encoded `at` this index of `found`, and learn it or take it back."""
    step, encoded, fingerprint = rows.steps[row], found.encoded[at], np.uint32(digest | 1)
    if step.slot != NONE:
        _score(state, encoded, found.distances, found.scores[at, : step.classes])
    if step.label == NONE:
        return
    if step.weight < 0:
        _remove_recent(state, step.label, fingerprint)
    else:
        cursor = state.cursors[step.label] = state.cursors[step.label] + 1
        place = np.uint64(step.label * NEIGHBOURS + (cursor - 1) % NEIGHBOURS)
        state.fingerprints[place] = fingerprint
        for f in range(len(encoded)):
            state.recent[f, place] = encoded[f].code
    for f in range(rows.numbers.shape[1] + rows.binned.shape[1]):
        x = number_of(rows, row, f)
        if not math.isnan(x):
            _update_scaling(state.scaling[f], x, step.weight < 0)


@inlined
def number_of(rows: Rows, row: int, f: int) -> float:
    numeric = rows.numbers.shape[1]
    x: float = rows.numbers[row, f] if f < numeric else rows.binned[row, np.uint64(f - numeric)]
    return x


@inlined
def _score(state: State, encoded: Array, room: Array, scores: Array) -> None:
    """Minus the logarithm of the L1 distance to the nearest of each class's recent records."""
    compared, distances = 0, room[: len(scores) * NEIGHBOURS]
    for own in encoded:
        compared += own.compared
    if not compared:
        scores[:] = 0.0
        return
    for i in range(len(distances)):
        distances[i] = np.uint16(0) if state.fingerprints[i] else _FARTHEST
    for f in range(len(encoded)):
        if encoded[f].compared:
            _add_distances(distances, state.recent[f], encoded[f].code, state.fields[f].kind)
    for c in range(len(scores)):
        nearest = _FARTHEST
        for i in range(NEIGHBOURS):
            nearest = min(nearest, distances[np.uint64(c * NEIGHBOURS + i)])
        scores[c] = -math.log(1 + nearest / (MIN_DISTANCE * compared))


@inlined
def _add_distances(distances: Array, codes: Array, code: int, kind: int) -> None:
    if kind == CATEGORY:
        for i in range(len(distances)):
            distances[i] = _saturating_add(distances[i], MISMATCH_DISTANCE * (codes[i] != code))
    else:
        for i in range(len(distances)):
            distances[i] = _saturating_add(distances[i], max(codes[i], code) - min(codes[i], code))


@inlined
def _saturating_add(distance: int, gap: int) -> Any:
    """A sum that stops at the top of 16 bits, spelled so that it compiles to one instruction."""
    total = np.uint16(distance + np.uint8(gap))
    return _FARTHEST if total < distance else total


@inlined
def _remove_recent(state: State, c: int, fingerprint: Any) -> None:
    for place in range(c * NEIGHBOURS, (c + 1) * NEIGHBOURS):
        if state.fingerprints[np.uint64(place)] == fingerprint:
            state.fingerprints[place] = 0
            state.recent[:, place] = 0
            return


@inlined
def _update_scaling(scaling: Any, x: float, takes_back: bool) -> None:
    """Move a number's centre and spread towards its latest value. They go with its last one."""
    if takes_back:
        scaling.seen = max(scaling.seen - 1, 0)
        if not scaling.seen:
            scaling.centre = scaling.spread = 0.0
        return
    scaling.seen += 1
    rate, gap = 1 / min(scaling.seen, SCALING_WINDOW), x - scaling.centre
    if scaling.spread > TINY:
        gap = min(max(gap, -MAX_DEVIATION * scaling.spread), MAX_DEVIATION * scaling.spread)
    scaling.centre += rate * gap
    scaling.spread += rate * ((1 - rate) * abs(gap) - scaling.spread)
