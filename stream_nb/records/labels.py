"""Moved to `rules`."""

from stream_nb.records.rules import LabelRules

__all__ = ["LabelRules"]
