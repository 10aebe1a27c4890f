"""Kafka records that were fetched, held by column so that no Python loop runs over them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from stream_nb.native.arrays import Array

TopicPartition = tuple[str, int]  # a topic, and the number of one of its partitions
Headers = Sequence[tuple[str, bytes | None]]

_TYPES = (object, object, object, np.int64, np.int64, object)


class Message(NamedTuple):
    """One Kafka record."""

    value: bytes  # None for a tombstone, though no table has one of those
    key: bytes | None
    headers: Headers | None
    offset: int
    timestamp: int  # milliseconds since the epoch
    partition: TopicPartition


@dataclass(frozen=True)
class Messages:
    """An array for each part of a `Message`. A slice, a mask or an array of rows selects some."""

    values: Array
    keys: Array
    headers: Array
    offsets: Array
    timestamps: Array
    partitions: Array

    @classmethod
    def of(cls, partition: TopicPartition, size: int, *columns: Iterable[Any]) -> "Messages":
        """So many of one partition, from their values, keys, headers, offsets and timestamps."""
        return cls(*map(np.fromiter, (*columns, repeat(partition)), _TYPES, repeat(size)))

    @classmethod
    def joined(cls, parts: Sequence["Messages"]) -> "Messages":
        columns = zip(*(vars(part).values() for part in (NO_MESSAGES, *parts)), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: slice | Array | list[int]) -> "Messages":
        return Messages(*(column[rows] for column in vars(self).values()))

    def __iter__(self) -> Iterator[Message]:
        return map(Message._make, zip(*map(np.ndarray.tolist, vars(self).values()), strict=True))

    def next_offsets(self) -> dict[TopicPartition, int]:
        """The first offset of each partition among these."""
        return dict(zip(self.partitions[::-1].tolist(), self.offsets[::-1].tolist(), strict=True))


NO_MESSAGES = Messages(*(np.empty(0, each) for each in _TYPES))
