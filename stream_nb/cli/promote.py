"""The `promote` command."""

import logging
import tempfile
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from stream_nb.cli.option_groups import OptionGroup
from stream_nb.cli.options import InputOptions, ModelPath, OutputOptions
from stream_nb.cli.parameters import Option
from stream_nb.cli.score_limits import Limits
from stream_nb.errors import SettingsError, StreamNBError

if TYPE_CHECKING:
    from stream_nb.pipeline.build import RunConfig

log = logging.getLogger(__name__)

_MOST_REFUSED = 0.05  # of a check's records; the score of the rest would hide them


@dataclass
class RareClass(OptionGroup):
    positive: Annotated[
        str | None, Option(metavar="LABEL", help="The class of --min-recall and --min-precision.")
    ] = None


def promote(
    *,
    model: ModelPath,
    to: Annotated[str, Option(metavar="LIVE", help="The directory that predictors follow.")],
    version: Annotated[
        int | None, Option(metavar="N", help="As `snapshots` lists it. [default: the newest]")
    ] = None,
    check: Annotated[
        list[str] | None,
        Option(metavar="SOURCE", help="Labelled records to score it on first. Repeatable."),
    ] = None,
    limits: Limits,
    rare: RareClass,
    input_options: InputOptions,
) -> None:
    """Publish a snapshot, without its stored events, to the directory that predictors follow.

    If it misses a limit on the records of --check, the exit status is 1 and nothing changes.
    """
    from stream_nb.cli.run_config import run_config
    from stream_nb.pipeline import maintenance
    from stream_nb.snapshots.directory import ModelDirectory

    if check and not limits:
        raise SettingsError("--check needs a limit to pass, such as --min-accuracy 0.9.")
    if limits and not check:
        raise SettingsError("The limits need labelled records to score. Name them with --check.")
    if input_options.follow:
        raise SettingsError("A check must come to an end. Leave out --follow.")
    config = run_config(check, input_options, OutputOptions(), bounded=True) if check else None

    def judge(state: dict[str, Any]) -> None:
        if config:
            result = _score(state, config, rare.positive)
            limits.check(result, rare.positive)
            if (refused := result["rejected"]) > _MOST_REFUSED * (refused + result["records"]):
                raise StreamNBError(f"It refused over {_MOST_REFUSED:.0%} of the check's records.")

    trace, live = maintenance.promote(ModelDirectory(model), version, ModelDirectory(to), judge)
    log.info("Promoted %s. It is snapshot %d in %s.", trace, live.number, to)


def _score(state: dict[str, Any], config: "RunConfig", positive: str | None) -> dict[str, Any]:
    """Replay the very snapshot that predictors would load, without learning."""
    from stream_nb.cli import running
    from stream_nb.evaluation.report import in_brief
    from stream_nb.pipeline.replay import ReplayOptions, run_replay
    from stream_nb.snapshots.directory import ModelDirectory

    # A record without a label is not scored, whatever the learner would take it for.
    config = replace(config, use_default=bool(config.endpoints.labels))
    with tempfile.TemporaryDirectory() as folder:
        with ModelDirectory(folder).writer() as writer:
            writer.publish(state)
        options = ReplayOptions(folder, frozen=True, positive=positive)
        result = run_replay(config, {}, options, run=lambda p: running.run(p, config)).result
    if result["records"]:
        log.info("%s", in_brief(result))
    return result
