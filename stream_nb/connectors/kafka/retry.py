"""Calling a service that may not answer: when to retry, when to give up, and how to stop."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Self, TypeVar

from stream_nb.connectors.kafka.client import ExplainedError, UnavailableError
from stream_nb.connectors.source import TICK, SourceConfig
from stream_nb.errors import StreamNBError

log = logging.getLogger(__name__)

Result = TypeVar("Result")

# All in seconds.
GIVE_UP_AFTER = 30.0  # for a run with an end; a live one waits for ever
_FIRST_DELAY = 0.25
_LONGEST_DELAY = 4.0
_WARN_EVERY = 60.0
_PROBE_TIMEOUT = 1.0
_CLOSE_TIMEOUT = 0.3


class ShutdownError(StreamNBError):
    """The run was told to stop while it waited for a service."""


class Retry:
    """The calls to one service, with backoff between failures.

    The libraries' calls cannot be interrupted, and some never return when a broker restarts. So
    `call` runs each in a daemon thread, which a run that is told to stop leaves behind. With a
    `probe`, that run goes on waiting for as long as the service answers the probe.
    """

    def __init__(
        self,
        service: str,
        cure: str,
        config: SourceConfig,
        probe: Callable[[], object] | None = None,
    ) -> None:
        self._service, self._cure, self._probe = service, cure, probe
        self._stop, self._bounded = config.stop, config.until_end
        self._delay = self._retry_at = self._warn_at = self._stalled = 0.0
        self._explained: ExplainedError | None = None  # the last failure, if it gave its cause
        self._abandoned: Future[Any] | None = None

    @classmethod
    def for_brokers(
        cls, brokers: str, config: SourceConfig, probe: Callable[[], object] | None = None
    ) -> Self:
        cure = (
            "Check that the broker is running, that its advertised address can be reached from "
            "here, and that security.protocol is that of its listener"
        )
        return cls(f"Kafka at {brokers}", cure, config, probe)

    @property
    def failing(self) -> bool:
        return self._delay > 0

    @property
    def backing_off(self) -> bool:
        return time.monotonic() < self._retry_at

    def call(self, function: Callable[[], Result], timeout: float = math.inf) -> Result:
        """One attempt. Raises `UnavailableError` after `timeout`, or `ShutdownError`."""
        if self._abandoned:
            raise self._shutdown_error()
        future, deadline = _in_background(function), time.monotonic() + timeout
        while not wait([future], TICK).done:
            if time.monotonic() > deadline:
                raise UnavailableError(f"the request did not end within {timeout:g} seconds")
            if self._stop.is_set() and not self._worth_waiting_for(future):
                self._abandoned = future
                raise self._shutdown_error()
        return future.result()

    def until_success(self, attempt: Callable[[], Result]) -> Result:
        """Repeat the attempt until it works. After a stop, it gets one more chance."""
        while True:
            started, last = time.monotonic(), self._stop.is_set()
            try:
                result = attempt()
            except UnavailableError as error:
                if last:
                    raise self._shutdown_error() from None
                self.failed(error)
                self._stop.wait(self._delay)
                self.stalled(time.monotonic() - started)
            else:
                self.succeeded()
                self.progressed()
                return result

    def close(self, close_client: Callable[[], None]) -> None:
        """Close the client once no call uses it. A run that is stopping waits only briefly."""

        def close_when_unused() -> None:
            wait([self._abandoned] if self._abandoned else [])
            close_client()

        future = _in_background(close_when_unused)
        known_down = self.failing or bool(self._abandoned and self._probe)
        while not wait([future], TICK if known_down else _CLOSE_TIMEOUT).done:
            if self._stop.is_set():
                return
        future.result()

    def failed(self, error: UnavailableError) -> None:
        now, before = time.monotonic(), self._explained
        self._explained = error if isinstance(error, ExplainedError) else None
        if now >= self._warn_at or (self._explained and not before):
            silent = f"{self._service} is not answering ({error}). Retrying. {self._cure}."
            log.warning("%s", f"{error} Retrying." if self._explained else silent)
            self._warn_at = now + _WARN_EVERY
        self._delay = min(2 * self._delay or _FIRST_DELAY, _LONGEST_DELAY)
        self._retry_at = now + self._delay

    def succeeded(self) -> None:
        if self.failing and not self._explained:
            log.info("%s is answering again.", self._service)
        self._explained = None
        self._delay = self._warn_at = 0.0

    def progressed(self) -> None:
        self._stalled = 0.0

    def stalled(self, seconds: float) -> None:
        """Count time without progress, as with a dead broker or a leaderless partition."""
        self._stalled += seconds
        if self._bounded and self._stalled > GIVE_UP_AFTER:
            silent = (
                f"{self._service} has served nothing for {GIVE_UP_AFTER:g} seconds. {self._cure}, "
                "then run the command again."
            )
            raise StreamNBError(str(self._explained or silent))

    def _worth_waiting_for(self, future: Future[Any]) -> bool:
        if self._probe is None:
            return False
        probe = _in_background(self._probe)
        wait([future, probe], _PROBE_TIMEOUT, FIRST_COMPLETED)
        return future.done() or (probe.done() and probe.exception() is None)

    def _shutdown_error(self) -> ShutdownError:
        return ShutdownError(
            f"Stopped while {self._service} was not answering. {self._cure}, then run the command "
            "again."
        )


def _in_background(function: Callable[[], Result]) -> Future[Result]:
    """Unlike an executor's, this thread does not keep the process from exiting."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:  # noqa: BLE001 - raised again by `result`
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
