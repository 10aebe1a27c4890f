"""Messages that were fetched and not yet handed out, and the order in which they leave."""

import heapq
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stream_nb.connectors.kafka.client import Message, TopicPartition

_OVERHEAD = 300  # bytes that a queued message takes besides its value


@dataclass
class Partition:
    """How far one partition has been read."""

    fetched: int  # the next offset to ask the broker for
    due: int  # the end that it was last seen to have; for a bounded read, the one at its start
    bounded: bool  # whether the read stops there
    queue: deque[Message] = field(default_factory=deque)
    _size: float = 0.0  # of a queued message, on average
    _full: bool = False

    @property
    def position(self) -> int:
        """The offset to resume from."""
        return self.queue[0].offset if self.queue else self.fetched

    @property
    def blocks(self) -> bool:
        """Whether the merge must wait for its next message. None waits for what is yet to come."""
        return not self.queue and self.fetched < self.due

    def wants_more(self, allowance: int) -> bool:
        """Once full it waits until it is empty, since a client drops what it has when paused."""
        self._full = bool(self.queue) and (self._full or len(self.queue) * self._size > allowance)
        return not self._full and not (self.bounded and self.fetched >= self.due)

    def receive(self, messages: Sequence[Message], position: int) -> None:
        """Queue a fetch that ended at `position`, less whatever lies beyond the end."""
        if self.bounded and position > self.due:
            position = max(self.due, self.fetched)
            messages = [message for message in messages if message.offset < position]
        if messages:
            held = len(self.queue) * self._size + _OVERHEAD * len(messages)
            held += sum([len(message.value or b"") for message in messages])
            self.queue.extend(messages)
            self._size = held / len(self.queue)
        self.fetched = position


def merge(partitions: Mapping[TopicPartition, Partition], limit: int) -> list[Message]:
    """Take up to `limit` queued messages: always the head with the least (timestamp, partition).

    Up to the partitions' known ends, each choice is made with every head in view. It then
    depends only on the positions, so neither the timing of fetches nor a restart changes the order.
    """
    if any(partition.blocks for partition in partitions.values()):
        return []
    queued = [partitions[part] for part in sorted(partitions) if partitions[part].queue]
    heads = [(p.queue[0].timestamp, rank, p.queue) for rank, p in enumerate(queued)]
    heapq.heapify(heads)
    taken: list[Message] = []
    for _ in range(limit):
        if len(heads) < 2:
            break
        _, rank, queue = heads[0]
        taken.append(queue.popleft())
        if queue:
            heapq.heapreplace(heads, (queue[0].timestamp, rank, queue))
        elif queued[rank].blocks:
            return taken
        else:
            heapq.heappop(heads)
    if len(heads) == 1:
        queue = heads[0][2]
        taken += [queue.popleft() for _ in range(min(len(queue), limit - len(taken)))]
    return taken
