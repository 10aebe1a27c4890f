"""Joins a job to Kafka, if any of its sources or outputs is a topic."""

import dataclasses
import logging
from collections.abc import Sequence

from stream_nb.cli.options import Input
from stream_nb.connectors.kafka.address import Address, is_kafka
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.kafka.sink import TopicOutput
from stream_nb.connectors.output import Output
from stream_nb.connectors.source import SourceConfig, SourceStream
from stream_nb.connectors.sources import read_sources
from stream_nb.errors import SettingsError
from stream_nb.pipeline.job import Job
from stream_nb.pipeline.relay import Relay

log = logging.getLogger(__name__)

_FOR_TOPICS = ("start", "end", "unwrap", "label_from")


def relay_for(sources: Sequence[str], targets: Sequence[str | None], given: Input) -> Relay | None:
    inputs = [Address.parse(name) for name in sources if is_kafka(name)]
    outputs = [Address.parse(name) for name in targets if name and is_kafka(name)]
    for name in () if inputs else filter(lambda name: getattr(given, name), _FOR_TOPICS):
        log.warning("--%s has no effect, since no source is a topic.", name.replace("_", "-"))
    if any(len(each.topics) > 1 or each.servers != outputs[0].servers for each in outputs):
        raise SettingsError("--output and --rejected each take one topic, at the same brokers.")
    written = tuple(address.topics[0] for address in outputs)
    for topic in written:
        if written.count(topic) > 1 or any(topic in address.topics for address in inputs):
            raise SettingsError(f"The topic {topic} is named twice. Give each output its own.")
    if not (inputs or outputs):
        return None
    return Relay(inputs, Address(outputs[0].servers, written) if outputs else None, None)


def output_to(target: str, relay: Relay | None) -> Output | TopicOutput:
    if relay and is_kafka(target):
        address = Address.parse(target)
        return TopicOutput(relay.sink, address.topics[0], str(address))
    return Output(target)


def read_labels(names: Sequence[str], reading: SourceConfig) -> SourceStream:
    """How a record lies in its message is said of the events alone."""
    options = KafkaOptions(reading.kafka.properties, reading.kafka.start, reading.kafka.end)
    return read_sources(names, dataclasses.replace(reading, kafka=options))


def name_learners_group(job: Job, given: Input, model_name: str) -> None:
    if job.relay:
        job.relay.group = given.group or _default_group("learn", job.relay, model_name)


def join_group(job: Job, given: Input, sources: Sequence[str]) -> None:
    """A predictor that writes to a topic always has a group, so that it never answers twice."""
    relay = job.relay
    if given.group and not (relay and relay.inputs):
        log.warning("--group has no effect, since no source is a topic.")
    if relay and relay.inputs and (given.group or relay.outputs):
        if len(sources) > 1:
            raise SettingsError("A group reads topics at one set of brokers, and nothing besides.")
        relay.group = given.group or _default_group("predict", relay, "")
        job.reading.kafka = dataclasses.replace(job.reading.kafka, member_of=relay.group)


def _default_group(command: str, relay: Relay, model_name: str) -> str:
    """The same after every restart, and different for every other pair of input and output."""
    source = "+".join(relay.inputs[0].topics) if relay.inputs else model_name
    return (
        f"stream-nb.{command}.{source}.{relay.outputs.topics[0] if relay.outputs else model_name}"
    )
