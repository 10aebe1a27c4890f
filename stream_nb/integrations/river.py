"""The model as a river classifier."""

from collections.abc import Mapping
from typing import Any

from river import base

from stream_nb.classifier.naive_bayes import NaiveBayes

_BAG = "tokens"


class NaiveBayesClassifier(base.Classifier):
    """Naive Bayes over mixed fields, for river's pipelines and evaluators.

    `fields` and `settings` are those of `stream_nb.NaiveBayes`, which `model` holds. With `bag` set
    to `text`, `bernoulli` or `complement`, a whole record is one text's token counts, such as
    river's `BagOfWords` gives.

    >>> from river import datasets, evaluate, metrics
    >>> model = NaiveBayesClassifier()
    >>> score = evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    >>> score.get() > 0.85
    True
    """

    def __init__(
        self, fields: Mapping[str, Any] | None = None, bag: str | None = None, **settings: Any
    ) -> None:
        self.fields, self.bag, self.settings = fields, bag, settings
        self.model = NaiveBayes({_BAG: bag} if bag else fields, **settings)

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn a record with label `y` and weight `w`.

        >>> classifier = NaiveBayesClassifier()
        >>> classifier.learn_one({"amount": 12.5}, "ok")
        >>> classifier.model.records
        1
        """
        self.model.learn_one(self._record(x), y, w)

    def predict_proba_one(self, x: dict[Any, Any], **_: Any) -> dict[Any, float]:
        """The posterior of each class. It is empty before the first label.

        >>> classifier = NaiveBayesClassifier(bag="text")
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

    def _record(self, x: dict[Any, Any]) -> dict[Any, Any]:
        if not self.bag:
            return x
        # river writes an n-gram as a tuple of tokens.
        return {_BAG: {" ".join(t) if isinstance(t, tuple) else t: n for t, n in x.items()}}
