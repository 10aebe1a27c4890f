"""Weka's ARFF, dense or sparse, with commas or tabs. The kinds that it declares beat inference."""

import re
from typing import TYPE_CHECKING, Any, NamedTuple

from stream_nb.errors import RecordError, StreamNBError
from stream_nb.formats.format import Cut, TextTable
from stream_nb.formats.lines import find_lines
from stream_nb.native.arrays import Array
from stream_nb.settings import Field, Kind

if TYPE_CHECKING:
    import polars as pl

_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_CELL = re.compile(rf"\s*+({_QUOTED}|[^,%\t\n]*+)(?:\s*+(?:,|(%|\Z))| *+[\t\n])")
_SPARSE_CELL = re.compile(rf"\s*+(\d{{1,9}})\s++({_QUOTED}|[^,\t]*+)(?:\s*+(?:,|$)| *+\t)")
# It may take several lines, with comments. Only the start of a word opens a quote or a comment.
_NOMINAL = rf"\{{(?:\s|%.*)*+(?P<values>(?:(?<![^\s,{{])(?:{_QUOTED}|%.*)|[^{{}}])*+)\}}"
_ATTRIBUTE = re.compile(
    rf"^[ \t]*+@attribute\s+({_QUOTED}|[^\s{{]+)\s*+({_NOMINAL}|\w+|\{{)",
    re.IGNORECASE | re.MULTILINE,
)
_DATA = re.compile(rb"(?:^|[\r\n])[ \t]*@data[^\r\n]*(?:\r\n|\n|\r(?=[^\n]))", re.IGNORECASE)
_FEW_CELLS = 1 << 20
_KINDS: dict[str, Kind] = {
    "numeric": "numeric",
    "real": "numeric",
    "integer": "numeric",
    "string": "text",
    "date": "ignored",
}


class Header(NamedTuple):
    """The attributes that a file declares, and the size of its header in bytes."""

    fields: dict[str, Field]
    defaults: list[str]  # what a sparse row means by leaving a value out
    size: int


def read_header(head: bytes, final: bool) -> Header | None:
    """The header, or None if its end has not arrived yet."""
    end = _DATA.search(head + b"\n" if final else head)
    if not end:
        if final:
            raise StreamNBError("The ARFF header has no @data line. Check the file, or --format.")
        return None
    fields, defaults = {}, []
    lines = head[: end.start()].decode(errors="replace").splitlines()
    for attribute in _ATTRIBUTE.finditer("\n".join(lines)):
        name, declared, values = _unquoted(attribute[1]), attribute[2], attribute["values"]
        if declared == "{":
            raise StreamNBError(f"The values of the ARFF attribute {name!r} have no closing }}.")
        kind = _KINDS.get(declared.lower()) if values is None else "categorical"
        if kind is None or name in fields:
            problem = "is declared twice" if kind else f"is {declared}, which is not supported"
            raise StreamNBError(f"The ARFF attribute {name!r} {problem}.")
        fields[name] = Field(kind)
        zero = "0" if kind == "numeric" else ""
        defaults.append(zero if values is None else _cells(values)[0])
    return Header(fields, defaults, min(end.end(), len(head)))


class Arff:
    """The format of the rows below a header."""

    def __init__(self, header: Header) -> None:
        self._header = header

    def cut(self, data: bytes, first_line: int, limit: int, final: bool) -> Cut:
        places, size, lines = find_lines(data, limit, final)
        if b"%" in data:
            spans = places[["start", "end"]].tolist()
            places = places[[not data[start:end].lstrip().startswith(b"%") for start, end in spans]]
        return Cut(_Rows(data, places, first_line, self._header), size, lines)


class _Rows(TextTable):
    has_fixed_names = True

    def __init__(self, data: bytes, places: Array, first_line: int, header: Header) -> None:
        super().__init__(data, places, first_line)
        self.names, self.declared = list(header.fields), header.fields
        self._defaults = header.defaults

    def record(self, row: int) -> dict[str, Any]:
        text = self.text(row).strip()
        cells = self._sparse(text) if text.startswith("{") else _cells(text)
        while len(cells) > len(self.names) and not cells[-1]:
            cells.pop()
        if len(cells) != len(self.names):
            raise RecordError(f"the row has {len(cells)} values, not {len(self.names)}")
        return dict(zip(self.names, cells, strict=True))

    def columns(self) -> tuple["pl.DataFrame | None", Array]:
        import polars as pl

        if self.size * len(self.names) > max(2 * len(self.data), _FEW_CELLS):  # it is sparse
            return super().columns()
        lines = pl.Series(self.texts(), dtype=pl.String)
        if b"\t" in self.data:
            lines = lines.str.strip_chars(" \t").str.replace_all(r"[ \t]*,[ \t]*| *\t[ \t]*", ",")
        cells = lines.str.split_exact(",", len(self.names) - 1).struct.rename_fields(self.names)
        commas = lines.str.count_matches(",", literal=True)
        special = lines.str.contains(r"""['"{%]""") | (commas != len(self.names) - 1)
        frame = cells.struct.unnest().with_columns(pl.all().str.strip_chars(" \t"))
        return frame, self.unreadable() | special.to_numpy()

    def _sparse(self, text: str) -> list[str]:
        cells, body, at = list(self._defaults), text[1:].removesuffix("}").strip(), 0
        while at < len(body):
            match = _SPARSE_CELL.match(body, at)
            if not match or int(match[1]) >= len(cells) or not text.endswith("}"):
                raise RecordError("the row is not a sparse list such as {0 1.5, 3 red}")
            cells[int(match[1])], at = _unquoted(match[2]), match.end()
        return cells


def _cells(text: str) -> list[str]:
    cells = []
    for match in _CELL.finditer(text):
        cells.append(_unquoted(match[1]))
        if match[2] is not None:  # a comment, or the end
            break
    return cells


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    if len(cell) < 2 or cell[0] not in "'\"" or cell[-1] != cell[0]:
        return cell
    escapes = {"n": "\n", "t": "\t", "r": "\r"}
    return re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), cell[1:-1]).strip()
