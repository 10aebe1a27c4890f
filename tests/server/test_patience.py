"""Slow clients, many clients and a slow start. The server is in this process, with low limits."""

import contextlib
import gc
import select
import socket
import threading

import httpx
import pytest

from stream_nb.evaluation.metrics import Metrics
from stream_nb.learner.learner import Learner
from stream_nb.records.schema import Schema
from stream_nb.server import limits
from stream_nb.server.address import open_door
from stream_nb.server.running import serving
from stream_nb.server.subject import Subject
from stream_nb.settings import Settings
from tests.server.running import PATIENCE, wait_for

PROBE = b"GET /healthz HTTP/1.1\r\n\r\n"


@pytest.fixture
def start(monkeypatch):
    monkeypatch.delenv("STREAM_NB_TOKEN", raising=False)
    monkeypatch.setattr(gc, "freeze", lambda: None)

    def start(is_recovering=False, **lower):
        for name, value in lower.items():
            monkeypatch.setattr(limits, name, value)
        door = open_door("0", None)
        address = door.listener.getsockname()
        client = httpx.Client(base_url=door.url, timeout=PATIENCE, trust_env=False, verify=False)
        client.subject = Subject(Learner(Schema(Settings(label="y"))), Metrics(), None)
        client.subject.is_recovering, client.stop = is_recovering, threading.Event()
        client.connect = lambda: stack.enter_context(socket.create_connection(address, PATIENCE))
        stack.enter_context(serving(client.subject, door, client.stop))
        return stack.enter_context(client)

    with contextlib.ExitStack() as stack:
        yield start


def is_closed(connection):
    try:
        return bool(select.select([connection], [], [], 0)[0]) and not connection.recv(1 << 16)
    except ConnectionError:
        return True


def test_it_is_ready_only_between_its_start_and_its_stop(start):
    server = start(is_recovering=True)
    (early := server.connect()).sendall(b"GET /status HTTP/1.1\r\n\r\n")
    assert [server.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    assert server.get("/readyz").headers["retry-after"] == "1"
    assert not select.select([early], [], [], 0.2)[0]
    server.subject.is_recovering = False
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
    server = start(HEADER_SECONDS=2, is_recovering=True)
    patient, trickling = server.connect(), server.connect()
    patient.sendall(b"GET /status HTTP/1.1\r\n")
    server.get("/healthz")
    patient.sendall(b"\r\n")
    trickling.sendall(b"GET /")
    wait_for(lambda: is_closed(trickling))
    server.subject.is_recovering = False
    assert b" 200 " in patient.recv(100)


def test_a_client_that_reads_nothing_does_not_keep_its_place(start):
    server = start(UNREAD_SECONDS=0.2, MAX_REQUESTS=1)
    deaf = server.connect()
    deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    deaf.sendall(b"GET /page/plotly.min.js HTTP/1.1\r\n\r\n" * 10)
    with pytest.raises(ConnectionError):
        wait_for(lambda: deaf.sendall(b"\n"))
    wait_for(lambda: server.get("/status").status_code == 200)


def test_too_many_connections_are_refused_and_then_dropped(start):
    server = start(MAX_CONNECTIONS=3, MAX_SOCKETS=4)
    held = []
    for _ in range(2):
        held.append(server.connect())
        held[-1].sendall(PROBE + b"POST /predict HTTP/1.1\r\nContent-Length: 2\r\n\r\n")
        assert b" 200 " in held[-1].recv(100)
    assert server.get("/healthz").status_code == 503
    held += [server.connect() for _ in range(3)]
    with pytest.raises(httpx.TransportError):
        server.get("/healthz")
    for connection in held:
        connection.close()

    def answers():
        with contextlib.suppress(httpx.TransportError):
            return server.get("/healthz").status_code == 200

    wait_for(answers)
