"""Each record counts once: a file is known by its content, and a pipe is always new."""

import gzip
import shutil
from pathlib import Path

import polars as pl
import pytest

from tests.promises.scene import lines, read_lines, records

FORMAT_1 = Path(__file__).with_name("bookmarks_format_1")


def test_a_file_that_was_read_is_skipped_under_any_name(scene):
    scene.learn(scene.file(lines(30)))
    packed = scene.folder / "copy.jsonl.gz"
    packed.write_bytes(gzip.compress(lines(30).encode()))
    for copy in (scene.file(lines(30), "copy.jsonl"), packed):
        assert "Skipping the first 30 records" in scene.learn(copy).stderr
    assert (scene.version, scene.records) == (1, 30)


def test_a_file_that_grew_resumes_where_it_stopped(scene, other):
    scene.learn(scene.file(lines(30)))
    source = scene.file(lines(45))
    assert "Learned 15." in scene.learn(source).stderr
    other.learn(source)
    assert scene.summary() == other.summary()


def test_a_new_export_under_an_old_name_is_read_whole(scene):
    scene.learn(scene.file(lines(300)))
    scene.learn(scene.file(lines(310, 1000)))
    assert scene.records == 610


def test_an_edited_export_stops_the_run_and_changes_nothing(scene):
    scene.learn(scene.file(lines(300)))
    before, edited = scene.contents(), scene.file(lines(299) + lines(11, 1000))
    assert "--again" in scene.learn(edited, "--snapshot-every", 10, status=1).stderr
    assert [path.read_bytes() for path in scene.snapshots] == [before[scene.snapshots[0].name]]
    scene.learn(edited, "--again")
    assert scene.records == 610


def test_a_file_named_twice_counts_once(scene):
    source = scene.file(lines(30))
    scene.learn(source, source)
    assert scene.records == 30


def test_parquet_is_known_by_its_content_too(scene):
    source = scene.folder / "in.parquet"
    pl.DataFrame(records(30)).write_parquet(source)
    scene.learn(source)
    assert "Skipping the first 30 records" in scene.learn(source).stderr
    assert scene.records == 30


def test_again_learns_a_file_once_more(scene):
    source = scene.file(lines(30))
    scene.learn(source)
    scene.learn(source, "--again")
    scene.learn(source)
    assert scene.records == 60


def test_a_pipe_is_always_new(scene):
    scene.learn(scene.file(lines(30)))
    scene.learn(stdin=lines(30))
    assert scene.records == 60


def test_a_model_directory_can_be_moved(scene, other):
    source = scene.file(lines(30, broken_every=10))
    scene.learn(source, "--snapshot-every", 10)
    scene.damage_newest()
    scene.model.rename(other.model)
    other.learn(source)
    assert other.records == 27
    assert [entry["line"] for entry in read_lines(other.rejected)] == [10, 20, 30]


def test_every_length_that_a_log_had_is_known(scene):
    for count in (3, 30, 100, 200):
        scene.learn(scene.file(lines(count)))
    scene.learn(*(scene.file(lines(count), f"{count}.jsonl") for count in (100, 3, 200, 30)))
    assert scene.records == 200


def test_many_small_files_are_each_known(scene):
    sources = [scene.file(f'{{"size": {n}, "y": "a"}}\n', f"{n}.jsonl") for n in range(100, 200)]
    for _ in range(2):
        scene.learn(*sources)
    assert scene.records == 100


WHOLE = {
    "in.csv": "x,y\n1,ok\n2,ok\n900,fraud\n950,fraud\n3,ok\n",
    "first.csv": "x,y\n950,fraud\n3,ok\n",
    "quoted.csv": 'x,note,y\n1,a,ok\n2,b,ok\n4,c,ok\n950,"two\nlines and more",fraud\n3,c,ok\n',
    "in.jsonl": '{"x":1,"y":"ok"}\n{"x":2,"y":"ok"}\n{"x":950,"y":"fraud"}\n{"x":3,"y":"ok"}\n',
}


@pytest.mark.parametrize(
    ("name", "cuts"),
    [
        ("in.csv", ["950,fr"]),
        ("in.csv", ["95", "950,", "950,f", "950,fr", "950,fr", "950,fra", "950,frau", "950,fraud"]),
        ("first.csv", ["950,fr"]),
        ("quoted.csv", ["two\n", "lines an"]),
        ("in.jsonl", ['"x":9']),
    ],
)
def test_a_half_written_line_leaves_no_trace(scene, other, name, cuts):
    def learn(into, text):
        flags = "--label", "y", "--numeric", "x", "--output", into.output
        into.run("learn", into.file(text, name), *flags, *["--text", "note"] * ("note" in whole))

    whole = WHOLE[name]
    for cut in cuts:
        learn(scene, whole[: whole.index(cut) + len(cut)])
    learn(scene, whole)
    learn(other, whole)
    assert scene.summary() == other.summary()
    assert scene.output.read_text() == other.output.read_text()
    assert not scene.rejected.exists() or not scene.rejected.read_text()


def test_a_finished_file_needs_no_last_line_end(scene):
    for count in (30, 30, 40):
        scene.learn(scene.file(lines(count).rstrip()))
        assert scene.records == count


def test_a_half_written_line_is_not_taken_back_at_the_cost_of_later_records(scene):
    whole = WHOLE["in.csv"]
    scene.run("learn", scene.file(whole[:-9], "in.csv"), "--label", "y")
    scene.run("learn", scene.file("x,y\n7,ok\n", "other.csv"))
    assert "half written" in scene.run("learn", scene.file(whole, "in.csv"), status=1).stderr
    assert scene.records == 5


def test_a_half_written_line_does_not_undo_a_rollback(scene):
    whole = WHOLE["in.csv"]
    scene.run("learn", scene.file("x,y\n7,ok\n", "other.csv"), "--label", "y")
    scene.run("learn", scene.file(whole[:-9], "in.csv"))
    scene.run("rollback", "--to", 1)
    assert "half written" in scene.run("learn", scene.file(whole, "in.csv"), status=1).stderr
    assert scene.records == 1


def test_a_line_that_was_refused_half_written_is_learned_whenever_it_is_whole(scene):
    scene.learn(scene.file(lines(30)[:-9]))
    scene.learn(scene.file(lines(5, 100), "other.jsonl"))
    scene.learn(scene.file(lines(31)))
    assert scene.records == 36


def test_the_bookmarks_of_format_1_go_on(scene):
    """The first release read 100 lines, and a Parquet file with 10 more records."""
    shutil.copytree(FORMAT_1 / "model", scene.model)
    edited = scene.file(lines(99) + lines(5, 500))
    assert "repeats records" in scene.learn(edited, status=1).stderr
    for count in (100, 120, 130):
        scene.learn(FORMAT_1 / "rows.parquet", scene.file(lines(count)))
        assert scene.records == count + 10
