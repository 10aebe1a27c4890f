import pandas as pd
import polars as pl
import pytest
from river import checks, datasets, evaluate, feature_extraction, metrics, preprocessing

from stream_nb import NaiveBayes
from stream_nb.integrations.river import NaiveBayesClassifier


def test_passes_rivers_checks():
    assert not NaiveBayesClassifier()._unit_test_skips()
    checks.check_estimator(NaiveBayesClassifier())


def test_a_clone_keeps_the_settings():
    clone = NaiveBayesClassifier({"x": "binned"}, half_life=50).clone({"alpha": 0.5})
    settings = clone.model.inspect()["settings"]
    assert (settings["half_life"], settings["alpha"]) == (50, 0.5)
    assert clone.model.fields == {"x": "binned"}


def test_ends_a_pipeline_under_progressive_validation():
    pipeline = preprocessing.StandardScaler() | NaiveBayesClassifier()
    score = evaluate.progressive_val_score(datasets.Phishing(), pipeline, metrics.Accuracy())
    assert score.get() > 0.85


def test_takes_a_bag_of_words():
    pipeline = feature_extraction.BagOfWords() | NaiveBayesClassifier(bag="text")
    model = NaiveBayes({"body": "text"})
    for text, label in (("win win cash", "spam"), ("see you at noon", "ham")):
        pipeline.learn_one(text, label)
        model.learn_one({"body": text}, label)
    expected = model.predict_proba_one({"body": "win at noon"})
    assert pipeline.predict_proba_one("win at noon") == pytest.approx(expected)


def test_takes_a_bag_of_ngrams():
    pipeline = feature_extraction.BagOfWords(ngram_range=(2, 2)) | NaiveBayesClassifier(bag="text")
    pipeline.learn_one("dog bites man", "usual")
    pipeline.learn_one("man bites dog", "news")
    assert pipeline.predict_one("man bites") == "news"


TEXTS = [f"w{i % 2} w{i % 2} x{i * 7 % 90} y{i * 11 % 70} z{i}" for i in range(150)]
LABELS = [("ham", "spam")[i % 2] for i in range(150)]


@pytest.mark.parametrize("vectoriser", [feature_extraction.BagOfWords, feature_extraction.TFIDF])
def test_token_counts_are_text_by_default(vectoriser):
    default, told = (vectoriser() | NaiveBayesClassifier(bag=bag) for bag in (None, "text"))
    for text, label in zip(TEXTS, LABELS, strict=True):
        default.learn_one(text, label)
        told.learn_one(text, label)
    assert default.predict_proba_one("w1 x7") == told.predict_proba_one("w1 x7")


@pytest.mark.parametrize(
    ("records", "bag"),
    [
        ([{"age": 20 + i, "visits": 1 + i % 3} for i in range(9)], None),
        ([{"a": 1}, {"b": 2}, {"c": 3}, {"d": "red"}], None),
        ([{"a": 1}, {"b": 2}, {"c": 3}], False),
    ],
)
def test_other_records_keep_their_fields(records, bag):
    classifier = NaiveBayesClassifier(bag=bag)
    for record in records:
        classifier.predict_one(record)
        classifier.learn_one(record, "ok")
    assert set(classifier.model.fields) == set().union(*records)
    assert classifier.model.records == len(records)


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
def test_many_texts_at_once_equal_one_at_a_time(series):
    one, many = (feature_extraction.BagOfWords() | NaiveBayesClassifier() for _ in range(2))
    for text, label in zip(TEXTS, LABELS, strict=True):
        one.learn_one(text, label)
    many.learn_many(series(TEXTS), series(LABELS))
    expected = [one.predict_proba_one(text)["spam"] for text in TEXTS[:3]]
    assert list(many.predict_proba_many(series(TEXTS[:3]))["spam"]) == pytest.approx(expected)
    assert list(many.predict_many(series(TEXTS[:3]))) == LABELS[:3]


def test_mutate_changes_a_setting_and_keeps_what_was_learned():
    classifier = NaiveBayesClassifier()
    classifier.learn_many([{"country": "DE"}, {"country": "XX"}], ["ok", "fraud"])
    classifier.mutate({"alpha": 0})
    assert classifier.predict_proba_one({"country": "XX"})["fraud"] == 1
    assert classifier.clone().alpha == 0
    with pytest.raises(ValueError, match="half_life"):
        classifier.mutate({"half_life": 5})


@pytest.mark.parametrize("other", [lambda i: 50.5 + i, lambda i: i % 3, lambda i: "ab"[i % 2]])
def test_token_counts_beside_other_features_are_text(other):
    classifier, prepared = NaiveBayesClassifier(), NaiveBayes({"tokens": "text"})
    for i in range(120):
        tokens, label = {f"w{i % 40}": 1, f"x{i % 7}": 2}, i % 4 == 0
        classifier.learn_one(tokens | {"other": other(i)}, label)
        prepared.learn_one({"tokens": tokens, "other": other(i)}, label)
    assert classifier.model.fields == prepared.fields
    expected = prepared.predict_proba_one({"tokens": {"w4": 1}, "other": other(1)})
    assert classifier.predict_proba_one({"w4": 1, "other": other(1)}) == pytest.approx(expected)
