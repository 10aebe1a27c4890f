"""Numbers as exports write them get their value, or are refused: never another value."""

import pytest

from tests.cli import run
from tests.input.table import predictions
from tests.input.test_forms import workbook


def table(cells):
    return "x;y\n" + "".join(f"{cell};{'ab'[i % 2]}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        (["$ (1,200.50)", "3.25", "($4.50)", "$7.00", "9"], [-1200.5, 3.25, -4.5, 7, 9]),
        (["1.200,50-", "3,25", "4-", "7,00", "9"], [-1200.5, 3.25, -4, 7, 9]),
        (["\\N", 1.5, "#DIV/0!", 2, "<NA>", 4, "#VALUE!"], ["", 1.5, "", 2, "", 4, ""]),
    ],
)
def test_debits_and_missing_marks(write, written, plain):
    found, expected = (
        predictions(write("x.csv", table(cells * 30)), label="y") for cells in (written, plain)
    )
    assert found == expected


def test_pairs_in_brackets_are_no_debits(write):
    said = run("init", write("x.csv", table(["(1,2)", "(3,4)", "NA"] * 9)), "--label", "y").stdout
    assert 'x = "categorical"' in said


@pytest.mark.parametrize("times", [1, 100])
def test_a_late_point_that_may_mark_thousands_is_refused(write, times):
    source = write("x.csv", table([5, 8, 700] * 100 + ["1.234", "2.5", "0.125", "2,5"] * times))
    result = run("replay", source, "--label", "y", "--numeric", "x", "--json")
    assert result.json["rejected"] == times
    assert "'1.234' is not a number (in a table, --decimal" in result.stderr
    assert predictions(write("y.csv", table([5, 8] * 150 + ["1.234"])), "--decimal", ".", label="y")


def test_a_sheet_with_both_numbers_and_decimal_commas_as_text(write):
    def sheet(cells):
        rows = ([cell, 2.125 + i % 7, "ab"[i % 2]] for i, cell in enumerate(cells * 9))
        return predictions(write("x.xlsx", workbook([["x", "z", "y"], *rows])), label="y")

    assert sheet([1.234, "1,5", "2,75"]) == sheet([1.234, 1.5, 2.75])
