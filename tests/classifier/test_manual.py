"""The examples in the docstrings, and in the manual's pages on Python and on settings."""

import doctest
import re
import tomllib
from pathlib import Path

import pytest

from stream_nb import NaiveBayes
from stream_nb.integrations import river, sklearn
from stream_nb.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"


def test_the_python_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (DOCS / "python.md").read_text("utf-8").replace("```", "")
    examples = doctest.DocTestParser().get_doctest(text, {}, "python.md", None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted
    assert not failed


@pytest.mark.parametrize(
    "model",
    [NaiveBayes, river.NaiveBayesClassifier, sklearn.NaiveBayesClassifier],
    ids=["own", "river", "sklearn"],
)
def test_every_public_call_has_an_example_that_runs(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    docstrings = {
        test.name: test
        for test in doctest.DocTestFinder().find(model, "", globs={model.__name__: model})
    }
    # scikit-learn adds the set_..._request methods to the class.
    calls = [name for name in vars(model) if not name.startswith(("_", "set_"))]
    for name in ["", *(f".{call}" for call in calls)]:
        failed, attempted = doctest.DocTestRunner().run(docstrings[name])
        assert attempted, name
        assert not failed, name


def test_the_settings_page_is_complete_and_its_config_works():
    text = (DOCS / "settings.md").read_text("utf-8")
    assert not [name for name in Settings.__struct_fields__ if f"`{name}`" not in text]
    config = tomllib.loads(re.search("```toml(.*?)```", text, re.DOTALL)[1])
    assert NaiveBayes(**config).fields["note"] == "bernoulli"
