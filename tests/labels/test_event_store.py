"""The store on disk: what it keeps, who can read it, and what goes with a snapshot."""

import random
import shutil
import stat

import numpy as np
import pytest

from stream_nb import NaiveBayes
from stream_nb.labels.event_store import ID
from stream_nb.labels.segments import SortedTable
from stream_nb.snapshots.attachments import Attachments
from tests.cli import run
from tests.labels.streams import FLAGS, event, label, write
from tests.snapshots.write_fixture import FOLDER

WAITING = [*FLAGS, "--time", "at", "--label-wait", "30d", "--default-label", "ok"]
DAY = 86_400


@pytest.fixture
def learn(tmp_path):
    def learn(records, *flags, model="m", status=0):
        source = write(tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl", records)
        return run("learn", source, "--model", tmp_path / model, *flags, status=status)

    return learn


def classes(model):
    return NaiveBayes.load(model).inspect()["classes"]


@pytest.mark.parametrize("seed", range(3))
def test_a_sorted_table_is_a_mapping(seed):
    rng, table, expected = random.Random(seed), SortedTable(Attachments(), ID), {}
    for serial in range(60):
        keys = sorted(rng.sample(range(-500, 500), rng.choice([1, 5, 200])))
        table.add(np.array([(key, serial, 0) for key in keys], ID))
        expected |= dict.fromkeys(keys, serial)
        if rng.random() < 0.3:
            table.restore(table.state())
        wanted = sorted(rng.sample(range(-600, 600), rng.choice([1, 300])))
        found = {key: serial for key, serial, _ in table.find(np.array(wanted)).tolist()}
        assert found == {key: expected[key] for key in wanted if key in expected}
    assert len(table.list) < 12


def test_a_snapshot_does_not_grow_with_the_events(learn, tmp_path):
    sizes = []
    for name, count in (("few", 2000), ("many", 40_000)):
        learn([event(n, n, note="a b c") for n in range(count)], *WAITING, model=name)
        sizes.append(max(file.stat().st_size for file in (tmp_path / name).glob("*.snapshot")))
    assert sizes[1] < sizes[0] + 2000


def test_only_the_owner_can_read_it_and_predictors_do_not(learn, tmp_path):
    learn([event(1, 0), event(2, 1, 9.0), label(2, "bad", 2)], *WAITING)
    assert stat.S_IMODE((tmp_path / "m/events").stat().st_mode) == 0o700
    run("promote", "--model", tmp_path / "m", "--to", tmp_path / "live")
    assert not (tmp_path / "live/events").exists()
    shutil.rmtree(tmp_path / "m/events")
    for model in ("m", "live"):
        (answer,) = run("predict", "--model", tmp_path / model, stdin='{"amount": 9}').lines
        assert answer["prediction"] == "bad"


def test_files_go_once_no_snapshot_needs_them(learn, tmp_path):
    learn([event(n, n * DAY, note=f"secret{n}x") for n in range(3)], *WAITING)
    later = [event(n, n * DAY, note=f"secret{n}x") for n in range(3, 300)]
    learn(later, "--snapshot-every", 4)
    for snapshot in sorted((tmp_path / "m").glob("*.snapshot"))[:-5]:  # those of older hours
        snapshot.unlink()
    learn([event(300, 400 * DAY)])
    files = list((tmp_path / "m/events").iterdir())
    stored = b"".join(file.read_bytes() for file in files)
    assert b"secret1x" not in stored
    assert b"secret299x" in stored
    assert len(files) < 50


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda f: f.write_bytes(b"x")])
def test_a_damaged_file_is_named_with_a_cure_that_works(learn, tmp_path, damage):
    learn([event(1, 0), event(2, 1)], *WAITING)
    for file in (tmp_path / "m/events").glob("*.arrow"):
        damage(file)
    assert "--drop-waiting" in learn([label(1, "bad", 5)], status=1).stderr
    run("merge", tmp_path / "m", "--model", tmp_path / "m", "--drop-waiting")
    learn([event(3, 6), label(3, "bad", 7)])
    assert classes(tmp_path / "m") == {"ok": 2, "bad": 1}


def test_a_rollback_takes_the_events_back_too(learn, tmp_path):
    learn([event("a", 0, shop="x")], *WAITING)
    learn([event("b", DAY, shop="poison"), label("a", "bad", DAY)])
    run("rollback", "--model", tmp_path / "m", "--to", 1)
    learn([label("a", "odd", 2 * DAY), event("c", 50 * DAY, shop="x")])
    assert classes(tmp_path / "m") == {"odd": 1, "ok": 1}
    assert NaiveBayes.load(tmp_path / "m").inspect()["fields"]["shop"]["distinct"] == 1


@pytest.mark.parametrize("how", ["save", "merge"])
def test_the_events_go_along_to_another_directory(learn, tmp_path, how):
    learn([event(1, 0, 1e12), event(2, 1, 2.0)], *WAITING)
    if how == "save":
        model = NaiveBayes.load(tmp_path / "m")
        model.learn_one({"amount": 4.0}, "ok")
        model.save(tmp_path / "copy")
    else:
        learn([event(3, 0, 4.0, y="ok")], *WAITING, model="other")
        run("merge", tmp_path / "m", tmp_path / "other", "--model", tmp_path / "copy")
    shutil.rmtree(tmp_path / "m")
    learn([label(1, "bad", 2)], model="copy")
    ok = NaiveBayes.load(tmp_path / "copy").inspect()["fields"]["amount"]["classes"]["ok"]
    assert ok["mean"] == pytest.approx(3.0, rel=1e-12)


def test_a_model_refuses_to_run_without_its_source_of_labels(learn, tmp_path):
    reports = write(tmp_path / "reports.jsonl", [label(0, "bad", 1)])
    learn([event(0, 0), event(1, 2)], *WAITING, "--labels", reports)
    assert "--labels" in learn([event(2, 50 * DAY)], status=2).stderr
    learn([event(2, 3)], "--no-labels")
    learn([event(3, 4)])
    assert classes(tmp_path / "m") == {"bad": 1, "ok": 3}


@pytest.mark.parametrize(
    "change", [("--label-wait", "30m"), ("--label-wait", 30), ("--max-waiting", 5)]
)
def test_a_change_that_ends_many_waits_must_be_confirmed(learn, change):
    learn([event(n, n * 3600) for n in range(300)], *WAITING)
    learn([event(300, 300 * 3600)], "--label-wait", "29d")
    more = [event(n, n * 3600) for n in range(301, 340)]
    assert "--end-waits" in learn(more, *change, status=2).stderr
    assert "defaulted" in learn(more, *change, "--end-waits").stderr


def test_a_new_default_label_moves_the_events_that_wait(learn, tmp_path):
    learn([event(1, 0), event(2, 1), label(1, "bad", 2)], *WAITING[:-2])
    learn([event(3, 3)], "--default-label", "okk")
    learn([event(4, 4)], "--default-label", "ok")
    assert classes(tmp_path / "m") == {"bad": 1, "ok": 3}


def test_a_field_that_is_reset_is_not_taken_back_from_the_model(learn, tmp_path):
    learn([event(n, n, 100.0 + n) for n in range(4)], *WAITING)
    learn([event(n, n, float(n)) for n in (4, 6)], "--reset-field", "amount", "--numeric", "amount")
    learn([label(1, "bad", 7)])
    ok = NaiveBayes.load(tmp_path / "m").inspect()["fields"]["amount"]["classes"]["ok"]
    assert ok["mean"] == 5


def test_the_events_in_a_snapshot_of_format_1_move_into_the_store(learn, tmp_path):
    """It has learned `done` as ok. The events a, é and c wait 100 s from 1002, 1003 and 1004, with
    the amounts 900, 5 and 7, and so does a label for `early`."""
    shutil.copytree(FOLDER / "format-1-waiting", tmp_path / "m")
    labels = [label("a", "fraud", 1010), label("é", "odd", 1011), label("done", "odd", 1012)]
    records = [*labels, event("early", 1013, 700.0), label("c", "odd", 1104)]
    said = learn(records, "--output", "-").stderr
    assert "4 joined, 1 defaulted, 2 too late" in said
    summary = NaiveBayes.load(tmp_path / "m").inspect()
    means = {y: each["mean"] for y, each in summary["fields"]["amount"]["classes"].items()}
    assert means == pytest.approx({"ok": 5, "fraud": 800, "odd": 5})
    assert summary["fields"]["note"]["distinct"] == 4


def test_a_store_of_format_3_goes_on(learn, tmp_path):
    """It has the `EVENTS` of tests/snapshots/write_fixture.py."""
    shutil.copytree(FOLDER / "format-3-waiting", tmp_path / "m")
    again = {"id": "c", "at": 1012, "amount": 7, "note": "fine"}
    records = [label("a", "fraud", 1010), label("b", "ok", 1011), again, event("early", 1013, 700)]
    assert "1 waiting, 3 joined, 1 corrected, 1 repeated" in learn(records, "--output", "-").stderr
    summary = NaiveBayes.load(tmp_path / "m").inspect()
    means = {y: each["mean"] for y, each in summary["fields"]["amount"]["classes"].items()}
    assert means == pytest.approx({"ok": 6, "fraud": 800})
