"""Messages in Schema Registry framing, turned into JSON."""

import base64
import functools
import http.client
import json
import ssl
import urllib.error
import urllib.parse
import urllib.request
import uuid
from collections.abc import Callable
from typing import Any

from stream_nb.connectors.kafka import avro
from stream_nb.connectors.kafka.client import UnavailableError
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.kafka.outage import Outage
from stream_nb.connectors.source import SourceConfig
from stream_nb.errors import RecordError, SettingsError, StreamNBError

_ID_BYTES = {0: 4, 1: 16}  # by the first byte: a number, or a GUID
_REMEMBERED = 1000  # schemas
_ANSWER_SECONDS = 5
_NOT_FOUND = {40401, 40402, 40403}  # the registry's own codes, which a wrong URL does not give

_Decode = Callable[[bytes], bytes]


class Registry:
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
        self._name, self._stop = f"The Schema Registry at {self._url}", config.stop
        self._outage = Outage(self._name, "Check that it is running", bounded=config.until_end)
        self._decoder = functools.lru_cache(_REMEMBERED)(self._new_decoder)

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
            avro.check_bounded(schema, named, ())
        except RecordError as error:
            return functools.partial(_refuse, f"schema {name} cannot be used: {error}")
        return functools.partial(avro.to_json, schema, name)

    def _parse(self, found: dict[str, Any], named: dict[str, Any], seen: set[str]) -> Any:
        for each in found.get("references") or ():
            subject = urllib.parse.quote(each["subject"], safe="")
            path = f"subjects/{subject}/versions/{int(each['version'])}"
            if path not in seen:
                seen.add(path)
                self._parse(self._get(path), named, seen)
        return avro.parse(found["schema"], named)

    def _get(self, path: str) -> dict[str, Any]:
        status, body = self._outage.outlast(lambda: self._request(path), self._stop)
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
            with urllib.request.urlopen(request, timeout=_ANSWER_SECONDS, context=self._tls) as got:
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
