"""The table of cues: for each, a count and a learned weight in every class.

A cue is a category, a token, a token's stem, or an interval that a number fell in. It is known
only by a 64-bit hash.
"""

import secrets
from typing import NamedTuple

import numpy as np

from stream_nb.adaptive.memory import CELL
from stream_nb.native.arrays import NONE, Array, resized
from stream_nb.native.decorators import inlined, kernel

_HEAD = np.dtype([("size", "i8"), ("seed", "i8")])
_ROW_BYTES = 80  # a key and an owner, with their share of the slots
_CELL_BYTES = CELL.itemsize
_MIXER = np.uint64(0x9E37_79B9_7F4A_7C15)


class CueTable(NamedTuple):
    head: Array
    keys: Array
    owners: Array  # the salt of each cue's field
    cells: Array  # (cue, class), with spare rows and columns
    slots: Array  # (slot, key and row + 1)

    @classmethod
    def of(cls, keys: Array, owners: Array, cells: Array, rows: int, classes: int) -> "CueTable":
        """A table that holds these cues, with room for so many rows and classes."""
        # The seed is random so that no input can be built to collide. No result depends on it.
        head = np.array([(len(keys), secrets.randbits(63))], _HEAD)
        slots = np.zeros((1 << (3 * rows // 2).bit_length(), 2), np.int64)
        cells = resized(cells, rows, classes)
        table = cls(head, resized(keys, rows), resized(owners, rows), cells, slots)
        fade(table, 1.0, 0.0)
        return table

    @property
    def used(self) -> tuple[Array, Array, Array]:
        size = self.head["size"][0]
        return self.keys[:size], self.owners[:size], self.cells[:size]

    def drop(self, rows: Array) -> None:
        self.cells["count"][rows] = -1.0
        fade(self, 1.0, 0.0)


@inlined
def most_rows(budget: int, classes: int) -> int:
    return budget // (_ROW_BYTES + _CELL_BYTES * classes)


@inlined
def mix(key: int, more: int) -> int:
    code = np.uint64(key ^ more) * _MIXER
    code = (code ^ code >> np.uint64(32)) * _MIXER
    return np.int64(code ^ code >> np.uint64(32))  # type: ignore[return-value]


@inlined
def find(table: CueTable, key: int) -> int:
    """The row of a cue, or NONE."""
    return int(table.slots[_slot_of(table, key), 1] + NONE)


@inlined
def add(table: CueTable, key: int, owner: int) -> int:
    """The row of a cue, which is added if it is new. There must be room."""
    slot, head = table.slots[_slot_of(table, key)], table.head[0]
    if not slot[1]:
        table.keys[head.size], table.owners[head.size] = key, owner
        head.size += 1
        slot[0], slot[1] = key, head.size
    return int(slot[1] - 1)


@kernel
def fade(table: CueTable, factor: float, least: float) -> None:
    """Scale the counts, drop the cues that then weigh less than `least`, and index the rest."""
    size, table.head[0].size = table.head[0].size, 0
    table.slots[:] = 0
    for old in range(size):
        cells, weight = table.cells[old], 0.0
        for cell in cells:
            cell.count *= factor
            weight += cell.count
        new = add(table, table.keys[old], table.owners[old]) if weight >= least else NONE
        if new != old:
            for c in range(len(cells)):
                if new != NONE:
                    table.cells[new, c] = cells[c]
                cells[c].count = cells[c].weight = cells[c].squares = 0.0


@inlined
def _slot_of(table: CueTable, key: int) -> int:
    mask = len(table.slots) - 1
    slot = mix(key, table.head[0].seed) & mask
    while table.slots[slot, 1] and table.slots[slot, 0] != key:
        slot = (slot + 1) & mask
    return slot
