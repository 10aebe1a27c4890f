"""A learner's output files hold each line once, however they are rotated."""

import shutil

import pytest

from tests.cli import Process
from tests.promises.scene import count_lines, lines, read_lines, wait_for
from tests.promises.test_crashes import crash_before_saving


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
def test_a_rotation_and_then_a_crash(scene, rotate):
    source, old = scene.file(lines(130)), scene.folder / "out.1"
    arguments = source, "--output", scene.output, "--snapshot-every", 100
    with scene.start(*arguments, "--follow") as process:
        wait_for(process, lambda: count_lines(scene.output) == 130)
        rotate(scene.output, old)
        append(source, lines(50, 130))
        wait_for(process, lambda: count_lines(scene.output) == 50)
    scene.learn(*arguments)
    assert ids(old, scene.output) == [f"r{n}" for n in range(180)]


@ROTATIONS
def test_a_crash_and_then_a_rotation(scene, rotate):
    source, old = scene.file(lines(100)), scene.folder / "out.jsonl.1"
    scene.learn(source, "--output", scene.output)
    append(source, lines(50, 100))
    crash_before_saving(scene, source, after_lines=150)
    rotate(scene.output, old)
    scene.learn(source, "--output", scene.output)
    assert ids(old, scene.output) == [f"r{n}" for n in range(150)]


@ROTATIONS
@pytest.mark.parametrize("command", ["learn", "predict"])
def test_a_table_begins_with_its_header_again(scene, rotate, command):
    scene.learn(scene.file(lines(5, 100), "earlier.jsonl"))
    source, output, old = scene.file(lines(3)), scene.folder / "o.csv", scene.folder / "o.csv.1"
    with Process(
        command, source, "--follow", "--model", scene.model, "--output", output
    ) as process:
        wait_for(process, lambda: count_lines(output) == 4)
        rotate(output, old)
        append(source, lines(2, 3))
        wait_for(process, lambda: count_lines(output) == 3)
    assert [line.split(",")[0] for line in output.read_text().splitlines()] == ["id", "r3", "r4"]
    assert count_lines(old) == 4


def test_a_crash_never_cuts_another_file_with_the_same_lines(scene):
    source, kept = scene.file(lines(100)), scene.folder / "out-baseline.jsonl"
    scene.learn(source, "--output", scene.output)
    append(source, lines(50, 100))
    crash_before_saving(scene, source, after_lines=150)
    scene.output.rename(kept)
    assert "written again" in scene.learn(source, "--output", scene.output).stderr
    assert count_lines(kept) == 150


def test_a_log_is_found_again_after_a_crash_before_any_snapshot_was_due(scene):
    log = scene.file(lines(100), "app.log")
    arguments = log, "--follow", "--output", scene.output, "--snapshot-every", "1h"
    with scene.start(*arguments) as process:
        wait_for(process, lambda: count_lines(scene.output) == 100)
    log.rename(scene.folder / "app.log.1")
    log.write_text(lines(10, 100))
    with scene.start(*arguments) as process:
        wait_for(process, lambda: '"r109"' in scene.output.read_text())
    assert [line["id"] for line in read_lines(scene.output)] == [f"r{n}" for n in range(110)]
