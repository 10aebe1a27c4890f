"""Test-then-train metrics in bounded memory. A labelled record counts once, whatever its weight.

They depend only on the order of the outcomes: any batching and any restart give the same report.
"""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_nb.evaluation.baselines import Baselines
from stream_nb.evaluation.curves import Curves
from stream_nb.evaluation.drift import Drift
from stream_nb.evaluation.scorecard import Scorecard
from stream_nb.evaluation.verdicts import judge
from stream_nb.evaluation.window import Window
from stream_nb.learner.learner import Predictions
from stream_nb.native.arrays import NONE, Array

log = logging.getLogger(__name__)

WINDOW = 1000  # records


class Metrics:
    """With `live`, each change of the error rate is logged as it is found."""

    def __init__(self, window: int = WINDOW, *, live: bool = True) -> None:
        self._live = live
        self._baselines, self._scorecard, self._window = Baselines(), Scorecard(), Window(window)
        self._curves, self.drift = Curves(), Drift()

    @property
    def records(self) -> int:
        return self._scorecard.records

    @property
    def accuracy(self) -> float | None:
        """Cheap enough for a status line, which a whole report is not."""
        return self._scorecard.accuracy

    @property
    def previous(self) -> int:
        """The class of the latest label, or NONE."""
        return self._baselines.previous

    def update(self, outcome: Predictions, previous: Array | None = None) -> None:
        """For late labels, `previous` has the latest class as of each labelled row's prediction."""
        columns: tuple[Array, ...] = outcome.probabilities, outcome.choices, outcome.truth
        if not outcome.labelled.all():
            columns = tuple(column[outcome.labelled] for column in columns)
        probabilities, choices, truth = map(np.ascontiguousarray, columns)
        if not len(truth):
            return
        classes = max(probabilities.shape[1], int(truth.max()) + 1)
        verdicts = judge(probabilities, choices, truth)
        self._baselines.judge(verdicts, classes)
        if previous is not None:
            verdicts["previous_right"] = (previous == truth) & (truth != NONE)
        self._scorecard.add(verdicts, probabilities, classes)
        self._window.add(verdicts, probabilities)
        self._curves.add(verdicts)
        for mark in self.drift.add(verdicts):
            if self._live:
                level = logging.WARNING if mark["after"] > mark["before"] else logging.INFO
                log.log(level, "Drift: %s.", describe(mark))

    def report(self, names: Sequence[str], positive: int | None = None) -> dict[str, Any]:
        """Plain data, which docs/evaluation.md describes. A figure that is undefined is None.

        `names` are those of the model's classes, and `positive` is the number of one of them.
        """
        scorecard = self._scorecard
        report = scorecard.figures(names, positive) | {
            "window": self._window.scorecard(scorecard.classes).figures(names, positive),
            "confusion": scorecard.confusion(names),
            "reliability": scorecard.reliability(),
            "drift": self.drift.report(),
            "curves": self._curves.report(),
        }
        if positive is not None:
            report |= {"positive": names[positive], "thresholds": scorecard.by_threshold(positive)}
        return report

    def state(self) -> dict[str, Any]:
        """Its arrays are valid until the next update."""
        return {name: part.state() for name, part in self._parts().items()}

    def restore(self, state: dict[str, Any]) -> None:
        """Takes over the arrays of `state`."""
        for name, part in self._parts().items():
            part.restore(state[name])

    def _parts(self) -> dict[str, Baselines | Scorecard | Window | Curves | Drift]:
        return {
            "baselines": self._baselines,
            "scorecard": self._scorecard,
            "window": self._window,
            "curves": self._curves,
            "drift": self.drift,
        }


def describe(mark: dict[str, Any]) -> str:
    verb = "rose" if mark["after"] > mark["before"] else "fell"
    return (
        f"the error rate {verb} from {mark['before']:.1%} to {mark['after']:.1%} "
        f"near labelled record {mark['record']:,}"
    )
