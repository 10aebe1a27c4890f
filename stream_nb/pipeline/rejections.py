"""Keeps each refused record with its position and the cause."""

import base64
import logging
from collections import Counter
from typing import Any

import msgspec

from stream_nb.connectors.kafka.client import Headers
from stream_nb.connectors.kafka.sink import TopicOutput
from stream_nb.connectors.output import Output
from stream_nb.connectors.source import SourceBatch
from stream_nb.errors import RecordError
from stream_nb.records.batch import TypedRows

log = logging.getLogger(__name__)

_SHOWN = 10  # on stderr, when they are also kept in a file
_DOUBT = 5  # refusals in one field that put its inferred kind in doubt


class Rejections:
    """Without an output, all of them go to the log."""

    def __init__(self, output: Output | TopicOutput | None) -> None:
        self.output, self.count = output, 0
        place = output.url if isinstance(output, TopicOutput) else output and output.path
        self.place = str(place or "stdout")  # where a user finds them
        self._by_field: Counter[str | None] = Counter()

    def add(self, delivery: SourceBatch, batch: TypedRows) -> None:
        for row, error in batch.rejected:
            self.count += 1
            if self.output is None or self.count <= _SHOWN:
                log.warning("Refused %s: %s", place_of(delivery, row), error)
            elif self.count == _SHOWN + 1:
                log.warning("Further refused records go only to %s.", self.place)
            self._by_field[error.field] += 1
            if self._by_field[error.field] == _DOUBT and (
                cure := batch.schema.cure_for(error.field)
            ):
                log.warning("%s", cure)
        if isinstance(self.output, TopicOutput):
            rows = [row for row, _ in batch.rejected]
            originals = [_original(delivery, row) for row in rows]
            headers = [_headers(delivery, row, error) for row, error in batch.rejected]
            self.output.sink.add(self.output.topic, delivery, rows, originals, headers)
        elif self.output and batch.rejected:
            self.output.write(rejected_lines(delivery, batch))


def place_of(delivery: SourceBatch, row: int) -> str:
    line = delivery.table.line(row)
    return f"{delivery.origin.name}, " + (f"line {line}" if line else f"record {delivery.ids[row]}")


def _original(delivery: SourceBatch, row: int) -> bytes:
    return delivery.messages[row].value if delivery.messages else delivery.table.original(row)


def _headers(delivery: SourceBatch, row: int, error: RecordError) -> Headers:
    """A dead letter keeps its own, which may name its schema."""
    ours = {"source": delivery.origin.name, "position": delivery.ids[row], "cause": error}
    own = (delivery.messages[row].headers or ()) if delivery.messages else ()
    return [*own, *((f"stream-nb.{k}", str(v).encode(errors="replace")) for k, v in ours.items())]


def rejected_lines(delivery: SourceBatch, batch: TypedRows) -> bytes:
    entries = [_entry(delivery, row, error) for row, error in batch.rejected]
    return msgspec.json.Encoder().encode_lines(entries)


def _entry(delivery: SourceBatch, row: int, error: RecordError) -> dict[str, Any]:
    original = _original(delivery, row)
    entry = {
        "source": delivery.origin.name.encode(errors="replace").decode(),
        "position": delivery.ids[row],
        "line": delivery.table.line(row),
        "cause": str(error),
        "record": (text := original.decode(errors="replace")),
    }
    if text.encode() != original:
        entry["record_base64"] = base64.b64encode(original).decode()
    return entry
