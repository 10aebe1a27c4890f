"""The metadata that is committed beside each offset of a group, and whose group that makes it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Literal, Self

import msgspec

from stream_nb.connectors.kafka.bookmark import offsets_in
from stream_nb.connectors.kafka.client import Client, Committed
from stream_nb.connectors.kafka.messages import TopicPartition
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.source import Positions, SourceConfig
from stream_nb.errors import SettingsError

Command = Literal["learn", "predict"]


class CommitMetadata(msgspec.Struct, omit_defaults=True):
    """Who committed an offset, and how far each output topic has its messages.

    Outputs are named by their topic ids, because a topic that was created again holds nothing.
    """

    command: Command | None = msgspec.field(default=None, name="by")  # None after a reset
    run: str = ""  # empty for offsets that only serve lag monitors
    serial: int = 0  # of the transaction within its run
    time: float = 0.0
    sent: dict[str, int] = {}  # for each output, the offset that it has reached in this partition
    model: str = ""  # the id of a learner's model; release 0.1 gave none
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


def related_groups(
    client: Client,
    options: KafkaOptions,
    partitions: Collection[TopicPartition],
    model: str | None = None,
) -> dict[str, dict[TopicPartition, Committed]]:
    """The offsets under the default names that the group had with other topics.

    Those groups share a source with this one, and either an output or the model.
    """
    if options.related_groups is None:
        return {}
    related = {}
    for name in set(filter(options.related_groups.fullmatch, client.groups())):
        shares_output = name.endswith(tuple(f".{topic}" for topic in options.outputs))
        if name != options.group and (shares_output or model):
            offsets = client.committed_now(name, partitions)
            if shares_output or any(CommitMetadata.of(c).model == model for c in offsets.values()):
                related[name] = offsets
    return related


def check_command(group: str, commits: Iterable[Committed], command: Command) -> None:
    """Refuse the other command's group: a predictor would skip whatever a learner had read."""
    for other in {CommitMetadata.of(each).command for each in commits} - {None, command}:
        raise SettingsError(
            f"The group {group} holds the offsets of `{other}`, and sharing them would leave "
            f"messages unanswered. Give `{command}` another --group."
        )


def check_no_consumers(client: Client, group: str, commits: Collection[Committed]) -> None:
    """Refuse a learner the group of predictors, even before their first commit or after a reset."""
    check_command(group, commits, "learn")
    if not any(CommitMetadata.of(each).command for each in commits) and client.groups().get(group):
        raise SettingsError(
            f"The group {group} belongs to predictors or to other consumers. Give `learn` another "
            "--group."
        )


def check_model(
    groups: Mapping[str, Mapping[TopicPartition, Committed]],
    inputs: Collection[str],
    config: SourceConfig,
) -> None:
    """Refuse a learner if the latest transaction in these groups was another model's.

    Where that names no model, it is taken for ours unless this model has never read the `inputs`.
    """
    commits = [
        (CommitMetadata.of(committed), group, topic)
        for group, offsets in groups.items()
        for (topic, _), committed in offsets.items()
        if CommitMetadata.of(committed).run
    ]
    if not commits:
        return
    latest, group, _ = max(commits, key=lambda each: each[0].time)
    if latest.model:
        ours = latest.model == config.model_id
    else:
        answered = {topic for _, _, topic in commits if topic in inputs}
        read = {topic for topic, _ in offsets_in(config.positions or {})}
        ours = not answered or bool(answered & read)
    if not ours:
        raise SettingsError(
            f"Another model{f' ({latest.model})' * bool(latest.model)} answers these topics, in "
            f"the group {group}. Check --model. To run both, give this one an --output and a "
            "--group of its own. To replace the other, stop it and pass --take-over once."
        )
