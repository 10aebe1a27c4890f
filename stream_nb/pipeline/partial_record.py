"""Takes back a last record that turns out to have been half written.

A file's last line counts even without a line end, since the file may be finished. The checkpointer
takes a snapshot just before such a record. If the next run finds the line continued, and nothing
else has been learned since, it resumes from that snapshot and cuts the output files back to it.
"""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from stream_nb.connectors.files.source import continues_last_record
from stream_nb.connectors.source import SourceConfig
from stream_nb.pipeline.build import RunConfig
from stream_nb.pipeline.checkpoint import Checkpoint
from stream_nb.pipeline.open_model import OpenModel, resume
from stream_nb.pipeline.schema_check import expecting
from stream_nb.snapshots.history import older_snapshot

log = logging.getLogger(__name__)


def without_half_record(
    model: OpenModel, config: RunConfig, settings: Mapping[str, Any], reset: Collection[str]
) -> OpenModel:
    """The model as it was before its last record, if a source of this run continues that record."""
    undo, directory = model.progress.undo, model.writer.directory
    if config.again or not undo or undo.snapshot != model.version:
        return model
    if undo.before not in (version.number for version in directory.versions()):
        return model
    options = expecting(config.options, model.learner.schema)
    source_config = SourceConfig(options, model.progress.positions, stop=config.stop)
    if not continues_last_record(
        config.endpoints.source_files, config.endpoints.follow, source_config
    ):
        return model
    log.info("The last record that was read was half written, so it is taken back.")
    before = Checkpoint.from_state(older_snapshot(directory, undo.before).state)
    return resume(before, undo.before, model.writer, settings, reset, model.every)
