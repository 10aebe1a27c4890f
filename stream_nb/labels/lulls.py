"""Labels are taken, and waits end, also while no event comes and after the last one."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from stream_nb.connectors.source import Pause
from stream_nb.labels.joiner import Joiner, Plan
from stream_nb.pipeline.checkpoints import Checkpoints
from stream_nb.pipeline.intake import TypedBatch

_LULL = 1.0  # seconds; a shorter pause is a writer catching up, and labels must not run ahead of it
_TICK = 0.05  # seconds


@dataclass
class Lulls:
    joiner: Joiner | None
    checkpoints: Checkpoints | None
    apply: Callable[[TypedBatch, Plan], None]
    stop: threading.Event
    _idle_since: float = math.inf

    def noticed_in(self, items: Iterator[TypedBatch | Pause]) -> Iterator[TypedBatch | Pause]:
        """For the thread that reads, which can tell an idle source from a slow one."""
        for item in items:
            idle = item is Pause.IDLE
            self._idle_since = min(self._idle_since, time.monotonic()) if idle else math.inf
            yield item

    def used_in(self, stream: Iterator[TypedBatch | None]) -> Iterator[TypedBatch | None]:
        """For the thread that learns."""
        joiner, last = self.joiner, None
        for parcel in stream:
            last = parcel or last
            if joiner and not parcel and time.monotonic() - self._idle_since > _LULL:
                self._work(joiner, last, events_ended=False)
            yield parcel
        while joiner and not self.stop.is_set():
            more = self._work(joiner, last, events_ended=True)
            yield None
            if not joiner.feed or joiner.feed.ended:
                return
            self.stop.wait(0 if more else _TICK)
        # Labels that were taken out of a pipe cannot be read again.
        while joiner and joiner.feed and joiner.feed.is_live_pipe:
            if not self._work(joiner, last, events_ended=False):
                return

    def _work(self, joiner: Joiner, last: TypedBatch | None, events_ended: bool) -> bool:
        """Returns whether there was any."""
        before, checkpoints = joiner.progress, self.checkpoints
        with (
            checkpoints.aside(lambda: joiner.progress) if checkpoints else contextlib.nullcontext()
        ):
            plan = joiner.plan_meanwhile(events_ended)
            last = last or (joiner.feed.parcel if joiner.feed else None)
            if plan and last:
                self.apply(last, plan)
        return joiner.progress > before
