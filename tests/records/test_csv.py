"""The scanner of delimited text, against Python's csv module and against itself."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.formats.csv_scan import Layout
from stream_nb.formats.delimited import Delimited
from stream_nb.formats.dialect import Dialect
from stream_nb.formats.number_marks import Style
from tests.records.reading import (
    check_columns_equal_records,
    check_spans_equal_values,
    contents,
    cut,
)

NAMES = ["n", "c", "t", "y"]
FIELDS = {"n": "numeric", "c": "categorical", "t": "text"}

cells = st.text('ab1 ,;\t"\r\né中\0#\\', max_size=6)
rows = st.lists(st.lists(cells, min_size=4, max_size=4), max_size=6)
noise = st.lists(st.sampled_from([*'a1,,,"" \t\r\n\n\x1fé', "\ufeff", "\udcff"]), max_size=60).map(
    lambda characters: "".join(characters).encode(errors="surrogateescape")
)
AWKWARD = [
    *("1", "-0", "+2", "1.50", ".5", "5.", "1e3", "1E-2", "007", "1_0", "0x1f", "1d", "1e", "-"),
    *("1e200", "1e999", "inf", "-Infinity", "nan", "NaN", "-nan", "+NaN", "NA", "n/a", "null", "?"),
    *("", " ", "\t2", "2\t", "2\r", "\u00a02", "1 000", "1,5", "1,500", "1.500", "1.500,5"),
    *("$5", "-$5", "$-5", "5 $", "$", "$$5", "€5", "\u22123", "１２", "٣", "true", "Straße"),
    *(".", "1'000", "İ", "ﬁ", "ΟΔΟΣ", "e\u0301", "a\u00a0", "\u3000a", "한", "\u1112\u1161", "㎡"),
    *(" ? ", "A b ", "a\x1c", "\x0b?", "中文", "a\0", "0.1234567890123456789", "9007199254740993"),
    *(",5", "5,", "1,5e3", "1,,5", "1E+2", "-0.0", "10-20"),
]  # fmt: skip


def table_format(separator=",", style=None, stray_quotes=False, width=4):
    layout = Layout(separator, stray_quotes, width, len(NAMES))
    return Delimited(Dialect(layout, NAMES, dict.fromkeys(NAMES, style or Style())))


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode()


def read(data, separator=",", **layout):
    found = contents(cut(table_format(separator, **layout), data))
    return [(line, record and list(record.values())) for line, record in found]


@given(rows, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_what_the_csv_module_writes_is_read_back(rows, separator, quoting):
    rows = [["x", *row[1:]] for row in rows]  # not blank
    found = read(written(rows, delimiter=separator, quoting=quoting), separator)
    assert [[cell.strip() for cell in row] for _, row in found] == [
        [cell.strip() for cell in row] for row in rows
    ]


@given(rows)
def test_lines_are_counted_as_the_csv_module_counts_them(rows):
    data = written([["x", *row[1:]] for row in rows])
    reader = csv.reader(io.StringIO(data.decode(), newline=""))
    starts = [1, *(reader.line_num + 1 for _ in reader)]
    assert [line for line, _ in read(data)] == starts[:-1]


@given(noise, st.integers(1, 7), st.sampled_from(",\t"), st.booleans(), st.sampled_from([2, 4]))
def test_any_bytes_read_the_same_however_they_arrive(data, step, separator, stray_quotes, width):
    data = data.replace(b",", separator.encode())
    text_format = table_format(separator, stray_quotes=stray_quotes, width=width)
    assert contents(cut(text_format, data, step)) == contents(cut(text_format, data))


@given(noise)
def test_no_byte_of_a_value_vanishes(data):
    tables = cut(table_format(), data)
    originals = b"".join(table.original(i) for table in tables for i in range(table.size))
    assert originals.count(b"a") == data.count(b"a")


@given(noise)
def test_columns_equal_records_for_any_bytes(data):
    table = cut(table_format(), b"1,a,b,c\n" * 20 + data)[0]
    check_columns_equal_records(table, FIELDS)
    check_spans_equal_values(table, "c")


@given(rows)
def test_columns_equal_records_for_quoted_cells(rows):
    data = written([["1"] * 4] * 20 + [[*row[:3], row[3] * 30] for row in rows])
    check_columns_equal_records(cut(table_format(), data)[0], FIELDS)


@pytest.mark.parametrize(
    "style", [Style(), Style(","), Style(None), Style(".", "$"), Style(None, "$", True, True)]
)
def test_columns_equal_records_for_awkward_values(style):
    # Each among plain values too, because one cell that is no number changes how all are parsed.
    for some in [AWKWARD, *([cell] for cell in AWKWARD)]:
        data = written(
            [["1"] * 4] * 20 + [[cell] * 4 for cell in some] + [["1", *[c] * 3] for c in some]
        )
        check_columns_equal_records(cut(table_format(",", style), data)[0], FIELDS)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"1,2,3\n", [(1, None)]),
        (b"1,2,3,4,5\n", [(1, None)]),
        (b"1,2,3,4,,\n", [(1, list("1234"))]),
        (b"\n \n1,2,3,4\n\n", [(3, list("1234"))]),
        (b"1,2,3,4\r5,6,7,8\r", [(1, list("1234")), (2, list("5678"))]),
        (b'1, "x, y" ,2.5 ,007', [(1, ["1", "x, y", "2.5", "007"])]),
        (b'1,5" disk,"a" b,4', [(1, ["1", '5" disk', '"a" b', "4"])]),
        (b'1,"open,3,4\n5,6,7,8\n', [(1, None), (2, list("5678"))]),
        (b'1,"open,3,4\n5,6,7,8\n1,"2",3,4', [(1, None), (2, list("5678")), (3, list("1234"))]),
        (b"1,\xff,3,4\n5,6,7,8\n", [(1, None), (2, list("5678"))]),
    ],
)
def test_rows_that_libraries_misread(data, expected):
    assert read(data) == expected


def test_stray_quotes_in_tab_separated_text_do_not_join_rows():
    found = read(b'1\t"a\t3\t4\n5\tb"\t7\t8\n', "\t", stray_quotes=True)
    assert found == [(1, ["1", '"a', "3", "4"]), (2, ["5", 'b"', "7", "8"])]
    assert read(b'1\t"a\nb"\t3\t4\n', "\t", stray_quotes=True) == [(1, ["1", "a\nb", "3", "4"])]


@pytest.mark.parametrize("step", [None, 5])
def test_a_late_stray_quote_does_not_swallow_many_rows(step):
    data = b'1\t"a\t3\t4\n' + b"1\t2\t3\t4\n" * 50 + b'5\t9"\t7\t8\n'
    found = contents(cut(table_format("\t"), data, step))
    assert [record["c"] for _, record in found] == ['"a', *"2" * 50, '9"']


def test_unnamed_last_columns_may_be_used_or_left_out():
    data = b"1,2,,\n1,2,3,\n1,2,,4\n1,2\n1,2,,,,\n1,2,3\n1,2,3,4,\n"
    filled = [row and ",".join(row) for _, row in read(data, width=2)]
    assert filled == ["1,2,,", "1,2,3,", "1,2,,4", "1,2,,", "1,2,,", None, None]
    check_columns_equal_records(cut(table_format(width=2), data * 20)[0], FIELDS)


@pytest.mark.parametrize("step", [None, 1, 7])
def test_only_the_last_row_can_be_a_row_of_totals(step):
    data = b"1,Total,2,3\n1,a,b,c\n1,Total,2,4\n\nExported on Monday\n"
    assert [line for line, _ in contents(cut(table_format(), data, step))] == [1, 2]
