"""The merge of partitions by timestamp."""

import heapq
from typing import NamedTuple

from hypothesis import given
from hypothesis import strategies as st

from stream_nb.connectors.kafka.partition_queue import PartitionQueue, merge


class Message(NamedTuple):
    timestamp: int
    partition: int
    offset: int
    value: bytes = b""


@given(st.lists(st.lists(st.integers(0, 5), max_size=8), min_size=1, max_size=4), st.data())
def test_the_order_depends_on_neither_fetches_nor_batches_nor_restarts(timestamps, data):
    logs = [[Message(t, n, i) for i, t in enumerate(ts)] for n, ts in enumerate(timestamps)]
    partitions = {n: PartitionQueue(0, len(log), True) for n, log in enumerate(logs)}
    taken = []
    while any(p.position < p.end for p in partitions.values()):
        if wanted := [n for n, p in partitions.items() if p.wants_more(700)]:
            n = data.draw(st.sampled_from(wanted))
            start = partitions[n].fetched
            stop = start + data.draw(st.integers(1, 5))
            partitions[n].receive(logs[n][start:stop], stop)
        batch = merge(partitions, data.draw(st.integers(1, 6)))
        taken += batch
        if batch and data.draw(st.booleans()):
            partitions = {n: PartitionQueue(p.position, p.end, True) for n, p in partitions.items()}
    assert taken == list(heapq.merge(*logs))
