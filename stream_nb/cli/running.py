"""Runs a job at a terminal: signals, the progress line and the summary."""

import contextlib
import ctypes
import gc
import logging
import signal
import sys
import threading
import time
from collections.abc import Iterator

from stream_nb.cli import terminal
from stream_nb.cli.jobs import outputs_of
from stream_nb.cli.options import Input
from stream_nb.evaluation.metrics import Metrics
from stream_nb.learner.learner import Learner
from stream_nb.native.arrays import NONE
from stream_nb.pipeline.job import Job
from stream_nb.records.values import shown

log = logging.getLogger(__name__)


def run_afresh(job: Job, given: Input, metrics: Metrics | None = None) -> None:
    """Run a job that continues no earlier one."""
    for output in outputs_of(job):
        output.claim(given.overwrite)
    run(job, metrics)


def run(job: Job, metrics: Metrics | None = None) -> None:
    job.metrics = metrics or job.metrics
    to_screen = any(output.path is None for output in outputs_of(job)) and sys.stdout.isatty()
    from_keyboard = job.from_stdin and sys.stdin.isatty()
    if not job.learning:
        _point_out_idle_costs(job.model())
    _keep_freed_memory()
    gc.freeze()  # else each collection walks all that numba has loaded
    with (
        stopping_on_signals(job.reading.stop),
        terminal.progress(not (to_screen or from_keyboard)) as show,
    ):
        job.each_tick.append(lambda: show(job.tally.progress, lambda: _status(job, job.metrics)))
        job.run()
    if job.learning:  # its classes were not known at the start
        _point_out_idle_costs(job.model())


def _point_out_idle_costs(learner: Learner) -> None:
    costs, classes = learner.settings.costs, learner.classes
    named = dict.fromkeys(name for actual, row in costs.items() for name in (actual, *row))
    if unknown := [name for name in named if classes.find(name) == NONE]:
        log.warning(
            "The costs name %s, but the classes are %s. Those costs have no effect.",
            *(shown(unknown), shown(classes.names)),
        )


def _keep_freed_memory() -> None:
    """glibc hands each large array back to the kernel, and the next batch's is paged in anew."""
    with contextlib.suppress(AttributeError):  # another C library
        libc, trim_threshold, mmap_threshold, arena_max = ctypes.CDLL(None), -1, -3, -8
        libc.mallopt(mmap_threshold, 16 << 20)
        libc.mallopt(trim_threshold, 128 << 20)
        libc.mallopt(arena_max, 1)  # a thread's own arena is unmapped regardless


def summary(job: Job) -> str:
    tally, late = job.tally, _late_labels(job)
    counts = {
        "unlabelled": tally.unlabelled if job.learning and not late else 0,
        "rejected": tally.rejected,
        "tombstones skipped": tally.skipped,
    }
    others = "".join(f", {n:,} {name}" for name, n in counts.items() if n or name == "rejected")
    read = f"Read {tally.read:,} record{'s' * (tally.read != 1)} in {tally.seconds:.1f} s{others}."
    return f"{read} Late labels so far: {late}." if late else read


def _late_labels(job: Job) -> str:
    counts = job.joiner.counts if job.joiner and not job.joiner.delay else {}
    return ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items() if n)


def _status(job: Job, metrics: Metrics | None) -> str:
    tally = job.tally
    parts = [f"{tally.read:,} records", f"{tally.read / tally.seconds:,.0f}/s"]
    if metrics and (accuracy := metrics.accuracy) is not None:
        parts.append(f"accuracy {accuracy:.1%}")
    if tally.rejected:
        parts.append(f"{tally.rejected:,} rejected")
    if job.checkpoints and job.checkpoints.latest:
        parts.append(f"snapshot {job.checkpoints.latest.number}")
    return "  ".join(parts)


@contextlib.contextmanager
def stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """The first signal lets the run finish what it has read. A later one ends it at once."""
    times: list[float] = []

    def on_signal(number: int, _frame: object) -> None:
        times.append(time.monotonic())
        if times[-1] - times[0] > 1:  # `timeout` and other wrappers deliver one signal twice
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        stop.set()

    before = {
        number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            if not times:
                signal.signal(number, handler)
