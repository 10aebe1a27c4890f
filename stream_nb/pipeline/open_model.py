"""The model that a run learns into: a new one, or the newest in its directory."""

import contextlib
import logging
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from stream_nb.errors import SettingsError
from stream_nb.learner.learner import Learner
from stream_nb.learner.reconfigure import change_settings
from stream_nb.pipeline.checkpoint import Checkpoint, PipelineState
from stream_nb.records.schema import Schema
from stream_nb.settings import Settings, Span
from stream_nb.snapshots.directory import ModelDirectory, Snapshot, Writer
from stream_nb.snapshots.lineage import is_promoted

log = logging.getLogger(__name__)


class OpenModel(NamedTuple):
    """A model whose directory this process holds for writing."""

    learner: Learner
    progress: PipelineState
    version: int  # of the snapshot that it comes from; 0 if it is new
    settings_changed: bool
    writer: Writer
    every: Span  # between two snapshots
    positions_only: bool = False  # it stays empty, and only holds a predictor's place in its input
    reset: Collection[str] = ()  # the fields that this run starts afresh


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
def open_model(
    directory: ModelDirectory, settings: Mapping[str, Any], reset: Collection[str], every: Span
) -> Iterator[OpenModel]:
    if not directory.versions():
        new_learner(settings)  # refuse wrong settings before the directory is made
    with directory.writer() as writer:
        if directory.versions():
            version, state = newest_to_change(directory)
            yield resume(
                Checkpoint.from_state(state), version.number, writer, settings, reset, every
            )
        else:
            progress = PipelineState(model_id=writer.new_model_id())
            yield OpenModel(new_learner(settings), progress, 0, True, writer, every)


def newest_to_change(directory: ModelDirectory) -> Snapshot:
    if is_promoted(snapshot := directory.load()):
        raise SettingsError(
            f"{directory} holds promoted snapshots, and its predictors would take up any change "
            "unchecked. Use the directory that they were promoted from, or a new one."
        )
    return snapshot


def resume(
    checkpoint: Checkpoint,
    number: int,
    writer: Writer,
    settings: Mapping[str, Any],
    reset: Collection[str],
    every: Span,
) -> OpenModel:
    learner, progress = checkpoint
    progress = progress.replace(model_id=progress.model_id or writer.new_model_id())
    before = learner.settings
    changed = resumed(learner, settings, reset).settings != before or bool(reset)
    log.info("Resuming from snapshot %d, with %s records.", number, f"{learner.records:,}")
    return OpenModel(learner, progress, number, changed, writer, every, reset=reset)


def _labelled(learner: Learner) -> Learner:
    if learner.settings.label is None:
        raise SettingsError("Name the field that holds each record's class, with --label.")
    return learner
