"""Kafka as a source."""

import contextlib
import functools
import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from stream_nb.connectors.kafka.client import UnavailableError
from stream_nb.connectors.kafka.decoding import MessageDecoder, MessageTable
from stream_nb.connectors.kafka.messages import Messages
from stream_nb.connectors.kafka.options import EARLIEST, KafkaOptions
from stream_nb.connectors.kafka.reader import GroupReader, TopicReader
from stream_nb.connectors.kafka.retry import ShutdownError
from stream_nb.connectors.source import (
    Origin,
    Positions,
    Source,
    SourceBatch,
    SourceConfig,
    SourceEvent,
    SourceStream,
)
from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.native.arrays import Array

_STALE_AFTER = 5.0  # seconds without a poll, after which the lag is measured apart


class KafkaSource(Source):
    """Reads URLs one after the other. Each names topics of one cluster, which are merged."""

    def __init__(self, urls: Sequence[str], options: KafkaOptions) -> None:
        self._urls, self._options = urls, options
        self._lag: int | None = None
        self._measure_lag: Callable[[], int] | None = None
        self._stale_at = math.inf
        self._readers = contextlib.ExitStack()  # a member stays in its group until the last commit

    def read(self, config: SourceConfig) -> SourceStream:
        if config.options.format not in (None, "json", "jsonl"):
            raise SettingsError(
                "The messages of a topic are read as JSON, Avro or Protobuf. Leave out --format."
            )
        kind = GroupReader if self._options.is_member else TopicReader
        decoder = MessageDecoder(config, self._options)
        with contextlib.suppress(ShutdownError):
            for url in self._urls:
                reader = self._readers.enter_context(kind(url, config, self._options))
                yield from self._read(reader, decoder, config)

    def close(self) -> None:
        self._readers.close()

    @property
    def lag(self) -> int | None:
        """A stalled run polls no more, while its topics go on growing."""
        if time.monotonic() > self._stale_at:
            self._stale_at = math.inf
            threading.Thread(target=self._refresh_lag, daemon=True).start()
        return self._lag

    @property
    def start_moves(self) -> bool:
        return self._options.start != EARLIEST

    def _refresh_lag(self) -> None:
        if measure := self._measure_lag:
            with contextlib.suppress(UnavailableError, StreamNBError):  # the reader reports these
                self._lag = measure()
        self._stale_at = time.monotonic() + _STALE_AFTER

    def _read(
        self, reader: TopicReader, decoder: MessageDecoder, config: SourceConfig
    ) -> SourceStream:
        origin, total = Origin(str(reader.address), reader.is_new), reader.lag
        # A start that depends on the moment must be stored at once. The earliest need not.
        delivered: object = None if self.start_moves else (reader.offsets(), None)
        while not config.stop.is_set():
            messages = reader.poll(reader.batch_size)
            table = decoder.table(messages)
            table.assignment = reader.assignment
            origin.skipped += len(messages) - table.size
            self._lag, offsets = reader.lag, reader.offsets()
            if not config.until_end:
                self._measure_lag = functools.partial(reader.measure_lag, offsets)
                self._stale_at = time.monotonic() + _STALE_AFTER
            # Tombstones, markers and --start move the offsets too, and give an empty table.
            if (now := (offsets, reader.assignment)) != delivered and offsets:
                delivered = now
                done = 1 - reader.lag / total if config.until_end and total else None
                yield _batch(origin, reader, table, done)
            if reader.finished:
                if config.positions is not None:
                    config.positions.update(reader.positions(reader.offsets()))
                yield SourceEvent.END
                return
            if reader.idle:
                yield SourceEvent.IDLE
                if self._options.confirms_idle:
                    reader.doubt_ends()


def _batch(
    origin: Origin, reader: TopicReader, table: MessageTable, done: float | None
) -> SourceBatch:
    after, messages = reader.offsets(), table.messages

    def positions(rows: int) -> Positions:
        return reader.positions(after | messages[rows:].next_offsets())

    def timestamps() -> Array:
        return messages.timestamps / 1000

    return SourceBatch(
        origin, table, _Ids(messages), positions, done, timestamps, messages.values.__getitem__
    )


@dataclass
class _Ids(Sequence[str]):
    """Each message's `topic:partition:offset`, written only if it is asked for."""

    messages: Messages

    def __len__(self) -> int:
        return len(self.messages)

    def __getitem__(self, rows: Any) -> Any:
        if not isinstance(rows, slice):
            return self[rows : rows + 1 or None][0]
        partitions, offsets = self.messages.partitions[rows], self.messages.offsets[rows]
        places = zip(partitions.tolist(), offsets.tolist(), strict=True)
        return [f"{topic}:{number}:{offset}" for (topic, number), offset in places]
