"""The way of late labels from a source of their own to the joiner's feed."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from stream_nb.batches import TypedBatch
from stream_nb.connectors.source import Source, SourceConfig
from stream_nb.errors import SettingsError
from stream_nb.formats.format import ReadOptions
from stream_nb.labels.feed import LabelFeed, with_pause_times
from stream_nb.pipeline.reject_rate import check_reject_rate
from stream_nb.pipeline.schema_check import SchemaCheck, expecting
from stream_nb.pipeline.threads import Threads

_CURE = (
    "Each record of --labels needs the --id field, or another (--labels-id), and the --label "
    "field, or one label for all (--labels-value)."
)


@dataclass(frozen=True)
class LabelInput:
    """The source of `--labels`, and the feed that hands its labels to the joiner."""

    source: Source
    feed: LabelFeed

    def start(
        self, threads: Threads, events: SourceConfig, refuse: Callable[[TypedBatch], None]
    ) -> None:
        """The labels have a format and positions of their own."""
        feed = self.feed
        config = dataclasses.replace(
            events,
            options=expecting(ReadOptions(), feed.schema),
            positions=None if events.positions is None else feed.positions.state(),
        )
        needed = [feed.schema.settings.roles["id"]]
        check = SchemaCheck(feed.schema, needed, learning=False, needs_label=False)
        typed = check_reject_rate(feed.typed(check(self.source.read(config))), _CURE, SettingsError)
        stream = threads.prefetch("labels", with_pause_times(typed), config.stop)
        feed.start(stream, events.stop, refuse)
