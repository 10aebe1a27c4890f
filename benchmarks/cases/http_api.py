"""Benchmarks of /predict on loopback: against river, and beside a busy learner."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks import data, load
from benchmarks.case import FULL, Row, Sizes, check_agreement, speed
from benchmarks.process import MODULE, stream_nb

_LIST = 1000  # records
_QUERIES = 500  # a second, beside the backlog
_WORDS = 20  # in a text
_VOCABULARY = 1_600_000  # which makes a snapshot of over 100 MB


def race(sizes: Sizes) -> Iterator[Row]:
    seconds = 5 if sizes is FULL else 1
    path, frame = data.file(data.numbers, sizes.small, "csv"), data.frame(data.numbers, _LIST)
    records = frame.drop(data.LABEL).to_dicts()
    with tempfile.TemporaryDirectory() as model:
        stream_nb("learn", path, "--label", data.LABEL, "--model", model)
        with (
            load.started(*MODULE, "serve", "--model", model, "--http", "0") as (_, ours),
            load.started(sys.executable, "-m", "benchmarks.river_server", path) as (_, theirs),
        ):
            ports = ours, theirs
            check_agreement(
                "http", *(_accuracy(port, records, frame[data.LABEL]) for port in ports)
            )
            for work, bodies, target in (
                ("requests to /predict, one record", records, 2),
                (f"requests to /predict, lists of {_LIST:,}", [records], 20),
            ):
                requests = [load.request("/predict", body) for body in bodies]
                rounds = [[load.throughput(p, requests, seconds) for p in ports] for _ in range(2)]
                our_rate, their_rate = np.max(rounds, axis=0).tolist()
                yield speed(work, our_rate, "river, FastAPI", their_rate, target)


def backlog(sizes: Sizes) -> Iterator[Row]:
    seconds, vocabulary = (10, _VOCABULARY) if sizes is FULL else (3, _VOCABULARY // 10)
    texts = _texts(vocabulary)
    requests = [load.request("/predict", {data.TEXT: text}) for text in texts[data.TEXT][:1000]]
    with tempfile.TemporaryDirectory() as folder:
        path, model = Path(folder, "texts.jsonl"), Path(folder, "model")
        texts.write_ndjson(path)
        stream_nb("replay", path, "--label", data.LABEL, "--json")  # compiles the metrics
        stream_nb("learn", path, "--label", data.LABEL, "--model", model)
        megabytes = max(model.glob("*.snapshot")).stat().st_size / 1e6
        options = "--model", model, "--http", "0", "--snapshot-every", f"{seconds / 5}s"
        with load.started(*MODULE, "learn", *options) as (learner, port):

            def p99() -> float:
                return np.quantile(load.latencies(port, requests, _QUERIES, seconds), 0.99)

            before = load.ask(port, "/status")["records"]
            idle = p99()
            with subprocess.Popen(["cat", *[path] * 2000], stdout=learner.stdin) as feeder:
                try:
                    while load.ask(port, "/status")["records"] < before + len(texts):
                        time.sleep(0.1)
                    alone, _ = _learning_rate(port, lambda: time.sleep(seconds))
                    beside, busy = _learning_rate(port, p99)
                finally:
                    feeder.kill()
    yield Row(
        f"p99 of /predict, learning and saving {megabytes:.0f} MB",
        *(f"{busy * 1e3:.2f} ms", "ours, idle", f"{idle * 1e3:.2f} ms", f"{busy / idle:.2f}x"),
        *("< 10x", bool(busy < 10 * idle)),
    )
    yield speed(f"learning beside {_QUERIES} queries a second", beside, "ours, alone", alone, 0.5)


def _accuracy(port: int, records: list[Any], labels: pl.Series) -> float:
    predicted = pl.Series(answer["prediction"] for answer in load.ask(port, "/predict", records))
    return (predicted == labels).mean()


def _texts(vocabulary: int) -> pl.DataFrame:
    """Each word occurs once, so learning them again and again keeps the model at one size."""
    rng, records = np.random.default_rng(3), vocabulary // _WORDS
    words = "word" + pl.Series(rng.permutation(vocabulary)).cast(pl.String)
    bodies = words.reshape((records, _WORDS)).arr.join(" ")
    return pl.DataFrame({data.TEXT: bodies, data.LABEL: rng.choice(list("abcde"), records)})


def _learning_rate(port: int, meanwhile: Callable[[], Any]) -> tuple[float, Any]:
    before, start = load.ask(port, "/status"), time.perf_counter()
    result = meanwhile()
    after, seconds = load.ask(port, "/status"), time.perf_counter() - start
    if after["snapshot"] == before["snapshot"]:
        raise SystemExit("No snapshot was taken during the measurement.")
    return (after["records"] - before["records"]) / seconds, result


CASES = {"http": race, "http-backlog": backlog}
