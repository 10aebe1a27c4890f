"""What a transaction holds, where it can be split, and how large it may be."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.connectors.kafka.client import Assignment, OutgoingMessages
from stream_nb.connectors.kafka.messages import TopicPartition
from stream_nb.connectors.source import Positions, SourceBatch
from stream_nb.native.arrays import Array

Progress = tuple[Mapping[TopicPartition, int], Positions]  # in topics, and in files

_FIRST_LIMIT = 128 << 10  # bytes
_TRUNCATE_TO = 10_000  # bytes that are kept of a dead letter that its topic refuses


class Answers(NamedTuple):
    """The messages for one topic that answer some rows of a batch, in the order of the rows."""

    messages: OutgoingMessages
    size: int  # bytes
    batch: SourceBatch
    rows: Array
    progress: Callable[[int], Progress]  # once so many rows of the batch are answered

    def part(self, kept: slice) -> "Answers":
        topic, keys, values, headers = self.messages
        messages = OutgoingMessages(topic, keys[kept], values[kept], headers and headers[kept])
        return self._replace(messages=messages, size=messages.size, rows=self.rows[kept])


class Transaction(NamedTuple):
    """All answers to the input up to `offsets`, and up to the bookmarks in `files`."""

    answers: Sequence[Answers]
    offsets: Mapping[TopicPartition, int]
    files: Positions
    assignment: Assignment | None = None  # under which a group member read that input

    @property
    def size(self) -> int:
        return sum(each.size for each in self.answers)

    @property
    def messages(self) -> list[OutgoingMessages]:
        return [each.messages for each in self.answers]

    def split(self, limit: int) -> "tuple[Transaction, Transaction | None]":
        """A first part of at most about `limit` bytes, all from one batch, and any rest."""
        if self.size <= limit:
            return self, None
        first = self.answers[0]
        same_batch = [each for each in self.answers if each.batch is first.batch]
        rows = np.sort(np.concatenate([each.rows for each in same_batch]))
        fitting = len(rows) * limit // max(sum(each.size for each in same_batch), limit)
        end = int(rows[max(fitting - 1, 0)]) + 1
        head, rest = [], []
        for each in self.answers:
            count = int(each.rows.searchsorted(end)) if each.batch is first.batch else 0
            head += [each.part(slice(count))] if count else []
            rest += [each.part(slice(count, None))] if count < len(each.rows) else []
        if not rest:
            return self, None
        return Transaction(head, *first.progress(end), self.assignment), self._replace(answers=rest)

    def with_dead_letters_truncated(self) -> "Transaction":
        return self._replace(
            answers=[each._replace(messages=_truncated(each.messages)) for each in self.answers]
        )


class SizeLimit:
    """The bytes in one transaction. It starts small, and follows the time that they take."""

    def __init__(self) -> None:
        self.bytes, self._most = _FIRST_LIMIT, sys.maxsize

    def committed(self, size: int, share_of_timeout: float, throttled: bool) -> None:
        if share_of_timeout > 1 / 4:
            self.bytes = max(self.bytes // 8, min(self.bytes, size) // 2, 1)
        elif share_of_timeout < 1 / 16 and not throttled:
            self.bytes = min(max(self.bytes, 2 * size), self._most)
        if throttled:  # a quota lets a burst through, and delays what follows it
            self.bytes = min(self.bytes, _FIRST_LIMIT)

    def refused(self, size: int) -> None:
        """A topic found a batch too large. No batch is larger than its transaction."""
        self.bytes = self._most = max(min(self.bytes, size) // 2, 1)

    def timed_out(self) -> None:
        self.bytes = max(min(self.bytes // 4, _FIRST_LIMIT), 1)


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
