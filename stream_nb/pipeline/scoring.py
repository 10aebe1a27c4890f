"""The model's stage: scores each record, then learns it, and keeps the metrics."""

import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from stream_nb.batches import ScoredBatch, TypedBatch
from stream_nb.evaluation.metrics import Metrics
from stream_nb.evaluation.model_selection import Candidate
from stream_nb.evaluation.monitor import Monitor
from stream_nb.labels.plan import Plan
from stream_nb.learner.explanation import explain
from stream_nb.learner.learner import Predictions
from stream_nb.model.rows import SETTLES, without_taking_back

if TYPE_CHECKING:
    from stream_nb.evaluation.crosscheck.comparison import Comparison

_CANDIDATE_THREAD = "candidate"


class Scorer(Protocol):
    """The stage that runs the model over a batch."""

    metrics: Metrics | None = None

    def run(self, batch: TypedBatch, plan: Plan | None) -> Iterator[ScoredBatch]:
        """With late labels, the batch holds the rows of the joiner's `plan`."""


class ModelLock:
    """Held while the model or the metrics change. A server overrides it, to share the model."""

    max_rows: int | None = None  # that are worked on before the lock is released

    def __enter__(self) -> None:
        return

    def __exit__(self, *exception: object) -> None:
        return


class LearnOnly(Scorer):
    """For a run in which nobody looks at the predictions."""

    def run(self, batch: TypedBatch, plan: Plan | None) -> Iterator[ScoredBatch]:
        batch.learner.learn(batch.typed)
        return iter(())


@dataclass
class TestThenTrain(Scorer):
    """Each record is scored before it is learned. One without a label is only scored."""

    metrics: Metrics | None = None
    explains: bool = False
    lock: ModelLock = field(default_factory=ModelLock)
    comparison: "Comparison | None" = None  # with river, after every record
    monitor: Monitor | None = None

    def run(self, batch: TypedBatch, plan: Plan | None) -> Iterator[ScoredBatch]:
        learner, typed = batch.learner, batch.typed
        explanations: list[Any] = []
        if self.comparison:
            without_taking_back(typed.rows.steps)

        def before_next(start: int, stop: int) -> None:
            if self.monitor:
                rows = typed.rows.part(start, stop)
                asked = rows.take(np.flatnonzero(plan.fresh[start:stop])) if plan else rows
                self.monitor.add_records(learner, asked, batch.source.table.size)
            if self.explains:
                fresh = [row for row in range(start, stop) if not plan or plan.fresh[row]]
                names = learner.classes.names
                explanations[:] = [explain(learner, typed.typed(row), names) for row in fresh]

        # An explanation and a comparison both need the model as it is at that very record.
        one_by_one = self.comparison or (self.explains and typed.labels)
        results = learner.score_and_learn(
            typed,
            with_evidence=bool(self.comparison),
            at_most=1 if one_by_one else self.lock.max_rows,
            before=before_next,
            only=plan.fresh if plan and not self.comparison else None,
        )
        while True:
            with self.lock:
                before = learner.records
                if (predictions := next(results, None)) is None:
                    return
                scored = self._evaluate(batch, plan, predictions, explanations, before)
            if len(scored.rows):
                yield scored

    def _evaluate(
        self,
        batch: TypedBatch,
        plan: Plan | None,
        predictions: Predictions,
        explanations: list[Any],
        learned_before: int,
    ) -> ScoredBatch:
        typed, size = batch.typed, len(predictions.choices)
        here = slice(predictions.start, predictions.start + size)
        rows, learned = typed.accepted[here], np.full(size, learned_before)
        if plan or batch.learner.records > learned_before:
            steps = typed.rows.steps[here]
            learns = np.sign(steps["weight"]) * (
                predictions.labelled & (steps["outcome"] != SETTLES)
            )
            learned[1:] += learns[:-1].cumsum().astype(np.int64)
        if self.comparison:
            self.comparison.check(typed, predictions, batch.source.place)
        if plan:
            if self.metrics:
                plan.evaluate(predictions, self.metrics, batch.learner, model=0)
            fresh = np.flatnonzero(plan.fresh[here])
            rows, learned, predictions = rows[fresh], learned[fresh], predictions.take(fresh)
        elif self.metrics:
            self.metrics.update(predictions)
        if self.monitor:
            self.monitor.add_predictions(predictions.probabilities, predictions.choices)
        return ScoredBatch(batch, rows, predictions, explanations, learned)


class WithCandidates(Scorer):
    """Also feeds each batch to further models, in threads, since their loops release the GIL."""

    def __init__(self, scorer: Scorer, candidates: Sequence[Candidate]) -> None:
        self._scorer, self._candidates, self.metrics = scorer, candidates, scorer.metrics
        for handler in logging.getLogger("stream_nb").handlers:
            handler.addFilter(_is_not_from_a_candidate)

    def run(self, batch: TypedBatch, plan: Plan | None) -> Iterator[ScoredBatch]:
        with ThreadPoolExecutor(os.cpu_count(), _CANDIDATE_THREAD) as pool:
            running = [
                pool.submit(self._feed, number, candidate, batch, plan)
                for number, candidate in enumerate(self._candidates, 1)
            ]
            yield from self._scorer.run(batch, plan)
            for future in running:
                future.result()

    @staticmethod
    def _feed(number: int, candidate: Candidate, batch: TypedBatch, plan: Plan | None) -> None:
        typed = plan.typed_for(candidate.learner) if plan else batch.typed
        for predictions in candidate.score_and_learn(typed, plan.fresh if plan else None):
            if plan:
                plan.evaluate(predictions, candidate.metrics, candidate.learner, number)
            else:
                candidate.metrics.update(predictions)


def _is_not_from_a_candidate(record: logging.LogRecord) -> bool:
    """The first model says what there is to say about the records."""
    return not (record.threadName or "").startswith(_CANDIDATE_THREAD)
