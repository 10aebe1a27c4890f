"""The figures that show what a model predicts now, and the alerts on them."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from stream_nb import NaiveBayes
from stream_nb.evaluation.monitor import MAX_CLASSES, OTHER, Monitor
from stream_nb.records.batch import blank_rows, pack
from tests.cli import run
from tests.server.running import running, wait_for
from tests.server.test_queries import samples

ROOT = Path(__file__).parents[2]
FLAGS = "--label", "y", "--numeric", "amount", "--categorical", "shop"
LEARNED = [{"amount": 10 + n % 5, "shop": "Near", "y": "ok"} for n in range(50)]
LEARNED += [{"amount": 900 + n, "shop": "far", "y": "fraud"} for n in range(50)]
ASKED = [{"amount": 11, "shop": "NEAR"}] * 3 + [{"amount": 920, "shop": "new"}, {}]


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def figures(server):
    return {" ".join(key).removeprefix("stream_nb_"): n for key, n in samples(server).items()}


def of_asked(times):
    once = {"predictions_total ok": 3, "predictions_total fraud": 1, "abstentions_total": 1}
    once |= {"field_missing_total amount": 1, "field_missing_total shop": 1}
    once |= {"field_unknown_total shop": 1, "prediction_confidence_count": 5}
    once |= {"prediction_confidence_bucket 0.5": 1, "prediction_confidence_bucket 0.999": 1}
    return {key: n * times for key, n in once.items()}.items()


@pytest.fixture
def model(tmp_path):
    (tmp_path / "in.jsonl").write_text(as_lines(LEARNED))
    run("learn", tmp_path / "in.jsonl", *FLAGS, "--min-confidence", 0.9, "--model", tmp_path / "m")
    return tmp_path / "m"


def test_serve_counts_each_answer_once_through_a_change_of_model(model):
    with running("serve", "--model", model) as server:
        server.answer("/predict", ASKED)
        run("rollback", "--model", model, "--to", 1)
        wait_for(lambda: figures(server)["model_version"] == 2)
        server.answer("/predict?explain=true", ASKED)
        answers = [server.answer("/predict", record) for record in ASKED]
        found = figures(server)
    assert of_asked(3) <= found.items()
    assert found[f"model_info {answers[0]['model_id']}"] == 1
    assert 0 < found["last_label_age_seconds"] < 600


def test_a_predictor_can_be_watched(model):
    with running("predict", "--model", model, "--output", model.parent / "out.jsonl") as server:
        server.feed(as_lines(ASKED))
        wait_for(lambda: figures(server)["records_read_total"] == 5)
        assert of_asked(1) <= figures(server).items()


def test_a_missed_fraud_shows_beside_a_high_accuracy(model):
    missed = {"amount": 11, "shop": "near", "y": "fraud"}
    with running("learn", "--model", model) as server:
        server.feed(as_lines([*LEARNED[:49], missed]))
        server.wait_for_records(150)
        found = figures(server)
        assert found["recent_accuracy_ratio"] == found["recent_precision_ratio ok"] == 0.98
        assert found["recent_recall_ratio fraud"] == found["labels_right_total fraud"] == 0
        assert found["labels_total fraud"] == 1
        assert "recent_precision_ratio fraud" not in found
        rules = (ROOT / "configs/alerts.yml").read_text()
        exported = server.get("/metrics").text
        assert all(name in exported for name in re.findall(r"(?<!:)stream_nb_\w+", rules))

        server.feed(
            as_lines({"amount": n, "shop": f"s{n}", "y": f"c{n}"} for n in [*range(80)] * 3)
        )
        server.wait_for_records(390)
        found = figures(server)
    assert found["field_unknown_total shop"] >= 80
    assert f"predictions_total {OTHER}" in found
    assert sum(key.startswith("predictions_total") for key in found) == MAX_CLASSES + 1
    assert sum(key.startswith("recent_recall") for key in found) == MAX_CLASSES


@pytest.mark.parametrize("command", ["check rules alerts.yml", "test rules alerts.test.yml"])
def test_promtool_accepts_the_alerts(command):
    unpacked = ROOT / ".cache/prometheus/usr/bin"
    promtool = shutil.which("promtool") or shutil.which("promtool", path=unpacked)
    if not promtool:
        pytest.skip("The alerts are tested with `promtool`, which .ci/run installs.")
    subprocess.run([promtool, *command.split()], cwd=ROOT / "configs", check=True, timeout=60)


def test_unknown_values_are_estimated_in_a_backlog():
    model = NaiveBayes({"shop": "categorical"})
    model.learn_one({"shop": "near"}, "ok")
    learner, cells = model._flushed(), [b"new" if n % 4 == 0 else b"near" for n in range(10_000)]
    spans, data = pack(cells)
    rows = blank_rows(len(cells), learner.schema)
    rows = rows._replace(cells=spans.reshape(-1, 1, 2), data=np.frombuffer(data, np.uint8))
    monitor = Monitor(learner)
    monitor.add_records(learner, rows, len(cells))
    assert monitor.counts().unknown["shop"] == pytest.approx(2500, abs=14)
