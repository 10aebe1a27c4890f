"""Tells a Python caller of the values that did not fit an inferred kind."""

import logging
from typing import Any

from stream_nb.errors import RecordError
from stream_nb.learner.learner import advised
from stream_nb.records.schema import Schema

log = logging.getLogger(__name__)

_KEPT = 100  # of each field


class Misfits:
    """Counts them by field, keeps the latest with their positions, and warns ever more rarely."""

    def __init__(self) -> None:
        self.by_field: dict[str, dict[str, Any]] = {}

    def add(self, position: str, error: RecordError, schema: Schema) -> None:
        entry = self.by_field.setdefault(str(error.field), {"count": 0, "latest": []})
        entry["count"] += 1
        entry["latest"] = [*entry["latest"][1 - _KEPT :], (position, str(error))]
        if str(entry["count"]).rstrip("0") == "1":  # the 1st, the 10th, the 100th
            where = f"Left out a value of {position} ({entry['count']:,} so far): "
            log.warning("%s", advised(error, schema, where))
