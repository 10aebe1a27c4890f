"""Learning from a DataFrame, at rest or streaming."""

import logging
import os
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.streaming.query import StreamingQuery

from stream_nb.classifier.naive_bayes import NaiveBayes
from stream_nb.connectors.files.output import Output
from stream_nb.connectors.files.sink import Ledger
from stream_nb.connectors.kafka.bookmark import offsets_in
from stream_nb.connectors.source import Positions
from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.integrations.spark.job import check, learned_from
from stream_nb.integrations.spark.partial import LearnedOffsets, Partial
from stream_nb.learner.learner import Learner
from stream_nb.pipeline.checkpoint import Checkpoint, PipelineState
from stream_nb.pipeline.open_model import new_learner, resumed
from stream_nb.pipeline.reject_rate import mostly_refused
from stream_nb.records.inference import SAMPLE
from stream_nb.snapshots.directory import ModelDirectory, Snapshot
from stream_nb.snapshots.store import REJECTED

log = logging.getLogger(__name__)


def learn(
    dataframe: DataFrame,
    label: str,
    *,
    rejected: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> NaiveBayes:
    """A new model of the rows. `settings` are those of `NaiveBayes`.

    A row that is refused raises RecordError, unless `rejected` names a file to keep such rows in.
    """
    if dataframe.isStreaming:
        raise SettingsError("This DataFrame is a stream. Learn from it with learn_stream.")
    base = new_learner({"label": label, **settings})
    check(dataframe, base)
    output = Output(os.fspath(rejected)) if rejected else None
    if output and output.size:
        raise SettingsError(f"{output.path} exists. Name another file for the refused rows.")
    whole, result = learned_from(
        dataframe, Checkpoint(base), LearnedOffsets({}), strict=output is None
    )
    _check_first(whole.learner, result, least=1)
    if output:
        with closing(output):
            _keep_rejected(result, output, str(output.path))
    return NaiveBayes._of(whole)


def learn_stream(
    dataframe: DataFrame,
    label: str | None = None,
    *,
    model: str | os.PathLike[str],
    checkpoint: str | os.PathLike[str],
    trigger: Mapping[str, Any] | None = None,
    **settings: Any,
) -> StreamingQuery:
    """Start a query that adds each micro-batch to a model directory, once.

    `checkpoint` is Spark's checkpoint location, and `trigger` holds the arguments of its trigger.
    """
    if not dataframe.isStreaming:
        raise SettingsError("This DataFrame is not a stream. Learn from it with learn.")
    directory, settings = ModelDirectory(model), settings | ({"label": label} if label else {})
    check(dataframe, _resumed(directory.load() if directory.versions() else None, settings).learner)
    stream = dataframe.writeStream.option("checkpointLocation", os.fspath(checkpoint))
    stream = stream.trigger(**trigger or {"processingTime": "10 seconds"})
    return stream.foreachBatch(lambda rows, n: _add_batch(rows, n, directory, settings)).start()


def _add_batch(
    rows: DataFrame, number: int, directory: ModelDirectory, settings: Mapping[str, Any]
) -> None:
    """The snapshot says which batch is next, since Spark runs one again that it has not noted."""
    key = f"spark:{rows.sparkSession.sparkContext.getLocalProperty('sql.streaming.queryId')}"
    with directory.writer() as writer:
        snapshot = directory.load() if directory.versions() else None
        base = _resumed(snapshot, settings)
        expected = base.progress.positions.get(key, 0)
        if number < expected:
            log.info("Micro-batch %d is in %s already.", number, directory)
            return
        if number > expected:
            raise StreamNBError(
                f"Spark's checkpoint is at micro-batch {number}, but {directory} needs {expected} "
                "next: it is another model, or has lost a snapshot. Use a new checkpoint location. "
                "Kafka messages that the model holds are then skipped; other rows count again."
            )
        before, by = _before_query(base.progress, key, snapshot)
        (learner, progress), result = learned_from(
            rows, base, LearnedOffsets(offsets_in(before), by), strict=False
        )
        if not base.learner.records:
            _check_first(learner, result, least=SAMPLE)
        after = progress.positions | {key: number + 1}
        query = {"query": key, "before": before, "by": by, "after": after}
        progress = progress.replace(positions=after, spark=query)
        ledger = Ledger(directory, snapshot.version.number if snapshot else 0)
        output = Output(directory.path / REJECTED)
        ledger.adopt(output, always_ours=True)
        ledger.begin(rewindable=True)
        with closing(output):
            _keep_rejected(result, output, directory.store.rejected)
            ledger.sync()
        writer.publish(Checkpoint(learner, progress).state())
        ledger.close()


def _before_query(
    progress: PipelineState, key: str, snapshot: Snapshot | None
) -> tuple[Positions, float]:
    """How far others had read, and by when. A query's own offsets do not count, because a join
    reorders its rows."""
    positions, last = progress.positions, progress.spark
    by = snapshot.version.time.timestamp() + 1 if snapshot else 0.0  # its name has whole seconds
    if last and last["query"] == key and offsets_in(last["after"]) == offsets_in(positions):
        return dict(last["before"]), last.get("by", by)
    return dict(positions), by


def _resumed(snapshot: Snapshot | None, settings: Mapping[str, Any]) -> Checkpoint:
    if snapshot is None:
        return Checkpoint(new_learner(settings))
    learner, progress = Checkpoint.from_state(snapshot.state)
    return Checkpoint(resumed(learner, settings), progress)


def _check_first(learner: Learner, result: Partial, least: int) -> None:
    """The first rows of a model show whether the settings fit, if they are at `least` so many."""
    refused = result.refused
    if mostly_refused(refused, max(result.read, least)):
        raise StreamNBError(
            f"{refused:,} of {result.read:,} records were refused, so a setting is probably "
            f"wrong, and nothing was learned. The first was: {result.first_rejected}"
        )
    if result.read - refused >= least and not learner.records:
        raise SettingsError(
            f"None of the {result.read:,} records has the label {learner.settings.label!r}. "
            "Check its name."
        )


def _keep_rejected(result: Partial, output: Output, place: str) -> None:
    if refused := result.refused:
        output.write(bytes(result.rejected))
        log.warning("Refused %s of %s records. See %s.", f"{refused:,}", f"{result.read:,}", place)
