"""The scanners of JSON. Reading each line alone, with the json module, is the definition."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.formats.json_formats import JsonDocument, JsonLines
from stream_nb.formats.json_table import JsonTable
from tests.records.reading import (
    check_columns_equal_records,
    check_spans_equal_values,
    contents,
    cut,
)
from tests.records.test_csv import AWKWARD

FIELDS = {"n": "numeric", "c": "categorical", "t": "text", "o.n": "numeric", "skip": "ignored"}
PLAIN = b'{"n": 1, "c": "a", "t": "b c", "y": "d"}\n' * 20

keys = st.sampled_from(["n", "c", "t", "y", "o", "N", " n", "o.n", "new", "skip", "", "é", "^n$"])
single = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(), st.sampled_from(AWKWARD),
    st.text('a"\\{}[],:\n\u2028😀\ud800', max_size=4),
)  # fmt: skip
values = st.recursive(
    single, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner), max_leaves=3
)
records = st.lists(st.dictionaries(keys, values, max_size=4), max_size=5)


def lines_of(records, **style):
    text = "".join(json.dumps(record, **style) + "\n" for record in records)
    return text.encode(errors="surrogatepass")


def table_of(data):
    return cut(JsonLines(), PLAIN + data)[0]


@given(records, st.booleans())
def test_columns_equal_records(records, escaped):
    check_columns_equal_records(table_of(lines_of(records, ensure_ascii=escaped)), FIELDS)


@given(
    records, st.lists(st.tuples(st.integers(0, 99), st.sampled_from([*'{}[]",:\\ 0.e-\t\0', ""])))
)
def test_columns_equal_records_after_typing_errors(records, errors):
    text = lines_of([{"n": -1.5e-7, "o": {"n": 0}, "c": "a\n", "y": True}, *records]).decode()
    for at, character in errors[:2]:
        text = text[:at] + character + text[at + 1 :]
    check_columns_equal_records(table_of(text.encode()), FIELDS)


@pytest.mark.parametrize("key", ["n", "c", "t", "y", "skip", "new"])
def test_columns_equal_records_for_awkward_values(key):
    check_columns_equal_records(table_of(lines_of({"y": 1, key: v} for v in AWKWARD)), FIELDS)


@pytest.mark.parametrize(
    "line",
    [
        *(b'{"n": %s}' % n for n in b"01 1. .5 +1 - 1e 1e+ 0x1 NaN Infinity -Infinity tru".split()),
        *(b'{"skip": "%s"}' % s for s in (b"\\x", b"\\u12", b"\\ud800", b"\xff", b"\t")),
        *(b'{"n": 1, "n": 2}', b'{"n": 1, "\\u006e": 2}', b'{"o": {"n": 1}, "o.n": 2}'),
        *(b'{"o": {"n": 1}, "o": null}', b'{"n": 1,}', b'{"n": 1}}', b'{"n": 1} {"n": 2}', b"{}"),
        *(b'{"\\x": null}', b'{"\\x": {"a": null}}', b'{"y": 1, "\\ud800": 1}', b"[1]", b"null"),
        *(b'{"t": {"a": null}}', b'{"n": {"a": 1}}', b'{"y": {"a": 1}}', b'{"c": 1e5}'),
        *(b'{"n": {"a": ""}}', b'{"t": {"a": NaN}}'),
        *(b'{"n": true}', b'{"n": {"a": null}}', b'{"c": "\\u0000"}'),
        *(b'{"t": %s}' % n for n in b'["a",] ["a""b"] [,] ["a" ["a",1] [["a"]] [] ["a"]]'.split()),
    ],
)  # fmt: skip
def test_columns_equal_records_for_awkward_lines(line):
    check_columns_equal_records(table_of(line + b"\n"), FIELDS)


@given(records)
def test_values_are_copied_to_the_output_as_the_json_module_reads_them(records):
    records = [{"k": record.get("n")} for record in records]
    table = table_of(lines_of(records))
    assert table.values("k") == [table.record(i).get("k") for i in range(table.size)]
    assert list(map(type, table.values("k"))) == [type(r.get("k")) for r in table.records(99)]
    check_spans_equal_values(table, "k")


@given(records, st.sampled_from([None, 0, 2]), st.integers(1, 9))
def test_a_document_is_cut_into_its_records_however_it_arrives(records, indent, step):
    data = json.dumps(records, indent=indent).encode()
    alone = JsonTable.of([json.dumps(record).encode() for record in records])
    found = contents(cut(JsonDocument(), data, step))
    assert [record for _, record in found] == [record for _, record in contents([alone])]
    assert found == contents(cut(JsonDocument(), data))
    assert all(b"{" in data.split(b"\n")[line - 1] for line, _ in found)


@given(st.lists(st.sampled_from([b"{}", b"x", b" ", b"\r", b"\n", b"\r\n"])), st.integers(1, 5))
def test_lines_are_those_of_splitlines_however_they_arrive(parts, step):
    data = b"".join(parts)
    tables = cut(JsonLines(), data, step)
    found = [(table.line(i), table.original(i)) for table in tables for i in range(table.size)]
    assert found == [(n, line) for n, line in enumerate(data.splitlines(), 1) if line.strip()]


@given(st.lists(st.lists(st.sampled_from([*AWKWARD, '"', "😀", "\ud800"])) | single), st.booleans())
def test_columns_equal_records_for_lists_of_tokens(cells, escaped):
    records = [dict.fromkeys(["t", "skip"], cell) | {"y": 1} for cell in [["a"], []] * 20 + cells]
    check_columns_equal_records(table_of(lines_of(records, ensure_ascii=escaped)), FIELDS)


def test_a_broken_element_costs_only_itself():
    found = contents(cut(JsonDocument(), b'[{"a": 1},\n7,\n{"a": "open},\n"b": 2},\n{"a": 3}]'))
    assert found == [(1, {"a": "1"}), (2, None), (3, None), (5, {"a": "3"})]


def test_records_with_no_keys_in_common():
    data = lines_of({"y": 1, "skip": {f"k{i}.{j}": j for j in range(9)}} for i in range(600))
    check_columns_equal_records(table_of(data), FIELDS)
