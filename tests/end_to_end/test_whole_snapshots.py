"""A snapshot is whole or absent, and a directory has one writer."""

import pytest

from stream_nb import NaiveBayes
from stream_nb.errors import SnapshotError
from tests.end_to_end.workspace import lines, send, wait_for


@pytest.mark.parametrize("command", ["inspect", "predict", "learn"])
def test_a_damaged_snapshot_gives_way_to_the_one_before_loudly(workspace, command):
    source = workspace.file(lines(30))
    workspace.learn(source, "--snapshot-every", 20)
    workspace.damage_newest()
    assert workspace.records == 20
    name = workspace.snapshots[-1]
    result = workspace.run(command, *([] if command == "inspect" else [source]))
    assert f"Warning: The snapshot {name} is damaged" in result.stderr


def test_learn_does_not_start_afresh_when_every_snapshot_is_damaged(workspace):
    source = workspace.file(lines(30))
    workspace.learn(source)
    workspace.damage_newest()
    before = workspace.contents()
    assert "Every snapshot" in workspace.learn(source, status=1).stderr
    assert workspace.contents() == before


def test_a_half_written_snapshot_is_ignored_and_cleared_away(workspace):
    workspace.learn(workspace.file(lines(30)))
    partial = workspace.model / "00000002-20260101T000000Z.snapshot.partial"
    partial.write_bytes(workspace.snapshots[0].read_bytes()[:100])
    assert workspace.run("inspect").stderr == ""
    workspace.learn(workspace.file(lines(40)))
    assert not partial.exists()


def test_old_snapshots_are_removed(workspace):
    workspace.learn(workspace.file(lines(40)), "--snapshot-every", 2)
    kept = [row["version"] for row in workspace.run("snapshots", "--json").json]
    assert kept[0] == 1
    assert kept[-5:] == [16, 17, 18, 19, 20]
    assert len(kept) <= 7  # one more if the hour turned


def test_one_writer_holds_the_directory_and_readers_go_on(workspace):
    source = workspace.file(lines(30, 10))
    with workspace.start("--snapshot-every", 10) as process:
        send(process, lines(10))
        wait_for(process, lambda: workspace.version)
        for arguments in (["learn", source], ["rollback", "--to", 1], ["merge", workspace.model]):
            assert "Another process is writing" in workspace.run(*arguments, status=1).stderr
        with pytest.raises(SnapshotError, match="Another process"):
            NaiveBayes.load(workspace.model).save(workspace.model)
        assert len(workspace.run("predict", source).lines) == 30
    workspace.learn(source)  # the lock went with the process
    assert workspace.records == 40


def test_readers_leave_the_directory_as_it_is(workspace):
    source = workspace.file(lines(30, broken_every=10))
    workspace.learn(source)
    before = workspace.contents()
    for arguments in (["predict", source], ["inspect"], ["snapshots"]):
        workspace.run(*arguments)
    assert workspace.contents() == before


@pytest.mark.parametrize(
    "arguments", [["predict"], ["inspect"], ["snapshots"], ["rollback", "--to=1"]]
)
def test_a_missing_model_is_explained_and_not_created(workspace, arguments):
    assert "There is no model in" in workspace.run(*arguments, status=1).stderr
    assert not workspace.model.exists()


def test_a_file_is_no_model_directory(workspace):
    source = workspace.file(lines(3))
    workspace.model = source
    assert "Not a directory" in workspace.learn(source, status=1).stderr
    assert source.read_text() == lines(3)
