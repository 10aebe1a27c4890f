import json
from pathlib import Path

import pytest

from stream_nb import NaiveBayes
from tests.cli import run

LINES = Path(__file__).with_name("known_answers.jsonl").read_text("utf-8").splitlines()
CASES = [json.loads(line) for line in LINES]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_known_answer(case):
    model = NaiveBayes(case["fields"], **case["settings"])
    for x, y in case["learn"]:
        model.learn_one(x, y)
    assert model.predict_proba_one(case["query"]) == pytest.approx(case["expect"], abs=1e-9)


@pytest.mark.parametrize(
    ("name", "options", "records", "right"),
    [
        ("weather.csv", "--label target", 18_159, 12_570),
        ("adult-train.csv", "--no-header --label 15 --numeric 11,12", 32_561, 27_189),
        ("SMSSpamCollection", "--no-header --label 1", 5_574, 5_479),
        ("elecNormNew.arff", "--label class", 45_312, 33_248),
    ],
)
def test_right_counts_of_an_independent_implementation(data, name, options, records, right):
    report = run("replay", data / name, *options.split(), "--json").json
    assert report["records"] == records
    assert report["accuracy"] * records == pytest.approx(right, abs=2.01)


def test_forgetting_follows_the_drift_of_electricity_prices(data):
    options = "--label class --half-life 200 --json"
    assert run("replay", data / "elecNormNew.arff", *options.split()).json["accuracy"] >= 0.79
