"""Predictions as lines of JSON or CSV, or as messages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.connectors.kafka.sink import TopicOutput
from stream_nb.connectors.output import Output
from stream_nb.connectors.source import SourceBatch
from stream_nb.errors import SettingsError
from stream_nb.learner.classes import MAX_CLASSES
from stream_nb.learner.learner import Learner, Predictions
from stream_nb.native.arrays import Array
from stream_nb.pipeline.intake import TypedBatch
from stream_nb.records.json_text import json_lines, objects

if TYPE_CHECKING:
    from stream_nb.pipeline.prediction_table import PredictionTable

_OWN_KEYS = ("id", "source", "prediction", "probability", "probabilities", "explanation")
_VERSION = "model_version"


@dataclass(frozen=True)
class Layout:
    """What is written of each prediction."""

    format: str = "jsonl"
    keep: Sequence[str] = ()
    top: int | None = None
    explain: bool = False
    source: bool = False  # positions alone do not tell several sources apart
    class_columns: bool = False  # a table has them only if the classes are known at the start

    def __post_init__(self) -> None:
        for name in set(self.keep) & set(_OWN_KEYS) - (set() if self.source else {"source"}):
            cure = "Pass it as --id instead." if name == "id" else "Rename it in the input."
            raise SettingsError(f"The output has its own {name!r}, so it cannot be kept. {cure}")


class PredictionWriter:
    def __init__(self, output: Output | TopicOutput, layout: Layout) -> None:
        if isinstance(output, TopicOutput) and layout.format != "jsonl":
            raise SettingsError("A topic gets its predictions as JSON. Leave out --output-format.")
        self.output, self.layout = output, layout
        self._version_of: Callable[[Learner], int] | None = None
        self._delivery: SourceBatch | None = None
        self._copied: dict[str, Sequence[Any]] = {}
        self._table: PredictionTable | None = None

    def name_versions(self, version_of: Callable[[Learner], int]) -> None:
        if _VERSION in self.layout.keep:
            raise SettingsError(f"The output has its own {_VERSION!r}, so it cannot be kept.")
        self._version_of = version_of

    def write(self, parcel: TypedBatch, outcome: Predictions, explanations: list[Any]) -> None:
        rows = parcel.batch.accepted[outcome.start : outcome.start + len(outcome.choices)]
        names, output = parcel.learner.classes.names, self.output
        copied = {key: _picked(column, rows) for key, column in self._copy(parcel).items()}
        added = {"explanation": explanations} if self.layout.explain else {}
        if self._version_of:
            added[_VERSION] = [self._version_of(parcel.learner)] * len(rows)
        if isinstance(output, Output) and self.layout.format != "jsonl":
            self._table = self._table or self._new_table(output, names)
            self._table.write(outcome, names, copied, added)
            return
        columns = {
            **copied,
            "prediction": map([*names, None].__getitem__, outcome.choices.tolist()),
            "probabilities": chain.from_iterable(self._probabilities(outcome, names)),
            **added,
        }
        lines = json_lines(list(objects(list(columns), columns.values(), len(rows))))
        if isinstance(output, Output):
            output.write(lines)
        else:
            output.sink.add(output.topic, parcel.delivery, rows.tolist(), lines.split(b"\n")[:-1])

    def _copy(self, parcel: TypedBatch) -> dict[str, Sequence[Any]]:
        """The columns that come from the input, for the whole of the parcel's table."""
        delivery, id_field = parcel.delivery, parcel.batch.schema.settings.roles.get("id")
        if delivery is not self._delivery:
            table = delivery.table
            self._delivery = delivery
            self._copied = {"id": table.values(id_field) if id_field else delivery.ids}
            if self.layout.source:
                self._copied["source"] = [delivery.origin.name] * table.size
            self._copied |= {name: table.values(name) for name in self.layout.keep}
        return self._copied

    def _probabilities(self, outcome: Predictions, names: list[str]) -> Iterator[Iterator[Any]]:
        """Each row's, for the classes known at that row: all in order, or the likeliest first."""
        counts, firsts = np.unique(outcome.known, return_index=True)
        ranked = outcome.likeliest(self.layout.top) if self.layout.top else None
        for known, start, stop in zip(counts, firsts, [*firsts[1:], None], strict=True):
            shown = outcome.probabilities[start:stop, :known]
            if ranked is None:
                yield objects(names[:known], shown.T.tolist(), len(shown))
            else:
                order = ranked[start:stop, :known]
                labels = np.array(names, object)[order].tolist()
                yield map(dict, map(zip, labels, np.take_along_axis(shown, order, 1).tolist()))

    def _new_table(self, output: Output, names: list[str]) -> "PredictionTable":
        from stream_nb.pipeline.prediction_table import PredictionTable

        layout = self.layout
        return PredictionTable(
            output,
            "\t" if layout.format == "tsv" else ",",
            names if layout.class_columns else (),
            min(layout.top or 0, len(names) if layout.class_columns else MAX_CLASSES),
        )


def _picked(column: Sequence[Any], rows: Array) -> Sequence[Any]:
    if (np.diff(rows) == 1).all():
        return column[rows[0] : rows[-1] + 1]
    return list(map(column.__getitem__, rows.tolist()))
