"""A second copy of the Gaussians and the bins, without the records that the caller keeps.

Subtracting a wild outlier leaves no digits of a variance, and bins that have widened stay wide.
This copy and the kept records add up to the model's own statistics, with no subtraction.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_nb.model.binned import Bins
from stream_nb.model.numeric import Gaussians
from stream_nb.model.prior import Prior
from stream_nb.model.rows import NO_EVIDENCE, NO_SCORES, Rows
from stream_nb.native.arrays import NONE, Array


class Unkept:
    """The Gaussians and the bins of the records that are not kept. It starts as a copy of all."""

    def __init__(self, gaussians: Gaussians, bins: Bins) -> None:
        self.gaussians, self.bins = gaussians.copy(), bins.copy()
        self.kept_samples: set[int] = set()  # the kept records that kinds are inferred from

    @property
    def groups(self) -> tuple[Any, ...]:
        """In the order of the model's."""
        return self.gaussians, self.bins

    def follow(self, rows: Rows) -> None:
        """Do as the model has done with these rows, but learn none that is kept."""
        steps = rows.steps
        is_learned, is_kept = steps["label"] != NONE, steps["kept"] != 0
        if (samples := steps["sample"]).any():
            self.kept_samples.update(samples[is_kept & is_learned & (samples != 0)].tolist())
        wanted = np.flatnonzero(is_learned & (~is_kept | (steps["rescale"] != 1.0)))
        if len(wanted):
            rows = rows.take(wanted)
            rows.steps["slot"], rows.steps["label"][is_kept[wanted]] = NONE, NONE
            for group in self.groups:
                group.run(rows, NO_SCORES, NO_EVIDENCE)

    def add(self, rows: Rows, prior: Prior, now: float, only: int = NONE) -> None:
        """Learn kept records with the weights that they have at `now`; `only` those of a class."""
        labels = rows.steps["label"]
        wanted = (labels != NONE if only == NONE else labels == only) & (rows.steps["weight"] > 0)
        if self.kept_samples:
            self.kept_samples.difference_update(np.unique(rows.steps["sample"]).tolist())
        rows = rows if wanted.all() else rows.take(np.flatnonzero(wanted))
        prior.weigh(rows.steps, now)
        for group in self.groups if only == NONE else [self.gaussians]:
            group.run(rows, NO_SCORES, NO_EVIDENCE)

    def plus(self, kept: Iterable[Rows], prior: Prior, now: float, only: int = NONE) -> "Unkept":
        """A copy that has had `add` called for each."""
        result = Unkept(*self.groups)
        for rows in kept:
            result.add(rows, prior, now, only)
        return result

    def state(self) -> dict[str, Any]:
        samples: Array = np.array(sorted(self.kept_samples), np.int64)
        return {"numeric": self.gaussians.state(), "binned": self.bins.state(), "samples": samples}

    def restore(self, state: dict[str, Any]) -> None:
        self.gaussians.restore(state["numeric"])
        self.bins.restore(state["binned"])
        self.kept_samples = set(state["samples"].tolist())
