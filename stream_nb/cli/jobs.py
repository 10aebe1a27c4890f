"""Builds a pipeline job from the options."""

import functools
from collections.abc import Callable
from pathlib import Path

from stream_nb.cli import kafka_jobs
from stream_nb.cli.options import Input, Writing, names_in
from stream_nb.connectors.kafka.address import is_kafka
from stream_nb.connectors.kafka.options import EARLIEST
from stream_nb.connectors.output import STDOUT, Output
from stream_nb.connectors.source import SourceConfig
from stream_nb.connectors.sources import STDIN, expand, read_sources
from stream_nb.errors import SettingsError
from stream_nb.formats.format import Options
from stream_nb.labels.feed import LabelFeed
from stream_nb.labels.joiner import Joiner
from stream_nb.learner.learner import Learner
from stream_nb.pipeline.job import Job
from stream_nb.pipeline.learning import Learning
from stream_nb.pipeline.predictions import Layout, PredictionWriter
from stream_nb.pipeline.rejections import Rejections
from stream_nb.snapshots.directory import ModelDirectory
from stream_nb.snapshots.store import REJECTED


def reading_of(given: Input) -> SourceConfig:
    named = {name: getattr(given, name) for name in Options._fields if hasattr(given, name)}
    options = Options(**named, header=not given.no_header)
    until_end = given.until_end or given.end is not None
    return SourceConfig(
        options, follow=given.follow, until_end=until_end, accept_gap=given.accept_gap
    )


def labels_of(given: Input) -> list[str]:
    return expand([given.labels]) if given.labels else []


def new_job(
    sources: list[str],
    model: Callable[[], Learner],
    given: Input,
    writing: Writing | None = None,
    learning: bool = True,
) -> Job:
    labels = labels_of(given) if learning else []
    targets = [writing.output if writing else None, given.rejected]
    check_targets(sources + labels, targets)
    relay = kafka_jobs.relay_for(sources + labels, targets, given)
    rejected = kafka_jobs.output_to(given.rejected, relay) if given.rejected else None
    source = functools.partial(read_sources, sources)
    job = Job(source, reading_of(given), model, Rejections(rejected), learning, given.strict)
    if relay:
        job.relay, job.reading.kafka = relay, given.options()
    job.from_stdin = STDIN in sources + labels
    if learning:
        job.joiner = _joiner(model(), sources, labels, given)
    if writing and writing.output:
        target = kafka_jobs.output_to(writing.output, relay)
        suffix = Path(writing.output).suffix.lower()[1:] if isinstance(target, Output) else ""
        layout = Layout(
            writing.output_format or (suffix if suffix in ("csv", "tsv") else "jsonl"),
            names_in(writing.keep),
            writing.top,
            writing.explain,
            source=len(sources) > 1,
            class_columns=not learning,
        )
        job.predictions = PredictionWriter(target, layout)
    elif writing and writing != Writing():
        raise SettingsError("No predictions are written. Say where they go, with --output.")
    return job


def check_targets(inputs: list[str], targets: list[str | None]) -> None:
    """No output may be a file that is read, or that another output writes."""
    paths = {Path(name).resolve() for name in inputs}
    for target in targets:
        if target and target != STDOUT and not is_kafka(target):
            path = Path(target).expanduser().resolve()
            if path in paths and not path.is_char_device():
                raise SettingsError(f"{path} is named twice. Give each output a file of its own.")
            paths.add(path)


def _joiner(learner: Learner, sources: list[str], labels: list[str], given: Input) -> Joiner | None:
    settings = learner.settings
    if settings.id is None and not labels:
        return None
    if set(sources) & set(labels):
        raise SettingsError("Labels on the same stream are joined anyway. Leave out --labels.")
    at_rest = not given.follow and any(Path(name).is_file() for name in sources)
    if settings.wait.seconds and settings.time is None and at_rest:
        raise SettingsError(
            f"In a file, a wait of {settings.label_wait} needs each record's time. Name the field "
            "(--time), or give --label-wait as a number of events."
        )
    from_pipe = any(not (is_kafka(name) or Path(name).is_file()) for name in labels)
    all_at_rest = at_rest and all(Path(name).is_file() for name in sources)
    backfill = all_at_rest and settings.label_wait is not None
    feed = LabelFeed(functools.partial(kafka_jobs.read_labels, labels), from_pipe, backfill)
    return Joiner(learner, feed if labels else None)


def outputs_of(job: Job) -> list[Output]:
    """Those that are not topics."""
    outputs = (job.predictions and job.predictions.output, job.rejections.output)
    return [output for output in outputs if isinstance(output, Output)]


def resume(job: Job, learning: Learning, directory: ModelDirectory, given: Input) -> None:
    """Make a job go on where the last one into this directory stopped."""
    job.checkpoints = learning.checkpoints
    job.checkpoints.relay = job.relay
    job.checkpoints.hurried = job.reading.kafka.start != EARLIEST
    job.reading.positions = dict(learning.checkpoints.progress.positions)
    for output in outputs_of(job):
        learning.ledger.adopt(output, given.overwrite)
    if job.rejections.output is None:
        job.rejections.output = Output(directory.path / REJECTED)
        job.rejections.place = directory.store.rejected
        learning.ledger.adopt(job.rejections.output, always_ours=True)
