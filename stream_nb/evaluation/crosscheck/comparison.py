"""Runs river beside our model, record by record, and stops at the first unexplained difference."""

import math
from collections.abc import Callable, Iterable
from importlib.metadata import version
from typing import Any

import numpy as np
from river import naive_bayes

from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.evaluation.crosscheck.references import (
    FLOOR,
    NO_PRIOR,
    UNSEEN,
    ZERO_VARIANCE,
    Likelihood,
    Reference,
    Statistic,
    reference_for,
)
from stream_nb.learner.learner import Learner, Predictions
from stream_nb.native.arrays import NONE, Array
from stream_nb.records.batch import TypedRows
from stream_nb.records.schema import Record, Typed
from stream_nb.settings import Settings

TOLERANCE = 1e-9


class DisagreementError(StreamNBError):
    """We and river differ in a way that none of river's known departures explains."""


class Comparison:
    """Compares our model with river's. Call `check` right after each record is learned."""

    def __init__(self, learner: Learner) -> None:
        _check_comparable(learner.settings)
        self._learner = learner
        self._references: dict[str, Reference] = {}
        self._schema, self._kinds = learner.schema, dict[str, str]()
        self._sampled: list[tuple[Record, int]] = []  # with their classes
        self._prior: Any = naive_bayes.GaussianNB()
        self._place = "the start"
        self._records = self._compared = 0
        self._worst_statistic = self._worst_posterior = 0.0
        self._changed = dict.fromkeys((FLOOR, ZERO_VARIANCE, UNSEEN, "all"), 0)
        kinds = {field.kind for field in learner.settings.fields.values()}
        if "complement" in kinds:
            self._changed = {NO_PRIOR: 0} | self._changed

    def check(
        self, batch: TypedRows, predictions: Predictions, place_of: Callable[[int], str]
    ) -> None:
        self._place, self._records = place_of(batch.accepted[predictions.start]), self._records + 1
        if self._learner.model.counts.evicted:
            raise SettingsError(
                f"The counts reached their memory budget at record {self._records}, and river "
                "drops no values. Raise the budget with --memory, or compare fewer records."
            )
        revised, self._schema = batch.schema.revises(self._schema), batch.schema
        if revised:
            self._follow_kinds()
        values = self._values(batch.typed(predictions.start))
        if predictions.known[0] and self._is_sampled() and not revised:
            self._check_posterior(values, predictions)
        if (c := int(predictions.truth[0])) != NONE:
            self._prior.learn_one({}, c)
            if kept := batch.schema.sample.latest.get(
                batch.rows.steps["sample"][predictions.start]
            ):
                self._sampled.append((kept, c))
            self._check_class_count(c)
            for name, value in values.items():
                self._references[name].learn(value, c)
                self._check_statistics(name, c, value)
        if (
            revised or self._records.bit_count() == 1
        ):  # an update might also spoil what it should not touch
            self.check_all_statistics()

    def check_all_statistics(self) -> None:
        for c in range(len(self._prior.class_counts)):
            self._check_class_count(c)
            for name in self._references:
                self._check_statistics(name, c, None)

    def report(self) -> dict[str, Any]:
        return {
            "ok": True,
            "river": version("river"),
            "records": self._records,
            "posteriors_compared": self._compared,
            "max_statistic_difference": self._worst_statistic,
            "max_posterior_difference": self._worst_posterior,
            "predictions_changed": self._changed,
        }

    def _follow_kinds(self) -> None:
        """Give river a new model for each field whose kind has changed, with its values so far."""
        fields = self._schema.fields
        kept = {n for n, kind in self._kinds.items() if n in fields and fields[n].kind == kind}
        self._references = {name: self._references[name] for name in kept}
        self._kinds = {name: self._kinds[name] for name in kept}
        for record, c in self._sampled:
            for name, value in self._values(self._schema.read(record)).items():
                if name not in kept:
                    self._references[name].learn(value, c)

    def _values(self, record: Typed) -> dict[str, Any]:
        """A record's values that are present, in the order of the model's loops."""
        schema, values = self._schema, {}
        groups: list[list[Any]] = [record.numbers, record.binned, record.cells]
        for names, cells in zip(schema.groups, groups, strict=True):
            for index, (name, value) in enumerate(zip(names, cells, strict=True)):
                if name not in self._references:
                    field = schema.fields[name]
                    alpha = schema.settings.alpha_of(field)
                    self._references[name] = reference_for(field.kind, index, alpha)
                    self._kinds[name] = field.kind
                self._references[name].index = index
                if not math.isnan(value) if isinstance(value, float) else value:
                    values[name] = value
        return values

    def _is_sampled(self) -> bool:
        """Whether to compare this posterior. Where river is slow, 32 are for each doubling."""
        stride = 1 << max(self._records.bit_length() - 6, 0)
        return not (self._records % stride and any(r.slow for r in self._references.values()))

    def _check_posterior(self, values: dict[str, Any], predictions: Predictions) -> None:
        known = int(predictions.known[0])
        evidence = {name: e[0, :known].tolist() for name, e in (predictions.evidence or {}).items()}
        likelihoods = {}
        for name, ours in evidence.items():
            silent = [Likelihood(0.0, UNSEEN, 0.0, 0.0)] * known
            reference = self._references[name]
            likelihoods[name] = (
                reference.likelihoods(values[name], ours) if name in values else silent
            )
            self._check_likelihoods(name, ours, likelihoods[name])
        counts = np.array([self._prior.class_counts[c] for c in range(known)])
        prior = np.log(counts + self._learner.settings.prior_alpha)
        kinds = {self._learner.schema.fields[name].kind for name in evidence}

        def posterior(*departures: str) -> Array:
            columns = [
                [a.departed if a.departure in departures else own for a, own in pairs]
                for pairs in (zip(likelihoods[n], evidence[n], strict=True) for n in evidence)
            ]
            return _softmax(
                prior * (NO_PRIOR not in departures or kinds != {"complement"}), columns
            )

        ours, rivers = posterior(), [[a.river for a in column] for column in likelihoods.values()]
        theirs = _softmax(prior * (kinds != {"complement"}), rivers)
        self._check_probabilities(
            predictions.probabilities[0, :known], ours, "its fields add up to"
        )
        self._check_probabilities(posterior(*self._changed), theirs, "river has")
        self._compared += 1
        for departure in self._changed:
            changed = theirs if departure == "all" else posterior(departure)
            self._changed[departure] += bool(changed[ours.argmax()] < changed.max() - TOLERANCE)

    def _check_likelihoods(
        self, name: str, ours: list[float], likelihoods: list[Likelihood]
    ) -> None:
        for c, (own, likelihood) in enumerate(zip(ours, likelihoods, strict=True)):
            for mine, theirs in (
                (own, likelihood.textbook),
                (likelihood.departed, likelihood.river),
            ):
                if not math.isclose(mine, theirs, rel_tol=TOLERANCE, abs_tol=TOLERANCE):
                    self._fail(
                        f"field {name!r}", c, "log-likelihood", mine, f"river has {theirs!r}"
                    )

    def _check_probabilities(self, ours: Array, theirs: Array, whose: str) -> None:
        c = int(np.abs(ours - theirs).argmax())
        difference = float(abs(ours[c] - theirs[c]))
        self._worst_posterior = max(self._worst_posterior, difference)
        if not difference <= TOLERANCE:
            self._fail(
                "all fields", c, "posterior", float(ours[c]), f"{whose} {float(theirs[c])!r}"
            )

    def _check_class_count(self, c: int) -> None:
        ours = float(self._learner.model.prior.weights[c])
        self._compare("the label", c, [Statistic("count", ours, self._prior.class_counts[c])])

    def _check_statistics(self, name: str, c: int, value: Any) -> None:
        found = self._references[name].statistics(self._learner.model, c, value)
        self._compare(f"field {name!r}", c, found)

    def _compare(self, where: str, c: int, statistics: Iterable[Statistic]) -> None:
        for name, ours, theirs, scale in statistics:
            if ours != theirs:
                difference = abs(ours - theirs) / max(abs(ours), abs(theirs), scale)
                self._worst_statistic = max(self._worst_statistic, difference)
                if not difference <= TOLERANCE:
                    self._fail(where, c, name, ours, f"river has {theirs!r}")

    def _fail(self, where: str, c: int, what: str, ours: float, theirs: str) -> None:
        raise DisagreementError(
            f"We differ from river at record {self._records} ({self._place}), in {where}: "
            f"the {what} for class {self._learner.classes.names[c]!r} is {ours!r}, but {theirs}."
        )


def _softmax(log_prior: Array, likelihoods: list[list[float]]) -> Array:
    total = np.zeros(len(log_prior))
    for column in likelihoods:
        total += column
    weights: Array = np.exp(log_prior + (total - total.max() if total.max() > -math.inf else 0))
    return weights / float(weights.sum())


def _check_comparable(settings: Settings) -> None:
    fields = settings.fields.values()
    lacking = {
        "record weights": settings.weight,
        "forgetting": settings.half_life,
        "adaptive mode": settings.adaptive,
        "fixed priors": settings.priors,
        "bins with edges": any(field.edges for field in fields),
        "calendar fields": any(field.kind == "calendar" for field in fields),
        "chars or words": any(field.chars or field.words for field in fields),
        "count_missing": any(field.count_missing for field in fields),
        "alpha of 0": not all([settings.alpha, *map(settings.alpha_of, fields)]),
    }
    for feature, used in lacking.items():
        if used:
            raise SettingsError(f"river's Naive Bayes has no {feature}. Leave that setting out.")
