"""Learning curves in bounded memory: running totals, noted at steps that double as they fill up."""

from typing import Any

import numpy as np

from stream_nb.evaluation.record_scores import sign_of
from stream_nb.native.arrays import Array
from stream_nb.native.decorators import inlined, kernel

_POINTS = 256  # at most
_FIGURES = ("accuracy", "log_loss", "majority_accuracy", "previous_accuracy", "prior_log_loss")


class LearningCurves:
    """Accuracy, log loss and the baselines at up to 256 points of the stream."""

    def __init__(self) -> None:
        self._clock = np.array([0, 1], np.int64)  # records so far, and from one point to the next
        self._totals = np.zeros(len(_FIGURES))
        self._points = np.zeros((_POINTS + 1, len(_FIGURES)))

    def add(self, scores: Array) -> None:
        _add(scores, self._clock, self._totals, self._points)

    def replace(self, pairs: Array, ages: Array) -> None:
        """Take back the first of each pair of scores, and count the second so many records ago."""
        _replace(pairs, ages, self._clock, self._totals, self._points)

    def report(self) -> dict[str, Any]:
        """Each figure from the start (`running`), and over the `span` records before (`recent`)."""
        records, step = self._clock.tolist()
        at = np.append(np.arange(0, records, step), records)
        totals = np.vstack([self._points[: len(at) - 1], self._totals])
        totals = np.maximum.accumulate(totals)  # the baselines follow corrections only roughly
        lag = -(-len(at) // 32)
        back = np.maximum(np.arange(1, len(at)) - lag, 0)
        running = totals[1:] / at[1:, None]
        recent = (totals[1:] - totals[back]) / (at[1:] - at[back])[:, None]
        return {
            "records": at[1:].tolist(),
            "span": lag * step,
            "running": dict(zip(_FIGURES, running.T.tolist(), strict=True)),
            "recent": dict(zip(_FIGURES, recent.T.tolist(), strict=True)),
        }

    def state(self) -> dict[str, Any]:
        return {"clock": self._clock, "totals": self._totals, "points": self._points}

    def restore(self, state: dict[str, Any]) -> None:
        self._clock, self._totals, self._points = state["clock"], state["totals"], state["points"]


@kernel
def _add(scores: Array, clock: Array, totals: Array, points: Array) -> None:
    records, step = clock[0], clock[1]
    for score in scores:
        _count(totals, score, 1)
        records += 1
        if records & (step - 1):
            continue
        for figure in range(len(totals)):
            points[records // step, figure] = totals[figure]
        if records == _POINTS * step:
            step *= 2
            for point in range(_POINTS // 2 + 1):
                for figure in range(len(totals)):
                    points[point, figure] = points[2 * point, figure]
    clock[0], clock[1] = records, step


@kernel
def _replace(pairs: Array, ages: Array, clock: Array, totals: Array, points: Array) -> None:
    records, step = clock[0], clock[1]
    for row in range(len(pairs)):
        score, sign = pairs[row], sign_of(row, True)
        _count(totals, score, sign)
        for point in range((records - 1 - ages[row // 2]) // step + 1, records // step + 1):
            _count(points[point], score, sign)


@inlined
def _count(totals: Array, score: Any, sign: int) -> None:
    totals[0] += sign * score.right
    totals[1] += sign * score.log_loss
    totals[2] += sign * score.majority_right
    totals[3] += sign * score.previous_right
    totals[4] += sign * score.prior_log_loss
