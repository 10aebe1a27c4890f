"""How categorical, calendar, multinomial and complement fields score the terms of a record.

A field's terms are `terms[first:last]`.
"""

import math
from typing import Any

import numpy as np

from stream_nb.model.count_table import CountTable, distinct_in_part
from stream_nb.model.smoothing import TINY, multiply, smoothed, smoothing
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined

_RUN = 32  # terms that are multiplied before the product is checked
_FULL_PRECISION = 1e-290


@inlined
def category(table: CountTable, field: int, c: int, term: Any, values: int, alpha: float) -> float:
    """As for a text of exactly one token, out of so many `values`."""
    by = smoothing(table.totals[field, c], values, alpha)
    return 1.0 if term.entry == NONE else smoothed(_count(table, term, c, False), by)


@inlined
def calendar(
    table: CountTable, field: int, c: int, terms: Array, alpha: float
) -> tuple[float, float]:
    """Each part is a category of its own. Their product is returned as `multiply` keeps it."""
    logarithm, product = 0.0, 1.0
    for i in range(table.fields[field].first, table.fields[field].last):
        if terms[i].entry != NONE:
            values = distinct_in_part(table, field, terms[i].entry)
            likelihood = category(table, field, c, terms[i], values, alpha)
            logarithm, product = multiply(logarithm, product, likelihood)
    return logarithm, product


@inlined
def multinomial(
    table: CountTable, field: int, c: int, terms: Array, alpha: float, complement: bool
) -> tuple[float, float]:
    """The product of (n_tc + alpha) / (T_c + V * alpha) over the known terms.

    Its `complement` is the reciprocal of that for all the other classes together. Either is
    returned as `multiply` keeps it.
    """
    spec, total = table.fields[field], table.totals[field, c]
    by = smoothing(spec.overall - total if complement else total, spec.distinct, alpha)
    logarithm, product, start = 0.0, 1.0, spec.first
    while start < spec.last:
        stop, run, plain = min(start + _RUN, spec.last), 1.0, True
        for i in range(start, stop):
            term = terms[np.uint64(i)]
            if term.entry != NONE:
                run *= smoothed(_count(table, term, c, complement), by)
                plain &= term.amount == 1.0
        if plain and run > _FULL_PRECISION:  # no factor is above 1, so it was never smaller
            logarithm, product = multiply(logarithm, product, run)
        else:
            for term in terms[start:stop]:
                if term.entry != NONE:
                    probability = smoothed(_count(table, term, c, complement), by)
                    if complement:  # the reciprocal of an underflow would be infinite
                        probability = max(probability, TINY)
                    logarithm, product = _raise_to(logarithm, product, probability, term.amount)
        start = stop
    return (-logarithm, 1 / product) if complement else (logarithm, product)


@inlined
def sum_over_classes(table: CountTable, field: int, terms: Array) -> None:
    """Give the field, and each of its known terms, its weight in all classes together."""
    spec = table.fields[field]
    spec.overall = table.totals[field].sum()
    for term in terms[spec.first : spec.last]:
        if term.entry != NONE:
            term.overall = table.counts[term.entry].sum()


@inlined
def _count(table: CountTable, term: Any, c: int, complement: bool) -> float:
    count: float = table.counts[np.uint64(term.entry), c]
    return term.overall - count if complement else count


@inlined
def _raise_to(logarithm: float, product: float, factor: float, power: float) -> tuple[float, float]:
    if power == 1.0:
        return multiply(logarithm, product, factor)
    return logarithm + power * math.log(factor), product
