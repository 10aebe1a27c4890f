"""The rows that the tasks of an adaptive model hold back, for the driver to learn after the merge.

Averaged weights suit a model of one partition's size. These rows train them for the whole.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

_ROWS, _BYTES = 100_000, 1 << 26  # in all partitions together


class Tail:
    """The last rows of one of so many partitions."""

    def __init__(self, partitions: int) -> None:
        self._most_rows, self._most_bytes = -(-_ROWS // partitions), _BYTES // partitions
        self.rows: pa.Table | None = None

    def held_back_from(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Yields the rows before the tail."""
        for table in tables:
            rows = pa.concat_tables([self.rows, table]) if self.rows else table
            kept = min(len(rows), self._most_rows)
            while rows[len(rows) - kept :].nbytes > self._most_bytes and kept:
                kept //= 2
            start = len(rows) - kept
            self.rows = rows.take(np.arange(start, len(rows)))  # a slice would keep all alive
            if start:
                yield rows[:start]
