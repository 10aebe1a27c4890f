"""An export that is made again, with more records, adds only those. Any other repeat is stopped."""

import datetime
import decimal
import gzip
import io
import json
import random
from unittest import mock

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from stream_nb.connectors.files import bookmarks
from stream_nb.connectors.files.bookmarks import files_in
from stream_nb.connectors.files.fingerprints import Fingerprint
from stream_nb.connectors.files.overlap import Sketch
from stream_nb.connectors.files.source import FileSource
from stream_nb.connectors.source import SourceBatch, SourceConfig
from stream_nb.errors import StreamNBError
from stream_nb.formats import workbooks
from stream_nb.formats.decoding import CHUNK
from stream_nb.formats.format import ReadOptions
from tests.cli import run
from tests.input.table import NAMES, ROWS, as_csv


def records(rows):
    return [dict(zip(NAMES, row, strict=True)) for row in rows]


EXPORTS = {
    "array.json": lambda rows: json.dumps(records(rows)),
    "answer.json": lambda rows: json.dumps({"total": len(rows), "data": records(rows)}),
    "indented.json": lambda rows: json.dumps(records(rows), indent=2) + "\n",
    "blank-lines.jsonl": lambda rows: "\r\n".join(map(json.dumps, records(rows))) + "\r\n\r\n",
    "empty-rows.csv": lambda rows: as_csv([NAMES, *rows]) + ",,,\n\n",
    "no-last-line-end.csv": lambda rows: as_csv([NAMES, *rows]).rstrip(),
}


@pytest.fixture
def learn(write, tmp_path):
    def learn(name, content, *kinds):
        model = "--model", tmp_path / "model"
        said = run("learn", write(name, content), "--label", "outcome", *model, *kinds).stderr
        return run("inspect", *model, "--json").json["records"], said

    return learn


@pytest.mark.parametrize("name", EXPORTS)
def test_a_longer_export_adds_its_new_records(learn, name):
    first = [*ROWS[:29], [1.5, "Köln", "two\nlines", "ok"]]
    learn(name, EXPORTS[name](first), "--numeric", "amount")
    longer = EXPORTS[name]([*first, *ROWS[30:], ["lots", "Köln", "", "ok"]])
    learned, said = learn(name, longer)
    assert learned == len(ROWS)
    line = longer.count("\n", 0, longer.index("lots")) + (name != "indented.json")
    assert f"line {line}: field 'amount'" in said
    assert learn(name, longer)[0] == len(ROWS)


def payments(numbers):
    """Each row is the same in every call, and unlike all others."""
    return [f"{n * 0.37:.2f},{random.Random(n).choice('ab')}" for n in numbers]


def draws(count, values, seed):
    """Rows from a small set, which every file shares."""
    rng = random.Random(seed)
    return [f"{rng.randrange(values)},{rng.choice('ab')}" for _ in range(count)]


def table(rows, end="\n"):
    return "".join(row + end for row in ["x,y", *rows])


@pytest.fixture
def read(write):
    """Reads a file as a run would, and gives the number of records that are new."""
    positions = {}

    def read(content, name="in.csv", again=False, stop_after=None):
        config, count = SourceConfig(positions=dict(positions), again=again), 0
        for item in FileSource([str(write(name, content))]).read(config):
            if isinstance(item, SourceBatch):
                rows = min(item.table.size, (stop_after or 1 << 30) - count)
                positions.update(item.positions(rows))
                if (count := count + rows) == stop_after:
                    break
        for key in [key for key, at in positions.items() if not at]:
            del positions[key]
        return count

    read.positions = positions
    return read


SAVED_AGAIN = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.encode("utf-16"),
    "quoted": lambda text: text.replace(",a\n", ',"a"\n'),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("how", SAVED_AGAIN)
def test_a_file_that_was_saved_another_way_adds_its_new_records(read, how):
    rows = ['1,"two\nlines"', *payments(range(200))]
    read(table(rows[:100]))
    assert read(SAVED_AGAIN[how](table(rows))) == 101


def test_another_separator_needs_no_quotes_around_commas(read):
    read(table([f'"Doe, {n}",a' for n in range(50)]))
    assert read("x;y\n" + "".join(f"Doe, {n};a\n" for n in range(60))) == 10


def test_a_separator_is_not_remembered_for_a_copy_with_another(write):
    def batches(text, **options):
        config = SourceConfig(ReadOptions(**options), positions)
        items = FileSource([str(write("in.csv", text))]).read(config)
        return [item for item in items if isinstance(item, SourceBatch)]

    positions = {}
    batches(table(payments(range(50))).replace(",", "~"), separator="~")
    (new,) = batches(table(payments(range(60))))
    assert (new.table.names, new.table.size) == (["x", "y"], 10)


def test_the_order_of_parquet_columns_does_not_matter(read):
    def export(rows, names):
        frame = pl.DataFrame({"x": range(rows), "y": "a"})
        frame[names].write_parquet(file := io.BytesIO())
        return read(file.getvalue(), "in.parquet")

    assert (export(50, ["x", "y"]), export(60, ["y", "x"])) == (50, 10)


def test_a_longer_parquet_export_adds_its_new_rows(read):
    def export(rows, **options):
        columns = {
            "x": [n * 0.37 if n % 5 else None for n in rows],
            "text": [f"row {n}" if n % 7 else None for n in rows],
            "tokens": [[str(n)] * (n % 3) if n % 11 else None for n in rows],
            "user": [{"age": n % 90, "seen": [{"n": n}]} for n in rows],
            "day": [datetime.date(2027, 1, 1 + n % 28) for n in rows],
            "price": [decimal.Decimal(n) for n in rows],
            "raw": [b"\xff"] * len(rows),
            "y": pl.Series(["ab"[n % 2] for n in rows], dtype=pl.Categorical),
            "none": [None] * len(rows),
        }
        pl.DataFrame(columns).write_parquet(file := io.BytesIO(), **options)
        return file.getvalue()

    assert read(export(range(100)), stop_after=40) == 40
    assert read(export(range(300), compression="gzip", row_group_size=70)) == 260
    with pytest.raises(StreamNBError, match="repeats records"):
        read(export(range(200, 400)))


CHANGES = {
    "edited-at-the-top": lambda rows, new: ["-1,a", *rows[1:], *new],
    "edited-in-the-middle": lambda rows, new: [*rows[:500], "-1,a", *rows[501:]],
    "rows-removed": lambda rows, new: [*rows[:300], *rows[310:], *new],
    "another-footer": lambda rows, new: [*rows[:-1], *new, "-1,end"],
    "new-rows-first": lambda rows, new: [*new, *rows],
    "shorter": lambda rows, new: rows[:200],
    "window": lambda rows, new: [*rows[-200:], *new],
    "sorted": lambda rows, new: sorted(rows),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("values", [None, 15])
def test_a_file_that_repeats_records_otherwise_is_stopped(read, change, values):
    rows = draws(2000, values, 0) if values else payments(range(2000))
    changed = table(CHANGES[change](rows[:1000], rows[1000:]))
    read(table(rows[:1000]), "monday.csv")
    with pytest.raises(StreamNBError, match=r"repeats records .*monday\.csv"):
        read(changed)
    assert read(changed, again=True, stop_after=100) == 100
    assert read(changed) == changed.count("\n") - 101


def test_a_short_overlap_of_long_files_is_stopped(read):
    read(table(payments(range(5000))))
    with pytest.raises(StreamNBError, match="repeats records"):
        read(table(payments(range(4990, 10_000))))


def test_known_files_joined_end_to_end_are_stopped(read):
    read(table(payments(range(100))))
    read(table(payments(range(100, 200))))
    with pytest.raises(StreamNBError, match="repeats records"):
        read(table(payments(range(200))))


@pytest.mark.parametrize("order", [list, sorted])
@pytest.mark.parametrize("values", [1, 5, 50, 500, 5000])
def test_daily_exports_that_share_values_are_all_read(read, values, order):
    for day in range(12):
        rows = order(draws([100, 1000, 1000][day % 3], values, day))
        assert read(table([f"{day},c", *rows])) == len(rows) + 1


def test_a_banner_and_some_common_rows_stop_nothing(read):
    common = payments(range(-100, 0))
    for day in range(1, 6):
        rows = [*payments(range(1000 * day, 1000 * day + 900)), *common[40:]]
        random.Random(day).shuffle(rows)
        assert read(table([*common[:20], *rows, *common[20:40]])) == 1000


def test_equal_rows_under_other_names_are_new(read):
    assert [read("x,y\n1,a\n"), read("z,y\n1,a\n")] == [1, 1]


def test_bookmarks_stay_small(read, monkeypatch):
    for count in range(1, 100):
        assert read(table(payments(range(10 * count)))) == 10
    assert len(read.positions) == 1
    assert len(json.dumps(read.positions)) < 3000
    assert len(json.dumps(files_in(read.positions))) < 4096 / 8

    monkeypatch.setattr(bookmarks, "MAX_SKETCHES", 3)
    days = [table(payments(range(1000 * day, 1000 * day + 50))) for day in range(1, 7)]
    assert [read(day) for day in days * 2] == [50] * 6 + [0] * 6
    assert sum("sketch" in mark for mark in read.positions.values()) == 3


def test_a_fingerprint_does_not_depend_on_the_batches():
    rng = np.random.default_rng(0)
    hashes = rng.integers(1, 1 << 63, 300, np.uint64)[rng.integers(300, size=5000)]
    whole, parts = Fingerprint().extended(hashes), Fingerprint()
    for part in np.split(hashes, np.sort(rng.integers(5000, size=200))):
        parts = parts.extended(part)
    assert (parts.digest(), Sketch.of(parts)) == (whole.digest(), Sketch.of(whole))


def test_the_hashes_are_those_that_snapshots_hold(read):
    pl.DataFrame({"x": [1.5, None], "n": [1, 2], "y": ["a", "b"]}).write_parquet(
        file := io.BytesIO()
    )
    read(file.getvalue())
    read('x,y\n1.5,"a"\nsomething longer,b\n')
    assert [mark["digest"] for mark in read.positions.values()] == [
        "ace86dc080ce6552",
        "d6e961fdec233dbe",
    ]


def test_the_compact_bookmarks_tell_how_far_a_file_was_answered(read, write):
    read(table(payments(range(100))) + "37,")
    longer = FileSource([str(write("in.csv", table(payments(range(100))) + "37,a\n"))])
    batch = next(longer.read(SourceConfig(positions={}, answered=files_in(read.positions))))
    assert (batch.origin.answered, batch.ids[0]) == (100, 1)


def test_a_stop_is_noticed_while_a_file_is_looked_through(read, write, monkeypatch):
    read(table(payments(range(10))))
    config, extended = SourceConfig(positions=read.positions), mock.Mock(wraps=Fingerprint.extended)
    monkeypatch.setattr(Fingerprint, "extended", lambda *args: config.stop.set() or extended(*args))
    large = write("large.csv", "x,y\n" + f"{'1' * 1000},a\n" * (5 * CHUNK // 1000))
    assert not list(FileSource([str(large)]).read(config))
    assert extended.call_count == 1


def test_a_stop_is_noticed_while_a_workbook_is_converted(tmp_path, monkeypatch):
    with xlsxwriter.Workbook(path := tmp_path / "in.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["y", *range(100)])
    config = SourceConfig()
    cell = mock.Mock(side_effect=lambda *_: config.stop.set() or "y")
    monkeypatch.setattr(workbooks, "_cell", cell)
    assert not list(FileSource([str(path)]).read(config))
    assert cell.call_count == 1
