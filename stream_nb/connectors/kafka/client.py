"""The protocol of a Kafka client, with its data and errors. Resuming and recovery lie above it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from stream_nb.connectors.kafka.messages import Headers, Messages, TopicPartition
from stream_nb.errors import StreamNBError

REQUEST_SECONDS = 5
METADATA_MAX_AGE_MS = 5000  # how soon a group notices new partitions
MESSAGES_PER_FETCH = 10_000
BYTES_PER_FETCH = 16 << 20
LARGEST_MESSAGE = 32 << 20  # so that the topic's limit is the one that counts


class UnavailableError(Exception):
    """The cluster did not answer, or a transaction failed. Trying again later may work."""


class ExplainedError(UnavailableError):
    """The cluster answers, but cannot serve yet. The message gives the cause and the cure."""


class FencedError(UnavailableError):
    """A newer producer has the transactional id, or the broker has aborted a late transaction."""


class InvalidRecordError(Exception):
    """A topic does not take a message, as a compacted one takes none without a key."""


class OutOfRangeError(Exception):
    """A partition does not hold the offset that was to be read next."""


class StaleGenerationError(UnavailableError):
    """The group has rebalanced, so a transaction was refused."""


class TooLargeError(Exception):
    """A topic does not take a message of this size."""


class TopicDescription(NamedTuple):
    """What tells a topic from another of the same name, and the partitions it has now."""

    cluster_id: str | None
    topic_id: str | None  # as a UUID is written; brokers before Kafka 2.8 give none
    partitions: frozenset[int]


class Committed(NamedTuple):
    """A group's offset in one partition."""

    offset: int
    metadata: str


class Assignment(NamedTuple):
    """The partitions of one member, during one generation of its group."""

    partitions: frozenset[TopicPartition]
    group_metadata: object  # the library's own; a transaction names the generation by it


class OutgoingMessages(NamedTuple):
    """Messages to be sent to one topic."""

    topic: str
    keys: Sequence[bytes | None]
    values: Sequence[bytes]
    headers: Sequence[Headers] | None = None

    @property
    def size(self) -> int:
        """The bytes of the keys and values, and one more for each message."""
        return len(self.keys) + sum(map(len, self.values)) + sum(map(len, filter(None, self.keys)))


class GroupCommit(NamedTuple):
    """The offsets that a transaction commits to a group."""

    group: str
    offsets: Mapping[TopicPartition, Committed]
    assignment: Assignment | None = None


class Producer(Protocol):
    """A transactional producer. Making one fences the earlier ones with its transactional id."""

    timeout: float  # seconds, after which the broker aborts a transaction

    def transact(self, messages: Sequence[OutgoingMessages], commit: GroupCommit) -> None:
        """All or nothing. After any error the producer must be replaced. It may never return."""

    def close(self) -> None: ...


class Client(Protocol):
    """A client of one cluster, which reads only committed messages. It connects on first use.

    Any call but `close` may raise `UnavailableError`, within seconds, or `StreamNBError` for a
    failure that waiting will not cure.
    """

    batch_size: int  # messages that it sends in a fraction of a second, which a stop waits for

    @property
    def throttles(self) -> int:
        """How often the brokers have delayed its producers because of a quota."""

    def describe(self, topic: str) -> TopicDescription | None:
        """The topic as it is now, or None if there is no such topic."""

    def topic_names(self) -> list[str]: ...

    def groups(self) -> dict[str, bool]:
        """Those that this client may describe, and whether each has ever had members."""

    def delete_group(self, group: str) -> None: ...

    def create(self, topic: str) -> None:
        """With the cluster's defaults, unless it exists."""

    def offsets_at(
        self, partitions: Collection[TopicPartition], when: int, *, uncommitted: bool = False
    ) -> dict[TopicPartition, int]:
        """The first offsets from a timestamp on (negative if none), or EARLIEST or LATEST.

        LATEST lies before any open transaction, unless `uncommitted`.
        """

    def assign(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Read these partitions from these offsets."""

    def fetch(
        self, partitions: Collection[TopicPartition], timeout: float
    ) -> Mapping[TopicPartition, Messages]:
        """A bounded number of next messages from these partitions. May raise `OutOfRangeError`."""

    def positions(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """The next offsets to fetch. They also pass markers and aborted or compacted messages."""

    def committed(
        self, group: str, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, Committed]:
        """Waits for any transaction that may change them."""

    def committed_now(
        self, group: str, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, Committed]:
        """Waits for no transaction."""

    def commit(self, group: str, offsets: Mapping[TopicPartition, Committed]) -> None:
        """Outside any transaction, to a group that has no members."""

    def assignment(self, group: str) -> Assignment | None:
        """Join the group or stay in it. Gives a new object for each generation, None between."""

    def producer(self, transactional_id: str) -> Producer: ...

    def close(self) -> None: ...


def partitions_of(client: Client, topics: Iterable[str]) -> list[TopicPartition]:
    """Those of the topics that exist."""
    found = {topic: client.describe(topic) for topic in topics}
    return [(topic, n) for topic, each in found.items() if each for n in sorted(each.partitions)]


def refusal(brokers: str, cause: str) -> StreamNBError:
    return StreamNBError(
        f"Kafka at {brokers} refused a request: {cause}. Check the broker's log, and this "
        "client's rights to the topics, the group and the transactional id."
    )


def login_failure(brokers: str, cause: str, properties: Mapping[str, str]) -> StreamNBError:
    to_check = {
        "OAUTHBEARER": "the sasl.oauthbearer properties",
        "AWS_MSK_IAM": "the AWS credentials, their policy, AWS_DEFAULT_REGION",
    }.get(properties.get("sasl.mechanism", ""), "sasl.username, sasl.password")
    return StreamNBError(
        f"Kafka at {brokers} refused the login: {cause}. Check {to_check} and sasl.mechanism."
    )


def tls_failure(brokers: str, cause: str) -> StreamNBError:
    return StreamNBError(
        f"TLS to Kafka at {brokers} failed: {cause}. Check ssl.ca.location, that the broker's "
        "certificate names this host, and ssl.certificate.location if it asks for one of ours."
    )


def truncation(name: str) -> StreamNBError:
    return StreamNBError(
        f"{name} no longer holds messages that were read from it: it was deleted or lost data. "
        "Pass --again to read it from its start."
    )
