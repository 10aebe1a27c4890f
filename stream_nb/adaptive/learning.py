"""Learning a record that has just been scored: a gradient step on its error, then its counts."""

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
    NEIGHBOURS,
    SORTED_PENALTY,
    TOKEN_RATE,
    VALUE_RATE,
    WEIGHT_WINDOW,
)
from stream_nb.adaptive.features import (
    REPEAT,
    FeatureTable,
    add_feature,
    drop_marked,
    look_up,
    update_scaling,
)
from stream_nb.adaptive.scoring import field_scale, labels_are_sorted
from stream_nb.adaptive.state import NEIGHBOUR, NUMBER, NUMERIC, TEXT, Scratch, State
from stream_nb.model.posterior import apply_bayes
from stream_nb.model.prior import count_class, fill_prior
from stream_nb.model.sparse_table import fade_counts
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined
from stream_nb.native.hash_table import mix


@inlined
def learn(
    state: State, table: FeatureTable, scratch: Scratch, class_weights: Array, room: int, step: Any
) -> None:
    """Learn the record in `scratch`. At most `room` of its features are added to the table."""
    stream = state.stream[0]
    stream.records += 1
    stream.mean_weight += (step.weight - stream.mean_weight) / min(stream.records, WEIGHT_WINDOW)
    stream.repeats = stream.repeats + 1 if step.label == stream.label else 0
    stream.label = step.label
    if step.label < step.classes:
        _learn_from_error(state, table, scratch, class_weights, step)
    if step.rescale != 1.0:
        fade_counts(table.vocabulary, table.cells["count"], state.cells["count"], step.rescale)
        drop_marked(table)
        look_up(state.fields, table, scratch)  # the rows have moved
    _count(state, table, scratch, table.vocabulary.head[0].size + room, step)
    count_class(class_weights, step)


@inlined
def _learn_from_error(
    state: State, table: FeatureTable, scratch: Scratch, class_weights: Array, step: Any
) -> None:
    """Compare its loss with the plain model's, and train the weights."""
    stream, scores = state.stream[0], scratch.scores[: step.classes]
    importance = step.weight / max(stream.mean_weight, step.weight / MAX_IMPORTANCE)
    plain_loss = _log_loss(scores["plain"], class_weights, step.label, scores["error"])
    plain_is_right = stream.deficit > 0 and scores["error"].argmax() == step.label
    loss = _log_loss(scores["total"], class_weights, step.label, scores["error"])
    advantage = ADVANTAGE_DECAY * (stream.advantage + importance * (plain_loss - loss))
    if not labels_are_sorted(state):  # which would teach the weights only which class came last
        if stream.deficit:  # less log loss is not enough: it may come from being unsure
            gain = int(scores["error"].argmax() == step.label) - int(plain_is_right)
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
def _log_loss(likelihoods: Array, class_weights: Array, label: int, posterior: Array) -> float:
    """Also fills `posterior`. The settings for the prior apply to answers only, so not here."""
    fill_prior(posterior, class_weights, class_weights[:0], len(posterior), 0.0)
    apply_bayes(posterior, likelihoods)
    return -math.log(max(posterior[label], MIN_PROBABILITY))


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
    for c in range(len(scores)):
        error, draw = scores[c].error, mix(state.stream[0].records << 16, c) & 0xFFFF
        if abs(error) > MIN_ERROR * (draw + 0.5) / 0x10000:
            scores[c].error = math.copysign(max(abs(error), MIN_ERROR), error)
            _step_class(state, table, scratch, c, scale)


@inlined
def _step_class(state: State, table: FeatureTable, scratch: Scratch, c: int, scale: float) -> None:
    """The step of one class's bias, slopes and feature weights."""
    error = scratch.scores[c].error
    _adagrad(state.classes[c], error, LEARNING_RATE * scale)
    for f in range(len(state.fields)):
        value = scratch.values[f]
        if value.z:
            _adagrad(state.cells[f, c], error * value.z, LEARNING_RATE * scale)
        rate = scale * (TOKEN_RATE if state.fields[f].kind == TEXT else VALUE_RATE)
        gradient = error * value.scale
        for feature in scratch.features[value.first : value.last]:
            if feature.row >= 0:
                _adagrad(table.cells[np.uint64(feature.row), np.uint64(c)], gradient, rate)


@inlined
def _adagrad(parameter: Any, gradient: float, rate: float) -> None:
    single = np.float32(gradient)
    parameter.squares = squares = np.float32(GRADIENT_DECAY) * parameter.squares + single * single
    parameter.weight -= np.float32(rate) * single / np.sqrt(np.float32(1) + squares)


@inlined
def _count(state: State, table: FeatureTable, scratch: Scratch, max_size: int, step: Any) -> None:
    """Add the record to its class's counts and recent records."""
    features, position = scratch.features, state.classes[step.label].records % NEIGHBOURS
    for f in range(len(state.fields)):
        field, value, distinct = state.fields[f], scratch.values[f], 0
        state.recent[step.label, f, position] = value.code
        if value.first == value.last:
            continue
        state.stream[0].fields += not field.seen
        field.seen += 1
        if field.kind == NUMBER:
            update_scaling(field, value.number)
        for i in range(value.first, value.last):
            feature = features[np.uint64(i)]
            if feature.row == NONE and table.vocabulary.head[0].size < max_size:
                add_feature(table, features, i, field.salt)
            if feature.row >= 0:
                table.cells[np.uint64(feature.row), np.uint64(step.label)].count += step.gain
            distinct += feature.row != REPEAT
        state.cells[f, step.label].count += step.gain * distinct
    state.classes[step.label].records += 1
