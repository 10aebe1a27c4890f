"""An adaptive model from Spark is about as good as one from a single process."""

import polars as pl
import pytest
from sklearn.datasets import make_classification

from stream_nb import NaiveBayes
from stream_nb.integrations import spark
from tests.adaptive import sets
from tests.end_to_end.workspace import read_lines


def test_on_shuffled_data_it_is_within_one_point(cluster, tmp_path):
    X, y = make_classification(330_000, 12, n_informative=8, n_classes=6, random_state=1)
    records = pl.DataFrame(X).with_columns(y=y)
    train, test = records[:300_000], records[300_000:]
    train.write_parquet(tmp_path / "train.parquet", row_group_size=5000)
    session = cluster.newSession()
    session.conf.set("spark.sql.files.maxPartitionBytes", "3m")
    frame = session.read.parquet(str(tmp_path / "train.parquet"))
    assert frame.rdd.getNumPartitions() > 8
    model, alone = spark.learn(frame, "y", adaptive=True), sets.learned(train, adaptive=True)
    assert model.inspect()["classes"] == alone.inspect()["classes"]
    assert sets.accuracy(model, test) == pytest.approx(sets.accuracy(alone, test), abs=0.01)


def test_each_row_is_learned_or_refused_once_whether_a_task_or_the_driver_has_it(cluster, tmp_path):
    frame = cluster.range(0, 150_000, 1, 2).selectExpr("if(id % 35000 = 0, 'x', '1') n", "id % 3 y")
    options = {"fields": {"n": "numeric"}, "rejected": tmp_path / "refused", "adaptive": True}
    assert spark.learn(frame, "y", **options).records == 149_995
    places = {line["position"] for line in read_lines(tmp_path / "refused")}
    assert places == {"0:1", "0:35001", "0:70001", "1:30001", "1:65001"}


def test_a_stream_of_small_batches_catches_up_with_a_plain_model(cluster, data, tmp_path):
    (train, test), model = sets.split(data, "weather"), tmp_path / "model"
    plain = sets.learned(train[:2000], label="y")
    plain.save(model)
    (arriving := tmp_path / "arriving").mkdir()
    for n, rows in enumerate(train[2000:5000].iter_slices(1000)):
        rows.write_parquet(arriving / f"{n}.parquet")
    reader = cluster.readStream.schema(cluster.read.parquet(str(arriving)).schema)
    stream = reader.option("maxFilesPerTrigger", 1).parquet(str(arriving))
    options = {"checkpoint": tmp_path / "checkpoint", "trigger": {"availableNow": True}}
    spark.learn_stream(stream, model=model, adaptive=True, **options).awaitTermination()
    assert NaiveBayes.load(model).records == 5000
    assert sets.accuracy(NaiveBayes.load(model), test) > sets.accuracy(plain, test) + 0.02
