"""From the options of a command to the configuration of its pipeline."""

from dataclasses import replace
from pathlib import Path

from stream_nb.cli.options import InputOptions, OutputOptions, names_in
from stream_nb.connectors.endpoints import Endpoints, expand, is_file
from stream_nb.connectors.endpoints import check_targets as check_targets
from stream_nb.connectors.kafka.address import is_kafka
from stream_nb.connectors.sink import Targets
from stream_nb.errors import SettingsError
from stream_nb.formats.format import ReadOptions
from stream_nb.pipeline.build import RunConfig
from stream_nb.pipeline.predictions import PredictionLayout


def run_config(
    sources: list[str] | None,
    input_options: InputOptions,
    output_options: OutputOptions,
    *,
    learning: bool = True,
    bounded: bool = False,
    learner_name: str | None = None,
    trace: bool | None = None,
) -> RunConfig:
    """A `bounded` run stops at a topic's end. One that keeps its model has a `learner_name`."""
    names, labels = (
        expand(sources or []),
        expand([input_options.labels]) if input_options.labels and learning else [],
    )
    targets = Targets(output_options.output, input_options.rejected)
    kafka = input_options.for_run([*names, *labels], targets, learning, learner_name)
    named = {
        name: getattr(input_options, name)
        for name in ReadOptions._fields
        if hasattr(input_options, name)
    }
    layout = _layout(output_options, several_sources=len(names) > 1, learning=learning)
    if layout and trace is None and not bounded:
        # A file that a learner continues, and a table, keep the form that their readers know.
        ends = [output_options.output] if learning else [*names, *targets]
        follows = input_options.follow and not learning and layout.format == "jsonl"
        trace = follows or any(map(is_kafka, filter(None, ends)))
    return RunConfig(
        Endpoints(names, labels, targets, input_options.follow, input_options.overwrite, kafka),
        ReadOptions(**named, header=not input_options.no_header),
        layout and replace(layout, trace=bool(trace)),
        input_options.strict,
        until_end=bounded or input_options.until_end or input_options.end is not None,
    )


def _layout(
    output_options: OutputOptions, several_sources: bool, learning: bool
) -> PredictionLayout | None:
    if not output_options.output:
        if output_options != OutputOptions():
            raise SettingsError("No predictions are written. Say where they go, with --output.")
        return None
    if is_kafka(output_options.output) and output_options.output_format not in (None, "jsonl"):
        raise SettingsError("A topic gets its predictions as JSON. Leave out --output-format.")
    suffix = (
        Path(output_options.output).suffix.lower()[1:] if is_file(output_options.output) else ""
    )
    return PredictionLayout(
        output_options.output_format or (suffix if suffix in ("csv", "tsv") else "jsonl"),
        names_in(output_options.keep),
        output_options.top,
        output_options.explain,
        source=several_sources,
        class_columns=not learning,
    )
