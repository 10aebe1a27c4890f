"""Topics as a source of tables."""

from collections.abc import Sequence

from stream_nb.connectors.kafka.client import Message
from stream_nb.connectors.kafka.member import Member
from stream_nb.connectors.kafka.options import EARLIEST
from stream_nb.connectors.kafka.outage import StoppedError
from stream_nb.connectors.kafka.payloads import MessageTable, Payloads
from stream_nb.connectors.kafka.topics import Topics
from stream_nb.connectors.source import (
    Origin,
    Pause,
    Positions,
    SourceBatch,
    SourceConfig,
    SourceStream,
)
from stream_nb.errors import SettingsError

_ROWS = 20_000  # a table's output is one transaction, which must be short


def read_topic(url: str, reading: SourceConfig) -> SourceStream:
    if reading.options.format not in (None, "json", "jsonl"):
        raise SettingsError("The messages of a topic are read as JSON or Avro. Leave out --format.")
    payloads, group = Payloads(reading), reading.kafka.member_of
    with Member(url, reading, group) if group else Topics(url, reading) as topics:
        origin, total = Origin(str(topics.address), topics.is_new), topics.lag
        # A start that depends on the moment must be told at once. The earliest need not.
        told: object = (topics.offsets(), None) if reading.kafka.start == EARLIEST else None
        while not reading.stop.is_set():
            messages = topics.poll(_ROWS)
            try:
                table = payloads.table(messages)
            except StoppedError:
                return
            origin.skipped += len(messages) - table.size
            reading.lags[origin.name] = topics.lag
            # Tombstones, markers and --start move the offsets too, and give an empty table.
            if (now := (topics.offsets(), topics.share)) != told and now[0]:
                told = now
                done = 1 - topics.lag / total if reading.until_end and total else None
                yield _delivery(origin, topics, table, done)
            if topics.finished:
                if reading.positions is not None:
                    reading.positions |= topics.positions(topics.offsets())
                yield Pause.END
                return
            if topics.idle:
                yield Pause.IDLE


def _delivery(
    origin: Origin, topics: Topics, table: MessageTable, done: float | None
) -> SourceBatch:
    after, messages = topics.offsets(), table.messages

    def positions(rows: int) -> Positions:
        undone = {(m.topic, m.partition): m.offset for m in reversed(messages[rows:])}
        return topics.positions(after | undone)

    return SourceBatch(origin, table, _ids(messages), positions, done, messages, topics.share)


def _ids(messages: Sequence[Message]) -> list[str]:
    return [f"{message.topic}:{message.partition}:{message.offset}" for message in messages]
