"""What it costs to keep events, to join labels to them, and to forget some."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks import data
from benchmarks.case import Row, Sizes
from benchmarks.process import Run, race, stream_nb
from benchmarks.shapes import gaussians

_WAITING = ("--label", data.LABEL, "--id", "id", "--label-wait")


def events_then_labels() -> Iterator[pl.DataFrame]:
    """Each label follows its event by thousands of records."""
    for number, chunk in enumerate(data.numbers()):
        named = chunk.with_row_index("id", number * chunk.height).head(chunk.height // 2)
        yield pl.concat([named.drop(data.LABEL), named.select("id", data.LABEL)], how="diagonal")


def unlabelled() -> Iterator[pl.DataFrame]:
    for number, chunk in enumerate(gaussians(5)()):
        yield chunk.drop(data.LABEL).with_row_index("id", number * chunk.height)


def late_labels(sizes: Sizes) -> Iterator[Row]:
    for events in (sizes.small, sizes.large // 5):
        plain = data.file(data.numbers, events, "csv")
        late = data.file(events_then_labels, 2 * events, "csv")
        base = _replay(events, plain, "--label", data.LABEL)
        for work, *arguments in (
            ("late labels", late, *_WAITING, "100000"),
            ("a default label, mostly moved", late, *_WAITING, "100000", "--default-label", "beta"),
            ("--delay", plain, "--label", data.LABEL, "--delay", "2500"),
        ):
            run = _replay(events, *arguments)
            yield race(f"replay {events:,} events, {work}", events, run, "ours, plain", base, 0.4)


def many_events(sizes: Sizes) -> Iterator[Row]:
    few, many = sizes.large // 25, 4 * sizes.large
    (_, base, _), (filling, restart, forgetting) = map(_keep, (few, many))
    is_small = filling.peak_bytes < 1e9
    yield Row(f"learn and keep {many:,} events", filling.rate(many), target="< 1 GB", met=is_small)
    seconds = f"{restart.seconds:.2f} s", f"with {few:,}", f"{base.seconds:.2f} s"
    yield Row("restart, take a label, snapshot", *seconds, f"{restart.seconds / base.seconds:.2f}x")
    yield Row("forget one of them", f"{forgetting.seconds:.2f} s")


def _replay(events: int, *arguments: str | Path) -> Run:
    run = min(stream_nb("replay", *arguments, "--json") for _ in range(4))
    if json.loads(run.stdout or b"")["records"] != events:
        raise SystemExit("Not every event was scored.")
    return run


def _keep(events: int) -> tuple[Run, Run, Run]:
    """Learn so many events that all wait; go on with one label; forget one event."""
    with tempfile.TemporaryDirectory(dir=data.CACHE) as folder:
        model, restarts = ("--model", Path(folder, "model")), []
        path, flags = data.file(unlabelled, events, "csv"), ("1e9", "--default-label", "ok")
        filling = stream_nb("learn", path, *model, *_WAITING, *flags)
        for number in range(3):
            label = Path(folder, f"{number}.jsonl")
            label.write_text(json.dumps({"id": number * 7, data.LABEL: "fraud"}) + "\n")
            restarts.append(stream_nb("learn", label, *model))
        if f"{events - 3:,} waiting, 3 joined".encode() not in restarts[-1].stderr:
            raise SystemExit("Not every label found its event.")
        return filling, min(restarts), stream_nb("forget", *model, "--ids", "1")


CASES = {"late-labels": late_labels, "many-events": many_events}
