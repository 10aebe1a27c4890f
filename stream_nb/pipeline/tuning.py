"""Searches for the best settings, by replaying a sample once for each change that might help.

A change is kept if it lowers the Brier score of the same records by more than chance would.
Accuracy would hide small gains, and the plain model's log loss mostly measures how sure of itself
it is. The search sees only the first part of the sample. The rest grades what it chose.
"""

import contextlib
import logging
import math
import random
import time
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from stream_nb.errors import RecordError, StreamNBError
from stream_nb.evaluation.metrics import Metrics
from stream_nb.evaluation.record_scores import RECORD_SCORE, score_records
from stream_nb.learner.learner import Learner, Predictions
from stream_nb.native.arrays import Array
from stream_nb.pipeline.build import RunConfig, Task, build_pipeline
from stream_nb.pipeline.replay import TableSource, run_to_end
from stream_nb.records import frames
from stream_nb.records.schema import Record, Schema
from stream_nb.records.table import Table
from stream_nb.records.values import is_sequence, spelling
from stream_nb.settings import Field, Settings

MIN_RECORDS = 200  # with a label; fewer cannot tell a gain from chance

_SECONDS = 20.0  # of processor time, for the changes to fields
_CHOOSING = 0.7  # of the sample
_WARM_UP = 0.1  # of the records, which say more about how a model starts than how it goes on
_MIN_GAIN = 0.01  # of the Brier score
_MIN_Z = 2.5  # standard errors, which chance passes once in 160 trials
_SORTED_RUNS = 10  # for each class, at most
_LOOKED_AT = 1000  # values of a field, to see what it could be
_MANY = 20  # distinct values
_WIDE = 8  # fields

Fields = dict[str, Field]


class Grade(NamedTuple):
    accuracy: float
    log_loss: float


class Tuned(NamedTuple):
    """What won, which may be nothing, and how it and the default did on the records held out."""

    fields: Fields
    adaptive: bool
    held_out: int
    best: Grade
    default: Grade
    shuffled: bool  # since the sample was sorted by label
    complete: bool  # whether there was time for every trial


def tune(schema: Schema, records: Sequence[Record], try_adaptive: bool) -> Tuned | None:
    """`schema` has the kinds that were inferred. None if there are too few labels to go by."""
    default = msgspec.structs.replace(
        schema.settings, fields=schema.fields, label_wait=None, default_label=None
    )
    whole = frames.from_records(records)
    by_default = _replayed(default, whole)
    classes = len(np.unique(by_default["truth"]))
    if len(by_default) < MIN_RECORDS or classes < 2:
        return None
    shuffled = bool(np.count_nonzero(np.diff(by_default["truth"])) < _SORTED_RUNS * classes)
    trials = _trials(schema, records, shuffled)
    if shuffled:
        records = random.Random(0).sample(records, len(records))
        whole = frames.from_records(records)
        by_default = _replayed(default, whole)
    choosing = frames.from_records(records[: int(_CHOOSING * len(records))])
    best, seen, complete = _search(default, choosing, trials, try_adaptive)
    if seen >= len(by_default):  # the labels end before the records that were held out
        return None
    by_best = by_default if best == default else _replayed(best, whole)
    refuses = len(by_best) != len(by_default)
    if refuses or by_best["brier"][seen:].sum() >= by_default["brier"][seen:].sum():
        best, by_best = default, by_default
    grades = _grade(by_best[seen:]), _grade(by_default[seen:])
    changed = {
        name: field for name, field in best.fields.items() if field != schema.fields.get(name)
    }
    adaptive = best.adaptive and not default.adaptive
    return Tuned(changed, adaptive, len(by_default) - seen, *grades, shuffled, complete)


def _search(
    default: Settings, table: Table, trials: list[Fields], try_adaptive: bool
) -> tuple[Settings, int, bool]:
    """The best settings, how many records they were chosen on, and whether all trials were made.

    The plain and the adaptive model each keep the changes that help them, and then they compete.
    """
    starts = [default, *[msgspec.structs.replace(default, adaptive=True)] * try_adaptive]
    best = [(settings, _replayed(settings, table)) for settings in starts]
    by_default, deadline = best[0][1], time.process_time() + _SECONDS
    while trials and time.process_time() < deadline:
        change = trials.pop(0)
        for i, (settings, scores) in enumerate(best):
            trial = msgspec.structs.replace(settings, fields=settings.fields | change)
            if trial != settings and _beats(by_trial := _replayed(trial, table), scores):
                best[i] = trial, by_trial
    better = [pair for pair in best if _beats(pair[1], by_default)]
    winner, _ = min(better, key=lambda pair: pair[1]["brier"].sum(), default=(default, by_default))
    return winner, len(by_default), not trials


def _beats(scores: Array, other: Array) -> bool:
    """Whether it scores the very same records, and clearly better."""
    if len(scores) != len(other) or len(scores) < MIN_RECORDS / 2:
        return False
    ours, theirs = (each["brier"][int(_WARM_UP * len(each)) :] for each in (scores, other))
    gains = theirs - ours
    by_chance = _MIN_Z * gains.std() / math.sqrt(len(gains))
    return bool(gains.mean() > max(by_chance, _MIN_GAIN * theirs.mean()))


def _grade(scores: Array) -> Grade:
    return Grade(float(scores["likeliest_right"].mean()), float(scores["log_loss"].mean()))


def _trials(schema: Schema, records: Sequence[Record], is_sorted: bool) -> list[Fields]:
    """Each is a change to some fields. Those that tend to gain most come first."""
    columns = _columns(schema, records[:: len(records) // _LOOKED_AT + 1])
    by_change: dict[Field, list[str]] = {change: [] for change in _CHANGES}
    for name, values in columns.items():
        # In a file that is sorted by label, whatever runs in order gives the label away.
        if not (is_sorted and all(a <= b for a, b in pairwise(values)) and values[0] != values[-1]):
            for change in _changes(schema, name, values):
                by_change[change].append(name)
    # Among many fields, a change may show only if it is made to them all.
    wide = [to for to in (_ABSENCE, _BINNED, _NUMERIC, _CATEGORICAL) if len(by_change[to]) >= _WIDE]
    together = [dict.fromkeys(by_change[to], to) for to in wide]
    return together + [{name: to} for to, names in by_change.items() for name in names]


_CALENDAR, _BINNED, _NUMERIC = Field("calendar"), Field("binned"), Field("numeric")
_CATEGORICAL, _TEXT = Field("categorical"), Field("text")
_ABSENCE = Field("categorical", count_missing=True)
_CHARS, _WORD_PAIRS = Field("text", chars=(2, 4)), Field("text", words=(1, 2))
_CHANGES = (_CALENDAR, _ABSENCE, _TEXT, _WORD_PAIRS, _CHARS, _BINNED, _NUMERIC, _CATEGORICAL)


def _changes(schema: Schema, name: str, values: list[str]) -> list[Field]:
    """What else a field with these values might be. A declared kind stays."""
    field, distinct = schema.fields.get(name), len(set(values))
    if field is None:
        return [_CALENDAR] * (name == schema.settings.roles.get("time"))
    if field == _TEXT:
        return [_WORD_PAIRS, _CHARS]
    if name not in schema.reasons:
        return []
    if field.kind in ("numeric", "binned"):
        repeats = distinct < len(values) / 2
        return [_BINNED if field == _NUMERIC else _NUMERIC, *[_CATEGORICAL] * repeats]
    # Names may say something by their letters. Serial numbers only say where a record stands.
    by_letters = [_CHARS] * (sum(any(map(str.isdigit, v)) for v in values) < len(values) / 2)
    if field.kind == "ignored":
        return [_CALENDAR] if "time" in schema.reasons[name] else by_letters
    if distinct == 1:
        return [_ABSENCE]
    if all(value.isdecimal() for value in values):
        return [_BINNED] * (distinct > _MANY)
    if distinct <= _MANY:
        return []
    return [*[_TEXT] * any(" " in value for value in values), *by_letters]


def _columns(schema: Schema, records: Sequence[Record]) -> dict[str, list[str]]:
    """The single values of each field, as text."""
    columns: dict[str, list[str]] = {}
    for record in records:
        with contextlib.suppress(RecordError):
            for name, value in schema.names.flatten(record).items():
                is_bag = isinstance(value, Mapping) or is_sequence(value)
                if not is_bag and (text := spelling(value)) is not None:
                    columns.setdefault(name, []).append(text)
    return columns


class _RecordScores(Metrics):
    """Keeps the score of each labelled record, where `Metrics` keeps their sums."""

    def __init__(self) -> None:
        super().__init__(live=False)
        self.parts = [np.zeros(0, RECORD_SCORE)]

    def update(
        self, predictions: Predictions, previous: Array | None = None, *, defaulted: bool = False
    ) -> None:
        columns = predictions.probabilities, predictions.choices, predictions.truth
        self.parts.append(score_records(*(column[predictions.labelled] for column in columns)))


def _replayed(settings: Settings, table: Table) -> Array:
    """The score of each labelled record. There are none if the settings do not fit the records."""
    scores = _RecordScores()
    logging.disable(logging.WARNING)
    try:
        learner = Learner(Schema(settings))
        task = Task(lambda: learner, metrics=scores)
        run_to_end(build_pipeline(RunConfig(), task, TableSource("the sample", [table])))
    except StreamNBError:
        return scores.parts[0]
    finally:
        logging.disable(logging.NOTSET)
    return np.concatenate(scores.parts)
