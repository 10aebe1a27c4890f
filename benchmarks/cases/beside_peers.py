"""The command beside Vowpal Wabbit, MOA and parsing alone, all as whole processes."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks import data
from benchmarks.case import Row, Sizes, speed
from benchmarks.peers import moa, vowpal
from benchmarks.process import Run, measure, race, replayed, stream_nb
from benchmarks.shapes import GRID, Shape, gaussians, many_values, mixed, nested, prose

# With the least multiple of Vowpal Wabbit's rate that will do, and our flags.
_TARGETS = (
    (Shape("24-word texts", prose(24), share=0.6), 2.5),
    (Shape("300-word texts", prose(300), share=0.06), 2),
    (Shape("Chinese texts", prose(20, chinese=True), share=0.3), 2),
    (Shape("22 numbers", gaussians(22), share=0.8), 4),
    (Shape("22 numbers", gaussians(22), "jsonl", share=0.8), 2.5),
    (Shape("22 numbers, adaptive", gaussians(22), share=0.8), 1, "--adaptive"),
    (Shape("320 numbers", gaussians(320), share=0.08), 2),
    (Shape("mixed, with holes", mixed, share=0.8), 2),
    (Shape("nested JSON", nested, "jsonl", share=0.8), 2),
    (Shape("a million values", many_values, share=0.8), 2),
)
_RUNS = 5  # Vowpal Wabbit's time can double from one run to the next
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
    for shape, target, *flags in _TARGETS:
        yield _race(shape, int(sizes.large * shape.share), flags, target)


def small(sizes: Sizes) -> Iterator[Row]:
    for shape, _, *flags in _TARGETS:
        yield _race(shape, sizes.small, flags)


def shapes(sizes: Sizes) -> Iterator[Row]:
    for shape in GRID:
        yield _race(shape, int(sizes.large * shape.share))


def beside_moa(sizes: Sizes) -> Iterator[Row]:
    for shape in (shape for shape in GRID if shape.closed):
        yield _race(shape, int(sizes.large * shape.share), peer=("MOA", moa.replay))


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
        _replay(Shape("", pair[0][0]), 2000)  # compiles the loops
        base, grown = (_replay(Shape("", chunks), records)[0].seconds for chunks, records in pair)
        yield _time(f"replay, ten times the {what}", grown, "ours on a tenth", base, 11)


def _race(
    shape: Shape,
    records: int,
    flags: Sequence[str] = (),
    target: float | None = None,
    peer: tuple[str, Callable[[Shape, int], tuple[Run, float]]] = ("Vowpal Wabbit", vowpal.replay),
) -> Row:
    name, replay = peer
    _replay(shape, 2000, flags)  # compiles the loops
    runs = [(_replay(shape, records, flags), replay(shape, records)) for _ in range(_RUNS)]
    (ours, accuracy), (theirs, their_accuracy) = map(min, zip(*runs, strict=True))
    work = f"replay {records:,}, {shape.name}, {shape.suffix} ({accuracy:.1%})"
    return race(work, records, ours, f"{name} ({their_accuracy:.1%})", theirs, target)


def _replay(shape: Shape, records: int, flags: Sequence[str] = ()) -> tuple[Run, float]:
    """With its accuracy."""
    run = replayed(shape.chunks, records, shape.suffix, *flags, piped=False)
    report = json.loads(run.stdout or b"")
    if "ignored" in report["fields"].values():
        raise SystemExit(f"replay left out a field of {shape.chunks.__name__}.")
    return run, report["accuracy"]


def _learn(path: Path, piped: bool) -> float:
    with tempfile.TemporaryDirectory() as model:
        arguments = ("learn", "-" if piped else path, "--label", data.LABEL, "--model", model)
        return stream_nb(*arguments, piped=path if piped else None).seconds


def _time(work: str, ours: float, peer: str, theirs: float, at_most: float) -> Row:
    figures = f"{ours:.2f} s", peer, f"{theirs:.2f} s", f"{ours / theirs:.2f}x"
    return Row(work, *figures, f"<= {at_most:.2g}x", ours <= at_most * theirs)


CASES = {
    "peers": peers,
    "small": small,
    "shapes": shapes,
    "moa": beside_moa,
    "parsing": parsing,
    "start": start,
    "growth": growth,
}
