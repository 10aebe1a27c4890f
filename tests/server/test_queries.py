"""What the API says, beside what the commands say of the same records."""

import json
import math

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.cli import run
from tests.server.records import KINDS, ORDERS, as_lines, orders

ASKED = [
    *orders(40, seed=1),
    {},
    {" AMOUNT ": "41.5", "Country": "de", "unheard": {"of": [1]}},
    {"amount": math.nan, "country": "?", "note": ["gift", "card"]},
    {"amount": "N/A", "note": {"wire": 3}, "y": ["never", "looked at"]},
]


@pytest.fixture(scope="module")
def by_command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    (folder / "orders.jsonl").write_text(as_lines(ORDERS))
    (folder / "asked.jsonl").write_text(as_lines(ASKED))
    run("learn", folder / "orders.jsonl", "--label", "y", *KINDS, "--model", folder / "model")
    return folder


def test_alone_listed_or_explained_a_record_gets_the_answer_of_predict(trained, by_command):
    asked, model = by_command / "asked.jsonl", by_command / "model"
    state = {key: trained.answer("/predict", {})[key] for key in ("model_id", "model_version")}
    explained = [
        line | state | {"records": len(ORDERS)}
        for line in run("predict", asked, "--model", model, "--explain").lines
    ]
    assert trained.answer("/predict?explain=true", json.dumps(ASKED).encode()) == explained
    plain = [{k: v for k, v in line.items() if k != "explanation"} for line in explained]
    assert trained.answer("/predict", json.dumps(ASKED).encode()) == plain
    for record, expected in zip(ASKED, plain, strict=True):
        assert trained.answer("/predict", json.dumps(record).encode()) == expected | {"id": 1}


def test_a_list_gets_a_list_whatever_its_length(trained):
    assert trained.answer("/predict", []) == []
    assert trained.answer("/predict", ORDERS[:1]) == [trained.answer("/predict", ORDERS[0])]
    assert len(trained.answer("/predict", [{}] * 10_000)) == 10_000


def test_a_large_record_is_answered_like_a_small_one(trained):
    padded = json.dumps(ORDERS[0]).encode() + b" " * 100_000
    assert trained.answer("/predict", padded) == trained.answer("/predict", ORDERS[0])


def test_the_model_is_what_inspect_shows(trained, by_command):
    inspected = run("inspect", "--model", by_command / "model", "--json").json
    assert trained.answer("/model") | {"version": 1} == inspected


def test_the_evaluation_is_what_replay_shows(trained, by_command):
    replayed = run("replay", by_command / "orders.jsonl", "--label", "y", "--json").json
    evaluation = trained.answer("/evaluation")
    for figure in ("records", "accuracy", "log_loss", "confusion"):
        assert evaluation[figure] == replayed[figure]


def test_the_shares_of_a_fields_values(trained):
    found = trained.answer("/model/values?field=country")
    frauds = [order["country"] for order in ORDERS if order["y"] == "fraud"]
    assert found["values"] == ["DE", "FR", "XX"]
    assert found["shares"]["fraud"] == [frauds.count(v) / len(frauds) for v in found["values"]]
    trained.answer("/model/values?field=amount", status=404)


@pytest.mark.parametrize("path", ["/predict", "/predict?explain=true", "/learn"])
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"amount": 1', "not valid JSON"),
        (b'{"amount": 1} {"amount": 2}', "not valid JSON"),
        (b'[{"amount": 1, "y": "ok"}', "does not end"),
        (b"7", "not a JSON object"),
        (b'[{"y": "ok"}, null]', "Record 2 was refused: the record is not a JSON object"),
        (b'{"amount": "dear", "y": "ok"}', "field 'amount': 'dear' is not a number"),
        (b'{"amount": 1e200, "y": "ok"}', "beyond"),
        (b'{"amount": Infinity, "y": "ok"}', "beyond"),
        (b'{"note": "\xff", "y": "ok"}', "UTF-8"),
        (b'{"note": "\\ud800", "y": "ok"}', "Unicode"),
        pytest.param(b'{"a":' * 3000 + b"1" + b"}" * 3000, "nested", id="deep"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(trained, path, body, cause):
    assert cause in trained.answer(path, body, status=422)["error"]


def test_every_refusal_has_one_form(trained):
    assert "true or false" in trained.answer("/predict?explain=maybe", {}, status=422)["error"]
    assert "top" in trained.answer("/model?top=-1", status=422)["error"]
    assert "openapi.json" in trained.answer("/nothing", status=404)["error"]
    assert "Method" in trained.answer("/predict", status=405)["error"]


def samples(server):
    families = list(text_string_to_metric_families(server.get("/metrics").text))
    for family in families:
        assert family.name.startswith(("stream_nb_", "process_"))
        assert family.documentation
    return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}


def test_metrics_count_what_happens_and_take_no_label_from_a_request(trained):
    def provoke(word):
        trained.answer("/predict", {"country": word})
        trained.answer(f"/{word}", status=404)
        trained.answer("/learn", {"amount": word, "y": word}, status=422)
        trained.answer("/learn", {"y": [word]}, status=422)
        trained.answer("/learn", word.encode(), status=422)
        return samples(trained)

    samples(trained)
    before, after = provoke("one"), provoke("two")
    assert before.keys() == after.keys()
    for key in [
        ("stream_nb_http_request_duration_seconds_count", "/predict", "200"),
        ("stream_nb_http_request_duration_seconds_count", "404", "other"),
        *(("stream_nb_records_rejected_total", why) for why in ("value", "label", "unreadable")),
    ]:
        assert after[key] == before[key] + 1
    recent = trained.answer("/evaluation")["window"]
    assert after["stream_nb_recent_accuracy_ratio",] == recent["accuracy"]
    assert after["stream_nb_model_records",] == after["stream_nb_records_read_total",] == 400
    assert after["stream_nb_last_snapshot_timestamp_seconds",] > 1e9
    assert trained.answer("/status")["rejections"][0]["record"] == "two"
