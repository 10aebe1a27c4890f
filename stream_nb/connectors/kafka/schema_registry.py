"""The Schema Registry: its framing, and a client for the few requests that a reader makes.

Confluent's client comes only with confluent-kafka, which an install need not have.
"""

import base64
import functools
import http.client
import json
import re
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from stream_nb.connectors.kafka.avro import AvroDecoder
from stream_nb.connectors.kafka.client import REQUEST_SECONDS, UnavailableError
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.kafka.retry import Retry
from stream_nb.connectors.source import SourceConfig
from stream_nb.errors import RecordError, SettingsError, StreamNBError

_ID_BYTES = {0: 4, 1: 16}  # by the first byte: a number, or a GUID
_CACHE_SIZE = 1000  # schemas
_NOT_FOUND = {40401, 40402, 40403}  # the registry's own codes, which a wrong URL does not give
# In seconds: how long a replica is given to learn of a new schema, and how often at most.
_REPLICA_LAG, _WAIT_EVERY = 1.0, 60.0

_TLS = "schema.registry.ssl."
_JAVA_NAMES = {"truststore.location": "ca.location", "keystore.location": "certificate.location"}
_REFUSED_CERTIFICATE = re.compile(r"ALERT_\w*(CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE)")

Decoder = Callable[[bytes], bytes]


class _NotFoundError(Exception):
    """The registry does not have a schema, or one that it refers to."""


class SchemaRegistry:
    """Fetches each schema once, and finds the decoder of each message."""

    def __init__(self, config: SourceConfig, options: KafkaOptions) -> None:
        properties = options.properties
        self._url = properties["schema.registry.url"].rstrip("/")
        if not self._url.startswith(("http://", "https://")) or {"@", "?", ","} & set(self._url):
            raise SettingsError(
                "The Schema Registry needs one http:// or https:// URL, without credentials. Those "
                "go in the variable STREAM_NB_KAFKA_BASIC_AUTH_USER_INFO, as user:password."
            )
        self._login, self._tls = properties.get("basic.auth.user.info"), _tls_context(properties)
        self._name = f"The Schema Registry at {self._url}"
        cure = f"Check that it is running, and whether it needs {_TLS}certificate.location"
        self._retry, self._stop = Retry(self._name, cure, config), config.stop
        self._decoder = functools.lru_cache(_CACHE_SIZE)(self._new_decoder)
        self._missing: set[tuple[bytes, str]] = set()
        self._wait_at = 0.0

    def forget_missing(self) -> None:
        """Call it before each batch, whose schemas may have been registered since the last."""
        self._missing.clear()

    def unframe(self, framed: bytes, subject: str) -> tuple[Decoder | None, bytes]:
        """What turns the message's body into JSON, unless it is JSON already, and that body.

        Only the message's own fault is a `RecordError`. A registry that is down is waited for.
        """
        size = 1 + _ID_BYTES.get(framed[0], len(framed)) if framed else 1
        if len(framed) < size:
            raise RecordError("the message has no whole schema id")
        schema_id = framed[1:size]
        if (schema_id, subject) not in self._missing:
            try:
                return self._decoder(schema_id, subject), framed[size:]
            except _NotFoundError:
                self._missing.add((schema_id, subject))
        raise RecordError(
            f"schema {_name(schema_id)} cannot be used: the registry does not have it"
        )

    def _new_decoder(self, schema_id: bytes, subject: str) -> Decoder | None:
        name = _name(schema_id)
        try:
            try:
                return self._fetch(name, {"subject": subject})  # which tells the context
            except _NotFoundError:
                if time.monotonic() >= self._wait_at:
                    self._wait_at = time.monotonic() + _WAIT_EVERY
                    self._stop.wait(_REPLICA_LAG)
                return self._fetch(name, {})  # a subject need not be named after its topic
        except RecordError as error:
            return functools.partial(_refuse, f"schema {name} cannot be used: {error}")

    def _fetch(self, name: int | uuid.UUID, query: dict[str, str]) -> Decoder | None:
        path = f"schemas/{'ids' if isinstance(name, int) else 'guids'}/{name}"
        found = self._get(path, query)
        kind = found.get("schemaType", "AVRO")
        if kind == "JSON":
            return None
        if kind == "AVRO":
            return AvroDecoder(name, found["schema"], self._references(found, {}, set()))
        if kind != "PROTOBUF":
            raise RecordError(f"it is {kind}, and only Avro, Protobuf and JSON are read")
        from stream_nb.connectors.kafka.protobuf import ProtobufDecoder

        compiled = {"format": "serialized"}  # some registries refuse this for other types
        text = self._get(path, query | compiled)["schema"]
        if "{" in text:
            raise StreamNBError(
                f"{self._name} gives Protobuf schemas only as text. Upgrade it to a version that "
                "supports format=serialized."
            )
        return ProtobufDecoder(name, text, self._references(found, compiled, set()))

    def _references(
        self, found: dict[str, Any], query: dict[str, str], seen: set[str]
    ) -> dict[str, str]:
        """The schemas that one refers to, by name. Each follows those that it refers to itself."""
        schemas: dict[str, str] = {}
        for each in found.get("references") or ():
            if each["name"] not in seen:
                seen.add(each["name"])
                subject = urllib.parse.quote(each["subject"], safe="")
                path = f"subjects/{subject}/versions/{int(each['version'])}"
                # Old messages outlive the soft deletion of their schemas.
                referred = self._get(path, query | {"deleted": "true"})
                schemas |= self._references(referred, query, seen)
                schemas[each["name"]] = referred["schema"]
        return schemas

    def _get(self, path: str, query: dict[str, str]) -> dict[str, Any]:
        target = f"{path}?{urllib.parse.urlencode(query)}" if query else path
        request = functools.partial(self._request, target)
        status, body = self._retry.until_success(lambda: self._retry.call(request))
        try:
            answer = dict(json.loads(body))
        except (ValueError, TypeError):
            answer = {}
        if "schema" in answer:
            return answer
        # Rights are given by subject, and the schema may be under another than the one we named.
        if answer.get("error_code") in _NOT_FOUND or (status == 403 and "subject" in query):
            raise _NotFoundError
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
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise StreamNBError(
                    f"{self._name} is not trusted: {cause.verify_message}. Check {_TLS}ca.location."
                ) from None
            if isinstance(cause, ssl.SSLError) and _REFUSED_CERTIFICATE.search(str(cause)):
                raise StreamNBError(
                    f"{self._name} refused the connection ({cause.reason}). Check "
                    f"{_TLS}certificate.location, which names the client's certificate."
                ) from None
            raise UnavailableError(cause) from None


def _name(schema_id: bytes) -> int | uuid.UUID:
    numbered = len(schema_id) == _ID_BYTES[0]
    return int.from_bytes(schema_id) if numbered else uuid.UUID(bytes=schema_id)


def _refuse(cause: str, _body: bytes) -> bytes:
    raise RecordError(cause)


def _tls_context(properties: Mapping[str, str]) -> ssl.SSLContext:
    given = {
        _JAVA_NAMES.get(short := name.removeprefix(_TLS), short): value
        for name, value in properties.items()
        if name.startswith(_TLS)
    }
    try:
        context = ssl.create_default_context(cafile=given.get("ca.location"))
    except OSError as error:
        raise SettingsError(
            f"Cannot load {_TLS}ca.location: {error.strerror}. It must be a PEM file."
        ) from None
    certificate, key = given.get("certificate.location"), given.get("key.location")
    if certificate or key:
        try:
            # With no password at all, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(certificate or "", key, given.get("key.password", ""))
        except OSError as error:
            raise SettingsError(
                f"Cannot load the certificate for the Schema Registry: {error.strerror}. Check "
                f"{_TLS}certificate.location and {_TLS}key.location, which must be PEM files, and "
                f"{_TLS}key.password."
            ) from None
    return context
