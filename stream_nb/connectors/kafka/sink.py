"""Kafka as a sink: messages for topics, and the input's offsets for a consumer group."""

import contextlib
import logging
import time
from collections.abc import Iterator, Sequence

from stream_nb.connectors.files.bookmarks import files_in
from stream_nb.connectors.kafka.address import Address, is_kafka
from stream_nb.connectors.kafka.bookmark import offsets_in
from stream_nb.connectors.kafka.client import Headers, TopicPartition
from stream_nb.connectors.kafka.lag import LagReport
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.kafka.payloads import MessageTable
from stream_nb.connectors.kafka.sender import Sender, assignment_of
from stream_nb.connectors.kafka.transactions import Transactions
from stream_nb.connectors.sink import Reached, Refusals, Sink, Targets
from stream_nb.connectors.source import Origin, Positions, SourceBatch, SourceConfig
from stream_nb.errors import RecordError, SettingsError
from stream_nb.native.arrays import Array

log = logging.getLogger(__name__)

_REPORT_EVERY = 1.0  # seconds


class KafkaSink(Sink):
    """Commits messages in transactions, together with the offsets of the input that they answer."""

    @staticmethod
    def of(targets: Targets, sources: Sequence[str], options: KafkaOptions) -> Sink | None:
        """The sink that a run needs for Kafka, if it needs one."""
        inputs = [Address.parse(name) for name in sources if is_kafka(name)]
        if any(targets) or options.is_member:
            return KafkaSink(targets, inputs, options)
        return OffsetSink(inputs, options) if inputs and options.group else None

    def __init__(self, targets: Targets, inputs: Sequence[Address], options: KafkaOptions) -> None:
        self._predictions, self._rejected = (t and Address.parse(t).topics[0] for t in targets)
        self._outputs = _outputs(targets, inputs)
        self._inputs, self._options, self._sender = inputs, options, Sender()
        self._posted, self._offsets = Reached(), dict[TopicPartition, int]()

    @contextlib.contextmanager
    def open(self, config: SourceConfig) -> Iterator[Positions]:
        transactions = Transactions(self._outputs, self._inputs, config, self._options)
        with self._sender.running(transactions, config.stop):
            yield transactions.answered_files
        if self._sender.held_back:
            log.info(
                "An earlier run had sent %s of these messages under the group %s, so they were "
                "not sent again.",
                *(f"{self._sender.held_back:,}", self._options.group),
            )

    def write(self, batch: SourceBatch, rows: Array, lines: bytes, header: bytes) -> None:
        if self._predictions:
            self._sender.add(self._predictions, batch, rows.tolist(), lines.split(b"\n")[:-1])

    def reject(self, batch: SourceBatch, refusals: Refusals) -> None:
        if self._rejected:
            rows = [row for row, _ in refusals]
            headers = [_headers(batch, row, error) for row, error in refusals]
            self._sender.add(self._rejected, batch, rows, list(map(batch.original, rows)), headers)

    def needs_snapshot(self, next_origin: Origin | None) -> bool:
        """A group remembers the predictions for only the last few files."""
        return next_origin is not None and bool(self._outputs.topics)

    def advance(self, reached: Reached) -> None:
        self._sender.check()
        labels, positions = (
            reached.label_positions(),
            reached.positions() if self._options.group else {},
        )
        offsets = _offsets(self._inputs, labels, positions)
        moved = reached.batch is not None and reached is not self._posted
        if moved or offsets != self._offsets or self._sender.has_gathered:
            self._posted, self._offsets = reached, offsets
            files = files_in(labels) | files_in({} if _is_relearned(reached) else positions)
            self._sender.post(offsets, files, assignment_of(reached.batch))

    def flush(self, reached: Reached) -> None:
        self.advance(reached)
        self._sender.drain()


class OffsetSink(Sink):
    """For a learner that writes no topic: its offsets only serve lag monitors."""

    def __init__(self, inputs: Sequence[Address], options: KafkaOptions) -> None:
        servers = inputs[0].servers
        topics = tuple(t for each in inputs if each.servers == servers for t in each.topics)
        self._address, self._options = Address(servers, topics), options
        self._offsets, self._due = dict[TopicPartition, int](), 0.0

    @contextlib.contextmanager
    def open(self, config: SourceConfig) -> Iterator[Positions]:
        group, properties = self._options.group or "", self._options.properties
        with LagReport(self._address, group, properties) as self._report:
            yield {}

    def write(self, batch: SourceBatch, rows: Array, lines: bytes, header: bytes) -> None:
        return

    def reject(self, batch: SourceBatch, refusals: Refusals) -> None:
        return

    def advance(self, reached: Reached) -> None:
        if time.monotonic() >= self._due:
            self.flush(reached)

    def flush(self, reached: Reached) -> None:
        offsets = _offsets([self._address], reached.label_positions(), reached.positions())
        if offsets != self._offsets:
            self._offsets, self._due = offsets, time.monotonic() + _REPORT_EVERY
            self._report.tell(offsets)


def _outputs(targets: Targets, inputs: Sequence[Address]) -> Address:
    outputs = [Address.parse(name) for name in targets if name]
    if any(len(each.topics) > 1 or each.servers != outputs[0].servers for each in outputs):
        raise SettingsError("--output and --rejected each take one topic, at the same brokers.")
    written = tuple(address.topics[0] for address in outputs)
    for topic in written:
        if written.count(topic) > 1 or any(topic in address.topics for address in inputs):
            raise SettingsError(f"The topic {topic} is named twice. Give each output its own.")
    return Address((outputs or inputs)[0].servers, written)


def _offsets(
    inputs: Sequence[Address], labels: Positions, events: Positions
) -> dict[TopicPartition, int]:
    topics = {topic for address in inputs for topic in address.topics}
    found = offsets_in(labels) | offsets_in(events)
    return {partition: offset for partition, offset in found.items() if partition[0] in topics}


def _is_relearned(reached: Reached) -> bool:
    """Whether it lies in a part of a file that was answered before, and so marks no progress."""
    if reached.batch is None or not (answered := reached.batch.origin.answered):
        return False
    return bool(reached.batch.ids[reached.rows - 1] <= answered)


def _headers(batch: SourceBatch, row: int, error: RecordError) -> Headers:
    """A dead letter keeps its own, which may name its schema."""
    ours = {"source": batch.origin.name, "position": batch.ids[row], "cause": error}
    own = batch.table.messages[row].headers if isinstance(batch.table, MessageTable) else None
    added = [(f"stream-nb.{name}", str(v).encode(errors="replace")) for name, v in ours.items()]
    return [*(own or ()), *added]
