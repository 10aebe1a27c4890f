"""What a snapshot holds: the model, and the state of every other stage at the same record."""

import copy
from typing import Any, NamedTuple

import msgspec

from stream_nb.connectors.positions import merge_positions
from stream_nb.connectors.source import Positions
from stream_nb.learner.evidence import Evidence
from stream_nb.learner.learner import Learner
from stream_nb.learner.merging import merged
from stream_nb.records.sample import Sample

StageState = dict[str, Any]  # plain data and arrays, which only the stage that wrote them reads


class Undo(msgspec.Struct, frozen=True):
    """`snapshot` differs from the snapshot `before` by an unfinished record."""

    before: int
    snapshot: int  # a rollback or a save may carry this note into another, where it is void


class PipelineState(msgspec.Struct, frozen=True):
    """The state of the stages around the model. One that has never run has None."""

    positions: Positions = {}
    label_positions: Positions = msgspec.field(default_factory=dict, name="labels")
    joiner: StageState | None = msgspec.field(default=None, name="late")
    metrics: StageState | None = None
    spark: StageState | None = None
    stats: StageState | None = None
    undo: Undo | None = None
    model_id: str | None = None  # random, and kept for life: through copies and rollbacks too

    def replace(self, **changes: Any) -> "PipelineState":
        return msgspec.structs.replace(self, **changes)

    def state(self) -> dict[str, Any]:
        parts = zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True)
        state = {key: part for key, part in parts if part is not None}
        return state | ({"undo": msgspec.to_builtins(self.undo)} if self.undo else {})


class Checkpoint(NamedTuple):
    """The model and the other stages, all as of the same record."""

    learner: Learner
    progress: PipelineState = PipelineState()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Checkpoint":
        """Takes over the arrays of `state`."""
        return cls(Learner.from_state(state), msgspec.convert(state["progress"], PipelineState))

    def state(self) -> dict[str, Any]:
        """Its arrays are valid until the model next learns."""
        return self.learner.state() | {"progress": self.progress.state()}

    def merged(self, *others: "Checkpoint") -> "Checkpoint":
        """A new one, as if it had seen the records of all. It starts without metrics."""
        from stream_nb.labels.joiner import Joiner

        learner, progress = merged(self.learner, *(o.learner for o in others)), self.progress
        for other in others:
            theirs = other.progress
            same_id = _id_field(other.learner) == _id_field(learner)
            progress = PipelineState(
                merge_positions(progress.positions, theirs.positions),
                merge_positions(progress.label_positions, theirs.label_positions),
                Joiner.merge_states(progress.joiner, theirs.joiner, same_id),
            )
        return Checkpoint(learner, copy.deepcopy(progress))

    def rolled_back_to(self, older: "Checkpoint") -> "Checkpoint":
        """The older model and its metrics, with today's progress through the sources."""
        return Checkpoint(older.learner, self.progress.replace(metrics=older.progress.metrics))

    def for_predictors(self) -> "Checkpoint":
        """Without the records and the positions that only a learner needs. Its kinds are final."""
        learner = copy.copy(self.learner)
        learner.schema, learner.evidence = learner.schema.with_sample(Sample()), Evidence()
        kept = PipelineState(metrics=self.progress.metrics, model_id=self.progress.model_id)
        return Checkpoint(learner, kept)


def _id_field(learner: Learner) -> str:
    return learner.settings.roles.get("id", "").casefold()
