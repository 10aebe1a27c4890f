"""`stream_nb.replay`: the `replay` command for a table in memory."""

import dataclasses
import logging
import os
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from typing import Any

from stream_nb.classifier.python_messages import for_python, python_cures, reword_logs
from stream_nb.classifier.tables import describe_set_aside, set_aside
from stream_nb.connectors.source import MAX_ROWS
from stream_nb.errors import SettingsError
from stream_nb.evaluation.mutual_information import informative_fields
from stream_nb.evaluation.report import Table, remarks, report_page, tables
from stream_nb.pipeline.build import RunConfig
from stream_nb.pipeline.replay import (
    Replayed,
    ReplayOptions,
    TableSource,
    check_positive,
    run_replay,
)
from stream_nb.records import frames
from stream_nb.records.values import spelling

log = logging.getLogger(__name__)
reword_logs()

_CLASSES = 12  # that are shown


class ReplayResult(dict[str, Any]):
    """What `stream-nb replay --json` prints. Printed, or in a notebook, it shows as tables."""

    def __init__(self, replayed: Replayed, call: str) -> None:
        super().__init__(replayed.result)
        self._call, self._informative = call, informative_fields(replayed.learner)
        self._set_aside = set_aside(replayed.learner.schema)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the report with charts, as one HTML file."""
        said = list(map(for_python, remarks(self)))
        Path(path).write_bytes(report_page(self, self._informative, self._call, said))

    def __repr__(self) -> str:
        return "\n\n".join([*map(_as_text, self._tables()), *self._remarks()])

    def _repr_html_(self) -> str:
        """Plain tables, which take the notebook's theme and need no script."""
        said = "".join(f"<p>{escape(remark)}</p>" for remark in self._remarks())
        shown = "".join(map(_as_html, self._tables()))
        # MathJax would else take a user's text between two $ for a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{said}{shown}</div>'

    def _tables(self) -> list[Table]:
        return tables(self, _CLASSES) if self["records"] else []

    def _remarks(self) -> list[str]:
        counts = f"{self['unlabelled']:,} unlabelled, {self['rejected']:,} rejected"
        return [
            f"Predicting {self['label']!r}: {self['records']:,} records scored, {counts}.",
            *([describe_set_aside(self._set_aside)] if self._set_aside else []),
            *map(for_python, remarks(self)),
        ]


@python_cures
def replay(
    data: Any,
    label: str | None = None,
    *,
    report: str | os.PathLike[str] | None = None,
    strict: bool = False,
    **arguments: Any,
) -> ReplayResult:
    """Predict each row of a table, then learn it, and give the score. No model is saved.

    `data` is what `NaiveBayes.learn_many` takes, with the class in the column `label`. The other
    arguments are the settings of `NaiveBayes`, and the command's `model`, `frozen`, `delay`,
    `shuffle`, `compare`, `against`, `positive`, `window`, `rank_by`, `report` and `strict`.

    >>> rows = [{"country": "DE", "outcome": "ok"}, {"country": "XX", "outcome": "fraud"}] * 50
    >>> result = replay(rows, label="outcome", compare={"alpha": [0.1, 1]})
    >>> result["accuracy"], result["winner"]
    (0.98, 'alpha=0.1')
    """
    data = frames.checked(data)
    arguments = ({} if label is None else {"label": str(label)}) | arguments
    call = ", ".join(["data", *(f"{name}={value!r}" for name, value in arguments.items())])
    names = [field.name for field in dataclasses.fields(ReplayOptions)]
    options = _options({name: arguments.pop(name) for name in names if name in arguments})
    arguments["fields"] = arguments.get("fields") or {}
    parts = (frames.to_table(data[i : i + MAX_ROWS]) for i in range(0, len(data), MAX_ROWS))
    source = TableSource("the table", parts)
    replayed = run_replay(RunConfig(strict=strict), arguments, options, source=source)
    check_positive(replayed, options.positive)
    if reasons := set_aside(replayed.learner.schema):
        log.warning("%s", describe_set_aside(reasons))
    result = ReplayResult(replayed, f"stream_nb.replay({call})")
    if report is not None:
        result.report(report)
    return result


def _options(given: dict[str, Any]) -> ReplayOptions:
    """Python's values, as the command has them."""
    if given.get("shuffle") is False:  # which would be the seed 0
        del given["shuffle"]
    as_text = {"model": os.fspath, "positive": spelling, "delay": _span, "compare": _specs}
    return ReplayOptions(
        **{
            name: as_text[name](value) if name in as_text else value  # type: ignore[operator]
            for name, value in given.items()
            if value is not None
        }
    )


def _span(value: Any) -> str:
    return f"{value.total_seconds()}s" if hasattr(value, "total_seconds") else str(value)


def _specs(compare: Any) -> list[str]:
    if not isinstance(compare, Mapping) or not all(
        isinstance(values, Iterable) and not isinstance(values, str) for values in compare.values()
    ):
        raise SettingsError("Give `compare=` a list for each setting, as in {'alpha': [0.1, 1]}.")
    return [f"{name}={','.join(map(str, values))}" for name, values in compare.items()]


def _as_text(table: Table) -> str:
    lines = [[repr(cell)[1:-1] for cell in line] for line in (table.header, *table.rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    rows = ("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in lines)
    return "\n".join([repr(table.title)[1:-1], *rows])


def _as_html(table: Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        sides = ["left", *["right"] * (len(cells) - 1)]
        return "".join(
            f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )

    rows = "".join(f"<tr>{row('td', cells)}</tr>" for cells in table.rows)
    head = f"<thead><tr>{row('th', table.header)}</tr></thead>"
    return f"<h4>{escape(table.title)}</h4><table>{head}<tbody>{rows}</tbody></table>"
