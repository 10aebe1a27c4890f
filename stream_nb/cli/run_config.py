"""From the options of a command to the configuration of its pipeline."""

from dataclasses import replace
from pathlib import Path

from stream_nb.cli.options import Input, Writing, names_in
from stream_nb.connectors.endpoints import Endpoints, expand, is_file
from stream_nb.connectors.endpoints import check_targets as check_targets
from stream_nb.connectors.kafka.address import is_kafka
from stream_nb.connectors.sink import Targets
from stream_nb.errors import SettingsError
from stream_nb.formats.format import Options
from stream_nb.pipeline.build import RunConfig
from stream_nb.pipeline.predictions import Layout


def run_config(
    sources: list[str] | None,
    given: Input,
    writing: Writing,
    *,
    learning: bool = True,
    bounded: bool = False,
    learner_name: str | None = None,
    trace: bool | None = None,
) -> RunConfig:
    """A `bounded` run stops at a topic's end. One that keeps its model has a `learner_name`."""
    names, labels = (
        expand(sources or []),
        expand([given.labels]) if given.labels and learning else [],
    )
    targets = Targets(writing.output, given.rejected)
    kafka = given.for_run([*names, *labels], targets, learning, learner_name)
    named = {name: getattr(given, name) for name in Options._fields if hasattr(given, name)}
    layout = _layout(writing, several_sources=len(names) > 1, learning=learning)
    if layout and trace is None and not bounded:
        # A file that a learner continues, and a table, keep the form that their readers know.
        ends = [writing.output] if learning else [*names, *targets]
        follows = given.follow and not learning and layout.format == "jsonl"
        trace = follows or any(map(is_kafka, filter(None, ends)))
    return RunConfig(
        Endpoints(names, labels, targets, given.follow, given.overwrite, kafka),
        Options(**named, header=not given.no_header),
        layout and replace(layout, trace=bool(trace)),
        given.strict,
        until_end=bounded or given.until_end or given.end is not None,
    )


def _layout(writing: Writing, several_sources: bool, learning: bool) -> Layout | None:
    if not writing.output:
        if writing != Writing():
            raise SettingsError("No predictions are written. Say where they go, with --output.")
        return None
    if is_kafka(writing.output) and writing.output_format not in (None, "jsonl"):
        raise SettingsError("A topic gets its predictions as JSON. Leave out --output-format.")
    suffix = Path(writing.output).suffix.lower()[1:] if is_file(writing.output) else ""
    return Layout(
        writing.output_format or (suffix if suffix in ("csv", "tsv") else "jsonl"),
        names_in(writing.keep),
        writing.top,
        writing.explain,
        source=several_sources,
        class_columns=not learning,
    )
