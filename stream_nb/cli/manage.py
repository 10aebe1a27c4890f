"""The commands that work on model directories: `inspect`, `merge`, `snapshots`, `rollback`."""

import logging
from typing import Annotated, Any

from stream_nb.cli import terminal
from stream_nb.cli.options import AsJson, ModelPath
from stream_nb.cli.parameters import Argument, Option

log = logging.getLogger(__name__)


def inspect(
    *,
    model: ModelPath,
    top: Annotated[int, Option(metavar="N", min=0, help="Telling values for each class.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Show what the model has learned."""
    from stream_nb.cli.model_tables import print_model
    from stream_nb.learner.learner import Learner
    from stream_nb.learner.summary import summarise
    from stream_nb.snapshots.directory import ModelDirectory

    version, state = ModelDirectory(model).load()
    (learner := Learner.from_state(state)).drop_empty_classes()
    summary = {"version": version.number, **summarise(learner, top)}
    if as_json:
        terminal.print_json(summary)
    else:
        print_model(summary)


def merge(
    parts: Annotated[list[str], Argument(metavar="DIR...", help="The models to combine.")],
    *,
    model: ModelPath,
    drop_waiting: Annotated[
        bool, Option("--drop-waiting", help="Give up the events that wait for late labels.")
    ] = False,
    again: Annotated[
        bool, Option("--again", help="Count twice the records that two parts have learned.")
    ] = False,
) -> None:
    """Combine models into one, as if it had seen all their records."""
    from stream_nb.pipeline.maintenance import merge_directories
    from stream_nb.snapshots.directory import ModelDirectory

    directories = [ModelDirectory(part) for part in parts]
    version, records = merge_directories(directories, ModelDirectory(model), drop_waiting, again)
    log.info("Snapshot %d in %s holds %s records.", version.number, model, f"{records:,}")


def snapshots(*, model: ModelPath, as_json: AsJson = False) -> None:
    """List the versions that are kept."""
    from stream_nb.snapshots.directory import ModelDirectory
    from stream_nb.snapshots.history import listing

    versions: list[dict[str, Any]] = listing(ModelDirectory(model))
    if as_json:
        terminal.print_json(versions)
    else:
        header = ["version", "time (UTC)", "records", "bytes", ""]
        rows = [
            [v["version"], f"{v['time']:%F %T}", v["records"], v["bytes"], _note(v)]
            for v in versions
        ]
        if (newest := versions[-1]).get("model_id") and newest.get("made_by") != "promote":
            model = f"{model} (model {newest['model_id']})"
        terminal.print_table(f"Snapshots in {model}", header, rows)


def _note(version: dict[str, Any]) -> str:
    from stream_nb.snapshots.lineage import Trace

    if sources := ", ".join(str(Trace(**each)) for each in version.get("made_from", ())):
        return f"{version['made_by']}: {sources}"
    return "damaged" if version["damaged"] else ""


def rollback(
    *,
    model: ModelPath,
    to: Annotated[int, Option(metavar="VERSION", help="As `snapshots` lists it.")],
) -> None:
    """Publish older statistics as the newest version.

    Source positions stay as they are today, so the records in between are not learned again.
    """
    from stream_nb.pipeline.maintenance import roll_back
    from stream_nb.snapshots.directory import ModelDirectory

    version = roll_back(ModelDirectory(model), to)
    log.info("Snapshot %d in %s has the statistics of snapshot %d.", version.number, model, to)
