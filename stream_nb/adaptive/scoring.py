"""The adaptive score of each class: a bias, and each piece of evidence times its trust."""

import math
from typing import Any

import numpy as np

from stream_nb.adaptive.features import CueTable
from stream_nb.adaptive.memory import CATEGORY, FIT, RECENT, SIMILARITY, TEXT, Memory, Scratch
from stream_nb.adaptive.reading import CODES_PER_SPREAD
from stream_nb.native.arrays import Array
from stream_nb.native.byte_ops import bits_of
from stream_nb.native.decorators import inlined

_BACKGROUND = 4.0  # records, shared among the classes in proportion to their size
_FIELD_TRUST, _SIMILAR_TRUST, _FIT_TRUST = 0.5, 0.9, 0.5  # to begin with
_MAX_MISFIT = 6.0  # nats
_SORTED = 0.25  # the share of a class that must have come in one run
_MISMATCH = round(CODES_PER_SPREAD)
_ALIKE = 0.02 * CODES_PER_SPREAD  # for each field: no record counts as nearer than this
_ONE = 1023 << 52  # the bits of 1.0
_NATS_PER_STEP = math.log(2) / 2**52


@inlined
def score(memory: Memory, table: CueTable, scratch: Scratch, step: Any, evidence: Array) -> None:
    """Fill the scores' totals. `evidence` has the fields, then similar records, then the fit."""
    scores = scratch.scores[: step.classes]
    _compare(memory, scratch, scores)
    _temper_fit(scores)
    for c in range(len(scores)):
        similar = (_SIMILAR_TRUST + memory.trusts[SIMILARITY].weight) * scores[c].similar
        fit = (_FIT_TRUST + memory.trusts[FIT].weight) * scores[c].fit
        scores[c].total = memory.classes[c].weight + similar + fit
        if len(evidence):
            evidence[step.slot, :, c] = 0.0
            evidence[step.slot, -2, c], evidence[step.slot, -1, c] = similar, fit
    if is_sorted(memory) and len(scores) > 1:
        scores[memory.stream[0].label].total += _allowance(memory, len(scores))
    for f in range(len(memory.fields)):
        if scratch.readings[f].first < scratch.readings[f].last:
            _score_field(memory, table, scratch, f, step, evidence)


@inlined
def sharing(memory: Memory) -> float:
    """The more fields there are, the less each is trusted at first and the slower it learns."""
    return 1 / math.sqrt(max(memory.stream[0].fields, 1))


@inlined
def is_sorted(memory: Memory) -> bool:
    """Whether the latest label's records are arriving all at once."""
    stream = memory.stream[0]
    return bool(stream.repeats and stream.repeats > _SORTED * memory.classes[stream.label].records)


@inlined
def _allowance(memory: Memory, classes: int) -> float:
    """A class that is still arriving is not rare: it is taken to be as large as the average."""
    label, others = memory.stream[0].label, 0.0
    for c in range(classes):
        others += memory.classes[c].count * (c != label)
    own = (classes - 1) * memory.classes[label].count
    return math.log(others) - math.log(own) if others > own > 0 else 0.0


@inlined
def _score_field(
    memory: Memory, table: CueTable, scratch: Scratch, f: int, step: Any, evidence: Array
) -> None:
    """A cue's counts say log(1 + n_vc / (m * share of c)), which is fair to a small class."""
    field, reading, own = memory.fields[f], scratch.readings[f], memory.cells[f]
    initial = _text_trust(step.classes) if field.kind == TEXT else _FIELD_TRUST
    trust = field.weight + initial * sharing(memory)
    cues, scale, offset = scratch.cues[reading.first : reading.last], reading.scale, reading.offset
    classes, pad, overall = step.classes, 0.5 * step.unit, 0.0
    for c in range(classes):
        overall += own[c].count + pad
    overall /= _BACKGROUND * step.unit
    for c in range(classes):
        lift, counted, learned = overall / (own[c].count + pad), 0.0, 0.0
        for cue in cues:
            if cue.row >= 0:
                cell = table.cells[cue.row, c]
                counted += _rough_log(1 + cell.count * lift)
                learned += cell.weight
        scratch.counted[f, c] = scale * counted
        value = scale * (trust * counted + learned) + offset * own[c].weight
        scratch.scores[c].total += value
        if len(evidence):
            evidence[step.slot, f, c] = value


@inlined
def _text_trust(classes: int) -> float:
    """To begin with. It takes stronger evidence to single out one class of many."""
    return 0.75 + 0.08 * _rough_log(classes)


@inlined
def _temper_fit(scores: Array) -> None:
    """The plain model's log-likelihood of the numbers, relative to its best class, and bounded."""
    best = -math.inf
    for score in scores:
        best = max(best, score.fit)
    for score in scores:
        score.fit = -1 / (1 / _MAX_MISFIT + 1 / (best - score.fit)) if score.fit < best else 0.0


@inlined
def _rough_log(x: float) -> float:
    """Within 0.06 of log x, read from its bits. That will do where the trust is learned."""
    return float(bits_of(x) - _ONE) * _NATS_PER_STEP


@inlined
def _compare(memory: Memory, scratch: Scratch, scores: Array) -> None:
    """Minus the logarithm of the distance to the nearest of each class's recent records."""
    compared, distances = 0, scratch.distances
    for reading in scratch.readings:
        compared += reading.compared
    for c in range(len(scores)):
        scores[c].similar = 0.0
        if not compared:
            continue
        distances[:] = 0
        for f in range(len(memory.fields)):
            reading = scratch.readings[f]
            if reading.compared:
                _add_gaps(distances, memory.recent[c, f], reading.code, memory.fields[f].kind)
        nearest = distances[0]
        for i in range(min(memory.classes[c].records, RECENT)):
            nearest = min(nearest, distances[i])
        scores[c].similar = -math.log(1 + nearest / (_ALIKE * compared))


@inlined
def _add_gaps(distances: Array, codes: Array, code: int, kind: int) -> None:
    if kind == CATEGORY:
        for i in range(RECENT):
            distances[i] = _plus(distances[i], _MISMATCH * (codes[i] != code))
    else:
        for i in range(RECENT):
            distances[i] = _plus(distances[i], max(codes[i], code) - min(codes[i], code))


@inlined
def _plus(distance: int, gap: int) -> Any:
    """A sum that stops at the top of 16 bits, spelled so that it compiles to one instruction."""
    total = np.uint16(distance + np.uint8(gap))
    return np.uint16(0xFFFF) if total < distance else total
