"""Learning a record that has just been scored: first from the error, then into the counts."""

import math
from typing import Any

import numpy as np

from stream_nb.adaptive import features as known
from stream_nb.adaptive.features import CueTable
from stream_nb.adaptive.memory import FIT, NUMBER, RECENT, SIMILARITY, TEXT, Memory, Scratch
from stream_nb.adaptive.reading import follow, look_up
from stream_nb.adaptive.scoring import is_sorted, sharing
from stream_nb.model.rows import FADED
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined

_RATE, _TRUST_RATE, _VALUE_RATE, _TOKEN_RATE = 0.3, 0.1, 0.15, 0.6
_RETAINED = np.float32(0.9998)  # of the squared gradients at each step: no rate falls to zero
_SLIGHT = 0.125  # an error in a probability
_MAX_IMPORTANCE = 100.0  # times the typical record's weight
_TYPICAL_OVER = 10_000  # records
_MAX_LEAD, _MISTAKE, _SORTED_COST = 50.0, 2.0, 0.1  # nats
_LEAD_KEPT = 0.9995  # from one record to the next
_LEAST_PROBABILITY = 1e-15


@inlined
def learn(
    memory: Memory, table: CueTable, scratch: Scratch, cues: int, room: int, step: Any
) -> None:
    """Of the record's `cues`, at most `room` are added to the table."""
    stream = memory.stream[0]
    stream.records += 1
    stream.typical += (step.weight - stream.typical) / min(stream.records, _TYPICAL_OVER)
    stream.repeats = stream.repeats + 1 if step.label == stream.label else 0
    stream.label = step.label
    if step.rescale != 1.0:
        _fade(memory, table, step.rescale)
        look_up(table, scratch.cues[:cues])
    if step.label < step.classes:
        scores = scratch.scores[: step.classes]
        importance = step.weight / max(stream.typical, step.weight / _MAX_IMPORTANCE)
        lead = stream.lead
        _judge(memory, scores, step.label, importance)
        if not is_sorted(memory):  # which would teach the weights only which class came last
            _correct(memory, table, scratch, scores)
        elif not _is_all_text(memory.fields):
            # Untrained, it beats the plain model only on text. Other wins come from the order.
            stream.lead = min(stream.lead, max(lead - _SORTED_COST, 0.0))
    _count(memory, table, scratch, table.head[0].size + room, step)


@inlined
def _is_all_text(fields: Array) -> bool:
    texts = 0
    for field in fields:
        texts += field.kind == TEXT
    return texts == len(fields)


@inlined
def _judge(memory: Memory, scores: Array, label: int, importance: float) -> None:
    """Work out each class's error, and whether the plain model did better."""
    stream = memory.stream[0]
    for side in range(2):
        for score in scores:
            score.error = score.total if side else score.plain
        _to_posterior(scores, memory.classes)
        loss = importance * _loss(scores, label)
        stream.lead += -loss if side else loss
    stream.lead = min(max(_LEAD_KEPT * stream.lead, -_MAX_LEAD), _MAX_LEAD)
    scores[label].error -= 1
    for score in scores:
        score.error *= importance


@inlined
def _loss(scores: Array, label: int) -> float:
    """The log loss, and a penalty if another class is likelier."""
    probability, wrong = scores[label].error, False
    for score in scores:
        wrong |= score.error > probability
    return _MISTAKE * wrong - math.log(max(probability, _LEAST_PROBABILITY))


@inlined
def _to_posterior(scores: Array, classes: Array) -> None:
    """From log-likelihoods to probabilities, in the scores' `error`."""
    best, total = -math.inf, 0.0
    for score in scores:
        best = max(best, score.error)
    for c in range(len(scores)):
        likelihood = math.exp(scores[c].error - best) if best > -math.inf else 1.0
        scores[c].error = (classes[c].count + 1e-300) * likelihood
        total += scores[c].error
    for score in scores:
        score.error /= total


@inlined
def _correct(memory: Memory, table: CueTable, scratch: Scratch, scores: Array) -> None:
    """One AdaGrad step on the log loss, for every weight that had a say."""
    share, similar, fit = sharing(memory), 0.0, 0.0
    for score in scores:
        similar += score.error * score.similar
        fit += score.error * score.fit
    _descend(memory.trusts[SIMILARITY], similar, _RATE)
    _descend(memory.trusts[FIT], fit, _TRUST_RATE)
    for f in range(len(memory.fields)):
        if scratch.readings[f].first < scratch.readings[f].last:
            slope = 0.0
            for c in range(len(scores)):
                slope += scores[c].error * scratch.counted[f, c]
            _descend(memory.fields[f], slope, _TRUST_RATE * share)
    for c in range(len(scores)):
        # To save time, a slighter error is rounded at random to that, or to none.
        error, draw = scores[c].error, known.mix(memory.stream[0].records << 16, c) & 0xFFFF
        if abs(error) > _SLIGHT * (draw + 0.5) / 0x10000:
            scores[c].error = math.copysign(max(abs(error), _SLIGHT), error)
            _correct_class(memory, table, scratch, c, share)


@inlined
def _correct_class(memory: Memory, table: CueTable, scratch: Scratch, c: int, share: float) -> None:
    error = scratch.scores[c].error
    _descend(memory.classes[c], error, _RATE * share)
    for f in range(len(memory.fields)):
        reading = scratch.readings[f]
        if reading.offset:
            _descend(memory.cells[f, c], error * reading.offset, _RATE * share)
        rate = share * (_TOKEN_RATE if memory.fields[f].kind == TEXT else _VALUE_RATE)
        slope = error * reading.scale
        for cue in scratch.cues[reading.first : reading.last]:
            if cue.row >= 0:
                _descend(table.cells[cue.row, c], slope, rate)


@inlined
def _descend(learned: Any, slope: float, rate: float) -> None:
    gradient = np.float32(slope)
    learned.squares = squares = _RETAINED * learned.squares + gradient * gradient
    learned.weight -= np.float32(rate) * gradient / np.sqrt(np.float32(1) + squares)


@inlined
def _count(memory: Memory, table: CueTable, scratch: Scratch, full: int, step: Any) -> None:
    own = memory.classes[step.label]
    for f in range(len(memory.fields)):
        field, reading = memory.fields[f], scratch.readings[f]
        memory.recent[step.label, f, own.records % RECENT] = reading.code
        if reading.first == reading.last:
            continue
        memory.stream[0].fields += not field.seen
        if field.kind == NUMBER:
            follow(field, reading.number)
        else:
            field.seen += 1
        for cue in scratch.cues[reading.first : reading.last]:
            if cue.row == NONE and table.head[0].size < full:
                cue.row = known.add(table, cue.key, field.salt)
            if cue.row >= 0:
                table.cells[cue.row, step.label].count += step.gain
        memory.cells[f, step.label].count += step.gain * (reading.last - reading.first)
    own.records += 1
    own.count += step.gain


@inlined
def _fade(memory: Memory, table: CueTable, factor: float) -> None:
    known.fade(table, factor, FADED)
    for c in range(len(memory.classes)):
        memory.classes[c].count *= factor
        for f in range(len(memory.fields)):
            memory.cells[f, c].count *= factor
