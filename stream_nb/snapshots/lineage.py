"""Which model a snapshot is of, and which snapshots it was made from.

`promote`, `rollback` and `merge` note their sources in the state that they publish. A learner's
snapshot has no such note: it follows from the one before.
"""

from typing import Any, Literal, NamedTuple

from stream_nb.snapshots.directory import Snapshot

Command = Literal["promote", "rollback", "merge"]


class Trace(NamedTuple):
    """The number of a snapshot, and the id of its model. Predictions show them by these names."""

    model_version: int | None  # None until a new model's first snapshot
    model_id: str | None  # a snapshot of format 1 has none

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Trace":
        """A promoted snapshot goes by the number that it has in its learner's directory."""
        if is_promoted(snapshot):
            return cls(**snapshot.state["made_from"][0])
        return cls(snapshot.version.number, snapshot.state.get("progress", {}).get("model_id"))

    def __str__(self) -> str:
        return f"snapshot {self.model_version}" + f" of model {self.model_id}" * bool(self.model_id)


def made_by(command: Command, *sources: Snapshot) -> dict[str, Any]:
    """The note to add to a state."""
    return {"made_by": command, "made_from": [Trace.of(each)._asdict() for each in sources]}


def is_promoted(snapshot: Snapshot) -> bool:
    return snapshot.state.get("made_by") == "promote"
