"""Priors, costs, abstaining, and the explanation of an answer."""

import math

import numpy as np
import pytest
from hypothesis import given, settings

from stream_nb import NaiveBayes, RecordError, SettingsError
from tests.cli import run
from tests.model.streams import ADAPTIVE, BY_RECORDS, PLAIN, learned, seeds, stream


def one_fraud_in_ten(**options):
    model = NaiveBayes(**options)
    model.learn_many([{}] * 10, ["ok"] * 9 + ["fraud"])
    return model


@pytest.mark.parametrize(("cost", "choice"), [(8.9, "ok"), (9.1, "fraud")])
def test_the_class_of_least_expected_loss_is_chosen(cost, choice):
    model = one_fraud_in_ten(costs={"Fraud": {"ok": cost}})
    assert model.predict_one({}) == choice
    assert model.predict_proba_one({}) == pytest.approx({"ok": 0.9, "fraud": 0.1})


@pytest.mark.parametrize(("least", "choice"), [(0.89, "ok"), (0.91, None)])
def test_an_unsure_model_abstains(least, choice):
    model = one_fraud_in_ten(min_confidence=least)
    assert [model.predict_one({})] == model.predict_many([{}]) == [choice]


@pytest.mark.parametrize(
    ("options", "fraud"),
    [
        ({"priors": "uniform"}, 0.5),
        ({"priors": {"fraud": 3, "ok": 1}}, 0.75),
        ({"prior_alpha": 5}, 0.3),
    ],
)
def test_priors(options, fraud):
    assert one_fraud_in_ten(**options).predict_proba_one({})["fraud"] == pytest.approx(fraud)


@pytest.mark.parametrize(
    ("no", "yes"), [(0, 1), (False, True), (0.5, 2.0), (np.int8(0), np.int8(1))]
)
def test_settings_name_classes_in_their_own_type(no, yes):
    model = NaiveBayes(
        classes=[no, yes], priors={no: 3, yes: 1}, costs={yes: {no: 4}}, case_sensitive=True
    )
    model.learn_many([{}, {}], [no, yes])
    assert (model.predict_proba_one({}), model.predict_one({})) == ({no: 0.75, yes: 0.25}, yes)


def test_a_class_without_a_fixed_prior_is_refused():
    with pytest.raises(RecordError, match="'fraud' is not one of"):
        one_fraud_in_ten(priors={"ok": 1})
    model = one_fraud_in_ten()
    with pytest.raises(SettingsError, match="'fraud' has no prior"):
        model.configure(priors={"ok": 1})
    assert model.predict_one({}) == "ok"


def test_a_merge_with_a_class_that_has_no_prior_is_refused():
    with pytest.raises(SettingsError, match="has no prior"):
        NaiveBayes(priors={"ok": 1}).merge(one_fraud_in_ten())


@pytest.mark.parametrize("options", [PLAIN, BY_RECORDS, ADAPTIVE, ADAPTIVE | BY_RECORDS])
@settings(max_examples=8)
@given(seed=seeds)
def test_shares_add_up_to_the_posterior(options, seed):
    records = stream(seed)
    model = learned(records[:140], options)
    for x, _, _ in records[140:]:
        why, posterior = model.explain_one(x), model.predict_proba_one(x)
        assert why["for"] == model.predict_one(x)
        odds = posterior[why["against"]] / posterior[why["for"]]
        assert math.exp(-why["log_odds"]) == pytest.approx(odds, rel=1e-9)
        assert why["prior"] + sum(why["fields"].values()) == pytest.approx(why["log_odds"])
        several = "body", "tags", "title", "name", "review", "day"
        assert why["tokens"].keys() == {name for name in several if x[name]}
        for name, shares in why["tokens"].items():
            assert sum(shares.values()) == pytest.approx(why["fields"][name], abs=1e-9)


def test_an_explanation_against_a_chosen_class():
    model = NaiveBayes({"t": "text"})
    model.learn_many([{"t": "win win"}, {"t": "win noon"}, {"t": "noon noon"}], list("abc"))
    assert model.explain_one({"t": "win"})["against"] == "b"
    why = model.explain_one({"t": "win zzz"}, against="c")
    assert why["tokens"] == {"t": pytest.approx({"win": math.log(3), "zzz": 0})}
    with pytest.raises(SettingsError, match="not a class"):
        model.explain_one({}, against="d")


def test_with_fewer_than_two_classes_there_is_nothing_to_explain():
    model = NaiveBayes()
    assert model.explain_one({"x": 1})["for"] is None
    model.learn_one({"x": 1}, "a")
    assert model.explain_one({"x": 1})["for"] == "a"


@pytest.mark.parametrize("kind", ["text", "bernoulli"])
def test_impossible_classes_give_no_undefined_shares(kind):
    model = NaiveBayes({"t": kind}, alpha=0)
    model.learn_many([{"t": "win all"}, {"t": "noon all"}], ["a", "b"])
    why = model.explain_one({"t": "win all"})
    assert (why["for"], why["log_odds"], why["fields"]) == ("a", math.inf, {"t": math.inf})
    assert why["tokens"] == ({"t": {"win": math.inf, "all": 0}} if kind == "text" else {})
    assert model.explain_one({"t": "win noon"})["log_odds"] == 0


def test_the_command_explains_each_record_before_it_learns_it(tmp_path):
    (source := tmp_path / "a.csv").write_text("k,y\nu,a\nv,b\nu,a\nv,b\nv,a\n")
    lines = run("replay", source, "--label", "y", "--output", "-", "--explain").lines
    for line in lines[2:]:
        low, high = sorted(line["probabilities"].values())
        assert line["explanation"]["log_odds"] == pytest.approx(math.log(high / low))
    assert len(lines) == 5


def test_a_cost_for_a_class_that_does_not_exist_is_pointed_out(tmp_path):
    (path := tmp_path / "in.csv").write_text("n,y\n1,ok\n2,fraud\n")
    place, said = (path, "--model", tmp_path / "model"), "The costs name ['frud']"
    assert said in run("learn", *place, "--label", "y", "--cost", "frud:ok=20").stderr
    assert said in run("predict", *place).stderr
    assert "Warning" not in run("predict", *place, "--cost", "Fraud:ok=20").stderr
