"""`inspect`, `snapshots`, `rollback` and `merge`."""

import re
import shutil

import pytest

from stream_nb.pipeline.open_model import open_model
from stream_nb.settings import Span
from stream_nb.snapshots.directory import ModelDirectory
from tests.cli import run
from tests.end_to_end.workspace import Workspace, lines, read_lines


def probabilities(workspace, source):
    return [line["probabilities"] for line in workspace.run("predict", source).lines]


def test_inspect_shows_priors_moments_and_telling_values(workspace):
    rows = "n,size,colour,y\n1,1,red,a\n2,3,red,a\n3,8,red,a\n4,10,blue,b\n"
    workspace.learn(workspace.file(rows, "in.csv"))
    summary = workspace.summary()
    assert (summary["records"], summary["classes"]) == (4, {"a": 3, "b": 1})
    assert summary["fields"]["size"]["kind"] == "numeric"
    shown = re.sub(" +", " ", workspace.run("inspect").stdout)
    for row in ("4 records, 2 classes", "a 3 0.75", "size a 4 2.9439", "colour a red (×2.4)"):
        assert row in shown


def test_inspect_shows_the_settings(workspace):
    workspace.learn(workspace.file(lines(3)), "--half-life", 200)
    assert re.search("\nhalf_life +200", workspace.run("inspect").stdout)


def test_inspect_shows_a_model_that_has_learned_nothing(workspace):
    workspace.learn(workspace.file(""))
    assert "0 records, 0 classes" in workspace.run("inspect").stdout


def test_snapshots_lists_each_version_and_marks_damage(workspace):
    workspace.learn(workspace.file(lines(30)), "--snapshot-every", 10)
    workspace.damage_newest()
    listed = workspace.run("snapshots", "--json").json
    assert [(row["version"], row["records"], row["damaged"]) for row in listed] == [
        (1, 10, False),
        (2, 20, False),
        (3, None, True),
    ]
    assert [row["bytes"] for row in listed] == [path.stat().st_size for path in workspace.snapshots]
    assert workspace.run("snapshots").stdout.count("damaged") == 1


def test_rollback_leaves_out_a_bad_stretch_for_good(workspace, other):
    good, later = lines(20), lines(10, 20)
    bad = "".join(f'{{"n": "x{n}", "size": 0, "y": "wrong"}}\n' for n in range(10))
    workspace.learn(
        workspace.file(good + bad), "--snapshot-every", 10, "--output", workspace.output
    )
    workspace.run("rollback", "--to", 2)
    assert (workspace.version, workspace.records) == (4, 20)
    workspace.learn(workspace.file(good + bad + later), "--output", workspace.output)
    other.learn(other.file(good + later))
    assert workspace.summary() == other.summary()
    assert len(read_lines(workspace.output)) == 40


def test_a_rollback_can_be_undone(workspace):
    workspace.learn(workspace.file(lines(30)), "--snapshot-every", 10)
    before = workspace.summary()
    workspace.run("rollback", "--to", 1)
    workspace.run("rollback", "--to", 3)
    assert workspace.summary() == before


def test_rollback_refuses_a_version_that_is_gone_or_damaged(workspace):
    workspace.learn(workspace.file(lines(20)), "--snapshot-every", 10)
    workspace.damage_newest()
    assert "Those kept are: 1, 2." in workspace.run("rollback", "--to", 7, status=2).stderr
    assert "Pick another" in workspace.run("rollback", "--to", 2, status=1).stderr
    assert workspace.version == 2


def test_a_merge_equals_one_model_and_knows_what_its_parts_read(workspace, other, tmp_path):
    parts = [Workspace(tmp_path / name) for name in "abc"]
    sources = [part.file(lines(30, 30 * n)) for n, part in enumerate(parts)]
    for part, source in zip(parts, sources, strict=True):
        part.learn(source)
    assert "Warning" not in workspace.run("merge", *(part.model for part in parts)).stderr
    other.learn(*sources)
    expected = probabilities(other, sources[0])
    assert probabilities(workspace, sources[0]) == [pytest.approx(p, abs=1e-9) for p in expected]
    workspace.run("learn", *sources)
    assert workspace.records == 90


@pytest.mark.parametrize("made_by", ["copying", "learning", "promoting"])
def test_a_merge_counts_records_twice_only_when_asked(workspace, other, made_by):
    source = workspace.file(lines(30))
    workspace.learn(source)
    if made_by == "copying":
        shutil.copytree(workspace.model, other.model)
    elif made_by == "learning":
        other.learn(source)
    else:
        workspace.run("promote", "--to", other.model)
    assert "count twice" in workspace.run("merge", workspace.model, other.model, status=2).stderr
    assert workspace.records == 30
    workspace.run("merge", workspace.model, other.model, "--again")
    assert workspace.records == 60


def test_a_merge_that_is_refused_changes_nothing(workspace, other, tmp_path):
    source, new = workspace.file(lines(30)), Workspace(tmp_path / "new")
    workspace.learn(source)
    other.run("learn", source, "--label", "y", "--binned", "size")
    before = workspace.contents()
    assert "holds a model already" in workspace.run("merge", other.model, status=2).stderr
    assert (
        "named twice" in new.run("merge", workspace.model, f"{workspace.model}/", status=2).stderr
    )
    assert "no model in" in new.run("merge", workspace.model, tmp_path / "absent", status=1).stderr
    assert "'size' is numeric" in new.run("merge", workspace.model, other.model, status=2).stderr
    assert workspace.contents() == before
    assert not new.snapshots


def test_a_half_life_in_records_cannot_be_merged(workspace, other):
    for each in (workspace, other):
        each.learn(each.file(lines(5)), "--half-life", 100)
    assert (
        "half-life in records"
        in workspace.run("merge", workspace.model, other.model, status=2).stderr
    )
    elsewhere = workspace.model.with_name("merged")
    run("merge", workspace.model, other.model, "--model", elsewhere, status=2)
    assert not elsewhere.exists()


@pytest.mark.parametrize("role", ["weight", "time", "id"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_feature_of_one_part_cannot_have_a_role_in_another(workspace, other, role, order):
    workspace.run(
        "learn", workspace.file("w,x,y\n1,2,a\n", "in.csv"), "--label", "y", f"--{role}", "w"
    )
    other.run("learn", other.file("W,x,y\n3,4,b\n", "in.csv"), "--label", "y")
    parts = [workspace.model, other.model][::order]
    assert f"is the {role} in one and numeric" in workspace.run("merge", *parts, status=2).stderr
    assert workspace.records == 1


def model_id(place):
    return ModelDirectory(place).load().state["progress"]["model_id"]


def test_a_model_keeps_its_id_from_before_its_first_snapshot(tmp_path):
    workspace, other = Workspace(tmp_path / "one"), Workspace(tmp_path / "other")
    with open_model(
        ModelDirectory(workspace.model), {"label": "y"}, (), Span.parse("1h", "")
    ) as new:
        first = new.progress.model_id
    workspace.learn(workspace.file(lines(20)), "--snapshot-every", 10)
    other.learn(other.file(lines(20, first=20)))
    workspace.run("rollback", "--to", 1)
    workspace.run("merge", workspace.model, other.model)
    run("merge", workspace.model, other.model, "--model", tmp_path / "both", "--again")
    assert model_id(workspace.model) == first
    assert len({first, model_id(other.model), model_id(tmp_path / "both")}) == 3
