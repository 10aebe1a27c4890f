"""uvicorn's HTTP protocol, with the limits on connections that it has no setting for.

No middleware can keep them, since they apply before a request has all its headers. This is the one
file that uses uvicorn's private API, and the reason why pyproject.toml bounds its version.
"""

import asyncio
import math
import time

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from stream_nb.server import limits


class LimitedProtocol(HttpToolsProtocol):
    """One connection. It is closed if its headers are slow or endless, or if it reads nothing."""

    _last_request = 0.0
    _head_bytes: int | None = 0  # None while a body is being read
    _reading_ends: asyncio.TimerHandle | None = None
    _writing_ends: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._last_request = time.monotonic()
        self.timeout_keep_alive_task = self.loop.call_later(  # uvicorn's starts with an answer
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )
        if len(self.connections) > limits.MAX_CONNECTIONS:
            self._drop_longest_idle()

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if (self._head_bytes or 0) > limits.MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over {limits.MAX_HEADER_BYTES >> 10} KiB.")
        # Each byte stops uvicorn's idle timer: one of unfinished headers, or of a refused body.
        if not self._reading_ends and self._is_idle:
            self._reading_ends = self.loop.call_later(limits.HEADER_SECONDS, self.transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        for timer in filter(None, (self._reading_ends, self._writing_ends)):
            timer.cancel()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch_writing(math.inf)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._writing_ends:
            self._writing_ends.cancel()

    def on_headers_complete(self) -> None:
        if self._reading_ends:
            self._reading_ends.cancel()
        self._head_bytes = self._reading_ends = None
        self._last_request = time.monotonic()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    @property
    def _is_idle(self) -> bool:
        return not self.cycle or self.cycle.response_complete

    def _drop_longest_idle(self) -> None:
        """The new connection may be a health probe, which a busy server must still answer."""
        idle = [c for c in self.connections if isinstance(c, LimitedProtocol) and c._is_idle]
        oldest = min(idle, key=lambda connection: connection._last_request)
        self.connections.discard(oldest)
        oldest.transport.abort()

    def _watch_writing(self, before: float) -> None:
        if (unsent := self.transport.get_write_buffer_size()) < before:
            seconds = limits.UNREAD_SECONDS
            self._writing_ends = self.loop.call_later(seconds, self._watch_writing, unsent)
        else:
            self.transport.abort()
