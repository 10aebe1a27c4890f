"""When and how a learner's work is made durable. The commit order is in `Checkpoints.commit`."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from stream_nb.connectors.source import Origin, Positions
from stream_nb.learner.learner import Learner
from stream_nb.pipeline.checkpoint import Checkpoint, Progress
from stream_nb.pipeline.intake import TypedBatch
from stream_nb.pipeline.ledger import Ledger
from stream_nb.pipeline.relay import Relay
from stream_nb.settings import Span
from stream_nb.snapshots.directory import Writer
from stream_nb.snapshots.versions import Version

log = logging.getLogger(__name__)


class Carried(Protocol):
    """State besides the model's that a run takes over from the one before."""

    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...


class Checkpoints:
    def __init__(
        self, learner: Learner, progress: Progress, writer: Writer, ledger: Ledger, every: Span
    ) -> None:
        self.every = every
        self.latest: Version | None = None  # of this run
        self.relay: Relay | None = None
        self.hurried = False  # the run starts at a place that a second run would not find again
        self._learner, self._writer, self._ledger = learner, writer, ledger
        self._positions: Positions = dict(progress.positions)
        self.progress = progress
        self._carried: dict[str, Carried] = {}
        self._origin: Origin | None = None
        self._reached: Callable[[], Positions] = dict
        self._unsaved, self._since = 0, time.monotonic()
        self._consistent = True  # the model holds exactly the records up to `_reached`

    @property
    def worth_saving(self) -> bool:
        """Until a label has come, the settings may be wrong. Events that wait must be kept."""
        return bool(self._learner.records) or "joiner" in self._carried

    def carry(self, key: str, part: Carried) -> None:
        """Restore `part` from the snapshot, and keep it in those to come."""
        if state := getattr(self.progress, key):
            part.restore(state)
        self._carried[key] = part

    def before(self, parcel: TypedBatch) -> None:
        if parcel.delivery.origin is not self._origin:
            if self._origin and self._origin.rewindable != parcel.delivery.origin.rewindable:
                self.commit()  # after a crash, a file's output is cut off and a pipe's is kept
            elif self._origin and self.relay and self.relay.outputs:
                self.commit()  # a topic remembers the answers to only the last few files
            self._origin = parcel.delivery.origin
            self._positions |= self._reached()
        if not parcel.trusted:
            self.commit()  # what came before is not in doubt
        self._ledger.begin(parcel.delivery.origin.rewindable)
        self._consistent = False

    def after(self, parcel: TypedBatch) -> None:
        delivery, batch = parcel.delivery, parcel.batch
        self._reached = lambda: delivery.positions(batch.stop)
        self._unsaved += max(batch.stop - batch.start, 1)  # offsets can move with no record
        self._consistent = parcel.trusted

    @contextlib.contextmanager
    def aside(self, progress: Callable[[], int]) -> Iterator[None]:
        """Around work that is no parcel's. `progress` counts what it gets done."""
        before, consistent, self._consistent = progress(), self._consistent, False
        if self._origin is None:
            self._ledger.begin(rewindable=True)
        yield
        self._unsaved += progress() - before
        self._consistent = consistent

    def commit_if_due(self) -> None:
        if self.every.records:
            due = self._unsaved >= self.every.records
        else:
            due = time.monotonic() - self._since >= self.every.seconds
        if (due and self.worth_saving) or (self.hurried and not self.latest):
            self.commit()

    def commit(self, even_unchanged: bool = False) -> None:
        """Topics are committed and files are synced, then one snapshot says how far all got.

        A crash in between leaves output beyond the last snapshot. The next run cuts that off a
        file. For a topic, it learns those records again and holds back their answers.
        """
        self._since = time.monotonic()
        if not self._consistent or not (self._unsaved or even_unchanged):
            return
        if self.relay:
            self.relay.settle()
        self._ledger.sync()
        positions = {key: at for key, at in (self._positions | self._reached()).items() if at}
        carried = {key: part.state() for key, part in self._carried.items()}
        self.progress = self.progress.replace(positions=positions, **carried)
        self.latest = self._writer.publish(Checkpoint(self._learner, self.progress).state())
        self._unsaved, self._since = 0, time.monotonic()

    def finish(self, settings_changed: bool) -> None:
        self.commit(even_unchanged=settings_changed and not self.latest)
        if self._consistent:
            self._ledger.close()
        elif self._unsaved:
            log.warning("Most records so far were refused, so nothing from this source was saved.")
