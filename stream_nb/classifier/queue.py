"""Single records on their way to the loops.

A compiled call costs more than learning a record does. So records to learn wait here, already
checked, until the queue is full or somebody looks at the model. A record to score joins them, and
all go through the loops in order, in one pass.
"""

import math
import struct
import sys
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np

from stream_nb.errors import RecordError
from stream_nb.learner.learner import Learner
from stream_nb.model.rows import STEP, Rows, Scores
from stream_nb.native.arrays import NONE
from stream_nb.records.batch import blank_rows, pack
from stream_nb.records.limits import MAX_NUMBER
from stream_nb.records.schema import Typed

_CAPACITY = 256
_REMEMBERED, _SHORT = 4096, 64  # so many categories, of so many characters
_put_step = struct.Struct("iidd").pack_into  # label, slot, weight and time
_STEP_BYTES = STEP.itemsize
# A float's top byte holds its sign and most of its exponent: enough to show that it is in range.
_TOP_BYTES = slice(7 if sys.byteorder == "little" else 0, None, 8)
_MARK_HUGE = bytes(0xFF * (top & 0x7F >= struct.pack(">d", MAX_NUMBER)[0]) for top in range(256))


class Queue:
    """Serves one schema and one set of classes: make a new queue when either changes."""

    def __init__(self, learner: Learner) -> None:
        schema = learner.schema
        numeric, binned, counted = schema.groups
        self._learner = learner
        self._rows = rows = blank_rows(_CAPACITY, schema)
        self._prefixes: dict[int, Rows] = {}
        self._size = 0
        self._cells: list[bytes] = []
        self._steps, self._numbers = (array.reshape(-1).view(np.uint8).data for array in rows[:2])
        width = len(numeric)
        self._pack = struct.Struct(f"{width}d").pack
        self._places = [slice(8 * width * row, 8 * width * (row + 1)) for row in range(_CAPACITY)]
        self.scores = Scores.empty(1, len(learner.classes))
        # `put_plain` is for models that need nothing but numbers and categories from a record.
        only_categories = all(schema.fields[name].kind == "categorical" for name in counted)
        roles_matter = schema.settings.weight or schema.settings.fading.seconds
        self._plain_type = dict if only_categories and not (binned or roles_matter) else None
        self._get_numbers, self._get_categories = _getter(numeric), counted and _getter(counted)
        self._cell_of = _Cells(schema.to_category).__getitem__
        self._features = len(numeric) + len(counted)
        self._known = {*schema.fields, *schema.settings.roles.values()}

    def put_plain(self, record: Any, label: int, slot: int, weight: float) -> bool:
        """Add a dict that holds a plain value for every field. Any other record returns False."""
        if type(record) is not self._plain_type:
            return False
        try:
            packed = self._pack(*self._get_numbers(record))
            if not packed[_TOP_BYTES].translate(_MARK_HUGE).isascii():
                return False
            if len(record) != self._features and not record.keys() <= self._known:
                return False
            if self._get_categories:
                self._cells += [*map(self._cell_of, self._get_categories(record))]
        except (KeyError, TypeError, RecordError, struct.error):
            return False
        size = self._size
        self._numbers[self._places[size]] = packed
        _put_step(self._steps, size * _STEP_BYTES, label, slot, weight, math.nan)
        self._size = size = size + 1
        if slot != NONE or size == _CAPACITY:
            self.flush()
        return True

    def put(self, record: Typed, label: int, slot: int, weight: float) -> None:
        size = self._size
        self._numbers[self._places[size]] = self._pack(*record.numbers)
        if record.binned:
            self._rows.binned[size] = record.binned
        self._cells += record.cells
        _put_step(self._steps, size * _STEP_BYTES, label, slot, weight, record.time)
        self._size = size = size + 1
        if slot != NONE or size == _CAPACITY:
            self.flush()

    def flush(self) -> None:
        size = self._size
        if not size:
            return
        rows = self._prefixes.get(size) or self._prefixes.setdefault(size, self._rows.part(0, size))
        if self._cells:
            spans, data = pack(self._cells)
            rows = Rows(*rows[:3], spans.reshape(size, -1, 2), np.frombuffer(data, np.uint8))
            self._cells = []
        self._size = 0
        self._learner.run(rows, self.scores)


class _Cells(dict[Any, bytes]):
    """The cell of each category. Only text is remembered, since True and 1 would share a key."""

    def __init__(self, convert: Callable[[Any], bytes]) -> None:
        self._convert = convert

    def __missing__(self, value: Any) -> bytes:
        if not isinstance(value, str | int | None):  # a JSON float, say, has lost its spelling
            raise KeyError(value)
        cell = self._convert(value)
        if type(value) is str and len(value) <= _SHORT and len(self) < _REMEMBERED:
            self[value] = cell
        return cell


def _getter(names: list[str]) -> Callable[[Any], Any]:
    return itemgetter(*names) if len(names) > 1 else lambda record: [record[n] for n in names]
