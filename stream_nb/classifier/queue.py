"""`RowBuffer` under the names that server/queries.py calls it by."""

from typing import Any

from stream_nb.learner.learner import Learner
from stream_nb.model.model import COUNTED
from stream_nb.records.row_buffer import RowBuffer


class Queue(RowBuffer):
    put = RowBuffer.add

    def __init__(self, learner: Learner) -> None:
        super().__init__(learner.schema, len(learner.classes), learner.run)

    def put_plain(self, record: Any, label: int, slot: int, weight: float) -> bool:
        """A JSON number that was parsed to a float has lost the spelling that a category needs."""
        spelled = float not in map(type, map(record.get, self._schema.groups[COUNTED]))
        return spelled and self.add_flat(record, label, slot, weight)
