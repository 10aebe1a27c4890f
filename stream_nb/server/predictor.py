"""Answers /predict, from the model as it is now. One record is typed by row, a list by column."""

import asyncio
import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from stream_nb.connectors.source import numbering
from stream_nb.errors import RecordError
from stream_nb.evaluation.monitor import Monitor
from stream_nb.formats.format import TextTable
from stream_nb.labels.arrivals import id_text
from stream_nb.learner.explanation import explain
from stream_nb.learner.learner import Learner, Predictions
from stream_nb.model.rows import Rows, Scores
from stream_nb.native.arrays import NONE
from stream_nb.records import matrix
from stream_nb.records.batch import TypedRows
from stream_nb.records.encoder import Encoder
from stream_nb.records.json_text import json_lines, objects
from stream_nb.records.row_buffer import RowBuffer
from stream_nb.records.schema import Record, Schema
from stream_nb.server import limits
from stream_nb.server.messages import (
    BadRecordError,
    Events,
    RefusedError,
    is_list,
    read_body,
    read_flat_record,
    read_number_list,
)
from stream_nb.server.model_handle import ModelHandle

_SMALL = 16 << 10  # bytes; such a record is answered sooner than a thread could take it over
_LOOP_WAIT = 0.005  # seconds for which the event loop itself waits for the model


class Answer(NamedTuple):
    json: bytes
    events: Events | None = None


class Predictor:
    """Answers /predict.

    With `finds_events`, an answer also says which records are to wait for their labels.
    """

    def __init__(self, model: ModelHandle, monitor: Monitor, finds_events: bool = False) -> None:
        self._model, self._monitor, self._finds_events = model, monitor, finds_events
        self._list_thread = ThreadPoolExecutor(1)  # more would only fight over the GIL
        self._buffered_for: tuple[Learner, Schema, int] | None = None

    async def answer(self, body: bytes, explaining: bool) -> Answer:
        lock, plain_list = self._model.score_lock, is_list(body) and not explaining
        if len(body) <= _SMALL and not (explaining or plain_list) and lock.acquire(_LOOP_WAIT):
            try:
                return self._one(self._model.learner, body)
            finally:
                lock.release()
        pool = self._list_thread if plain_list else None
        work = self._explained if explaining else self._many
        return await asyncio.get_running_loop().run_in_executor(pool, work, body)

    def warm_up(self) -> None:
        """Load the loops and polars, which would else be the first request's to wait for."""
        for body in (b"{}", b"[" + b'{"": null},' * 100 + b"{}]"):
            self._many(body)

    def _one(self, learner: Learner, body: bytes) -> Answer:
        buffer, schema = self._buffer_for(learner), learner.schema
        record: Record | None = read_flat_record(body, schema)
        table = None
        if record is not None and buffer.add_flat(record, NONE, 0, 1.0):
            prediction = _prediction(learner, buffer, record, 0) | self._state_of(learner)
        else:
            record, prediction = self._by_row(learner, table := read_body(body), 0)
        is_event = self._finds_events and _is_event(*_id_and_label(record, schema), schema)
        events = Events(table or read_body(body), [0]) if is_event else None
        return Answer(json_lines([prediction]), events)

    def _explained(self, body: bytes) -> Answer:
        """The learner may go on between two records, which is why each answer has `records`."""
        if len(body) > limits.MAX_EXPLAINED_BYTES:
            kibibytes = limits.MAX_EXPLAINED_BYTES >> 10
            raise RefusedError(413, f"To be explained, a body may have {kibibytes} KiB. Send less.")
        table, predictions, events = read_body(body, limits.MAX_EXPLAINED_RECORDS), [], []
        _check_answer_size(table.size, self._model.learner)
        for row in range(table.size):
            with self._model.locked(self._model.score_lock) as learner:
                record, prediction = self._by_row(learner, table, row, explaining=True)
            predictions.append(prediction)
            schema = learner.schema
            if self._finds_events and _is_event(*_id_and_label(record, schema), schema):
                events.append(row)
        return _answer(body, predictions, table, events)

    def _by_row(
        self, learner: Learner, table: TextTable, row: int, explaining: bool = False
    ) -> tuple[Record, dict[str, Any]]:
        """A record, and its prediction."""
        buffer, schema = self._buffer_for(learner), learner.schema
        try:
            record = table.record(row)
            typed = schema.read(record)
        except RecordError as error:
            raise BadRecordError(table, row, error, schema) from None
        buffer.add(typed, NONE, 0, 1.0)
        prediction = _prediction(learner, buffer, record, row) | self._state_of(learner)
        if explaining:
            prediction["explanation"] = explain(learner, typed, learner.classes.names)
        return record, prediction

    def _many(self, body: bytes) -> Answer:
        self._model.check_open()
        learner = self._model.learner
        table, batches = _typed(body, schema := learner.schema)
        size, roles = batches[-1].stop if batches else 0, schema.settings.roles
        _check_answer_size(size, learner)
        with self._model.score_lock:
            if learner.schema is not schema:  # it has met a new field meanwhile
                table, batches = _typed(body, learner.schema)
            parts = [part for batch in batches for part in self._scored(learner, batch)]
            state, names = self._state_of(learner), learner.present_classes
        ids: Sequence[Any] = numbering(0, size)
        events = []
        if table and "id" in roles:
            ids = table.values(roles["id"])
            labels = table.values(roles["label"]) if self._finds_events else ()
            events = [row for row, label in enumerate(labels) if _is_event(ids[row], label, schema)]
        choices = chain.from_iterable(part.choices.tolist() for part in parts)
        blocks = (part.probabilities[:, list(names)] for part in parts)
        posteriors = (
            objects(list(names.values()), block.T.tolist(), len(block)) for block in blocks
        )
        columns = {
            "id": ids,
            "prediction": map(names.get, choices),
            "probabilities": chain.from_iterable(posteriors),
            **{key: repeat(value, size) for key, value in state.items()},
        }
        return _answer(body, list(objects(list(columns), columns.values(), size)), table, events)

    def _scored(self, learner: Learner, batch: TypedRows) -> Iterator[Predictions]:
        self._monitor.add_records(learner, batch.rows)
        for part in learner.score_and_learn(batch):
            self._monitor.add_predictions(part.probabilities, part.choices)
            yield part

    def _score_row(self, learner: Learner, rows: Rows, scores: Scores) -> None:
        self._monitor.add_records(learner, rows)
        learner.run(rows, scores)
        self._monitor.add_predictions(scores.probabilities, scores.choices)

    def _state_of(self, learner: Learner) -> dict[str, Any]:
        version, model_id = self._model.trace_of(learner)
        return {"records": learner.records, "model_version": version, "model_id": model_id}

    def _buffer_for(self, learner: Learner) -> RowBuffer:
        wanted = learner, learner.schema, len(learner.classes)
        if wanted != self._buffered_for:
            run = functools.partial(self._score_row, learner)
            self._buffer = RowBuffer(learner.schema, len(learner.classes), run)
            self._buffered_for = wanted
        return self._buffer


def _typed(body: bytes, schema: Schema) -> tuple[TextTable | None, list[TypedRows]]:
    """The body's table and its batches. A list of plain numbers needs no such table."""
    numbers = read_number_list(body, schema)
    if numbers is not None and matrix.is_typed(numbers, schema):
        return None, [
            TypedRows(schema, rows, [], np.arange(at.start, at.stop), [], at.start, at.stop)
            for at, rows in matrix.blocks(numbers, 0, len(numbers))
        ]
    table = read_body(body)
    batches = list(Encoder(table, schema, learning=False).batches())
    for batch in batches:
        for row, error in batch.rejected:
            raise BadRecordError(table, row, error, schema)
    return table, batches


def _prediction(learner: Learner, buffer: RowBuffer, record: Record, row: int) -> dict[str, Any]:
    names, choice, schema = learner.present_classes, buffer.scores.choices.item(), learner.schema
    posterior = buffer.posterior.tolist()
    return {
        "id": row + 1 if schema.settings.id is None else _id_and_label(record, schema)[0],
        "prediction": names.get(choice),
        "probabilities": {name: posterior[c] for c, name in names.items()},
    }


def _answer(
    body: bytes, predictions: list[Any], table: TextTable | None, events: list[int]
) -> Answer:
    json = json_lines([predictions if is_list(body) else predictions[0]])
    return Answer(json, Events(table, events) if table and events else None)


def _id_and_label(record: Record, schema: Schema) -> tuple[Any, Any]:
    flat, roles = schema.names.flatten(record), schema.settings.roles
    return flat.get(roles["id"]), flat.get(roles.get("label", ""))


def _is_event(id_: Any, label: Any, schema: Schema) -> bool:
    try:
        return bool(id_text(id_)) and schema.labels.read(label) is None
    except RecordError:
        return False


def _check_answer_size(records: int, learner: Learner) -> None:
    limit = limits.MAX_PROBABILITIES // max(len(learner.classes), 1)
    if records > limit:
        raise RefusedError(
            413, f"With {len(learner.classes):,} classes a list may have {limit:,} records."
        )
