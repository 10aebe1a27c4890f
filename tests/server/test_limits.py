"""Large requests, slow clients, many clients and a slow start."""

import contextlib
import gc
import gzip
import select
import selectors
import socket
import threading

import httpx
import pytest

from stream_nb.evaluation.metrics import Metrics
from stream_nb.learner.learner import Learner
from stream_nb.records.schema import Schema
from stream_nb.server import limits
from stream_nb.server.access import listen
from stream_nb.server.backends import Backend
from stream_nb.server.http_server import serving
from stream_nb.server.model_handle import ModelHandle
from stream_nb.server.predictor import Predictor
from stream_nb.settings import Settings
from tests.server.running import TIMEOUT, wait_for

PROBE = b"GET /healthz HTTP/1.1\r\n\r\n"


class SlowStart(Backend):
    is_starting = False

    def __init__(self):
        super().__init__(
            ModelHandle(Learner(Schema(Settings(label="y"))), Metrics(), lambda _: (1, "id")), None
        )


@pytest.fixture
def start(monkeypatch):
    """Starts a server in this process, with lower limits."""
    monkeypatch.delenv("STREAM_NB_TOKEN", raising=False)
    monkeypatch.setattr(gc, "freeze", lambda: None)

    def start(is_starting=False, **lower):
        for name, value in lower.items():
            monkeypatch.setattr(limits, name, value)
        listener = listen("0", None)
        address = listener.socket.getsockname()
        client = httpx.Client(base_url=listener.url, timeout=TIMEOUT, trust_env=False, verify=False)
        client.backend = SlowStart()
        client.backend.is_starting, client.stop = is_starting, threading.Event()
        client.connect = lambda: stack.enter_context(socket.create_connection(address, TIMEOUT))
        stack.enter_context(serving(client.backend, listener, client.stop))
        return stack.enter_context(client)

    with contextlib.ExitStack() as stack:
        yield start


def is_closed(connection):
    try:
        return bool(select.select([connection], [], [], 0)[0]) and not connection.recv(1 << 16)
    except ConnectionError:
        return True


def test_it_is_ready_only_between_its_start_and_its_stop(start):
    server = start(is_starting=True)
    (early := server.connect()).sendall(b"GET /status HTTP/1.1\r\n\r\n")
    assert [server.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    assert server.get("/readyz").headers["retry-after"] == "1"
    assert not select.select([early], [], [], 0.2)[0]
    server.backend.is_starting = False
    assert b" 200 " in early.recv(100)
    assert server.get("/readyz").status_code == 200
    server.stop.set()
    assert [server.get(path).status_code for path in ("/status", "/readyz")] == [200, 503]


def test_a_slow_body_is_refused(start):
    connection = start(BODY_SECONDS=0.1).connect()
    connection.sendall(b"POST /predict HTTP/1.1\r\nContent-Length: 2\r\n\r\n{")
    assert b" 408 " in connection.recv(100)


@pytest.mark.parametrize(
    "beginning",
    [
        b"GET / HTTP/1.1\r\nSlow: ",
        PROBE + b"GET / HTTP/1.1\r\nSlow: ",
        b"POST /predict HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n",
    ],
    ids=["headers", "later headers", "refused body"],
)
def test_a_trickle_does_not_keep_a_connection(start, beginning):
    connection = start(HEADER_SECONDS=0.2).connect()
    connection.sendall(beginning)

    def trickle():
        with contextlib.suppress(ConnectionError):
            connection.sendall(b"x")
        return is_closed(connection)

    wait_for(trickle)


def test_the_time_for_headers_ends_with_them(start):
    server = start(HEADER_SECONDS=2, is_starting=True)
    patient, trickling = server.connect(), server.connect()
    patient.sendall(b"GET /status HTTP/1.1\r\n")
    server.get("/healthz")
    patient.sendall(b"\r\n")
    trickling.sendall(b"GET /")
    wait_for(lambda: is_closed(trickling))
    server.backend.is_starting = False
    assert b" 200 " in patient.recv(100)


def test_a_client_that_reads_nothing_does_not_keep_its_place(start):
    server = start(UNREAD_SECONDS=0.2, MAX_REQUESTS=1)
    deaf = server.connect()
    deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    deaf.sendall(b"GET /page/plotly.min.js HTTP/1.1\r\n\r\n" * 10)
    with pytest.raises(ConnectionError):
        wait_for(lambda: deaf.sendall(b"\n"))
    wait_for(lambda: server.get("/status").status_code == 200)


def test_with_too_many_connections_the_longest_idle_goes_and_probes_are_answered(start):
    server = start(MAX_CONNECTIONS=4)
    busy, idle = server.connect(), []
    busy.sendall(PROBE + b"POST /predict HTTP/1.1\r\nContent-Length: 2\r\n\r\n{")
    assert b" 200 " in busy.recv(100)
    for _ in range(10):
        idle.append(server.connect())
        idle[-1].sendall(PROBE)
        answer = b""
        while not answer.endswith(b"}\n"):
            answer += idle[-1].recv(1000) or pytest.fail("The probe was dropped.")
        assert b" 200 " in answer
    assert [is_closed(connection) for connection in idle] == [True] * 7 + [False] * 3
    busy.sendall(b"}")
    wait_for(lambda: b"prediction" in (busy.recv(1000) or pytest.fail("It was dropped.")))


def test_a_server_that_cannot_start_stops_the_run_with_its_error(monkeypatch):
    monkeypatch.setattr(Predictor, "warm_up", lambda _: 1 / 0)
    stop = threading.Event()
    with pytest.raises(ZeroDivisionError), serving(SlowStart(), listen("0", None), stop):
        assert stop.wait(TIMEOUT)


@pytest.mark.parametrize("path", ["/predict", "/learn"])
def test_what_is_too_large_is_refused(trained, path):
    with trained.begin_post(path, limits.MAX_BODY_BYTES + 1) as connection:
        assert b" 413 " in connection.recv(100)  # before any of the body is sent
    unannounced = (b" " * (1 << 20) for _ in range((limits.MAX_BODY_BYTES >> 20) + 1))
    assert trained.post(path, content=unannounced).status_code == 413
    assert "10,000" in trained.answer(path, [{"y": "ok"}] * 10_001, status=413)["error"]
    trained.answer(path, gzip.compress(b"{}"), headers={"content-encoding": "gzip"}, status=415)


def test_explanations_have_lower_limits(trained):
    trained.answer("/predict?explain=true", [{}] * 1001, status=413)
    trained.answer("/predict?explain=true", {"note": "word " * 60_000}, status=413)


def test_endless_headers_are_cut_off(trained):
    with trained.connect() as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nLong: ".ljust(limits.MAX_HEADER_BYTES + 1, b"x"))
        assert b" 400 " in connection.recv(100)


def test_too_many_requests_at_once_are_turned_away(trained):
    with contextlib.ExitStack() as stack:
        unfinished = [
            stack.enter_context(trained.begin_post("/predict", 2))
            for _ in range(limits.MAX_REQUESTS + 1)
        ]
        assert b"retry-after" in first_answer(unfinished)
        trained.answer("/predict", {}, status=429)
        trained.answer("/healthz")
    wait_for(lambda: trained.post("/predict", json={}).status_code == 200)


def test_too_many_bytes_at_once_are_turned_away(trained):
    part = b" " * (8 << 20)
    with contextlib.ExitStack() as stack:
        unfinished = [
            stack.enter_context(trained.begin_post("/predict", len(part) + 1))
            for _ in range(limits.MAX_HELD_BYTES // len(part) + 1)
        ]
        for connection in unfinished:
            connection.sendall(part)
        assert b" 429 " in first_answer(unfinished)
    wait_for(lambda: trained.post("/predict", content=b"{}" + part[:-2]).status_code == 200)


def first_answer(connections):
    with selectors.DefaultSelector() as selector:
        for connection in connections:
            selector.register(connection, selectors.EVENT_READ)
        return selector.select(TIMEOUT)[0][0].fileobj.recv(1000)
