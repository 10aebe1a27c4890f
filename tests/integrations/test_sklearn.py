import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import datasets, naive_bayes
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from stream_nb import NaiveBayes
from stream_nb.integrations.sklearn import NaiveBayesClassifier
from stream_nb.settings import Settings

RNG = np.random.default_rng(0)
LABELS = RNG.choice(["b", "A", "a"], 300)
COUNTS = RNG.poisson(RNG.random((3, 12))[np.unique(LABELS, return_inverse=True)[1]])
PEERS = {
    "numeric": naive_bayes.GaussianNB(var_smoothing=0),
    "categorical": naive_bayes.CategoricalNB(alpha=0.5),
    "text": naive_bayes.MultinomialNB(alpha=0.5),
    "bernoulli": naive_bayes.BernoulliNB(alpha=0.5),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [None, "text"])
def test_passes_scikit_learns_checks(kind):
    results = check_estimator(NaiveBayesClassifier(kind))
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize("weights", [None, RNG.random(300) * 3], ids=["plain", "weighted"])
@pytest.mark.parametrize("kind", PEERS)
def test_agrees_with_scikit_learns_fit(kind, weights):
    X = COUNTS + RNG.normal(size=COUNTS.shape) if kind == "numeric" else COUNTS
    if kind == "categorical":  # scikit-learn counts the codes that it never saw, too
        X = np.minimum(X, 1)
    ours = NaiveBayesClassifier(kind, alpha=0.5).fit(X, LABELS, weights)
    theirs = PEERS[kind].fit(X, LABELS, weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), rtol=1e-9)


def test_complement_is_scikit_learns_with_a_prior():
    ours = NaiveBayesClassifier("complement", alpha=0.5).fit(COUNTS, LABELS)
    theirs = naive_bayes.ComplementNB(alpha=0.5).fit(COUNTS, LABELS)
    joint = theirs.predict_proba(COUNTS) * theirs.class_count_
    expected = joint / joint.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(ours.predict_proba(COUNTS), expected, rtol=1e-9)


@pytest.mark.parametrize("kind", ["numeric", "binned", "categorical", "text"])
def test_sparse_parts_equal_one_dense_fit(kind):
    parts = NaiveBayesClassifier(kind)
    for rows in np.array_split(np.arange(300), 7):
        parts.partial_fit(sparse.csr_array(COUNTS[rows]), LABELS[rows], classes=["a", "b", "A"])
    whole = NaiveBayesClassifier(kind).fit(COUNTS, LABELS)
    np.testing.assert_array_equal(parts.predict_proba(COUNTS), whole.predict_proba(COUNTS))


def test_a_label_outside_the_classes_is_refused():
    with pytest.raises(ValueError, match="not among the classes"):
        NaiveBayesClassifier().partial_fit(COUNTS, LABELS, classes=["a", "b"])


def test_gets_144_irises_right():
    X, y = datasets.load_iris(return_X_y=True)
    assert (NaiveBayesClassifier().fit(X, y).predict(X) == y).sum() == 144


def test_a_new_alpha_takes_effect_at_the_next_partial_fit():
    ours, theirs = NaiveBayesClassifier("text"), naive_bayes.MultinomialNB()
    for model in (ours, theirs):
        model.partial_fit(COUNTS[:100], LABELS[:100], classes=np.unique(LABELS))
        model.set_params(alpha=7.0).partial_fit(COUNTS[100:], LABELS[100:])
    assert ours.predict_log_proba(COUNTS) == pytest.approx(theirs.predict_log_proba(COUNTS))


def churn():
    random = np.random.default_rng(1)
    left = random.random(400) < 0.3
    frame = pd.DataFrame(
        {
            "customer": [f"c{i}" for i in range(400)],
            "plan": np.where(random.random(400) < 0.2 + 0.6 * left, "monthly", "yearly"),
            "spend": np.where(random.random(400) < 0.1, np.nan, random.normal(50 + 15 * left, 10)),
            "note": [f"it was {'bad' if bad else 'fine'} on day {i}" for i, bad in enumerate(left)],
        },
        index=random.permutation(400),
    )
    frame.loc[::9, ["plan", "note"]] = None
    return frame, pd.Series(np.where(left, "yes", "no"), frame.index, name="churn")


def test_a_search_over_a_real_frame_hands_back_a_model_to_serve(tmp_path):
    X, y = churn()
    grid = {"alpha": [0.1, 1], "fields": [None, {"note": "ignored"}]}
    search = GridSearchCV(NaiveBayesClassifier(), grid, scoring="roc_auc", error_score="raise")
    assert search.fit(X, y).best_score_ > 0.95
    assert search.best_params_["fields"] is None
    search.best_estimator_.model_.save(tmp_path)
    model = NaiveBayes.load(tmp_path)
    assert (list(model.fields), model.classes) == (list(X), ["no", "yes"])
    assert model.inspect()["settings"]["label"] == "churn"
    np.testing.assert_array_equal(model.predict_proba_many(X), search.predict_proba(X))


@pytest.mark.parametrize("table", [pl.from_pandas, np.asarray, lambda X: X.to_dict("records")])
def test_other_tables_score_as_pandas_does(table):
    X, y = churn()
    scores = [cross_val_score(NaiveBayesClassifier(), t, y, cv=2) for t in (X, table(X))]
    np.testing.assert_array_equal(*scores)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_a_matrix_and_a_frame_stand_for_each_other_by_position():
    X, y = datasets.load_iris(return_X_y=True, as_frame=True)
    named = NaiveBayesClassifier().fit(X, y)
    assert named.score(X.to_numpy(), y) == named.score(X, y) > 0.9
    assert NaiveBayesClassifier().fit(X.to_numpy(), y).score(X, y) == 0.96
    numbered = X.set_axis([7, 5, 3, 1], axis=1)
    assert NaiveBayesClassifier().fit(numbered, y).score(numbered, y) == 0.96


def test_takes_every_setting():
    assert set(NaiveBayesClassifier().get_params()) == {"kind", *Settings.__struct_fields__}


def test_costs_and_renamed_labels_reach_the_predictions():
    X, y = churn()
    costly = NaiveBayesClassifier(costs={"yes": {"no": 1e30}}).fit(X, y)
    assert set(costly.predict(X)) == {"yes"}
    renamed = NaiveBayesClassifier(label_map={"yes": "abandoned"}).fit(X, y)
    assert renamed.classes_.tolist() == ["abandoned", "no"]
    assert renamed.score(X, y.replace("yes", "abandoned")) > 0.9


def test_labels_that_the_model_cannot_tell_apart_are_refused():
    with pytest.raises(ValueError, match="spellings of one class"):
        NaiveBayesClassifier().fit([[1.0], [2.0]], ["a", "a "])


@pytest.mark.parametrize("layout", [sparse.csr_array, np.asarray, pd.DataFrame])
def test_token_counts_are_text_by_default(layout):
    X = np.random.default_rng(2).poisson(0.05, (300, 40))
    ours = NaiveBayesClassifier().fit(layout(X), LABELS).predict_proba(layout(X))
    np.testing.assert_allclose(ours, naive_bayes.MultinomialNB().fit(X, LABELS).predict_proba(X))
    with pytest.raises(ValueError, match="kind='numeric'"):
        NaiveBayesClassifier().fit(layout(-X), LABELS)


@pytest.mark.parametrize("kind", ["numeric", "text"])
def test_log_probabilities_do_not_underflow(kind):
    X = COUNTS + np.random.default_rng(3).random(COUNTS.shape)
    ours, far = NaiveBayesClassifier(kind, alpha=0.5).fit(X, LABELS), X * 2000
    expected = PEERS[kind].fit(X, LABELS).predict_log_proba(far)
    assert expected.min() < -1000
    np.testing.assert_allclose(ours.predict_log_proba(far), expected, rtol=1e-7, atol=1e-7)


def test_adaptive_log_probabilities_are_those_of_its_probabilities():
    X, y = churn()
    fitted = NaiveBayesClassifier(adaptive=True).fit(X, y)
    np.testing.assert_allclose(np.exp(fitted.predict_log_proba(X)), fitted.predict_proba(X))
