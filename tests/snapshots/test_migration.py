"""Models that the release learned from text that is read otherwise today."""

from pathlib import Path

import pytest

from stream_nb import NaiveBayes

FOLDER = Path(__file__).with_name("models")
FIELDS = {
    "body": "text",
    "title": "complement",
    "flags": "bernoulli",
    "phrases": "text",
    "town": "categorical",
    "size": "numeric",
    "price": "binned",
}
ROWS = [  # what `format-1-text` has learned once, and `format-1-text-adaptive` twenty times
    ("อาหารแย่มาก ❤\ufe0fyou", "맛이 없다", "แย่", ["좋다"], "Os\u00adlo", 1.0, 5, ["없다"], "bad"),
    ("อาหารดีมาก 很好", "맛이 좋다", "ดี", ["a b"], "Rome", 7.0, 90, ["좋다"], "go\u200bod"),
    (
        "แย่ ❤ you",
        "없다 없다",
        "ok",
        ["좋다"],
        "\x1b[1moslo",
        2.0,
        6,
        ["없다"],
        "\x1b[31mbad\x1b[0m",
    ),
    ("ดี café", "좋다", "ดี", ["a\u200b b"], "\u200b", 9.0, 70, ["좋다"], "good"),
]
XS = [dict(zip([*FIELDS, "inferred"], row[:-1], strict=True)) for row in ROWS]
YS = [row[-1] for row in ROWS]


def assert_same_answers(old, new):
    for x in [*XS, {"body": "ร้านนี้แย่"}, {"title": "맛없다"}, {"town": "oslo"}]:
        assert old.predict_proba_one(x) == pytest.approx(new.predict_proba_one(x), rel=1e-9)


def test_it_equals_a_model_that_learned_the_same_records_today(tmp_path):
    old, new = NaiveBayes.load(FOLDER / "format-1-text"), NaiveBayes(FIELDS)
    new.learn_many(XS, YS)
    assert old.inspect()["classes"] == {"bad": 2, "good": 2}
    assert_same_answers(old, new)
    for model in (old, new):
        model.learn_many(XS[:3], YS[:3])
    old.save(tmp_path)
    assert_same_answers(NaiveBayes.load(tmp_path), new)


def test_the_plain_model_answers_until_the_adaptive_scorer_knows_the_new_terms():
    old, new = NaiveBayes.load(FOLDER / "format-1-text-adaptive"), NaiveBayes(FIELDS)
    new.learn_many(XS * 20, YS * 20)
    assert_same_answers(old, new)
    old.learn_many(XS * 20, YS * 20)
    assert old.predict_many(XS) == ["bad", "good", "bad", "good"]
