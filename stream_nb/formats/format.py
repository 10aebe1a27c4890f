"""The interface of text formats: reading options in, tables of records out."""

import codecs
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np

from stream_nb.errors import RecordError
from stream_nb.native.arrays import Array
from stream_nb.records.limits import MAX_RECORD_BYTES, TOO_LARGE
from stream_nb.records.table import Table

# Where a record lies: `line` counts the line ends before it, in the same bytes.
PLACE = np.dtype([("start", "i8"), ("end", "i8"), ("line", "i8")])

BOM = codecs.BOM_UTF8

_WINDOW = 1 << 14

NOT_UTF8 = "the record is not valid UTF-8. If the file has another encoding, name it (--encoding)"


if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):  # noqa: N801
        """Without the lock of Python 3.11, which lets only one table at a time be scanned."""

        def __get__(self, instance: Any, _owner: Any = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))


class ReadOptions(NamedTuple):
    """How to read a source. These belong to the source, and are not stored with a model."""

    format: str | None = None
    header: bool = True
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    pattern: str | None = None
    multiline: str | None = None
    sheet: str | None = None
    transpose: bool = False
    label: str | None = None
    expected: frozenset[str] = frozenset()  # field names, in lower case, that mark a header
    non_numeric: frozenset[str] = frozenset()  # the fields that the settings declare so


class TextTable(Table):
    """Records as spans of `data`, which begins on `first_line` if its source has lines."""

    def __init__(self, data: bytes, places: Array, first_line: int | None) -> None:
        self.data, self.places, self._first_line = data, places, first_line
        self.size = len(places)

    def original(self, row: int) -> bytes:
        return self.data[self.places["start"][row] : self.places["end"][row]]

    def line(self, row: int) -> int | None:
        return self._first_line and self._first_line + int(self.places["line"][row])

    def text(self, row: int) -> str:
        original = self.original(row)
        if len(original) > MAX_RECORD_BYTES:
            raise RecordError(TOO_LARGE)
        try:
            return original.decode()
        except UnicodeDecodeError:
            raise RecordError(NOT_UTF8) from None

    def texts(self) -> list[str]:
        """Every row's text, good enough for those that are not `unreadable`."""
        spans = zip(self.places["start"].tolist(), self.places["end"].tolist(), strict=True)
        return [self.data[start:end].decode(errors="replace") for start, end in spans]

    def unreadable(self) -> Array:
        """The rows that may have no `text`."""
        rows: Array = self.places["end"] - self.places["start"] > MAX_RECORD_BYTES
        if not self.data.isascii():
            suspects = np.searchsorted(self.places["end"], list(_bad_bytes(self.data)), "right")
            rows[suspects[suspects < self.size]] = True
        return rows


class Cut(NamedTuple):
    """The records that a format found at the start of some bytes."""

    table: TextTable
    size: int  # the bytes used up: the records, and any blank lines around them
    lines: int  # the line ends among them


class Format(Protocol):
    """Splits text into records."""

    def cut(self, data: bytes, first_line: int, limit: int, final: bool) -> Cut:
        """Up to `limit` whole records. Unless `final`, more bytes may follow."""


def _bad_bytes(data: bytes) -> Iterator[int]:
    """Where the bytes are not UTF-8. An error costs a copy of its input, so that is kept short."""
    view, at = memoryview(data), 0
    while at < len(data):
        try:
            at += codecs.utf_8_decode(view[at : at + _WINDOW], None, at + _WINDOW >= len(data))[1]
        except UnicodeDecodeError as error:
            yield at + error.start
            at += error.end
