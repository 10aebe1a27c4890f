"""From messages to records. Each becomes JSON, so that one set of rules reads them all."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from stream_nb.connectors.kafka.client import Assignment, Message
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.source import SourceConfig
from stream_nb.errors import RecordError
from stream_nb.formats.json_table import JsonTable
from stream_nb.records.limits import MAX_RECORD_BYTES, TOO_DEEP, TOO_LARGE

_SCHEMA_HEADER = "__value_schema_id"
_FRAMES = (b"\0", b"\1")  # no JSON begins so
_NO_REGISTRY = "the message is in Schema Registry framing. Name the registry (--schema-registry)"

_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class MessageTable(JsonTable):
    """Records as JSON, each with the message that it came in."""

    messages: Sequence[Message]
    assignment: Assignment | None = None  # of the group, under which they were read
    causes: dict[int, str]  # of the rows that could not be turned into JSON

    def record(self, row: int) -> dict[str, Any]:
        if row in self.causes:
            raise RecordError(self.causes[row])
        if self.original(row).startswith(_FRAMES):
            raise RecordError(_NO_REGISTRY)
        return super().record(row)


class MessageDecoder:
    """Takes off framing and envelopes, and adds a label that lies outside the value."""

    def __init__(self, config: SourceConfig, options: KafkaOptions) -> None:
        self._options, self._label = options, config.options.label
        self._registry = None
        if "schema.registry.url" in self._options.properties:
            from stream_nb.connectors.kafka.schema_registry import SchemaRegistry

            self._registry = SchemaRegistry(config, options)

    def table(self, messages: Sequence[Message]) -> MessageTable:
        """A row for each message that holds a record: not for tombstones or wrapped nulls."""
        kept = [message for message in messages if message.value is not None]
        causes: dict[int, str] = {}
        if self._registry or self._options.unwrap or self._options.label_from:
            kept, texts = self._decode_each(kept, causes)
        else:
            texts = [message.value for message in kept]
        table = MessageTable.of(texts)
        assert isinstance(table, MessageTable)
        table.messages, table.causes = kept, causes
        return table

    def _decode_each(
        self, messages: list[Message], causes: dict[int, str]
    ) -> tuple[list[Message], list[bytes]]:
        kept, texts = list[Message](), list[bytes]()
        for message in messages:
            try:
                text = self._decode(message)
            except RecordError as error:
                text, causes[len(kept)] = b"", str(error)
            if text is not None:
                kept.append(message)
                texts.append(text)
        return kept, texts

    def _decode(self, message: Message) -> bytes | None:
        if len(message.value) > MAX_RECORD_BYTES:
            raise RecordError(TOO_LARGE)
        text = self._unframed(message.value, _header(message, _SCHEMA_HEADER))
        for key in self._options.unwrap:
            if (inner := _member(text, key)) is None:
                raise RecordError(f"the message has no {'.'.join(self._options.unwrap)}")
            if (text := inner) == b"null":  # as Debezium tells of a deleted row
                return None
        return self._labelled(text, message) if self._options.label_from and self._label else text

    def _unframed(self, data: bytes, schema_id: bytes | None) -> bytes:
        if schema_id is None and not data.startswith(_FRAMES):
            return data.removeprefix(b"\xef\xbb\xbf")
        if self._registry is None:
            raise RecordError(_NO_REGISTRY)
        return self._registry.to_json((schema_id or b"") + data)

    def _labelled(self, text: bytes, message: Message) -> bytes:
        kind, _, name = (self._options.label_from or "").partition(":")
        label, text = message.key if kind == "key" else _header(message, name), text.strip()
        if not label or not (text.startswith(b"{") and text.endswith(b"}")):
            return text
        schema_id = _header(message, "__key_schema_id") if kind == "key" else None
        try:
            framed = schema_id or (kind == "key" and self._registry and label.startswith(_FRAMES))
            value = (
                self._unframed(label, schema_id) if framed else msgspec.json.encode(label.decode())
            )
        except UnicodeDecodeError:
            raise RecordError(f"the label in the {kind} is not valid UTF-8") from None
        comma = b"," if text[1:-1].strip() else b""
        return b"%b%b%b:%b}" % (text[:-1], comma, msgspec.json.encode(self._label), value)


def _header(message: Message, name: str) -> bytes | None:
    """The last header of that name, as Kafka's own clients take it."""
    return dict(message.headers).get(name) if message.headers else None


def _member(text: bytes, key: str) -> bytes | None:
    """One member of a JSON object, as JSON."""
    try:
        try:
            member = _members(text).get(key)
            return None if member is None else bytes(member)
        except msgspec.ValidationError:
            return None
        except msgspec.DecodeError:  # it may only be a NaN, which the json module reads
            whole = json.loads(text)
            return json.dumps(whole[key]).encode() if type(whole) is dict and key in whole else None
    except ValueError as error:
        raise RecordError(f"not valid JSON: {error}") from None
    except RecursionError:
        raise RecordError(TOO_DEEP) from None
