"""The model as a scikit-learn estimator."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import gen_batches
from sklearn.utils.multiclass import _check_partial_fit_first_call, check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_is_fitted,
    check_non_negative,
    validate_data,
)

from stream_nb.classifier.naive_bayes import NaiveBayes
from stream_nb.native.arrays import Array
from stream_nb.settings import TEXT_KINDS

_BAG = "tokens"
_DENSE_CELLS = 1 << 22  # of a sparse matrix at a time


class NaiveBayesClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Naive Bayes on a matrix, dense or sparse. `model_` holds the `stream_nb.NaiveBayes`.

    With `kind` set to `numeric`, `binned` or `categorical`, each column is such a field, and NaN is
    a missing value. With `text`, `bernoulli` or `complement`, a row is one text's token counts.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> NaiveBayesClassifier().fit(X, y).score(X, y)
    0.96
    """

    def __init__(
        self,
        kind: str = "numeric",
        *,
        alpha: float = 1.0,
        prior_alpha: float = 0.0,
        half_life: float | None = None,
        adaptive: bool = False,
    ) -> None:
        self.kind = kind
        self.alpha = alpha
        self.prior_alpha = prior_alpha
        self.half_life = half_life
        self.adaptive = adaptive

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn a new model from the rows, in order.

        >>> NaiveBayesClassifier().fit([[1.0], [2.0], [8.0]], [0, 0, 1]).model_.records
        3
        """
        X, y = self._validated(X, y, reset=True)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        return self._learn(X, y, sample_weight, afresh=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on learning from more rows. The first call must list all the `classes`.

        >>> classifier = NaiveBayesClassifier().partial_fit([[1.0], [2.0]], [0, 0], classes=[0, 1])
        >>> classifier.partial_fit([[8.0]], [1]).model_.records
        3
        """
        _check_partial_fit_first_call(self, classes)
        first = not hasattr(self, "model_")
        X, y = self._validated(X, y, reset=first)
        if len(unknown := np.setdiff1d(y, self.classes_)):
            raise ValueError(f"The labels {unknown} are not among the classes {self.classes_}.")
        return self._learn(X, y, sample_weight, afresh=first)

    def predict_proba(self, X: Any) -> Array:
        """Each row's posterior, with columns in the order of `classes_`.

        >>> classifier = NaiveBayesClassifier("text").fit([[2, 0], [0, 2]], ["spam", "ham"])
        >>> classifier.predict_proba([[1, 0]])
        array([[0.25, 0.75]])
        """
        check_is_fitted(self, "model_")
        X = self._validated(X, reset=False)
        probabilities = np.zeros((X.shape[0], len(self.classes_)))
        for rows, part in self._parts(X):
            found = self.model_.predict_proba_many(part)
            if isinstance(found, list):
                found = [list(row.values()) for row in found]
            probabilities[rows, self.model_.classes] = found
        return probabilities

    def predict_log_proba(self, X: Any) -> Array:
        """The natural logarithm of `predict_proba`.

        >>> classifier = NaiveBayesClassifier("text").fit([[2, 0], [0, 2]], ["spam", "ham"])
        >>> classifier.predict_log_proba([[1, 0]]).round(2)
        array([[-1.39, -0.29]])
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> Any:
        """Each row's likeliest class.

        >>> classifier = NaiveBayesClassifier("text").fit([[2, 0], [0, 2]], ["spam", "ham"])
        >>> classifier.predict([[1, 0], [0, 3]]).tolist()
        ['spam', 'ham']
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.kind not in TEXT_KINDS
        tags.input_tags.positive_only = self.kind in TEXT_KINDS
        # The checks' blobs of real numbers are neither counts nor categories.
        tags.classifier_tags.poor_score = self.kind in (*TEXT_KINDS, "categorical")
        return tags

    def _validated(self, X: Any, *y: Any, reset: bool) -> Any:
        finite = self.kind in TEXT_KINDS or "allow-nan"
        return validate_data(
            self, X, *y, reset=reset, accept_sparse="csr", ensure_all_finite=finite
        )

    def _learn(self, X: Any, y: Array, sample_weight: Any, *, afresh: bool) -> Self:
        weights = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        if afresh:
            settings = self.get_params()
            kind = settings.pop("kind")
            names = [_BAG] if kind in TEXT_KINDS else map(str, range(X.shape[1]))
            self.model_ = NaiveBayes(dict.fromkeys(names, kind), **settings)
        else:
            self.model_.configure(alpha=self.alpha, prior_alpha=self.prior_alpha)
        positions = np.searchsorted(self.classes_, y)  # as labels, "a" and "A" would be one class
        for rows, part in self._parts(X):
            self.model_.learn_many(part, positions[rows], weights[rows])
        return self

    def _parts(self, X: Any) -> Iterator[tuple[slice, Any]]:
        if self.kind in TEXT_KINDS:
            check_non_negative(X, "NaiveBayesClassifier")
            yield slice(None), _bags(sparse.csr_array(X, copy=True))
        elif sparse.issparse(X):
            for rows in gen_batches(X.shape[0], max(_DENSE_CELLS // X.shape[1], 1)):
                yield rows, X[rows].toarray()
        else:
            yield slice(None), X


def _bags(X: Any) -> list[dict[str, Any]]:
    X.sum_duplicates()
    tokens, counts = X.indices.astype(str).tolist(), X.data.astype(float).tolist()
    spans = pairwise(X.indptr.tolist())
    return [{_BAG: dict(zip(tokens[a:b], counts[a:b], strict=True))} for a, b in spans]
