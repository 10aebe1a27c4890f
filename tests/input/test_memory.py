"""Small files that unpack to much are read in bounded memory, or are refused at once."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from stream_nb.formats.detection import open_format
from stream_nb.formats.format import ReadOptions
from stream_nb.formats.parquet import parquet_tables
from tests.cli import COMMAND

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The cap on memory needs Linux.")

PEAK_MB = 700
LONG = "long " + "x" * 100_000

# A small parent, because a child's peak starts from the size of the process that forked it.
CAPPED = """
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
status = subprocess.run(sys.argv[1:], timeout=120).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10, file=sys.stderr)
sys.exit(status)
"""


def replay(path, *options, status=0):
    """The number of records, or the error, of a process whose memory and time are capped."""
    command = [sys.executable, "-c", CAPPED, COMMAND, "replay", path, "--label", "y", "--json"]
    done = subprocess.run([*command, *options], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    assert int(done.stderr.split()[-1]) < PEAK_MB
    return done.stderr if status else json.loads(done.stdout)["records"]


def repeated(text, rows):
    return pa.DictionaryArray.from_arrays(pa.array([0] * rows, pa.int32()), pa.array([text]))


def test_parquet_that_expands_greatly_in_a_zip(tmp_path):
    table, data = pa.table({"t": repeated(LONG, 6000), "y": ["a", "b"] * 3000}), io.BytesIO()
    pq.write_table(table, data, store_schema=False)
    with zipfile.ZipFile(tmp_path / "x.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.parquet", data.getvalue())
    assert replay(tmp_path / "x.zip", "--categorical", "t") == 6000


PARQUET = {
    "plain": lambda path: pq.write_table(
        pa.table({"t": [LONG] * 600}), path, use_dictionary=False, write_batch_size=10
    ),
    "categorical": lambda path: pq.write_table(pa.table({"t": repeated(LONG, 600)}), path),
    "late": lambda path: pq.write_table(pa.table({"t": [None] * 5000 + [LONG] * 600}), path),
    "lists": lambda path: pq.write_table(pa.table({"t": [[]] + [[LONG]] * 600}), path),
    "structs": lambda path: pq.write_table(pa.table({"t": [{"a": LONG}] * 600}), path),
    "by polars": lambda path: pl.DataFrame({"t": [LONG] * 600}).write_parquet(path),
    "wide": lambda path: pq.write_table(
        pa.table(dict.fromkeys(map(str, range(500)), pa.repeat(0.5, 15_000))), path
    ),
}


@pytest.mark.parametrize("name", PARQUET)
def test_parquet_is_cut_by_bytes(tmp_path, name):
    PARQUET[name](path := tmp_path / "x.parquet")
    with path.open("rb") as file:
        frames = [table.columns()[0] for table, _ in parquet_tables(file, name, skip=7)]
    assert sum(map(len, frames)) == pq.read_metadata(path).num_rows - 7
    assert max(frame.estimated_size() for frame in frames) < 16 << 20


def test_a_row_of_parquet_that_cannot_fit_is_refused(tmp_path):
    row = pa.ListArray.from_arrays([0, 20_000_000], pa.repeat(pa.scalar(0, pa.int8()), 20_000_000))
    pq.write_table(pa.table({"t": row, "y": ["a"]}), tmp_path / "x.parquet")
    assert "too large to unpack" in replay(tmp_path / "x.parquet", status=1)


def test_the_list_of_a_large_json_object_is_streamed(write):
    records = gzip.compress(b'{"x":1,"y":"a"},' * 100_000) * 40
    start, end = gzip.compress(b'{"data":['), gzip.compress(b'{"x":1,"y":"b"}],"n":"]"}')
    assert replay(write("x.json.gz", start + records + end)) == 4_000_001


def test_a_long_table_is_transposed_in_a_few_times_its_size(write):
    rows = [f"x{i}" + ",12,34" * 100_000 for i in range(50)] + ["y" + ",a,b" * 100_000]
    assert replay(write("x.csv", "\n".join(rows)), "--transpose") == 200_000


@pytest.mark.parametrize(
    ("content", "said"),
    [("x,y\n" * 5_000_000, "leave it out"), ("y" + ",a" * 500_000 + "\nx" * 9000, "too large")],
    ids=["tall", "ragged"],
)
def test_a_table_that_cannot_be_transposed_is_refused(write, content, said):
    assert said in replay(write("x.csv", content), "--transpose", "--separator", ",", status=1)


def test_a_workbook_that_repeats_a_long_text_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "x.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["y", *["x" * 32_000] * 40_000])
    assert "Export it as CSV" in replay(tmp_path / "x.xlsx", status=1)


def test_short_rows_of_wide_arff_are_not_spread_into_columns():
    attributes = b"".join(b"@attribute x%d real\n" % i for i in range(1500))
    arff = open_format(b"@relation r\n%s@data\n" % attributes, "", ReadOptions(), final=True).format
    frame, irregular = arff.cut(b"{0 1}\n" * 3000, 1, 3000, final=True).table.columns()
    assert frame is None
    assert irregular.all()
