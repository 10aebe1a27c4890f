"""Categorical and text fields: owns the count table, gives it room, and holds it to its budget."""

import logging
from typing import Any

import numpy as np

from stream_nb.model import count_loop, count_table
from stream_nb.model.count_table import ABSENT, FIELD, CountTable
from stream_nb.model.eviction import KEPT_SHARE, rarest_first
from stream_nb.model.rows import Rows
from stream_nb.model.terms import TERM, character_roles
from stream_nb.native.arrays import Array, resized
from stream_nb.native.hash_table import ENTRY, ENTRY_BYTES, Vocabulary
from stream_nb.settings import TEXT_KINDS, Field, Settings

log = logging.getLogger(__name__)

_KINDS = {
    "categorical": count_table.CATEGORICAL,
    "text": count_table.MULTINOMIAL,
    "bernoulli": count_table.BERNOULLI,
    "complement": count_table.COMPLEMENT,
}


class Counts:
    """All the categorical and text fields of a model."""

    def __init__(self) -> None:
        fields, absent, empty = np.zeros(0, FIELD), np.zeros((0, 0), ABSENT), np.zeros((0, 0))
        self._table = CountTable(Vocabulary.empty(), fields, empty, empty, absent)
        self._terms = np.empty(0, TERM)
        self._roles = np.zeros(0, np.uint8)
        self._budget = 0
        self.evicted = 0  # terms dropped to stay within the budget

    @property
    def _classes(self) -> int:
        return int(self._table.totals.shape[1])

    def configure(self, fields: list[Field], classes: int, settings: Settings) -> None:
        self._table = self._table._replace(
            fields=resized(self._table.fields, len(fields)),
            totals=resized(self._table.totals, len(fields), classes),
            absent=np.zeros((len(fields), classes), ABSENT),
        )
        self._table.fields["kind"] = [_KINDS[field.kind] for field in fields]
        self._table.fields["alpha"] = [settings.alpha_of(field) for field in fields]
        self._budget = settings.budget
        if any(field.kind in TEXT_KINDS for field in fields):
            self._roles = character_roles()

    def run(self, rows: Rows, likelihoods: Array, evidence: Array) -> None:
        steps, _, _, cells, data = rows
        row = 0
        while True:
            why, row, needed, classes = count_loop.run(
                self._table, self._terms, self._roles, self._budget, row,
                steps, cells, data, likelihoods, evidence,
            )  # fmt: skip
            if why == count_loop.DONE:
                return
            if why == count_loop.NEEDS_SCRATCH:
                self._terms = np.empty(2 * needed, TERM)
            elif why == count_loop.NEEDS_ROOM:
                # A Han character is stored alone and in two pairs.
                size = 3 * int(np.diff(cells[row]).sum())
                self._make_room(needed, size, classes)
            else:
                self._evict(classes)

    def distinct(self, field: int) -> int:
        return int(self._table.fields["distinct"][field])

    def total(self, field: int, c: int) -> float:
        return float(self._table.totals[field, c])

    def count(self, field: int, key: bytes, c: int) -> float:
        return count_table.count_of(self._table, field, np.frombuffer(key, np.uint8), c)

    def counts(self, field: int) -> tuple[Array, Array]:
        """The stored weights by term and class, and by class."""
        counts = self._table.counts[self._entries_of(field)]
        return resized(counts, len(counts), self._classes), self._table.totals[field].copy()

    def terms(self, field: int, positions: Array | slice) -> list[bytes]:
        """The stored bytes of the terms at these positions in `counts`."""
        return list(map(self._table.vocabulary.stored, self._entries_of(field)[positions]))

    def merge(
        self, other: "Counts", fields: Array, classes: Array, scales: tuple[float, float]
    ) -> None:
        entries, heap = other._table.vocabulary.used
        self._make_room(len(entries), len(heap), self._classes)
        table = self._table
        table.counts[: table.vocabulary.size] *= scales[0]
        table.totals[:] *= scales[0]
        table.totals[np.ix_(fields, classes)] += other._table.totals * scales[1]
        width = other._table.counts.shape[1]
        count_table.merge(table, other._table, fields, classes[:width], scales[1])
        table.absent["fresh"] = False
        self.evicted += other.evicted
        if self._sizes(self._classes).sum() > self._budget:
            self._evict(self._classes)

    def remove(self, field: int) -> None:
        table = self._table
        table.vocabulary.entries["marked"][self._entries_of(field)] = True
        count_table.drop_marked(table)
        owners = table.vocabulary.entries["owner"]
        owners[owners > field] -= 1
        self._table = table._replace(
            vocabulary=Vocabulary.of(*table.vocabulary.used, *self._capacity),
            fields=np.delete(table.fields, field),
            totals=np.delete(table.totals, field, axis=0),
        )

    def state(self) -> dict[str, Any]:
        entries, heap = self._table.vocabulary.used
        return {
            "terms": heap,
            "starts": entries["start"],
            "key_lengths": entries["length"][:-1],
            "fields": entries["owner"][:-1],
            "counts": self._used_counts(),
            "totals": self._table.totals,
            "evicted": self.evicted,
        }

    def restore(self, state: dict[str, Any]) -> None:
        heap, owners, size = state["terms"], state["fields"], len(state["fields"])
        entries = np.zeros(size + 1, ENTRY)
        entries["start"] = state["starts"]
        entries["length"][:-1], entries["owner"][:-1] = state["key_lengths"], owners
        self._table.fields["distinct"] = np.bincount(owners, minlength=len(self._table.fields))
        self._table = self._table._replace(
            vocabulary=Vocabulary.of(entries, heap, size, len(heap)),
            counts=state["counts"],
            totals=state["totals"],
        )
        self.evicted = state["evicted"]

    @property
    def _capacity(self) -> tuple[int, int]:
        return len(self._table.vocabulary.entries) - 1, len(self._table.vocabulary.heap)

    def _entries_of(self, field: int) -> Array:
        return np.flatnonzero(self._table.vocabulary.used[0]["owner"][:-1] == field)

    def _used_counts(self) -> Array:
        counts = self._table.counts[: self._table.vocabulary.size, : self._classes]
        narrow = counts.shape[1] < self._classes
        return resized(counts, len(counts), self._classes) if narrow else counts

    def _make_room(self, terms: int, size: int, classes: int) -> None:
        """Fit `terms` more terms, of `size` bytes in all, and `classes` classes."""
        vocabulary, counts = self._table.vocabulary, self._table.counts
        entries, heap = vocabulary.used
        rows, heap_capacity = self._capacity
        columns = counts.shape[1]
        if classes > columns:
            columns = max(classes, columns * 5 // 4)
        if len(heap) + size > heap_capacity:
            heap_capacity = 2 * len(heap) + size
            vocabulary = vocabulary.with_heap(heap_capacity)
        most = self._budget // (ENTRY_BYTES + 8 * max(classes, columns * 4 // 5))
        if vocabulary.size + terms > rows or rows > 2 * max(most, vocabulary.size + terms):
            rows = max(vocabulary.size, min(2 * vocabulary.size + 256, most)) + terms
            vocabulary = Vocabulary.of(entries, heap, rows, heap_capacity)
        if counts.shape != (rows, columns):
            counts = resized(counts[: vocabulary.size], rows, columns)
        self._table = self._table._replace(vocabulary=vocabulary, counts=counts)

    def _sizes(self, classes: int) -> Array:
        return np.diff(self._table.vocabulary.used[0]["start"]) + (ENTRY_BYTES + 8 * classes)

    def _evict(self, classes: int) -> None:
        table, sizes = self._table, self._sizes(classes)
        rarest = rarest_first(table.counts[: len(sizes), :classes])
        excess = sizes.sum() - KEPT_SHARE * self._budget
        rarest = rarest[: np.searchsorted(sizes[rarest].cumsum(), excess) + 1]
        table.vocabulary.entries["marked"][rarest] = True
        count_table.drop_marked(table)
        table.absent["fresh"] = False
        before, self.evicted = self.evicted, self.evicted + len(rarest)
        if before.bit_length() < self.evicted.bit_length():  # ever more rarely
            log.warning(
                "The counts reached their memory budget of %s MB, and the rarest values were "
                "dropped: %s so far. Raise it with --memory, or ignore fields that hold ids.",
                f"{self._budget / 1e6:g}",
                f"{self.evicted:,}",
            )
