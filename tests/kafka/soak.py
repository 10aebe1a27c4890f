"""`make soak`: a learner from topic to topic, through many `kill -9`s and broker restarts.

With `--late`, the labels come on a second topic, and many are corrected.
With `--brokers 3`, each restart is a `kill -9` of a leader or a coordinator, under load.
"""

import argparse
import itertools
import os
import random
import re
import signal
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from kafka.errors import KafkaError

from tests.broker import Cluster, running_broker, running_cluster
from tests.broker.topic import wait_until
from tests.kafka.soak_cases import Labelled, LateLabels
from tests.kafka.streams import Running, answered

LIBRARIES = ["kafka-python", "confluent-kafka"]

say = partial(print, flush=True)


class Failovers:
    """Kills the broker that has each role in turn. The internal topics have one partition."""

    def __init__(self, cluster, source, output):
        self._cluster, self._admin = cluster, source.admin
        self._topics = {
            "the transaction coordinator": "__transaction_state",
            "a leader of the output": output.name,
            "a leader of the input": source.name,
            "the group coordinator": "__consumer_offsets",
        }
        # Each role comes twice running, and so meets both libraries.
        self._roles = itertools.cycle(role for role in self._topics for _ in range(2))

    @contextmanager
    def one_broker_down(self, load):
        wait_until(self._all_in_sync, "every replica to catch up")
        role = next(self._roles)
        broker = self._cluster.brokers[self._partitions(self._topics[role])[0]["leader_id"]]
        with ThreadPoolExecutor() as pool:
            loading = pool.submit(load)
            time.sleep(random.uniform(0.3, 0.8))
            broker.kill()
            killed = time.monotonic()
            loading.result()
        yield
        say(f"killed {role}; all was answered {time.monotonic() - killed:.0f} s later")
        broker.start()

    def _partitions(self, *topics):
        with self._admin() as admin:
            return [each for topic in admin.describe_topics(topics) for each in topic["partitions"]]

    def _all_in_sync(self):
        with suppress(KafkaError):
            partitions = self._partitions(*self._topics.values())
            return all(len(each["isr_nodes"]) == len(each["replica_nodes"]) for each in partitions)


@contextmanager
def restarted(broker, load):
    load()
    broker.restart()
    yield


def soak(broker, folder, records, kills, restarts, seed, late=False, libraries=LIBRARIES):
    """Raises AssertionError unless each record counted once and was answered once."""
    rng = random.Random(seed)
    source, output, dead = (broker.create_topic(partitions) for partitions in (4, 3, 1))
    case = LateLabels(source, broker.create_topic(3), records, kills) if late else Labelled(source)
    group = f"soak.{source.name}"
    command = ["learn", source.url, *case.flags, "--model", folder / "model", "--group", group]
    command += ["--output", output.url, "--rejected", dead.url]
    bounds = [records * number // kills for number in range(kills + 1)]
    first_restart = rng.randrange(kills)
    step = max(kills // max(restarts, 1) - 1, 0) | 1  # odd, so that the libraries take turns
    restarting = {(first_restart + step * n) % kills for n in range(restarts)}
    assert len(restarting) == restarts, "More restarts need more kills."

    outage = partial(restarted, broker)
    if isinstance(broker, Cluster):
        outage = Failovers(broker, source, output).one_broker_down

    def start(number, *more):
        library = {"STREAM_NB_KAFKA_CLIENT": libraries[number % len(libraries)]}
        return Running(folder / f"{number}.log", *command, *more, env=os.environ | library)

    def live_through(number, first, last):
        with start(number) as learner:
            # One in five dies wherever it is in its start or recovery. The rest die at work.
            middle, early = (first + last) // 2, number % 5 == 2 and number not in restarting
            case.fill(first, first + 1)
            if not early:
                learner.wait_until(lambda: output_has(first + 1, number), "the learner to catch up")
            began = time.monotonic()
            for topic in case.topics:
                topic.produce([b"not json"], keys=[b"%d" % number])
            load = partial(case.fill, first + 1, middle)
            if number in restarting:
                with outage(load):
                    # A broker that stops mid-commit may show that commit only with the next one.
                    case.fill(middle, middle := middle + 1)
                    learner.wait_until(lambda: output_has(middle, number + 1), "it to go on")
                began = time.monotonic() - 0.5
            else:
                load()
            killer = threading.Timer(rng.uniform(0, 1.5 * (time.monotonic() - began)), learner.kill)
            killer.start()
            case.fill(middle, last)
            killer.join()
            assert learner.wait() == -9, learner.log
            assert not re.search("(?m)^(Error|Traceback)", learner.log), learner.log

    def output_has(*counts):
        return source.committed(group) >= sum(counts)

    for number, (first, last) in enumerate(itertools.pairwise(bounds)):
        live_through(number, first, last)
        after = ", after a restart of a broker" if number in restarting else ""
        say(f"kill {number + 1}{after}: {source.committed(group):,} of {last:,} answered")
    with start(kills, "--until-end") as learner:
        assert learner.wait() == 0, learner.log
    case.check(folder / "model", records)
    assert answered(output) == list(range(records)), "A prediction is missing or repeated."
    refused = sorted([*range(kills)] * len(case.topics))
    assert answered(dead) == refused, "A dead letter is missing or repeated."
    say(f"All {records:,} records were counted once and answered once. {case.summary}".strip())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"records": 1_000_000, "kills": 50, "restarts": 3, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--brokers", type=int, choices=(1, 3), default=1)
    parser.add_argument("--late", action="store_true")
    only = os.environ.get("STREAM_NB_KAFKA_CLIENT")
    sizes = vars(parser.parse_args())
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the brokers are removed
    brokers = sizes.pop("brokers")
    kafka = running_cluster(brokers) if brokers > 1 else running_broker()
    with kafka as running, tempfile.TemporaryDirectory() as scratch:
        soak(running, Path(scratch), **sizes, libraries=[only] if only else LIBRARIES)
