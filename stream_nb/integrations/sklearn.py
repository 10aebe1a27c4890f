"""The model as a scikit-learn estimator."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import gen_batches
from sklearn.utils.multiclass import _check_partial_fit_first_call, check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_consistent_length,
    check_is_fitted,
    check_non_negative,
    validate_data,
)

from stream_nb.classifier.naive_bayes import TUNABLE, NaiveBayes
from stream_nb.classifier.python_messages import python_cures
from stream_nb.errors import RecordError, SettingsError
from stream_nb.integrations import token_counts
from stream_nb.native.arrays import NONE, Array
from stream_nb.records import frames
from stream_nb.records.rules import LabelRules
from stream_nb.settings import TEXT_KINDS, Settings

_DENSE_CELLS = 1 << 22  # of a sparse matrix at a time


class NaiveBayesClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Naive Bayes on a frame or a matrix. `model_` holds the `stream_nb.NaiveBayes`.

    With `kind` set to `numeric`, `binned` or `categorical`, each column that `fields` does not
    declare is such a field. With `text`, `bernoulli` or `complement`, a row is one text's token
    counts. By default, numbers that are mostly zeros are `text`, any other matrix of numbers is
    `numeric`, and a frame's kinds are inferred. The other arguments are the model's settings.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> NaiveBayesClassifier().fit(X, y).score(X, y)
    0.96
    """

    def __init__(
        self,
        kind: str | None = None,
        *,
        fields: Mapping[Any, Any] | None = None,
        alpha: float = 1.0,
        prior_alpha: float = 0.0,
        half_life: float | str | None = None,
        adaptive: bool = False,
        priors: Mapping[Any, float] | str | None = None,
        costs: Mapping[Any, Mapping[Any, float]] | None = None,
        min_confidence: float = 0.0,
        case_sensitive: bool | None = None,
        memory: int | str | None = None,
        label_map: Mapping[Any, Any] | None = None,
        classes: Sequence[Any] | None = None,
        label: str | None = None,
        id: str | None = None,  # noqa: A002 - the setting's name
        time: str | None = None,
        weight: str | None = None,
        label_wait: float | str | None = None,
        default_label: str | None = None,
        max_waiting: int | None = None,
        labels_id: str | None = None,
        labels_value: str | None = None,
    ) -> None:
        self.kind = kind
        self.fields = fields
        self.alpha = alpha
        self.prior_alpha = prior_alpha
        self.half_life = half_life
        self.adaptive = adaptive
        self.priors = priors
        self.costs = costs
        self.min_confidence = min_confidence
        self.case_sensitive = case_sensitive
        self.memory = memory
        self.label_map = label_map
        self.classes = classes
        self.label = label
        self.id = id
        self.time = time
        self.weight = weight
        self.label_wait = label_wait
        self.default_label = default_label
        self.max_waiting = max_waiting
        self.labels_id = labels_id
        self.labels_value = labels_value

    @python_cures
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn a new model from the rows, in order.

        >>> NaiveBayesClassifier().fit([[1.0], [2.0], [8.0]], [0, 0, 1]).model_.records
        3
        """
        X, labels = self._validated_with_labels(X, y, reset=True)
        self._start(X, np.unique(labels), getattr(y, "name", None))
        return self._learn(X, labels, sample_weight)

    @python_cures
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on learning from more rows. The first call must list all the `classes`.

        >>> classifier = NaiveBayesClassifier().partial_fit([[1.0], [2.0]], [0, 0], classes=[0, 1])
        >>> classifier.partial_fit([[8.0]], [1]).model_.records
        3
        """
        first = not hasattr(self, "model_")
        if first or not self.label_map:
            _check_partial_fit_first_call(self, classes)
        X, labels = self._validated_with_labels(X, y, reset=first)
        if first:
            self._start(X, self.classes_, getattr(y, "name", None))
        else:
            settings = Settings.parse(self._settings())
            self.model_.configure(**{name: getattr(settings, name) for name in TUNABLE})
        if len(unknown := np.setdiff1d(labels, self._given_labels)):
            raise ValueError(f"The labels {unknown} are not among the classes {self.classes_}.")
        return self._learn(X, labels, sample_weight)

    def predict_proba(self, X: Any) -> Array:
        """Each row's posterior, with columns in the order of `classes_`.

        >>> classifier = NaiveBayesClassifier("text").fit([[2, 0], [0, 2]], ["spam", "ham"])
        >>> classifier.predict_proba([[1, 0]])
        array([[0.25, 0.75]])
        """
        return self._scores(X)[0]

    def predict_log_proba(self, X: Any) -> Array:
        """The natural logarithm of each posterior, even of one that is too small for a float.

        >>> classifier = NaiveBayesClassifier("text").fit([[2, 0], [0, 2]], ["spam", "ham"])
        >>> classifier.predict_log_proba([[1000, 0]]).round(1)
        array([[-1098.6,     0. ]])
        """
        X = self._validated_to_predict(X)
        logarithms = np.full((_rows(X), len(self.classes_)), -np.inf)
        for rows, part in self._parts(X):
            logarithms[rows, self._columns()] = self.model_._log_proba_many(part)
        return logarithms

    def predict(self, X: Any) -> Any:
        """Each row's class of least expected loss. Where `model_` abstains, it is the likeliest.

        >>> classifier = NaiveBayesClassifier("text").fit([[2, 0], [0, 2]], ["spam", "ham"])
        >>> classifier.predict([[1, 0], [0, 3]]).tolist()
        ['spam', 'ham']
        """
        probabilities, choices = self._scores(X)
        likeliest = probabilities.argmax(axis=1)  # a tie goes to the first of `classes_`
        return self.classes_[
            np.where(choices == NONE, likeliest, choices) if self.costs else likeliest
        ]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.string = self.kind not in TEXT_KINDS
        tags.input_tags.allow_nan = self.kind not in TEXT_KINDS
        tags.input_tags.positive_only = self.kind in TEXT_KINDS
        # The checks' blobs of real numbers are neither counts nor categories.
        tags.classifier_tags.poor_score = self.kind in (*TEXT_KINDS, "categorical")
        return tags

    def _settings(self) -> dict[str, Any]:
        return {k: v for k, v in self.get_params().items() if v is not None and k != "kind"}

    def _validated(self, X: Any, *, reset: bool) -> Any:
        """Frames and lists of records are left as they are, for the model to read."""
        if isinstance(X, list) and X and isinstance(X[0], Mapping):
            return X
        if hasattr(X, "columns"):
            X = frames.checked(validate_data(self, X, reset=reset, skip_check_array=True))
            by_position = not hasattr(self, "feature_names_in_") and not frames.is_matrix(X)
            return np.asarray(X) if by_position else X
        if isinstance(X, list) and np.asarray(X).dtype.kind == "U":
            X = np.array(X, object)  # else its numbers would become text too
        dtype = "numeric" if self.kind in TEXT_KINDS else None
        finite = self.kind in TEXT_KINDS or "allow-nan"
        X = validate_data(
            self, X, reset=reset, accept_sparse="csr", dtype=dtype, ensure_all_finite=finite
        )
        names = getattr(self, "feature_names_in_", None)
        return X if names is None else frames.named(X.toarray() if sparse.issparse(X) else X, names)

    def _validated_with_labels(self, X: Any, y: Any, *, reset: bool) -> tuple[Any, Array]:
        labels = validate_data(self, y=y, reset=reset)
        X = self._validated(X, reset=reset)
        check_consistent_length(X, labels)
        check_classification_targets(labels)
        return X, labels

    def _validated_to_predict(self, X: Any) -> Any:
        check_is_fitted(self, "model_")
        return self._validated(X, reset=False)

    def _start(self, X: Any, labels: Array, label_name: Any) -> None:
        settings, self.kind_ = self._settings(), self.kind or self._default_kind(X)
        columns = [] if isinstance(X, list) or self.kind_ in TEXT_KINDS else _column_names(X)
        if (
            isinstance(label_name, str)
            and label_name
            and label_name not in (*columns, token_counts.BAG)
        ):
            settings.setdefault("label", label_name)  # so that the commands can go on learning
        folded = {label.casefold() for label in labels.tolist() if isinstance(label, str)}
        settings.setdefault("case_sensitive", 0 < len(folded) < len(labels) and not self.label_map)
        parsed = Settings.parse(settings)
        if self.kind_:
            names = [token_counts.BAG] if self.kind_ in TEXT_KINDS else columns
            features = [name.strip() for name in names if name not in parsed.roles.values()]
            declared = {str(name): spec for name, spec in (self.fields or {}).items()}
            settings["fields"] = dict.fromkeys(features, self.kind_) | declared
        self._rules = LabelRules(parsed)
        self._name_classes(labels)
        self.model_ = NaiveBayes(**settings)

    def _default_kind(self, X: Any) -> str | None:
        if not self.fields and token_counts.are_counts(X):
            if token_counts.as_numbers(X).min() < 0:
                raise SettingsError(
                    "X is mostly zeros, as token counts are, but some values are negative. If they "
                    "are measurements, pass `kind='numeric'`. If they are hashed tokens, give the "
                    "vectoriser `alternate_sign=False`."
                )
            return "text"
        return "numeric" if getattr(X, "dtype", np.dtype(object)).kind in "fiub" else None

    def _name_classes(self, labels: Array) -> None:
        """`classes_`, and the position among them of each class as the model knows it."""
        read = [self._rules.read(label) for label in labels.tolist()]
        by_key = {self._rules.key(label): label for label in read}
        if None in read or (len(by_key) < len(read) and not self.label_map):
            raise RecordError(
                f"The model takes some of the labels {labels} as missing, or as spellings of one "
                "class. Rename them."
            )
        self._given_labels = labels
        self.classes_ = np.unique([*by_key.values()]) if self.label_map else labels
        self._positions = {self._rules.key(y): c for c, y in enumerate(self.classes_.tolist())}

    def _columns(self) -> list[int]:
        """Where the model's classes are in `classes_`, which may have some that it has not met."""
        return [self._positions[self._rules.key(label)] for label in self.model_.classes]

    def _learn(self, X: Any, y: Array, sample_weight: Any) -> Self:
        weights = _check_sample_weight(sample_weight, np.empty(len(y)), ensure_non_negative=True)
        for rows, part in self._parts(X):
            self.model_.learn_many(part, y[rows], weights[rows])
        return self

    def _scores(self, X: Any) -> tuple[Array, Array]:
        X, columns = self._validated_to_predict(X), self._columns()
        probabilities, choices = np.zeros((_rows(X), len(self.classes_))), np.empty(_rows(X), int)
        for rows, part in self._parts(X):
            probabilities[rows, columns], choices[rows], _ = self.model_._score_many(part)
        return probabilities, np.array([*columns, NONE])[choices]

    def _parts(self, X: Any) -> Iterator[tuple[slice, Any]]:
        if self.kind_ in TEXT_KINDS:
            if (matrix := token_counts.as_numbers(X)) is not None:
                check_non_negative(matrix, "NaiveBayesClassifier")
            yield slice(None), token_counts.bags(X)
        elif sparse.issparse(X):
            for rows in gen_batches(X.shape[0], max(_DENSE_CELLS // X.shape[1], 1)):
                yield rows, X[rows].toarray()
        else:
            yield slice(None), X


def _rows(X: Any) -> int:
    return len(X) if isinstance(X, list) else int(X.shape[0])


def _column_names(X: Any) -> list[str]:
    return list(map(str, range(X.shape[1]))) if sparse.issparse(X) else frames.column_names(X)
