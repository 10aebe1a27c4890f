"""Test-then-train metrics in bounded memory. A labelled record counts once, whatever its weight.

They depend only on the order of the predictions: any batching and any restart give the same report.
Only where labels are corrected may the baselines and the points of the curves differ a little.
"""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stream_nb.evaluation.classification import Totals, Window
from stream_nb.evaluation.drift import DriftDetector, describe
from stream_nb.evaluation.learning_curves import LearningCurves
from stream_nb.evaluation.record_scores import Baselines, score_records
from stream_nb.evaluation.roc import detailed_columns
from stream_nb.learner.learner import Learner, Predictions
from stream_nb.native.arrays import NONE, Array

log = logging.getLogger(__name__)

WINDOW = 1000  # records


class Metrics:
    """All the metrics of one model. With `live`, each drift is logged as it is found.

    Those that are saved with a model are given its `learner`, to notice records that it learned
    unscored between two runs. `positive` gives the number of a class, or NONE until there is one,
    that gets every figure however many classes came before it.
    """

    def __init__(
        self,
        window: int = WINDOW,
        *,
        live: bool = True,
        learner: Learner | None = None,
        positive: Callable[[], int] = lambda: NONE,
    ) -> None:
        self._size, self._live, self._learner, self._positive = window, live, learner, positive
        self._baselines, self._totals, self._window = Baselines(), Totals(), Window(window)
        self._curves, self.drift = LearningCurves(), DriftDetector()

    @property
    def records(self) -> int:
        return self._totals.records

    @property
    def accuracy(self) -> float | None:
        """Cheap enough for a status line, which a whole report is not."""
        return self._totals.accuracy

    @property
    def previous(self) -> int:
        """The class of the latest label, or NONE."""
        return self._baselines.previous

    def update(
        self, predictions: Predictions, previous: Array | None = None, *, defaulted: bool = False
    ) -> None:
        """For late labels, `previous` has the latest class as of each labelled row's prediction.

        Drift marks follow no correction, so labels that may be `defaulted` set none.
        """
        columns = [predictions.probabilities, predictions.choices, predictions.truth]
        if not predictions.labelled.all():
            columns = [column[predictions.labelled] for column in columns]
        probabilities, choices, truth = map(np.ascontiguousarray, columns)
        if not len(truth):
            return
        classes = max(probabilities.shape[1], int(truth.max()) + 1)
        scores = score_records(probabilities, choices, truth)
        self._baselines.score(scores, classes)
        if previous is not None:
            scores["previous_right"] = (previous == truth) & (truth != NONE)
        probabilities = detailed_columns(probabilities, positive := self._positive())
        self._totals.add(scores, probabilities, classes, positive)
        self._window.add(scores, probabilities)
        self._curves.add(scores)
        for mark in () if defaulted else self.drift.add(scores):
            if self._live:
                level = logging.WARNING if mark["after"] > mark["before"] else logging.INFO
                log.log(level, "Drift: %s.", describe(mark))

    def relabel(
        self, positions: Array, predictions: Predictions, previous: Array, truth: Array
    ) -> None:
        """Give records that were scored earlier the classes `truth`, in order. Drift marks stay.

        A record's position is `records` as it was when `update` added it, and `predictions` and
        `previous` are as they were then, but for its latest label.
        """
        if not len(rows := np.flatnonzero(positions < self.records)):
            return
        pairs, ages = rows.repeat(2), self.records - 1 - positions[rows]
        labels = np.column_stack([predictions.truth, truth])[rows].ravel().astype(np.int32)
        probabilities = predictions.probabilities[pairs]
        classes = max(probabilities.shape[1], int(labels.max()) + 1)
        scores = score_records(probabilities, predictions.choices[pairs], labels)
        self._baselines.replace(scores, ages, classes)
        scores["previous_right"] = (previous[pairs] == labels) & (labels != NONE)
        probabilities = detailed_columns(probabilities, positive := self._positive())
        self._totals.add(scores, probabilities, classes, positive, in_pairs=True)
        self._window.replace(scores[1::2], ages)
        self._curves.replace(scores, ages)

    def renumber(self, numbers: Array) -> None:
        """Follow a model that has dropped classes. Each has its new number here, or NONE."""
        for part in (self._baselines, self._totals, self._window):
            part.renumber(numbers)

    def report(self, names: Sequence[str], positive: int | None = None) -> dict[str, Any]:
        """Plain data, which docs/evaluation.md describes. A figure that is undefined is None.

        `names` are those of the model's classes, and `positive` is the number of one of them.
        """
        totals = self._totals
        report = totals.figures(names, positive) | {
            "window": self._window.totals(totals.classes, self._positive()).figures(
                names, positive
            ),
            "confusion": totals.confusion(names),
            "reliability": totals.reliability(),
            "drift": self.drift.report(),
            "curves": self._curves.report(),
        }
        if positive is not None:
            report |= {"positive": names[positive], "thresholds": totals.by_threshold(positive)}
        return report

    def state(self) -> dict[str, Any]:
        """The state for a snapshot. Its arrays are valid until the next update."""
        state = {name: part.state() for name, part in self._parts().items()}
        return state | ({"learned": self._learner.records} if self._learner else {})

    def restore(self, state: dict[str, Any]) -> None:
        """Takes over the arrays of `state`, but not a window that has missed later records."""
        for name, part in self._parts().items():
            part.restore(state[name])
        if self._learner:
            learned = self._learner.records
            if state.get("learned", min(self.records, learned)) != learned:  # older ones lack it
                self._window = Window(self._size)

    def _parts(self) -> dict[str, Baselines | Totals | Window | LearningCurves | DriftDetector]:
        """By their keys in a snapshot."""
        return {
            "baselines": self._baselines,
            "scorecard": self._totals,
            "window": self._window,
            "curves": self._curves,
            "drift": self.drift,
        }
