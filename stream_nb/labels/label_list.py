"""The labels that the store knows, each by its position in one list."""

from collections.abc import Sequence

import numpy as np

from stream_nb.learner.classes import MAX_CLASSES
from stream_nb.learner.learner import Learner
from stream_nb.native.arrays import NONE, Array
from stream_nb.records.schema import Schema


class LabelList:
    """It only grows, so a position never changes. The first stands for all that are too many.

    Each spelling has a position, since a class is shown as the first that the model learns.
    """

    def __init__(self, schema: Schema, labels: Sequence[str | None] = (None,)) -> None:
        self.labels, self._key = list[str | None](), schema.labels.key
        self._positions: dict[str | None, int] = {}
        self._firsts: dict[str | None, int] = {}  # by what the spellings of a label share
        self._first_of: list[int] = []
        for label in labels:
            self._append(label)

    def positions_of(self, labels: Sequence[str | None]) -> Array:
        """With a last NONE. New labels are added."""
        found: dict[str | None, int] = {None: NONE}
        for label in dict.fromkeys(filter(None, labels)):
            if label not in self._positions and len(self.labels) <= 2 * MAX_CLASSES:
                self._append(label)
            found[label] = self._positions.get(label) or self._firsts.get(self._key(label), 0)
        return np.array([*map(found.__getitem__, labels), NONE], np.int32)

    def classes_in(self, learner: Learner) -> Array:
        """The class of each label, and a last NONE."""
        found = [NONE if label is None else learner.classes.find(label) for label in self.labels]
        return np.array([*found, NONE], np.int32)

    def meanings_in(self, learner: Learner, schema: Schema) -> Array:
        """The position of each label's first spelling, or NONE if the model has no room for it.

        To stop at a class too many would be to stop at every start. There is a last NONE.
        """
        beyond = {None, *learner.labels_without_room(self.labels, schema)}
        firsts = zip(self.labels, self._first_of, strict=True)
        return np.array([*(NONE if label in beyond else first for label, first in firsts), NONE])

    def _append(self, label: str | None) -> None:
        self._positions[label] = position = len(self.labels)
        self._first_of.append(self._firsts.setdefault(label and self._key(label), position))
        self.labels.append(label)
