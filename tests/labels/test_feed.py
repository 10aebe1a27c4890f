"""Labels from a source of their own that is slower than the events, or is stopped with them."""

import contextlib
import json
import os
import signal
import threading
import time

import pytest

from stream_nb.labels.feed import LabelFeed
from stream_nb.labels.joiner import Joiner
from tests.cli import run
from tests.labels.streams import FLAGS, event, label, write

WAITING = [*FLAGS, "--time", "at", "--label-wait", "5s", "--default-label", "ok"]


def classes(model):
    return run("inspect", "--model", model, "--json").json["classes"]


def signal_at_the_first(monkeypatch, owner, name):
    method = getattr(owner, name)

    def signalled(*arguments):
        monkeypatch.setattr(owner, name, method)
        signal.raise_signal(signal.SIGTERM)
        return method(*arguments)

    monkeypatch.setattr(owner, name, signalled)


@contextlib.contextmanager
def pipe():
    """A path to read, and a function that writes records. The pipe stays open."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    read, written = os.pipe()
    with os.fdopen(read, "rb"), os.fdopen(written, "w", buffering=1) as file:
        yield (
            f"/dev/fd/{read}",
            lambda *records: print(*map(json.dumps, records), sep="\n", file=file),
        )
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("piped", [False, True])
def test_past_events_wait_for_a_slow_pipe_of_labels(tmp_path, monkeypatch, piped):
    events, records = tmp_path / "events", [event(key, at=key) for key in range(20)]
    if piped:
        os.mkfifo(events)
        threading.Thread(target=write, args=(events, records), daemon=True).start()
    else:
        write(events, records)
    asked, due = threading.Event(), LabelFeed.due
    monkeypatch.setattr(LabelFeed, "due", lambda *a, **k: asked.set() or due(*a, **k))
    os.mkfifo(labels := tmp_path / "labels")

    def send_late():
        with labels.open("w") as file:
            asked.wait(60)
            time.sleep(0.6)
            print(json.dumps(label(3, "bad", 4)), file=file)

    threading.Thread(target=send_late, daemon=True).start()
    done = run("learn", events, "--labels", labels, *WAITING, "--model", tmp_path / "m")
    assert classes(tmp_path / "m") == {"ok": 19, "bad": 1}
    assert "5 waiting, 1 joined, 14 defaulted" in done.stderr


@pytest.mark.parametrize("piped", [False, True])
def test_a_signal_ends_no_wait_whose_label_is_still_unread(tmp_path, monkeypatch, piped):
    events = write(tmp_path / "e.jsonl", [event(key, at=100 + key) for key in range(20)])
    older = [label(f"old{key}", "bad", 1) for key in range(1500)]
    for part in range(6):
        write(tmp_path / f"labels{part}.jsonl", older[part::6])
    write(tmp_path / "labels6.jsonl", [label(3, "bad", 104)])
    signal_at_the_first(monkeypatch, Joiner, "plans")
    files, model = tmp_path / "labels*.jsonl", ("--model", tmp_path / "m")
    with pipe() as (silent, _):
        done = run("learn", events, *WAITING, "--labels", silent if piped else files, *model)
    assert "20 waiting" in done.stderr
    run("learn", events, "--labels", files, *model)
    assert classes(tmp_path / "m") == {"ok": 19, "bad": 1}


def test_labels_taken_out_of_a_pipe_survive_a_signal(tmp_path, monkeypatch):
    signal_at_the_first(monkeypatch, LabelFeed, "_load")
    with pipe() as (events, send_events), pipe() as (labels, send_labels):
        send_labels(label(1, "bad", 3), label(2, "bad", 4))
        send_events(event(1, at=1), event(2, at=2))
        run("learn", events, "--labels", labels, *WAITING, "--model", tmp_path / "m")
    assert classes(tmp_path / "m") == {"bad": 2}


def test_a_replay_that_is_stopped_says_so_and_meets_no_limit(monkeypatch):
    signal_at_the_first(monkeypatch, Joiner, "plans")
    with pipe() as (events, send):
        send(event(1, y="a"), event(2, y="a"))
        done = run("replay", events, *FLAGS, "--min-accuracy", 0.1, "--json", status=1)
    assert (done.json["accuracy"], done.json["interrupted"]) == (0.5, True)
    assert "stopped before the end" in done.stderr
