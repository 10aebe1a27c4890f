"""No file is overwritten unasked, and no secret or terminal code is passed on."""

import json

import pytest

from tests.cli import run
from tests.end_to_end.workspace import lines, read_lines


@pytest.mark.parametrize("flag", ["--output", "--rejected"])
@pytest.mark.parametrize("command", ["learn", "predict", "replay"])
def test_an_existing_file_is_overwritten_only_when_asked(workspace, command, flag):
    workspace.learn(workspace.file(lines(5, 100)))
    source, target = (
        workspace.file(lines(4, broken_every=4)),
        workspace.file("precious", "out.jsonl"),
    )
    where = workspace.FLAGS if command == "replay" else ("--model", workspace.model)
    assert "--overwrite" in run(command, source, *where, flag, target, status=2).stderr
    assert target.read_text() == "precious"
    run(command, source, *where, flag, target, "--overwrite")
    assert len(read_lines(target)) == (3 if flag == "--output" else 1)


def test_the_source_is_never_the_output(workspace):
    source = workspace.file(lines(4))
    workspace.learn(source, "--output", source, "--overwrite", status=2)
    assert source.read_text() == lines(4)


def test_learn_continues_its_own_output_and_keeps_what_others_added(workspace):
    workspace.learn(workspace.file(lines(2)), "--output", workspace.output)
    with workspace.output.open("a") as file:
        file.write('{"id": "added"}')
    workspace.learn(workspace.file(lines(3)), "--output", workspace.output)
    assert [line["id"] for line in read_lines(workspace.output)] == ["r0", "r1", "added", "r2"]


@pytest.mark.parametrize("first", [0, 2])
def test_a_file_that_took_the_place_of_its_output_is_not_its_own(workspace, first):
    workspace.learn(workspace.file(lines(first)), "--output", workspace.output)
    workspace.output.write_text("precious" * 100)
    workspace.learn(workspace.file(lines(4)), "--output", workspace.output, status=2)
    assert workspace.output.read_text() == "precious" * 100


def test_the_output_of_a_removed_model_is_left_alone(workspace):
    source = workspace.file(lines(4))
    workspace.learn(source, "--output", workspace.output)
    workspace.snapshots[0].unlink()
    workspace.learn(source, "--output", workspace.output, status=2)
    assert len(read_lines(workspace.output)) == 4


def test_a_damaged_ledger_cuts_nothing(workspace):
    workspace.learn(workspace.file(lines(10, broken_every=10)))
    (workspace.model / "outputs.json").write_text("{")
    assert "is damaged" in workspace.learn(workspace.file(lines(20, broken_every=10))).stderr
    assert len(read_lines(workspace.rejected)) == 2


def test_a_password_in_a_url_is_refused_and_not_repeated(workspace):
    result = workspace.learn("kafka://user:hunter2@127.0.0.1/topic", status=2)
    assert "hunter2" not in result.stderr
    assert not workspace.snapshots


def test_text_from_the_input_cannot_drive_the_terminal(workspace):
    code = "\x1bc[bold]"  # resets a terminal, and is no colour code, which would be dropped
    rows = [{code: code + label, "y": code + label} for label in "aab"]
    source = workspace.file("\n".join(map(json.dumps, rows)))
    learned = workspace.run("learn", source, "--label", "y")
    shown = workspace.run("inspect").stdout
    assert "\x1b" not in learned.stderr + shown
    assert "\\x1bc[bold]a" in shown
