"""The Naive Bayes model: the prior and the groups of fields, run in turn over the same rows."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from stream_nb.model.binned import MAX_BINS, Bins
from stream_nb.model.budget import Budget
from stream_nb.model.counted import Counts
from stream_nb.model.numeric import Gaussians, in_whole_lanes
from stream_nb.model.posterior import decide
from stream_nb.model.prior import Prior
from stream_nb.model.rows import NO_EVIDENCE, NO_SCORES, Rows, Scores
from stream_nb.model.unkept import Unkept
from stream_nb.native.arrays import NONE, Array
from stream_nb.settings import Field, Settings

# The group that models each kind of field, in the order of their arrays in `Rows`.
NUMBERS, BINNED, COUNTED = range(3)
GROUP_OF = {"numeric": NUMBERS, "binned": BINNED} | dict.fromkeys(
    ("categorical", "calendar", "text", "bernoulli", "complement"), COUNTED
)
_PRIOR_BYTES = 32  # for each class
_NUMERIC_BYTES, _COUNTED_BYTES = 64, 40  # for each field and class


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
    default: int = NONE  # the class of `default_label`


class Model:
    """Naive Bayes as sufficient statistics. A class is a number, and a record a row of arrays.

    A caller that keeps records sets `kept_rows`. Given a row's `kept` number, that yields all kept
    records as they stand just after the row, oldest first; given 0, as they stand now.
    """

    def __init__(self, settings: Settings) -> None:
        self.prior = Prior(settings.fading)
        self.gaussians, self.bins, self.counts = Gaussians(), Bins(), Counts()
        self._groups: tuple[Group, ...] = (self.gaussians, self.bins, self.counts)
        self.kept_rows: Callable[[int], Iterable[Rows]] | None = None
        self.unkept: Unkept | None = None  # while any record is kept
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
        by_field = in_whole_lanes(len(numeric)) * _NUMERIC_BYTES + len(counted) * _COUNTED_BYTES
        by_field += len(binned) * 8 * (bins + 1)  # with their total
        return Budget(settings.budget, _PRIOR_BYTES + by_field, 8 if settings.costs else 0)

    @property
    def totals(self) -> Array:
        """The stored weight of the values, or of the tokens, by field and class."""
        return np.vstack([self.gaussians.totals, self.bins.totals, self.counts.table.totals])

    @property
    def kept_samples(self) -> set[int]:
        """The numbers of the kept records among those that kinds are inferred from."""
        return self.unkept.kept_samples if self.unkept else set()

    def configure(
        self, fields: Mapping[str, Field], classes: int, settings: Settings, decisions: Decisions
    ) -> None:
        """Take up new settings. `fields` and `classes` must begin with those known so far."""
        self.names = names_by_group(fields)
        self.prior.configure(classes, settings.prior_alpha, decisions.priors, decisions.default)
        for i, group in self._with_unkept():
            group.configure([fields[name] for name in self.names[i]], classes, settings)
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
        steps, self.prior.met_kept = rows.steps, False
        steps["classes"], steps["unit"], steps["rescale"] = self.prior.known, self.prior.unit, 1.0
        self._run_groups(self._active, rows.take(np.flatnonzero(steps["gain"])), NO_SCORES, None)

    def release(self, rows: Rows) -> None:
        """These records, with their classes, weights and times, are no longer kept."""
        if self.unkept:
            self.unkept.add(rows, self.prior, self.prior.now)

    def release_all(self) -> None:
        self.unkept = None

    def recount(self) -> None:
        """Count the Gaussians and the bins anew, so that no trace of a subtraction is left."""
        if self.unkept and self.kept_rows:
            recounted = self.unkept.plus(self.kept_rows(0), self.prior, self.prior.now)
            self.gaussians.replace(recounted.gaussians, slice(None))
            self.bins.replace(recounted.bins, fading=not np.isnan(self.prior.now))

    def merge(self, other: "Model", classes: Array, names: Mapping[str, str]) -> None:
        """Add `other`. `classes` and `names` say what its classes and fields are here."""
        if other.unkept and not self.unkept:
            self.unkept = Unkept(self.gaussians, self.bins)
        scales = self.prior.merge(other.prior, classes)
        theirs = [*other._groups, *(other.unkept.groups if other.unkept else other._groups)]
        for (i, ours), group in zip(self._with_unkept(), theirs, strict=False):
            position = {name: field for field, name in enumerate(self.names[i])}
            fields = np.array([position[names[name]] for name in other.names[i]], np.int64)
            ours.merge(group, fields, classes, scales)

    def remove(self, name: str) -> None:
        """Forget a field. Configure the model before it runs again."""
        for i, group in self._with_unkept():
            if name in self.names[i]:
                group.remove(self.names[i].index(name))
        self.names = [[other for other in names if other != name] for names in self.names]

    def state(self) -> dict[str, Any]:
        """Views of the statistics, valid until the model next learns."""
        state = {key: part.state() for key, part in self._parts().items()}
        return state | ({"unkept": self.unkept.state()} if self.unkept else {})

    def restore(self, state: dict[str, Any]) -> None:
        """Take over the arrays of `state`, which come from a model configured as this one is."""
        for key, part in self._parts().items():
            part.restore(state[key])
        self.release_all()
        if "unkept" in state:
            self.unkept = Unkept(self.gaussians, self.bins)
            self.unkept.restore(state["unkept"])

    def _with_unkept(self) -> list[tuple[int, Group]]:
        """Each group with its number, and then their copies."""
        return [*enumerate(self._groups), *enumerate(self.unkept.groups if self.unkept else ())]

    def _run_groups(
        self,
        groups: list[int],
        rows: Rows,
        likelihoods: Array,
        evidence: dict[str, Array] | None,
    ) -> None:
        if self.prior.met_kept and not self.unkept:
            self.unkept = Unkept(self.gaussians, self.bins)
        for group in groups:
            by_field, names = NO_EVIDENCE, self.names[group]
            if evidence is not None:
                by_field = np.zeros((len(likelihoods), len(names), likelihoods.shape[1]))
                evidence.update(zip(names, by_field.swapaxes(0, 1), strict=True))
            if self.unkept and group == NUMBERS:
                self._run_numbers(self.unkept, rows, likelihoods, by_field)
            else:
                self._groups[group].run(rows, likelihoods, by_field)
        if self.unkept and not self.names[NUMBERS] and (BINNED in groups or not self.names[BINNED]):
            self.unkept.follow(rows)

    def _run_numbers(self, unkept: Unkept, rows: Rows, likelihoods: Array, evidence: Array) -> None:
        """Recount a class at the very row where it loses digits, so that batches do not matter."""
        steps, start = rows.steps, 0
        while start < len(steps):
            row = self.gaussians.run_until_inexact(rows, likelihoods, evidence, start)
            unkept.follow(rows.part(start, row + 1))
            start = row + 1
            if row < len(steps) and self.kept_rows:
                c, kept = int(steps["label"][row]), self.kept_rows(int(steps["kept"][row]))
                recounted = unkept.plus(kept, self.prior, self.prior.now_after(steps[:row]), c)
                self.gaussians.replace(recounted.gaussians, np.array([c]))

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
