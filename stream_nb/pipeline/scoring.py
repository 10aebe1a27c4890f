"""Runs the model over one parcel, and hands its outcomes to the job's outputs and observers."""

from typing import TYPE_CHECKING, Any

from stream_nb.labels.joiner import Plan
from stream_nb.learner.explanation import explain
from stream_nb.pipeline.intake import TypedBatch

if TYPE_CHECKING:
    from stream_nb.pipeline.job import Job


def apply(job: "Job", parcel: TypedBatch, plan: Plan | None) -> None:
    parcel = parcel._replace(batch=plan.batch) if plan else parcel
    if job.predictions or job.observers or job.metrics:
        with job.meanwhile(parcel.batch, plan):
            _score_and_learn(job, parcel, plan)
    else:
        with job.lock:
            parcel.learner.learn(parcel.batch)


def _score_and_learn(job: "Job", parcel: TypedBatch, plan: Plan | None) -> None:
    learner, _, batch, _ = parcel
    explaining = bool(job.predictions and job.predictions.layout.explain)
    explanations: list[Any] = []

    def explain_next(start: int, stop: int) -> None:
        names = learner.classes.names
        rows = [row for row in range(start, stop) if not plan or plan.fresh[row]]
        explanations[:] = [explain(learner, batch.typed(row), names) for row in rows]

    outcomes = learner.score_and_learn(
        batch,
        with_evidence=job.with_evidence,
        at_most=1 if explaining and job.learning else job.at_most,
        before=explain_next if explaining else None,
    )
    while True:
        with job.lock:
            outcome = next(outcomes, None)
            if outcome is None:
                return
            asked, answers = parcel, outcome
            if plan and job.joiner:
                rows, answers = job.joiner.judge(plan, outcome, job.metrics)
                asked = parcel._replace(batch=batch._replace(accepted=rows))
            elif job.metrics:
                job.metrics.update(outcome)
        if job.predictions and len(answers.choices):
            job.predictions.write(asked, answers, explanations)
        for observe in job.observers:
            observe(parcel, outcome)
