"""Hashes of records, and a summary of a file's records whose size hardly grows with the file.

The hashes are stored in snapshots, so they must never change. That rules out those of polars.
"""

import copy
from typing import TYPE_CHECKING

import numpy as np
import xxhash

from stream_nb.native.arrays import Array
from stream_nb.native.byte_ops import word_at
from stream_nb.native.decorators import inlined, kernel

if TYPE_CHECKING:
    import polars as pl

RUN = 32  # records that are hashed together, since single ones may be too common to tell anything
SAMPLE_SIZE = 48

_NOTHING = np.int64(0), np.int64(0)
_COMMA = ord(",")
_NO_HASHES = np.empty(0, np.uint64)
_MIXER = np.uint64(0x9E37_79B9_7F4A_7C15)
_MIXER_AFTER_RUN = np.uint64(pow(int(_MIXER), RUN, 1 << 64))
_LOW_BITS, _TOP_BITS = np.uint64(0x0101_0101_0101_0101), np.uint64(0x8080_8080_8080_8080)


class Fingerprint:
    """What is kept of a sequence of records. It does not depend on how they were batched.

    `digest` proves that a file begins with them. The rest finds some of them in another file:
    `anchors` are the hashes at `anchor_positions`, and `sample` has the smallest distinct hashes,
    each of which came `counts` times.
    """

    def __init__(self, header: bytes = b"") -> None:
        self.records = 0
        self.head = ""  # the digest as of the first record
        self.anchors = self.sample = _NO_HASHES
        self.counts = np.empty(0, np.int64)
        self._state = xxhash.xxh3_64(header)
        self._positions = anchor_positions(0)
        self._recent = np.zeros(RUN, np.uint64)

    def digest(self, more: Array = _NO_HASHES) -> str:
        """Of the header and the records, followed by those with the hashes `more`."""
        state = self._state.copy()
        state.update(more.data)
        return state.hexdigest()

    def runs(self, more: Array) -> Array:
        """For each of the next records, the hash of the `RUN` records that end with it."""
        runs = np.empty_like(more)
        _hash_runs(np.concatenate([self._recent, more]), runs)
        return runs

    def extended(self, more: Array) -> "Fingerprint":
        if not len(more):
            return self
        new = copy.copy(self)
        new.records, new.head = self.records + len(more), self.head or self.digest(more[:1])
        new._state = self._state.copy()
        new._state.update(more.data)
        new._recent = np.concatenate([self._recent, more[-RUN:]])[-RUN:]
        new._positions, new.anchors = self._anchors_with(more)
        new.sample, new.counts = self._sample_with(more)
        return new

    def _anchors_with(self, more: Array) -> tuple[Array, Array]:
        positions = anchor_positions(self.records + len(more))
        old, added = np.split(positions, [positions.searchsorted(self.records, "right")])
        rows = added - self.records - 1
        hashes = np.where(added % RUN, more[rows], self.runs(more)[rows])
        return positions, np.concatenate([self.anchors[self._positions.searchsorted(old)], hashes])

    def _sample_with(self, more: Array) -> tuple[Array, Array]:
        if len(self.sample) == SAMPLE_SIZE:
            more = more[more <= self.sample[-1]]
        found, counts = (part[:SAMPLE_SIZE] for part in np.unique(more, return_counts=True))
        sample, groups = np.unique(np.concatenate([self.sample, found]), return_inverse=True)
        totals = np.bincount(groups, np.concatenate([self.counts, counts])).astype(np.int64)
        return sample[:SAMPLE_SIZE], totals[:SAMPLE_SIZE]


def anchor_positions(records: int) -> Array:
    """Record numbers that are spread evenly, and ever more densely towards both ends.

    More records never bring in a position among the earlier ones. A multiple of `RUN` stands for
    the run of records that ends there.
    """
    positions = set[int]()
    for step in (1 << level for level in range(records.bit_length())):
        multiples = range(step, records + 1, step)
        positions.update(multiples if len(multiples) < 32 else (*multiples[:4], *multiples[-4:]))
    return np.array(sorted(positions), np.int64)


def hash_spans(
    data: bytes, starts: Array, ends: Array, ignored: bytes = b"", separator: bytes = b","
) -> Array:
    """The hash of each `data[start:end]`.

    It is as if the span lacked the `ignored` bytes (at most two), and had commas for `separator`.
    """
    hashes = np.empty(len(starts), np.uint64)
    starts, ends = (np.array(bounds, np.int64) for bounds in (starts, ends))
    scratch = np.empty(int((ends - starts).max(initial=0)) + 1, np.uint8)
    marks = np.frombuffer(ignored, np.uint8)
    _hash_spans(np.frombuffer(data, np.uint8), starts, ends, marks, separator[0], scratch, hashes)
    return hashes


def hash_rows(frame: "pl.DataFrame") -> Array:
    """The hash of each row's values, whatever the width of their types."""
    hashes = np.zeros(frame.height, np.uint64)
    for column in frame:
        _mix_in(hashes, np.require(_words(column), requirements="C").view(np.uint64))
        if column.has_nulls():
            hashes += column.is_null().to_numpy()
    return hashes


def _words(column: "pl.Series") -> Array:
    """Eight bytes for each value: the number itself, or a hash."""
    import polars as pl

    column = column.alias("cells")
    if column.dtype.is_float():
        return _without_nulls(column.cast(pl.Float64))
    if column.dtype.is_integer() or column.dtype.is_temporal() or column.dtype == pl.Boolean:
        return _without_nulls(column.to_physical().cast(pl.Int64, wrap_numerical=True))
    if column.dtype == pl.Struct:
        return hash_rows(column.struct.unnest().with_columns(column.is_null().alias("\0")))
    if column.dtype.is_nested():
        lists = column.arr.to_list() if column.dtype == pl.Array else column
        lengths = lists.list.len().fill_null(0).cast(pl.Int64)
        items = lists.filter(lengths > 0).explode(empty_as_null=False)
        data, sizes = hash_rows(items.to_frame()).tobytes(), 8 * lengths.to_numpy()
    else:
        texts = column.bin.encode("hex") if column.dtype == pl.Binary else column.cast(pl.String)
        data = texts.str.join("").cast(pl.Binary).item()
        sizes = texts.str.len_bytes().fill_null(0).to_numpy()
    ends = sizes.cumsum(dtype=np.int64)
    return hash_spans(data, ends - sizes, ends)


def _without_nulls(numbers: "pl.Series") -> Array:
    return (numbers.fill_null(0) if numbers.has_nulls() else numbers).to_numpy()


@kernel
def _hash_spans(
    data: Array,
    starts: Array,
    ends: Array,
    ignored: Array,
    separator: int,
    scratch: Array,
    hashes: Array,
) -> None:
    first, second = (np.int64(ignored[0]), np.int64(ignored[-1])) if len(ignored) else _NOTHING
    for row in range(len(hashes)):
        hashes[row], has_ignored = _hash(data, starts[row], ends[row], first, second, separator)
        if has_ignored and len(ignored):
            size = 0
            for byte in data[starts[row] : ends[row]]:
                scratch[np.uint64(size)] = byte
                size += (byte != first) & (byte != second)
            hashes[row] = _hash(scratch, 0, size, first, second, separator)[0]


@inlined
def _hash(
    data: Array, start: int, end: int, first: np.int64, second: np.int64, separator: int
) -> tuple[np.uint64, bool]:
    """The hash of some bytes, and whether `first` or `second` is among them."""
    code, found = np.uint64(end - start + 1) * _MIXER, np.uint64(0)
    for at in range(start, end, 8):
        word = word_at(data, at, end - at)
        code = _mixed(code ^ _with_commas(word, separator))
        a, b = word ^ _LOW_BITS * np.uint64(first), word ^ _LOW_BITS * np.uint64(second)
        found |= (a - _LOW_BITS) & ~a | (b - _LOW_BITS) & ~b  # a top bit for a byte that is zero
    return _mixed(code), bool(found & _TOP_BITS)


@inlined
def _with_commas(word: np.uint64, separator: int) -> np.uint64:
    """Eight bytes, with a comma in place of each `separator`."""
    differences = word ^ _LOW_BITS * np.uint64(separator)
    equal = ~((differences & ~_TOP_BITS) + ~_TOP_BITS | differences) & _TOP_BITS
    return word ^ (equal >> np.uint64(7)) * np.uint64(separator ^ _COMMA)


@kernel
def _mix_in(hashes: Array, words: Array) -> None:
    for row in range(len(hashes)):
        hashes[row] = _mixed(_mixed(hashes[row] + _MIXER ^ words[row]))


@kernel
def _hash_runs(hashes: Array, runs: Array) -> None:
    """A rolling polynomial hash. The first `RUN` hashes are those of earlier records."""
    code = np.uint64(0)
    for row in range(RUN):
        code = code * _MIXER + hashes[row]
    for row in range(len(runs)):
        code = code * _MIXER + hashes[row + RUN] - hashes[row] * _MIXER_AFTER_RUN
        runs[row] = _mixed(code + _MIXER)


@inlined
def _mixed(code: np.uint64) -> np.uint64:
    code = (code ^ code >> np.uint64(32)) * _MIXER
    return code ^ code >> np.uint64(29)
