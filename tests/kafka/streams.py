"""Events to put on a topic, and ways to look at what came of them."""

import random
import subprocess
from collections import Counter

from stream_nb import NaiveBayes
from stream_nb.snapshots.directory import ModelDirectory
from tests import cli
from tests.broker.topic import wait_until

FLAGS = ["--label", "y", "--numeric", "amount", "--categorical", "shop"]


def events(start, stop):
    for number in range(start, stop):
        rng = random.Random(number)
        y = rng.choice(["ok", "ok", "fraud"])
        yield {"amount": rng.gauss(len(y), 1), "shop": rng.choice(["n", "s", y]), "y": y}


def fill(topic, start, stop, **settings):
    """Each message's key is its number, which is also its timestamp."""
    numbers = range(start, stop)
    keys = [b"%d" % number for number in numbers]
    topic.produce(
        list(events(start, stop)), keys=keys, timestamps=[n + 1 for n in numbers], **settings
    )


def answered(topic):
    """The numbers of the events that have an answer, once for each answer."""
    return sorted(int(message.key) for message in topic.messages())


def fail(*arguments, status=1):
    """Run a command that must fail, as a process with a time limit. Returns its log."""
    return cli.run(*arguments, stdin="", status=status).stderr


def learned(model):
    return cli.run("inspect", "--model", model, "--json").json["classes"]


def classes_of(records):
    return Counter(record["y"] for record in records)


def versions(model):
    return ModelDirectory(model).versions()


def reference(start, stop):
    """Test-then-train posteriors, from the Python interface."""
    model = NaiveBayes(fields={"amount": "numeric", "shop": "categorical"})
    for event in events(start, stop):
        y = event.pop("y")
        yield model.predict_proba_one(event)
        model.learn_one(event, y)


class Running(cli.Process):
    """A command whose log goes to a file, so that it can be read at any time."""

    def __init__(self, log, *arguments, **options):
        self._log = log
        with log.open("ab") as file:
            super().__init__(*arguments, stderr=file, stdout=subprocess.DEVNULL, **options)

    @property
    def log(self):
        return self._log.read_text()

    def wait_until(self, condition, what):
        def check():
            assert self.poll() is None, (self.poll(), self.log)
            return condition()

        wait_until(check, what, timeout=300)

    def wait_for_log(self, words):
        self.wait_until(lambda: words in self.log, repr(words))

    def finish(self):
        self.terminate()
        assert self.wait(120) == 0, self.log
