"""The command on a pipe that stays open, under signals and at a terminal."""

import contextlib
import json
import os
import pty
import select
import signal
import subprocess
import sys

import pytest

from tests.cli import Process
from tests.end_to_end.workspace import count_lines, lines, send, wait_for


def answer(process, text):
    send(process, text)
    wait_for(process, lambda: select.select([process.stdout], [], [], 0)[0])
    return json.loads(process.stdout.readline())


def test_one_line_is_answered_and_saved_with_no_further_input(workspace):
    arguments = (
        "--label",
        "y",
        "--model",
        workspace.model,
        "--output",
        "-",
        "--snapshot-every",
        "200ms",
    )
    with Process("learn", *arguments) as process:
        assert answer(process, lines(1)) == {"id": 1, "prediction": None, "probabilities": {}}
        wait_for(process, lambda: workspace.version == 1)
        assert workspace.records == 1
        assert answer(process, lines(1, 1))["prediction"] == json.loads(lines(1))["y"]
        wait_for(process, lambda: workspace.version == 2)
        assert workspace.records == 2


def test_predict_answers_each_line_from_the_newest_snapshot(workspace):
    workspace.learn(workspace.file('{"colour": "red", "y": "old"}\n'))
    with Process("predict", "--model", workspace.model) as process:
        assert answer(process, '{"colour": "red"}\n')["prediction"] == "old"
        workspace.learn(workspace.file('{"colour": "red", "y": "new"}\n' * 5))
        wait_for(process, lambda: answer(process, '{"colour": "red"}\n')["prediction"] == "new")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_all_whole_records_of_a_pipe(workspace, number):
    with workspace.start("--output", workspace.output, "--snapshot-every", "1h") as process:
        send(process, lines(20) + '{"n": "unfinished", "si')
        wait_for(process, lambda: count_lines(workspace.output) == 20)
        process.send_signal(number)
        assert process.wait(60) == 0
        assert b"0 rejected" in process.stderr.read()
    assert workspace.records == 20


def test_a_signal_saves_the_log_record_that_waits_for_more_lines(workspace):
    flags = "--pattern", r"(?P<y>[A-Z]+) (?P<line>.*)", "--multiline", "^[A-Z]", "--label", "y"
    with Process(
        "learn", *flags, "--model", workspace.model, "--output", workspace.output
    ) as process:
        send(process, "INFO all is well\nERROR it broke\n  at main\nWARN unfini")
        wait_for(process, lambda: count_lines(workspace.output) >= 1)
        process.terminate()
        assert process.wait(60) == 0
    assert workspace.summary()["classes"] == {"INFO": 1, "ERROR": 1}


def test_a_signal_in_a_file_stops_it_where_the_next_run_goes_on(workspace, other):
    source = workspace.file(lines(3000) * 60)
    with workspace.start(source, "--follow", "--snapshot-every", 1000) as process:
        wait_for(process, lambda: workspace.version)
        process.terminate()
        assert process.wait(60) == 0
    for each in (workspace, other):
        each.learn(source)
    assert workspace.summary() == other.summary()


def test_a_signal_that_comes_twice_in_the_last_snapshot_lets_it_finish(workspace):
    script = """
import signal
from stream_nb.cli import main
from stream_nb.snapshots import format
write = format.write
def interrupted(*given):
    signal.raise_signal(signal.SIGTERM)
    signal.raise_signal(signal.SIGTERM)
    write(*given)
format.write = interrupted
main()
"""
    command = [sys.executable, "-c", script, "learn", "--label", "y", "--model", workspace.model]
    subprocess.run([*command, "--snapshot-every", "1h"], input=lines(5).encode(), check=True)
    assert workspace.records == 5


def test_a_reader_that_leaves_ends_the_command_quietly(workspace):
    source = workspace.file(lines(5000))
    workspace.learn(source)
    with Process("predict", source, "--model", workspace.model) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_terminal_shows_progress_and_keeps_its_cursor(workspace):
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows(text):
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(screen, 1 << 16))
        return text in shown

    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with workspace.start("--snapshot-every", 20, stderr=terminal, env=environment) as process:
        send(process, lines(20, broken_every=10))
        wait_for(process, lambda: shows(b"2 rejected  snapshot 1"))
    os.close(screen)
    os.close(terminal)
    assert b"20 records" in shown
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l")  # though it was killed


def test_help_loads_no_heavy_library():
    script = """
import sys
from stream_nb.cli import app
for command in [[], *([name] for name in app.commands)]:
    app([*command, "--help"], standalone_mode=False)
print(sorted({"numba", "numpy", "polars", "river"} & set(sys.modules)))
"""
    shown = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "--snapshot-every" in shown
    assert shown.endswith("\n[]\n")
