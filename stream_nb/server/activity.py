"""What has been happening lately: the rate, the lag and the refused records."""

import time
from collections import Counter, deque
from typing import Any

from stream_nb.batches import TypedBatch
from stream_nb.errors import RecordError
from stream_nb.records import limits
from stream_nb.records.table import Table
from stream_nb.server.inbox import ORIGIN
from stream_nb.server.replies import BadRecordError
from stream_nb.server.subject import Subject, Taught

CAUSES = ("unreadable", "value", "label", "limit")

_SAMPLES = 300
_REJECTIONS = 20
_SHOWN = 300  # bytes of a record


class Activity:
    def __init__(self, subject: Subject) -> None:
        self.read = 0
        self.rejected = Counter(dict.fromkeys(CAUSES, 0))
        self._subject = subject
        self._rejections: deque[dict[str, Any]] = deque(maxlen=_REJECTIONS)
        self._history: deque[dict[str, Any]] = deque(maxlen=_SAMPLES)
        self._sampled = time.monotonic(), subject.learner.records
        if isinstance(subject, Taught):
            subject.on_batch = self._on_batch  # before a request is answered
            if subject.inbox:
                subject.inbox.on_refusal = self._on_refusal

    @property
    def lag(self) -> int | None:
        return self._subject.pipeline.lag if isinstance(self._subject, Taught) else None

    @property
    def late(self) -> dict[str, int] | None:
        joiner = self._subject.pipeline.joiner if isinstance(self._subject, Taught) else None
        return joiner.counts if joiner else None

    def sample(self) -> None:
        """Call about once a second."""
        then, before = self._sampled
        self._sampled = now, records = time.monotonic(), self._subject.learner.records
        rate = max(records - before, 0) / (now - then)
        self._history.append({"time": time.time(), "rate": rate, "lag": self.lag})

    def status(self) -> dict[str, Any]:
        subject = self._subject
        taught_by = "http" if isinstance(subject, Taught) and subject.inbox else "stream"
        return {
            "source": taught_by if isinstance(subject, Taught) else "snapshots",
            "records": subject.learner.records,
            "read": self.read,
            "rejected": dict(self.rejected),
            "lag": self.lag,
            "late_labels": self.late,
            "snapshot": subject.version and subject.version._asdict(),
            "history": list(self._history),
            "rejections": list(self._rejections)[::-1],
        }

    def _on_batch(self, done: TypedBatch) -> None:
        delivery, batch = done.source, done.typed
        self.read += batch.stop - batch.start
        self.rejected.update(_cause_of(error) for _, error in batch.rejected)
        for row, error in batch.rejected[-_REJECTIONS:]:
            self._note(delivery.place(row), delivery.table, row, error)

    def _on_refusal(self, table: Table, refusal: BadRecordError) -> None:
        self.rejected[_cause_of(refusal.error)] += 1
        self._note(f"{ORIGIN}, record {refusal.row + 1}", table, refusal.row, refusal.error)

    def _note(self, place: str, table: Table, row: int, error: RecordError) -> None:
        record = table.original(row)[:_SHOWN].decode(errors="replace")
        cause = str(error)[:_SHOWN]
        self._rejections.append(
            {"time": time.time(), "place": place, "cause": cause, "record": record}
        )


def _cause_of(error: RecordError) -> str:
    """One of a few words, since a metric's labels must not grow with the input."""
    if error.field is not None:
        return "value"
    if str(error).startswith("the label"):
        return "label"
    too_much = (limits.TOO_LARGE, limits.TOO_DEEP, limits.TOO_WIDE)
    return "limit" if str(error).endswith(too_much) else "unreadable"
