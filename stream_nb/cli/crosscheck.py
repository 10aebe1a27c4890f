"""The `crosscheck` command."""

import logging
from typing import Any

import click

from stream_nb.cli import terminal
from stream_nb.cli.options import (
    AsJson,
    InputOptions,
    ModelOptions,
    OutputOptions,
    ScoringOptions,
    Sources,
)
from stream_nb.errors import StreamNBError

log = logging.getLogger(__name__)


def crosscheck(
    sources: Sources = None,
    *,
    model_options: ModelOptions,
    scoring: ScoringOptions,
    input_options: InputOptions,
    as_json: AsJson = False,
) -> None:
    """Feed the same records to river, and compare statistics and posteriors."""
    from stream_nb.cli import running
    from stream_nb.cli.run_config import run_config
    from stream_nb.evaluation.crosscheck.comparison import Comparison, DisagreementError
    from stream_nb.pipeline.build import Task, build_pipeline
    from stream_nb.pipeline.open_model import new_learner

    learner = new_learner(model_options.settings(scoring))
    comparison, config = (
        Comparison(learner),
        run_config(sources, input_options, OutputOptions(), bounded=True),
    )
    pipeline = build_pipeline(config, Task(lambda: learner, comparison=comparison))
    try:
        running.run(pipeline, config)
        comparison.check_all_statistics()
    except DisagreementError as error:
        if as_json:
            terminal.print_json(comparison.report() | {"ok": False, "difference": str(error)})
        raise
    log.info("%s", running.summary(pipeline))
    if not learner.records:
        raise StreamNBError("There was no labelled record to compare. Check the input and --label.")
    if as_json:
        terminal.print_json(comparison.report() | {"rejected": pipeline.rejections.count})
    else:
        _print_agreement(comparison.report())


def _print_agreement(report: dict[str, Any]) -> None:
    from stream_nb.evaluation.crosscheck.references import DEPARTURES

    click.echo(
        f"Agrees with river {report['river']} on {report['records']:,} records "
        f"({report['posteriors_compared']:,} posteriors compared).\n"
        f"Largest difference: {report['max_statistic_difference']:.1e} in a statistic (relative), "
        f"{report['max_posterior_difference']:.1e} in a posterior.\n"
    )
    changed = report["predictions_changed"]
    terminal.print_table(
        "Where river departs from the textbook",
        ["departure", "predictions it changes"],
        ([DEPARTURES.get(name, "all of them together"), n] for name, n in changed.items()),
    )
