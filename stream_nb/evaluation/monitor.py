"""Counts what a model is asked and what it answers. Unlike the metrics, that needs no labels."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from stream_nb.learner.learner import Learner
from stream_nb.model.count_table import CATEGORICAL, CountTable
from stream_nb.model.rows import Rows
from stream_nb.model.terms import TERM, split_category
from stream_nb.native import hash_table
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import kernel

CONFIDENCE_EDGES = (0.1, 0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 1.0)
MAX_CLASSES, MAX_FIELDS = 50, 200  # that are counted by name
OTHER = "(other)"  # the classes beyond those
_BACKLOG, _STRIDE = 5000, 7  # records; to look up every value would cost over a tenth of the rate


class Counts(NamedTuple):
    """Since the process started, through every model that it has had."""

    predictions: Counter[str]  # by class
    abstentions: int
    confidence: list[int]  # records up to each of CONFIDENCE_EDGES
    confidence_sum: float
    missing: Counter[str]  # by field
    unknown: Counter[str]  # by categorical field


class Monitor:
    """Counts in arrays that fit the present model, and adds them up by name when that changes.

    Its caller holds the lock of the model.
    """

    def __init__(self, learner: Learner) -> None:
        self._predictions, self._abstentions = Counter[str](), 0
        self._missing, self._unknown = Counter[str](), Counter[str]()
        self._confidence = np.zeros(len(CONFIDENCE_EDGES) + 1)  # the last is their sum
        self._terms = np.empty(1, TERM)
        self._fit(learner)

    def add_records(self, learner: Learner, rows: Rows, batch_size: int = 0) -> None:
        """Call just before the model runs over these rows, while their values may be unknown.

        A large batch means a backlog, and then the unknown values are estimated from a sample.
        """
        if self._fitted != (learner, learner.schema, len(learner.classes)):
            self._add_up()
            self._fit(learner)
        table, stride = learner.model.counts.table, _STRIDE if batch_size > _BACKLOG else 1
        _count_fields(table, self._terms, len(rows.steps), stride, *rows[1:], self._by_field)

    def add_predictions(self, probabilities: Array, choices: Array) -> None:
        """Those for the records that were added last."""
        _count_predictions(probabilities, choices, self._by_class, self._confidence)

    def counts(self) -> Counts:
        self._add_up()
        *buckets, total = self._confidence.tolist()
        confidence = np.cumsum(buckets).astype(int).tolist()
        missing, unknown = self._missing.copy(), self._unknown.copy()
        return Counts(
            self._predictions.copy(), self._abstentions, confidence, total, missing, unknown
        )

    def _fit(self, learner: Learner) -> None:
        self._fitted = learner, learner.schema, len(learner.classes)
        self._by_class = np.zeros(len(learner.classes) + 1, np.int64)  # the last is for NONE
        self._by_field = np.zeros((sum(map(len, learner.schema.groups)), 2), np.int64)

    def _add_up(self) -> None:
        learner, schema, _ = self._fitted
        *by_class, abstentions = self._by_class.tolist()
        self._abstentions += abstentions
        for name, count in zip(learner.classes.names, by_class, strict=False):
            fits = name in self._predictions or len(self._predictions) < MAX_CLASSES
            self._predictions[name if fits else OTHER] += count
        fields = [name for names in schema.groups for name in names]
        for name, (missing, unknown) in zip(fields, self._by_field.tolist(), strict=True):
            if name in self._missing or len(self._missing) < MAX_FIELDS:
                self._missing[name] += missing
                if schema.fields[name].kind == "categorical":
                    self._unknown[name] += unknown
        self._by_class[:], self._by_field[:] = 0, 0


@kernel
def _count_predictions(
    probabilities: Array, choices: Array, by_class: Array, confidences: Array
) -> None:
    for row in range(len(choices)):
        by_class[choices[row]] += 1
        confidence, bucket = 0.0, 0
        for c in range(probabilities.shape[1]):
            confidence = max(confidence, probabilities[row, c])
        for edge in CONFIDENCE_EDGES[:-1]:
            bucket += confidence > edge
        confidences[bucket] += 1
        confidences[-1] += confidence


@kernel
def _count_fields(
    table: CountTable,
    terms: Array,
    size: int,
    stride: int,
    numbers: Array,
    binned: Array,
    cells: Array,
    data: Array,
    by_field: Array,
) -> None:
    """`by_field` has the missing and the unknown values of each field, in the order of `Rows`."""
    first_binned, first_counted = numbers.shape[1], numbers.shape[1] + binned.shape[1]
    for row in range(size):
        sampled = row % stride == 0
        for field in range(numbers.shape[1]):
            by_field[field, 0] += np.isnan(numbers[row, field])
        for field in range(binned.shape[1]):
            by_field[first_binned + field, 0] += np.isnan(binned[row, field])
        for field in range(cells.shape[1]):
            start, stop = cells[row, field, 0], cells[row, field, 1]
            if start == stop:
                by_field[first_counted + field, 0] += 1
            elif sampled and table.fields[field].kind == CATEGORICAL:
                split_category(data, start, stop, terms, 0)
                entry = hash_table.find(table.vocabulary, field, data, terms[0].start, terms[0].end)
                by_field[first_counted + field, 1] += (entry == NONE) * min(stride, size - row)
