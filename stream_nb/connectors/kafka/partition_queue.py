"""Messages that were fetched and not yet delivered, and their merge by timestamp."""

import heapq
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stream_nb.connectors.kafka.client import Message, TopicPartition

_OVERHEAD = 300  # bytes that a queued message takes besides its value


@dataclass
class PartitionQueue:
    """The fetched messages of one partition, and how far it has been read."""

    fetched: int  # the next offset to ask the broker for
    end: int  # the end that it was last seen to have; for a bounded read, the one at its start
    bounded: bool  # whether the read stops there
    messages: deque[Message] = field(default_factory=deque)
    _mean_bytes: float = 0.0
    _full: bool = False

    @property
    def position(self) -> int:
        """The offset to resume from."""
        return self.messages[0].offset if self.messages else self.fetched

    @property
    def blocks(self) -> bool:
        """Whether the merge must wait for a message that the partition is known to hold."""
        return not self.messages and self.fetched < self.end

    def wants_more(self, allowance: int) -> bool:
        """Whether to fetch. A full queue first drains, since a paused client drops its buffer."""
        self._full = bool(self.messages) and (
            self._full or len(self.messages) * self._mean_bytes > allowance
        )
        return not self._full and not (self.bounded and self.fetched >= self.end)

    def receive(self, received: Sequence[Message], position: int) -> None:
        """Queue a fetch that ended at `position`, less whatever lies beyond the end."""
        if self.bounded and position > self.end:
            position = max(self.end, self.fetched)
            received = [message for message in received if message.offset < position]
        if received:
            held = len(self.messages) * self._mean_bytes + _OVERHEAD * len(received)
            held += sum([len(message.value or b"") for message in received])
            self.messages.extend(received)
            self._mean_bytes = held / len(self.messages)
        self.fetched = position


def merge(queues: Mapping[TopicPartition, PartitionQueue], limit: int) -> list[Message]:
    """Take up to `limit` queued messages: always the head with the least (timestamp, partition).

    Up to the partitions' known ends, each choice is made with every head in view. It then
    depends only on the positions, so neither the timing of fetches nor a restart changes the order.
    """
    if any(queue.blocks for queue in queues.values()):
        return []
    queued = [queues[key] for key in sorted(queues) if queues[key].messages]
    heads = [(p.messages[0].timestamp, rank, p.messages) for rank, p in enumerate(queued)]
    heapq.heapify(heads)
    taken: list[Message] = []
    for _ in range(limit):
        if len(heads) < 2:
            break
        _, rank, messages = heads[0]
        taken.append(messages.popleft())
        if messages:
            heapq.heapreplace(heads, (messages[0].timestamp, rank, messages))
        elif queued[rank].blocks:
            return taken
        else:
            heapq.heappop(heads)
    if len(heads) == 1:
        messages = heads[0][2]
        taken += [messages.popleft() for _ in range(min(len(messages), limit - len(taken)))]
    return taken
