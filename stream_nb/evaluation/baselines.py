"""Guesses that need no fields: the commonest class, the class frequencies, the previous label."""

from typing import Any

import numpy as np

from stream_nb.evaluation.verdicts import log_loss_of
from stream_nb.native.arrays import NONE, Array, resized
from stream_nb.native.decorators import kernel


class Baselines:
    def __init__(self) -> None:
        self._seen = np.zeros(0, np.int64)
        self._next = np.array([NONE, NONE, 0], np.int64)  # majority, previous, labels seen

    @property
    def previous(self) -> int:
        return int(self._next[1])

    def judge(self, verdicts: Array, classes: int) -> None:
        """Fill in how the baselines did on each record, before they learn its label."""
        if classes > len(self._seen):
            self._seen = resized(self._seen, classes)
        _judge(verdicts, self._seen, self._next)

    def state(self) -> dict[str, Any]:
        return {"seen": self._seen, "next": self._next}

    def restore(self, state: dict[str, Any]) -> None:
        self._seen, self._next = state["seen"], state["next"]


@kernel
def _judge(verdicts: Array, seen: Array, upcoming: Array) -> None:
    majority, previous, total = upcoming[0], upcoming[1], upcoming[2]
    for verdict in verdicts:
        truth, known = verdict.truth, verdict.truth != NONE
        verdict.majority_right = known & (majority == truth)
        verdict.previous_right = known & (previous == truth)
        verdict.prior_log_loss = log_loss_of(seen[truth] / max(total, 1) if known else 0.0)
        if known:
            seen[truth] += 1
            previous, total = truth, total + 1
            if majority == NONE or seen[truth] > seen[majority]:
                majority = truth
    upcoming[0], upcoming[1], upcoming[2] = majority, previous, total
