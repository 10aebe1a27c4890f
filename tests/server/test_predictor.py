"""The quick ways to decode a body give the answer, or the refusal, that the readers give."""

import asyncio
import json
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import NaiveBayes
from stream_nb.evaluation.metrics import Metrics
from stream_nb.server import messages, predictor
from stream_nb.server.messages import RefusedError
from stream_nb.server.model_handle import ModelHandle

NUMBERS = st.sampled_from(["1", "1.0", "-0", "2.50", "12e4", "120000", "1e-400", "9" * 30])
ODD = ["1e151", "1e999", "9" * 400, "NaN", "true", "null", '"2"', '"?"', '"x"', "[1]", '{"a": 1}']
VALUES = NUMBERS | st.sampled_from(ODD)
EXTRAS = st.dictionaries(st.sampled_from(["a", "A", " b", "key", "other"]), VALUES, max_size=1)
RECORDS = st.builds(
    lambda a, b, extra: (
        "{" + ",".join(f'"{name}": {v}' for name, v in [("a", a), ("b", b), *extra.items()]) + "}"
    ),
    *(NUMBERS, VALUES, EXTRAS),
)


def predictor_of(fields, **settings):
    model = NaiveBayes(fields, **settings)
    for a, b, y in [(1, 1, "x"), (2, 2.5, "x"), (3, 120000, "y"), (5, 0, "y"), (4, 120000, "y")]:
        model.learn_one(dict(zip(fields, (a, b), strict=True)), y)
    return asking(model)


def asking(model):
    handle = ModelHandle(model._flushed(), Metrics(), lambda _: (1, "id"))
    return predictor.Predictor(handle, handle.monitor)


def answer(asked, body):
    try:
        return json.loads(asyncio.run(asked.answer(body.encode(), explaining=False)).json)
    except RefusedError as refusal:
        return str(refusal)


@pytest.mark.parametrize("settings", [{}, {"id": "key"}])
@pytest.mark.parametrize("kind", ["numeric", "categorical"])
@given(body=RECORDS | st.lists(RECORDS, max_size=2).map(lambda records: f"[{','.join(records)}]"))
def test_quick_decoding_changes_no_answer(kind, settings, body):
    asked = predictor_of({"a": "numeric", "b": kind}, **settings)
    with mock.patch.multiple(
        predictor, read_flat_record=lambda *_: None, read_number_list=lambda *_: None
    ):
        expected = answer(asked, body)
    assert answer(asked, body) == expected


@pytest.mark.parametrize("body", ['{"a": 1, "b": 2.5}', '[{"b": 2.5, "a": 1}]'])
def test_plain_bodies_are_decoded_quickly(body):
    asked = predictor_of({"a": "numeric", "b": "numeric"})
    with mock.patch.object(predictor, "read_body", side_effect=AssertionError):
        assert "'prediction': 'x'" in str(answer(asked, body))


@pytest.mark.parametrize("explaining", [False, True])
@pytest.mark.parametrize("kind", ["numeric", "text"])
@pytest.mark.parametrize("size", [None, 1, 40], ids="list of {}".format)
def test_events_are_found_in_one_reading_of_the_body(explaining, kind, size):
    model = predictor_of({"a": "numeric", "b": kind}, id="key", label="y")._model
    asked = predictor.Predictor(model, model.monitor, finds_events=True)
    for extra, is_event in [
        ({"key": "e"}, True),
        ({"key": 0, "y": None}, True),
        ({"KEY": 1.5, "y": "?"}, True),
        ({}, False),
        ({"key": " "}, False),
        ({"key": "e", "y": "x"}, False),
        ({"key": "e", "Y": 0}, False),
        ({"key": "e", "y": ["x"]}, False),
    ]:
        record = {"a": 1, "b": 2} | extra
        body = json.dumps([record] * size if size else record).encode()
        with mock.patch.object(predictor, "read_body", wraps=messages.read_body) as read_body:
            events = asyncio.run(asked.answer(body, explaining)).events
        assert (events and events.rows) == (list(range(size or 1)) if is_event else None), extra
        assert read_body.call_count <= 1


def test_any_name_of_a_field_will_do():
    asked, record = predictor_of({'"a"': "numeric", "\\": "numeric"}), {'"a"': 4, "\\": 1e5}
    assert answer(asked, json.dumps([record]))[0]["prediction"] == "y"


def test_an_answer_is_limited_by_records_times_classes():
    model = NaiveBayes()
    model.learn_many([{"a": i} for i in range(400)], list(range(400)))
    asked = asking(model)
    assert "may have 5,000 records" in answer(asked, json.dumps([{"a": 1}] * 5001))
