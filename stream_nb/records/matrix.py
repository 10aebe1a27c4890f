"""Tables of nothing but a model's numbers, which need no typing: only cutting into blocks."""

from collections.abc import Iterator

import numpy as np

from stream_nb.model.rows import STEP, Rows
from stream_nb.native.arrays import Array
from stream_nb.native.decorators import kernel
from stream_nb.records.batch import any_too_large, blank_steps
from stream_nb.records.rules import NUMBER
from stream_nb.records.schema import Schema

_BLOCK_BYTES = 1 << 19  # so that a block stays in the processor's cache between the loops
_TILE = 32  # rows that are transposed at a time


def is_typed(matrix: Array, schema: Schema) -> bool:
    """Whether all the model's features are plain numbers, and none of these is too large.

    The matrix has a float for each numeric field, and is contiguous by row or by column.
    """
    numeric, binned, counted = schema.groups
    if binned or counted or {*map(schema.rule_of, numeric)} != {NUMBER}:
        return False
    return not any_too_large(matrix.reshape(-1, order="A"))


def blocks(matrix: Array, start: int, stop: int) -> Iterator[tuple[slice, Rows]]:
    """These rows, with where they are. The first block has blank steps, which the rest reuse."""
    size = max(min(_BLOCK_BYTES // (8 * matrix.shape[1] + STEP.itemsize), stop - start), 1)
    steps, room = blank_steps(size), np.empty((size, matrix.shape[1]))
    rest = np.zeros((size, 0)), np.zeros((size, 0, 2), np.int64), np.frombuffer(b"", np.uint8)
    for first in range(start, stop, size):
        here = slice(first, min(first + size, stop))
        numbers = room[: here.stop - first]
        if not matrix.flags.c_contiguous:
            _transpose(matrix.T, first, numbers)
        elif not matrix.flags.carray:  # the loops would be compiled again for a read-only one
            numbers[:] = matrix[here]
        else:
            numbers = matrix[here]
        yield here, Rows(steps[: len(numbers)], numbers, *rest)


@kernel
def _transpose(columns: Array, first: int, block: Array) -> None:
    for tile in range(0, len(block), _TILE):
        rows = block[tile : tile + _TILE]
        for f in range(len(columns)):
            column = columns[f, first + tile :]
            for row in range(len(rows)):
                rows[row, f] = column[row]
