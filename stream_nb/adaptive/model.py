"""The adaptive model: the plain model, and a second scorer that answers while it does better."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import xxhash

from stream_nb.adaptive.constants import BUDGET_FRACTION, INITIAL_DEFICIT
from stream_nb.adaptive.features import (
    STORED_BYTES,
    FeatureTable,
    drop_marked,
    extract,
    max_features,
)
from stream_nb.adaptive.learning import learn
from stream_nb.adaptive.merging import merge_state, merged_table
from stream_nb.adaptive.scoring import is_answering, score
from stream_nb.adaptive.state import (
    BYTES_PER_CLASS,
    BYTES_PER_FIELD_AND_CLASS,
    CATEGORY,
    CELL,
    NUMBER,
    TEXT,
    Scratch,
    State,
)
from stream_nb.model import sparse_table
from stream_nb.model.budget import Budget
from stream_nb.model.count_loop import record_bytes
from stream_nb.model.model import COUNTED, GROUP_OF, Decisions, Model
from stream_nb.model.rows import NO_EVIDENCE, Rows, Scores
from stream_nb.model.sparse_table import DONE, NEEDS_ROOM, NEEDS_SCRATCH, OVER_BUDGET, LoopResult
from stream_nb.model.terms import character_roles
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import kernel
from stream_nb.native.hash_table import Vocabulary, has_room
from stream_nb.settings import TEXT_KINDS, Field, Settings

_NEIGHBOUR_EVIDENCE = "(similar records)"  # its name in explanations, beside the fields'
_KINDS = {"numeric": NUMBER, "binned": NUMBER, "categorical": CATEGORY, "calendar": CATEGORY}
_KINDS |= dict.fromkeys(TEXT_KINDS, TEXT)
_MAX_SCORES = 1 << 18  # cells of probabilities at a time, for rows that are only learned


class AdaptiveModel(Model):
    """A model whose likelihoods pass through a learned scorer on their way to Bayes' rule.

    The plain statistics are learned exactly as `Model` learns them.
    """

    def __init__(self, settings: Settings) -> None:
        self._state, self._scratch = State.empty(), Scratch.of(0, 0, 0)
        self._table = FeatureTable(Vocabulary.empty(), np.zeros((0, 0), CELL))
        self._roles = np.zeros(0, np.uint8)
        self._field_names: list[str] = []  # in the order of the arrays of `Rows`
        super().__init__(settings)

    @classmethod
    def around(cls, plain: Model, settings: Settings) -> Self:
        """Take over a plain model, which answers until the scorer catches up. Configure next."""
        model = cls(settings)
        vars(model).update(vars(plain))
        model._state.stream["deficit"] = INITIAL_DEFICIT if plain.prior.records else 0.0
        return model

    @property
    def answering(self) -> str:
        return "adaptive" if is_answering(self._state) else super().answering

    @classmethod
    def budget(cls, fields: Mapping[str, Field], settings: Settings) -> Budget:
        plain = super().budget(fields, settings)
        modelled = sum(field.kind in GROUP_OF for field in fields.values())
        per_class = plain.per_class + BYTES_PER_CLASS + modelled * BYTES_PER_FIELD_AND_CLASS
        return plain._replace(per_class=per_class, reserved=int(plain.total * BUDGET_FRACTION))

    def configure(
        self, fields: Mapping[str, Field], classes: int, settings: Settings, decisions: Decisions
    ) -> None:
        super().configure(fields, classes, settings, decisions)
        names = [name for group in self.names for name in group]
        self._number_groups = [group for group in self._active if group != COUNTED]
        self._rearrange(names, classes)
        own = self._state.fields
        own["kind"] = [_KINDS[fields[name].kind] for name in names]
        own["salt"] = [xxhash.xxh3_64_intdigest(name.encode()) >> 2 for name in names]
        self._table_budget = self.budget(fields, settings).reserved
        if TEXT in own["kind"]:
            self._roles = character_roles()

    def run(self, rows: Rows, scores: Scores, evidence: dict[str, Array] | None = None) -> None:
        if len(rows.steps) and rows.steps["slot"].min() == NONE:
            self._run_with_slots(rows, scores, evidence)
            return
        class_weights, likelihoods = self.prior.weights.copy(), scores.likelihoods
        self.prior.run(rows.steps, scores)
        self._run_groups(self._number_groups, rows, likelihoods, evidence)
        numeric = likelihoods.copy()
        if self.names[COUNTED]:
            self._run_groups([COUNTED], rows, likelihoods, evidence)
        if evidence is None:
            self._rescore(rows, class_weights, numeric, likelihoods, NO_EVIDENCE)
        else:
            plain = [evidence[name] for name in self._field_names]
            by_field = np.stack([*plain, *[np.zeros_like(likelihoods)] * 2], axis=1)
            numbers = by_field[:, : rows.numbers.shape[1] + rows.binned.shape[1]]
            fractions = _fractions_of_numeric(numbers, numeric, rows.steps)
            self._rescore(rows, class_weights, numeric, likelihoods, by_field)
            numbers += fractions * by_field[:, -1:]
            names = [*self._field_names, _NEIGHBOUR_EVIDENCE]
            evidence.update(zip(names, by_field.swapaxes(0, 1)[:-1], strict=True))
        self._decide(rows, scores)

    def merge_scorers(self, parts: Iterable[tuple[Model, Array]]) -> None:
        """Make the scorer from those of the parts, once `merge` has added up their plain models.

        With each part come the numbers that its classes have here.
        """
        width, fields = len(self._state.classes), self._state.fields
        self._state = State.empty().rearranged([], self._field_names, width, np.arange(0))
        self._state.fields[["kind", "salt"]] = fields[["kind", "salt"]]
        self._table = FeatureTable(Vocabulary.empty(), np.zeros((0, width), CELL))
        for part, classes in parts:
            assert isinstance(part, AdaptiveModel)
            self._add_scorer(part, classes)
        if self._table.vocabulary.size > max_features(self._table, width, self._table_budget):
            self._evict(width)

    def remove(self, name: str) -> None:
        super().remove(name)
        if name in self._field_names:
            field = self._state.fields[self._field_names.index(name)]
            _, salts = self._table.keys_and_salts
            self._table.vocabulary.entries["marked"][: len(salts)] = salts == field["salt"]
            drop_marked(self._table)
            self._state.stream["fields"] -= bool(field["seen"])
            kept = [other for other in self._field_names if other != name]
            self._rearrange(kept, len(self._state.classes))

    def state(self) -> dict[str, Any]:
        keys, salts = self._table.keys_and_salts
        features = sparse_table.used_cells(*self._table, len(self._state.classes))
        arrays = self._state._asdict() | {"keys": keys, "salts": salts, "features": features}
        return super().state() | {"adaptive": {name: _to_columns(a) for name, a in arrays.items()}}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        own = state["adaptive"]
        if "cues" in own:
            own = _renamed_from_format_1(own)
        parts = self._state._asdict().items()
        self._state = State(*(_from_columns(own[name], array.dtype) for name, array in parts))
        self._table = FeatureTable.of(
            own["keys"], own["salts"], _from_columns(own["features"], CELL)
        )

    def _add_scorer(self, other: "AdaptiveModel", classes: Array) -> None:
        """Keys are hashes, so a field that has another spelling or kind there cannot be added."""
        _, scale = self.prior.scales(other.prior)
        kinds = dict(zip(self._field_names, self._state.fields["kind"], strict=True))
        their_kinds = zip(other._field_names, other._state.fields["kind"], strict=True)
        names = [name if kinds.get(name) == kind else None for name, kind in their_kinds]
        theirs = other._state.rearranged(
            names, self._field_names, len(self._state.classes), classes
        )
        merge_state(self._state, theirs, scale)
        wanted = np.isin(other._table.keys_and_salts[1], theirs.fields["salt"])
        self._table = merged_table(self._table, other._table, wanted, classes, scale)

    def _run_with_slots(
        self, rows: Rows, scores: Scores, evidence: dict[str, Array] | None
    ) -> None:
        """The scorer learns from its errors, so give a slot even to rows that are only learned."""
        classes = len(self.prior.weights)
        stride = max(_MAX_SCORES // max(classes, 1), 1)
        for start in range(0, len(rows.steps), stride):
            part = rows.part(start, start + stride)
            slots = part.steps["slot"].copy()
            part.steps["slot"] = np.arange(len(slots))
            own_scores, own_evidence = Scores.empty(len(slots), classes), dict[str, Array]()
            self.run(part, own_scores, None if evidence is None else own_evidence)
            part.steps["slot"] = slots
            asked = np.flatnonzero(slots != NONE)
            results = list(zip(scores, own_scores, strict=True))
            if evidence is not None:
                for name, result in own_evidence.items():
                    if name not in evidence:
                        evidence[name] = np.zeros_like(scores.likelihoods)
                    results.append((evidence[name], result))
            for target, result in results:
                target[slots[asked]] = result[asked]

    def _rescore(
        self, rows: Rows, class_weights: Array, numeric: Array, likelihoods: Array, evidence: Array
    ) -> None:
        def run(part: Rows, row: int) -> LoopResult:
            return _run(
                self._state, self._table, self._scratch, self._roles, self._table_budget, row,
                part, class_weights, numeric, likelihoods, evidence,
            )  # fmt: skip

        for part in self.counts.expansion.parts(rows):
            loop = functools.partial(run, part)
            sparse_table.run_to_end(loop, self._grow_scratch, self._grow_table, self._evict)

    def _rearrange(self, names: list[str], classes: int) -> None:
        if names != self._field_names or classes != len(self._state.classes):
            kept = np.arange(min(classes, len(self._state.classes)))
            state = self._state.rearranged(self._field_names, names, classes, kept)
            self._scratch = Scratch.of(len(self._scratch.terms), len(names), classes)
            self._state, self._field_names = state, names

    def _grow_scratch(self, terms: int) -> None:
        self._scratch = Scratch.of(terms, *self._state.cells.shape)

    def _grow_table(self, _row: int, features: int, classes: int) -> None:
        size, budget = features * STORED_BYTES, self._table_budget
        self._table = FeatureTable(
            *sparse_table.grown(*self._table, features, size, classes, budget)
        )

    def _evict(self, classes: int) -> None:
        vocabulary, cells = self._table
        per_row = sparse_table.row_bytes(cells, classes)
        sparse_table.mark_rarest(vocabulary, cells["count"], per_row, self._table_budget)
        drop_marked(self._table)


@kernel
def _run(
    state: State,
    table: FeatureTable,
    scratch: Scratch,
    roles: Array,
    budget: int,
    start: int,
    rows: Rows,
    class_weights: Array,
    numeric: Array,
    likelihoods: Array,
    evidence: Array,
) -> LoopResult:
    """Score and learn the rows from `start` on, which all have a slot.

    `likelihoods` and `evidence` are the plain model's, and are replaced in the rows where the
    scorer has the advantage. `numeric` is the part of them that comes from numeric and binned
    fields. `class_weights` is a copy of the prior's as of the row `start`, and moves on with it.
    """
    for row in range(start, len(rows.steps)):
        step = rows.steps[row]
        classes = max(step.classes, step.label + 1)
        if record_bytes(rows.cells[row]) > len(scratch.terms):
            return NEEDS_SCRATCH, row, record_bytes(rows.cells[row]), classes
        features = extract(state.fields, table, scratch, roles, rows, row)
        most = max_features(table, classes, budget)
        room = 0 if step.label == NONE else min(features, most)
        fits = has_room(table.vocabulary, room, room * STORED_BYTES)
        if not fits or classes > table.cells.shape[1]:
            return NEEDS_ROOM, row, room, classes
        scores, answers = scratch.scores, is_answering(state)
        for c in range(step.classes):
            scores[c].numeric, scores[c].plain = numeric[step.slot, c], likelihoods[step.slot, c]
        if answers or step.label != NONE:
            score(state, table, scratch, class_weights, step, evidence if answers else evidence[:0])
        if answers:
            for c in range(step.classes):
                likelihoods[step.slot, c] = scores[c].total
        if step.label != NONE:
            learn(state, table, scratch, class_weights, room, step)
            if table.vocabulary.head[0].size > most:
                return OVER_BUDGET, row + 1, 0, classes
    return DONE, len(rows.steps), 0, 0


def _fractions_of_numeric(numbers: Array, numeric: Array, steps: Array) -> Array:
    """Each field's fraction, by (slot, field, class), of a class's gap to the best in `numeric`."""
    known = np.zeros(len(numeric), int)
    known[steps["slot"]] = steps["classes"]
    if not known.any():
        return np.zeros_like(numbers)
    best = np.where(np.arange(numeric.shape[1]) < known[:, None], numeric, -np.inf).argmax(axis=1)
    finite = np.maximum(numbers, -1e300)
    gaps = finite - np.take_along_axis(finite, best[:, None, None], axis=2)
    total = gaps.sum(axis=1, keepdims=True)
    fractions: Array = np.divide(gaps, total, out=np.zeros_like(gaps), where=total != 0)
    return fractions


def _to_columns(array: Array) -> Any:
    """A structured array as a dict of its columns: a snapshot holds only arrays of numbers."""
    return {name: array[name] for name in array.dtype.names} if array.dtype.names else array


def _from_columns(columns: Any, dtype: np.dtype[Any]) -> Any:
    if not dtype.names:
        return columns
    array = np.zeros(columns[dtype.names[0]].shape, dtype)
    for name in dtype.names:
        array[name] = columns[name]
    return array


def _renamed_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    stream = old["stream"] | {
        "mean_weight": old["stream"]["typical"],
        "advantage": old["stream"]["lead"],
        "deficit": np.zeros(1),
    }
    return old | {
        "stream": stream,
        "coefficients": old["trusts"],
        "salts": old["owners"],
        "features": old["cues"],
    }
