"""How a Bernoulli field scores a record: every term of the vocabulary is present or absent.

P(present) = (d_tc + alpha) / (n_c + 2 * alpha). The log-likelihood of a record with no terms at all
is kept for each class, and corrected for the terms that are present. So the vocabulary is walked
only for a class that has learned since it was last scored.
"""

import math

from stream_nb.model.count_table import CountTable
from stream_nb.model.smoothing import multiply, smoothed, smoothing
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined


@inlined
def bernoulli(table: CountTable, field: int, c: int, terms: Array, alpha: float) -> float:
    """`terms` must hold each known term once: see `drop_repeats`."""
    records, absent = table.totals[field, c], table.absent[field, c]
    if not absent.fresh:
        _derive_absent(table, field, c, alpha)
    by = smoothing(records, 2, alpha)
    never_seen = table.fields[field].distinct - absent.terms
    logarithm = absent.logarithm + never_seen * math.log(smoothed(records, by))
    certain = absent.certain
    for term in terms:
        if term.entry != NONE:
            count = table.counts[term.entry, c]
            logarithm += math.log(smoothed(count, by))
            without = _without(count, records, by)
            if without:
                logarithm -= math.log(without)
            else:
                certain -= 1
    return -math.inf if certain else logarithm


@inlined
def drop_repeats(table: CountTable, terms: Array) -> None:
    """Leave each term once, with amount 1."""
    entries = table.vocabulary.entries
    for term in terms:
        term.amount = 1.0
        if term.entry != NONE and entries[term.entry].marked:
            term.entry = NONE
        elif term.entry != NONE:
            entries[term.entry].marked = True
    for term in terms:
        if term.entry != NONE:
            entries[term.entry].marked = False


@inlined
def _derive_absent(table: CountTable, field: int, c: int, alpha: float) -> None:
    """Sum up the terms that the class has seen. Those it is certain of have no logarithm."""
    records = table.totals[field, c]
    by = smoothing(records, 2, alpha)
    logarithm, product, terms, certain = 0.0, 1.0, 0, 0
    for entry in range(table.vocabulary.head[0].size):
        count = table.counts[entry, c]
        if count and table.vocabulary.entries[entry].owner == field:
            terms += 1
            without = _without(count, records, by)
            if without:
                logarithm, product = multiply(logarithm, product, without)
            else:
                certain += 1
    absent = table.absent[field, c]
    absent.fresh, absent.terms, absent.certain = True, terms, certain
    absent.logarithm = logarithm + math.log(product)


@inlined
def _without(count: float, records: float, by: tuple[float, float]) -> float:
    return float(smoothed(max(records - count, 0.0), by))
