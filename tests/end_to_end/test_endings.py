"""Every command ends, as a process of its own, when it fails or is told to stop."""

import contextlib
import gzip
import os
import random
import socket
import threading
import time
from pathlib import Path

import polars as pl
import pytest

from tests.cli import Process, run
from tests.end_to_end.workspace import count_lines, lines, read_lines, send, wait_for

ROWS = "".join(f"{n / 7},{'ab'[n % 2]}\n" for n in range(200_000))  # more than is read ahead
TABLE = f"x,y\n{ROWS}"
ARFF = f"@relation r\n@attribute x numeric\n@attribute y {{a,b}}\n@data\n{ROWS}"
BY_Y = ("--label", "y")


def fails(*arguments, status, saying):
    assert saying in run(*arguments, stdin="", status=status).stderr


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    (folder / "t.csv").write_text(TABLE)
    (folder / "t.arff").write_text(ARFF)
    pl.read_csv(folder / "t.csv").write_parquet(folder / "t.parquet")
    return folder


@pytest.mark.parametrize("name", ["t.csv", "t.arff", "t.parquet"])
@pytest.mark.parametrize("command", ["learn", "replay", "init", "crosscheck", "predict"])
def test_a_mistake_in_the_first_rows(workspace, tables, command, name):
    if command == "predict":
        workspace.learn(workspace.file(lines(5)))
        arguments, saying = ("--model", workspace.model), "knows none of the fields"
    else:
        arguments = (
            "--label",
            "nope",
            *(("--model", workspace.model) if command == "learn" else ()),
        )
        saying = "There is no label 'nope'"
    fails(command, tables / name, *arguments, status=2, saying=saying)


WIDE = ",".join(f"c{n}" for n in range(10_001))
BAD_INPUTS = {
    "strict": (f"x,y\n1,a\n2\n{ROWS}", ("--strict",), 1, "--strict"),
    "mostly refused": ("x,y\n" + "1,a\n2,a,b\n3\n" * 70_000, (), 1, "were refused"),
    "too many classes": (TABLE.replace("x,y", "y,x"), (), 1, "10,000 classes"),
    "no header": (ROWS, (), 2, "--no-header"),
    "reordered header": ("x,z,y\n1,2,a\ny,x,z\n" + "a,1,2\n" * 200_000, (), 1, "order"),
    "unclear decimal mark": ("x;y\n" + "1,234;a\n" * 200_000, (), 2, "--decimal"),
    "too wide": (f"{WIDE},y\n{WIDE},a\n", (), 1, "10,000"),
    "dates as numbers": (
        "t,y\n" + "20260301,a\n" * 200_000,
        ("--time", "t", "--half-life", "1d"),
        2,
        "2026-03-01",
    ),
    "no weight": (TABLE, ("--weight", "w"), 2, "no field 'w'"),
    "endless record": ('[{"x": "' + "a" * (17 << 20), (), 1, "8 MiB"),
    "relational ARFF": (ARFF.replace("numeric", "relational"), (), 1, "relational"),
    "cut short": (gzip.compress(TABLE.encode(), 1)[:-9000], (), 1, "cut short"),
    "damaged Parquet": (b"PAR1" + bytes(100), (), 1, "Parquet"),
    "damaged zip": (b"PK\x03\x04" + bytes(100), (), 1, "unzipped"),
    "unfollowable": (gzip.compress(b"x,y\n1,a\n"), ("--follow",), 2, "cannot be followed"),
}


@pytest.mark.parametrize("case", BAD_INPUTS)
def test_bad_input(workspace, case):
    content, flags, status, saying = BAD_INPUTS[case]
    source = workspace.folder / "input"
    source.write_bytes(content.encode() if isinstance(content, str) else content)
    fails("learn", source, *BY_Y, *flags, "--model", workspace.model, status=status, saying=saying)


def test_bad_labels_beside_many_events(workspace):
    labels = workspace.file('{"key": 1, "y": "a"}\n' * 200_000, "labels.jsonl")
    arguments = workspace.file(lines(3000) * 30), "--labels", labels, "--model", workspace.model
    fails("learn", *arguments, *workspace.FLAGS, status=2, saying="--id field")


def test_a_failure_while_a_pipe_stays_open(workspace):
    with workspace.start("--strict") as process:
        send(process, lines(10, broken_every=10))
        assert process.wait(60) == 1


def test_an_output_that_cannot_be_written(workspace, tables):
    learn = "learn", tables / "t.csv", *BY_Y, "--model", workspace.model, "--output"
    fails(*learn, "/dev/full", status=1, saying="No space left")
    fails(*learn, workspace.file("mine\n"), status=2, saying="--overwrite")


def test_a_model_directory_that_cannot_serve(workspace, other, tables):
    source, model = tables / "t.csv", ("--model", workspace.model)
    fails("predict", source, *model, status=1, saying="There is no model")
    with workspace.start("--snapshot-every", 1) as first:
        send(first, lines(1))
        wait_for(first, lambda: workspace.version)
        fails("learn", source, *model, status=1, saying="Another process")
    fails("learn", source, *model, "--label", "x", status=2, saying="label")
    fails("rollback", *model, "--to", 9, status=2, saying="no snapshot 9")
    fails(
        "merge", workspace.model, workspace.model, "--model", other.model, status=2, saying="twice"
    )
    workspace.damage_newest()
    fails("learn", source, *model, status=1, saying="Every snapshot")


def test_a_port_that_is_taken(workspace, tables):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = "--model", workspace.model, "--http", taken.getsockname()[1]
        fails("learn", tables / "t.csv", *BY_Y, *arguments, status=1, saying="in use")


@pytest.fixture(scope="module")
def texts():
    """Explaining all of these takes minutes."""
    rng = random.Random(0)
    some = [" ".join(f"w{rng.randrange(3000)}" for _ in range(12)) for _ in range(2000)]
    return "t,y\n" + "".join(f"{text},k{n % 2}\n" for n, text in enumerate(some)) * 400


def lines_after_a_signal(process, output):
    """How many more it wrote, as a multiple of those in the second before."""
    wait_for(process, lambda: count_lines(output) > 3000)
    earlier = count_lines(output)
    time.sleep(1)
    before = count_lines(output)
    process.terminate()
    assert process.wait(60) == 0
    return (count_lines(output) - before) / max(before - earlier, 1000)


def test_a_signal_drops_what_was_read_ahead_of_a_file(workspace, texts):
    arguments = *BY_Y, "--model", workspace.model, "--output", workspace.output, "--explain"
    with Process("learn", workspace.file(texts, "in.csv"), *arguments) as process:
        assert lines_after_a_signal(process, workspace.output) < 2
    assert [line["id"] for line in read_lines(workspace.output)] == list(
        range(1, workspace.records + 1)
    )


def test_a_pipe_is_read_no_further_ahead_than_a_signal_can_wait_for(workspace, texts):
    arguments = *BY_Y, "--model", workspace.model, "--output", workspace.output, "--explain"
    with Process("learn", *arguments) as process:

        def write():
            with contextlib.suppress(BrokenPipeError, ValueError):
                send(process, texts)

        threading.Thread(target=write, daemon=True).start()
        assert lines_after_a_signal(process, workspace.output) < 3
    assert count_lines(workspace.output) == workspace.records


def test_a_signal_while_a_named_pipe_has_no_writer(workspace):
    os.mkfifo(pipe := workspace.folder / "pipe")
    with workspace.start(workspace.file(lines(5)), pipe, "--output", workspace.output) as process:
        wait_for(process, lambda: count_lines(workspace.output) == 5)
        process.terminate()
        assert process.wait(60) == 0
    assert workspace.records == 5


def test_a_followed_pipe_serves_one_writer_after_another(workspace):
    os.mkfifo(pipe := workspace.folder / "pipe")
    with workspace.start(pipe, "--follow", "--output", workspace.output) as process:
        pipe.write_text(lines(1))
        wait_for(process, lambda: count_lines(workspace.output) == 1)
        descriptors = Path(f"/proc/{process.pid}/fd")
        before = len(list(descriptors.glob("*")))
        for n in range(1, 30):
            pipe.write_text(lines(1, n))
            wait_for(process, lambda n=n: count_lines(workspace.output) > n)
        assert len(list(descriptors.glob("*"))) < before + 10
        process.terminate()
        assert process.wait(60) == 0
    assert workspace.records == 30
