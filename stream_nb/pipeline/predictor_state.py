"""Where `predict --follow` keeps its place in a log, since it never writes to the model directory.

The state directory is a model directory whose model stays empty. So the positions and the lengths
of the output files are committed by the same code, and in the same order, as a learner's.
"""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

import xxhash

from stream_nb.connectors.endpoints import Endpoints, is_file
from stream_nb.connectors.files.follow import live_log
from stream_nb.errors import SettingsError, SnapshotError
from stream_nb.learner.learner import Learner
from stream_nb.pipeline.checkpoint import Checkpoint, PipelineState
from stream_nb.pipeline.open_model import OpenModel
from stream_nb.records.schema import Schema
from stream_nb.settings import Settings, Span
from stream_nb.snapshots.directory import ModelDirectory, Writer

_EVERY = Span.parse("1s", "every")


def follows_a_log(endpoints: Endpoints) -> bool:
    return endpoints.follow and endpoints.only_files


def default_place(endpoints: Endpoints, model: ModelDirectory) -> Path:
    """Beside an output file, so that the two last equally long. Else among the user's state."""
    target = endpoints.targets.predictions or ""
    file = Path(target).expanduser()
    if is_file(target) and not file.is_symlink() and (file.is_file() or not file.exists()):
        return file.with_name(f".{file.name}.state")
    log = live_log(list(map(Path, endpoints.sources))).absolute()
    key = xxhash.xxh3_64_hexdigest(ascii((model.store.address, str(log), target)).encode())
    home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
    return home / "stream-nb" / f"predict-{key}"


@contextlib.contextmanager
def open_state(
    directory: ModelDirectory, model: ModelDirectory, again: bool, overwrite: bool
) -> Iterator[OpenModel]:
    """With `again` or `overwrite` the input is read from its start, and its ids begin at 1."""
    holds_a_model = SettingsError(f"{directory} holds a model. Give --state a new directory.")
    if directory.store.address == model.store.address:
        raise holds_a_model
    with contextlib.ExitStack() as stack:
        try:
            writer = stack.enter_context(directory.writer())
        except SnapshotError as error:
            cure = "It holds the place of `predict --follow` in its log. --state DIR names another."
            raise SnapshotError(f"{error} {cure}") from None
        learner, number = Learner(Schema(Settings())), 0
        progress = PipelineState(model_id=writer.new_model_id())
        if directory.versions():
            version, state = directory.load()
            number, (stored, progress) = version.number, Checkpoint.from_state(state)
            if stored.records or stored.settings != learner.settings:
                raise holds_a_model
        if overwrite:  # no crash may leave the old positions with an emptied file
            for version in directory.versions():
                directory.store.remove(version)
            number, writer = 0, Writer(directory)
        if again or overwrite:  # under a new id, of which an output topic remembers nothing
            progress = PipelineState(model_id=secrets.token_hex(8))
        yield OpenModel(learner, progress, number, False, writer, _EVERY, positions_only=True)
