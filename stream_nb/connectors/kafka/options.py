"""How a run uses Kafka."""

from collections.abc import Mapping
from dataclasses import dataclass, field

# Kafka's own stand-ins for a timestamp.
EARLIEST, LATEST = -2, -1


@dataclass(frozen=True)
class KafkaOptions:
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)  # may hold secrets
    start: int = EARLIEST  # where a topic that has no stored offsets begins, in milliseconds
    end: int = LATEST  # where a bounded read ends
    unwrap: tuple[str, ...] = ()  # the path of the record in an envelope
    label_from: str | None = None  # "key" or "header:NAME"
    accept_gap: bool = False
    group: str | None = None  # the consumer group that is told the offsets
    is_member: bool = False  # whether this process shares the partitions with others of the group

    @property
    def for_labels(self) -> "KafkaOptions":
        """Where a record lies in its message is said of the events alone."""
        return KafkaOptions(self.properties, self.start, self.end, accept_gap=self.accept_gap)
