"""A numeric column that says nothing costs nothing, and one that says much still does."""

import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from stream_nb import NaiveBayes
from tests.cli import run
from tests.model.streams import assert_same_answers

SIZE = 30_000
ROW = np.arange(SIZE)
COLUMNS = {
    "rare flag": lambda random: random.random(SIZE) < 3e-4,
    "flag": lambda random: random.random(SIZE) < 0.02,
    "flag that is rarely off": lambda random: random.random(SIZE) > 1e-3,
    "flag in a tiny unit": lambda random: 1e-120 * (random.random(SIZE) < 1e-3),
    "flag in a huge unit": lambda random: 1e120 * (random.random(SIZE) < 1e-3),
    "rare counts": lambda random: random.poisson(0.005, SIZE),
    "step": lambda _: 1 + (ROW >= 1500),
    "early step": lambda _: 1 + (ROW >= 3),
    "step at an offset": lambda _: 1e9 + 0.1 * (ROW >= 1500),
    "stairs": lambda _: ROW // 9000,
    "rounding error": lambda random: random.choice([0.3, 0.1 + 0.2], SIZE),
}
SETTINGS = ["", "--half-life 200", "--half-life 5m --time at", "--half-life 200 --adaptive"]


def accuracy(path, options):
    return run("replay", path, "--label", "y", "--json", *options.split()).json["accuracy"]


def write(path, y, **columns):
    at = {"at": 1.7e9 + 2 * ROW}
    pl.DataFrame({name: 1.0 * v for name, v in (columns | at).items()} | {"y": y}).write_csv(path)
    return path


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("priors", [[0.5, 0.5], [0.8, 0.15, 0.05]], ids=["even", "uneven"])
def test_a_column_that_says_nothing_costs_under_one_point(tmp_path, priors, settings):
    random = np.random.default_rng(20)
    y = random.choice(len(priors), SIZE, p=priors)
    x, path = random.normal(3 * y), tmp_path / "in.csv"
    settings += "" if "--time" in settings else " --ignore at"
    least = accuracy(write(path, y, x=x), settings) - 0.01
    found = {
        name: accuracy(write(path, y, x=x, z=column(random)), f"{settings} --numeric z")
        for name, column in COLUMNS.items()
    }
    assert {name: figure for name, figure in found.items() if figure < least} == {}


@pytest.mark.parametrize("settings", SETTINGS[:2])
@pytest.mark.parametrize("glitches", [0, 1e-3])
def test_a_column_that_is_constant_in_each_class_tells_them_apart(tmp_path, settings, glitches):
    random = np.random.default_rng(21)
    y = random.choice(3, SIZE, p=[0.7, 0.28, 0.02])
    path = write(tmp_path / "in.csv", y, z=y + (random.random(SIZE) < glitches))
    assert accuracy(path, f"{settings} --numeric z --ignore at") > 0.995


def test_a_rare_flag_that_marks_a_rare_class_still_marks_it():
    random, model = np.random.default_rng(22), NaiveBayes({"0": "numeric"}, half_life=2000)
    y = random.random(SIZE) < 0.01
    model.learn_many(1.0 * (random.random(SIZE) < np.where(y, 0.5, 2e-4))[:, None], y)
    assert [model.predict_one({"0": flag}) for flag in (0, 1)] == [False, True]


@pytest.mark.parametrize("settings", [{}, {"half_life": "90s", "time": "at"}])
def test_batching_resuming_and_merging_change_nothing(settings):
    random = np.random.default_rng(23)
    flags = 1.0 * (random.random((900, 3)) < [0.004, 0.03, 0.1])
    xs = [dict(zip("abc", row, strict=True), at=1.7e9 + i) for i, row in enumerate(flags.tolist())]
    ys = random.integers(3, size=900).tolist()
    fields = dict.fromkeys("abc", "numeric") | ({} if settings else {"at": "ignored"})
    single, first, second = (NaiveBayes(fields, **settings) for _ in range(3))
    for x, y in zip(xs, ys, strict=True):
        single.learn_one(x, y)
        single.predict_one(x)
    first.learn_many(xs[:500], ys[:500])
    second.learn_many(xs[500:], ys[500:])
    assert_same_answers(second.merge(first), single, xs)
    resumed = pickle.loads(pickle.dumps(first))
    resumed.learn_many(xs[500:], ys[500:])
    assert resumed.predict_proba_many(xs) == single.predict_proba_many(xs)


def test_a_format_1_model_that_a_step_misled_opens_and_recovers():
    """It learned a version of 1 for 50 records and 2 for 30,000, with a half-life of 200."""
    model = NaiveBayes.load(Path(__file__).with_name("format_1_step"))
    assert model.records == 30_050
    assert model.predict_proba_one({"x": 1.9})["0"] == pytest.approx(0.6739782368557891, abs=1e-12)
    model.learn_many([{"version": 2}] * 2000, ["0", "1"] * 1000)
    assert model.predict_proba_one({"version": 2})["0"] == pytest.approx(0.5, abs=0.01)
