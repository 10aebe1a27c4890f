"""Writing messages exactly once: each transaction also commits the input's offsets to a group.

The metadata of those offsets names the run and the transaction. It shows a process whose
transaction failed whether that went through after all, and whether another has taken its place.
"""

import logging
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial

from stream_nb.connectors.kafka.address import Address
from stream_nb.connectors.kafka.batching import SizeLimit, Transaction
from stream_nb.connectors.kafka.client import (
    REQUEST_SECONDS,
    Assignment,
    Committed,
    ExplainedError,
    FencedError,
    GroupCommit,
    InvalidRecordError,
    Producer,
    StaleGenerationError,
    TooLargeError,
    TopicDescription,
    UnavailableError,
    refusal,
)
from stream_nb.connectors.kafka.clients import connect
from stream_nb.connectors.kafka.commit_metadata import (
    CommitMetadata,
    check_model,
    check_no_consumers,
    recency,
    related_groups,
)
from stream_nb.connectors.kafka.messages import TopicPartition
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.kafka.retry import Retry
from stream_nb.connectors.source import Positions, SourceConfig
from stream_nb.errors import SettingsError, StreamNBError

log = logging.getLogger(__name__)

_MAX_FILES = 8  # bookmarks in one commit's metadata, for which brokers allow 4,096 bytes
_CLAIM_SECONDS = 2.0  # that a fenced learner gives its replacement to mark the group
# The topics in which coordinators keep their state, and the broker's settings for their replicas.
_INTERNAL_TOPICS = {
    "__consumer_offsets": "offsets.topic.replication.factor",
    "__transaction_state": "transaction.state.log.replication.factor",
}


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
        self._probe = partial(self._client.describe, (outputs.topics or inputs[0].topics)[0])
        self._retry = Retry.for_brokers(outputs.brokers, config, self._probe)
        self._producer: Producer | None = None
        self._output_ids: dict[str, str] = {}
        self._partitions: list[TopicPartition] = []  # in which the group may have offsets
        self._known_runs = {"", self._run}  # with those that the group named when this one began
        self._throttles = 0  # as of the last transaction that went through
        self._in_doubt: tuple[Transaction, GroupCommit, Transaction | None] | None = None
        self._refused: Assignment | None = None
        self._files_sent_to: set[str] = set()
        self.batch_size, self.limit = self._client.batch_size, SizeLimit()
        # What earlier runs have sent: by topic the input's offsets, and the files' bookmarks.
        self.sent_before: dict[str, dict[TopicPartition, int]] = {t: {} for t in outputs.topics}
        self.files: Positions = {}
        self.has_files: frozenset[str] = frozenset()  # the topics for which `files` holds

    def open(self) -> None:
        self._retry.until_success(self._open)

    def commit(self, transaction: Transaction) -> None:
        """Return once the messages are sent, or are another generation's to send."""
        rest: Transaction | None = transaction
        if transaction.assignment and transaction.assignment is self._refused:
            return
        while rest:
            rest = self._retry.until_success(partial(self._commit_part, rest))

    def close(self) -> None:
        self._retry.close(self._close_clients)

    @property
    def _anchor(self) -> TopicPartition:
        """Metadata needs an offset to go with. Where the input has none, the output lends one."""
        return self._outputs.topics[0], 0

    def _open(self) -> None:
        """Of learners that start together, only one can mark the group with its own producer."""
        if partitions := self._retry.call(self._take_over):
            claim = Transaction([], dict.fromkeys(partitions, 0), {})
            self._transact(claim, self._group_commit(claim))

    def _take_over(self) -> list[TopicPartition]:
        """Returns the partitions in which a learner must mark the group as its own."""
        outputs = {topic: self._describe_or_create(topic) for topic in self._outputs.topics}
        self._output_ids = {topic: each.topic_id or topic for topic, each in outputs.items()}
        inputs = self._input_partitions(list(outputs.values())) if self._options.group else []
        self._partitions = partitions = inputs + [(topic, 0) for topic in self._outputs.topics]
        if not self._is_learner:
            self._new_producer()
            return []
        self._check_owner()
        self._new_producer()  # from here on, no earlier run of this group can commit
        own = self._client.committed(self._group, partitions)
        related = self._check_owner()  # again, now that nothing can change
        self._known_runs |= _runs(own)
        if not self._config.again:
            found = [*(self._client.committed(group, partitions) for group in related), own]
            self._resume([each for offsets in found for each in offsets.items()])
        resumed = {partition for sent in self.sent_before.values() for partition in sent}
        return [*resumed | own.keys()] or partitions[:1]

    def _check_owner(self) -> list[str]:
        """Refuse a group that is not this model's. Returns the names of the related groups."""
        with self._needing("__consumer_offsets"):
            own = self._committed_now()
        check_no_consumers(self._client, self._group, own.values())
        related = related_groups(
            self._client, self._options, self._partitions, self._config.model_id
        )
        if not self._options.take_over:
            inputs = [topic for address in self._inputs for topic in address.topics]
            check_model(related | {self._group: own}, inputs, self._config)
        return list(related)

    def _committed_now(self) -> dict[TopicPartition, Committed]:
        deadline = time.monotonic() + REQUEST_SECONDS
        while True:
            try:
                return self._client.committed_now(self._group, self._partitions)
            except UnavailableError:  # a cluster's first group has no coordinator for a moment
                if time.monotonic() > deadline or self._config.stop.wait(0.2):
                    raise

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

    def _group_commit(self, transaction: Transaction) -> GroupCommit:
        self._serial += 1
        files, sent_to = self._files_after(transaction)
        metadata = partial(
            CommitMetadata,
            *("learn" if self._is_learner else "predict", self._run, self._serial, time.time()),
            model=self._config.model_id or "",
            files=files,
            files_sent_to=[self._output_ids[topic] for topic in sent_to],
        )
        committed = {}
        for partition, offset in (transaction.offsets or {self._anchor: 0}).items():
            # An offset never moves back while a learner repeats the work since its snapshot.
            sent = {
                self._output_ids[topic]: max(offset, before.get(partition, 0))
                for topic, before in self.sent_before.items()
            }
            furthest = max(sent.values(), default=offset)
            committed[partition] = Committed(furthest, metadata(sent=sent).encode())
        return GroupCommit(self._group, committed, transaction.assignment)

    def _files_after(self, transaction: Transaction) -> tuple[Positions, set[str]]:
        files = dict([*(self.files | transaction.files).items()][-_MAX_FILES:])
        return files, set(self._outputs.topics) if transaction.files else self._files_sent_to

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

    def _commit_part(self, whole: Transaction) -> Transaction | None:
        """One attempt to commit as much as the limit allows. Returns what is left."""
        went_through = False
        if self._in_doubt:
            part, commit, rest = self._in_doubt
            went_through = self._retry.call(partial(self._recover, commit))
        if not went_through:
            part, rest = whole.split(self.limit.bytes)
            needs_anchor = not self._options.is_member and (part.answers or self._is_learner)
            if not (part.offsets or needs_anchor):
                return rest
            commit = self._group_commit(part)
            self._in_doubt = part, commit, rest
            try:
                self._transact(part, commit)
            except StaleGenerationError as error:
                self._give_up(commit, error)
                return None
            except TooLargeError:
                return self._shortened(whole, part)
        self._in_doubt = None
        self.files, self._files_sent_to = self._files_after(part)
        return rest

    def _shortened(self, whole: Transaction, refused: Transaction) -> Transaction:
        """What to send instead of `whole`, whose first part a topic found too large."""
        if refused.with_dead_letters_truncated().messages != refused.messages:
            log.warning("A refused message is too large for its topic. Only its start is kept.")
            return whole.with_dead_letters_truncated()
        if refused.split(refused.size // 2)[1]:  # it may be a batch, and not one message
            self.limit.refused(refused.size)
            return whole
        topics = " or ".join({each.topic for each in refused.messages})
        raise StreamNBError(
            f"A message is larger than {topics} takes. Raise the topic's max.message.bytes, or "
            "write less with --top or without --keep. Then run the command again."
        )

    def _transact(self, part: Transaction, commit: GroupCommit) -> None:
        """The size limit follows the time that it takes. After a failure, `_recover` must come."""
        assert self._producer is not None
        timeout, started = self._producer.timeout, time.monotonic()
        try:
            # If this is left behind, the next producer fences it.
            self._retry.call(partial(self._producer.transact, part.messages, commit), timeout)
        except InvalidRecordError as error:
            raise self._invalid_record(part, error) from None
        except StaleGenerationError:
            raise
        except UnavailableError as error:
            late = time.monotonic() - started > timeout / 2
            self._retry.call(self._close_producer)
            if late:
                self.limit.timed_out()
            if late and self._client.throttles:
                self._retry.call(self._probe)  # or it is an outage after all
                raise ExplainedError(self._quota_message) from error
            if isinstance(error, FencedError):
                raise self._fenced() from error
            raise
        before, self._throttles = self._throttles, self._client.throttles
        share = (time.monotonic() - started) / timeout
        self.limit.committed(part.size, share, throttled=self._throttles > before)
        if self._throttles and not before:
            log.warning("%s", self._quota_message)

    def _give_up(self, commit: GroupCommit, error: StaleGenerationError) -> None:
        """Leave the messages to the members of the group's next generation."""
        if not commit.assignment:
            raise StreamNBError(
                f"The group {self._group} has members, so it belongs to other consumers. "
                "Pass another --group."
            ) from error
        self._refused = commit.assignment
        with suppress(UnavailableError):  # abort now, since the next owner waits for that
            self._retry.call(self._new_producer)
            self._in_doubt = None

    def _recover(self, commit: GroupCommit) -> bool:
        """After a failed transaction. Returns whether it went through after all."""
        for topic in self._outputs.topics:
            if self._client.describe(topic) is None:
                url = self._outputs.url_of(topic)
                raise StreamNBError(f"{url} was deleted while it was being written. Run again.")
        self._check_not_replaced()  # or the new producer would fence the replacement
        self._new_producer()  # settles that transaction
        found = self._client.committed(self._group, commit.offsets)
        self._check_not_replaced()
        return any(each == commit.offsets[partition] for partition, each in found.items())

    def _check_not_replaced(self) -> None:
        if self._is_learner and _runs(self._committed_now()) - self._known_runs:
            raise StreamNBError(
                f"Another learner has taken over the group {self._group}, so this one stops. If "
                "both are meant to run, give each an --output and a --group of its own."
            )

    def _fenced(self) -> ExplainedError:
        if self._is_learner and self._in_doubt:
            self._config.stop.wait(_CLAIM_SECONDS)
            self._retry.call(self._check_not_replaced)
        return ExplainedError(
            f"Kafka at {self._outputs.brokers} fenced this producer: either a transaction "
            "outlasted transaction.timeout.ms, or another process started with the "
            f"transactional id {self._transactional_id}."
        )

    @property
    def _quota_message(self) -> str:
        return (
            f"Kafka at {self._outputs.brokers} is throttling this client under a quota, such as "
            "producer_byte_rate, so transactions are made smaller. To keep up, raise the quota or "
            "pass -X compression.type=zstd."
        )

    def _invalid_record(self, part: Transaction, error: InvalidRecordError) -> StreamNBError:
        if keyless := {each.topic for each in part.messages if None in each.keys}:
            return StreamNBError(
                f"The topic {' or '.join(sorted(keyless))} refused a message without a key, as a "
                "compacted topic does. Each answer has its input's key, and this input has none. "
                "Write to a topic with cleanup.policy=delete, or give the input keys."
            )
        return refusal(self._outputs.brokers, str(error))

    @contextmanager
    def _needing(self, topic: str) -> Iterator[None]:
        """Explains a failure for want of the internal topic that a cluster makes on first use."""
        try:
            yield
        except UnavailableError as error:
            with suppress(StreamNBError):  # we may have no right to see it
                if self._client.describe(topic) is None:
                    raise ExplainedError(
                        f"Kafka at {self._outputs.brokers} answers, but has not been able to "
                        f"create {topic}, which transactions need. Start as many brokers as its "
                        f"{_INTERNAL_TOPICS[topic]} (3 by default), or lower that and the minimum "
                        "of in-sync replicas in the broker's settings."
                    ) from error
            raise

    def _new_producer(self) -> None:
        self._close_producer()
        with self._needing("__transaction_state"):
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


def _runs(offsets: Mapping[TopicPartition, Committed]) -> set[str]:
    return {CommitMetadata.of(each).run for each in offsets.values()}
