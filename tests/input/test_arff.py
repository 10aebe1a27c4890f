"""What Weka allows in an ARFF file, beyond one value list a line and commas between values."""

import pytest

from stream_nb.errors import StreamNBError
from stream_nb.formats.arff import Arff, read_header
from tests.cli import run

HEADER = """@relation shop
@attribute size numeric
@attribute colour {colours}
@attribute owner {{O'Brien, Li}} % it's the last
@data
"""


def header_of(colours, newline="\n"):
    return read_header(HEADER.format(colours=colours).replace("\n", newline).encode(), True)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "colours",
    [
        "{red,\n  blue\n}",
        "{\n  red\n  blue}",
        "{red\tblue}",
        "\n{ % {warm} ones first\n 'red', % isn't {blue}\n 'a } b', 10%}",
    ],
)
def test_a_nominal_list_over_several_lines(colours, newline):
    header = header_of(colours, newline)
    kinds = {name: field.kind for name, field in header.fields.items()}
    assert kinds == {"size": "numeric", "colour": "categorical", "owner": "categorical"}
    assert header.defaults == ["0", "red", "O'Brien"]


def test_a_list_that_is_not_closed_is_named():
    with pytest.raises(StreamNBError, match="'colour' have no closing }"):
        header_of("{red, blue")


@pytest.mark.parametrize(
    ("row", "by_columns"),
    [
        ("1.5\tdark red\tLi", True),
        ("\t1.5 \t\t dark red\t,\tLi\t", True),
        ("1.5,dark red \tLi", True),
        ("1.5\t'dark red'\t\"Li\"\t% a\tcomment", False),
        ("{0\t1.5\t1 'dark red',\t2\tLi}", False),
    ],
)
def test_tabs_between_values(row, by_columns):
    expected = {"size": "1.5", "colour": "dark red", "owner": "Li"}
    table, *_ = Arff(header_of("{red}")).cut(f"{row}\n".encode(), 1, 10, True)
    frame, left_out = table.columns()
    assert table.record(0) == expected
    assert left_out.tolist() == [not by_columns]
    assert not by_columns or frame.to_dicts() == [expected]


def test_the_command_learns_such_a_file(tmp_path):
    source, model = tmp_path / "shop.arff", tmp_path / "model"
    rows = "1\tred\tLi\n2\t'a\tb'\tLi\n3\tblue\tO'Brien\n"
    source.write_text(HEADER.format(colours="{red,\n'a\tb',\nblue}") + rows)
    run("learn", source, "--label", "colour", "--model", model, "--strict")
    assert run("inspect", "--model", model, "--json").json["records"] == 3
