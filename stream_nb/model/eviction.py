"""What a table of counts gives up at its memory budget."""

import numpy as np

from stream_nb.native.arrays import Array

KEPT_SHARE = 0.75  # of the budget, after an eviction; the slack spreads its cost


def rarest_first(counts: Array) -> Array:
    """The rows of a (row, class) table. Among equally rare ones, the oldest comes first."""
    weights = np.zeros(len(counts))
    for column in counts.T:  # the same sums at any table width
        weights += column
    return np.argsort(weights, kind="stable")
