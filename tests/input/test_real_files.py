"""Public data sets, as published. The counts come from an independent implementation."""

import json

import pytest

from tests.cli import run
from tests.input.table import kept

BGL = r"(?P<label>\S+) (?P<epoch>\d+) (?P<text>.*)"


@pytest.mark.parametrize(
    ("name", "options", "records", "right"),
    [
        ("elecNormNew.arff", ["class"], 45_312, 33_248),
        ("weather.csv", ["target"], 18_159, 12_570),
        ("adult-train.csv", ["15", "--no-header", "--numeric", "11,12"], 32_561, 27_189),
        ("adult-test.csv", ["15", "--no-header"], 16_281, None),
        ("agaricus-lepiota.data", ["1", "--no-header"], 8_124, 7_990),
        ("bank.csv", ["y", "--numeric", "balance,duration,campaign,pdays,previous"], 4_521, 3_958),
        ("credit-g.arff", ["class"], 1_000, 734),
        ("iris.csv", ["5", "--no-header"], 150, None),
        ("titanic.csv", ["Survived"], 891, None),
        ("SMSSpamCollection", ["1", "--no-header"], 5_574, 5_479),
        ("banking77_train.csv", ["category"], 10_003, None),
        ("banking77_test.csv", ["category"], 3_080, None),
        ("waimai_10k.csv", ["label"], 11_987, None),
        ("BGL_2k.log", ["label", "--pattern", BGL], 2_000, None),
        ("BGL_2k.log_structured.csv", ["Label"], 2_000, None),
        ("mongodb_profiles.jsonl", ["op"], 1_515, None),
    ],
)
def test_every_record_is_read(data, name, options, records, right):
    report = run("replay", data / name, "--json", "--label", *options).json
    assert (report["records"], report["rejected"]) == (records, 0)
    if right:
        assert report["right"] == pytest.approx(right, abs=2)  # exact ties


@pytest.mark.parametrize(
    ("name", "label", "kinds"),
    [
        ("waimai_10k.csv", "label", {"review": "text"}),
        ("titanic.csv", "Survived", {"PassengerId": "ignored", "Ticket": "categorical"}),
        ("titanic.csv", "Survived", {"Age": "numeric", "Name": "text"}),
        ("BGL_2k.log_structured.csv", "Label", {"Timestamp": "ignored", "Content": "text"}),
        ("elecNormNew.arff", "class", {"day": "categorical"}),
        ("mongodb_profiles.jsonl", "op", {"ts.$date": "ignored", "query.class_id": "ignored"}),
    ],
)
def test_kinds(data, name, label, kinds):
    fields = run("replay", data / name, "--json", "--label", label).json["fields"]
    assert {name: fields[name] for name in kinds} == kinds


def test_iris_learned_and_then_predicted(data, tmp_path):
    options = data / "iris.csv", "--no-header", "--model", tmp_path
    run("learn", *options, "--label", 5)
    found = run("predict", *options, "--keep", 5).lines
    assert sum(line["prediction"] == line["5"] for line in found) == 144


def test_the_full_stops_of_adult_are_pointed_out_and_can_be_mapped(data):
    options = data / "adult-train.csv", data / "adult-test.csv", "--no-header", "--label", 15
    assert "--label-map '<=50K.=<=50K'" in run("replay", *options).stderr
    mapping = "--label-map", "<=50K.=<=50K", "--label-map", ">50K.=>50K"
    mapped = run("replay", *options, *mapping, "--json")
    assert "punctuation" not in mapped.stderr
    assert mapped.json["accuracy"] > 0.82


def test_csv_spectrum(data):
    paths = sorted((data / "csv-spectrum/csvs").iterdir())
    assert len(paths) == 11
    for path in paths:
        expected = json.loads((data / f"csv-spectrum/json/{path.stem}.json").read_bytes())
        names = list(expected[0])
        assert kept(path, names, label=names[0]) == expected, path.name
