"""The protocol of sources, and the batches that they deliver."""

import enum
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

from stream_nb.formats.format import ReadOptions
from stream_nb.native.arrays import Array
from stream_nb.records.batch import TypedRows
from stream_nb.records.table import Table

# How far each source has been read: plain data, under keys that each source chooses.
Positions = dict[str, Any]

Item = TypeVar("Item")

TICK = 0.05  # seconds between two signs of life from a thread that waits
FIRST_ROWS = 1000  # a source begins with a small table, and goes on with large ones
MAX_ROWS = 1 << 16


@dataclass(frozen=True)
class SourceConfig:
    """What a run tells each of its sources."""

    options: ReadOptions = field(default_factory=ReadOptions)
    positions: Positions | None = None  # where to resume; None if the run keeps no snapshots
    again: bool = False  # start over, whatever the positions say
    until_end: bool = False  # a source that has no end stops at what it holds now
    stop: threading.Event = field(default_factory=threading.Event)
    answered: Positions = field(default_factory=dict)  # what a sink has from earlier runs
    model_id: str | None = None  # of the model that learns; None if the run keeps no model


@dataclass
class Origin:
    """One file, pipe or topic."""

    name: str
    is_new: bool = True  # no earlier run has read from it
    rewindable: bool = True  # after a crash it can be read again from a position
    skipped: int = 0  # messages that hold no record
    answered: int = 0  # its first records, whose predictions a sink has from an earlier run
    interactive: bool = False  # a sender waits for each batch, and has been told of any mistake

    @property
    def must_finish(self) -> bool:
        """Whether a run that is told to stop still works through what it has read."""
        return self.interactive or not self.rewindable


class SourceBatch(NamedTuple):
    """Records that are decoded but not yet typed. With none, it only moves the positions."""

    origin: Origin
    table: Table
    ids: Sequence[Any]  # each record's position in its source, as output shows it
    positions: Callable[[int], Positions]  # those that change once so many rows are done with
    progress: float | None = None  # the share of the source that is read, if that is known
    timestamps: Callable[[], Array] | None = None  # seconds, if the source stamps its records
    payloads: Callable[[int], bytes] | None = None  # each record, if the table has it converted
    typed: Sequence[TypedRows] = ()  # if the source had to type the records to accept them
    unfinished: bool = False  # the end of a file cut these records off, so they may yet grow

    def original(self, row: int) -> bytes:
        """A record as it came, to be kept if it is refused."""
        return self.payloads(row) if self.payloads else self.table.original(row)

    def place(self, row: int) -> str:
        """Where a record is, for a message."""
        line = self.table.line(row)
        return f"{self.origin.name}, " + (f"line {line}" if line else f"record {self.ids[row]}")


class SourceEvent(enum.Enum):
    """What a source yields between its batches."""

    IDLE = enum.auto()  # all that has arrived is delivered; a source repeats this while it waits
    END = enum.auto()  # an origin has been read to its end; a source may leave this out


SourceStream = Iterator[SourceBatch | SourceEvent]


class StoppedError(Exception):
    """The run was asked to stop while a source waited for more."""


class Source(Protocol):
    """Where records come from. A subclass needs only `read`."""

    def read(self, config: SourceConfig) -> SourceStream:
        """Deliver what has arrived, without waiting for a batch to fill.

        It runs in the reading thread, yields `SourceEvent.IDLE` every `TICK` while it is caught up,
        and returns soon after `config.stop` is set. In a source of labels, all that had arrived at
        one `IDLE` must be delivered before the next.
        """

    def close(self) -> None:
        """Called after the last commit of the run, however that ended."""
        return

    @property
    def lag(self) -> int | None:
        """How many records wait to be read, if that is known."""
        return None

    @property
    def start_moves(self) -> bool:
        """Whether a second run without positions would start at another record."""
        return False


def until_stopped(items: Iterable[Item], stop: threading.Event) -> Iterator[Item]:
    """Raises StoppedError in place of the next item once `stop` is set."""
    for item in items:
        if stop.is_set():
            raise StoppedError
        yield item


def numbering(before: int, size: int) -> range:
    return range(before + 1, before + size + 1)
