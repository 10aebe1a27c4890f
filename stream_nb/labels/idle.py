"""Finds the times at which labels are taken and waits end although no event comes."""

import math
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from stream_nb.batches import TypedBatch
from stream_nb.connectors.source import TICK, SourceEvent
from stream_nb.labels.feed import LabelFeed
from stream_nb.labels.joiner import Joiner

_IDLE = 1.0  # seconds; a shorter pause is a writer catching up, and labels must not run ahead of it


class Idle(NamedTuple):
    """A turn for the joiner. Whoever gets it calls `Joiner.plans_meanwhile`."""

    events_ended: bool


def with_idle_times(
    items: Iterator[TypedBatch | SourceEvent | None], joiner: Joiner | None, stop: threading.Event
) -> Iterator[TypedBatch | Idle | None]:
    """The batches, with `Idle` while the source is idle and after its end. None is just a tick."""
    idle_since = math.inf
    for item in items:
        if item is not None:
            idle_since = min(idle_since, time.monotonic()) if item is SourceEvent.IDLE else math.inf
        if isinstance(item, TypedBatch):
            yield item
        else:
            yield Idle(False) if time.monotonic() - idle_since > _IDLE else None
    while joiner and not stop.is_set():
        before = joiner.progress
        yield Idle(events_ended=True)
        if joiner.progress == before:
            if joiner.source.ended:
                return
            stop.wait(TICK)
    # Labels that were taken out of a pipe cannot be read again.
    while joiner and isinstance(joiner.source, LabelFeed) and joiner.source.is_pipe:
        before = joiner.progress
        yield Idle(events_ended=False)
        if joiner.progress == before:
            return
