"""How categorical, calendar, multinomial and complement fields score the terms of a record.

Each formula scores several `classes` at once, one in each SIMD lane. A field's terms are
`terms[first:last]`. A likelihood that may underflow is returned as `multiply_lanes` keeps it.
"""

import math
from typing import Any

import numpy as np

from stream_nb.model.count_table import CountTable, distinct_in_part
from stream_nb.model.smoothing import TINY, multiply_lanes, smoothed, smoothing
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.byte_ops import bits_of
from stream_nb.native.decorators import inlined
from stream_nb.native.lanes import all_between, filled, load, logarithms, where_above

Classes = tuple[int, int]  # the first, and how many

_RUN = 32  # terms that are multiplied before the product is checked
_FULL_PRECISION = 1e-290


@inlined
def category(
    table: CountTable, field: int, classes: Classes, term: Any, values: int, alpha: float
) -> Any:
    """As for a text of exactly one token, out of so many `values`."""
    if term.entry == NONE:
        return filled(1.0)
    by = smoothing(_row(table.totals, field, classes), values, alpha)
    return smoothed(_row(table.counts, term.entry, classes), by)


@inlined
def calendar(
    table: CountTable, field: int, classes: Classes, terms: Array, alpha: float
) -> tuple[Any, Any]:
    """Each part is a category of its own."""
    logarithm, product = filled(0.0), filled(1.0)
    for i in range(table.fields[field].first, table.fields[field].last):
        if terms[i].entry != NONE:
            values = distinct_in_part(table, field, terms[i].entry)
            likelihood = category(table, field, classes, terms[i], values, alpha)
            logarithm, product = multiply_lanes(logarithm, product, likelihood, classes[1])
    return logarithm, product


@inlined
def multinomial(
    table: CountTable, field: int, classes: Classes, terms: Array, alpha: float, complement: bool
) -> tuple[Any, Any]:
    """The product of (n_tc + alpha) / (T_c + V * alpha) over the known terms.

    Its `complement` is the reciprocal of that for all the other classes together.
    """
    spec, total, width = table.fields[field], _row(table.totals, field, classes), classes[1]
    by = smoothing(spec.overall - total if complement else total, spec.distinct, alpha)
    logarithm, product = filled(0.0), filled(1.0)
    for start in range(spec.first, spec.last, _RUN):
        stop, run, weighted = min(start + _RUN, spec.last), filled(1.0), 0
        for i in range(start, stop):
            term = terms[np.uint64(i)]
            if term.entry != NONE:
                run = run * smoothed(_count(table, term, classes, complement), by)
                weighted |= bits_of(term.amount) ^ bits_of(1.0)
        # No factor is above 1, so the run was never smaller than it is now.
        if not weighted and all_between(run, width, _FULL_PRECISION, math.inf):
            logarithm, product = multiply_lanes(logarithm, product, run, width)
            continue
        for term in terms[start:stop]:
            if term.entry != NONE:
                probability = smoothed(_count(table, term, classes, complement), by)
                if complement:  # the reciprocal of an underflow would be infinite
                    probability = where_above(probability, TINY, probability, TINY)
                if term.amount == 1.0:
                    logarithm, product = multiply_lanes(logarithm, product, probability, width)
                else:
                    logarithm = logarithm + term.amount * logarithms(probability, width)
    return (0.0 - logarithm, 1.0 / product) if complement else (logarithm, product)


@inlined
def sum_over_classes(table: CountTable, field: int, terms: Array) -> None:
    """Give the field, and each of its known terms, its weight in all classes together."""
    spec = table.fields[field]
    spec.overall = sum(table.totals[field])
    for term in terms[spec.first : spec.last]:
        if term.entry != NONE:
            term.overall = sum(table.counts[term.entry])


@inlined
def _count(table: CountTable, term: Any, classes: Classes, complement: bool) -> Any:
    count = _row(table.counts, term.entry, classes)
    return term.overall - count if complement else count


@inlined
def _row(weights: Array, row: int, classes: Classes) -> Any:
    return load(weights[np.uint64(row)], *classes)
