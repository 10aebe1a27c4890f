"""A hash table for compiled loops: numbers byte strings in the order in which they are added.

Each string belongs to an owner, such as a field, and two owners' equal strings are different
entries. An entry may store more bytes than its key: the key is their first `length`. A removed
entry keeps its number and its bytes until the table is closed up.

A slot holds a key as one word. A key of up to 8 bytes is that word, so finding it reads nothing
but the slot. For a longer key the word is a hash, and the bytes are compared in the heap.
"""

import secrets
from typing import Any, NamedTuple

import numpy as np

from stream_nb.native.arrays import NONE, Array, resized
from stream_nb.native.byte_ops import same_run, word_at
from stream_nb.native.decorators import inlined, kernel, prefetch
from stream_nb.native.lanes import LANES

ENTRY = np.dtype([("start", "i8"), ("length", "i4"), ("owner", "i2"), ("marked", "i2")])
ENTRY_BYTES = ENTRY.itemsize + 32  # with its share of the slots
REMOVED = NONE - 1  # the owner of a removed entry

# A key, `data[start:end]`, on its way through `announce` and `find_all`.
KEY = [
    ("start", "i8"),
    ("end", "i8"),
    ("word", "i8"),
    ("entry", "i8"),  # its home slot, and in the end what was found, or NONE
    ("tag", "i4"),
    ("long", "i4"),  # scratch: a list of the positions of the long keys
]

_HEAD = np.dtype(
    [("size", "i8"), ("span", "i8"), ("seed", "i8"), ("removed", "i8"), ("removed_bytes", "i8")]
)
_SLOT = np.dtype([("word", "i8"), ("tag", "i4"), ("number", "i4")])  # an entry's index + 1, or 0
_MIN_SLOTS = 64
_SHORT = 8  # bytes
_AHEAD = 16  # entries whose slots are being loaded while one is placed
_MIXER = np.uint64(0x9E37_79B9_7F4A_7C15)


class Vocabulary(NamedTuple):
    """An open-addressing hash table of byte strings, which lie end to end in a heap."""

    head: Array  # only the first `span` slots are in use
    entries: Array  # one more than are in use: its start is the end of the heap
    heap: Array
    slots: Array

    @classmethod
    def empty(cls, entries: int = 0, heap: int = 0) -> "Vocabulary":
        # The seed is random so that no input can be built to collide. No result depends on it.
        slots = np.zeros(_MIN_SLOTS + 2 * entries, _SLOT)
        head = np.array([(0, _MIN_SLOTS, secrets.randbits(63) | 1, 0, 0)], _HEAD)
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
    word = _word_of(vocabulary, data, start, end)
    return _entry_at(vocabulary, _slot_of(vocabulary, word, owner, data, start, end))


@inlined
def announce(
    vocabulary: Vocabulary, owner: int, data: Array, keys: Array, first: int, last: int, long: int
) -> int:
    """Prepare `keys[first:last]` for `find_all`. Returns how many of `keys[:last]` are long."""
    salt, span = _salt(vocabulary, owner), vocabulary.head[0].span
    for i in range(first, last):
        key = keys[np.uint64(i)]
        length = key.end - key.start
        word = np.int64(word_at(data, key.start, length))
        home = _scatter(word, salt, span)
        key.word, key.tag, key.entry = word, _tag(owner, length), home
        prefetch(vocabulary.slots, home)
        keys[np.uint64(long)].long = i
        long += length > _SHORT
    return long


@inlined
def find_all(vocabulary: Vocabulary, data: Array, keys: Array, long: int, rows: Array) -> None:
    """Give each announced key its entry, and start loading its row of `rows`.

    Each pass starts the loads that the next one needs, so that the waits for memory overlap. Long
    keys are listed and dealt with apart, since a branch for them would often be mispredicted.
    If two have the same hash, one is left at NONE: `find_again` is the last word on those.
    """
    for listed in keys[:long]:
        key = keys[np.uint64(listed.long)]
        key.word = _word_of(vocabulary, data, key.start, key.end)
        key.entry = _home(vocabulary, key.word, key.tag)
        prefetch(vocabulary.slots, key.entry)
    for key in keys:
        key.entry = _entry_at(vocabulary, _probe(vocabulary, key.entry, key.word, key.tag))
        prefetch(rows, key.entry)
        # A masked load of a narrow row also waits for the cache line of its unused lanes.
        prefetch(rows[key.entry], max(rows.shape[1], LANES) - 1)
    for listed in keys[:long]:
        prefetch(vocabulary.entries, keys[np.uint64(listed.long)].entry)
    for listed in keys[:long]:
        entry = max(keys[np.uint64(listed.long)].entry, 0)
        prefetch(vocabulary.heap, vocabulary.entries[np.uint64(entry)].start)
    for listed in keys[:long]:
        key = keys[np.uint64(listed.long)]
        if key.entry != NONE and not holds(
            vocabulary, key.entry, key.tag >> 16, data, key.start, key.end
        ):
            key.entry = NONE


@inlined
def find_again(vocabulary: Vocabulary, data: Array, key: Any) -> int:
    """`find`, for a key that `find_all` has seen."""
    position = _slot_of(vocabulary, key.word, key.tag >> 16, data, key.start, key.end)
    return _entry_at(vocabulary, position)


@inlined
def holds(
    vocabulary: Vocabulary, index: int, owner: int, data: Array, start: int, end: int
) -> bool:
    entry = vocabulary.entries[np.uint64(index)]
    alike = entry.owner == owner and entry.length == end - start
    return bool(alike and same_run(vocabulary.heap, entry.start, data, start, end - start))


@inlined
def intern(vocabulary: Vocabulary, owner: int, data: Array, start: int, end: int, stop: int) -> int:
    """The entry of a key. A new one, for which there must be room, stores `data[start:stop]`."""
    head, word = vocabulary.head[0], _word_of(vocabulary, data, start, end)
    slot = vocabulary.slots[np.uint64(_slot_of(vocabulary, word, owner, data, start, end))]
    if slot.number:
        return int(slot.number - 1)
    _write(vocabulary, head.size, owner, end - start, data, start, stop)
    head.size += 1
    slot.word, slot.tag, slot.number = word, _tag(owner, end - start), head.size
    if 3 * head.size > 2 * head.span:
        reindex(vocabulary)
    return int(head.size - 1)


@inlined
def remove(vocabulary: Vocabulary, index: int) -> None:
    """Make a key unknown, and close the gap in its run of slots."""
    head, slots, entry = vocabulary.head[0], vocabulary.slots, vocabulary.entries[index]
    position = _home(vocabulary, *_word_and_tag(vocabulary, entry))
    while slots[position].number != index + 1:
        position = _after(vocabulary, position)
    slots[position].number = 0
    while slots[_after(vocabulary, position)].number:
        position = _after(vocabulary, position)
        follower = slots[position]
        number, follower.number = follower.number, 0
        _place(vocabulary, follower.word, follower.tag, number)
    entry.owner = REMOVED
    head.removed += 1
    head.removed_bytes += vocabulary.entries[index + 1].start - entry.start


@inlined
def move(vocabulary: Vocabulary, source: int, target: int) -> None:
    """Move an entry down over dropped ones. After the last move, set the size and `reindex`."""
    if source != target:
        entry, end = vocabulary.entries[source], vocabulary.entries[source + 1].start
        _write(vocabulary, target, entry.owner, entry.length, vocabulary.heap, entry.start, end)


@kernel
def reindex(vocabulary: Vocabulary) -> None:
    """Keys are placed in order, so the early ones, which tend to be common, are found at once."""
    entries, size = vocabulary.entries, vocabulary.head[0].size
    vocabulary.head[0].span = span = min(_MIN_SLOTS + 3 * size, len(vocabulary.slots))
    for slot in vocabulary.slots[:span]:
        slot.word, slot.tag, slot.number = 0, 0, 0
    for index in range(size):
        word, tag = _word_and_tag(vocabulary, entries[min(index + _AHEAD, size - 1)])
        prefetch(vocabulary.slots, _home(vocabulary, word, tag))
        if entries[index].owner != REMOVED:
            word, tag = _word_and_tag(vocabulary, entries[index])
            _place(vocabulary, word, tag, index + 1)


@inlined
def _slot_of(vocabulary: Vocabulary, word: int, owner: int, data: Array, at: int, end: int) -> int:
    """The position of a key's slot, or of the empty one where it would go."""
    tag = _tag(owner, end - at)
    position = _home(vocabulary, word, tag)
    while True:
        position = _probe(vocabulary, position, word, tag)
        entry = _entry_at(vocabulary, position)
        if end - at <= _SHORT or entry == NONE or holds(vocabulary, entry, owner, data, at, end):
            return position
        position = _after(vocabulary, position)


@inlined
def _probe(vocabulary: Vocabulary, position: int, word: int, tag: int) -> int:
    """The first slot from `position` on that has this word and tag, or is empty."""
    while True:
        slot = vocabulary.slots[np.uint64(position)]
        if (slot.word == word and slot.tag == tag) or not slot.number:
            return position
        position = _after(vocabulary, position)


@inlined
def _place(vocabulary: Vocabulary, word: int, tag: int, number: int) -> None:
    position = _home(vocabulary, word, tag)
    while vocabulary.slots[np.uint64(position)].number:
        position = _after(vocabulary, position)
    slot = vocabulary.slots[np.uint64(position)]
    slot.word, slot.tag, slot.number = word, tag, number


@inlined
def _write(
    vocabulary: Vocabulary, index: int, owner: int, length: int, data: Array, start: int, stop: int
) -> None:
    entry = vocabulary.entries[index]
    entry.owner, entry.length, target = owner, length, entry.start
    for i in range(stop - start):
        vocabulary.heap[np.uint64(target + i)] = data[np.uint64(start + i)]
    vocabulary.entries[index + 1].start = target + stop - start


@inlined
def _entry_at(vocabulary: Vocabulary, position: int) -> int:
    return int(vocabulary.slots[np.uint64(position)].number - 1)


@inlined
def _after(vocabulary: Vocabulary, position: int) -> int:
    return position + 1 if position + 1 < vocabulary.head[0].span else 0


@inlined
def _home(vocabulary: Vocabulary, word: int, tag: int) -> int:
    """The slot at which the search for a key begins."""
    return _scatter(word, _salt(vocabulary, tag >> 16), vocabulary.head[0].span)


@inlined
def _salt(vocabulary: Vocabulary, owner: int) -> int:
    return int(vocabulary.head[0].seed * (2 * owner + 1))


@inlined
def _scatter(word: Any, salt: int, span: int) -> int:
    code = np.uint64(mix(word, salt)) >> np.uint64(32)
    return np.int64(code * np.uint64(span) >> np.uint64(32))  # type: ignore[return-value]


@inlined
def _tag(owner: int, length: int) -> int:
    """What a slot holds of a key besides its word. `tag >> 16` is the owner."""
    return owner << 16 | length & 0xFFFF


@inlined
def _word_of(vocabulary: Vocabulary, data: Array, at: int, end: int) -> int:
    """A short key's bytes, or a long key's hash."""
    word: int = np.int64(word_at(data, at, end - at))  # type: ignore[assignment]
    for more in range(at + _SHORT, end, 8):
        word = mix(word, vocabulary.head[0].seed) ^ np.int64(word_at(data, more, end - more))  # type: ignore[assignment]
    return word


@inlined
def _word_and_tag(vocabulary: Vocabulary, entry: Any) -> tuple[int, int]:
    word = _word_of(vocabulary, vocabulary.heap, entry.start, entry.start + entry.length)
    return word, _tag(entry.owner, entry.length)


@inlined
def mix(first: Any, second: Any) -> int:
    """A 64-bit hash of two words. Snapshots hold such hashes, so it must never change."""
    code = np.uint64(first ^ second) * _MIXER
    code = (code ^ code >> np.uint64(32)) * _MIXER
    return np.int64(code ^ code >> np.uint64(32))  # type: ignore[return-value]
