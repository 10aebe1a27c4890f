"""The model's work for some records and labels, and the evaluation that follows the labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stream_nb.batches import TypedBatch
from stream_nb.evaluation.metrics import Metrics
from stream_nb.labels.events import Events, Prediction
from stream_nb.labels.label_list import LabelList
from stream_nb.learner.learner import Learner, Predictions
from stream_nb.model.rows import SETTLES, Rows
from stream_nb.native.arrays import NONE, Array, resized
from stream_nb.records.batch import TypedRows


@dataclass(frozen=True)
class Plan:
    """A row for each operation: to score a new event, to learn one, or to take one back."""

    batch: TypedBatch  # its schema and source are those of the rows
    accepted: Array  # each event's row in the source's table
    events: Events  # as the operations leave them
    before: Array  # their states before
    operations: Array
    labels: LabelList
    first_time: float  # which events that were learned before any had a time count as having
    has_default: bool  # whether a new event counts as the default label

    @property
    def fresh(self) -> Array:
        """Which rows are events that have just come."""
        return self.operations["fresh"]

    def typed_for(self, learner: Learner) -> TypedRows:
        operations, schema = self.operations, self.batch.typed.schema
        which = np.ascontiguousarray(operations["event"], np.int64)
        steps = (rows := _dated(self.events, which, learner, self.first_time)).steps
        steps["label"], steps["outcome"] = operations["label"], operations["outcome"]
        steps["weight"] *= operations["sign"]
        steps["kept"] = np.arange(1, len(steps) + 1)
        return TypedRows(schema, rows, self.labels.labels, self.accepted[which], [], 0, 0)

    def kept_after(self, done: int, stored: Iterator[Events]) -> Iterator[Events]:
        """All events, with their labels after so many operations, given those of the store."""
        states, serials = self.events.states.copy(), self.before["serial"]
        operations, states["label"] = self.operations[:done], self.before["label"]
        operations = operations[operations["outcome"] != SETTLES]
        labels = np.where(operations["sign"] > 0, operations["label"], NONE)
        states["label"][operations["event"]] = labels  # of several, the last stays
        for events in stored:
            first, last = events.states["serial"][[0, -1]]
            here = (first <= serials) & (serials <= last)
            events.states[serials[here] - first] = states[here]
            yield events
        yield self.events._replace(states=states).take(np.flatnonzero(serials == NONE))

    def evaluate(
        self, predictions: Predictions, metrics: Metrics, learner: Learner, model: int
    ) -> None:
        """Keep the predictions for new events. Give `metrics` those that have got a label."""
        start, classes = predictions.start, predictions.probabilities.shape[1]
        operations = self.operations[start : start + len(predictions.choices)]
        probabilities, choices = self.events.predictions[model]
        probabilities = resized(probabilities, len(choices), classes)
        self.events.predictions[model] = Prediction(probabilities, choices)
        fresh = np.flatnonzero(operations["fresh"])
        events = operations["event"][fresh]
        probabilities[events] = predictions.probabilities.take(fresh, axis=0)
        choices[events] = predictions.choices[fresh]
        class_of, states = self.labels.classes_in(learner), self.events.states

        def made(rows: Array, truth: Array) -> tuple[Predictions, Array]:
            which, known = operations["event"][rows], predictions.known[rows]
            then = probabilities.take(which, axis=0), known, choices[which]
            labelled = np.ones(len(rows), np.bool_)
            return Predictions(0, *then, labelled, truth, None), class_of[states["previous"][which]]

        scores, old = operations["scores"], operations["rescores"]
        rows = np.flatnonzero(scores & (old == NONE))
        metrics.update(*made(rows, predictions.truth[rows]), defaulted=self.has_default)
        if len(rows := np.flatnonzero(scores & (old != NONE))):
            positions = states["scored_at"][operations["event"][rows]]
            metrics.relabel(positions, *made(rows, class_of[old[rows]]), predictions.truth[rows])


def learned_rows(
    events: Events,
    labels: LabelList,
    learner: Learner,
    first_time: float,
    which: Array | None = None,
) -> Rows:
    """Those of the events, or of some of them, that the model has, with their classes."""
    which = np.arange(len(events.states)) if which is None else which
    classes = labels.classes_in(learner)[events.states["label"][which]]
    learned = (classes != NONE) & (events.states["weight"][which] > 0)
    rows = _dated(events, which[learned], learner, first_time)
    rows.steps["label"], rows.steps["kept"] = classes[learned], 1
    return rows


def _dated(events: Events, which: Array, learner: Learner, first_time: float) -> Rows:
    """Rows whose times are by the clock of this model's half-life."""
    rows = events.rows(which)
    if learner.settings.fading.records:
        rows.steps["time"] = events.states["number"][which]
    else:
        np.copyto(times := rows.steps["time"], first_time, where=np.isnan(times))
    return rows
