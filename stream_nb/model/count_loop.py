"""The loop of categorical and text fields: split each record into terms, score them, learn them."""

import math
from typing import Any

import numpy as np

from stream_nb.model.bernoulli import bernoulli, drop_repeats
from stream_nb.model.count_table import (
    BERNOULLI,
    CALENDAR,
    CATEGORICAL,
    COMPLEMENT,
    CountTable,
    add_term,
    fade,
    take_back,
)
from stream_nb.model.multinomial import Classes, calendar, category, multinomial, sum_over_classes
from stream_nb.model.rows import SETTLES
from stream_nb.model.smoothing import multiply_lanes
from stream_nb.model.sparse_table import (
    DONE,
    NEEDS_ROOM,
    NEEDS_SCRATCH,
    OVER_BUDGET,
    LoopResult,
    bytes_used,
    left_after,
)
from stream_nb.model.terms import split_category, split_text
from stream_nb.native import hash_table as words
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined, kernel
from stream_nb.native.lanes import LANES, filled, lane, with_lane

# Terms are found a block ahead, so that the waits for their memory overlap.
BLOCK = 128


@kernel
def run(
    table: CountTable,
    terms: Array,
    ends: Array,
    roles: Array,
    budgets: Array,
    start: int,
    steps: Array,
    cells: Array,
    data: Array,
    likelihoods: Array,
    evidence: Array,
) -> LoopResult:
    """Score and learn the rows from `start` on. `budgets` has one for each number of classes."""
    while start < len(steps):
        stop = _split_block(table, steps, cells, start, data, roles, terms, ends)
        if stop == start:
            return NEEDS_SCRATCH, start, record_bytes(cells[start]) + BLOCK, 0
        first = 0
        for row in range(start, stop):
            step = steps[row]
            if step.slot == NONE and step.label == NONE:
                continue
            classes = max(step.classes, step.label + 1)
            first, unknown = _look_up(table, data, terms, first, ends[row - start], step)
            fits = not unknown or words.has_room(table.vocabulary, unknown, most_bytes(cells[row]))
            if not fits or classes > table.counts.shape[1]:
                return NEEDS_ROOM, row, unknown, classes
            if step.slot != NONE:
                _prepare(table, terms)
                _score(table, cells[row], terms, step, likelihoods, evidence)
            if step.label != NONE:
                _learn(table, cells[row], data, terms, step, unknown)
                if bytes_used(table.vocabulary, table.counts, classes) > budgets[classes]:
                    return OVER_BUDGET, row + 1, 0, classes
        start = stop
    return DONE, len(steps), 0, 0


@inlined
def _split_block(
    table: CountTable,
    steps: Array,
    cells: Array,
    start: int,
    data: Array,
    roles: Array,
    terms: Array,
    ends: Array,
) -> int:
    """Fill `terms` from the next few rows, and `ends` with where each cell's terms end.

    Returns the row after them. A row that may drop terms from the table is the last, since the
    entries of any after it would be out of date.
    """
    n, long, row, last = 0, 0, start, min(len(steps), start + len(ends))
    while row < last and n < BLOCK and n + record_bytes(cells[row]) <= len(terms):
        step = steps[row]
        for field in range(len(table.fields) if step.slot != NONE or step.label != NONE else 0):
            first, at, stop = n, cells[row, field, 0], cells[row, field, 1]
            if at < stop and table.fields[field].kind == CATEGORICAL:
                n = split_category(data, at, stop, terms, n)
            elif at < stop:
                n = split_text(data, at, stop, roles, terms, n)
            long = words.announce(table.vocabulary, field, data, terms, first, n, long)
            ends[np.uint64(row - start), field] = n
        row += 1
        if step.gain < 0 or step.rescale != 1.0:
            break
    words.find_all(table.vocabulary, data, terms[:n], long, table.counts)
    return row


@inlined
def record_bytes(cells: Array) -> int:
    """A record's bytes, and so the most terms that it can have."""
    size = 0
    for field in range(len(cells)):
        size += cells[field, 1] - cells[field, 0]
    return size


@inlined
def most_bytes(cells: Array) -> int:
    """The most that a record's terms can take: a character may be stored alone and in two pairs."""
    return 3 * record_bytes(cells)


@inlined
def _look_up(
    table: CountTable, data: Array, terms: Array, first: int, ends: Array, step: Any
) -> tuple[int, int]:
    """A row's terms begin at `first`. Returns their end, and how many it may add to the table."""
    unknown, last = 0, first
    for field in range(len(ends)):
        spec = table.fields[field]
        spec.first, spec.last, last = last, ends[field], ends[field]
    for i in range(first, last):
        term = terms[np.uint64(i)]
        if term.entry == NONE:  # an earlier row of the block may have added it
            term.entry = words.find_again(table.vocabulary, data, term)
            unknown += term.entry == NONE
    if step.label == NONE or _gain(step) <= 0:
        return last, 0
    return last, unknown if step.rescale == 1.0 else last - first


@inlined
def _prepare(table: CountTable, terms: Array) -> None:
    """The part of scoring that is the same for all classes."""
    for field in range(len(table.fields)):
        spec = table.fields[field]
        if spec.kind == BERNOULLI:
            drop_repeats(table, terms[spec.first : spec.last])
        elif spec.kind == COMPLEMENT:
            sum_over_classes(table, field, terms)


@inlined
def _score(
    table: CountTable, cells: Array, terms: Array, step: Any, likelihoods: Array, evidence: Array
) -> None:
    """Each field's likelihood is exp(logarithm) * product, so a class needs one logarithm."""
    for first in range(0, step.classes, LANES):
        width = min(step.classes - first, LANES)
        classes, total, running = (first, width), filled(0.0), filled(1.0)
        for field in range(len(table.fields)):
            if cells[field, 0] == cells[field, 1]:
                continue
            logarithm, product = _likelihood(table, field, classes, terms, step.unit)
            total, running = multiply_lanes(total + logarithm, running, product, width)
            for i in range(width if len(evidence) else 0):
                evidence[step.slot, field, first + i] = _log_of(logarithm, product, i)
        for i in range(width):
            likelihoods[np.uint64(step.slot), np.uint64(first + i)] += _log_of(total, running, i)


@inlined
def _log_of(logarithm: Any, product: Any, i: int) -> float:
    return float(lane(logarithm, i)) + math.log(lane(product, i))


@inlined
def _likelihood(
    table: CountTable, field: int, classes: Classes, terms: Array, unit: float
) -> tuple[Any, Any]:
    spec = table.fields[field]
    alpha = spec.alpha * unit
    if spec.kind == CATEGORICAL:
        term = terms[np.uint64(spec.first)]
        return filled(0.0), category(table, field, classes, term, spec.distinct, alpha)
    if spec.kind == CALENDAR:
        return calendar(table, field, classes, terms, alpha)
    if spec.kind == COMPLEMENT:
        return multinomial(table, field, classes, terms, alpha, True)
    if spec.kind != BERNOULLI:
        return multinomial(table, field, classes, terms, alpha, False)
    logarithm, own = filled(0.0), terms[spec.first : spec.last]
    for i in range(classes[1]):
        logarithm = with_lane(logarithm, bernoulli(table, field, classes[0] + i, own, alpha), i)
    return logarithm, filled(1.0)


@inlined
def _learn(
    table: CountTable, cells: Array, data: Array, terms: Array, step: Any, unknown: int
) -> None:
    gain, label = _gain(step), np.uint64(step.label)
    if step.rescale != 1.0:
        fade(table, step.rescale)  # this renumbers the entries
        for term in terms[table.fields[0].first : table.fields[-1].last]:
            term.entry = words.find_again(table.vocabulary, data, term)
    for field in range(len(table.fields)):
        spec, totals = table.fields[field], table.totals[field]
        for i in range(spec.first, spec.last if unknown else 0):
            term = terms[np.uint64(i)]
            if term.entry == NONE:
                stop = cells[field, 1] if spec.kind == CATEGORICAL else term.end
                term.entry = add_term(table, field, data, term.start, term.end, stop)
        if spec.kind == BERNOULLI:
            drop_repeats(table, terms[spec.first : spec.last])
            _outdate_absent(table.absent[field], step)
        total = _count(table, terms, spec.first, spec.last, gain, step)
        if spec.kind == BERNOULLI or spec.kind == CALENDAR:
            total = 1.0 if cells[field, 0] < cells[field, 1] else 0.0
        if gain < 0:
            totals[label] = left_after(totals[label], -gain * total, step.unit)
        else:
            totals[label] += gain * total


@inlined
def _count(table: CountTable, terms: Array, first: int, last: int, gain: float, step: Any) -> float:
    """Change the counts of the known ones among `terms[first:last]`. Returns the amount of all."""
    total, label = 0.0, np.uint64(step.label)
    for i in range(first, last):
        term = terms[np.uint64(i)]
        total += term.amount
        if term.entry != NONE and gain < 0:
            take_back(table, term.entry, step.label, -gain * term.amount, step.unit)
        elif term.entry != NONE:
            table.counts[np.uint64(term.entry), label] += gain * term.amount
    return total


@inlined
def _gain(step: Any) -> float:
    return 0.0 if step.outcome == SETTLES else float(step.gain)


@inlined
def _outdate_absent(absent: Array, step: Any) -> None:
    for c in range(len(absent)):
        # Fading changes the weight of alpha against the counts, for every class.
        if c == step.label or step.fades:
            absent[c].fresh = False
