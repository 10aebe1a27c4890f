"""`predict --follow` answers each line of a log once."""

import json
import os

import pytest

from tests.cli import Process
from tests.end_to_end.test_output_rotation import ROTATIONS, append
from tests.end_to_end.workspace import count_lines, lines, read_lines, wait_for


@pytest.fixture
def log(workspace):
    workspace.run(
        "learn", workspace.file(lines(50, 9000), "old.jsonl"), "--label", "y", "--ignore", "n"
    )
    return workspace.file(lines(100), "app.log")


def predictor(workspace, log, *options, **more):
    return Process("predict", log, "--follow", "--model", workspace.model, *options, **more)


@ROTATIONS
def test_each_line_is_answered_once_through_crashes_and_rotations(workspace, log, rotate):
    before, options = workspace.contents(), ("--output", workspace.output, "--keep", "n")
    state = workspace.folder / ".out.jsonl.state"

    def answered(count):
        return lambda: count_lines(workspace.output) == count and f'"r{count - 1}"' in text()

    text = workspace.output.read_text
    with predictor(workspace, log, *options) as process:
        wait_for(process, answered(100))
        assert list(state.glob("*.snapshot"))  # without which a rotation would hide these lines
        append(log, lines(20, 100))
        wait_for(process, answered(120))  # and is killed, most likely before it saves them
    append(log, lines(30, 120))
    rotate(log, workspace.folder / "app.log-20270101")
    append(log, lines(50, 150))
    with predictor(workspace, log, *options) as process:
        wait_for(process, answered(200))
        rotate(log, workspace.folder / "app.log-20270102")
        append(log, lines(10, 200))
        wait_for(process, answered(210))
        assert "--state" in workspace.run("predict", log, "--follow", *options, status=1).stderr
    found = read_lines(workspace.output)
    assert [(line["id"], line["n"]) for line in found] == [(n + 1, f"r{n}") for n in range(210)]
    assert {(line["model_version"], line["model_records"]) for line in found} == {(1, 50)}
    assert workspace.contents() == before
    with predictor(workspace, log, *options, "--overwrite") as process:
        wait_for(process, lambda: count_lines(workspace.output) == 10)
    assert [line["id"] for line in read_lines(workspace.output)] == list(range(1, 11))


def test_stdout_goes_on_after_a_stop(workspace, log):
    def first_id(*options):
        env = os.environ | {"XDG_STATE_HOME": str(workspace.folder / "state")}
        with predictor(workspace, log, *options, env=env) as process:
            found = [json.loads(process.stdout.readline())["id"]]
            while found[-1] < count_lines(log):
                found.append(json.loads(process.stdout.readline())["id"])
            process.terminate()
            assert process.wait(60) == 0
        return found[0]

    assert first_id() == 1
    append(log, lines(5, 100))
    assert first_id() == 101
    assert first_id("--again") == 1


def test_the_state_never_goes_into_a_model(workspace, other, log):
    other.learn(log)
    before = workspace.contents(), other.contents()
    for model in (workspace.model, other.model):
        workspace.run("predict", log, "--follow", "--state", model, "--overwrite", status=2)
    assert (workspace.contents(), other.contents()) == before


def test_refused_lines_are_not_kept_out_of_sight(workspace, log):
    log.write_text(lines(11, broken_every=10))
    with predictor(workspace, log, "--output", workspace.output) as process:
        wait_for(process, lambda: count_lines(workspace.output) == 10)
    assert read_lines(workspace.output)[-1]["id"] == 11
    assert not list(workspace.folder.glob(".*.state/rejected.jsonl"))
