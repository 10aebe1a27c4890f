"""Parquet, read as tables of a bounded size in bytes.

pyarrow decodes it a page at a time. polars would hold a whole row group, which may be the file.
"""

import contextlib
import io
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from stream_nb.errors import StreamNBError
from stream_nb.records.limits import MAX_RECORD_BYTES, TOO_LARGE
from stream_nb.records.table import Frame

_TABLE_ROWS = 1 << 16
_TABLE_BYTES = 8 << 20
_BATCH_BYTES = 4 << 20  # decoded at once, by an estimate
_PROBE_ROWS = 1024
_VALUE_BYTES = 8  # for a number, or for the offset of a text
_MAX_ROW_BYTES = 16 * MAX_RECORD_BYTES


def parquet_tables(file: io.BufferedReader, name: str, skip: int) -> Iterator[tuple[Frame, float]]:
    """The rows after the first `skip`, each table with the fraction of the file then read."""
    import polars as pl
    import pyarrow as pa

    try:
        with _random_access(file) as source:
            reader = _Reader(source, name)
            done = skip
            for batches in _grouped(reader.batches(skip)):
                joined = pa.concat_batches(batches)
                joined.validate(full=True)  # polars trusts that text is UTF-8
                frame = pl.DataFrame(joined)
                done += frame.height
                yield Frame(frame), done / reader.rows
    except MemoryError:
        raise StreamNBError(
            f"A page of {name} does not fit in memory. Write the file with smaller row groups."
        ) from None
    except (
        pa.ArrowException,
        OSError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        raise StreamNBError(f"{name} cannot be read as Parquet: {error}") from None


@contextlib.contextmanager
def _random_access(file: io.BufferedReader) -> Iterator[IO[bytes]]:
    """A member of an archive is copied to disk, since each step back would unpack it again."""
    if isinstance(file.raw, io.FileIO):
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        file.seek(0)
        shutil.copyfileobj(file, copy)
        yield copy


class _Reader:
    """Decodes each row group in batches whose size follows from the size of its rows."""

    def __init__(self, source: IO[bytes], name: str) -> None:
        from pyarrow.parquet import ParquetFile

        options = {
            "buffer_size": 1 << 16,
            "pre_buffer": False,
            "arrow_extensions_enabled": False,
            "coerce_int96_timestamp_unit": "us",  # in nanoseconds the year 9999 would overflow
        }
        self._name, self._file = name, ParquetFile(source, **options)
        metadata = self._file.metadata
        self._texts = [
            index
            for index, column in enumerate(self._file.schema)
            if column.physical_type == "BYTE_ARRAY"
        ]
        self._encoded = ParquetFile(
            source, metadata=metadata, read_dictionary=self._texts, **options
        )
        self.rows: int = metadata.num_rows

    def batches(self, skip: int) -> Iterator[Any]:
        for index in range(self._file.num_row_groups):
            rows = self._file.metadata.row_group(index).num_rows
            if skip >= rows:
                skip -= rows
                continue
            size = _batch_rows(self._decoded_bytes(index), rows)
            for batch in self._file.iter_batches(size, [index], use_threads=False):
                if skip < len(batch):
                    yield _without_dictionaries(batch.slice(skip))
                skip = max(skip - len(batch), 0)

    def _decoded_bytes(self, index: int) -> int:
        """A row group's size in memory, if each text were the longest of its dictionary."""
        group = self._file.metadata.row_group(index)
        columns = [group.column(i) for i in range(group.num_columns)]
        stored = sum(c.total_uncompressed_size + _VALUE_BYTES * c.num_values for c in columns)
        if stored > _MAX_ROW_BYTES * group.num_rows:
            raise StreamNBError(
                f"{self._name}, row group {index + 1}: {TOO_LARGE}, and too large to unpack. "
                "Write the file without its largest column."
            )
        size, expanded = min(_batch_rows(stored, group.num_rows), _PROBE_ROWS), 0
        for column in (columns[i] for i in self._texts if columns[i].has_dictionary_page):
            # Left encoded, the first batch that has a value comes with the whole dictionary.
            batches = self._encoded.iter_batches(
                size, [index], [column.path_in_schema], use_threads=False
            )
            longest = next(filter(None, (_longest_text(batch[0]) for batch in batches)), 0)
            expanded += longest * column.num_values
        return int(stored + expanded)


def _batch_rows(size: int, rows: int) -> int:
    """How many rows make a batch, if `rows` of them take `size` bytes."""
    return min(max(_BATCH_BYTES * rows // max(size, 1), 1), _TABLE_ROWS)


def _longest_text(array: Any) -> int:
    """The size of the longest value in the dictionaries of an Arrow array."""
    import polars as pl
    import pyarrow as pa

    if isinstance(array, pa.DictionaryArray):
        return int(pl.Series(array.dictionary).cast(pl.Binary).bin.size().to_numpy().max(initial=0))
    if isinstance(array, pa.StructArray):
        return max(map(_longest_text, array.flatten()), default=0)
    return _longest_text(array.values) if hasattr(array, "values") else 0


def _without_dictionaries(batch: Any) -> Any:
    """Categorical columns as plain ones, so that the batch's size is what it will take to learn."""
    import pyarrow as pa

    for index, field in enumerate(batch.schema):
        if pa.types.is_dictionary(field.type):
            batch = batch.set_column(index, field.name, batch.column(index).dictionary_decode())
    return batch


def _grouped(batches: Iterator[Any]) -> Iterator[list[Any]]:
    """Consecutive batches, as many as make a table."""
    group, rows, size = [], 0, 0
    for batch in batches:
        group.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        if rows >= _TABLE_ROWS or size >= _TABLE_BYTES:
            yield group
            group, rows, size = [], 0, 0
    if group:
        yield group
