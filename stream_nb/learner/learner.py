"""The learner: a model with the names of its fields and classes. It learns typed batches."""

import bisect
import copy
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_nb.adaptive.model import AdaptiveModel
from stream_nb.errors import RecordError, StreamNBError
from stream_nb.learner import unlearning
from stream_nb.learner.classes import Classes
from stream_nb.learner.evidence import Evidence
from stream_nb.model.budget import Budget
from stream_nb.model.model import COUNTED, Model
from stream_nb.model.rows import PROVISIONAL, Rows, Scores
from stream_nb.model.terms import tokens_cell
from stream_nb.native.arrays import NONE, Array, concatenated
from stream_nb.records.batch import TypedRows, blank_rows
from stream_nb.records.sample import Sample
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

    def take(self, rows: Array) -> "Predictions":
        probabilities, *columns = (array.take(rows, axis=0) for array in self[1:6])
        return Predictions(0, probabilities, columns[0], columns[1], columns[2], columns[3], None)

    def likeliest(self, top: int) -> Array:
        """Each row's first `top` classes by probability. Those that are not known come last."""
        return np.argsort(-self.probabilities, axis=1, kind="stable")[:, :top]


class Learner:
    """A `Model`, which knows fields and classes only by number, with its `Schema` and `Classes`.

    It adds the fields and classes that records bring, as long as they fit the limits. When a
    provisional field changes its kind, it learns the field again from its `evidence`.
    """

    def __init__(self, schema: Schema, labels: list[Any] | None = None) -> None:
        self.schema = schema
        self.classes = Classes(schema.labels, labels or ())
        self.model = _model_type(schema.settings)(schema.settings)
        self.evidence = Evidence()
        self._advised: set[str] = set()
        self._unreviewed = 0
        self._resize(schema)  # unchecked, so that a stored model opens whatever its size

    @property
    def settings(self) -> Settings:
        return self.schema.settings

    @property
    def records(self) -> int:
        return self.model.prior.records

    @property
    def present_classes(self) -> dict[int, str]:
        """The names of the classes that have records, by their numbers."""
        records = self.model.prior.records_by_class.tolist()
        return dict(compress(enumerate(self.classes.names), records))

    @property
    def final_schema(self) -> Schema:
        """The schema as if its kinds were final, to type the records that are to be unlearned."""
        return self.schema.with_sample(Sample())

    def has_room(self, schema: Schema, more: int) -> bool:
        """Whether this schema, with so many more classes, is within the limits."""
        return self.classes.has_room(more) and self._within_budget(schema, len(self.classes) + more)

    def check_room(self, batch: TypedRows) -> None:
        """Raise if a batch's new fields and classes would pass a limit. Nothing changes."""
        self.check_growth(batch.schema, self.new_labels(batch))

    def check_growth(self, schema: Schema, labels: Iterable[Any] = ()) -> list[Any]:
        """Raise if this schema and these labels would pass a limit. Returns the new labels."""
        new = self.classes.check_room(labels)
        classes = len(self.classes) + len(new)
        if (new or schema.fields is not self.schema.fields) and not self._within_budget(
            schema, classes
        ):
            needed = 2 * _budget(schema).dense(classes)
            raise StreamNBError(
                f"{_size_in_words(schema, classes)} need a memory budget of "
                f"{math.ceil(needed / 1e6):,} MB, and it is {schema.settings.budget / 1e6:g} MB. "
                "Raise it (--memory), or ignore some fields. If there should be fewer classes, "
                "check that the label is not an identifier or a measurement."
            )
        return new

    def labels_without_room(self, labels: Iterable[Any], schema: Schema) -> set[Any]:
        """The labels that would pass a limit, if all were learned in order under `schema`."""
        given = [label for label in labels if label is not None]
        new = list(self.classes.unknown(given))
        sizes = range(1, len(new) + 1)
        fitting = bisect.bisect(sizes, False, key=lambda more: not self.has_room(schema, more))
        beyond = set(new[fitting:])
        return {label for label in given if beyond and schema.labels.key(label) in beyond}

    def configure(self, schema: Schema, labels: Iterable[Any] = ()) -> None:
        """Take up a schema that follows the current one, and any new classes: all, or nothing."""
        old, model = self.schema, self.model
        classes, new = len(self.classes), self.check_growth(schema, labels)
        try:
            self.classes.add(new)
            if schema.revises(old):
                self._revise(schema)
            elif new or schema.fields is not old.fields:
                self._resize(schema)
            self.schema = schema
        except BaseException as error:  # Ctrl-C too: the loops trust the arrays to match
            wanted = _size_in_words(schema, len(self.classes))
            self.classes.truncate(classes)
            self.model, self.schema = (
                (self.model, self.schema) if self.model is model else (model, old)
            )
            self._resize(self.schema)
            if isinstance(error, MemoryError):
                raise StreamNBError(
                    f"{wanted} do not fit in this machine's memory. Give the process more, or "
                    "use fewer fields or classes."
                ) from None
            raise
        if schema.sample.needs_less_than(old.sample):
            self.evidence = self.evidence.trimmed(schema)

    def learn_evidence(self, evidence: Evidence, carried: Iterable[Iterable[int]]) -> None:
        """Learn the values of records that the prior has, but for these fields of each group."""
        rows = evidence.rows(self.schema)
        rows.steps["kept"] = np.isin(rows.steps["sample"], list(self.model.kept_samples))
        numeric, binned, counted = map(list, carried)
        rows.numbers[:, numeric] = rows.binned[:, binned] = np.nan
        rows.cells[:, counted] = 0
        # Where a missing value counts, it takes an empty list to say nothing.
        fields, names = self.schema.fields, self.schema.groups[COUNTED]
        data = rows.data.tobytes() + tokens_cell(())
        counts_missing = [column for column in counted if fields[names[column]].count_missing]
        rows.cells[:, counts_missing] = len(rows.data), len(data)
        self.model.learn_values(rows._replace(data=np.frombuffer(data, np.uint8)))

    def admit(self, batch: TypedRows) -> Array:
        """Add a batch's new fields and classes, or raise. Returns each row's class, or NONE."""
        positions, weights = batch.rows.steps["label"], batch.rows.steps["weight"]
        return self.admit_labels(batch.schema, batch.labels, positions, weights).take(positions)

    def admit_labels(
        self, schema: Schema, labels: list[Any], positions: Array, weights: Array | float
    ) -> Array:
        """`admit` for rows with these positions in `labels`. Returns each label's class."""
        new = self._new_labels(labels, positions, weights)
        if new or schema is not self.schema:
            self.configure(schema, new)
        return self._classes_of(labels)

    def new_labels(self, batch: TypedRows) -> list[Any]:
        """The labels that learning a batch would make classes of, in order."""
        return self._new_labels(batch.labels, batch.rows.steps["label"], batch.rows.steps["weight"])

    def learn(self, batch: TypedRows) -> None:
        """Learn a batch without scoring it."""
        self.run(self._rows_to_run(batch, self.admit(batch)), Scores.empty(0, len(self.classes)))

    def unlearn(self, *batches: TypedRows) -> None:
        """Take back records that `final_schema` has typed: all of them, or none and raise.

        Classes that are left without records keep their numbers, until `drop_empty_classes`.
        """
        parts = [
            unlearning.labelled_rows(batch, self._classes_of(batch.labels), self.schema)
            for batch in batches
        ]
        if not any(len(part.steps) for part in parts):
            return
        rows = Rows.joined(parts)
        unlearning.check(rows, self.model, self.schema, self.classes.names, self._has_all_records)
        unlearning.find_samples(rows, self.evidence, self.schema)
        self.run(rows, Scores.empty(0, len(self.classes)))
        self.prune(rows)

    def prune(self, rows: Rows) -> None:
        """Remove what else is left of records that have been taken back for good.

        They leave the sample, provisional kinds are inferred without them, and a field that only
        they had goes. So the schema changes: type later batches with the new one.
        """
        schema = unlearning.without_unused(self.schema, rows, self.model)
        samples = self.evidence.records.keys() & rows.steps["sample"].tolist()
        if samples := samples.difference(self.evidence.learned[:, 0].tolist()):  # a repeat's stays
            for number in samples:
                del self.evidence.records[number]
            schema = unlearning.resampled(schema, self.evidence.records)
        self.configure(schema)
        if self._has_all_records:  # which leaves no trace even in bins, or of an outlier
            self._relearn(schema, same_clock=self.model.unkept is not None)

    def rewind(self, time: float) -> None:
        """Turn the half-life's clock back, once all the later records have been taken back."""
        self.model.prior.allow_rewind()
        self._resize(self.schema)
        label = int(self.model.prior.weights.argmax())
        self.run(_tick(self.schema, label, time), Scores.empty(0, len(self.classes)))

    def drop_empty_classes(self) -> Array:
        """Remove the classes that have no records. Returns each old class's number, or NONE."""
        old, wanted = self.model, self.model.prior.records_by_class > 0
        numbers = np.where(wanted, wanted.cumsum() - 1, NONE)
        if not wanted.all():
            # They move to the end of a new model, and are cut off.
            model = self._new_model(self.schema)
            places = np.argsort(~wanted, kind="stable").argsort()
            model.merge(old, places, {name: name for name in self.schema.fields})
            model.kept_samples.update(old.kept_samples)
            if isinstance(model, AdaptiveModel):
                model.merge_scorers([(old, places)])
            self.classes.keep(wanted)
            self.evidence.renumber(numbers)
            self.model = model
            self._resize(self.schema)
            model.restore(copy.deepcopy(model.state()))  # also from the tables' spare columns
        return numbers

    def score_and_learn(
        self,
        batch: TypedRows,
        *,
        with_evidence: bool = False,
        at_most: int | None = None,
        before: Callable[[int, int], None] | None = None,
        only: Array | None = None,
    ) -> Iterator[Predictions]:
        """Score each row, then learn it if it has a label, `at_most` so many rows at a time.

        `before` is told the start and stop of the rows that are next. `only` marks the rows to
        score, if the predictions for the others mean nothing to the caller.
        """
        truth, labelled = self.admit(batch), batch.rows.steps["label"] != NONE
        rows, classes = self._rows_to_run(batch, truth), len(self.classes)
        cells_per_row = max(classes, 1) * (len(self.schema.fields) + 1 if with_evidence else 1)
        stride = min(max(_MAX_SCORES // cells_per_row, 1), at_most or _MAX_SCORES)
        for start in range(0, len(truth), stride):
            part, here = rows.part(start, start + stride), slice(start, start + stride)
            if before:
                before(start, start + len(part.steps))
            part.steps["slot"] = np.arange(len(part.steps))
            if only is not None:
                np.copyto(part.steps["slot"], NONE, where=~only[here])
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
        """Run the model over rows whose fields and classes have been admitted."""
        self.model.run(rows, scores, evidence)
        if self.schema.sample.is_open:
            self.evidence.add(rows.steps, self.schema.sample.latest)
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
            "sample": schema.sample.with_events_of(self.evidence.records).state(),
            "evidence": self.evidence.state(),
            "advised": sorted(self._advised),
            "classes": self.classes.stored(),
            "records": self.records,
            "model": self.model.state(),
        }

    def state_with_labels(self, *, copied: bool) -> dict[str, Any]:
        """The state, with labels of any type as they are. If `copied`, it outlasts learning."""
        state = copy.deepcopy(self.state()) if copied else self.state()
        return state | {"classes": list(self.classes.labels)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Learner":
        """The learner that `state` describes. It takes over the arrays."""
        fields = {name: Field(kind) for name, kind, _ in state["fields"]}
        reasons = {name: reason for name, _, reason in state["fields"] if reason}
        schema, evidence = Schema(Settings.parse(state["settings"]), fields, reasons), Evidence()
        if "sample" in state:
            evidence.restore(state["evidence"], schema.settings.fading.seconds > 0)
            sample = Sample.from_state(state["sample"], evidence.records.values(), schema.names)
        else:  # in format 1 every kind is final
            sample = Sample(is_complete=not state["settled"] and not state["records"])
        learner = cls(schema.with_sample(sample, state["settled"]), state["classes"])
        learner.model.restore(state["model"])
        learner.evidence = evidence
        learner._advised = set(state["advised"])
        return learner

    def _within_budget(self, schema: Schema, classes: int) -> bool:
        """A model that is over its budget already may stay so, but may not grow."""
        budget = _budget(schema)
        if budget.dense(classes) <= budget.dense_limit:
            return True
        return bool(budget.dense(classes) <= _budget(self.schema).dense(len(self.classes)))

    @property
    def _has_all_records(self) -> bool:
        return self.schema.sample.is_complete and len(self.evidence.learned) == self.records

    def _new_model(self, schema: Schema) -> Model:
        model = _model_type(schema.settings)(schema.settings)
        decisions = self.classes.decisions(schema.settings)
        model.configure(schema.fields, len(self.classes), schema.settings, decisions)
        model.kept_rows = self.model.kept_rows
        return model

    def _relearn(self, schema: Schema, *, same_clock: bool = True) -> None:
        """Learn all records anew from the evidence. The newest may have been taken back."""
        old, model, rows = self.model, self._new_model(schema), self.evidence.rows(schema)
        scores, steps = Scores.empty(0, len(self.classes)), rows.steps
        is_kept = np.isin(steps["sample"], list(old.kept_samples))
        # The time of any other counts as it does for a kept record.
        steps["kept"] = is_kept | (~np.isnan(steps["time"]) & ~np.isnan(old.prior.now))
        model.run(rows, scores)
        if same_clock and not (math.isnan(old.prior.now) or old.prior.now == model.prior.now):
            model.run(_tick(schema, 0, old.prior.now), scores)
        if old.unkept:
            model.release(rows.take(np.flatnonzero((steps["kept"] != 0) & ~is_kept)))
        else:
            model.release_all()
        if same_clock:
            model.prior = old.prior
        else:
            model.prior.weigh(steps, model.prior.now)
            self.evidence.learned[:, -1] = steps["gain"]
        self.model = model
        self._resize(schema)

    def _revise(self, schema: Schema) -> None:
        """Change kinds. With all its records at hand, a model is learned anew as if it knew."""
        old = self.schema
        if self._has_all_records:
            self._relearn(schema)
            return
        carried = schema.carried_from(old)
        for names, columns in zip(old.groups, carried, strict=True):
            for column in sorted({*range(len(names))} - {*columns}):
                self.model.remove(names[column])
        self._resize(schema)
        self.learn_evidence(self.evidence, [range(len(columns)) for columns in carried])

    def _resize(self, schema: Schema) -> None:
        decisions = self.classes.decisions(schema.settings)
        model = self.model
        if schema.settings.adaptive and not isinstance(model, AdaptiveModel):
            model = AdaptiveModel.around(model, schema.settings)
        model.configure(schema.fields, len(self.classes), schema.settings, decisions)
        self.model, self.schema = model, schema

    def _new_labels(self, labels: list[Any], positions: Array, weights: Array | float) -> list[Any]:
        unknown = self._classes_of(labels) == NONE
        unknown &= np.array([label is not None for label in [*labels, None]])
        if not unknown.any():
            return []
        learned = positions[unknown[positions] & (weights > 0)]
        first = np.full(len(labels), len(learned))
        np.minimum.at(first, learned, np.arange(len(learned)))
        return [labels[i] for i in learned[np.sort(first[first < len(learned)])].tolist()]

    def _classes_of(self, labels: list[Any]) -> Array:
        """The class of each label, and a last NONE for the rows that have none."""
        found = [NONE if label is None else self.classes.find(label) for label in labels]
        return np.array([*found, NONE], np.int32)

    @staticmethod
    def _rows_to_run(batch: TypedRows, classes: Array) -> Rows:
        """The batch's rows, with a copy of its steps whose labels are class numbers."""
        steps = concatenated([batch.rows.steps])
        steps["label"] = np.where(steps["weight"] != 0, classes, NONE)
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


def _tick(schema: Schema, label: int, time: float) -> Rows:
    """A record that comes and goes, and so only moves the clock."""
    tick = blank_rows(2, schema)
    tick.steps[["label", "time", "kept", "outcome"]] = label, time, 1, PROVISIONAL
    tick.steps["weight"] = 1.0, -1.0
    return tick


def _model_type(settings: Settings) -> type[Model]:
    return AdaptiveModel if settings.adaptive else Model


def _budget(schema: Schema) -> Budget:
    return _model_type(schema.settings).budget(schema.fields, schema.settings)


def _size_in_words(schema: Schema, classes: int) -> str:
    costs = ", with their costs," if schema.settings.costs else ""
    return f"{sum(map(len, schema.groups)):,} fields and {classes:,} classes{costs}"


def advised(error: RecordError, schema: Schema, where: str = "") -> RecordError:
    """The error as a Python caller gets it: with the cure, if a field's kind was only inferred."""
    cure = schema.cure_for(error.field)
    return RecordError(f"{where}{error}" + (f". {cure}" if cure else ""), error.field)
