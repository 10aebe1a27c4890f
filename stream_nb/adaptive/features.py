"""The features of a record, and the table that has a count and a weight for each, in every class.

A feature is a category, a token, a token's stem, or an interval that a number fell in. Its key is
a 64-bit hash. The table stores its field's salt after the key, so that a field can be forgotten.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_nb.adaptive.constants import (
    CODES_PER_SPREAD,
    MAX_DEVIATION,
    MAX_Z,
    SCALING_WINDOW,
    STEM_LENGTH,
)
from stream_nb.adaptive.state import CATEGORY, FEATURE, NUMBER, TEXT, Scratch
from stream_nb.model.rows import Rows
from stream_nb.model.smoothing import TINY
from stream_nb.model.sparse_table import drop_marked_rows, row_bytes
from stream_nb.model.terms import MARK, split_category, split_text
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.byte_ops import bits_of
from stream_nb.native.decorators import inlined, kernel
from stream_nb.native.hash_table import ENTRY, Vocabulary, find, intern, mix

STORED_BYTES = 16  # a key and a salt
REPEAT = NONE - 1  # the row of a new feature that its record has added already

_KEY_BYTES = 8
_FEATURE_BYTES = FEATURE.itemsize
_FNV_PRIME = np.uint64(0x100_0000_01B3)


class FeatureTable(NamedTuple):
    """A sparse table of features."""

    vocabulary: Vocabulary
    cells: Array  # (feature, class)

    @classmethod
    def of(cls, keys: Array, salts: Array, cells: Array) -> "FeatureTable":
        entries = np.zeros(len(keys) + 1, ENTRY)
        entries["start"], entries["length"] = STORED_BYTES * np.arange(len(entries)), _KEY_BYTES
        heap = np.stack([keys, salts], axis=1).reshape(-1).view(np.uint8)
        return cls(Vocabulary.of(entries, heap, len(keys), len(heap)), cells)

    @property
    def keys_and_salts(self) -> Array:
        return self.vocabulary.used[1].view(np.int64).reshape(-1, 2).T


@kernel
def drop_marked(table: FeatureTable) -> None:
    drop_marked_rows(table.vocabulary, table.cells.view(np.float64))


@inlined
def max_features(table: FeatureTable, classes: int, budget: int) -> int:
    return budget // (row_bytes(table.cells, classes) + STORED_BYTES)


@inlined
def extract(
    fields: Array, table: FeatureTable, scratch: Scratch, roles: Array, rows: Rows, row: int
) -> int:
    """Fill the scratch's values and features from one record. Returns the number of features."""
    numeric = rows.numbers.shape[1]
    numbers, n = numeric + rows.binned.shape[1], 0
    for f in range(len(fields)):
        field, value = fields[f], scratch.values[f]
        value.first, value.z, value.code = n, 0.0, 0
        if f < numbers:
            value.number = rows.numbers[row, f] if f < numeric else rows.binned[row, f - numeric]
            if not math.isnan(value.number):
                n = _extract_number(field, value, scratch.features, n)
        else:
            start, stop = rows.cells[row, f - numbers, 0], rows.cells[row, f - numbers, 1]
            found = 0
            if start < stop and field.kind == CATEGORY and rows.data[start] != MARK:
                found = split_category(rows.data, start, stop, scratch.terms, 0)
            elif start < stop:
                found = split_text(rows.data, start, stop, roles, scratch.terms, 0)
            if field.kind == CATEGORY:
                n = _extract_categories(field, value, rows.data, scratch, found, n)
            else:
                n = _extract_tokens(field, rows.data, scratch.terms[:found], scratch.features, n)
        value.last = n
    look_up(fields, table, scratch)
    return n


@inlined
def look_up(fields: Array, table: FeatureTable, scratch: Scratch) -> None:
    """Find each feature's row. A field's features overlap, so n known ones count as √n would."""
    features, data = scratch.features, scratch.features.view(np.uint8)
    for f in range(len(fields)):
        field, value, known = fields[f], scratch.values[f], 0
        for i in range(value.first, value.last):
            at = i * _FEATURE_BYTES
            row = features[np.uint64(i)].row = find(table.vocabulary, 0, data, at, at + _KEY_BYTES)
            known += row != NONE
        if field.kind == TEXT:  # how often a token occurs is left to the plain model
            repeats = _drop_repeats(table.vocabulary.entries, features[value.first : value.last])
            value.last, known = value.last - repeats, known - repeats
        value.scale = 1 / math.sqrt(max(known, 1))
        if field.kind == NUMBER:
            value.compared = value.first < value.last and field.spread > TINY
        else:
            value.compared = field.kind == CATEGORY and known > 0


@inlined
def add_feature(table: FeatureTable, features: Array, i: int, salt: int) -> None:
    """Give a row to a feature that was unknown when it was looked up. There must be room."""
    features[i].salt, size, at = salt, table.vocabulary.head[0].size, i * _FEATURE_BYTES
    data = features.view(np.uint8)
    row = intern(table.vocabulary, 0, data, at, at + _KEY_BYTES, at + STORED_BYTES)
    features[i].row = row if row == size else REPEAT


@inlined
def update_scaling(field: Any, x: float) -> None:
    """Move a number's centre and spread towards its latest value."""
    rate, gap = 1 / min(field.seen, SCALING_WINDOW), x - field.centre
    if field.spread > TINY:
        gap = min(max(gap, -MAX_DEVIATION * field.spread), MAX_DEVIATION * field.spread)
    field.centre += rate * gap
    field.spread += rate * ((1 - rate) * abs(gap) - field.spread)


@inlined
def _extract_number(field: Any, value: Any, features: Array, n: int) -> int:
    """A wide and a narrow interval. Widths are powers of 4, so a new spread keeps one of them."""
    x, exponent = value.number, 0
    if field.spread > TINY:
        gap = x - field.centre
        value.z = gap / (field.spread + abs(gap) / MAX_Z)
        value.code = np.int8(value.z * CODES_PER_SPREAD)
        exponent = (bits_of(field.spread) >> 52) - 1 | 1
    for i in range(2):
        level = exponent - 2 * i
        interval = np.floor(x / np.int64(level << 52).view(np.float64)) if exponent else x
        features[n + i].key = mix(field.salt + level, bits_of(interval + 0.0))
    return n + 2


@inlined
def _extract_categories(
    field: Any, value: Any, data: Array, scratch: Scratch, found: int, n: int
) -> int:
    """One category, or the parts of a calendar. The neighbour search compares the first."""
    for i in range(found):
        key, term = field.salt, scratch.terms[i]
        for byte in data[term.start : term.end]:
            key = _hash_byte(key, byte)
        scratch.features[n + i].key = key = mix(key, 0)
        if i == 0:
            value.code = np.int8(key % 255 + 1)  # 0 stands for a missing value
    return n + found


@inlined
def _extract_tokens(field: Any, data: Array, terms: Array, features: Array, n: int) -> int:
    """Each token, and its stem."""
    for term in terms:
        key, stem, characters = field.salt, field.salt, 0
        for byte in data[term.start : term.end]:
            key = _hash_byte(key, byte)
            characters += byte & 0xC0 != 0x80
            stem = key if characters <= STEM_LENGTH else stem
        if term.amount:
            features[n].key, features[n + 1].key = mix(key, 0), mix(stem, 1)
            n += 2
    return n


@inlined
def _drop_repeats(entries: Array, features: Array) -> int:
    """Close up the list over the known features that it has had already. Returns their number."""
    kept = 0
    for feature in features:
        key, row, repeat = feature.key, feature.row, False
        if row != NONE:
            repeat, entries[np.uint64(row)].marked = entries[np.uint64(row)].marked != 0, True
        features[np.uint64(kept)].key, features[np.uint64(kept)].row = key, row
        kept += not repeat  # a branch here would be mispredicted
    for feature in features[:kept]:
        if feature.row != NONE:
            entries[np.uint64(feature.row)].marked = False
    return len(features) - kept


@inlined
def _hash_byte(key: int, byte: int) -> int:
    """One step of FNV-1a, which passes through the hash of the stem on its way to the token's."""
    return np.int64(np.uint64(key ^ byte) * _FNV_PRIME)  # type: ignore[return-value]
