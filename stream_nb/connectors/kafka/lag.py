"""Tells a consumer group how far a learner has got, for lag monitors. Nothing resumes from it."""

import logging
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from stream_nb.connectors.kafka.address import Address
from stream_nb.connectors.kafka.client import StaleError, TopicPartition, UnavailableError
from stream_nb.connectors.kafka.libraries import connect
from stream_nb.connectors.kafka.note import CommitMetadata
from stream_nb.errors import StreamNBError

log = logging.getLogger(__name__)


class LagReport:
    """It works in a thread of its own, and no failure of it stops the run."""

    def __init__(self, address: Address, group: str, properties: Mapping[str, str]) -> None:
        self._topics, self._group = address.topics, group
        self._client = connect(address, properties)
        self._pool = ThreadPoolExecutor(1)
        self._last: Future[None] | None = None
        self._warned = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown()
        self._client.close()

    def tell(self, offsets: Mapping[TopicPartition, int]) -> None:
        if ours := {part: at for part, at in offsets.items() if part[0] in self._topics}:
            if self._last:
                self._last.cancel()
            self._last = self._pool.submit(self._commit, ours)

    def _commit(self, offsets: Mapping[TopicPartition, int]) -> None:
        for _ in range(3):  # a cluster's first group has no coordinator for a moment
            try:
                self._client.commit(self._group, offsets, CommitMetadata("learn").text)
            except (StaleError, StreamNBError) as error:
                if not self._warned:
                    log.warning("Lag monitors will not see the group %s: %s", self._group, error)
                self._warned = True
            except UnavailableError:
                time.sleep(0.3)
                continue
            return
