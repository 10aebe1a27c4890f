"""Commits messages in transactions, in a thread of its own, while the model goes on working."""

import logging
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import compress
from typing import NamedTuple

from stream_nb.connectors.kafka.client import (
    Assignment,
    Headers,
    OutgoingMessages,
    TooLargeError,
    TopicPartition,
)
from stream_nb.connectors.kafka.payloads import MessageTable
from stream_nb.connectors.kafka.transactions import Transactions
from stream_nb.connectors.source import Positions, SourceBatch
from stream_nb.errors import StreamNBError

log = logging.getLogger(__name__)

_MESSAGES = 20_000  # and so many bytes, are as much as waits while a transaction is under way
_BYTES = 8 << 20
_CUT_TO = 10_000  # bytes that are kept of a dead letter that its topic refuses


class _Post(NamedTuple):
    """All that answers the input up to `offsets` and the bookmarks in `files`."""

    letters: list[OutgoingMessages]
    offsets: Mapping[TopicPartition, int]
    files: Positions
    share: Assignment | None
    load: float = 0.0  # as a share of what may wait


class Sender:
    """`add` gathers messages, `post` hands them over, and `drain` waits for their commit."""

    def __init__(self) -> None:
        self.is_running = False
        self.held_back = 0  # messages that an earlier run had sent
        self._sent_before: Mapping[TopicPartition, int] = {}
        self._gathered: list[tuple[Assignment | None, OutgoingMessages]] = []
        self._posts: deque[_Post] = deque()
        self._busy = False
        self._error: BaseException | None = None
        self._changed = threading.Condition()

    @property
    def has_gathered(self) -> bool:
        return bool(self._gathered)

    @contextmanager
    def running(self, transactions: Transactions, stop: threading.Event) -> Iterator[None]:
        """On leaving, what has not been drained is dropped."""
        with closing(transactions):
            transactions.open()
            self._sent_before, self.is_running = transactions.sent_before, True
            thread = threading.Thread(target=self._work, args=[transactions], daemon=True)
            thread.start()
            try:
                yield
            finally:
                with self._changed:
                    self.is_running = False
                    if self._busy or self._posts or self._gathered:
                        self._error = self._error or StreamNBError("Some output was not sent.")
                        stop.set()
                    self._changed.notify_all()
                thread.join()

    def add(
        self,
        topic: str,
        batch: SourceBatch,
        rows: Sequence[int],
        values: Sequence[bytes],
        headers: Sequence[Headers] | None = None,
    ) -> None:
        """An answer to each of these rows, under its key, unless an earlier run has sent it."""
        keys: Sequence[bytes | None] = [None] * len(rows)
        new: list[bool] = []
        if isinstance(table := batch.table, MessageTable):
            messages = list(map(table.messages.__getitem__, rows))
            keys = [message.key for message in messages]
            if sent := self._sent_before:
                new = [m.offset >= sent.get((m.topic, m.partition), 0) for m in messages]
        elif answered := batch.origin.answered:
            new = [batch.ids[row] > answered for row in rows]
        if not all(new):
            keys, values = list(compress(keys, new)), list(compress(values, new))
            headers = headers and list(compress(headers, new))
            self.held_back += len(new) - len(keys)
        if keys:
            self._gathered.append(
                (assignment_of(batch), OutgoingMessages(topic, keys, values, headers))
            )

    def post(
        self, offsets: Mapping[TopicPartition, int], files: Positions, share: Assignment | None
    ) -> None:
        letters = [each for read_under, each in self._gathered if read_under is share]
        self._gathered = []
        load = sum(len(v) / _MESSAGES + sum(map(len, v)) / _BYTES for _, _, v, _ in letters)
        with self._changed:
            self._changed.wait_for(lambda: self._error or sum(p.load for p in self._posts) < 1)
            self.check()
            self._posts.append(_Post(letters, offsets, files, share, max(load, 0.001)))
            self._changed.notify_all()

    def drain(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._error or not (self._posts or self._busy))
        self.check()

    def check(self) -> None:
        """Raises what has stopped the sink for good, if anything has."""
        if self._error:
            raise self._error

    def _work(self, transactions: Transactions) -> None:
        try:
            while posts := self._take():
                letters = [each for post in posts for each in post.letters]
                offsets = {part: at for post in posts for part, at in post.offsets.items()}
                files = {key: mark for post in posts for key, mark in post.files.items()}
                _commit(transactions, _Post(letters, offsets, files, posts[0].share))
        except BaseException as error:  # noqa: BLE001 - raised again in the job's thread
            with self._changed:
                self._error = error
                self._changed.notify_all()

    def _take(self) -> list[_Post]:
        """All that waits, within one generation of the group."""
        with self._changed:
            self._busy = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._posts or not self.is_running)
            if not self.is_running:
                return []
            posts = [self._posts.popleft()]
            while self._posts and self._posts[0].share is posts[0].share:
                posts.append(self._posts.popleft())
            self._busy = True
            self._changed.notify_all()
            return posts


def assignment_of(batch: SourceBatch | None) -> Assignment | None:
    return batch.table.assignment if batch and isinstance(batch.table, MessageTable) else None


def _commit(transactions: Transactions, post: _Post) -> None:
    try:
        transactions.commit(post.letters, post.offsets, post.files, post.share)
    except TooLargeError:
        if (shorter := list(map(_cut, post.letters))) == post.letters:
            raise StreamNBError(
                f"A message is larger than {' or '.join({each.topic for each in post.letters})} "
                "takes. Raise the topic's max.message.bytes, or write less with --top or "
                "without --keep. Below 256 KB, lower batch.size too. Then run the command again."
            ) from None
        log.warning("A refused message is too large for its topic. Only its start is kept.")
        _commit(transactions, post._replace(letters=shorter))


def _cut(letters: OutgoingMessages) -> OutgoingMessages:
    """Dead letters, the only ones with headers, still name the place of the whole message."""
    if not letters.headers:
        return letters
    headers = [
        [*each, ("stream-nb.cut-from", b"%d" % len(value))] if len(value) > _CUT_TO else each
        for value, each in zip(letters.values, letters.headers, strict=True)
    ]
    return letters._replace(values=[value[:_CUT_TO] for value in letters.values], headers=headers)
