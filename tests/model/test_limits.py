"""The limits on classes, fields and memory."""

import json
import random
import resource
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from stream_nb import NaiveBayes, RecordError, StreamNBError
from stream_nb.learner.classes import MAX_CLASSES
from stream_nb.records.limits import MAX_FIELDS
from tests.cli import COMMAND
from tests.model.streams import state_of

WIDE = {f"f{j}": j + 0.5 for j in range(2000)}


def capped(*command, gigabytes):
    """Run a process under a cap on its memory and its time."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (int(gigabytes * 1e9),) * 2)

    done = subprocess.run(
        command, capture_output=True, text=True, timeout=100, preexec_fn=cap, check=False
    )
    assert "Traceback" not in done.stderr
    return done


def learn_classes(model, x, classes):
    for c in classes:
        model.learn_one(x, f"k{c}")


def test_at_the_budget_the_rarest_values_go(caplog):
    model = NaiveBayes({"t": "text"}, memory="100kb")
    labels = ["ham", "spam"] * 2500
    model.learn_many([{"t": f"{y} a{i} b{i} c{i}"} for i, y in enumerate(labels)], labels)
    summary = model.inspect()
    assert summary["fields"]["t"]["distinct"] + summary["evicted"] == 15_002
    assert summary["fields"]["t"]["telling"]["spam"][0]["weight"] == 2500
    assert model.predict_one({"t": "spam a0"}) == "spam"
    assert "memory budget of 0.1 MB" in caplog.text
    table = model._learner.model.counts.table
    assert sum(array.nbytes for array in (table.counts, *table.vocabulary)) < 120_000


def test_a_record_larger_than_the_budget_is_survived():
    model = NaiveBayes({"t": "text"}, memory="1kb")
    model.learn_one({"t": "x" * 5000 + " " + " ".join(map(str, range(500)))}, "a")
    model.learn_one({"t": "hello"}, "b")
    assert model.predict_one({"t": "hello"}) == "b"


@pytest.mark.parametrize("table", [np.asarray, lambda X: [{"0": x} for (x,) in X]])
def test_too_many_classes_name_the_likely_mistake_and_learn_nothing(table):
    model = NaiveBayes({"0": "numeric"})
    with pytest.raises(StreamNBError, match="probably an identifier or a measurement"):
        model.learn_many(table(np.zeros((MAX_CLASSES + 1, 1))), np.arange(MAX_CLASSES + 1))
    assert (model.records, model.classes) == (0, [])


def test_the_command_refuses_many_fields_by_many_classes_and_keeps_what_it_has_learned(tmp_path):
    source, model = tmp_path / "a.jsonl", tmp_path / "m"
    records = [WIDE | {"y": "k0"}, *({"f1": i, "y": f"k{max(i - 3000, 0)}"} for i in range(13_000))]
    source.write_text("".join(json.dumps(record) + "\n" for record in records))
    options = "--label", "y", "--model", model, "--memory", "100MB"
    done = capped(COMMAND, "learn", source, *options, gigabytes=1.5)
    assert done.returncode == 1
    assert "and it is 100 MB. Raise it (--memory)" in " ".join(done.stderr.split())
    assert 2000 < NaiveBayes.load(model).records < 3400


def test_a_budget_that_the_machine_lacks_is_an_error_that_leaves_the_model_whole():
    script = """
from stream_nb import NaiveBayes, StreamNBError
fields = {f"f{j}": {"kind": "binned", "edges": range(3000)} for j in range(100)}
model = NaiveBayes(fields | {"n": "numeric"}, memory="50GB")
model.learn_many([{"n": 1}, {"n": 9}], ["low", "high"])
try:
    model.learn_many([{"n": 5}] * 1000, range(1000))
except StreamNBError as error:
    print(error)
model.learn_one({"n": 50}, "huge")
print(model.classes, model.predict_one({"n": 50}))
"""
    error, after = capped(sys.executable, "-c", script, gigabytes=1.5).stdout.splitlines()
    assert "1,002 classes do not fit in this machine's memory" in error
    assert after == "['high', 'huge', 'low'] huge"


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize(
    "kind", ["numeric", "binned", {"kind": "binned", "edges": range(300)}, "categorical", "text"]
)
def test_the_budget_counts_what_each_kind_of_field_really_takes(kind, adaptive):
    model = NaiveBayes({f"f{j}": kind for j in range(50)}, adaptive=adaptive)
    learner = model._learner
    tracemalloc.start()
    learner.configure(learner.schema, range(500))
    arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
    taken = sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([arrays]).traces)
    tracemalloc.stop()
    counted = learner.model.budget(learner.schema.fields, learner.settings).dense(500)
    assert taken == pytest.approx(counted, rel=0.03)


def test_the_same_class_is_one_too_many_however_the_records_are_batched():
    single, batched = (NaiveBayes(dict.fromkeys(WIDE, "numeric"), memory="2MB") for _ in "12")
    with pytest.raises(StreamNBError, match="2,000 fields and 16 classes need a memory budget"):
        learn_classes(single, WIDE, range(100))
    batched.learn_many([WIDE] * 15, single.classes)
    with pytest.raises(StreamNBError, match="2,000 fields and 16 classes need a memory budget"):
        batched.learn_many([WIDE] * 2, ["k0", "k15"])
    assert state_of(single) == state_of(batched)
    learner = single._learner
    labels = ["k1", None, "new", "NEW"]
    assert learner.labels_without_room(labels, learner.schema) == {"new", "NEW"}
    single.configure(memory="2.1MB")
    assert learner.labels_without_room([*labels, "newer"], learner.schema) == {"newer"}
    single.learn_one(WIDE, "new")


@pytest.mark.parametrize("adaptive", [False, True])
def test_new_fields_and_costs_that_do_not_fit_are_refused_and_change_nothing(adaptive):
    model = NaiveBayes(memory="1MB", adaptive=adaptive)
    model.learn_many([{"x": c} for c in range(500)], range(500))
    before = state_of(model), model.inspect()
    for refused in (
        lambda: model.learn_one(WIDE, "new"),
        lambda: model.learn_many([WIDE], [0]),
        lambda: model.configure(reset=["x"], costs={0: {1: 5}}),
    ):
        with pytest.raises(StreamNBError, match="need a memory budget"):
            refused()
        assert (state_of(model), model.inspect()) == before


def test_a_table_of_several_batches_that_does_not_fit_is_refused_whole():
    model = NaiveBayes(dict.fromkeys(WIDE, "numeric"), memory="2MB")
    with pytest.raises(StreamNBError, match="need a memory budget"):
        model.learn_many([{"f1": 1}] * 2020, [0] * 2000 + list(range(20)))
    assert (model.records, model.classes) == (0, [])


def test_a_merge_that_does_not_fit_is_refused():
    first, second = (NaiveBayes(memory="2MB") for _ in "12")
    first.learn_one(WIDE, "a")
    learn_classes(second, {"x": 1}, range(30))
    with pytest.raises(StreamNBError, match="2,001 fields and 31 classes"):
        first.merge(second)


def test_a_model_over_its_budget_opens_and_goes_on_but_does_not_grow(tmp_path):
    model = NaiveBayes()
    model.learn_many([dict.fromkeys(WIDE, c) for c in range(30)], range(30))
    model.configure(memory="1MB")
    model.save(tmp_path)
    loaded = NaiveBayes.load(tmp_path)
    assert loaded.predict_many([dict.fromkeys(WIDE, 7)]) == [7]
    loaded.learn_many([WIDE], [7])
    with pytest.raises(StreamNBError, match="31 classes need a memory budget of 8 MB"):
        loaded.learn_one(WIDE, 30)


def test_the_terms_get_what_the_dense_tables_leave_whatever_the_batching():
    rng = random.Random(0)
    xs = [{"t": " ".join(f"w{rng.getrandbits(40)}" for _ in range(30))} for _ in range(1000)]
    ys = [i // 70 for i in range(1000)]
    fields = dict.fromkeys(WIDE, "numeric") | {"t": "text"}
    single, batched = (NaiveBayes(fields, memory="2MB") for _ in "12")
    for x, y in zip(xs, ys, strict=True):
        single.learn_one(x, y)
    batched.learn_many(xs, ys)
    assert state_of(single) == state_of(batched)
    left = 2e6 - (15 * 2000 * 64 - 1e6)
    assert 0.7 * left < single.inspect()["fields"]["t"]["distinct"] * (48 + 15 * 8 + 13) < left


def test_too_many_fields_name_the_likely_mistake():
    model = NaiveBayes()
    with pytest.raises(RecordError, match="declare it as text"):
        model.learn_one({"words": {f"w{i}": 1 for i in range(MAX_FIELDS + 1)}}, "a")
    assert not model.fields


def test_a_category_that_keeps_having_new_values_is_pointed_out_once_and_not_at_first(caplog):
    model, records = NaiveBayes(), [{"node": f"n{i * 4 // 5}"} for i in range(6000)]
    model.learn_many(records[:2000], ["a"] * 2000)
    assert not caplog.text
    for _ in range(2):
        model.learn_many(records[2000:], ["a"] * 4000)
    assert caplog.text.count("so it says little") == 1
