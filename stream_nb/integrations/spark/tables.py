"""From Spark's rows to the tables that every other source delivers."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import UserDefinedType

from stream_nb.connectors.source import MAX_ROWS
from stream_nb.errors import SettingsError
from stream_nb.formats.json_table import JsonTable
from stream_nb.records.table import Frame, Records, Table

POSITION = {"topic": "string", "partition": "int", "offset": "bigint"}
STAMP = "timestamp"


class RowKind(Enum):
    """What the rows of a DataFrame are."""

    RECORDS = auto()
    MESSAGES = auto()  # as Spark's Kafka source gives them
    DECODED = auto()  # records, beside the positions of their messages

    @classmethod
    def of(cls, frame: DataFrame) -> "RowKind":
        if len(set(frame.columns)) < len(frame.columns):
            raise SettingsError("Two columns have the same name. Rename one of them.")
        for column in frame.schema:
            if isinstance(column.dataType, UserDefinedType):
                raise SettingsError(
                    f"The column {column.name!r} is a {column.dataType.simpleString()}. Drop it, "
                    "or give each of its values a column: no assembling or indexing is needed."
                )
        types = dict(frame.dtypes)
        if not POSITION.items() <= types.items():
            return cls.RECORDS
        return cls.MESSAGES if types.get("value") == "binary" else cls.DECODED

    def without_tombstones(self, rows: pa.Table) -> pa.Table:
        return rows.filter(rows["value"].is_valid()) if self is RowKind.MESSAGES else rows

    def table(self, rows: pa.Table) -> Table:
        if self is RowKind.MESSAGES:
            return JsonTable.of([value or b"" for value in rows["value"].to_pylist()])
        if self is RowKind.DECODED:
            rows = rows.drop_columns(list(POSITION))
        if any(map(_holds_map, rows.schema.types)):  # polars would not give it back as a mapping
            return Records(rows.to_pylist(maps_as_pydicts="lossy"))
        return Frame(pl.DataFrame(rows))


def first_rows(frame: DataFrame, count: int) -> pa.Table:
    """In the frame's order, which `limit` followed by `toArrow` would not keep."""
    rows = [row.asDict(recursive=True) for row in frame.take(count)]
    return pa.Table.from_pylist(rows, frame.limit(0).toArrow().schema)


def coalesced(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Spark's batches are small enough for the work on each to show."""
    held, rows, size = [], 0, 0
    for batch in batches:
        held.append(batch)
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows >= MAX_ROWS or size >= 1 << 24:
            yield pa.Table.from_batches(held)
            held, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(held)


def _holds_map(kind: pa.DataType) -> bool:
    inner = (kind.field(i).type for i in range(kind.num_fields))
    return pa.types.is_map(kind) or any(map(_holds_map, inner))
