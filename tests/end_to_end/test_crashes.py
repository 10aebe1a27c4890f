"""However a run ends, the next one leaves what a single run would have left."""

import contextlib
import errno
import itertools
import json
import os
import random
import resource
import time
from collections import Counter
from unittest import mock

import pytest

from stream_nb import NaiveBayes
from tests.cli import run
from tests.end_to_end.workspace import (
    Workspace,
    count_lines,
    lines,
    read_lines,
    records,
    send,
    wait_for,
)
from tests.labels import streams as late


class Crash(BaseException):
    """No handler of the program's catches it."""


@contextlib.contextmanager
def crash_when(condition):
    """Crash instead of the first sync at which the condition holds."""

    def sync(_descriptor):
        if condition():
            raise Crash

    with mock.patch.object(os, "fsync", sync):
        yield


def crash_before_saving(workspace, *arguments, after_lines):
    with pytest.raises(Crash), crash_when(lambda: count_lines(workspace.output) >= after_lines):
        workspace.learn(*arguments, "--output", workspace.output)


def kill_at_random(workspace, *arguments, times):
    rng, reached = random.Random(1), []
    for _ in range(times):
        target = workspace.version + rng.randint(1, 20)
        with workspace.start(
            *arguments, "--output", workspace.output, "--snapshot-every", 25
        ) as process:
            wait_for(process, lambda target=target: workspace.version >= target)
            time.sleep(rng.random() / 50)
        reached.append(workspace.records)
    return reached


def assert_same(workspace, other):
    assert workspace.summary() == other.summary()
    assert workspace.output.read_bytes() == other.output.read_bytes()
    assert workspace.rejected.read_bytes() == other.rejected.read_bytes()


def ids(workspace):
    return [line["id"] for line in read_lines(workspace.output)]


def test_kill_9_while_learning_from_a_file(workspace, other):
    source = workspace.file(lines(30_000, broken_every=100))
    reached = kill_at_random(workspace, source, "--follow", times=4)
    assert reached == sorted(reached)
    assert 0 < reached[0] < reached[-1]
    for each in (workspace, other):
        each.learn(source, "--output", each.output)
    assert workspace.records == 29_700
    assert_same(workspace, other)


def test_kill_9_while_learning_from_three_partitions(workspace, new_topic):
    topic, sent = new_topic(partitions=3), list(records(15_000))
    topic.produce([*sent[:200], b"{broken", *sent[200:]])
    reached = kill_at_random(workspace, topic.url, times=3)
    assert 0 < reached[0] < reached[-1]
    workspace.learn(topic.url, "--until-end", "--output", workspace.output)
    assert workspace.summary()["classes"] == Counter(record["y"] for record in sent)
    assert sorted(ids(workspace)) == sorted(record["n"] for record in sent)
    assert [entry["record"] for entry in read_lines(workspace.rejected)] == ["{broken"]


def test_a_crash_at_each_step_of_each_commit(tmp_path, other):
    source = other.file(lines(25, broken_every=4))
    other.learn(source, "--output", other.output)
    for step in itertools.count():
        workspace, syncs = Workspace(tmp_path / str(step)), itertools.count()
        arguments = source, "--output", workspace.output, "--snapshot-every", 10
        try:
            with crash_when(lambda s=step, c=syncs: next(c) == s):
                workspace.learn(*arguments)
            break
        except Crash:
            workspace.learn(*arguments)
            assert_same(workspace, other)
    assert step > 15


def test_csv_output_has_one_header_after_a_crash(workspace, other):
    source = workspace.file(lines(50))
    workspace.output, other.output = workspace.folder / "out.csv", other.folder / "out.csv"
    crash_before_saving(workspace, source, "--snapshot-every", 10, after_lines=5)
    crash_before_saving(workspace, source, "--snapshot-every", 10, after_lines=25)
    for each in (workspace, other):
        each.learn(source, "--output", each.output)
    assert workspace.output.read_bytes() == other.output.read_bytes()


def test_a_run_in_between_does_not_forget_the_crash(workspace):
    source = workspace.file(lines(50))
    crash_before_saving(workspace, source, "--snapshot-every", 10, after_lines=25)
    workspace.learn(workspace.file(lines(5, 100), "between.jsonl"))
    workspace.learn(source, "--output", workspace.output)
    assert ids(workspace) == [f"r{n}" for n in range(50)]


def test_a_merge_in_between_does_not_forget_the_crash(workspace, other):
    source = workspace.file(lines(50))
    crash_before_saving(workspace, source, "--snapshot-every", 10, after_lines=25)
    other.learn(other.file(lines(5, 100)))
    workspace.run("merge", other.model, workspace.model)
    workspace.learn(source, "--output", workspace.output)
    assert ids(workspace) == [f"r{n}" for n in range(50)]
    assert workspace.records == 55


def test_a_damaged_snapshot_has_its_records_learned_and_written_again(workspace, other):
    source = workspace.file(lines(50, broken_every=7))
    workspace.learn(source, "--output", workspace.output, "--snapshot-every", 20)
    workspace.damage_newest()
    for each in (workspace, other):
        each.learn(source, "--output", each.output)
    assert_same(workspace, other)


def test_a_damaged_snapshot_does_not_cost_the_output_of_a_pipe(workspace):
    workspace.learn(
        "--output", workspace.output, "--snapshot-every", 20, stdin=lines(50, broken_every=7)
    )
    written = workspace.output.read_text(), workspace.rejected.read_text()
    workspace.damage_newest()
    workspace.learn(workspace.file(""), "--output", workspace.output)
    assert (workspace.output.read_text(), workspace.rejected.read_text()) == written


def test_a_crash_in_a_pipe_keeps_its_output_and_the_file_before_it(workspace):
    source = workspace.file(lines(1000))
    with workspace.start(
        source, "-", "--output", workspace.output, "--snapshot-every", "1h"
    ) as process:
        send(process, lines(5, 1000))
        wait_for(process, lambda: count_lines(workspace.output) == 1005)
    workspace.learn(source, "--output", workspace.output)
    assert ids(workspace) == [f"r{n}" for n in range(1005)]
    assert workspace.records == 1000


@pytest.mark.parametrize(
    ("flags", "what"), [(Workspace.NO_ID, b"a snapshot"), (Workspace.FLAGS, b"the events")]
)
def test_a_full_disk_stops_the_run_and_loses_nothing(workspace, flags, what):
    workspace.FLAGS = flags
    workspace.learn(workspace.file(lines(10)))
    many = ({"n": n, "colour": f"shade {n}", "y": "a"} for n in range(5000))
    source = workspace.file("\n".join(map(json.dumps, many)), "many.jsonl")

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    with workspace.start(source, preexec_fn=limit_files) as process:
        _, stderr = process.communicate()
    assert process.returncode == 1
    assert b"Cannot write " + what in stderr
    assert b"Traceback" not in stderr
    assert workspace.records == 10
    assert not list(workspace.model.rglob("*.partial"))
    workspace.learn(source)
    assert workspace.records == 5010


def test_a_disk_that_is_full_for_any_one_write_loses_no_event_or_label(tmp_path):
    """The run that fails tries a last snapshot, for which there is room again."""
    stream = late.jumble(seed=2, size=30)
    expected = late.Reference(stream, wait=25, default="ok", predicts=False).model()
    command = ["learn", late.write(tmp_path / "in.jsonl", stream), *late.FLAGS, "--time", "at"]
    command += ["--label-wait", "25s", "--default-label", "ok", "--snapshot-every", 30]
    with mock.patch("os.fsync") as fsync:
        run(*command, "--model", tmp_path / "whole")
        for failing in range(fsync.call_count):
            full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            fsync.side_effect = itertools.chain([None] * failing, [full], itertools.repeat(None))
            model = tmp_path / str(failing)
            assert full.strerror in run(*command, "--model", model, status=1).stderr
            run(*command, "--model", model)
            late.assert_same_statistics(NaiveBayes.load(model), expected)
