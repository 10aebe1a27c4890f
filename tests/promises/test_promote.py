"""Only a snapshot that passes its check reaches the predictors, and each can be traced."""

import json

import pytest

from stream_nb import NaiveBayes
from stream_nb.snapshots.directory import ModelDirectory
from tests.cli import run
from tests.promises.scene import Scene, lines, records


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def live(tmp_path):
    return Scene(tmp_path / "live")


@pytest.fixture
def holdout(scene):
    """The model's snapshot 1 is sound, and its snapshot 2 takes most records for an `a`."""
    scene.learn(scene.file(lines(300)), "--snapshot-every", "1h")
    poison = as_lines(record | {"y": "a"} for record in records(3000, 300))
    scene.learn(scene.file(poison, "poison.jsonl"))
    return scene.file(lines(200, 5000), "holdout.jsonl")


def trace(scene, source):
    keys = "model_id", "model_version", "model_records"
    (found,) = {
        tuple(map(line.get, keys)) for line in scene.run("predict", source, "--trace").lines
    }
    return found


def listed(scene):
    return scene.run("snapshots", "--json").json


@pytest.mark.parametrize(
    "limit",
    [
        "--min-accuracy 0.6",
        "--max-log-loss 0.9",
        "--min-recall 0.3",
        "--min-recall .5 --positive B",
    ],
)
def test_poison_does_not_pass(scene, live, holdout, limit):
    arguments = "promote", "--to", live.model, "--check", holdout, *limit.split()
    assert limit.split()[0] in scene.run(*arguments, status=1).stderr
    assert not live.model.exists()
    scene.run(*arguments, "--version", 1)
    before, learners = live.contents(), scene.contents()
    scene.run(*arguments, status=1)
    assert (live.contents(), scene.contents()) == (before, learners)
    assert live.records == 300


def test_finding_every_record_of_a_class_by_flagging_all_is_not_enough(scene, live, holdout):
    arguments = "promote", "--to", live.model, "--check", holdout, "--positive", "a"
    scene.run(*arguments, "--min-recall", 0.9, "--min-precision", 0.6, status=1)
    scene.run(*arguments, "--min-recall", 0.9)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("", []),
        ("size,colour\n97,red\n", []),
        ('{"n": 1, "size": 97}\n', []),
        (lines(100, broken_every=4), []),
        (lines(100), ["--positive", "frod"]),
        ('{"size": 97, "y": "a"}\n', ["--positive", "b"]),
    ],
)
def test_a_check_that_scores_too_little_fails(scene, live, text, options):
    scene.learn(scene.file(lines(100, 500)), "--label-wait", 5, "--default-label", "a")
    check = "--check", scene.file(text, "check.txt"), "--min-recall", 0
    scene.run("promote", "--to", live.model, *check, *options, status=1)
    assert not live.model.exists()


def test_half_a_check_is_a_mistake(scene, live, holdout):
    scene.run("promote", "--to", live.model, "--check", holdout, status=2)
    scene.run("promote", "--to", live.model, "--min-accuracy", 0.5, status=2)
    scene.run("promote", "--to", live.model, "--version", 9, status=2)
    assert not live.model.exists()


def test_learners_and_predictors_keep_to_their_own_directories(scene, live, other, holdout):
    other.learn(other.file(lines(10)))
    scene.run("promote", "--to", live.model)
    before = [each.contents() for each in (scene, live, other)]
    scene.run("promote", "--to", other.model, status=2)
    scene.run("promote", "--to", scene.model, status=2)
    assert "promoted" in live.learn(holdout, status=2).stderr
    live.run("merge", live.model, other.model, status=2)
    assert [each.contents() for each in (scene, live, other)] == before


def test_stored_events_stay_behind(scene, live):
    event = '{"n": "secret-id", "size": 98, "colour": "secret-colour"}\n'
    scene.learn(scene.file(lines(50) + event))
    scene.run("promote", "--to", live.model)
    assert b"secret" in scene.snapshots[-1].read_bytes()
    assert b"secret" not in live.snapshots[-1].read_bytes()
    assert live.summary() == scene.summary()


def test_the_records_of_provisional_kinds_stay_behind(scene, live):
    source = scene.file(lines(50))
    scene.run("learn", source, "--label", "y")
    scene.run("promote", "--to", live.model, "--check", source, "--min-accuracy", 0.5)
    assert NaiveBayes.load(scene.model)._flushed().evidence.records
    assert not NaiveBayes.load(live.model)._flushed().evidence.records
    assert live.run("predict", source).lines == scene.run("predict", source).lines


def test_a_prediction_names_the_learners_snapshot_wherever_that_goes(scene, live, holdout):
    model_id = listed(scene)[0]["model_id"]
    sound, poisoned = (model_id, 1, 300), (model_id, 2, 3300)
    assert trace(scene, holdout) == poisoned
    scene.run("promote", "--to", live.model)
    scene.run("promote", "--to", live.model, "--version", 1)
    assert trace(live, holdout) == sound
    live.run("rollback", "--to", 1)
    assert trace(live, holdout) == poisoned
    assert f"promote: snapshot 2 of model {model_id}" in live.run("snapshots").stdout
    scene.run("rollback", "--to", 1)
    assert trace(scene, holdout) == (model_id, 3, 300)
    assert listed(scene)[-1]["made_from"] == [{"model_id": model_id, "model_version": 1}]
    scene.learn(holdout)
    assert "made_from" not in listed(scene)[-1]


def test_a_merged_model_names_its_parts(scene, other, live):
    scene.learn(scene.file(lines(10)))
    other.learn(other.file(lines(10, 10)))
    live.run("merge", scene.model, other.model)
    parts = [
        {"model_id": listed(part)[0]["model_id"], "model_version": 1} for part in (scene, other)
    ]
    assert listed(live)[0]["made_from"] == parts


def test_a_model_from_python_has_an_id(tmp_path):
    model = NaiveBayes()
    model.save(tmp_path)
    model.save(tmp_path)
    first, second = run("snapshots", "--model", tmp_path, "--json").json
    assert first["model_id"] == second["model_id"] is not None


def test_a_table_is_traced_on_request(scene, holdout):
    arguments = "predict", holdout, "--output-format", "csv"
    plain, traced = (scene.run(*arguments, *more).stdout.split() for more in ([], ["--trace"]))
    model_id = ModelDirectory(scene.model).load().state["progress"]["model_id"]
    assert traced[0] == f"{plain[0]},model_version,model_id,model_records"
    assert traced[1] == f"{plain[1]},2,{model_id},3300"


def test_a_learner_says_how_much_it_had_learned(scene):
    event, label = '{"n": "e", "size": 98}\n', '{"n": "e", "y": "a"}\n'
    source = scene.file(lines(3) + event + lines(2, 3) + label + lines(2, 5))
    found = scene.learn(source, "--output", "-", "--trace", "--snapshot-every", 4).lines
    assert [line["model_records"] for line in found] == [0, 1, 2, 3, 3, 4, 6, 7]
    assert [line["model_version"] for line in found] == [None] * 4 + [1] * 3 + [2]
    assert {line["model_id"] for line in found} == {listed(scene)[0]["model_id"]}
