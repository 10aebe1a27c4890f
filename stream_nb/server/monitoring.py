"""The figures of /status and /metrics. No label of a metric takes its values from the input."""

import functools
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from stream_nb.batches import TypedBatch
from stream_nb.errors import RecordError
from stream_nb.records import limits
from stream_nb.server.model_handle import ModelHandle

_CAUSES = ("unreadable", "value", "label", "limit")
_SAMPLES = 300
_REJECTIONS = 20
_SHOWN = 300  # bytes of a record
_SECONDS = [base * 10**power for power in range(-4, 1) for base in (1, 2.5, 5)]


class Activity:
    """The records that this run has read and rejected, and its recent rate and lag."""

    def __init__(self, records: int) -> None:
        self._read = 0
        self._rejected = Counter(dict.fromkeys(_CAUSES, 0))
        self._rejections: deque[dict[str, Any]] = deque(maxlen=_REJECTIONS)
        self._history: deque[dict[str, Any]] = deque(maxlen=_SAMPLES)
        self._sampled = time.monotonic(), records

    def add_batch(self, batch: TypedBatch) -> None:
        source, rejected = batch.source, batch.typed.rejected
        self._read += batch.size
        self._rejected.update(_cause_of(error) for _, error in rejected[:-_REJECTIONS])
        for row, error in rejected[-_REJECTIONS:]:
            self.add_rejection(source.place(row), source.table.original(row), error)

    def add_rejection(self, place: str, record: bytes, error: RecordError) -> None:
        self._rejected[_cause_of(error)] += 1
        text, cause = record[:_SHOWN].decode(errors="replace"), str(error)[:_SHOWN]
        self._rejections.append(
            {"time": time.time(), "place": place, "cause": cause, "record": text}
        )

    def sample(self, records: int, lag: int | None) -> None:
        """Call about once a second, with the number of records in the model."""
        then, before = self._sampled
        self._sampled = now, _ = time.monotonic(), records
        rate = max(records - before, 0) / (now - then)
        self._history.append({"time": time.time(), "rate": rate, "lag": lag})

    def report(self) -> dict[str, Any]:
        return {
            "read": self._read,
            "rejected": dict(self._rejected),
            "history": list(self._history),
            "rejections": list(self._rejections)[::-1],
        }


class PrometheusExporter:
    """Shows the model, the figures of /status and the requests' durations as metrics."""

    def __init__(self, model: ModelHandle, status: Callable[[], dict[str, Any]]) -> None:
        self._model, self._status = model, status
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        durations = Histogram(
            "stream_nb_http_request_duration_seconds",
            "From a request's headers to the end of its answer.",
            ("path", "code"),
            buckets=[round(seconds, 5) for seconds in _SECONDS],
            registry=self._registry,
        )
        self._durations_of = functools.cache(durations.labels)

    def observe(self, path: str, status: int, seconds: float) -> None:
        self._durations_of(path, status).observe(seconds)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        model, status = self._model, self._status()
        yield CounterMetricFamily(
            "stream_nb_records_read", "Records taken from the source in this run.", status["read"]
        )
        rejected = CounterMetricFamily(
            "stream_nb_records_rejected", "Records refused in this run.", labels=["cause"]
        )
        for cause, count in status["rejected"].items():
            rejected.add_metric([cause], count)
        yield rejected
        if late := status["late_labels"]:
            yield from _late_label_metrics(late)
        recent, snapshot = model.evaluation()["window"], status["snapshot"]
        gauges = {
            "model_records": (model.learner.records, "Records that the model has learned."),
            "model_classes": (len(model.learner.classes), "Classes that the model knows."),
            "consumer_lag_records": (status["lag"], "Messages that wait to be read."),
            "last_snapshot_timestamp_seconds": (
                snapshot and snapshot["time"].timestamp(),
                "When the newest snapshot was taken.",
            ),
            "recent_accuracy_ratio": (recent["accuracy"], "Over the latest labelled records."),
            "recent_log_loss": (recent["log_loss"], "Over the latest labelled records."),
        }
        for name, (value, meaning) in gauges.items():
            yield GaugeMetricFamily(f"stream_nb_{name}", meaning, value)  # no sample if None


def _late_label_metrics(counts: dict[str, int]) -> Iterator[Metric]:
    waiting = GaugeMetricFamily(
        "stream_nb_waiting_records", "Events and labels that wait for each other.", labels=["kind"]
    )
    waiting.add_metric(["event"], counts.pop("waiting"))
    waiting.add_metric(["label"], counts.pop("early_labels"))
    yield waiting
    ended = CounterMetricFamily(
        "stream_nb_late_outcomes", "What became of events and late labels.", labels=["outcome"]
    )
    for outcome, count in counts.items():
        ended.add_metric([outcome], count)
    yield ended


def _cause_of(error: RecordError) -> str:
    """One of a few words, since a metric's labels must not grow with the input."""
    if error.field is not None:
        return "value"
    if str(error).startswith("the label"):
        return "label"
    too_much = (limits.TOO_LARGE, limits.TOO_DEEP, limits.TOO_WIDE)
    return "limit" if str(error).endswith(too_much) else "unreadable"
