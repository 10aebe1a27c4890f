"""Models that are tested and trained on the same records, and their ranking."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from stream_nb.errors import SettingsError
from stream_nb.evaluation.metrics import Metrics
from stream_nb.learner.learner import Learner, Predictions
from stream_nb.model.rows import Rows, Scores
from stream_nb.native.arrays import NONE, Array
from stream_nb.records.batch import TypedRows
from stream_nb.records.schema import Schema

MAX_VARIANTS = 64

# Records are typed once for all variants, so only what leaves the typing alone may differ.
_COMPARABLE = (
    "alpha",
    "prior_alpha",
    "half_life",
    "adaptive",
    "priors",
    "min_confidence",
    "memory",
)
_WORDS = {"none": None, "learned": None, "true": True, "on": True, "false": False, "off": False}
_LOWER_IS_BETTER = ("log_loss", "brier", "calibration_error")


class Frozen(Learner):
    """Learns nothing. A new label still gets a class, of probability 0, for the metrics to show."""

    def run(self, rows: Rows, scores: Scores, evidence: dict[str, Array] | None = None) -> None:
        rows.steps["label"] = NONE
        super().run(rows, scores, evidence)


@dataclass
class Candidate:
    name: str
    learner: Learner
    changes: dict[str, Any] | None  # to the settings; None if the model is not ours
    window: int
    positive: str | None
    _typed_by: Schema | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.metrics = Metrics(self.window, live=False, positive=self._positive_class)

    def score_and_learn(self, batch: TypedRows, only: Array | None = None) -> Iterator[Predictions]:
        """Test and train on a batch that was typed for another candidate."""
        schema, theirs = self.learner.schema, batch.schema
        if theirs is not self._typed_by:
            schema = Schema(schema.settings, theirs.fields, theirs.reasons, theirs.sample)
            self._typed_by = theirs
        return self.learner.score_and_learn(batch._replace(schema=schema), only=only)

    def report(self) -> dict[str, Any]:
        number = self._positive_class()
        return self.metrics.report(self.learner.classes.names, None if number == NONE else number)

    def _positive_class(self) -> int:
        return NONE if self.positive is None else self.learner.classes.find(self.positive)


def variants(specs: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Every combination of specs such as `alpha=0.1,1`, by a name such as `alpha=0.1`."""
    choices: dict[str, list[str]] = {}
    for spec in specs:
        key, _, values = spec.partition("=")
        key, listed = key.replace("-", "_"), [value.strip() for value in values.split(",")]
        if key not in _COMPARABLE or not all(listed):
            raise SettingsError(
                f"Cannot compare {spec!r}. Write SETTING=VALUE,VALUE, as in alpha=0.1,1. "
                f"The settings are {', '.join(_COMPARABLE)}."
            )
        choices[key] = list(dict.fromkeys([*choices.get(key, []), *listed]))
    if (count := math.prod(map(len, choices.values()))) > MAX_VARIANTS:
        raise SettingsError(
            f"--compare gives {count:,} combinations, and {MAX_VARIANTS} is the most. "
            "List fewer values."
        )
    combinations = (
        list(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())
    )
    return {
        " ".join(map("=".join, pairs)) or "stream-nb": {key: _value(text) for key, text in pairs}
        for pairs in combinations
    }


def ranked(candidates: Sequence[Candidate], figure: str) -> list[tuple[Candidate, dict[str, Any]]]:
    """With their reports, best first. Log loss breaks a tie, and then the order given."""
    sign = 1 if figure in _LOWER_IS_BETTER else -1

    def rank(report: dict[str, Any]) -> tuple[float, float]:
        value = report[figure]
        return math.inf if value is None else sign * value, report["log_loss"] or 0.0

    reports = [(candidate, candidate.report()) for candidate in candidates]
    return sorted(reports, key=lambda pair: rank(pair[1]))


def _value(text: str) -> Any:
    if text.isdecimal():
        return int(text)
    try:
        return float(text)
    except ValueError:
        return _WORDS.get(text.lower(), text)
