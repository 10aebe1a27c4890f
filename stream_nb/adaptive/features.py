"""The features of a record, and the table that has a count and a weight for each, in every class.

A feature is a category, a token, a token's stem, or an interval that a number fell in. Its key is
a 64-bit hash. The table stores its field's salt after the key, so that a field can be forgotten.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_nb.adaptive.constants import OTHER_WIDTHS, STEM_LENGTH
from stream_nb.adaptive.neighbours import number_of
from stream_nb.adaptive.state import CATEGORY, FEATURE, TEXT, Scratch
from stream_nb.model.rows import Rows
from stream_nb.model.sparse_table import drop_marked_rows, row_bytes
from stream_nb.model.terms import MARK, split_category, split_text
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.byte_ops import bits_of
from stream_nb.native.decorators import inlined, kernel, prefetch
from stream_nb.native.hash_table import ENTRY, Vocabulary, find, intern, mix

STORED_BYTES = 16  # a key and a salt
REPEAT = NONE - 1  # the row of a new feature that its record has added already

_KEY_BYTES = 8
_EXPONENTS = 2046  # those of a power of two and of its reciprocal add up to this
_FEATURE_BYTES = FEATURE.itemsize
_SCALES = np.array([1, 1, 1 / math.sqrt(2)])  # the usual ones, to spare a root and a division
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
    fields: Array, scratch: Scratch, roles: Array, encoded: Array, rows: Rows, row: int
) -> int:
    """Fill the scratch's values and features from one record. Returns the number of features."""
    numbers, features, n = rows.numbers.shape[1] + rows.binned.shape[1], scratch.features, 0
    for f in range(numbers):
        value, x = scratch.values[f], number_of(rows, row, f)
        value.first, value.z = n, encoded[f].z
        if not math.isnan(x):
            # A wide and a narrow interval. Widths are powers of 4, so a new spread keeps one.
            for level in encoded[f].exponent + 0, encoded[f].exponent - 2:
                exact = not encoded[f].exponent
                features[np.uint64(n)].key = _interval_key(fields[f].salt, x, level, exact)
                n += 1
        value.last = n
    for f in range(numbers, len(fields)):
        field, value, found = fields[f], scratch.values[f], 0
        start, stop = rows.cells[row, f - numbers, 0], rows.cells[row, f - numbers, 1]
        if start < stop and field.kind == CATEGORY and rows.data[start] != MARK:
            found = split_category(rows.data, start, stop, scratch.terms, 0)
        elif start < stop:
            found = split_text(rows.data, start, stop, roles, scratch.terms, 0)
        value.first = n
        if field.kind == CATEGORY:
            n = _extract_categories(field, rows.data, scratch.terms[:found], features, n)
        else:
            n = _extract_tokens(field, rows.data, scratch.terms[:found], features, n)
        value.last = n
    return n


@inlined
def look_up(fields: Array, table: FeatureTable, scratch: Scratch) -> None:
    """Find each feature's row. A field's features overlap, so n known ones count as √n would."""
    features = scratch.features
    for f in range(len(fields)):
        value, known = scratch.values[f], 0
        for i in range(value.first, value.last):
            known += _find(table, features, i) != NONE
        if fields[f].kind == TEXT:  # how often a token occurs is left to the plain model
            repeats = _drop_repeats(table.vocabulary.entries, features[value.first : value.last])
            value.last, known = value.last - repeats, known - repeats
        value.known = known
        value.scale = _SCALES[known] if known < len(_SCALES) else 1 / math.sqrt(known)


@inlined
def find_intervals(
    table: FeatureTable, pair: Array, salt: int, x: float, exponent: int, step: Any
) -> None:
    """Give `pair` the two intervals that a number to be taken back is likeliest to be counted in.

    The spread may have been another when it was learned, or none. So they are the first that hold
    its weight, of its exact value, today's widths, and the widths around those.
    """
    found, least = 0, -step.gain * (1 - 1e-6)
    for attempt in range(-2, 2 + 2 * OTHER_WIDTHS if exponent else 0):
        level = exponent + attempt if attempt % 2 == 0 else exponent - attempt - 1
        level = 2 * attempt + 2 if attempt < 0 else level
        if attempt < 0 or 0 < level < _EXPONENTS:
            pair[found].key = _interval_key(salt, x, level, attempt < 0)
            row = _find(table, pair, found)
            found += row != NONE and table.cells[row, step.label].count >= least
            if found == len(pair):
                return
    for feature in pair[found:]:
        feature.row = NONE


@inlined
def add_feature(table: FeatureTable, features: Array, i: int, salt: int) -> None:
    """Give a row to a feature that was unknown when it was looked up. There must be room."""
    features[i].salt, size, at = salt, table.vocabulary.head[0].size, i * _FEATURE_BYTES
    data = features.view(np.uint8)
    row = intern(table.vocabulary, 0, data, at, at + _KEY_BYTES, at + STORED_BYTES)
    features[i].row = row if row == size else REPEAT


@inlined
def _find(table: FeatureTable, features: Array, i: int) -> int:
    data, at = features.view(np.uint8), i * _FEATURE_BYTES
    row = features[np.uint64(i)].row = find(table.vocabulary, 0, data, at, at + _KEY_BYTES)
    prefetch(table.cells, row)
    return row


@inlined
def _interval_key(salt: int, x: float, level: int, exact: bool) -> int:
    """`level` is the biased exponent of the width. Without a spread, each value is an interval."""
    interval = x if exact else np.floor(x * np.int64(_EXPONENTS - level << 52).view(np.float64))
    return mix(salt + level, bits_of(interval + 0.0))


@inlined
def _extract_categories(field: Any, data: Array, terms: Array, features: Array, n: int) -> int:
    """One category, or the parts of a calendar."""
    for term in terms:
        key = field.salt
        for byte in data[term.start : term.end]:
            key = _hash_byte(key, byte)
        features[n].key = mix(key, 0)
        n += 1
    return n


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
