"""Only a snapshot that passes its check reaches the predictors, and each can be traced."""

import json

import pytest

from stream_nb import NaiveBayes
from stream_nb.snapshots.directory import ModelDirectory
from tests.cli import run
from tests.end_to_end.workspace import Workspace, lines, records


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def live(tmp_path):
    return Workspace(tmp_path / "live")


@pytest.fixture
def holdout(workspace):
    """The model's snapshot 1 is sound, and its snapshot 2 takes most records for an `a`."""
    workspace.learn(workspace.file(lines(300)), "--snapshot-every", "1h")
    poison = as_lines(record | {"y": "a"} for record in records(3000, 300))
    workspace.learn(workspace.file(poison, "poison.jsonl"))
    return workspace.file(lines(200, 5000), "holdout.jsonl")


def trace(workspace, source):
    keys = "model_id", "model_version", "model_records"
    (found,) = {
        tuple(map(line.get, keys)) for line in workspace.run("predict", source, "--trace").lines
    }
    return found


def listed(workspace):
    return workspace.run("snapshots", "--json").json


@pytest.mark.parametrize(
    "limit",
    [
        "--min-accuracy 0.6",
        "--max-log-loss 0.9",
        "--min-recall 0.3",
        "--min-recall .5 --positive B",
    ],
)
def test_poison_does_not_pass(workspace, live, holdout, limit):
    arguments = "promote", "--to", live.model, "--check", holdout, *limit.split()
    assert limit.split()[0] in workspace.run(*arguments, status=1).stderr
    assert not live.model.exists()
    workspace.run(*arguments, "--version", 1)
    before, learners = live.contents(), workspace.contents()
    workspace.run(*arguments, status=1)
    assert (live.contents(), workspace.contents()) == (before, learners)
    assert live.records == 300


def test_finding_every_record_of_a_class_by_flagging_all_is_not_enough(workspace, live, holdout):
    arguments = "promote", "--to", live.model, "--check", holdout, "--positive", "a"
    workspace.run(*arguments, "--min-recall", 0.9, "--min-precision", 0.6, status=1)
    workspace.run(*arguments, "--min-recall", 0.9)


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
def test_a_check_that_scores_too_little_fails(workspace, live, text, options):
    workspace.learn(workspace.file(lines(100, 500)), "--label-wait", 5, "--default-label", "a")
    check = "--check", workspace.file(text, "check.txt"), "--min-recall", 0
    workspace.run("promote", "--to", live.model, *check, *options, status=1)
    assert not live.model.exists()


def test_half_a_check_is_a_mistake(workspace, live, holdout):
    workspace.run("promote", "--to", live.model, "--check", holdout, status=2)
    workspace.run("promote", "--to", live.model, "--min-accuracy", 0.5, status=2)
    workspace.run("promote", "--to", live.model, "--version", 9, status=2)
    assert not live.model.exists()


def test_learners_and_predictors_keep_to_their_own_directories(workspace, live, other, holdout):
    other.learn(other.file(lines(10)))
    workspace.run("promote", "--to", live.model)
    before = [each.contents() for each in (workspace, live, other)]
    workspace.run("promote", "--to", other.model, status=2)
    workspace.run("promote", "--to", workspace.model, status=2)
    assert "promoted" in live.learn(holdout, status=2).stderr
    live.run("merge", live.model, other.model, status=2)
    assert [each.contents() for each in (workspace, live, other)] == before


def test_stored_events_stay_behind(workspace, live):
    event = '{"n": "secret-id", "size": 98, "colour": "secret-colour"}\n'
    workspace.learn(workspace.file(lines(50) + event))
    workspace.run("promote", "--to", live.model)
    assert b"secret" in b"".join(workspace.contents().values())
    assert b"secret" not in b"".join(live.contents().values())
    assert live.summary() == workspace.summary()


def test_the_records_of_provisional_kinds_stay_behind(workspace, live):
    source = workspace.file(lines(50))
    workspace.run("learn", source, "--label", "y")
    workspace.run("promote", "--to", live.model, "--check", source, "--min-accuracy", 0.5)
    assert NaiveBayes.load(workspace.model)._flushed().evidence.records
    assert not NaiveBayes.load(live.model)._flushed().evidence.records
    assert live.run("predict", source).lines == workspace.run("predict", source).lines


def test_a_prediction_names_the_learners_snapshot_wherever_that_goes(workspace, live, holdout):
    model_id = listed(workspace)[0]["model_id"]
    sound, poisoned = (model_id, 1, 300), (model_id, 2, 3300)
    assert trace(workspace, holdout) == poisoned
    workspace.run("promote", "--to", live.model)
    workspace.run("promote", "--to", live.model, "--version", 1)
    assert trace(live, holdout) == sound
    live.run("rollback", "--to", 1)
    assert trace(live, holdout) == poisoned
    assert f"promote: snapshot 2 of model {model_id}" in live.run("snapshots").stdout
    workspace.run("rollback", "--to", 1)
    assert trace(workspace, holdout) == (model_id, 3, 300)
    assert listed(workspace)[-1]["made_from"] == [{"model_id": model_id, "model_version": 1}]
    workspace.learn(holdout)
    assert "made_from" not in listed(workspace)[-1]


def test_a_merged_model_names_its_parts(workspace, other, live):
    workspace.learn(workspace.file(lines(10)))
    other.learn(other.file(lines(10, 10)))
    live.run("merge", workspace.model, other.model)
    parts = [
        {"model_id": listed(part)[0]["model_id"], "model_version": 1} for part in (workspace, other)
    ]
    assert listed(live)[0]["made_from"] == parts


def test_a_model_from_python_has_an_id(tmp_path):
    model = NaiveBayes()
    model.save(tmp_path)
    model.save(tmp_path)
    first, second = run("snapshots", "--model", tmp_path, "--json").json
    assert first["model_id"] == second["model_id"] is not None


def test_a_table_is_traced_on_request(workspace, holdout):
    arguments = "predict", holdout, "--output-format", "csv"
    plain, traced = (workspace.run(*arguments, *more).stdout.split() for more in ([], ["--trace"]))
    model_id = ModelDirectory(workspace.model).load().state["progress"]["model_id"]
    assert traced[0] == f"{plain[0]},model_version,model_id,model_records"
    assert traced[1] == f"{plain[1]},2,{model_id},3300"


def test_a_learner_says_how_much_it_had_learned(workspace):
    event, label = '{"n": "e", "size": 98}\n', '{"n": "e", "y": "a"}\n'
    source = workspace.file(lines(3) + event + lines(2, 3) + label + lines(2, 5))
    found = workspace.learn(source, "--output", "-", "--trace", "--snapshot-every", 4).lines
    assert [line["model_records"] for line in found] == [0, 1, 2, 3, 3, 4, 6, 7]
    assert [line["model_version"] for line in found] == [None] * 4 + [1] * 3 + [2]
    assert {line["model_id"] for line in found} == {listed(workspace)[0]["model_id"]}
