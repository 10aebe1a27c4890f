"""What a job tells Kafka: its answers, and how far it has read."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from stream_nb.connectors.files.bookmarks import files_in
from stream_nb.connectors.kafka.address import Address
from stream_nb.connectors.kafka.bookmark import offsets_in
from stream_nb.connectors.kafka.client import TopicPartition
from stream_nb.connectors.kafka.lag import LagReport
from stream_nb.connectors.kafka.sink import Sink
from stream_nb.connectors.kafka.transactions import Transactions
from stream_nb.connectors.source import Positions, SourceConfig
from stream_nb.errors import StreamNBError
from stream_nb.pipeline.intake import TypedBatch

log = logging.getLogger(__name__)

_REPORT_EVERY = 1.0  # seconds


@dataclass
class Relay:
    """With a sink the offsets go in its transactions. Without, they only serve lag monitors."""

    inputs: Sequence[Address]
    outputs: Address | None
    group: str | None
    sink: Sink = field(default_factory=Sink)
    label_positions: Callable[[], Positions] = dict
    _last: TypedBatch | None = None
    _told: dict[TopicPartition, int] = field(default_factory=dict)
    _fresh: bool = False  # whether there has been a parcel since
    _report: LagReport | None = None
    _report_at: float = 0.0

    @contextlib.contextmanager
    def open(self, reading: SourceConfig) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self.outputs or reading.kafka.member_of:
                outputs = self.outputs or Address(self.inputs[0].servers, ())
                transactions = Transactions(outputs, self.inputs, self.group, reading)
                stack.enter_context(self.sink.running(transactions, reading.stop))
            elif self.group:
                servers = self.inputs[0].servers
                topics = [t for each in self.inputs if each.servers == servers for t in each.topics]
                address = Address(servers, tuple(topics))
                report = LagReport(address, self.group, reading.kafka.properties)
                self._report = stack.enter_context(report)
            try:
                yield
            except (StreamNBError, OSError):
                reading.stop.set()  # what is whole still goes out, but waits for no broker
                with contextlib.suppress(StreamNBError):
                    self.sink.drain()
                raise
            self.settle()
        self._report = None
        if self.sink.held_back:
            log.info(
                "An earlier run had sent %s of these messages under the group %s, so they were "
                "not sent again.",
                *(f"{self.sink.held_back:,}", self.group),
            )

    def reached(self, parcel: TypedBatch) -> None:
        self._last, self._fresh = parcel, True

    def pass_on(self, at_once: bool = False) -> None:
        """Call between parcels. While a source is in doubt its answers wait, as a snapshot does."""
        last = self._last
        if last and not last.trusted:
            return
        self.sink.check()
        if not at_once and time.monotonic() < self._report_at:
            return
        positions = last.delivery.positions(last.batch.stop) if last and self.group else {}
        topics = {topic for address in self.inputs for topic in address.topics}
        labels = self.label_positions()
        found = offsets_in(labels) | offsets_in(positions)
        offsets = {part: offset for part, offset in found.items() if part[0] in topics}
        if self._fresh or offsets != self._told or self.sink.has_gathered:
            self._told, self._fresh = offsets, False
            if self._report:
                self._report.tell(offsets)
                self._report_at = time.monotonic() + _REPORT_EVERY
            elif self.sink.is_running:
                files = files_in(labels) | files_in({} if _is_relearned(last) else positions)
                self.sink.post(offsets, files, last.delivery.share if last else None)

    def settle(self) -> None:
        """Returns once all that has been answered is committed."""
        self.pass_on(at_once=True)
        self.sink.drain()


def _is_relearned(parcel: TypedBatch | None) -> bool:
    """Whether it lies in a part of a file that was answered before, and so marks no progress."""
    if parcel is None or not (answered := parcel.delivery.origin.answered):
        return False
    return bool(parcel.delivery.ids[parcel.batch.stop - 1] <= answered)
