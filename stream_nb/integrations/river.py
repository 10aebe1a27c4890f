"""The model as a river classifier."""

import math
from collections import Counter
from collections.abc import Mapping, Set
from numbers import Real
from typing import Any, Literal

import numpy as np
from river import base

from stream_nb.classifier.naive_bayes import TUNABLE, NaiveBayes
from stream_nb.errors import SettingsError
from stream_nb.integrations import token_counts
from stream_nb.records import frames
from stream_nb.records.values import as_float
from stream_nb.settings import TEXT_KINDS, Settings

_EVIDENCE = 100  # records, which settle whether they are token counts
_STEADY = 10  # records. A key that is in all of them is a field, and no token


class NaiveBayesClassifier(base.MiniBatchClassifier):
    """Naive Bayes over mixed fields, for river's pipelines and evaluators.

    `fields` and `settings` are those of `stream_nb.NaiveBayes`, which `model` holds. With `bag` set
    to `text`, `bernoulli` or `complement`, a whole record is one text's token counts, such as
    river's `BagOfWords` gives. With `bag=False` it never is. By default the first records tell.

    >>> from river import datasets, evaluate, metrics
    >>> model = NaiveBayesClassifier()
    >>> score = evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    >>> score.get() > 0.85
    True
    """

    def __init__(
        self,
        fields: Mapping[str, Any] | None = None,
        bag: str | Literal[False] | None = None,
        **settings: Any,
    ) -> None:
        if bag and bag not in TEXT_KINDS:
            raise SettingsError(f"bag is {bag!r}. Give False, or one of {', '.join(TEXT_KINDS)}.")
        self.fields, self.bag, self.settings = fields, bag, settings
        self._undecided = bag is None
        self._first: list[tuple[dict[Any, Any], Any, float]] = []  # to learn again, while undecided
        self._start(bag or None)
        vars(self).update({name: settings.get(name, getattr(Settings(), name)) for name in TUNABLE})

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(TUNABLE)

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn a record with label `y` and weight `w`.

        >>> classifier = NaiveBayesClassifier()
        >>> classifier.learn_one({"amount": 12.5}, "ok")
        >>> classifier.model.records
        1
        """
        if self._undecided:
            self._consider([x])
        self.model.learn_one(self._record(x), y, w)
        if self._undecided:
            self._first.append((dict(x), y, w))
            if len(self._first) == _EVIDENCE:
                self._decide()

    def predict_proba_one(self, x: dict[Any, Any], **_: Any) -> dict[Any, float]:
        """The posterior of each class. It is empty before the first label.

        >>> classifier = NaiveBayesClassifier()
        >>> classifier.learn_one({"win": 2}, "spam")
        >>> classifier.learn_one({"noon": 2}, "ham")
        >>> round(classifier.predict_proba_one({"win": 1})["spam"], 2)
        0.75
        """
        return self.model.predict_proba_one(self._record(x))

    def predict_one(self, x: dict[Any, Any], **_: Any) -> Any:
        """The class of least expected loss. None before the first label, or when abstaining.

        >>> classifier = NaiveBayesClassifier()
        >>> classifier.learn_one({"country": "DE"}, "ok")
        >>> classifier.learn_one({"country": "XX"}, "fraud")
        >>> classifier.predict_one({"country": "XX"})
        'fraud'
        """
        return self.model.predict_one(self._record(x))

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows of a table in order.

        >>> import pandas as pd
        >>> classifier = NaiveBayesClassifier()
        >>> classifier.learn_many(pd.DataFrame({"amount": [12.5, 950.0]}), ["ok", "fraud"])
        >>> classifier.model.records
        2
        """
        X = frames.checked(X)
        if self._undecided and len(X):
            if isinstance(X, list):
                self._consider(X[:_EVIDENCE])
            elif not self.fields and token_counts.are_counts(X):
                self._read_as_counts(True)
            self._decide()
        self.model.learn_many(self._table(X), y, w)

    def predict_proba_many(self, X: Any) -> Any:
        """A table of the kind given, with a column for each label.

        >>> classifier = NaiveBayesClassifier(alpha=0)
        >>> classifier.learn_many([{"country": "DE"}, {"country": "XX"}], ["ok", "fraud"])
        >>> classifier.predict_proba_many([{"country": "XX"}])
        [{'fraud': 1.0, 'ok': 0.0}]
        """
        probabilities, _, labels = self.model._score_many(self._table(X := frames.checked(X)))
        return frames.probabilities_like(X, probabilities, labels)

    def predict_many(self, X: Any) -> Any:
        """A series or list of predictions, to match the kind of table given.

        >>> classifier = NaiveBayesClassifier()
        >>> classifier.learn_many([{"country": "DE"}, {"country": "XX"}], ["ok", "fraud"])
        >>> classifier.predict_many([{"country": "XX"}])
        ['fraud']
        """
        _, choices, labels = self.model._score_many(self._table(X := frames.checked(X)))
        return frames.predictions_like(X, choices, labels)

    def mutate(self, new_attrs: dict[str, Any]) -> None:
        """Change smoothing or decision settings, and keep what has been learned.

        >>> classifier = NaiveBayesClassifier()
        >>> classifier.mutate({"alpha": 0.5})
        >>> classifier.model.inspect()["settings"]["alpha"]
        0.5
        """
        if fixed := new_attrs.keys() - TUNABLE:
            raise SettingsError(f"Only {', '.join(TUNABLE)} can be mutated, not {sorted(fixed)}.")
        self.model.configure(**new_attrs)
        self.settings = self.settings | new_attrs
        super().mutate(new_attrs)

    def _start(self, kind: str | None, beside: Set[Any] = frozenset()) -> None:
        """`kind` is that of the text, if there is one. The keys `beside` it are not its tokens."""
        self._kind, self._beside = kind, beside
        fields = {token_counts.BAG: kind, **(self.fields or {})} if kind else self.fields
        self.model = NaiveBayes(fields, **self.settings)

    def _consider(self, new: list[dict[Any, Any]]) -> None:
        """Token counts are all above 0, and most of their keys change from record to record."""
        records = [*(x for x, _, _ in self._first), *new]
        seen = Counter(name for x in records for name in x)
        beside = {name for x in records for name, value in x.items() if not _is_count(value)}
        beside.update(self.fields or ())
        mixed = bool(beside)  # then optional measurements are likelier, and it takes more to tell
        beside.update(name for name, n in seen.items() if n == len(records) >= _STEADY)
        amounts = [amount for x in records for name, amount in x.items() if name not in beside]
        cells = len(records) * len(seen.keys() - beside)
        filled = (
            token_counts.FILLED
            if mixed or any(n % 1 for n in amounts)
            else token_counts.FILLED_IF_SPARSE
        )
        self._read_as_counts(0 < len(amounts) <= filled * cells, beside)

    def _read_as_counts(self, wanted: bool, beside: Set[Any] = frozenset()) -> None:
        if wanted != bool(self._kind) or (wanted and beside != self._beside):
            self._start("text" if wanted else None, beside)
            for x, y, w in self._first:
                self.model.learn_one(self._record(x), y, w)

    def _decide(self) -> None:
        self._undecided, self._first = False, []

    def _record(self, x: Mapping[Any, Any]) -> Mapping[Any, Any]:
        if not self._kind:
            return x
        fields = {} if self.bag else {k: v for k, v in x.items() if not self._is_token(k, v)}
        return fields | {
            token_counts.BAG: {token_counts.token(k): v for k, v in x.items() if k not in fields}
        }

    def _is_token(self, name: Any, value: Any) -> bool:
        return name not in self._beside and _is_count(value, or_zero=True)

    def _table(self, X: Any) -> Any:
        if not self._kind:
            return X
        if not (self._beside or isinstance(X, list)):
            return token_counts.bags(X)
        return list(map(self._record, frames.to_table(X).records(len(X))))


def _is_count(value: Any, *, or_zero: bool = False) -> bool:
    if not isinstance(value, Real) or isinstance(value, bool | np.timedelta64):
        return False
    return bool(0 < as_float(value) < math.inf or (or_zero and value == 0))
