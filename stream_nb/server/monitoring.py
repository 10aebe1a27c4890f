"""The figures of /status and /metrics. Each label of a metric has a bounded set of values."""

import functools
import time
from collections import Counter, deque
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)

from stream_nb.batches import TypedBatch
from stream_nb.errors import RecordError
from stream_nb.evaluation.monitor import CONFIDENCE_EDGES, Counts
from stream_nb.records import limits
from stream_nb.server.messages import BadRecordError, RefusedError
from stream_nb.server.model_handle import ModelHandle

_CAUSES = ("unreadable", "value", "label", "limit")
_CAUSE_OF_STATUS = dict.fromkeys((400, 408, 415, 422), "unreadable") | {413: "limit"}
_RECENT = "Over the latest labelled records."
_SAMPLES = 300
_REJECTIONS = 20
_SHOWN = 300  # bytes of a record
_SECONDS = [base * 10**power for power in range(-4, 1) for base in (1, 2.5, 5)]


class Activity:
    """The records that this run has read and rejected, and its recent rate and lag."""

    def __init__(self, records: int) -> None:
        self._started, self._read = time.time(), 0
        self._rejected = Counter(dict.fromkeys(_CAUSES, 0))
        self._rejections: deque[dict[str, Any]] = deque(maxlen=_REJECTIONS)
        self._history: deque[dict[str, Any]] = deque(maxlen=_SAMPLES)
        self._sampled = time.monotonic(), records

    def add_batch(self, batch: TypedBatch) -> None:
        source, rejected = batch.source, batch.typed.rejected
        self._read += batch.size
        self._rejected.update(_cause_of(error) for _, error in rejected[:-_REJECTIONS])
        for row, error in rejected[-_REJECTIONS:]:
            self._add(source.place(row), source.table.original(row), _cause_of(error), error)

    def add_refusal(self, path: str, body: bytes, refusal: RefusedError) -> None:
        """A post that was refused for what it holds counts once. One for the load does not."""
        if path == "/forget":  # what is to be forgotten is not kept for all to see
            return
        if isinstance(refusal, BadRecordError):
            place, error = f"POST {path}, record {refusal.row + 1}", refusal.error
            self._add(place, refusal.table.original(refusal.row), _cause_of(error), error)
        elif cause := _CAUSE_OF_STATUS.get(refusal.status):
            self._add(f"POST {path}", body, cause, refusal)

    def clear_rejections(self) -> None:
        """Their counts stay."""
        self._rejections.clear()

    def _add(self, place: str, record: bytes, kind: str, error: Exception) -> None:
        self._rejected[kind] += 1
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
            "started": self._started,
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
        refused = "Records refused in this run."
        yield _labelled(
            CounterMetricFamily, "records_rejected", refused, "cause", status["rejected"]
        )
        if late := status["late_labels"]:
            yield from _late_label_metrics(late)
        counts, evaluation = model.counts(), model.evaluation()
        yield from _prediction_metrics(counts)
        yield from _class_metrics(evaluation, shown=counts.predictions)
        recent, snapshot, labelled = evaluation["window"], status["snapshot"], status["last_label"]
        version, model_id = model.trace_of(model.learner)
        yield InfoMetricFamily("stream_nb_model", "The model's id.", {"model_id": model_id or ""})
        gauges = {
            "model_records": (model.learner.records, "Records that the model has learned."),
            "model_version": (version, "The snapshot that predictions name."),
            "last_label_age_seconds": (
                labelled and time.time() - labelled,
                "Since the learner last read a label.",
            ),
            "model_classes": (len(model.learner.classes), "Classes that the model knows."),
            "consumer_lag_records": (status["lag"], "Messages that wait to be read."),
            "last_snapshot_timestamp_seconds": (
                snapshot and snapshot["time"].timestamp(),
                "When the newest snapshot was taken.",
            ),
            "recent_accuracy_ratio": (recent["accuracy"], _RECENT),
            "recent_log_loss": (recent["log_loss"], _RECENT),
        }
        for name, (value, meaning) in gauges.items():
            yield GaugeMetricFamily(f"stream_nb_{name}", meaning, value)  # no sample if None


def _prediction_metrics(counts: Counts) -> Iterator[Metric]:
    counter = functools.partial(_labelled, CounterMetricFamily)
    yield counter("predictions", "Answers in this run.", "class", counts.predictions)
    yield CounterMetricFamily(
        "stream_nb_abstentions", "Records answered with no class.", counts.abstentions
    )
    edges = [*map(str, CONFIDENCE_EDGES), "+Inf"]
    yield HistogramMetricFamily(
        "stream_nb_prediction_confidence",
        "The probability of the likeliest class.",
        list(zip(edges, [*counts.confidence, counts.confidence[-1]], strict=True)),
        counts.confidence_sum,
    )
    yield counter("field_missing", "Scored records that lacked a field.", "field", counts.missing)
    yield counter("field_unknown", "Categories that were never learned.", "field", counts.unknown)


def _class_metrics(evaluation: dict[str, Any], shown: Container[str]) -> Iterator[Metric]:
    """A ratio that has no records to rest on has no sample."""
    recent = {name: own for name, own in evaluation["window"]["classes"].items() if name in shown}
    for figure, base in (("precision", "predicted"), ("recall", "records")):
        ratios = {name: own[figure] for name, own in recent.items() if own[base]}
        yield _labelled(GaugeMetricFamily, f"recent_{figure}_ratio", _RECENT, "class", ratios)
    overall = {name: own for name, own in evaluation["classes"].items() if name in shown}
    labels = {name: own["records"] for name, own in overall.items()}
    right = {name: round(own["records"] * own["recall"]) for name, own in overall.items()}
    yield _labelled(CounterMetricFamily, "labels", "Labelled records scored.", "class", labels)
    yield _labelled(CounterMetricFamily, "labels_right", "Those predicted rightly.", "class", right)


def _labelled(
    family: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    meaning: str,
    label: str,
    values: Mapping[str, float],
) -> Metric:
    metric = family(f"stream_nb_{name}", meaning, labels=[label])
    for key, value in values.items():
        metric.add_metric([key.encode(errors="backslashreplace").decode()], value)
    return metric


def _late_label_metrics(counts: dict[str, int]) -> Iterator[Metric]:
    waiting = {"event": counts.pop("waiting"), "label": counts.pop("early_labels")}
    meaning = "Events and labels that wait for each other."
    yield _labelled(GaugeMetricFamily, "waiting_records", meaning, "kind", waiting)
    yield GaugeMetricFamily("stream_nb_kept_events", "Events in the store.", counts.pop("kept"))
    meaning = "What became of events and late labels."
    yield _labelled(CounterMetricFamily, "late_outcomes", meaning, "outcome", counts)


def _cause_of(error: RecordError) -> str:
    """One of a few words, since a metric's labels must not grow with the input."""
    if error.field is not None:
        return "value"
    if str(error).startswith("the label"):
        return "label"
    too_much = (limits.TOO_LARGE, limits.TOO_DEEP, limits.TOO_WIDE)
    return "limit" if str(error).endswith(too_much) else "unreadable"
