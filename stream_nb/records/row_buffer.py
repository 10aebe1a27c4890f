"""Collects single records, so that the compiled loops get many in one call.

A compiled call costs more than learning a record does. So records to learn wait here, already
typed, until the buffer is full or is flushed. A record to score joins them, and all go through the
loops in order, in one pass.
"""

import struct
import sys
from collections.abc import Callable
from itertools import chain
from math import nan
from operator import itemgetter
from typing import Any

import numpy as np

from stream_nb.model.rows import STEP, Rows, Scores
from stream_nb.native.arrays import NONE
from stream_nb.records.batch import blank_rows, pack
from stream_nb.records.limits import MAX_NUMBER
from stream_nb.records.rules import NUMBER, CategoryCache
from stream_nb.records.schema import Schema, Typed

_CAPACITY = 256  # rows
_FULL = 3 * _CAPACITY
_pack_step = struct.Struct(f"iiddi{STEP.itemsize - 28}x").pack  # the fields that a caller sets
_FLOATS = (float, np.floating)
# A float's top byte holds its sign and most of its exponent: enough to show that it is in range.
_TOP_BYTES = slice(7 if sys.byteorder == "little" else 0, None, 8)
_MARK_HUGE = bytes(0xFF * (top & 0x7F >= struct.pack(">d", MAX_NUMBER)[0]) for top in range(256))


class RowBuffer:
    """Collects single records into a batch.

    Serves one schema and one number of classes: make a new buffer when either changes.

    `run` is given the rows at each flush, and writes to `scores`.
    """

    def __init__(self, schema: Schema, classes: int, run: Callable[[Rows, Scores], None]) -> None:
        numeric, binned, counted = schema.groups
        self.scores = Scores.empty(1, classes)
        self.posterior = self.scores.probabilities[0]  # of the last record that was scored
        self._run = run
        self._rows = rows = blank_rows(_CAPACITY, schema)
        self._prefixes: dict[int, Rows] = {}
        # Three items a row: its step, numbers and cells. In one list, Ctrl-C cannot part them.
        self._pending: list[Any] = []
        self._steps, self._numbers = (array.reshape(-1).view(np.uint8).data for array in rows[:2])
        self._pack = struct.Struct(f"{len(numeric)}d").pack
        self._has_cells = bool(counted)
        # The rest is for `add_flat`, which serves models of nothing but numbers and categories.
        category = schema.rules["categorical"]
        served = all(schema.rule_of(name) is NUMBER for name in numeric) and not binned
        served &= all(schema.rule_of(name) is category for name in counted)
        assert isinstance(category.by_row, CategoryCache)
        self._cell_of = category.by_row.__getitem__
        self._flat_type = dict if served else None
        self._get_numbers, self._get_categories = _getter(numeric), _getter(counted)
        self._features = len(numeric) + len(counted)
        self._scoring_keys = {*schema.fields, *schema.settings.roles.values()}
        self._learning_keys = self._scoring_keys - set(schema.step_roles.values())

    def add(self, record: Typed, label: int, slot: int, weight: float) -> None:
        """Learn a record as the class `label`, or score it into the row `slot` of the scores."""
        if record.binned:
            self._rows.binned[len(self._pending) // 3] = record.binned
        step = _pack_step(label, slot, weight, record.time, record.sample)
        self._pending += step, self._pack(*record.numbers), record.cells
        if slot != NONE or len(self._pending) == _FULL:
            self.flush()

    def add_flat(self, record: Any, label: int, slot: int, weight: float) -> bool:
        """`add` for a dict that has every feature, and whose numbers need no converting.

        Any other record is left for the schema to type: the answer is False. None is refused here.
        Nor is any sampled, so learn none this way while kinds are provisional.
        """
        keys = self._scoring_keys if label == NONE else self._learning_keys
        added = self.add_step(record, _pack_step(label, slot, weight, nan, 0), keys)
        if added and slot != NONE:
            self.flush()
        return added

    def add_step(self, record: Any, step: bytes, keys: set[str] | None = None) -> bool:
        """`add_flat` with a step that is packed already, such as `learning_step` gives."""
        if type(record) is not self._flat_type:
            return False
        try:
            numbers = self._get_numbers(record)
            # Anything with a __float__ can be packed, but only real numbers add up to a float.
            if not isinstance(sum(numbers, 0.0), _FLOATS):
                return False
            packed = self._pack(*numbers)
            if not packed[_TOP_BYTES].translate(_MARK_HUGE).isascii():
                return False
            if len(record) != self._features and not record.keys() <= (keys or self._learning_keys):
                return False
            cells = self._has_cells and [*map(self._cell_of, self._get_categories(record))]
        except (KeyError, TypeError, ValueError, OverflowError, struct.error):
            return False
        pending = self._pending
        pending += step, packed, cells
        if len(pending) == _FULL:
            self.flush()
        return True

    def flush(self) -> None:
        pending = self._pending
        if not (size := len(pending) // 3):
            return
        if size == 1:  # as when scoring, where joining would add a tenth to the time
            steps, numbers, cells = pending
        else:
            steps, numbers = b"".join(pending[0::3]), b"".join(pending[1::3])
            cells = self._has_cells and [*chain.from_iterable(pending[2::3])]
        self._steps[: len(steps)], self._numbers[: len(numbers)] = steps, numbers
        rows = self._prefixes.get(size) or self._prefixes.setdefault(size, self._rows.part(0, size))
        if cells:
            spans, data = pack(cells)
            rows = Rows(*rows[:3], spans.reshape(size, -1, 2), np.frombuffer(data, np.uint8))
        pending.clear()
        self._run(rows, self.scores)


def learning_step(label: int) -> bytes:
    """The step that learns a record of weight 1 as a class."""
    return _pack_step(label, NONE, 1.0, nan, 0)


def _getter(names: list[str]) -> Callable[[Any], Any]:
    return itemgetter(*names) if len(names) > 1 else lambda record: [record[n] for n in names]
