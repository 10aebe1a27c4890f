"""`stream_nb.replay`, and the words that Python's errors use."""

import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from stream_nb import NaiveBayes, StreamNBError, replay
from tests.cli import run

RANDOM = np.random.default_rng(0)
CLASS = RANDOM.integers(2, size=1500)
FRAME = pd.DataFrame(
    {
        "key": [f"k{i}" for i in range(1500)],
        "size": RANDOM.normal(CLASS).round(2),
        "hue": [f"h{n}" for n in RANDOM.binomial(3, 0.3 + 0.3 * CLASS)],
        "y": CLASS,
    }
)


def test_gives_the_figures_and_the_report_of_the_command(tmp_path):
    FRAME.to_csv(tmp_path / "x.csv", index=False)
    flags = "--positive", 1, "--shuffle", 3, "--delay", 5, "--compare", "alpha=0.1,9", "--json"
    expected = json.loads(run("replay", tmp_path / "x.csv", "--label", "y", *flags).stdout)
    options = {"positive": 1, "shuffle": 3, "delay": 5, "compare": {"alpha": [0.1, 9]}}
    for table in (FRAME, pl.from_pandas(FRAME), FRAME.to_dict("records")):
        result = replay(table, label="y", **options)
        assert json.loads(json.dumps(result)) == expected
    result.report(tmp_path / "report.html")
    assert f"{expected['accuracy']:.2%}" in (tmp_path / "report.html").read_text("utf-8")


def test_shows_a_users_text_as_text(caplog):
    labels = np.array(["<img src=x onerror=alert(1)>", "$5 \x07 $6"])[CLASS]
    result = replay(FRAME.assign(y=labels), label="y", fields={"heu": "categorical"})
    assert "&lt;img src=x" in result._repr_html_()
    assert "<img" not in result._repr_html_()
    assert "\x07" not in repr(result)
    for said in (repr(result), caplog.text):
        assert "Set aside: 'key'" in said
    assert "no field 'heu'" in caplog.text


def learned(**settings):
    model = NaiveBayes(**settings)
    model.learn_many(FRAME[["size"]], CLASS)
    return model


@pytest.mark.parametrize(
    ("call", "cure"),
    [
        (lambda: NaiveBayes(half_life="7d"), "`time=`"),
        (lambda: NaiveBayes(id="key", default_label="ok"), "`label_wait=`"),
        (lambda: NaiveBayes({"n": "numeric"}).learn_one({"n": "1,5"}, 0), "convert the column"),
        (lambda: learned().configure(fields={"size": "text"}), "`configure(reset=['size'])`"),
        (lambda: NaiveBayes(memory="1MB").learn_many(np.ones((999, 99)), range(999)), "`memory=`"),
        (lambda: replay(FRAME), "`label=`."),
        (lambda: replay(FRAME, "y", frozen=True), "`model=`"),
        (lambda: replay(FRAME, "y", positive=7), "`positive=`"),
        (lambda: replay(FRAME, "y", rank_by="luck"), "`rank_by=`"),
        (lambda: replay(FRAME, "y", compare={"alpha": 1}), "a list for each setting"),
        (lambda: replay(FRAME, "y", fields={"hue": "numeric"}), "Check the field kinds"),
    ],
)
def test_an_error_names_no_flag(call, cure):
    with pytest.raises(StreamNBError, match=re.escape(cure)) as caught:
        call()
    assert "--" not in str(caught.value)


def test_a_warning_names_no_flag_but_keeps_a_users_dashes(caplog):
    NaiveBayes().learn_many([{}, {}], ["--ok", "--ok."])
    assert "class '--ok.' differs" in caplog.text
    assert "`label_map={'--ok.': '--ok'}`" in caplog.text


def test_a_label_with_an_equals_sign_gets_the_right_cure(caplog):
    NaiveBayes().learn_many([{}, {}], ["<=50K", "<=50K."])
    assert "`label_map={'<=50K.': '<=50K'}`" in caplog.text


def test_the_report_names_no_flag(tmp_path):
    replay([{"x": i % 7, "y": i < 200} for i in range(400)], "y", report=tmp_path / "a.html")
    assert "Replay with `shuffle=1`" in (tmp_path / "a.html").read_text("utf-8")


def test_a_sparse_matrix_is_sent_to_the_estimator():
    with pytest.raises(StreamNBError, match="Give it to the estimator"):
        NaiveBayes().learn_many(sparse.eye_array(2, format="csr"), ["a", "b"])
