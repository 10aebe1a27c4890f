"""Model directories in S3 keep the promises of those in folders."""

import contextlib
import json
import select
import signal
from pathlib import Path

import httpx
import numpy as np
import pytest

from stream_nb import NaiveBayes
from stream_nb.errors import SettingsError, SnapshotError
from stream_nb.snapshots.directory import ModelDirectory
from tests.broker import free_ports
from tests.cli import Process, run
from tests.end_to_end.workspace import Workspace, lines, send, wait_for
from tests.s3.conftest import SECRET


@pytest.fixture
def local(tmp_path):
    return Workspace(tmp_path / "local")


@pytest.fixture
def writer_elsewhere(tmp_path_factory, monkeypatch, url):
    """Makes writers that share no lock, as on different machines."""
    with contextlib.ExitStack() as stack:

        def writer():
            monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("machine")))
            return stack.enter_context(ModelDirectory(url).writer())

        yield writer


def state(records, **model):
    return {"records": records, "progress": {}, "model": model}


def newest(url):
    return ModelDirectory(url).next_number() - 1


def test_every_command_works_on_a_bucket(workspace, local, url):
    for each in (workspace, local):
        each.learn(each.file(lines(20)), "--snapshot-every", 2)
        each.learn(source := each.file(lines(30)))
    assert workspace.summary() == local.summary()
    assert workspace.run("predict", source).lines == local.run("predict", source).lines
    assert workspace.run("replay", source, "--frozen", "--json").json["records"] == 30
    kept = [row["version"] for row in workspace.run("snapshots", "--json").json]
    assert kept[-5:] == [7, 8, 9, 10, 11]
    assert len(kept) <= 7
    workspace.run("rollback", "--to", 10)
    assert workspace.records == 20
    run("merge", url, local.model, "--model", f"{url}/merged", "--again")
    assert NaiveBayes.load(f"{url}/merged").records == 50


def test_a_snapshot_can_be_copied_either_way(url, s3, tmp_path):
    model = NaiveBayes()
    model.learn_one({"colour": "red"}, 7)
    model.save(url)
    s3.get_file(f"{url}/00000001.snapshot", str(tmp_path / "00000001.snapshot"))
    NaiveBayes.load(tmp_path).save(tmp_path)
    second = max(tmp_path.glob("*.snapshot"))
    s3.put_file(str(second), f"{url}/{second.name}")
    assert (newest(url), NaiveBayes.load(url).predict_one({})) == (2, 7)


def test_kill_9_counts_each_record_once(workspace, local, url):
    source = workspace.file(lines(5000, broken_every=100))
    with workspace.start(
        source, "--follow", "--output", workspace.output, "--snapshot-every", 25
    ) as run_:
        wait_for(run_, lambda: newest(url) >= 5)
    for each in (workspace, local):
        each.learn(source, "--output", each.output)
    assert workspace.summary() == local.summary()
    assert workspace.output.read_bytes() == local.output.read_bytes()


def test_refused_records_are_uploaded_with_each_snapshot(workspace, s3, url):
    stderr = workspace.learn(
        workspace.file(lines(30, broken_every=7)), "--snapshot-every", 10
    ).stderr
    assert f"See {url}/rejected/." in stderr
    workspace.learn(workspace.file(lines(35, broken_every=7)))
    kept = b"".join(s3.cat_file(key) for key in sorted(s3.ls(f"{url}/rejected")))
    assert [json.loads(line)["line"] for line in kept.splitlines()] == [7, 14, 21, 28, 35]


def test_a_damaged_object_gives_way_to_the_one_before(workspace, s3, url):
    source = workspace.file(lines(20))
    workspace.learn(source, "--snapshot-every", 10)
    s3.pipe_file(f"{url}/00000002.snapshot", b"damaged")
    assert "is damaged" in workspace.learn(source).stderr
    assert (newest(url), workspace.records) == (3, 20)


@pytest.mark.parametrize("newer", [1, 8], ids=["its number is taken", "its number has expired"])
@pytest.mark.parametrize("moment", ["before", "during"])
def test_a_stale_writer_cannot_replace_a_newer_snapshot(writer_elsewhere, url, newer, moment):
    stale = writer_elsewhere()
    stale.publish(state(0))
    fresh, create = writer_elsewhere(), stale.directory.store.create

    def overtake():
        for n in range(newer):
            fresh.publish(state(n + 1))

    if moment == "before":
        overtake()
    else:
        stale.directory.store.create = lambda *given: (overtake(), create(*given))
    with pytest.raises(SnapshotError, match="Another process has written"):
        stale.publish(state(-1))
    assert ModelDirectory(url).load().state["records"] == newer
    assert fresh.publish(state(99)).number == newer + 2


def test_a_snapshot_of_several_parts_is_conditional_too(writer_elsewhere, url):
    store = writer_elsewhere().directory.store
    writer_elsewhere().publish(state(1, zeros=np.zeros(14_000_000)))
    with pytest.raises(FileExistsError):
        store.create(1, lambda file: file.truncate(110_000_000))
    assert len(ModelDirectory(url).load().state["model"]["zeros"]) == 14_000_000


def test_a_model_begun_again_shares_nothing_with_the_removed_one(workspace, s3, url):
    workspace.learn(workspace.file(lines(5)))
    before = ModelDirectory(url).path
    assert ModelDirectory(f"{url}/").path == before
    s3.rm(url, recursive=True)
    assert ModelDirectory(url).path != before


def test_a_predictor_answers_through_an_outage_and_then_moves_on(workspace, server):
    def answer():
        send(process, '{"colour": "red"}\n')
        wait_for(process, lambda: select.select([process.stdout], [], [], 0)[0])
        return json.loads(process.stdout.readline())["prediction"]

    workspace.learn(workspace.file('{"colour": "red", "y": "old"}\n'))
    with Process("predict", "--model", workspace.model) as process:
        assert answer() == "old"
        server.send_signal(signal.SIGSTOP)
        try:
            for _ in range(6):  # past the time of the next look
                select.select([], [], [], 0.5)
                assert answer() == "old"
        finally:
            server.send_signal(signal.SIGCONT)
        workspace.learn(workspace.file('{"colour": "red", "y": "new"}\n' * 5))
        wait_for(process, lambda: answer() == "new")


def test_mistakes_are_explained_without_the_secret(workspace, url, monkeypatch):
    source = workspace.file(lines(5))
    assert "There is no model" in workspace.run("inspect", status=1).stderr
    for wrong in (f"s3://key:{SECRET}@models/m", "gs://models/m", "s3://"):
        assert SECRET not in run("inspect", "--model", wrong, status=2).stderr
    with pytest.raises(SettingsError, match="plain text"):
        NaiveBayes().save(Path(url))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"wrong-{SECRET}")
    stderr = workspace.learn(source, status=1).stderr
    assert "the credentials" in stderr
    assert SECRET not in stderr


def test_what_was_posted_to_a_killed_server_reaches_the_bucket(workspace, url):
    (port,) = free_ports(1)
    arguments = "serve", "--learn", "--label", "y", "--model", url, "--http", f"127.0.0.1:{port}"

    def posted():
        with contextlib.suppress(httpx.ConnectError):
            address = f"http://127.0.0.1:{port}/learn"
            return httpx.post(address, json={"colour": "red", "y": "a"}, timeout=180).is_success

    with Process(*arguments, "--snapshot-every", "1h") as process:
        wait_for(process, posted)
        wait_for(process, lambda: newest(url))  # the first record is saved at once
        assert posted()
    assert workspace.records == 1
    with Process(*arguments) as process:
        wait_for(process, posted)
        process.terminate()
        assert process.wait(120) == 0
    assert workspace.records == 3
