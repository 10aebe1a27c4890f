"""A server in a process of its own, on a free port of this machine."""

import contextlib
import os
import re
import socket
import tempfile
import time

import httpx

from tests.cli import Process

TIMEOUT = 180  # seconds; a first start compiles the loops


def wait_for(condition):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, "Waited in vain."
        time.sleep(0.05)
    return value


class Server(httpx.Client):
    def __init__(self, process, log):
        self.process, self._log = process, log
        self.url = wait_for(self._listening)[1]
        self.port = httpx.URL(self.url).port
        super().__init__(base_url=self.url, timeout=TIMEOUT, trust_env=False, verify=False)

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 24, 0).decode()

    def answer(self, path, body=None, status=200, **options):
        """The JSON of a GET or, given a body, of a POST."""
        given = {"content" if isinstance(body, bytes) else "json": body}
        response = self.request("GET" if body is None else "POST", path, **given, **options)
        assert response.status_code == status, response.text
        return response.json()

    def feed(self, text):
        self.process.stdin.write(text.encode())
        self.process.stdin.flush()

    def wait_for_records(self, records):
        wait_for(lambda: self.answer("/status")["records"] == records)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), TIMEOUT)

    def begin_post(self, path, size, body=b""):
        """A connection that has sent the headers for so many bytes, and then `body`."""
        connection = self.connect()
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size}\r\n\r\n"
        connection.sendall(head.encode() + body)
        return connection

    def stop(self):
        self.process.terminate()
        assert self.process.wait(TIMEOUT) == 0, self.log

    def _listening(self):
        assert self.process.poll() is None, self.log
        return re.search(r"Listening on (http://[^/]+)/", self.log)


@contextlib.contextmanager
def running(*arguments, token=None, port=0, **options):
    """Leaving the block kills the process, as `kill -9` does."""
    env = os.environ | {"STREAM_NB_TOKEN": token or ""}
    with (
        tempfile.TemporaryFile() as log,
        Process(*arguments, "--http", port, stderr=log, env=env, **options) as process,
        Server(process, log) as server,
    ):
        yield server
        assert "Traceback" not in server.log, server.log
