"""--follow tails a log, and learns each line once through rotation, truncation and restarts."""

import gzip
import json
import logging
import random
import shutil
import signal

import pytest

from stream_nb.connectors.files import follow
from stream_nb.connectors.files.source import FileSource
from stream_nb.connectors.source import SourceBatch, SourceConfig, SourceEvent
from stream_nb.formats.format import ReadOptions
from tests.cli import Process, run

PATTERN = "--pattern", r"(?P<y>\w+) (?P<n>\d+) (?P<text>.*)"


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def following(log, model):
    options = "--label", "y", "--id", "n", "--output", "-", "--model", model
    return Process("learn", log, "--follow", *PATTERN, *options)


def answered(process, count=1):
    return [int(json.loads(process.stdout.readline())["id"]) for _ in range(count)]


def stop(process):
    process.send_signal(signal.SIGTERM)
    rest, said = process.communicate(timeout=120)
    assert (process.returncode, rest) == (0, b""), said


def test_growth_rotation_truncation_and_a_restart(write, tmp_path):
    log, model = write("app.log", "info 1 all is well\n"), tmp_path / "model"
    with following(log, model) as process:
        assert answered(process) == [1]
        append(log, "warn 2 disk is full\nwarn 3")
        assert answered(process) == [2]
        append(log, "3 was written in two parts\n")
        assert answered(process) == [33]

        old = log.rename(tmp_path / "app.log.1")
        append(old, "info 4 still in the old file\n")
        append(log, "info 5 in the new file\n")
        assert answered(process, 2) == [4, 5]

        log.write_text("warn 6 truncated, and already longer than before\nwarn 7 is not fin")
        assert answered(process) == [6]
        stop(process)

    append(log, "ished\n")
    with following(log, model) as process:
        assert answered(process) == [7]
        stop(process)
    run("learn", old, log, *PATTERN, "--model", model)
    assert run("inspect", "--model", model, "--json").json["records"] == 7


def test_a_mistyped_label_is_pointed_out_while_the_stream_is_slow(write):
    log = write("app.jsonl", '{"level": "info", "n": 1}\n')
    with Process("replay", log, "--follow", "--label", "levle") as process:
        assert any(b"Did you mean 'level'?" in line for line in process.stderr)


def learned(config, paths):
    """The source's records, with None each time that it has caught up. Keeps the positions."""
    for item in FileSource(list(map(str, paths)), follow=True).read(config):
        if isinstance(item, SourceBatch):
            config.positions.update(item.positions(item.table.size))
            yield from item.table.records(item.table.size)
        elif item is SourceEvent.IDLE:
            yield None


class Follower:
    """Reads only when it is told to, so that anything may happen to the log in between."""

    def __init__(self, log, **options):
        self.log, self.records, self.positions = log, [], {}
        self.restart(**options)

    def restart(self, paths=None, **options):
        self.positions = {key: at for key, at in self.positions.items() if at}
        config = SourceConfig(ReadOptions(**options), self.positions)
        self._stream = learned(config, paths or [self.log])

    def catch_up(self):
        self.records += iter(lambda: next(self._stream), None)
        return [int(record["n"]) for record in self.records]


class Log:
    """Writes numbered lines, and rotates as logrotate does."""

    def __init__(self, path, naming="numbered", line='{{"n": {}}}\n', header=""):
        self.path, self.naming, self.line = path, naming, line
        self.count, self.rotated = 0, []
        path.write_text(header)

    def write(self, lines):
        numbers = range(self.count, self.count + lines)
        append(self.path, "".join(map(self.line.format, numbers)))
        self.count += lines

    def rotate(self, copy=False, compress=False):
        path = self.path
        if self.naming == "numbered":
            for at, old in enumerate(self.rotated):
                name = f"{path.name}.{len(self.rotated) - at + 1}" + ".gz" * (old.suffix == ".gz")
                self.rotated[at] = old.rename(path.with_name(name))
        day = f"2027-02-{len(self.rotated) + 1:02}"
        names = {
            "numbered": f"{path.name}.1",
            "dated": f"{path.name}-{day.replace('-', '')}",
            "dated-inside": f"{path.stem}-{day}{path.suffix}",
        }
        new = path.with_name(names[self.naming])
        (shutil.copy if copy else shutil.move)(path, new)
        path.write_text("")
        if compress:
            packed = new.with_name(new.name + ".gz")
            packed.write_bytes(gzip.compress(new.read_bytes()))
            new.unlink()
            new = packed
        self.rotated.append(new)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(follow, "TICK", 0)


@pytest.mark.parametrize("seed", range(60))
def test_each_line_once_whatever_happens_to_the_log(tmp_path, seed):
    rng = random.Random(seed)
    naming = rng.choice(["numbered", "dated", "dated-inside"])
    is_table = rng.random() < 0.5
    form = ("{},a\n", "n,y\n") if is_table else ('{{"n": {}}}\n', "")
    repeats_header = rng.random() < 0.5
    log = Log(tmp_path / ("app.csv" if is_table else "app.log"), naming, *form)
    for _ in range(rng.randrange(3)):  # these are older than the first run
        log.write(5)
        log.rotate(compress=rng.random() < 0.5)
        append(log.path, form[1])
    first = log.count
    log.write(3)
    follower = Follower(log.path)
    follower.catch_up()
    for _ in range(25):
        action = rng.choice(["write", "write", "rotate", "read", "restart"])
        if action == "write":
            log.write(rng.choice([1, 2, 40]))
        elif action == "rotate":
            log.rotate(copy=rng.random() < 0.5, compress=rng.random() < 0.4)
            append(log.path, form[1] * repeats_header)
        elif action == "restart":
            follower.restart()
        else:
            assert follower.catch_up() == list(range(first, log.count))
    assert follower.catch_up() == list(range(first, log.count))


def test_a_glob_follows_the_live_file_after_the_older_ones_in_their_order(tmp_path):
    log = Log(tmp_path / "app.log")
    for number in range(12):
        log.write(3)
        log.rotate(compress=number < 10)
    follower = Follower(log.path)
    for _ in range(2):
        follower.restart(sorted(tmp_path.glob("app.log*")))
        log.write(3)
        assert follower.catch_up() == list(range(log.count))
        log.write(3)
        log.rotate()


def test_a_glob_follows_the_live_file_and_not_one_that_is_named_after_it(tmp_path):
    log = Log(tmp_path / "app.log")
    log.write(2)
    log.path.rename(tmp_path / "app.log.old")
    log.write(2)
    follower = Follower(log.path)
    follower.restart(sorted(tmp_path.glob("app.log*")))
    follower.catch_up()
    log.write(2)
    assert follower.catch_up() == list(range(6))


def test_a_run_without_follow_points_out_what_was_rotated_away_unread(tmp_path):
    def learn(name):
        return run("learn", tmp_path / name, "--label", "y", "--model", tmp_path / "m").stderr

    log = Log(tmp_path / "app.log", line='{{"n": {}, "y": "a"}}\n')
    log.write(3)
    learn("app.log")
    log.write(3)
    log.rotate()
    log.write(3)
    assert "rotated to app.log.1" in learn("app.log")
    assert "holds 9." in learn("app.log*")
    assert "rotated" not in learn("app.log")


def test_a_pattern_outlasts_a_rotation_and_a_restart(tmp_path):
    log = Log(tmp_path / "app.log", line="info {}\n")
    follower = Follower(log.path, pattern=r"info (?P<n>\d+)")
    for _ in range(3):
        log.write(2)
        assert follower.catch_up() == list(range(log.count))
        log.rotate()
        follower.restart()


def test_files_of_equal_lines_are_each_learned(tmp_path):
    log = Log(tmp_path / "app.log", line='{{"n": 7}}\n')
    follower = Follower(log.path)
    for lines in (2, 5, 5, 9):
        log.write(lines)
        assert len(follower.catch_up()) == log.count
        log.rotate()


def test_what_is_gone_is_reported(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("stream_nb"), "propagate", True)
    log = Log(tmp_path / "app.log")
    log.write(2)
    follower = Follower(log.path)
    follower.catch_up()
    for _ in range(3):
        log.rotate()
        log.write(2)
    log.rotated[1].unlink()
    assert follower.catch_up() == [0, 1, 4, 5, 6, 7]
    assert "gone, unread: app.log.2." in caplog.text

    append(log.path, '{"n": 8')
    follower.catch_up()
    log.path.write_text('{"n": 90}\n')
    assert follower.catch_up()[-2:] == [7, 90]
    assert "was truncated, and no rotated file holds" in caplog.text

    log.path.write_text('{"n": 91}\n')
    follower.restart()
    assert follower.catch_up()[-2:] == [90, 91]
    assert "was rotated or truncated, and no rotated file holds" in caplog.text
