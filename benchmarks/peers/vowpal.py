"""Vowpal Wabbit: one linear model for each class, tested then trained on each record."""

import re
import sys

import polars as pl

from benchmarks import data
from benchmarks.process import Run, measure
from benchmarks.shapes import Shape


def replay(shape: Shape, records: int) -> tuple[Run, float]:
    """Its run and accuracy."""
    labels = shape.labels()
    path = data.file(shape.chunks, records, "vw", lambda chunk, _: _lines(chunk, labels))
    run = measure(sys.executable, "-m", "vowpalwabbit", "--oaa", str(len(labels)), "-d", path)
    report = (run.stdout or b"") + run.stderr
    if f"number of examples = {records}\n".encode() not in report:
        raise SystemExit(f"Vowpal Wabbit did not read all of {path}:\n{report.decode()}")
    (loss,) = re.findall(rb"average loss = ([\d.]+)", report)
    return run, 1 - float(loss)


def _lines(chunk: pl.DataFrame, labels: list[str]) -> str:
    """It gets nested fields flat, and Chinese already split into characters."""
    chunk = chunk.unnest(pl.selectors.struct(), separator=".")
    parts = [pl.col(data.LABEL).cast(pl.Enum(labels)).to_physical() + 1, pl.lit("|")]
    for name, dtype in chunk.drop(data.LABEL).schema.items():
        if name == data.TEXT:
            parts.append(pl.col(name).str.replace_all(r"(\p{Han})", "$1 "))
        else:
            parts.append(name + (":" if dtype.is_numeric() else "=") + pl.col(name).cast(str))
    lines = chunk.select(pl.concat_str(parts, separator=" ", ignore_nulls=True))
    return lines.write_csv(include_header=False, quote_style="never")
