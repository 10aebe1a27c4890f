"""The newest model of a directory, for a process that only reads it."""

import logging
import threading
import time
import weakref
from collections.abc import Mapping
from typing import Any

from stream_nb.errors import StreamNBError
from stream_nb.learner.learner import Learner
from stream_nb.learner.reconfigure import change_settings
from stream_nb.pipeline.checkpoint import Checkpoint
from stream_nb.snapshots.directory import ModelDirectory
from stream_nb.snapshots.lineage import Trace
from stream_nb.snapshots.versions import Version

log = logging.getLogger(__name__)

_POLL_EVERY = 0.1  # seconds
_POLL_SELDOM = 2.0  # where each poll is a request, or after one that failed


class ModelFollower:
    """Call it for the newest snapshot, with these settings laid over it."""

    def __init__(self, directory: ModelDirectory, settings: Mapping[str, Any]) -> None:
        self._directory, self._settings = directory, settings
        self._listed, self._trouble = directory.versions()[-1:], ""
        self._traces = weakref.WeakKeyDictionary[Learner, Trace]()
        self._newest = self._load()
        self._poll_at = 0.0
        self._plan_poll()

    def __call__(self) -> Learner:
        if time.monotonic() >= self._poll_at:
            self._poll_at = float("inf")
            if self._directory.store.remote:  # a slow or absent server must not hold up answers
                threading.Thread(target=self._poll, daemon=True).start()
            else:
                self._poll()
        return self.learner

    @property
    def version(self) -> Version:
        return self._newest[0]

    @property
    def learner(self) -> Learner:
        """The newest so far, without looking for another."""
        return self._newest[1]

    def trace_of(self, learner: Learner) -> Trace:
        """For a model that this gave, which may no longer be the newest."""
        return self._traces[learner]

    def _poll(self) -> None:
        try:
            listed = self._directory.versions()[-1:]
            if listed and listed != self._listed:
                self._newest, self._listed = self._load(), listed
                log.info("Now predicting from %s.", self.trace_of(self.learner))
            self._trouble = ""
        except StreamNBError as error:
            if str(error) != self._trouble:
                log.warning("Going on with snapshot %d. %s", self.version.number, error)
            self._trouble = str(error)
        finally:
            self._plan_poll()

    def _plan_poll(self) -> None:
        seldom = self._directory.store.remote or self._trouble
        self._poll_at = time.monotonic() + (_POLL_SELDOM if seldom else _POLL_EVERY)

    def _load(self) -> tuple[Version, Learner]:
        snapshot = self._directory.load()
        learner, self.progress = Checkpoint.from_state(snapshot.state).drop_empty_classes()
        change_settings(learner, self._settings, learning=False)
        self._traces[learner] = Trace.of(snapshot)
        return snapshot.version, learner
