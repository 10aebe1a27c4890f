"""A replay: tests and trains one or more models side by side, and gives the score as plain data."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from stream_nb.connectors.source import (
    Origin,
    Source,
    SourceBatch,
    SourceConfig,
    SourceEvent,
    SourceStream,
    numbering,
)
from stream_nb.errors import RecordError, SettingsError
from stream_nb.evaluation.model_selection import Candidate, Frozen, ranked, variants
from stream_nb.evaluation.report import FIGURES, is_sorted_by_label
from stream_nb.labels.delay import Delay
from stream_nb.learner.learner import Learner
from stream_nb.pipeline.build import RunConfig, Task, build_pipeline
from stream_nb.pipeline.checkpoint import PipelineState
from stream_nb.pipeline.open_model import new_learner, resumed
from stream_nb.pipeline.pipeline import Pipeline
from stream_nb.records.table import Table
from stream_nb.records.values import shown
from stream_nb.snapshots.directory import ModelDirectory

MAX_WINDOW = 100_000


@dataclass(frozen=True)
class ReplayOptions:
    """The options of `stream-nb replay` that decide its figures, by the same names."""

    model: str | None = None
    frozen: bool = False
    delay: str | None = None
    shuffle: int | None = None
    compare: Sequence[str] | None = None
    against: str | None = None
    positive: str | None = None
    window: int = 1000
    rank_by: str | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.window <= MAX_WINDOW:
            raise SettingsError(f"window is {self.window}. Give from 1 to {MAX_WINDOW:,} records.")
        if self.rank_by not in (None, *FIGURES):
            raise SettingsError(f"--rank-by is {self.rank_by!r}. Give one of {', '.join(FIGURES)}.")
        if self.against not in (None, "river"):
            raise SettingsError(f"--against is {self.against!r}, and can only be 'river'.")
        if self.frozen and not self.model:
            raise SettingsError("--frozen needs a model that has learned. Name it with --model.")
        if self.against and self.model:
            raise SettingsError(
                "river cannot start from a snapshot. Leave out --model or --against."
            )


class Replayed(NamedTuple):
    result: dict[str, Any]  # what `replay --json` prints
    learner: Learner  # the best of our own models, which all but the ranking describes
    misfits: Mapping[str | None, RecordError]  # the first of each field


class TableSource(Source):
    """Records that are in memory already, in tables of any size."""

    def __init__(self, name: str, tables: Iterable[Table]) -> None:
        self._origin, self._tables = Origin(name), tables

    def read(self, config: SourceConfig) -> SourceStream:
        done = 0
        for table in self._tables:
            yield SourceBatch(self._origin, table, numbering(done, table.size), lambda _: {})
            done += table.size
        yield SourceEvent.END


def run_to_end(pipeline: Pipeline) -> None:
    with pipeline.running() as steps:
        for _ in steps:
            pass


def run_replay(
    config: RunConfig,
    settings: Mapping[str, Any],
    options: ReplayOptions,
    *,
    source: Source | None = None,
    run: Callable[[Pipeline], None] = run_to_end,
) -> Replayed:
    """Replay the sources of `config`, or `source`. A command's `run` also shows the progress."""
    delay = Delay.parse(options.delay or "")
    state = ModelDirectory(options.model).load().state if options.model else None
    if state and not config.endpoints.labels and PipelineState.of(state).needs_labels:
        config = replace(config, use_default=False)  # without its labels, all would count as that
    settings = _settings(settings, delay, options.shuffle is not None)
    candidates = _candidates(state, settings, options)
    pipeline = build_pipeline(config, _task(candidates, delay, options.shuffle), source)
    run(pipeline)
    rank_by = options.rank_by or ("accuracy" if options.positive is None else "average_precision")
    ranking = ranked(candidates, rank_by)
    winner, report = next(pair for pair in ranking if pair[0].changes is not None)
    schema = winner.learner.schema
    result = report | {
        "label": schema.settings.label,
        **_record_counts(pipeline),
        "interrupted": config.stop.is_set(),
        "frozen": options.frozen,
        "sorted_by_label": is_sorted_by_label(report),
        "fields": {name: field.kind for name, field in schema.fields.items()},
    }
    if len(candidates) > 1:
        rows = [
            {"name": candidate.name, "settings": candidate.changes}
            | {figure: own[figure] for figure in FIGURES}
            for candidate, own in ranking
        ]
        result |= {"winner": winner.name, "ranked_by": rank_by, "comparison": rows}
    return Replayed(result, winner.learner, pipeline.rejections.first_misfits)


def check_positive(replayed: Replayed, positive: str | None) -> None:
    if positive is not None and "positive" not in replayed.result:
        raise SettingsError(
            f"No record has the label {positive!r} that --positive names. "
            f"The classes are {shown(replayed.learner.classes.names)}."
        )


def _settings(given: Mapping[str, Any], delay: Delay | None, shuffled: bool) -> dict[str, Any]:
    settings = dict(given)
    if delay and delay.field:  # no prediction can know when its label comes
        settings["fields"] = {**settings.get("fields", {}), delay.field: "ignored"}
    if delay or shuffled:  # the labels are there, however the model got its own
        settings = {"label_wait": None, "default_label": None} | settings
    return settings


def _candidates(
    state: dict[str, Any] | None, settings: dict[str, Any], options: ReplayOptions
) -> list[Candidate]:
    """One for each combination to compare. Each is new, or a copy of the stored model."""
    candidates = []
    for name, changes in variants(options.compare or ()).items():
        if state:
            stored = (Frozen if options.frozen else Learner).from_state(copy.deepcopy(state))
            learner = resumed(stored, settings | changes, learning=not options.frozen)
        else:
            learner = new_learner(settings | changes)
        candidates.append(Candidate(name, learner, changes, options.window, options.positive))
    if options.against:
        from stream_nb.evaluation.river_learner import RiverLearner

        river = RiverLearner(candidates[0].learner.schema)
        candidates.append(Candidate("river", river, None, options.window, options.positive))
    return candidates


def _task(candidates: Sequence[Candidate], delay: Delay | None, shuffle: int | None) -> Task:
    # Records are typed for one candidate, which must read their times if any other needs them.
    first = max(candidates, key=lambda candidate: candidate.learner.settings.timed)
    others = [candidate for candidate in candidates if candidate is not first]
    return Task(
        lambda: first.learner,
        metrics=first.metrics,
        candidates=others,
        delay=delay,
        shuffle=shuffle,
    )


def _record_counts(pipeline: Pipeline) -> dict[str, Any]:
    """Of the records and values that were not scored, once the replay has run."""
    joiner, metrics = pipeline.joiner, pipeline.scorer.metrics
    counts = {"rejected": pipeline.rejections.count, "unlabelled": pipeline.unlabelled}
    counts["misfits"] = pipeline.rejections.misfits
    counts["provisional"] = joiner.counts["waiting"] if joiner and joiner.has_default else 0
    if joiner and metrics:  # an event that got its label later is not unlabelled
        counts["unlabelled"] = joiner.events - metrics.records
    return counts | ({"late": joiner.counts} if joiner and not joiner.is_delay else {})
