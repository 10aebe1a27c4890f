"""Messages for the decoder's tests, and a stand-in for the Schema Registry.

`debezium.jsonl` is one change as Kafka 4.3's JsonConverter wrote it, with Debezium 3.4's types:
by default, and with decimal.format=NUMERIC. `protobuf.json` has what the serializer of
confluent-kafka 2.16 registered and wrote for `order.proto`.
"""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from stream_nb.connectors.kafka.decoding import MessageDecoder
from stream_nb.connectors.kafka.messages import Message, Messages
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.source import SourceConfig
from stream_nb.errors import RecordError
from stream_nb.formats.format import ReadOptions

FOLDER = Path(__file__).parent


class Registry(BaseHTTPRequestHandler):
    """The few paths of Confluent's API that a reader uses. A path with its query goes first."""

    def do_GET(self):
        server = self.server
        server.asked.append(self.path)
        found = server.schemas.get(self.path) or server.schemas.get(self.path.partition("?")[0])
        missing = {"error_code": 40403 if self.path.startswith("/schemas") else 404}
        if server.failures:
            status = server.failures.pop()
            body = missing if status == 404 else {}
        elif self.headers["Authorization"] != server.login:
            status, body = 401, {"error_code": 401}
        elif not found:
            status, body = 404, missing
        elif found.get("schemaType") == "PROTOBUF" and "format=serialized" not in self.path:
            status, body = 200, found | {"schema": "message InText {}"}
        else:
            status, body = 200, found
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(schemas, tls=None):
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.schemas, server.asked, server.failures, server.login = dict(schemas), [], [], None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def numbered(schema_id):
    return b"\0" + schema_id.to_bytes(4)


def message(value, key=None, topic="payments", **headers):
    value = json.dumps(value).encode() if isinstance(value, dict) else value
    return Message(value, key, list(headers.items()), 0, 0, (topic, 0))


def fetched(messages):
    return Messages.joined([Messages.of(m.partition, 1, *zip(m[:-1])) for m in messages])


def decoder_for(registry=None, properties=(), **options):
    url = {"schema.registry.url": registry.url} if registry else {}
    config = SourceConfig(ReadOptions(label="y"), until_end=True)
    return MessageDecoder(config, KafkaOptions(url | dict(properties), **options))


def rows(table):
    """Each record, with its numbers as written, or the cause of its refusal."""
    found = []
    for row in range(table.size):
        try:
            found.append(table.record(row))
        except RecordError as error:
            found.append(str(error))
    return found


def read(messages, *arguments, **options):
    return rows(decoder_for(*arguments, **options).table(fetched(messages)))
