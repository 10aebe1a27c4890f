"""Training the weights on a record that has just been scored: a gradient step on its error."""

import math
from typing import Any

import numpy as np

from stream_nb.adaptive.constants import (
    ADVANTAGE_DECAY,
    COEFFICIENT_RATE,
    DEFICIT_RELIEF,
    GRADIENT_DECAY,
    INITIAL_DEFICIT,
    LEARNING_RATE,
    MAX_ADVANTAGE,
    MAX_IMPORTANCE,
    MIN_ERROR,
    MIN_PROBABILITY,
    SORTED_PENALTY,
    TOKEN_RATE,
    VALUE_RATE,
    WEIGHT_WINDOW,
)
from stream_nb.adaptive.features import FeatureTable
from stream_nb.adaptive.scoring import field_scale, has_records, labels_are_sorted
from stream_nb.adaptive.state import NEIGHBOUR, NUMERIC, TEXT, Scratch, State
from stream_nb.model.posterior import apply_bayes
from stream_nb.model.rows import FINAL
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined
from stream_nb.native.hash_table import mix


@inlined
def trains_weights(step: Any) -> bool:
    """Whether a row is a record with its final label."""
    return bool(step.label != NONE and step.weight >= 0 and step.outcome == FINAL)


@inlined
def learn(state: State, table: FeatureTable, scratch: Scratch, step: Any) -> None:
    """Learn from the scores of the record in `scratch`, whose label is final."""
    stream = state.stream[0]
    stream.records += 1
    stream.mean_weight += (step.weight - stream.mean_weight) / min(stream.records, WEIGHT_WINDOW)
    stream.repeats = stream.repeats + 1 if step.label == stream.label else 0
    stream.label = step.label
    if step.label < step.classes and has_records(scratch.scores[step.label]):
        _learn_from_error(state, table, scratch, step)


@inlined
def _learn_from_error(state: State, table: FeatureTable, scratch: Scratch, step: Any) -> None:
    """Compare its loss with the plain model's, and train the weights."""
    stream, scores = state.stream[0], scratch.scores[: step.classes]
    importance = step.weight / max(stream.mean_weight, step.weight / MAX_IMPORTANCE)
    plain_loss = _log_loss(scores, scores["plain"], step.label)
    plain_is_right = stream.deficit > 0 and _argmax(scores["error"]) == step.label
    loss = _log_loss(scores, scores["total"], step.label)
    advantage = ADVANTAGE_DECAY * (stream.advantage + importance * (plain_loss - loss))
    if not labels_are_sorted(state):  # which would teach the weights only which class came last
        if stream.deficit:  # less log loss is not enough: it may come from being unsure
            gain = int(_argmax(scores["error"]) == step.label) - int(plain_is_right)
            stream.deficit = min(max(stream.deficit - gain - DEFICIT_RELIEF, 0.0), INITIAL_DEFICIT)
        scores[step.label].error -= 1
        for score in scores:
            score.error *= importance
        _gradient_step(state, table, scratch, scores)
    elif not _has_only_text(state.fields):
        # A number's centre and spread, and the recent records, give the current class away. Wins
        # that come from the order must not count.
        advantage = min(advantage, max(stream.advantage - SORTED_PENALTY, 0.0))
    stream.advantage = min(max(advantage, -MAX_ADVANTAGE), MAX_ADVANTAGE)


@inlined
def _has_only_text(fields: Array) -> bool:
    texts = 0
    for field in fields:
        texts += field.kind == TEXT
    return texts == len(fields)


@inlined
def _log_loss(scores: Array, likelihoods: Array, label: int) -> float:
    """Also leaves the posterior in the scores' errors."""
    for score in scores:
        score.error = score.prior
    apply_bayes(scores["error"], likelihoods)
    return -math.log(max(scores[label].error, MIN_PROBABILITY))


@inlined
def _gradient_step(state: State, table: FeatureTable, scratch: Scratch, scores: Array) -> None:
    """One AdaGrad step on the log loss, for every weight that took part in the scores."""
    scale, neighbour, numeric = field_scale(state), 0.0, 0.0
    for score in scores:
        neighbour += score.error * score.neighbour
        numeric += score.error * score.numeric
    _adagrad(state.coefficients[NEIGHBOUR], neighbour, LEARNING_RATE)
    _adagrad(state.coefficients[NUMERIC], numeric, COEFFICIENT_RATE)
    for f in range(len(state.fields)):
        if scratch.values[f].first < scratch.values[f].last:
            gradient = 0.0
            for c in range(len(scores)):
                gradient += scores[c].error * scratch.count_scores[f, c]
            _adagrad(state.fields[f], gradient, COEFFICIENT_RATE * scale)
    listed = NONE
    for c in range(len(scores)):
        error, draw = scores[c].error, mix(state.stream[0].records << 16, c) & 0xFFFF
        if abs(error) > MIN_ERROR * (draw + 0.5) / 0x10000:
            listed = _list_known(state.fields, scratch, scale) if listed == NONE else listed
            error = math.copysign(max(abs(error), MIN_ERROR), error)
            _step_class(state, table, scratch, listed, c, np.float32(error), scale)


@inlined
def _list_known(fields: Array, scratch: Scratch, scale: float) -> int:
    """List the known features with their inputs and rates, once for all classes."""
    n = 0
    for f in range(len(fields)):
        value = scratch.values[f]
        rate = scale * (TOKEN_RATE if fields[f].kind == TEXT else VALUE_RATE)
        for i in range(value.first, value.last):
            known, row = scratch.known[np.uint64(n)], scratch.features[np.uint64(i)].row
            known.row, known.input, known.rate = row, value.scale, rate
            n += row >= 0
    return n


@inlined
def _step_class(
    state: State, table: FeatureTable, scratch: Scratch, n: int, c: int, error: Any, scale: float
) -> None:
    """The step of one class's bias, slopes and `n` feature weights."""
    _adagrad(state.classes[c], error, LEARNING_RATE * scale)
    for f in range(len(state.fields)):
        z = scratch.values[f].z
        if z:
            _adagrad(state.cells[f, np.uint64(c)], error * z, LEARNING_RATE * scale)
    for i in range(n):
        known = scratch.known[i]
        _adagrad(table.cells[known.row, np.uint64(c)], error * known.input, known.rate)


@inlined
def _adagrad(parameter: Any, gradient: float, rate: float) -> None:
    single = np.float32(gradient)
    parameter.squares = squares = np.float32(GRADIENT_DECAY) * parameter.squares + single * single
    parameter.weight -= np.float32(rate) * single * _rough_inverse_root(np.float32(1) + squares)


@inlined
def _rough_inverse_root(x: Any) -> Any:
    """Within 3.5% of 1 / √x, read from its bits. That will do for a learning rate."""
    return np.uint32(0x5F37_642F - (np.float32(x).view(np.uint32) >> 1)).view(np.float32)


@inlined
def _argmax(values: Array) -> int:
    best = 0
    for c in range(len(values)):
        best = c if values[c] > values[best] else best
    return best
