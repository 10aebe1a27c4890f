"""What a snapshot holds: the model, and the state of every other stage at the same record."""

import copy
from typing import Any, NamedTuple

import msgspec

from stream_nb.connectors.positions import merge_positions
from stream_nb.connectors.source import Positions
from stream_nb.errors import SettingsError
from stream_nb.evaluation.metrics import Metrics
from stream_nb.learner.evidence import Evidence
from stream_nb.learner.learner import Learner
from stream_nb.learner.merging import merged
from stream_nb.native.arrays import NONE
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
    label_queue: StageState | None = None
    has_label_source: bool | None = None  # formats 1 and 2 do not say
    joiner: StageState | None = msgspec.field(default=None, name="late")
    metrics: StageState | None = None
    spark: StageState | None = None
    stats: StageState | None = None
    forgotten: StageState | None = None
    undo: Undo | None = None
    model_id: str | None = None  # random, and kept for life: through copies and rollbacks too

    @classmethod
    def of(cls, snapshot: dict[str, Any]) -> "PipelineState":
        return msgspec.convert(snapshot["progress"], cls)

    def replace(self, **changes: Any) -> "PipelineState":
        return msgspec.structs.replace(self, **changes)

    @property
    def needs_labels(self) -> bool:
        """Whether its last run had a source of labels."""
        return bool(
            self.label_positions if self.has_label_source is None else self.has_label_source
        )

    def state(self) -> dict[str, Any]:
        parts = zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True)
        state = {key: part for key, part in parts if part is not None}
        if self.joiner and "attachments" in self.joiner:
            state["attachments"] = self.joiner["attachments"]
        return state | ({"undo": msgspec.to_builtins(self.undo)} if self.undo else {})


class Checkpoint(NamedTuple):
    """The model and the other stages, all as of the same record."""

    learner: Learner
    progress: PipelineState = PipelineState()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Checkpoint":
        """Takes over the arrays of `state`."""
        return cls(Learner.from_state(state), PipelineState.of(state))

    def state(self) -> dict[str, Any]:
        """Its arrays are valid until the model next learns."""
        return self.learner.state() | {"progress": self.progress.state()}

    def merged(self, *others: "Checkpoint") -> "Checkpoint":
        """A new one, as if it had seen the records of all. It starts without metrics."""
        learner = merged(self.learner, *(other.without_events().learner for other in others))
        progress = self.progress
        for other in others:
            theirs = other.progress
            _check_nothing_waits(theirs)
            progress = PipelineState(
                merge_positions(progress.positions, theirs.positions),
                merge_positions(progress.label_positions, theirs.label_positions),
                progress.label_queue,
                progress.needs_labels or theirs.needs_labels,
                progress.joiner,
            )
        return Checkpoint(learner, copy.deepcopy(progress))

    def rolled_back_to(self, older: "Checkpoint") -> "Checkpoint":
        """The older model, its events and its metrics, with today's place in the sources."""
        then = older.progress
        progress = self.progress.replace(
            metrics=then.metrics, joiner=then.joiner, forgotten=then.forgotten
        )
        return Checkpoint(older.learner, progress)

    def drop_empty_classes(self) -> "Checkpoint":
        """Remove the classes whose records have all been taken back. This changes the learner."""
        numbers = self.learner.drop_empty_classes()
        if not ((state := self.progress.metrics) and NONE in numbers):
            return self
        metrics = Metrics()
        metrics.restore(state)
        metrics.renumber(numbers)
        return self._replace(progress=self.progress.replace(metrics=state | metrics.state()))

    def without_events(self) -> "Checkpoint":
        """The model keeps the labels that they have now."""
        learner = copy.copy(self.learner)
        learner.model = copy.copy(learner.model)
        learner.model.release_all()
        return Checkpoint(learner, self.progress.replace(joiner=None, label_queue=None))

    def for_predictors(self) -> "Checkpoint":
        """Without the records and the positions that only a learner needs. Its kinds are final."""
        learner = self.without_events().learner
        learner.schema, learner.evidence = learner.schema.with_sample(Sample()), Evidence()
        kept = PipelineState(metrics=self.progress.metrics, model_id=self.progress.model_id)
        return Checkpoint(learner, kept)


def _check_nothing_waits(progress: PipelineState) -> None:
    """Only the first part of a merge keeps its events, since they wait by its clock."""
    from stream_nb.labels.joiner import Joiner

    count = Joiner.waiting_in(progress.joiner) if progress.joiner else 0
    if count := count + len((progress.label_queue or {}).get("key", ())):
        raise SettingsError(
            "The models cannot be merged: only the first keeps its waiting events and early "
            f"labels, and another has {count:,}. Name that one first, let it learn what it "
            "waits for, or give up all that waits with `stream-nb merge --drop-waiting`."
        )
