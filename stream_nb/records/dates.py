"""Moved to `inference`."""

from stream_nb.records.inference import check_times, is_date

__all__ = ["check_times", "is_date"]
