"""Positions in topics as a snapshot stores them, and the checks that they still apply."""

import logging
from collections.abc import Mapping
from typing import Any

import msgspec

from stream_nb.connectors.kafka.address import Address
from stream_nb.connectors.kafka.client import TopicDescription
from stream_nb.connectors.kafka.messages import TopicPartition
from stream_nb.errors import StreamNBError

log = logging.getLogger(__name__)

AGAIN = "Pass --again to read it from its start, on top of what the model has learned."
_PREFIX = "kafka:"  # and the topic, without the host, which may have many names


class Bookmark(msgspec.Struct, frozen=True):
    """The next offset of each partition, and the one topic in which those offsets hold."""

    cluster_id: str | None = None
    topic_id: str | None = None
    offsets: dict[int, int] = {}

    @classmethod
    def of(cls, topic: str, positions: Mapping[str, Any]) -> "Bookmark":
        return msgspec.convert(positions.get(_PREFIX + topic, {}), cls, str_keys=True)

    def check_same_topic(self, url: str, found: TopicDescription, cure: str) -> None:
        if _differ(self.cluster_id, found.cluster_id):
            raise StreamNBError(
                f"{url} is on another cluster than the topic of that name that was read "
                f"before, so the stored offsets do not apply. Check the address. {cure}"
            )
        if _differ(self.topic_id, found.topic_id) or not self.offsets.keys() <= found.partitions:
            raise StreamNBError(
                f"{url} was deleted and created again, so the stored offsets do not apply. {cure}"
            )


def as_positions(
    bookmarks: Mapping[str, Bookmark], offsets: Mapping[TopicPartition, int]
) -> dict[str, Any]:
    """Plain data for a snapshot: the bookmarks, moved to these offsets."""
    plain = {topic: msgspec.to_builtins(mark, str_keys=True) for topic, mark in bookmarks.items()}
    for (topic, number), offset in offsets.items():
        plain[topic]["offsets"][str(number)] = offset
    return {_PREFIX + topic: mark for topic, mark in plain.items()}


def offsets_in(positions: Mapping[str, Any]) -> dict[TopicPartition, int]:
    """The offsets of all topics, among the positions of sources of any kind."""
    return {
        (key.removeprefix(_PREFIX), int(number)): offset
        for key, mark in positions.items()
        if key.startswith(_PREFIX) and mark
        for number, offset in mark["offsets"].items()
    }


def furthest(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    """For each topic that both have read, the further offset of each partition."""
    joint = {}
    for key in [key for key in ours if key.startswith(_PREFIX) and key in theirs]:
        one, other = ours[key], theirs[key]
        if one | {"offsets": None} == other | {"offsets": None}:
            further = {p: n for p, n in other["offsets"].items() if n > one["offsets"].get(p, -1)}
            joint[key] = one | {"offsets": one["offsets"] | further}
    return joint


def next_offsets(
    address: Address,
    offsets: Mapping[TopicPartition, int],
    spans: Mapping[TopicPartition, range],
    *,
    accept_gap: bool,
    cure: str,
) -> dict[TopicPartition, int]:
    """Where to read on: at `offsets`, and from the start of any partition that they lack."""
    known = {partition: offset for partition, offset in offsets.items() if partition in spans}
    for (topic, number), offset in known.items():
        if offset > (end := spans[topic, number].stop):
            raise StreamNBError(
                f"Partition {number} of {address.url_of(topic)} ends at offset {end:,}, yet was "
                f"read up to {offset:,}: the topic lost data or was created again. {cure}"
            )
    if gone := sum(max(0, spans[partition].start - offset) for partition, offset in known.items()):
        loss = f"Retention or a delete request removed {gone:,} unread messages from {address}."
        if not accept_gap:
            raise StreamNBError(f"{loss} Pass --accept-gap to go on without them.")
        log.warning("%s Going on without them.", loss)
    return {
        partition: max(span.start, known.get(partition, 0)) for partition, span in spans.items()
    }


def _differ(stored: str | None, found: str | None) -> bool:
    return None not in (stored, found) and stored != found
