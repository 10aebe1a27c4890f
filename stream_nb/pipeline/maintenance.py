"""Changes to a model directory that read no records: merging, rolling back and promoting."""

import contextlib
import logging
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any

from stream_nb.connectors.positions import share_a_file, share_a_stream
from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.pipeline.checkpoint import Checkpoint, PipelineState
from stream_nb.pipeline.open_model import newest_to_change
from stream_nb.snapshots.directory import ModelDirectory, Snapshot
from stream_nb.snapshots.history import older_snapshot
from stream_nb.snapshots.lineage import Trace, is_promoted, made_by
from stream_nb.snapshots.versions import Version

log = logging.getLogger(__name__)


def merge_directories(
    directories: Sequence[ModelDirectory], target: ModelDirectory, drop_waiting: bool, again: bool
) -> tuple[Version, int]:
    """Publish the merged model in `target`. Returns its version and its number of records."""
    addresses = {directory.store.address for directory in directories}
    if len(addresses) < len(directories):
        raise SettingsError("A model is named twice, and its records would count twice.")
    if target.versions() and target.store.address not in addresses:
        raise SettingsError(
            f"{target} holds a model already. Name a new directory, or make it one of the parts."
        )
    for directory in directories:
        directory.require_model()
    with contextlib.ExitStack() as stack:
        # A part is locked before it is read, and a new directory is made only once the parts merge.
        writer = stack.enter_context(target.writer()) if target.versions() else None
        snapshots = [
            newest_to_change(each) if each.store.address == target.store.address else each.load()
            for each in directories
        ]
        parts = [Checkpoint.from_state(snapshot.state) for snapshot in snapshots]
        if drop_waiting:
            parts = [part.without_events() for part in parts]
        whole = Checkpoint.merged(*parts)
        progress = {each: part.progress for each, part in zip(directories, parts, strict=True)}
        if not again:
            _check_are_disjoint(progress)
        writer = writer or stack.enter_context(target.writer())
        # A part that takes in the others is still the model that its topics know.
        ids = {each.store.address: own.model_id for each, own in progress.items()}
        model_id = ids.get(target.store.address)
        whole = Checkpoint(whole.learner, whole.progress.replace(model_id=model_id))
        state = whole.state() | made_by("merge", *snapshots)
        return writer.publish(state, directories[:1]), whole.learner.records


def _check_are_disjoint(parts: Mapping[ModelDirectory, PipelineState]) -> None:
    for (one, ours), (other, theirs) in combinations(parts.items(), 2):
        are_copies = ours.model_id and ours.model_id == theirs.model_id
        if are_copies or share_a_file(ours.positions, theirs.positions):
            cause = "come from one model" if are_copies else "have read the same file"
            raise SettingsError(
                f"{one} and {other} {cause}, so records would count twice. Merge models that have "
                "learned different records, or pass --again to count them twice."
            )
        if share_a_stream(ours.positions, theirs.positions):
            log.warning(
                "%s and %s have read the same topic. Records that both learned count twice.",
                *(one, other),
            )


def roll_back(directory: ModelDirectory, number: int) -> Version:
    """Publish an older model as the newest."""
    directory.require_model()
    with directory.writer() as writer:
        older = older_snapshot(directory, number)
        if is_promoted(older):
            return writer.publish(_promoted(older))
        newest = Checkpoint.from_state(directory.load().state)
        state = newest.rolled_back_to(Checkpoint.from_state(older.state)).state()
        return writer.publish(state | made_by("rollback", older))


def promote(
    directory: ModelDirectory,
    number: int | None,
    live: ModelDirectory,
    check: Callable[[dict[str, Any]], None],
) -> tuple[Trace, Version]:
    """Publish a snapshot in `live`, unless `check` raises for its state. By default the newest."""
    directory.require_model()
    if directory.store.address == live.store.address:
        raise SettingsError("--model and --to are one directory. Give the predictors their own.")
    _check_is_live(live)  # before a check that may take long, and before a lock file is made
    snapshot = directory.load() if number is None else older_snapshot(directory, number)
    trace, state = Trace.of(snapshot), _promoted(snapshot)
    try:
        if not state["records"]:
            raise StreamNBError("It has learned no record.")
        check(state)
    except StreamNBError as error:
        raise StreamNBError(f"Did not promote {trace}, so {live} is unchanged. {error}") from None
    with live.writer() as writer:
        _check_is_live(live)
        return trace, writer.publish(state)


def _promoted(snapshot: Snapshot) -> dict[str, Any]:
    state = Checkpoint.from_state(snapshot.state).for_predictors().state()
    return state | made_by("promote", snapshot)


def _check_is_live(live: ModelDirectory) -> None:
    if live.versions() and not is_promoted(live.load()):
        raise SettingsError(
            f"{live} holds a model that was not promoted there, and its learner would lose its "
            "statistics and positions. Name a new directory with --to, and have the predictors "
            "follow that."
        )
