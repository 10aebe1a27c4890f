"""Changes to a model directory that read no records: merging and rolling back."""

import contextlib
import logging
from collections.abc import Sequence
from itertools import combinations

from stream_nb.connectors.positions import overlap
from stream_nb.errors import SettingsError
from stream_nb.pipeline.checkpoint import Checkpoint
from stream_nb.snapshots.directory import ModelDirectory
from stream_nb.snapshots.history import older_snapshot
from stream_nb.snapshots.versions import Version

log = logging.getLogger(__name__)


def merge_directories(
    directories: Sequence[ModelDirectory], target: ModelDirectory, drop_waiting: bool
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
        parts = [Checkpoint.from_state(directory.load().state) for directory in directories]
        if drop_waiting:
            parts = [Checkpoint(model, progress.replace(joiner=None)) for model, progress in parts]
        whole = Checkpoint.merged(*parts)
        for (one, ours), (other, theirs) in combinations(zip(directories, parts, strict=True), 2):
            if overlap(ours.progress.positions, theirs.progress.positions):
                log.warning(
                    "%s and %s have read the same file or topic. Its records count twice.",
                    *(one, other),
                )
        writer = writer or stack.enter_context(target.writer())
        # A part that takes in the others is still the model that its topics know.
        ids = {
            d.store.address: p.progress.model_id for d, p in zip(directories, parts, strict=True)
        }
        model_id = ids.get(target.store.address) or writer.new_model_id()
        whole = Checkpoint(whole.learner, whole.progress.replace(model_id=model_id))
        return writer.publish(whole.state()), whole.learner.records


def roll_back(directory: ModelDirectory, number: int) -> Version:
    """Publish an older model as the newest."""
    directory.require_model()
    with directory.writer() as writer:
        older = Checkpoint.from_state(older_snapshot(directory, number).state)
        newest = Checkpoint.from_state(directory.load().state)
        return writer.publish(newest.rolled_back_to(older).state())
