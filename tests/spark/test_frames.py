"""Learning from a DataFrame gives the model of a single process."""

import datetime
import decimal
import os
import signal
import subprocess

import polars as pl
import pytest
from pyspark import TaskContext
from pyspark.ml.linalg import Vectors

from stream_nb import NaiveBayes
from stream_nb.errors import RecordError, SettingsError, StreamNBError
from stream_nb.integrations import spark
from tests.end_to_end.workspace import read_lines
from tests.spark.samples import SETTINGS, alone, assert_same, rich

ROWS = list(rich(3000))
SCHEMA = (
    "size double, colour string, price double, body string, title string, tags string, "
    "at double, w double, y long"
)


def frame_of(cluster, rows, schema, partitions=2):
    return cluster.createDataFrame(cluster.sparkContext.parallelize(rows, partitions), schema)


def test_a_tree_of_partitions_equals_one_process_and_the_commands_use_it(cluster, workspace):
    model = spark.learn(frame_of(cluster, ROWS, SCHEMA, 11), label="y", **SETTINGS)
    assert_same(model, alone(ROWS, **SETTINGS), ROWS[::30])
    model.save(workspace.model)
    pl.DataFrame(ROWS[1:9]).write_parquet(source := workspace.folder / "more.parquet")
    answers = [int(line["prediction"]) for line in workspace.run("predict", source).lines]
    assert answers == model.predict_many(ROWS[1:9])
    workspace.run("learn", source)
    assert workspace.records == model.records + 8


@pytest.mark.parametrize("limit", [None, "1048576"])
def test_the_session_keeps_its_limit_on_a_batch(cluster, limit):
    key = "spark.sql.execution.arrow.maxBytesPerBatch"
    if limit:
        cluster.conf.set(key, limit)
    try:
        spark.learn(frame_of(cluster, ROWS[:50], SCHEMA), label="y", **SETTINGS)
        assert cluster.conf.get(key, None) == limit
    finally:
        cluster.conf.unset(key)


def test_an_executor_killed_in_mid_task_changes_nothing(cluster, tmp_path):
    def kill_once(batches):
        yield from batches
        if (TaskContext.get().partitionId(), TaskContext.get().attemptNumber()) == (2, 0):
            ask = ["ps", "-o", "ppid=", "-p", str(os.getppid())]  # of Spark's Python daemon
            executor = subprocess.check_output(ask, text=True).strip()
            name = subprocess.check_output(["ps", "-ww", "-o", "args=", "-p", executor], text=True)
            assert "CoarseGrainedExecutorBackend" in name
            (tmp_path / "killed").touch()
            os.kill(int(executor), signal.SIGKILL)

    rows = list(rich(6000))
    frame = frame_of(cluster, rows, SCHEMA, 4).mapInArrow(kill_once, SCHEMA)
    model = spark.learn(frame, label="y", **SETTINGS)
    assert (tmp_path / "killed").exists()
    assert_same(model, alone(rows, **SETTINGS), rows[::60])


def test_a_field_that_the_sample_lacks_gets_one_kind(cluster):
    late = [None] * 2000 + ["high"] * 96 + ["7"] * 2096  # the second partition sees only numbers
    rows = [{"level": level, "y": "ab"[n % 3 % 2]} for n, level in enumerate(late)]
    model = spark.learn(frame_of(cluster, rows, "level string, y string"), label="y")
    assert model.fields == {"level": "categorical"}
    assert_same(model, alone(rows), rows[1990::50])


def test_sparks_types_are_read_as_pythons_are(cluster):
    schema = (
        "user struct<age: int, city: string>, extra map<string, string>, tokens array<string>, "
        "cost decimal(8, 2), seen timestamp, flag boolean, y boolean"
    )
    rows = [
        {
            "user": {"age": n % 50, "city": "xy"[n % 2]},
            "extra": {f"key{n % 2}": "pq"[n % 3 % 2]},
            "tokens": ["a", f"t{n % 5}"],
            "cost": decimal.Decimal(n % 13) / 4,
            "seen": datetime.datetime(2024, 1, 1 + n % 28, tzinfo=datetime.UTC),
            "flag": n % 4 == 0,
            "y": n % 3 == 0,
        }
        for n in range(60)
    ]
    frame, expected = frame_of(cluster, rows, schema), alone(rows)
    assert_same(spark.learn(frame, label="y"), expected, rows)
    plain = [{key: value for key, value in row.items() if key != "extra"} for row in rows]
    assert_same(spark.learn(frame.drop("extra"), label="y"), alone(plain), plain)
    answers = spark.predict(frame, expected).collect()
    assert [row.prediction for row in answers] == expected.predict_many(rows)


def test_refused_rows_stop_the_job_or_are_kept(cluster, tmp_path):
    rows = [{"size": size, "y": "a"} for size in ["1", "2", "3", "large"]]
    frame, kept = frame_of(cluster, rows, "size string, y string"), tmp_path / "refused.jsonl"
    with pytest.raises(RecordError, match=r"record 1:2: .*'large' is not a number"):
        spark.learn(frame, label="y", fields={"size": "numeric"})
    assert spark.learn(frame, label="y", fields={"size": "numeric"}, rejected=kept).records == 3
    assert [entry["record"] for entry in read_lines(kept)] == ['{"size":"large","y":"a"}']
    with pytest.raises(SettingsError, match="exists"):
        spark.learn(frame, label="y", rejected=kept)
    with pytest.raises(StreamNBError, match="4 of 4 records were refused"):
        spark.learn(frame, label="size", fields={"y": "numeric"}, rejected=tmp_path / "other")


def test_an_empty_frame_gives_an_empty_model(cluster):
    assert spark.learn(cluster.range(0).toDF("y"), label="y").records == 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"half_life": 100}, "half-life in records"),
        ({"id": "id", "label_wait": 10}, "Late labels"),
        ({"label": "why"}, "no column 'why'"),
        ({"fields": {"sise": "numeric"}}, "no column 'sise'"),
    ],
)
def test_wrong_settings_are_refused_before_any_job(cluster, settings, cause):
    frame = cluster.range(5).selectExpr("id", "cast(raise_error('it ran') as string) as y")
    with pytest.raises(SettingsError, match=cause):
        spark.learn(frame, **{"label": "y"} | settings)


def test_a_vector_is_refused(cluster):
    with pytest.raises(SettingsError, match="'features' is a vector"):
        spark.learn(cluster.createDataFrame([(Vectors.dense(1), 0)], ["features", "y"]), "y")


def test_predictions_are_added_to_the_rows(cluster, tmp_path):
    declared = SETTINGS | {"fields": SETTINGS["fields"] | {"size": "numeric"}}
    model = alone(ROWS, **declared, min_confidence=0.9)
    model.save(tmp_path)
    rows = [*ROWS[:100], ROWS[0] | {"size": float("inf")}, *ROWS[100:200]]
    answers = spark.predict(frame_of(cluster, rows, SCHEMA), tmp_path).collect()
    assert [row.body for row in answers] == [row["body"] for row in rows]
    refused = answers.pop(100)
    assert (refused.prediction, refused.probabilities) == (None, None)
    assert "'size'" in refused.refused
    assert [row.prediction for row in answers] == model.predict_many(ROWS[:200])
    assert {None, 0, 1} <= {row.prediction for row in answers}
    expected = [{str(c): p for c, p in ps.items()} for ps in model.predict_proba_many(ROWS[:200])]
    assert [row.probabilities for row in answers] == expected


def test_a_model_without_classes_predicts_nothing(cluster):
    answered = spark.predict(cluster.range(1, numPartitions=1), NaiveBayes())
    assert tuple(answered.first()) == (0, None, {}, None)
    with pytest.raises(SettingsError, match="'prediction' already"):
        spark.predict(answered, NaiveBayes())
