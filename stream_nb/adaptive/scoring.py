"""The adaptive score of each class: a bias, plus each piece of evidence times its coefficient."""

import math
from typing import Any

import numpy as np

from stream_nb.adaptive.cell_lanes import load_cells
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
from stream_nb.native.decorators import inlined
from stream_nb.native.lanes import LANES, filled, lane, split_exponent, store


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
    _weigh_fields(state, scratch, classes, step)
    for first in range(0, len(scores), LANES):
        width, total = min(len(scores) - first, LANES), filled(0.0)
        for f in range(len(state.fields)):
            if scratch.values[f].first < scratch.values[f].last:
                part = _score_field(state, table, scratch, f, first, width, step.unit)
                total = total + part
                for i in range(width if len(evidence) else 0):
                    evidence[step.slot, f, first + i] = lane(part, i)
        for i in range(width):
            scores[first + i].total += lane(total, i)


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
def _rough_log(lanes: Any) -> Any:
    """Within 0.06 of the logarithm. That will do where the coefficient is learned."""
    exponent, fraction = split_exponent(lanes)
    return (exponent + fraction - 1.0) * math.log(2)


@inlined
def _prior_correction(prior: float, classes: int) -> float:
    """A class that is still arriving is not rare: raise its log prior to the others' average."""
    others, own = 1 - prior, (classes - 1) * prior
    return math.log(others) - math.log(own) if others > own > 0 else 0.0


@inlined
def _weigh_fields(state: State, scratch: Scratch, classes: int, step: Any) -> None:
    """Work out what `_score_field` needs alike for all classes. So many of them have records."""
    scale, pad = field_scale(state), CLASS_SMOOTHING * step.unit * classes
    of_text = INITIAL_TEXT_COEFFICIENT
    of_text += TEXT_COEFFICIENT_PER_LOG_CLASSES * lane(_rough_log(filled(classes)), 0)
    for f in range(len(state.fields)):
        field, value = state.fields[f], scratch.values[f]
        initial = of_text if field.kind == TEXT else INITIAL_VALUE_COEFFICIENT
        value.coefficient, value.overall = field.weight + initial * scale, pad
    for c in range(step.classes):  # the longer loop, as a rule, goes inside
        for f in range(len(state.fields)):
            scratch.values[f].overall += state.cells[f, np.uint64(c)].count


@inlined
def _score_field(
    state: State, table: FeatureTable, scratch: Scratch, f: int, first: int, width: int, unit: float
) -> Any:
    """A feature's count says log(1 + n_vc / (m * share of c)), which is fair to a small class."""
    value, (totals, slopes) = scratch.values[f], load_cells(state.cells[f], first, width)
    lift = value.overall / ((totals + CLASS_SMOOTHING * unit) * (SMOOTHING * unit))
    counted = learned = filled(0.0)
    for i in range(value.first, value.last):
        row = scratch.features[np.uint64(i)].row
        if row >= 0:
            counts, weights = load_cells(table.cells[np.uint64(row)], first, width)
            counted, learned = counted + _rough_log(1.0 + counts * lift), learned + weights
    store(scratch.count_scores[f], first, value.scale * counted)
    return value.scale * (value.coefficient * counted + learned) + np.float64(value.z) * slopes


@inlined
def _bound_numeric(scores: Array) -> None:
    """Make the log-likelihood of the numbers relative to its best class, and bound it softly."""
    best = -math.inf
    for score in scores:
        best = max(best, score.numeric) if has_records(score) else best
    for score in scores:
        gap = best - score.numeric
        score.numeric = -1 / (1 / MAX_NUMERIC_PENALTY + 1 / gap) if gap > 0 else 0.0
