"""Avro, envelopes, and labels that lie outside the value."""

import base64
import datetime
import decimal
import io
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import fastavro
import pytest

from stream_nb.connectors.kafka.decoding import MessageDecoder
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.source import SourceConfig
from stream_nb.errors import RecordError, StreamNBError
from stream_nb.formats.format import Options
from tests.cli import run
from tests.kafka.streams import fail

GUID = uuid.UUID(int=7)


def record(name, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": k, "type": v} for k, v in fields.items()],
    }


PAYMENT = record("Payment", amount="double", shop=["null", "string"], y="string")


class Registry(BaseHTTPRequestHandler):
    """The few paths of Confluent's API that a reader uses."""

    def do_GET(self):
        server = self.server
        server.asked.append(self.path)
        if server.failures:
            status, body = server.failures.pop(), {}
        elif self.headers["Authorization"] != server.login:
            status, body = 401, {"error_code": 401}
        elif self.path in server.schemas:
            status, body = 200, server.schemas[self.path]
        else:
            status, body = 404, {"error_code": 40403 if self.path.startswith("/schemas") else 404}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.asked, server.failures, server.login = [], [], None
        payment = {"schema": json.dumps(PAYMENT)}
        server.schemas = {"/schemas/ids/1": payment, f"/schemas/guids/{GUID}": payment}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def avro(value, schema=PAYMENT):
    fastavro.schemaless_writer(body := io.BytesIO(), schema, value)
    return body.getvalue()


def numbered(schema_id):
    return b"\0" + schema_id.to_bytes(4)


def message(value, key=None, **headers):
    value = json.dumps(value).encode() if isinstance(value, dict) else value
    return SimpleNamespace(value=value, key=key, headers=list(headers.items()))


def read(messages, registry=None, login=None, **options):
    """Each record, with its numbers as written, or the cause of its refusal."""
    properties = {"schema.registry.url": registry.url} if registry else {}
    properties |= {"basic.auth.user.info": login} if login else {}
    decoder = MessageDecoder(SourceConfig(Options(label="y")), KafkaOptions(properties, **options))
    table, found = decoder.table(messages), []
    for row in range(table.size):
        try:
            found.append(table.record(row))
        except RecordError as error:
            found.append(str(error))
    return found


PAID = {"amount": 1.5, "shop": None, "y": "ok"}
READ = PAID | {"amount": "1.5"}


def test_every_framing_is_read_beside_plain_json_and_each_schema_is_fetched_once(registry):
    body = avro(PAID)
    messages = [
        message(numbered(1) + body),
        message(b"\1" + GUID.bytes + body),
        message(body, __value_schema_id=b"\1" + GUID.bytes),
        message(body, __value_schema_id=numbered(1)),
        message(PAID),
    ]
    assert read(messages, registry) == [READ] * 5
    assert len(registry.asked) == 2


def test_logical_types_references_and_json_schemas(registry):
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    inner = record("Inner", at={"type": "long", "logicalType": "timestamp-millis"}, sum=money)
    references = [{"name": "Inner", "subject": "a/b", "version": 3}]
    outer = json.dumps(record("Outer", inner="Inner", raw="bytes", far="double"))
    registry.schemas |= {
        "/subjects/a%2Fb/versions/3": {"schema": json.dumps(inner)},
        "/schemas/ids/2": {"schema": outer, "references": references},
        "/schemas/ids/3": {"schema": "{}", "schemaType": "JSON"},
    }
    at = datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC)
    value = {"inner": {"at": at, "sum": decimal.Decimal("12.50")}, "raw": b"\xff", "far": 1e999}
    body = avro(value, record("Outer", inner=inner, raw="bytes", far="double"))
    assert read([message(numbered(2) + body), message(numbered(3) + b'{"a": "b"}')], registry) == [
        {"inner": {"at": at.isoformat(), "sum": "12.5"}, "raw": "/w==", "far": "Infinity"},
        {"a": "b"},
    ]


@pytest.mark.parametrize(
    ("value", "schema", "cause"),
    [
        (b"\0\0", None, "no whole schema id"),
        (numbered(9) + b"x", None, "schema 9 cannot be used: the registry does not have it"),
        (numbered(1) + avro(PAID)[:-1], None, "not valid Avro for schema 1"),
        (numbered(1) + avro(PAID) + b"x", None, "more bytes"),
        (numbered(2), {"schema": "", "schemaType": "PROTOBUF"}, "PROTOBUF"),
        (numbered(2), {"schema": '{"type": "odd"}'}, "not valid Avro"),
        (numbered(2), {"schema": json.dumps(record("A", a=["null", "A"]))}, "contains itself"),
        (numbered(2), {"schema": '{"type": "array", "items": "null"}'}, "hold nothing"),
    ],
)
def test_a_message_that_cannot_be_decoded_is_refused_alone(registry, value, schema, cause):
    registry.schemas["/schemas/ids/2"] = schema
    refused, again, good = read(
        [message(value)] * 2 + [message(numbered(1) + avro(PAID))], registry
    )
    assert cause in refused
    assert (again, good) == (refused, READ)
    assert len(registry.asked) <= 2


def test_avro_without_a_registry_names_the_option():
    assert "--schema-registry" in read([message(numbered(1) + avro(PAID))])[0]


def test_a_registry_that_is_down_is_waited_for(registry, caplog):
    registry.failures = [503]
    assert read([message(numbered(1) + avro(PAID))], registry) == [READ]
    assert "not answering" in caplog.text


def test_a_wrong_login_or_url_stops_the_run_and_refuses_no_message(registry):
    messages = [message(numbered(1) + avro(PAID))]
    registry.login = "Basic " + base64.b64encode(b"me:right").decode()
    assert read(messages, registry, "me:right") == [READ]
    with pytest.raises(StreamNBError, match=r"401\. Check basic\.auth") as refusal:
        read(messages, registry, "me:hunter2")
    assert "hunter2" not in str(refusal.value)
    registry.url += "/wrong"
    with pytest.raises(StreamNBError, match=r"404\. Check --schema-registry"):
        read(messages, registry, "me:right")


def test_envelopes_are_unwrapped_and_a_deleted_row_is_skipped():
    messages = [
        message({"schema": {}, "payload": {"op": "c", "after": PAID}}),
        message({"payload": {"op": "d", "before": PAID, "after": None}}),
        message(None),
        message(b'{"payload": {"after": {"amount": NaN}}}'),
        message({"payload": 3}),
        message(b'{"payload": {'),
        message(b'{"payload": ' + b"[" * 100_000),
    ]
    paid, nan, lacking, broken, deep = read(messages, unwrap=("payload", "after"))
    assert (paid, nan, lacking) == (READ, {"amount": "NaN"}, "the message has no payload.after")
    assert "not valid JSON" in broken
    assert "nested" in deep


def test_the_label_comes_from_a_header_and_stays_text():
    messages = [
        message({"a": "b"}, truth=b'x", "a": "c'),
        message({"y": "old"}, truth=b"new"),
        message(b" { } ", truth=b"ok"),
        message({"a": "b"}),
        message({"a": "b"}, truth=b"\xff"),
    ]
    assert read(messages, label_from="header:truth") == [
        {"a": "b", "y": 'x", "a": "c'},
        {"y": "new"},
        {"y": "ok"},
        {"a": "b"},
        "the label in the header is not valid UTF-8",
    ]


def test_the_label_comes_from_a_plain_or_framed_key(registry):
    registry.schemas["/schemas/ids/2"] = {"schema": '"string"'}
    keys = [b"ok", numbered(2) + avro("ok", "string")]
    assert read([message({}, key) for key in keys], registry, label_from="key") == [{"y": "ok"}] * 2


@pytest.mark.usefixtures("library")
def test_wrapped_avro_with_a_label_in_a_header_is_learned(registry, new_topic, tmp_path):
    envelope, source = record("Envelope", after=["null", PAYMENT]), new_topic()
    registry.schemas["/schemas/ids/2"] = {"schema": json.dumps(envelope)}
    values = [numbered(2) + avro({"after": after}, envelope) for after in [PAID] * 40 + [None]]
    source.produce([*values, b"\0bad"], headers=[{"truth": b"fraud"}] * 42)
    options = [
        "--schema-registry",
        registry.url,
        "--unwrap",
        "after",
        "--label-from",
        "header:truth",
    ]
    run("learn", source.url, "--label", "y", "--model", tmp_path, "--until-end", *options)
    report = run("inspect", "--model", tmp_path, "--json").json
    assert (report["classes"], report["fields"]["amount"]["kind"]) == ({"fraud": 40}, "numeric")
    assert json.loads((tmp_path / "rejected.jsonl").read_text())["record"] == "\0bad"


def test_a_registry_that_refuses_the_login_ends_the_process(
    registry, new_topic, tmp_path, monkeypatch
):
    monkeypatch.setenv("STREAM_NB_KAFKA_BASIC_AUTH_USER_INFO", "me:hunter2/x")
    topic = new_topic()
    topic.produce([numbered(1) + avro(PAID)])
    options = ["--label", "y", "--model", tmp_path, "--schema-registry", registry.url]
    log = fail("learn", topic.url, *options)
    assert "HTTP status 401" in log
    assert "hunter2" not in log
