"""The `init` command."""

import typer

from stream_nb.cli.options import Input, Shape, Sources, Tuning, Writing


def init(sources: Sources = None, *, shape: Shape, tuning: Tuning, given: Input) -> None:
    """Print a commented config, with the kinds inferred from the first records."""
    from stream_nb.cli.config_text import config_text
    from stream_nb.cli.run_config import run_config
    from stream_nb.pipeline.build import Task, inferred_schema
    from stream_nb.pipeline.learning import new_learner

    learner = new_learner(shape.settings(tuning))
    config = run_config(sources, given, Writing(), bounded=True)
    typer.echo(config_text(inferred_schema(config, Task(lambda: learner)), given), nl=False)
