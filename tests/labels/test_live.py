"""Streams that stay open."""

import json
import time

from stream_nb import NaiveBayes
from stream_nb.errors import StreamNBError
from stream_nb.labels.joiner import Joiner
from stream_nb.pipeline.checkpoint import Checkpoint
from stream_nb.snapshots.directory import ModelDirectory
from tests.cli import Process, run
from tests.labels.streams import FLAGS, event, label, write


def send(process, *records):
    process.stdin.write("".join(json.dumps(record) + "\n" for record in records).encode())
    process.stdin.flush()


def wait_for_classes(model, expected):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        try:
            if set(NaiveBayes.load(model).predict_proba_one({})) == expected:
                return
        except StreamNBError:  # there is no snapshot yet
            pass
        time.sleep(0.1)
    raise AssertionError(f"The model never had the classes {expected}.")


def test_a_wait_on_a_silent_pipe_ends_by_the_wall_clock(tmp_path):
    flags = ["--label-wait", "1s", "--default-label", "ok", "--snapshot-every", "0.1s"]
    with Process("learn", *FLAGS, *flags, "--model", tmp_path / "m") as learner:
        send(learner, event(1), event(2), label(2, "bad"))
        wait_for_classes(tmp_path / "m", {"ok", "bad"})
        deadline, directory = time.monotonic() + 60, ModelDirectory(tmp_path / "m")
        while Joiner.waiting_in(Checkpoint.from_state(directory.load().state).progress.joiner):
            assert time.monotonic() < deadline
            time.sleep(0.1)


def test_a_followed_file_of_labels_is_read_while_no_event_comes(tmp_path):
    labels, model = write(tmp_path / "labels.jsonl", [label(0, "ok")]), tmp_path / "m"
    flags = ["--labels", labels, "--follow", "--snapshot-every", "0.1s", "--output", "-"]
    with Process("learn", *FLAGS, *flags, "--model", model) as learner:
        send(learner, event(0), event(1), event(2))
        assert [json.loads(learner.stdout.readline())["id"] for _ in range(3)] == [0, 1, 2]
        with labels.open("a") as file:
            file.write(json.dumps(label(1, "bad")) + "\n")
        wait_for_classes(model, {"ok", "bad"})
    # It was killed. The event that still waits is in the store, though its pipe is gone.
    run("learn", write(tmp_path / "late.jsonl", [label(2, "bad")]), "--model", model, "--no-labels")
    assert run("inspect", "--model", model, "--json").json["classes"] == {"ok": 1, "bad": 2}
