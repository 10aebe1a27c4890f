"""Labels that are known, but whose time has not come."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_nb.connectors.source import SourceBatch
from stream_nb.labels.matching import LABEL
from stream_nb.native.arrays import Array, concatenated


class LabelQueue:
    """In order of time. A label is its position in `names`. This base class has no source."""

    def __init__(self) -> None:
        self.labels = np.zeros(0, LABEL)
        self.names: dict[str, int] = {}
        self.read = 0  # records of its source
        self.first_id = ""  # for a message

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def ended(self) -> bool:
        """Whether its source has no more."""
        return True

    @property
    def is_interrupted(self) -> bool:
        """Whether the run was stopped before its source had been read."""
        return False

    @property
    def is_doubted(self) -> bool:
        """Whether most labels are refused. The next run may read them, with another setting."""
        return False

    @property
    def horizon(self) -> float:
        """The time up to which no further label can come."""
        return math.inf

    def expect(self, events: SourceBatch, reached: float) -> None:
        """Is told of each batch of events, and the latest time of those before it."""

    def begin_at(self, first: float) -> None:
        """Is told the first time of each batch of events."""

    def due(self, until: float, most: int, *, for_events: bool = False) -> Array:
        """The first labels up to a time. They stay in the queue."""
        labels: Array = self.labels[:most]
        return labels[: labels["time"].searchsorted(until, side="right")]

    def drop(self, count: int) -> None:
        self.labels = self.labels[count:]
        if not len(self):
            self.names = {}

    def add(self, keys: Array, times: Array, labels: Array, names: Sequence[str | None]) -> None:
        """`labels` are positions in `names`."""
        new = np.empty(len(keys), LABEL)
        own = [name is not None and self.names.setdefault(name, len(self.names)) for name in names]
        new["key"], new["time"], new["label"] = keys, times, np.array(own, np.int64)[labels]
        queue = concatenated([self.labels, new])
        times = queue["time"]
        is_sorted = (times[1:] >= times[:-1]).all()
        self.labels = queue if is_sorted else queue.take(times.argsort(kind="stable"))

    def state(self) -> dict[str, Any]:
        return {"names": list(self.names), **{n: self.labels[n] for n in LABEL.names or ()}}

    def restore(self, state: dict[str, Any]) -> None:
        self.add(state["key"], state["time"], state["label"], state["names"])
