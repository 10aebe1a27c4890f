"""What a model has learned, as plain data."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import msgspec
import numpy as np

from stream_nb.learner.learner import Learner
from stream_nb.model.model import BINNED, COUNTED, NUMBERS
from stream_nb.model.terms import spelling_of
from stream_nb.native.arrays import Array
from stream_nb.settings import Field

_COMPARED, _OFFERED = 16, 200  # values of a field: between the classes, and as choices in a form
_ZERO = 1e-280  # the automatic bin of zero ends below this, however wide the bins are


def summarise(
    learner: Learner, top: int, scoring: AbstractContextManager[Any] | None = None
) -> dict[str, Any]:
    """The result of `inspect`, with weights as of the latest record.

    Each class lists its `top` most informative values of each field. `scoring` is held while the
    loops run. All else only reads, so others may score meanwhile.
    """
    with scoring or nullcontext():
        priors = learner.model.prior.probabilities().tolist()
    schema, model, classes = learner.schema, learner.model, learner.present_classes
    fields: dict[str, dict[str, Any]] = {
        name: {"kind": field.kind, "reason": schema.reasons.get(name, "declared")} | _terms(field)
        for name, field in schema.fields.items()
    }
    for index, name in enumerate(model.names[NUMBERS]):
        fields[name] |= _numeric(learner, index)
    for index, name in enumerate(model.names[BINNED]):
        bins = bin_names(model.bins.intervals(index))
        counts, totals = model.bins.counts(index)
        fields[name] |= _counted(learner, counts, totals, top, lambda i, b=bins: [b[j] for j in i])
    for index, name in enumerate(model.names[COUNTED]):
        counts, totals = model.counts.counts(index)
        fields[name] |= _counted(
            learner,
            counts,
            totals,
            top,
            lambda i, f=index: map(spelling_of, model.counts.terms(f, i)),
        )
    weights = (model.prior.weights / model.prior.unit).tolist()
    return {
        "records": learner.records,
        "classes": {name: weights[c] for c, name in classes.items()},
        "priors": {name: priors[c] for c, name in classes.items()},
        "fields": fields,
        "evicted": model.counts.evicted,
        "answering": model.answering,
        "settings": msgspec.to_builtins(schema.settings),
    }


def value_shares(learner: Learner, field: str) -> dict[str, Any] | None:
    """How often each class has a field's commonest values, or its bins, if the field has counts.

    A share is of all the class's records, with the field or without. For a text whose tokens are
    counted, it is of the class's tokens.
    """
    model = learner.model
    if field in model.names[BINNED]:
        index = model.names[BINNED].index(field)
        counts, totals = model.bins.counts(index)
        shown, choices = np.arange(len(counts)), bin_names(model.bins.intervals(index))
    elif field in model.names[COUNTED]:
        index = model.names[COUNTED].index(field)
        counts, totals = model.counts.counts(index)
        commonest = np.argsort(-counts.sum(axis=1), kind="stable")[:_OFFERED]
        shown = commonest[:_COMPARED]
        choices = list(map(spelling_of, model.counts.terms(index, commonest)))
    else:
        return None
    if learner.schema.fields[field].kind not in ("text", "complement"):
        totals = model.prior.weights
    return {
        "values": choices[: len(shown)],
        "choices": choices,
        "distinct": len(counts),
        "shares": {
            label: (counts[shown, c] / totals[c]).tolist()
            for c, label in enumerate(learner.classes.names)
            if totals[c]
        },
    }


def bin_names(intervals: list[tuple[float, float]]) -> list[str]:
    """With the digits that tell the bins apart. One too narrow to show is named by its number."""
    digits = next(
        digits
        for digits in range(6, 18)
        if len({_edge(low, digits) for low, _ in intervals}) == len(intervals)
    )

    def name(low: float, high: float) -> str:
        is_narrow = high - low < 1 and f"{low:.{digits}g}" == f"{high:.{digits}g}"
        if is_narrow or (low == 0 and high < _ZERO):
            return _edge(low, digits)
        return f"[{_edge(low, digits)}, {_edge(high, digits)})"

    return [name(*interval) for interval in intervals]


def _edge(x: float, digits: int) -> str:
    return f"{x:.0f}" if x.is_integer() and abs(x) < 1e15 else f"{x:.{digits}g}"


def _terms(field: Field) -> dict[str, Any]:
    """The settings that change which terms a field has, where they are given."""
    given = {"chars": field.chars, "words": field.words}
    ranges: dict[str, Any] = {name: list(sizes) for name, sizes in given.items() if sizes}
    return ranges | ({"count_missing": True} if field.count_missing else {})


def _numeric(learner: Learner, index: int) -> dict[str, Any]:
    moments, unit = learner.model.gaussians.moments(index)[:3].T.tolist(), learner.model.prior.unit
    return {
        "classes": {
            name: {"weight": weight / unit, "mean": mean, "deviation": variance**0.5}
            for name, (weight, mean, variance) in zip(learner.classes.names, moments, strict=True)
            if weight
        }
    }


def _counted(
    learner: Learner, counts: Array, totals: Array, top: int, spell: Any
) -> dict[str, Any]:
    """Each class's most informative values, ranked by p * log(p / q).

    p is a value's rate in the class, and q that in the others. That ranks a value high if it is
    both typical of the class and frequent enough to matter.
    """
    counts, totals = counts / learner.model.prior.unit, totals / learner.model.prior.unit
    overall, distinct = counts.sum(axis=1), len(counts)
    informative = {}
    for c, name in learner.present_classes.items():
        own = counts[:, c]
        inside = (own + 1) / (totals[c] + distinct)
        ratio = inside * (totals.sum() - totals[c] + distinct) / (overall - own + 1)
        score = np.where((own > 0) & (ratio > 1), inside * np.log(ratio), 0)
        best = np.argsort(-score, kind="stable")[: min(top, np.count_nonzero(score))]
        informative[name] = [
            {"value": value, "weight": float(own[i]), "ratio": float(ratio[i])}
            for i, value in zip(best, spell(best), strict=True)
        ]
    return {"distinct": distinct, "telling": informative}
