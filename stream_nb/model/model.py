"""The Naive Bayes model: the prior and the groups of fields, run in turn over the same rows."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from stream_nb.model.binned import MAX_BINS, Bins
from stream_nb.model.budget import Budget
from stream_nb.model.counted import Counts
from stream_nb.model.numeric import Gaussians
from stream_nb.model.posterior import decide
from stream_nb.model.prior import Prior
from stream_nb.model.rows import NO_EVIDENCE, Rows, Scores
from stream_nb.native.arrays import Array
from stream_nb.settings import Field, Settings

# The group that models each kind of field, in the order of their arrays in `Rows`.
NUMBERS, BINNED, COUNTED = range(3)
GROUP_OF = {"numeric": NUMBERS, "binned": BINNED} | dict.fromkeys(
    ("categorical", "calendar", "text", "bernoulli", "complement"), COUNTED
)
_NUMERIC_BYTES, _COUNTED_BYTES = 64, 40  # for each field and class
_NO_SCORES = np.zeros((0, 0))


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
    """Naive Bayes as sufficient statistics. A class is a number, and a record a row of arrays."""

    def __init__(self, settings: Settings) -> None:
        self.prior = Prior(settings.fading)
        self.gaussians, self.bins, self.counts = Gaussians(), Bins(), Counts()
        self._groups: tuple[Group, ...] = (self.gaussians, self.bins, self.counts)
        self.configure({}, 0, settings, Decisions(np.zeros(0), np.zeros((0, 0))))

    @property
    def answering(self) -> str:
        """The name of the scorer that gives the answers at present."""
        return "plain"

    @classmethod
    def budget(cls, fields: Mapping[str, Field], settings: Settings) -> Budget:
        """The memory that the model would take, and could take, with these fields."""
        numeric, binned, counted = names_by_group(fields)
        bins = max([MAX_BINS, *(len(fields[name].edges) for name in binned)]) + 1
        by_field = len(numeric) * _NUMERIC_BYTES + len(counted) * _COUNTED_BYTES
        by_field += len(binned) * 8 * (bins + 1)  # with their total
        return Budget(settings.budget, 8 + by_field, 8 if settings.costs else 0)

    def configure(
        self, fields: Mapping[str, Field], classes: int, settings: Settings, decisions: Decisions
    ) -> None:
        """Take up new settings. `fields` and `classes` must begin with those known so far."""
        self.names = names_by_group(fields)
        self.prior.configure(classes, settings.prior_alpha, decisions.priors)
        for group, names in zip(self._groups, self.names, strict=True):
            group.configure([fields[name] for name in names], classes, settings)
        self.counts.budgets = self.budget(fields, settings).for_terms(classes)
        self._active = [group for group, names in enumerate(self.names) if names]
        self._costs, self._min_confidence = decisions.costs, settings.min_confidence

    def run(self, rows: Rows, scores: Scores, evidence: dict[str, Array] | None = None) -> None:
        """Score and learn. `evidence` receives each field's (slot, class) log-likelihoods."""
        self.prior.run(rows.steps, scores)
        self._run_groups(self._active, rows, scores.likelihoods, evidence)
        self._decide(rows, scores)

    def learn_values(self, rows: Rows) -> None:
        """Learn more values of records that have been learned already, each with its `gain`."""
        steps = rows.steps
        steps["classes"], steps["unit"], steps["rescale"] = self.prior.known, self.prior.unit, 1.0
        self._run_groups(self._active, rows.take(np.flatnonzero(steps["gain"])), _NO_SCORES, None)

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

    def state(self) -> dict[str, Any]:
        """Views of the statistics, valid until the model next learns."""
        return {key: part.state() for key, part in self._parts().items()}

    def restore(self, state: dict[str, Any]) -> None:
        """Take over the arrays of `state`, which come from a model configured as this one is."""
        for key, part in self._parts().items():
            part.restore(state[key])

    def _run_groups(
        self,
        groups: Iterable[int],
        rows: Rows,
        likelihoods: Array,
        evidence: dict[str, Array] | None,
    ) -> None:
        for group in groups:
            if evidence is None:
                self._groups[group].run(rows, likelihoods, NO_EVIDENCE)
            else:
                names = self.names[group]
                by_field = np.zeros((len(likelihoods), len(names), likelihoods.shape[1]))
                self._groups[group].run(rows, likelihoods, by_field)
                evidence.update(zip(names, by_field.swapaxes(0, 1), strict=True))

    def _decide(self, rows: Rows, scores: Scores) -> None:
        probabilities, likelihoods, choices = scores
        decide(rows.steps, probabilities, likelihoods, choices, self._costs, self._min_confidence)

    def _parts(self) -> dict[str, Prior | Group]:
        return {
            "prior": self.prior,
            "numeric": self.gaussians,
            "binned": self.bins,
            "counted": self.counts,
        }


def names_by_group(fields: Mapping[str, Field]) -> list[list[str]]:
    """The names of the numeric, the binned and the counted fields, each in their order."""
    return [
        [name for name, field in fields.items() if GROUP_OF.get(field.kind) == group]
        for group in (NUMBERS, BINNED, COUNTED)
    ]
