"""No record vanishes."""

import base64

import pytest

from tests.cli import run
from tests.end_to_end.workspace import lines, read_lines

WRONG = '{"n": "w", "size": "large", "y": "a"}\n'


def test_learn_keeps_each_with_its_position_and_cause(workspace):
    source = workspace.file(lines(3) + WRONG + "\n{cut\n" + lines(3, 3) + '{"size": 1}\n')
    stderr = workspace.learn(source).stderr
    assert "Read 9 records" in stderr
    assert "1 unlabelled, 2 rejected" in stderr
    assert workspace.records == 6
    wrong, cut = read_lines(workspace.rejected)
    assert (wrong["source"], wrong["position"], wrong["line"]) == (str(source), 4, 4)
    assert wrong["record"] == WRONG.strip()
    assert "'large'" in wrong["cause"]
    assert (cut["position"], cut["line"], cut["record"]) == (5, 6, "{cut")


def test_bytes_that_are_not_text_are_kept_exactly(workspace):
    source = workspace.file("")
    source.write_bytes(lines(3).encode() + b'{"y": "\xff"}\n' + '{"y": "é"}\n'.encode())
    workspace.learn(source, "--encoding", "utf-8")
    (entry,) = read_lines(workspace.rejected)
    assert base64.b64decode(entry["record_base64"]) == b'{"y": "\xff"}'


def test_later_runs_add_to_the_file_also_after_it_was_emptied(workspace):
    workspace.learn(workspace.file(lines(10, broken_every=10)))
    workspace.learn(workspace.file(lines(20, broken_every=10)))
    assert [entry["line"] for entry in read_lines(workspace.rejected)] == [10, 20]
    workspace.rejected.unlink()
    workspace.learn(workspace.file(lines(30, broken_every=10)))
    assert [entry["line"] for entry in read_lines(workspace.rejected)] == [30]


def test_other_commands_report_every_one_on_stderr(workspace):
    source = workspace.file(lines(100, broken_every=4))
    workspace.learn(source)
    for result in (workspace.run("predict", source), run("replay", source, *workspace.FLAGS)):
        assert all(f"line {n}:" in result.stderr for n in range(4, 101, 4))


@pytest.mark.parametrize("command", ["learn", "predict"])
def test_they_can_be_sent_elsewhere(workspace, command):
    workspace.learn(workspace.file(lines(5, 100)))
    target = workspace.folder / "refused.jsonl"
    workspace.run(command, workspace.file(lines(20, broken_every=10)), "--rejected", target)
    assert [entry["line"] for entry in read_lines(target)] == [10, 20]
    assert not workspace.rejected.exists()


def test_strict_stops_at_the_first_and_resumes_there(workspace):
    source = workspace.file(lines(25, broken_every=10))
    assert "line 10" in workspace.learn(source, "--strict", status=1).stderr
    assert workspace.records == 9
    assert "line 10" in workspace.learn(source, "--strict", status=1).stderr
    workspace.learn(workspace.file(lines(25)), "--strict")
    assert workspace.records == 25


@pytest.mark.parametrize("every", ["10s", 100])
def test_a_source_that_is_mostly_refused_is_not_saved(workspace, every):
    good = workspace.file(lines(30), "good.jsonl")
    bad = workspace.file(lines(499, 100) + WRONG * 501 + lines(2000, 1000), "bad.jsonl")
    stderr = workspace.learn(good, bad, "--snapshot-every", every, status=1).stderr
    assert "501 of the first 1,000 records were refused" in stderr
    assert workspace.records == 30
    assert "Skipping" not in workspace.learn(bad, status=1).stderr


def test_exactly_half_may_be_refused(workspace):
    workspace.learn(workspace.file(WRONG * 500 + lines(500) + WRONG * 2000))
    assert workspace.records == 500
    assert len(read_lines(workspace.rejected)) == 2500


def test_a_first_run_that_fails_leaves_no_settings_behind(workspace):
    source = workspace.file(WRONG * 20)
    workspace.learn(source, status=1)
    workspace.run("learn", source, "--label", "y", "--categorical", "size")
    assert workspace.records == 20
