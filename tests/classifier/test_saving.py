"""`save` never drops what a directory has learned since the model was loaded or saved."""

import copy
import pickle

import pytest

from stream_nb import NaiveBayes, SnapshotError
from tests.cli import run


@pytest.fixture
def folder(tmp_path):
    model = NaiveBayes(label="y")
    model.learn_many([{"x": 1}, {"x": 2}], ["a", "b"])
    model.save(tmp_path / "model")
    return tmp_path / "model"


def learn_by_command(folder):
    (source := folder.with_name("more.csv")).write_text("x,y\n3,a\n4,b\n5,a\n")
    run("learn", source, "--model", folder)


DERIVED = {
    "itself": lambda model: model,
    "copied": copy.deepcopy,
    "pickled": lambda model: pickle.loads(pickle.dumps(model)),
    "merged": lambda model: model.merge(NaiveBayes()),
    "merged into another": lambda model: NaiveBayes().merge(model),
}


@pytest.mark.parametrize("derived", DERIVED)
def test_a_stale_model_is_saved_only_on_request(folder, derived):
    model = DERIVED[derived](NaiveBayes.load(folder))
    learn_by_command(folder)
    model.learn_one({"x": 9}, "a")
    model.save(folder.with_name("elsewhere"))
    with pytest.raises(SnapshotError, match=r"at snapshot 2, .* on snapshot 1, .* overwrite=True"):
        model.save(folder)
    assert NaiveBayes.load(folder).records == 5
    model.save(folder, overwrite=True)
    model.save(folder)
    assert NaiveBayes.load(folder).records == 3


@pytest.mark.parametrize("derived", DERIVED)
def test_a_current_model_is_saved_again_and_again(folder, derived, caplog):
    model = NaiveBayes.load(folder)
    for _ in range(3):
        model = DERIVED[derived](model)
        model.learn_one({"x": 9}, "a")
        model.save(folder)
    assert NaiveBayes.load(folder).records == 5
    assert not caplog.records


def test_of_two_that_loaded_one_snapshot_the_second_is_refused(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    (link := folder.with_name("link")).symlink_to(folder)
    first, second = NaiveBayes.load(folder), NaiveBayes.load("model")
    first.save(folder)
    with pytest.raises(SnapshotError, match="would drop"):
        second.save(link)


def test_a_model_that_began_the_directory_goes_stale_too(tmp_path):
    model = NaiveBayes(label="y")
    model.save(tmp_path / "model")
    learn_by_command(tmp_path / "model")
    with pytest.raises(SnapshotError, match="would drop"):
        model.save(tmp_path / "model")


def test_a_damaged_snapshot_holds_nothing_to_drop(folder):
    learn_by_command(folder)
    max(folder.glob("*.snapshot")).write_bytes(b"damaged")
    NaiveBayes.load(folder).save(folder)
    assert len(list(folder.glob("*.snapshot"))) == 3


def test_a_model_trained_afresh_replaces_the_old_one_and_says_how_to_get_it_back(folder, caplog):
    NaiveBayes().save(folder)
    assert NaiveBayes.load(folder).records == 0
    assert "rollback --to 1" in caplog.text
    run("rollback", "--model", folder, "--to", 1)
    assert NaiveBayes.load(folder).records == 2
