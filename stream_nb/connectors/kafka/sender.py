"""A queue of transactions, which a thread commits while the model goes on working."""

import logging
import threading
from collections import deque
from collections.abc import Mapping
from typing import Self

from stream_nb.connectors.kafka.client import (
    Assignment,
    OutgoingMessages,
    TooLargeError,
    TopicPartition,
)
from stream_nb.connectors.kafka.transactions import Transaction, TransactionalWriter
from stream_nb.connectors.source import Positions
from stream_nb.errors import StreamNBError

log = logging.getLogger(__name__)

_QUEUE_BYTES = 8 << 20
_QUEUE_LENGTH = 1000  # transactions
_TRUNCATE_TO = 10_000  # bytes that are kept of a dead letter that its topic refuses


class Sender:
    """`add` buffers messages, `submit` queues them, and `drain` waits for their commit.

    Leaving its `with` block drops what has not been drained, and then sets `stop`.
    """

    def __init__(self, writer: TransactionalWriter, stop: threading.Event) -> None:
        self._writer, self._stop = writer, stop
        self._buffer: list[tuple[Assignment | None, OutgoingMessages]] = []
        self._queue: deque[tuple[Transaction, float]] = deque()  # each with its load; 1 is full
        self._committing = self._closed = False
        self._error: BaseException | None = None
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="kafka-sender", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            self._closed = True
            if self._committing or self._queue or self._buffer:
                self._stop.set()
            self._changed.notify_all()
        self._thread.join()

    @property
    def has_buffered(self) -> bool:
        return bool(self._buffer)

    def add(self, messages: OutgoingMessages, assignment: Assignment | None) -> None:
        self._buffer.append((assignment, messages))

    def submit(
        self, offsets: Mapping[TopicPartition, int], files: Positions, assignment: Assignment | None
    ) -> None:
        """Waits for room. Messages for input that was read in an earlier generation are dropped."""
        messages = [each for read_under, each in self._buffer if read_under is assignment]
        self._buffer = []
        load = sum(len(each.values) for each in messages) / self._writer.batch_size
        load += sum(sum(map(len, each.values)) for each in messages) / _QUEUE_BYTES
        transaction = Transaction(messages, offsets, files, assignment)
        with self._changed:
            self._changed.wait_for(lambda: self._error or sum(n for _, n in self._queue) < 1)
            self.check()
            self._queue.append((transaction, max(load, 1 / _QUEUE_LENGTH)))
            self._changed.notify_all()

    def drain(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._error or not (self._queue or self._committing))
        self.check()

    def check(self) -> None:
        """Raise the error that has ended the thread, if there is one."""
        if self._error:
            raise self._error

    def _work(self) -> None:
        try:
            while queued := self._take():
                messages = [batch for each in queued for batch in each.messages]
                offsets = {key: at for each in queued for key, at in each.offsets.items()}
                files = {key: at for each in queued for key, at in each.files.items()}
                self._commit(Transaction(messages, offsets, files, queued[0].assignment))
        except BaseException as error:  # noqa: BLE001 - raised again by `check`
            with self._changed:
                self._error = error
                self._changed.notify_all()

    def _take(self) -> list[Transaction]:
        """All that is queued within one generation of the group. Nothing once it is closed."""
        with self._changed:
            self._committing = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._queue or self._closed)
            if self._closed:
                return []
            taken, assignment = [], self._queue[0][0].assignment
            while self._queue and self._queue[0][0].assignment is assignment:
                taken.append(self._queue.popleft()[0])
            self._committing = True
            self._changed.notify_all()
            return taken

    def _commit(self, transaction: Transaction) -> None:
        try:
            self._writer.commit(transaction)
        except TooLargeError:
            if (shorter := list(map(_truncated, transaction.messages))) == transaction.messages:
                topics = " or ".join({each.topic for each in shorter})
                raise StreamNBError(
                    f"A message is larger than {topics} takes. Raise the topic's "
                    "max.message.bytes, or write less with --top or without --keep. Below 256 KB, "
                    "lower batch.size too. Then run the command again."
                ) from None
            log.warning("A refused message is too large for its topic. Only its start is kept.")
            self._commit(transaction._replace(messages=shorter))


def _truncated(messages: OutgoingMessages) -> OutgoingMessages:
    """Only dead letters are shortened. They alone have headers, which name the whole message."""
    if not messages.headers:
        return messages
    headers = [
        [*each, ("stream-nb.cut-from", b"%d" % len(value))] if len(value) > _TRUNCATE_TO else each
        for value, each in zip(messages.values, messages.headers, strict=True)
    ]
    values = [value[:_TRUNCATE_TO] for value in messages.values]
    return messages._replace(values=values, headers=headers)
