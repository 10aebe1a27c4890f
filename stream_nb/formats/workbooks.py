"""Workbooks and transposed tables. Both become CSV, so that the rules for tables hold for them."""

import csv
import io
import logging
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.formats.csv_scan import scan
from stream_nb.formats.decoding import CHUNK
from stream_nb.formats.dialect import SAMPLE_ROWS, names_expected, read_layout
from stream_nb.formats.format import ReadOptions
from stream_nb.formats.number_marks import has_decimal_commas
from stream_nb.native.arrays import Array
from stream_nb.records.limits import MAX_FIELDS

log = logging.getLogger(__name__)

MAX_SHEET_BYTES = 1 << 30  # unpacked; these are held in memory whole
MAX_SHEET_CELLS = 50_000_000  # in the rectangle around a sheet's values, which is held whole too

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,9})"[^<>/]*>')
_SHARED_CELL = re.compile(rb' t="s"[^<>]*><(?:\w+:)?v>(\d{1,9})<')
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si[ >/]")
_CELLS_AT_ONCE = 32
_TOP_ROWS = 20


def workbook_as_csv(
    file: Any, name: str, options: ReadOptions, stoppable: Callable[[Iterable[Any]], Iterable[Any]]
) -> tuple[bytes, ReadOptions]:
    """One sheet: the one asked for, else the first visible one that has an expected field.

    Its numbers take the decimal mark of those that are stored as text, which the options then name.
    The rows pass through `stoppable`, which may raise.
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
    top = islice(_rows(sheet), SAMPLE_ROWS)
    fields = _rows(sheet) if options.transpose else zip(*top, strict=True)
    texts = ([v.strip() for v in field[:SAMPLE_ROWS] if isinstance(v, str)][1:] for field in fields)
    if not options.decimal and any(map(has_decimal_commas, texts)):
        options = options._replace(decimal=",")
    values: Iterable[Sequence[Any]] = _rows(sheet)
    if options.transpose:
        values = zip(*(row for row in values if any(cell != "" for cell in row)), strict=True)
    rows = ([_cell(value, options.decimal) for value in row] for row in stoppable(values))
    above = b"\n" * int(sheet.start[0])  # so that line numbers are row numbers
    return _as_csv(above, rows, ","), options._replace(format="csv", separator=",")


def check_workbook(archive: zipfile.ZipFile, name: str) -> None:
    """Refuses a workbook that would not fit in memory, before the library loads it.

    A small file can do that with one value in a far corner, or one long text in many cells.
    """
    size = sum(member.file_size for member in archive.filelist)
    _check_size(size, name)
    text_sizes = _shared_text_sizes(archive)
    for member in archive.namelist():
        columns, height, expanded = {b"A"}, 0, size
        with archive.open(member) as file:
            while member.startswith("xl/worksheets/") and (chunk := file.read(CHUNK)):
                chunk += file.readline(256)
                cells = _FILLED_CELL.findall(chunk)
                columns.update(column for column, _ in cells)
                height = max(height, int(cells[-1][1]) if cells else 0)
                shared = np.array(_SHARED_CELL.findall(chunk), np.int64)
                expanded += int(text_sizes.take(shared, mode="clip").sum())
                _check_size(expanded, name)
        last = max(columns, key=lambda column: (len(column), column))
        width = sum((letter - ord("@")) * 26**i for i, letter in enumerate(reversed(last)))
        if width * height > MAX_SHEET_CELLS:
            raise StreamNBError(
                f"A sheet of {name} reaches to cell {last.decode()}{height}, which makes more than "
                f"{MAX_SHEET_CELLS:,} cells. Delete any stray values, or export it as CSV."
            )


def _shared_text_sizes(archive: zipfile.ZipFile) -> Array:
    """The size of each text that cells refer to by number, and a 0 for numbers beyond them."""
    member = "xl/sharedStrings.xml"
    xml = archive.read(member) if member in archive.namelist() else b""
    starts = np.fromiter((match.start() for match in _SHARED_TEXT.finditer(xml)), np.int64)
    return np.diff(starts, append=[len(xml), len(xml)])


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """A sheet's rows from its first value on, made one at a time."""
    return islice(sheet.iter_rows(), sheet.start[0], None)


def _choose(sheets: Iterable[Any], options: ReadOptions) -> Any:
    first = None
    for sheet in (sheet for sheet in sheets if sheet.start):
        top = islice(_rows(sheet), None if options.transpose else _TOP_ROWS)
        if not options.header or any(names_expected(map(str, row), options) for row in top):
            return sheet
        first = first or sheet
    return first


def transposed(
    chunks: Iterator[bytes], name: str, options: ReadOptions
) -> tuple[bytes, ReadOptions]:
    """The table with its columns as rows, and the options to read it with."""
    data = _joined(chunks, name)
    layout, start = read_layout(
        data[:CHUNK], ReadOptions(header=False, separator=options.separator), len(data) <= CHUNK
    )
    found = scan(data[start:], layout, MAX_FIELDS + 1, final=True)
    if len(found.rows) > MAX_FIELDS:
        raise StreamNBError(
            f"{name} has more than {MAX_FIELDS:,} rows, and --transpose makes a field of each. "
            "If each row is a record, leave it out."
        )
    for row in (found.rows["cells"] < 0).nonzero()[0]:
        line = len(data[:start].splitlines()) + found.places["line"][row] + 1
        raise StreamNBError(f"{name} cannot be transposed: check the quotes on line {line}.")
    del data
    _check_size(len(found.rows) * found.rows["cells"].max(initial=0), name)
    rows = (_decoded(found.found.data.data, found.spans(row)) for row in range(len(found.rows)))
    text = _as_csv(b"", zip_longest(*rows, fillvalue=""), layout.separator)
    return text, options._replace(format="csv", separator=layout.separator)


def _decoded(data: memoryview, spans: Array) -> Iterator[str]:
    """A row's cells, with few of them in Python's memory at a time."""
    for first in range(0, len(spans), _CELLS_AT_ONCE):
        for start, end in spans[first : first + _CELLS_AT_ONCE].tolist():
            yield str(data[start:end], "utf-8", "surrogateescape")


def _joined(chunks: Iterator[bytes], name: str) -> bytes:
    text = io.BytesIO()
    for chunk in chunks:
        _check_size(text.tell() + text.write(chunk), name)
    return text.getvalue()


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


def _as_csv(above: bytes, rows: Iterable[Sequence[Any]], separator: str) -> bytes:
    data = io.BytesIO()
    data.write(above)
    with io.TextIOWrapper(data, "utf-8", "surrogateescape", newline="") as text:
        csv.writer(text, delimiter=separator).writerows(rows)
        text.flush()
        return data.getvalue()
