import json

import numpy as np
import pytest
from sklearn import metrics as reference

from stream_nb.evaluation.metrics import Metrics
from stream_nb.pipeline import shuffle
from stream_nb.snapshots.directory import ModelDirectory
from tests.cli import run


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("elecNormNew.arff", ["--label", "class"]),
        ("SMSSpamCollection", ["--no-header", "--label", "1"]),
        ("agaricus-lepiota.data", ["--no-header", "--label", "1"]),
        ("banking77_test.csv", ["--label", "category", "--shuffle", "1"]),
    ],
)
def test_scikit_learn_gets_the_same_figures_from_the_predictions(data, tmp_path, name, options):
    label, output = options[options.index("--label") + 1], tmp_path / "out.jsonl"
    result = run(
        "replay", data / name, *options, "--keep", label, "--output", output, "--json"
    ).json
    lines = lines_of(output)
    truth, said = [line[label] for line in lines], [line["prediction"] or "" for line in lines]
    assert result["accuracy"] == pytest.approx(reference.accuracy_score(truth, said))
    assert result["kappa"] == pytest.approx(reference.cohen_kappa_score(truth, said))
    for c, own in result["classes"].items():
        pair = np.equal(truth, c), [line["probabilities"].get(c, 0) for line in lines]
        assert own["roc_auc"] == pytest.approx(reference.roc_auc_score(*pair), abs=0.001)
        expected = reference.average_precision_score(*pair)
        assert own["average_precision"] == pytest.approx(expected, abs=0.005)


def test_a_person_sees_the_score_beside_the_baselines(replay):
    shown, result = replay("--positive", "FRAUD").stdout, replay("--json").json
    for figure in ("accuracy", "majority_accuracy", "previous_accuracy"):
        assert f"{result[figure]:.2%}" in shown
    assert "recall of fraud" in shown
    assert "probability at least" in shown


def test_drift_is_marked_where_the_classes_trade_places(replay):
    done = replay("--json")
    assert done.json["drift"]["marks"][0]["record"] == 600
    assert "the error rate rose" in done.stderr


def test_abstentions_show_as_coverage(replay):
    assert "coverage" not in replay().stdout
    assert "coverage" in replay("--min-confidence", "0.9").stdout


def test_weights_do_not_make_the_figures_depend_on_the_batching(records, write):
    weighed = [record | {"w": int(i >= 30)} for i, record in enumerate(records[:60])]
    singly = [write([record], f"{i}.jsonl") for i, record in enumerate(weighed)]
    options = ("--label", "y", "--weight", "w", "--text", "note", "--json")
    whole = run("replay", write(weighed), *options).json
    assert whole["records"] == 60
    assert run("replay", *singly, *options).json == whole


def test_predictions_on_stdout_are_left_alone(replay, records):
    done = replay("--output", "-")
    assert len(done.lines) == len(records)
    assert "balanced accuracy" in done.stderr


def test_limits_set_the_exit_status_and_the_result_is_still_given(replay):
    result = replay("--json").json
    replay("--min-accuracy", result["accuracy"], "--max-log-loss", result["log_loss"])
    failed = replay("--json", "--min-accuracy", "0.99", "--max-log-loss", "0", status=1)
    assert failed.json == result
    assert "below --min-accuracy 0.99" in failed.stderr
    assert "above --max-log-loss 0" in failed.stderr
    replay("--min-accuracy", "0", of=[], status=1)


def test_a_replay_from_a_model_goes_on_where_it_stopped(replay, records, write, tmp_path):
    model, rest = tmp_path / "model", write(records[500:], "rest.jsonl")
    run("learn", write(records[:500]), "--label", "y", "--text", "note", "--model", model)
    before = contents(model)
    result = run("replay", rest, "--model", model, "--json").json
    assert result["right"] == replay("--json", "--window", "700").json["window"]["right"]
    frozen = run("replay", rest, "--model", model, "--frozen", "--output", "-").lines
    assert frozen == run("predict", rest, "--model", model).lines
    assert contents(model) == before


def test_a_learner_keeps_the_same_figures_across_restarts(replay, records, write, tmp_path):
    options = ("--label", "y", "--text", "note", "--model", tmp_path / "model", "--output", "-")
    run("learn", write(records[:620], "first.jsonl"), *options)
    assert "Warning: Drift: " in run("learn", write(records[620:], "second.jsonl"), *options).stderr
    state, metrics = ModelDirectory(tmp_path / "model").load().state, Metrics()
    metrics.restore(state["progress"]["metrics"])
    assert metrics.report(state["classes"]).items() <= replay("--json").json.items()


def test_a_frozen_model_is_wrong_about_a_label_that_it_never_learned(records, write, tmp_path):
    run("learn", write(records), "--label", "y", "--model", tmp_path / "model")
    dotted = write([record | {"y": record["y"] + "."} for record in records[:50]])
    done = run("replay", dotted, "--model", tmp_path / "model", "--frozen", "--json")
    assert (done.json["accuracy"], done.json["classes"]["ok."]["recall"]) == (0, 0)
    assert "--label-map" in done.stderr


def test_sorted_input_is_pointed_out_and_shuffling_cures_it(replay, records):
    in_order = sorted(records, key=lambda record: record["y"])
    done = replay("--json", of=in_order)
    assert done.json["sorted_by_label"]
    assert "--shuffle" in done.stderr
    assert not replay("--json", "--shuffle", "0", of=in_order).json["sorted_by_label"]
    assert not replay("--json").json["sorted_by_label"]


def test_a_shuffled_replay_is_that_of_a_shuffled_file(replay, records):
    named = [record | {"key": f"r{i}"} for i, record in enumerate(records)]
    named[1100:] = [record | {"late": i % 2, "tag": "a"} for i, record in enumerate(named[1100:])]
    options = ("--id", "key", "--keep", "y", "--numeric", "size", "--output", "-")
    done = replay("--shuffle", "3", *options, of=[*named, {"size": "big", "y": "ok"}])
    order = [int(line["id"][1:]) for line in done.lines]
    assert sorted(order) == list(range(len(named))) != order
    assert "Read 1,201 records" in done.stderr
    assert "1 rejected" in done.stderr
    for ours, theirs in zip(
        done.lines, replay(*options, of=[named[i] for i in order]).lines, strict=True
    ):
        assert ours == theirs | {"probabilities": pytest.approx(theirs["probabilities"])}


def test_the_seed_decides_the_order(replay):
    first, again, other = (replay("--json", "--shuffle", seed).json for seed in (1, 1, 2))
    assert first == again != other


def test_too_much_to_shuffle_is_refused(replay, monkeypatch):
    monkeypatch.setattr(shuffle, "MAX_BYTES", 1000)
    assert "shuffle the file beforehand" in replay("--shuffle", "1", status=1).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--frozen", "--model"),
        ("--positive frod", "'fraud'"),
        ("--json --output -", "stdout"),
        ("--shuffle 1 --follow", "whole input"),
        ("--compare alpha=1,2 --output -", "--write-config"),
        ("--compare colour=1,2", "half_life"),
        ("--compare alpha=", "alpha=0.1,1"),
        ("--compare alpha=1,-1", "alpha"),
        ("--compare half_life=1,7d", "--time"),
        ("--compare alpha=1,2,3,4,5,6,7,8,9 half_life=1,2,3,4,5,6,7,8", "72 combinations"),
    ],
)
def test_a_mistake_gets_its_cure(replay, options, message):
    assert message in replay(*options.split(), status=2).stderr


@pytest.mark.parametrize("flag", ["--report", "--write-config"])
def test_no_file_is_overwritten_unasked_or_by_a_failed_run(replay, tmp_path, flag):
    (target := tmp_path / "precious").write_text("mine")
    assert "--overwrite" in replay(flag, target, status=2).stderr
    replay(flag, target, "--overwrite", "--strict", of=[{"y": ["a list"]}], status=1)
    assert target.read_text() == "mine"
    assert "twice" in replay(flag, tmp_path / "log.jsonl", "--overwrite", status=2).stderr
    replay(flag, target, "--overwrite")
    assert not target.read_text().startswith("mine")


def test_a_rare_class_has_limits_and_a_ranking_of_its_own(replay):
    result = replay("--positive", "fraud", "--compare", "alpha=1,9", "--json").json
    assert result["ranked_by"] == "average_precision"
    recall = replay("--positive", "fraud", "--json").json["recall"]
    replay("--positive", "fraud", "--min-recall", recall)
    missed = replay("--positive", "fraud", "--min-recall", recall + 0.001, status=1)
    assert "The recall of 'fraud'" in missed.stderr
