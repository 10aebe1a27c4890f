"""What the metrics cost, and what comparing settings in one pass saves."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from benchmarks import data
from benchmarks.case import Row, Sizes, best_rate
from benchmarks.process import stream_nb

_EIGHT = ("--compare", "alpha=0.1,1", "half_life=none,1000,10000,100000")


def metrics(sizes: Sizes) -> Iterator[Row]:
    for source in (data.numbers, data.texts):
        path = data.file(source, sizes.large, "csv")
        _score(data.file(source, sizes.small, "csv"), with_metrics=True)  # compiles the loops
        full, bare = (
            sizes.large / best_rate(sizes.large, lambda p=path, m=wanted: _score(p, m))
            for wanted in (True, False)
        )
        work = f"replay {sizes.large:,} {source.__name__} with all metrics"
        yield _cost(work, full, "with none", bare, 1.25)


def compare(sizes: Sizes) -> Iterator[Row]:
    for source in (data.numbers, data.texts):
        _replay(data.file(source, sizes.small, "csv"), *_EIGHT)  # compiles the loops
        path = data.file(source, sizes.large, "csv")
        work = f"replay {sizes.large:,} {source.__name__} with 8 settings"
        yield _cost(work, _replay(path, *_EIGHT), "with one", _replay(path), 5)


def _cost(work: str, seconds: float, peer: str, base: float, most: float) -> Row:
    ratio = seconds / base
    return Row(
        work, f"{seconds:.2f} s", peer, f"{base:.2f} s", f"{ratio:.2f}x", f"< {most}x", ratio < most
    )


def _replay(path: Path, *options: str) -> float:
    return stream_nb("replay", path, "--label", data.LABEL, "--json", *options).seconds


def _score(path: Path, with_metrics: bool) -> None:
    """In this process, since the command cannot turn its metrics off."""
    from stream_nb.connectors.endpoints import Endpoints
    from stream_nb.evaluation.metrics import Metrics
    from stream_nb.pipeline.build import RunConfig, Task, build_pipeline
    from stream_nb.pipeline.open_model import new_learner
    from stream_nb.pipeline.scoring import TestThenTrain

    learner, metrics = new_learner({"label": data.LABEL}), Metrics(live=False)
    pipeline = build_pipeline(RunConfig(Endpoints([str(path)])), Task(lambda: learner))
    scorer = TestThenTrain(metrics if with_metrics else None)
    with dataclasses.replace(pipeline, scorer=scorer).running() as steps:
        for _ in steps:
            pass
    if with_metrics:
        metrics.report(learner.classes.names)


CASES = {"metrics": metrics, "compare": compare}
