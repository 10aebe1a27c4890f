"""Messages in Schema Registry framing, Avro or JSON, turned into JSON."""

import base64
import datetime
import decimal
import functools
import http.client
import io
import json
import ssl
import urllib.error
import urllib.parse
import urllib.request
import uuid
from collections.abc import Callable
from typing import Any

import fastavro

from stream_nb.connectors.kafka.client import REQUEST_SECONDS, UnavailableError
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.kafka.retry import Retry
from stream_nb.connectors.source import SourceConfig
from stream_nb.errors import RecordError, SettingsError, StreamNBError

_ID_BYTES = {0: 4, 1: 16}  # by the first byte: a number, or a GUID
_CACHE_SIZE = 1000  # schemas
_NOT_FOUND = {40401, 40402, 40403}  # the registry's own codes, which a wrong URL does not give

_Decode = Callable[[bytes], bytes]


class SchemaRegistry:
    """Fetches each schema once, and decodes the messages that name it."""

    def __init__(self, config: SourceConfig, options: KafkaOptions) -> None:
        properties = options.properties
        self._url = properties["schema.registry.url"].rstrip("/")
        if not self._url.startswith(("http://", "https://")) or {"@", "?", ","} & set(self._url):
            raise SettingsError(
                "The Schema Registry needs one http:// or https:// URL, without credentials. Those "
                "go in the variable STREAM_NB_KAFKA_BASIC_AUTH_USER_INFO, as user:password."
            )
        self._login = properties.get("basic.auth.user.info")
        self._tls = ssl.create_default_context(
            cafile=properties.get("schema.registry.ssl.ca.location")
        )
        self._name = f"The Schema Registry at {self._url}"
        self._retry = Retry(self._name, "Check that it is running", config)
        self._decoder = functools.lru_cache(_CACHE_SIZE)(self._new_decoder)

    def to_json(self, framed: bytes) -> bytes:
        """Only the message's own fault is a `RecordError`. For a registry that is down it waits."""
        size = 1 + _ID_BYTES.get(framed[0], len(framed)) if framed else 1
        if len(framed) < size:
            raise RecordError("the message has no whole schema id")
        return self._decoder(framed[1:size])(framed[size:])

    def _new_decoder(self, schema_id: bytes) -> _Decode:
        numbered = len(schema_id) == _ID_BYTES[0]
        name = int.from_bytes(schema_id) if numbered else uuid.UUID(bytes=schema_id)
        try:
            found = self._get(f"schemas/{'ids' if numbered else 'guids'}/{name}")
            kind = found.get("schemaType", "AVRO")
            if kind == "JSON":
                return bytes
            if kind != "AVRO":
                raise RecordError(f"it is {kind}, and only Avro and JSON are read")
            named: dict[str, Any] = {}
            schema = self._parse(found, named, set())
            _check_bounded(schema, named, ())
        except RecordError as error:
            return functools.partial(_refuse, f"schema {name} cannot be used: {error}")
        return functools.partial(_avro_to_json, schema, name)

    def _parse(self, found: dict[str, Any], named: dict[str, Any], seen: set[str]) -> Any:
        for each in found.get("references") or ():
            subject = urllib.parse.quote(each["subject"], safe="")
            path = f"subjects/{subject}/versions/{int(each['version'])}"
            if path not in seen:
                seen.add(path)
                self._parse(self._get(path), named, seen)
        return _parse_avro(found["schema"], named)

    def _get(self, path: str) -> dict[str, Any]:
        request = functools.partial(self._request, path)
        status, body = self._retry.until_success(lambda: self._retry.call(request))
        try:
            answer = dict(json.loads(body))
        except (ValueError, TypeError):
            answer = {}
        if "schema" in answer:
            return answer
        if answer.get("error_code") in _NOT_FOUND:
            raise RecordError("the registry does not have it")
        cure = "basic.auth.user.info" if status in (401, 403) else "--schema-registry"
        raise StreamNBError(f"{self._name} gave no schema, but HTTP status {status}. Check {cure}.")

    def _request(self, path: str) -> tuple[int, bytes]:
        request = urllib.request.Request(f"{self._url}/{path}")
        if self._login:
            login = base64.b64encode(self._login.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {login}")
        try:
            with urllib.request.urlopen(request, timeout=REQUEST_SECONDS, context=self._tls) as got:
                return got.status, got.read()
        except urllib.error.HTTPError as error:
            if error.code >= 500 or error.code in (408, 429):
                raise UnavailableError(f"HTTP status {error.code}") from None
            return error.code, error.read()
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise StreamNBError(
                    f"{self._name} is not trusted: {cause.verify_message}. Check "
                    "schema.registry.ssl.ca.location."
                ) from None
            raise UnavailableError(cause) from None


def _refuse(cause: str, _body: bytes) -> bytes:
    raise RecordError(cause)


def _parse_avro(text: str, named: dict[str, Any]) -> Any:
    """`named` holds the types that the schema may refer to, and gains its own."""
    try:
        return fastavro.parse_schema(json.loads(text), named)
    except Exception as error:  # noqa: BLE001 - fastavro raises errors of many kinds
        raise RecordError(f"it is not valid Avro ({error})") from None


def _check_bounded(schema: Any, named: dict[str, Any], within: tuple[str, ...]) -> bool:
    """Whether a value takes any bytes. Refuses a schema whose decoding might never end."""
    if isinstance(schema, list):
        return bool([_check_bounded(branch, named, within) for branch in schema])
    if isinstance(schema, str):
        if schema in within:
            raise RecordError(f"{schema} contains itself")
        return _check_bounded(named[schema], named, within) if schema in named else schema != "null"
    if schema["type"] in ("record", "error"):
        inside = (*within, schema["name"])
        return bool(sum(_check_bounded(field["type"], named, inside) for field in schema["fields"]))
    if schema["type"] == "map":
        _check_bounded(schema["values"], named, within)
    if schema["type"] == "array" and not _check_bounded(schema["items"], named, within):
        raise RecordError("it has an array of items that hold nothing")
    return bool(schema["type"] != "null" and schema.get("size") != 0)


def _avro_to_json(schema: Any, name: object, body: bytes) -> bytes:
    stream = io.BytesIO(body)
    try:
        record = fastavro.schemaless_reader(stream, schema, None)
    except Exception:  # noqa: BLE001 - damaged bytes raise errors of many kinds
        raise RecordError(f"the message is not valid Avro for schema {name}") from None
    if stream.tell() != len(body):
        raise RecordError(f"the message has more bytes than schema {name} accounts for")
    return _encode(record).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, decimal.Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


# Unlike msgspec, it keeps an infinite number, so that the record is refused as from any source.
_encode = json.JSONEncoder(default=_plain, ensure_ascii=False, separators=(",", ":")).encode
