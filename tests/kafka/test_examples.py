"""configs/ and docker/, run without a container."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import yaml

from tests.broker import free_ports
from tests.cli import run
from tests.kafka.streams import Running, learned

ROOT = Path(__file__).parents[2]
CONFIGS = ROOT / "configs"
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()


def test_the_compose_files_producer_learner_and_health_check(broker, new_topic, tmp_path):
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    (port,), source = free_ports(1), new_topic(partitions=3, name="payments")
    here = {
        "kafka:9092": broker.address,
        "/configs": CONFIGS,
        "/example": ROOT / "docker",
        "0.0.0.0": "127.0.0.1",
        ":8000": f":{port}",
    }

    def local(words):
        return [re.sub("|".join(here), lambda found: str(here[found[0]]), word) for word in words]

    def healthy():
        check = json.loads(re.search(r"HEALTHCHECK.*?CMD (\[.*?\])\n", DOCKERFILE, re.DOTALL)[1])
        return not subprocess.call([sys.executable, *local(check[1:])], stderr=subprocess.DEVNULL)

    producer = services["producer"]["entrypoint"][1:] + services["producer"]["command"]
    subprocess.run([sys.executable, *local(producer), "300"], check=True)
    assert not healthy()
    command, token = local(services["learner"]["command"]), {"STREAM_NB_TOKEN": "a" * 32}
    with Running(tmp_path / "log", *command, cwd=tmp_path, env=os.environ | token) as learner:
        group = "stream-nb.learn.payments.payment-predictions"
        learner.wait_until(lambda: source.committed(group) == 300, "the answers")
        assert healthy()
        learner.finish()
    assert learned(tmp_path / "payments").keys() == {"ok", "fraud"}


def test_the_image_copies_files_that_exist_and_are_not_ignored():
    allowed = (ROOT / "docker/Dockerfile.dockerignore").read_text().split()
    for line in re.findall(r"(?m)^COPY (?!--from)(.*)", DOCKERFILE):
        for name in line.split()[:-1]:
            assert (ROOT / name).exists()
            assert f"!{name}" in allowed


def test_chargebacks(new_topic, tmp_path):
    def about(payment, day, **more):
        return {"payment_id": f"p{payment}", "ts": 1_700_000_000 + day * 86_400, **more}

    payments, reports = new_topic(), new_topic()
    payments.produce([about(n, day, amount=n) for n, day in enumerate((1, 2, 3, 70))])
    reports.produce([about(1, 30), about(2, 31), about(2, 45, outcome="ok"), about(0, 65)])
    options = ["--config", CONFIGS / "chargebacks.toml", "--model", tmp_path, "--until-end"]
    run("learn", payments.url, "--labels", reports.url, *options)
    assert learned(tmp_path) == {"fraud": 1, "ok": 3}


def test_debezium(new_topic, tmp_path):
    changes, row = new_topic(), {"ticket": 7, "subject": "card declined", "plan": "pro"}
    rows = [row | {"team": "old"}, row | {"team": "billing"}, None]
    times = [round((time.time() - days * 86400) * 1000) for days in (40, 1, 0)]
    changes.produce([{"schema": {}, "payload": {"after": each}} for each in rows], timestamps=times)
    options = ["--config", CONFIGS / "debezium.toml", "--model", tmp_path, "--until-end"]
    run("learn", changes.url, *options)
    assert learned(tmp_path) == {"billing": 1}
    assert changes.committed("ticket-router") == 3
