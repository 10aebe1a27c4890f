"""How flags, configs and the files that they name get along."""

import tomllib

import pytest

from stream_nb.cli.config_text import config_text
from stream_nb.cli.options import InputOptions
from stream_nb.records.schema import Schema
from stream_nb.settings import Settings
from tests.cli import run
from tests.evaluation.streams import SECRET_URLS
from tests.labels.streams import FLAGS, event, label, write


def test_a_flag_that_equals_its_default_wins_over_the_config(tmp_path):
    source = write(tmp_path / "in.jsonl", [event(n, y="ab"[n % 2]) for n in range(99)])
    (config := tmp_path / "config.toml").write_text('rank_by = "f1"\nwindow = 50')
    command = "replay", source, *FLAGS, "--json", "--compare", "alpha=1,2"
    plain, configured = run(*command).json, run(*command, "--config", config).json
    flagged = run(*command, "--config", config, "--rank-by", "accuracy", "--window", 1000).json
    assert (configured["ranked_by"], flagged["ranked_by"]) == ("f1", "accuracy")
    assert configured["window"] != flagged["window"] == plain["window"]


def test_a_written_config_says_how_messages_are_read():
    options = {"unwrap": "payload.after", "label_from": "key", "schema_registry": "http://r:8081"}
    text = config_text(Schema(Settings()), InputOptions(**options))
    assert tomllib.loads(text) == options | {"fields": {}}


@pytest.mark.parametrize("url", SECRET_URLS)
def test_a_written_config_holds_no_secret(url):
    assert "s3cret" not in config_text(Schema(Settings()), InputOptions(schema_registry=url))


@pytest.mark.parametrize("flag", ["--report", "--write-config", "--output", "--rejected"])
def test_no_output_replaces_the_labels(tmp_path, flag):
    source = write(tmp_path / "in.jsonl", [event("1")])
    labels = write(tmp_path / "labels.jsonl", [label("1", "ok")])
    before, flags = labels.read_text(), ("--labels", tmp_path / "lab*", flag, labels, "--overwrite")
    assert "named twice" in run("replay", source, *FLAGS, *flags, status=2).stderr
    assert labels.read_text() == before
