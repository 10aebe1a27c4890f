"""A topic for one test to fill, read and change."""

import json
import time
import uuid
from contextlib import closing, suppress

from kafka import (
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    OffsetSpec,
    TopicPartition,
)
from kafka.errors import KafkaError, RetriableError


def wait_until(condition, what, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout} seconds for {what}.")
        time.sleep(0.05)


class ScratchTopic:
    """Each method returns once a reader would see its effect."""

    def __init__(self, address, name):
        self.address, self._servers = address, address.split(",")
        self.name = name
        self.url = f"kafka://{address}/{name}"
        self.partitions = 0

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self._servers))

    def producer(self, **settings):
        settings = {"linger_ms": 20, "batch_size": 1 << 18} | settings
        return closing(KafkaProducer(bootstrap_servers=self._servers, **settings))

    def create(self, partitions=1, configs=None):
        layout = {"num_partitions": partitions, "configs": configs or {}}
        layout["replication_factor"] = len(self._servers)
        with self.admin() as admin:
            admin.create_topics({self.name: layout})
        self._await_leaders(partitions)

    def grow(self, partitions):
        with self.admin() as admin:
            admin.create_partitions({self.name: partitions})
        self._await_leaders(partitions)

    def delete(self):
        with self.admin() as admin:
            admin.delete_topics([self.name])
            wait_until(lambda: self.name not in admin.list_topics(), "the topic to go")

    def delete_before(self, offset, partition=0):
        """Do what retention does."""
        with self.admin() as admin:
            admin.delete_records({TopicPartition(self.name, partition): offset})

    def produce(
        self, values, *, partition=None, keys=None, timestamps=None, headers=None, **settings
    ):
        """Send dicts as JSON, bytes as they are and None as a tombstone.

        `partition` is one for all, or a list. Without it they are dealt to the partitions in turn.
        `settings` go to the producer.
        """
        with self.producer(**settings) as producer:
            self._send(producer, values, partition, keys, timestamps, headers)

    def transact(self, values, *, commit):
        """Send the values in one transaction, then commit or abort it."""
        with self.producer(transactional_id=uuid.uuid4().hex) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            self._send(producer, values)
            producer.commit_transaction() if commit else producer.abort_transaction()
        # The markers are written after the producer has had its answer.
        wait_until(lambda: self.ends("read_committed") == self.ends(), "the transaction to end")

    def messages(self):
        """What a read_committed reader finds, partition by partition."""
        ends, found = self.ends("read_committed"), []
        settings = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        consumer = KafkaConsumer(
            bootstrap_servers=self._servers,
            fetch_max_wait_ms=10,
            max_poll_records=10_000,
            **settings,
        )

        def poll():
            for batch in consumer.poll(100).values():
                found.extend(batch)
            return all(consumer.position(key) >= ends[key.partition] for key in keys)

        with closing(consumer):
            consumer.assign(keys := [TopicPartition(self.name, number) for number in ends])
            wait_until(poll, "the topic's end", timeout=600)
        return sorted(found, key=lambda message: (message.partition, message.offset))

    def records(self):
        return [json.loads(message.value) for message in self.messages()]

    def commits(self, group):
        """A group's offsets in this topic, with their metadata, by partition."""
        with suppress(RetriableError), self.admin() as admin:
            found = admin.list_group_offsets(group)[group]
            return {key.partition: at for key, at in found.items() if key.topic == self.name}
        return {}

    def reset(self, group, offset):
        """Do what Kafka's tool does to a group's offset in the first partition."""
        with self.admin() as admin:
            offsets = {TopicPartition(self.name, 0): OffsetAndMetadata(offset, "")}
            admin.alter_group_offsets(group, offsets)

    def committed(self, group):
        """The sum of a group's offsets in this topic."""
        return sum(max(at.offset, 0) for at in self.commits(group).values())

    def _send(self, producer, values, partition=None, keys=None, timestamps=None, headers=None):
        if not isinstance(partition, list):
            partition = [
                i % self.partitions if partition is None else partition for i in range(len(values))
            ]
        sent = [
            producer.send(
                self.name,
                json.dumps(value).encode() if isinstance(value, dict) else value,
                key=keys[i] if keys else b"",  # the producer refuses a message with neither
                partition=partition[i],
                headers=list(headers[i].items()) if headers else None,
                timestamp_ms=timestamps[i] if timestamps else None,
            )
            for i, value in enumerate(values)
        ]
        producer.flush()
        for future in sent:
            future.get()  # flush() does not report failures

    def ends(self, isolation="read_uncommitted"):
        asked = {TopicPartition(self.name, n): OffsetSpec.LATEST for n in range(self.partitions)}
        with self.admin() as admin:
            found = admin.list_partition_offsets(asked, isolation_level=isolation)
        return {source.partition: answer.offset for source, answer in found.items()}

    def _await_leaders(self, partitions):
        def all_are_led():
            try:
                return len(self.ends()) == partitions
            except KafkaError:
                return False

        self.partitions = partitions
        wait_until(all_are_led, "the partitions' leaders")
