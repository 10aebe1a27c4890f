"""Bayes' rule and the decision rule: the last loop, which turns likelihoods into answers."""

import math

from stream_nb.native.arrays import NONE, Array
from stream_nb.native.byte_ops import bits_of
from stream_nb.native.decorators import inlined, kernel
from stream_nb.native.lanes import LANES, exp, fetch, filled, largest_of, put, where_above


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
    for step in steps:  # in a pass of its own, so that the processor overlaps more rows
        if step.slot != NONE:
            _multiply(probabilities[step.slot], likelihoods[step.slot])
    for step in steps:
        if step.slot == NONE:
            continue
        posterior = probabilities[step.slot, : step.classes]
        _normalise(posterior)
        choice = _cheapest(posterior, costs) if len(costs) else _likeliest(posterior)
        if choice != NONE and posterior[choice] < min_confidence:
            choice = NONE
        choices[step.slot] = choice


@inlined
def apply_bayes(prior: Array, likelihoods: Array) -> None:
    """Multiply `prior` by exp(`likelihoods`) and normalise it, in place: a softmax."""
    _multiply(prior, likelihoods)
    _normalise(prior)


@inlined
def _multiply(prior: Array, likelihoods: Array) -> None:
    highest = filled(-math.inf)
    for c in range(0, len(prior), LANES):
        own = where_above(fetch(prior, c, 0.0), 0.0, fetch(likelihoods, c, 0.0), -math.inf)
        highest = where_above(own, highest, own, highest)
    best = largest_of(highest)
    if best == -math.inf:  # every class is impossible: the prior stands
        return
    for c in range(0, len(prior), LANES):
        own = fetch(prior, c, 0.0)
        put(prior, c, own * exp(where_above(own, 0.0, fetch(likelihoods, c, 0.0) - best, 0.0)))


@inlined
def _normalise(weights: Array) -> None:
    total = sum(weights)
    for c in range(len(weights) if total else 0):
        weights[c] /= total


@inlined
def _likeliest(posterior: Array) -> int:
    """Ties go to the class seen first. An ABSENT class is passed over, and loses its sign."""
    choice, most = NONE, -1
    for c in range(len(posterior)):
        bits = bits_of(posterior[c])  # integers, so that choosing needs no branch
        choice, most = c if bits > most else choice, max(most, bits)
        posterior[c] = abs(posterior[c])
    return choice


@inlined
def _cheapest(posterior: Array, costs: Array) -> int:
    """As `_likeliest`, but the class of least expected loss."""
    choice, least = NONE, math.inf
    for predicted in range(len(posterior)):
        loss = 0.0
        for actual in range(len(posterior)):
            loss += posterior[actual] * costs[actual, predicted]
        if loss < least and bits_of(posterior[predicted]) >= 0:
            choice, least = predicted, loss
        posterior[predicted] = abs(posterior[predicted])
    return choice
