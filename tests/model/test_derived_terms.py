"""Terms that the model derives from a value: n-grams, a calendar's parts, and absence."""

import json
from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from stream_nb import NaiveBayes, RecordError, SettingsError
from stream_nb.model.expansion import MAX_TEXT
from tests.cli import run
from tests.model.streams import ADAPTIVE, PLAIN


def counted(field, value):
    """The weight of each term that learning one value gives."""
    model = NaiveBayes({"x": field})
    model.learn_many([{"x": value}, {}], ["a", "b"], [1, 1e-9])
    terms = model._learner.model.counts
    weights = terms.counts(0)[0][:, 0].tolist()
    return dict(zip(map(bytes.decode, terms.terms(0, slice(None))), weights, strict=True))


@pytest.mark.parametrize(
    ("settings", "text", "terms"),
    [
        ({"chars": [2, 3]}, "Zoë", [" z", "zo", "oë", "ë ", " zo", "zoë", "oë "]),
        ({"chars": [4, 8]}, "a\t \nb", [" a b", "a b ", " a b "]),
        ({"chars": [4, 4]}, "a", []),
        ({"words": [1, 2]}, "Not,  good!", ["not", "good", "not good"]),
        (
            {"words": [2, 3]},
            "很好吃 £5",
            ["很好", "好吃", "吃 £", "£5", "很好吃", "好吃 £", "吃 £5"],
        ),
        ({"words": [1, 1], "chars": [3, 3]}, "ab", ["ab", " ab", "ab "]),
        ({"words": [1, 2], "chars": [1, 8]}, ["a", "b"], ["a", "b"]),
    ],
)
def test_ngrams(settings, text, terms):
    assert counted({"kind": "text", **settings}, text) == dict.fromkeys(terms, 1)


def test_ngrams_come_from_the_beginning_of_a_huge_text():
    found = counted({"kind": "text", "chars": [1, 8], "words": [1, 4]}, "a" + "é" * MAX_TEXT)
    assert found["é"] == (MAX_TEXT - 1) // 2


def test_a_batch_longer_than_the_buffer_equals_its_records():
    xs = [{"x": f"name {i * 7919} " * (i % 40), "k": f"k{i % 3}"} for i in range(400)]
    ys = [i % 2 for i in range(400)]
    fields = {"k": "categorical", "x": {"kind": "text", "chars": [2, 4]}}
    batch, single = NaiveBayes(fields), NaiveBayes(fields)
    batch.learn_many(xs, ys)
    for x, y in zip(xs, ys, strict=True):
        single.learn_one(x, y)
        single.predict_one(x)
    assert batch.predict_proba_many(xs) == list(map(single.predict_proba_one, xs))


@pytest.mark.parametrize("options", [PLAIN, ADAPTIVE])
def test_word_pairs_tell_not_good_from_not_bad(options):
    labels = {"so good": "yes", "not bad": "yes", "so bad": "no", "not good": "no"}
    model = NaiveBayes({"x": {"kind": "text", "words": [1, 2]}}, **options)
    model.learn_many([{"x": text} for text in labels] * 20, [*labels.values()] * 20)
    assert {text: model.predict_one({"x": text}) for text in labels} == labels
    assert next(iter(model.explain_one({"x": "not bad"})["tokens"]["x"])) == "not bad"


def test_a_thai_word_is_known_in_another_sentence():
    model = NaiveBayes({"x": "text"})
    model.learn_many([{"x": "อาหารแย่มาก"}, {"x": "อาหารดีมาก"}], ["bad", "good"])
    assert model.predict_proba_one({"x": "ร้านนี้แย่"})["bad"] > 0.8


def test_labels_lose_colour_codes_and_invisible_characters():
    model = NaiveBayes()
    labels = ["\x1b[31mER\u00adROR\x1b[0m", "error", "err\u200dor", "❤\ufe0f", "❤", "\u200b"]
    model.learn_many([{}] * 6, labels)
    assert model.inspect()["classes"] == {"ERROR": 3, "❤\ufe0f": 2}


@pytest.mark.parametrize(
    ("value", "hour", "weekday", "month"),
    [
        ("2024-02-29T23:30:00-08:00", 23, "Thursday", "February"),
        (datetime(2024, 3, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")), 1, "Friday", "March"),
        (pd.Timestamp("2024-12-01 17:00"), 17, "Sunday", "December"),
        (np.datetime64("2024-12-01T17:00"), 17, "Sunday", "December"),
        (date(2024, 1, 1), 0, "Monday", "January"),
        (1_709_251_199_999, 23, "Thursday", "February"),
        ("202403011730", 17, "Friday", "March"),
        ("01/Mar/2024:23:55:36 -0700", 23, "Friday", "March"),
        ("Fri, 1 Mar 2024 09:30:00 GMT", 9, "Friday", "March"),
        ("Fri Mar 01 20:19:24 +0000 2024", 20, "Friday", "March"),
        ("Fri Mar  1 20:19:24 2024", 20, "Friday", "March"),
        ("March 1, 2024 at 12:10 AM", 0, "Friday", "March"),
        ("2024/3/1 3:00 PM", 15, "Friday", "March"),
        ("2024-03-01-15.42.50.675872", 15, "Friday", "March"),
        ("01.03.2024", 0, "Friday", "March"),
        ("2024年3月1日 10:30", 10, "Friday", "March"),
    ],
)
def test_a_calendar_reads_the_time_s_own_clock(value, hour, weekday, month):
    parts = f"hour {hour}", f"weekday {weekday}", f"month {month}"
    assert counted("calendar", value) == dict.fromkeys(parts, 1)


@pytest.mark.parametrize(
    "value", ["soon", "00:03:25", "03/01/2026", "30 Feb 2026", 9e30, float("inf"), [1]]
)
def test_a_calendar_refuses_what_is_no_time(value):
    with pytest.raises(RecordError, match="is not a time"):
        counted("calendar", value)


@pytest.mark.parametrize("options", [{}, {"half_life": 3}])
def test_a_calendar_equals_three_categories_also_once_values_have_faded(options):
    times = pd.date_range("2024-01-01", periods=400, freq="11h")
    parts = pd.DataFrame({"h": times.hour, "w": times.day_of_week, "m": times.month})
    whole, labels = pd.DataFrame({"at": times}), (times.hour > 17) | (times.day_of_week > 4)
    ours = NaiveBayes({"at": "calendar"}, **options)
    prepared = NaiveBayes(dict.fromkeys(parts, "categorical"), **options)
    ours.learn_many(whole, labels)
    prepared.learn_many(parts, labels)
    np.testing.assert_allclose(ours.predict_proba_many(whole), prepared.predict_proba_many(parts))


def test_the_command_shows_each_setting(tmp_path):
    source, config, model = tmp_path / "a.csv", tmp_path / "a.toml", tmp_path / "m"
    source.write_text("at,name,milk,y\n2024-01-01T09:00:00,Ann,t,a\n2024-01-06T22:00:00,Bo,,b\n")
    config.write_text(
        '[fields]\nname = {kind = "text", chars = [2, 2]}\n'
        'milk = {kind = "categorical", count_missing = true}'
    )
    flags = "--label", "y", "--time", "at", "--half-life", "30d", "--calendar", "at"
    for _ in range(2):  # it resumes
        run("learn", source, *flags, "--config", config, "--model", model)
    shown = run("inspect", "--model", model).stdout
    for part in ("chars [2, 2]", "' b'", "count_missing", "(missing)", "weekday Saturday"):
        assert part in shown


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ({"kind": "text", "chars": [4, 2]}, "shortest run first"),
        ({"kind": "text", "chars": [0, 2]}, "at most 8"),
        ({"kind": "text", "chars": 3}, "Give a range"),
        ({"kind": "text", "words": [1, 5]}, "at most 4"),
        ({"kind": "categorical", "chars": [2, 4]}, "only a text field"),
        ({"kind": "numeric", "count_missing": True}, "only a categorical field"),
    ],
)
def test_wrong_declarations_are_refused(field, cause):
    with pytest.raises(SettingsError, match=cause):
        NaiveBayes({"x": field})


@pytest.mark.parametrize(
    "field",
    [
        {"kind": "text", "chars": [2, 4]},
        {"kind": "text", "words": [1, 2]},
        {"kind": "categorical", "count_missing": True},
    ],
)
def test_a_setting_is_fixed_for_life_and_must_agree_in_a_merge(field, tmp_path):
    model, plain = NaiveBayes({"x": field}), NaiveBayes({"x": field["kind"]}, label="y")
    with pytest.raises(SettingsError, match=f"'x' is {field['kind']} with .* in one"):
        model.merge(plain)
    plain.learn_one({"x": "a"}, "b")
    plain.save(tmp_path / "m")
    details = ", ".join(f"{key} = {json.dumps(value)}" for key, value in field.items())
    (config := tmp_path / "a.toml").write_text(f"[fields]\nx = {{{details}}}")
    (source := tmp_path / "a.csv").write_text("x,y\na,b\n")
    refused = run("learn", source, "--config", config, "--model", tmp_path / "m", status=2)
    assert "--reset-field" in refused.stderr
