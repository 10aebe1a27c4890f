"""The latest records, kept so that every figure can be had for them alone."""

from typing import Any

import numpy as np

from stream_nb.evaluation.scorecard import DETAILED, Scorecard
from stream_nb.evaluation.verdicts import VERDICT
from stream_nb.native.arrays import Array, resized


class Window:
    """A ring, in which the record with the number n is at n modulo the size."""

    def __init__(self, size: int) -> None:
        self._added = 0
        self._verdicts = np.zeros(size, VERDICT)
        self._probabilities = np.zeros((size, 0))

    def add(self, verdicts: Array, probabilities: Array) -> None:
        size, width = len(self._verdicts), min(probabilities.shape[1], DETAILED)
        if width > self._probabilities.shape[1]:
            self._probabilities = resized(self._probabilities, size, width)
        done = max(len(verdicts) - size, 0)
        while done < len(verdicts):
            at = (self._added + done) % size
            count = min(len(verdicts) - done, size - at)
            self._verdicts[at : at + count] = verdicts[done : done + count]
            self._probabilities[at : at + count, :width] = probabilities[done:][:count, :width]
            self._probabilities[at : at + count, width:] = 0
            done += count
        self._added += len(verdicts)

    def scorecard(self, classes: int) -> Scorecard:
        scorecard = Scorecard()
        scorecard.add(self._verdicts[: self._added], self._probabilities[: self._added], classes)
        return scorecard

    def state(self) -> dict[str, Any]:
        return {
            "size": len(self._verdicts),
            "added": self._added,
            "verdicts": {name: self._verdicts[name][: self._added] for name in VERDICT.names or ()},
            "probabilities": self._probabilities[: self._added],
        }

    def restore(self, state: dict[str, Any]) -> None:
        size, probabilities = state["size"], state["probabilities"]
        self._added, self._verdicts = state["added"], np.zeros(size, VERDICT)
        for name, column in state["verdicts"].items():
            self._verdicts[name][: len(column)] = column
        self._probabilities = resized(probabilities, size, probabilities.shape[1])
