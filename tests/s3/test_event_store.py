"""The events that wait for their labels, with a model in a bucket."""

import os
import shutil
from pathlib import Path
from unittest import mock

import pytest

from stream_nb import NaiveBayes
from stream_nb.snapshots.directory import ModelDirectory
from stream_nb.snapshots.s3 import Bucket
from tests.cli import run
from tests.labels import streams as late
from tests.labels.streams import event, label, write

WAITING = [*late.FLAGS, "--time", "at", "--label-wait", "25s", "--default-label", "ok"]


class Crash(BaseException):
    """Nothing handles it, so nothing is saved."""


@pytest.fixture
def move(tmp_path_factory, monkeypatch):
    """Goes on as on a new machine."""
    return lambda: monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("machine")))


@pytest.fixture
def learn(tmp_path, url):
    def learn(records, *flags, model=url):
        source = write(tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl", records)
        return run("learn", source, *WAITING, "--model", model, *flags)

    return learn


def classes(model):
    return NaiveBayes.load(model).inspect()["classes"]


def stored(s3, url):
    return {Path(key).name: s3.cat_file(key) for key in s3.find(f"{url}/events")}


def copies(url):
    return {file.name: file.read_bytes() for file in ModelDirectory(url).path.glob("events/*")}


def test_each_machine_goes_on_from_the_bucket_alone(learn, move, url):
    stream = late.jumble(seed=1, size=60)
    for start in range(0, len(stream), 50):
        move()
        learn(stream[start : start + 50])
    expected = late.Reference(stream, wait=25, default="ok", predicts=False)
    late.assert_same_statistics(NaiveBayes.load(url), expected.model())
    assert (ModelDirectory(url).path / "events").stat().st_mode & 0o777 == 0o700


def test_old_files_leave_the_bucket_and_every_machine(learn, move, monkeypatch, s3, url):
    first_machine = os.environ["XDG_STATE_HOME"]
    learn([event(0, 0, note="secret")])
    assert b"secret" in b"".join(copies(url).values())
    move()
    learn([label(0, "bad", 1), *(event(n, 100 * n) for n in range(1, 7))], "--snapshot-every", 1)
    for version in (directory := ModelDirectory(url)).versions()[:-5]:  # kept for their hour
        directory.store.remove(version)
    learn([event(7, 700)])
    assert b"secret" not in b"".join(stored(s3, url).values())
    assert copies(url).items() <= stored(s3, url).items()
    monkeypatch.setenv("XDG_STATE_HOME", first_machine)
    learn([label(7, "bad", 701)])
    assert copies(url).items() <= stored(s3, url).items()
    assert classes(url) == {"ok": 6, "bad": 2}


def test_a_crash_between_the_upload_and_the_snapshot_leaves_nothing(learn, move, s3, url, tmp_path):
    learn([event(1, 1), event(2, 2)])
    before, later = stored(s3, url), write(tmp_path / "later", [label(1, "bad", 3), event(3, 4)])
    with mock.patch.object(Bucket, "create", side_effect=Crash), pytest.raises(Crash):
        run("learn", later, "--model", url)
    assert (left_over := stored(s3, url).keys() - before.keys())
    run("learn", later, "--model", url)
    assert not left_over & (stored(s3, url) | copies(url)).keys()
    move()
    learn([label(2, "bad", 5), label(3, "odd", 6)])
    assert classes(url) == {"bad": 2, "odd": 1}


def test_an_upload_that_fails_names_the_bucket_and_loses_nothing(learn, move, url, tmp_path):
    learn([event(1, 1)])
    later = write(tmp_path / "later", [label(1, "bad", 3), event(2, 4)])
    with mock.patch.object(Bucket, "attach", side_effect=OSError("Slow down")):
        assert f"{url}: Slow down" in run("learn", later, "--model", url, status=1).stderr
    run("learn", later, "--model", url)
    move()
    learn([label(2, "odd", 5)])
    assert classes(url) == {"bad": 1, "odd": 1}


def test_a_damaged_copy_is_fetched_again(learn, url):
    learn([event(1, 1), event(2, 2)])
    for file in ModelDirectory(url).path.glob("events/*.arrow"):
        file.write_bytes(b"damaged")
    learn([label(1, "bad", 3)])
    assert classes(url) == {"ok": 1, "bad": 1}


def test_a_rollback_and_a_merge_on_other_machines_take_the_events_along(
    learn, move, s3, url, tmp_path
):
    learn([event("a", 0)])
    learn([event("poison", 1), label("a", "bad", 2)])
    move()
    run("rollback", "--model", url, "--to", 1)
    learn([event("b", 3, y="ok")], model=tmp_path / "other")
    move()
    run("merge", url, tmp_path / "other", "--model", merged := f"{url}-merged")
    s3.rm(url, recursive=True)
    move()
    learn([label("a", "odd", 4), label("poison", "bad", 5)], model=merged)
    assert classes(merged) == {"odd": 1, "ok": 1}


def test_predictors_never_fetch_it(learn, move, s3, url, tmp_path):
    learn([event(1, 0), event(2, 1, 9.0), label(2, "bad", 2)])
    move()
    shutil.rmtree(home := os.environ["XDG_STATE_HOME"])
    probe = write(tmp_path / "probe", [event(3, amount=9.0)])
    with mock.patch.object(Bucket, "fetch", side_effect=Crash):
        assert run("predict", probe, "--model", url).lines[0]["prediction"] == "bad"
        assert classes(url) == {"ok": 1, "bad": 1}
        assert not Path(home).exists()
        run("promote", "--model", url, "--to", f"{url}-live")
    assert not stored(s3, f"{url}-live")
