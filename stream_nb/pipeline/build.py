"""Builds a pipeline. This is the one place that knows which stages a run has."""

import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from stream_nb.connectors.endpoints import Endpoints, is_pipe
from stream_nb.connectors.files.sink import Ledger
from stream_nb.connectors.sink import Sink
from stream_nb.connectors.source import Source, SourceConfig
from stream_nb.errors import SettingsError
from stream_nb.evaluation.metrics import Metrics
from stream_nb.evaluation.model_selection import Candidate
from stream_nb.evaluation.monitor import Monitor
from stream_nb.formats.format import ReadOptions
from stream_nb.labels.arrivals import check_first_events
from stream_nb.labels.delay import Delay, DelayedLabels
from stream_nb.labels.feed import LabelFeed
from stream_nb.labels.joiner import Joiner, Resuming
from stream_nb.labels.label_queue import LabelQueue
from stream_nb.learner.learner import Learner
from stream_nb.pipeline.commit import Checkpointer, Committer, Stateful
from stream_nb.pipeline.gate import Gate, GatedTyping
from stream_nb.pipeline.label_input import LabelInput
from stream_nb.pipeline.open_model import OpenModel
from stream_nb.pipeline.pipeline import Pipeline, RunStats, Stage
from stream_nb.pipeline.predictions import PredictionLayout, PredictionWriter
from stream_nb.pipeline.reject_rate import check_reject_rate
from stream_nb.pipeline.rejections import Rejections
from stream_nb.pipeline.schema_check import SchemaCheck, expecting
from stream_nb.pipeline.scoring import LearnOnly, ModelLock, Scorer, TestThenTrain, WithCandidates
from stream_nb.pipeline.shuffle import shuffled
from stream_nb.pipeline.typing_stage import TypingStage
from stream_nb.snapshots.attachments import Attachments
from stream_nb.snapshots.lineage import Trace

if TYPE_CHECKING:
    from stream_nb.evaluation.crosscheck.comparison import Comparison


@dataclass(frozen=True)
class RunConfig:
    """What a run reads and writes, and how."""

    endpoints: Endpoints = field(default_factory=Endpoints)
    options: ReadOptions = field(default_factory=ReadOptions)
    layout: PredictionLayout | None = None  # of the predictions, if they are written
    strict: bool = False
    until_end: bool = False
    again: bool = False
    no_labels: bool = False  # confirms that the source of labels is left out
    end_waits: bool = False  # confirms that a new setting cuts waits short
    use_default: bool = True  # if not, an event is neither learned nor scored until it has a label
    stop: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class Task:
    """What a run does with its records."""

    model: Callable[[], Learner]
    learning: bool = True
    saved_to: OpenModel | None = None
    metrics: Metrics | None = None
    monitor: Monitor | None = None
    lock: ModelLock = field(default_factory=ModelLock)
    gate: Gate | None = None  # if records may be forgotten while it runs
    trace_of: Callable[[Learner], Trace] | None = None  # of a model that the run does not save
    # For a replay or a cross-check:
    candidates: Sequence[Candidate] = ()  # further models, on the same records
    delay: Delay | None = None
    shuffle: int | None = None  # a seed
    comparison: "Comparison | None" = None

    @classmethod
    def learn(cls, model: OpenModel, metrics: Metrics | None) -> "Task":
        return cls(lambda: model.learner, saved_to=model, metrics=metrics)


def build_pipeline(config: RunConfig, task: Task, source: Source | None = None) -> Pipeline:
    """`source` stands in for the named ones. A task that is saved resumes from its snapshot."""
    endpoints, saved = config.endpoints, task.saved_to
    source = source or endpoints.source()
    ledger = Ledger(saved.writer.directory, saved.version) if saved else None
    sinks = endpoints.sinks(ledger, task.learning)
    label_input = _label_input(endpoints, task)
    joiner = _joiner(config, task, label_input)
    own_place = saved.writer.directory.store.rejected if saved and task.learning else None
    stats = RunStats()
    typing = functools.partial(GatedTyping, gate=task.gate) if task.gate else TypingStage
    committer = _committer(task, endpoints.follow, source, sinks, joiner, label_input, stats)
    return Pipeline(
        config=_source_config(config, task),
        source=source,
        schema_check=_schema_check(config, task, joiner),
        typing=typing(task.model, task.learning, config.strict),
        stages=_stages(config, task, joiner),
        rejections=Rejections(sinks, endpoints.rejected_place or own_place, config.strict),
        label_input=label_input,
        joiner=joiner,
        scorer=_scorer(config, task),
        writer=_writer(config, task, sinks, committer, stats),
        sinks=sinks,
        committer=committer,
        stats=stats,
    )


def _source_config(config: RunConfig, task: Task) -> SourceConfig:
    progress = task.saved_to.progress if task.saved_to else None
    positions, model_id = (
        (dict(progress.positions), progress.model_id) if progress else (None, None)
    )
    options = expecting(config.options, task.model().schema)
    return SourceConfig(
        options, positions, config.again, config.until_end, config.stop, model_id=model_id
    )


def _schema_check(config: RunConfig, task: Task, joiner: Joiner | None) -> SchemaCheck:
    learner, layout = task.model(), config.layout
    may_only_predict = not task.learning or bool(layout and learner.records)
    return SchemaCheck(
        learner.schema,
        layout.keep if layout else (),
        task.learning,
        needs_label=not (may_only_predict or (joiner and joiner.expects_labels)),
        labels_may_follow=bool(joiner and task.saved_to),
    )


def _stages(config: RunConfig, task: Task, joiner: Joiner | None) -> list[Stage]:
    """Those between typing and the joiner, in order."""
    is_first = task.saved_to and not task.saved_to.version and _are_files_at_rest(config.endpoints)
    stages: list[Stage | None] = [
        check_first_events if is_first and joiner and joiner.expects_labels else None,
        task.delay.with_times if task.delay else None,
        None if config.strict else check_reject_rate,
        None if task.shuffle is None else _shuffle(config, task, task.shuffle, joiner),
        task.gate.watch if task.gate else None,
    ]
    return [stage for stage in stages if stage]


def _are_files_at_rest(endpoints: Endpoints) -> bool:
    return not endpoints.follow and endpoints.only_files


def _shuffle(config: RunConfig, task: Task, seed: int, joiner: Joiner | None) -> Stage:
    settings, layout = task.model().settings, config.layout
    if seed < 0:
        raise SettingsError(f"shuffle is {seed}. Give a seed of 0 or more.")
    if config.endpoints.follow:
        raise SettingsError("--shuffle needs the whole input, so it cannot --follow a file.")
    timed = task.delay and not task.delay.span.records
    if timed or settings.label_wait or config.endpoints.labels:
        raise SettingsError(
            "Shuffled records are out of step with late labels. Leave out --shuffle, or have the "
            "labels in the records and give --delay as a number of records."
        )
    if layout and layout.source:
        raise SettingsError(
            "Shuffled predictions cannot say which source they are from. Join the sources into "
            "one, or leave out --output."
        )
    roles = [settings.roles[role] for role in ("id", "time") if role in settings.roles]
    copied = [*roles, *(layout.keep if layout else ())] if layout or joiner else None
    return functools.partial(shuffled, seed=seed, copied=copied)


def _label_input(endpoints: Endpoints, task: Task) -> LabelInput | None:
    sources, labels, learner = endpoints.sources, endpoints.labels, task.model()
    if not labels:
        return None
    if learner.settings.id is None:
        raise SettingsError("A label finds its event by id. Name that field, with --id.")
    if set(sources) & set(labels):
        raise SettingsError("Labels on the same stream are joined anyway. Leave out --labels.")
    feed = LabelFeed(
        learner,
        is_pipe=any(map(is_pipe, labels)),
        at_rest=not endpoints.follow and all(Path(name).is_file() for name in labels),
        backfill=_are_files_at_rest(endpoints) and learner.settings.label_wait is not None,
    )
    return LabelInput(endpoints.label_source(), feed)


def _joiner(config: RunConfig, task: Task, labels: LabelInput | None) -> Joiner | None:
    endpoints, saved, settings = config.endpoints, task.saved_to, task.model().settings
    if not (task.learning and (settings.id is not None or task.delay)):
        return None
    at_rest = not endpoints.follow and bool(endpoints.source_files)
    needs_time = settings.label_wait and settings.wait.seconds and config.use_default
    if needs_time and settings.time is None and at_rest:
        raise SettingsError(
            f"In a file, a wait of {settings.label_wait} needs each record's time. Name the field "
            "(--time), or give --label-wait as a number of events."
        )
    if task.delay and (labels or settings.label_wait is not None):
        raise SettingsError("--delay holds back labels that are there. These are late already.")
    if saved and saved.progress.needs_labels and not (labels or config.no_labels):
        raise SettingsError(
            "This model gets its labels from a source of their own, and would miss them all. "
            "Name that source again, with --labels. If there is none any more, add --no-labels."
        )
    learners = [task.model(), *(candidate.learner for candidate in task.candidates)]
    for learner in () if saved and saved.progress.joiner else learners:
        learner.model.release_all()  # this run has none of the events that it may have kept
    return Joiner(
        learners,
        task.metrics,
        labels.feed if labels else DelayedLabels(task.delay) if task.delay else LabelQueue(),
        saved.writer.attachments if saved else Attachments(),
        Resuming(saved.reset if saved else (), config.end_waits, config.use_default),
    )


def _scorer(config: RunConfig, task: Task) -> Scorer:
    if not (config.layout or task.metrics or task.comparison):
        return LearnOnly()
    explains = bool(config.layout and config.layout.explain)
    scorer = TestThenTrain(task.metrics, explains, task.lock, task.comparison, task.monitor)
    return WithCandidates(scorer, task.candidates) if task.candidates else scorer


def _writer(
    config: RunConfig, task: Task, sinks: Sequence[Sink], committer: Committer, stats: RunStats
) -> PredictionWriter | None:
    if config.layout is None:
        return None
    resumes = task.saved_to and task.saved_to.positions_only
    return PredictionWriter(
        sinks,
        config.layout,
        task.trace_of or (lambda _: committer.trace),
        (lambda: stats.read_ever) if resumes else None,
    )


def _committer(
    task: Task,
    follows: bool,
    source: Source,
    sinks: Sequence[Sink],
    joiner: Joiner | None,
    labels: LabelInput | None,
    stats: RunStats,
) -> Committer:
    positions = labels.feed.positions if labels else None
    label_positions = positions.state if positions else dict
    if task.saved_to is None:
        return Committer(sinks, label_positions)
    stages: dict[str, Stateful | None] = {"metrics": task.metrics, "stats": stats}
    stages |= {"label_positions": positions}
    stages |= {"joiner": joiner, "label_queue": joiner.source} if joiner else {}
    stateful = {name: stage for name, stage in stages.items() if stage is not None}
    progress = task.saved_to.progress.replace(has_label_source=bool(labels))
    saved = task.saved_to._replace(progress=progress)
    start_moves = source.start_moves or bool(labels and labels.source.start_moves)
    return Checkpointer(sinks, label_positions, saved, stateful, start_moves, follows, task.lock)
