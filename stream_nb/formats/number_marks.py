"""Decimal commas, thousands marks and currency signs: which a column uses, and a cell's number."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from stream_nb.errors import SettingsError
from stream_nb.records.values import MISSING_NUMBER, Localised

if TYPE_CHECKING:
    import polars as pl

# By decimal mark: the thousands marks that go with it, and a number written with both.
_THOUSANDS = {".": "[,' \u2019\u00a0\u202f]", ",": "[.' \u2019\u00a0\u202f]"}
_LAKHS = {".": "(?:,[0-9]{2})*", ",": ""}  # 12,34,567 in India
_WRITTEN = {
    mark: f"^[+\u2212-]?(?:[1-9][0-9]{{0,2}}{_LAKHS[mark]}(?:{thousands}[0-9]{{3}})+"
    f"|[0-9]+)(?:[{mark}][0-9]+)?(?:[eE][+-]?[0-9]+)?$"
    for mark, thousands in _THOUSANDS.items()
}
_MATCH = {mark: re.compile(pattern).fullmatch for mark, pattern in _WRITTEN.items()}
has_marks = re.compile("[,' \u2019\u00a0\u202f\u2212]").search
_UNIT = re.compile("[%$£¥￥\u20a0-\u20bf]")
_DEBIT = re.compile(r"\((.+)\)|(.+)-").fullmatch
_EITHER = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_IP_ADDRESS = re.compile(r"\d+(?:\.[12]\d\d){3}").fullmatch


class Style(NamedTuple):
    """How a column writes its numbers."""

    mark: str | None = "."  # None if nothing tells: a comma then counts only where it is clear
    unit: str = ""  # the one sign that stands beside them. Any other is no part of a number
    debits: bool = False  # whether (5) and 5- are negative, as in accounts
    point_is_unclear: bool = False  # whether 1.234 is as unclear as 1,234

    @property
    def is_plain(self) -> bool:
        """Whether only a cell that `has_marks` can be a number that `float` would not read."""
        return self.mark != "," and not (self.unit or self.debits or self.point_is_unclear)

    @property
    def unit_pattern(self) -> str:
        return f"^([+\u2212-]?)[{self.unit}]\\s?|\\s?[{self.unit}]$"


def styles(
    columns: Mapping[str, Sequence[str]], separator: str, given: str | None
) -> dict[str, Style]:
    """Each column's style. Its decimal mark is what its cells show, else what the others show."""
    signs = {name: _signs(cells) for name, cells in columns.items()}
    shown = {
        name: _evidence([_bare(cell, signs[name]) for cell in cells])
        for name, cells in columns.items()
    }
    marks = {mark for mark, _ in shown.values() if mark}
    common = marks.pop() if len(marks) == 1 else "." if separator == "," else None
    for name, (mark, either) in shown.items():
        english = separator != ";" and "." in (either or "")  # as programs write it
        if either and not (given or mark or common or english):
            raise SettingsError(
                f"In column {name!r}, {either} may have a decimal mark or a thousands mark. "
                "Say which mark is the decimal one: --decimal , or --decimal ."
            )
    chosen = {name: given or mark or common for name, (mark, _) in shown.items()}
    return {
        name: signs[name]._replace(mark=mark, point_is_unclear=not mark and separator == ";")
        for name, mark in chosen.items()
    }


def has_decimal_commas(cells: Sequence[str]) -> bool:
    signs = _signs(cells)
    return _evidence([_bare(cell, signs) for cell in cells])[0] == ","


def localised(cell: str, style: Style) -> str:
    """The cell, as a `Localised` with its plain spelling if it is a number with marks."""
    if not has_marks(cell) and style.is_plain:
        return cell
    bare = _bare(cell.strip(), style)
    fits = [mark for mark in style.mark or ".," if _MATCH[mark](bare)]
    if not fits:
        return cell
    number, mark = Localised(cell), fits[0]
    if len(fits) > 1 and ("," in bare or (style.point_is_unclear and re.match(_EITHER, bare))):
        number.plain = bare.replace(".", ",")  # which is refused, with the cure
        return number
    number.plain = re.sub(_THOUSANDS[mark], "", bare).replace(mark, ".").replace("\u2212", "-")
    return number


def plain_mark(style: Style) -> bytes:
    """The decimal mark of a number that has no other. A digit where even a point is unclear."""
    return b"0" if style.point_is_unclear else (style.mark or ".").encode()


def without_marks(cells: "pl.Series", style: Style) -> "pl.Series":
    """`localised` for a whole column, leaving the rare cases to it."""
    import polars as pl

    cell = bare = pl.first()
    if style.unit:
        bare = cell.str.replace(style.unit_pattern, "${1}")
    mark = style.mark or ","
    fits = bare.str.contains(_WRITTEN[mark])
    if not style.mark:
        fits &= ~bare.str.contains(_WRITTEN["."])
    plain = bare.str.replace_all(_THOUSANDS[mark], "").str.replace(mark, ".", literal=True)
    if style.point_is_unclear:
        cell = pl.when(bare.str.contains(_EITHER)).then(cell + ",").otherwise(cell)
    return cells.to_frame().select(pl.when(fits).then(plain).otherwise(cell)).to_series()


def _signs(cells: Sequence[str]) -> Style:
    units = set(_UNIT.findall("".join(cells)))
    style = Style(unit=units.pop() if len(units) == 1 else "")
    # If all are in brackets, they are something else.
    debits = {bool(_DEBIT(_bare(cell, style))) for cell in cells if any(map(str.isdigit, cell))}
    return style._replace(debits=len(debits) == 2)


def _bare(cell: str, style: Style) -> str:
    cell = re.sub(style.unit_pattern, r"\1", cell, count=1) if style.unit else cell
    if style.debits and (debit := _DEBIT(cell.strip())):
        return "-" + _bare((debit[1] or debit[2]).strip(), Style(unit=style.unit))
    return cell


def _evidence(cells: Sequence[str]) -> tuple[str | None, str | None]:
    """The mark that a column of numbers must have, and a cell that differs by the mark."""
    present = [c for c in cells if c.lower() not in MISSING_NUMBER and not _IP_ADDRESS(c)]
    fits = [(cell, [mark for mark in ".," if _MATCH[mark](cell)]) for cell in present]
    if sum(bool(marks) for _, marks in fits) < 0.7 * len(present):
        return None, None
    certain = [marks[0] for _, marks in fits if len(marks) == 1]
    either = (cell for cell, marks in fits if len(marks) == 2 and ("." in cell or "," in cell))
    return max(".,", key=certain.count) if certain else None, next(either, None)
