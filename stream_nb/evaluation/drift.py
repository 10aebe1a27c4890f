"""Drift detection: finds where the error rate changed.

After each block of records, a G-test compares the last 1, 2, 4, ... blocks with all before them
since the last change. Errors that come in bursts would fool it, so G is divided by how much more
neighbouring blocks differ than chance explains.
"""

import math
from typing import Any

import numpy as np

from stream_nb.native.arrays import Array
from stream_nb.native.decorators import inlined, kernel

BLOCK = 50  # records

_HISTORY = 512  # blocks; a change is looked for in the last half of them
_LEAST_BEFORE = 4  # blocks
_SIGNIFICANT = 30.0  # chance gives such a G once in twenty million tests
_NOTABLE = 0.02  # a smaller change of the rate counts only if it doubles or halves it
_MEMORY = 0.99  # of the estimate of burstiness, from one block to the next
_KEPT = 100  # marks
_WARM_UP = 200  # records for each class, and at least for ten

_RECORDS, _ERRORS, _FIRST_BLOCK, _FIRST_ERRORS, _CLASSES = range(5)


class DriftDetector:
    """Counts the rises and falls of the error rate, and keeps a mark for the latest ones."""

    def __init__(self) -> None:
        self.rises = self.falls = 0
        self.marks: list[dict[str, Any]] = []  # the latest, as they were when noticed
        self._counts = np.zeros(5, np.int64)  # the first block is the one after the last change
        self._errors = np.zeros(_HISTORY, np.int64)  # a ring: the total at the end of each block
        self._spread = np.zeros(2)  # the variance between blocks: as seen, and as chance has it

    def add(self, scores: Array) -> list[dict[str, Any]]:
        """Returns the new marks, with the rates as far as they are known."""
        found: list[dict[str, Any]] = []
        change = np.zeros(3)
        while done := _find_change(scores, self._counts, self._errors, self._spread, change):
            scores, (block, before, after) = scores[done:], change.tolist()
            record, noticed = int(block) * BLOCK, int(self._counts[_RECORDS])
            young = record <= _WARM_UP * max(self._counts[_CLASSES], 10)
            if young and after < before and not self.rises:
                continue  # it is only learning
            self.rises, self.falls = self.rises + (after > before), self.falls + (after < before)
            found.append({"record": record, "noticed": noticed, "before": before, "after": after})
        if found:
            self.marks = [*self.marks, *found][-_KEPT:]
        return [_settled(mark, mark["noticed"], 0.0) for mark in found]

    def report(self) -> dict[str, Any]:
        """Each mark has the rate that lasted until the next one, or until now."""
        records, errors, block, earlier = map(int, self._counts[:_CLASSES])
        ends = [(mark["record"], mark["before"]) for mark in self.marks[1:]]
        ends.append((records, (errors - earlier) / max(records - block * BLOCK, 1)))
        marks = [_settled(mark, *ends[i]) for i, mark in enumerate(self.marks)]
        return {"rises": self.rises, "falls": self.falls, "marks": marks}

    def state(self) -> dict[str, Any]:
        arrays = {"counts": self._counts, "errors": self._errors, "spread": self._spread}
        return {"rises": self.rises, "falls": self.falls, "marks": self.marks} | arrays

    def restore(self, state: dict[str, Any]) -> None:
        self.rises, self.falls, self.marks = state["rises"], state["falls"], state["marks"]
        self._counts, self._errors, self._spread = state["counts"], state["errors"], state["spread"]


def _settled(mark: dict[str, Any], until: int, later_rate: float) -> dict[str, Any]:
    """A mark with the error rate that lasted. `later_rate` held from its notice to `until`.

    The records that set off the test were picked for being extreme, so they are left out once
    as many have followed. If those show no change, they were only a burst.
    """
    before, at_first, since = mark["before"], mark["after"], mark["noticed"]
    first, later, after = since - mark["record"], until - since, later_rate
    if later < first:
        since, after = mark["record"], (first * at_first + later * later_rate) / (first + later)
    change = after - before if at_first > before else before - after
    by_chance = 2 * math.sqrt(before * (1 - before) / (until - since))
    burst = change <= max(by_chance, min(_NOTABLE, before, after))
    return mark | {
        "at_first": at_first,
        "after": after,
        "measured": [since + 1, until],
        "burst": burst,
    }


def describe(mark: dict[str, Any]) -> str:
    """A drift mark in words."""
    verb = "rose" if mark["at_first"] > mark["before"] else "fell"
    start, place = f"the error rate {verb} from {mark['before']:.1%}", mark["record"]
    measured = "(measured on records {:,} to {:,})".format(*mark["measured"])
    if mark["burst"]:
        return (
            f"{start} to {mark['at_first']:.1%} for only {mark['noticed'] - place:,} records near "
            f"labelled record {place:,}, and then was {mark['after']:.1%} {measured}"
        )
    return f"{start} to {mark['after']:.1%} near labelled record {place:,} {measured}"


@kernel
def _find_change(scores: Array, counts: Array, errors: Array, spread: Array, change: Array) -> int:
    """Stops at a change, describes it, and returns how many scores it took. Else returns 0."""
    for row in range(len(scores)):
        counts[_RECORDS] += 1
        counts[_ERRORS] += not scores[row].right
        counts[_CLASSES] = max(counts[_CLASSES], scores[row].truth + 1)
        if counts[_RECORDS] % BLOCK:
            continue
        now = counts[_RECORDS] // BLOCK
        errors[now % _HISTORY] = counts[_ERRORS]
        threshold = _SIGNIFICANT * max(spread[0] / max(spread[1], 1e-9), 1.0)
        longest = min(now - counts[_FIRST_BLOCK] - _LEAST_BEFORE, _HISTORY // 2)
        lag = 1
        while lag <= longest and _g_statistic(counts, errors, now - lag) < threshold:
            lag *= 2
        if lag <= longest:
            _locate(counts, errors, now - longest, change)
            counts[_FIRST_BLOCK], counts[_FIRST_ERRORS] = now, counts[_ERRORS]
            return row + 1
        if now - counts[_FIRST_BLOCK] >= 2:
            _update_burstiness(errors, now, spread)
    return 0


@inlined
def _sides(counts: Array, errors: Array, split: int) -> tuple[int, float, int, float]:
    """The records and the error rate before the end of a block, and after it."""
    n, m = (split - counts[_FIRST_BLOCK]) * BLOCK, counts[_RECORDS] - split * BLOCK
    then = errors[split % _HISTORY]
    return n, (then - counts[_FIRST_ERRORS]) / n, m, (counts[_ERRORS] - then) / m


@inlined
def _g_statistic(counts: Array, errors: Array, split: int) -> float:
    """G, or 0 where it is plain without logarithms that there is no change to speak of."""
    n, before, m, after = _sides(counts, errors, split)
    pooled, gap = (n * before + m * after) / (n + m), abs(after - before)
    if gap <= min(_NOTABLE, before, after):
        return 0.0
    if 2 * gap**2 * n * m < _SIGNIFICANT * pooled * (1 - pooled) * (n + m):  # G <= 2 chi-squared
        return 0.0
    return 2 * (n * _divergence(before, pooled) + m * _divergence(after, pooled))


@inlined
def _divergence(p: float, q: float) -> float:
    wrong = p * math.log(p / q) if p > 0 else 0.0
    return wrong + ((1 - p) * math.log((1 - p) / (1 - q)) if p < 1 else 0.0)


@inlined
def _locate(counts: Array, errors: Array, earliest: int, change: Array) -> None:
    best = 0.0
    for split in range(earliest, counts[_RECORDS] // BLOCK):
        g = _g_statistic(counts, errors, split)
        if g > best:
            best, change[0] = g, split
            _, change[1], _, change[2] = _sides(counts, errors, split)


@inlined
def _update_burstiness(errors: Array, now: int, spread: Array) -> None:
    last = errors[now % _HISTORY] - errors[(now - 1) % _HISTORY]
    other = errors[(now - 1) % _HISTORY] - errors[(now - 2) % _HISTORY]
    both = last + other
    spread[0] = _MEMORY * spread[0] + (last - other) ** 2
    spread[1] = _MEMORY * spread[1] + both * (2 * BLOCK - both) / (2 * BLOCK - 1)
