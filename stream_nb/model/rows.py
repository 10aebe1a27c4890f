"""The arrays that the model's loops read and write: a batch of records, and its scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.native.arrays import NONE, Array

STEP = np.dtype(
    [
        # What to do with a record; set by the caller.
        ("label", "i4"),  # the class to learn it as, or NONE
        ("slot", "i4"),  # the row of the scores that it goes to, or NONE
        ("weight", "f8"),  # below 0, the row takes back what it once added
        ("time", "f8"),  # seconds, or NaN. The prior's loop leaves the time that it went by
        ("sample", "i4"),  # its number among the records that kinds are inferred from, or 0
        # Above 0 if the caller keeps the record, and may take it back: the row's number in the
        # caller's batch. Then `time` is by the half-life's clock, even if that counts records.
        ("kept", "i4"),
        ("outcome", "i1"),  # FINAL, PROVISIONAL or SETTLES
        # The state of the stream at that record; set by the prior's loop for the other loops.
        ("fades", "i1"),  # whether learning it moves the clock
        ("empties", "i2"),  # whether it takes back the last record of its class
        ("classes", "i4"),  # how many classes were known before it
        ("unit", "f8"),  # the stored weight of a fresh record of weight 1, before it
        ("rescale", "f8"),  # multiplies every stored weight, after scoring and before learning
        ("gain", "f8"),  # the stored weight that learning it adds
    ]
)

# A provisional label counts in the likelihoods, but neither in the prior nor in adaptive weights.
# A row that settles one makes it final, and changes no likelihood.
FINAL, PROVISIONAL, SETTLES = range(3)

ABSENT = -0.0  # the prior of a class that has no records. Its sign tells it from one that has faded
FADED = 1e-4  # a value that weighs less is dropped when the weights are rescaled


class Rows(NamedTuple):
    """A batch of records. `steps` says how many: the other arrays may be longer."""

    steps: Array
    numbers: Array  # (row, numeric field), NaN where missing
    binned: Array  # (row, binned field), NaN where missing
    cells: Array  # (row, counted field, start and end in `data`), empty where missing
    data: Array  # read-only bytes; terms.py describes a cell

    def part(self, start: int, stop: int) -> "Rows":
        steps, numbers, binned, cells = (array[start:stop] for array in self[:4])
        return Rows(steps, numbers, binned, cells, self.data)

    def take(self, rows: Array) -> "Rows":
        steps, numbers, binned, cells = (array.take(rows, axis=0) for array in self[:4])
        return Rows(steps, numbers, binned, cells, self.data)

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """A copy of all these rows, of which there is at least one part."""
        parts = [part.part(0, len(part.steps)) for part in parts]
        offsets = np.cumsum([0, *(len(part.data) for part in parts)])
        return cls(
            np.concatenate([part.steps for part in parts]),
            np.concatenate([part.numbers for part in parts]),
            np.concatenate([part.binned for part in parts]),
            np.concatenate([part.cells + at for part, at in zip(parts, offsets, strict=False)]),
            np.frombuffer(b"".join(part.data.tobytes() for part in parts), np.uint8),
        )


class Scores(NamedTuple):
    """The model's answers, by slot. A class not yet known has probability 0."""

    probabilities: Array  # (slot, class): the prior, until it is turned into the posterior
    likelihoods: Array  # (slot, class): the sum of the fields' log-likelihoods
    choices: Array  # (slot): the predicted class, or NONE

    @classmethod
    def empty(cls, slots: int, classes: int) -> "Scores":
        shape = (slots, classes)
        return cls(np.zeros(shape), np.zeros(shape), np.zeros(slots, np.int32))


NO_SCORES = np.zeros((0, 0))  # stands for the likelihoods where no row has a slot
NO_EVIDENCE = np.zeros((0, 0, 0))  # stands for the (slot, field, class) array when none is wanted


def without_taking_back(steps: Array) -> None:
    """Change steps for river, which learns a provisional label only once it is settled."""
    np.copyto(steps["label"], NONE, where=(steps["weight"] < 0) | (steps["outcome"] == PROVISIONAL))
    steps["outcome"], steps["kept"] = FINAL, 0
