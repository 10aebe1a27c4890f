"""Learning and scoring whole tables for Python callers. Each is what `frames.checked` returns."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from stream_nb.classifier.misfits import Misfits
from stream_nb.errors import RecordError
from stream_nb.learner.classes import Classes
from stream_nb.learner.learner import Learner, advised
from stream_nb.model.model import NUMBERS, Model
from stream_nb.model.rows import Rows, Scores
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import kernel
from stream_nb.records import frames, matrix
from stream_nb.records.batch import Distinct, TypedRows
from stream_nb.records.encoder import Encoder
from stream_nb.records.inference import wrong_kind
from stream_nb.records.names import lies_in
from stream_nb.records.schema import Schema
from stream_nb.records.values import shown

log = logging.getLogger(__name__)

_NAMED = 20  # fields in one warning
_MAX_SCORES = 1 << 16  # cells of probabilities at a time
_THREAD_WORK = 1 << 22  # densities that are worth starting a thread for


class FieldWarnings:
    """Says, once for each, which fields were set aside and which declared ones a table lacks."""

    def __init__(self, schema: Schema) -> None:
        self._set_aside, self._absent = set(set_aside(schema)), set[str]()

    def of_set_aside(self, schema: Schema) -> None:
        new = {name: why for name, why in set_aside(schema).items() if name not in self._set_aside}
        if new:
            self._set_aside.update(new)
            log.warning("%s", describe_set_aside(new))

    def of_absent(self, schema: Schema, X: Any) -> None:
        if not (schema.settings.fields and len(X)):
            return
        columns = [name.strip() for name in frames.column_names(X)]
        unmatched = schema.settings.fields.keys() - columns - self._absent
        for name in sorted(unmatched) if columns else ():
            nested = any(lies_in(name, column) or lies_in(column, name) for column in columns)
            if not nested and schema.fields[name].kind != "ignored":
                self._absent.add(name)
                log.warning(
                    "The field %r is declared, but the table has no such column. It has %s.",
                    *(name, shown(columns)),
                )


def set_aside(schema: Schema) -> dict[str, str]:
    """The fields that were inferred to be no features, each with the reason."""
    return {
        name: why for name, why in schema.reasons.items() if schema.fields[name].kind == "ignored"
    }


def describe_set_aside(reasons: dict[str, str]) -> str:
    named = ", ".join(f"{name!r} ({why})" for name, why in list(reasons.items())[:_NAMED])
    more = f" and {len(reasons) - _NAMED:,} more" if len(reasons) > _NAMED else ""
    return f"Set aside: {named}{more}. To use such a field, declare its kind with `fields=`."


def sorted_classes(classes: Classes) -> list[int]:
    """Their numbers in the order of their labels, or of their names if the labels have none."""
    try:
        return sorted(range(len(classes)), key=classes.labels.__getitem__)
    except TypeError:
        return sorted(range(len(classes)), key=classes.names.__getitem__)


def learn_table(
    learner: Learner, X: Any, targets: Distinct, weights: Array | None, misfits: Misfits
) -> None:
    """Every row is checked before the first is learned."""
    _check_width(learner, X)
    table = frames.to_table(X)
    encoder = Encoder(table, learner.schema, True, targets, weights)
    labels, refused = targets.converted(encoder.schema.rules["label"].by_row)
    is_plain = not (encoder.schema.sample.is_open or refused.any())
    if is_plain and (numbers := _typed_matrix(X, encoder.schema)) is not None:
        _learn_matrix(
            learner, encoder.schema, numbers, Distinct(labels, targets.positions), weights
        )
        return
    batches = list(_accepted(encoder, misfits))
    if not learner.has_room(encoder.schema, len(targets.values)):
        new = (label for batch in batches for label in learner.new_labels(batch))
        learner.check_growth(encoder.schema, new)
    for batch in batches:
        learner.learn(batch)


def unlearn_table(learner: Learner, X: Any, targets: Distinct, weights: Array | None) -> None:
    """Every row is checked before the first is taken back."""
    _check_width(learner, X)
    encoder = Encoder(frames.to_table(X), learner.final_schema, True, targets, weights)
    batches = list(encoder.batches())
    for batch in batches:
        for row, error in batch.rejected:
            raise advised(error, batch.schema, f"Row {row}: ")
    learner.unlearn(*batches)


def score_table(learner: Learner, X: Any, misfits: Misfits) -> tuple[Array, Array]:
    """The probabilities by row and class, and each row's choice. The classes are sorted."""
    order = np.array(sorted_classes(learner.classes), np.intp)
    places = np.append(order.argsort(), NONE).astype(np.int32)
    probabilities, choices = np.empty((len(X), len(learner.classes))), np.empty(len(X), np.int32)

    def keep(here: slice, scores: Scores) -> None:
        _reorder(scores, order, places, probabilities[here], choices[here])

    _score(learner, X, misfits, keep)
    return probabilities, choices


def log_posteriors(learner: Learner, X: Any, misfits: Misfits) -> Array:
    """By row and sorted class. They never leave the logarithms, so none underflows."""
    likelihoods = np.empty((len(X), len(learner.classes)))

    def keep(here: slice, scores: Scores) -> None:
        likelihoods[here] = scores.likelihoods[: here.stop - here.start]

    _score(learner, X, misfits, keep)
    with np.errstate(divide="ignore"):
        log_prior = np.log(learner.model.prior.probabilities())
    joint = log_prior + likelihoods
    joint[np.isneginf(joint).all(axis=1)] = log_prior  # every class is impossible: the prior stands
    normalised: Array = joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)
    return normalised[:, sorted_classes(learner.classes)]


def _typed_matrix(X: Any, schema: Schema) -> Array | None:
    names = frames.column_names(X)
    numbers = frames.to_matrix(X) if len(X) and names == schema.groups[NUMBERS] else None
    return numbers if numbers is not None and matrix.is_typed(numbers, schema) else None


def _learn_matrix(
    learner: Learner, schema: Schema, numbers: Array, targets: Distinct, weights: Array | None
) -> None:
    labels, positions = targets
    classes = learner.admit_labels(schema, labels, positions, 1.0 if weights is None else weights)
    scores = Scores.empty(0, len(learner.classes))
    for here, rows in matrix.blocks(numbers, 0, len(numbers)):
        rows.steps["label"] = classes.take(positions[here], mode="wrap")
        if weights is not None:
            rows.steps["weight"] = weights[here]
            rows.steps["label"][weights[here] == 0] = NONE
        learner.run(rows, scores)


def _score(
    learner: Learner, X: Any, misfits: Misfits, keep: Callable[[slice, Scores], None]
) -> None:
    """Hands `keep` the scores of each stretch of rows, which are valid until it returns."""
    model, classes = learner.model, len(learner.classes)

    def score(blocks: Iterable[tuple[slice, Rows]]) -> None:
        scores, most = Scores.empty(0, classes), max(_MAX_SCORES // max(classes, 1), 1)
        for here, rows in blocks:
            for start in range(0, len(rows.steps), most):
                part = rows.part(start, start + most)
                if len(scores.choices) < (size := len(part.steps)):
                    scores = Scores.empty(size, classes)
                part.steps["slot"] = np.arange(size, dtype=np.int32)
                model.run(part, Scores(*(array[:size] for array in scores)))
                keep(slice(here.start + start, here.start + start + size), scores)

    if (numbers := _typed_matrix(X, learner.schema)) is None:
        encoder = Encoder(frames.to_table(X), learner.schema, False)
        if len(X):
            _check_columns(frames.column_names(X), learner.schema)
            _check_width(learner, X)
        score((slice(b.start, b.stop), b.rows) for b in _accepted(encoder, misfits))
    elif (threads := min(os.cpu_count() or 1, numbers.size * classes // _THREAD_WORK)) < 2 or type(
        model
    ) is not Model:
        score(matrix.blocks(numbers, 0, len(numbers)))
    else:
        score(matrix.blocks(numbers, 0, 1))  # after one row, plain Gaussians are only read
        ends = pairwise(1 + (len(numbers) - 1) * i // threads for i in range(threads + 1))
        first, *others = (matrix.blocks(numbers, *each) for each in ends)
        with ThreadPoolExecutor(threads - 1) as pool:
            results = pool.map(score, others)
            score(first)
            list(results)


@kernel
def _reorder(
    scores: Scores, order: Array, places: Array, probabilities: Array, choices: Array
) -> None:
    """Copy scores, with the classes in this order. `places` has where each is, and a last NONE."""
    for row in range(len(choices)):
        choices[row] = places[scores.choices[row]]
        for c in range(len(order)):
            probabilities[row, c] = scores.probabilities[row, np.uint64(order[c])]


def _check_columns(names: list[str], schema: Schema) -> None:
    """Refuse a table with none of the model's fields, which would get the prior in every row."""
    features = [name for group in schema.groups for name in group]
    outermost = {name.partition(".")[0].casefold() for name in features}  # a cell may hold a dict
    known = any(name.partition(".")[0].strip().casefold() in outermost for name in names)
    if features and names and not known:
        raise RecordError(
            f"The model knows none of the columns {shown(names)}. It has {shown(features)}. "
            "Name the columns as they were when it learned; a matrix's are named 0, 1, 2."
        )


def _check_width(learner: Learner, X: Any) -> None:
    """Columns without names are known by position, so one more or less may have moved the rest."""
    if not (len(X) and frames.is_matrix(X)):
        return
    schema, width = learner.schema, X.shape[1]
    roles = [name for role, name in schema.settings.roles.items() if role != "label"]
    outermost = (name.partition(".")[0] for name in (*schema.fields, *roles))
    expected = max((int(name) + 1 for name in outermost if name.isdecimal()), default=0)
    if learner.records and not expected:
        _check_columns(frames.column_names(X), schema)
    elif width < expected or (learner.records and width > expected):
        raise RecordError(
            f"The matrix has {width:,} columns, but the model has {expected:,}, counted from 0. "
            "Give the same columns in the same order each time, with NaN for a missing value."
        )


def _accepted(encoder: Encoder, misfits: Misfits) -> Iterator[TypedRows]:
    """Its batches, up to the first refusal, which is raised. So is a field that mostly misfits."""
    found: list[tuple[int, RecordError]] = []
    for batch in encoder.batches():
        for row, error in batch.rejected:
            raise advised(error, batch.schema, f"Row {row}: ")
        found += batch.misfits
        yield batch
    if wrong := wrong_kind(found, encoder.done):
        raise advised(wrong[1], encoder.schema, f"Row {wrong[0]}, like most others: ")
    for row, error in found:
        misfits.add(f"row {row}", error, encoder.schema)
