"""Workbooks and transposed tables. Both become CSV, so that the rules for tables hold for them."""

import csv
import io
import logging
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from stream_nb.connectors.files.unpacking import CHUNK
from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.formats.csv_scan import scan
from stream_nb.formats.dialect import SAMPLE_ROWS, names_expected, separator_of
from stream_nb.formats.format import Options
from stream_nb.formats.number_marks import has_decimal_commas

log = logging.getLogger(__name__)

MAX_SHEET_BYTES = 1 << 30  # unpacked; these are held in memory whole
MAX_SHEET_CELLS = 50_000_000  # in the rectangle around a sheet's values, which is held whole too

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,9})"[^<>/]*>')
_TOP_ROWS = 20


def workbook_as_csv(file: Any, name: str, options: Options) -> tuple[bytes, Options]:
    """One sheet: the one asked for, else the first visible one that has an expected field.

    Its numbers take the decimal mark of those that are stored as text, which the options then name.
    """
    import python_calamine as calamine

    try:
        book = calamine.load_workbook(file)
        if options.sheet is not None and options.sheet not in book.sheet_names:
            sheets = ", ".join(book.sheet_names)
            raise SettingsError(f"{name} has no sheet {options.sheet!r}. It has: {sheets}.")
        shown = [
            s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible
        ]
        names = [options.sheet] if options.sheet else shown
        sheet = _choose(
            (book.get_sheet_by_name(n, load_merged_cells=False) for n in names), options
        )
    except calamine.CalamineError as error:
        raise StreamNBError(f"{name} cannot be read as a workbook: {error}.") from None
    if sheet is None:
        return b"", options._replace(format="csv")
    if len(shown) > 1:
        log.info("Reading sheet %r of %s. --sheet picks another.", sheet.name, name)
    values = sheet.to_python()
    fields = values if options.transpose else zip(*values[:SAMPLE_ROWS], strict=True)
    texts = ([v.strip() for v in field[:SAMPLE_ROWS] if isinstance(v, str)][1:] for field in fields)
    if not options.decimal and any(map(has_decimal_commas, texts)):
        options = options._replace(decimal=",")
    rows = ([_cell(value, options.decimal) for value in row] for row in values)
    above = b"\n" * int(sheet.start[0])  # so that line numbers are row numbers
    return above + _as_csv(rows, ",", options.transpose), options._replace(
        format="csv", separator=","
    )


def check_workbook(archive: zipfile.ZipFile, name: str) -> None:
    """One stray value in a far corner would make the library ask for more memory than exists."""
    _check_size(sum(member.file_size for member in archive.filelist), name)
    for member in archive.namelist():
        columns, height = {b"A"}, 0
        with archive.open(member) as file:
            while member.startswith("xl/worksheets/") and (chunk := file.read(CHUNK)):
                cells = _FILLED_CELL.findall(chunk + file.readline(256))
                columns.update(column for column, _ in cells)
                height = max(height, int(cells[-1][1]) if cells else 0)
        last = max(columns, key=lambda column: (len(column), column))
        width = sum((letter - ord("@")) * 26**i for i, letter in enumerate(reversed(last)))
        if width * height > MAX_SHEET_CELLS:
            raise StreamNBError(
                f"A sheet of {name} reaches to cell {last.decode()}{height}, which makes more than "
                f"{MAX_SHEET_CELLS:,} cells. Delete any stray values, or export it as CSV."
            )


def _choose(sheets: Iterable[Any], options: Options) -> Any:
    first = None
    for sheet in (sheet for sheet in sheets if sheet.start):
        top = sheet.to_python(nrows=None if options.transpose else _TOP_ROWS)
        if not options.header or any(names_expected(map(str, row), options) for row in top):
            return sheet
        first = first or sheet
    return first


def transposed(chunks: Iterator[bytes], name: str, options: Options) -> tuple[bytes, Options]:
    """The table with its columns as rows, and the options to read it with."""
    text = bytearray()
    for chunk in chunks:
        text += chunk
        _check_size(len(text), name)
    data = bytes(text)
    separator = separator_of(data, options._replace(expected=frozenset()), final=True)
    found = scan(data, separator, 0, b"", data.count(b"\n") + data.count(b"\r") + 1, final=True)
    for row in (found.rows["cells"] < 0).nonzero()[0]:
        line = found.places["line"][row] + 1
        raise StreamNBError(f"{name} cannot be transposed: check the quotes on line {line}.")
    rows = [found.cells(row, "surrogateescape") for row in range(len(found.rows))]
    return _as_csv(rows, separator, transpose=True), options._replace(
        format="csv", separator=separator
    )


def _check_size(size: int, name: str) -> None:
    if size > MAX_SHEET_BYTES:
        raise StreamNBError(
            f"{name} is larger than {MAX_SHEET_BYTES >> 30} GiB unpacked, too large to hold whole. "
            "Export it as CSV with one record in each row."
        )


def _cell(value: Any, decimal: str | None) -> Any:
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, float):
        return value
    whole = value.is_integer() and abs(value) < 1e16
    return int(value) if whole else str(value).replace(".", decimal or ".")


def _as_csv(rows: Iterable[Sequence[Any]], separator: str, transpose: bool) -> bytes:
    lines = rows
    if transpose:
        lines = zip_longest(*(row for row in rows if any(cell != "" for cell in row)), fillvalue="")
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(lines)
    return text.getvalue().encode(errors="surrogateescape")
