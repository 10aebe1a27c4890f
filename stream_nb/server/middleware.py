"""What every request goes through: the access check, the limits on load and size, and timing."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stream_nb.server import limits
from stream_nb.server.access import check_access
from stream_nb.server.messages import RefusedError

Endpoint = Callable[[Request], Awaitable[Response]]

PROBES = frozenset({"/healthz", "/readyz"})


@dataclass
class Middleware:
    """An ASGI app around FastAPI's.

    It reads the body of a post to one of the `direct` endpoints into `scope["body"]`, and calls the
    endpoint itself. Through FastAPI, /predict answers half as many requests a second.
    """

    app: ASGIApp
    token: str | None = field(repr=False)
    public: frozenset[str]  # the paths that need no token
    direct: Mapping[str, Endpoint]
    started: asyncio.Event  # requests wait for it, so none sees a model that is still recovering
    observe: Callable[[str, int, float], None]  # path, status, seconds
    refused: Callable[[str, bytes, RefusedError], None]  # a direct endpoint's path, and the body
    _requests: int = 0
    _held_bytes: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.perf_counter(), 500
        scope["held"] = 0
        self._requests += 1
        try:
            status = await self._answer(scope, receive, send)
        except RefusedError as error:
            status = error.status
            await error.response()(scope, receive, send)
        except asyncio.CancelledError:  # the server is stopping, and has waited long enough
            status = 503
            # The answer may have begun, and the client may have stopped reading it.
            with contextlib.suppress(RuntimeError, TimeoutError):
                async with asyncio.timeout(0):
                    refusal = RefusedError(status, "The server has stopped.")
                    await refusal.response()(scope, receive, send)
        finally:
            self._requests -= 1
            self._held_bytes -= scope["held"]
            self.observe(scope["path"], status, time.perf_counter() - began)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> int:
        path, headers = scope["path"], dict(scope["headers"])
        check_access(headers, self.token, path in self.public)
        if self._requests > limits.MAX_REQUESTS and path not in PROBES:
            raise _overloaded()
        if path in self.public:
            return await self._call_app(scope, receive, send)
        if not self.started.is_set():
            await self.started.wait()
        if scope["method"] != "POST" or path not in self.direct:
            return await self._call_app(scope, receive, send)
        try:
            scope["body"] = await self._read_body(scope, receive, headers)
            response = await self.direct[path](Request(scope))
        except RefusedError as refusal:
            self.refused(path, scope.get("body", b""), refusal)
            raise
        await response(scope, receive, send)
        return response.status_code

    async def _call_app(self, scope: Scope, receive: Receive, send: Send) -> int:
        status = 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        await self.app(scope, receive, noting_status)
        return status

    async def _read_body(
        self, scope: Scope, receive: Receive, headers: Mapping[bytes, bytes]
    ) -> bytes:
        _check_size(int(headers.get(b"content-length", 0)))
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise RefusedError(415, "The body is compressed. Send it as plain JSON.")
        parts, more = [], True
        try:
            async with asyncio.timeout(limits.BODY_SECONDS):
                while more:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise RefusedError(400, "The client left before its body was whole.")
                    parts.append(message["body"])
                    more = message["more_body"]
                    self._hold(scope, len(message["body"]))
        except TimeoutError:
            raise RefusedError(408, f"The body took over {limits.BODY_SECONDS:g} s.") from None
        return b"".join(parts)

    def _hold(self, scope: Scope, size: int) -> None:
        scope["held"] += size
        self._held_bytes += size
        _check_size(scope["held"])
        if self._held_bytes > limits.MAX_HELD_BYTES:
            raise _overloaded()


def _check_size(size: int) -> None:
    if size > limits.MAX_BODY_BYTES:
        mebibytes = limits.MAX_BODY_BYTES >> 20
        raise RefusedError(
            413, f"The body is larger than {mebibytes} MiB. Send the records in parts."
        )


def _overloaded() -> RefusedError:
    return RefusedError(429, "Too many requests are under way. Try again in a second.")
