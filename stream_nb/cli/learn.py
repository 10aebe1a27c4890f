"""The `learn` command."""

import dataclasses
import logging
from pathlib import PurePath
from typing import Annotated

from stream_nb.cli import serve
from stream_nb.cli.options import (
    Confirmations,
    InputOptions,
    ModelOptions,
    ModelPath,
    OutputOptions,
    ResetFields,
    ScoringOptions,
    SnapshotOptions,
    Sources,
    Traced,
    names_in,
)
from stream_nb.cli.parameters import Option

log = logging.getLogger(__name__)


def learn(
    sources: Sources = None,
    *,
    model: ModelPath,
    model_options: ModelOptions,
    scoring: ScoringOptions,
    snapshot_options: SnapshotOptions,
    input_options: InputOptions,
    output_options: OutputOptions,
    http_options: serve.HttpOptions,
    confirmed: Confirmations,
    trace: Traced = None,
    again: Annotated[bool, Option("--again", help="Learn what was read before once more.")] = False,
    reset_field: ResetFields = None,
) -> None:
    """Learn from labelled records, with snapshots, resuming from DIR.

    With --output, every record is predicted first, labelled or not. With --http, queries are
    answered meanwhile.
    """
    from stream_nb.cli import running
    from stream_nb.cli.run_config import run_config
    from stream_nb.evaluation.metrics import Metrics
    from stream_nb.pipeline.build import Task, build_pipeline
    from stream_nb.pipeline.open_model import open_model
    from stream_nb.pipeline.partial_record import without_half_record
    from stream_nb.snapshots.directory import ModelDirectory

    directory, every, settings = (
        ModelDirectory(model),
        snapshot_options.every(),
        model_options.settings(scoring),
    )
    with serve.listening(http_options) as listener:
        config = run_config(
            sources, input_options, output_options, learner_name=PurePath(model).name, trace=trace
        )
        config = dataclasses.replace(
            config, again=again, no_labels=confirmed.no_labels, end_waits=confirmed.end_waits
        )
        with (
            running.stopping_on_signals(config.stop),
            open_model(directory, settings, names_in(reset_field), every) as newest,
        ):
            opened = without_half_record(newest, config, settings, names_in(reset_field))
            before = opened.learner.records
            if listener:
                pipeline = serve.learn_and_serve(config, opened, listener, by_http=False)
            else:
                task = Task.learn(
                    opened, Metrics(learner=opened.learner) if config.layout else None
                )
                running.run(pipeline := build_pipeline(config, task), config)
    rejections = pipeline.rejections
    kept = f" See {rejections.place}." if rejections.count or rejections.misfits else ""
    log.info("%s%s", running.summary(pipeline), kept)
    if saved := pipeline.committer.latest:
        gained, total = opened.learner.records - before, f"{opened.learner.records:,}"
        change = (
            f"Learned {gained:,}" if gained >= 0 else f"Forgot {-gained:,} more than it learned"
        )
        log.info("%s. Snapshot %d in %s holds %s.", change, saved.number, model, total)
