"""One table gives the same predictions, bit for bit, however it was saved."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from stream_nb import NaiveBayes
from stream_nb.formats import decoding
from tests.cli import run
from tests.input.table import NAMES, RECORDS, ROWS, as_csv, predictions

CSV = as_csv()
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)
TRANSPOSED = list(zip(NAMES, *ROWS, strict=True))
TITLE = [["Payments, March"], ["Exported on", "Monday"], []]


@pytest.fixture(scope="module")
def expected():
    """From Python, with no file reader involved."""
    model, found = NaiveBayes({"amount": "numeric", "city": "categorical", "note": "text"}), []
    for *values, label in ROWS:
        record = dict(zip(NAMES, values, strict=False))
        found.append((model.predict_one(record), model.predict_proba_one(record)))
        model.learn_one(record, label)
    return found


def amounts(write, **dialect):
    return as_csv([NAMES, *([write(row[0]), *row[1:]] for row in ROWS)], **dialect)


def marked(thousands, decimal, around="{}"):
    marks = str.maketrans({",": thousands, ".": decimal})
    return lambda amount: around.format(f"{amount:,.2f}".translate(marks))


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(*sheets, corner=(0, 0)):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for i, row in enumerate(rows):
                sheet.write_row(corner[0] + i, corner[1], row)
    return data.getvalue()


def parquet(records):
    data = io.BytesIO()
    pl.DataFrame(records).write_parquet(data, row_group_size=25)
    return data.getvalue()


def arff(row):
    cities = ",".join(sorted({repr(row[1]) for row in ROWS}))
    header = (
        f"% Payments\n@RELATION payments\n\n@attribute amount REAL\n"
        f"@attribute 'city' {{{cities}}}\n"
        "@attribute\tnote\tstring\n@attribute outcome {fraud, ok}\n@DATA\n% March\n"
    )
    return header + "".join(row.format(*values) + "\n" for values in ROWS)


def lines(form, header=""):
    return header + "".join(form.format(*row) + "\n" for row in ROWS)


NESTED = [{"pay": {"amount": a, "to": {"city": c}}, "note": n, "outcome": y} for a, c, n, y in ROWS]
FORMS = {
    "plain.csv": CSV,
    "no-extension": CSV,
    "semicolons.csv": as_csv(delimiter=";"),
    "excel-hint.csv": "sep=;\n" + as_csv(delimiter=";"),
    "excel-hint-of-any-mark.csv": "\ufeffsep=~\r\n" + as_csv(delimiter="~"),
    "comments.csv": '# Payments; 5" of them\n\n#outcome,is,the,label\n' * 150 + CSV,
    "comment-repeats-the-header.csv": f"# columns: {','.join(NAMES)}\n" + CSV,
    "comment-below-a-title.csv": "Payments\n#sum,town,text,outcome\n" + CSV,
    "commented-header.csv": "# Payments\n# " + CSV,
    "totals.csv": CSV + "117000.5,,,Total\n",
    "totals-and-a-note.xlsx": workbook([NAMES, *ROWS, [], [117000.5, "Total:", "", 60], ["Draft"]]),
    "unnamed-last-columns.csv": CSV.replace("\n", ",,,\n"),
    "unnamed-last-columns-in-the-header.csv": CSV.replace("\n", ",,,\n", 1),
    "pipes.txt": as_csv(delimiter="|"),
    "tabs.tsv": as_csv(delimiter="\t"),
    "stray-quotes.tsv": lines('{}\t{}\t"{}\t{}', "\t".join(NAMES) + "\n"),
    "all-quoted.csv": as_csv(quoting=csv.QUOTE_ALL),
    "bom.csv": "\ufeff" + CSV,
    "utf-16.txt": as_csv(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16-be.csv": CSV.encode("utf-16-be"),
    "cp1252.csv": CSV.encode("cp1252"),
    "crlf.csv": as_csv(lineterminator="\r\n"),
    "cr.csv": as_csv(lineterminator="\r"),
    "no-last-line-end.csv": CSV.rstrip(),
    "line-breaks.csv": as_csv([NAMES, *([a, c, n.replace(" ", "\r\n"), y] for a, c, n, y in ROWS)]),
    "spaces.csv": as_csv(quoting=csv.QUOTE_NONNUMERIC).replace(',"', ' , "').replace("\n", " \n"),
    "empty-rows.csv": "\n" + CSV.replace("ok\n", "ok\n\n,,,\n  \n"),
    "title.csv": as_csv([*TITLE, NAMES, *ROWS]),
    "wide-title.csv": "Report,Payments,March,final\n" + CSV,
    "grouped-columns.csv": ",Where,What,Result\n" + CSV,
    "title-names-the-label.csv": "Target,outcome\n\n" + CSV,
    "spaces.txt": as_csv(delimiter=" "),
    "pounds.csv": amounts(marked(",", ".", "£{}")).encode("cp1252"),
    "commas.jsonl": JSONL.replace("}\n", "},\n"),
    "hanging-objects.json": JSONL.replace(', "city"', ',\n "city"'),
    "padded-title.csv": "Payments,,,\n,,,\n" + CSV,
    "trailing-separator.csv": CSV.replace("\n", ",\n"),
    "trailing-separator-in-rows.csv": as_csv([NAMES, *([*row, ""] for row in ROWS)]),
    "joined-files.csv": as_csv([NAMES, *ROWS[:30]]) + "\ufeff" + as_csv([NAMES, *ROWS[30:]]),
    "shouted-header.csv": as_csv([[f" {name.upper()} " for name in NAMES], *ROWS]),
    "unnamed-last-column.csv": as_csv(
        [["outcome", "amount", "city", ""], *([y, a, c, n] for a, c, n, y in ROWS)]
    ),
    "decimal-commas.csv": amounts(marked("", ","), delimiter=";"),
    "quoted-decimal-commas.csv": amounts(marked("", ",")),
    "german.csv": amounts(marked(".", ","), delimiter=";"),
    "french.csv": amounts(marked("\u202f", ","), delimiter=";"),
    "swiss.csv": amounts(marked("'", "."), delimiter=";"),
    "english.csv": amounts(marked(",", ".")),
    "dollars.csv": amounts(marked(",", ".", "${}")),
    "euros.csv": amounts(marked(".", ",", "{} €"), delimiter=";"),
    "lines.jsonl": JSONL,
    "lines.log": JSONL,
    "windows.jsonl": ("\ufeff" + JSONL.replace("\n", "\r\n\r\n")),
    "utf-16.jsonl": JSONL.encode("utf-16"),
    "numbers-as-text.jsonl": "\n".join(
        json.dumps(r | {"amount": str(r["amount"])}) for r in RECORDS
    ),
    "nested.jsonl": "\n".join(map(json.dumps, NESTED)),
    "array.json": json.dumps(RECORDS),
    "answer.json": json.dumps({"links": [{"rel": "next"}], "data": RECORDS, "total": 60}),
    "indented-answer.json.gz": gzip.compress(json.dumps({"data": RECORDS}, indent=1).encode()),
    "indented-array.json": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "indented-objects.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "dense.arff": arff("{}, {!r}, {!r}, {} % checked"),
    "sparse.arff": arff("{{0 {}, 1 {!r}, 2 {!r}, 3 {}}}"),
    "table.parquet": parquet(RECORDS),
    "nested.parquet": parquet(NESTED),
    "sheet.xlsx": workbook([NAMES, *ROWS]),
    "title.xlsx": workbook([*TITLE, NAMES, *ROWS], corner=(2, 1)),
    "later-sheet.xlsx": workbook([], TITLE, [NAMES, *ROWS]),
    "numbers-as-text.xlsx": workbook([NAMES, *(map(str, row) for row in ROWS)]),
    "table.csv.gz": gzip.compress(CSV.encode()),
    "members.jsonl.gz": gzip.compress(JSONL[:999].encode()) + gzip.compress(JSONL[999:].encode()),
    "table.csv.zst": decoding.zstd.compress(CSV.encode("utf-16")),
    "table.csv.xz": lzma.compress(CSV.encode()),
    "table.csv.bz2": bz2.compress(CSV.encode()),
    "table.zip": zipped({"README.txt": "Hello", "__MACOSX/._a": "\0", "license_fees.csv": CSV}),
    "parts.zip": zipped(
        {"a.parquet": parquet(RECORDS[:20]), "b.xlsx": workbook([NAMES, *ROWS[20:]])}
    ),
}
WITH_FLAGS = {
    "transposed.csv": (as_csv(TRANSPOSED), "--transpose"),
    "transposed.tsv.gz": (
        gzip.compress(as_csv(TRANSPOSED, delimiter="\t").encode()),
        "--transpose",
    ),
    "transposed-hint.csv": ("sep=~\n# March\n" + as_csv(TRANSPOSED, delimiter="~"), "--transpose"),
    "transposed.xlsx": (workbook(TRANSPOSED), "--transpose"),
    "named-sheet.xlsx": (workbook([NAMES], [NAMES, *ROWS]), "--sheet", "Sheet2"),
    "decimal-flag.xlsx": (workbook([NAMES, *ROWS]), "--decimal", ","),
    "mac.csv": (CSV.encode("mac-roman"), "--encoding", "mac-roman"),
    "colons.csv": (as_csv(delimiter=":"), "--separator", ":"),
    "raw.log": (
        lines("{} [{}] {} -> {}"),
        "--pattern",
        r"(?P<amount>\S+) \[(?<city>.*?)\] (?P<note>.*) -> (?P<outcome>\w+)",
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_form_needs_only_the_label(write, expected, name):
    assert predictions(write(name, FORMS[name])) == expected


@pytest.mark.parametrize("name", WITH_FLAGS)
def test_a_form_that_needs_a_flag(write, expected, name):
    content, *flags = WITH_FLAGS[name]
    assert predictions(write(name, content), *flags) == expected


@pytest.mark.parametrize(
    "name",
    [
        "line-breaks.csv",
        "cr.csv",
        "utf-16.txt",
        "windows.jsonl",
        "indented-array.json",
        "dense.arff",
        "comments.csv",
        "totals.csv",
        "answer.json",
    ],
)
def test_where_a_chunk_ends_makes_no_difference(write, expected, monkeypatch, name):
    monkeypatch.setattr(decoding, "CHUNK", 61)
    assert predictions(write(name, FORMS[name])) == expected


@pytest.mark.parametrize("name", ["table.csv.gz", "table.parquet", "sheet.xlsx"])
def test_a_form_through_a_pipe(expected, name):
    assert predictions(stdin=FORMS[name]) == expected


def test_no_header(write, expected):
    assert predictions(write("x.csv", as_csv(ROWS)), "--no-header", label="4") == expected


def test_a_nested_label(write, expected):
    records = [dict(zip(NAMES, row[:3], strict=False), review={"y": row[3]}) for row in ROWS]
    assert predictions(write("x.json", json.dumps(records)), label="review.y") == expected


def test_several_files_and_a_glob_are_one_stream(write, expected, tmp_path):
    first = write("first.json", json.dumps(RECORDS[:10]))
    write("part-2.csv", as_csv([NAMES, *ROWS[40:]], delimiter=";"))
    write("part-1.csv", as_csv([row[::-1] for row in [NAMES, *ROWS[10:40]]]))
    assert predictions(first, tmp_path / "part-*.csv") == expected


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("gb18030", ["味道很好，送餐也快", "等了两个小时，饭都凉了"]),
        ("cp932", ["とても美味しかったです", "配達が遅すぎました"]),
        ("cp1251", ["очень вкусно и быстро", "доставка опоздала на час"]),
        ("koi8-r", ["очень вкусно и быстро", "доставка опоздала на час"]),
        ("cp1252", ["très bon café", "trop cher à 9 €"]),
    ],
)
def test_legacy_encodings_are_recognised(write, encoding, labels):
    path = write("x.csv", as_csv([["n", "y"], *enumerate(labels * 10)]).encode(encoding))
    assert list(predictions(path, label="y")[-1][1]) == labels


@pytest.mark.parametrize("name", ["sheet.xlsx", "table.parquet", "table.csv.gz", "table.zip"])
def test_learning_a_file_again_skips_it(write, tmp_path, name):
    for copy in ("a", "b"):
        run(
            "learn",
            write(copy + name, FORMS[name]),
            "--label",
            "outcome",
            "--model",
            tmp_path / "m",
        )
    assert run("inspect", "--model", tmp_path / "m", "--json").json["records"] == len(ROWS)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, content in FORMS.items()
        if name.endswith(("gz", "zst", "xz", "bz2", "zip", "table.parquet", "sheet.xlsx"))
    ],
)
@pytest.mark.parametrize("damage", ["cut", "overwritten"])
def test_a_damaged_file_is_named(write, name, damage):
    content, middle = FORMS[name], len(FORMS[name]) // 2
    if damage == "cut":
        content = content[:middle]
    else:
        content = content[:middle] + b"\xff" * (middle - 30) + content[-30:]
    assert name in run("replay", write(name, content), "--label", "outcome", status=1).stderr


def test_a_stray_value_in_a_far_corner_is_refused_before_the_sheet_is_loaded(write):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "outcome")
        sheet.write("XFD4000", "x")
    path = write("x.xlsx", data.getvalue())
    assert "XFD4000" in run("replay", path, "--label", "outcome", status=1).stderr


def test_a_refused_row_of_a_sheet_is_known_by_its_number(write):
    path = write("x.xlsx", workbook([NAMES, *ROWS, ["lots", "Köln", "", "ok"]], corner=(4, 2)))
    assert "line 66: field 'amount'" in run("replay", path, "--label", "outcome").stderr


def test_a_refused_row_of_parquet_keeps_the_value_that_was_refused(write):
    path = write("x.parquet", parquet([*RECORDS, RECORDS[0] | {"amount": float("inf")}]))
    entry = run("replay", path, "--label", "outcome", "--rejected", "-").stdout.splitlines()[0]
    assert json.loads(json.loads(entry)["record"])["amount"] == float("inf")


def test_parquet_whose_text_is_not_utf8(tmp_path):
    pq.write_table(pa.table({"y": pa.array([b"\xff"]).view(pa.string())}), tmp_path / "x.parquet")
    said = run("replay", tmp_path / "x.parquet", "--label", "y", status=1).stderr
    assert "cannot be read as Parquet" in said


def test_raw_lines_are_classified_whole(write, tmp_path):
    model, log = ("--model", tmp_path / "model"), "info all is well\nwarn disk is full\n"
    pattern = "--pattern", r"(?P<level>\w+) (?P<line>.*)"
    run("learn", write("old.log", log), *pattern, "--label", "level", *model)
    found = run("predict", write("new.log", 'the "disk", again\nwell; well\n'), *model).lines
    assert [line["prediction"] for line in found] == ["warn", "info"]


def test_a_lone_record_with_a_list_is_one_record(write):
    order = {"outcome": "ok", "items": [{"outcome": "sent"}, {"outcome": "lost"}]}
    assert len(predictions(write("x.json", json.dumps(order)))) == 1
