"""The `stream-nb` command. Each command imports what it needs, so that `--help` is quick."""

import gc
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

import click

from stream_nb.cli import (
    crosscheck,
    forget,
    init,
    learn,
    manage,
    predict,
    promote,
    replay,
    serve,
    terminal,
)
from stream_nb.cli.option_groups import with_groups
from stream_nb.errors import SettingsError, StreamNBError

_COMMANDS: tuple[Callable[..., None], ...] = (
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
    forget.forget,
    promote.promote,
)


class _App(click.Group):
    def list_commands(self, _context: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except KeyboardInterrupt:
            context.exit(130)


@click.group(
    cls=_App,
    commands=list(map(with_groups, _COMMANDS)),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(
    None, package_name="stream-nb", message="stream-nb %(version)s", help="Show the version."
)
def app() -> None:
    """Streaming Naive Bayes: learn from pipes, files and Kafka, one record at a time."""
    terminal.log_to_stderr()


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # unused, and its idle threads spin
    gc.set_threshold(250_000)  # more objects than the imports make, and none of those is garbage
    try:
        app()
    except (StreamNBError, OSError) as error:
        logging.getLogger("stream_nb").error("%s", error)
        status = 2 if isinstance(error, SettingsError) else 1
    else:
        return
    # A traceback may hold a librdkafka client, whose threads crash if they meet Python's exit.
    gc.unfreeze()
    gc.collect()
    sys.exit(status)
