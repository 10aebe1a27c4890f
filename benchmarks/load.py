"""An HTTP load generator. It is light, since it shares the machine with the server."""

import contextlib
import json
import os
import re
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

_TIMEOUT = 300  # seconds; a first start compiles the loops
_CONNECTIONS = 8


@contextlib.contextmanager
def started(*command: str | Path) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    """A server's process, and the port of 127.0.0.1 that it says it listens on."""
    env = os.environ | {"STREAM_NB_TOKEN": ""}
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=env, **pipes) as process:
        try:
            log = b""
            while not (found := re.search(rb"Listening on http://127.0.0.1:(\d+)/", log)):
                if not (line := process.stderr.readline()):
                    raise SystemExit(f"The server did not start:\n{log.decode()}")
                log += line
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield process, int(found[1])
        finally:
            process.kill()


def request(path: str, body: Any = None) -> bytes:
    data = b"" if body is None else json.dumps(body).encode()
    head = (
        f"{'POST' if data else 'GET'} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n"
    )
    return head.encode() + data


class Connection(contextlib.AbstractContextManager):
    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), _TIMEOUT)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._answers = self._socket.makefile("rb")
        self.send = self._socket.sendall

    def receive(self) -> bytes:
        status, size = self._answers.readline(), 0
        while len(line := self._answers.readline()) > 2:
            if line.startswith(b"content-length:"):
                size = int(line[15:])
        body = self._answers.read(size)
        if b" 200 " not in status:
            raise SystemExit(f"A request failed: {status!r} {body!r}")
        return body

    def __exit__(self, *_: object) -> None:
        self._answers.close()
        self._socket.close()


def ask(port: int, path: str, body: Any = None) -> Any:
    with Connection(port) as connection:
        connection.send(request(path, body))
        return json.loads(connection.receive())


def throughput(port: int, requests: Sequence[bytes], seconds: float) -> float:
    """Requests a second, over a few connections that each have one under way at all times."""
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(Connection(port)) for _ in range(_CONNECTIONS)]
        done, start = 0, time.perf_counter()
        for connection in connections:
            connection.send(requests[0])
        while time.perf_counter() - start < seconds:
            for connection in connections:
                connection.receive()
                done += 1
                connection.send(requests[done % len(requests)])
        for connection in connections:
            connection.receive()
        return (done + len(connections)) / (time.perf_counter() - start)


def latencies(port: int, requests: Sequence[bytes], rate: int, seconds: float) -> list[float]:
    """Of requests at a steady rate. One that is held up counts from when it was due."""
    found = []
    with Connection(port) as connection:
        start = time.perf_counter()
        for number in range(int(rate * seconds)):
            began = start + number / rate
            if (early := began - time.perf_counter()) > 0:
                time.sleep(early)
                began = time.perf_counter()
            connection.send(requests[number % len(requests)])
            connection.receive()
            found.append(time.perf_counter() - began)
    return found
