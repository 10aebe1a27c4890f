"""Reading a share of some topics, as a member of a consumer group.

Each generation of the group starts afresh from the group's offsets. Whatever this member had read
beyond them is read again, by it or by another, since the group refuses an old generation's commit.
"""

import logging
import time
from collections.abc import Collection, Mapping

from stream_nb.connectors.kafka.client import TopicPartition
from stream_nb.connectors.kafka.note import check_owner
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.kafka.topics import Topics
from stream_nb.connectors.source import SourceConfig

log = logging.getLogger(__name__)

_ATTEND_EVERY = 0.2  # seconds


class Member(Topics):
    _cure = "Reset the group's offsets, or pass another --group."

    def __init__(self, url: str, config: SourceConfig, options: KafkaOptions) -> None:
        super().__init__(url, config, options)
        self._group = options.group or ""
        self._attend_at = 0.0
        self._all_done = False

    @property
    def finished(self) -> bool:
        """Not before the whole group is, for a member that fails leaves work to the others."""
        return self._all_done

    def _ask_broker(self) -> None:
        if self._ends and (self.share is None or time.monotonic() >= self._attend_at):
            self._attend()
        super()._ask_broker()

    def _attend(self) -> None:
        if (share := self._client.share(self._group)) is not self.share:
            self.share, self._must_seek = share, True
            self._partitions.clear()
            if share and not share.parts:
                log.info("Group %s gives this process no partition.", self._group)
        if self._config.until_end and self.share and not (self._must_seek or self.lag):
            self._outage.progressed()  # it is the others' turn
            self._all_done = self._has_committed(self._ends)
        self._attend_at = time.monotonic() + _ATTEND_EVERY

    def _has_committed(self, offsets: Mapping[TopicPartition, int]) -> bool:
        done = self._stored(offsets)
        return all(done.get(part, 0) >= offset for part, offset in offsets.items())

    def _find_range(self, parts: Collection[TopicPartition]) -> None:
        self.is_new = not self._stored(parts)
        super()._find_range(parts)

    def _announce(self, offsets: Mapping[TopicPartition, int], *_: object, **__: object) -> None:
        mine = ", ".join(f"{topic}:{n} from {at:,}" for (topic, n), at in sorted(offsets.items()))
        log.info("Group %s gives this process %s.", self._group, mine)

    def _mine(self, parts: set[TopicPartition]) -> set[TopicPartition]:
        return parts & self.share.parts if self.share else set()

    def _stored(self, parts: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        found = self._client.committed(self._group, parts) if parts else {}
        check_owner(self._group, found.values(), "predict")
        return {part: committed.offset for part, committed in found.items()}
