"""The protocol of sinks, which take a run's predictions and its refused records."""

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from stream_nb.connectors.source import Origin, Positions, SourceBatch, SourceConfig
from stream_nb.errors import RecordError
from stream_nb.native.arrays import Array

Refusals = Sequence[tuple[int, RecordError]]  # rows of a batch, each with its cause


class Targets(NamedTuple):
    """The user's names for the places that are written."""

    predictions: str | None = None
    rejected: str | None = None


class InputPosition(NamedTuple):
    """How far the input is dealt with: up to a row of a batch, and in the source of late labels."""

    batch: SourceBatch | None = None
    rows: int = 0
    label_positions: Callable[[], Positions] = dict

    def positions(self) -> Positions:
        return self.batch.positions(self.rows) if self.batch else {}


class Sink(Protocol):
    """All targets of one kind. It ignores what it has no target for.

    A subclass needs only `write` and `reject`. The rest lets it write each record exactly once.
    Within `open`, each batch brings `begin`, then `reject` and `write`, then `advance`. Each
    snapshot brings `flush`, then `before_snapshot`. A run that ends well calls `flush`, and
    `after_last_snapshot` if it takes snapshots.
    """

    def open(self, config: SourceConfig) -> contextlib.AbstractContextManager[Positions]:
        """Lasts for the run. Gives the positions up to which it has predictions already."""
        return contextlib.nullcontext({})

    def write(self, batch: SourceBatch, rows: Array, lines: bytes, header: bytes) -> None:
        """A prediction for each of these rows. `header` is that of a table, or empty for JSON."""

    def reject(self, batch: SourceBatch, refusals: Refusals) -> None:
        """Keep these refused records."""

    def needs_snapshot(self, next_origin: Origin | None) -> bool:
        """Whether a snapshot must come before anything more is written."""
        return False

    def begin(self, origin: Origin | None) -> None:
        """What is written next comes from this origin, or else from late labels."""
        return

    def advance(self, reached: InputPosition) -> None:
        """All that was written so far may go out. Called between batches."""
        return

    def flush(self, reached: InputPosition) -> None:
        """Return once all that was written is delivered."""
        return

    def before_snapshot(self) -> None:
        """Make what was flushed durable: the next snapshot covers it."""
        return

    def after_last_snapshot(self) -> None:
        """A snapshot covers all that the run has written."""
        return
