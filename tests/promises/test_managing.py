"""`inspect`, `snapshots`, `rollback` and `merge`."""

import re
import shutil

import pytest

from stream_nb.pipeline.learning import open_model
from stream_nb.settings import Span
from stream_nb.snapshots.directory import ModelDirectory
from tests.cli import run
from tests.promises.scene import Scene, lines, read_lines


def probabilities(scene, source):
    return [line["probabilities"] for line in scene.run("predict", source).lines]


def test_inspect_shows_priors_moments_and_telling_values(scene):
    rows = "n,size,colour,y\n1,1,red,a\n2,3,red,a\n3,8,red,a\n4,10,blue,b\n"
    scene.learn(scene.file(rows, "in.csv"))
    summary = scene.summary()
    assert (summary["records"], summary["classes"]) == (4, {"a": 3, "b": 1})
    assert summary["fields"]["size"]["kind"] == "numeric"
    shown = re.sub(" +", " ", scene.run("inspect").stdout)
    for row in ("4 records, 2 classes", "a 3 0.75", "size a 4 2.9439", "colour a red (×2.4)"):
        assert row in shown


def test_inspect_shows_the_settings(scene):
    scene.learn(scene.file(lines(3)), "--half-life", 200)
    assert re.search("\nhalf_life +200", scene.run("inspect").stdout)


def test_inspect_shows_a_model_that_has_learned_nothing(scene):
    scene.learn(scene.file(""))
    assert "0 records, 0 classes" in scene.run("inspect").stdout


def test_snapshots_lists_each_version_and_marks_damage(scene):
    scene.learn(scene.file(lines(30)), "--snapshot-every", 10)
    scene.damage_newest()
    listed = scene.run("snapshots", "--json").json
    assert [(row["version"], row["records"], row["damaged"]) for row in listed] == [
        (1, 10, False),
        (2, 20, False),
        (3, None, True),
    ]
    assert [row["bytes"] for row in listed] == [path.stat().st_size for path in scene.snapshots]
    assert scene.run("snapshots").stdout.count("damaged") == 1


def test_rollback_leaves_out_a_bad_stretch_for_good(scene, other):
    good, bad, later = lines(20), '{"n": "x", "size": 0, "y": "wrong"}\n' * 10, lines(10, 20)
    scene.learn(scene.file(good + bad), "--snapshot-every", 10, "--output", scene.output)
    scene.run("rollback", "--to", 2)
    assert (scene.version, scene.records) == (4, 20)
    scene.learn(scene.file(good + bad + later), "--output", scene.output)
    other.learn(other.file(good + later))
    assert scene.summary() == other.summary()
    assert len(read_lines(scene.output)) == 40


def test_a_rollback_can_be_undone(scene):
    scene.learn(scene.file(lines(30)), "--snapshot-every", 10)
    before = scene.summary()
    scene.run("rollback", "--to", 1)
    scene.run("rollback", "--to", 3)
    assert scene.summary() == before


def test_rollback_refuses_a_version_that_is_gone_or_damaged(scene):
    scene.learn(scene.file(lines(20)), "--snapshot-every", 10)
    scene.damage_newest()
    assert "Those kept are: 1, 2." in scene.run("rollback", "--to", 7, status=2).stderr
    assert "Pick another" in scene.run("rollback", "--to", 2, status=1).stderr
    assert scene.version == 2


def test_a_merge_equals_one_model_and_knows_what_its_parts_read(scene, other, tmp_path):
    parts = [Scene(tmp_path / name) for name in "abc"]
    sources = [part.file(lines(30, 30 * n)) for n, part in enumerate(parts)]
    for part, source in zip(parts, sources, strict=True):
        part.learn(source)
    assert "Warning" not in scene.run("merge", *(part.model for part in parts)).stderr
    other.learn(*sources)
    expected = probabilities(other, sources[0])
    assert probabilities(scene, sources[0]) == [pytest.approx(p, abs=1e-9) for p in expected]
    scene.run("learn", *sources)
    assert scene.records == 90


@pytest.mark.parametrize("made_by", ["copying", "learning", "promoting"])
def test_a_merge_counts_records_twice_only_when_asked(scene, other, made_by):
    source = scene.file(lines(30))
    scene.learn(source)
    if made_by == "copying":
        shutil.copytree(scene.model, other.model)
    elif made_by == "learning":
        other.learn(source)
    else:
        scene.run("promote", "--to", other.model)
    assert "count twice" in scene.run("merge", scene.model, other.model, status=2).stderr
    assert scene.records == 30
    scene.run("merge", scene.model, other.model, "--again")
    assert scene.records == 60


def test_a_merge_that_is_refused_changes_nothing(scene, other, tmp_path):
    source, new = scene.file(lines(30)), Scene(tmp_path / "new")
    scene.learn(source)
    other.run("learn", source, "--label", "y", "--binned", "size")
    before = scene.contents()
    assert "holds a model already" in scene.run("merge", other.model, status=2).stderr
    assert "named twice" in new.run("merge", scene.model, f"{scene.model}/", status=2).stderr
    assert "no model in" in new.run("merge", scene.model, tmp_path / "absent", status=1).stderr
    assert "'size' is numeric" in new.run("merge", scene.model, other.model, status=2).stderr
    assert scene.contents() == before
    assert not new.snapshots


def test_a_half_life_in_records_cannot_be_merged(scene, other):
    for each in (scene, other):
        each.learn(each.file(lines(5)), "--half-life", 100)
    assert "half-life in records" in scene.run("merge", scene.model, other.model, status=2).stderr
    elsewhere = scene.model.with_name("merged")
    run("merge", scene.model, other.model, "--model", elsewhere, status=2)
    assert not elsewhere.exists()


@pytest.mark.parametrize("role", ["weight", "time", "id"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_feature_of_one_part_cannot_have_a_role_in_another(scene, other, role, order):
    scene.run("learn", scene.file("w,x,y\n1,2,a\n", "in.csv"), "--label", "y", f"--{role}", "w")
    other.run("learn", other.file("W,x,y\n3,4,b\n", "in.csv"), "--label", "y")
    parts = [scene.model, other.model][::order]
    assert f"is the {role} in one and numeric" in scene.run("merge", *parts, status=2).stderr
    assert scene.records == 1


def model_id(place):
    return ModelDirectory(place).load().state["progress"]["model_id"]


def test_a_model_keeps_its_id_from_before_its_first_snapshot(tmp_path):
    scene, other = Scene(tmp_path / "one"), Scene(tmp_path / "other")
    with open_model(ModelDirectory(scene.model), {"label": "y"}, (), Span.parse("1h", "")) as new:
        first = new.progress.model_id
    scene.learn(scene.file(lines(20)), "--snapshot-every", 10)
    other.learn(other.file(lines(20, first=20)))
    scene.run("rollback", "--to", 1)
    scene.run("merge", scene.model, other.model)
    run("merge", scene.model, other.model, "--model", tmp_path / "both", "--again")
    assert model_id(scene.model) == first
    assert len({first, model_id(other.model), model_id(tmp_path / "both")}) == 3
