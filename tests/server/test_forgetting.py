"""POST /forget, and what the command does about a journal."""

import json
import threading

from stream_nb.server.journal import Entry, Journal
from tests.labels.streams import event, label
from tests.labels.test_forgetting import (
    SECRET,
    TIMED,
    assert_same,
    files_in,
    forget,
    learn,
    orders,
    traces_in,
)
from tests.server.running import running, wait_for

POISON = SECRET | {"at": 1000, "y": "zqlabel"}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_what_is_forgotten_by_http_stays_so_after_a_crash(tmp_path):
    model, records = tmp_path / "a" / "model", orders()
    aside = Journal((model.mkdir(parents=True) or model) / "journal-aside")
    aside.append([Entry(json.dumps([POISON, event("theirs")]).encode(), 2)])
    with running("serve", "--learn", *TIMED, "--model", model) as server:
        server.answer("/learn", [POISON, *records[:20]])
        server.answer("/learn", POISON | {"at": "never"}, status=422)
        for body in ({}, {"id": "e1"}, {"ids": []}, {"where": {"x": 1}}, {"records": 5}, [1]):
            server.answer("/forget", body, status=422)
        foreign = {"origin": "http://elsewhere.example"}
        server.answer("/forget", {"ids": ["e1"]}, status=403, headers=foreign)
        assert server.answer("/forget", {"records": records[1]}) == {"forgotten": 1, "warnings": []}
        server.answer("/learn", records[20:30])
        assert server.answer("/forget", {"ids": ["zq-id"], "erase": True})["forgotten"] == 1
        assert not traces_in(files_in(model))
        assert any(b"theirs" in data for data in files_in(model / "journal-aside").values())
        for path in ("/status", "/model", "/evaluation", "/charts"):
            assert "zq" not in server.get(path).text
        assert server.answer("/predict", {"amount": 1})["probabilities"].keys() == {"a", "b"}
        assert server.answer("/learn", label("e3", "a"))["outcomes"] == ["corrected"]
        assert server.answer("/forget", {"since": 1029})["forgotten"] == 1
        server.answer("/learn", [*records[30:], POISON])
    assert "Forgot 1 record." in forget(model, "--ids", "zq-id", "--erase")  # from the journal
    assert not traces_in(files_in(model))
    with running("serve", "--learn", "--model", model) as server:
        server.answer("/learn", label("e3", "b"))
        server.stop()
    learn(expected := tmp_path / "b" / "model", records[:1] + records[2:29] + records[30:], *TIMED)
    assert_same(model, expected)


def test_a_stream_goes_on_as_if_it_had_never_had_them(tmp_path):
    model, records = tmp_path / "a" / "model", orders(600)
    with running("learn", "-", "--format", "jsonl", *TIMED, "--model", model) as server:
        server.feed(lines([POISON, POISON | {"at": "never"}, *records[:50]]))
        server.wait_for_records(51)
        feeder = threading.Thread(target=lambda: [server.feed(lines([r])) for r in records[50:]])
        feeder.start()
        assert server.answer("/forget", {"where": {"zqfield": "zq"}, "erase": True})["forgotten"]
        feeder.join()
        server.feed(lines([event("other", "soon")]))
        wait_for(lambda: server.answer("/status")["read"] == 603)
        assert server.answer("/evaluation")["records"] == 601
        server.stop()
    assert not traces_in(files_in(model))
    assert "other" in (model / "rejected.jsonl").read_text()
    learn(expected := tmp_path / "b" / "model", records, *TIMED)
    assert_same(model, expected)
