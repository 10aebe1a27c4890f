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
from stream_nb.model.multinomial import calendar, category, multinomial, sum_over_classes
from stream_nb.model.rows import SETTLES
from stream_nb.model.smoothing import multiply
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

_FITS_CACHE = 2000  # terms
_BLOCK = 128  # terms are split ahead, so that the waits for their memory overlap


@kernel
def run(
    table: CountTable,
    terms: Array,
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
    split = first = ready = 0  # `terms[first:ready]` are those of the rows from this one to `split`
    for row in range(start, len(steps)):
        step = steps[row]
        if step.slot == NONE and step.label == NONE:
            continue
        classes = max(step.classes, step.label + 1)
        if row >= split:
            first, (split, ready) = 0, _split_block(table, steps, cells, row, data, roles, terms)
            if split == row:
                return NEEDS_SCRATCH, row, record_bytes(cells[row]) + _BLOCK, classes
        first, unknown, unknown_bytes = _look_up(table, row, data, terms[:ready], first, step)
        if step.label == NONE or _gain(step) <= 0:
            unknown = unknown_bytes = 0
        fits = words.has_room(table.vocabulary, unknown, unknown_bytes)
        if not fits or classes > table.counts.shape[1]:
            return NEEDS_ROOM, row, unknown, classes
        if step.slot != NONE:
            _prepare(table, terms)
            _score(table, cells[row], terms, step, likelihoods, evidence)
        if step.label != NONE:
            _learn(table, cells[row], data, terms, step)
            if bytes_used(table.vocabulary, table.counts, classes) > budgets[classes]:
                return OVER_BUDGET, row + 1, 0, classes
    return DONE, len(steps), 0, 0


@inlined
def _split_block(
    table: CountTable, steps: Array, cells: Array, row: int, data: Array, roles: Array, terms: Array
) -> tuple[int, int]:
    """Fill `terms` from the next few rows. Returns the row after them, and the number of terms."""
    n, fields = 0, len(table.fields)
    while row < len(steps) and n < _BLOCK and n + record_bytes(cells[row]) <= len(terms):
        wanted = steps[row].slot != NONE or steps[row].label != NONE
        for field in range(fields if wanted else 0):
            first, start, stop = n, cells[row, field, 0], cells[row, field, 1]
            if start < stop and table.fields[field].kind == CATEGORICAL:
                n = split_category(data, start, stop, terms, n)
            elif start < stop:
                n = split_text(data, start, stop, roles, terms, n)
            for i in range(first, n):
                term = terms[np.uint64(i)]
                term.cell = row * fields + field
                term.code = words.hash_of(table.vocabulary, field, data, term.start, term.end)
        row += 1
    if table.vocabulary.head[0].size > _FITS_CACHE:
        words.prefetch_keys(table.vocabulary, terms[:n], table.counts)
    return row, n


@inlined
def record_bytes(cells: Array) -> int:
    """A record's bytes, and so the most terms that it can have."""
    size = 0
    for field in range(len(cells)):
        size += cells[field, 1] - cells[field, 0]
    return size


@inlined
def _look_up(
    table: CountTable, row: int, data: Array, terms: Array, n: int, step: Any
) -> tuple[int, int, int]:
    """A row's terms begin at `n`. Returns their end, and the terms and bytes that it may add."""
    unknown = unknown_bytes = 0
    for field in range(len(table.fields)):
        spec, cell = table.fields[field], row * len(table.fields) + field
        spec.first = n
        while n < len(terms) and terms[np.uint64(n)].cell == cell:
            term, n = terms[np.uint64(n)], n + 1
            term.entry = words.find_hashed(
                table.vocabulary, term.code, field, data, term.start, term.end
            )
            if term.entry == NONE or step.rescale != 1.0:
                unknown += 1
                unknown_bytes += term.stop - term.start
        spec.last = n
    return n, unknown, unknown_bytes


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
    for c in range(step.classes):
        total, running = 0.0, 1.0
        for field in range(len(table.fields)):
            spec = table.fields[field]
            if cells[field, 0] == cells[field, 1]:
                continue
            alpha = spec.alpha * step.unit
            if spec.kind == CATEGORICAL:
                term = terms[spec.first]
                logarithm, product = 0.0, category(table, field, c, term, spec.distinct, alpha)
            elif spec.kind == CALENDAR:
                logarithm, product = calendar(table, field, c, terms, alpha)
            elif spec.kind == BERNOULLI:
                own = terms[spec.first : spec.last]
                logarithm, product = bernoulli(table, field, c, own, alpha), 1.0
            elif spec.kind == COMPLEMENT:
                logarithm, product = multinomial(table, field, c, terms, alpha, True)
            else:
                logarithm, product = multinomial(table, field, c, terms, alpha, False)
            total, running = multiply(total + logarithm, running, product)
            if len(evidence):
                evidence[step.slot, field, c] = logarithm + math.log(product)
        likelihoods[step.slot, c] += total + math.log(running)


@inlined
def _learn(table: CountTable, cells: Array, data: Array, terms: Array, step: Any) -> None:
    gain = _gain(step)
    if step.rescale != 1.0:
        fade(table, step.rescale)  # this renumbers the entries
    for field in range(len(table.fields)):
        spec = table.fields[field]
        own = terms[spec.first : spec.last]
        for term in own:
            if gain > 0 and (term.entry == NONE or step.rescale != 1.0):
                term.entry = add_term(table, field, data, term.start, term.end, term.stop)
            elif step.rescale != 1.0:
                term.entry = words.find(table.vocabulary, field, data, term.start, term.end)
        if spec.kind == BERNOULLI:
            drop_repeats(table, own)
            _outdate_absent(table.absent[field], step)
        total = _count(table, own, gain, step)
        if spec.kind == BERNOULLI or spec.kind == CALENDAR:
            total = 1.0 if cells[field, 0] < cells[field, 1] else 0.0
        totals = table.totals[field]
        if gain < 0:
            totals[step.label] = left_after(totals[step.label], -gain * total, step.unit)
        else:
            totals[step.label] += gain * total


@inlined
def _count(table: CountTable, terms: Array, gain: float, step: Any) -> float:
    total = 0.0
    for term in terms:
        total += term.amount
        if term.entry != NONE and gain < 0:
            take_back(table, term.entry, step.label, -gain * term.amount, step.unit)
        elif term.entry != NONE:
            table.counts[np.uint64(term.entry), step.label] += gain * term.amount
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
