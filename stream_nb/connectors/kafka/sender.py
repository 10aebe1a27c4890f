"""A queue of transactions, which a thread commits while the model goes on working."""

import threading
from collections import deque
from collections.abc import Mapping
from typing import Self

from stream_nb.connectors.kafka.batching import Answers, Transaction
from stream_nb.connectors.kafka.client import Assignment
from stream_nb.connectors.kafka.messages import TopicPartition
from stream_nb.connectors.kafka.transactions import TransactionalWriter
from stream_nb.connectors.source import Positions

_QUEUE_BYTES = 8 << 20
_QUEUE_LENGTH = 1000  # transactions


class Sender:
    """`add` buffers messages, `submit` queues them, and `drain` waits for their commit.

    Leaving its `with` block drops what has not been drained, and then sets `stop`.
    """

    def __init__(self, writer: TransactionalWriter, stop: threading.Event) -> None:
        self._writer, self._stop = writer, stop
        self._buffer: list[tuple[Assignment | None, Answers]] = []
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

    def add(self, answers: Answers, assignment: Assignment | None) -> None:
        self._buffer.append((assignment, answers))

    def submit(
        self, offsets: Mapping[TopicPartition, int], files: Positions, assignment: Assignment | None
    ) -> None:
        """Waits for room. Messages for input that was read in an earlier generation are dropped."""
        answers = [each for read_under, each in self._buffer if read_under is assignment]
        self._buffer = []
        transaction = Transaction(answers, offsets, files, assignment)
        load = sum(len(each.rows) for each in answers) / self._writer.batch_size
        load += transaction.size / _QUEUE_BYTES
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
                answers = [part for each in queued for part in each.answers]
                offsets = {key: at for each in queued for key, at in each.offsets.items()}
                files = {key: at for each in queued for key, at in each.files.items()}
                self._writer.commit(Transaction(answers, offsets, files, queued[0].assignment))
        except BaseException as error:  # noqa: BLE001 - raised again by `check`
            with self._changed:
                self._error = error
                self._changed.notify_all()

    def _take(self) -> list[Transaction]:
        """As much as fits a transaction, within one generation. Nothing once it is closed."""
        with self._changed:
            self._committing = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._queue or self._closed)
            if self._closed:
                return []
            taken = [self._queue.popleft()[0]]
            room = self._writer.limit.bytes - taken[0].size
            while (
                self._queue and (following := self._queue[0][0]).assignment is taken[0].assignment
            ):
                if (room := room - following.size) < 0:
                    break
                taken.append(self._queue.popleft()[0])
            self._committing = True
            self._changed.notify_all()
            return taken
