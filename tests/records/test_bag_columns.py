"""Bags that are typed by column. Typing each record alone is the definition."""

import json
import math
import random

import polars as pl
import pytest

from stream_nb.formats.json_table import JsonTable
from stream_nb.records.encoder import Encoder
from stream_nb.records.sample import Sample
from stream_nb.records.schema import Schema
from stream_nb.records.table import Frame
from stream_nb.settings import Field, Settings
from tests.records.reading import check_columns_equal_records

DECLARED = {"t": "text", "d.a": "text", "d.é": "ignored", "l.c": "categorical"}
INFERRED = dict.fromkeys(["b", "b.a", "l.a", "l.é", "l.a.a", "o.b"], "text")
NUMBERS = [0.0, -0.0, 1.0, 0.15, 0.25, 2.5, 9.5, 9.51, 12.99, -0.349, 95000.5, 999999.5, 1e-7, 1e22]
SINGLE = [
    *(*NUMBERS, 0, 38, -3, 2**64, 1e200, math.nan, None, True, False),
    *("x", " X ", "", "?", "NA", "2", "1.5", "true", 'q"', "\u200b", "é\n", "😀", "\ud800"),
]


def value(rng, depth):
    shape = rng.random() if depth else 0
    if shape < 0.3:
        return rng.choice(SINGLE)
    items = [value(rng, rng.randrange(depth)) for _ in range(rng.randrange(4))]
    keys = rng.choices(["a", "é", "c", "A", " a", "a.a", "a=x", ""], [20, 9, *[1] * 6], k=3)
    return items if shape < 0.65 else dict(zip(keys, items, strict=False))


def check(table):
    check_columns_equal_records(table, DECLARED, INFERRED)


@pytest.mark.parametrize("seed", range(40))
def test_columns_equal_records_for_json(seed):
    rng, lines = random.Random(seed), []
    for _ in range(100):
        record = {name: value(rng, 3) for name in rng.sample(["b", "l", "d", "t", "l.a"], 2)}
        record |= {"o": {"b": value(rng, 2)}} if rng.random() < 0.2 else {}
        text = json.dumps(record, ensure_ascii=seed % 2, indent=rng.choice([None, 1]))
        if rng.random() < 0.2:
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice([*'{}[]",: ', ""]) + text[at + 1 :]
        lines.append(text.encode(errors="surrogatepass"))
    check(JsonTable.of(lines))


@pytest.mark.parametrize(
    "line",
    [
        *(b'{"l": [{"a": 1, "a": 2}]}', b'{"l": [{"a": 1, "\\u0061": 2}]}', b'{"b": [1,]}'),
        *(b'{"b": {"k": 1, "k": 2}}', b'{"b": {"k": 1, "\\u006b": 2}}', b'{"b": {"k": 1,}}'),
        *(b'{"b": [1}}', b'{"b": [1], "b": [2]}', b'{"b": [1, "\xff"]}', b'{"b": {"k" 1}}'),
        *(b'{"b": {"k": "x", "k=x": 3}}', b'{"b": [1.50, 1E2, 15e-1]}', b'{"b": {"k": 1e999}}'),
        b'{"b": %b1%b}' % (b"[" * 70, b"]" * 70),
    ],
)
def test_columns_equal_records_for_awkward_lines(line):
    check(JsonTable.of([b'{"b": [1], "l": [{"a": 2}]}'] * 20 + [line]))


@pytest.mark.parametrize(
    "single",
    [
        [*NUMBERS, math.nan, math.inf],
        [0, 38, -3],
        ["x", " X ", "", "1.5", '"'],
        [True, False],
        [b"x"],
    ],
)
def test_columns_equal_records_for_frames(single):
    rng = random.Random(0)

    def some(make):
        return [make() for _ in range(rng.randrange(4))] if rng.random() < 0.9 else None

    def one():
        return rng.choice([*single, None])

    def item():
        return {"a": one(), "é": some(one)} if rng.random() < 0.9 else None

    records = [{"b": some(one), "l": some(item), "d": some(item), "y": 1} for _ in range(200)]
    check(Frame(pl.DataFrame(records, infer_schema_length=None)))


def test_prices_are_rounded_as_they_are_by_row():
    prices = [[cents / 100, cents / 1000, cents * 12.5] for cents in range(2000)]
    check(JsonTable.of([json.dumps({"b": each}).encode() for each in prices]))


@pytest.mark.parametrize(
    ("bags", "in_a_frame"),
    [
        ([{"l": [{"a": "x", "é": 1.5}]}, {"l": []}], True),
        ([{"b": [38, 40]}, {"b": []}], True),
        ([{"b": {"k": 2, "m": "red"}}, {"b": {}}], False),
    ],
)
def test_usual_bags_are_not_typed_by_row(bags, in_a_frame, monkeypatch):
    fields = {name: Field(kind) for name, kind in INFERRED.items()}
    schema = Schema(Settings.parse({}), fields, dict.fromkeys(fields, "a reason"), Sample())
    tables = [JsonTable.of([json.dumps(record).encode() for record in bags * 20])]
    for table in tables + [Frame(pl.DataFrame(bags * 20)) for _ in range(in_a_frame)]:
        monkeypatch.setattr(table, "record", None)
        assert len(Encoder(table, schema, learning=False).take(40).accepted) == 40
