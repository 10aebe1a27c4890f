"""The labels that the store knows, each by its position in one list."""

from collections.abc import Sequence

import numpy as np

from stream_nb.learner.classes import MAX_CLASSES
from stream_nb.learner.learner import Learner
from stream_nb.native.arrays import NONE, Array
from stream_nb.records.schema import Schema


class LabelList:
    """It only grows, so a position never changes. The first stands for all that are too many."""

    def __init__(self, schema: Schema, labels: Sequence[str | None] = (None,)) -> None:
        self.labels, self._key = list(labels), schema.labels.key
        self._positions = {self._key(x): i for i, x in enumerate(labels) if x is not None}

    def positions_of(self, labels: Sequence[str | None]) -> Array:
        """With a last NONE. New labels are added."""
        found: dict[str | None, int] = {None: NONE}
        for label in dict.fromkeys(filter(None, labels)):
            key = self._key(label)
            if key not in self._positions and len(self.labels) <= 2 * MAX_CLASSES:
                self._positions[key] = len(self.labels)
                self.labels.append(label)
            found[label] = self._positions.get(key, 0)
        return np.array([*map(found.__getitem__, labels), NONE], np.int32)

    def classes_in(self, learner: Learner) -> Array:
        """The class of each label, and a last NONE."""
        found = [NONE if label is None else learner.classes.find(label) for label in self.labels]
        return np.array([*found, NONE], np.int32)

    def usable_in(self, learner: Learner, schema: Schema) -> Array:
        """Which the model has room for. To stop at one too many would be to stop at every start."""
        beyond = learner.labels_without_room(self.labels, schema)
        return np.array([label is not None and label not in beyond for label in self.labels])
