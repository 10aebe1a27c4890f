"""A learner's output files hold each line once, however they are rotated."""

import shutil

import pytest

from tests.cli import Process
from tests.end_to_end.test_crashes import crash_before_saving
from tests.end_to_end.workspace import count_lines, lines, read_lines, wait_for


def rename(path, to):
    path.rename(to)


def copy_and_truncate(path, to):
    shutil.copy(path, to)
    path.write_bytes(b"")


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def ids(*paths):
    return [line["id"] for path in paths for line in read_lines(path)]


ROTATIONS = pytest.mark.parametrize("rotate", [rename, copy_and_truncate])


@ROTATIONS
def test_a_rotation_and_then_a_crash(workspace, rotate):
    source, old = workspace.file(lines(130)), workspace.folder / "out.1"
    arguments = source, "--output", workspace.output, "--snapshot-every", 100
    with workspace.start(*arguments, "--follow") as process:
        wait_for(process, lambda: count_lines(workspace.output) == 130)
        rotate(workspace.output, old)
        append(source, lines(50, 130))
        wait_for(process, lambda: count_lines(workspace.output) == 50)
    workspace.learn(*arguments)
    assert ids(old, workspace.output) == [f"r{n}" for n in range(180)]


@ROTATIONS
def test_a_crash_and_then_a_rotation(workspace, rotate):
    source, old = workspace.file(lines(100)), workspace.folder / "out.jsonl.1"
    workspace.learn(source, "--output", workspace.output)
    append(source, lines(50, 100))
    crash_before_saving(workspace, source, after_lines=150)
    rotate(workspace.output, old)
    workspace.learn(source, "--output", workspace.output)
    assert ids(old, workspace.output) == [f"r{n}" for n in range(150)]


@ROTATIONS
@pytest.mark.parametrize("command", ["learn", "predict"])
def test_a_table_begins_with_its_header_again(workspace, rotate, command):
    workspace.learn(workspace.file(lines(5, 100), "earlier.jsonl"))
    source, output, old = (
        workspace.file(lines(3)),
        workspace.folder / "o.csv",
        workspace.folder / "o.csv.1",
    )
    with Process(
        command, source, "--follow", "--model", workspace.model, "--output", output
    ) as process:
        wait_for(process, lambda: count_lines(output) == 4)
        rotate(output, old)
        append(source, lines(2, 3))
        wait_for(process, lambda: count_lines(output) == 3)
    assert [line.split(",")[0] for line in output.read_text().splitlines()] == ["id", "r3", "r4"]
    assert count_lines(old) == 4


def test_a_crash_never_cuts_another_file_with_the_same_lines(workspace):
    source, kept = workspace.file(lines(100)), workspace.folder / "out-baseline.jsonl"
    workspace.learn(source, "--output", workspace.output)
    append(source, lines(50, 100))
    crash_before_saving(workspace, source, after_lines=150)
    workspace.output.rename(kept)
    assert "written again" in workspace.learn(source, "--output", workspace.output).stderr
    assert count_lines(kept) == 150


def test_a_log_is_found_again_after_a_crash_before_any_snapshot_was_due(workspace):
    log = workspace.file(lines(100), "app.log")
    arguments = log, "--follow", "--output", workspace.output, "--snapshot-every", "1h"
    with workspace.start(*arguments) as process:
        wait_for(process, lambda: count_lines(workspace.output) == 100)
    log.rename(workspace.folder / "app.log.1")
    log.write_text(lines(10, 100))
    with workspace.start(*arguments) as process:
        wait_for(process, lambda: '"r109"' in workspace.output.read_text())
    assert [line["id"] for line in read_lines(workspace.output)] == [f"r{n}" for n in range(110)]
