"""Kafka's URLs, options and properties, without a broker."""

import time

import pytest

from stream_nb.cli.kafka_options import KafkaFlags
from stream_nb.connectors.kafka.address import Address, joined
from stream_nb.connectors.kafka.options import read_properties, without_secrets
from stream_nb.errors import SettingsError
from tests.cli import run


def test_a_java_clients_file_is_understood_and_later_layers_win(tmp_path, monkeypatch):
    (tmp_path / "ca.pem").touch()
    (tmp_path / "client.properties").write_text(
        "# shared\r\nbootstrap.servers=elsewhere:9092\nacks = all\nsecurity.protocol=sasl_ssl\n"
        "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\\n"
        "   username='me' password=\"a=b c\";\n"
        f"ssl.truststore.type=PEM\nssl.truststore.location={tmp_path}/ca.pem\n"
        "client.id=file\nclient.rack: file\nlinger.ms=1\n"
    )
    monkeypatch.setenv("STREAM_NB_KAFKA_CLIENT_ID", "environment")
    monkeypatch.setenv("STREAM_NB_KAFKA_LINGER_MS", "2")
    assert read_properties(str(tmp_path / "client.properties"), ["linger.ms=3"]) == {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "me",
        "sasl.password": "a=b c",
        "ssl.ca.location": f"{tmp_path}/ca.pem",
        "client.id": "environment",
        "client.rack": "file",
        "linger.ms": "3",
    }


def test_secrets_are_taken_out_of_a_librarys_message():
    properties = {"sasl.password": "hunter2", "sasl.username": "me"}
    assert without_secrets("me:hunter2 failed.", properties) == "me:*** failed"
    assert (
        without_secrets("abc", {"sasl.oauthbearer.assertion.private.key.passphrase": "b"})
        == "a***c"
    )


def test_a_start_may_be_a_duration_ago():
    assert KafkaFlags(start="2h").options().start / 1000 == pytest.approx(
        time.time() - 7200, abs=600
    )


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        (["-X", "sasl.password=hunter2"], "STREAM_NB_KAFKA_SASL_PASSWORD"),
        (["-X", "SASL.JAAS.CONFIG=a.Module required password='hunter2';"], "is a secret"),
        (["-X", "bearer.auth.token=hunter2"], "is a secret"),
        (["-X", "hunter2"], "NAME=VALUE"),
        (["-X", "isolation.level=read_uncommitted"], "Leave out"),
        (["-X", "group.id=g"], "--group"),
        (["-X", "sasl.username=me"], "SASL_SSL"),
        (["-X", "security.protocol=TLS"], "takes one of"),
        (["-X", "security.protocol=SASL_SSL", "-X", "sasl.username=me"], "needs sasl.password"),
        (["-X", "security.protocol=SSL", "-X", "ssl.ca.location=none.pem"], "no file none.pem"),
        (["-X", "security.protocol=SSL", "-X", "ssl.truststore.type=JKS"], "PEM"),
        (["--kafka-config", "none.properties"], "Cannot read"),
        (["--schema-registry", "http://me:hunter2@127.0.0.1:1"], "without credentials"),
        (["--schema-registry", "http://me:a/hunter2@127.0.0.1:1"], "without credentials"),
        (["--schema-registry", "me:hunter2@127.0.0.1:1"], "without credentials"),
        (["-X", "schema.registry.url=me:hunter2/a@127.0.0.1:1"], "without credentials"),
        (["--output", "kafka://me:a/hunter2@127.0.0.1:1/out"], "cannot hold credentials"),
        (["--schema-registry", "file:///schemas"], "http://"),
        (["--start", "yesterday"], "2026-03-01"),
        (["--start", "20260301"], "2026-03-01"),
        (["--start", "1h", "--end", "2h"], "later than"),
        (["--label-from", "header"], "header:NAME"),
        (["--output", "{}"], "named twice"),
        (["--output", "{}-a,b"], "one topic"),
        (["--output", "{}-out", "--output-format", "csv"], "as JSON"),
        (["--format", "csv"], "Leave out --format"),
        (["-"], "must be the last"),
    ],
)
def test_a_wrong_option_is_refused_with_its_cure(dead_url, tmp_path, options, cure):
    options = [option.format(dead_url) for option in options]
    result = run("learn", dead_url, "--label", "y", "--model", tmp_path, *options, status=2)
    assert cure in result.stderr
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize(
    ("url", "servers", "topics"),
    [
        ("kafka://host:9093/events", ("host:9093",), ("events",)),
        ("kafka://a:1,b.example:2/My.events_v-2/", ("a:1", "b.example:2"), ("My.events_v-2",)),
        ("kafka://host/b,a,b", ("host:9092",), ("a", "b")),
        ("kafka://host/events", ("host:9092",), ("events",)),
        ("kafka://[::1]:9093/events", ("[::1]:9093",), ("events",)),
    ],
)
def test_a_url_names_brokers_and_topics(url, servers, topics):
    assert Address.parse(url) == Address(servers, topics)


@pytest.mark.parametrize(
    "url",
    [
        "kafka://host:9092",
        "kafka:///events",
        "kafka://host:9092/a/b",
        "kafka://host:9092/two words",
        "kafka://host:99999/events",
        "kafka://host:0/events",
        "kafka://a:1,/events",
        "kafka://a:1/events,",
        "kafka://user:hunter2/events",
        "kafka://user:hunter2@host:9092/events",
        "kafka://host:9092/events?password=hunter2",
    ],
)
def test_a_bad_url_is_refused_with_the_right_form_and_no_secret(url):
    with pytest.raises(SettingsError, match="Write it as kafka://host:port") as refusal:
        Address.parse(url)
    assert "hunter2" not in str(refusal.value)


def test_topics_on_the_same_brokers_become_one_source():
    names = ["a.csv", "kafka://one/x", "a.csv", "kafka://two/y", "kafka://one:9092/z"]
    assert joined(names) == ["a.csv", "kafka://one:9092/x,z", "a.csv", "kafka://two:9092/y"]
