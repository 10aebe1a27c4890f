import numpy as np
import pytest
from river import base, evaluate, metrics

from stream_nb import NaiveBayes
from tests.cli import run

FIELDS = {"size": "numeric", "colour": "categorical", "note": "text"}


class Ours(base.Classifier):
    """Our model, one record at a time, so that river alone decides the order."""

    _multiclass = True

    def __init__(self):
        self.model, self.losses = NaiveBayes(fields=FIELDS), []

    def learn_one(self, x, y):
        self.model.learn_one({name: x[name] for name in FIELDS}, y)

    def predict_proba_one(self, x):
        probabilities = self.model.predict_proba_one({name: x[name] for name in FIELDS})
        self.losses.append(-np.log(max(probabilities.get(x["y"], 0), 1e-15)))
        return probabilities


@pytest.fixture
def timed(records):
    random = np.random.default_rng(1)
    times = 1.6e9 + random.integers(0, 4, len(records)).cumsum() * 30.0
    waits = random.integers(0, 200, len(records)) * 30.0
    return [
        record | {"at": at, "known": at + wait}
        for record, at, wait in zip(records, times.tolist(), waits.tolist(), strict=True)
    ]


@pytest.mark.parametrize(
    ("delay", "theirs"),
    [
        ("0", {}),
        ("1", {"delay": 1}),
        ("2", {"delay": 2}),
        ("150", {"delay": 150}),
        ("5000", {"delay": 5000}),
        ("1h", {"moment": "at", "delay": 3600}),
        ("known", {"moment": "at", "delay": lambda x, _: x["known"] - x["at"]}),
    ],
)
def test_it_agrees_with_rivers_progressive_validation(replay, timed, delay, theirs):
    ignored = [] if delay == "known" else ["--ignore", "known"]
    result = replay("--delay", delay, "--time", "at", *ignored, "--json", of=timed).json
    model, examples = Ours(), [(record, record["y"]) for record in timed]
    counts = evaluate.progressive_val_score(examples, model, metrics.Accuracy(), **theirs).cm
    assert result["right"] == counts.total_true_positives
    assert result["records"] - result["unanswered"] == counts.total_weight
    assert result["records"] == len(timed)
    assert result["log_loss"] == pytest.approx(np.mean(model.losses))
    assert result["fields"]["known"] == "ignored"


def test_the_previous_label_is_the_latest_that_had_come(replay, records):
    labels = np.array([record["y"] for record in records])
    result = replay("--delay", "40", "--json").json
    assert result["previous_accuracy"] == (labels[40:] == labels[:-40]).sum() / len(labels)


def test_every_model_of_a_comparison_waits_alike(replay, monkeypatch):
    monkeypatch.setattr("stream_nb.labels.segments._UNSAVED", 0)
    options = ("--delay", "100", "--json")
    rows = replay(*options, "--compare", "half_life=50,500", "--against", "river").json[
        "comparison"
    ]
    assert len({row["coverage"] for row in rows}) == 1
    for row in filter(lambda row: row["settings"], rows):
        alone = replay(*options, "--half-life", row["settings"]["half_life"]).json
        assert (row["accuracy"], row["log_loss"]) == (alone["accuracy"], alone["log_loss"])


def test_labels_that_come_by_id_are_compared_too(replay, records):
    stream = []
    for i, record in enumerate(records):
        stream.append(record | {"key": f"r{i}", "y": None})
        stream += [{"key": f"r{i - 9}", "y": records[i - 9]["y"]}] if i >= 9 else []
    stream += [{"key": f"r{i}", "y": records[i]["y"]} for i in range(1191, 1200)]
    options = ("--compare", "alpha=1,9", "--json")
    joined, delayed = replay("--id", "key", *options, of=stream), replay("--delay", 10, *options)
    assert joined.json["comparison"] == delayed.json["comparison"]
    assert joined.json["late"]["joined"] == len(records)


def test_records_without_a_label_need_no_arrival_time(replay, timed):
    timed[::10] = [record | {"y": None, "known": ""} for record in timed[::10]]
    result = replay("--delay", "known", "--time", "at", "--json", of=timed).json
    assert (result["records"], result["unlabelled"]) == (1080, 120)


@pytest.mark.parametrize(
    ("delay", "wrong"),
    [("1h", {"at": "noon"}), ("1h", {"at": "2999-01-01"}), ("known", {"known": "soon"})],
)
def test_a_record_with_a_wrong_time_is_refused_and_changes_nothing(replay, timed, delay, wrong):
    options = ("--delay", delay, "--time", "at", "--ignore", "known", "--json")
    done = replay(*options, of=[*timed[:1100], timed[1100] | wrong, *timed[1100:]])
    assert "line 1101" in done.stderr.replace(",", "")
    assert done.json == replay(*options, of=timed).json | {"rejected": 1}


def test_a_delay_by_records_reads_no_time(replay, records):
    untimed = [record | {"at": "noon"} for record in records]
    assert replay("--delay", 5, "--time", "at", "--json", of=untimed).json["rejected"] == 0


def test_a_field_that_holds_no_times_stops_the_run(replay, timed):
    assert "not a time" in replay("--delay", "colour", "--time", "at", of=timed, status=1).stderr


def test_a_delay_that_needs_more_room_gives_no_partial_score(replay):
    done = replay("--delay", 200, "--max-waiting", 100, status=1)
    assert (done.stdout, "--max-waiting" in done.stderr) == ("", True)


def test_a_model_that_waited_for_its_labels_can_be_delayed(replay, records, write, tmp_path):
    late = ("--label", "y", "--id", "key", "--label-wait", 5, "--default-label", "ok")
    run("learn", write(records[:50]), *late, "--text", "note", "--model", tmp_path / "m")
    result = replay("--model", tmp_path / "m", "--delay", 9, "--shuffle", 1, "--json").json
    assert result["records"] == len(records)


def test_a_shuffled_replay_can_be_delayed_by_records(replay, timed):
    options = ("--shuffle", "1", "--time", "at", "--json")
    assert replay(*options, "--delay", "30", of=timed).json["unanswered"] == 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--delay 1h", "--time"),
        ("--delay known", "--time"),
        ("--delay knwon --time at", "knwon"),
        ("--delay 3x", "a number of records"),
        ("--delay 1h --time at --shuffle 1", "--shuffle"),
    ],
)
def test_a_mistake_gets_its_cure(replay, timed, options, message):
    assert message in replay(*options.split(), of=timed, status=2).stderr
