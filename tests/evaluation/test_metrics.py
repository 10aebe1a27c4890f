import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as reference

from stream_nb.evaluation.metrics import Metrics
from stream_nb.evaluation.roc import THRESHOLDS
from stream_nb.snapshots import format as snapshot
from tests.evaluation.streams import erring, names_of, pieces, predictions_of, report_of, scored

STREAMS = {
    "two classes": (5000, [1, 1]),
    "few records": (60, [1, 2]),
    "a rare class": (20_000, [300, 1]),
    "probabilities near 0 and 1": (5000, [3, 1], 60),
    "probabilities near a half": (5000, [3, 1], 0.05),
    "many classes": (3000, range(5, 17), 8),
}


def assert_agrees(figures, probabilities, truth):
    choices, classes = probabilities.argmax(axis=1), range(probabilities.shape[1])
    clipped = np.maximum(probabilities[np.arange(len(truth)), truth], 1e-15)
    scores = probabilities[:, 1] if len(classes) == 2 else probabilities
    exact = {
        "accuracy": reference.accuracy_score(truth, choices),
        "balanced_accuracy": reference.balanced_accuracy_score(truth, choices),
        "kappa": reference.cohen_kappa_score(truth, choices),
        "f1": reference.f1_score(truth, choices, average="macro"),
        "brier": reference.brier_score_loss(truth, scores),
        "log_loss": -np.log(clipped).mean(),
    }
    assert {name: figures[name] for name in exact} == pytest.approx(exact, abs=1e-12)
    by_class = reference.precision_recall_fscore_support(truth, choices, zero_division=0)
    for c, own in zip(classes, figures["classes"].values(), strict=True):
        ours = [own[name] for name in ("precision", "recall", "f1", "records")]
        assert ours == pytest.approx([figure[c] for figure in by_class])
        pair = truth == c, probabilities[:, c]
        assert own["roc_auc"] == pytest.approx(reference.roc_auc_score(*pair), abs=0.002)
        expected = reference.average_precision_score(*pair)
        assert own["average_precision"] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("stream", STREAMS.values(), ids=STREAMS)
def test_the_figures_are_scikit_learns(stream):
    predictions = scored(*stream)
    report, probabilities, truth = (
        report_of(predictions),
        predictions.probabilities,
        predictions.truth,
    )
    assert_agrees(report, probabilities, truth)
    assert_agrees(report["window"], probabilities[-1000:], truth[-1000:])
    matrix = reference.confusion_matrix(truth, predictions.choices)
    assert report["confusion"]["matrix"] == matrix.tolist()


def test_precision_and_recall_are_exact_at_each_threshold():
    predictions = scored(20_000, [20, 1], 4)
    predictions.probabilities[:3] = [[0.1, 0.9], [0.5, 0.5], [0.1, np.nextafter(0.9, 0)]]
    report = report_of(predictions, positive=1)
    assert report["recall"] == report["classes"]["c1"]["recall"]
    assert len(report["thresholds"]) > 10
    for row in report["thresholds"]:
        flagged = predictions.probabilities[:, 1] >= row["threshold"]
        expected = reference.precision_recall_fscore_support(predictions.truth, flagged, labels=[1])
        assert row["flagged"] == flagged.sum()
        assert [row["precision"], row["recall"], row["f1"]] == pytest.approx(np.ravel(expected)[:3])


def test_calibration_error_is_the_weighted_gap_in_each_tenth():
    probabilities = np.array([[0.95, 0.05]] * 6 + [[0.35, 0.65]] * 4)
    report = report_of(predictions_of(probabilities, [0, 0, 0, 1, 1, 1, 1, 1, 1, 0]))
    assert report["calibration_error"] == pytest.approx(0.6 * (0.95 - 0.5) + 0.4 * (0.75 - 0.65))
    assert report["reliability"] == [
        pytest.approx({"records": 4, "confidence": 0.65, "accuracy": 0.75}),
        pytest.approx({"records": 6, "confidence": 0.95, "accuracy": 0.5}),
    ]


def test_abstentions_count_as_wrong_and_show_as_coverage():
    report = report_of(predictions_of(np.full((4, 2), 0.5), [0, 0, 1, 1], choices=[0, -1, -1, 0]))
    assert (report["accuracy"], report["coverage"], report["answered_accuracy"]) == (0.25, 0.5, 0.5)
    assert report["confusion"]["unanswered"] == [1, 1]


def test_the_baselines_guess_before_they_see_the_label():
    report = report_of(predictions_of(np.full((8, 2), 0.5), [0, 0, 1, 1, 1, 1, 1, 0]))
    assert (report["majority_accuracy"], report["previous_accuracy"]) == (3 / 8, 5 / 8)
    shares = [1e-15, 1, 1e-15, 1 / 3, 2 / 4, 3 / 5, 4 / 6, 2 / 7]
    assert report["prior_log_loss"] == pytest.approx(-np.log(shares).mean())


def test_unlabelled_records_do_not_count():
    predictions = scored(100, [1, 1])
    some = predictions._replace(labelled=np.arange(100) < 40)
    assert report_of(some) == report_of(next(pieces(predictions, [40])))


def test_no_records_give_no_figures():
    report = json.loads(json.dumps(Metrics().report([]), allow_nan=False))
    assert (report["records"], report["accuracy"], report["window"]["kappa"]) == (0, None, None)


def test_the_curves_follow_the_stream():
    wrong = np.random.default_rng(0).random(12_345) < np.linspace(0.5, 0, 12_345)
    curves = report_of(erring(wrong))["curves"]
    at = curves["records"]
    assert 128 <= len(at) <= 256
    assert at[-1] == len(wrong)
    assert curves["running"]["accuracy"] == pytest.approx([1 - wrong[:n].mean() for n in at])
    recent = [1 - wrong[max(n - curves["span"], 0) : n].mean() for n in at[:-1]]
    assert curves["recent"]["accuracy"][:-1] == pytest.approx(recent)


def stored(metrics):
    file = io.BytesIO()
    snapshot.write(file, {"model": metrics.state()})
    return file


@settings(max_examples=15)
@given(st.lists(st.integers(0, 6000), max_size=8))
def test_batching_and_restarts_change_nothing(cuts):
    predictions = scored(6000, [1, 2, 3], 3)
    predictions.truth[4000:] = predictions.truth[:2000]
    metrics = Metrics(window=300)
    for piece in pieces(predictions, cuts):
        metrics.update(piece)
        file, metrics = stored(metrics), Metrics()
        metrics.restore(snapshot.read(file)["model"])
    whole = report_of(predictions, window=300)
    assert whole["drift"]["marks"]
    assert metrics.report(names_of(predictions)) == whole


def test_very_many_classes_are_pooled_in_the_matrix_and_exact_elsewhere():
    predictions = scored(1500, [1] * 300)
    report = report_of(predictions)
    assert report["confusion"]["labels"][256:] == [None]
    assert np.sum(report["confusion"]["matrix"]) == 1500
    assert report["kappa"] == pytest.approx(
        reference.cohen_kappa_score(predictions.truth, predictions.choices)
    )


def test_a_positive_class_beyond_the_detailed_ones_gets_every_figure():
    predictions = scored(1500, [1] * 299 + [40])
    metrics = Metrics(window=400, positive=lambda: 299)
    for piece in pieces(predictions, [700]):
        metrics.update(piece)
    report = metrics.report(names_of(predictions), 299)
    actual, p = predictions.truth == 299, predictions.probabilities[:, 299]
    for figures, last in ((report, 1500), (report["window"], 400)):
        auc = reference.roc_auc_score(actual[-last:], p[-last:])
        assert figures["roc_auc"] == pytest.approx(auc, abs=0.005)
    found = [(p[actual] >= threshold).mean() for threshold in THRESHOLDS]
    assert [row["recall"] for row in report["thresholds"]] == pytest.approx(found)
    assert report["classes"]["c256"]["roc_auc"] is None
