"""What every source hands to the pipeline."""

import enum
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.formats.format import Options
from stream_nb.records.table import Table

if TYPE_CHECKING:
    from stream_nb.connectors.kafka.client import Assignment, Message

# How far each source has been read, by a key of the source's choosing. It is plain data.
Positions = dict[str, Any]

FIRST_ROWS = 1000  # a source begins with a small table, and goes on with large ones
MAX_ROWS = 1 << 16


@dataclass
class SourceConfig:
    """How a run reads its sources."""

    options: Options = field(default_factory=Options)
    positions: Positions | None = None  # None if the run neither resumes nor can be resumed
    again: bool = False
    follow: bool = False
    until_end: bool = False
    accept_gap: bool = False
    stop: threading.Event = field(default_factory=threading.Event)
    answered: Positions = field(default_factory=dict)  # in files, for a topic, by earlier runs
    lags: dict[str, int] = field(default_factory=dict)  # messages that wait, as topics report them
    kafka: KafkaOptions = field(default_factory=KafkaOptions)


@dataclass
class Origin:
    """One file, pipe or topic."""

    name: str
    is_new: bool = True  # no earlier run has read from it
    rewindable: bool = True  # after a crash it can be read again from a position
    skipped: int = 0  # messages that hold no record
    answered: int = 0  # its first records, whose answers an earlier run has sent to a topic


class SourceBatch(NamedTuple):
    origin: Origin
    table: Table
    ids: Sequence[Any]  # each record's position in its source, as output shows it
    positions: Callable[[int], Positions]  # those that change once so many rows are done with
    progress: float | None = None  # the share of the source that is read, if that is known
    messages: "Sequence[Message] | None" = None  # those of a topic, one for each row
    share: "Assignment | None" = None  # of a consumer group, under which they were read


class Pause(enum.Enum):
    IDLE = enum.auto()  # all that has arrived is delivered; a source repeats this while it waits
    END = enum.auto()  # an origin has been read to its end


SourceStream = Iterator[SourceBatch | Pause]


class StoppedError(Exception):
    """The run was asked to stop while a source waited for more."""


class Source(Protocol):
    """Where records come from."""

    def read(self, config: SourceConfig) -> SourceStream:
        """Runs in the pipeline's reading thread, and returns soon after `config.stop` is set."""


def numbering(before: int, size: int) -> range:
    return range(before + 1, before + size + 1)
