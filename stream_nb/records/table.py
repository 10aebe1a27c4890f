"""Records that have been cut from a source, but not yet typed."""

import contextlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.errors import RecordError
from stream_nb.native.arrays import Array
from stream_nb.records.batch import pack
from stream_nb.records.cells import Column
from stream_nb.records.grid import Grid
from stream_nb.records.names import Names, Shape, lies_in
from stream_nb.settings import Field

if TYPE_CHECKING:
    import polars as pl


class Table(ABC):
    """Untyped records, offered in two ways: one at a time, which is exact, and as columns.

    A row that the columns do not show faithfully is marked irregular, and is then typed by row.
    """

    size: int
    names: Sequence[str] = ()  # of the columns
    declared: Mapping[str, Field] = {}  # the kinds that the source itself states
    has_fixed_names = False  # whether every record of the source has exactly these fields
    naming = ""  # how the fields got their names, for a user who expected others

    @abstractmethod
    def record(self, row: int) -> Mapping[Any, Any]:
        """Raises RecordError if the row cannot be read."""

    def columns(self) -> tuple[Any, Array]:
        """The columns, as a `Grid` or a polars frame, or None; and the irregular rows."""
        return None, np.ones(self.size, np.bool_)

    def with_bags(self, shapes: Mapping[str, Shape]) -> "Table":
        """The same records. It may offer these bags in `bags`, and leave them out of `columns`."""
        return self

    def bags(self) -> dict[str, "pl.DataFrame"]:
        """The fields of bags, in the form that bags.py describes."""
        return {}

    def original(self, row: int) -> bytes:
        """The record as it came, to be kept if it is refused."""
        # The json module keeps an infinity, which may be the very cause.
        text = json.dumps(self.record(row), default=str, ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="backslashreplace")

    def line(self, row: int) -> int | None:
        """The line on which a record begins, if the source has lines."""
        return None

    def records(self, limit: int) -> Iterator[Mapping[Any, Any]]:
        """The readable ones among the first records."""
        for row in range(min(limit, self.size)):
            with contextlib.suppress(RecordError):
                yield self.record(row)

    def values(self, name: str) -> list[Any]:
        """A field of every row as it was written, to be copied to the output."""
        names, column, irregular = Names([name], [name]), list[Any](), np.ones(self.size, np.bool_)
        if (own := self._own_column(name)) is not None:
            column, irregular = self._verbatim(own)
        column = column or [None] * self.size
        for row in np.flatnonzero(irregular).tolist():
            with contextlib.suppress(RecordError):
                column[row] = names.flatten(self.record(row)).get(name)
        return column

    def spans(self, name: str) -> tuple[Array, Array]:
        """`values` for a compiled loop: each row's start and end, and the bytes that they are in.

        A row has the UTF-8 of `str(value).strip()`, or nothing if it has no value.
        """
        own = self._own_column(name)
        printed = None if own is None else self._as_printed(own)
        column, odd = printed or (Column.of(b"", np.zeros((self.size, 2))), True)
        spans, data = column.spans(), column.cells.data
        if len(rows := np.flatnonzero(odd | column.may_have_padding())):
            found = map(self.values(name).__getitem__, rows.tolist())
            texts = ("" if value is None else str(value).strip() for value in found)
            spans[rows], more = pack([t.encode(errors="surrogatepass") for t in texts], len(data))
            data = np.frombuffer(b"".join([data.data, more]), np.uint8)
        return spans, data

    def _own_column(self, name: str) -> str | None:
        """The one column that has a field, if it is nowhere an object, or in another case."""
        parts = [part for part in self.names if lies_in(part, name)]
        return parts[0] if Names([name], [name]).match(parts) == [name] else None

    def _as_printed(self, column: str) -> tuple[Column, Array] | None:
        """A column as `str` prints its values, if it can be had so; and the rows that are not."""
        frame, irregular = self.columns()
        if isinstance(frame, Grid):
            return frame.column(column), irregular
        if frame is None or (cells := frame[column]).dtype.to_python() not in (int, str):
            return None
        return Column.of_series(unnamed(cells).cast(str)), irregular

    def _verbatim(self, column: str) -> tuple[list[Any], Array]:
        frame, irregular = self.columns()
        if isinstance(frame, Grid):
            return frame.column(column).texts(), irregular
        return [] if frame is None else frame[column].to_list(), irregular


class Records(Table):
    """Records that are Python mappings already."""

    def __init__(self, records: Sequence[Mapping[Any, Any]]) -> None:
        self._records = records
        self.size = len(records)

    def record(self, row: int) -> Mapping[Any, Any]:
        return self._records[row]


class Frame(Table):
    """Records that are a polars frame already."""

    def __init__(self, frame: "pl.DataFrame") -> None:
        self._frame = frame
        self._flat, self._irregular = _unnested(frame)
        self.size, self.names = frame.height, self._flat.columns
        self.has_fixed_names = not any(dtype.is_nested() for dtype in frame.dtypes)

    def record(self, row: int) -> Mapping[Any, Any]:
        return self._frame.row(row, named=True)

    def columns(self) -> tuple["pl.DataFrame", Array]:
        return self._flat, self._irregular


def unnamed(column: "pl.Series") -> "pl.Series":
    """The column under a fixed name, since polars would take one such as `*` for a pattern."""
    return column.alias("cells")


def _unnested(frame: "pl.DataFrame") -> tuple["pl.DataFrame", Array]:
    """Structs as columns with dotted names, and the rows with a struct that no column shows."""
    import polars as pl

    irregular = np.zeros(frame.height, np.bool_)
    while structs := [
        column for column in frame if column.dtype == pl.Struct and column.struct.fields
    ]:
        columns = [column for column in frame if column.name not in {s.name for s in structs}]
        for struct in structs:
            parts = struct.struct.unnest()
            columns += [part.alias(f"{struct.name.strip()}.{part.name.strip()}") for part in parts]
            hollow = np.logical_and.reduce([part.is_null().to_numpy() for part in parts])
            irregular |= hollow & struct.is_not_null().to_numpy()
        if len({column.name for column in columns}) < len(columns):
            break
        frame = pl.DataFrame({column.name: column for column in columns})
    return frame, irregular


class Refusal(Table):
    """One record that was refused before it could be cut, with as much of it as is kept."""

    size = 1

    def __init__(self, beginning: bytes, line: int, cause: str) -> None:
        self._beginning, self._line, self._cause = beginning, line, cause

    def record(self, row: int) -> Mapping[Any, Any]:
        raise RecordError(self._cause)

    def original(self, row: int) -> bytes:
        return self._beginning

    def line(self, row: int) -> int:
        return self._line
