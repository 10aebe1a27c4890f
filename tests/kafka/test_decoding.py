"""The Schema Registry, Avro, envelopes, and labels that lie outside the value."""

import base64
import datetime
import decimal
import io
import json
import ssl
import uuid

import fastavro
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from stream_nb.errors import SettingsError, StreamNBError
from tests.cli import run
from tests.kafka.payloads import decoder_for, fetched, message, numbered, read, rows, serving
from tests.kafka.streams import fail

GUID = uuid.UUID(int=7)


def record(name, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": k, "type": v} for k, v in fields.items()],
    }


PAYMENT = record("Payment", amount="double", shop=["null", "string"], y="string")


@pytest.fixture
def registry():
    payment = {"schema": json.dumps(PAYMENT)}
    with serving({"/schemas/ids/1": payment, f"/schemas/guids/{GUID}": payment}) as server:
        yield server


def avro(value, schema=PAYMENT):
    fastavro.schemaless_writer(body := io.BytesIO(), schema, value)
    return body.getvalue()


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
        (numbered(2), {"schema": "", "schemaType": "XML"}, "it is XML"),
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
    assert len(registry.asked) <= 3


def test_a_union_of_references_is_read_although_they_were_soft_deleted(registry):
    refund = record("Refund", of="shop.Payment") | {"namespace": "shop"}
    payment = PAYMENT | {"namespace": "shop"}
    references = [
        {"name": f"shop.{name}", "subject": name, "version": 1} for name in ("Refund", "Payment")
    ]
    registry.schemas |= {
        "/subjects/Payment/versions/1?deleted=true": {"schema": json.dumps(payment)},
        "/subjects/Refund/versions/1?deleted=true": {
            "schema": json.dumps(refund),
            "references": references[1:],
        },
        "/schemas/ids/2": {"schema": '["shop.Payment", "shop.Refund"]', "references": references},
    }
    messages = [message(numbered(2) + branch + avro(PAID)) for branch in (b"\0", b"\2")]
    assert read(messages, registry) == [READ, {"of": READ}]


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


def connect(base, name, **parameters):
    return {"type": base, "connect.name": name, "connect.parameters": parameters}


VARIABLE = record("VariableScaleDecimal", scale="int", value="bytes")


@pytest.mark.parametrize(
    ("kind", "written", "expected"),
    [
        (logical("long", "timestamp-millis"), 2**63 - 1, None),
        (logical("long", "timestamp-micros"), -(2**63), None),
        (logical("long", "timestamp-nanos"), -1000, "1969-12-31T23:59:59.999999+00:00"),
        (logical("long", "local-timestamp-millis"), 1000, "1970-01-01T00:00:01"),
        (logical("int", "date"), 2**31 - 1, None),
        (logical("int", "time-millis"), 86_400_000, "24:00:00"),
        (logical("string", "uuid"), "", ""),
        (logical("bytes", "decimal", scale=2), b"\xfb", "-0.05"),
        (connect("bytes", "org.apache.kafka.connect.data.Decimal", scale="1"), b"\x7f", "12.7"),
        (connect("int", "io.debezium.time.Date"), 20513, "2026-03-01"),
        (connect("long", "io.debezium.time.MicroTimestamp"), 1, "1970-01-01T00:00:00.000001+00:00"),
        (
            VARIABLE | {"connect.name": "io.debezium.data.VariableScaleDecimal"},
            {"scale": -2, "value": b"\5"},
            "500",
        ),
    ],
)
def test_an_avro_value_of_a_logical_type(registry, kind, written, expected):
    schema = record("Row", a=["null", kind])
    schema["fields"][0]["default"] = 7.5  # invalid, as registries allow
    registry.schemas["/schemas/ids/2"] = {"schema": json.dumps(schema)}
    plain = {key: value for key, value in kind.items() if key != "logicalType"}
    body = avro({"a": written}, record("Row", a=["null", plain]))
    assert read([message(numbered(2) + body)], registry) == [{"a": expected}]


def test_a_missing_schema_is_asked_for_again_in_the_next_batch(registry):
    decoder, messages = decoder_for(registry), [message(numbered(2) + avro(PAID))] * 50
    assert set(rows(decoder.table(fetched(messages)))) == {
        "schema 2 cannot be used: the registry does not have it"
    }
    registry.schemas["/schemas/ids/2"] = registry.schemas["/schemas/ids/1"]
    assert rows(decoder.table(fetched(messages))) == [READ] * 50
    assert len(registry.asked) == 3


@pytest.mark.parametrize("status", [404, 403])
def test_a_lagging_replica_or_a_subject_of_another_name_costs_no_message(registry, status):
    registry.failures = [status]
    assert read([message(numbered(1) + avro(PAID))], registry) == [READ]


def test_an_id_is_looked_up_in_the_context_of_its_topics_subject(registry):
    other = record("Other", y="string")
    registry.schemas["/schemas/ids/1?subject=refunds-value"] = {"schema": json.dumps(other)}
    messages = [
        message(numbered(1) + avro(PAID)),
        message(numbered(1) + avro(PAID, other), topic="refunds"),
    ]
    assert read(messages, registry) == [READ, {"y": "ok"}]


def test_a_registry_that_asks_for_a_certificate(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    ours = authority.issue_cert("client.example.org")
    key = serialization.load_pem_private_key(ours.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"hunter2"),
    )
    files = {
        "ca": authority.cert_pem.bytes(),
        "certificate": ours.cert_chain_pems[0].bytes(),
        "key": key,
        "keystore": ours.private_key_and_cert_chain_pem.bytes(),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)

    def read_with(*names, password=""):
        properties = {f"schema.registry.ssl.{n}.location": str(tmp_path / n) for n in names}
        properties["schema.registry.ssl.key.password"] = password
        return read([message(numbered(1) + avro(PAID))], registry, properties)

    with serving({"/schemas/ids/1": {"schema": json.dumps(PAYMENT)}}, context) as registry:
        assert read_with("ca", "certificate", "key", password="hunter2") == [READ]
        assert read_with("ca", "keystore") == [READ]
        with pytest.raises(SettingsError, match=r"key\.password"):
            read_with("ca", "certificate", "key")
        with pytest.raises(StreamNBError, match=r"refused the connection.*certificate\.location"):
            read_with("ca")
        with pytest.raises(StreamNBError, match=r"not trusted.*ca\.location"):
            read_with("keystore")


def test_avro_without_a_registry_names_the_option():
    assert "--schema-registry" in read([message(numbered(1) + avro(PAID))])[0]


def test_a_registry_that_is_down_is_waited_for(registry, caplog):
    registry.failures = [503]
    assert read([message(numbered(1) + avro(PAID))], registry) == [READ]
    assert "not answering" in caplog.text


def test_a_wrong_login_or_url_stops_the_run_and_refuses_no_message(registry):
    messages = [message(numbered(1) + avro(PAID))]
    registry.login = "Basic " + base64.b64encode(b"me:right").decode()
    right, wrong = ({"basic.auth.user.info": login} for login in ("me:right", "me:hunter2"))
    assert read(messages, registry, right) == [READ]
    with pytest.raises(StreamNBError, match=r"401\. Check basic\.auth") as refusal:
        read(messages, registry, wrong)
    assert "hunter2" not in str(refusal.value)
    registry.url += "/wrong"
    with pytest.raises(StreamNBError, match=r"404\. Check --schema-registry"):
        read(messages, registry, right)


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
    assert (report["classes"], report["fields"]["amount"]["kind"]) == ({"fraud": 40}, "binned")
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
