"""The adaptive score of each class: a bias, plus each piece of evidence times its coefficient."""

import math
from typing import Any

import numpy as np

from stream_nb.adaptive.constants import (
    CLASS_SMOOTHING,
    INITIAL_NEIGHBOUR_COEFFICIENT,
    INITIAL_NUMERIC_COEFFICIENT,
    INITIAL_TEXT_COEFFICIENT,
    INITIAL_VALUE_COEFFICIENT,
    MAX_NUMERIC_PENALTY,
    SMOOTHING,
    SORTED_FRACTION,
    TEXT_COEFFICIENT_PER_LOG_CLASSES,
)
from stream_nb.adaptive.features import FeatureTable
from stream_nb.adaptive.state import NEIGHBOUR, NUMERIC, TEXT, Scratch, State
from stream_nb.native.arrays import Array
from stream_nb.native.byte_ops import bits_of
from stream_nb.native.decorators import inlined

_BITS_OF_ONE = 1023 << 52
_SPARE_BITS = 24  # so that no sum overflows
_NATS_PER_BIT: float = math.log(2) / 2 ** (52 - _SPARE_BITS)


@inlined
def score(state: State, table: FeatureTable, scratch: Scratch, step: Any, evidence: Array) -> None:
    """Fill the scores' totals. `evidence` has the fields, then the neighbours, then the numbers."""
    scores, classes = scratch.scores[: step.classes], 0
    for own in scores:
        classes += has_records(own)
    _bound_numeric(scores)
    of_neighbour = INITIAL_NEIGHBOUR_COEFFICIENT + state.coefficients[NEIGHBOUR].weight
    of_numeric = INITIAL_NUMERIC_COEFFICIENT + state.coefficients[NUMERIC].weight
    for c in range(len(scores)):
        neighbour, numeric = of_neighbour * scores[c].neighbour, of_numeric * scores[c].numeric
        scores[c].total = state.classes[c].weight + neighbour + numeric
        if len(evidence):
            evidence[step.slot, :, c] = 0.0
            evidence[step.slot, -2, c], evidence[step.slot, -1, c] = neighbour, numeric
    if labels_are_sorted(state):
        own = scores[state.stream[0].label]
        own.total += _prior_correction(own.prior, classes)
    scale, of_text = field_scale(state), INITIAL_TEXT_COEFFICIENT
    of_text += TEXT_COEFFICIENT_PER_LOG_CLASSES * _nats(_log_bits(classes))
    for f in range(len(state.fields)):
        field, features = state.fields[f], scratch.values[f].last - scratch.values[f].first
        initial = of_text if field.kind == TEXT else INITIAL_VALUE_COEFFICIENT
        coefficient = field.weight + initial * scale
        if features == 2:  # as every number has; with a constant, the loop is unrolled
            _score_field(state, table, scratch, f, 2, coefficient, classes, step, evidence)
        elif features:
            _score_field(state, table, scratch, f, features, coefficient, classes, step, evidence)


@inlined
def is_answering(state: State) -> bool:
    """Whether the scorer gives the answers, and not the plain model."""
    stream = state.stream[0]
    return bool(stream["records"] and stream["advantage"] > 0 and not stream["deficit"])


@inlined
def labels_are_sorted(state: State) -> bool:
    """Whether the latest label's records are arriving all at once."""
    stream = state.stream[0]
    if not stream.repeats:  # there may be no class yet
        return False
    return bool(stream.repeats > SORTED_FRACTION * state.classes[stream.label].records)


@inlined
def field_scale(state: State) -> float:
    """The more fields there are, the less each counts at first and the slower it learns."""
    return 1 / math.sqrt(max(state.stream[0].fields, 1))


@inlined
def has_records(score: Any) -> bool:
    return math.copysign(1.0, score.prior) > 0  # the prior of a class without any is ABSENT


@inlined
def _log_bits(x: float) -> int:
    """A rough log x, read from its bits. That will do where the coefficient is learned."""
    return bits_of(x) - _BITS_OF_ONE >> _SPARE_BITS


@inlined
def _nats(log_bits: int) -> float:
    """A sum of `_log_bits` in nats. Each term is within 0.06 of the true logarithm."""
    return log_bits * _NATS_PER_BIT


@inlined
def _prior_correction(prior: float, classes: int) -> float:
    """A class that is still arriving is not rare: raise its log prior to the others' average."""
    others, own = 1 - prior, (classes - 1) * prior
    return math.log(others) - math.log(own) if others > own > 0 else 0.0


@inlined
def _score_field(
    state: State,
    table: FeatureTable,
    scratch: Scratch,
    f: int,
    features: int,
    coefficient: float,
    classes: int,
    step: Any,
    evidence: Array,
) -> None:
    """A feature's count says log(1 + n_vc / (m * share of c)), which is fair to a small class."""
    value, totals, pad = scratch.values[f], state.cells[f], CLASS_SMOOTHING * step.unit
    first, scale, z, overall = value.first, value.scale, value.z, pad * classes
    for c in range(step.classes):
        overall += totals[c].count
    overall *= 1 / (SMOOTHING * step.unit)
    for c in range(step.classes):
        lift, counted, learned = overall / (totals[c].count + pad), 0, np.float32(0)
        for i in range(features):
            row = scratch.features[np.uint64(first + i)].row
            if row >= 0:
                cell = table.cells[np.uint64(row), np.uint64(c)]
                counted += _log_bits(1 + cell.count * lift)
                learned += cell.weight
        scratch.count_scores[f, np.uint64(c)] = count_score = scale * _nats(counted)
        total = coefficient * count_score + scale * learned + z * totals[c].weight
        scratch.scores[c].total += total
        if len(evidence):
            evidence[step.slot, f, c] = total


@inlined
def _bound_numeric(scores: Array) -> None:
    """Make the log-likelihood of the numbers relative to its best class, and bound it softly."""
    best = -math.inf
    for score in scores:
        best = max(best, score.numeric) if has_records(score) else best
    for score in scores:
        gap = best - score.numeric
        score.numeric = -1 / (1 / MAX_NUMERIC_PENALTY + 1 / gap) if gap > 0 else 0.0
