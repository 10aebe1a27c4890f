"""The process ends when it is told to or fails, whatever its clients are doing."""

import contextlib
import json
import resource
import sys
import time

import pytest

from stream_nb import NaiveBayes
from tests.cli import run
from tests.server.records import ORDERS, as_lines
from tests.server.running import TIMEOUT, running

COMMANDS = {"serve": ("serve",), "serve --learn": ("serve", "--learn"), "learn": ("learn",)}
WORDS = [{"note": " ".join(f"w{i}x{k}" for k in range(20)), "y": "ok"} for i in range(10_000)]


def post(server, path, records):
    body = json.dumps(records).encode()
    return server.begin_post(path, len(body), body)


def status_of(connection):
    with contextlib.suppress(ConnectionError):
        return connection.recv(12)[9:].decode()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_signal_ends_it_within_two_seconds_and_each_answer_is_true(tmp_path, command):
    (tmp_path / "in.jsonl").write_text(as_lines(ORDERS + WORDS))
    run("learn", tmp_path / "in.jsonl", "--label", "y", "--model", model := tmp_path / "model")
    with running(*COMMANDS[command], "--model", model) as server, contextlib.ExitStack() as stack:
        hold = stack.enter_context
        for path in ("/predict", "/predict?explain=true"):  # so that nothing is left to compile
            server.answer(path, ORDERS)
        server.answer("/model")
        learned = server.post("/learn", json=ORDERS).json().get("learned", 0)

        hold(server.connect())
        hold(server.connect()).sendall(b"GET /status HTTP/1.1\r\nUnfinished: ")
        hold(server.connect()).sendall(b"GET /page/plotly.min.js HTTP/1.1\r\n\r\n" * 10)
        stalled = hold(server.begin_post("/predict", 9, b"{"))
        lists = [hold(post(server, "/learn", ORDERS * 10)) for _ in range(30)]
        for _ in range(40):  # together, many seconds of work
            hold(post(server, "/predict?explain=true", WORDS[:1000]))
            hold(post(server, "/predict", ORDERS * 10))
            hold(server.connect()).sendall(b"GET /model HTTP/1.1\r\n\r\n")
        server.answer("/healthz")
        started = time.monotonic()
        server.stop()
        assert time.monotonic() - started < 2
        assert status_of(stalled) == "503"
        statuses = list(map(status_of, lists))
    assert set(statuses) <= ({"200", "503"} if learned else {"404"})
    learned += statuses.count("200") * len(ORDERS) * 10
    assert NaiveBayes.load(model).records == len(ORDERS + WORDS) + learned


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux limits a running process.")
def test_a_snapshot_that_fails_ends_it_and_the_journal_has_the_records(tmp_path):
    serve = "serve", "--learn", "--label", "y", "--model", tmp_path, "--snapshot-every", "1h"
    with running(*serve) as server:
        for _ in range(2):
            server.answer("/learn", ORDERS)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2000, 2000))
        assert "snapshot failed" in server.answer("/snapshot", {}, status=500)["error"]
        assert server.process.wait(TIMEOUT) == 1
    with running(*serve) as server:
        assert server.answer("/status")["records"] == 2 * len(ORDERS)


def test_serve_ends_without_a_model_and_so_does_a_second_learner(trained, tmp_path):
    serve = "serve", "--http", "0", "--model"
    assert "no model" in run(*serve, tmp_path, stdin="", status=1).stderr
    assert "Another process" in run(*serve, trained.model, "--learn", stdin="", status=1).stderr
