"""Draws a random sample of a source's records, in bounded time and memory."""

import contextlib
import time

import numpy as np

from stream_nb.connectors.source import Source, SourceBatch, SourceConfig, SourceEvent, SourceStream
from stream_nb.errors import RecordError
from stream_nb.records.inference import SAMPLE
from stream_nb.records.schema import Record
from stream_nb.records.table import Table

_MAX_READ = 2_000_000  # records
_MAX_SECONDS = 10.0
_LIVE_SECONDS = 2.0  # after which a source that has to wait is not waited for
_MAX_KEPT = 30_000  # records
_MAX_CHARACTERS = 8_000_000  # of those that are kept, judged by the first ones


class Sampler(Source):
    """Passes on the first records of a source, which kinds are inferred from, and samples them all.

    The sample is of more than the beginning, since a sorted file begins with one class.
    """

    def __init__(self, source: Source) -> None:
        self._source, self._random = source, np.random.default_rng(0)
        self._size = self.read_so_far = 0
        # Each record draws a key, and those with the least are kept, in the order of the source.
        self._keys, self._kept = np.zeros(0), list[Record | None]()

    @property
    def records(self) -> list[Record]:
        return [record for record in self._kept if record is not None]

    def read(self, config: SourceConfig) -> SourceStream:
        started = None
        for item in self._source.read(config):
            wanted = self.read_so_far < SAMPLE
            if isinstance(item, SourceBatch) and item.table.size:
                started = started or time.monotonic()
                self._add(item.table)
            if wanted:
                yield item
            seconds = time.monotonic() - started if started else 0.0
            limit = _LIVE_SECONDS if item is SourceEvent.IDLE else _MAX_SECONDS
            if seconds > limit or self.read_so_far >= _MAX_READ or config.stop.is_set():
                break
        yield SourceEvent.END

    def close(self) -> None:
        self._source.close()

    def _add(self, table: Table) -> None:
        if not self._size and (lengths := [len(str(record)) for record in table.records(100)]):
            self._size = min(_MAX_KEPT, _MAX_CHARACTERS * len(lengths) // sum(lengths) + 1)
        keys, old = np.append(self._keys, self._random.random(table.size)), len(self._keys)
        least = np.sort(keys.argsort()[: self._size])
        self._keys = keys[least]
        self._kept = [self._kept[i] if i < old else _record(table, i - old) for i in least.tolist()]
        self.read_so_far += table.size


def _record(table: Table, row: int) -> Record | None:
    with contextlib.suppress(RecordError):
        return table.record(row)
    return None
