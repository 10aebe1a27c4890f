"""What each feature of the model costs beside a plain replay, and how the memory budget holds."""

import json
import sys
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.case import Row, Sizes, speed
from benchmarks.process import measure, stream_nb

_NEW_TOKENS = Path(__file__).parents[1] / "new_tokens.py"
_ALL = ",".join(data.NUMBERS)
_EDGES = "".join(f'{n} = {{ kind = "binned", edges = [-1, 0, 1] }}\n' for n in data.NUMBERS)
_DERIVED = {  # a declaration, and that of the same terms prepared outside the model
    "runs of characters": ({"name": '{ kind = "text", chars = [2, 4] }'}, {"runs": '"text"'}),
    "word pairs": ({"phrase": '{ kind = "text", words = [1, 2] }'}, {"pairs": '"text"'}),
    "calendar": (
        {"at": '"calendar"'},
        dict.fromkeys(("hour", "weekday", "month"), '"categorical"'),
    ),
    "missing values counted": (
        {"basket": '{ kind = "categorical", count_missing = true }'},
        {"filled": '"categorical"'},
    ),
}


def stamped() -> Iterator[pl.DataFrame]:
    """The numbers, each record with a weight and a time."""
    for index, chunk in zip(count(), data.numbers()):
        rows = np.arange(len(chunk)) + index * len(chunk)
        yield chunk.with_columns(w=1 + rows % 3, at=1_600_000_000 + rows // 10)


def prepared() -> Iterator[pl.DataFrame]:
    """Fields that the model derives terms from, each beside plain ones with as many terms."""
    rng = np.random.default_rng(0)
    for chunk in data.texts():
        words = pl.col(data.TEXT).str.split(" ").list.head(8)
        pairs = words.list.eval((pl.element().shift() + "x" + pl.element()).drop_nulls())
        name = pl.col(data.TEXT).str.replace_all(" ", "x").str.head(8)
        padded = "0" + name + "0"
        runs = [padded.str.slice(i, n) for n in (2, 3, 4) for i in range(11 - n)]
        at = pl.from_epoch(pl.Series(rng.integers(1_600_000_000, 1_700_000_000, len(chunk))))
        bought = pl.Series(rng.random(len(chunk)) < 0.2)
        yield chunk.select(
            data.LABEL,
            phrase=words.list.join(" "),
            pairs=words.list.concat(pairs).list.join(" "),
            name=name,
            runs=pl.concat_str(runs, separator=" "),
            at=at.dt.to_string("%FT%TZ"),
            hour=at.dt.hour(),
            weekday=at.dt.weekday(),
            month=at.dt.month(),
            basket=pl.when(bought).then(pl.lit("t")),
            filled=pl.when(bought).then(pl.lit("t")).otherwise(pl.lit("f")),
        )


def baskets() -> Iterator[pl.DataFrame]:
    """One to eight items in each record, as a list of objects."""
    rng = np.random.default_rng(0)
    for chunk in data.texts():
        sizes = pl.lit(rng.integers(1, 9, len(chunk)))
        sku = pl.element()
        item = pl.struct(sku=sku, qty=1 + sku.str.len_bytes() % 3)
        skus = pl.col(data.TEXT).str.split(" ").list.unique(maintain_order=True).list.head(sizes)
        yield chunk.select(data.LABEL, items=skus.list.eval(item))


def baskets_as_tokens() -> Iterator[pl.DataFrame]:
    for chunk in baskets():
        parts = {name: pl.element().struct[name].cast(pl.String) for name in ("sku", "qty")}
        yield chunk.select(
            data.LABEL, **{name: pl.col("items").list.eval(part) for name, part in parts.items()}
        )


def features(sizes: Sizes) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        (edges := Path(folder, "edges.toml")).write_text(f"[fields]\n{_EDGES}")
        on_numbers = {
            "automatic bins": f"--binned {_ALL}",
            "given edges": f"--config {edges}",
            "weights": "--weight w",
            "half-life in records": "--half-life 1000",
            "half-life in time": "--half-life 100s --time at",
            "decisions": "--priors uniform --cost alpha:beta=5 --min-confidence 0.5",
        }
        on_texts = {
            "complement": f"--complement {data.TEXT}",
            "half-life on text": "--half-life 1000",
            "a budget that evicts": "--memory 1MB",
        }
        for records in (sizes.small, sizes.large // 5):
            yield from _beside_plain(stamped, records, on_numbers, 0.5, "--ignore w,at")
            yield from _beside_plain(data.texts, records, on_texts, 0.5)
    for records in (sizes.small, sizes.large // 5):
        yield from _derived(records)
        bags, tokens = (
            _rate(data.file(source, records, "jsonl"), records, "")
            for source in (baskets, baskets_as_tokens)
        )
        yield speed(f"replay {records:,}, bags", bags, "prepared", tokens, 0.5)
    for records in (sizes.small // 10, sizes.small):
        slow = {"bernoulli": f"--bernoulli {data.TEXT}", "explanations": "--explain --output -"}
        yield from _beside_plain(data.texts, records, slow, None)


def budget(sizes: Sizes) -> Iterator[Row]:
    """Twenty million distinct tokens under 200 MB, in a full run."""
    tokens, limit = 4 * sizes.large, 40 * sizes.large
    _, half, whole = (  # the first run compiles the loops
        measure(sys.executable, _NEW_TOKENS, str(n), str(limit))
        for n in (tokens // 5, tokens // 2, tokens)
    )
    what, seconds = f"{tokens:,} distinct tokens in {limit / 1e6:g} MB", json.loads(whole.stdout)
    last, second = (tokens / 10 / seconds[tenth] for tenth in (9, 1))
    yield speed(f"{what}: tokens, last tenth", last, "second tenth", second, 0.7)
    growth = whole.peak_bytes / half.peak_bytes
    ours, theirs = (f"{run.peak_bytes / 1e6:.0f} MB" for run in (whole, half))
    work = f"{what}: peak memory"
    yield Row(work, ours, "ours on half", theirs, f"{growth:.2f}x", "< 1.1x", growth < 1.1)


def _derived(records: int) -> Iterator[Row]:
    path, names = data.file(prepared, records, "csv"), next(prepared()).drop(data.LABEL).columns

    def rate(declared: dict[str, str]) -> float:
        fields = dict.fromkeys(names, '"ignored"') | declared
        with tempfile.TemporaryDirectory() as folder:
            lines = "".join(f"{name} = {spec}\n" for name, spec in fields.items())
            (config := Path(folder, "fields.toml")).write_text(f"[fields]\n{lines}")
            return _rate(path, records, f"--config {config}")

    for name, (derived, plain) in _DERIVED.items():
        yield speed(f"replay {records:,}, {name}", rate(derived), "prepared", rate(plain), 0.5)


def _rate(path: Path, records: int, options: str) -> float:
    """The better of two runs, since the first may compile."""
    arguments = ["replay", path, "--label", data.LABEL, *options.split()]
    return records / min(stream_nb(*arguments, keep_output=False).seconds for _ in range(2))


def _beside_plain(
    source: data.Chunks, records: int, options: dict[str, str], target: float | None, base: str = ""
) -> Iterator[Row]:
    path = data.file(source, records, "csv")
    plain = _rate(path, records, base)
    for name, extra in options.items():
        rate = _rate(path, records, f"{base} {extra}")
        yield speed(f"replay {records:,}, {name}", rate, "plain replay", plain, target)


CASES = {"features": features, "budget": budget}
