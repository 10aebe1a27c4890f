"""The `stream-nb` command. Each command imports what it needs, so that `--help` is quick."""

import gc
import logging
import os
import sys
from typing import Annotated

import typer

from stream_nb.cli import crosscheck, init, learn, manage, predict, promote, replay, serve, terminal
from stream_nb.cli.help_sections import SectionedCommand
from stream_nb.cli.option_groups import with_groups
from stream_nb.errors import SettingsError, StreamNBError

app = typer.Typer(
    help="Streaming Naive Bayes: learn from pipes, files and Kafka, one record at a time.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    learn.learn,
    predict.predict,
    serve.serve,
    replay.replay,
    crosscheck.crosscheck,
    manage.inspect,
    init.init,
    manage.merge,
    manage.snapshots,
    manage.rollback,
    promote.promote,
):
    app.command(cls=SectionedCommand)(with_groups(command))


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"stream-nb {version('stream-nb')}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    terminal.log_to_stderr()


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # unused, and its idle threads spin
    gc.set_threshold(50_000)  # imports and Kafka clients make many objects and little garbage
    try:
        app()
    except (StreamNBError, OSError) as error:
        logging.getLogger("stream_nb").error("%s", error)
        sys.exit(2 if isinstance(error, SettingsError) else 1)
