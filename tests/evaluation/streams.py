"""Predictions made up for the metrics, with no model behind them."""

from itertools import pairwise

import numpy as np

from stream_nb.evaluation.metrics import Metrics
from stream_nb.learner.learner import Predictions

SECRET_URLS = [
    "http://me:s3cret@localhost",
    "http://me:x/s3cret@localhost",
    "http://localhost?k=s3cret",
    "http://localhost/s3cret",
    "me:s3cret@localhost",
    "s3cret",
]


def predictions_of(probabilities, truth, choices=None):
    truth, known = np.asarray(truth, np.int32), probabilities.any(axis=1)
    if choices is None:
        choices = np.where(known, probabilities.argmax(axis=1), -1)
    return Predictions(
        start=0,
        probabilities=probabilities,
        known=np.where(known, probabilities.shape[1], 0),
        choices=np.asarray(choices, np.int32),
        labelled=np.ones(len(truth), bool),
        truth=truth,
        evidence=None,
    )


def scored(size, frequencies, sharpness=1.0, seed=0):
    """Noisy scores. A high `sharpness` gives the extreme probabilities that naive Bayes does."""
    random = np.random.default_rng(seed)
    truth = random.choice(len(frequencies), size, p=np.divide(frequencies, sum(frequencies)))
    scores = random.normal(size=(size, len(frequencies))) + 1.5 * np.eye(len(frequencies))[truth]
    odds = np.exp(sharpness * (scores - scores.max(axis=1, keepdims=True)))
    return predictions_of(odds / odds.sum(axis=1, keepdims=True), truth)


def erring(wrong):
    """Two classes, predicted wrongly just where `wrong` is true."""
    return predictions_of(np.eye(2)[np.asarray(wrong, int)], np.zeros(len(wrong)))


def pieces(predictions, cuts):
    for start, stop in pairwise([0, *sorted(cuts), len(predictions.truth)]):
        yield Predictions(*(c[start:stop] if isinstance(c, np.ndarray) else c for c in predictions))


def names_of(predictions):
    return [f"c{c}" for c in range(predictions.probabilities.shape[1])]


def report_of(predictions, positive=None, **options):
    metrics = Metrics(**options)
    metrics.update(predictions)
    return metrics.report(names_of(predictions), positive)
