"""Predictions as the rows of a table that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from stream_nb.connectors.output import Output
from stream_nb.errors import SettingsError
from stream_nb.learner.learner import Predictions
from stream_nb.native.arrays import NONE, Array
from stream_nb.records.json_text import json_lines

_NUMBER = r"[+-]?[\d.]*(?:[eE][+-]?\d+)?\Z"
_FORMULA = re.compile(rf"(?!{_NUMBER})[\s\0]*[=+\-@＝＋－＠]|[\t\r]").match

Column = tuple[str, pl.Series]


class PredictionTable:
    """Its columns are fixed by the first rows: a probability for each of `classes`, or `top`."""

    def __init__(self, output: Output, separator: str, classes: Iterable[str], top: int) -> None:
        self._output, self._separator, self._top = output, separator, top
        self._classes = [] if top else list(classes)
        self._started = False

    def write(
        self,
        outcome: Predictions,
        names: list[str],
        copied: Mapping[str, Sequence[Any]],
        added: Mapping[str, Sequence[Any]],
    ) -> None:
        """The `copied` columns come before the model's answers, and the `added` ones after."""
        columns = [(name, _cells(values)) for name, values in copied.items()]
        columns += self._answers(outcome, names)
        # The widest comes last.
        columns += [(name, _cells(added[name])) for name in sorted(added, key="explanation".__eq__)]
        header = b"" if self._started else self._header([name for name, _ in columns])
        self._output.write(header + self._text([cells for _, cells in columns]))

    def _answers(self, outcome: Predictions, names: list[str]) -> Iterable[Column]:
        labels, rows = _cells([*names, None]), np.arange(len(outcome.choices))
        padded = np.pad(outcome.probabilities, ((0, 0), (0, 1)), constant_values=np.nan)  # NONE

        def known(classes: Array | int) -> Array:
            """For each row. A class that it does not know yet gives empty cells."""
            return np.where(classes < outcome.known, classes, NONE)

        def shares(classes: Array) -> pl.Series:
            return pl.Series(padded[rows, classes], nan_to_null=True)

        yield "prediction", labels.gather(outcome.choices)
        yield "probability", shares(outcome.choices)
        number = {name: c for c, name in enumerate(names)}
        for name in self._classes:
            yield f"probabilities.{name}", shares(known(number.get(name, NONE)))
        ranked = iter(outcome.likeliest(self._top).T if self._top else ())
        for rank in range(1, self._top + 1):
            classes = known(next(ranked, NONE))
            yield f"top.{rank}", labels.gather(classes)
            yield f"top.{rank}.probability", shares(classes)

    def _header(self, names: list[str]) -> bytes:
        """Nothing, if the file has it from an earlier run."""
        header, self._started = self._text([_cells([name]) for name in names]), True
        if self._output.size and not self._output.begins_with(header):
            raise SettingsError(
                f"{self._output.path} has other columns than this run writes. "
                "Name another file, or give the same --keep, --top and --explain as before."
            )
        return b"" if self._output.size else header

    def _text(self, columns: list[pl.Series]) -> bytes:
        frame = pl.DataFrame({str(i): column for i, column in enumerate(columns)})
        text = frame.write_csv(
            include_header=False, separator=self._separator, line_terminator="\r\n"
        )
        return text.encode()


def _cells(values: Sequence[Any]) -> pl.Series:
    if isinstance(values, range):
        return pl.Series(values)
    return pl.Series(list(map(_cell, values)), dtype=pl.String)


def _cell(value: Any) -> str | None:
    """Text that a spreadsheet would run as a formula gets an apostrophe, and so stays text."""
    if isinstance(value, dict | list | bool):
        return json_lines([value]).decode().rstrip()
    if isinstance(value, str):
        text = value.encode(errors="replace").decode()
        return f"'{text}" if _FORMULA(text) else text or None
    return None if value is None else str(value)
