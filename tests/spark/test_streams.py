"""Each record of a stream counts once: across Spark's restarts, and between Spark and `learn`."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from pyspark.errors import StreamingQueryException
from pyspark.sql.functions import col, from_json

from stream_nb import NaiveBayes
from stream_nb.errors import SettingsError
from stream_nb.integrations import spark
from tests.end_to_end.workspace import lines, read_lines, records
from tests.spark.dying_driver import FIELDS, learn_files
from tests.spark.samples import alone, assert_same


def messages(reader, topic):
    options = {
        "kafka.bootstrap.servers": topic.address,
        "kafka.isolation.level": "read_committed",
        "subscribe": topic.name,
        "startingOffsets": "earliest",
    }
    return reader.format("kafka").options(**options).load()


def assert_holds(workspace, count):
    assert workspace.summary()["classes"] == Counter(record["y"] for record in records(count))


def test_a_batch_that_a_killed_driver_runs_again_counts_once(cluster, master, workspace):
    (workspace.folder / "arriving").mkdir()
    for n in range(3):
        path = workspace.file(
            lines(50, 50 * n) + '{"size": "large", "y": "a"}\n', f"arriving/{n}.json"
        )
        os.utime(path, (path.stat().st_mtime - 10 + n,) * 2)  # Spark takes the oldest first
    command = [sys.executable, "-m", "tests.spark.dying_driver", master, workspace.folder]
    root = Path(__file__).parents[2]
    driver = subprocess.run(command, cwd=root, start_new_session=True, timeout=900, check=False)
    assert driver.returncode == -signal.SIGKILL
    assert workspace.records == 100
    assert [path.name for path in (workspace.folder / "checkpoint/commits").glob("[0-9]*")] == ["0"]
    learn_files(cluster, workspace.folder)
    rows = list(records(150))
    assert_same(NaiveBayes.load(workspace.model), alone(rows, fields=FIELDS), rows)
    assert len(read_lines(workspace.rejected)) == 3

    workspace.file(lines(5), "arriving/3.json")
    with pytest.raises(StreamingQueryException, match="checkpoint is at micro-batch 3"):
        learn_files(cluster, workspace.folder, model="another")


def test_spark_and_learn_take_turns_on_a_topic(cluster, workspace, new_topic):
    def stream(checkpoint):
        places = {"model": workspace.model, "checkpoint": workspace.folder / checkpoint}
        frame, trigger = messages(cluster.readStream, topic), {"availableNow": True}
        spark.learn_stream(frame, "y", **places, trigger=trigger, fields=FIELDS).awaitTermination()

    topic = new_topic(partitions=3)
    topic.produce([*records(100), b"{broken", None])
    stream("first")
    assert_holds(workspace, 100)
    topic.produce(list(records(50, 100)))
    assert "Learned 50." in workspace.run("learn", topic.url, "--until-end").stderr
    topic.produce(list(records(20, 150)))
    stream("second")  # reads the topic from its start
    assert_holds(workspace, 170)
    (entry,) = read_lines(workspace.rejected)
    assert (entry["position"], entry["record"]) == (f"{topic.name}:1:33", "{broken")


def test_a_topic_that_was_created_again_is_not_skipped(cluster, workspace, new_topic):
    topic = new_topic()
    topic.produce(list(records(20)))
    workspace.learn(topic.url, "--until-end")
    time.sleep(1)  # a snapshot's time has whole seconds
    topic.delete()
    topic.create()
    topic.produce(list(records(30, 20)))
    places = {"model": workspace.model, "checkpoint": workspace.folder / "checkpoint"}
    frame, trigger = messages(cluster.readStream, topic), {"availableNow": True}
    with pytest.raises(StreamingQueryException, match="created again"):
        spark.learn_stream(frame, **places, trigger=trigger).awaitTermination()
    assert workspace.records == 20


def test_rows_that_a_join_held_back_are_not_taken_for_repeats(cluster, workspace):
    def stream(checkpoint):
        columns = "topic string, partition int, offset long, y string"
        frame = cluster.readStream.schema(columns).json(str(workspace.folder / "joined"))
        places = {"model": workspace.model, "checkpoint": workspace.folder / checkpoint}
        spark.learn_stream(frame, "y", **places, trigger={"availableNow": True}).awaitTermination()

    (workspace.folder / "joined").mkdir()
    for offset in (7, 3):
        row = {"topic": "t", "partition": 0, "offset": offset, "y": "a"}
        workspace.file(json.dumps(row), f"joined/{offset}.json")
        stream("first")
    assert workspace.records == 2
    stream("second")
    assert workspace.records == 2


def test_learn_goes_on_from_a_backfill_of_decoded_messages(cluster, workspace, new_topic):
    topic = new_topic(partitions=3)
    topic.produce(list(records(100)))
    record = from_json(col("value").cast("string"), "size double, colour string, y string")
    frame = messages(cluster.read, topic).withColumn("record", record)
    model = spark.learn(frame.select("topic", "partition", "offset", "record.*"), label="y")
    assert model.fields == {"size": "numeric", "colour": "categorical"}
    model.save(workspace.model)
    topic.produce(list(records(30, 100)))
    workspace.run("learn", topic.url, "--until-end")
    assert_holds(workspace, 130)
    answers = spark.predict(messages(cluster.read, topic), model).collect()
    assert Counter(row.prediction for row in answers) == Counter(model.predict_many(records(130)))


def test_wrong_settings_are_refused_before_the_query_starts(cluster, workspace):
    stream = cluster.readStream.format("rate").load()
    places = {"model": workspace.model, "checkpoint": workspace.folder / "checkpoint"}
    with pytest.raises(SettingsError, match="half-life in records"):
        spark.learn_stream(stream, "value", half_life=10, **places)
    with pytest.raises(SettingsError, match="learn_stream"):
        spark.learn(stream, "value")
    workspace.learn(workspace.file(lines(5)))
    with pytest.raises(SettingsError, match="cannot change"):
        spark.learn_stream(stream, "value", **places)
    assert not cluster.streams.active
