"""The table that categorical and text fields share: a row of class weights for each term.

With one table, a record needs one compiled call however many such fields it has, and the memory
budget is checked after each record.
"""

from typing import NamedTuple

import numpy as np

from stream_nb.model.rows import FADED
from stream_nb.native import hash_table as words
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined, kernel
from stream_nb.native.hash_table import ENTRY_BYTES, Vocabulary

CATEGORICAL, MULTINOMIAL, BERNOULLI, COMPLEMENT = range(4)

FIELD = np.dtype(
    [
        ("kind", "i8"),
        ("alpha", "f8"),
        ("distinct", "i8"),  # how many of the table's terms are this field's
        ("first", "i8"),  # the current record's terms for this field are `terms[first:last]`
        ("last", "i8"),
        ("overall", "f8"),  # its weight in all classes together, where a formula needs it
    ]
)
# What Bernoulli derives for a field and class: see `bernoulli.py`.
ABSENT = np.dtype([("fresh", "i8"), ("terms", "i8"), ("certain", "i8"), ("logarithm", "f8")])


class CountTable(NamedTuple):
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
        table.fields[field].distinct += 1
    return entry


@inlined
def bytes_used(table: CountTable, classes: int) -> int:
    """Counted from the cells in use, so that it does not depend on how the arrays have grown."""
    size = table.vocabulary.head[0].size
    return int(size * (ENTRY_BYTES + 8 * classes) + table.vocabulary.entries[size].start)


@kernel
def count_of(table: CountTable, field: int, key: Array, c: int) -> float:
    entry = words.find(table.vocabulary, field, key, 0, len(key))
    return 0.0 if entry == NONE else float(table.counts[entry, c])


@kernel
def fade(table: CountTable, factor: float) -> None:
    """Scale every weight, and drop the terms that have faded to almost nothing."""
    for row in table.totals:
        for c in range(len(row)):
            row[c] *= factor
    for entry in range(table.vocabulary.head[0].size):
        row = table.counts[entry]
        for c in range(len(row)):
            row[c] *= factor
        table.vocabulary.entries[entry].marked = row.sum() < FADED
    drop_marked(table)


@kernel
def drop_marked(table: CountTable) -> None:
    """Forget the marked terms. The totals keep their weight: they did occur."""
    head, kept = table.vocabulary.head[0], 0
    for entry in range(head.size):
        term = table.vocabulary.entries[entry]
        if term.marked:
            term.marked = False
            table.fields[term.owner].distinct -= 1
            continue
        words.move(table.vocabulary, entry, kept)
        for c in range(table.counts.shape[1]):
            table.counts[kept, c] = table.counts[entry, c]
        kept += 1
    if kept < head.size:
        table.counts[kept : head.size] = 0.0
        head.size = kept
        words.reindex(table.vocabulary)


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
