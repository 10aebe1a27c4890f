"""Stops a run when most of a new source's first records are refused: then a setting is wrong."""

from collections.abc import Iterator

from stream_nb.connectors.source import Origin, Pause
from stream_nb.errors import RecordError, StreamNBError
from stream_nb.pipeline.intake import TypedBatch
from stream_nb.pipeline.rejections import place_of

TRIAL = 1000  # records, of which at most half may be refused


def on_probation(items: Iterator[TypedBatch | Pause]) -> Iterator[TypedBatch]:
    """Holds back a new source's parcels until it has passed, or has nothing more for now."""
    trial = _Trial(None)
    for item in items:
        if isinstance(item, TypedBatch):
            if item.delivery.origin is not trial.origin:
                trial = _Trial(item.delivery.origin)
            trial.add(item)
        if item is Pause.END or trial.seen == TRIAL or trial.refused > TRIAL / 2:
            trial.judge()
        if item is Pause.IDLE or trial.passed:
            yield from trial.release()
    yield from trial.release()


class _Trial:
    def __init__(self, origin: Origin | None) -> None:
        self.origin, self.passed = origin, not (origin and origin.is_new)
        self.seen = self.refused = 0
        self._held: list[TypedBatch] = []
        self._first: tuple[TypedBatch, int, RecordError] | None = None

    @property
    def _failing(self) -> bool:
        return self.refused > self.seen / 2

    def add(self, parcel: TypedBatch) -> None:
        self._held.append(parcel)
        if not self.passed:
            batch = parcel.batch
            end = min(batch.stop, batch.start + TRIAL - self.seen)
            self.seen += end - batch.start
            self.refused += sum(row < end for row, _ in batch.rejected)
            if batch.rejected and not self._first:
                self._first = parcel, *batch.rejected[0]

    def judge(self) -> None:
        if self._failing and self._first:
            parcel, row, error = self._first
            cure = (
                parcel.batch.schema.cure_for(error.field) or "Check --format and the field kinds."
            )
            raise StreamNBError(
                f"{self.refused:,} of the first {self.seen:,} records were refused, so a setting "
                "is probably wrong, and nothing from this source was saved. The first was "
                f"{place_of(parcel.delivery, row)}: {error}. {cure}"
            )
        self.passed = True

    def release(self) -> list[TypedBatch]:
        held, self._held = self._held, []
        return [parcel._replace(trusted=not self._failing) for parcel in held]
