"""The command beside Vowpal Wabbit, MOA and parsing alone, all as whole processes."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import data
from benchmarks.case import Row, Sizes, speed
from benchmarks.peers import moa, vowpal
from benchmarks.process import measure, replayed, stream_nb
from benchmarks.shapes import GRID, Shape, gaussians, prose

_NUMBERS = Shape("20 numbers", data.numbers, share=1)
_TEXTS = Shape("25-word texts", data.texts, share=0.6, closed=False)
_RUNS = 3  # Vowpal Wabbit's time can double from one run to the next
_PARSE = "import polars, sys; polars.read_{}(sys.argv[1])"
_RIVER = """
import sys
from river import naive_bayes, stream
model, numbers = naive_bayes.GaussianNB(), {f"x{i}": float for i in range(20)}
for x, y in stream.iter_csv(sys.argv[1], target="label", converters=numbers):
    model.predict_proba_one(x)
    model.learn_one(x, y)
"""


def peers(sizes: Sizes) -> Iterator[Row]:
    yield from _race(_NUMBERS, sizes.large, vowpal_target=3, moa_target=10)
    yield from _race(_NUMBERS._replace(suffix="jsonl", closed=False), sizes.large, 1.3)
    yield from _race(_TEXTS, int(sizes.large * _TEXTS.share), 1.5)


def shapes(sizes: Sizes) -> Iterator[Row]:
    for shape in GRID:
        yield from _race(shape, sizes.small)
        yield from _race(shape, int(sizes.large * shape.share))


def parsing(sizes: Sizes) -> Iterator[Row]:
    _learn(data.file(data.numbers, sizes.small, "csv"), piped=False)  # compiles the loops
    for suffix, reader in (("csv", "csv"), ("jsonl", "ndjson")):
        path = data.file(data.numbers, sizes.large, suffix)
        limit = sizes.large / measure(sys.executable, "-c", _PARSE.format(reader), path).seconds
        for piped in (False, True):
            work = f"learn {sizes.large:,} numbers, {suffix}{', piped' * piped}"
            yield speed(work, sizes.large / _learn(path, piped), "polars, parsing", limit, 0.7)


def start(_: Sizes) -> Iterator[Row]:
    path = data.file(data.numbers, 100, "csv")
    replay = ("replay", path, "--label", data.LABEL)
    river = min(measure(sys.executable, "-c", _RIVER, path).seconds for _ in range(5))
    for work, arguments, share in (
        ("replay 100 records", replay, 1),
        ("--help", ["--help"], 1 / 3),
    ):
        ours = min(stream_nb(*arguments).seconds for _ in range(5))
        yield _time(work, ours, "a river script", river, share)
    with tempfile.TemporaryDirectory() as empty:
        command = Path(sys.executable).with_name("stream-nb")
        first = measure("env", f"NUMBA_CACHE_DIR={empty}", command, *replay)
    yield Row("the first replay, which compiles", f"{first.seconds:.2f} s")


def growth(sizes: Sizes) -> Iterator[Row]:
    some = sizes.large // 10
    pairs = {
        "records": ((data.numbers, some), (data.numbers, 10 * some)),
        "fields": ((gaussians(50), some // 2), (gaussians(500), some // 2)),
        "vocabulary": ((prose(25, 100_000), some), (prose(25, 1_000_000), some)),
    }
    for what, pair in pairs.items():
        base, grown = (_replay(Shape("", chunks), records)[0] for chunks, records in pair)
        yield _time(f"replay, ten times the {what}", grown, "ours on a tenth", base, 11)


def _race(
    shape: Shape, records: int, vowpal_target: float | None = None, moa_target: float | None = None
) -> Iterator[Row]:
    seconds, accuracy = min(_replay(shape, records) for _ in range(_RUNS))
    work = f"replay {records:,}, {shape.name}, {shape.suffix} ({accuracy:.1%})"
    peers = [("Vowpal Wabbit", vowpal.replay, vowpal_target), ("MOA", moa.replay, moa_target)]
    for name, replay, target in peers[: 1 + shape.closed]:
        rate, theirs = max(replay(shape, records) for _ in range(_RUNS))
        yield speed(work, records / seconds, f"{name} ({theirs:.1%})", rate, target)


def _replay(shape: Shape, records: int) -> tuple[float, float]:
    """Seconds and accuracy, after a short run that compiles the loops."""
    for size in (2000, records):
        run = replayed(shape.chunks, size, shape.suffix, piped=False)
    report = json.loads(run.stdout or b"")
    if "ignored" in report["fields"].values():
        raise SystemExit(f"replay left out a field of {shape.chunks.__name__}.")
    return run.seconds, report["accuracy"]


def _learn(path: Path, piped: bool) -> float:
    with tempfile.TemporaryDirectory() as model:
        arguments = ("learn", "-" if piped else path, "--label", data.LABEL, "--model", model)
        return stream_nb(*arguments, piped=path if piped else None).seconds


def _time(work: str, ours: float, peer: str, theirs: float, at_most: float) -> Row:
    figures = f"{ours:.2f} s", peer, f"{theirs:.2f} s", f"{ours / theirs:.2f}x"
    return Row(work, *figures, f"<= {at_most:.2g}x", ours <= at_most * theirs)


CASES = {"peers": peers, "shapes": shapes, "parsing": parsing, "start": start, "growth": growth}
