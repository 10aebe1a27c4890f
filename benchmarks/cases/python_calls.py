"""Cases that time the Python calls, on records that are already in memory."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from river import feature_extraction, naive_bayes
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline

from benchmarks import data
from benchmarks.case import Row, Sizes, best_rate, check_agreement, speed
from stream_nb import NaiveBayes

_MANY_TARGET = 4


def one(sizes: Sizes) -> Iterator[Row]:
    numbers = data.frame(data.numbers, sizes.small)
    categories = numbers.with_columns(
        pl.format("level{}", pl.col(n).round()).alias(n) for n in data.NUMBERS
    )
    words = feature_extraction.BagOfWords(on=data.TEXT) | naive_bayes.MultinomialNB()
    yield from _race_one("numbers", numbers, naive_bayes.GaussianNB(), 20)
    yield from _race_one("categories", categories, naive_bayes.CategoricalNB(), 3)
    yield from _race_one("texts", data.frame(data.texts, sizes.small), words, 3)


def many(sizes: Sizes) -> Iterator[Row]:
    """Each side goes on with a model that it has begun, so inferring the kinds is left out."""
    for records in (sizes.small, sizes.large // 5):
        frame = data.frame(data.numbers, records)
        classes, y = np.unique(frame[data.LABEL].to_numpy(), return_inverse=True)
        features = frame.drop(data.LABEL)
        for form, X in (("numpy", features.to_numpy(order="c")), ("pandas", features.to_pandas())):
            peer = GaussianNB()
            learn = partial(peer.partial_fit, X, y, classes=np.arange(len(classes)))
            yield from _race_many(f"{records:,} rows of numbers, {form}", X, y, peer, X, learn)


def many_texts(sizes: Sizes) -> Iterator[Row]:
    for records in (sizes.small, sizes.large // 25):
        frame = data.frame(data.texts, records)
        texts, y = frame[data.TEXT].to_list(), frame[data.LABEL].to_numpy()
        peer = make_pipeline(CountVectorizer(), MultinomialNB())
        X = frame.select(data.TEXT)
        yield from _race_many(
            f"{records:,} raw texts", X, y, peer, texts, partial(peer.fit, texts, y)
        )


def _race_one(kind: str, frame: pl.DataFrame, peer: Any, predict_target: float) -> Iterator[Row]:
    xs, ys = frame.drop(data.LABEL).to_dicts(), frame[data.LABEL].to_list()
    queries, models = xs[:1000], (NaiveBayes(), peer)

    def learn(model: Any) -> None:
        for x, y in zip(xs, ys, strict=True):
            model.learn_one(x, y)

    def predict(model: Any) -> None:
        for x in queries:
            model.predict_proba_one(x)

    races = ("learn_one", learn, xs, 3), ("predict_proba_one", predict, queries, predict_target)
    for call, loop, records, target in races:
        ours, theirs = (best_rate(len(records), partial(loop, model), 5) for model in models)
        yield speed(f"{call}, {kind}", ours, "river", theirs, target)
    check_agreement(
        kind, *(_accuracy(list(map(m.predict_one, queries)), ys[:1000]) for m in models)
    )


def _race_many(
    what: str, X: Any, y: Any, peer: Any, their_input: Any, their_learning: Callable[[], object]
) -> Iterator[Row]:
    model = NaiveBayes()
    races = {
        "learn_many": (partial(model.learn_many, X, y), their_learning),
        "predict_proba_many": (
            partial(model.predict_proba_many, X),
            partial(peer.predict_proba, their_input),
        ),
    }
    for call, sides in races.items():
        ours, theirs = (best_rate(len(y), side) for side in sides)
        yield speed(f"{call}, {what}", ours, "scikit-learn", theirs, _MANY_TARGET)
    model = NaiveBayes()  # a text model that has seen each record three times is another model
    model.learn_many(X, y)
    check_agreement(
        what, _accuracy(model.predict_many(X), y), _accuracy(peer.predict(their_input), y)
    )


def _accuracy(predicted: Any, labels: Any) -> float:
    return float(np.mean(np.asarray(predicted) == np.asarray(labels)))


CASES = {"one": one, "many": many, "many-texts": many_texts}
