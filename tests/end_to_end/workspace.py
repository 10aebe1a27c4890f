"""Made-up records, and a model directory to run the commands on."""

import json
import random

from tests.broker.topic import wait_until
from tests.cli import Process, run


def records(count, first=0):
    """Record `n` is the same in every call."""
    for n in range(first, first + count):
        rng = random.Random(n)
        label = rng.choice("abc")
        size, colour = rng.gauss(ord(label), 1), rng.choice(["red", "blue", label])
        yield {"n": f"r{n}", "size": round(size, 3), "colour": colour, "y": label}


def lines(count, first=0, broken_every=0):
    """As JSON Lines. The last of each `broken_every` is cut short."""
    texts = map(json.dumps, records(count, first))
    return "".join(
        (text[:20] if broken_every and n % broken_every == 0 else text) + "\n"
        for n, text in enumerate(texts, first + 1)
    )


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class Workspace:
    KINDS = ("--numeric", "size", "--categorical", "colour")
    FLAGS = ("--label", "y", "--id", "n", *KINDS)
    NO_ID = ("--label", "y", "--ignore", "n", *KINDS)  # with an id, a repeat counts once

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder, self.model = folder, folder / "model"
        self.output, self.rejected = folder / "out.jsonl", self.model / "rejected.jsonl"

    def file(self, text, name="in.jsonl"):
        path = self.folder / name
        path.write_text(text)
        return path

    def run(self, command, *arguments, **options):
        return run(command, *arguments, "--model", self.model, **options)

    def learn(self, *arguments, **options):
        return self.run("learn", *arguments, *self.FLAGS, **options)

    def start(self, *arguments, **options):
        return Process("learn", *arguments, *self.FLAGS, "--model", self.model, **options)

    def summary(self):
        """All that `inspect` shows, but for the snapshot's number."""
        summary = self.run("inspect", "--json").json
        del summary["version"]
        return summary

    @property
    def records(self):
        return self.summary()["records"]

    @property
    def snapshots(self):
        return sorted(self.model.glob("*.snapshot"))

    @property
    def version(self):
        return max((int(path.name[:8]) for path in self.snapshots), default=0)

    def damage_newest(self):
        newest = self.snapshots[-1]
        newest.write_bytes(newest.read_bytes()[:-1])

    def contents(self):
        return {path: path.read_bytes() for path in self.model.rglob("*") if path.is_file()}


def send(process, text):
    process.stdin.write(text.encode())
    process.stdin.flush()


def wait_for(process, condition):
    def reached():
        assert process.poll() is None, process.stderr.read().decode()
        return condition()

    wait_until(reached, "the command to get there", timeout=180)  # it may have to compile


def count_lines(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0
