"""Tables are typed ahead on many cores, and nothing comes out differently."""

import json
import os
import random
import runpy
import threading

import pytest

from stream_nb.connectors import workers
from stream_nb.formats import decoding, json_scan
from stream_nb.formats.json_table import JsonTable
from stream_nb.pipeline import typing_stage
from tests.cli import run


def test_jobs_run_at_once_and_their_items_keep_their_order(monkeypatch):
    monkeypatch.setattr(workers, "WORKERS", 3)
    together = threading.Barrier(3, timeout=30)
    found = workers.with_results(range(12), lambda item: (together.wait(), -item)[1])
    assert list(found) == [(item, -item) for item in range(12)]


def test_an_item_without_a_job_or_an_error_releases_those_before_it():
    def items():
        yield from (1, 2, None)
        assert seen == [1, 2, None]
        yield 3
        raise OSError

    seen = []
    with pytest.raises(OSError):  # noqa: PT011 - it has no message
        seen.extend(item for item, _ in workers.started_ahead(items(), lambda n: n and n.conjugate))
    assert seen == [1, 2, None, 3]


def test_a_field_that_comes_late_gives_what_one_thread_gives(write, monkeypatch):
    rng = random.Random(0)
    records = [{"x": rng.random(), "y": rng.choice("ab")} for _ in range(9000)]
    for record in records[5000::3]:
        record["late"] = rng.choice([record["y"], "c"])
    source = write("x.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    monkeypatch.setattr(decoding, "CHUNK", 8192)
    monkeypatch.setattr(workers, "WORKERS", 4)
    ahead = run("replay", source, "--label", "y", "--output", "-").lines
    monkeypatch.setattr(typing_stage, "_BACKLOG", len(records))
    alone = run("replay", source, "--label", "y", "--output", "-").lines
    assert [line["probabilities"] for line in ahead] == [line["probabilities"] for line in alone]
    assert sum(max(line["probabilities"].values()) > 0.99 for line in ahead[-999:]) > 100


def test_two_tables_can_be_scanned_at_once(monkeypatch):
    together, scan = threading.Barrier(2, timeout=30), json_scan.scan
    monkeypatch.setattr(json_scan, "scan", lambda *given: (scan(*given), together.wait())[0])
    monkeypatch.setattr(workers, "WORKERS", 2)
    tables = [JsonTable.of([b'{"a": 1}']), JsonTable.of([b'{"b": 2}'])]
    found = workers.with_results(tables, lambda table: table.columns()[0].columns)
    assert [names for _, names in found] == [["a"], ["b"]]


def test_a_slow_job_lets_few_tables_pile_up_on_a_machine_of_many_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    started_ahead = runpy.run_path(workers.__file__)["started_ahead"]
    items, done = iter(range(100)), threading.Event()
    found = started_ahead(items, lambda _: done.wait)
    next(found)
    done.set()
    assert next(items) == 5
