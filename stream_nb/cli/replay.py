"""The `replay` command."""

import logging
from dataclasses import asdict
from typing import Annotated

from typer import Context, Option

from stream_nb.cli.command_line import command_line
from stream_nb.cli.limits import Limits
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
    limits: Limits,
    given: Input,
    writing: Writing,
    as_json: AsJson = False,
    context: Context,
) -> None:
    """Predict each record, then learn it, and report the score. No model is saved."""
    from stream_nb.cli import running
    from stream_nb.cli.replay_results import Results
    from stream_nb.cli.run_config import run_config
    from stream_nb.pipeline.pipeline import Pipeline
    from stream_nb.pipeline.replay import ReplayOptions, run_replay

    config = run_config(trial.take_specs(sources or []), given, writing, bounded=True)
    if writing.output and trial.compare:
        raise SettingsError(
            "--output takes the predictions of one model, and --compare has several. "
            "Keep the winner with --write-config, and replay with that."
        )
    options = ReplayOptions(
        model,
        **asdict(trial),
        positive=judging.positive,
        window=judging.window,
        rank_by=judging.rank_by,
    )
    results = Results(judging, limits, given, as_json, command_line(context))

    def run(pipeline: Pipeline) -> None:
        results.reserve(config.endpoints)
        running.run(pipeline, config)
        log.info("%s", running.summary(pipeline))

    results.publish(run_replay(config, shape.settings(tuning), options, run=run))
