"""Sends messages exactly once: each transaction also commits the input's offsets to a group.

Those offsets carry a note of who committed them. It shows a process whose transaction failed
whether that went through after all, and whether another process has taken its place.
"""

import logging
import uuid
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from stream_nb.connectors.kafka.address import Address
from stream_nb.connectors.kafka.client import (
    Assignment,
    Committed,
    Description,
    OutgoingMessages,
    Producer,
    Progress,
    StaleError,
    TopicPartition,
    UnavailableError,
)
from stream_nb.connectors.kafka.libraries import connect
from stream_nb.connectors.kafka.note import CommitMetadata, check_owner
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.kafka.outage import Outage
from stream_nb.connectors.source import Positions, SourceConfig
from stream_nb.errors import SettingsError, StreamNBError

log = logging.getLogger(__name__)

_FILES = 8  # bookmarks that a note holds; brokers allow it 4,096 bytes


class Transactions:
    """A learner is the only writer for its group. Members of a group write side by side."""

    def __init__(
        self,
        outputs: Address,
        inputs: Sequence[Address],
        config: SourceConfig,
        options: KafkaOptions,
    ) -> None:
        self._outputs, self._inputs, self._config, self._options = outputs, inputs, config, options
        self._group = group = options.group
        self._alone = bool(group and not options.is_member)
        self._note = CommitMetadata("learn" if self._alone else "predict", uuid.uuid4().hex[:16])
        self._id = f"{group}" if self._alone else f"{group or 'stream-nb'}.{self._note.run}"
        self._inherited: list[Committed] = []  # what the group held when this run took over
        self._client = connect(outputs, options.properties)
        self._outage = Outage.of_kafka(outputs.brokers, bounded=config.until_end)
        self._producer: Producer | None = None
        self._stale: Assignment | None = None
        self.sent_before: dict[
            TopicPartition, int
        ] = {}  # earlier runs answered the input up to here

    @property
    def answered_files(self) -> Positions:
        """The bookmarks up to which the predictions for files are sent."""
        return dict(self._note.files)

    @property
    def _anchor(self) -> TopicPartition:
        """A note needs an offset to go with. Where no topic is read, the output lends one."""
        return self._outputs.topics[0], 0

    def open(self) -> None:
        self._outage.outlast(self._take_over, self._config.stop)
        if self.sent_before:
            self.commit([], self.sent_before, {}, None)  # signs them as ours

    def commit(
        self,
        letters: Sequence[OutgoingMessages],
        offsets: Mapping[TopicPartition, int],
        files: Positions,
        share: Assignment | None,
    ) -> None:
        """Returns once they are sent, or are another generation's to send."""
        self._note.serial += 1
        self._note.files = dict([*(self._note.files | files).items()][-_FILES:])
        progress = None
        if self._alone and not offsets:
            offsets = {self._anchor: 0}
        if self._group and offsets:
            furthest = {
                part: max(at, self.sent_before.get(part, 0)) for part, at in offsets.items()
            }
            progress = Progress(self._group, furthest, self._note.text, share)
        if (letters or progress) and not (share and share is self._stale):
            self._outage.outlast(lambda: self._attempt(letters, progress), self._config.stop)

    def close(self) -> None:
        self._drop_producer()
        self._client.close()

    def _take_over(self) -> None:
        outputs = [self._output(topic) for topic in self._outputs.topics]
        if outputs:
            self._note.to = outputs[0].topic_id or self._outputs.topics[0]
        parts = self._input_parts(outputs) if self._group else []
        self._drop_producer()
        self._producer = self._client.producer(self._id)  # from here on, no earlier run can commit
        if self._alone:
            found = self._committed([*parts, self._anchor])
            self._inherited = list(found.values())
            check_owner(self._id, self._inherited, "learn")
            for part, committed in found.items():
                note = CommitMetadata.of(committed)
                if note.to == self._note.to and not self._config.again:
                    self.sent_before[part] = committed.offset
                    self._note.files |= note.files

    def _output(self, topic: str) -> Description:
        if found := self._client.describe(topic):
            return found
        self._client.create(topic)
        log.info("Created the topic %s, with the cluster's defaults.", topic)
        for _ in range(100):  # the brokers hear of it a moment later
            if found := self._client.describe(topic):
                return found
            self._config.stop.wait(0.05)
        raise UnavailableError(f"the topic {topic} has not appeared")

    def _input_parts(self, outputs: Sequence[Description]) -> list[TopicPartition]:
        parts = []
        for address in self._inputs:
            client = connect(address, self._options.properties)
            try:
                found = {topic: client.describe(topic) for topic in address.topics}
            finally:
                client.close()
            for topic, each in found.items():  # the reader reports one that is missing
                if each and any(each.cluster_id != other.cluster_id for other in outputs):
                    raise SettingsError(
                        f"{address} and {self._outputs} are on different clusters, and no "
                        "transaction spans two. Write to the input's cluster, and mirror the topic."
                    )
                parts += [(topic, number) for number in (each.partitions if each else ())]
        return parts

    def _attempt(self, letters: Sequence[OutgoingMessages], progress: Progress | None) -> None:
        try:
            if self._producer is None:
                self._check_outputs()
                self._producer = self._client.producer(self._id)  # settles the failed transaction
                if progress and self._went_through(progress):
                    return
            self._producer.transact(letters, progress)
        except StaleError as error:
            self._drop_producer()
            if not (progress and progress.share):
                raise StreamNBError(
                    f"The group {self._group} has members, so it belongs to other consumers. "
                    "Pass another --group."
                ) from error
            self._stale = progress.share
            with suppress(UnavailableError):  # abort now, since the next owner waits for that
                self._producer = self._client.producer(self._id)
        except BaseException:
            self._drop_producer()
            raise

    def _check_outputs(self) -> None:
        for topic in self._outputs.topics:
            if self._client.describe(topic) is None:
                url = self._outputs.url_of(topic)
                raise StreamNBError(f"{url} was deleted while it was being written. Run again.")

    def _went_through(self, progress: Progress) -> bool:
        found = self._committed(progress.offsets).values()
        # Even the run that this one replaced may have got in again, before this one signed.
        since = {CommitMetadata.of(each).run for each in found if each not in self._inherited}
        if self._alone and since - {"", self._note.run}:
            raise StreamNBError(
                f"Another learner has taken over the group {self._group}, so this one stops. If "
                "both are meant to run, give each a --group of its own."
            )
        return any(each.note == progress.note for each in found)

    def _committed(self, parts: Collection[TopicPartition]) -> dict[TopicPartition, Committed]:
        return self._client.committed(self._group, parts) if self._group and parts else {}

    def _drop_producer(self) -> None:
        if self._producer:
            self._producer.close()
        self._producer = None
