"""Kafka as a sink: messages for topics, and the input's offsets for a consumer group."""

import contextlib
import logging
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import compress, repeat

import numpy as np

from stream_nb.connectors.files.bookmarks import files_in
from stream_nb.connectors.kafka.address import Address, is_kafka
from stream_nb.connectors.kafka.batching import Answers, Progress
from stream_nb.connectors.kafka.bookmark import offsets_in
from stream_nb.connectors.kafka.client import (
    Assignment,
    Committed,
    OutgoingMessages,
    StaleGenerationError,
    UnavailableError,
    partitions_of,
)
from stream_nb.connectors.kafka.clients import connect
from stream_nb.connectors.kafka.commit_metadata import (
    CommitMetadata,
    check_model,
    check_no_consumers,
)
from stream_nb.connectors.kafka.decoding import MessageTable
from stream_nb.connectors.kafka.messages import Headers, TopicPartition
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.kafka.retry import Retry, ShutdownError
from stream_nb.connectors.kafka.sender import Sender
from stream_nb.connectors.kafka.transactions import TransactionalWriter
from stream_nb.connectors.sink import InputPosition, Refusals, Sink, Targets
from stream_nb.connectors.source import Origin, Positions, SourceBatch, SourceConfig
from stream_nb.errors import RecordError, SettingsError, StreamNBError
from stream_nb.native.arrays import Array

log = logging.getLogger(__name__)

_COMMIT_EVERY = 1.0  # seconds, for offsets that only serve lag monitors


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
        self._outputs, self._inputs, self._options = _outputs(targets, inputs), inputs, options
        self._submitted, self._offsets = InputPosition(), dict[TopicPartition, int]()
        self._held_back = 0  # messages that an earlier run had sent

    @contextlib.contextmanager
    def open(self, config: SourceConfig) -> Iterator[Positions]:
        self._writer = TransactionalWriter(self._outputs, self._inputs, config, self._options)
        with contextlib.closing(self._writer):
            self._writer.open()
            with Sender(self._writer, config.stop) as self._sender:
                yield dict(self._writer.files)
        if self._held_back:
            log.info(
                "An earlier run had sent %s of these messages, so they were not sent again. The "
                "group is %s.",
                *(f"{self._held_back:,}", self._options.group),
            )

    def write(self, batch: SourceBatch, rows: Array, lines: bytes, header: bytes) -> None:
        if self._predictions:
            self._add(self._predictions, batch, rows, lines.split(b"\n")[:-1])

    def reject(self, batch: SourceBatch, refusals: Refusals) -> None:
        if self._rejected:
            rows = [row for row, _ in refusals]
            originals = list(map(batch.original, rows))
            headers = [_dead_letter_headers(batch, row, error) for row, error in refusals]
            self._add(self._rejected, batch, np.array(rows, int), originals, headers)

    def needs_snapshot(self, next_origin: Origin | None) -> bool:
        """A group remembers the predictions for only the last few files."""
        return next_origin is not None and bool(self._outputs.topics)

    def advance(self, reached: InputPosition) -> None:
        self._sender.check()
        offsets, files = self._progress(reached)
        moved = reached.batch is not None and reached is not self._submitted
        if moved or offsets != self._offsets or self._sender.has_buffered:
            self._submitted, self._offsets = reached, dict(offsets)
            self._sender.submit(offsets, files, _assignment_of(reached.batch))

    def flush(self, reached: InputPosition) -> None:
        self.advance(reached)
        self._sender.drain()

    def _progress(self, reached: InputPosition) -> Progress:
        if not self._options.group:
            return {}, {}
        labels, events = reached.label_positions(), reached.positions()
        files = files_in(labels if _is_relearned(reached) else labels | events)
        return _offsets(self._inputs, labels | events), files

    def _add(
        self,
        topic: str,
        batch: SourceBatch,
        rows: Array,
        values: Sequence[bytes],
        headers: Sequence[Headers] | None = None,
    ) -> None:
        """A message for each of these rows, under its key, unless an earlier run has sent it."""
        keys: Sequence[bytes | None] = [None] * len(rows)
        new: list[bool] = []
        if isinstance(table := batch.table, MessageTable):
            keys = table.messages.keys[rows].tolist()
            if sent := self._writer.sent_before[topic]:
                ends = map(sent.get, table.messages.partitions[rows].tolist(), repeat(0))
                new = (table.messages.offsets[rows] >= np.fromiter(ends, int)).tolist()
        elif batch.origin.answered and topic in self._writer.has_files:
            new = [batch.ids[row] > batch.origin.answered for row in rows.tolist()]
        if not all(new):
            keys, values = list(compress(keys, new)), list(compress(values, new))
            headers = headers and list(compress(headers, new))
            rows = rows[new]
            self._held_back += len(new) - len(keys)
        if keys:
            outgoing = OutgoingMessages(topic, keys, values, headers)
            answers = Answers(
                outgoing,
                outgoing.size,
                batch,
                rows,
                lambda n: self._progress(InputPosition(batch, n)),
            )
            self._sender.add(answers, _assignment_of(batch))


class OffsetSink(Sink):
    """Commits the offsets of a learner that writes no topic. They only serve lag monitors.

    It is refused a group that others resume from. Once it has started, it commits in a thread of
    its own, and no failure stops the run.
    """

    def __init__(self, inputs: Sequence[Address], options: KafkaOptions) -> None:
        servers = inputs[0].servers
        topics = tuple(t for each in inputs if each.servers == servers for t in each.topics)
        self._address, self._options = Address(servers, topics), options
        self._group = options.group or ""
        self._offsets, self._due = dict[TopicPartition, int](), 0.0
        self._pending: Future[None] | None = None
        self._warned = False

    @contextlib.contextmanager
    def open(self, config: SourceConfig) -> Iterator[Positions]:
        self._client, self._config = connect(self._address, self._options.properties), config
        probe = partial(self._client.describe, self._address.topics[0])
        self._retry = Retry.for_brokers(self._address.brokers, config, probe)
        try:
            self._check_at_start()
            with ThreadPoolExecutor(1) as self._executor:
                yield {}
        finally:
            self._retry.close(self._client.close)

    def write(self, batch: SourceBatch, rows: Array, lines: bytes, header: bytes) -> None:
        return

    def reject(self, batch: SourceBatch, refusals: Refusals) -> None:
        return

    def advance(self, reached: InputPosition) -> None:
        if time.monotonic() >= self._due:
            self.flush(reached)

    def flush(self, reached: InputPosition) -> None:
        offsets = _offsets([self._address], reached.label_positions() | reached.positions())
        if offsets and offsets != self._offsets:
            self._offsets, self._due = offsets, time.monotonic() + _COMMIT_EVERY
            if self._pending:
                self._pending.cancel()
            self._pending = self._executor.submit(self._commit, offsets)

    def _check_at_start(self) -> None:
        """Where the group cannot be seen now, each commit still checks it."""
        try:
            topics = self._address.topics
            if partitions := self._retry.call(partial(partitions_of, self._client, topics)):
                self._retry.call(partial(self._check, partitions))
        except SettingsError:
            raise
        except (UnavailableError, StreamNBError):
            return

    def _check(self, partitions: Collection[TopicPartition]) -> None:
        found = self._client.committed_now(self._group, partitions)
        check_no_consumers(self._client, self._group, found.values())
        if not self._options.take_over:
            check_model({self._group: found}, self._address.topics, self._config)

    def _commit(self, offsets: Mapping[TopicPartition, int]) -> None:
        group, metadata = self._group, CommitMetadata("learn").encode()
        committed = {partition: Committed(at, metadata) for partition, at in offsets.items()}
        for _ in range(3):  # a cluster's first group has no coordinator for a moment
            try:
                with contextlib.suppress(ShutdownError):
                    self._retry.call(partial(self._check, offsets))
                    self._retry.call(partial(self._client.commit, group, committed))
            except (StaleGenerationError, StreamNBError) as error:
                if not self._warned:
                    log.warning("Lag monitors will not see the group %s: %s", group, error)
                self._warned = True
            except UnavailableError:
                if not self._config.stop.wait(0.3):
                    continue
            return


def _outputs(targets: Targets, inputs: Sequence[Address]) -> Address:
    outputs = [Address.parse(name) for name in targets if name]
    if any(len(each.topics) > 1 or each.servers != outputs[0].servers for each in outputs):
        raise SettingsError("--output and --rejected each take one topic, at the same brokers.")
    written = tuple(address.topics[0] for address in outputs)
    for topic in written:
        if written.count(topic) > 1 or any(topic in address.topics for address in inputs):
            raise SettingsError(f"The topic {topic} is named twice. Give each output its own.")
    return Address((outputs or inputs)[0].servers, written)


def _offsets(inputs: Sequence[Address], positions: Positions) -> dict[TopicPartition, int]:
    topics = {topic for address in inputs for topic in address.topics}
    return {key: offset for key, offset in offsets_in(positions).items() if key[0] in topics}


def _assignment_of(batch: SourceBatch | None) -> Assignment | None:
    return batch.table.assignment if batch and isinstance(batch.table, MessageTable) else None


def _is_relearned(reached: InputPosition) -> bool:
    """Whether it lies in a part of a file that was answered before, and so marks no progress."""
    if reached.batch is None or not (answered := reached.batch.origin.answered):
        return False
    return bool(reached.batch.ids[reached.rows - 1] <= answered)


def _dead_letter_headers(batch: SourceBatch, row: int, error: RecordError) -> Headers:
    """The message's own, which may name its schema, and then its place and its cause."""
    ours = {"source": batch.origin.name, "position": batch.ids[row], "cause": error}
    own = batch.table.messages.headers[row] if isinstance(batch.table, MessageTable) else None
    added = [(f"stream-nb.{name}", str(v).encode(errors="replace")) for name, v in ours.items()]
    return [*(own or ()), *added]
