"""What a replay prints and writes, and its exit status."""

import contextlib
import logging
import sys
from dataclasses import asdict, dataclass
from typing import Any

import click

from stream_nb.cli import terminal
from stream_nb.cli.config_text import config_text
from stream_nb.cli.options import InputOptions
from stream_nb.cli.replay_options import ReportOptions
from stream_nb.cli.score_limits import Limits
from stream_nb.connectors.endpoints import Endpoints, check_targets
from stream_nb.connectors.files.output import STDOUT, Output
from stream_nb.errors import SettingsError
from stream_nb.evaluation.mutual_information import informative_fields
from stream_nb.evaluation.report import Table, remarks, report_page, tables
from stream_nb.pipeline.replay import Replayed, ReplayOptions, check_positive

log = logging.getLogger(__name__)

_CLASSES = 12  # in the terminal
_SCORED_BY = ("shuffle", "delay", "positive", "window")  # options that a written config repeats


@dataclass
class Results:
    """The outputs of a replay: tables or JSON, the report, the config, and the exit status."""

    options: ReplayOptions
    report_options: ReportOptions
    limits: Limits
    input_options: InputOptions
    as_json: bool
    command: str  # for the report
    _stdout_taken: bool = False

    def reserve(self, endpoints: Endpoints) -> None:
        """Check before the replay that each output can be written. No file is changed or left."""
        own = [
            target
            for target in (self.report_options.report, self.report_options.write_config)
            if target
        ]
        targets = [*filter(None, endpoints.targets), *own]
        self._stdout_taken = STDOUT in targets
        if targets.count(STDOUT) + self.as_json > 1:
            raise SettingsError("Two outputs cannot both go to stdout. Name a file for one.")
        check_targets(endpoints.inputs, targets)
        for output in map(Output, own):
            new = output.path if output.path and not output.path.exists() else None
            if not self.input_options.overwrite:
                output.claim(overwrite=False)
            output.write(b"")
            output.close()
            if new:
                new.resolve().unlink()

    def publish(self, replayed: Replayed) -> None:
        """Write every output, then check the limits."""
        report_options, (result, learner, _) = self.report_options, replayed
        try:
            check_positive(replayed, report_options.positive)
        except SettingsError:
            self._print(result)  # the other figures still hold
            raise
        if report_options.report:
            page = report_page(result, informative_fields(learner), self.command, remarks(result))
            _write(report_options.report, page, "the report")
        if report_options.write_config:
            _write(report_options.write_config, self._config(replayed).encode(), "the config")
        self._print(result)  # after the files, which a reader that leaves early must not cost
        self.limits.check(result, report_options.positive)

    def _config(self, replayed: Replayed) -> str:
        """The winner's settings, and the options that it takes to get the same score again."""
        given, default = asdict(self.options), asdict(ReplayOptions())
        options = {name: given[name] for name in _SCORED_BY if given[name] != default[name]}
        start = f"--model{' and --frozen' * self.options.frozen}"
        said = [f"The replay also had {start}, which its score depends on."] * bool(given["model"])
        schema = replayed.learner.schema
        return config_text(schema, self.input_options, replayed.misfits, {}, said, options)

    def _print(self, result: dict[str, Any]) -> None:
        if self.as_json:
            terminal.print_json(result)
        elif result["records"]:
            with contextlib.redirect_stdout(sys.stderr if self._stdout_taken else sys.stdout):
                for table in tables(result, _CLASSES):
                    _print_table(table)
        for remark in remarks(result):
            click.echo(remark, err=True)


def _print_table(table: Table) -> None:
    """Print a table with its figures, which are text already, aligned to the right."""
    lines = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    header, *rows = ([name, *map(str.rjust, figures, widths[1:])] for name, *figures in lines)
    terminal.print_table(table.title, header, rows)


def _write(target: str, content: bytes, what: str) -> None:
    with contextlib.closing(Output(target)) as output:
        output.cut(0)
        output.write(content)
    log.info("Wrote %s to %s.", what, output.path or "stdout")
