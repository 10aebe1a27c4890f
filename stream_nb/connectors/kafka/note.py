"""What goes beside a group's offsets: who committed them, and how far files were answered."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

import msgspec

from stream_nb.connectors.kafka.client import Committed
from stream_nb.connectors.source import Positions
from stream_nb.errors import SettingsError

Command = Literal["learn", "predict"]


class CommitMetadata(msgspec.Struct):
    by: Command | None = None  # None for another program, or a reset of the offsets
    run: str = ""
    serial: int = 0  # of the transaction within its run
    to: str = ""  # the id of the topic that was written, since a new one has had no answers
    files: Positions = {}  # how far the latest files were answered, since those have no offsets

    @classmethod
    def of(cls, committed: Committed) -> "CommitMetadata":
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(committed.note, type=cls)
        return cls()

    @property
    def text(self) -> str:
        return msgspec.json.encode(self).decode()


def check_owner(group: str, found: Iterable[Committed], command: Command) -> None:
    """A predictor would skip whatever a learner of the same group had read."""
    for other in {CommitMetadata.of(each).by for each in found} - {None, command}:
        raise SettingsError(
            f"The group {group} holds the offsets of `{other}`, and sharing them would leave "
            f"messages unanswered. Give `{command}` another --group."
        )
