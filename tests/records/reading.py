"""Reads bytes as a source would, and types tables both by columns and a record at a time."""

import math

from stream_nb.errors import RecordError
from stream_nb.records.encoder import Encoder
from stream_nb.records.sample import Sample
from stream_nb.records.schema import Schema
from stream_nb.records.table import Table
from stream_nb.settings import Field, Settings


def cut(text_format, data, step=None):
    """The tables, when the bytes arrive `step` at a time."""
    tables, buffer, line, step = [], b"", 1, step or len(data) + 1
    for at in range(0, len(data) + step, step):
        buffer += data[at : at + step]
        table, size, lines = text_format.cut(buffer, line, 1000, final=at >= len(data))
        tables.append(table)
        buffer, line = buffer[size:], line + lines
    assert not buffer
    return tables


def contents(tables):
    """Each record's line, and the record or None if it cannot be read."""
    return [(table.line(i), _record(table, i)) for table in tables for i in range(table.size)]


def _record(table, row):
    try:
        return table.record(row)
    except RecordError:
        return None


class _WithoutColumns(Table):
    def __init__(self, table):
        self._table, self.size = table, table.size

    def record(self, row):
        return self._table.record(row)


def check_columns_equal_records(table, fields, inferred=(), **settings):
    """The fast way must give the same values, labels, new fields and refusals as the plain one."""
    parsed = Settings.parse({"label": "y", "fields": fields} | settings)
    kinds = {name: Field(kind) for name, kind in dict(inferred).items()}
    schema = Schema(parsed, kinds, dict.fromkeys(kinds, "a reason"), Sample())
    for learning in (True, False):
        assert _typed(table, schema, learning) == _typed(_WithoutColumns(table), schema, learning)


def check_spans_equal_values(table, name):
    spans, data = table.spans(name)
    found = [data[start:end].tobytes().decode(errors="surrogatepass") for start, end in spans]
    assert found == ["" if value is None else str(value).strip() for value in table.values(name)]


def _typed(table, schema, learning):
    encoder, found = Encoder(table, schema, learning), {}
    for batch in encoder.batches():
        found |= {row: str(error) for row, error in batch.rejected}
        for i, row in enumerate(batch.accepted.tolist()):
            typed, label = batch.typed(i), batch.rows.steps["label"][i]
            numbers = [None if math.isnan(number) else number for number in typed.numbers]
            found[row] = numbers, typed.cells, batch.labels[label] if label >= 0 else None
    return found, encoder.schema.fields
