"""A writer tells its own writes from another's, whatever the server answers."""

import json

import fsspec
import numpy as np
import pytest

from stream_nb import NaiveBayes
from stream_nb.errors import SnapshotError
from stream_nb.snapshots import s3 as s3_store
from stream_nb.snapshots.directory import ModelDirectory
from tests.end_to_end.workspace import lines
from tests.s3.proxy import Fault


def rejected_lines(s3, url):
    kept = b"".join(s3.cat_file(key) for key in sorted(s3.ls(f"{url}/rejected")))
    return [json.loads(line)["line"] for line in kept.splitlines()]


def test_a_learner_goes_on_through_lost_answers_and_conflicts(s3, proxy, workspace, url):
    proxy.faults += [
        Fault("identity", 500, lands=True),
        Fault("identity", 409),
        Fault("rejected/", 500, lands=True),
        Fault("1.snapshot", 500, lands=True),
        Fault("2.snapshot", 409),
        Fault("2.snapshot", 409),
        Fault("3.snapshot", 409, lands=True),
    ]
    workspace.learn(workspace.file(lines(35, broken_every=7)), "--snapshot-every", 10)
    assert (proxy.faults, workspace.records) == ([], 30)
    assert rejected_lines(s3, url) == [7, 14, 21, 28, 35]


def test_an_upload_in_parts_whose_last_answer_is_lost(proxy, url):
    proxy.faults.append(Fault("uploadId", 500, lands=True))
    with ModelDirectory(url).writer() as writer:
        state = {"records": 1, "progress": {}, "model": {"zeros": np.zeros(14_000_000)}}
        assert (writer.publish(state).number, proxy.faults) == (1, [])


@pytest.mark.parametrize("status", [409, 500])
def test_such_an_answer_does_not_hide_another_writer(proxy, url, status):
    NaiveBayes().save(url)
    proxy.faults.append(Fault("1.snapshot", status))
    with pytest.raises(FileExistsError):
        ModelDirectory(url).store.create(1, lambda file: file.write(b"late"))
    assert (proxy.faults, NaiveBayes.load(url).records) == ([], 0)


def test_conflicts_without_end_are_not_blamed_on_another_writer(proxy, url, monkeypatch):
    monkeypatch.setattr(s3_store, "_CONFLICT_PAUSES", (0, 0))
    proxy.faults += [Fault("snapshot", 409)] * 3
    with pytest.raises(SnapshotError, match=r"Cannot write a snapshot.*ConditionalRequestConflict"):
        NaiveBayes().save(url)


def test_a_stop_before_the_snapshot_leaves_no_refused_record_twice(s3, proxy, workspace, url):
    source = workspace.file(lines(35, broken_every=7))
    proxy.faults += [Fault("2.snapshot", 403)] * 2
    workspace.learn(source, "--snapshot-every", 10, status=1)
    assert 14 in rejected_lines(s3, url)
    proxy.faults.clear()
    workspace.learn(source, "--snapshot-every", 10)
    assert rejected_lines(s3, url) == [7, 14, 21, 28, 35]


@pytest.mark.parametrize("is_new", [True, False])
@pytest.mark.parametrize(
    "put_file",
    [lambda s3, file, key, **_: s3.put(file, key), fsspec.AbstractFileSystem.put_file],
    ids=["the condition is ignored", "the client only looks first, as s3fs 0.4 does"],
)
def test_writes_that_are_not_conditional_are_refused(s3, url, monkeypatch, put_file, is_new):
    if not is_new:
        NaiveBayes().save(url)
    store = ModelDirectory(url).store
    monkeypatch.setattr(store._s3, "put_file", lambda *given, **more: put_file(s3, *given, **more))
    with pytest.raises(SnapshotError, match=r"If-None-Match.*or s3fs"), store.held():
        pass
