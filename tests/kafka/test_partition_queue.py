"""The merge of partitions by timestamp."""

import heapq

from hypothesis import given
from hypothesis import strategies as st

from stream_nb.connectors.kafka.messages import Messages
from stream_nb.connectors.kafka.partition_queue import PartitionQueue, merge


def log_of(partition, times):
    nothing = [None] * len(times)
    return Messages.of(partition, len(times), *[nothing] * 3, range(len(times)), times)


@given(st.lists(st.lists(st.integers(0, 5), max_size=8), min_size=1, max_size=4), st.data())
def test_the_order_depends_on_neither_fetches_nor_batches_nor_restarts(timestamps, data):
    logs = [log_of(n, times) for n, times in enumerate(timestamps)]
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
    assert taken == list(heapq.merge(*logs, key=lambda m: (m.timestamp, m.partition)))
