"""Every interface makes the same model of the same records, and refuses the same ones.

The reference is `learn_one` with a mapping that is no dict, which only the rules by row can read.
All start from a model that has learned a record. test_kinds.py has those that start from nothing.
"""

import copy
import csv
import json
import math
import random
import re
from collections import OrderedDict
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction
from types import MappingProxyType
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from stream_nb import NaiveBayes, RecordError
from stream_nb.formats.json_table import JsonTable
from stream_nb.integrations.river import NaiveBayesClassifier
from stream_nb.records.encoder import Encoder
from stream_nb.settings import Kind
from tests.cli import run
from tests.model.streams import state_of
from tests.server.running import running

SIZE = 48
# The usual and the odd values of a column. Each pair has one type, so that any format can hold it.
FLOATS = [0.0, 1.0, 2.5, -3.25, 1e-7, 40.0], [math.nan, math.inf, -1e151, 1e150]
INTEGERS = [0, 1, 2, 7, -40], [2**53 + 1]
NUMERALS = ["1", "2.50", "-3", "1e3", "+7"], ["NA", "?", " 4 ", "５", "lots", "1_0", "inf"]
WORDS = ["red", "Red", "green", "Größe", "1", "1.0", "007"], ["?", "NA", " red ", "ＲＥＤ"]
COLOURS = ["red", "Red", "green"], ["?", "1"]
PROSE = ["win a prize", "See you at noon", "味道很好", "cafe\u0301 au lait"], ["?", " ", "o\u200bk"]
DURATIONS = ["00:03:25", "PT1.5S", "1 day, 0:00:01"], ["7", "P1M", "?"]
WEIGHTS = [1.0, 1.0, 0.5, 3.0, 0.0], [-1.0, math.nan, 1e100, 1e151]
EPOCHS = [1.7e9 + 7 * i for i in range(9)], [1.7e12, 9e9, math.nan, math.inf]
ISO_TIMES = (
    [f"2023-11-14T22:13:{20 + i}Z" for i in range(9)],
    ["2023-11-14 22:14:00", "2023-11-14", "garbage", "2999-01-01T00:00:00Z", "1700000000", "?"],
)
BAGS = {
    "objects": ([[{"sku": f"s{i}", "price": i / 3}] * (1 + i % 3) for i in range(6)], [[]]),
    "numbers": ([[1, 2], [3], [40, 1, 1]], [[]]),
    "keys": ([{f"sku{i}": 1 + i % 2} for i in range(99)], [{"sku1": 1, "sku2": 3}]),
}
LABELS = ["a", "b", "B ", "c"], ["?", "d"]
COLUMNS = {
    "numeric": [FLOATS, INTEGERS, NUMERALS],
    "binned": [FLOATS, NUMERALS, DURATIONS],
    "categorical": [WORDS, INTEGERS],
    "text": [PROSE],
    "bernoulli": [PROSE, WORDS],
    "complement": [PROSE],
    "calendar": [EPOCHS, ISO_TIMES],
    "ignored": [WORDS],
}
PYTHON_VALUES = [
    *(True, np.True_, 3, 10**400, Decimal("1.5"), Fraction(1, 4), "2", b"2", np.str_("1_0")),
    *(np.float32(0.5), np.int8(3), np.complex128(1 + 2j), np.complex64(1), 1j, np.timedelta64(3)),
    *(np.array(2.0), np.array([2.0]), np.ma.masked, pd.NA, pd.NaT, [], ["a", "b"], {"k": 1}, {}),
    *(date(2023, 11, 14), datetime(2023, 11, 14, tzinfo=UTC), "\ud800"),
]


class Case(NamedTuple):
    start: NaiveBayes
    records: list[dict]  # with the label under "y"
    weights: list[float]

    def features(self):
        return [{name: value for name, value in x.items() if name != "y"} for x in self.records]


def generated(seed, kinds=None, python=False, bag=None):
    """With `python`, there are weights beside the records, and values that no file can hold."""
    rng = random.Random(seed)
    matrix = kinds is not None
    kinds = kinds or rng.choice([get_args(Kind), ["numeric", "categorical"], ["numeric"]])
    fields = {str(i): rng.choice(kinds) for i in range(rng.randint(1, 5))}
    columns = {name: FLOATS if matrix else rng.choice(COLUMNS[k]) for name, k in fields.items()}
    settings = {"label": "y", "case_sensitive": rng.random() < 0.3}
    settings |= rng.choice([{}, {}, {"classes": list("abcB")}, {"label_map": {"c": "a"}}])
    if not matrix and rng.random() < 0.4:
        settings["weight"], columns["w"] = "w", WEIGHTS
    if not matrix and rng.random() < 0.5:
        settings["time"], columns["t"] = "t", rng.choice([EPOCHS, ISO_TIMES])
        settings |= rng.choice([{}, {"half_life": "1m"}, {"id": "id"}])
    if "id" in settings:  # to the command, a label with an id and no feature is a late label
        fields["never missing"] = "numeric"
    late = {} if matrix or rng.random() < 0.5 else {"late": rng.choice([FLOATS, COLOURS, PROSE])}
    late |= {"bag": bag} if bag else {}

    def cell(usual, odd):
        if python and rng.random() < 0.04:
            return rng.choice(PYTHON_VALUES)
        return rng.choice([*odd, None] if rng.random() < 0.07 else usual)

    records = [
        {name: cell(*column) for name, column in (columns | late).items()}
        | ({"id": f"e{i}", "never missing": i} if "id" in settings else {})
        | {"y": rng.choice([*LABELS[1], None] if rng.random() < 0.1 else LABELS[0])}
        for i in range(SIZE)
    ]
    weights = [rng.choice([1.0, 1.0, 0.0, 2.0, 1e100]) if python else 1.0 for _ in records]
    start = NaiveBayes(fields, **settings)
    start.learn_many([{name: usual[0] for name, (usual, _) in columns.items()}], ["a"])
    return Case(start, records, weights)


def field_in(cause):
    """The field that a refusal names. The value that it quotes is spelled as the format has it."""
    return (found := re.search(r"field '(.*?)'", str(cause))) and found[1]


def result(model, refused):
    """Every bit of the statistics, by name: a field whose kind has changed is stored last."""
    classes, state = state_of(model)
    statistics = model._learner.model
    numeric, binned, counted = map(enumerate, statistics.names)
    bins, counts = statistics.bins, statistics.counts
    by_name = {name: statistics.gaussians.moments(i).tobytes() for i, name in numeric}
    by_name |= {n: (bins.intervals(i), *map(np.ndarray.tolist, bins.counts(i))) for i, n in binned}
    for i, name in counted:
        weights, totals = map(np.ndarray.tolist, counts.counts(i))
        by_name[name] = dict(zip(counts.terms(i, slice(None)), weights, strict=True)), totals
    return {
        "refused": refused,
        "fields": model.fields,
        "prior": (classes, state["prior"]),
        "statistics": by_name,
    }


def one_by_one(case, wrap, adapter=False):
    model, refused = copy.copy(case.start), {}
    learner = model
    if adapter:
        learner = NaiveBayesClassifier()
        learner.model = model
    for row, (x, record, w) in enumerate(
        zip(case.features(), case.records, case.weights, strict=True)
    ):
        try:
            learner.learn_one(wrap(x), record["y"], w)
        except RecordError as error:
            refused[row] = field_in(error)
    return result(model, refused)


def until_accepted(send):
    """For calls that take all of some rows or none. `send` returns a refusal's row and cause."""
    rows, refused = list(range(SIZE)), {}
    while refusal := send(rows):
        refused[rows.pop(refusal[0])] = field_in(refusal[1])
    return refused


def all_at_once(case, table):
    model, features = copy.copy(case.start), case.features()

    def send(rows):
        y, w = [case.records[i]["y"] for i in rows], [case.weights[i] for i in rows]
        try:
            model.learn_many(table([features[i] for i in rows]), y, w)
        except RecordError as error:
            return int(re.match(r"Row (\d+)", str(error))[1]), error

    return result(model, until_accepted(send))


def write_csv(path, records):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, records[0])
        writer.writeheader()
        writer.writerows(records)


def json_lines(records):
    return [json.dumps(record).encode() for record in records]


FILES = {
    "csv": write_csv,
    "jsonl": lambda path, records: path.write_bytes(b"\n".join([*json_lines(records), b""])),
    "parquet": lambda path, records: pl.DataFrame(records).write_parquet(path),
}


def by_command(case, folder, form):
    source, model, kept = folder / f"in.{form}", folder / form, folder / f"{form}-rejected.jsonl"
    copy.copy(case.start).save(model)
    FILES[form](source, case.records)
    run("learn", source, "--model", model, "--rejected", kept)
    lines = map(json.loads, kept.read_bytes().splitlines() if kept.exists() else [])
    lines = (line for line in lines if "misfit" not in line)
    refused = {line["position"] - 1: field_in(line["cause"]) for line in lines}
    return result(NaiveBayes.load(model), refused)


def as_messages(case):
    """The table that the Kafka source makes of a topic's messages."""
    model, refused = copy.copy(case.start), {}
    table = JsonTable.of(json_lines(case.records))
    for batch in Encoder(table, model._learner.schema, learning=True).batches():
        model._learner.learn(batch)
        refused |= {row: field_in(error) for row, error in batch.rejected}
    return result(model, refused)


def objects(records):
    """A pandas frame that converts nothing."""
    columns = {name: np.empty(len(records), object) for name in records[0]}
    for row, record in enumerate(records):
        for name, value in record.items():
            columns[name][row] = value
    return pd.DataFrame(columns, dtype=object)


def pandas_frame(records):
    """`pd.DataFrame` would turn whole numbers with gaps into floats, and round the large ones."""
    return pa.Table.from_pylist(records).to_pandas(integer_object_nulls=True)


def matrix(records):
    return np.array([list(record.values()) for record in records], float)


def check_python_calls(case, tables):
    expected = one_by_one(case, MappingProxyType)
    assert one_by_one(case, dict) == expected
    assert one_by_one(case, dict, adapter=True) == expected
    for table in tables:
        assert all_at_once(case, table) == expected, table
    return expected


@pytest.mark.parametrize("seed", range(30))
def test_calls_files_and_messages_agree(seed, tmp_path):
    case = generated(seed)
    expected = check_python_calls(case, [list, pandas_frame, pl.DataFrame, pa.Table.from_pylist])
    assert as_messages(case) == expected
    for form in FILES:
        assert by_command(case, tmp_path, form) == expected, form


@pytest.mark.parametrize("bag", BAGS)
@pytest.mark.parametrize("seed", range(4))
def test_bags_agree(seed, bag, tmp_path):
    case = generated(seed, bag=BAGS[bag])
    expected = check_python_calls(
        case, [list, objects, pa.Table.from_pylist][: 2 + (bag != "keys")]
    )
    assert {kind for name, kind in expected["fields"].items() if name.startswith("bag")} == {"text"}
    assert as_messages(case) == by_command(case, tmp_path, "jsonl") == expected


@pytest.mark.parametrize("bag", BAGS)
@pytest.mark.parametrize("seed", range(3))
def test_bags_agree_once_their_kinds_are_final(seed, bag, tmp_path):
    """From then on they are typed by column."""
    case, usual = generated(seed, bag=BAGS[bag]), BAGS[bag][0]
    first = [{"bag": usual[i % len(usual)]} for i in range(1100)]
    case.start.learn_many(first, ["a"] * len(first))
    frames = [] if bag == "keys" else [pl.DataFrame, pa.Table.from_pylist]
    expected = check_python_calls(case, [list, *frames])
    assert as_messages(case) == expected
    for form in ["jsonl", "parquet"][: 1 + bool(frames)]:
        assert by_command(case, tmp_path, form) == expected, form


@pytest.mark.parametrize("seed", range(60))
def test_the_calls_agree_on_any_python_value(seed):
    check_python_calls(generated(seed, python=True), [list, objects])


@pytest.mark.parametrize("seed", range(15))
def test_matrices_agree(seed):
    case = generated(seed, kinds=["numeric", "numeric", "numeric", "binned"])
    weights = random.Random(seed).choices([1.0, 0.0, 2.5], k=SIZE)
    check_python_calls(case._replace(weights=weights), [matrix, pd.DataFrame, pl.DataFrame])


@pytest.mark.parametrize("python", [False, True])
@pytest.mark.parametrize("seed", range(15))
def test_predictions_agree(seed, python):
    case = generated(seed, python=python)
    model, accepted = case.start, []
    for x, record in zip(case.features(), case.records, strict=True):
        try:
            model.predict_proba_one(OrderedDict(x))
        except RecordError as error:
            with pytest.raises(RecordError, match=re.escape(str(error))):
                model.predict_proba_one(x)
            with pytest.raises(RecordError, match=re.escape(f"Row 20: {error}")):
                model.predict_many(objects([dict.fromkeys(x)] * 20 + [x]))
        else:
            accepted.append(x)
            features = {name: x[name] for name in x.keys() & model.fields.keys()}
            model.learn_one(features, "b" if record["y"] == "b" else "a")
    expected = [model.predict_proba_one(OrderedDict(x)) for x in accepted]
    assert list(map(model.predict_proba_one, accepted)) == expected
    for table in [objects] if python else [pandas_frame, pl.DataFrame, pa.Table.from_pylist]:
        assert pl.DataFrame(model.predict_proba_many(table(accepted))).to_dicts() == expected


def test_http_agrees(tmp_path):
    cases = map(generated, range(100))
    case = next(
        c for c in cases if {"w", "t", "late"} <= c.records[0].keys() and "id" not in c.records[0]
    )
    lines = json_lines(case.records)
    copy.copy(case.start).save(tmp_path)
    with running("serve", "--learn", "--model", tmp_path) as server:

        def send(rows):
            reply = server.post("/learn", content=b"[%b]" % b",".join(lines[i] for i in rows))
            return None if reply.is_success else (reply.json()["record"] - 1, reply.json()["error"])

        refused = until_accepted(send)
        server.stop()
    assert refused
    assert result(NaiveBayes.load(tmp_path), refused) == one_by_one(case, MappingProxyType)


@pytest.mark.parametrize(
    ("settings", "x", "w", "cause"),
    [
        ({"id": "id", "time": "t"}, {"t": "garbage"}, 1.0, "not a time"),
        ({"weight": "w"}, {"w": 1e100}, 1e100, "beyond"),
        ({"weight": "n", "time": "n", "half_life": "1d"}, {"n": -5}, 1.0, "negative"),
        ({}, {"a": np.complex128(1 + 2j)}, 1.0, "not a number"),
    ],
)
def test_what_one_call_refuses_all_do(settings, x, w, cause):
    model, x = NaiveBayes({"a": "numeric"}, **settings), {"a": 1.0} | x
    model.learn_one({"a": 1.0}, "p")
    for record in (x, OrderedDict(x)):
        with pytest.raises(RecordError, match=cause):
            model.learn_one(record, "p", w)
    for table in (list, pd.DataFrame):
        with pytest.raises(RecordError, match=cause):
            model.learn_many(table([x] * 20), ["p"] * 20, [w] * 20)
    assert model.records == 1


@pytest.mark.parametrize("learned_before", [0, 1])
@pytest.mark.parametrize("table", [list, pd.DataFrame])
def test_a_record_of_weight_0_adds_no_field(table, learned_before):
    model = NaiveBayes()
    model.learn_many([{"a": 1.0}] * learned_before, ["p"] * learned_before)
    model.learn_many(table([{"a": 1.0}, {"a": 2.0, "new": 1}] * 10), ["p"] * 20, [1, 0] * 10)
    assert model.fields == {"a": "binned"}


def test_a_category_that_cannot_be_hashed_is_read_by_its_spelling():
    model = NaiveBayes({"c": "categorical"})
    model.learn_many([{"c": "3"}, {"c": "4"}], ["p", "q"])
    assert model.predict_one({"c": np.timedelta64(4)}) == "q"


def test_true_is_not_taken_for_the_label_1():
    model = NaiveBayes({"a": "numeric"}, classes=[1])
    model.learn_one({"a": 1.0}, 1)
    with pytest.raises(RecordError, match="not one of"):
        model.learn_one({"a": 1.0}, True)
