"""The `predict` command."""

import logging

from stream_nb.cli.options import (
    Input,
    ModelPath,
    Sources,
    Tuning,
    Writing,
)

log = logging.getLogger(__name__)


def predict(
    sources: Sources = None, *, model: ModelPath, tuning: Tuning, given: Input, writing: Writing
) -> None:
    """Classify records, taking up newer snapshots as they appear. Never writes to DIR.

    Any number of processes with one --group share a topic's partitions.
    """
    from stream_nb.cli import running
    from stream_nb.cli.run_config import run_config
    from stream_nb.connectors.kafka.address import is_kafka
    from stream_nb.pipeline.build import Task, build_pipeline
    from stream_nb.pipeline.model_follower import ModelFollower
    from stream_nb.snapshots.directory import ModelDirectory

    writing.output = writing.output or "-"
    config = run_config(sources, given, writing, learning=False)
    follower = ModelFollower(ModelDirectory(model), tuning.settings())
    names = [*config.endpoints.sources, *filter(None, config.endpoints.targets)]
    version_of = follower.number_of if any(map(is_kafka, names)) else None
    pipeline = build_pipeline(config, Task(follower, learning=False, version_of=version_of))
    running.run(pipeline, config)
    log.info("%s", running.summary(pipeline))
