"""A replay: which models it tests and trains side by side, and what became of its records."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

from stream_nb.errors import SettingsError
from stream_nb.evaluation.metrics import Metrics
from stream_nb.evaluation.model_selection import Candidate, Frozen, variants
from stream_nb.labels.delay import Delay
from stream_nb.learner.learner import Learner
from stream_nb.pipeline.build import Task
from stream_nb.pipeline.learning import new_learner, resumed
from stream_nb.pipeline.pipeline import Pipeline
from stream_nb.snapshots.directory import ModelDirectory


def replay_settings(
    settings: dict[str, Any], delay: Delay | None, shuffled: bool
) -> dict[str, Any]:
    if delay and delay.field:  # no prediction can know when its label comes
        settings = settings | {"fields": settings["fields"] | {delay.field: "ignored"}}
    if delay or shuffled:  # the labels are there, however the model got its own
        settings = {"label_wait": None, "default_label": None} | settings
    return settings


def replay_candidates(
    settings: dict[str, Any],
    model: str | None,
    compare: Iterable[str],
    *,
    window: int,
    frozen: bool,
    with_river: bool,
) -> list[Candidate]:
    """One for each combination in `compare`. Each is new, or a copy of the stored `model`."""
    if frozen and not model:
        raise SettingsError("--frozen needs a model that has learned. Name it with --model.")
    if with_river and model:
        raise SettingsError("river cannot start from a snapshot. Leave out --model or --against.")
    state = ModelDirectory(model).load().state if model else None
    candidates = []
    for name, changes in variants(compare).items():
        if state:
            stored = (Frozen if frozen else Learner).from_state(copy.deepcopy(state))
            learner = resumed(stored, settings | changes, learning=not frozen)
        else:
            learner = new_learner(settings | changes)
        candidates.append(Candidate(name, learner, Metrics(window, live=False), changes))
    if with_river:
        from stream_nb.evaluation.river_learner import RiverLearner

        river = RiverLearner(candidates[0].learner.schema)
        candidates.append(Candidate("river", river, Metrics(window, live=False), None))
    return candidates


def replay_task(candidates: Sequence[Candidate], delay: Delay | None, shuffle: int | None) -> Task:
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


def record_counts(pipeline: Pipeline) -> dict[str, Any]:
    """Of the records that were not scored, once the replay has run."""
    joiner, metrics = pipeline.joiner, pipeline.scorer.metrics
    counts = {"rejected": pipeline.rejections.count, "unlabelled": pipeline.unlabelled}
    if joiner and metrics:  # an event that got its label later is not unlabelled
        counts["unlabelled"] = joiner.events - metrics.records
    return counts | ({"late": joiner.counts} if joiner and not joiner.delay else {})
