"""A run that learns into a model directory, and resumes from it."""

import contextlib
import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.learner.learner import Learner
from stream_nb.learner.reconfigure import change_settings
from stream_nb.pipeline.checkpoint import Checkpoint, Progress
from stream_nb.pipeline.checkpoints import Checkpoints
from stream_nb.pipeline.ledger import Ledger
from stream_nb.records.schema import Schema
from stream_nb.settings import Settings, Span
from stream_nb.snapshots.directory import ModelDirectory

log = logging.getLogger(__name__)


@dataclass
class Learning:
    learner: Learner
    ledger: Ledger
    checkpoints: Checkpoints


def new_learner(settings: Mapping[str, Any]) -> Learner:
    return _labelled(Learner(Schema(Settings.parse(settings))))


def resumed(
    learner: Learner,
    settings: Mapping[str, Any],
    reset: Collection[str] = (),
    *,
    learning: bool = True,
) -> Learner:
    """A stored model, with a run's settings laid over its own."""
    change_settings(learner, settings, reset, learning=learning)
    return _labelled(learner)


@contextlib.contextmanager
def learning_into(
    directory: ModelDirectory, settings: Mapping[str, Any], reset: Collection[str], every: Span
) -> Iterator[Learning]:
    """Holds the directory, and ends with a snapshot, also if the run fails between two batches."""
    if not directory.versions():
        new_learner(settings)  # refuse wrong settings before the directory is made
    with directory.writer() as writer:
        snapshot = directory.load() if directory.versions() else None
        ledger = Ledger(directory, snapshot)
        if snapshot:
            (learner, progress), number = (
                Checkpoint.from_state(snapshot.state),
                snapshot.version.number,
            )
            before = learner.settings
            changed = resumed(learner, settings, reset).settings != before or bool(reset)
            log.info("Resuming from snapshot %d, with %s records.", number, f"{learner.records:,}")
        else:
            learner, progress, changed = new_learner(settings), Progress(), True
        del snapshot  # its arrays are the learner's now, and must be free to go as it grows
        checkpoints = Checkpoints(learner, progress, writer, ledger, every)
        try:
            yield Learning(learner, ledger, checkpoints)
        except (StreamNBError, OSError):
            if checkpoints.worth_saving:
                checkpoints.commit()
            raise
        checkpoints.finish(changed)


def _labelled(learner: Learner) -> Learner:
    if learner.settings.label is None:
        raise SettingsError(
            "Name the field that holds each record's class, with --label (label= in Python)."
        )
    return learner
