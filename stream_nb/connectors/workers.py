"""Spreads the work on a stream's tables over the cores, and keeps their order."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# Each worker holds some 30 MB of tables, and so many parse faster than the model's thread learns.
_MAX_WORKERS = 4
WORKERS = min(max(_CORES - 1, 1), _MAX_WORKERS)  # the model's thread is left a core to itself


def started_ahead(
    items: Iterable[Item], job_for: Callable[[Item], Callable[[], Result] | None]
) -> Iterator[tuple[Item, Future[Result] | None]]:
    """The items in order, each with its job, which was started early on one of the cores.

    An item is held back only while its job runs, and until the next has come. So give a job only to
    one whose successor is never long in coming.
    """
    held: deque[tuple[Item, Future[Result] | None]] = deque()
    with ThreadPoolExecutor(WORKERS, "parse") as pool:
        try:
            for item in items:
                job = job_for(item)
                held.append((item, pool.submit(job) if job else None))
                oldest = held[0][1]
                if not oldest or oldest.done() or len(held) > WORKERS:
                    yield held.popleft()
                while held and not job:
                    yield held.popleft()
        except Exception:  # what came before an error still counts
            yield from held
            raise
        yield from held


def with_results(
    items: Iterable[Item], work: Callable[[Item], Result]
) -> Iterator[tuple[Item, Result]]:
    """`started_ahead` for items that are all there already."""
    for item, job in started_ahead(items, lambda item: functools.partial(work, item)):
        assert job
        yield item, job.result()
