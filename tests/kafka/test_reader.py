"""Reading topics, against a real broker."""

import heapq
import json
import random
import threading

import pytest

from stream_nb.connectors.kafka import reader, retry
from stream_nb.connectors.kafka.options import LATEST, KafkaOptions
from stream_nb.connectors.kafka.reader import TopicReader
from stream_nb.connectors.source import SourceConfig
from stream_nb.errors import StreamNBError
from tests.broker.topic import wait_until

pytestmark = pytest.mark.usefixtures("library")


def open_reader(url, positions=None, *, until_end=True, **options):
    config = SourceConfig(positions=positions, until_end=until_end)
    return TopicReader(url, config, KafkaOptions(**options))


def numbered(start, stop):
    return [b"%d" % number for number in range(start, stop)]


def values(messages):
    return [message.value for message in messages]


def stored(topic):
    return json.loads(json.dumps(topic.positions(topic.offsets())))


def read(topic, count=None, limit=1000):
    """Poll for `count` messages, or to the end."""
    messages = []

    def poll():
        messages.extend(topic.poll(limit if count is None else min(limit, count - len(messages))))
        return topic.finished or len(messages) == count

    wait_until(poll, "messages")
    return messages


def read_all(url, positions=None, **options):
    with open_reader(url, positions, **options) as topic:
        return values(read(topic)), stored(topic)


def test_a_new_source_starts_at_the_earliest_message(new_topic):
    events = new_topic()
    events.produce([b"old", b"a", b""], keys=[b"0", b"1", b"2"], timestamps=[10, 20, 30])
    events.delete_before(1)
    with open_reader(events.url) as topic:
        assert (topic.is_new, topic.lag, topic.finished) == (True, 2, False)
        got = [(m.value, m.key, m.partition[1], m.offset, m.timestamp) for m in read(topic)]
        assert (topic.lag, topic.finished, len(topic.poll(1))) == (0, True, 0)
    assert got == [(b"a", b"1", 0, 1, 20), (b"", b"2", 0, 2, 30)]


def test_an_empty_topic_is_finished_at_once(new_topic):
    with open_reader(new_topic(partitions=2).url) as topic:
        assert topic.finished


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_every_codec_is_read(new_topic, codec):
    events = new_topic()
    events.produce([b"a" * 1000] * 20, compression_type=codec)
    assert read_all(events.url)[0] == [b"a" * 1000] * 20


def test_a_live_read_returns_a_lone_message_and_never_finishes(new_topic):
    events = new_topic(partitions=3)
    with open_reader(events.url, until_end=False) as topic:
        assert not topic.poll(100)
        events.produce([b"alone"], partition=1)
        assert values(read(topic, 1)) == [b"alone"]
        assert (topic.finished, topic.lag) == (False, 0)


@pytest.mark.parametrize("until_end", [True, False])
def test_a_position_covers_exactly_the_messages_returned(new_topic, until_end, caplog):
    events = new_topic(partitions=3)
    events.produce(numbered(0, 90))
    with open_reader(events.url, until_end=until_end) as topic:
        first = values(read(topic, 40, limit=7))
        positions = topic.positions(topic.offsets())
        read(topic, 5)
    rest, _ = read_all(events.url, positions)
    assert sorted(first + rest, key=int) == numbered(0, 90)
    assert "skipping 40 messages" in caplog.text


def test_another_name_for_the_same_broker_resumes(new_topic):
    events = new_topic()
    events.produce([b"a"])
    _, positions = read_all(events.url)
    events.produce([b"b"])
    with open_reader(events.url.replace("127.0.0.1", "localhost"), positions) as topic:
        assert not topic.is_new
        assert values(read(topic)) == [b"b"]


def test_a_bounded_read_merges_by_time_through_stops_and_resumes(new_topic):
    events = new_topic(partitions=3)
    rng = random.Random(1)
    logs = []
    for partition, count in enumerate([900, 400, 30]):  # several fetches, ties and disorder
        times = [1000 + i * 300 // count + rng.randrange(5) for i in range(count)]
        events.produce([b"x" * 4000] * count, partition=partition, timestamps=times)
        logs.append([(time, partition, offset) for offset, time in enumerate(times)])
    for cuts in ([None], [1, 300, 555, None]):
        order, positions = [], {}
        for count in cuts:
            with open_reader(events.url, positions) as topic:
                order += [(m.timestamp, m.partition[1], m.offset) for m in read(topic, count, 97)]
                positions = stored(topic)
        assert order == list(heapq.merge(*logs))


def test_a_merge_does_not_buffer_the_partition_that_comes_later(new_topic, library, monkeypatch):
    monkeypatch.setattr(reader, "_QUEUE_BYTES", 200_000)
    small = {"max.partition.fetch.bytes": "100000"}
    small |= {"queued.max.messages.kbytes": "100"} if "confluent" in library else {}
    events = new_topic(partitions=2)
    count, size = 500, 10_000
    for partition in (0, 1):
        events.produce([b"x" * size] * count, partition=partition)
    seen = most = 0
    with open_reader(events.url, properties=small) as topic:
        while not topic.finished:
            seen += len(topic.poll(1000))
            most = max(most, *(queue.size for queue in topic._queues.values()))
    assert seen == 2 * count
    assert 0 < most < count / 2


def test_a_bounded_read_leaves_later_messages_for_the_next_run(new_topic):
    events = new_topic()
    events.produce(numbered(0, 3))
    with open_reader(events.url) as topic:
        events.produce(numbered(3, 6))
        assert values(read(topic)) == numbered(0, 3)
    assert read_all(events.url, stored(topic))[0] == numbered(3, 6)


def test_several_topics_merge_by_time_and_each_resumes_on_its_own(new_topic):
    first, second = new_topic(), new_topic(partitions=2)
    first.produce([b"1", b"4"], timestamps=[1, 4])
    second.produce([b"2", b"3", b"5"], timestamps=[2, 3, 5])
    got, positions = read_all(f"{first.url},{second.name}")
    assert got == numbered(1, 6)
    second.produce([b"6"])
    assert read_all(second.url, positions)[0] == [b"6"]


def test_a_live_read_catches_up_in_the_order_of_time(new_topic):
    events = new_topic(partitions=2)
    for partition, size in enumerate([10_000, 1]):  # the first takes several fetches
        times = range(1 + partition, 601, 2)
        events.produce([b"x" * size] * 300, partition=partition, timestamps=times)
    with open_reader(events.url, until_end=False) as topic:
        assert [message.timestamp for message in read(topic, 599)] == list(range(1, 600))


def test_a_range_of_time_is_read_and_a_start_applies_only_once(new_topic):
    events = new_topic(partitions=2)
    events.produce(numbered(1, 9), timestamps=range(10, 90, 10))
    got, positions = read_all(events.url, start=25, end=60)
    assert got == numbered(3, 6)
    assert read_all(events.url, positions, start=LATEST)[0] == numbered(6, 9)
    assert read_all(events.url, start=1000)[0] == []
    with open_reader(events.url, until_end=False, start=LATEST) as topic:
        events.produce([b"new"])
        assert values(read(topic, 1)) == [b"new"]


def test_aborted_messages_are_never_read_and_markers_do_not_hide_the_end(new_topic):
    events = new_topic(partitions=2)
    events.transact([b"a", b"b"], commit=True)
    events.transact([b"no", b"no"], commit=False)
    events.transact([b"c"], commit=True)
    events.transact([b"no"], commit=False)
    assert sorted(read_all(events.url)[0]) == [b"a", b"b", b"c"]


def test_a_bounded_read_ends_before_an_open_transaction(new_topic):
    events = new_topic()
    events.produce([b"before"])
    with events.producer(transactional_id=events.name) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(events.name, b"undecided").get()
        assert read_all(events.url)[0] == [b"before"]
        producer.abort_transaction()


def test_compaction_is_not_taken_for_a_loss(new_topic):
    configs = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    events = new_topic(configs=configs)
    events.produce(numbered(0, 5), keys=[b"kept"] + [b"same"] * 4, timestamps=[1000] * 5)
    with open_reader(events.url) as topic:
        read(topic, 2)
    events.produce([b"last"], keys=[b"other"])  # closes the segment, so that it can be cleaned
    wait_until(lambda: len(read_all(events.url)[0]) == 3, "compaction")
    assert read_all(events.url, stored(topic))[0] == [b"4", b"last"]


def test_messages_lost_to_retention_stop_the_read_unless_accepted(new_topic, caplog):
    events = new_topic()
    events.produce(numbered(0, 3))
    _, positions = read_all(events.url)
    events.produce(numbered(3, 10))
    events.delete_before(8)
    with pytest.raises(StreamNBError, match=r"removed 5 unread.*--accept-gap"):
        read_all(events.url, positions)
    assert read_all(events.url, positions, accept_gap=True)[0] == numbered(8, 10)
    assert "removed 5 unread" in caplog.text


@pytest.mark.parametrize("until_end", [True, False])
def test_retention_that_overtakes_a_running_read_is_noticed(new_topic, library, until_end):
    events = new_topic()
    events.produce(numbered(0, 10), batch_size=1)
    small_fetches = {"max.partition.fetch.bytes": "1", "queued.min.messages": "1"}
    options = {
        "until_end": until_end,
        "properties": small_fetches if "confluent" in library else {},
    }
    with (
        open_reader(events.url, **options) as strict,
        open_reader(events.url, **options, accept_gap=True) as lenient,
    ):
        events.delete_before(8)
        with pytest.raises(StreamNBError, match=r"removed [5-8] unread.*--accept-gap"):
            read(strict, 10)
        wait_until(lambda: b"9" in values(lenient.poll(10)), "the last message")


def test_a_recreated_topic_is_not_resumed(new_topic):
    events = new_topic()
    events.produce(numbered(0, 3))
    _, positions = read_all(events.url)
    events.delete()
    events.create()
    events.produce(numbered(0, 5))
    with pytest.raises(StreamNBError, match=r"created again.*--again"):
        read_all(events.url, positions)


@pytest.mark.parametrize("recreate", [True, False])
def test_deleting_the_topic_stops_a_running_read(new_topic, recreate):
    events = new_topic()
    events.produce(numbered(0, 3))
    with open_reader(events.url, until_end=False) as topic:
        read(topic, 3)
        events.delete()
        if recreate:
            events.create()
        with pytest.raises(StreamNBError, match=r"was deleted.*--again"):
            read(topic, 1)


def test_the_same_name_on_another_cluster_is_not_resumed(new_topic):
    events = new_topic()
    _, positions = read_all(events.url)
    positions[f"kafka:{events.name}"]["cluster_id"] = "another"
    with pytest.raises(StreamNBError, match=r"another cluster.*--again"):
        read_all(events.url, positions)


def test_an_offset_beyond_the_end_is_not_resumed(new_topic):
    events = new_topic()
    _, positions = read_all(events.url)
    positions[f"kafka:{events.name}"]["offsets"]["0"] = 7
    with pytest.raises(StreamNBError, match=r"lost data.*--again"):
        read_all(events.url, positions)


def test_added_partitions_are_read_from_their_start(new_topic):
    events = new_topic()
    events.produce([b"a"])
    with open_reader(events.url, until_end=False) as topic:
        read(topic, 1)
        before = stored(topic)
        events.grow(2)
        events.produce([b"b", b"c"], partition=1)
        assert values(read(topic, 2)) == [b"b", b"c"]
    assert read_all(events.url, stored(topic))[0] == []
    assert read_all(events.url, before)[0] == [b"b", b"c"]


def test_a_missing_topic_gets_suggestions_and_is_not_created(new_topic):
    events = new_topic()
    with pytest.raises(StreamNBError, match=rf"no topic {events.name}s .* you mean {events.name}"):
        read_all(f"{events.url}s")
    with events.admin() as admin:
        assert f"{events.name}s" not in admin.list_topics()


def test_a_bounded_read_gives_up_on_a_dead_broker_and_leaves_no_thread(dead_url, monkeypatch):
    monkeypatch.setattr(retry, "GIVE_UP_AFTER", 1)
    threads = set(threading.enumerate())
    with pytest.raises(StreamNBError, match="Check that the broker is running"):
        read_all(dead_url)
    wait_until(lambda: set(threading.enumerate()) <= threads, "the threads to end", timeout=2)
