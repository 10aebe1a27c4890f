"""A hash table for compiled loops: numbers byte strings in the order in which they are added.

Each string belongs to an owner, such as a field, and two owners' equal strings are different
entries. An entry may store more bytes than its key: the key is their first `length`. A removed
entry keeps its number and its bytes until the table is closed up.
"""

import secrets
from typing import Any, NamedTuple

import numpy as np

from stream_nb.native.arrays import NONE, Array, resized
from stream_nb.native.byte_ops import same_run, word_at
from stream_nb.native.decorators import inlined, kernel, prefetch

ENTRY = np.dtype([("start", "i8"), ("length", "i4"), ("owner", "i2"), ("marked", "i2")])
ENTRY_BYTES = ENTRY.itemsize + 32  # with its share of the slots
REMOVED = NONE - 1  # the owner of a removed entry

_HEAD = np.dtype(
    [("size", "i8"), ("mask", "i8"), ("seed", "u8"), ("removed", "i8"), ("removed_bytes", "i8")]
)
_MIN_SLOTS = 64
_INDEX = 0xFFFF_FFFF  # a slot holds an entry's index + 1 in these bits, and hash bits above them
_MIXER = np.uint64(0x9E37_79B9_7F4A_7C15)


class Vocabulary(NamedTuple):
    """An open-addressing hash table of byte strings, which lie end to end in a heap."""

    head: Array  # only the first `mask` + 1 slots are in use
    entries: Array  # one more than are in use: its start is the end of the heap
    heap: Array
    slots: Array

    @classmethod
    def empty(cls, entries: int = 0, heap: int = 0) -> "Vocabulary":
        # The seed is random so that no input can be built to collide. No result depends on it.
        head = np.array([(0, _MIN_SLOTS - 1, secrets.randbits(64), 0, 0)], _HEAD)
        slots = np.zeros(max(_MIN_SLOTS, 1 << (2 * entries).bit_length()), np.int64)
        return cls(head, np.zeros(entries + 1, ENTRY), np.zeros(heap, np.uint8), slots)

    @classmethod
    def of(cls, entries: Array, heap: Array, capacity: int, heap_capacity: int) -> "Vocabulary":
        """A vocabulary that holds `entries`, closing one included, with room to grow."""
        vocabulary = cls.empty(capacity, heap_capacity)
        vocabulary.entries[: len(entries)], vocabulary.heap[: len(heap)] = entries, heap
        vocabulary.head["size"] = len(entries) - 1
        reindex(vocabulary)
        return vocabulary

    @property
    def size(self) -> int:
        return int(self.head["size"][0])

    @property
    def capacity(self) -> tuple[int, int]:
        """How many entries, and how many bytes of them, it can hold."""
        return len(self.entries) - 1, len(self.heap)

    @property
    def used(self) -> tuple[Array, Array]:
        """The entries, closing one included, and the heap, without their spare room."""
        entries = self.entries[: self.size + 1]
        return entries, self.heap[: entries["start"][-1]]

    def with_heap(self, capacity: int) -> "Vocabulary":
        return self._replace(heap=resized(self.heap, capacity))

    def stored(self, entry: int) -> bytes:
        start, end = self.entries["start"][entry : entry + 2]
        return self.heap[start:end].tobytes()


@inlined
def has_room(vocabulary: Vocabulary, entries: int, heap: int) -> bool:
    size = vocabulary.head[0].size
    fits = vocabulary.entries[size].start + heap <= len(vocabulary.heap)
    return bool(fits and size + entries < len(vocabulary.entries))


@inlined
def find(vocabulary: Vocabulary, owner: int, data: Array, start: int, end: int) -> int:
    """The entry whose key is `data[start:end]`, or NONE."""
    code = hash_of(vocabulary, owner, data, start, end)
    return find_hashed(vocabulary, code, owner, data, start, end)


@inlined
def find_hashed(
    vocabulary: Vocabulary, code: int, owner: int, data: Array, start: int, end: int
) -> int:
    mask = vocabulary.head[0].mask
    position = code & mask
    while True:
        slot = vocabulary.slots[np.uint64(position)]
        if not slot:
            return NONE
        index: int = (slot & _INDEX) - 1
        if (slot ^ code) >> 32 == 0 and holds(vocabulary, index, owner, data, start, end):
            return index
        position = (position + 1) & mask


@inlined
def holds(
    vocabulary: Vocabulary, index: int, owner: int, data: Array, start: int, end: int
) -> bool:
    entry = vocabulary.entries[np.uint64(index)]
    alike = entry.owner == owner and entry.length == end - start
    return bool(alike and same_run(vocabulary.heap, entry.start, data, start, end - start))


@inlined
def prefetch_keys(vocabulary: Vocabulary, keys: Array, rows: Array) -> None:
    """Fetch what `find_hashed` will read for these keys, and their likely `rows`, a link at a time.

    Each key has its hash as `code`, and an `entry` that serves as scratch.
    """
    mask = vocabulary.head[0].mask
    for key in keys:
        prefetch(vocabulary.slots, key.code & mask)
    for key in keys:
        key.entry = max((vocabulary.slots[np.uint64(key.code & mask)] & _INDEX) - 1, 0)
        prefetch(vocabulary.entries, key.entry)
        prefetch(rows, key.entry)
    for key in keys:
        prefetch(vocabulary.heap, vocabulary.entries[np.uint64(key.entry)].start)


@inlined
def intern(vocabulary: Vocabulary, owner: int, data: Array, start: int, end: int, stop: int) -> int:
    """The entry of a key. A new one, for which there must be room, stores `data[start:stop]`."""
    index = find(vocabulary, owner, data, start, end)
    if index != NONE:
        return index
    head = vocabulary.head[0]
    index = int(head.size)
    _write(vocabulary, index, owner, end - start, data[start:stop])
    head.size += 1
    if 2 * head.size > head.mask:
        reindex(vocabulary)
    else:
        _place(vocabulary, index)
    return index


@inlined
def remove(vocabulary: Vocabulary, index: int) -> None:
    """Make a key unknown, and close the gap in its run of slots."""
    head, slots = vocabulary.head[0], vocabulary.slots
    position = _hash_of_entry(vocabulary, index) & head.mask
    while slots[position] & _INDEX != index + 1:
        position = (position + 1) & head.mask
    slots[position] = 0
    while slots[(position + 1) & head.mask]:
        position = (position + 1) & head.mask
        follower, slots[position] = (slots[position] & _INDEX) - 1, 0
        _place(vocabulary, follower)
    vocabulary.entries[index].owner = REMOVED
    head.removed += 1
    head.removed_bytes += vocabulary.entries[index + 1].start - vocabulary.entries[index].start


@inlined
def move(vocabulary: Vocabulary, source: int, target: int) -> None:
    """Move an entry down over dropped ones. After the last move, set the size and `reindex`."""
    if source != target:
        entry, end = vocabulary.entries[source], vocabulary.entries[source + 1].start
        _write(vocabulary, target, entry.owner, entry.length, vocabulary.heap[entry.start : end])


@kernel
def reindex(vocabulary: Vocabulary) -> None:
    head = vocabulary.head[0]
    slots = _MIN_SLOTS
    while slots <= 2 * head.size:
        slots *= 2
    head.mask = slots - 1
    vocabulary.slots[:slots] = 0
    for index in range(head.size):
        if vocabulary.entries[index].owner != REMOVED:
            _place(vocabulary, index)


@inlined
def _write(vocabulary: Vocabulary, index: int, owner: int, length: int, stored: Array) -> None:
    entry = vocabulary.entries[index]
    entry.owner, entry.length = owner, length
    for i in range(len(stored)):
        vocabulary.heap[entry.start + i] = stored[i]
    vocabulary.entries[index + 1].start = entry.start + len(stored)


@inlined
def _place(vocabulary: Vocabulary, index: int) -> None:
    code, mask = _hash_of_entry(vocabulary, index), vocabulary.head[0].mask
    position = code & mask
    while vocabulary.slots[position]:
        position = (position + 1) & mask
    vocabulary.slots[position] = code >> 32 << 32 | (index + 1)


@inlined
def _hash_of_entry(vocabulary: Vocabulary, index: int) -> int:
    entry = vocabulary.entries[index]
    end = entry.start + entry.length
    return hash_of(vocabulary, entry.owner, vocabulary.heap, entry.start, end)


@inlined
def hash_of(vocabulary: Vocabulary, owner: int, data: Array, at: int, end: int) -> int:
    code = vocabulary.head[0].seed + np.uint64(owner << 32 | end - at) * _MIXER
    while at < end:
        code = np.uint64(mix(code, word_at(data, at, end - at)))
        at += 8
    return np.int64(code)  # type: ignore[return-value]


@inlined
def mix(first: Any, second: Any) -> int:
    """A 64-bit hash of two words. Snapshots hold such hashes, so it must never change."""
    code = np.uint64(first ^ second) * _MIXER
    code = (code ^ code >> np.uint64(32)) * _MIXER
    return np.int64(code ^ code >> np.uint64(32))  # type: ignore[return-value]
