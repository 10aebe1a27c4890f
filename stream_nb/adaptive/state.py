"""The arrays of the adaptive loop: what it keeps between records, and its scratch space."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.adaptive.constants import INITIAL_ADVANTAGE, NEIGHBOURS
from stream_nb.model.terms import TERM
from stream_nb.native.arrays import Array
from stream_nb.native.lanes import LANES

NUMBER, CATEGORY, TEXT = range(3)  # the kinds of field
NEIGHBOUR, NUMERIC = range(2)  # the coefficients that belong to no one field

# A learned weight, with AdaGrad's sum of its squared gradients.
_PARAMETER = [("weight", "f4"), ("squares", "f4")]
CELL = np.dtype([("count", "f8"), *_PARAMETER])

_STREAM = np.dtype(
    [
        ("records", "i8"),  # that the weights have learned from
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
        *_PARAMETER,  # added to the initial coefficient of its counts
    ]
)
# A number's moving mean, and its moving mean absolute deviation.
_SCALING = np.dtype([("seen", "i8"), ("centre", "f8"), ("spread", "f8")])

FEATURE = np.dtype([("key", "i8"), ("salt", "i8"), ("row", "i8")])
_KNOWN = np.dtype([("row", "u8"), ("input", "f4"), ("rate", "f4")])
_VALUE = np.dtype(
    [
        ("first", "i8"),  # the field's features are `features[first:last]`; none if it is missing
        ("last", "i8"),
        ("known", "i8"),  # how many of them the table has
        ("scale", "f8"),  # what each of those counts for
        ("z", "f4"),  # a number, standardised
        ("coefficient", "f8"),  # of the counts
        ("overall", "f8"),  # the field's count in all classes
    ],
    align=True,
)
_ENCODED = np.dtype(
    [
        ("z", "f4"),
        ("exponent", "i2"),  # of the width of a number's wide interval; 0 while it has no spread
        ("code", "i1"),  # the value in one byte, for the neighbour search
        ("compared", "?"),  # whether that search uses it
    ],
    align=True,
)
_SCORE = np.dtype(
    [
        ("prior", "f8"),  # as no setting has adjusted it
        ("neighbour", "f8"),  # minus the log distance to the class's nearest recent record
        ("numeric", "f8"),  # the plain model's log-likelihood of the numbers
        ("plain", "f8"),  # its log-likelihood of the whole record
        ("total", "f8"),  # the adaptive score, which stands in for that
        ("error", "f8"),  # the derivative of the log loss by `total`
    ]
)

BYTES_PER_CLASS = _CLASS.itemsize + _SCORE.itemsize + 6 * NEIGHBOURS
BYTES_PER_FIELD_AND_CLASS = CELL.itemsize + NEIGHBOURS + 8  # the last for `count_scores`


class State(NamedTuple):
    """All that the adaptive scorer has learned, except its feature table."""

    stream: Array  # one element
    coefficients: Array  # added to the initial ones of NEIGHBOUR and NUMERIC
    classes: Array
    fields: Array  # numeric, then binned, then counted
    cells: Array  # (field, class): the count of all its features, and a number's slope
    # The rest belongs to the neighbour search. Each class has NEIGHBOURS places.
    scaling: Array  # by field
    cursors: Array  # by class: how many records its ring has been given
    recent: Array  # (field, place): the codes of the latest records
    fingerprints: Array  # by place: their hashes, or 0 where there is none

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
            np.zeros(0, _SCALING),
            np.zeros(0, np.int64),
            np.zeros((0, 0), np.int8),
            np.zeros(0, np.uint32),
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
        ours = self._replace(
            classes=np.zeros(classes, _CLASS),
            fields=np.zeros(len(names), _FIELD),
            cells=np.zeros((len(names), classes), CELL),
            scaling=np.zeros(len(names), _SCALING),
            cursors=np.zeros(classes, np.int64),
            recent=np.zeros((len(names), classes * NEIGHBOURS), np.int8),
            fingerprints=np.zeros(classes * NEIGHBOURS, np.uint32),
        )
        ours.fields[new], ours.scaling[new] = self.fields[old], self.scaling[old]
        for c, number in enumerate(numbers):  # a class at a time, so that there is no third copy
            ours.classes[number], ours.cursors[number] = self.classes[c], self.cursors[c]
            ours.cells[new, number] = self.cells[old, c]
            ours.recent[new, _places(number)] = self.recent[old, _places(c)]
            ours.fingerprints[_places(number)] = self.fingerprints[_places(c)]
        return ours


def _places(c: int) -> slice:
    return slice(c * NEIGHBOURS, (c + 1) * NEIGHBOURS)


class Search(NamedTuple):
    """What the neighbour search finds, for one record or for each of several."""

    encoded: Array  # (row, field)
    scores: Array  # (row, class)
    distances: Array  # by place

    @classmethod
    def of(cls, rows: int, fields: int, classes: int) -> "Search":
        room = np.empty(classes * NEIGHBOURS + 32, np.uint16)
        distances = room[-room.ctypes.data % 64 // 2 :]  # a store across two cache lines is slow
        return cls(np.zeros((rows, fields), _ENCODED), np.empty((rows, classes)), distances)

    def after(self, rows: int) -> "Search":
        return Search(self.encoded[rows:], self.scores[rows:], self.distances)


class Scratch(NamedTuple):
    """What is worked out for one record."""

    terms: Array
    features: Array
    known: Array  # those that have weights to train
    values: Array  # by field
    count_scores: Array  # (field, class): the evidence of the counts, before its coefficient
    scores: Array  # by class

    @classmethod
    def of(cls, terms: int, fields: int, classes: int) -> "Scratch":
        return cls(
            np.empty(terms, TERM),
            np.zeros(2 * (terms + fields), FEATURE),
            np.zeros(2 * (terms + fields), _KNOWN),
            np.zeros(fields, _VALUE),
            np.zeros((fields, -(-classes // LANES) * LANES)),
            np.zeros(classes, _SCORE),
        )
