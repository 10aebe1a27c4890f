"""The `serve` command, and the server that `learn --http` runs beside its pipeline."""

import contextlib
import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from stream_nb.cli.option_groups import OptionGroup
from stream_nb.cli.options import (
    Confirmations,
    ModelOptions,
    ModelPath,
    ResetFields,
    ScoringOptions,
    SnapshotOptions,
    names_in,
)
from stream_nb.cli.parameters import Option
from stream_nb.errors import SettingsError

if TYPE_CHECKING:
    from stream_nb.pipeline.build import RunConfig
    from stream_nb.pipeline.open_model import OpenModel
    from stream_nb.pipeline.pipeline import Pipeline
    from stream_nb.server.access import Listener

log = logging.getLogger(__name__)

_DEFAULT_PORT = "8000"


@dataclass
class HttpOptions(OptionGroup):
    """The options of the HTTP server, and of the log."""

    http: Annotated[
        str | None, Option(metavar="ADDR", help="Answer queries at PORT or HOST:PORT.")
    ] = None
    token_file: Annotated[
        str | None,
        Option(metavar="FILE", help="The token that requests must show. [env: STREAM_NB_TOKEN]"),
    ] = None
    log_json: Annotated[bool, Option("--log-json", help="Log one JSON object a line.")] = False


def serve(
    *,
    model: ModelPath,
    learn: Annotated[bool, Option("--learn", help="Also learn what is posted to /learn.")] = False,
    http_options: HttpOptions,
    model_options: ModelOptions,
    scoring: ScoringOptions,
    snapshot_options: SnapshotOptions,
    confirmed: Confirmations,
    reset_field: ResetFields = None,
) -> None:
    """Answer queries by HTTP, with a live page. By default at 127.0.0.1:8000.

    Without --learn it never writes to DIR, and takes up newer snapshots as they appear.
    """
    from stream_nb.cli import running
    from stream_nb.pipeline.build import RunConfig
    from stream_nb.pipeline.model_follower import ModelFollower
    from stream_nb.pipeline.open_model import open_model
    from stream_nb.server.backends import SnapshotBackend
    from stream_nb.server.http_server import serving
    from stream_nb.snapshots.directory import ModelDirectory

    if reset_field and not learn:
        raise SettingsError("--reset-field changes the model, so it needs --learn.")
    http_options.http = http_options.http or _DEFAULT_PORT
    directory, settings, config = (
        ModelDirectory(model),
        model_options.settings(scoring),
        RunConfig(no_labels=confirmed.no_labels, end_waits=confirmed.end_waits),
    )
    with listening(http_options) as listener, running.stopping_on_signals(config.stop):
        assert listener
        if not learn:
            backend = SnapshotBackend(ModelFollower(directory, settings))
            with serving(backend, listener, config.stop):
                backend.follow(config.stop)
            return
        with open_model(
            directory, settings, names_in(reset_field), snapshot_options.every()
        ) as opened:
            pipeline = learn_and_serve(config, opened, listener, by_http=True)
    if saved := pipeline.committer.latest:
        total = f"{(records := opened.learner.records):,} record{'s' * (records != 1)}"
        log.info("Snapshot %d in %s holds %s.", saved.number, model, total)


@contextlib.contextmanager
def listening(http_options: HttpOptions) -> Iterator["Listener | None"]:
    """Opens the socket of --http. Enter it first, so that a wrong address fails a run at once."""
    if http_options.log_json:
        for handler in logging.getLogger("stream_nb").handlers:
            handler.setFormatter(_JsonFormatter())
    if http_options.http is None:
        if http_options.token_file:
            raise SettingsError("Nothing needs the token. Say where to listen, with --http.")
        yield None
        return
    from stream_nb.server.access import listen

    listener = listen(
        http_options.http, Path(http_options.token_file) if http_options.token_file else None
    )
    with listener.socket:
        yield listener


def learn_and_serve(
    config: "RunConfig", model: "OpenModel", listener: "Listener", by_http: bool
) -> "Pipeline":
    """Run a learner to its end, and answer from its model meanwhile."""
    from stream_nb.cli import running
    from stream_nb.server.backends import LearnerBackend
    from stream_nb.server.http_server import serving

    backend = LearnerBackend(config, model, by_http)
    with serving(backend, listener, config.stop):
        running.run(backend.pipeline, config, backend.on_slice)
    return backend.pipeline


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": super().format(record),
        }
        return json.dumps(entry)
