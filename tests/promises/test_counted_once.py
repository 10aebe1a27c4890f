"""Each record counts once: a file is known by its content, and a pipe is always new."""

import gzip

import polars as pl

from tests.promises.scene import lines, read_lines, records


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
