"""Runs a pipeline at a terminal: signals, the progress line and the summary."""

import contextlib
import gc
import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator

from stream_nb.batches import TypedBatch
from stream_nb.cli import terminal
from stream_nb.connectors.endpoints import STDIN
from stream_nb.connectors.files.output import STDOUT
from stream_nb.labels.notices import in_words
from stream_nb.learner.learner import Learner
from stream_nb.native.arrays import NONE
from stream_nb.pipeline.build import RunConfig
from stream_nb.pipeline.pipeline import Pipeline
from stream_nb.records.values import shown

log = logging.getLogger(__name__)


def run(
    pipeline: Pipeline,
    config: RunConfig,
    on_slice: Callable[[TypedBatch | None], None] | None = None,
) -> None:
    """To its end, or until a signal stops it."""
    endpoints, typing = config.endpoints, pipeline.typing
    to_screen = STDOUT in endpoints.targets and sys.stdout.isatty()
    from_keyboard = STDIN in endpoints.inputs and sys.stdin.isatty()
    if not typing.learning:
        _warn_of_unused_costs(typing.model())
    gc.freeze()  # else each collection walks all that numba has loaded
    with (
        stopping_on_signals(config.stop),
        terminal.progress(not (to_screen or from_keyboard)) as show,
        pipeline.running() as slices,
    ):
        for batch in slices:
            if on_slice:
                on_slice(batch)
            show(pipeline.stats.progress, lambda: _status(pipeline))
    if typing.learning:  # its classes were not known at the start
        _warn_of_unused_costs(typing.model())


def _warn_of_unused_costs(learner: Learner) -> None:
    costs, classes = learner.settings.costs, learner.classes
    named = dict.fromkeys(name for actual, row in costs.items() for name in (actual, *row))
    if unknown := [name for name in named if classes.find(name) == NONE]:
        log.warning(
            "The costs name %s, but the classes are %s. Those costs have no effect.",
            *(shown(unknown), shown(classes.names)),
        )


def summary(pipeline: Pipeline) -> str:
    stats, late = pipeline.stats, _late_labels(pipeline)
    counts = {
        "unlabelled": pipeline.unlabelled if pipeline.typing.learning and not late else 0,
        "rejected": pipeline.rejections.count,
        "left out as misfits": pipeline.rejections.misfits,
        "tombstones skipped": stats.skipped,
    }
    others = "".join(f", {n:,} {name}" for name, n in counts.items() if n or name == "rejected")
    read = f"Read {stats.read:,} record{'s' * (stats.read != 1)} in {stats.seconds:.1f} s{others}."
    return f"{read} Late labels so far: {late}." if late else read


def _late_labels(pipeline: Pipeline) -> str:
    joiner = pipeline.joiner
    return in_words(joiner.counts) if joiner and not joiner.is_delay else ""


def _status(pipeline: Pipeline) -> str:
    stats, metrics = pipeline.stats, pipeline.scorer.metrics
    parts = [f"{stats.read:,} records", f"{stats.read / stats.seconds:,.0f}/s"]
    if metrics and (accuracy := metrics.accuracy) is not None:
        parts.append(f"accuracy {accuracy:.1%}")
    if rejected := pipeline.rejections.count:
        parts.append(f"{rejected:,} rejected")
    if snapshot := pipeline.committer.latest:
        parts.append(f"snapshot {snapshot.number}")
    return "  ".join(parts)


@contextlib.contextmanager
def stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """The first signal asks the run to stop and save. A later one ends it at once."""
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
