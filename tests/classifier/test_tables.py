"""A table in gives the same kind of table out."""

from enum import Enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from stream_nb import NaiveBayes, RecordError
from tests.model.streams import state_of

SIZE = 60
LABELS = [("ham", "spam", None)[i % 3] for i in range(SIZE)]
NUMBERS = {"a": [i % 7 + i % 3 / 2 for i in range(SIZE)], "b": [i * i % 11 for i in range(SIZE)]}
MIXED = NUMBERS | {
    "gaps": [None if i % 4 == 0 else i % 5 for i in range(SIZE)],
    "country": [("DE", "de ", None, "NA", "FR")[i % 5] for i in range(SIZE)],
    "flag": [i % 3 == 0 for i in range(SIZE)],
    "body": [f"Buy {i % 3} Größe now w{i % 9}" for i in range(SIZE)],
    "tags": [[f"t{i % 3}", "all"] for i in range(SIZE)],
}
TABLES = {
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "pandas": lambda columns: pd.DataFrame(columns, index=range(SIZE, 0, -1)),
    "pandas, nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas, arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
}


def one_by_one(columns):
    model, records = NaiveBayes(), pl.DataFrame(columns).to_dicts()
    model.learn_many(records, LABELS)
    return model, records


@pytest.mark.parametrize("columns", [NUMBERS, MIXED], ids=["numbers", "mixed"])
@pytest.mark.parametrize("library", TABLES)
def test_every_library_gives_what_dicts_give(library, columns):
    (expected, records), table, model = one_by_one(columns), TABLES[library](columns), NaiveBayes()
    model.learn_many(table, TABLES[library]({"y": LABELS})["y"])
    assert (model.fields, model.inspect()) == (expected.fields, expected.inspect())
    probabilities, predictions = model.predict_proba_many(table), model.predict_many(table)
    assert type(probabilities) is type(table)
    assert pl.DataFrame(probabilities).to_dicts() == list(map(expected.predict_proba_one, records))
    assert pl.Series(predictions).to_list() == list(map(expected.predict_one, records))
    if "pandas" in library:
        assert probabilities.index.equals(table.index)
        assert predictions.index.equals(table.index)


def test_columns_are_matched_by_name():
    model, frame = one_by_one(NUMBERS)[0], pd.DataFrame(NUMBERS)
    assert model.predict_proba_many(frame[["b", "a"]]).equals(model.predict_proba_many(frame))


def read_only(X):
    X = X.astype(float)
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "layout",
    [np.asfortranarray, np.float16, np.uint8, read_only, lambda X: X.astype(">f8"), np.object_],
)
def test_any_numpy_layout(layout):
    X, y = np.random.default_rng(0).integers(9, size=(SIZE, 3)), np.arange(SIZE) % 2
    model, expected = NaiveBayes(), NaiveBayes()
    model.learn_many(layout(X), y)
    expected.learn_many(X.astype(float), y)
    assert state_of(model) == state_of(expected)
    assert model.predict_many(layout(X)).dtype == y.dtype


def test_a_masked_value_is_missing():
    model = NaiveBayes()
    model.learn_many(np.ma.masked_equal([[1], [3], [-999]], -999), ["a"] * 3)
    assert model.inspect()["fields"]["0"]["classes"]["a"]["mean"] == 2


@pytest.mark.parametrize(
    "y", [np.int8([-128, 127]), np.uint64([2**63, 0]), [True, False], [5, 900]]
)
def test_whole_number_labels_come_back(y):
    model, X = NaiveBayes(), np.array([[0.0], [9.0]])
    model.learn_many(X, y)
    assert model.predict_many(X).tolist() == list(y)


@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame])
def test_if_one_row_is_refused_none_is_learned(table):
    X, model = np.ones((9000, 2)), NaiveBayes({"1": "numeric"})
    X[8500, 1] = np.inf
    with pytest.raises(RecordError, match="Row 8500: field '1'"):
        model.learn_many(table(X), np.zeros(9000))
    assert (model.records, model.classes, model.fields) == (0, [], {"1": "numeric"})


def test_a_label_outside_the_listed_classes_is_refused():
    model = NaiveBayes(classes=[0, 2])
    model.learn_many(np.ones((2, 1)), [0, 2])
    with pytest.raises(RecordError, match="Row 1: the label '1' is not one of"):
        model.learn_many(np.ones((2, 1)), [0, 1])
    assert model.records == 2


@pytest.mark.parametrize("table", [[], np.zeros((0, 2)), pd.DataFrame(), pl.DataFrame({"a": []})])
def test_an_empty_table(table):
    model = one_by_one(NUMBERS)[0]
    model.learn_many(table, [])
    assert len(model.predict_proba_many(table)) == len(model.predict_many(table)) == 0


@pytest.mark.parametrize("library", TABLES)
def test_an_empty_model_predicts_nothing(library):
    predictions = NaiveBayes().predict_many(TABLES[library](NUMBERS))
    assert pl.Series(predictions).null_count() == SIZE


@pytest.mark.parametrize(
    ("X", "y", "w", "cause"),
    [
        ({"a": 1}, [1], None, "Give the records as"),
        (np.zeros(3), [1, 2, 3], None, "Give the records as"),
        ([[1, 2]], [1], None, "a record is a mapping"),
        ([{}], [1, 2], None, "1 records but 2 labels"),
        ([{}], "y", None, "Give the labels as"),
        ([{}], 1, None, "Give the labels as"),
        ([{}], None, None, "Give the labels as"),
        ([{}], [1], 2.0, "Give the weights as"),
        ([{}], [1], [-1], "negative"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), [1], None, "same name"),
    ],
)
def test_wrong_arguments_are_explained(X, y, w, cause):
    with pytest.raises(RecordError, match=cause):
        NaiveBayes().learn_many(X, y, w)


def test_enum_labels_come_back_from_polars_as_their_values():
    model, X, Size = NaiveBayes(), pl.DataFrame({"a": [0, 9]}), Enum("Size", "SMALL LARGE")
    model.learn_many(X, list(Size))
    assert model.predict_many(X).to_list() == [1, 2]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"zip": pd.Categorical([10115, 80331]), "n": [1, 2]}),
        pl.DataFrame({"zip": pl.Series(["10115", "80331"], dtype=pl.Categorical), "n": [1, 2]}),
    ],
    ids=["pandas", "polars"],
)
def test_a_categorical_column_of_numbers_is_categorical(table):
    model = NaiveBayes()
    model.learn_many(table, ["a", "b"])
    assert model.fields == {"zip": "categorical", "n": "numeric"}
    assert model.predict_proba_one({"zip": 10115})["a"] == pytest.approx(2 / 3)


def test_a_table_with_none_of_the_fields_is_refused():
    model, frame = one_by_one(NUMBERS)[0], pd.DataFrame(NUMBERS)
    with pytest.raises(RecordError, match=r"none of the columns \['0', '1'\]"):
        model.predict_many(frame.to_numpy())
    assert len(model.predict_many(frame[["a"]].rename(columns={"a": " A"}))) == SIZE


def test_a_column_of_dicts_holds_fields():
    model, frame = NaiveBayes(), pd.DataFrame({"user": [{"age": 20}, {"age": 70}]})
    model.learn_many(frame, ["young", "old"])
    assert model.predict_many(frame).tolist() == ["young", "old"]


def test_a_row_of_pandas_is_a_record():
    frame, model = pd.DataFrame({"size": [1.0, 2.0, 8.0, 9.0], "hue": list("rrgg")}), NaiveBayes()
    for (_, row), label in zip(frame.iterrows(), "aabb", strict=True):
        model.learn_one(row, label)
    assert model.fields == {"size": "numeric", "hue": "categorical"}
    assert model.predict_one(frame.iloc[3]) == "b"


@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("width", [2, 4])
def test_a_matrix_of_another_width_is_refused(table, width):
    model, X = NaiveBayes(), np.arange(8.0).reshape(2, 4)
    model.learn_many(X[:, :3], ["a", "b"])
    for call in (model.predict_many, lambda X: model.learn_many(X, ["a", "b"])):
        with pytest.raises(RecordError, match=f"has {width} columns, but the model has 3"):
            call(table(X[:, :width]))


def test_an_empty_last_column_counts_in_the_width():
    model = NaiveBayes()
    model.learn_many(np.array([[1, np.nan], [9, np.nan]]), ["a", "b"])
    assert model.predict_many(np.array([[8.0, 3.0]])).tolist() == ["b"]


@pytest.mark.parametrize("y", [[1, 0, 2], [10, 9, 100], ["z", "a", "m"]])
def test_columns_of_probabilities_follow_the_sorted_classes(y):
    model, X = NaiveBayes(), np.array([[0.0], [5.0], [9.0]])
    model.learn_many(X, y)
    assert model.classes == sorted(y)
    assert [sorted(y)[c] for c in model.predict_proba_many(X).argmax(axis=1)] == y
    assert model.predict_many(X).tolist() == y


def test_says_once_what_it_set_aside_and_what_the_table_lacks(caplog):
    model = NaiveBayes({"boddy": "text", "user.age": "numeric"})
    frame = pd.DataFrame({"key": [f"k{i}" for i in range(1000)], "user": [{"age": 3}] * 1000})
    for _ in range(2):
        model.learn_many(frame, ["a", "b"] * 500)
    aside, absent = caplog.messages
    assert "Set aside: 'key' (an identifier" in aside
    assert "'boddy' is declared, but the table has no such column" in absent


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_matrix_of_durations_holds_seconds(unit):
    model = NaiveBayes({"0": "numeric"})
    model.learn_many(np.array([[60], [180], ["NaT"]], "m8[s]").astype(f"m8[{unit}]"), list("aaa"))
    assert model.inspect()["fields"]["0"]["classes"]["a"]["mean"] == 120


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_matrix_in_blocks_and_threads_gives_the_bits_of_single_records(order, monkeypatch):
    monkeypatch.setattr("stream_nb.records.matrix._BLOCK_BYTES", 9000)
    monkeypatch.setattr("stream_nb.classifier.tables._THREAD_WORK", 100)
    rng = np.random.default_rng(0)
    X = np.where(rng.random((500, 11)) < 0.01, np.nan, rng.normal(size=(500, 11))).copy(order)
    y, w = rng.choice([7, 2, 4], 500), rng.choice([0.0, 0.5, 1.0], 500)
    X.flags.writeable, names = False, list(map(str, range(11)))
    records = [dict(zip(names, row, strict=True)) for row in X.tolist()]
    whole, single = (NaiveBayes(dict.fromkeys(names, "numeric")) for _ in range(2))
    whole.learn_many(X, y, w)
    for x, label, weight in zip(records, y.tolist(), w.tolist(), strict=True):
        single.learn_one(x, label, weight)
    expected = [[single.predict_proba_one(x)[c] for c in (2, 4, 7)] for x in records]
    assert whole.predict_proba_many(X).tolist() == expected
