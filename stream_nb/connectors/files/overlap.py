"""Tells whether a file repeats records of an earlier one, from that one's sketch.

Equal rows alone prove nothing: with few distinct values, any two files have them. But a row that
is drawn at random comes a given number of times with a chance of at most 1/e, whatever its
frequency, and comes just once at a given place with a chance of at most 1/(e * records). So the
evidence is rows that come equally often in both files, or once and at equal distances.
"""

import math
from collections.abc import Mapping

import msgspec
import numpy as np

from stream_nb.connectors.files.fingerprints import RUN, SAMPLE_SIZE, Fingerprint, anchor_positions
from stream_nb.native.arrays import Array
from stream_nb.native.decorators import inlined, kernel

_FALSE_ALARM = 1e-4  # the most that chance may explain, for the values that favour it most
_SAME_COUNT = 0.4  # 1/e, rounded up because a file's length is not random
# A row put in or taken out leaves nearly half of a file in line. A shorter stretch may be a banner
# that every file has, or two sorted files that fall into step.
_LONG_SHARE, _LONG_RECORDS = 0.4, 1000


class Sketch(msgspec.Struct, frozen=True):
    """The arrays of a `Fingerprint`, as they are stored."""

    records: int
    anchors: bytes
    sample: bytes
    counts: list[int]

    @classmethod
    def of(cls, fingerprint: Fingerprint) -> "Sketch":
        anchors, sample = fingerprint.anchors.astype("<u8"), fingerprint.sample.astype("<u8")
        counts = fingerprint.counts.tolist()
        return cls(fingerprint.records, anchors.tobytes(), sample.tobytes(), counts)


class OverlapSearch:
    """Counts, over one file, the hashes that the sketches of earlier files hold."""

    def __init__(self, sketches: Mapping[str, Sketch]) -> None:
        self._sketches = sketches
        wanted = np.frombuffer(b"".join(s.anchors + s.sample for s in sketches.values()), "<u8")
        self._table = np.zeros(1 << max(12, (4 * len(wanted)).bit_length()), np.uint64)
        self._slots = np.empty(len(wanted), np.int64)
        self._counts, self._last = np.zeros((2, len(self._table)), np.int64)
        _insert(self._table, wanted, self._slots)

    def add(self, before: Fingerprint, hashes: Array) -> None:
        """Takes the records that follow those of `before`."""
        for values in (hashes, before.runs(hashes)) if self._sketches else ():
            _count(self._table, values, before.records + 1, self._counts, self._last)

    def repeated(self, file: Fingerprint, skipped: int) -> list[str]:
        """The keys of the sketches whose records come again after the file's first `skipped`."""
        last = self._last[self._slots]
        counts = np.where(last > skipped, self._counts[self._slots], 0)
        found, start = [], 0
        for key, sketch in self._sketches.items():
            middle = start + len(sketch.anchors) // 8
            end = middle + len(sketch.counts)
            if counts[start:end].any():
                places = np.where(counts[start:middle] == 1, last[start:middle], 0)
                chance = min(
                    _chance_of_places(sketch.records, file.records, places),
                    _chance_of_counts(sketch, file, counts[middle:end]),
                )
                if chance * len(self._sketches) < _FALSE_ALARM:
                    found.append(key)
            start = end
        return found


def _chance_of_places(old: int, new: int, places: Array) -> float:
    """That so many anchors lie as they did. `places` is 0 for those that did not come once."""
    if np.count_nonzero(places) < 2:
        return 1.0
    positions = anchor_positions(old)
    shifts, votes = np.unique((places - positions)[places > 0], return_counts=True)
    shift, hits = int(shifts[votes.argmax()]), int(votes.max())
    first, last = max(0, -shift), min(old, new - shift)  # the part of the old that the new spans
    inside = (positions > first) & (positions <= last)
    gaps = np.diff(positions.clip(first), prepend=first)
    stretches = np.where(positions % RUN, gaps, np.maximum(gaps, RUN))
    shared = stretches[inside & (places == positions + shift)].sum()
    if shared < min(_LONG_SHARE * (last - first), _LONG_RECORDS):
        return 1.0
    return (old + new) * math.comb(int(inside.sum()), hits) * (math.e * new) ** -hits


def _chance_of_counts(old: Sketch, new: Fingerprint, counts: Array) -> float:
    """That so many of the sampled records come as often as they did, in whatever order."""
    hits, trials = int((counts == old.counts).sum()), len(old.counts)
    if trials == SAMPLE_SIZE:  # a shorter file has fewer records in the range that was sampled
        trials = int((new.sample <= np.frombuffer(old.sample, "<u8")[-1]).sum())
    trials = max(hits, min(trials, len(new.sample)))
    each = _SAME_COUNT
    if max(old.counts) == new.counts.max() == 1:  # records that never repeat are seldom shared
        each = min(each, 10 / (len(old.counts) + len(new.counts)))
    return sum(
        math.comb(trials, n) * each**n * (1 - each) ** (trials - n) for n in range(hits, trials + 1)
    )


@kernel
def _insert(table: Array, values: Array, slots: Array) -> None:
    for i in range(len(values)):
        slots[i] = _slot(table, values[i])
        table[slots[i]] = values[i]


@kernel
def _count(table: Array, values: Array, first: int, counts: Array, last: Array) -> None:
    for i in range(len(values)):
        slot = _slot(table, values[i])
        if table[slot]:
            counts[slot] += 1
            last[slot] = first + i


@inlined
def _slot(table: Array, value: np.uint64) -> np.uint64:
    """Where a value is or belongs, by linear probing. An empty slot holds 0."""
    mask = np.uint64(len(table) - 1)
    slot = value & mask
    while table[slot] and table[slot] != value:
        slot = (slot + np.uint64(1)) & mask
    return slot
