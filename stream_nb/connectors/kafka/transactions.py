"""Writing messages exactly once: each transaction also commits the input's offsets to a group.

The metadata of those offsets names the run and the transaction. It shows a process whose
transaction failed whether that went through after all, and whether another has taken its place.
"""

import logging
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from stream_nb.connectors.kafka.address import Address
from stream_nb.connectors.kafka.client import (
    Assignment,
    Committed,
    GroupCommit,
    OutgoingMessages,
    Producer,
    StaleGenerationError,
    TooLargeError,
    TopicDescription,
    TopicPartition,
    UnavailableError,
)
from stream_nb.connectors.kafka.clients import connect
from stream_nb.connectors.kafka.commit_metadata import (
    CommitMetadata,
    check_owner,
    recency,
    related_commits,
)
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.kafka.retry import Retry
from stream_nb.connectors.source import Positions, SourceConfig
from stream_nb.errors import SettingsError, StreamNBError

log = logging.getLogger(__name__)

_MAX_FILES = 8  # bookmarks in one commit's metadata, for which brokers allow 4,096 bytes


class Transaction(NamedTuple):
    """All messages for the input up to `offsets`, and up to the bookmarks in `files`."""

    messages: Sequence[OutgoingMessages]
    offsets: Mapping[TopicPartition, int]
    files: Positions
    assignment: Assignment | None = None  # under which a group member read that input


class TransactionalWriter:
    """Commits transactions, and after `open` knows what earlier runs of a learner have sent.

    A learner is the only writer for its group. The members of a group write side by side. Any
    other run has a temporary group, which only records whether each transaction went through.
    """

    def __init__(
        self,
        outputs: Address,
        inputs: Sequence[Address],
        config: SourceConfig,
        options: KafkaOptions,
    ) -> None:
        self._outputs, self._inputs, self._config, self._options = outputs, inputs, config, options
        self._is_learner = bool(options.group and not options.is_member)
        self._run, self._serial = uuid.uuid4().hex[:16], 0
        self._group = options.group or f"stream-nb.{self._run}"
        self._transactional_id = f"{self._group}.{self._run}" if options.is_member else self._group
        self._client = connect(outputs, options.properties)
        probe = partial(self._client.describe, (outputs.topics or inputs[0].topics)[0])
        self._retry = Retry.for_brokers(outputs.brokers, config, probe)
        self._producer: Producer | None = None
        self._output_ids: dict[str, str] = {}
        self._inherited: list[Committed] = []  # what the group held when this run took over
        self._refused: Assignment | None = None
        self._files_sent_to: set[str] = set()
        self.batch_size = self._client.batch_size
        # What earlier runs have sent: by topic the input's offsets, and the files' bookmarks.
        self.sent_before: dict[str, dict[TopicPartition, int]] = {t: {} for t in outputs.topics}
        self.files: Positions = {}
        self.has_files: frozenset[str] = frozenset()  # the topics for which `files` holds

    def open(self) -> None:
        self._retry.until_success(partial(self._retry.call, self._take_over))
        if resumed := {partition: 0 for sent in self.sent_before.values() for partition in sent}:
            self.commit(Transaction([], resumed, {}))  # marks the group's offsets as this run's

    def commit(self, transaction: Transaction) -> None:
        """Return once the messages are sent, or are another generation's to send."""
        messages, offsets, files, assignment = transaction
        if assignment and assignment is self._refused:
            return
        if not (offsets or self._options.is_member) and (messages or self._is_learner):
            offsets = {self._anchor: 0}
        if not offsets:
            return
        self._serial += 1
        self.files = dict([*(self.files | files).items()][-_MAX_FILES:])
        if files:
            self._files_sent_to = set(self._outputs.topics)
        committed = {partition: self._to_commit(partition, at) for partition, at in offsets.items()}
        commit = GroupCommit(self._group, committed, assignment)
        self._retry.until_success(partial(self._attempt, messages, commit))

    def close(self) -> None:
        self._retry.close(self._close_clients)

    @property
    def _anchor(self) -> TopicPartition:
        """Metadata needs an offset to go with. Where the input has none, the output lends one."""
        return self._outputs.topics[0], 0

    def _take_over(self) -> None:
        outputs = {topic: self._describe_or_create(topic) for topic in self._outputs.topics}
        self._output_ids = {topic: each.topic_id or topic for topic, each in outputs.items()}
        partitions = self._input_partitions(list(outputs.values())) if self._options.group else []
        self._new_producer()  # from here on, no earlier run of this group can commit
        if not self._is_learner:
            return
        partitions += [(topic, 0) for topic in self._outputs.topics]
        own = self._client.committed(self._group, partitions)
        self._inherited = list(own.values())
        check_owner(self._group, self._inherited, "learn")
        if not self._config.again:
            self._resume([*related_commits(self._client, self._options, partitions), *own.items()])

    def _resume(self, commits: list[tuple[TopicPartition, Committed]]) -> None:
        ids = self._output_ids
        for partition, committed in sorted(commits, key=lambda each: recency(each[1])):
            metadata = CommitMetadata.of(committed, list(ids.values()))
            for topic in (topic for topic in ids if ids[topic] in metadata.sent):
                self.sent_before[topic][partition] = metadata.sent[ids[topic]]
            if metadata.files and (topics := {t for t in ids if ids[t] in metadata.files_sent_to}):
                self.files |= metadata.files
                self._files_sent_to = topics
        self.has_files = frozenset(self._files_sent_to)

    def _to_commit(self, partition: TopicPartition, offset: int) -> Committed:
        """An offset never moves back while a learner repeats the work since its snapshot."""
        sent = {
            self._output_ids[topic]: max(offset, before.get(partition, 0))
            for topic, before in self.sent_before.items()
        }
        metadata = CommitMetadata(
            "learn" if self._is_learner else "predict",
            self._run,
            self._serial,
            time.time(),
            sent,
            self.files,
            [self._output_ids[topic] for topic in self._files_sent_to],
        )
        return Committed(max(sent.values(), default=offset), metadata.encode())

    def _describe_or_create(self, topic: str) -> TopicDescription:
        if found := self._client.describe(topic):
            return found
        self._client.create(topic)
        log.info("Created the topic %s, with the cluster's defaults.", topic)
        for _ in range(100):  # the brokers hear of it a moment later
            if found := self._client.describe(topic):
                return found
            self._config.stop.wait(0.05)
        raise UnavailableError(f"the topic {topic} has not appeared")

    def _input_partitions(self, outputs: Sequence[TopicDescription]) -> list[TopicPartition]:
        partitions = []
        for address in self._inputs:
            with closing(connect(address, self._options.properties)) as client:
                found = {topic: client.describe(topic) for topic in address.topics}
            for topic, each in found.items():  # the reader reports one that is missing
                if each and any(each.cluster_id != other.cluster_id for other in outputs):
                    raise SettingsError(
                        f"{address} and {self._outputs} are on different clusters, and no "
                        "transaction spans two. Write to the input's cluster, and mirror the topic."
                    )
                partitions += [(topic, number) for number in (each.partitions if each else ())]
        return partitions

    def _attempt(self, messages: Sequence[OutgoingMessages], commit: GroupCommit) -> None:
        try:
            if self._producer is None and self._retry.call(partial(self._recover, commit)):
                return
            assert self._producer is not None
            transact = partial(self._producer.transact, messages, commit)
            self._retry.call(transact, self._producer.timeout)  # the next producer fences it
        except StaleGenerationError as error:
            if not commit.assignment:
                raise StreamNBError(
                    f"The group {self._group} has members, so it belongs to other consumers. "
                    "Pass another --group."
                ) from error
            self._refused = commit.assignment
            with suppress(UnavailableError):  # abort now, since the next owner waits for that
                self._retry.call(self._new_producer)
        except (UnavailableError, TooLargeError):
            self._retry.call(self._close_producer)
            raise

    def _recover(self, commit: GroupCommit) -> bool:
        """After a failed transaction. Returns whether it went through after all."""
        for topic in self._outputs.topics:
            if self._client.describe(topic) is None:
                url = self._outputs.url_of(topic)
                raise StreamNBError(f"{url} was deleted while it was being written. Run again.")
        self._new_producer()  # settles that transaction
        found = self._client.committed(self._group, commit.offsets)
        # Even the run that this one replaced may have committed again, before this one first did.
        runs = {CommitMetadata.of(c).run for c in found.values() if c not in self._inherited}
        if self._is_learner and runs - {"", self._run}:
            raise StreamNBError(
                f"Another learner has taken over the group {self._group}, so this one stops. If "
                "both are meant to run, give each a --group of its own."
            )
        return any(each == commit.offsets[partition] for partition, each in found.items())

    def _new_producer(self) -> None:
        self._close_producer()
        self._producer = self._client.producer(self._transactional_id)

    def _close_producer(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            producer.close()

    def _close_clients(self) -> None:
        self._close_producer()
        if self._serial and not self._options.group:
            with suppress(UnavailableError, StreamNBError):  # the broker expires it anyway
                self._client.delete_group(self._group)
        self._client.close()
