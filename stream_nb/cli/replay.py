"""The `replay` command."""

import logging
from dataclasses import asdict
from typing import Annotated

from click import Context

from stream_nb.cli.command_line import command_line
from stream_nb.cli.options import (
    AsJson,
    InputOptions,
    ModelOptions,
    OutputOptions,
    ScoringOptions,
    Sources,
)
from stream_nb.cli.parameters import Option
from stream_nb.cli.replay_options import ReplayInputOptions, ReportOptions
from stream_nb.cli.score_limits import Limits
from stream_nb.errors import SettingsError

log = logging.getLogger(__name__)


def replay(
    sources: Sources = None,
    *,
    model: Annotated[
        str | None, Option(metavar="DIR", help="Start from this model, which is left as it is.")
    ] = None,
    model_options: ModelOptions,
    scoring: ScoringOptions,
    replay_input: ReplayInputOptions,
    report_options: ReportOptions,
    limits: Limits,
    input_options: InputOptions,
    output_options: OutputOptions,
    as_json: AsJson = False,
    context: Context,
) -> None:
    """Predict each record, then learn it, and report the score. No model is saved."""
    from stream_nb.cli import running
    from stream_nb.cli.replay_results import Results
    from stream_nb.cli.run_config import run_config
    from stream_nb.pipeline.pipeline import Pipeline
    from stream_nb.pipeline.replay import ReplayOptions, run_replay

    config = run_config(
        replay_input.take_specs(sources or []), input_options, output_options, bounded=True
    )
    if output_options.output and replay_input.compare:
        raise SettingsError(
            "--output takes the predictions of one model, and --compare has several. "
            "Keep the winner with --write-config, and replay with that."
        )
    options = ReplayOptions(
        model,
        **asdict(replay_input),
        positive=report_options.positive,
        window=report_options.window,
        rank_by=report_options.rank_by,
    )
    results = Results(
        options, report_options, limits, input_options, as_json, command_line(context)
    )

    def run(pipeline: Pipeline) -> None:
        results.reserve(config.endpoints)
        running.run(pipeline, config)
        log.info("%s", running.summary(pipeline))

    results.publish(run_replay(config, model_options.settings(scoring), options, run=run))
