"""The adaptive model: the plain model, and a second scorer that answers while it does better."""

import copy
import functools
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
import xxhash

from stream_nb.adaptive import loop
from stream_nb.adaptive.constants import BUDGET_FRACTION, INITIAL_DEFICIT, NEIGHBOURS
from stream_nb.adaptive.features import (
    STORED_BYTES,
    FeatureTable,
    drop_marked,
    max_features,
)
from stream_nb.adaptive.loop import Plain
from stream_nb.adaptive.merging import merge_state, merged_table
from stream_nb.adaptive.neighbours import search_ahead
from stream_nb.adaptive.scoring import is_answering
from stream_nb.adaptive.state import (
    BYTES_PER_CLASS,
    BYTES_PER_FIELD_AND_CLASS,
    CATEGORY,
    CELL,
    NUMBER,
    TEXT,
    Scratch,
    Search,
    State,
)
from stream_nb.model import sparse_table
from stream_nb.model.budget import Budget
from stream_nb.model.expansion import Expansion
from stream_nb.model.model import COUNTED, GROUP_OF, Decisions, Model
from stream_nb.model.prior import Prior
from stream_nb.model.rows import NO_EVIDENCE, Rows, Scores
from stream_nb.model.sparse_table import LoopResult
from stream_nb.model.terms import character_roles
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.hash_table import Vocabulary
from stream_nb.settings import TEXT_KINDS, Field, Settings

_NEIGHBOUR_EVIDENCE = "(similar records)"  # its name in explanations, beside the fields'
_KINDS = {"numeric": NUMBER, "binned": NUMBER, "categorical": CATEGORY, "calendar": CATEGORY}
_KINDS |= dict.fromkeys(TEXT_KINDS, TEXT)
_MAX_SCORES = 1 << 18  # cells of probabilities at a time, for rows that are only learned
_BLOCK = 2048  # rows that are handed to the scorer's thread at a time


class AdaptiveModel(Model):
    """A model whose likelihoods pass through a learned scorer on their way to Bayes' rule.

    The plain statistics are learned exactly as `Model` learns them.
    """

    def __init__(self, settings: Settings) -> None:
        self._state, self._scratch = State.empty(), Scratch.of(0, 0, 0)
        self._search = Search.of(1, 0, 0)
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
        self._expansion = Expansion([fields[name] for name in self.names[COUNTED]])
        self._adjusts_prior = bool(settings.prior_alpha or len(decisions.priors))
        self._default_class = decisions.default
        self._unadjusted: Prior | None = None
        if TEXT in own["kind"]:
            self._roles = character_roles()

    def run(self, rows: Rows, scores: Scores, evidence: dict[str, Array] | None = None) -> None:
        if loop.lacks_slots(rows.steps):
            self._run_with_slots(rows, scores, evidence)
        else:
            self._run(rows, scores, evidence)

    def merge_scorers(self, parts: Iterable[tuple[Model, Array]]) -> None:
        """Make the scorer from those of the parts, once `merge` has added up their plain models.

        With each part come the numbers that its classes have here.
        """
        self._unadjusted = None
        width, fields = len(self._state.classes), self._state.fields
        self._state = State.empty().rearranged([], self._field_names, width, np.arange(0))
        self._state.fields[["kind", "salt"]] = fields[["kind", "salt"]]
        self._table = FeatureTable(Vocabulary.empty(), np.zeros((0, width), CELL))
        for part, classes in parts:
            assert isinstance(part, AdaptiveModel)
            part._close_up()
            self._add_scorer(part, classes)
        if self._table.vocabulary.size > max_features(self._table, width, self._table_budget):
            self._evict(width)

    def remove(self, name: str) -> None:
        super().remove(name)
        if name in self._field_names:
            field = self._state.fields[self._field_names.index(name)]
            self._close_up()
            _, salts = self._table.keys_and_salts
            self._table.vocabulary.entries["marked"][: len(salts)] = salts == field["salt"]
            drop_marked(self._table)
            self._state.stream["fields"] -= bool(field["seen"])
            kept = [other for other in self._field_names if other != name]
            self._rearrange(kept, len(self._state.classes))

    def state(self) -> dict[str, Any]:
        self._close_up()
        keys, salts = self._table.keys_and_salts
        features = sparse_table.used_cells(*self._table, len(self._state.classes))
        arrays = self._state._asdict() | {"keys": keys, "salts": salts, "features": features}
        shape = len(self._state.fields), len(self._state.classes), NEIGHBOURS
        arrays["recent"] = self._state.recent.reshape(shape).swapaxes(0, 1)
        return super().state() | {"adaptive": {name: _to_columns(a) for name, a in arrays.items()}}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        own = state["adaptive"]
        if "cues" in own:
            own = _renamed_from_format_1(own)
        if "fingerprints" not in own:
            own = _completed_from_format_2(own)
        recent = own["recent"].swapaxes(0, 1).copy().reshape(self._state.recent.shape)
        own, self._unadjusted = own | {"recent": recent}, None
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
        """The scorer learns from its errors, so give a slot to each row that trains it too."""
        classes = len(self.prior.weights)
        stride = max(_MAX_SCORES // max(classes, 1), 1)
        for start in range(0, len(rows.steps), stride):
            part = rows.part(start, start + stride)
            slots = part.steps["slot"].copy()
            scored = loop.number_slots(part.steps)
            own_scores, own_evidence = Scores.empty(scored, classes), dict[str, Array]()
            own_slots = part.steps["slot"].copy()
            self._run(part, own_scores, None if evidence is None else own_evidence)
            part.steps["slot"] = slots
            (asked,) = (slots != NONE).nonzero()
            ours, theirs = own_slots[asked], slots[asked]
            results = list(zip(scores, own_scores, strict=True))
            if evidence is not None:
                for name, result in own_evidence.items():
                    if name not in evidence:
                        evidence[name] = np.zeros_like(scores.likelihoods)
                    results.append((evidence[name], result))
            for target, result in results:
                target[theirs] = result[ours]

    def _run(self, rows: Rows, scores: Scores, evidence: dict[str, Array] | None) -> None:
        priors = np.empty_like(scores.probabilities) if self._adjusts_prior else scores[0]
        plain = Plain(priors, np.zeros(priors.shape), scores.likelihoods)
        if evidence is None and len(rows.steps) > _BLOCK:
            self._run_in_two_threads(rows, scores, plain)
            return
        self._run_plain(rows, scores, plain, evidence)
        if evidence is None:
            self._rescore(rows, plain, None, NO_EVIDENCE)
        else:
            of_fields = [evidence[name] for name in self._field_names]
            by_field = np.stack([*of_fields, *[np.zeros_like(priors)] * 2], axis=1)
            numbers = by_field[:, : rows.numbers.shape[1] + rows.binned.shape[1]]
            fractions = _fractions_of_numeric(numbers, plain, rows.steps)
            self._rescore(rows, plain, None, by_field)
            numbers += fractions * by_field[:, -1:]
            names = [*self._field_names, _NEIGHBOUR_EVIDENCE]
            evidence.update(zip(names, by_field.swapaxes(0, 1)[:-1], strict=True))
        self._decide(rows, scores)

    def _run_in_two_threads(self, rows: Rows, scores: Scores, plain: Plain) -> None:
        """This thread does what does not depend on the weights, ahead of one that does the rest."""
        state = self._state._replace(fields=self._state.fields.copy())  # to share no cache line
        with ThreadPoolExecutor(1, "scorer") as pool:
            blocks = []
            for start in range(0, len(rows.steps), _BLOCK):
                block, found = rows.part(start, start + _BLOCK), None
                self._run_plain(block, scores, plain, None)
                if CATEGORY not in state.fields["kind"]:
                    found = Search.of(len(block.steps), *state.cells.shape)
                    search_ahead(state, found, block)
                blocks.append((block, pool.submit(self._rescore, block, plain, found, NO_EVIDENCE)))
            for block, rescoring in blocks:
                rescoring.result()
                self._decide(block, scores)

    def _run_plain(
        self, rows: Rows, scores: Scores, plain: Plain, evidence: dict[str, Array] | None
    ) -> None:
        if self._adjusts_prior:  # those settings apply to the answers, and leave the learning alone
            if not self._unadjusted:
                self._unadjusted = copy.deepcopy(self.prior)
                classes = len(self._state.classes)
                self._unadjusted.configure(classes, 0.0, np.zeros(0), self._default_class)
            self._unadjusted.run(rows.steps, scores._replace(probabilities=plain.priors))
        self.prior.run(rows.steps, scores)
        self._run_groups(self._number_groups, rows, plain.numeric, evidence)
        if self.names[COUNTED]:
            self._run_groups([COUNTED], rows, plain.likelihoods, evidence)

    def _rescore(self, rows: Rows, plain: Plain, found: Search | None, evidence: Array) -> None:
        """`found` is what `search_ahead` has found for these rows, if it has run."""

        def run(part: Rows, found: Search | None, row: int) -> LoopResult:
            vocabulary, cells = self._table
            named = self._state, self._scratch, found or self._search, part, plain, vocabulary
            arrays, budget = (*map(tuple, named), cells), self._table_budget
            return loop.run(arrays, found is not None, self._roles, budget, row, evidence)

        for part in self._expansion.parts(rows):
            resume = functools.partial(run, part, found)
            sparse_table.run_to_end(resume, self._grow_scratch, self._grow_table, self._evict)
            found = found and found.after(len(part.steps))

    def _rearrange(self, names: list[str], classes: int) -> None:
        if names != self._field_names or classes != len(self._state.classes):
            kept = np.arange(min(classes, len(self._state.classes)))
            state = self._state.rearranged(self._field_names, names, classes, kept)
            self._scratch = Scratch.of(len(self._scratch.terms), len(names), classes)
            self._search = Search.of(1, len(names), classes)
            self._state, self._field_names = state, names

    def _grow_scratch(self, terms: int) -> None:
        self._scratch = Scratch.of(terms, *self._state.cells.shape)

    def _close_up(self) -> None:
        if self._table.vocabulary.head["removed"][0]:
            drop_marked(self._table)

    def _grow_table(self, _row: int, features: int, classes: int) -> None:
        self._close_up()
        size, budget = features * STORED_BYTES, self._table_budget
        self._table = FeatureTable(
            *sparse_table.grown(*self._table, features, size, classes, budget)
        )

    def _evict(self, classes: int) -> None:
        self._close_up()
        vocabulary, cells = self._table
        per_row = sparse_table.row_bytes(cells, classes)
        sparse_table.mark_rarest(vocabulary, cells["count"], per_row, self._table_budget)
        drop_marked(self._table)


def _fractions_of_numeric(numbers: Array, plain: Plain, steps: Array) -> Array:
    """Each field's fraction, by (slot, field, class), of a class's gap to the best by numbers."""
    known, scored = np.zeros(len(numbers), int), steps[steps["slot"] != NONE]
    known[scored["slot"]] = scored["classes"]
    if not known.any():
        return np.zeros_like(numbers)
    present = (np.arange(numbers.shape[2]) < known[:, None]) & ~np.signbit(plain.priors)
    best = np.where(present, plain.numeric, -np.inf).argmax(axis=1)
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


def _completed_from_format_2(old: dict[str, Any]) -> dict[str, Any]:
    """Its recent records have no fingerprints, so they stay until newer ones replace them."""
    cursors = old["classes"]["records"].copy()
    filled = (np.arange(NEIGHBOURS) < cursors[:, None]).astype(np.uint32).ravel()
    return old | {"scaling": old["fields"], "cursors": cursors, "fingerprints": filled}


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
