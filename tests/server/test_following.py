"""Queries while the model changes: beside a stream, and from the snapshots of another process."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_nb import NaiveBayes
from stream_nb.server.model_handle import FairLock
from tests.server.records import as_lines, orders
from tests.server.running import running, wait_for

STREAM = orders(6000)
STREAM[3000:] = [order | {"new": "abcde"[i % 5]} for i, order in enumerate(STREAM[3000:])]
STREAM[4100::10] = [order | {"y": "late"} for order in STREAM[4100::10]]
QUERY = {"amount": 40, "country": "FR", "note": "the gift order", "new": "c"}
KINDS = {"amount": "numeric", "country": "categorical", "note": "text"}


def asking_until(done, server, body):
    answers = []
    while not done.wait(0.002):
        answer = server.answer("/predict", body)
        answers += answer if isinstance(body, list) else [answer]
    return answers


def check_against_one_at_a_time(answers):
    model, expected = NaiveBayes(KINDS), {0: {}}
    for records, order in enumerate(STREAM, 1):
        model.learn_one({name: value for name, value in order.items() if name != "y"}, order["y"])
        expected[records] = model.predict_proba_one(QUERY)
    for answer in answers:
        assert answer["probabilities"] == pytest.approx(expected[answer["records"]], rel=1e-12)


def test_each_answer_beside_a_stream_is_that_of_a_whole_number_of_records(tmp_path):
    done = threading.Event()
    options = "--label", "y", "--numeric", "amount", "--model", tmp_path, "--snapshot-every", "1h"
    with ThreadPoolExecutor() as pool, running("learn", *options) as server:
        assert "serve --learn" in server.answer("/learn", STREAM[0], status=404)["error"]
        server.feed(as_lines(STREAM[:500]))
        server.wait_for_records(500)
        clients = [pool.submit(asking_until, done, server, body) for body in (QUERY, [QUERY] * 20)]
        for start in range(500, len(STREAM), 500):
            server.feed(as_lines(STREAM[start : start + 500]))
            server.wait_for_records(start + 500)
        done.set()
        answers = [answer for client in clients for answer in client.result()]
        assert len({answer["records"] for answer in answers}) > 3
        check_against_one_at_a_time(answers)

        assert not list(tmp_path.glob("*.snapshot"))
        assert server.answer("/snapshot", {}) == server.answer("/snapshot", {})
        assert NaiveBayes.load(tmp_path).records == len(STREAM)
        server.feed('{"amount": "dear", "y": "ok"}\n')
        (rejection,) = wait_for(lambda: server.answer("/status")["rejections"])
        assert rejection["place"] == "stdin, line 6001"
        evaluation = server.answer("/evaluation")
        server.process.stdin.close()
        assert server.process.wait() == 0
    with running("serve", "--model", tmp_path) as server:
        assert server.answer("/evaluation") == evaluation


def test_serve_takes_up_snapshots_with_no_failed_request_and_writes_nothing(tmp_path):
    model, done = NaiveBayes(KINDS), threading.Event()

    def publish(until):
        for order in STREAM[model.records : until]:
            model.learn_one({k: v for k, v in order.items() if k != "y"}, order["y"])
        model.save(tmp_path)

    publish(10)
    with ThreadPoolExecutor() as pool, running("serve", "--model", tmp_path) as server:
        server.answer("/learn", STREAM[0], status=404)
        server.answer("/snapshot", {}, status=404)
        clients = [pool.submit(asking_until, done, server, body) for body in (QUERY, [QUERY] * 20)]
        for records in range(750, len(STREAM) + 1, 750):
            publish(records)
            server.wait_for_records(records)
        (tmp_path / "00000099-20990101T000000Z.snapshot").write_bytes(b"damaged")
        files = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
        wait_for(lambda: "damaged" in server.log)
        done.set()
        check_against_one_at_a_time([answer for client in clients for answer in client.result()])
        assert server.answer("/predict", QUERY)["records"] == len(STREAM)
        server.stop()
    assert files == {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}


def test_the_lag_of_a_topic_is_shown(new_topic, tmp_path):
    topic = new_topic(partitions=1)
    topic.produce(STREAM[:50])
    with running("learn", topic.url, "--label", "y", "--model", tmp_path) as server:
        server.wait_for_records(50)
        wait_for(lambda: "stream_nb_consumer_lag_records 0.0" in server.get("/metrics").text)
        server.stop()
    with running("learn", topic.url, "--model", tmp_path) as server:  # with nothing to read
        wait_for(lambda: server.answer("/status")["lag"] == 0)


def test_a_waiting_thread_gets_the_lock_before_its_last_holder():
    lock, order = FairLock(), []

    def query():
        with lock:
            order.append("query")

    with ThreadPoolExecutor() as pool:
        with lock:
            assert not lock.acquire(timeout=0.001)
            pool.submit(query)
            wait_for(lock._turnstile.locked)
        with lock:
            order.append("learner")
    assert order == ["query", "learner"]
