"""From the body of a request to a table, by the readers that files use."""

import re

from stream_nb.formats.format import TextTable
from stream_nb.formats.json_formats import JsonDocument
from stream_nb.formats.json_table import JsonTable
from stream_nb.server.limits import MAX_RECORDS
from stream_nb.server.replies import RefusedError

_LIST = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")


def is_list(body: bytes) -> bool:
    return bool(_LIST.match(body))


def table_of(body: bytes, most: int = MAX_RECORDS) -> TextTable:
    """Of one record, or of a list of at most so many."""
    if not is_list(body):
        return JsonTable.of([body])
    if not body.rstrip().endswith(b"]"):
        raise RefusedError(422, "The body is not valid JSON: its list does not end with a ].")
    table = JsonDocument().cut(body, 1, most + 1, final=True).table
    if table.size > most:
        raise RefusedError(413, f"The list has more than {most:,} records. Send it in parts.")
    return table


def without_first(rows: int, table: TextTable) -> TextTable:
    return JsonTable(table.data, table.places[rows:], None)
