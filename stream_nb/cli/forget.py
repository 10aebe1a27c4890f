"""The `forget` command."""

import functools
import logging
from typing import TYPE_CHECKING, Annotated

from stream_nb.cli.options import InputOptions, ModelPath, OutputOptions, names_in
from stream_nb.cli.parameters import Argument, Option
from stream_nb.errors import SettingsError, SnapshotError

if TYPE_CHECKING:
    from stream_nb.pipeline.forgetting import Forgetter
    from stream_nb.pipeline.open_model import OpenModel
    from stream_nb.records.schema import Schema
    from stream_nb.records.table import Table

log = logging.getLogger(__name__)


def forget(
    sources: Annotated[
        list[str] | None,
        Argument(metavar="[SOURCE]...", help="The records themselves: files, a topic, or -."),
    ] = None,
    *,
    model: ModelPath,
    ids: Annotated[list[str] | None, Option(metavar="A,B", help="Those with these ids.")] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="Those from this time on.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Those before this time.")] = None,
    where: Annotated[
        list[str] | None, Option(metavar="FIELD=VALUE", help="Those with this value. Repeatable.")
    ] = None,
    erase: Annotated[
        bool, Option("--erase", help="Leave no trace in DIR. This removes all older snapshots.")
    ] = False,
    again: Annotated[
        bool, Option("--again", help="Subtract records that were forgotten before.")
    ] = False,
    label: Annotated[
        str | None, Option(metavar="FIELD", help="The class's field, if the model names none.")
    ] = None,
    input_options: InputOptions,
) -> None:
    """Take records back, as if the model had never seen them.

    Several selectors narrow each other. Records that are no longer kept as events can only be
    named by a SOURCE.
    """
    from stream_nb.pipeline.open_model import open_model
    from stream_nb.pipeline.selection import Request
    from stream_nb.settings import Span
    from stream_nb.snapshots.directory import ModelDirectory
    from stream_nb.snapshots.store import LockedError

    pairs = [pair.partition("=") for pair in where or ()]
    values = {name.strip(): value for name, is_pair, value in pairs if is_pair}
    if len(values) < len(pairs):
        raise SettingsError("Give --where as FIELD=VALUE, once for each field.")
    (directory := ModelDirectory(model)).require_model()
    settings = {"label": label} if label else {}
    opening = functools.partial(open_model, directory, settings, (), Span.parse("1h", "every"))
    try:
        if (directory.path / "journal").exists():
            with opening() as opened:
                _learn_journal(opened)
        with opening() as opened:
            tables = _tables(sources, input_options, opened.learner.schema) if sources else None
            selectors = ids and names_in(ids), since, until, values, tables
            request = Request(*selectors, erase=erase, again=again, strict=input_options.strict)
            count, warnings = _forgetter(opened).forget(request)
    except LockedError:
        raise SnapshotError(
            f"Another process is writing to {directory}. Stop it first, or if it has --http, ask "
            "it with POST /forget."
        ) from None
    for warning in warnings:
        log.warning("%s", warning)
    log.info(
        "Forgot %s record%s. Snapshot %d in %s holds %s.%s",
        *(f"{count:,}", "s" * (count != 1), directory.next_number() - 1, model),
        *(f"{opened.learner.records:,}", " All that was forgotten is erased." * erase),
    )


def _tables(sources: list[str], options: InputOptions, schema: "Schema") -> list["Table"]:
    from stream_nb.cli.run_config import run_config
    from stream_nb.connectors.source import SourceBatch, SourceConfig
    from stream_nb.pipeline.schema_check import expecting

    if options.follow or options.labels or options.rejected:
        raise SettingsError("`forget` takes no --follow, --labels or --rejected. Leave that out.")
    config = run_config(sources, options, OutputOptions(), bounded=True)
    source = config.endpoints.source()
    try:
        items = source.read(SourceConfig(expecting(config.options, schema), until_end=True))
        return [item.table for item in items if isinstance(item, SourceBatch)]
    finally:
        source.close()


def _learn_journal(opened: "OpenModel") -> None:
    """A killed `serve --learn` may have answered for records that no snapshot has yet."""
    from stream_nb.pipeline.build import RunConfig
    from stream_nb.server.backends import LearnerBackend
    from stream_nb.server.journal import Journal

    journal = Journal.of(opened.writer.directory, positions := opened.progress.positions)
    if next(journal.entries_after(journal.position_in(positions)), None):
        backend = LearnerBackend(config := RunConfig(), opened, by_http=True)
        with backend.pipeline.running() as slices:
            for batch in slices:
                backend.on_slice(batch)
                if not backend.is_starting:
                    config.stop.set()


def _forgetter(opened: "OpenModel") -> "Forgetter":
    from stream_nb.evaluation.metrics import Metrics
    from stream_nb.labels.joiner import Joiner, Resuming
    from stream_nb.labels.label_queue import LabelQueue
    from stream_nb.pipeline.commit import Checkpointer, Stateful
    from stream_nb.pipeline.forgetting import Forgetter
    from stream_nb.pipeline.scoring import ModelLock
    from stream_nb.server.journal import erase_journals

    learner, progress, joiner = opened.learner, opened.progress, None
    metrics = Metrics(learner=learner) if progress.metrics else None
    stages: dict[str, Stateful] = {"metrics": metrics} if metrics else {}
    if progress.joiner:
        joiner = Joiner([learner], None, LabelQueue(), opened.writer.attachments, Resuming())
        stages |= {"joiner": joiner, "label_queue": joiner.source}
    checkpointer = Checkpointer([], dict, opened, stages, False, False, ModelLock())
    journals = functools.partial(erase_journals, opened.writer.directory, None)
    return Forgetter(opened, joiner, metrics, checkpointer, journals)
