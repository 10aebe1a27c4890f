"""Sparse tables: a row of cells, one for each class, for every key of a vocabulary.

The term counts and the adaptive mode's features are such tables. This is how they grow, fade and
keep to a memory budget. The cells have spare rows and columns, which are zero.
"""

from collections.abc import Callable

import numpy as np

from stream_nb.model.rows import FADED
from stream_nb.native.arrays import Array, resized
from stream_nb.native.decorators import inlined
from stream_nb.native.hash_table import ENTRY_BYTES, REMOVED, Vocabulary, move, reindex

# Why a compiled loop returned. It cannot allocate, so it asks for room and is started again.
DONE, NEEDS_SCRATCH, NEEDS_ROOM, OVER_BUDGET = range(4)

# One of those reasons, the next row to do, and how many keys and classes need room.
LoopResult = tuple[int, int, int, int]

# Spare rows take no memory until they are written, but copying a table doubles it for a moment. So
# one that outgrows the first of these sizes, in bytes, gets room for the second at once.
_SMALL, _LARGE = 1 << 22, 1 << 30
_KEPT = 0.75  # of the budget, after an eviction; the slack spreads its cost


def run_to_end(
    loop: Callable[[int], LoopResult],
    grow_scratch: Callable[[int], None],
    grow_table: Callable[[int, int, int], None],
    evict: Callable[[int], None],
) -> None:
    """Run a compiled loop from row 0, and again from each row at which it asks for memory."""
    row = 0
    while True:
        why, row, needed, classes = loop(row)
        if why == DONE:
            return
        if why == NEEDS_SCRATCH:
            grow_scratch(2 * needed)
        elif why == NEEDS_ROOM:
            grow_table(row, needed, classes)
        else:
            evict(classes)


def grown(
    vocabulary: Vocabulary, cells: Array, keys: int, key_bytes: int, classes: int, budget: int
) -> tuple[Vocabulary, Array]:
    """A table with room for `keys` more keys, of `key_bytes` in all, and for `classes` classes."""
    entries, heap = vocabulary.used
    size, (rows, heap_capacity), columns = vocabulary.size, vocabulary.capacity, cells.shape[1]
    if classes > columns:
        columns = max(classes, columns * 5 // 4)
    # Closing up removed keys has to free a sixteenth, or it would be done again too soon.
    if len(heap) * 17 // 16 + key_bytes > heap_capacity:
        heap_capacity = 2 * len(heap) + key_bytes
        vocabulary = vocabulary.with_heap(heap_capacity)
    per_key = row_bytes(cells, max(classes, columns * 4 // 5)) + len(heap) // (size + 1)
    ample = max(2 * size + 256, 0 if size * per_key < _SMALL else _LARGE // per_key)
    wanted = max(size, min(ample, budget // per_key)) * 17 // 16 + keys
    if size * 17 // 16 + keys > rows or rows > 2 * wanted:
        rows = wanted
        vocabulary = Vocabulary.of(entries, heap, rows, heap_capacity)
    if cells.shape != (rows, columns):
        cells = resized(cells[:size], rows, columns)
    return vocabulary, cells


def used_cells(vocabulary: Vocabulary, cells: Array, classes: int) -> Array:
    """The cells without their spare room. It is a view, unless columns have to be added."""
    return resized(cells[: vocabulary.size, :classes], vocabulary.size, classes)


def mark_rarest(vocabulary: Vocabulary, counts: Array, bytes_per_row: int, budget: int) -> int:
    """Mark the keys to evict, and return their number. Of equally rare ones, the oldest go."""
    sizes = np.diff(vocabulary.used[0]["start"]) + bytes_per_row
    weights = np.zeros(len(sizes))
    for column in counts[: len(sizes)].T:  # the same sums at any table width
        weights += column
    rarest = np.argsort(weights, kind="stable")
    rarest = rarest[: np.searchsorted(sizes[rarest].cumsum(), sizes.sum() - _KEPT * budget) + 1]
    vocabulary.entries["marked"][rarest] = True
    return len(rarest)


@inlined
def row_bytes(cells: Array, classes: int) -> int:
    """What a key costs, besides its own bytes."""
    return ENTRY_BYTES + cells.itemsize * classes


@inlined
def bytes_used(vocabulary: Vocabulary, cells: Array, classes: int) -> int:
    """Counted from the cells in use, so that it does not depend on how the arrays have grown."""
    head = vocabulary.head[0]
    stored = vocabulary.entries[head["size"]]["start"] - head["removed_bytes"]
    return int((head["size"] - head["removed"]) * row_bytes(cells, classes) + stored)


@inlined
def left_after(count: float, taken: float, unit: float) -> float:
    """A count less what is taken back from it: never below 0, and 0 if only rounding is left."""
    return count - taken if count - taken > 1e-12 * taken + min(1e-9 * unit, 1e-3 * taken) else 0.0


@inlined
def fade_counts(vocabulary: Vocabulary, counts: Array, totals: Array, factor: float) -> None:
    """Scale a table's counts and their totals, and mark the keys that have faded away."""
    _scale(totals, factor)
    _scale(counts[: vocabulary.head[0].size], factor)
    for entry in range(vocabulary.head[0].size):
        vocabulary.entries[entry].marked = sum(counts[entry]) < FADED


@inlined
def drop_marked_rows(vocabulary: Vocabulary, cells: Array) -> None:
    """Close up over the marked and the removed keys, and their rows of floats, in order."""
    head, kept = vocabulary.head[0], 0
    for entry in range(head.size):
        if vocabulary.entries[entry].marked or vocabulary.entries[entry].owner == REMOVED:
            vocabulary.entries[entry].marked = False
            continue
        move(vocabulary, entry, kept)
        for c in range(cells.shape[1]):
            cells[kept, c] = cells[entry, c]
        kept += 1
    if kept < head.size:
        cells[kept : head.size] = 0.0
        head.size, head.removed, head.removed_bytes = kept, 0, 0
        reindex(vocabulary)


@inlined
def _scale(counts: Array, factor: float) -> None:
    for row in counts:
        for c in range(len(row)):
            row[c] *= factor
