"""The `predict` command."""

import contextlib
import dataclasses
import logging
from typing import Annotated

from stream_nb.cli import serve
from stream_nb.cli.options import (
    InputOptions,
    ModelPath,
    OutputOptions,
    ScoringOptions,
    Sources,
    Traced,
)
from stream_nb.cli.parameters import Option
from stream_nb.errors import SettingsError

log = logging.getLogger(__name__)


@dataclasses.dataclass
class PredictorHttpOptions(serve.HttpOptions, configurable=False):
    """The address in a config is the learner's, which a predictor must not take."""


def predict(
    sources: Sources = None,
    *,
    model: ModelPath,
    scoring: ScoringOptions,
    input_options: InputOptions,
    output_options: OutputOptions,
    http_options: PredictorHttpOptions,
    trace: Traced = None,
    state: Annotated[
        str | None, Option(metavar="DIR", help="Where --follow keeps its place in the log.")
    ] = None,
    again: Annotated[bool, Option("--again", help="Answer a followed log from its start.")] = False,
) -> None:
    """Classify records, taking up newer snapshots as they appear. Never writes to DIR.

    Any number of processes with one --group share a topic's partitions. With --follow, a restart
    goes on where the last run stopped. With --http, Prometheus can watch it.
    """
    from stream_nb.cli import running
    from stream_nb.cli.run_config import run_config
    from stream_nb.pipeline.build import Task, build_pipeline
    from stream_nb.pipeline.model_follower import ModelFollower
    from stream_nb.pipeline.predictor_state import default_place, follows_a_log, open_state
    from stream_nb.snapshots.directory import ModelDirectory

    output_options = dataclasses.replace(output_options, output=output_options.output or "-")
    directory = ModelDirectory(model)
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(serve.listening(http_options))
        config = run_config(sources, input_options, output_options, learning=False, trace=trace)
        follower = ModelFollower(directory, scoring.settings())
        task = Task(follower, learning=False, trace_of=follower.trace_of)
        if follows_a_log(config.endpoints):
            place = ModelDirectory(state or default_place(config.endpoints, directory))
            saved = stack.enter_context(
                open_state(place, directory, again, input_options.overwrite)
            )
            task = dataclasses.replace(task, saved_to=saved)
            # An output topic's group remembers what was sent, under a name that only this run has.
            name = f"predict-{saved.progress.model_id}"
            config = run_config(
                sources,
                input_options,
                output_options,
                learning=False,
                learner_name=name,
                trace=trace,
            )
        elif state or again:
            raise SettingsError("--state and --again are for a log that is read with --follow.")
        first = follower.trace_of(follower())
        if listener:
            from stream_nb.server.backends import PredictorBackend
            from stream_nb.server.http_server import serving

            backend = PredictorBackend(config, task, follower)
            with serving(backend, listener, config.stop):
                running.run(pipeline := backend.pipeline, config, backend.on_slice)
        else:
            running.run(pipeline := build_pipeline(config, task), config)
    later = "" if follower.trace_of(follower.learner) == first else ", and from later ones"
    log.info("Predicted from %s%s.", first, later)
    log.info("%s", running.summary(pipeline))
