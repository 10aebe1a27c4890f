"""What became of each labelled record: all that the metrics need to know of it."""

import math

import numpy as np

from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined, kernel

_LEAST_PROBABILITY = 1e-15

VERDICT = np.dtype(
    [
        ("truth", "i4"),  # NONE for a label that the model has no class for
        ("choice", "i4"),  # NONE if it abstained, or knew no class yet
        ("right", "?"),
        ("likeliest_right", "?"),  # with costs or abstention, the choice may be another
        ("majority_right", "?"),
        ("previous_right", "?"),
        ("confidence", "f8"),  # the probability of the likeliest class; 0 if there is none
        ("log_loss", "f8"),
        ("brier", "f8"),
        ("prior_log_loss", "f8"),
    ],
    align=True,
)


def judge(probabilities: Array, choices: Array, truth: Array) -> Array:
    """All but the baselines' part."""
    verdicts = np.empty(len(truth), VERDICT)
    _judge(verdicts, probabilities, choices, truth)
    return verdicts


@inlined
def log_loss_of(p: float) -> float:
    return -math.log(max(p, _LEAST_PROBABILITY))


@kernel
def _judge(verdicts: Array, probabilities: Array, choices: Array, truth: Array) -> None:
    for row in range(len(verdicts)):
        verdict, actual = verdicts[row], truth[row]
        likeliest, confidence, squares = NONE, 0.0, 0.0
        for c in range(probabilities.shape[1]):
            p = probabilities[row, c]
            squares += p * p
            likeliest = c if p > confidence else likeliest
            confidence = max(confidence, p)
        known = actual != NONE
        p = probabilities[row, actual] if known and actual < probabilities.shape[1] else 0.0
        verdict.truth, verdict.choice, verdict.confidence = actual, choices[row], confidence
        verdict.right = known & (choices[row] == actual)
        verdict.likeliest_right = known & (likeliest == actual)
        verdict.log_loss = log_loss_of(p)
        verdict.brier = squares - p * p + (1 - p) ** 2
