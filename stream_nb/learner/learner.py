"""A model together with the names of its fields and classes. Batches in, outcomes out."""

import copy
import logging
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_nb.errors import RecordError
from stream_nb.learner.classes import Classes
from stream_nb.model.model import COUNTED, Model
from stream_nb.model.rows import Rows, Scores
from stream_nb.native.arrays import NONE, Array
from stream_nb.records.batch import TypedRows
from stream_nb.records.schema import Schema
from stream_nb.settings import Field, Settings

log = logging.getLogger(__name__)

_MAX_SCORES = 1 << 20  # cells of probabilities at a time
_REVIEW_EVERY = 1000  # records
_REVIEW_FROM = 5000  # records: well past the sample that the kinds were inferred from


class Predictions(NamedTuple):
    """What the model said about the rows `start` onwards of a batch, each before it learned it."""

    start: int
    probabilities: Array  # (row, class)
    known: Array  # how many classes were known at each row; the rest have probability 0
    choices: Array  # the predicted class, or NONE
    labelled: Array
    truth: Array  # the label's class, or NONE
    evidence: dict[str, Array] | None  # each field's log-likelihoods, by row and class

    def likeliest(self, top: int) -> Array:
        """Each row's first `top` classes by probability. Those that are not known come last."""
        return np.argsort(-self.probabilities, axis=1, kind="stable")[:, :top]


class Learner:
    def __init__(self, schema: Schema, labels: list[Any] | None = None) -> None:
        self.schema = schema
        self.classes = Classes(schema.labels, labels or ())
        self.model = Model(schema.settings)
        self._advised: set[str] = set()
        self._unreviewed = 0
        self.configure(schema)

    @property
    def settings(self) -> Settings:
        return self.schema.settings

    @property
    def records(self) -> int:
        return self.model.prior.records

    def configure(self, schema: Schema) -> None:
        """Take up a schema that extends the current one, and any new classes."""
        decisions = self.classes.decisions(schema.settings)
        self.model.configure(schema.fields, len(self.classes), schema.settings, decisions)
        self.schema = schema

    def admit(self, batch: TypedRows) -> Array:
        """Add a batch's new fields and classes. Returns each row's class, or NONE."""
        before = len(self.classes)
        self.classes.add(self.new_labels(batch))
        if batch.schema is not self.schema or len(self.classes) > before:
            self.configure(batch.schema)
        return self._classes_of(batch.labels).take(batch.rows.steps["label"])

    def new_labels(self, batch: TypedRows) -> list[Any]:
        """The labels that learning a batch would make classes of, in order."""
        unknown = self._classes_of(batch.labels) == NONE
        unknown &= np.array([label is not None for label in [*batch.labels, None]])
        if not unknown.any():
            return []
        positions = batch.rows.steps["label"]
        learned = positions[unknown[positions] & (batch.rows.steps["weight"] > 0)]
        found, first = np.unique(learned, return_index=True)
        return [batch.labels[i] for i in found[first.argsort()].tolist()]

    def learn(self, batch: TypedRows) -> None:
        """Learn a batch without scoring it."""
        self.run(self._instructed(batch, self.admit(batch)), Scores.empty(0, len(self.classes)))

    def score_and_learn(
        self,
        batch: TypedRows,
        *,
        with_evidence: bool = False,
        at_most: int | None = None,
        before: Callable[[int, int], None] | None = None,
    ) -> Iterator[Predictions]:
        """Score each row, then learn it if it has a label, `at_most` so many rows at a time.

        `before` is told the start and stop of the rows that are next.
        """
        truth, labelled = self.admit(batch), batch.rows.steps["label"] != NONE
        rows, classes = self._instructed(batch, truth), len(self.classes)
        cells_per_row = max(classes, 1) * (len(self.schema.fields) + 1 if with_evidence else 1)
        stride = min(max(_MAX_SCORES // cells_per_row, 1), at_most or _MAX_SCORES)
        for start in range(0, len(truth), stride):
            part, here = rows.part(start, start + stride), slice(start, start + stride)
            if before:
                before(start, start + len(part.steps))
            part.steps["slot"] = np.arange(len(part.steps))
            scores = Scores.empty(len(part.steps), classes)
            evidence: dict[str, Array] | None = {} if with_evidence else None
            self.run(part, scores, evidence)
            known = part.steps["classes"]
            # A weight of 0 makes no class, and one from further down the batch is not known yet.
            truth[here][(part.steps["weight"] == 0) & (truth[here] >= known)] = NONE
            yield Predictions(
                start, scores[0], known, scores.choices, labelled[here], truth[here], evidence
            )

    def run(self, rows: Rows, scores: Scores, evidence: dict[str, Array] | None = None) -> None:
        self.model.run(rows, scores, evidence)
        self._unreviewed += len(rows.steps)
        if self._unreviewed >= _REVIEW_EVERY:
            self._review_inference()

    def state(self) -> dict[str, Any]:
        """What a snapshot holds of the model. Its arrays are valid until the model next learns."""
        schema = self.schema
        return {
            "settings": msgspec.to_builtins(schema.settings),
            "fields": [
                [name, f.kind, schema.reasons.get(name)] for name, f in schema.fields.items()
            ],
            "settled": schema.settled,
            "advised": sorted(self._advised),
            "classes": self.classes.stored(),
            "records": self.records,
            "model": self.model.state(),
        }

    def state_with_labels(self, *, copied: bool) -> dict[str, Any]:
        """Labels of any type stay as they are. If `copied`, it outlasts further learning."""
        state = copy.deepcopy(self.state()) if copied else self.state()
        return state | {"classes": list(self.classes.labels)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Learner":
        """Takes over the arrays of `state`."""
        fields = {name: Field(kind) for name, kind, _ in state["fields"]}
        reasons = {name: reason for name, _, reason in state["fields"] if reason}
        schema = Schema(Settings.parse(state["settings"]), fields, reasons, state["settled"])
        learner = cls(schema, state["classes"])
        learner.model.restore(state["model"])
        learner._advised = set(state["advised"])
        return learner

    def _classes_of(self, labels: list[Any]) -> Array:
        """The class of each label, and a last NONE for the rows that have none."""
        found = [NONE if label is None else self.classes.find(label) for label in labels]
        return np.array([*found, NONE], np.int32)

    @staticmethod
    def _instructed(batch: TypedRows, classes: Array) -> Rows:
        steps = batch.rows.steps.view(np.uint8).copy().view(batch.rows.steps.dtype)
        steps["label"] = np.where(steps["weight"] > 0, classes, NONE)
        return batch.rows._replace(steps=steps)

    def _review_inference(self) -> None:
        """Say once if an inferred category goes on having a new value in most records."""
        self._unreviewed = 0
        if self.records < _REVIEW_FROM:
            return
        for index, name in enumerate(self.model.names[COUNTED]):
            inferred = name in self.schema.reasons and name not in self._advised
            if inferred and self.schema.fields[name].kind == "categorical":
                distinct = self.model.counts.distinct(index)
                if distinct > self.records * 0.6:
                    self._advised.add(name)
                    log.warning(
                        "Field %r has %s distinct values in %s records, so it says little. %s",
                        *(name, f"{distinct:,}", f"{self.records:,}", self.schema.cure_for(name)),
                    )


def advised(error: RecordError, schema: Schema, where: str = "") -> RecordError:
    """The error as a Python caller gets it: with the cure, if a field's kind was only inferred."""
    cure = schema.cure_for(error.field)
    return RecordError(f"{where}{error}" + (f". {cure}" if cure else ""), error.field)
