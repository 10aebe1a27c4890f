"""Records that come by HTTP, as one more source: checked, journalled, learned, then answered."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import NamedTuple

from stream_nb.batches import TypedBatch
from stream_nb.connectors.source import (
    Origin,
    Pause,
    Source,
    SourceBatch,
    SourceConfig,
    SourceStream,
    numbering,
)
from stream_nb.errors import StreamNBError
from stream_nb.formats.format import TextTable
from stream_nb.pipeline.checkpointer import Checkpointer
from stream_nb.pipeline.learning import OpenModel
from stream_nb.records.batch import TypedRows
from stream_nb.server.bodies import table_of, without_first
from stream_nb.server.errands import Errands
from stream_nb.server.journal import Entry, Journal
from stream_nb.server.replies import BadRecordError, RefusedError
from stream_nb.server.vetting import Vetting

ORIGIN = "POST /learn"

_TICK = 0.05  # seconds


class _Lesson(NamedTuple):
    body: bytes
    table: TextTable
    answer: Future[int]  # how many records the model learned from it
    typed: Sequence[TypedRows] = ()


class Inbox(Source):
    """The source of `serve --learn`.

    The requests that are waiting form a group, which shares one sync. A group is learned before the
    next is checked, so the job refuses nothing that has passed the check.
    """

    def __init__(self, model: OpenModel) -> None:
        self.requests = Errands[bytes, int]()
        self.recovered = threading.Event()  # what an earlier run left in the journal is learned
        self.on_refusal: Callable[[TextTable, BadRecordError], None] = lambda *_: None
        self._learner, positions = model.learner, model.progress.positions
        self._journal = Journal.of(model.writer.directory, positions)
        self._origin = Origin(ORIGIN, is_new=False, interactive=True)
        self._under_way: deque[Future[int]] = deque()
        self._all_learned = threading.Event()
        self._saved = self._trimmed = self._journal.position_in(positions)
        self._records, self._learned = self._learner.records, 0
        self._needs_snapshot = self._journal.key not in positions

    def close(self) -> None:
        """Call when the job has ended, however it did."""
        self.requests.close()
        cause = "The learner has failed. Its next start learns these records from the journal."
        for answer in self._under_way:
            answer.set_exception(RefusedError(500, cause))

    def read(self, config: SourceConfig) -> SourceStream:
        position = self._saved
        for before, entry in self._journal.entries_after(position):
            done = max(position - before, 0)
            lesson = _Lesson(entry.body, without_first(done, table_of(entry.body)), Future())
            yield from self._teach([lesson], before + done, config.stop)
        self.recovered.set()
        while not config.stop.is_set():
            before, group = self._journal.end, list(self._checked())
            if group and self._journalled(group):
                yield from self._teach(group, before, config.stop)
            else:
                yield Pause.IDLE

    def _checked(self) -> Iterator[_Lesson]:
        requests = self.requests.take(_TICK, most=None if self._learner.schema.settled else 1)
        vetting = Vetting(self._learner)
        for body, answer in requests:
            try:
                table = table_of(body)
                typed = vetting.admit(table)
            except Exception as error:  # noqa: BLE001 - raised again in the request's task
                if isinstance(error, BadRecordError):
                    self.on_refusal(table, error)
                answer.set_exception(error)
                continue
            if table.size:
                yield _Lesson(body, table, answer, typed)
            else:
                answer.set_result(0)

    def _journalled(self, group: list[_Lesson]) -> bool:
        if self._trimmed != self._saved:
            self._trimmed = self._saved
            self._journal.snapshot_holds(self._trimmed)
        try:
            self._journal.append([Entry(lesson.body, lesson.table.size) for lesson in group])
        except StreamNBError as error:
            for lesson in group:
                lesson.answer.set_exception(RefusedError(503, f"{error} Nothing was learned."))
            return False
        return True

    def _teach(self, group: list[_Lesson], before: int, stop: threading.Event) -> SourceStream:
        self._all_learned.clear()
        self._under_way.extend(lesson.answer for lesson in group)
        for lesson in group:
            yield self._delivery(lesson.table, before)._replace(typed=lesson.typed)
            before += lesson.table.size
        while not self._all_learned.wait(_TICK) and not stop.is_set():
            yield Pause.IDLE  # so the kinds are inferred from the first request alone

    def _delivery(self, table: TextTable, before: int) -> SourceBatch:
        key, ids = self._journal.key, numbering(before, table.size)
        return SourceBatch(self._origin, table, ids, lambda rows: {key: before + rows})

    def on_step(self, batch: TypedBatch | None, checkpointer: Checkpointer) -> None:
        if batch:
            self._on_learned(batch, checkpointer)
        self._records = self._learner.records  # a default label that fell due is no request's doing
        self._saved = self._journal.position_in(checkpointer.progress.positions)

    def _on_learned(self, batch: TypedBatch, checkpointer: Checkpointer) -> None:
        self._learned += self._learner.records - self._records
        if batch.typed.stop < batch.source.table.size:
            return
        if self._needs_snapshot:  # a restart needs the settings, the kinds and the journal's name
            checkpointer.commit()
            self._needs_snapshot = False
        self._under_way.popleft().set_result(self._learned)
        self._learned = 0
        if not self._under_way:
            self._all_learned.set()
