"""Every shape through the interfaces that `shapes` leaves out, each beside river in memory."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks import data, load, topics
from benchmarks.case import FULL, Row, Sizes, best_rate, speed
from benchmarks.peers.river_mixed import MixedNB
from benchmarks.process import MODULE, replayed, stream_nb
from benchmarks.shapes import GRID, Shape
from stream_nb import NaiveBayes
from tests.broker import Broker

_TAUGHT, _TIMED = 2000, 200  # records, for the loops that take one at a time
_LIST = 200  # records


def interfaces(broker: Broker, sizes: Sizes) -> Iterator[Row]:
    for shape in GRID:
        records = int(sizes.large * shape.share) // 4
        frame, lines = data.frame(shape.chunks, records), data.file(shape.chunks, records, "jsonl")
        sample = frame.head(_TAUGHT + _TIMED)
        river = _one_at_a_time(MixedNB(), sample)
        rates = {
            "one at a time": _one_at_a_time(_primed(sample), sample),
            "a frame": _as_frame(frame),
            "a pipe": _piped(shape, records),
            "Kafka": topics.rate(broker, topics.filled(broker, lines), records, "confluent-kafka"),
            **_over_http(lines, sample, 2 if sizes is FULL else 0.5),
        }
        for door, rate in rates.items():
            yield speed(f"{shape.name}, {door}", rate, "river", river)


def _one_at_a_time(model: Any, frame: pl.DataFrame) -> float:
    examples = list(zip(frame.drop(data.LABEL).to_dicts(), frame[data.LABEL], strict=True))
    for x, y in examples[:_TAUGHT]:
        model.learn_one(x, y)

    def test_then_train() -> None:
        for x, y in examples[_TAUGHT:]:
            model.predict_proba_one(x)
            model.learn_one(x, y)

    return best_rate(_TIMED, test_then_train)


def _primed(frame: pl.DataFrame) -> NaiveBayes:
    """An empty model that has the kinds which the commands infer."""
    model = NaiveBayes()
    model.learn_many(frame.drop(data.LABEL), frame[data.LABEL])
    return NaiveBayes(model.fields)


def _as_frame(frame: pl.DataFrame) -> float:
    def learn_then_predict() -> None:
        model = NaiveBayes()
        model.learn_many(X, frame[data.LABEL])
        model.predict_proba_many(X)

    X = frame.drop(data.LABEL)
    return best_rate(frame.height, learn_then_predict, 2)


def _piped(shape: Shape, records: int) -> float:
    for size in (_TAUGHT, records):  # the first compiles the loops
        run = replayed(shape.chunks, size, shape.suffix, piped=True)
    return records / run.seconds


def _over_http(lines: Path, frame: pl.DataFrame, seconds: float) -> dict[str, float]:
    records = frame.drop(data.LABEL).head(_LIST).to_dicts()
    singles = [load.request("/predict", record) for record in records]
    with tempfile.TemporaryDirectory() as model:
        stream_nb("learn", lines, "--label", data.LABEL, "--model", model)
        with load.started(*MODULE, "serve", "--model", model, "--http", "0") as (_, port):
            load.ask(port, "/predict", records)
            lists = load.throughput(port, [load.request("/predict", records)], seconds)
            return {"HTTP": load.throughput(port, singles, seconds), "HTTP lists": lists * _LIST}


CASES = {"interfaces": topics.on_a_broker(interfaces)}
