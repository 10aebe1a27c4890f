"""Posteriors for the records of a request, from the model as it is now."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, repeat
from typing import Any

from stream_nb.classifier.queue import Queue
from stream_nb.connectors.source import numbering
from stream_nb.errors import RecordError
from stream_nb.learner.explanation import explain
from stream_nb.learner.learner import Learner
from stream_nb.native.arrays import NONE
from stream_nb.records.batch import TypedRows
from stream_nb.records.encoder import Encoder
from stream_nb.records.json_text import json_lines, objects
from stream_nb.records.schema import Record, Schema
from stream_nb.records.table import Table
from stream_nb.server import limits
from stream_nb.server.bodies import is_list, table_of
from stream_nb.server.replies import BadRecordError, RefusedError
from stream_nb.server.shortcuts import batch_of_numbers, flat_record
from stream_nb.server.subject import Subject
from stream_nb.server.turns import LoopTurn

_SMALL = 16 << 10  # bytes; such a record is answered sooner than a thread could take it over


class Queries:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._list_thread = ThreadPoolExecutor(1)  # more would only fight over the GIL
        self._turn = LoopTurn(subject.scoring)
        self._queued_for: tuple[Learner, Schema, int] | None = None

    async def answer(self, body: bytes, explaining: bool) -> bytes:
        if len(body) <= _SMALL and not explaining and not is_list(body) and self._turn.take():
            return json_lines([self._one(body)])
        pool = self._list_thread if is_list(body) and not explaining else None
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(pool, self._answer_slowly, body, explaining)

    def warm_up(self) -> None:
        """Load the loops and polars, which would else be the first request's to wait for."""
        for body in (b"{}", b"[" + b'{"": null},' * 100 + b"{}]"):
            self._answer_slowly(body, explaining=False)

    def _answer_slowly(self, body: bytes, explaining: bool) -> bytes:
        answers = self._explained(body) if explaining else self._many(body)
        return json_lines([answers if is_list(body) else answers[0]])

    def _one(self, body: bytes) -> dict[str, Any]:
        learner = self._subject.learner
        queue, schema = self._queue_for(learner), learner.schema
        record = flat_record(body, schema)
        if record is not None and queue.put_plain(record, NONE, 0, 1.0):
            return _prediction(learner, queue, _id_of(record, schema, 0))
        return self._exact(learner, table_of(body), 0, explaining=False)

    def _exact(self, learner: Learner, table: Table, row: int, explaining: bool) -> dict[str, Any]:
        queue, schema = self._queue_for(learner), learner.schema
        try:
            record = table.record(row)
            typed = schema.read(record)
        except RecordError as error:
            raise BadRecordError(row, error, schema) from None
        queue.put(typed, NONE, 0, 1.0)
        answer = _prediction(learner, queue, _id_of(record, schema, row))
        if explaining:
            answer["explanation"] = explain(learner, typed, learner.classes.names)
        return answer

    def _explained(self, body: bytes) -> list[dict[str, Any]]:
        """The learner may go on between two records, which is why each answer has `records`."""
        if len(body) > limits.MAX_EXPLAINED_BYTES:
            most = limits.MAX_EXPLAINED_BYTES >> 10
            raise RefusedError(413, f"To be explained, a body may have {most} KiB. Send less.")
        table, answers = table_of(body, limits.MAX_EXPLAINED_RECORDS), []
        _check_answer_size(table.size, self._subject.learner)
        for row in range(table.size):
            with self._subject.scoring:
                answers.append(self._exact(self._subject.learner, table, row, explaining=True))
        return answers

    def _many(self, body: bytes) -> list[Any]:
        learner = self._subject.learner
        batches, ids = _typed(body, schema := learner.schema)
        _check_answer_size(len(ids), learner)
        with self._subject.scoring:
            if learner.schema is not schema:  # it has met a new field meanwhile
                batches, ids = _typed(body, learner.schema)
            outcomes = [outcome for batch in batches for outcome in learner.score_and_learn(batch)]
            records, names = learner.records, _known(learner)
        choices = chain.from_iterable(outcome.choices.tolist() for outcome in outcomes)
        blocks = (outcome.probabilities[:, : len(names)] for outcome in outcomes)
        posteriors = (objects(names, block.T.tolist(), len(block)) for block in blocks)
        columns = {
            "id": ids,
            "prediction": map([*names, None].__getitem__, choices),
            "probabilities": chain.from_iterable(posteriors),
            "records": repeat(records, len(ids)),
        }
        return list(objects(list(columns), columns.values(), len(ids)))

    def _queue_for(self, learner: Learner) -> Queue:
        wanted = learner, learner.schema, len(learner.classes)
        if wanted != self._queued_for:
            self._queue, self._queued_for = Queue(learner), wanted
        return self._queue


def _known(learner: Learner) -> list[str]:
    """The classes that have been learned. Those further down the learner's batch are not."""
    return learner.classes.names[: learner.model.prior.known]


def _prediction(learner: Learner, queue: Queue, id_: Any) -> dict[str, Any]:
    names, choice = _known(learner), queue.scores.choices[0]
    return {
        "id": id_,
        "prediction": None if choice == NONE else names[choice],
        "probabilities": dict(zip(names, queue.scores[0].tolist()[0], strict=False)),
        "records": learner.records,
    }


def _id_of(record: Record, schema: Schema, row: int) -> Any:
    field = schema.settings.roles.get("id")
    return schema.names.flatten(record).get(field) if field else row + 1


def _typed(body: bytes, schema: Schema) -> tuple[list[TypedRows], Sequence[Any]]:
    """The records, and the id of each."""
    if numbers := batch_of_numbers(body, schema):
        return [numbers], numbering(0, numbers.stop)
    table, id_field = table_of(body), schema.settings.roles.get("id")
    batches = list(Encoder(table, schema, learning=False).batches())
    for batch in batches:
        for row, error in batch.rejected:
            raise BadRecordError(row, error, schema)
    return batches, table.values(id_field) if id_field else numbering(0, table.size)


def _check_answer_size(records: int, learner: Learner) -> None:
    most = limits.MAX_PROBABILITIES // max(len(learner.classes), 1)
    if records > most:
        raise RefusedError(
            413, f"With {len(learner.classes):,} classes a list may have {most:,} records."
        )
