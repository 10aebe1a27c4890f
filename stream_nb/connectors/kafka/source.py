"""Topics as a source."""

import contextlib
from collections.abc import Sequence

import numpy as np

from stream_nb.connectors.kafka.member import Member
from stream_nb.connectors.kafka.options import EARLIEST, KafkaOptions
from stream_nb.connectors.kafka.outage import StoppedError
from stream_nb.connectors.kafka.payloads import MessageTable, Payloads
from stream_nb.connectors.kafka.topics import Topics
from stream_nb.connectors.source import (
    Origin,
    Pause,
    Positions,
    Source,
    SourceBatch,
    SourceConfig,
    SourceStream,
)
from stream_nb.errors import SettingsError
from stream_nb.native.arrays import Array

_ROWS = 20_000  # a table's output is one transaction, which must be short


class KafkaSource(Source):
    """Each URL names the topics of one cluster, which are read together."""

    def __init__(self, urls: Sequence[str], options: KafkaOptions) -> None:
        self._urls, self._options = urls, options
        self._lag: int | None = None
        self._open = contextlib.ExitStack()  # a member stays in its group until the last commit

    def read(self, config: SourceConfig) -> SourceStream:
        if config.options.format not in (None, "json", "jsonl"):
            raise SettingsError(
                "The messages of a topic are read as JSON or Avro. Leave out --format."
            )
        reader, payloads = (
            Member if self._options.is_member else Topics,
            Payloads(config, self._options),
        )
        for url in self._urls:
            topics = self._open.enter_context(reader(url, config, self._options))
            with contextlib.suppress(StoppedError):
                yield from self._read(topics, payloads, config)

    def close(self) -> None:
        self._open.close()

    @property
    def lag(self) -> int | None:
        return self._lag

    @property
    def start_moves(self) -> bool:
        return self._options.start != EARLIEST

    def _read(self, topics: Topics, payloads: Payloads, config: SourceConfig) -> SourceStream:
        origin, total = Origin(str(topics.address), topics.is_new), topics.lag
        # A start that depends on the moment must be told at once. The earliest need not.
        told: object = None if self.start_moves else (topics.offsets(), None)
        while not config.stop.is_set():
            messages = topics.poll(_ROWS)
            table = payloads.table(messages)
            table.assignment = topics.share
            origin.skipped += len(messages) - table.size
            self._lag = topics.lag
            # Tombstones, markers and --start move the offsets too, and give an empty table.
            if (now := (topics.offsets(), topics.share)) != told and now[0]:
                told = now
                done = 1 - topics.lag / total if config.until_end and total else None
                yield _batch(origin, topics, table, done)
            if topics.finished:
                if config.positions is not None:
                    config.positions.update(topics.positions(topics.offsets()))
                yield Pause.END
                return
            if topics.idle:
                yield Pause.IDLE


def _batch(origin: Origin, topics: Topics, table: MessageTable, done: float | None) -> SourceBatch:
    after, messages = topics.offsets(), table.messages

    def positions(rows: int) -> Positions:
        undone = {(m.topic, m.partition): m.offset for m in reversed(messages[rows:])}
        return topics.positions(after | undone)

    def timestamps() -> Array:
        return np.array([message.timestamp / 1000 for message in messages])

    ids = [f"{message.topic}:{message.partition}:{message.offset}" for message in messages]
    return SourceBatch(
        origin, table, ids, positions, done, timestamps, lambda row: messages[row].value
    )
