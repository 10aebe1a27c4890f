"""Metrics that follow corrected labels, against metrics that had them from the start."""

import numpy as np
import pytest

from stream_nb.evaluation.metrics import Metrics
from stream_nb.learner.learner import Predictions
from stream_nb.native.arrays import NONE

ROUGH = ("majority_accuracy", "prior_log_loss")


def predictions(probabilities, truth):
    size, classes = probabilities.shape
    choices, known = probabilities.argmax(axis=1).astype(np.int32), np.full(size, classes)
    return Predictions(0, probabilities, known, choices, np.ones(size, bool), truth.copy(), None)


def flat(report, path=()):
    if not isinstance(report, dict | list):
        return {path: report}
    items = report.items() if isinstance(report, dict) else enumerate(report)
    return {k: v for key, part in items for k, v in flat(part, (*path, key)).items()}


def exact_part(report):
    figures = {k: v for k, v in flat(report).items() if isinstance(v, int | float)}
    return {k: v for k, v in figures.items() if not {"drift", *ROUGH} & set(k)}


@pytest.mark.parametrize("step", [1, 7, 500])
def test_as_if_the_labels_had_been_right(step):
    rng = np.random.default_rng(0)
    p, previous = rng.dirichlet([3, 1, 1], 1300), rng.integers(3, size=1300)
    truth = (rng.random(1300) < 0.1).astype(np.int32)
    metrics, expected = Metrics(200, live=False), Metrics(200, live=False)
    for stop in (700, 1300):
        here = slice(metrics.records, stop)
        metrics.update(predictions(p[here], truth[here]), previous[here])
        at, new = rng.integers(stop, size=150), rng.integers(3, size=150).astype(np.int32)
        at[-2:], old = stop - 1, new.copy()
        for i, position in enumerate(at):
            old[i], truth[position] = truth[position], new[i]
        for part in (slice(i, i + step) for i in range(0, 150, step)):
            before = predictions(p[at[part]], old[part])
            metrics.relabel(at[part], before, previous[at[part]], new[part])
    expected.update(predictions(p, truth), previous)
    ours, theirs = (each.report("abc", 1) for each in (metrics, expected))
    assert exact_part(ours) == pytest.approx(exact_part(theirs), rel=1e-9)
    assert [ours[name] for name in ROUGH] == pytest.approx([theirs[n] for n in ROUGH], abs=0.01)
    assert metrics.previous == expected.previous


def test_a_dropped_class_is_pooled():
    p = np.array([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.3, 0.1, 0.6]])
    metrics = Metrics(live=False)
    metrics.update(predictions(p, np.array([0, 2, 1, 2], np.int32)))
    before = metrics.report("abc")
    metrics.renumber(np.array([0, NONE, 1]))
    after = metrics.report("ac")
    for ours, theirs in ((after, before), (after["window"], before["window"])):
        assert ours["classes"] == {name: theirs["classes"][name] for name in "ac"}
        assert (ours["accuracy"], ours["unanswered"]) == (0.5, 0)
    assert after["confusion"]["labels"] == ["a", "c", None]
    assert after["confusion"]["matrix"] == [[1, 0, 0], [0, 1, 1], [0, 1, 0]]
    assert metrics.previous == 1
