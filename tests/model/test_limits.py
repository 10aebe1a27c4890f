import numpy as np
import pytest

from stream_nb import NaiveBayes, RecordError, StreamNBError
from stream_nb.learner.classes import MAX_CLASSES
from stream_nb.records.limits import MAX_FIELDS


def test_at_the_budget_the_rarest_values_go(caplog):
    model = NaiveBayes({"t": "text"}, memory="100kb")
    labels = ["ham", "spam"] * 2500
    model.learn_many([{"t": f"{y} a{i} b{i} c{i}"} for i, y in enumerate(labels)], labels)
    summary = model.inspect()
    assert summary["fields"]["t"]["distinct"] + summary["evicted"] == 15_002
    assert summary["fields"]["t"]["telling"]["spam"][0]["weight"] == 2500
    assert model.predict_one({"t": "spam a0"}) == "spam"
    assert "memory budget of 0.1 MB" in caplog.text
    table = model._learner.model.counts._table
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
