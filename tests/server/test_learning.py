"""`serve --learn`: what is answered is in the model, once, whatever happens to the process."""

import itertools
import resource
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from stream_nb import NaiveBayes
from tests.cli import run
from tests.server.records import ORDERS, as_lines
from tests.server.running import running, wait_for


def serve(model, *options):
    return running("serve", "--learn", "--model", model, *options)


def test_a_list_with_a_bad_record_is_refused_whole(trained):
    before = trained.answer("/model")
    records = [{"new": 1, "y": "new"}, *ORDERS[:50], {"amount": "one", "y": "ok"}, *ORDERS[:5]]
    refusal = trained.answer("/learn", records, status=422)
    assert (refusal["record"], refusal["field"]) == (52, "amount")
    assert "Record 52" in refusal["error"]
    assert "'one' is not a number" in refusal["cause"]
    assert trained.answer("/model") == before


def test_too_many_classes_are_refused_and_the_server_goes_on(trained):
    refusal = trained.answer("/learn", [{"y": f"c{i}"} for i in range(10_000)], status=422)
    assert "more than 10,000 classes" in refusal["error"]
    assert trained.answer("/learn", [])["learned"] == 0


def test_a_first_run_from_nothing_to_a_restart(tmp_path):
    with serve(tmp_path, "--label", "label") as server:
        empty = {"id": 1, "prediction": None, "probabilities": {}, "records": 0}
        empty |= {"model_version": None, "model_id": (tmp_path / "identity").read_text()}
        assert server.answer("/predict", {"a": 1}) == empty
        assert server.answer("/predict", [{"a": 1}]) == [empty]
        assert server.answer("/predict?explain=true", {})["explanation"]["for"] is None
        assert server.answer("/charts") == []
        assert server.get("/metrics").status_code == 200
        server.answer("/snapshot", {}, status=409)
        assert "'label'" in server.answer("/learn", {"a": 1, "lable": "x"}, status=422)["error"]
        server.answer("/learn", b'{"\\ud800": 1, "label": "x"}', status=422)
        first = [{"a": 1, "b": 2, "label": "x"}, {"a": 2, "b": 4, "label": "y"}]
        assert server.answer("/learn", first)["learned"] == 2
        assert server.answer("/learn", [{"a": 1, "labell": "x"}] * 1001)["learned"] == 0
        assert server.answer("/learn", {"a": 5, "b": 3, "label": "z"})["learned"] == 1
        numbers = server.answer("/predict", {"a": 1.5, "b": 3})
        assert numbers == server.answer("/predict", {"a": "1.5", "B": "3"})
        assert list(numbers["probabilities"]) == ["x", "y", "z"]
        misfit = server.answer("/predict", {"a": 1e151, "b": 3})
        assert misfit == server.answer("/predict", {"b": 3})
        before = [server.answer(path) for path in ("/model", "/evaluation")]
    with serve(tmp_path) as server:  # killed, and started with no flags
        assert [server.answer(path) for path in ("/model", "/evaluation")] == before
        with server.connect() as stalled:
            stalled.sendall(b"POST /learn HTTP/1.1\r\nContent-Length: 9\r\n\r\n{")
            server.answer("/readyz")
            server.stop()
            assert b" 503 " in stalled.recv(100)
    assert NaiveBayes.load(tmp_path).records == 3


def test_concurrent_clients_and_kill_9(tmp_path):
    """Each request has a class of its own, whose weight shows how often it was learned."""
    serials, acknowledged, sent = itertools.count(), {}, {}

    def teach(server):
        while True:
            serial = next(serials)
            label, size = f"c{serial}", 1 + serial % 7
            sent[label] = size
            try:
                answer = server.answer("/learn", [{"x": serial, "y": label}] * size)
            except httpx.TransportError:
                return
            assert answer["learned"] == size
            acknowledged[label] = size

    def check(server):
        classes = server.answer("/model?top=0")["classes"]
        assert acknowledged.items() <= classes.items() <= sent.items()

    # Snapshots by count fall in the middle of requests.
    for every, goal in (("1h", 60), ("25", 120), ("25", 180)):
        with (
            ThreadPoolExecutor(6) as pool,
            serve(tmp_path, "--label", "y", "--snapshot-every", every) as server,
        ):
            check(server)
            clients = [pool.submit(teach, server) for _ in range(6)]
            wait_for(lambda: len(acknowledged) >= goal or any(c.done() for c in clients))  # noqa: B023
            server.process.kill()
            for client in clients:
                client.result()
        assert len(acknowledged) >= goal
    max(tmp_path.glob("*.snapshot")).write_bytes(b"damaged")
    with serve(tmp_path) as server:
        check(server)
        assert "is damaged" in server.log
        assert len(list((tmp_path / "journal").iterdir())) <= 7


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux limits a running process.")
def test_when_the_disk_is_full_it_says_so_and_learns_nothing(tmp_path):
    with serve(tmp_path, "--label", "y", "--snapshot-every", "1h") as server:
        server.answer("/learn", ORDERS[:100])
        before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (5000, before[1]))
        assert "journal" in server.answer("/learn", ORDERS, status=503)["error"]
        assert server.answer("/predict", {})["records"] == 100
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
        assert server.answer("/learn", ORDERS[0])["learned"] == 1
    (tmp_path / "more.jsonl").write_text(as_lines(ORDERS[:10]))
    run("learn", tmp_path / "more.jsonl", "--model", tmp_path)  # another writer comes in between
    with serve(tmp_path, "--reset-field", "amount", "--categorical", "amount") as server:
        assert server.answer("/predict", {"amount": "dear"})["records"] == 111


def test_a_label_finds_an_event_that_was_posted_or_predicted_even_across_a_crash(tmp_path):
    events = [{"key": f"e{i}", "amount": amount} for i, amount in enumerate([10, 20, 90])]
    with serve(tmp_path, "--label", "y", "--id", "key", "--numeric", "amount") as server:
        assert server.answer("/learn", events[:2]) == {"learned": 0, "outcomes": ["waiting"] * 2}
        assert server.answer("/predict", events[2])["id"] == "e2"
        assert server.answer("/learn", {"key": "e0", "y": "ok"})["learned"] == 1
        long = 12345678901234567890123
        assert server.answer("/predict", {"KEY": long, "amount": 30, "y": "?"})["id"] == long
        no_events = [{"amount": 1}, {"key": " ", "amount": 1}, {"key": "e1", "Y": "fraud"}]
        refused = [*no_events, {"key": "e8", "new": 1}, {"key": "e9", "amount": "one"}]
        assert server.answer("/predict", refused, status=422)["record"] == 5
        answers = server.answer("/predict", [*no_events, events[2]])
        assert [answer["id"] for answer in answers] == [None, " ", "e1", "e2"]
        late = server.answer("/status")["late_labels"]
        assert (late["joined"], late["waiting"], late["repeated_events"]) == (1, 3, 1)
    with serve(tmp_path) as server:
        labels = [
            {"key": "e2", "y": "fraud"},
            {"key": "e0", "y": "fraud"},
            {"key": long, "y": "ok"},
        ]
        outcomes = ["joined", "corrected", "joined"]
        assert server.answer("/learn", labels) == {"learned": 3, "outcomes": outcomes}
        retry = server.answer("/learn", [*events, *labels])
        assert retry == {"learned": 0, "outcomes": ["repeated"] * 6}
        assert server.answer("/learn", {"key": "e7", "y": "ok"})["outcomes"] == ["early"]
        assert server.answer("/evaluation")["right"] == 1  # e2 was predicted before any label
        assert 'stream_nb_waiting_records{kind="event"} 1.0' in server.get("/metrics").text
        server.stop()
    amount = run("inspect", "--model", tmp_path, "--json").json["fields"]["amount"]["classes"]
    assert {label: amount[label]["mean"] for label in amount} == {"ok": 30, "fraud": 50}
