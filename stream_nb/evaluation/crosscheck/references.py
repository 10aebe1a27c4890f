"""One river model for each field, as the reference for our statistics and log-likelihoods.

A reference starts from the log-likelihoods that our loops produced, and applies river's known
departure from the textbook. The result must be river's own.
"""

import bisect
import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from river import naive_bayes

from stream_nb.model.model import Model
from stream_nb.model.numeric import CREDIBLE, HEAVY_TAILS, ROUNDING, TWO_VALUES, log_density
from stream_nb.model.terms import key_of, tokens_of

DEPARTURES = {
    "density_floor": "it adds 1e-9 to each density",
    "zero_variance": "it trusts a variance at or near zero",
    "unseen_values": "it scores values that it never saw",
    "complement_prior": "its complement model has no prior",
}
FLOOR, ZERO_VARIANCE, UNSEEN, NO_PRIOR = DEPARTURES
_EPSILON = 1e-9  # what river adds to each density


class Likelihood(NamedTuple):
    """One field's log-likelihood for one class, worked out in three ways that must agree."""

    textbook: float  # our log-likelihood as it follows from river's statistics
    departure: str
    departed: float  # our own log-likelihood, once the departure is applied to it
    river: float


class Statistic(NamedTuple):
    """One stored figure, as we and river have it."""

    name: str
    ours: float
    theirs: float
    scale: float = 0.0  # a difference is relative to the values, or to this if it is larger


class _Pooled(NamedTuple):
    """A numeric field in all classes together. The last two are about each class's own mean."""

    mean: float
    variance: float
    within: float
    kurtosis: float


class Reference(ABC):
    """river's model of one field. `index` is the field's position in its group."""

    slow = False  # river walks the whole vocabulary for each prediction

    def __init__(self, index: int, river: Any) -> None:
        self.index, self._river = index, river
        river.p_class = lambda _: 1.0  # the prior is compared once, not in every field

    @abstractmethod
    def likelihoods(self, value: Any, ours: list[float]) -> list[Likelihood]: ...

    @abstractmethod
    def learn(self, value: Any, c: int) -> None: ...

    @abstractmethod
    def statistics(self, model: Model, c: int, value: Any = None) -> Iterator[Statistic]:
        """The statistics of a class that learning `value` touches, or all of them."""

    def _river_likelihoods(self, x: dict[str, Any], classes: int) -> list[float]:
        for c in range(classes):  # river must also score the classes that never had the field
            self._river.class_counts[c] += 0
        joint = self._river.joint_log_likelihood(x)
        return [joint[c] for c in range(classes)]


class Gaussian(Reference):
    """A numeric field. river has no higher moments, so ours say what is nearly constant."""

    def __init__(self, index: int) -> None:
        super().__init__(index, naive_bayes.GaussianNB())
        self._higher: dict[int, list[float]] = {}

    def likelihoods(self, value: float, ours: list[float]) -> list[Likelihood]:
        likelihoods, pooled = [], None
        for c, river in enumerate(self._river_likelihoods({"x": value}, len(ours))):
            own = self._river.gaussians[c]["x"]
            if self._is_nearly_constant(c):
                pooled = pooled or self._pooled()
                expected = _borrowed_log_density(value, own, pooled)
                departure, density = ZERO_VARIANCE, own(value)
            else:
                expected = log_density(value, own.mu, 0.5 / own.sigma**2)
                departure, density = FLOOR, math.exp(ours[c])
            likelihoods.append(
                Likelihood(float(expected), departure, math.log(_EPSILON + density), river)
            )
        return likelihoods

    def learn(self, value: float, c: int) -> None:
        self._river.learn_one({"x": value}, c)

    def statistics(self, model: Model, c: int, value: Any = None) -> Iterator[Statistic]:
        moments = model.gaussians.moments(self.index)[:, c].tolist()
        weight, mean, variance, *self._higher[c] = moments
        own = self._river.gaussians[c]["x"]
        yield Statistic("count", weight, own.n_samples)
        yield Statistic("mean", mean, own.mu, own.sigma)
        yield Statistic("variance", variance, own.sigma**2, (ROUNDING * own.mu) ** 2 / _EPSILON)

    def _is_nearly_constant(self, c: int) -> bool:
        own = self._river.gaussians[c]["x"]
        if own.sigma <= ROUNDING * abs(own.mu):
            return True
        third, fourth = self._higher[c]
        skewness, kurtosis = third / own.sigma, fourth / own.sigma**2
        two_values = kurtosis - skewness**2 - 1 <= TWO_VALUES * kurtosis
        return bool(two_values and kurtosis > HEAVY_TAILS and own.n_samples / kurtosis < CREDIBLE)

    def _pooled(self) -> _Pooled:
        gaussians = {c: by_field["x"] for c, by_field in self._river.gaussians.items()}
        seen = {c: own for c, own in gaussians.items() if own.n_samples}
        total = sum(int(own.n_samples) for own in seen.values())
        mean = sum(int(own.n_samples) * Fraction(own.mu) for own in seen.values()) / (total or 1)
        parts = {c: own.n_samples / total * own.sigma**2 for c, own in seen.items()}
        between = sum(
            own.n_samples / total * float(Fraction(own.mu) - mean) ** 2 for own in seen.values()
        )
        within = sum(parts.values())
        kurtosis = sum(p / within * self._higher[c][1] / within for c, p in parts.items() if p)
        return _Pooled(float(mean), within + between, within, kurtosis)


class Counted(Reference):
    """A text field, and the base of the other counted kinds. A value is the field's cell."""

    def likelihoods(self, value: bytes, ours: list[float]) -> list[Likelihood]:
        terms, known = self._terms(value), self._table()
        if not known:  # river would divide by zero
            return [Likelihood(0.0, UNSEEN, own, 0.0) for own in ours]
        unseen = {term: n for term, n in terms.items() if term not in known}
        rivers = self._river_likelihoods(self._input(terms), len(ours))
        extras = (
            self._river_likelihoods(self._input(unseen), len(ours)) if unseen else [0.0] * len(ours)
        )
        return [
            Likelihood(river - extra, UNSEEN, own + extra, river)
            for own, river, extra in zip(ours, rivers, extras, strict=True)
        ]

    def learn(self, value: bytes, c: int) -> None:
        self._river.learn_one(self._input(self._terms(value)), c)

    def statistics(self, model: Model, c: int, value: Any = None) -> Iterator[Statistic]:
        counts, table = model.counts, self._table()
        yield Statistic("number of distinct values", counts.distinct(self.index), len(table))
        yield Statistic("total", counts.total(self.index, c), self._total(c))
        for term in table if value is None else self._terms(value):
            ours = counts.count(self.index, term.encode(), c)
            yield Statistic(f"count of {term!r}", ours, table[term][c])

    def _terms(self, cell: bytes) -> dict[str, float]:
        return tokens_of(cell)

    def _input(self, terms: dict[str, float]) -> dict[str, Any]:
        return terms

    def _table(self) -> Any:
        return self._river.feature_counts

    def _total(self, c: int) -> float:
        return float(self._river.class_totals[c])


class Categorical(Counted):
    def _terms(self, cell: bytes) -> dict[str, float]:
        return {key_of(cell): 1.0}

    def _input(self, terms: dict[str, float]) -> dict[str, Any]:
        return dict.fromkeys(["x"], *terms)

    def _table(self) -> Any:
        return self._river.feature_counts["x"]

    def _total(self, c: int) -> float:
        return float(self._river.class_counts[c])


class Binned(Categorical):
    """river has no bins, so it gets our intervals as categories, anew whenever they widen."""

    def __init__(self, index: int, river: Any) -> None:
        super().__init__(index, river)
        self._blank, self._seen = copy.deepcopy(river), list[tuple[Any, int]]()
        self._intervals: list[tuple[float, float]] = []
        self._given = 0

    def learn(self, value: Any, c: int) -> None:
        self._seen.append((value, c))

    def statistics(self, model: Model, c: int, value: Any = None) -> Iterator[Statistic]:
        intervals = model.bins.intervals(self.index)
        if intervals != self._intervals and not {*self._intervals} <= {*intervals}:
            self._river, self._given = copy.deepcopy(self._blank), 0
        self._intervals = intervals
        for earlier in self._seen[self._given :]:
            super().learn(*earlier)
        self._given, (counts, totals) = len(self._seen), model.bins.counts(self.index)
        yield Statistic("number of bins", len(intervals), len(self._table()))
        yield Statistic("total", float(totals[c]), self._total(c))
        for i in range(len(intervals)) if value is None else [self._bin_of(value)]:
            name = str(intervals[i])
            yield Statistic(f"count of {name}", float(counts[i, c]), self._table()[name][c])

    def _bin_of(self, value: float) -> int:
        return bisect.bisect(self._intervals, (value, math.inf)) - 1

    def _terms(self, cell: Any) -> dict[str, float]:
        low, high = self._intervals[self._bin_of(cell)] if self._intervals else (0.0, 0.0)
        return {str((low, high)) if low <= cell < high else "in no bin": 1.0}


class Complement(Counted):
    slow = True


class Bernoulli(Counted):
    slow = True

    def likelihoods(self, value: bytes, ours: list[float]) -> list[Likelihood]:
        terms, likelihoods = self._terms(value), []
        for c, river in enumerate(self._river_likelihoods(terms, len(ours))):
            present = ((t in terms, self._river.p_feature_given_class(t, c)) for t in self._table())
            floor = math.fsum(math.log1p(_EPSILON / (p if has else 1 - p)) for has, p in present)
            likelihoods.append(Likelihood(river - floor, FLOOR, ours[c] + floor, river))
        return likelihoods

    def _total(self, c: int) -> float:
        return float(self._river.class_counts[c])


def reference_for(kind: str, index: int, alpha: float) -> Reference:
    if kind == "numeric":
        return Gaussian(index)
    reference, river = {
        "categorical": (Categorical, naive_bayes.CategoricalNB),
        "binned": (Binned, naive_bayes.CategoricalNB),
        "text": (Counted, naive_bayes.MultinomialNB),
        "bernoulli": (Bernoulli, naive_bayes.BernoulliNB),
        "complement": (Complement, naive_bayes.ComplementNB),
    }[kind]
    return reference(index, river(alpha=alpha))


def _borrowed_log_density(x: float, own: Any, pooled: _Pooled) -> float:
    """The rule of docs/model.md for a nearly constant class, from river's statistics."""
    if not pooled.variance:
        return 0.0
    variance, records = own.sigma**2, own.n_samples
    if pooled.kurtosis > HEAVY_TAILS:
        trust = min(records / pooled.kurtosis / CREDIBLE, 1)
        variance = trust * variance + (1 - trust) * pooled.within
    variance = max(variance, pooled.variance / (records + 1), (ROUNDING * pooled.mean) ** 2)
    return float(log_density(x, own.mu if records else pooled.mean, 0.5 / variance))
