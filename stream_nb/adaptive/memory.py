"""What the adaptive loop keeps between records, and the room it works in."""

from typing import NamedTuple

import numpy as np

from stream_nb.native.arrays import Array

NUMBER, CATEGORY, TEXT = range(3)
SIMILARITY, FIT = range(2)  # the evidence that is trusted for all fields together
RECENT = 128  # records kept of each class

# A learned weight, with the sum of its squared gradients.
_LEARNED = [("weight", "f4"), ("squares", "f4")]
TRUST = np.dtype(_LEARNED)
CELL = np.dtype([("count", "f8"), *_LEARNED])

STREAM = np.dtype(
    [
        ("records", "i8"),
        ("fields", "i8"),  # how many have been learned
        ("label", "i8"),  # the latest one
        ("repeats", "i8"),  # how many records before the latest had that label too, without a break
        ("typical", "f8"),  # the mean weight of a record
        ("lead", "f8"),  # how much less loss than the plain model, of late
    ]
)
CLASS = np.dtype([("records", "i8"), ("count", "f8"), *_LEARNED])  # the weight is a bias
FIELD = np.dtype(
    [
        ("salt", "i8"),  # sets its cues apart from other fields'
        ("kind", "i8"),
        ("seen", "i8"),  # values learned; of a number, only those that differ from the one before
        ("latest", "f8"),
        ("centre", "f8"),
        ("spread", "f8"),
        *_LEARNED,  # the trust in its counts
    ]
)


class Memory(NamedTuple):
    stream: Array  # one element
    trusts: Array
    classes: Array
    fields: Array  # numeric, then binned, then counted
    cells: Array  # (field, class): the weight of all its cues, and a number's slope
    recent: Array  # (class, field, RECENT): the codes of the latest records


CUE = np.dtype([("key", "i8"), ("row", "i8")])
READING = np.dtype(
    [
        ("first", "i8"),  # the field's cues are `cues[first:last]`; none if it is missing
        ("last", "i8"),
        ("scale", "f8"),  # what each known cue counts for
        ("number", "f8"),
        ("offset", "f8"),  # the number, standardised
        ("code", "i1"),  # the value in one byte, for comparing records
        ("compared", "?"),
    ],
    align=True,
)
SCORE = np.dtype([(name, "f8") for name in ("similar", "fit", "total", "plain", "error")])


class Scratch(NamedTuple):
    """What is worked out for one record."""

    terms: Array
    cues: Array
    tokens: Array  # a hash set of one text's tokens
    readings: Array  # by field
    counted: Array  # (field, class): the evidence of the counts, before trust
    scores: Array  # by class
    distances: Array  # to one class's recent records

    @classmethod
    def of(cls, terms: Array, fields: int, classes: int) -> "Scratch":
        return cls(
            terms,
            np.zeros(2 * (len(terms) + fields), CUE),
            np.zeros(4 * len(terms) + 4, np.int64),
            np.zeros(fields, READING),
            np.zeros((fields, classes)),
            np.zeros(classes, SCORE),
            np.zeros(RECENT, np.uint16),
        )
