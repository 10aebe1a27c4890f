"""Owns the adaptive mode's state, gives it room, and holds it to its budget."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xxhash

from stream_nb.adaptive import loop
from stream_nb.adaptive.features import CueTable, most_rows
from stream_nb.adaptive.memory import (
    CATEGORY,
    CELL,
    CLASS,
    FIELD,
    NUMBER,
    RECENT,
    STREAM,
    TEXT,
    TRUST,
    Memory,
    Scratch,
)
from stream_nb.model import count_loop
from stream_nb.model.eviction import KEPT_SHARE, rarest_first
from stream_nb.model.rows import NO_EVIDENCE, Rows
from stream_nb.model.terms import TERM, character_roles
from stream_nb.native.arrays import Array, resized
from stream_nb.settings import TEXT_KINDS, Field, Settings

SIMILAR = "(similar records)"  # the evidence that belongs to no one field

_KINDS = {"numeric": NUMBER, "binned": NUMBER, "categorical": CATEGORY}
_KINDS |= dict.fromkeys(TEXT_KINDS, TEXT)
_BUDGET_SHARE = 0.125  # of the `memory` setting, on top of what the plain counts take
_HEAD_START = 3.0  # nats: on its first few records, the plain model is apt to be sure and wrong


class AdaptiveScorer:
    def __init__(self) -> None:
        none, cells = np.zeros(0, np.int64), np.zeros((0, 0), CELL)
        self._memory = Memory(
            np.zeros(1, STREAM),
            np.zeros(2, TRUST),
            np.zeros(0, CLASS),
            np.zeros(0, FIELD),
            cells,
            np.zeros((0, 0, RECENT), np.int8),
        )
        self._memory.stream["lead"] = _HEAD_START
        self._table = CueTable.of(none, none, cells, 0, 0)
        self._scratch = Scratch.of(np.empty(0, TERM), 0, 0)
        self._roles = np.zeros(0, np.uint8)
        self._names: list[str] = []
        self._budget = 0

    @property
    def leads(self) -> bool:
        """Whether it has been doing better than the plain model, and so gives the answers."""
        return bool(self._memory.stream["lead"][0] > 0)

    def configure(self, fields: Mapping[str, Field], classes: int, settings: Settings) -> None:
        """`fields` are in the order of the arrays of `Rows`. New ones may come anywhere."""
        self._arrange(list(fields), classes)
        own = self._memory.fields
        own["kind"] = [_KINDS[field.kind] for field in fields.values()]
        own["salt"] = [xxhash.xxh3_64_intdigest(name.encode()) >> 2 for name in fields]
        self._budget = int(settings.budget * _BUDGET_SHARE)
        if TEXT in own["kind"]:
            self._roles = character_roles()

    def run(
        self, rows: Rows, fits: Array, likelihoods: Array, evidence: dict[str, Array] | None
    ) -> None:
        """Replace the plain model's likelihoods and evidence, in the rows where this leads.

        `fits` is the part of the likelihoods that comes from numeric and binned fields.
        """
        if evidence is None:
            self._run(rows, fits, likelihoods, NO_EVIDENCE)
            return
        plain = [evidence[name] for name in self._names]
        shares = np.stack([*plain, *[np.zeros_like(likelihoods)] * 2], axis=1)
        numbers = shares[:, : rows.numbers.shape[1] + rows.binned.shape[1]]
        parts = _parts_of_fit(numbers, fits, rows.steps)
        self._run(rows, fits, likelihoods, shares)
        numbers += parts * shares[:, -1:]
        evidence.update(zip([*self._names, SIMILAR], shares.swapaxes(0, 1)[:-1], strict=True))

    def remove(self, name: str) -> None:
        if name in self._names:
            field = self._memory.fields[self._names.index(name)]
            self._table.drop(np.flatnonzero(self._table.used[1] == field["salt"]))
            self._memory.stream["fields"] -= bool(field["seen"])
            kept = [other for other in self._names if other != name]
            self._arrange(kept, len(self._memory.classes))

    def state(self) -> dict[str, Any]:
        keys, owners, cells = self._table.used
        classes = len(self._memory.classes)
        cells = (
            cells[:, :classes] if cells.shape[1] >= classes else resized(cells, len(keys), classes)
        )
        arrays = self._memory._asdict() | {"keys": keys, "owners": owners, "cues": cells}
        return {name: _columns(array) for name, array in arrays.items()}

    def restore(self, state: dict[str, Any]) -> None:
        parts = self._memory._asdict().items()
        self._memory = Memory(*(_joined(state[name], array.dtype) for name, array in parts))
        cells = _joined(state["cues"], CELL)
        self._table = CueTable.of(state["keys"], state["owners"], cells, *cells.shape)

    def _run(self, rows: Rows, fits: Array, likelihoods: Array, shares: Array) -> None:
        row = 0
        while True:
            why, row, needed, classes = loop.run(
                self._memory, self._table, self._scratch, self._roles, self._budget, row,
                rows, fits, likelihoods, shares,
            )  # fmt: skip
            if why == count_loop.DONE:
                return
            if why == count_loop.NEEDS_SCRATCH:
                self._scratch = Scratch.of(np.empty(2 * needed, TERM), *self._memory.cells.shape)
            elif why == count_loop.NEEDS_ROOM:
                self._make_room(needed, classes)
            else:
                self._evict(classes)

    def _arrange(self, names: list[str], classes: int) -> None:
        """Lay the arrays out for these fields and classes. New ones start at zero."""
        old, blank = self._memory, len(self._names)
        if names == self._names and classes == len(old.classes):
            return
        position = {name: f for f, name in enumerate(self._names)}
        order = np.array([position.get(name, blank) for name in names], np.int64)
        self._memory = Memory(
            old.stream,
            old.trusts,
            resized(old.classes, classes),
            resized(old.fields, blank + 1).take(order),
            resized(old.cells, blank + 1, classes).take(order, axis=0),
            resized(old.recent, classes, blank + 1, RECENT).take(order, axis=1),
        )
        self._names = names
        self._scratch = Scratch.of(self._scratch.terms, len(names), classes)

    def _make_room(self, cues: int, classes: int) -> None:
        keys, owners, cells = self._table.used
        columns = cells.shape[1]
        if classes > columns:
            columns = max(classes, columns * 5 // 4)
        rows = max(len(keys), min(2 * len(keys) + 256, most_rows(self._budget, classes)))
        self._table = CueTable.of(keys, owners, cells, rows + cues, columns)

    def _evict(self, classes: int) -> None:
        counts = self._table.used[2]["count"][:, :classes]
        excess = len(counts) - int(KEPT_SHARE * most_rows(self._budget, classes))
        self._table.drop(rarest_first(counts)[:excess])


def _parts_of_fit(numbers: Array, fits: Array, steps: Array) -> Array:
    """Each field's part, by (slot, field, class), in a class's gap to the one that fits best."""
    known = np.zeros(len(fits), int)
    known[steps["slot"]] = steps["classes"]
    if not known.any():
        return np.zeros_like(numbers)
    best = np.where(np.arange(fits.shape[1]) < known[:, None], fits, -np.inf).argmax(axis=1)
    finite = np.maximum(numbers, -1e300)
    gaps = finite - np.take_along_axis(finite, best[:, None, None], axis=2)
    total = gaps.sum(axis=1, keepdims=True)
    parts: Array = np.divide(gaps, total, out=np.zeros_like(gaps), where=total != 0)
    return parts


def _columns(array: Array) -> Any:
    """A snapshot holds arrays of plain numbers only."""
    return {name: array[name] for name in array.dtype.names} if array.dtype.names else array


def _joined(columns: Any, dtype: np.dtype[Any]) -> Any:
    if not dtype.names:
        return columns
    array = np.zeros(columns[dtype.names[0]].shape, dtype)
    for name in dtype.names:
        array[name] = columns[name]
    return array
