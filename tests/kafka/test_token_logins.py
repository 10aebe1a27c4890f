"""OAUTHBEARER and AWS_MSK_IAM, against stand-ins on loopback."""

import base64
import json
import os
import re
import socket
import socketserver
import ssl
import struct
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

import pytest

from tests.cli import run
from tests.kafka.streams import FLAGS, answered, fill

SECRET = "correct-horse-8"
HANDSHAKE, AUTHENTICATE = 17, 36  # Kafka's numbers for these requests


@contextmanager
def serving(handler):
    """Gives the port."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


class TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        known = (
            base64.b64decode(self.headers["Authorization"].split()[1]) == f"me:{SECRET}".encode()
        )
        claims = {"sub": "me", "iat": int(time.time()), "exp": int(time.time()) + 600}
        parts = [json.dumps(part).encode() for part in ({"alg": "none"}, claims)]
        token = "".join(f"{base64.urlsafe_b64encode(part).decode().rstrip('=')}." for part in parts)
        self.send_response(200 if known else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token} if known else {}).encode())

    def log_message(self, *_):
        pass


def msk_in_front_of(broker, logins):
    """Answers the login over TLS as MSK does, and passes all else to the broker."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    broker.authority.issue_cert("127.0.0.1").configure_cert(context)

    def frame(file):
        return file.read(*struct.unpack(">i", file.read(4)))

    def advertised(port):
        return b"127.0.0.1" + struct.pack(">i", port)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            port = broker.ports["PLAINTEXT"]
            with (
                suppress(OSError, struct.error),
                context.wrap_socket(self.request, server_side=True) as client,
                socket.create_connection(("127.0.0.1", port)) as real,
                client.makefile("rb") as requests,
                real.makefile("rb") as responses,
            ):
                while request := frame(requests):
                    kind, version = struct.unpack_from(">hh", request)
                    if kind == HANDSHAKE:
                        response = request[4:8] + b"\0\0\0\0\0\1\0\x0bAWS_MSK_IAM"
                    elif kind == AUTHENTICATE:
                        logins.append(request)
                        body = b"\0\0\0\0\3{}" if version > 1 else b"\0\0\xff\xff\0\0\0\2{}"
                        response = request[4:8] + body + bytes(8 + (version > 1))
                    else:
                        real.sendall(struct.pack(">i", len(request)) + request)
                        own = self.server.server_address[1]
                        response = frame(responses).replace(advertised(port), advertised(own))
                    client.sendall(struct.pack(">i", len(response)) + response)

    return serving(Handler)


@pytest.fixture
def learn(broker, tmp_path, monkeypatch):
    """Runs from topic to topic through a port, and gives the log."""
    monkeypatch.delenv("STREAM_NB_KAFKA_CLIENT", raising=False)
    source, output = broker.create_topic(), broker.create_topic()
    fill(source, 0, 3)
    broker.authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def learn(port, *properties, status=0):
        base = f"kafka://127.0.0.1:{port}"
        options = ["--output", f"{base}/{output.name}", "--model", tmp_path / "model"]
        for each in (
            "security.protocol=SASL_SSL",
            f"ssl.ca.location={tmp_path}/ca.pem",
            *properties,
        ):
            options += ["-X", each]
        result = run(
            "learn", f"{base}/{source.name}", *FLAGS, *options, "--until-end", status=status
        )
        assert status or answered(output) == [0, 1, 2]
        assert SECRET not in result.stderr
        return result.stderr

    return learn


def test_oauthbearer_works_on_confluent_kafka_and_the_other_says_so(learn, broker, monkeypatch):
    with serving(TokenEndpoint) as port:
        login = [broker.ports["LOGIN"], "sasl.mechanism=OAUTHBEARER"]
        assert "needs sasl.oauthbearer.token.endpoint.url" in learn(*login, status=2)
        login.append(f"sasl.oauthbearer.token.endpoint.url=http://127.0.0.1:{port}/token")
        jaas = 'a.OAuthBearerLoginModule required clientId="me" clientSecret="{}";'
        monkeypatch.setenv("STREAM_NB_KAFKA_SASL_JAAS_CONFIG", jaas.format("hunter2"))
        assert "Check the sasl.oauthbearer properties" in learn(*login, status=1)
        monkeypatch.setenv("STREAM_NB_KAFKA_SASL_JAAS_CONFIG", jaas.format(SECRET))
        learn(*login)
        monkeypatch.setenv("STREAM_NB_KAFKA_CLIENT", "kafka-python")
        assert "stream-nb[fast]" in learn(*login, status=2)


def test_aws_msk_iam_chooses_kafka_python_and_names_what_it_lacks(
    learn, broker, tmp_path, monkeypatch
):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    with msk_in_front_of(broker, logins := []) as port:
        login = [port, "sasl.mechanism=AWS_MSK_IAM"]
        assert "Set AWS_DEFAULT_REGION" in learn(*login, status=2)
        monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
        assert "no credentials" in learn(*login, status=2)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "LEARNER")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        learn(*login)
        assert re.search(rb"LEARNER/\d+/eu-west-1/kafka-cluster", logins[0])
        monkeypatch.setitem(sys.modules, "botocore.session", None)
        assert "stream-nb[s3]" in learn(*login, status=2)
        monkeypatch.setenv("STREAM_NB_KAFKA_CLIENT", "confluent-kafka")
        assert "only on kafka-python" in learn(*login, status=2)
