"""Pauses the typing of records, so that the main thread can change the schema in between.

Typing runs ahead of learning, with a schema of its own. A batch that was typed before a record was
forgotten would bring back that record's fields and sampled values.
"""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from stream_nb.batches import TypedBatch, TypedStream
from stream_nb.connectors.source import TICK, SourceStream
from stream_nb.pipeline.typing_stage import TypingStage


class Gate:
    """The thread that types calls `wait` between two tables. The main thread calls `drained`."""

    def __init__(self, stop: threading.Event) -> None:
        self.is_closed = False
        self.sent: TypedBatch | None = None  # the latest batch on its way to the main thread
        self.done: TypedBatch | None = None  # the latest slice that has taken effect
        self._stop, self._condition, self._is_waiting = stop, threading.Condition(), False

    def wait(self) -> None:
        with self._condition:
            self._is_waiting = True
            while self.is_closed and not self._stop.is_set():
                self._condition.wait(TICK)
            self._is_waiting = False

    def watch(self, stream: TypedStream) -> TypedStream:
        """The last stage before the main thread."""
        for item in stream:
            self.sent = item if isinstance(item, TypedBatch) else self.sent
            yield item
        self._is_waiting = True  # for good

    @contextlib.contextmanager
    def drained(self) -> Iterator[bool]:
        """Close it, and tell whether all that was typed has been learned. If so, it opens again."""
        with self._condition:
            self.is_closed = True
            is_drained = self._is_waiting and _end_of(self.sent) == _end_of(self.done)
            yield is_drained
            self.is_closed = not is_drained
            self._condition.notify()


@dataclass(frozen=True)
class GatedTyping(TypingStage):
    """Waits while the gate is closed, and then goes on with the model's schema."""

    gate: Gate = field(kw_only=True)

    def __call__(self, source: SourceStream) -> TypedStream:
        last: TypedBatch | None = None
        has_ended = False

        def until_closed() -> SourceStream:
            nonlocal has_ended
            for item in source:
                yield item
                # A later stage holds back the first batches of a new source.
                if self.gate.is_closed and _end_of(last) == _end_of(self.gate.sent):
                    return
            has_ended = True

        while True:
            for item in super().__call__(until_closed()):
                last = item if isinstance(item, TypedBatch) else last
                yield item
            if has_ended:
                return
            self.gate.wait()


def _end_of(batch: TypedBatch | None) -> tuple[int, int] | None:
    return batch and (id(batch.source), batch.typed.stop)
