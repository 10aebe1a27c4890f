"""How the `memory` setting is divided among a model's statistics.

Dense tables hold something for every pair of a field and a class, or of two classes. Nothing can
be dropped from them, so a model that would outgrow their limit is refused. Sparse tables get what
the dense ones leave, and drop their rarest keys.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_nb.native.arrays import Array

_UNCOUNTED = 1_000_000  # bytes of dense tables, so that a tiny budget only limits the vocabulary


class Budget(NamedTuple):
    """The memory of a model with given fields, for any number of classes. All is in bytes."""

    total: int
    per_class: int  # of dense tables
    per_class_pair: int
    reserved: int = 0  # for a sparse table other than the term counts

    @property
    def dense_limit(self) -> int:
        """Half of the total, because the dense tables are copied when they grow."""
        return self.total // 2 + _UNCOUNTED

    def dense(self, classes: Any) -> Any:
        """The size of the dense tables, for a number of classes or an array of such numbers."""
        return classes * (self.per_class + classes * self.per_class_pair)

    def for_terms(self, classes: int) -> Array:
        """What is left for the term counts, by the number of classes from 0 to `classes`."""
        dense = np.clip(self.dense(np.arange(classes + 1)), _UNCOUNTED, self.dense_limit)
        left: Array = self.total - self.reserved - (dense - _UNCOUNTED)
        return left
