"""The options for Kafka sources and outputs."""

import logging
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any

from stream_nb.cli.option_groups import OptionGroup
from stream_nb.cli.parameters import Option
from stream_nb.connectors.kafka.address import Address, is_kafka
from stream_nb.connectors.kafka.options import EARLIEST, LATEST, KafkaOptions, read_properties
from stream_nb.errors import RecordError, SettingsError

log = logging.getLogger(__name__)

_FOR_TOPICS = ("start", "end", "unwrap", "label_from")


def _text(metavar: str, help_text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help_text)


@dataclass
class KafkaFlags(OptionGroup):
    start: Annotated[
        str | None, _text("WHEN", "earliest (the default), latest, a time, or 2h for so long ago.")
    ] = None
    end: Annotated[str | None, _text("WHEN", "Stop before the messages of this time.")] = None
    group: Annotated[str | None, _text("NAME", "The consumer group that holds the offsets.")] = None
    unwrap: Annotated[str | None, _text("PATH", "The record's place, as in payload.after.")] = None
    label_from: Annotated[
        str | None, _text("PLACE", "The label is the `key`, or is in `header:NAME`.")
    ] = None
    schema_registry: Annotated[str | None, _text("URL", "The Schema Registry's address.")] = None
    kafka_config: Annotated[str | None, _text("FILE", "A file of client properties.")] = None
    kafka_property: Annotated[
        list[str] | None, _text("NAME=VALUE", "A client property.", "--kafka-property", "-X")
    ] = None
    accept_gap: Annotated[
        bool, Option("--accept-gap", help="Go on although unread messages are gone.")
    ] = False
    take_over: Annotated[
        bool, Option("--take-over", help="Replace the model that answers these topics.")
    ] = False

    def options(self) -> KafkaOptions:
        properties = read_properties(self.kafka_config, self.kafka_property or [])
        if self.schema_registry:
            properties["schema.registry.url"] = self.schema_registry
        if self.label_from and not re.fullmatch("key|header:.+", self.label_from):
            raise SettingsError("--label-from takes key, or header:NAME.")
        start, end = _timestamp(self.start or "earliest", "--start"), _timestamp(self.end, "--end")
        if end == EARLIEST or (end != LATEST and (start == LATEST or start >= end)):
            raise SettingsError("--end must be later than --start.")
        unwrap = tuple(self.unwrap.split(".")) if self.unwrap else ()
        return KafkaOptions(
            *(properties, start, end, unwrap, self.label_from, self.accept_gap),
            take_over=self.take_over,
        )

    def for_run(
        self, sources: list[str], targets: Iterable[str | None], learning: bool, learner: str | None
    ) -> KafkaOptions:
        """The options with the consumer group, which a predictor or a named `learner` has."""
        inputs = [Address.parse(name) for name in sources if is_kafka(name)]
        outputs = [Address.parse(name) for name in targets if name and is_kafka(name)]
        for_topics = _FOR_TOPICS if learning else (*_FOR_TOPICS, "group")
        for name in () if inputs else filter(lambda name: getattr(self, name), for_topics):
            log.warning("--%s has no effect, since no source is a topic.", name.replace("_", "-"))
        if not (inputs or outputs):
            return KafkaOptions()
        if learner is not None:
            return self._with_group("learn", inputs, outputs, learner)
        # A predictor that writes to a topic always has a group, so that it never answers twice.
        if not learning and inputs and (self.group or outputs):
            if len(sources) > 1:
                raise SettingsError(
                    "A group reads topics at one set of brokers, and nothing besides."
                )
            return replace(self._with_group("predict", inputs, outputs), is_member=True)
        return self.options()

    def _with_group(
        self, command: str, inputs: list[Address], outputs: list[Address], model: str = ""
    ) -> KafkaOptions:
        """The default name is the same after every restart, and differs with the topics."""
        if self.group:
            return replace(self.options(), group=self.group)
        source = "+".join(inputs[0].topics) if inputs else model
        written = [address.topics[0] for address in outputs]
        group = f"stream-nb.{command}.{source}.{written[0] if written else model}"
        if not written:
            return replace(self.options(), group=group)
        names = [model, *(topic for address in inputs for topic in address.topics)]
        read = "|".join(map(re.escape, names))
        related = re.compile(rf"stream-nb\.{command}\.(.*\+)?({read})[+.].*")
        return replace(self.options(), group=group, related_groups=related, outputs=tuple(written))


def _timestamp(text: str | None, flag: str) -> int:
    """Milliseconds since the epoch."""
    from stream_nb.records.inference import is_date
    from stream_nb.records.values import to_seconds
    from stream_nb.settings import Span

    if text in (None, "latest", "earliest"):
        return EARLIEST if text == "earliest" else LATEST
    if is_date(text):
        raise SettingsError(f"{flag} {text} would be a time since 1970. Write it as 2026-03-01.")
    try:
        ago = re.fullmatch(r"[\d.]+\s*[a-z]+", text)
        seconds = time.time() - Span.parse(text, flag).seconds if ago else to_seconds(text)
        return min(max(0, round(seconds * 1000)), 2**62)
    except (RecordError, ValueError):
        raise SettingsError(
            f"{flag} takes earliest, latest, a time such as 2026-03-01T12:00:00Z, or a duration "
            "such as 2h."
        ) from None
