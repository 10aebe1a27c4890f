"""The arrays of the adaptive loop: what it keeps between records, and its scratch space."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.adaptive.constants import INITIAL_ADVANTAGE, NEIGHBOURS
from stream_nb.model.terms import TERM
from stream_nb.native.arrays import Array

NUMBER, CATEGORY, TEXT = range(3)  # the kinds of field
NEIGHBOUR, NUMERIC = range(2)  # the coefficients that belong to no one field

# A learned weight, with AdaGrad's sum of its squared gradients.
_PARAMETER = [("weight", "f4"), ("squares", "f4")]
CELL = np.dtype([("count", "f8"), *_PARAMETER])

_STREAM = np.dtype(
    [
        ("records", "i8"),
        ("fields", "i8"),  # how many have been learned
        ("label", "i8"),  # the latest one
        ("repeats", "i8"),  # how many records before the latest had that label too, without a break
        ("mean_weight", "f8"),
        ("advantage", "f8"),  # how much less log loss than the plain model it has had of late
        ("deficit", "f8"),  # right answers that it must yet gain on a plain model with a head start
    ]
)
_CLASS = np.dtype([("records", "i8"), *_PARAMETER])  # the weight is a bias
_FIELD = np.dtype(
    [
        ("salt", "i8"),  # a hash of its name, which sets its features apart from other fields'
        ("kind", "i8"),
        ("seen", "i8"),  # values learned
        ("centre", "f8"),  # a number's moving mean
        ("spread", "f8"),  # and its moving mean absolute deviation
        *_PARAMETER,  # added to the initial coefficient of its counts
    ]
)

FEATURE = np.dtype([("key", "i8"), ("salt", "i8"), ("row", "i8")])
_VALUE = np.dtype(
    [
        ("first", "i8"),  # the field's features are `features[first:last]`; none if it is missing
        ("last", "i8"),
        ("scale", "f8"),  # what each known feature counts for
        ("number", "f8"),
        ("z", "f8"),  # the number, standardised
        ("code", "i1"),  # the value in one byte, for the neighbour search
        ("compared", "?"),  # whether that search uses it
    ],
    align=True,
)
_SCORE = np.dtype(
    [
        ("neighbour", "f8"),  # minus the log distance to the class's nearest recent record
        ("numeric", "f8"),  # the plain model's log-likelihood of the numbers
        ("plain", "f8"),  # its log-likelihood of the whole record
        ("total", "f8"),  # the adaptive score, which stands in for that
        ("error", "f8"),  # the derivative of the log loss by `total`
    ]
)

BYTES_PER_CLASS = _CLASS.itemsize + _SCORE.itemsize
BYTES_PER_FIELD_AND_CLASS = CELL.itemsize + NEIGHBOURS + 8  # the last for `count_scores`


class State(NamedTuple):
    """All that the adaptive scorer has learned, except its feature table."""

    stream: Array  # one element
    coefficients: Array  # added to the initial ones of NEIGHBOUR and NUMERIC
    classes: Array
    fields: Array  # numeric, then binned, then counted
    cells: Array  # (field, class): the count of all its features, and a number's slope
    recent: Array  # (class, field, NEIGHBOURS): the codes of the latest records

    @classmethod
    def empty(cls) -> "State":
        stream = np.zeros(1, _STREAM)
        stream["advantage"] = INITIAL_ADVANTAGE
        return cls(
            stream,
            np.zeros(2, _PARAMETER),
            np.zeros(0, _CLASS),
            np.zeros(0, _FIELD),
            np.zeros((0, 0), CELL),
            np.zeros((0, 0, NEIGHBOURS), np.int8),
        )

    def rearranged(
        self, old_names: Sequence[str | None], names: list[str], classes: int, numbers: Array
    ) -> "State":
        """This state laid out for other fields and classes. New ones start at zero.

        `numbers` says what its first classes become. Any others are dropped.
        """
        position = {name: f for f, name in enumerate(old_names)}
        new = [f for f, name in enumerate(names) if name in position]
        old = [position[names[f]] for f in new]
        fields, cells = np.zeros(len(names), _FIELD), np.zeros((len(names), classes), CELL)
        recent = np.zeros((classes, len(names), NEIGHBOURS), np.int8)
        biases = np.zeros(classes, _CLASS)
        fields[new], biases[numbers] = self.fields[old], self.classes[: len(numbers)]
        for c, number in enumerate(numbers):  # a class at a time, so that there is no third copy
            cells[new, number], recent[number, new] = self.cells[old, c], self.recent[c, old]
        return self._replace(classes=biases, fields=fields, cells=cells, recent=recent)


class Scratch(NamedTuple):
    """What is worked out for one record."""

    terms: Array
    features: Array
    values: Array  # by field
    count_scores: Array  # (field, class): the evidence of the counts, before its coefficient
    scores: Array  # by class
    distances: Array  # to one class's recent records

    @classmethod
    def of(cls, terms: int, fields: int, classes: int) -> "Scratch":
        return cls(
            np.empty(terms, TERM),
            np.zeros(2 * (terms + fields), FEATURE),
            np.zeros(fields, _VALUE),
            np.zeros((fields, classes)),
            np.zeros(classes, _SCORE),
            np.zeros(NEIGHBOURS, np.uint16),
        )
