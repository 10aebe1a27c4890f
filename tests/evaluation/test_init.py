"""`init` writes the settings that win on its sample."""

import random
import re
import subprocess
import sys
import tomllib
from datetime import UTC, datetime, timedelta

import pytest

from tests.cli import run

START = datetime(2024, 1, 1, tzinfo=UTC)


def word(rng, size=7):
    return "".join(rng.choices("bcdfghklmnprst", k=size))


def init(source, *flags):
    result = run("init", source, "--label", "y", *flags)
    return tomllib.loads(result.stdout), result


def test_finds_what_helps_and_says_by_how_much(write, tmp_path):
    rng, records = random.Random(0), []
    for i in range(4000):
        when, ending = START + timedelta(minutes=37 * i), rng.choice(["ia", "us"])
        record = {"at": when.isoformat(), "name": word(rng) + ending, "size": rng.gauss(0, 1)}
        records.append(record | {"y": f"{ending} by {'night' if when.hour < 12 else 'day'}"})
    config, result = init(source := write(records))
    assert config["fields"] == {
        "at": "calendar",
        "name": {"kind": "text", "chars": [2, 4]},
        "size": "numeric",
    }
    (tmp_path / "best.toml").write_text(result.stdout)
    best = run("replay", source, "--config", tmp_path / "best.toml", "--json").json["accuracy"]
    claimed = re.search(r"accuracy (\S+)% against (\S+)%", result.stderr).groups()
    assert [float(percent) / 100 for percent in claimed] == pytest.approx([best, 0.25], abs=0.1)


@pytest.mark.parametrize("seed", [1, 2])
def test_changes_no_field_for_noise(write, seed):
    rng = random.Random(seed)
    records = [
        {"at": (START + timedelta(hours=i)).isoformat(), "name": word(rng), "y": rng.random() < 0.5}
        | {f"x{j}": rng.gauss(0, 1) for j in range(4)}
        for i in range(1500)
    ]
    assert set(init(write(records))[0]["fields"].values()) == {"ignored", "numeric"}


def test_a_file_that_is_sorted_by_label_does_not_mislead_it(tmp_path):
    """Its first class is longer than the sample, and its times and ids give the label away."""
    rng, lines = random.Random(3), ["at,key,name,y"]
    for i in range(50_000):
        y, when = i >= 35_000, START + timedelta(minutes=9 * i)
        ending = "ia" if rng.random() < (0.8 if y else 0.2) else "us"
        lines.append(f"{when.isoformat()},k{i},{word(rng)}{ending},{y}")
    (tmp_path / "sorted.csv").write_text("\n".join(lines))
    config, result = init(tmp_path / "sorted.csv")
    fields = {"at": "ignored", "key": "ignored", "name": {"kind": "text", "chars": [2, 4]}}
    assert config["fields"] == fields
    assert "sorted by label" in result.stdout


def test_what_is_declared_stays(write, records, tmp_path):
    (tmp_path / "given.toml").write_text("adaptive = false")
    given = "--binned", "size", "--ignore", "note", "--config", tmp_path / "given.toml"
    config, _ = init(write(records), *given)
    assert (config["fields"]["size"], config["fields"]["note"]) == ("binned", "ignored")
    assert "adaptive" not in config


def test_too_few_records_are_not_searched(write, records):
    config, result = init(write(records[:100]))
    assert "Nothing was tried" in result.stdout
    assert config["fields"]["note"] == "text"


def test_ends_though_its_input_stays_open():
    command = [sys.executable, "-m", "stream_nb", "init", "--label", "y"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b'{"hue": "red", "y": "ok"}\n' * 5)
        process.stdin.flush()
        assert process.wait(timeout=60) == 0
        assert b'hue = "categorical"' in process.stdout.read()


def test_lists_the_fields_of_records_without_labels(write):
    config, _ = init(write([{"hue": "red", "size": i / 7, "y": None} for i in range(50)]))
    assert config["fields"] == {"hue": "categorical", "size": "numeric"}


def test_its_config_refuses_no_record_that_the_default_takes(write, tmp_path):
    ages = ["unknown" if i % 50 == 49 else i % 67 + i % 2 / 3 for i in range(400)]
    config, result = init(source := write([{"age": a, "y": i % 2} for i, a in enumerate(ages)]))
    assert "age" not in config["fields"]
    assert "'age' is left to be inferred" in result.stdout
    (tmp_path / "best.toml").write_text(result.stdout)
    assert run("replay", source, "--config", tmp_path / "best.toml", "--json").json["rejected"] == 0
