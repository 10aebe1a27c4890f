"""The `replay` command."""

import logging
from typing import Annotated

from typer import Context, Option

from stream_nb.cli.command_line import command_line
from stream_nb.cli.options import AsJson, Input, Shape, Sources, Tuning, Writing
from stream_nb.cli.replay_options import Judging, Trial
from stream_nb.errors import SettingsError

log = logging.getLogger(__name__)


def replay(
    sources: Sources = None,
    *,
    model: Annotated[
        str | None, Option(metavar="DIR", help="Start from this model, which is left as it is.")
    ] = None,
    shape: Shape,
    tuning: Tuning,
    trial: Trial,
    judging: Judging,
    given: Input,
    writing: Writing,
    as_json: AsJson = False,
    context: Context,
) -> None:
    """Predict each record, then learn it, and report the score. No model is saved."""
    from stream_nb.cli import running
    from stream_nb.cli.replay_results import Results
    from stream_nb.cli.run_config import run_config
    from stream_nb.labels.delay import Delay
    from stream_nb.pipeline.build import build_pipeline
    from stream_nb.pipeline.replay import (
        record_counts,
        replay_candidates,
        replay_settings,
        replay_task,
    )

    config = run_config(trial.take_specs(sources or []), given, writing, bounded=True)
    if writing.output and trial.compare:
        raise SettingsError(
            "--output takes the predictions of one model, and --compare has several. "
            "Keep the winner with --write-config, and replay with that."
        )
    delay, settings = Delay.parse(trial.delay or ""), shape.settings(tuning)
    candidates = replay_candidates(
        replay_settings(settings, delay, trial.shuffle is not None),
        model,
        trial.compare or (),
        window=judging.window,
        frozen=trial.frozen,
        with_river=bool(trial.against),
    )
    results = Results(judging, given, as_json, command_line(context))
    results.reserve(config.endpoints)
    pipeline = build_pipeline(config, replay_task(candidates, delay, trial.shuffle))
    running.run(pipeline, config)
    counts = record_counts(pipeline) | {"interrupted": config.stop.is_set()}
    log.info("%s", running.summary(pipeline))
    results.publish(candidates, counts, trial.frozen)
