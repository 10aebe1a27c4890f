"""The source of `serve --learn`. A request is validated, journalled, learned, and then answered."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from stream_nb.batches import TypedBatch
from stream_nb.connectors.source import (
    TICK,
    Origin,
    Source,
    SourceBatch,
    SourceConfig,
    SourceEvent,
    SourceStream,
    numbering,
)
from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.formats.format import TextTable
from stream_nb.formats.json_table import JsonTable
from stream_nb.labels.joiner import Joiner
from stream_nb.labels.matching import FATES
from stream_nb.learner.learner import Learner
from stream_nb.native.arrays import NONE
from stream_nb.pipeline.commit import Checkpointer
from stream_nb.pipeline.gate import Gate
from stream_nb.pipeline.open_model import OpenModel
from stream_nb.records.batch import TypedRows
from stream_nb.records.encoder import Encoder
from stream_nb.records.inference import wrong_kind
from stream_nb.records.table import Table
from stream_nb.server.command_queue import CommandQueue
from stream_nb.server.journal import Entry, Journal
from stream_nb.server.messages import BadRecordError, Events, RefusedError, read_body

Outcomes = list[str]  # what became of each record of a request, as in `FATES`

_NAME = "POST /learn"
_GROUP_SECONDS = 0.02  # of validating; a stop has to wait until the group is learned


class _Accepted(NamedTuple):
    """A request that the learner will take whole."""

    body: bytes
    table: TextTable
    typed: Sequence[TypedRows]
    learned: Future[Outcomes]


class HttpSource(Source):
    """Delivers what an earlier run left in the journal, and then the requests as they come.

    The requests that are waiting form a group, which shares one sync. A group is learned before the
    next is validated, so the pipeline refuses nothing that has passed, and need not type it again.
    """

    def __init__(self, model: OpenModel, gate: Gate) -> None:
        self.recovered = threading.Event()  # what an earlier run left in the journal is learned
        self._learner, self._gate = model.learner, gate
        positions = model.progress.positions
        self.journal = Journal.of(model.writer.directory, positions)
        self._origin = Origin(_NAME, is_new=False, interactive=True)
        self._requests = CommandQueue[tuple[bytes, TextTable | None], Outcomes]()
        self._unanswered: deque[Future[Outcomes]] = deque()
        self._saved = self._trimmed = self.journal.position_in(positions)
        self._outcomes: Outcomes = []  # of the request that is being learned
        self._needs_snapshot = self.journal.key not in positions

    # Called in the server's thread.

    async def learn(self, body: bytes, table: TextTable | None = None) -> Outcomes:
        """`table` is the body's, if that has been read."""
        return await asyncio.wrap_future(self._requests.submit((body, table)))

    async def keep(self, events: Events) -> None:
        """As if they had been posted to /learn alone. A label in a query must never be learned."""
        table, rows = events
        body = b"[%b]" % b",".join(map(table.original, rows))
        try:
            await self.learn(body, table if len(rows) == table.size else None)
        except BadRecordError as refusal:
            row, schema = rows[refusal.row], self._learner.schema
            raise BadRecordError(events.table, row, refusal.error, schema) from None

    # Called in the pipeline's reading thread.

    def read(self, config: SourceConfig) -> SourceStream:
        yield from self._recover(config.stop)
        while not config.stop.is_set():
            self._gate.wait()
            position, group = self.journal.end, self._next_group()
            if not (group and self._journalled(group)):
                yield SourceEvent.IDLE
                continue
            self._unanswered.extend(request.learned for request in group)
            for request in group:
                yield self._batch(request.table, position, request.typed)
                position += request.table.size
            yield from _until_done(group[-1].learned, config.stop)

    def _recover(self, stop: threading.Event) -> SourceStream:
        """The pipeline types these: the settings may have changed since they were accepted."""
        saved, learned = self._saved, None
        for before, entry in self.journal.entries_after(saved):
            if stop.is_set():
                return
            done, whole = max(saved - before, 0), read_body(entry.body)
            self._unanswered.append(learned := Future[Outcomes]())
            yield self._batch(JsonTable(whole.data, whole.places[done:], None), before + done)
        if learned:
            yield from _until_done(learned, stop)
        self.recovered.set()

    def _next_group(self) -> list[_Accepted]:
        """The requests that are waiting and valid. The others are answered here."""
        request = self._requests.take(TICK)
        validator, group = _Validator(self._learner), []
        deadline = time.monotonic() + _GROUP_SECONDS
        while request:
            (body, table), learned = request
            try:
                table = table or read_body(body)
                if table.size:
                    group.append(_Accepted(body, table, validator.accept(table), learned))
                else:
                    learned.set_result([])
            except Exception as error:  # noqa: BLE001 - raised again in the request's task
                learned.set_exception(error)
            request = self._requests.take() if time.monotonic() < deadline else None
        return group

    def _journalled(self, group: list[_Accepted]) -> bool:
        if self._trimmed != self._saved:
            self._trimmed = self._saved
            self.journal.snapshot_holds(self._trimmed)
        try:
            self.journal.append([Entry(request.body, request.table.size) for request in group])
        except StreamNBError as error:
            for request in group:
                request.learned.set_exception(RefusedError(503, f"{error} Nothing was learned."))
            return False
        return True

    def _batch(self, table: Table, before: int, typed: Sequence[TypedRows] = ()) -> SourceBatch:
        key, ids = self.journal.key, numbering(before, table.size)
        return SourceBatch(self._origin, table, ids, lambda rows: {key: before + rows}, typed=typed)

    # Called in the learner's thread.

    def on_slice(
        self, batch: TypedBatch | None, joiner: Joiner | None, checkpointer: Checkpointer
    ) -> None:
        """Answers each request once its last record has taken effect."""
        if batch and batch.size:
            self._outcomes += _outcomes_of(batch, joiner)
        is_last = batch and batch.typed.stop == batch.source.table.size
        if is_last and self._needs_snapshot:
            checkpointer.commit()  # a restart needs the settings, the kinds and the journal's name
            self._needs_snapshot = False
        self._saved = self.journal.position_in(checkpointer.progress.positions)
        if is_last:
            self._unanswered.popleft().set_result(self._outcomes)
            self._outcomes = []

    def close(self) -> None:
        self._requests.close()
        cause = "The learner has failed. Its next start learns these records from the journal."
        while self._unanswered:
            self._unanswered.popleft().set_exception(RefusedError(500, cause))


class _Validator:
    """Types requests in order, and refuses one unless the learner would take all its records.

    Each is judged with the fields and classes that those before it add. The learner is not changed.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner, self._schema = learner, learner.schema
        self._new_labels: list[Any] = []

    def accept(self, table: Table) -> list[TypedRows]:
        schema, new_labels = self._schema, list(self._new_labels)
        try:
            batches = list(Encoder(table, schema, learning=True).batches())
        except SettingsError as cause:
            raise RefusedError(422, str(cause)) from None
        for batch in batches:
            for row, error in batch.rejected:
                raise BadRecordError(table, row, error, batch.schema)
            new_labels += self._learner.new_labels(batch)
        if wrong := wrong_kind([m for batch in batches for m in batch.misfits], table.size):
            raise BadRecordError(table, *wrong, batches[-1].schema)
        roles = schema.settings.roles
        if not (new_labels or self._learner.records or "id" in roles):
            raise RefusedError(  # else a misspelt label would become a feature for good
                422, f"No record has the label {roles['label']!r}. Check its name, or --label."
            )
        try:
            self._new_labels = self._learner.check_growth(schema, new_labels)
        except StreamNBError as error:
            raise RefusedError(422, str(error)) from None
        self._schema = batches[-1].schema
        return batches


def _outcomes_of(batch: TypedBatch, joiner: Joiner | None) -> Outcomes:
    if joiner:
        return [FATES[fate] for fate in joiner.fates.tolist()]
    steps = batch.typed.rows.steps
    are_learned = (steps["label"] != NONE) & (steps["weight"] > 0)
    return ["learned" if is_learned else "ignored" for is_learned in are_learned.tolist()]


def _until_done(learned: Future[Outcomes], stop: threading.Event) -> SourceStream:
    while not stop.is_set():
        try:
            learned.result(TICK)
        except TimeoutError:
            yield SourceEvent.IDLE
        else:
            return
