"""The `Producer` interface on kafka-python."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from itertools import repeat
from typing import Any

from kafka import (
    KafkaProducer,
    errors,
)

from stream_nb.connectors.kafka import libraries
from stream_nb.connectors.kafka.client import (
    OutgoingMessages,
    Progress,
)
from stream_nb.connectors.kafka.libraries.kafka_python_link import ANSWER_MS, Link, their_offsets
from stream_nb.connectors.kafka.libraries.watchdog import finish_within


class _Lenient(KafkaProducer):  # type: ignore[misc]
    def flush(self, timeout: float | None = None) -> None:
        """It fails after a batch was split, and in an outage it would keep `close` from closing."""
        with suppress(errors.KafkaError):
            super().flush(timeout)


class KafkaPythonProducer:
    def __init__(self, link: Link, transactional_id: str) -> None:
        self._link = link
        with link.our_errors(), ExitStack() as on_failure:
            self._producer = link.open(
                _Lenient,
                transactional_id=transactional_id,
                allow_auto_create_topics=False,
                metrics_enabled=False,
                max_block_ms=2 * ANSWER_MS,
                max_request_size=libraries.LARGEST_MESSAGE,
                batch_size=1 << 18,
                linger_ms=100,  # the end of a transaction sends what waits
                retry_backoff_ms=10,
            )
            on_failure.callback(self.close)
            self._producer.init_transactions()
            on_failure.pop_all()

    def transact(self, letters: Sequence[OutgoingMessages], progress: Progress | None) -> None:
        seconds = self._producer.config["transaction_timeout_ms"] / 1000
        with self._link.our_errors():
            finish_within(seconds, lambda: self._transact(letters, progress))

    def close(self) -> None:
        self._producer.close(timeout=0.1)

    def _transact(self, letters: Sequence[OutgoingMessages], progress: Progress | None) -> None:
        producer, sent = self._producer, list[Any]()
        producer.begin_transaction()
        try:
            for topic, keys, values, headers in letters:
                lists = map(_header_list, headers) if headers else repeat(None)
                sent.extend(map(producer.send, repeat(topic), values, keys, lists))
        finally:
            producer.flush()
            for future in sent:  # only they tell of a failure, and of its first cause
                if future.exception or not future.is_done:
                    future.get()
        if progress:
            proof = progress.share.proof if progress.share else progress.group
            producer.send_offsets_to_transaction(
                their_offsets(progress.offsets, progress.note), proof
            )
        producer.commit_transaction()


def _header_list(headers: Collection[tuple[str, bytes | None]]) -> list[tuple[str, bytes]]:
    return [(name, value or b"") for name, value in headers]  # it cannot send a null
