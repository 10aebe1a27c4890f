"""`make soak`: a learner from topic to topic, through many `kill -9`s and broker restarts."""

import argparse
import itertools
import os
import random
import re
import tempfile
import threading
import time
from pathlib import Path

from tests.broker import running_broker
from tests.kafka.streams import FLAGS, Running, answered, classes_of, events, fill, learned

LIBRARIES = ["kafka-python", "confluent-kafka"]


def soak(broker, folder, records, kills, restarts, seed, libraries=LIBRARIES, say=print):
    """Raises AssertionError unless each record counted once and was answered once."""
    rng = random.Random(seed)
    source, output, dead = (broker.create_topic(partitions) for partitions in (4, 3, 1))
    command = ["learn", source.url, *FLAGS, "--model", folder / "model", "--snapshot-every", "1s"]
    command += ["--output", output.url, "--rejected", dead.url]
    group = f"stream-nb.learn.{source.name}.{output.name}"
    bounds = [records * number // kills for number in range(kills + 1)]
    first_restart = rng.randrange(kills)
    step = max(kills // max(restarts, 1) - 1, 0) | 1  # odd, so that the libraries take turns
    restarting = {(first_restart + step * n) % kills for n in range(restarts)}
    assert len(restarting) == restarts, "More restarts need more kills."

    def start(number, *more):
        library = {"STREAM_NB_KAFKA_CLIENT": libraries[number % len(libraries)]}
        return Running(folder / f"{number}.log", *command, *more, env=os.environ | library)

    def live_through(number, first, last):
        with start(number) as learner:
            # One in five dies wherever it is in its start or recovery. The rest die at work.
            middle, early = (first + last) // 2, number % 5 == 2 and number not in restarting
            fill(source, first, first + 1)
            if not early:
                learner.wait_until(lambda: output_has(first + 1, number), "the learner to catch up")
            began = time.monotonic()
            fill(source, first + 1, middle)
            source.produce([b"not json"], keys=[b"%d" % number])
            if number in restarting:
                broker.restart()
                # A broker that stops mid-commit may show that commit only with the next one.
                fill(source, middle, middle := middle + 1)
                learner.wait_until(lambda: output_has(middle, number + 1), "the learner to go on")
                began = time.monotonic() - 0.5
            killer = threading.Timer(rng.uniform(0, 1.5 * (time.monotonic() - began)), learner.kill)
            killer.start()
            fill(source, middle, last)
            killer.join()
            assert learner.wait() == -9, learner.log
            assert not re.search("(?m)^(Error|Traceback)", learner.log), learner.log

    def output_has(*counts):
        return source.committed(group) >= sum(counts)

    for number, (first, last) in enumerate(itertools.pairwise(bounds)):
        live_through(number, first, last)
        restarted = ", after a restart of the broker" if number in restarting else ""
        say(f"kill {number + 1}{restarted}: {source.committed(group):,} of {last:,} answered")
    with start(kills, "--until-end") as learner:
        assert learner.wait() == 0, learner.log
    assert learned(folder / "model") == classes_of(events(0, records)), "The counts differ."
    assert answered(output) == list(range(records)), "A prediction is missing or repeated."
    assert answered(dead) == list(range(kills)), "A dead letter is missing or repeated."
    say(f"All {records:,} records were counted once and answered once.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"records": 1_000_000, "kills": 50, "restarts": 3, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    only = os.environ.get("STREAM_NB_KAFKA_CLIENT")
    sizes = vars(parser.parse_args())
    with running_broker() as running, tempfile.TemporaryDirectory() as scratch:
        soak(running, Path(scratch), **sizes, libraries=[only] if only else LIBRARIES)
