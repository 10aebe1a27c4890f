"""The score of each labelled record, for the model and the baselines. Every metric sums these."""

import math
from typing import Any

import numpy as np

from stream_nb.native.arrays import NONE, Array, resized
from stream_nb.native.decorators import inlined, kernel

_LEAST_PROBABILITY = 1e-15

RECORD_SCORE = np.dtype(
    [
        ("truth", "i4"),  # NONE for a label that the model has no class for
        ("choice", "i4"),  # NONE if it abstained, or knew no class yet
        ("right", "?"),
        ("likeliest_right", "?"),  # with costs or abstention, the choice may be another
        ("majority_right", "?"),
        ("previous_right", "?"),
        ("confidence", "f8"),  # the probability of the likeliest class; 0 if there is none
        ("log_loss", "f8"),
        ("brier", "f8"),
        ("prior_log_loss", "f8"),
    ],
    align=True,
)


def score_records(probabilities: Array, choices: Array, truth: Array) -> Array:
    """A `RECORD_SCORE` for each record. `Baselines.score` fills in the rest of it."""
    scores = np.empty(len(truth), RECORD_SCORE)
    _score(scores, probabilities, choices, truth)
    return scores


@inlined
def sign_of(row: int, in_pairs: bool) -> int:
    """Scores that come in pairs are a record's old one, which is taken back, and its new one."""
    return -1 if in_pairs and row % 2 == 0 else 1


@inlined
def _log_loss(p: float) -> float:
    return -math.log(max(p, _LEAST_PROBABILITY))


@kernel
def _score(scores: Array, probabilities: Array, choices: Array, truth: Array) -> None:
    for row in range(len(scores)):
        score, actual = scores[row], truth[row]
        likeliest, confidence, squares = NONE, 0.0, 0.0
        for c in range(probabilities.shape[1]):
            p = probabilities[row, c]
            squares += p * p
            likeliest = c if p > confidence else likeliest
            confidence = max(confidence, p)
        known = actual != NONE
        p = probabilities[row, actual] if known and actual < probabilities.shape[1] else 0.0
        score.truth, score.choice, score.confidence = actual, choices[row], confidence
        score.right = known & (choices[row] == actual)
        score.likeliest_right = known & (likeliest == actual)
        score.log_loss = _log_loss(p)
        score.brier = squares - p * p + (1 - p) ** 2


class Baselines:
    """Guesses that use no field: the commonest class, the class frequencies, the previous label."""

    def __init__(self) -> None:
        self._seen = np.zeros(0, np.int64)
        self._next = np.array([NONE, NONE, 0], np.int64)  # majority, previous, labels seen

    @property
    def previous(self) -> int:
        return int(self._next[1])

    def score(self, scores: Array, classes: int) -> None:
        """Fill in how the baselines did on each record, before they learn its label."""
        if classes > len(self._seen):
            self._seen = resized(self._seen, classes)
        _score_baselines(scores, self._seen, self._next)

    def replace(self, pairs: Array, ages: Array, classes: int) -> None:
        """Fill in each record's old and new score, as if it were the latest, and relabel it."""
        self._seen = resized(self._seen, max(classes, len(self._seen)))
        _replace_baselines(pairs, self._seen, self._next)
        for truth in pairs["truth"][1::2][ages == 0][-1:]:
            self._next[1] = truth

    def renumber(self, numbers: Array) -> None:
        self._seen = self._seen[numbers[: len(self._seen)] != NONE]
        majority = self._seen.argmax() if self._seen.any() else NONE
        self._next[:] = majority, np.append(numbers, NONE)[self.previous], self._seen.sum()

    def state(self) -> dict[str, Any]:
        return {"seen": self._seen, "next": self._next}

    def restore(self, state: dict[str, Any]) -> None:
        self._seen, self._next = state["seen"], state["next"]


@kernel
def _score_baselines(scores: Array, seen: Array, upcoming: Array) -> None:
    majority, previous, total = upcoming[0], upcoming[1], upcoming[2]
    for score in scores:
        truth, known = score.truth, score.truth != NONE
        score.majority_right = known & (majority == truth)
        score.previous_right = known & (previous == truth)
        score.prior_log_loss = _log_loss(seen[truth] / max(total, 1) if known else 0.0)
        if known:
            seen[truth] += 1
            previous, total = truth, total + 1
            if majority == NONE or seen[truth] > seen[majority]:
                majority = truth
    upcoming[0], upcoming[1], upcoming[2] = majority, previous, total


@kernel
def _replace_baselines(pairs: Array, seen: Array, upcoming: Array) -> None:
    """The frequencies' total loss hardly depends on the order, so any record can count as last."""
    for row in range(0, len(pairs), 2):
        old, majority, previous = pairs[row], upcoming[0], upcoming[1]
        known = old.truth != NONE and seen[old.truth] > 0
        if known:
            seen[old.truth] -= 1
            upcoming[2] -= 1
        old.majority_right = known and majority == old.truth
        old.prior_log_loss = _log_loss(seen[old.truth] / max(upcoming[2], 1) if known else 0.0)
        _score_baselines(pairs[row + 1 : row + 2], seen, upcoming)
        upcoming[1] = previous
        for c in range(len(seen) if old.majority_right else 0):
            upcoming[0] = c if seen[c] > seen[upcoming[0]] else upcoming[0]
