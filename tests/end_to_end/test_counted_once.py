"""Each record counts once: a file is known by its content, and a pipe is always new."""

import gzip
import shutil
from pathlib import Path

import polars as pl
import pytest

from tests.end_to_end.workspace import Workspace, lines, read_lines, records

FORMAT_1 = Path(__file__).with_name("bookmarks_format_1")


def test_a_file_that_was_read_is_skipped_under_any_name(workspace):
    workspace.learn(workspace.file(lines(30)))
    packed = workspace.folder / "copy.jsonl.gz"
    packed.write_bytes(gzip.compress(lines(30).encode()))
    for copy in (workspace.file(lines(30), "copy.jsonl"), packed):
        assert "Skipping the first 30 records" in workspace.learn(copy).stderr
    assert (workspace.version, workspace.records) == (1, 30)


def test_a_file_that_grew_resumes_where_it_stopped(workspace, other):
    workspace.learn(workspace.file(lines(30)))
    source = workspace.file(lines(45))
    assert "Learned 15." in workspace.learn(source).stderr
    other.learn(source)
    assert workspace.summary() == other.summary()


def test_a_new_export_under_an_old_name_is_read_whole(workspace):
    workspace.learn(workspace.file(lines(300)))
    workspace.learn(workspace.file(lines(310, 1000)))
    assert workspace.records == 610


def test_an_edited_export_stops_the_run_and_changes_nothing(workspace):
    workspace.learn(workspace.file(lines(300)))
    before, edited = workspace.contents(), workspace.file(lines(299) + lines(11, 1000))
    assert "--again" in workspace.learn(edited, "--snapshot-every", 10, status=1).stderr
    assert [path.read_bytes() for path in workspace.snapshots] == [before[workspace.snapshots[0]]]
    workspace.learn(edited, "--again")
    assert workspace.records == 311  # the others repeat their ids


def test_a_file_named_twice_counts_once(workspace):
    source = workspace.file(lines(30))
    workspace.learn(source, source)
    assert workspace.records == 30


def test_parquet_is_known_by_its_content_too(workspace):
    source = workspace.folder / "in.parquet"
    pl.DataFrame(records(30)).write_parquet(source)
    workspace.learn(source)
    assert "Skipping the first 30 records" in workspace.learn(source).stderr
    assert workspace.records == 30


@pytest.mark.parametrize(("flags", "count"), [(Workspace.NO_ID, 60), (Workspace.FLAGS, 30)])
def test_again_learns_a_file_once_more_unless_ids_show_the_repeats(workspace, flags, count):
    source = workspace.file(lines(30))
    workspace.run("learn", source, *flags)
    workspace.run("learn", source, "--again")
    workspace.run("learn", source)
    assert workspace.records == count


def test_a_pipe_is_always_new(workspace):
    workspace.run("learn", workspace.file(lines(30)), *workspace.NO_ID)
    workspace.run("learn", stdin=lines(30))
    assert workspace.records == 60


def test_a_model_directory_can_be_moved(workspace, other):
    source = workspace.file(lines(30, broken_every=10))
    workspace.learn(source, "--snapshot-every", 10)
    workspace.damage_newest()
    workspace.model.rename(other.model)
    other.learn(source)
    assert other.records == 27
    assert [entry["line"] for entry in read_lines(other.rejected)] == [10, 20, 30]


def test_every_length_that_a_log_had_is_known(workspace):
    for count in (3, 30, 100, 200):
        workspace.learn(workspace.file(lines(count)))
    workspace.learn(
        *(workspace.file(lines(count), f"{count}.jsonl") for count in (100, 3, 200, 30))
    )
    assert workspace.records == 200


def test_many_small_files_are_each_known(workspace):
    sources = [
        workspace.file(f'{{"size": {n}, "y": "a"}}\n', f"{n}.jsonl") for n in range(100, 200)
    ]
    for _ in range(2):
        workspace.learn(*sources)
    assert workspace.records == 100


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
def test_a_half_written_line_leaves_no_trace(workspace, other, name, cuts):
    def learn(into, text):
        flags = "--label", "y", "--numeric", "x", "--output", into.output
        into.run("learn", into.file(text, name), *flags, *["--text", "note"] * ("note" in whole))

    whole = WHOLE[name]
    for cut in cuts:
        learn(workspace, whole[: whole.index(cut) + len(cut)])
    learn(workspace, whole)
    learn(other, whole)
    assert workspace.summary() == other.summary()
    assert workspace.output.read_text() == other.output.read_text()
    assert not workspace.rejected.exists() or not workspace.rejected.read_text()


def test_a_finished_file_needs_no_last_line_end(workspace):
    for count in (30, 30, 40):
        workspace.learn(workspace.file(lines(count).rstrip()))
        assert workspace.records == count


def test_a_half_written_line_is_not_taken_back_at_the_cost_of_later_records(workspace):
    whole = WHOLE["in.csv"]
    workspace.run("learn", workspace.file(whole[:-9], "in.csv"), "--label", "y")
    workspace.run("learn", workspace.file("x,y\n7,ok\n", "other.csv"))
    assert (
        "half written" in workspace.run("learn", workspace.file(whole, "in.csv"), status=1).stderr
    )
    assert workspace.records == 5


def test_a_half_written_line_does_not_undo_a_rollback(workspace):
    whole = WHOLE["in.csv"]
    workspace.run("learn", workspace.file("x,y\n7,ok\n", "other.csv"), "--label", "y")
    workspace.run("learn", workspace.file(whole[:-9], "in.csv"))
    workspace.run("rollback", "--to", 1)
    assert (
        "half written" in workspace.run("learn", workspace.file(whole, "in.csv"), status=1).stderr
    )
    assert workspace.records == 1


def test_a_line_that_was_refused_half_written_is_learned_whenever_it_is_whole(workspace):
    workspace.learn(workspace.file(lines(30)[:-9]))
    workspace.learn(workspace.file(lines(5, 100), "other.jsonl"))
    workspace.learn(workspace.file(lines(31)))
    assert workspace.records == 36


def test_the_bookmarks_of_format_1_go_on(workspace):
    """The first release read 100 lines, and a Parquet file with 10 more records."""
    shutil.copytree(FORMAT_1 / "model", workspace.model)
    edited = workspace.file(lines(99) + lines(5, 500))
    assert "repeats records" in workspace.learn(edited, status=1).stderr
    for count in (100, 120, 130):
        workspace.learn(FORMAT_1 / "rows.parquet", workspace.file(lines(count)))
        assert workspace.records == count + 10
