"""Categorical and text fields: the owner of the count table and of the loop that uses it."""

import bisect
import copy
import logging
from typing import Any

import numpy as np

from stream_nb.model import count_loop, count_table, sparse_table
from stream_nb.model.count_loop import BLOCK, most_bytes
from stream_nb.model.count_table import ABSENT, FIELD, CountTable
from stream_nb.model.expansion import Expansion
from stream_nb.model.rows import FADED, NO_EVIDENCE, Rows
from stream_nb.model.terms import TERM, character_roles
from stream_nb.native.arrays import NONE, Array, resized
from stream_nb.native.hash_table import ENTRY, Vocabulary
from stream_nb.settings import TEXT_KINDS, Field, Settings

log = logging.getLogger(__name__)

_KINDS = {
    "categorical": count_table.CATEGORICAL,
    "text": count_table.MULTINOMIAL,
    "bernoulli": count_table.BERNOULLI,
    "complement": count_table.COMPLEMENT,
    "calendar": count_table.CALENDAR,
}


class Counts:
    """All the categorical and text fields of a model."""

    def __init__(self) -> None:
        fields, absent, empty = np.zeros(0, FIELD), np.zeros((0, 0), ABSENT), np.zeros((0, 0))
        self.table = CountTable(Vocabulary.empty(), fields, empty, empty, absent)
        self._terms = np.empty(0, TERM)
        self._roles = np.zeros(0, np.uint8)
        self.expansion = Expansion([])
        self.budgets = np.zeros(1, np.int64)  # bytes, by the number of classes; the model sets it
        self._fades = False
        self.evicted = 0  # terms dropped to stay within the budget

    @property
    def _classes(self) -> int:
        return int(self.table.totals.shape[1])

    def configure(self, fields: list[Field], classes: int, settings: Settings) -> None:
        self.table = self.table._replace(
            fields=resized(self.table.fields, len(fields)),
            totals=resized(self.table.totals, len(fields), classes),
            absent=np.zeros((len(fields), classes), ABSENT),
        )
        self.table.fields["kind"] = [_KINDS[field.kind] for field in fields]
        self.table.fields["alpha"] = [settings.alpha_of(field) for field in fields]
        if any(field.kind in TEXT_KINDS for field in fields):
            self._roles = character_roles()
        self._ends = np.empty((BLOCK // (len(fields) + 1) + 1, len(fields)), np.int64)
        self.expansion = Expansion(fields)
        self._fades = settings.half_life is not None

    def run(self, rows: Rows, likelihoods: Array, evidence: Array) -> None:
        for part in self.expansion.parts(rows):
            self._run(part, likelihoods, evidence)

    def first_unlearned(self, rows: Rows) -> int:
        """The first of these rows to take back that cannot have been learned, or NONE.

        Each has its class and its negative gain, and is judged together with those before it.
        """
        size = len(rows.steps)
        if not len(self.table.fields) or self._holds(rows):
            return NONE
        return bisect.bisect(range(size), False, key=lambda i: not self._holds(rows.part(0, i + 1)))

    def distinct(self, field: int) -> int:
        return int(self.table.fields["distinct"][field])

    def total(self, field: int, c: int) -> float:
        return float(self.table.totals[field, c])

    def count(self, field: int, key: bytes, c: int) -> float:
        return count_table.count_of(self.table, field, np.frombuffer(key, np.uint8), c)

    def counts(self, field: int) -> tuple[Array, Array]:
        """The stored weights by term and class, and by class."""
        counts = self.table.counts[self._entries_of(field)]
        return resized(counts, len(counts), self._classes), self.table.totals[field].copy()

    def terms(self, field: int, positions: Array | slice) -> list[bytes]:
        """The stored bytes of the terms at these positions in `counts`."""
        return list(map(self.table.vocabulary.stored, self._entries_of(field)[positions]))

    def merge(
        self, other: "Counts", fields: Array, classes: Array, scales: tuple[float, float]
    ) -> None:
        other._close_up()
        entries, heap = other.table.vocabulary.used
        self._grow_table(len(entries), len(heap), self._classes)
        table = self.table
        table.counts[: table.vocabulary.size] *= scales[0]
        table.totals[:] *= scales[0]
        table.totals[np.ix_(fields, classes)] += other.table.totals * scales[1]
        width = other.table.counts.shape[1]
        count_table.merge(table, other.table, fields, classes[:width], scales[1])
        table.absent["fresh"] = False
        self.evicted += other.evicted
        if (
            sparse_table.bytes_used(table.vocabulary, table.counts, self._classes)
            > self.budgets[-1]
        ):
            self._evict(self._classes)

    def remove(self, field: int) -> None:
        table = self.table
        table.vocabulary.entries["marked"][self._entries_of(field)] = True
        count_table.drop_marked(table)
        owners = table.vocabulary.used[0]["owner"]
        owners[owners > field] -= 1
        self.table = table._replace(
            vocabulary=Vocabulary.of(*table.vocabulary.used, *table.vocabulary.capacity),
            fields=np.delete(table.fields, field),
            totals=np.delete(table.totals, field, axis=0),
        )

    def state(self) -> dict[str, Any]:
        self._close_up()
        entries, heap = self.table.vocabulary.used
        return {
            "terms": heap,
            "starts": entries["start"],
            "key_lengths": entries["length"][:-1],
            "fields": entries["owner"][:-1],
            "counts": sparse_table.used_cells(
                self.table.vocabulary, self.table.counts, self._classes
            ),
            "totals": self.table.totals,
            "evicted": self.evicted,
        }

    def restore(self, state: dict[str, Any]) -> None:
        heap, owners, size = state["terms"], state["fields"], len(state["fields"])
        entries = np.zeros(size + 1, ENTRY)
        entries["start"] = state["starts"]
        entries["length"][:-1], entries["owner"][:-1] = state["key_lengths"], owners
        self.table = self.table._replace(
            vocabulary=Vocabulary.of(entries, heap, size, len(heap)),
            counts=np.ascontiguousarray(state["counts"]),
            totals=state["totals"],
        )
        self.table.fields["distinct"] = self.table.fields["by_part"] = 0
        count_table.tally_all(self.table)
        self.evicted = state["evicted"]

    def _run(self, rows: Rows, likelihoods: Array, evidence: Array) -> None:
        steps, _, _, cells, data = rows
        sparse_table.run_to_end(
            lambda row: count_loop.run(
                self.table, self._terms, self._ends, self._roles, self.budgets, row,
                steps, cells, data, likelihoods, evidence,
            ),
            self._grow_scratch,
            lambda row, terms, classes: self._grow_table(terms, most_bytes(cells[row]), classes),
            self._evict,
        )  # fmt: skip

    def _holds(self, rows: Rows) -> bool:
        """Whether the table has all the weight that these rows would take back."""
        steps = rows.steps.copy()
        steps["slot"], steps["rescale"], steps["gain"] = NONE, 1.0, -steps["gain"]
        steps["classes"], theirs = self._classes, copy.copy(self)
        fields, totals, absent = self.table.fields, self.table.totals, self.table.absent
        theirs.table = CountTable(
            Vocabulary.empty(), fields.copy(), np.zeros((0, 0)), 0 * totals, absent.copy()
        )
        theirs.budgets = np.full_like(self.budgets, 1 << 62)
        theirs.run(rows._replace(steps=steps), np.zeros((0, 0)), NO_EVIDENCE)
        wanted = theirs.table.counts[: theirs.table.vocabulary.size]
        held = np.zeros_like(wanted)
        count_table.copy_counts(self.table, theirs.table.vocabulary, held)
        if self._fades:  # a term may have been dropped with up to FADED, in each era
            held += 2 * FADED
        has_terms = self.evicted or _covers(held, wanted)
        return bool(has_terms) and _covers(totals, theirs.table.totals)

    def _close_up(self) -> None:
        if self.table.vocabulary.head["removed"][0]:
            count_table.drop_marked(self.table)

    def _entries_of(self, field: int) -> Array:
        return np.flatnonzero(self.table.vocabulary.used[0]["owner"][:-1] == field)

    def _grow_scratch(self, terms: int) -> None:
        self._terms = np.empty(terms, TERM)

    def _grow_table(self, terms: int, size: int, classes: int) -> None:
        self._close_up()
        table, budget = self.table, int(self.budgets[classes])
        vocabulary, counts = sparse_table.grown(
            table.vocabulary, table.counts, terms, size, classes, budget
        )
        self.table = table._replace(vocabulary=vocabulary, counts=counts)

    def _evict(self, classes: int) -> None:
        self._close_up()
        table, budget = self.table, int(self.budgets[classes])
        per_row = sparse_table.row_bytes(table.counts, classes)
        evicted = sparse_table.mark_rarest(table.vocabulary, table.counts, per_row, budget)
        count_table.drop_marked(table)
        table.absent["fresh"] = False
        before, self.evicted = self.evicted, self.evicted + evicted
        if before.bit_length() < self.evicted.bit_length():  # ever more rarely
            log.warning(
                "The counts reached their memory budget of %s MB, and the rarest values were "
                "dropped: %s so far. Raise it with --memory, or ignore fields that hold ids.",
                f"{budget / 1e6:g}",
                f"{self.evicted:,}",
            )


def _covers(held: Array, wanted: Array) -> bool:
    """Sums in another order differ by rounding, and `left_after` takes the least for none."""
    return bool((held >= wanted * (1 - 1e-6) - 1e-8).all())
