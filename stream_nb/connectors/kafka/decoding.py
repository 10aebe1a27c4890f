"""From messages to records. Each becomes JSON, so that one set of rules reads them all."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from stream_nb.connectors.kafka.client import Assignment
from stream_nb.connectors.kafka.connect import DecimalCheck, payload_decoder
from stream_nb.connectors.kafka.messages import Message, Messages
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.source import SourceConfig
from stream_nb.errors import RecordError
from stream_nb.formats.format import BOM
from stream_nb.formats.json_table import JsonTable
from stream_nb.records.limits import MAX_RECORD_BYTES, TOO_DEEP, TOO_LARGE

_FRAMES = (b"\0", b"\1")  # no JSON begins so
_NO_REGISTRY = "the message is in Schema Registry framing. Name the registry (--schema-registry)"

_raw_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class MessageTable(JsonTable):
    """Records as JSON, each with the message that it came in."""

    messages: Messages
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
        self._decimals = DecimalCheck(config.options.non_numeric)
        self._registry = None
        if "schema.registry.url" in self._options.properties:
            from stream_nb.connectors.kafka.schema_registry import SchemaRegistry

            self._registry = SchemaRegistry(config, options)

    def table(self, messages: Messages) -> MessageTable:
        """A row for each message that holds a record: not for tombstones or wrapped nulls."""
        kept = messages
        if not all(values := messages.values.tolist()):
            kept = messages[[row for row, value in enumerate(values) if value is not None]]
        causes: dict[int, str] = {}
        if self._registry or self._options.unwrap or self._options.label_from:
            kept, texts = self._decode_each(kept, causes)
        else:
            texts = kept.values.tolist()
            self._decimals.check(texts)
        table = MessageTable.of(texts)
        assert isinstance(table, MessageTable)
        table.messages, table.causes = kept, causes
        return table

    def _decode_each(
        self, messages: Messages, causes: dict[int, str]
    ) -> tuple[Messages, list[bytes]]:
        if self._registry:
            self._registry.forget_missing()
        kept, texts, schemaless = list[int](), list[bytes](), list[bytes]()
        for row, message in enumerate(messages):
            try:
                text, has_schema = self._decode(message)
                if text is None:
                    continue
                if not has_schema:
                    schemaless.append(text)
                if self._options.label_from and self._label:
                    text = self._labelled(text, message)
            except RecordError as error:
                text, causes[len(kept)] = b"", str(error)
            kept.append(row)
            texts.append(text)
        self._decimals.check(schemaless)
        return messages[kept], texts

    def _decode(self, message: Message) -> tuple[bytes | None, bool]:
        """The record, if there is one, and whether a schema gave the types of its values."""
        if len(message.value) > MAX_RECORD_BYTES:
            raise RecordError(TOO_LARGE)
        text, has_schema = self._unframed(message, "value", message.value)
        path, convert = self._options.unwrap, None
        for depth, key in enumerate(path, 1):
            members = _members(text)
            if key not in members:
                raise RecordError(f"the message has no {'.'.join(path)}")
            if key == "payload" and "schema" in members:
                convert = payload_decoder(bytes(members["schema"]), path[depth:])
            if (text := bytes(members[key])) == b"null":  # as Debezium tells of a deleted row
                return None, has_schema
        return (convert(text), True) if convert else (text, has_schema)

    def _unframed(self, message: Message, part: str, data: bytes) -> tuple[bytes, bool]:
        """The message's key or value as JSON, and whether a schema was needed to read it."""
        schema_id = _header(message, f"__{part}_schema_id")
        if schema_id is None and not data.startswith(_FRAMES):
            return data.removeprefix(BOM), False
        if self._registry is None:
            raise RecordError(_NO_REGISTRY)
        subject = f"{message.partition[0]}-{part}"
        decode, body = self._registry.unframe((schema_id or b"") + data, subject)
        return (decode(body), True) if decode else (body, False)

    def _labelled(self, text: bytes, message: Message) -> bytes:
        kind, _, name = (self._options.label_from or "").partition(":")
        label, text = message.key if kind == "key" else _header(message, name), text.strip()
        if not label or not (text.startswith(b"{") and text.endswith(b"}")):
            return text
        framed = kind == "key" and (
            _header(message, "__key_schema_id") or (self._registry and label.startswith(_FRAMES))
        )
        try:
            value = (
                self._unframed(message, kind, label)[0]
                if framed
                else msgspec.json.encode(label.decode())
            )
        except UnicodeDecodeError:
            raise RecordError(f"the label in the {kind} is not valid UTF-8") from None
        comma = b"," if text[1:-1].strip() else b""
        return b"%b%b%b:%b}" % (text[:-1], comma, msgspec.json.encode(self._label), value)


def _header(message: Message, name: str) -> bytes | None:
    """The last header of that name, as Kafka's own clients take it."""
    return dict(message.headers).get(name) if message.headers else None


def _members(text: bytes) -> Mapping[str, bytes | msgspec.Raw]:
    """The members of a JSON object, each as JSON. Any other value has none."""
    try:
        try:
            return _raw_members(text)
        except msgspec.ValidationError:
            return {}
        except msgspec.DecodeError:  # it may only be a NaN, which the json module reads
            whole = json.loads(text)
            members = whole.items() if type(whole) is dict else ()
            return {key: json.dumps(value).encode() for key, value in members}
    except ValueError as error:
        raise RecordError(f"not valid JSON: {error}") from None
    except RecursionError:
        raise RecordError(TOO_DEEP) from None
