"""What is written of each prediction, as JSON Lines and as a table."""

import csv
import io
import json
import math
import time

import numpy as np
import pytest

from stream_nb import NaiveBayes
from stream_nb.learner.learner import Predictions
from stream_nb.pipeline.prediction_table import PredictionTable
from tests.cli import Process, run

TRAINING = "colour,y\nred,a\nred,a\nblue,b\ngreen,c\n"
# The prior times the smoothed share of red: 2/4 * 3/5 for a, and 1/4 * 1/4 for b and c.
RED = {"a": 0.3 / 0.425, "b": 0.0625 / 0.425, "c": 0.0625 / 0.425}
BY_Y = "--label", "y", "--output", "-"
AS_CSV = "--output", "-", "--output-format", "csv"


@pytest.fixture
def model(write, tmp_path):
    run("learn", write("training.csv", TRAINING), "--label", "y", "--model", tmp_path / "model")
    return tmp_path / "model"


def rows(text, separator=","):
    return list(csv.DictReader(io.StringIO(text, newline=""), delimiter=separator))


def test_a_prediction_is_a_line_of_json_numbered_from_one(model, write):
    first, second = run("predict", write("x.csv", "colour\nred\nblue\n"), "--model", model).lines
    assert first == {"id": 1, "prediction": "a", "probabilities": pytest.approx(RED)}
    assert second["id"] == 2


@pytest.mark.parametrize(("suffix", "separator"), [("csv", ","), ("TSV", "\t")])
def test_the_extension_picks_a_table(model, write, tmp_path, suffix, separator):
    output = tmp_path / f"out.{suffix}"
    run("predict", write("x.csv", "colour\nred\n"), "--model", model, "--output", output)
    [row] = rows(output.read_text(), separator)
    assert list(row) == ["id", "prediction", "probability", *(f"probabilities.{c}" for c in RED)]
    assert float(row["probability"]) == float(row["probabilities.a"]) == pytest.approx(RED["a"])


@pytest.mark.parametrize("copies", [1, 40])
def test_ids_and_kept_fields_are_copied_as_they_were_written(model, write, copies):
    line = (
        '{"key": 12345678901234567890123, "colour": "red", "price": 1.50, "ok": true, '
        '"user": {"name": "A\\u00e9\\n", "tags": [1, "x"]}}\n'
    )
    options = "--id", "key", "--keep", "price,OK,user.name", "--keep", "user,absent"
    result = run("predict", write("x.jsonl", line * copies), "--model", model, *options)
    assert result.stdout.count('{"id":12345678901234567890123,"price":1.50,"OK":true,') == copies
    last = result.lines[-1]
    assert (last["user.name"], last["absent"]) == ("Aé\n", None)
    assert last["user"] == {"name": "Aé\n", "tags": [1, "x"]}
    assert "There is no field 'absent'" in result.stderr


def test_a_query_needs_no_id_but_a_misspelt_one_is_named(model, write):
    def said(name, text):
        return run("predict", write(name, text), "--model", model, "--id", "order_id").stderr

    assert "no field" not in said("plain.jsonl", '{"colour": "red"}')
    assert "Did you mean 'orderid'?" in said("slip.jsonl", '{"orderid": 1, "colour": "red"}')
    assert "There is no field 'order_id'" in said("table.csv", "n,colour\n1,red\n")


def test_kept_fields_stay_beside_their_records_when_some_are_refused(model, write):
    lines = [f"{i},red" + ",x" * (i % 7 == 0) for i in range(1, 50)]
    source = write("x.csv", "\n".join(["n,colour", *lines]))
    found = run("predict", source, "--model", model, "--keep", "n").lines
    assert [(p["id"], p["n"]) for p in found] == [(i, str(i)) for i in range(1, 50) if i % 7]


@pytest.mark.parametrize(
    "text", ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1", "\n=1", "＝1", "-1\n=2"]
)
def test_text_in_a_table_cannot_run_as_a_formula(write, text):
    record = json.dumps({"key": text, text: text, "y": text}) + "\n"
    options = "--label", "y", "--id", "key", "--keep", text, "--top", 1
    result = run("replay", write("x.jsonl", record * 2), *options, *AS_CSV)
    cells = [cell for row in csv.reader(io.StringIO(result.stdout, newline="")) for cell in row]
    assert sum(text.strip() in cell for cell in cells) == 7
    assert all(cell.startswith("'") for cell in cells if text.strip() in cell)


@pytest.mark.parametrize("text", ["-1.5", "+3", "-1e-5", "-"])
def test_signed_numbers_in_a_table_are_left_alone(model, write, text):
    source = write("x.csv", f"colour,n\nred,{text}\n")
    assert (
        rows(run("predict", source, "--model", model, "--keep", "n", *AS_CSV).stdout)[0]["n"]
        == text
    )


def test_top_gives_the_likeliest_classes_first(model, write):
    source = write("x.csv", "colour\ngreen\n")
    [line] = run("predict", source, "--model", model, "--top", 2).lines
    assert list(line["probabilities"]) == ["c", "a"]
    [row] = rows(run("predict", source, "--model", model, "--top", 2, *AS_CSV).stdout)
    assert (row["top.1"], row["top.2"]) == ("c", "a")
    assert float(row["top.2.probability"]) == line["probabilities"]["a"]


@pytest.mark.parametrize("label", ["plain", 'say "no"', "back\\slash", "很好"])
def test_many_predictions_are_written_as_few_are(write, label):
    lines = [{"^x.*$": i % 7, "*": i % 5, "y": [label, "b"][i % 2]} for i in range(90)]
    source = write("x.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    model, options = NaiveBayes({"^x.*$": "numeric", "*": "numeric"}), ("--numeric", "^x.*$,*")
    for line, found in zip(lines, run("replay", source, *BY_Y, *options).lines, strict=True):
        y = line.pop("y")
        assert found["probabilities"] == model.predict_proba_one(line)
        model.learn_one(line, y)


def test_a_table_keeps_its_width_when_the_model_gains_classes():
    table, lines = PredictionTable(",", ["a", "b"], top=2), []
    for shares in ([0.75, 0.25], [0.25, 0.25, 0.5]):
        known, choices = np.array([len(shares)]), np.argmax([shares], axis=1)
        predictions = Predictions(0, np.array([shares]), known, choices, None, None, None)
        lines.append(table.text(predictions, ["a", "b", "c"][: len(shares)], {"id": [1]}, {})[1])
    assert lines == [b"1,a,0.75,a,0.75,b,0.25\r\n", b"1,c,0.5,c,0.5,a,0.25\r\n"]


def test_a_table_has_the_probability_of_a_prediction_that_is_not_the_likeliest(model, write):
    options = "--model", model, "--top", 1, "--cost", "b:a=100", *AS_CSV
    [row] = rows(run("predict", write("x.csv", "colour\nred\n"), *options).stdout)
    assert (row["prediction"], row["top.1"]) == ("b", "a")
    assert float(row["probability"]) == pytest.approx(RED["b"])


def test_the_shares_of_an_explanation_add_up_to_the_log_odds(model, write):
    options = write("x.csv", "colour\nred\n"), "--model", model, "--explain"
    explanation = run("predict", *options).json["explanation"]
    total = explanation["prior"] + explanation["fields"]["colour"]
    assert total == pytest.approx(math.log(RED["a"] / RED["b"]))
    assert (
        json.loads(rows(run("predict", *options, *AS_CSV).stdout)[0]["explanation"]) == explanation
    )


def test_several_sources_are_told_apart(model, write):
    paths = [write(name, "colour\nred\n") for name in ("1.csv", "2.csv")]
    found = run("predict", *paths, "--model", model).lines
    assert [(line["source"], line["id"]) for line in found] == [(str(path), 1) for path in paths]


def test_learn_continues_its_table_under_one_header(write, tmp_path):
    output = tmp_path / "out.csv"
    options = "--label", "y", "--model", tmp_path / "model", "--output", output
    run("learn", write("x.csv", TRAINING), *options)
    run("learn", write("x.csv", TRAINING + "red,a\n"), *options)
    assert [row["id"] for row in rows(output.read_text())] == list("12345")
    before = output.read_bytes()
    longer = write("x.csv", TRAINING + "red,a\nblue,b\n")
    assert "other columns" in run("learn", longer, *options, "--keep", "y", status=2).stderr
    assert output.read_bytes() == before
    run("learn", longer, *options)
    assert [row["id"] for row in rows(output.read_text())] == list("123456")


def test_a_file_is_not_overwritten_unasked(model, write):
    output = write("out.jsonl", "precious\n")
    options = write("x.csv", "colour\nred\n"), "--model", model, "--output", output
    assert "--overwrite" in run("predict", *options, status=2).stderr
    assert output.read_text() == "precious\n"
    run("predict", *options, "--overwrite")
    assert json.loads(output.read_text())["prediction"] == "a"


def test_output_is_not_written_under_the_name_of_another_format(model, write, tmp_path):
    options = write("x.csv", "colour\nred\n"), "--model", model, "--output", tmp_path / "out.xlsx"
    assert ".csv" in run("predict", *options, status=2).stderr
    assert not (tmp_path / "out.xlsx").exists()


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_after_a_kill_the_output_of_learn_holds_each_prediction_once(write, tmp_path, suffix):
    source, output = write("x.csv", TRAINING + "red,a\nblue,b\n" * 63), tmp_path / f"out.{suffix}"
    options = source, "--label", "y", "--model", tmp_path / "model", "--output", output
    expected = run("replay", *options[:3], "--output", "-", "--output-format", suffix).stdout
    with Process("learn", *options, "--follow", "--snapshot-every", 50) as process:
        while not output.exists() or output.read_bytes() != expected.encode():
            assert process.poll() is None
            time.sleep(0.05)
    assert "Skipping the first 100 records" in run("learn", *options).stderr
    assert output.read_bytes() == expected.encode()


def test_fields_beside_and_inside_a_list_of_objects_are_copied_as_they_came(tmp_path):
    records = [
        {"id": f"p{n}", "items": [{"sku": f"s{n % 3}"}] * (n % 3), "tags": ["a"], "y": "ab"[n % 2]}
        for n in range(3000)
    ]
    source = tmp_path / "in.jsonl"
    source.write_text("\n".join(map(json.dumps, records)))
    flags = "--label", "y", "--id", "id", "--keep", "items,tags", "--output", "-"
    lines = run("replay", source, *flags).lines
    assert [(a["id"], a["items"] or [], a["tags"]) for a in lines] == [
        (record["id"], record["items"], record["tags"]) for record in records
    ]
