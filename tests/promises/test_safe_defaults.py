"""No file is overwritten unasked, and no secret or terminal code is passed on."""

import json

import pytest

from tests.cli import run
from tests.promises.scene import lines, read_lines


@pytest.mark.parametrize("flag", ["--output", "--rejected"])
@pytest.mark.parametrize("command", ["learn", "predict", "replay"])
def test_an_existing_file_is_overwritten_only_when_asked(scene, command, flag):
    scene.learn(scene.file(lines(5, 100)))
    source, target = scene.file(lines(4, broken_every=4)), scene.file("precious", "out.jsonl")
    where = scene.FLAGS if command == "replay" else ("--model", scene.model)
    assert "--overwrite" in run(command, source, *where, flag, target, status=2).stderr
    assert target.read_text() == "precious"
    run(command, source, *where, flag, target, "--overwrite")
    assert len(read_lines(target)) == (3 if flag == "--output" else 1)


def test_the_source_is_never_the_output(scene):
    source = scene.file(lines(4))
    scene.learn(source, "--output", source, "--overwrite", status=2)
    assert source.read_text() == lines(4)


def test_learn_continues_its_own_output_and_keeps_what_others_added(scene):
    scene.learn(scene.file(lines(2)), "--output", scene.output)
    with scene.output.open("a") as file:
        file.write('{"id": "added"}')
    scene.learn(scene.file(lines(3)), "--output", scene.output)
    assert [line["id"] for line in read_lines(scene.output)] == ["r0", "r1", "added", "r2"]


@pytest.mark.parametrize("first", [0, 2])
def test_a_file_that_took_the_place_of_its_output_is_not_its_own(scene, first):
    scene.learn(scene.file(lines(first)), "--output", scene.output)
    scene.output.write_text("precious" * 100)
    scene.learn(scene.file(lines(4)), "--output", scene.output, status=2)
    assert scene.output.read_text() == "precious" * 100


def test_the_output_of_a_removed_model_is_left_alone(scene):
    source = scene.file(lines(4))
    scene.learn(source, "--output", scene.output)
    scene.snapshots[0].unlink()
    scene.learn(source, "--output", scene.output, status=2)
    assert len(read_lines(scene.output)) == 4


def test_a_damaged_ledger_cuts_nothing(scene):
    scene.learn(scene.file(lines(10, broken_every=10)))
    (scene.model / "outputs.json").write_text("{")
    assert "is damaged" in scene.learn(scene.file(lines(20, broken_every=10))).stderr
    assert len(read_lines(scene.rejected)) == 2


def test_a_password_in_a_url_is_refused_and_not_repeated(scene):
    result = scene.learn("kafka://user:hunter2@127.0.0.1/topic", status=2)
    assert "hunter2" not in result.stderr
    assert not scene.snapshots


def test_text_from_the_input_cannot_drive_the_terminal(scene):
    code = "\x1bc[bold]"  # resets a terminal, and is no colour code, which would be dropped
    rows = [{code: code + label, "y": code + label} for label in "aab"]
    source = scene.file("\n".join(map(json.dumps, rows)))
    learned = scene.run("learn", source, "--label", "y")
    shown = scene.run("inspect").stdout
    assert "\x1b" not in learned.stderr + shown
    assert "\\x1bc[bold]a" in shown
