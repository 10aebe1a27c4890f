"""A model: the prior and the groups of fields, run one after the other over the same rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from stream_nb.adaptive.scorer import AdaptiveScorer
from stream_nb.model.binned import Bins
from stream_nb.model.counted import Counts
from stream_nb.model.numeric import Gaussians
from stream_nb.model.posterior import conclude
from stream_nb.model.prior import Prior
from stream_nb.model.rows import NO_EVIDENCE, Rows, Scores
from stream_nb.native.arrays import NONE, Array
from stream_nb.settings import Field, Settings

# The group that models each kind of field, in the order of their arrays in `Rows`.
NUMBERS, BINNED, COUNTED = range(3)
GROUP_OF = {"numeric": NUMBERS, "binned": BINNED} | dict.fromkeys(
    ("categorical", "text", "bernoulli", "complement"), COUNTED
)
_MAX_SCORES = 1 << 18  # cells of probabilities at a time, for rows that are only learned


class Group(Protocol):
    """The statistics of all the fields of one kind, with the one loop that uses them."""

    def configure(self, fields: list[Field], classes: int, settings: Settings, /) -> None:
        """Take up new settings, and any fields and classes added at the end."""

    def run(self, rows: Rows, likelihoods: Array, evidence: Array) -> None:
        """For each row in order: add its log-likelihoods if it has a slot, then learn it."""

    def merge(
        self, other: Self, fields: Array, classes: Array, scales: tuple[float, float]
    ) -> None:
        """Add `other`, whose fields and classes have these numbers here, scaling both sides."""

    def remove(self, field: int) -> None: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...


class Decisions(NamedTuple):
    """The settings that name classes, as arrays. Each is empty where the default holds."""

    priors: Array
    costs: Array


class Model:
    """Sufficient statistics. Here a class is a number, and a record is a row of arrays."""

    def __init__(self, settings: Settings) -> None:
        self.prior = Prior(settings.fading)
        self.gaussians, self.bins, self.counts = Gaussians(), Bins(), Counts()
        self._groups: tuple[Group, ...] = (self.gaussians, self.bins, self.counts)
        self.adaptive = AdaptiveScorer() if settings.adaptive else None
        self.configure({}, 0, settings, Decisions(np.zeros(0), np.zeros((0, 0))))

    def configure(
        self, fields: Mapping[str, Field], classes: int, settings: Settings, decisions: Decisions
    ) -> None:
        """Take up new settings. `fields` and `classes` must begin with those known so far."""
        self.names = names_by_group(fields)
        self.prior.configure(classes, settings.prior_alpha, decisions.priors)
        for group, names in zip(self._groups, self.names, strict=True):
            group.configure([fields[name] for name in names], classes, settings)
        self._active = [
            (g, names) for g, names in zip(self._groups, self.names, strict=True) if names
        ]
        if self.adaptive:
            in_order = {name: fields[name] for names in self.names for name in names}
            self.adaptive.configure(in_order, classes, settings)
        self._costs, self._min_confidence = decisions.costs, settings.min_confidence

    def run(self, rows: Rows, scores: Scores, evidence: dict[str, Array] | None = None) -> None:
        """Score and learn. `evidence` receives each field's (slot, class) log-likelihoods."""
        if self.adaptive and len(rows.steps) and rows.steps["slot"].min() == NONE:
            self._run_with_slots(rows, scores, evidence)
            return
        probabilities, likelihoods, choices = scores
        self.prior.run(rows.steps, scores)
        fits = likelihoods
        for group, names in self._active:
            if self.adaptive and group is self.counts:  # the last group: only numbers came before
                fits = likelihoods.copy()
            if evidence is None:
                group.run(rows, likelihoods, NO_EVIDENCE)
            else:
                by_field = np.zeros((len(likelihoods), len(names), likelihoods.shape[1]))
                group.run(rows, likelihoods, by_field)
                evidence.update(zip(names, by_field.swapaxes(0, 1), strict=True))
        if self.adaptive:
            self.adaptive.run(rows, fits, likelihoods, evidence)
        conclude(rows.steps, probabilities, likelihoods, choices, self._costs, self._min_confidence)

    def merge(self, other: "Model", classes: Array, names: Mapping[str, str]) -> None:
        """Add `other`. `classes` and `names` say what its classes and fields are here."""
        scales = self.prior.merge(other.prior, classes)
        for i, (ours, theirs) in enumerate(zip(self._groups, other._groups, strict=True)):
            position = {name: field for field, name in enumerate(self.names[i])}
            fields = np.array([position[names[name]] for name in other.names[i]], np.int64)
            ours.merge(theirs, fields, classes, scales)

    def remove(self, name: str) -> None:
        """Forget a field. Configure the model before it runs again."""
        for group, names in zip(self._groups, self.names, strict=True):
            if name in names:
                group.remove(names.index(name))
                names.remove(name)
        if self.adaptive:
            self.adaptive.remove(name)

    def state(self) -> dict[str, Any]:
        """Views of the statistics, valid until the model next learns."""
        return {key: part.state() for key, part in self._parts().items()}

    def restore(self, state: dict[str, Any]) -> None:
        """Take over the arrays of `state`, which come from a model configured as this one is."""
        for key, part in self._parts().items():
            part.restore(state[key])

    def _run_with_slots(
        self, rows: Rows, scores: Scores, evidence: dict[str, Array] | None
    ) -> None:
        """The adaptive mode learns from its errors, so it scores even rows that have no slot."""
        classes = len(self.prior.weights)
        stride = max(_MAX_SCORES // max(classes, 1), 1)
        for start in range(0, len(rows.steps), stride):
            part = rows.part(start, start + stride)
            slots = part.steps["slot"].copy()
            part.steps["slot"] = np.arange(len(slots))
            own = Scores.empty(len(slots), classes)
            shares: dict[str, Array] = {}
            self.run(part, own, None if evidence is None else shares)
            part.steps["slot"] = slots
            asked = np.flatnonzero(slots != NONE)
            results = list(zip(scores, own, strict=True))
            if evidence is not None:
                for name, share in shares.items():
                    if name not in evidence:
                        evidence[name] = np.zeros_like(scores.likelihoods)
                    results.append((evidence[name], share))
            for target, result in results:
                target[slots[asked]] = result[asked]

    def _parts(self) -> dict[str, Prior | Group | AdaptiveScorer]:
        groups = zip(("numeric", "binned", "counted"), self._groups, strict=True)
        adaptive = {"adaptive": self.adaptive} if self.adaptive else {}
        return {"prior": self.prior, **dict(groups), **adaptive}


def names_by_group(fields: Mapping[str, Field]) -> list[list[str]]:
    return [
        [name for name, field in fields.items() if GROUP_OF.get(field.kind) == group]
        for group in (NUMBERS, BINNED, COUNTED)
    ]
