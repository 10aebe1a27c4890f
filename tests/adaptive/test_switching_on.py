"""The adaptive mode can be switched on for a model that has learned without it."""

import pytest

from stream_nb import NaiveBayes, SettingsError, StreamNBError
from tests.adaptive import sets
from tests.adaptive.test_invariants import CSV
from tests.cli import run
from tests.model.streams import ADAPTIVE, BY_RECORDS, learned, new_model, state_of, stream


@pytest.mark.parametrize("name", ["weather", "waimai", "banking77"])
def test_it_is_no_worse_than_the_plain_model_while_it_catches_up(data, name):
    train, test = sets.split(data, name)
    plain, switched = (sets.learned(train[:3000]) for _ in "12")
    switched.configure(adaptive=True)
    assert switched.predict_proba_many(test).equals(plain.predict_proba_many(test))
    for rows in train[3000:].iter_slices(250):
        for model in (plain, switched):
            model.learn_many(rows.drop("y"), rows["y"])
        assert sets.accuracy(switched, test) >= sets.accuracy(plain, test) - 0.01
    assert switched.inspect()["answering"] == "adaptive"
    assert sets.accuracy(switched, test) > sets.accuracy(plain, test)


def test_the_plain_counts_go_on_and_a_restart_changes_nothing(tmp_path):
    records = stream(3)
    model = learned(records[:70], BY_RECORDS)
    model.configure(adaptive=True)
    model.save(tmp_path)
    restarted = NaiveBayes.load(tmp_path)
    for record in records[70:]:
        model.learn_one(*record)
        restarted.learn_one(*record)
    assert state_of(restarted) == state_of(model)
    _, counts = state_of(model)
    del counts["adaptive"]
    assert counts == state_of(learned(records, BY_RECORDS))[1]


def test_an_empty_model_has_nothing_to_catch_up_with():
    model = new_model({})
    model.configure(adaptive=True)
    assert state_of(model) == state_of(new_model(ADAPTIVE))


def test_it_is_refused_where_it_would_not_fit_and_cannot_be_switched_off():
    model = NaiveBayes({f"f{n}": "numeric" for n in range(50)}, memory="100kb")
    model.learn_many([{"f0": 1.0}] * 200, list(range(200)))
    with pytest.raises(StreamNBError, match="need a memory budget"):
        model.configure(adaptive=True)
    assert "adaptive" not in state_of(model)[1]
    model.configure(adaptive=True, memory="10mb")
    with pytest.raises(SettingsError, match="cannot change"):
        model.configure(adaptive=False)


def test_the_command(tmp_path):
    first, second, model = tmp_path / "a.csv", tmp_path / "b.csv", ("--model", tmp_path / "m")
    first.write_text(CSV)
    second.write_text("x,k,y\n1,u,a\n")
    run("learn", first, "--label", "y", *model)
    run("learn", second, "--adaptive", *model)
    summary = run("inspect", "--json", *model).json
    assert summary["settings"]["adaptive"]
    assert (summary["records"], summary["answering"]) == (201, "plain")
