"""Sets up a replay's models, and runs them over the sources."""

import copy
import functools
import logging
import re
from typing import Any

from stream_nb.cli import jobs, running
from stream_nb.cli.options import Input, Writing
from stream_nb.cli.replay_options import Trial
from stream_nb.errors import SettingsError
from stream_nb.evaluation.metrics import Metrics
from stream_nb.evaluation.model_selection import Candidate, Frozen, variants
from stream_nb.labels.delay import Delay
from stream_nb.labels.joiner import Joiner
from stream_nb.learner.learner import Learner
from stream_nb.pipeline.job import Job
from stream_nb.pipeline.learning import new_learner, resumed
from stream_nb.pipeline.replay.rivals import beside
from stream_nb.pipeline.replay.shuffle import shuffled
from stream_nb.settings import Span
from stream_nb.snapshots.directory import ModelDirectory

log = logging.getLogger(__name__)


def entrants_for(
    settings: dict[str, Any], model: str | None, trial: Trial, window: int
) -> list[Candidate]:
    if trial.frozen and not model:
        raise SettingsError("--frozen needs a model that has learned. Name it with --model.")
    if trial.against and model:
        raise SettingsError("river cannot start from a snapshot. Leave out --model or --against.")
    delay = _delay_of(trial)
    if delay and delay.field:  # no prediction can know when its label comes
        settings = settings | {"fields": settings["fields"] | {delay.field: "ignored"}}
    if delay or trial.shuffle is not None:  # the labels are there, however the model got its own
        settings = {"label_wait": None, "default_label": None} | settings
    state = ModelDirectory(model).load().state if model else None
    entrants = []
    for name, changes in variants(trial.compare or ()).items():
        wanted = settings | changes
        learner = _resumed(state, wanted, trial.frozen) if state else new_learner(wanted)
        entrants.append(Candidate(name, learner, Metrics(window, live=False), changes))
    if trial.against:
        from stream_nb.evaluation.river_learner import RiverLearner

        rival = RiverLearner(entrants[0].learner.schema)
        entrants.append(Candidate("river", rival, Metrics(window, live=False), None))
    return entrants


def run(
    entrants: list[Candidate], sources: list[str], trial: Trial, given: Input, writing: Writing
) -> dict[str, Any]:
    """Returns what became of the records."""
    if writing.output and trial.compare:
        raise SettingsError(
            "--output takes the predictions of one model, and --compare has several. "
            "Keep the winner with --write-config, and replay with that."
        )
    # Records are typed for one entrant, which must read their times if any other needs them.
    first = max(entrants, key=lambda entrant: entrant.learner.settings.timed)
    given.until_end = True
    job = jobs.new_job(sources, lambda: first.learner, given, writing)
    if delay := _delay_of(trial):
        job.joiner = Joiner(first.learner, job.joiner.feed if job.joiner else None, delay)
    if trial.shuffle is not None:
        _shuffle(job, trial.shuffle, delay)
    with beside(job, [entrant for entrant in entrants if entrant is not first]):
        running.run_afresh(job, given, first.metrics)
    log.info("%s", running.summary(job))
    counts = {"rejected": job.tally.rejected, "unlabelled": job.tally.unlabelled}
    if job.joiner:  # an event that got its label later is not unlabelled
        counts["unlabelled"] = job.joiner.events - first.metrics.records
    late = {"late": job.joiner.counts} if job.joiner and not delay else {}
    return counts | late | {"interrupted": job.reading.stop.is_set()}


def _delay_of(trial: Trial) -> Delay | None:
    text = (trial.delay or "").strip()
    if text in ("", "0"):
        return None
    return Delay(Span.parse(text, "--delay")) if re.match(r"[-\d.]", text) else Delay(field=text)


def _resumed(state: dict[str, Any], settings: dict[str, Any], frozen: bool) -> Learner:
    learner = (Frozen if frozen else Learner).from_state(copy.deepcopy(state))
    return resumed(learner, settings, learning=not frozen)


def _shuffle(job: Job, seed: int, delay: Delay | None) -> None:
    if seed < 0:
        raise SettingsError(f"shuffle is {seed}. Give a seed of 0 or more.")
    if job.reading.follow:
        raise SettingsError("--shuffle needs the whole input, so it cannot --follow a file.")
    settings, layout = job.model().settings, job.predictions.layout if job.predictions else None
    timed = delay and not delay.span.records
    if timed or settings.label_wait or (job.joiner and job.joiner.feed):
        raise SettingsError(
            "Shuffled records are out of step with late labels. Leave out --shuffle, or have the "
            "labels in the records and give --delay as a number of records."
        )
    if layout and layout.source:
        raise SettingsError(
            "Shuffled predictions cannot say which source they are from. Join the sources into "
            "one, or leave out --output."
        )
    copied = None
    if layout or job.joiner:
        roles = [settings.roles[role] for role in ("id", "time") if role in settings.roles]
        copied = [*roles, *(layout.keep if layout else ())]
    job.reorder = functools.partial(shuffled, seed=seed, copied=copied)
