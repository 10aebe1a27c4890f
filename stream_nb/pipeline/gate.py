"""Pauses the typing of records, so that the main thread can change the schema in between.

Typing runs ahead of learning, with a schema of its own. A batch that was typed before a record was
forgotten would bring back that record's fields and sampled values.
"""

import contextlib
import copy
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from stream_nb.batches import TypedBatch, TypedStream
from stream_nb.connectors.source import TICK, SourceEvent, SourceStream
from stream_nb.pipeline.typing_stage import TypingStage


class Gate:
    """The thread that types calls `wait` between two tables. The main thread calls `drained`."""

    def __init__(self, stop: threading.Event) -> None:
        self.is_closed = False
        self.sent: TypedBatch | None = None  # the latest batch on its way to the main thread
        self.done: TypedBatch | None = None  # the latest slice that has taken effect
        self._stop, self._condition, self._is_waiting = stop, threading.Condition(), False
        self._times_drained = 0

    def wait(self) -> bool:
        """Until it is open, or the run stops. Returns whether it was drained meanwhile."""
        with self._condition:
            self._is_waiting, before = True, self._times_drained
            while self.is_closed and not self._stop.is_set():
                self._condition.wait(TICK)
            self._is_waiting = False
            return self._times_drained > before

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
            self.is_closed, self._times_drained = not is_drained, self._times_drained + is_drained
            self._condition.notify()


@dataclass(frozen=True)
class GatedTyping(TypingStage):
    """Waits while the gate is closed, and then goes on with the model's schema."""

    gate: Gate = field(kw_only=True)

    def __call__(self, source: SourceStream) -> TypedStream:
        learner, last, has_ended = self.model(), None, False

        def until_closed() -> SourceStream:
            nonlocal has_ended
            for item in source:
                yield item
                if self.gate.is_closed:
                    return
            has_ended = True

        ahead = copy.copy(learner)  # only for the schema that typing has got to
        while not has_ended:
            for item in TypingStage(lambda: ahead, self.learning, self.strict)(until_closed()):
                if isinstance(item, TypedBatch):
                    last, ahead.schema = item._replace(learner=learner), item.typed.schema
                    yield last
                else:
                    yield item
            if not has_ended and _end_of(last) != _end_of(self.gate.sent):
                yield SourceEvent.IDLE  # for the stage that holds back a source's first batches
            if not has_ended and self.gate.wait():
                ahead.schema = learner.schema


def _end_of(batch: TypedBatch | None) -> tuple[int, int] | None:
    return batch and (id(batch.source), batch.typed.stop)
