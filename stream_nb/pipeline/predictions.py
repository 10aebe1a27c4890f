"""Predictions as lines of JSON or CSV."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.batches import ScoredBatch, TypedBatch
from stream_nb.connectors.sink import Sink
from stream_nb.connectors.source import SourceBatch, numbering
from stream_nb.errors import SettingsError
from stream_nb.learner.classes import MAX_CLASSES
from stream_nb.learner.learner import Learner, Predictions
from stream_nb.native.arrays import Array
from stream_nb.records.json_text import json_lines, objects
from stream_nb.snapshots.lineage import Trace

if TYPE_CHECKING:
    from stream_nb.pipeline.prediction_table import PredictionTable

_OWN_KEYS = ("id", "prediction", "probability", "probabilities", "explanation")
_TRACE_KEYS = (*Trace._fields, "model_records")


@dataclass(frozen=True)
class PredictionLayout:
    """What is written of each prediction."""

    format: str = "jsonl"
    keep: Sequence[str] = ()
    top: int | None = None
    explain: bool = False
    source: bool = False  # positions alone do not tell several sources apart
    class_columns: bool = False  # a table has them only if the classes are known at the start
    trace: bool = False

    def __post_init__(self) -> None:
        own = {*_OWN_KEYS, *["source"] * self.source, *_TRACE_KEYS * self.trace}
        for name in own.intersection(self.keep):
            cure = "Pass it as --id instead." if name == "id" else "Rename it in the input."
            cure += " Or pass --no-trace." * (name in _TRACE_KEYS)
            raise SettingsError(f"The output has its own {name!r}, so it cannot be kept. {cure}")


class PredictionWriter:
    """Lays out predictions for the sinks.

    With `records_before`, an id counts the records of all sources, and not those of one file.
    """

    def __init__(
        self,
        sinks: Sequence[Sink],
        layout: PredictionLayout,
        trace_of: Callable[[Learner], Trace],
        records_before: Callable[[], int] | None = None,  # the batch that is being written
    ) -> None:
        self._sinks, self._layout = sinks, layout
        self._trace_of, self._records_before = trace_of, records_before
        self._source: SourceBatch | None = None
        self._copied: dict[str, Sequence[Any]] = {}
        self._table: PredictionTable | None = None

    def write(self, scored: ScoredBatch) -> None:
        batch, rows, predictions, explanations, learned = scored
        names = batch.learner.classes.names
        copied = {key: _picked(column, rows) for key, column in self._copy(batch).items()}
        added = {"explanation": explanations} if self._layout.explain else {}
        if self._layout.trace:
            trace = ([each] * len(rows) for each in self._trace_of(batch.learner))
            added |= zip(_TRACE_KEYS, [*trace, learned.tolist()], strict=True)
        if self._layout.format == "jsonl":
            columns = {
                **copied,
                "prediction": map([*names, None].__getitem__, predictions.choices.tolist()),
                "probabilities": chain.from_iterable(self._probabilities(predictions, names)),
                **added,
            }
            header, lines = (
                b"",
                json_lines(list(objects(list(columns), columns.values(), len(rows)))),
            )
        else:
            self._table = self._table or self._new_table(names)
            header, lines = self._table.text(predictions, names, copied, added)
        for sink in self._sinks:
            sink.write(batch.source, rows, lines, header)

    def _copy(self, batch: TypedBatch) -> dict[str, Sequence[Any]]:
        """The columns that come from the input, for the whole of the batch's table."""
        source, id_field = batch.source, batch.typed.schema.settings.roles.get("id")
        if source is not self._source:
            table, self._source = source.table, source
            ids = source.ids
            if self._records_before:
                ids = numbering(self._records_before() - batch.typed.start, table.size)
            self._copied = {"id": table.values(id_field) if id_field else ids}
            if self._layout.source:
                self._copied["source"] = [source.origin.name] * table.size
            self._copied |= {name: table.values(name) for name in self._layout.keep}
        return self._copied

    def _probabilities(self, predictions: Predictions, names: list[str]) -> Iterator[Iterator[Any]]:
        """Each row's, for the classes known at that row: all in order, or the likeliest first."""
        counts, firsts = np.unique(predictions.known, return_index=True)
        ranked = predictions.likeliest(self._layout.top) if self._layout.top else None
        for known, start, stop in zip(counts, firsts, [*firsts[1:], None], strict=True):
            shown = predictions.probabilities[start:stop, :known]
            if ranked is None:
                yield objects(names[:known], shown.T.tolist(), len(shown))
            else:
                order = ranked[start:stop, :known]
                labels = np.array(names, object)[order].tolist()
                yield map(dict, map(zip, labels, np.take_along_axis(shown, order, 1).tolist()))

    def _new_table(self, names: list[str]) -> "PredictionTable":
        from stream_nb.pipeline.prediction_table import PredictionTable

        layout = self._layout
        return PredictionTable(
            "\t" if layout.format == "tsv" else ",",
            names if layout.class_columns else (),
            min(layout.top or 0, len(names) if layout.class_columns else MAX_CLASSES),
        )


def _picked(column: Sequence[Any], rows: Array) -> Sequence[Any]:
    first = rows.min()
    span = column[first : rows.max() + 1]
    if (np.diff(rows) == 1).all():
        return span
    return list(map(span.__getitem__, (rows - first).tolist()))
