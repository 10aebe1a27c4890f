"""Connect's logical types and Protobuf, on messages that the real serializers wrote."""

import base64
import itertools
import json
import random
import string

import pytest

from stream_nb.errors import SettingsError, StreamNBError
from tests.cli import run
from tests.kafka.payloads import FOLDER, decoder_for, fetched, message, numbered, read, serving
from tests.kafka.streams import fail

IN_BASE64, IN_NUMBERS = (FOLDER / "debezium.jsonl").read_bytes().splitlines()
PROTOBUF = json.loads((FOLDER / "protobuf.json").read_text())
AFTER = ("payload", "after")
MILLI, MICRO = "2026-03-01T09:30:15.123000+00:00", "2026-03-01T09:30:15.123456+00:00"
ROW = {
    "amount": "1234.56",
    "refund": "-0.05",
    "tip": None,
    "account": "12345678901234567890123",
    "rate": "0.03125",
    "day": "2026-03-01",
    "clock": "09:30:15.123000",
    "at": MILLI,
    "dbz_day": "2026-03-01",
    "dbz_clock": "09:30:15.123000",
    "micro_clock": "-838:00:00",
    "nano_clock": "09:30:15.123456",
    "dbz_at": MILLI,
    "micro_at": MICRO,
    "nano_at": MICRO,
    "never": None,
    "lines": [{"price": "9.99"}],
    "fees": {"card": "0.3"},
    "tiers": [["1", "5"]],
    "raw": "AQI=",
    "y": "ok",
}


def test_the_logical_types_of_an_envelope_are_decoded_at_any_path():
    assert read([message(IN_BASE64), message(IN_NUMBERS)], unwrap=AFTER) == [ROW, ROW]
    assert read([message(IN_BASE64)], unwrap=("payload",)) == [{"after": ROW, "op": "c"}]
    assert read([message(b'{"data": %b}' % IN_BASE64)], unwrap=("data", *AFTER)) == [ROW]


def test_each_message_is_read_by_its_own_schema():
    rescaled = IN_BASE64.replace(b'"scale":"2"', b'"scale":"3"')
    found = read([message(IN_BASE64), message(rescaled)], unwrap=AFTER)
    assert [row["amount"] for row in found] == ["1234.56", "123.456"]


@pytest.mark.parametrize(
    ("good", "bad", "name"),
    [
        (b'"AeJA"', b'"12.50"', "amount"),
        (b'"day":20513', b'"day":"today"', "day"),
        (b'"scale":5', b'"scale":-2000000000', "rate"),
    ],
)
def test_a_value_that_does_not_fit_its_schema_refuses_only_its_message(good, bad, name):
    found = read([message(IN_BASE64.replace(good, bad)), message(IN_BASE64)], unwrap=AFTER)
    assert found == [f"{name} does not fit the schema in its envelope", ROW]


def in_base64(data):
    return base64.b64encode(data).decode()


def unscaled(number):
    return in_base64(number.to_bytes(max(number, ~number).bit_length() // 8 + 1, signed=True))


def column(make, size=300):
    generator = random.Random(0)
    return [message({"order": {"a": make(generator)}}) for _ in range(size)]


@pytest.mark.parametrize(
    ("low", "high"), [(1, 100), (100, 50_000), (40_000, 900_000), (-9000, 9000), (10**19, 10**21)]
)
def test_decimals_without_a_schema_stop_even_a_slow_stream(low, high):
    decoder, messages = decoder_for(), column(lambda r: unscaled(r.randrange(low, high)))
    with pytest.raises(SettingsError, match=r"'order\.a'.*decimal\.handling\.mode=double"):
        [decoder.table(fetched([each])) for each in messages]


@pytest.mark.parametrize(
    "make",
    [
        lambda r: "".join(r.choices(string.ascii_uppercase, k=4)),
        lambda r: "".join(r.choices(string.ascii_uppercase + string.digits + "/+", k=4)),
        lambda r: "A" + "".join(r.choices(string.ascii_letters + string.digits, k=7)),
        lambda r: f"{r.randrange(10_000):04}",
        lambda r: r.choice(["Visa", "Amex", "Cash", "mg/L", "AB+1", "AQ==", "AA=="]),
        lambda r: in_base64(r.randbytes(8)),
        lambda r: in_base64(b"\1" + r.randbytes(15)),
        lambda r: in_base64(f"user{r.randrange(999)}".encode()),
    ],
)
def test_codes_and_tokens_are_not_taken_for_decimals(make):
    for size in (20, 300):
        assert len(read(column(make, size))) == size


@pytest.mark.usefixtures("library")
def test_a_topic_of_decimals_is_learned_with_its_schema_and_refused_without(new_topic, tmp_path):
    field = {"field": "amount", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal"}
    fields = [field | {"parameters": {"scale": "2"}}, {"field": "y", "type": "string"}]
    records = [
        {"amount": unscaled(cents), "y": "fraud" if cents > 30_000 else "ok"}
        for cents in random.Random(0).sample(range(60_000), 200)
    ]
    wrapped, bare, options = new_topic(), new_topic(), ["--label", "y", "--until-end", "--model"]
    wrapped.produce(
        [{"schema": {"type": "struct", "fields": fields}, "payload": r} for r in records]
    )
    bare.produce(records)
    run("learn", wrapped.url, *options, tmp_path / "a", "--unwrap", "payload")
    report = run("inspect", "--model", tmp_path / "a", "--json").json
    assert report["fields"]["amount"]["kind"] == "numeric"
    for model in "ab":  # one that knows the field, and a new one
        refusal = fail("learn", bare.url, *options, tmp_path / model, status=2)
        assert "'amount' seems to hold decimals" in refusal
    run("learn", bare.url, *options, tmp_path / "b", "--categorical", "amount")


@pytest.fixture
def registry():
    with serving(PROTOBUF["schemas"]) as server:
        yield server


def recorded(name):
    written = PROTOBUF["messages"][name]
    headers = {key: bytes.fromhex(value) for key, value in written["headers"].items()}
    return message(bytes.fromhex(written["value"]), **headers)


def test_protobuf_with_references_and_well_known_types(registry):
    unset = "tip card voucher amount at took points extra day clock replaces"
    empty = dict.fromkeys(unset.split()) | {
        "item_count": "0",
        "account": "0",
        "gift": False,
        "channel": "WEB",
        "tags": [],
        "stops": {},
    }
    full = empty | {
        "item_count": "3",
        "account": str(2**64 - 1),
        "gift": True,
        "channel": "STORE",
        "tip": "0.0",
        "card": {"brand": "visa", "expires": None},
        "tags": ["a", "b"],
        "stops": {"1": "7", "2": "STORE"},
        "amount": "-12.5",
        "at": MICRO,
        "took": "90.5",
        "points": "0",
        "extra": {"note": "x"},
        "day": "2026-03-01",
        "clock": "09:30:00",
    }
    assert read([recorded("empty"), recorded("full")], registry) == [empty, full]


def test_protobuf_indexes_name_a_nested_type_in_the_value_or_in_the_header(registry):
    assert read([recorded("nested"), recorded("header")], registry) == [
        {"y": "ok", "cents": str(-(2**62))},
        {"y": "ok", "cents": "0"},
    ]


def test_damaged_protobuf_refuses_only_its_message(registry):
    whole, generator = recorded("full").value, random.Random(0)
    indexes = [b"", b"\2\x7e", b"\2\1", b"\1", b"\xff" * 9, b"\xfe\xff\xff\xff\x0f"]
    bad = [whole[:-1], *(whole[:5] + each for each in indexes)]
    assert all("not valid Protobuf" in cause for cause in read(list(map(message, bad)), registry))
    changes = itertools.product(range(5, len(whole)), generator.sample(range(256), 8))
    damaged = [message(whole[:at] + bytes([byte]) + whole[at + 1 :]) for at, byte in changes]
    assert len(read(damaged, registry)) == len(damaged)


def test_a_protobuf_schema_that_cannot_be_used(registry):
    registry.schemas["/schemas/ids/1"] = {"schemaType": "PROTOBUF", "schema": "AAAA"}
    assert "schema 1 cannot be used" in read([message(numbered(1) + b"\0")], registry)[0]
    registry.schemas["/schemas/ids/1"]["schema"] = "message InText {}"
    with pytest.raises(StreamNBError, match="format=serialized"):
        read([message(numbered(1) + b"\0")], registry)
