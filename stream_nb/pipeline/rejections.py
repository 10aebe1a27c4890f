"""Refused records and misfits are counted, logged and handed to the sinks."""

import logging
from collections import Counter
from collections.abc import Sequence

from stream_nb.batches import TypedBatch
from stream_nb.connectors.sink import Sink
from stream_nb.errors import RecordError, StreamNBError

log = logging.getLogger(__name__)

_SHOWN = 10  # on stderr, when a sink keeps them too
_DOUBT = 5  # misfits in one field that put its inferred kind in doubt


class Rejections:
    """Counts, logs and forwards refused records.

    `place` tells a user where the sinks keep them. Without one, all of them go to the log.
    """

    def __init__(self, sinks: Sequence[Sink], place: str | None, strict: bool) -> None:
        self.place, self.count, self.misfits = place, 0, 0
        self.first_misfits: dict[str | None, RecordError] = {}  # by field
        self._sinks, self._strict = sinks, strict
        self._by_field: Counter[str | None] = Counter()

    def stop_if_strict(self, batch: TypedBatch) -> None:
        if self._strict and batch.typed.rejected:
            row, error = batch.typed.rejected[0]
            raise StreamNBError(f"Stopped by --strict at {batch.source.place(row)}: {error}.")

    def add(self, batch: TypedBatch) -> None:
        self.stop_if_strict(batch)
        rejected, misfits = batch.typed.rejected, batch.typed.misfits
        for row, error in rejected:
            self.count += 1
            self._report("Refused", "refused records", self.count, batch, row, error)
        for row, error in misfits:
            self.misfits += 1
            self.first_misfits.setdefault(error.field, error)
            self._report("Left out a value of", "misfits", self.misfits, batch, row, error)
        for sink in self._sinks if rejected or misfits else ():
            sink.reject(batch.source, batch.typed.faults)

    def _report(
        self, verb: str, noun: str, count: int, batch: TypedBatch, row: int, error: RecordError
    ) -> None:
        if self.place is None or count <= _SHOWN:
            log.warning("%s %s: %s", verb, batch.source.place(row), error)
        elif count == _SHOWN + 1:
            log.warning("Further %s go only to %s.", noun, self.place)
        self._by_field[error.field] += 1
        if self._by_field[error.field] == _DOUBT and (
            cure := batch.typed.schema.cure_for(error.field)
        ):
            log.warning("%s", cure)
