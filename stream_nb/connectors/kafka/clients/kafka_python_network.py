"""A network layer for kafka-python that reports a refused login or certificate, and throttling.

The library only logs those and goes on, so they would look like an outage. This is the one
file that relies on its internals, and the reason for the upper bound on its version.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from weakref import WeakSet

from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector


def skip_close_at_exit(producer: Any) -> None:
    """The library would wait two seconds more for a broker that a stopped run has given up on."""
    producer._unregister_cleanup()


def open_network(
    is_auth_failure: Callable[[Exception], bool],
    on_throttle: Callable[[], None],
    timeout_ms: int,
    settings: Mapping[str, Any],
) -> Any:
    """For a client's `kafka_client` setting. `is_auth_failure` sees why each connection ends."""
    # The clients do not accept these two, and their defaults block a call for up to 30 seconds.
    timeouts = ("socket_connection_setup_timeout_ms", "socket_connection_setup_timeout_max_ms")
    settings = {**settings, **dict.fromkeys(timeouts, timeout_ms)}
    selector = NetworkSelector(**settings)
    manager = _ConnectionManager(is_auth_failure, on_throttle, selector, settings)
    return KafkaNetClient(selector, manager)


class _ConnectionManager(KafkaConnectionManager):  # type: ignore[misc]
    def __init__(
        self,
        is_auth_failure: Callable[[Exception], bool],
        on_throttle: Callable[[], None],
        selector: Any,
        settings: Mapping[str, Any],
    ) -> None:
        self._is_auth_failure, self._watched = is_auth_failure, WeakSet[Any]()
        self._on_throttle = on_throttle
        super().__init__(selector, **settings)

    def get_connection(self, *arguments: Any, **options: Any) -> Any:
        connection = super().get_connection(*arguments, **options)
        if connection not in self._watched:
            self._watched.add(connection)
            connection.close_future.add_errback(self._on_connection_lost)
            connection.pause = partial(self._pause, connection.pause)
        return connection

    def _pause(self, pause: Callable[[str], None], reason: str) -> None:
        if reason == "throttle":
            self._on_throttle()
        pause(reason)

    def _on_connection_lost(self, error: Exception) -> None:
        if self._is_auth_failure(error) and not self.bootstrapped:
            self.close()  # ends the attempts

    async def _build_transport(self, node: Any, **options: Any) -> Any:
        """The library drops bytes that it reads together with a hang-up, as a refusal's are."""
        transport = await super()._build_transport(node, **options)
        receive, deferred = transport._sock_recv, list[Exception]()

        def bytes_first() -> tuple[bytes, Exception | None]:
            data, error = (b"", deferred.pop()) if deferred else receive()
            deferred.extend([error] if data and error else [])
            return data, None if data else error

        transport._sock_recv = bytes_first
        return transport
