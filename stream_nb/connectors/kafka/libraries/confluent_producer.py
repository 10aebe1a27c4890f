"""The `Producer` interface on confluent-kafka."""

from collections import deque
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import confluent_kafka as library
from confluent_kafka import KafkaError, KafkaException

from stream_nb.connectors.kafka import libraries
from stream_nb.connectors.kafka.client import OutgoingMessages, Progress
from stream_nb.connectors.kafka.libraries import ANSWER_SECONDS
from stream_nb.connectors.kafka.libraries.confluent_link import Link, their_offsets
from stream_nb.connectors.kafka.libraries.watchdog import finish_within

_PRODUCER = {
    "partitioner": "murmur2_random",  # as Java and kafka-python place a key
    "message.max.bytes": libraries.LARGEST_MESSAGE,
    "batch.size": 1 << 18,
    "queue.buffering.max.messages": 0,  # no limit, as the sink has one
    "retry.backoff.ms": 10,
    "delivery.report.only.error": True,
}


class ConfluentProducer:
    def __init__(self, link: Link, transactional_id: str, consumer_of: Any) -> None:
        self._link, self._consumer_of = link, consumer_of
        self._failures = failures = deque[KafkaError]()
        self._producer = link.open(
            library.Producer,
            _PRODUCER
            | {
                "transactional.id": transactional_id,
                "on_delivery": lambda error, _: None if failures else failures.append(error),
            },
        )
        with link.our_errors():
            self._producer.init_transactions(2 * ANSWER_SECONDS)

    def transact(self, letters: Sequence[OutgoingMessages], progress: Progress | None) -> None:
        finish_within(self._link.transaction_seconds, lambda: self._transact(letters, progress))

    def close(self) -> None:
        self._producer.purge(blocking=False)
        del self._producer

    def _transact(self, letters: Sequence[OutgoingMessages], progress: Progress | None) -> None:
        producer = self._producer
        with self._link.our_errors():
            producer.begin_transaction()
            try:
                for each in letters:
                    self._send(each)
                if progress:
                    share = progress.share
                    proof = (
                        share.proof
                        if share
                        else self._consumer_of(progress.group).consumer_group_metadata()
                    )
                    offsets = their_offsets(progress.offsets, progress.note)
                    producer.send_offsets_to_transaction(
                        offsets, proof, self._link.transaction_seconds
                    )
                producer.commit_transaction(self._link.transaction_seconds)
            except KafkaException:
                producer.poll(0)
                if self._failures:  # the first cause
                    raise KafkaException(self._failures[0]) from None
                raise

    def _send(self, letters: OutgoingMessages) -> None:
        topic, keys, values, headers = letters
        produce = self._producer.produce
        if headers:
            for key, value, each in zip(keys, values, headers, strict=True):
                produce(topic, value, key, headers=list(each))
        else:
            deque(map(produce, repeat(topic), values, keys), maxlen=0)
