"""With --multiline, the lines of a stack trace belong to the record before them."""

import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.formats.log_lines import LogLines
from tests.cli import COMMAND, run
from tests.input.table import kept
from tests.records.reading import contents, cut

PATTERN, START = r"(?P<level>\w+) (?P<text>.*)", "INFO|ERROR"
OPTIONS = "--pattern", PATTERN, "--multiline", START
TRACE = "failed\nTraceback (most recent call last):\n  File x\n\nValueError: no"
LOG = f"INFO started\nERROR {TRACE}\nINFO done\n"


def test_a_stack_trace_is_part_of_its_record(write):
    assert kept(write("x.log", LOG), ["level", "text"], *OPTIONS, label="level") == [
        {"level": "INFO", "text": "started"},
        {"level": "ERROR", "text": TRACE},
        {"level": "INFO", "text": "done"},
    ]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (None, {"line": "1 failed ERROR\nat some place"}),
        (r"(?P<text>.*) (?P<level>\w+)", {"text": "1 failed", "level": "ERROR"}),
        (r"(?P<level>[A-Z]+)\n(?P<trace>.*)", {"level": "ERROR", "trace": "at some place"}),
        (r"at (?P<level>\w+)", None),
    ],
)
def test_the_first_line_decides_where_the_fields_are(pattern, expected):
    tables = cut(LogLines(pattern, r"\d"), b"1 failed ERROR\nat some place\n")
    assert contents(tables) == [(1, expected)]


def test_a_line_in_colour_starts_a_record():
    tables = cut(LogLines(None, START), b"INFO a\n\x1b[1;31mERROR b\x1b[0m\n at c\n")
    assert [line for line, _ in contents(tables)] == [1, 2]


@given(
    st.lists(st.sampled_from([b"INFO a", b"ERROR b", b" at c", b"\n", b"\r\n", b"\r", b"\xff"])),
    st.integers(1, 9),
)
def test_records_are_the_same_however_they_arrive(parts, step):
    data, log = b"".join(parts), LogLines(PATTERN, START)
    tables = cut(log, data, step)
    assert contents(tables) == contents(cut(log, data))
    originals = b"".join(table.original(i) for table in tables for i in range(table.size))
    assert originals.count(b"c") == data.count(b"c")


def test_more_records_than_a_table_holds_come_through_a_pipe():
    report = run("replay", "--label", "level", "--json", *OPTIONS, stdin=LOG * 700).json
    assert (report["records"], report["rejected"]) == (2100, 0)


def test_a_longer_log_goes_on_and_a_late_part_of_a_trace_joins_its_record(write, tmp_path):
    learn = "--label", "level", "--text", "text", *OPTIONS, "--model", tmp_path / "model"
    run("learn", write("x.log", LOG), *learn)
    run("learn", write("x.log", LOG + "Caused by this\n" + LOG), *learn)
    assert run("inspect", *learn[-2:], "--json").json["records"] == 6
    run("learn", tmp_path / "x.log", *learn[:-1], tmp_path / "at-once")
    resumed, at_once = (
        run("inspect", "--model", tmp_path / name, "--json").json for name in ("model", "at-once")
    )
    assert resumed["fields"] == at_once["fields"]


def test_a_followed_record_waits_for_the_rest_of_its_trace(write):
    source = write("x.log", "INFO started\nERROR failed\n")
    flags = "--label", "level", "--follow", "--output", "-", "--keep", "text", *OPTIONS
    command = ["timeout", "60", COMMAND, "replay", source, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["text"] == "started"
            with source.open("a") as file:
                file.write("Caused by this\nINFO done\n")
            assert json.loads(process.stdout.readline())["text"] == "failed\nCaused by this"
        finally:
            process.terminate()


def test_lines_that_do_not_match_name_the_option(write):
    options = "--label", "level", "--pattern", "^(?P<level>INFO|ERROR) (?P<text>.*)"
    source = write("x.log", f"ERROR {TRACE}\n" * 5)
    assert "give --multiline" in run("replay", source, *options, status=1).stderr
