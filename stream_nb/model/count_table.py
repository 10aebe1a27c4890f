"""The table that categorical and text fields share: a row of class weights for each term.

With one table, a record needs one compiled call however many such fields it has, and the memory
budget is checked after each record.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_nb.model.sparse_table import drop_marked_rows, fade_counts, left_after
from stream_nb.model.terms import calendar_part
from stream_nb.native import hash_table as words
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined, kernel
from stream_nb.native.hash_table import Vocabulary

CATEGORICAL, MULTINOMIAL, BERNOULLI, COMPLEMENT, CALENDAR = range(5)

FIELD = np.dtype(
    [
        ("kind", "i8"),
        ("alpha", "f8"),
        ("distinct", "i8"),  # how many of the table's terms are this field's
        ("by_part", "i8", 3),  # and, in a calendar, how many are hours, weekdays and months
        ("first", "i8"),  # the current record's terms for this field are `terms[first:last]`
        ("last", "i8"),
        ("overall", "f8"),  # its weight in all classes together, where a formula needs it
    ]
)
# What Bernoulli derives for a field and class: see `bernoulli.py`.
ABSENT = np.dtype([("fresh", "i8"), ("terms", "i8"), ("certain", "i8"), ("logarithm", "f8")])


class CountTable(NamedTuple):
    """The weight of each term in each class, with the totals of each field."""

    vocabulary: Vocabulary  # a term's owner is its field
    fields: Array
    counts: Array  # (term, class), with spare rows and columns
    totals: Array  # (field, class): tokens if multinomial or complement, else records
    absent: Array  # (field, class)


@inlined
def add_term(table: CountTable, field: int, data: Array, start: int, end: int, stop: int) -> int:
    """The row of a term, which is added if it is new. There must be room."""
    size = table.vocabulary.head[0].size
    entry = words.intern(table.vocabulary, field, data, start, end, stop)
    if entry == size:
        _tally(table, table.vocabulary.entries[entry], 1)
    return entry


@inlined
def take_back(table: CountTable, entry: int, c: int, weight: float, unit: float) -> None:
    """Lower a count. A term that is left with no weight in any class becomes unknown."""
    counts, term = table.counts[entry], table.vocabulary.entries[entry]
    counts[c] = left_after(counts[c], weight, unit)
    if not counts[c] and not sum(counts) and term.owner != words.REMOVED:
        _tally(table, term, -1)
        words.remove(table.vocabulary, entry)


@kernel
def tally_all(table: CountTable) -> None:
    """Count the terms of each field, in a table whose fields have none yet."""
    for term in table.vocabulary.entries[: table.vocabulary.head[0].size]:
        _tally(table, term, 1)


@inlined
def distinct_in_part(table: CountTable, field: int, entry: int) -> int:
    """How many terms a calendar has in the part that this one belongs to."""
    part = calendar_part(table.vocabulary.heap[table.vocabulary.entries[entry].start])
    return int(table.fields[field].by_part[part])


@inlined
def _tally(table: CountTable, term: Any, change: int) -> None:
    spec = table.fields[term.owner]
    spec.distinct += change
    if spec.kind == CALENDAR:
        spec.by_part[calendar_part(table.vocabulary.heap[term.start])] += change


@kernel
def count_of(table: CountTable, field: int, key: Array, c: int) -> float:
    entry = words.find(table.vocabulary, field, key, 0, len(key))
    return 0.0 if entry == NONE else float(table.counts[entry, c])


@kernel
def copy_counts(table: CountTable, vocabulary: Vocabulary, counts: Array) -> None:
    """Give `counts` the table's rows for the terms of another vocabulary, where it has them."""
    for theirs in range(vocabulary.head[0].size):
        term = vocabulary.entries[theirs]
        end = term.start + term.length
        ours = words.find(table.vocabulary, term.owner, vocabulary.heap, term.start, end)
        for c in range(0 if ours == NONE else min(counts.shape[1], table.counts.shape[1])):
            counts[theirs, c] = table.counts[ours, c]


@kernel
def fade(table: CountTable, factor: float) -> None:
    """Scale every weight, and drop the terms that have faded to almost nothing."""
    fade_counts(table.vocabulary, table.counts, table.totals, factor)
    drop_marked(table)


@kernel
def drop_marked(table: CountTable) -> None:
    """Forget the marked terms. The totals keep their weight: they did occur."""
    for term in table.vocabulary.entries[: table.vocabulary.head[0].size]:
        if term.marked and term.owner != words.REMOVED:
            _tally(table, term, -1)
    drop_marked_rows(table.vocabulary, table.counts)


@kernel
def merge(
    table: CountTable, other: CountTable, fields: Array, classes: Array, scale: float
) -> None:
    """Add the terms of `other`, whose fields and classes have these numbers in `table`."""
    entries, heap = other.vocabulary.entries, other.vocabulary.heap
    for theirs in range(other.vocabulary.head[0].size):
        term, stop = entries[theirs], entries[theirs + 1].start
        ours = add_term(table, fields[term.owner], heap, term.start, term.start + term.length, stop)
        for c in range(len(classes)):
            table.counts[ours, classes[c]] += other.counts[theirs, c] * scale
