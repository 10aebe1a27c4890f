"""Explains a prediction: what the prior, each field and each token add to the log-odds."""

import math
from typing import Any

import numpy as np

from stream_nb.learner.learner import Learner
from stream_nb.model.model import COUNTED
from stream_nb.model.rows import Rows, Scores
from stream_nb.model.terms import tokens_cell, tokens_of
from stream_nb.native.arrays import NONE, Array
from stream_nb.records.batch import blank_rows, with_records
from stream_nb.records.schema import Typed


def explain(
    learner: Learner, record: Typed, labels: list[Any], against: int = NONE
) -> dict[str, Any]:
    """Split the `log_odds` of the class `for` over `against` into `prior` and `fields`.

    `for` is the predicted class, or the likeliest if the model abstains. `against` is the likeliest
    other class, unless one is given. `tokens` splits the part of a text or a calendar further.
    """
    tokens = _tokens(learner, record)
    scores, evidence, known = _score(learner, record, tokens)
    present = np.flatnonzero(learner.model.prior.records_by_class[:known])
    if len(present) < 2:
        lone = labels[present[0]] if len(present) else None
        return {
            "for": lone,
            "against": None,
            "log_odds": 0.0,
            "prior": 0.0,
            "fields": {},
            "tokens": {},
        }
    with np.errstate(divide="ignore", invalid="ignore"):
        prior = np.log(scores.probabilities[0, :known])
        biases, likelihoods = scores.likelihoods[:2, :known]  # `prior` already holds the biases
        joint = prior + (likelihoods - biases)
        if joint.max() == -math.inf:  # every class is impossible, so the evidence is set aside
            joint, evidence = prior, {name: np.zeros_like(e) for name, e in evidence.items()}
        ranked = present[np.argsort(-joint[present], kind="stable")].tolist()
        first = ranked[0] if scores.choices[1] == NONE else int(scores.choices[1])
        second = next(c for c in ranked if c != first) if against == NONE else against
        parts = {name: e[:, first] - e[:, second] for name, e in evidence.items()}
        if learner.model.answering == "adaptive":
            for name in tokens:
                _scale_to_field(parts[name][3:], evidence[name][3:], parts[name][1])
        return {
            "for": labels[first],
            "against": labels[second],
            "log_odds": float(joint[first] - joint[second]),
            "prior": float(prior[first] - prior[second]),
            "fields": _largest_first({name: float(part[1]) for name, part in parts.items()}),
            "tokens": _token_parts(tokens, parts),
        }


def _tokens(learner: Learner, record: Typed) -> dict[str, dict[str, float]]:
    """The terms of each field that has several, with their amounts."""
    schema = learner.schema
    (rows,) = learner.model.counts.expansion.parts(_rows(learner, [record]))
    spans = zip(schema.groups[COUNTED], rows.cells[0].tolist(), strict=True)
    return {
        name: tokens_of(rows.data[start:end].tobytes())
        for name, (start, end) in spans
        if start < end and schema.fields[name].kind != "categorical"
    }


def _score(
    learner: Learner, record: Typed, tokens: dict[str, dict[str, float]]
) -> tuple[Scores, dict[str, Array], int]:
    """Score these rows: nothing, the record, texts with no token, then the n-th tokens alone."""
    names = learner.schema.groups[COUNTED]
    longest = max(map(len, tokens.values()), default=0)
    # Where a missing value counts, it takes an empty list to say nothing.
    nothing = [tokens_cell(()) if learner.schema.fields[n].count_missing else b"" for n in names]
    alone = [nothing.copy() for _ in range(longest + 1)]
    for name, counts in tokens.items():
        column = names.index(name)
        for row, cell in zip(alone, [(), *([item] for item in counts.items())], strict=False):
            row[column] = tokens_cell(cell)
    rows = _rows(learner, [Typed([], [], nothing), record, *(Typed([], [], c) for c in alone)])
    scores, evidence = Scores.empty(len(rows.steps), len(learner.classes)), dict[str, Array]()
    learner.model.run(rows, scores, evidence)
    return scores, evidence, int(rows.steps["classes"][0])


def _rows(learner: Learner, records: list[Typed]) -> Rows:
    slots = np.arange(len(records))
    rows = with_records(blank_rows(len(records), learner.schema), slots, records)
    rows.steps["slot"] = slots
    return rows


def _scale_to_field(alone: Array, evidence: Array, whole: float) -> None:
    """Make the adaptive parts of a field's tokens add up to its `whole` part, in place.

    Alone, a token says √n times what it does among n known ones. A stem that several share counts
    once, and that difference is spread over all.
    """
    known = np.any(evidence, axis=1)
    if n := known.sum():
        alone /= math.sqrt(n)
        alone[known] += (whole - alone.sum()) / n


def _token_parts(
    tokens: dict[str, dict[str, float]], parts: dict[str, Array]
) -> dict[str, dict[str, float]]:
    """A token's part is what it adds to an empty text, which is not neutral for Bernoulli."""
    result = {}
    for name, counts in tokens.items():
        empty, *alone = parts[name][2:].tolist()
        if not math.isfinite(empty):  # with alpha 0 it may rule a class out, and nothing adds up
            continue
        by_token = {token: part - empty for token, part in zip(counts, alone, strict=False)}
        result[name] = _largest_first(by_token | ({"(empty text)": empty} if empty else {}))
    return result


def _largest_first(parts: dict[str, float]) -> dict[str, float]:
    return dict(sorted(parts.items(), key=lambda item: -abs(item[1])))
