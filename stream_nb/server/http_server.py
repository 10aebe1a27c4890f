"""Runs uvicorn in a thread of its own, while the caller's thread learns or follows snapshots."""

import asyncio
import contextlib
import gc
import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import uvicorn
import uvloop
from starlette.types import ASGIApp

from stream_nb.connectors.source import TICK
from stream_nb.evaluation.monitor import Monitor
from stream_nb.server.access import Listener
from stream_nb.server.backends import Backend
from stream_nb.server.predictor import Predictor
from stream_nb.server.protocol import LimitedProtocol
from stream_nb.server.routes import build_app

log = logging.getLogger(__name__)

_GRACE = 0.4  # seconds that requests get after a signal, and again after the last snapshot


@contextlib.contextmanager
def serving(backend: Backend, listener: Listener, stop: threading.Event) -> Iterator[None]:
    """Once `stop` is set the server is no longer ready, but it listens until the block ends.

    If the server fails it sets `stop`, and its error is raised at the end of the block.
    """
    started = asyncio.Event()
    app = build_app(
        backend, listener.token, started, lambda: started.is_set() and not stop.is_set()
    )
    server = _uvicorn_server(app)

    async def run() -> None:
        lifecycle = asyncio.create_task(_lifecycle(backend, started, stop))
        lifecycle.add_done_callback(lambda _: stop.set())
        try:
            await server.serve([listener.socket])
        finally:
            stop.set()
            backend.model.close()
        if lifecycle.done():
            lifecycle.result()

    log.info("Listening on %s", listener.url)
    with ThreadPoolExecutor(1, "http") as thread:
        ended = thread.submit(lambda: uvloop.run(run()))
        try:
            yield
        finally:
            stop.set()
            backend.close()
            server.should_exit = True
    ended.result()


def _uvicorn_server(app: ASGIApp) -> uvicorn.Server:
    logging.getLogger("uvicorn").handlers = logging.getLogger("stream_nb").handlers
    config = uvicorn.Config(
        app,
        http=LimitedProtocol,
        ws="none",
        lifespan="off",
        interface="asgi3",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_config=None,
        log_level="error",
        timeout_graceful_shutdown=_GRACE,  # type: ignore[arg-type]  # it goes to asyncio.timeout
    )
    return uvicorn.Server(config)


async def _lifecycle(backend: Backend, started: asyncio.Event, stop: threading.Event) -> None:
    """Opens the server to requests, samples its rate each second, and ends slow work at a stop."""
    uncounted = Monitor(backend.model.learner)
    await asyncio.to_thread(Predictor(backend.model, uncounted).warm_up)
    while backend.is_starting and not stop.is_set():
        await asyncio.sleep(0.01)
    gc.freeze()  # else each collection walks all that numba and polars have loaded
    if not backend.is_starting:
        started.set()
    sampled = time.monotonic()
    while not stop.is_set():
        await asyncio.sleep(TICK)
        if time.monotonic() > sampled + 1:
            sampled = time.monotonic()
            backend.sample()
    await asyncio.sleep(_GRACE)
    backend.model.close()
