"""The stage that stops a run when most of a new source's first records are refused or misfit."""

from stream_nb.batches import TypedBatch, TypedStream
from stream_nb.connectors.source import Origin, SourceEvent
from stream_nb.errors import RecordError, StreamNBError
from stream_nb.records.inference import mostly_misfit

FIRST_RECORDS = 1000


def mostly_refused(refused: int, read: int) -> bool:
    """Then it is a setting that is wrong, and not the records."""
    return refused > read / 2


def check_reject_rate(
    items: TypedStream,
    cure: str = "Check --format and the field kinds.",
    error: type[StreamNBError] = StreamNBError,
) -> TypedStream:
    """Holds back a new source's batches until it has passed, or has nothing more for now."""
    sample = _Sample(None)
    for item in items:
        if isinstance(item, TypedBatch):
            if item.source.origin is not sample.origin:
                sample = _Sample(item.source.origin)
            sample.add(item)
        if item is SourceEvent.END or sample.is_decided:
            sample.check(cure, error)
        if item is SourceEvent.IDLE or sample.passed:
            yield from sample.release()
        if isinstance(item, SourceEvent):
            yield item
    yield from sample.release()


class _Sample:
    """The first records of one origin."""

    def __init__(self, origin: Origin | None) -> None:
        self.origin, self.passed = origin, not (origin and origin.is_new)
        self._read = self._refused = 0
        self._misfits: dict[str | None, list[tuple[TypedBatch, int, RecordError]]] = {}
        self._held: list[TypedBatch] = []
        self._first: tuple[TypedBatch, int, RecordError] | None = None

    @property
    def is_decided(self) -> bool:
        return self._read == FIRST_RECORDS or mostly_refused(self._refused, FIRST_RECORDS)

    def add(self, batch: TypedBatch) -> None:
        self._held.append(batch)
        if not self.passed:
            typed = batch.typed
            end = min(typed.stop, typed.start + FIRST_RECORDS - self._read)
            self._read += end - typed.start
            self._refused += sum(row < end for row, _ in typed.rejected)
            for row, misfit in typed.misfits:
                if row < end:
                    self._misfits.setdefault(misfit.field, []).append((batch, row, misfit))
            if typed.rejected and not self._first:
                self._first = batch, *typed.rejected[0]

    def check(self, cure: str, error: type[StreamNBError]) -> None:
        if self._first and mostly_refused(self._refused, self._read):
            batch, row, cause = self._first
            raise error(
                f"{self._refused:,} of the first {self._read:,} records were refused, so a setting "
                "is probably wrong, and nothing from this source was saved. The first was "
                f"{batch.source.place(row)}: {cause}. "
                f"{batch.typed.schema.cure_for(cause.field) or cure}"
            )
        for misfits in self._misfits.values():
            if mostly_misfit(len(misfits), self._read):
                batch, row, cause = misfits[0]
                raise error(
                    f"In {len(misfits):,} of the first {self._read:,} records a value did not fit "
                    "its field, so nothing from this source was saved. The first was "
                    f"{batch.source.place(row)}: {cause}. "
                    f"{batch.typed.schema.cure_for(cause.field)}"
                )
        self._misfits.clear()
        self.passed = True

    def release(self) -> list[TypedBatch]:
        held, self._held = self._held, []
        misfits = max(map(len, self._misfits.values()), default=0)
        trusted = not (
            mostly_refused(self._refused, self._read) or mostly_misfit(misfits, self._read)
        )
        return [batch._replace(trusted=trusted) for batch in held]
