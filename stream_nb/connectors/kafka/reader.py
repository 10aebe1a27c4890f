"""Reading topics from stored offsets, a snapshot's or a group's."""

import difflib
import logging
import time
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from typing import Self

from stream_nb.connectors.kafka.address import Address
from stream_nb.connectors.kafka.bookmark import (
    AGAIN,
    Bookmark,
    as_positions,
    next_offsets,
    offsets_in,
)
from stream_nb.connectors.kafka.client import (
    Assignment,
    Committed,
    OutOfRangeError,
    TopicDescription,
    UnavailableError,
)
from stream_nb.connectors.kafka.clients import connect
from stream_nb.connectors.kafka.commit_metadata import (
    CommitMetadata,
    check_command,
    recency,
    related_groups,
)
from stream_nb.connectors.kafka.messages import NO_MESSAGES, Messages, TopicPartition
from stream_nb.connectors.kafka.options import EARLIEST, LATEST, KafkaOptions
from stream_nb.connectors.kafka.partition_queue import PartitionQueue, merge
from stream_nb.connectors.kafka.retry import Retry
from stream_nb.connectors.source import Positions, SourceConfig
from stream_nb.errors import StreamNBError

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_CHECK_EVERY = 1.0  # seconds between looks at the topics' identities and partitions
_FOLLOW_GROUP_EVERY = 0.2  # seconds
_QUEUE_BYTES = 32 << 20  # for all partitions together


class TopicReader:
    """A context manager that reads the committed messages of `kafka://host:port/topic,topic`.

    It resumes from what `positions()` gave in an earlier run. With `until_end` it stops at the
    end that the topics had on entry. Entering waits for the broker. A stop during any wait for
    the broker may raise `ShutdownError`.
    """

    assignment: Assignment | None = None  # of the group, if this reader is a member of one
    _cure = AGAIN  # for offsets that no longer apply

    def __init__(self, url: str, config: SourceConfig, options: KafkaOptions) -> None:
        self.address, self._config, self._options = Address.parse(url), config, options
        stored = {} if config.again else config.positions or {}
        self._bookmarks = {topic: Bookmark.of(topic, stored) for topic in self.address.topics}
        self.is_new = not offsets_in(as_positions(self._bookmarks, {}))
        self._client = connect(self.address, options.properties)
        self._retry = Retry.for_brokers(self.address.brokers, config)
        self.batch_size = self._client.batch_size
        self._queues: dict[TopicPartition, PartitionQueue] = {}
        self._starts: dict[TopicPartition, int] = {}
        self._ends: dict[TopicPartition, int] = {}  # as last seen; empty until the broker answers
        self._check_at = 0.0
        self._must_seek, self._ends_in_doubt = True, False

    def __enter__(self) -> Self:
        try:
            while self._must_seek and not self._config.stop.is_set():
                self._advance()
        except BaseException:
            self._retry.close(self._client.close)
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._retry.close(self._client.close)

    @property
    def lag(self) -> int:
        """Offsets left to read. Markers and compaction can make the messages fewer."""
        return _lag(self.offsets(), self._ends)

    def measure_lag(self, offsets: Mapping[TopicPartition, int]) -> int:
        """The lag of `offsets` now. It asks through a client of its own, so any thread may."""
        with closing(connect(self.address, self._options.properties)) as client:
            return _lag(offsets, client.offsets_at(offsets, LATEST) if offsets else {})

    @property
    def finished(self) -> bool:
        return self._config.until_end and bool(self._ends) and not self.lag

    @property
    def idle(self) -> bool:
        """Whether all that is known to have arrived has been handed out."""
        behind = any(q.size or q.is_behind for q in self._queues.values())
        return not (behind or self._retry.failing or self._must_seek or self._ends_in_doubt)

    def doubt_ends(self) -> None:
        """Be `idle` again only once every partition's leader has told its end anew."""
        self._check_at, self._ends_in_doubt = 0.0, not self._config.until_end

    def poll(self, limit: int) -> Messages:
        """Up to `limit` messages that have arrived, tombstones too, or none after a short wait."""
        deadline = time.monotonic() + _POLL_SECONDS
        taken = merge(self._queues, limit)
        while not taken and not self.finished and time.monotonic() < deadline:
            self._advance()
            taken = merge(self._queues, limit)
        return taken

    def offsets(self) -> dict[TopicPartition, int]:
        """The offsets that follow the messages returned so far."""
        return {partition: queue.position for partition, queue in self._queues.items()}

    def positions(self, offsets: Mapping[TopicPartition, int]) -> Positions:
        return as_positions(self._bookmarks, offsets)

    def _advance(self) -> None:
        """Make one short attempt to get further, and count its time if it does not."""
        started, before = time.monotonic(), self._fetched()
        try:
            if self._retry.backing_off:
                time.sleep(_POLL_SECONDS)
            else:
                self._request()
        except OutOfRangeError:
            self._must_seek = True  # the check finds out why
        except UnavailableError as error:
            self._check_at = 0.0
            self._retry.failed(error)
        if self._fetched() != before:
            self._retry.progressed()
        else:
            self._retry.stalled(time.monotonic() - started)

    def _request(self) -> None:
        if self._must_seek or time.monotonic() >= self._check_at:
            self._retry.call(self._check)
            self._retry.succeeded()
            return
        allowance = _QUEUE_BYTES // max(len(self._queues), 1)
        wanted = {partition for partition, q in self._queues.items() if q.wants_more(allowance)}
        if not wanted:
            time.sleep(_POLL_SECONDS)
            return
        messages = self._client.fetch(wanted, _POLL_SECONDS)
        for partition, position in self._client.positions(wanted).items():
            self._queues[partition].receive(messages.get(partition, NO_MESSAGES), position)

    def _check(self) -> None:
        """Make sure that these are still the same topics, and follow their partitions."""
        found = {topic: self._describe(topic) for topic in self.address.topics}
        partitions = {(topic, n) for topic, each in found.items() for n in each.partitions}
        if not self._ends:
            self._find_range(partitions)
        elif not self._config.until_end:
            with suppress(UnavailableError):  # one partition without a leader stops no other
                self._ends = self._client.offsets_at(partitions, LATEST)
                self._ends_in_doubt = False
            for partition, queue in self._queues.items():
                queue.end = self._ends.get(partition, 0)
        # A partition added during a bounded read lies wholly beyond its end.
        assigned = self._assigned(self._ends.keys() | self._queues.keys())
        if self._must_seek or assigned != self._queues.keys():
            self._seek(assigned)
        self._bookmarks = {t: Bookmark(each.cluster_id, each.topic_id) for t, each in found.items()}
        self._check_at = time.monotonic() + _CHECK_EVERY

    def _find_range(self, partitions: Collection[TopicPartition]) -> None:
        options, latest = self._options, self._client.offsets_at(partitions, LATEST)

        def offsets_at(when: int) -> dict[TopicPartition, int]:
            found = latest if when == LATEST else self._client.offsets_at(partitions, when)
            return {
                partition: latest[partition] if at < 0 else min(at, latest[partition])
                for partition, at in found.items()
            }

        if options.start != EARLIEST:
            starts = offsets_at(options.start).items()
            self._starts = {key: at for key, at in starts if not self._bookmarks[key[0]].offsets}
        self._ends = offsets_at(options.end)

    def _assigned(self, partitions: set[TopicPartition]) -> set[TopicPartition]:
        return partitions

    def _stored(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return offsets_in(self.positions({}))

    def _seek(self, partitions: Collection[TopicPartition]) -> None:
        ranges, stored = self._ranges(partitions), self._stored(partitions)
        known, accept_gap = self._starts | stored | self._fetched(), self._options.accept_gap
        offsets = next_offsets(self.address, known, ranges, accept_gap=accept_gap, cure=self._cure)
        if offsets:
            self._client.assign(offsets)
            self._log_start(offsets, ranges, resumed=bool(stored))
        for partition, offset in offsets.items():
            fresh = PartitionQueue(offset, self._ends.get(partition, 0), self._config.until_end)
            self._queues.setdefault(partition, fresh).fetched = offset
        self._must_seek = False

    def _ranges(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, range]:
        if not partitions:
            return {}
        first = self._client.offsets_at(partitions, EARLIEST)
        # Kafka's tools reset a group to this end, which lies beyond any open transaction.
        end = self._client.offsets_at(partitions, LATEST, uncommitted=True)
        return {partition: range(first[partition], end[partition]) for partition in partitions}

    def _fetched(self) -> dict[TopicPartition, int]:
        return {partition: queue.fetched for partition, queue in self._queues.items()}

    def _describe(self, topic: str) -> TopicDescription:
        url = self.address.url_of(topic)
        if found := self._client.describe(topic):
            self._bookmarks[topic].check_same_topic(url, found, self._cure)
            return found
        if self._ends:
            raise StreamNBError(f"{url} was deleted while it was being read. {self._cure}")
        close = difflib.get_close_matches(topic, self._client.topic_names())
        hint = f"Did you mean {' or '.join(close)}?" if close else "Check the name, or create it."
        raise StreamNBError(f"There is no topic {topic} at {self.address.brokers}. {hint}")

    def _log_start(
        self,
        offsets: Mapping[TopicPartition, int],
        ranges: Mapping[TopicPartition, range],
        resumed: bool,
    ) -> None:
        skipped = sum(offset - ranges[partition].start for partition, offset in offsets.items())
        if self._queues:
            for topic, number in sorted(offsets.keys() - self._queues.keys()):
                log.info("Reading new partition %d of %s from its start.", number, topic)
        elif resumed or skipped:
            why = "read before" if resumed else "before --start"
            log.info("Reading %s, skipping %s messages %s.", self.address, f"{skipped:,}", why)
        else:
            log.info("Reading %s from its start.", self.address)


class GroupReader(TopicReader):
    """Reads the partitions that a consumer group assigns to this process.

    Each generation of the group starts afresh from the group's offsets. Whatever this member had
    read beyond them is read again, since the group refuses an old generation's commit.
    """

    _cure = "Reset the group's offsets, or pass another --group."

    def __init__(self, url: str, config: SourceConfig, options: KafkaOptions) -> None:
        super().__init__(url, config, options)
        self._group = options.group or ""
        self._follow_at = 0.0
        self._all_done = False
        self._related: dict[TopicPartition, Committed] = {}

    @property
    def finished(self) -> bool:
        """Only once the whole group is: a member that fails leaves its work to the others."""
        return self._all_done

    def _request(self) -> None:
        if self._ends and (self.assignment is None or time.monotonic() >= self._follow_at):
            self._retry.call(self._follow_group)
        super()._request()

    def _follow_group(self) -> None:
        if (assignment := self._client.assignment(self._group)) is not self.assignment:
            self.assignment, self._must_seek = assignment, True
            self._queues.clear()
            if assignment and not assignment.partitions:
                log.info("Group %s gives this process no partition.", self._group)
        if self._config.until_end and self.assignment and not (self._must_seek or self.lag):
            self._retry.progressed()  # it is the others' turn
            self._all_done = self._has_committed(self._ends)
        self._follow_at = time.monotonic() + _FOLLOW_GROUP_EVERY

    def _has_committed(self, offsets: Mapping[TopicPartition, int]) -> bool:
        done = self._stored(offsets)
        return all(done.get(partition, 0) >= offset for partition, offset in offsets.items())

    def _find_range(self, partitions: Collection[TopicPartition]) -> None:
        self._related = self._sent_by_related_groups(partitions)
        self.is_new = not self._stored(partitions)
        super()._find_range(partitions)

    def _log_start(self, offsets: Mapping[TopicPartition, int], *_: object, **__: object) -> None:
        assigned = ", ".join(
            f"{topic}:{n} from {at:,}" for (topic, n), at in sorted(offsets.items())
        )
        log.info("Group %s gives this process %s.", self._group, assigned)

    def _assigned(self, partitions: set[TopicPartition]) -> set[TopicPartition]:
        return partitions & self.assignment.partitions if self.assignment else set()

    def _stored(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        found = self._client.committed(self._group, partitions) if partitions else {}
        check_command(self._group, found.values(), "predict")
        for partition in self._related.keys() & partitions:
            own = found.setdefault(partition, self._related[partition])
            if CommitMetadata.of(own).command:  # offsets that someone has reset stand
                found[partition] = max(own, self._related[partition], key=recency)
        return {partition: committed.offset for partition, committed in found.items()}

    def _sent_by_related_groups(
        self, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, Committed]:
        """The latest commits of the groups that wrote to this output under another default name."""
        topic = next(iter(self._options.outputs), None)
        if not (topic and (output := self._client.describe(topic))):
            return {}
        groups = related_groups(self._client, self._options, partitions)
        commits = [
            each for group in groups for each in self._client.committed(group, partitions).items()
        ]
        return {
            partition: committed
            for partition, committed in sorted(commits, key=lambda each: recency(each[1]))
            if (output.topic_id or topic) in CommitMetadata.of(committed).sent
        }


def _lag(offsets: Mapping[TopicPartition, int], ends: Mapping[TopicPartition, int]) -> int:
    return sum(max(0, ends.get(partition, 0) - offset) for partition, offset in offsets.items())
