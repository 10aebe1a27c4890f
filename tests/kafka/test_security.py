"""TLS and SASL against the broker's secured listeners."""

import time
from pathlib import Path

import pytest
import trustme
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from kafka.net.transport import KafkaSSLTransport

from tests.broker.security import PASSWORD, USER, pkcs8
from tests.cli import run
from tests.kafka.streams import FLAGS, answered, fail, fill

pytestmark = pytest.mark.usefixtures("library")


@pytest.fixture(scope="module")
def topic(shared_broker):
    shared_broker.start()
    topic = shared_broker.create_topic()
    with topic.admin() as admin:
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            user = UserScramCredentialUpsertion(USER, mechanism, PASSWORD)
            admin.alter_user_scram_credentials([user])
    fill(topic, 0, 3)
    return topic


@pytest.fixture
def learn(broker, topic, tmp_path):
    """Runs through a listener, with these properties. A failure gets a process of its own."""
    broker.authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def learn(listener, *lines, output=None, host="127.0.0.1", status=0, patched=False):
        protocol = "SASL_SSL" if listener == "LOGIN" else "SSL"
        lines = [f"security.protocol={protocol}", f"ssl.ca.location={tmp_path / 'ca.pem'}", *lines]
        (tmp_path / "client.properties").write_text("\n".join(lines))
        base = f"kafka://{host}:{broker.ports[listener]}"
        options = ["--kafka-config", tmp_path / "client.properties", "--model", tmp_path / "model"]
        options += ["--output", f"{base}/{output.name}"] if output else []
        command = ["learn", f"{base}/{topic.name}", *FLAGS, *options, "--until-end"]
        if status and not patched:
            return fail(*command, status=status)
        return run(*command, status=status).stderr

    return learn


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_login_works_and_its_password_is_kept_nowhere(
    learn, topic, new_topic, tmp_path, monkeypatch, mechanism
):
    monkeypatch.setenv("STREAM_NB_KAFKA_SASL_PASSWORD", PASSWORD)
    output = new_topic()
    log = learn("LOGIN", f"sasl.mechanism={mechanism}", f"sasl.username={USER}", output=output)
    assert answered(output) == [0, 1, 2]
    kept = b"".join(path.read_bytes() for path in (tmp_path / "model").iterdir())
    (committed,) = topic.commits(f"stream-nb.learn.{topic.name}.{output.name}").values()
    assert PASSWORD.encode() not in kept + (log + committed.metadata).encode()


def test_init_writes_no_secret(broker, topic, tmp_path, monkeypatch):
    broker.authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    jaas = f'a.PlainLoginModule required username="{USER}" password="{PASSWORD}";'
    monkeypatch.setenv("STREAM_NB_KAFKA_SASL_JAAS_CONFIG", jaas)
    options = ["-X", "security.protocol=SASL_SSL", "-X", f"ssl.ca.location={tmp_path}/ca.pem"]
    url = f"kafka://127.0.0.1:{broker.ports['LOGIN']}/{topic.name}"
    result = run("init", url, "--label", "y", *options)
    assert "amount" in result.stdout
    assert PASSWORD not in result.stdout + result.stderr


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_ends_the_run_with_its_cause(learn, mechanism):
    login = [f"sasl.mechanism={mechanism}", f"sasl.username={USER}", "sasl.password=hunter2"]
    log = learn("LOGIN", *login, status=1)
    assert "refused the login" in log
    assert "hunter2" not in log


def test_no_thread_of_the_client_outlives_a_failed_command(learn, monkeypatch, tmp_path):
    """One that did would crash the process as it exits, though only now and then."""
    (tmp_path / "sitecustomize.py").write_text(
        "import atexit, pathlib, sys\n"
        "names = lambda: [f.read_text() for f in pathlib.Path('/proc/self/task').glob('*/comm')]\n"
        "atexit.register(lambda: print('threads:', names(), file=sys.stderr))\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    login = ["sasl.mechanism=PLAIN", f"sasl.username={USER}", "sasl.password=hunter2"]
    assert "rdk:" not in learn("LOGIN", *login, status=1).split("threads:")[1]


def test_a_refusal_is_heard_although_the_broker_has_hung_up_by_then(learn, monkeypatch):
    receive = KafkaSSLTransport._sock_recv
    monkeypatch.setattr(KafkaSSLTransport, "_sock_recv", lambda t: time.sleep(0.2) or receive(t))
    login = ["sasl.mechanism=PLAIN", f"sasl.username={USER}", "sasl.password=hunter2"]
    assert "refused the login" in learn("LOGIN", *login, status=1, patched=True)


@pytest.mark.parametrize("fault", ["authority", "host", "no client certificate"])
def test_a_wrong_certificate_ends_the_run_with_its_cause(learn, tmp_path, fault):
    if fault == "authority":
        trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    login = [f"sasl.username={USER}", f"sasl.password={PASSWORD}"]
    if fault == "no client certificate":
        log = learn("MUTUAL", status=1)
    else:
        log = learn("LOGIN", *login, host="localhost" if fault == "host" else "127.0.0.1", status=1)
    assert "TLS to Kafka" in log


def test_a_client_certificate_with_an_encrypted_key(learn, broker, tmp_path):
    certificate = broker.authority.issue_cert("learner.example")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "own.pem")
    (tmp_path / "own.key").write_bytes(pkcs8(certificate, PASSWORD))
    files = [f"ssl.certificate.location={tmp_path}/own.pem", f"ssl.key.location={tmp_path}/own.key"]
    assert "hunter2" not in learn("MUTUAL", *files, "ssl.key.password=hunter2", status=2)
    assert "Learned 3" in learn("MUTUAL", *files, f"ssl.key.password={PASSWORD}")


def test_a_property_that_the_library_lacks_is_refused(topic):
    assert "fetch.max.byte" in fail("replay", topic.url, *FLAGS, "-X", "fetch.max.byte=1", status=2)


def test_the_example_properties_log_in(learn, monkeypatch):
    monkeypatch.setenv("STREAM_NB_KAFKA_SASL_PASSWORD", PASSWORD)
    example = Path(__file__).parents[2] / "configs/client.properties"
    assert "Learned 3" in learn("LOGIN", example.read_text())


def test_a_denied_group_is_a_warning_and_a_denied_output_an_error(learn, topic, new_topic):
    output = new_topic()
    denied = [
        (ResourceType.GROUP, f"stream-nb.learn.{topic.name}.model"),
        (ResourceType.GROUP, "stream-nb"),
        (ResourceType.TOPIC, output.name),
    ]
    rule = (f"User:{USER}", "*", ACLOperation.ALL, ACLPermissionType.DENY)
    with topic.admin() as admin:
        admin.create_acls([ACL(*rule, ResourcePattern(*resource)) for resource in denied])
    login = [f"sasl.username={USER}", f"sasl.password={PASSWORD}"]
    assert "this client's rights" in learn("LOGIN", *login, output=output, status=1)
    log = learn("LOGIN", *login)
    assert "Lag monitors will not see" in log
    assert "Learned 3" in log
