"""Reading topics from the offsets in a snapshot, so that each message counts once."""

import difflib
import logging
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Self

from stream_nb.connectors.kafka.address import Address
from stream_nb.connectors.kafka.backlog import Partition, merge
from stream_nb.connectors.kafka.bookmark import (
    AGAIN,
    Bookmark,
    as_positions,
    next_offsets,
    offsets_in,
)
from stream_nb.connectors.kafka.client import (
    Assignment,
    Description,
    Message,
    OutOfRangeError,
    TopicPartition,
    UnavailableError,
)
from stream_nb.connectors.kafka.libraries import connect
from stream_nb.connectors.kafka.options import EARLIEST, LATEST, KafkaOptions
from stream_nb.connectors.kafka.outage import Outage
from stream_nb.connectors.source import Positions, SourceConfig
from stream_nb.errors import StreamNBError

log = logging.getLogger(__name__)

IDLE = 0.05  # seconds that a poll waits for a message
_CHECK_EVERY = 1.0  # seconds between looks at the topics' identities and partitions
_BACKLOG_BYTES = 32 << 20  # for all partitions together


class Topics:
    """A context manager that reads the committed messages of `kafka://host:port/topic,topic`.

    It resumes from what `positions()` gave in an earlier run. With `until_end` it stops at the
    end that the topics had on entry. Entering waits for the broker, unless `stop` is set.
    """

    share: Assignment | None = None  # of the group, if this reader is a member of one
    _cure = AGAIN  # for offsets that no longer apply

    def __init__(self, url: str, config: SourceConfig, options: KafkaOptions) -> None:
        self.address, self._config, self._options = Address.parse(url), config, options
        stored = {} if config.again else config.positions or {}
        self._bookmarks = {topic: Bookmark.of(topic, stored) for topic in self.address.topics}
        self.is_new = not offsets_in(as_positions(self._bookmarks, {}))
        self._client = connect(self.address, options.properties)
        self._outage = Outage.of_kafka(self.address.brokers, bounded=config.until_end)
        self._partitions: dict[TopicPartition, Partition] = {}
        self._starts: dict[TopicPartition, int] = {}
        self._ends: dict[
            TopicPartition, int
        ] = {}  # as last seen; empty until the broker first answers
        self._check_at = 0.0
        self._must_seek = True

    def __enter__(self) -> Self:
        try:
            while self._must_seek and not self._config.stop.is_set():
                self._advance()
        except BaseException:
            self._client.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._client.close()

    @property
    def lag(self) -> int:
        """Offsets left to read. Markers and compaction can make the messages fewer."""
        return sum(max(0, self._ends.get(at, 0) - p.position) for at, p in self._partitions.items())

    @property
    def finished(self) -> bool:
        return self._config.until_end and bool(self._ends) and not self.lag

    @property
    def idle(self) -> bool:
        """Whether all that is known to have arrived has been handed out."""
        behind = any(p.queue or p.blocks for p in self._partitions.values())
        return not (behind or self._outage.ongoing or self._must_seek)

    def poll(self, limit: int) -> list[Message]:
        """Up to `limit` messages that have arrived, tombstones too, or none after a short wait."""
        deadline = time.monotonic() + IDLE
        taken = merge(self._partitions, limit)
        while not taken and not self.finished and time.monotonic() < deadline:
            self._advance()
            taken = merge(self._partitions, limit)
        return taken

    def offsets(self) -> dict[TopicPartition, int]:
        """Those that follow the messages returned so far."""
        return {part: partition.position for part, partition in self._partitions.items()}

    def positions(self, offsets: Mapping[TopicPartition, int]) -> Positions:
        return as_positions(self._bookmarks, offsets)

    def _advance(self) -> None:
        """Make one short attempt to get further, and keep the time that it wasted."""
        started, before = time.monotonic(), self._fetched()
        try:
            if self._outage.backing_off:
                time.sleep(IDLE)
            else:
                self._ask_broker()
        except OutOfRangeError:
            self._must_seek = True  # the check finds out why
        except UnavailableError as error:
            self._check_at = 0.0
            self._outage.failed(error)
        if self._fetched() != before:
            self._outage.progressed()
        else:
            self._outage.waste(time.monotonic() - started)

    def _ask_broker(self) -> None:
        if self._must_seek or time.monotonic() >= self._check_at:
            self._check()
            self._outage.answered()
            return
        allowance = _BACKLOG_BYTES // max(len(self._partitions), 1)
        wanted = {part for part, p in self._partitions.items() if p.wants_more(allowance)}
        if not wanted:
            time.sleep(IDLE)
            return
        messages = self._client.fetch(wanted, IDLE)
        for part, position in self._client.positions(wanted).items():
            self._partitions[part].receive(messages.get(part, ()), position)

    def _check(self) -> None:
        """Make sure that these are still the same topics, and follow their partitions."""
        found = {topic: self._describe(topic) for topic in self.address.topics}
        parts = {(topic, n) for topic, each in found.items() for n in each.partitions}
        if not self._ends:
            self._find_range(parts)
        elif not self._config.until_end:
            with suppress(UnavailableError):  # one partition without a leader stops no other
                self._ends = self._client.offsets_at(parts, LATEST)
            for part, partition in self._partitions.items():
                partition.due = self._ends.get(part, 0)
        # A partition added during a bounded read lies wholly beyond its end.
        mine = self._mine(self._ends.keys() | self._partitions.keys())
        if self._must_seek or mine != self._partitions.keys():
            self._seek(mine)
        self._bookmarks = {t: Bookmark(each.cluster_id, each.topic_id) for t, each in found.items()}
        self._check_at = time.monotonic() + _CHECK_EVERY

    def _find_range(self, parts: Collection[TopicPartition]) -> None:
        options, latest = self._options, self._client.offsets_at(parts, LATEST)

        def offsets_at(when: int) -> dict[TopicPartition, int]:
            found = latest if when == LATEST else self._client.offsets_at(parts, when)
            return {
                part: latest[part] if at < 0 else min(at, latest[part])
                for part, at in found.items()
            }

        if options.start != EARLIEST:
            starts = offsets_at(options.start).items()
            self._starts = {p: at for p, at in starts if not self._bookmarks[p[0]].offsets}
        self._ends = offsets_at(options.end)

    def _mine(self, parts: set[TopicPartition]) -> set[TopicPartition]:
        return parts

    def _stored(self, parts: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return offsets_in(self.positions({}))

    def _seek(self, parts: Collection[TopicPartition]) -> None:
        spans, stored = self._spans(parts), self._stored(parts)
        known, accept_gap = self._starts | stored | self._fetched(), self._options.accept_gap
        offsets = next_offsets(self.address, known, spans, accept_gap=accept_gap, cure=self._cure)
        if offsets:
            self._client.assign(offsets)
            self._announce(offsets, spans, resumed=bool(stored))
        for part, offset in offsets.items():
            fresh = Partition(offset, self._ends.get(part, 0), self._config.until_end)
            self._partitions.setdefault(part, fresh).fetched = offset
        self._must_seek = False

    def _spans(self, parts: Collection[TopicPartition]) -> dict[TopicPartition, range]:
        if not parts:
            return {}
        first, end = (self._client.offsets_at(parts, when) for when in (EARLIEST, LATEST))
        return {part: range(first[part], end[part]) for part in parts}

    def _fetched(self) -> dict[TopicPartition, int]:
        return {part: partition.fetched for part, partition in self._partitions.items()}

    def _describe(self, topic: str) -> Description:
        url = self.address.url_of(topic)
        if found := self._client.describe(topic):
            self._bookmarks[topic].check_same_topic(url, found, self._cure)
            return found
        if self._ends:
            raise StreamNBError(f"{url} was deleted while it was being read. {self._cure}")
        close = difflib.get_close_matches(topic, self._client.topic_names())
        hint = f"Did you mean {' or '.join(close)}?" if close else "Check the name, or create it."
        raise StreamNBError(f"There is no topic {topic} at {self.address.brokers}. {hint}")

    def _announce(
        self,
        offsets: Mapping[TopicPartition, int],
        spans: Mapping[TopicPartition, range],
        resumed: bool,
    ) -> None:
        skipped = sum(offset - spans[part].start for part, offset in offsets.items())
        if self._partitions:
            for topic, number in sorted(offsets.keys() - self._partitions.keys()):
                log.info("Reading new partition %d of %s from its start.", number, topic)
        elif resumed or skipped:
            why = "read before" if resumed else "before --start"
            log.info("Reading %s, skipping %s messages %s.", self.address, f"{skipped:,}", why)
        else:
            log.info("Reading %s from its start.", self.address)
