"""What one field looks like in each class."""

from typing import Any

import numpy as np

from stream_nb.learner.learner import Learner
from stream_nb.learner.summary import bin_names
from stream_nb.model.model import BINNED, COUNTED
from stream_nb.model.terms import spelling_of

_VALUES = 16


def value_shares(learner: Learner, name: str) -> dict[str, Any] | None:
    """Each class's shares of a field's commonest values, or of its bins. None for other fields."""
    model = learner.model
    if name in model.names[BINNED]:
        index = model.names[BINNED].index(name)
        counts, totals = model.bins.counts(index)
        values = bin_names(learner, index)
        shown = np.arange(len(values))
    elif name in model.names[COUNTED]:
        index = model.names[COUNTED].index(name)
        counts, totals = model.counts.counts(index)
        shown = np.argsort(-counts.sum(axis=1), kind="stable")[:_VALUES]
        values = list(map(spelling_of, model.counts.terms(index, shown)))
    else:
        return None
    shares = {
        label: (counts[shown, c] / totals[c]).tolist()
        for c, label in enumerate(learner.classes.names)
        if totals[c]
    }
    return {"values": values, "distinct": len(counts), "shares": shares}
