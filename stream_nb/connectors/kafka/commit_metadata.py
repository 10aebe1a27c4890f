"""The metadata that is committed beside each offset of a consumer group."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Literal, Self

import msgspec

from stream_nb.connectors.kafka.client import Client, Committed, TopicPartition
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.source import Positions
from stream_nb.errors import SettingsError

Command = Literal["learn", "predict"]


class CommitMetadata(msgspec.Struct, omit_defaults=True):
    """Who committed an offset, and how far each output topic has its messages.

    Outputs are named by their topic ids, because a topic that was created again holds nothing.
    """

    command: Command | None = msgspec.field(default=None, name="by")  # None after a reset
    run: str = ""
    serial: int = 0  # of the transaction within its run
    time: float = 0.0
    sent: dict[str, int] = {}  # for each output, the offset that it has reached in this partition
    files: Positions = {}  # the bookmarks of the latest files, which have no offsets
    files_sent_to: list[str] = []  # the outputs that have reached those bookmarks
    first_output: str = msgspec.field(default="", name="to")  # only in release 0.1's metadata

    @classmethod
    def of(cls, committed: Committed, outputs: Sequence[str] = ()) -> Self:
        """Empty for another program's. Older metadata speaks for all `outputs` by the first."""
        metadata = cls()
        with suppress(msgspec.DecodeError):
            metadata = msgspec.json.decode(committed.metadata, type=cls)
        if first := metadata.first_output:
            metadata.files_sent_to = list(outputs) if first in outputs[:1] else [first]
            metadata.sent = dict.fromkeys(metadata.files_sent_to, committed.offset)
        return metadata

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def recency(committed: Committed) -> tuple[float, int]:
    """A key that sorts the commits of one partition, oldest first."""
    return CommitMetadata.of(committed).time, committed.offset


def related_commits(
    client: Client, options: KafkaOptions, partitions: Collection[TopicPartition]
) -> list[tuple[TopicPartition, Committed]]:
    """What was committed under the default names that the group had with other topics."""
    if options.related_groups is None:
        return []
    groups = set(filter(options.related_groups.fullmatch, client.group_names())) - {options.group}
    return [each for group in groups for each in client.committed(group, partitions).items()]


def check_owner(group: str, commits: Iterable[Committed], command: Command) -> None:
    """Refuse the other command's group: a predictor would skip whatever a learner had read."""
    for other in {CommitMetadata.of(each).command for each in commits} - {None, command}:
        raise SettingsError(
            f"The group {group} holds the offsets of `{other}`, and sharing them would leave "
            f"messages unanswered. Give `{command}` another --group."
        )
