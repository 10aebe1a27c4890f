"""Classification metrics as scikit-learn defines them, for a whole stream and for a window."""

import statistics
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from stream_nb.evaluation.record_scores import RECORD_SCORE, sign_of
from stream_nb.evaluation.roc import DETAILED, Histograms
from stream_nb.native.arrays import NONE, Array, resized
from stream_nb.native.decorators import kernel

_RELIABILITY_BINS = 10
_DROPPED = NONE - 1  # the choice of a class that the model no longer has
_RECORDS, _RIGHT, _UNANSWERED, _MAJORITY, _PREVIOUS, _LOG_LOSS, _BRIER, _PRIOR = range(8)
PER_CLASS = ("precision", "recall", "f1", "roc_auc", "average_precision")


class Totals:
    """Running sums over record scores, and the figures that follow from them."""

    def __init__(self) -> None:
        self._sums = np.zeros(8)
        self._by_class = np.zeros((0, 3), np.int64)  # actual, predicted, both
        # By actual and predicted class, after a row and a column for NONE and for the pooled.
        self._confusion = np.zeros((2, 2), np.int64)
        self._reliability = np.zeros((_RELIABILITY_BINS, 3))  # records, confidence, right
        self._histograms = Histograms()

    @property
    def records(self) -> int:
        return int(self._sums[_RECORDS])

    @property
    def classes(self) -> int:
        return len(self._by_class)

    @property
    def accuracy(self) -> float | None:
        return _rate(self._sums[_RIGHT], self.records)

    def add(
        self,
        scores: Array,
        probabilities: Array,
        classes: int,
        positive: int,
        in_pairs: bool = False,
    ) -> None:
        detailed = min(classes, DETAILED)
        if classes > self.classes:
            self._by_class = resized(self._by_class, classes, 3)
            self._confusion = resized(self._confusion, detailed + 2, detailed + 2)
        _add(scores, self._sums, self._by_class, self._confusion, self._reliability, in_pairs)
        self._histograms.add(probabilities, scores, classes, positive, in_pairs)

    def renumber(self, numbers: Array) -> None:
        """The matrix pools the classes that are dropped."""
        numbers = numbers[: self.classes]
        self._by_class = self._by_class[numbers != NONE]
        places, size = np.r_[0, 1, numbers[:DETAILED] + 2], min(self.classes, DETAILED) + 2
        old, self._confusion = self._confusion, np.zeros((size, size), np.int64)
        np.add.at(self._confusion, np.ix_(places, places), old)
        self._histograms.renumber(numbers)

    def figures(self, names: Sequence[str], positive: int | None) -> dict[str, Any]:
        """The figures of a class are those of `positive`, or else the mean over the classes."""
        records, right, unanswered, majority, previous, log_loss, brier, prior = self._sums.tolist()
        classes = {
            name: self._of_class(c)
            for c, name in enumerate(names[: self.classes])
            if self._by_class[c].any()
        }
        chosen = classes.values() if positive is None else [self._of_class(positive)]
        occurring = [of_class for of_class in classes.values() if of_class["records"]]
        chance = float(self._by_class[:, 0].astype(np.float64) @ self._by_class[:, 1])
        counts, confidence, hits = self._reliability.T
        return {
            "records": int(records),
            "right": int(right),
            "unanswered": int(unanswered),
            "accuracy": self.accuracy,
            "balanced_accuracy": _mean(of_class["recall"] for of_class in occurring),
            "kappa": _rate(right * records - chance, records**2 - chance),
            "log_loss": _rate(log_loss, records),
            "brier": _rate(brier / (2 if len(names) <= 2 else 1), records),
            "calibration_error": _rate(np.abs(confidence - hits).sum(), counts.sum()),
            **{name: _mean(of_class[name] for of_class in chosen) for name in PER_CLASS},
            "coverage": _rate(records - unanswered, records),
            "answered_accuracy": _rate(right, records - unanswered),
            "majority_accuracy": _rate(min(max(majority, 0), records), records),
            "previous_accuracy": _rate(previous, records),
            "prior_log_loss": _rate(prior, records),
            "classes": classes,
        }

    def confusion(self, names: Sequence[str]) -> dict[str, Any]:
        """`matrix[actual][predicted]`. A null label pools the classes that have no row."""
        size = min(self.classes, DETAILED)
        counts = self._confusion.copy()
        counts[1] += counts[0]
        order = [*range(2, size + 2), *([1] if counts[1].any() or counts[:, 1].any() else [])]
        return {
            "labels": [None if i == 1 else names[i - 2] for i in order],
            "matrix": counts[np.ix_(order, order)].tolist(),
            "unanswered": counts[order, 0].tolist(),
        }

    def reliability(self) -> list[dict[str, Any]]:
        """How often the likeliest class was right, by its probability, in tenths."""
        return [
            {"records": int(records), "confidence": total / records, "accuracy": right / records}
            for records, total, right in self._reliability.tolist()
            if records
        ]

    def by_threshold(self, c: int) -> list[dict[str, Any]]:
        actual = self._of_class(c)["records"]
        return self._histograms.by_threshold(c, actual, self.records - actual)

    def state(self) -> dict[str, Any]:
        return {
            "sums": self._sums,
            "by_class": self._by_class,
            "confusion": self._confusion,
            "reliability": self._reliability,
            "histograms": self._histograms.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._sums, self._by_class = state["sums"], state["by_class"]
        self._confusion, self._reliability = state["confusion"], state["reliability"]
        self._histograms.restore(state["histograms"])

    def _of_class(self, c: int) -> dict[str, Any]:
        actual, predicted, both = self._by_class[c].tolist() if c < self.classes else (0, 0, 0)
        auc, average_precision = self._histograms.areas(c, actual, self.records - actual)
        return {
            "records": actual,
            "predicted": predicted,
            "precision": both / max(predicted, 1),
            "recall": both / max(actual, 1),
            "f1": 2 * both / max(actual + predicted, 1),
            "roc_auc": auc,
            "average_precision": average_precision,
        }


def _rate(total: float, count: float) -> float | None:
    return float(total / count) if count else None


def _mean(figures: Iterable[float | None]) -> float | None:
    defined = [figure for figure in figures if figure is not None]
    return statistics.fmean(defined) if defined else None


@kernel
def _add(
    scores: Array, sums: Array, by_class: Array, confusion: Array, reliability: Array, pairs: bool
) -> None:
    for i in range(len(scores)):
        score, sign = scores[i], sign_of(i, pairs)
        truth, choice = score.truth, score.choice
        sums[_RECORDS] += sign
        sums[_RIGHT] += sign * score.right
        sums[_UNANSWERED] += sign * (choice == NONE)
        sums[_MAJORITY] += sign * score.majority_right
        sums[_PREVIOUS] += sign * score.previous_right
        sums[_LOG_LOSS] += sign * score.log_loss
        sums[_BRIER] += sign * score.brier
        sums[_PRIOR] += sign * score.prior_log_loss
        if truth != NONE:
            by_class[truth, 0] += sign
            by_class[truth, 2] += sign * score.right
        if choice >= 0:
            by_class[choice, 1] += sign
        row = 0 if truth == NONE else truth + 2 if truth < DETAILED else 1
        column = 0 if choice == NONE else choice + 2 if 0 <= choice < DETAILED else 1
        confusion[row, column] += sign
        if score.confidence > 0:
            tenth = min(int(score.confidence * _RELIABILITY_BINS), _RELIABILITY_BINS - 1)
            reliability[tenth, 0] += sign
            reliability[tenth, 1] += sign * score.confidence
            reliability[tenth, 2] += sign * score.likeliest_right


class Window:
    """The scores of the latest records, in a ring buffer, so that they can be summed alone."""

    def __init__(self, size: int) -> None:
        self._added = 0
        self._scores = np.zeros(size, RECORD_SCORE)
        self._probabilities = np.zeros((size, 0))

    def add(self, scores: Array, probabilities: Array) -> None:
        size, width = len(self._scores), min(probabilities.shape[1], DETAILED + 1)
        if width > self._probabilities.shape[1]:
            self._probabilities = resized(self._probabilities, size, width)
        done = max(len(scores) - size, 0)
        while done < len(scores):
            at = (self._added + done) % size
            count = min(len(scores) - done, size - at)
            self._scores[at : at + count] = scores[done : done + count]
            self._probabilities[at : at + count, :width] = probabilities[done:][:count, :width]
            self._probabilities[at : at + count, width:] = 0
            done += count
        self._added += len(scores)

    def replace(self, scores: Array, ages: Array) -> None:
        """Give new scores to the records that so many others have followed, if they are here."""
        for row in np.flatnonzero(ages < min(self._added, len(self._scores))):
            self._scores[(self._added - 1 - ages[row]) % len(self._scores)] = scores[row]

    def renumber(self, numbers: Array) -> None:
        scores, width = self._scores[: self._added], min(self._probabilities.shape[1], DETAILED)
        scores["truth"] = np.append(numbers, NONE)[scores["truth"]]
        choices = np.r_[np.where(numbers == NONE, _DROPPED, numbers), _DROPPED, NONE]
        scores["choice"] = choices[scores["choice"]]
        kept = np.flatnonzero(numbers[:width] != NONE)
        self._probabilities = self._probabilities.take(kept, axis=1)

    def totals(self, classes: int, positive: int) -> Totals:
        totals = Totals()
        totals.add(
            self._scores[: self._added], self._probabilities[: self._added], classes, positive
        )
        return totals

    def state(self) -> dict[str, Any]:
        return {
            "size": len(self._scores),
            "added": self._added,
            "verdicts": {
                name: self._scores[name][: self._added] for name in RECORD_SCORE.names or ()
            },
            "probabilities": self._probabilities[: self._added],
        }

    def restore(self, state: dict[str, Any]) -> None:
        size, probabilities = state["size"], state["probabilities"]
        self._added, self._scores = state["added"], np.zeros(size, RECORD_SCORE)
        for name, column in state["verdicts"].items():
            self._scores[name][: len(column)] = column
        self._probabilities = resized(probabilities, size, probabilities.shape[1])
