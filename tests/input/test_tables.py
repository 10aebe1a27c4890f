"""Tables whose quotes, comments or last row could be taken in two ways."""

import pytest

from tests.cli import run
from tests.input.table import as_csv, kept


@pytest.mark.parametrize(
    "rows",
    [
        [["text", "y"], ["hello there", "ham"], ["name\tqty\nbolt", "spam"], ["bye now", "ham"]],
        [["y", "text"], ["spam", "Order:\nname\tqty\nbolt\t3"], ["ham", 'say "hi"']],
    ],
)
def test_a_quoted_cell_of_tsv_may_hold_tabs_and_line_breaks(write, rows):
    found = kept(write("x.tsv", as_csv(rows, delimiter="\t")), rows[0], label="y")
    assert [list(record.values()) for record in found] == rows[1:]


@pytest.mark.parametrize("texts", [['a 5" disk', '"Hello.', 'Goodbye."'], ["same", '"', '"']])
def test_quotes_join_no_rows_of_tsv_that_is_not_quoted(write, texts):
    source = write("x.tsv", "y\ttext\n" + "".join(f"a\t{text}\n" for text in texts))
    assert [record["text"] for record in kept(source, ["text"], label="y")] == texts


@pytest.mark.parametrize("before", [3, 1500])
def test_a_row_may_use_an_unnamed_last_column(write, before):
    source = write("x.csv", "y,text,,,\n" + "ham,hi,,,\n" * before + "spam,win,now,,cash\n")
    found = kept(source, ["y", "column 3", "column 5"], label="y")
    assert len(found) == before + 1
    assert found[-1] == {"y": "spam", "column 3": "now", "column 5": "cash"}


@pytest.mark.parametrize(
    ("content", "label", "labels"),
    [
        ("#id,x,y\n1,2,a\n3,4,b\n", "y", ["a", "b"]),
        ("# y,x\na,red\nb,blue\n", "y", ["a", "b"]),
        ("#,name,y\n1,red,a\n2,blue,b\n", "y", ["a", "b"]),
        ("#id,spam\nm1,spam\nm2,ham\nm3,spam\n", "spam", ["spam", "ham", "spam"]),
        ("#colour,y\n#f00,a\n#0f0,b\n", "y", ["a", "b"]),
        ("#colour,y\n#f00,a\nblue,b\n", "y", ["a", "b"]),
        ("Report\n#,name,y\n1,red,a\n2,blue,b\n", "y", ["a", "b"]),
        ("# label,y\nx,y\n1,a\n2,b\n", "y", ["a", "b"]),
        ("#2019,2020,y\n2019,2020,y\n1,2,a\n", "y", ["a"]),
        ("# made by,me\nx,y\n#f00,a\nblue,b\n", "y", ["a", "b"]),
    ],
)
def test_a_line_with_a_hash_is_the_header_only_if_none_follows(write, content, label, labels):
    assert [
        record[label] for record in kept(write("x.csv", content), [label], label=label)
    ] == labels


def test_comments_above_a_table_without_a_header(write):
    source = write("x.csv", "sep=~\n# x~y\n#f00~a\nblue~b\n")
    assert kept(source, ["1"], "--no-header", label="2") == [{"1": "#f00"}, {"1": "blue"}]


def test_lines_keep_their_numbers_below_comments(write):
    source = write("x.csv", "sep=~\r\n# one\r\n\r\n# two\r\nx~y\r\n1~a\r\n2\r\n3~a\r\n")
    assert "line 7: the row has 1 cell" in run("replay", source, "--label", "y").stderr


def test_a_row_of_totals_is_no_class_and_a_longer_export_goes_on(write, tmp_path):
    model = "--model", tmp_path / "model"
    for rows in (20, 30):
        body = "".join(f"{i % 7},{'ab'[i % 2]}\n" for i in range(rows))
        source = write("x.csv", f"x,y\n{body}{rows * 3},Total\n")
        said = run("learn", source, "--label", "y", *model).stderr
        assert f"Skipped the row of totals on line {rows + 2}" in said
    assert run("inspect", *model, "--json").json["records"] == 30


def test_total_may_be_an_ordinary_value(write):
    source = write("x.csv", "litres,y\n40,Total\n35,Shell\n20,Total\n")
    assert len(kept(source, ["y"], label="y")) == 3
