"""Bayes' rule and the decision rule: the last loop, which turns likelihoods into answers."""

import math

from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined, kernel


@kernel
def decide(
    steps: Array,
    probabilities: Array,
    likelihoods: Array,
    choices: Array,
    costs: Array,
    min_confidence: float,
) -> None:
    """Turn each scored row's prior into its posterior, and choose a class.

    `costs[actual, predicted]` is empty for 0-1 loss.
    """
    for step in steps:
        if step.slot == NONE:
            continue
        posterior = probabilities[step.slot, : step.classes]
        apply_bayes(posterior, likelihoods[step.slot])
        choice = _cheapest(posterior, costs)
        if choice != NONE and posterior[choice] < min_confidence:
            choice = NONE
        choices[step.slot] = choice
        for c in range(len(posterior)):
            posterior[c] = abs(posterior[c])  # an ABSENT class has had its sign so far


@inlined
def apply_bayes(prior: Array, likelihoods: Array) -> None:
    """Multiply `prior` by exp(`likelihoods`) and normalise it, in place: a softmax."""
    best = -math.inf
    for c in range(len(prior)):
        if prior[c] > 0:
            best = max(best, likelihoods[c])
    if best == -math.inf:  # every class is impossible: the prior stands
        return
    total = 0.0
    for c in range(len(prior)):
        if prior[c] > 0:
            prior[c] *= math.exp(likelihoods[c] - best)
            total += prior[c]
    for c in range(len(prior)):
        prior[c] /= total


@inlined
def _cheapest(posterior: Array, costs: Array) -> int:
    """The class of least expected loss that is not ABSENT. Ties go to the class seen first."""
    choice, least = NONE, math.inf
    for predicted in range(len(posterior)):
        loss = -posterior[predicted]
        if len(costs):
            loss = 0.0
            for actual in range(len(posterior)):
                loss += posterior[actual] * costs[actual, predicted]
        if loss < least and math.copysign(1.0, posterior[predicted]) > 0:
            choice, least = predicted, loss
    return choice
