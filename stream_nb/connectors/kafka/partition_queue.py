"""Messages that were fetched and not yet delivered, and their merge by timestamp."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from stream_nb.connectors.kafka.messages import NO_MESSAGES, Messages, TopicPartition
from stream_nb.native.arrays import Array

_OVERHEAD = 300  # bytes that a queued message takes besides its value


@dataclass
class PartitionQueue:
    """The fetched messages of one partition, and how far it has been read."""

    fetched: int  # the next offset to ask the broker for
    end: int  # the end that it was last seen to have; for a bounded read, the one at its start
    bounded: bool  # whether the read stops there
    size: int = 0  # messages
    _fetches: deque[Messages] = field(default_factory=deque)
    _mean_bytes: float = 0.0
    _full: bool = False

    @property
    def position(self) -> int:
        """The offset to resume from."""
        return int(self._fetches[0].offsets[0]) if self.size else self.fetched

    @property
    def is_behind(self) -> bool:
        """Whether the partition is known to hold a message that has not been fetched."""
        return self.fetched < self.end

    def wants_more(self, allowance: int) -> bool:
        """Whether to fetch. A full queue first drains, since a paused client drops its buffer."""
        self._full = bool(self.size) and (self._full or self.size * self._mean_bytes > allowance)
        return not self._full and not (self.bounded and self.fetched >= self.end)

    def receive(self, received: Messages, position: int) -> None:
        """Queue a fetch that ended at `position`, less whatever lies beyond the end."""
        if self.bounded and position > self.end:
            position = max(self.end, self.fetched)
            received = received[received.offsets < position]
        if received:
            held = self.size * self._mean_bytes + _OVERHEAD * len(received)
            held += sum(map(len, filter(None, received.values.tolist())))
            self._fetches.append(received)
            self.size += len(received)
            self._mean_bytes = held / self.size
        self.fetched = position

    def latest_times(self) -> Array:
        """For each message, the latest of its timestamp and those of the messages before it."""
        return np.maximum.accumulate(np.concatenate([each.timestamps for each in self._fetches]))

    def take(self, count: int) -> list[Messages]:
        taken, self.size = [], self.size - count
        while count > 0:
            first = self._fetches.popleft()
            if len(first) > count:
                self._fetches.appendleft(first[count:])
            taken.append(first[:count])
            count -= len(first)
        return taken


def merge(queues: Mapping[TopicPartition, PartitionQueue], limit: int) -> Messages:
    """Take up to `limit` queued messages: always the head with the least (timestamp, partition).

    Up to the partitions' known ends, each choice is made with every head in view. It then
    depends only on the positions, so neither the timing of fetches nor a restart changes the order.
    """
    queued = [queues[key] for key in sorted(queues) if queues[key].size or queues[key].is_behind]
    if not (queued and all(queue.size for queue in queued)):
        return NO_MESSAGES
    # A message waits for those before it, so choosing among heads is sorting by the latest time.
    order = np.concatenate([queue.latest_times() for queue in queued]).argsort(kind="stable")
    ends = np.cumsum([queue.size for queue in queued])
    before_unseen = np.isin(order, ends[[queue.is_behind for queue in queued]] - 1)
    order = order[: min(limit, before_unseen.argmax() + 1) if before_unseen.any() else limit]
    taken = np.sort(order)
    counts = np.diff(taken.searchsorted(ends), prepend=0).tolist()
    parts = [part for queue, n in zip(queued, counts, strict=True) for part in queue.take(n)]
    return Messages.joined(parts)[taken.searchsorted(order)]
