"""An HTTP proxy in front of the S3 server, which answers as S3 may on a bad day."""

import contextlib
import http.client
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

_CODES = {403: "AccessDenied", 409: "ConditionalRequestConflict", 500: "InternalError"}


class Fault(NamedTuple):
    """The answer to one conditional write whose path has `pattern`."""

    pattern: str
    status: int
    lands: bool = False  # whether the server gets the request all the same


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        fault = self._next_fault()
        if not fault or fault.lands:
            with contextlib.closing(http.client.HTTPConnection(self.server.target)) as server:
                server.request(self.command, self.path, body, dict(self.headers))
                answer = server.getresponse()
                status, headers, body = answer.status, answer.headers, answer.read()
        if fault:
            status, headers = fault.status, {}
            body = f"<Error><Code>{_CODES[status]}</Code></Error>".encode()
        self.send_response_only(status)
        for name, value in headers.items():
            if name != "Transfer-Encoding":
                self.send_header(name, value)
        if "Content-Length" not in headers:
            self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward  # noqa: N815

    def _next_fault(self):
        faults = self.server.faults
        if faults and self.headers["If-None-Match"] and re.search(faults[0].pattern, self.path):
            return faults.pop(0)
        return None


@contextlib.contextmanager
def running_proxy(url):
    """Each of its `faults` is used once, in order."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as proxy:
        proxy.target, proxy.faults = urlsplit(url).netloc, []
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
