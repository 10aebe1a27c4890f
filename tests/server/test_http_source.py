"""The HTTP source in a real pipeline. The tests step the pipeline, so they decide the grouping."""

import contextlib
import json
from unittest import mock

import pytest

from stream_nb.pipeline.build import RunConfig
from stream_nb.pipeline.open_model import open_model
from stream_nb.records.encoder import Encoder
from stream_nb.server import http_source
from stream_nb.server.backends import LearnerBackend
from stream_nb.server.journal import Entry, Journal
from stream_nb.server.messages import RefusedError
from stream_nb.settings import Span
from stream_nb.snapshots.directory import ModelDirectory
from tests.server.records import ORDERS

# Each request but the refused ones leaves a field or a class for the next to be judged by.
REQUESTS = [
    [],
    [{"code": 1, "id": "a", "y": "ok"}, {"code": 2, "id": "b", "y": "fraud"}],
    [{"code": "x", "y": "ok"}],  # which makes it a category
    ORDERS[:300],
    [{"lost": "word", "y": "lost"}, {"amount": "dear", "y": "ok"}],  # refused, and leaves nothing
    {"lost": 1, "y": "third"},
    {"lost": "word", "y": "ok"},
    {"id": "c", "late": 5},
    {"id": "c", "y": "fourth"},
    ORDERS[300:],
]
ANSWERS = [0, 2, 1, 300, 422, 1, 1, 0, 1, 100]


@contextlib.contextmanager
def backend_in(path, settings):
    config = RunConfig()
    with open_model(ModelDirectory(path), settings, (), Span.parse("1h", "every")) as opened:
        yield LearnerBackend(config, opened, by_http=True), config.stop


def submit(backend, request):
    return backend.source._requests.submit((json.dumps(request).encode(), None))


def step_until(backend, steps, condition):
    while not condition():
        backend.on_slice(next(steps))


def outcome(future):
    try:
        return sum(each in ("learned", "joined") for each in future.result(0))
    except RefusedError as refusal:
        return refusal.status


@contextlib.contextmanager
def counting_typed_records():
    typed, take = [], Encoder.take

    def counted(*arguments, **options):
        batch = take(*arguments, **options)
        typed.append(batch.stop - batch.start)
        return batch

    with mock.patch.object(Encoder, "take", counted):
        yield typed


@pytest.mark.parametrize("settings", [{"label": "y"}, {"label": "y", "id": "id"}], ids=str)
def test_alone_grouped_or_recovered_a_record_is_typed_once_to_the_same_model(
    tmp_path, settings, monkeypatch
):
    monkeypatch.setattr(http_source, "_GROUP_SECONDS", 60)
    settings, results = settings | {"fields": {"amount": "numeric"}}, []
    for name, grouped in (("alone", False), ("grouped", True)):
        with (
            backend_in(tmp_path / name, settings) as (backend, _),
            counting_typed_records() as typed,
        ):
            futures = [submit(backend, request) for request in REQUESTS] if grouped else []
            with backend.pipeline.running() as steps:
                for request in REQUESTS[len(futures) :]:
                    futures.append(submit(backend, request))
                    step_until(backend, steps, futures[-1].done)
                step_until(backend, steps, futures[-1].done)
            assert list(map(outcome, futures)) == ANSWERS
            assert sum(typed) == sum(len(r) if isinstance(r, list) else 1 for r in REQUESTS)
            results.append((backend.model.summary(5), backend.model.evaluation()))

    # As after a crash: first only the snapshot of the first request is left, and then none.
    _, last = sorted((tmp_path / "grouped").glob("*.snapshot"))
    last.unlink()
    journal = Journal(tmp_path / "grouped" / "journal")
    for name in ("grouped", "without a snapshot"):
        with (
            mock.patch.object(Journal, "of", return_value=journal),
            backend_in(tmp_path / name, settings) as (backend, _),
            backend.pipeline.running() as steps,
        ):
            step_until(backend, steps, lambda: not backend.is_starting)
            results.append((backend.model.summary(5), backend.model.evaluation()))
    assert results[1:] == results[:1] * 3


def test_a_stop_does_not_wait_for_the_journal_and_the_next_run_finishes_it(tmp_path):
    with backend_in(tmp_path, {"label": "y"}) as (backend, _), backend.pipeline.running() as steps:
        step_until(backend, steps, submit(backend, ORDERS[0]).done)
    journal = Journal(tmp_path / "journal")
    list(journal.entries_after(0))
    journal.append([Entry(json.dumps(order).encode(), 1) for order in ORDERS[1:]])
    with backend_in(tmp_path, {}) as (backend, stop), backend.pipeline.running() as steps:
        for batch in steps:
            backend.on_slice(batch)
            if batch:
                stop.set()
    assert backend.model.learner.records < 20
    with backend_in(tmp_path, {}) as (backend, _), backend.pipeline.running() as steps:
        step_until(backend, steps, lambda: not backend.is_starting)
    assert backend.model.learner.records == len(ORDERS)
