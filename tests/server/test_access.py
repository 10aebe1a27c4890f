"""Where the server listens, who is let in, and that the token is written nowhere."""

import json
import socket

import pytest

from stream_nb.errors import SettingsError
from stream_nb.server.access import TOKEN_VARIABLE, Address, is_loopback
from tests.cli import run
from tests.server.records import ORDERS
from tests.server.running import running

PRIVATE = ["/model", "/model/values", "/evaluation", "/charts", "/status", "/metrics"]
POSTS = ["/predict", "/learn", "/snapshot"]
TOKEN = "correct-horse-battery"


def statuses(server, headers):
    gets = [server.get(path, headers=headers) for path in PRIVATE]
    posts = [server.post(path, json=ORDERS[0], headers=headers) for path in POSTS]
    return {response.status_code for response in gets + posts}


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("8000", "127.0.0.1:8000"),
        (":8000", "127.0.0.1:8000"),
        ("http://localhost:80/", "127.0.0.1:80"),
        ("[::1]:8000", "[::1]:8000"),
    ],
)
def test_an_address_is_loopback_unless_it_says_otherwise(text, address):
    assert str(Address.parse(text)) == address
    assert is_loopback(Address.parse(text).host)


@pytest.mark.parametrize("text", ["", "localhost", "70000", "::1:80", "https://localhost:80"])
def test_a_wrong_address_is_explained(text):
    with pytest.raises(SettingsError, match="HOST:PORT"):
        Address.parse(text)


@pytest.mark.parametrize("command", [("learn",), ("serve", "--learn")])
@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0"])
def test_another_address_needs_a_token(command, address, tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, " ")
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It would listen."))
    result = run(*command, "--label", "y", "--model", tmp_path / "m", "--http", address, status=2)
    assert TOKEN_VARIABLE in result.stderr
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--http", f"http://me:{TOKEN}@localhost:0"), "HOST:PORT"),
        (("--http", f"{TOKEN}@localhost:0"), "HOST:PORT"),
        (("--http", "0", "--token-file", TOKEN), "Cannot read the token"),
        (("--http", "0", "--token-file", "two-words"), "not one word"),
        (("--http", "0", "--token-file", "empty"), "not one word"),
        (("--http", "0", "--reset-field", "a"), "needs --learn"),
    ],
    ids=str,
)
def test_a_wrong_start_ends_the_process_and_shows_no_secret(options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    (tmp_path / "two-words").write_text(f"Bearer {TOKEN}")
    (tmp_path / "empty").write_text("\n")
    stderr = run("serve", "--model", "m", *options, stdin="", status=2).stderr
    assert cause in stderr
    assert TOKEN not in stderr


def test_a_port_that_is_taken_is_explained(trained, tmp_path):
    options = "--model", tmp_path, "--http", trained.port, "--log-json"
    entry = json.loads(run("serve", *options, stdin="", status=1).stderr)
    assert entry["level"] == "error"
    assert f"Cannot listen on 127.0.0.1:{trained.port}" in entry["message"]


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.test"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"host": "other.test", "origin": "http://other.test", "sec-fetch-site": "same-origin"},
        {"host": "localhost.other.test"},
        {"host": "127.0.0.1.other.test:80"},
    ],
    ids=str,
)
def test_another_site_can_neither_teach_nor_read(trained, headers):
    assert statuses(trained, headers) == {403}


def test_the_servers_own_page_can(trained):
    for host in (f"localhost:{trained.port}", "[::1]:80", "LOCALHOST"):
        trained.answer("/predict", {}, headers={"host": host, "origin": f"http://{host}"})


def test_with_a_token_all_but_probes_and_page_need_it_and_it_is_written_nowhere(tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    options = "--model", tmp_path / "m", "--token-file", tmp_path / "token", "--log-json"
    options += "--numeric", "amount"
    with running("serve", "--learn", "--label", "y", *options, token="the file wins") as server:
        for shown in ("", "Bearer", "Bearer wrong", f"Bearer {TOKEN}x", f"Basic {TOKEN}", TOKEN):
            assert statuses(server, {"authorization": shown}) == {401}
        assert server.get("/model").headers["www-authenticate"] == "Bearer"
        server.headers.update({"authorization": f"Bearer {TOKEN}", "host": "behind-a-proxy.test"})
        assert server.answer("/learn", ORDERS[0])["learned"] == 1
        assert server.answer("/openapi.json")["security"] == [{"token": []}]
        server.answer("/learn", {"amount": "dear", "y": "ok"}, status=422)
        server.answer(f"/{TOKEN}?token={TOKEN}", status=404)
        for path in [*PRIVATE, "/", "/openapi.json"]:
            assert TOKEN not in server.get(path).text
        del server.headers["authorization"]
        assert {server.get(path).status_code for path in ("/", "/healthz", "/readyz")} == {200}
        server.stop()
        assert {json.loads(line)["level"] for line in server.log.splitlines()} == {"info"}
        assert TOKEN not in server.log
    files = [path for path in (tmp_path / "m").rglob("*") if path.is_file()]
    assert files
    assert (tmp_path / "m" / "journal").stat().st_mode & 0o077 == 0
    assert not any(TOKEN.encode() in path.read_bytes() for path in files)
