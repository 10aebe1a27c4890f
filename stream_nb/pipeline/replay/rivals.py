"""Feeds each batch of a job to further models, in threads: their loops release the GIL."""

import contextlib
import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from stream_nb.evaluation.model_selection import Candidate
from stream_nb.labels.event_store import EventStore
from stream_nb.labels.joiner import Plan
from stream_nb.pipeline.job import Job
from stream_nb.records.batch import TypedRows

_THREAD = "rival"


@contextlib.contextmanager
def beside(job: Job, rivals: Sequence[Candidate]) -> Iterator[None]:
    joiner = job.joiner
    seats = [(rival, joiner.add_shelf() if joiner else None) for rival in rivals]

    def feed(
        rival: Candidate, shelf: EventStore | None, batch: TypedRows, plan: Plan | None
    ) -> None:
        for outcome in rival.take(batch):
            if joiner and plan:
                joiner.judge(plan, outcome, rival.metrics, shelf)
            else:
                rival.metrics.update(outcome)

    @contextlib.contextmanager
    def feeding(batch: TypedRows, plan: Plan | None) -> Iterator[None]:
        running = [pool.submit(feed, *seat, batch, plan) for seat in seats]
        yield
        for future in running:
            future.result()

    with contextlib.ExitStack() as stack:
        for handler in logging.getLogger("stream_nb").handlers:
            handler.addFilter(_is_no_echo)
            stack.callback(handler.removeFilter, _is_no_echo)
        pool = stack.enter_context(ThreadPoolExecutor(os.cpu_count(), _THREAD))
        job.meanwhile = feeding
        yield


def _is_no_echo(record: logging.LogRecord) -> bool:
    """The job's own model says what there is to say about the records."""
    return not (record.threadName or "").startswith(_THREAD)
