"""ROC AUC, average precision, and precision and recall by threshold: each class against the rest.

Probabilities are counted in bins. Naive Bayes puts most of them within a hair of 0 or 1, so the
bins are even in the logarithm of the log odds, and 1e-200 still ranks above 1e-201.
"""

from typing import Any

import numpy as np

from stream_nb.evaluation.record_scores import sign_of
from stream_nb.native.arrays import NONE, Array, resized
from stream_nb.native.byte_ops import bits_of
from stream_nb.native.decorators import inlined, kernel

DETAILED = 256  # the first classes, which have histograms and a row in the confusion matrix
THRESHOLDS = (
    *(1e-6, 1e-5, 1e-4, 0.001, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5),
    *(0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 0.9999, 0.99999, 0.999999),
)

_FINENESS = 9  # 2**9 bins each time that the log odds double
_LEAST_GAP = 2.0**-54  # stands for that of 1 itself: no other float is so close


@inlined
def _steps_from_half(tail: float) -> int:
    halvings = (bits_of(0.5) - bits_of(tail)) * 2.0**-52
    return (bits_of(1.0 + halvings) - bits_of(1.0)) >> (52 - _FINENESS)


_HALF = int(_steps_from_half(0.0)) + 2  # the bin of 0.5; the first bin is for 0 alone
_BINS = _HALF + int(_steps_from_half(_LEAST_GAP)) + 1  # the last is for 1 alone


@inlined
def _bin(p: float) -> int:
    steps = _steps_from_half(min(p, max(1 - p, _LEAST_GAP)))
    return _HALF + (steps ^ -int(p < 0.5))  # counts down below a half, without a branch


# The bin that a threshold falls in starts at the threshold, so the figures there are exact.
_THRESHOLD_BINS = [int(_bin(threshold)) for threshold in THRESHOLDS]
_STARTS = np.zeros(_BINS)
_STARTS[_THRESHOLD_BINS] = THRESHOLDS


def detailed_columns(probabilities: Array, positive: int) -> Array:
    """The probabilities, with a `positive` that is not among the first classes right after them."""
    if positive < DETAILED:
        return probabilities
    return np.hstack([probabilities[:, :DETAILED], probabilities[:, positive : positive + 1]])


@inlined
def _column(c: int, positive: int) -> int:
    """Where `detailed_columns` puts a class, or NONE."""
    return c if c < DETAILED else DETAILED if c == positive else NONE


class Histograms:
    """For each class, histograms of its probability in its own records and in all others."""

    def __init__(self) -> None:
        self._counts = np.zeros((0, 2, _BINS), np.int64)
        self._positive = NONE

    def add(
        self, probabilities: Array, scores: Array, classes: int, positive: int, in_pairs: bool
    ) -> None:
        """`probabilities` are the `detailed_columns`."""
        self._positive, columns = (
            positive,
            max(min(classes, DETAILED), _column(positive, positive) + 1),
        )
        if columns > len(self._counts):
            self._counts = resized(self._counts, columns, 2, _BINS)
        _count(self._counts, probabilities, scores, _STARTS, positive, in_pairs)

    def renumber(self, numbers: Array) -> None:
        """A class that moves up among the first has no histograms of its earlier records."""
        if NONE in (first := numbers[: min(len(self._counts), DETAILED)]):
            self._counts = self._counts[np.flatnonzero(first != NONE)]

    def areas(self, c: int, positives: int, negatives: int) -> tuple[float | None, float | None]:
        """ROC AUC and average precision. The records of one bin count as tied."""
        if not (positives and self._has(c)):
            return None, None
        counts = self._from_the_top(c, positives, negatives)
        false, true = counts[:, counts.any(axis=0)].astype(np.float64)
        found, flagged = true.cumsum(), (true + false).cumsum()
        auc = float(false @ (found - true / 2)) / positives / negatives if negatives else None
        return auc, float(true @ (found / flagged)) / positives

    def by_threshold(self, c: int, positives: int, negatives: int) -> list[dict[str, Any]]:
        """The figures if each record whose probability is at least a threshold is flagged."""
        if not (positives and self._has(c)):
            return []
        above = self._from_the_top(c, positives, negatives).cumsum(axis=1)[:, ::-1]
        return [
            {
                "threshold": threshold,
                "flagged": true + false,
                "precision": true / (true + false) if true + false else None,
                "recall": true / positives,
                "f1": 2 * true / (true + false + positives),
            }
            for threshold, (false, true) in zip(
                THRESHOLDS, above[:, _THRESHOLD_BINS].T.tolist(), strict=True
            )
        ]

    def state(self) -> dict[str, Any]:
        filled = np.flatnonzero(self._counts)
        return {"classes": len(self._counts), "at": filled, "counts": self._counts.take(filled)}

    def restore(self, state: dict[str, Any]) -> None:
        self._counts = np.zeros((state["classes"], 2, _BINS), np.int64)
        self._counts.put(state["at"], state["counts"])

    def _has(self, c: int) -> bool:
        return bool(0 <= _column(c, self._positive) < len(self._counts))

    def _from_the_top(self, c: int, positives: int, negatives: int) -> Array:
        """A class's two histograms, highest bin first. Records not counted had probability 0."""
        counts: Array = self._counts[_column(c, self._positive)].copy()
        counts[:, 0] = (negatives, positives) - counts.sum(axis=1)
        return counts[:, ::-1]


@kernel
def _count(
    counts: Array, probabilities: Array, scores: Array, starts: Array, positive: int, in_pairs: bool
) -> None:
    for row in range(len(scores)):
        truth, sign = _column(scores[row].truth, positive), sign_of(row, in_pairs)
        for c in range(min(len(counts), probabilities.shape[1])):
            p = probabilities[row, c]
            if p > 0:
                at = np.uint64(_bin(p))  # unsigned, or numba checks each index for a sign
                counts[c, np.uint64(truth == c), at - np.uint64(p < starts[at])] += sign
