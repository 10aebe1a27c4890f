"""The invariants of the plain model hold in the adaptive mode too. test_order.py has batching."""

import math
import random

import numpy as np
import pytest
from hypothesis import given, settings

from stream_nb import NaiveBayes
from stream_nb.model.rows import Scores
from stream_nb.native.arrays import NONE
from stream_nb.records.batch import blank_rows, with_records
from tests.cli import run
from tests.model.streams import ADAPTIVE, BY_RECORDS, PLAIN, learned, seeds, state_of, stream

CSV = "x,k,y\n" + "".join(f"{i % 6},{'uvw'[i % 3]},{'ab'[i % 2]}\n" for i in range(200))


def adaptive_state(model):
    return model.__getstate__()["model"]["adaptive"]


def leading(seed=0, options=ADAPTIVE):
    model = learned(stream(seed), options)
    assert model.inspect()["answering"] == "adaptive"
    return model


@pytest.mark.parametrize("options", [PLAIN, BY_RECORDS])
def test_the_plain_counts_are_kept_as_they_are(options):
    _, ours = state_of(learned(stream(1), options | ADAPTIVE))
    del ours["adaptive"]
    assert ours == state_of(learned(stream(1), options))[1]


@settings(max_examples=10)
@given(seed=seeds)
def test_rows_that_are_only_scored_or_only_learned_mix_in_any_order(seed):
    """As late labels make them. A row's slot need not be its position."""
    rng, records = random.Random(seed), stream(seed)
    single, batched = (learned(records, ADAPTIVE) for _ in "12")
    learner = batched._flushed()
    mixed = [(x, y if rng.random() < 0.6 else None) for x, y, _ in stream(seed + 1, 60)]
    mixed = [(x, y) for x, y in mixed if y is None or y in single.classes]
    asked = [row for row, (_, y) in enumerate(mixed) if y is None or rng.random() < 0.3]
    slots = rng.sample(range(len(asked)), len(asked))
    typed = [learner.schema.read(x) for x, _ in mixed]
    rows = with_records(blank_rows(len(mixed), learner.schema), np.arange(len(mixed)), typed)
    rows.steps["label"] = [NONE if y is None else learner.classes.find(y) for _, y in mixed]
    rows.steps["slot"][asked] = slots
    scores, evidence = Scores.empty(len(asked), len(single.classes)), {}
    learner.run(rows, scores, evidence)
    for row, (x, y) in enumerate(mixed):
        if row in asked:
            slot, why = slots[asked.index(row)], single.explain_one(x)
            assert scores.probabilities[slot].tolist() == [*single.predict_proba_one(x).values()]
            first, second = (learner.classes.find(why[side]) for side in ("for", "against"))
            by_field = {name: e[slot, first] - e[slot, second] for name, e in evidence.items()}
            assert by_field == pytest.approx(why["fields"])
        single.learn_one(x, y)
    assert state_of(batched) == state_of(single)


@pytest.mark.parametrize("options", [{}, {"half_life": 200, "priors": "uniform"}])
@pytest.mark.parametrize("kind", ["categorical", "text", {"kind": "text", "chars": [1, 2]}])
def test_a_batch_that_is_shared_between_two_threads_is_learned_as_small_ones_are(kind, options):
    rng = random.Random(0)
    xs = [{"x": rng.random(), "b": rng.choice([None, rng.random()])} for _ in range(3500)]
    xs = [x | {"k": f"{rng.randrange(2000)}"} for x in xs]
    ys = ["abc"[(x["x"] > 0.5) + (i > 2500 and x["x"] > 0.8)] for i, x in enumerate(xs)]
    fields = {"x": "numeric", "b": "binned", "k": kind}
    whole, parts = (NaiveBayes(fields, adaptive=True, **options) for _ in "12")
    whole.learn_many(xs, ys)
    for start in range(0, len(xs), 500):
        parts.learn_many(xs[start : start + 500], ys[start : start + 500])
    assert state_of(whole) == state_of(parts)
    assert whole.predict_proba_many(xs)[-99:] == whole.predict_proba_many(xs[-99:])


def test_fields_of_each_kind_may_appear_late_in_a_batch():
    rng = random.Random(0)
    ys = [rng.choice("ab" if i < 150 else "abc") for i in range(300)]
    xs = [{"noise": rng.choice("uv")} for _ in ys]
    for i, y in enumerate(ys):
        xs[i] |= {"number": rng.gauss(ord(y), 0.2)} if i > 60 else {}
        xs[i] |= {"kind": f"is {y}"} if i > 120 else {}
        xs[i] |= {"second": rng.random()} if i > 200 else {}
    single, batched = (NaiveBayes(adaptive=True) for _ in "12")
    for x, y in zip(xs, ys, strict=True):
        single.learn_one(x, y)
    batched.learn_one(xs[0], ys[0])
    batched.learn_many(xs[1:], ys[1:])
    assert state_of(batched) == state_of(single)
    assert batched.predict_one({"number": float(ord("c"))}) == "c"
    assert batched.predict_one({"kind": "is b"}) == "b"


def test_what_was_never_learned_says_nothing():
    model, x = leading(), {"number": 1.0, "body": "w1 w2"}
    unknown = x | {"colour": "mauve", "body": "w1 zebra w2", "tags": "zebra", "other": 5}
    assert model.predict_proba_one(unknown) == model.predict_proba_one(x)


def test_priors_and_costs_apply_on_top_and_leave_the_learning_alone():
    model, x = leading(), {"number": 1.0}
    posterior, weights = model.predict_proba_one(x), model.inspect()["classes"]
    assert model.inspect()["priors"] == pytest.approx(learned(stream(0)).inspect()["priors"])
    uniform = leading(options=ADAPTIVE | {"priors": "uniform"})
    odds = {c: posterior[c] / weights[c] for c in posterior}
    expected = {c: odd / sum(odds.values()) for c, odd in odds.items()}
    assert uniform.predict_proba_one(x) == pytest.approx(expected)
    unlikeliest = min(posterior, key=posterior.get)
    model.configure(costs={unlikeliest: {c: 1e9 for c in posterior if c != unlikeliest}})
    assert model.predict_one(x) == unlikeliest


def test_a_field_that_is_reset_is_forgotten_and_the_others_are_not():
    model = leading()
    before = adaptive_state(model)
    model.configure(reset=("body", "number"), fields={"body": "text"})
    assert model.predict_proba_one({"body": "w1", "number": 3.0}) == model.predict_proba_one({})
    after = adaptive_state(model)
    kept = np.isin(before["salts"], after["fields"]["salt"][after["fields"]["seen"] > 0])
    assert 0 < kept.sum() < len(kept)
    assert np.array_equal(after["features"]["weight"], before["features"]["weight"][kept])
    assert model.predict_proba_one({"tags": "w1"}) != model.predict_proba_one({})


@pytest.mark.parametrize("options", [{"memory": "400kb"}, {"half_life": 20}])
def test_memory_is_bounded_and_the_frequent_tokens_stay(options):
    model, rng = NaiveBayes({"t": "text"}, adaptive=True, **options), random.Random(0)
    for _ in range(4):
        ys = rng.choices(["red", "blue"], k=2000)
        model.learn_many([{"t": f"{y} {rng.getrandbits(60):x}"} for y in ys], ys)
        assert len(adaptive_state(model)["keys"]) < 800
    model.learn_one({"t": " ".join(map(str, range(5000)))}, "red")
    assert model.predict_proba_one({"t": "blue"})["blue"] > 0.9


@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"half_life": 0.01}])
def test_extreme_values_and_weights_leave_every_answer_finite(options):
    rng = random.Random(1)
    fields = {"a": "numeric", "b": "binned", "k": "categorical", "t": "text"}
    model = NaiveBayes(fields, adaptive=True, **options)
    extremes = [0.0, -0.0, 5e-324, 1e-160, 1.0, 1 + 2**-52, 1e150, -1e150, None]
    for _ in range(400):
        x = {"a": rng.choice(extremes), "b": rng.choice(extremes), "k": rng.choice("uvw")}
        x["t"] = {rng.choice("pq"): rng.choice([1, 1e150])}
        model.learn_one(x, rng.choice("abc"), rng.choice([1.0, 1.0, 5e-324, 1e150]))
        assert math.fsum(model.predict_proba_one(x | {"k": "u"}).values()) == pytest.approx(1)
        why = model.explain_one(x)
        assert not math.isnan(why["log_odds"] + why["prior"])
    state = adaptive_state(model)
    for part in ("stream", "coefficients", "classes", "fields", "scaling", "cells", "features"):
        assert all(np.isfinite(column).all() for column in state[part].values()), part


def test_the_commands_keep_the_mode_and_refuse_what_it_cannot_do(tmp_path):
    source, config, ours, plain = (tmp_path / name for name in ("a.csv", "a.toml", "m", "p"))
    source.write_text(CSV)
    config.write_text('label = "y"\nadaptive = true\n')
    run("learn", source, "--config", config, "--model", ours)
    run("learn", source, "--label", "y", "--model", plain)
    assert run("inspect", "--model", ours, "--json").json["settings"]["adaptive"]
    first = run("predict", source, "--model", ours).lines[0]["probabilities"]
    assert first == pytest.approx(NaiveBayes.load(ours).predict_proba_one({"x": 0, "k": "u"}))
    assert first != pytest.approx(NaiveBayes.load(plain).predict_proba_one({"x": 0, "k": "u"}))
    refusals = {
        "adaptive is True in one": ("merge", ours, plain, "--model", tmp_path / "both"),
        "no adaptive mode": ("crosscheck", source, "--label", "y", "--adaptive"),
    }
    for cause, arguments in refusals.items():
        assert cause in " ".join(run(*arguments, status=2).stderr.split())
