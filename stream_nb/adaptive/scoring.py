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
    MIN_DISTANCE,
    MISMATCH_DISTANCE,
    NEIGHBOURS,
    SMOOTHING,
    SORTED_FRACTION,
    TEXT_COEFFICIENT_PER_LOG_CLASSES,
)
from stream_nb.adaptive.features import FeatureTable
from stream_nb.adaptive.state import CATEGORY, NEIGHBOUR, NUMERIC, TEXT, Scratch, State
from stream_nb.native.arrays import Array
from stream_nb.native.byte_ops import bits_of
from stream_nb.native.decorators import inlined

_BITS_OF_ONE = 1023 << 52
_NATS_PER_BIT = math.log(2) / 2**52


@inlined
def score(
    state: State,
    table: FeatureTable,
    scratch: Scratch,
    class_weights: Array,
    step: Any,
    evidence: Array,
) -> None:
    """Fill the scores' totals. `evidence` has the fields, then the neighbours, then the numbers."""
    scores = scratch.scores[: step.classes]
    _score_neighbours(state, scratch, scores)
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
        label = state.stream[0].label
        scores[label].total += _prior_correction(class_weights[: step.classes], label)
    scale = field_scale(state)
    for f in range(len(state.fields)):
        if scratch.values[f].first < scratch.values[f].last:
            _score_field(state, table, scratch, f, scale, step, evidence)


@inlined
def is_answering(state: State) -> bool:
    """Whether the scorer gives the answers, and not the plain model."""
    return bool(state.stream[0]["advantage"] > 0 and not state.stream[0]["deficit"])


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
def _rough_log(x: float) -> float:
    """Within 0.06 of log x, read from its bits. That will do where the coefficient is learned."""
    return float(bits_of(x) - _BITS_OF_ONE) * _NATS_PER_BIT


@inlined
def _prior_correction(class_weights: Array, label: int) -> float:
    """A class that is still arriving is not rare: raise its log prior to the others' average."""
    others = 0.0
    for c in range(len(class_weights)):
        others += class_weights[c] * (c != label)
    own = (len(class_weights) - 1) * class_weights[label]
    return math.log(others) - math.log(own) if others > own > 0 else 0.0


@inlined
def _score_field(
    state: State,
    table: FeatureTable,
    scratch: Scratch,
    f: int,
    initial_scale: float,
    step: Any,
    evidence: Array,
) -> None:
    """A feature's count says log(1 + n_vc / (m * share of c)), which is fair to a small class."""
    field, value, totals = state.fields[f], scratch.values[f], state.cells[f]
    initial = INITIAL_VALUE_COEFFICIENT
    if field.kind == TEXT:
        initial = INITIAL_TEXT_COEFFICIENT + TEXT_COEFFICIENT_PER_LOG_CLASSES * _rough_log(
            step.classes
        )
    coefficient = field.weight + initial * initial_scale
    features, scale, z = scratch.features[value.first : value.last], value.scale, value.z
    classes, pad, overall = step.classes, CLASS_SMOOTHING * step.unit, 0.0
    for c in range(classes):
        overall += totals[c].count + pad
    overall /= SMOOTHING * step.unit
    for c in range(classes):
        lift, counted, learned = overall / (totals[c].count + pad), 0.0, 0.0
        for feature in features:
            if feature.row >= 0:
                cell = table.cells[np.uint64(feature.row), np.uint64(c)]
                counted += _rough_log(1 + cell.count * lift)
                learned += cell.weight
        scratch.count_scores[f, c] = scale * counted
        total = scale * (coefficient * counted + learned) + z * totals[c].weight
        scratch.scores[c].total += total
        if len(evidence):
            evidence[step.slot, f, c] = total


@inlined
def _bound_numeric(scores: Array) -> None:
    """Make the log-likelihood of the numbers relative to its best class, and bound it softly."""
    best = -math.inf
    for score in scores:
        best = max(best, score.numeric)
    for score in scores:
        gap = best - score.numeric
        score.numeric = -1 / (1 / MAX_NUMERIC_PENALTY + 1 / gap) if gap > 0 else 0.0


@inlined
def _score_neighbours(state: State, scratch: Scratch, scores: Array) -> None:
    """Minus the logarithm of the L1 distance to the nearest of each class's recent records."""
    compared, distances = 0, scratch.distances
    for value in scratch.values:
        compared += value.compared
    for c in range(len(scores)):
        scores[c].neighbour = 0.0
        if not compared:
            continue
        distances[:] = 0
        for f in range(len(state.fields)):
            value = scratch.values[f]
            if value.compared:
                _add_distances(distances, state.recent[c, f], value.code, state.fields[f].kind)
        nearest = distances[0]
        for i in range(min(state.classes[c].records, NEIGHBOURS)):
            nearest = min(nearest, distances[i])
        scores[c].neighbour = -math.log(1 + nearest / (MIN_DISTANCE * compared))


@inlined
def _add_distances(distances: Array, codes: Array, code: int, kind: int) -> None:
    if kind == CATEGORY:
        for i in range(NEIGHBOURS):
            distances[i] = _saturating_add(distances[i], MISMATCH_DISTANCE * (codes[i] != code))
    else:
        for i in range(NEIGHBOURS):
            distances[i] = _saturating_add(distances[i], max(codes[i], code) - min(codes[i], code))


@inlined
def _saturating_add(distance: int, gap: int) -> Any:
    """A sum that stops at the top of 16 bits, spelled so that it compiles to one instruction."""
    total = np.uint16(distance + np.uint8(gap))
    return np.uint16(0xFFFF) if total < distance else total
