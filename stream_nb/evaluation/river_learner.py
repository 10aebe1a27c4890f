"""river's naive Bayes, with its default settings, behind the interface of our learner."""

import math
from collections import Counter
from typing import Any

import numpy as np
from river import naive_bayes

from stream_nb.learner.learner import Learner
from stream_nb.model.model import BINNED, COUNTED, NUMBERS
from stream_nb.model.rows import Rows, Scores, without_taking_back
from stream_nb.model.terms import key_of, tokens_of
from stream_nb.native.arrays import NONE, Array
from stream_nb.records.schema import Schema


class RiverLearner(Learner):
    """Each of river's models takes one kind of field, so their likelihoods are multiplied here.

    It gets our parsed values and tokens. It has no bins, no weights and no forgetting, and it
    cannot take a label back.
    """

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self._seen: Counter[int] = Counter()
        self._models: list[Any] = [
            naive_bayes.GaussianNB(),
            naive_bayes.CategoricalNB(),
            naive_bayes.MultinomialNB(),
        ]
        self._used = [False] * len(self._models)  # without a vocabulary, river divides by zero
        for model in self._models:
            model.p_class = lambda _: 1.0  # the prior counts once, not in each of them

    def run(self, rows: Rows, scores: Scores, evidence: dict[str, Array] | None = None) -> None:
        without_taking_back(rows.steps)
        for row, (label, slot) in enumerate(rows.steps[["label", "slot"]].tolist()):
            inputs = self._inputs(rows, row)
            rows.steps["classes"][row] = len(self._seen)
            if slot != NONE:
                scores.choices[slot] = self._predict(inputs, scores.probabilities[slot])
            if label != NONE:
                self._seen[label] += 1
                for index, (model, x) in enumerate(zip(self._models, inputs, strict=True)):
                    model.learn_one(x, label)
                    self._used[index] |= bool(x)

    def _predict(self, inputs: list[dict[Any, Any]], probabilities: Array) -> int:
        if not self._seen:
            return NONE
        joint = {c: math.log(count) for c, count in self._seen.items()}
        for model, x, used in zip(self._models, inputs, self._used, strict=True):
            if x and used:
                for c, likelihood in model.joint_log_likelihood(x).items():
                    joint[c] += likelihood
        odds = np.exp(np.array(list(joint.values())) - max(joint.values()))
        probabilities[list(joint)] = odds / odds.sum()
        return max(joint, key=joint.__getitem__)

    def _inputs(self, rows: Rows, row: int) -> list[dict[Any, Any]]:
        groups, fields = self.schema.groups, self.schema.fields
        values = [*rows.numbers[row].tolist(), *rows.binned[row].tolist()]
        numbers = zip([*groups[NUMBERS], *groups[BINNED]], values, strict=True)
        categories, tokens = dict[str, str](), dict[tuple[str, str], float]()
        for name, (start, end) in zip(groups[COUNTED], rows.cells[row].tolist(), strict=True):
            cell = rows.data[start:end].tobytes()
            if fields[name].kind != "categorical":
                tokens |= {(name, token): n for token, n in tokens_of(cell).items()}
            elif cell:
                categories[name] = key_of(cell)
        return [{name: x for name, x in numbers if not math.isnan(x)}, categories, tokens]
