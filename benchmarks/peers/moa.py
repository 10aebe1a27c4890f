"""MOA's naive Bayes, tested then trained on each record. It reads ARFF, and no text."""

import csv
from pathlib import Path

import polars as pl

from benchmarks import data
from benchmarks.process import Run, measure
from benchmarks.shapes import Shape
from tests.broker.jvm import jars


def replay(shape: Shape, records: int) -> tuple[Run, float]:
    """Its run and accuracy."""
    path = data.file(shape.chunks, records, "arff", _arff)
    task = (
        f"EvaluatePrequential -l bayes.NaiveBayes -s (ArffFileStream -f {path}) "
        f"-e BasicClassificationPerformanceEvaluator -f {records} -q {records}"
    )
    classpath = jars(Path(__file__).with_name("pom.xml")) / "*"
    run = measure("java", "-cp", classpath, "moa.DoTask", task, "-S")
    *_, last = csv.DictReader((run.stdout or b"").decode().strip().splitlines())
    if float(last["classified instances"]) != records:
        raise SystemExit(f"MOA did not read all of {path}.")
    return run, float(last["classifications correct (percent)"]) / 100


def _arff(chunk: pl.DataFrame, first: bool) -> str:
    chunk = chunk.unnest(pl.selectors.struct(), separator=".")
    lines = ["@relation stream"]
    for column in chunk if first else ():
        values = ",".join(column.drop_nulls().unique().sort().cast(str))
        kind = "numeric" if column.dtype.is_numeric() else f"{{{values}}}"
        lines.append(f"@attribute {column.name} {kind}")
    header = "\n".join([*lines, "@data\n"]) if first else ""
    return header + chunk.write_csv(include_header=False, null_value="?")
