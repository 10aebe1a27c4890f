"""Predictions as the rows of a table that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from stream_nb.learner.learner import Predictions
from stream_nb.native.arrays import NONE, Array
from stream_nb.records.json_text import json_lines

_NUMBER = r"[+-]?[\d.]*(?:[eE][+-]?\d+)?\Z"
_FORMULA = re.compile(rf"(?!{_NUMBER})[\s\0]*[=+\-@＝＋－＠]|[\t\r]").match

Column = tuple[str, pl.Series]


class PredictionTable:
    """Its columns are fixed by the first rows: a probability for each of `classes`, or `top`."""

    def __init__(self, separator: str, classes: Iterable[str], top: int) -> None:
        self._separator, self._top = separator, top
        self._classes = [] if top else list(classes)
        self._header = b""

    def text(
        self,
        predictions: Predictions,
        names: list[str],
        copied: Mapping[str, Sequence[Any]],
        added: Mapping[str, Sequence[Any]],
    ) -> tuple[bytes, bytes]:
        """The header and the rows. `copied` comes before the predictions, and `added` after."""
        columns = [(name, _cells(values)) for name, values in copied.items()]
        columns += self._predicted(predictions, names)
        # The widest comes last.
        columns += [(name, _cells(added[name])) for name in sorted(added, key="explanation".__eq__)]
        self._header = self._header or self._text([_cells([name]) for name, _ in columns])
        return self._header, self._text([cells for _, cells in columns])

    def _predicted(self, predictions: Predictions, names: list[str]) -> Iterable[Column]:
        labels, rows = _cells([*names, None]), np.arange(len(predictions.choices))
        padded = np.pad(predictions.probabilities, ((0, 0), (0, 1)), constant_values=np.nan)  # NONE

        def known(classes: Array | int) -> Array:
            """For each row. A class that it does not know yet gives empty cells."""
            return np.where(classes < predictions.known, classes, NONE)

        def probabilities(classes: Array) -> pl.Series:
            return pl.Series(padded[rows, classes], nan_to_null=True)

        yield "prediction", labels.gather(predictions.choices)
        yield "probability", probabilities(predictions.choices)
        number = {name: c for c, name in enumerate(names)}
        for name in self._classes:
            yield f"probabilities.{name}", probabilities(known(number.get(name, NONE)))
        ranked = iter(predictions.likeliest(self._top).T if self._top else ())
        for rank in range(1, self._top + 1):
            classes = known(next(ranked, NONE))
            yield f"top.{rank}", labels.gather(classes)
            yield f"top.{rank}.probability", probabilities(classes)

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
