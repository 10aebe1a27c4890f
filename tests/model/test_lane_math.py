"""Bayes' rule in lanes, against numpy's."""

import numpy as np
import pytest

from stream_nb.model.posterior import decide
from stream_nb.model.rows import STEP


@pytest.mark.parametrize("classes", [2, 8, 9, 21])
def test_posteriors_keep_their_digits_down_to_the_least_float(classes):
    size, rng = 4000, np.random.default_rng(classes)
    steps, choices = np.zeros(size, STEP), np.zeros(size, np.int32)
    steps["slot"], steps["classes"] = np.arange(size), classes
    likelihoods = -np.exp(rng.uniform(-20, 7, (size, classes)))
    likelihoods[::7, 0] = -np.inf
    likelihoods -= likelihoods.max(axis=1, keepdims=True)
    expected, posteriors = np.exp(likelihoods), np.ones((size, classes))
    expected /= expected.sum(axis=1, keepdims=True)
    decide(steps, posteriors, likelihoods, choices, np.zeros((0, 0)), 0.0)
    np.testing.assert_allclose(posteriors, expected, rtol=2e-15, atol=1e-323)
    assert (choices == likelihoods.argmax(axis=1)).all()
