import html
import json
import re
import shlex
from pathlib import Path

import pytest
from sklearn.metrics import roc_auc_score

from stream_nb.evaluation.charts import charts
from stream_nb.evaluation.metrics import Metrics
from tests.cli import Process, run
from tests.evaluation.streams import SECRET_URLS, report_of, scored


@pytest.fixture
def report(show, replay, tmp_path):
    """Opens a replay's report."""

    def open_report(*options, **records):
        replay("--report", tmp_path / "report.html", *options, **records)
        return show(tmp_path / "report.html")

    return open_report


def test_it_shows_the_charts_the_ranking_and_the_command(report, replay):
    options = ("--positive", "fraud", "--compare", "alpha=1,9")
    page, result = report(*options), replay(*options, "--json").json
    drawn = page.locator("#charts > section:has(.main-svg, td)")
    assert drawn.evaluate_all("cards => cards.map(card => card.id.slice(6))") == [
        *("accuracy", "log-loss", "reliability", "thresholds", "fields", "confused", "confusion")
    ]
    assert page.locator("#chart-accuracy .shapelayer path").count() == len(result["drift"]["marks"])
    assert str(result["confusion"]["matrix"][0][0]) in page.text_content("#chart-confusion")
    assert f"recall of fraud{result['classes']['fraud']['recall']:.2%}" in page.text_content("dl")
    best, other = result["comparison"]
    margin = other["average_precision"] - best["average_precision"]
    assert page.locator(".winner").inner_text().split("\t")[:2] == [best["name"], "winner"]
    assert page.locator(".winner + tr").inner_text().startswith(f"{other['name']}\t{margin:.4f}")
    assert f"The winner is {best['name']}" in page.text_content(".remark")
    assert "--positive fraud --compare alpha=1,9" in page.text_content("pre")
    page.emulate_media(color_scheme="dark")
    page.locator('#chart-accuracy .xtick text[style*="228, 232, 239"]').first.wait_for()


def test_labels_and_field_names_stay_text(report):
    labels = ["</script><b>bold</b>", '<a href="x">a</a> &amp;', "$x$ %{y} <br>"]
    field = "<i>size</i>"
    records = [{field: i % 3 + i / 100, "other": i % 2, "y": labels[i % 3]} for i in range(30)]
    page = report("--positive", labels[0], of=records)
    assert page.locator("#chart-confusion tbody th").all_text_contents() == sorted(labels)
    assert field in page.locator("#chart-fields .name").all_text_contents()
    assert page.text_content("#chart-thresholds h2") == f"Flagging {labels[0]}"
    assert page.locator("main b, main i, main a").count() == 0


LASTED = "rose from 22.0% to 35.0% near labelled record 19,000"
LOSES = "(59.20%) loses to guessing the majority class (63.40%) and the previous label (66.50%)."


@pytest.mark.parametrize(
    ("name", "label", "remark"),
    [("elecNormNew.arff", "class", LASTED), ("weather.csv", "target", LOSES)],
    ids=["electricity", "weather"],
)
def test_it_says_what_lasted_and_how_the_stream_ended(show, data, tmp_path, name, label, remark):
    run("replay", data / name, "--label", label, "--report", tmp_path / "report.html")
    assert remark in show(tmp_path / "report.html").locator(".remark").last.text_content()


def test_the_latest_records_are_judged_too(replay, records):
    short = ("--window", "150")
    assert "On the last 150 records, the model (" in replay(*short, of=records[:750]).stderr
    said = replay(*short, "--positive", "odd", of=records[:750]).stderr
    assert "On the last 150 records, the model does not beat flagging 'odd'" in said
    assert "the last" not in replay(*short, of=records[:600]).stderr
    in_runs = [{"note": "same", "y": "ab"[n // 20 % 2]} for n in range(600)]
    telling = [{"note": f"word{y}", "y": y} for y in "ab" * 50]
    said = replay("--window", "10", of=in_runs + telling).stderr
    assert "On the last 10 records it does, by 100.00% to 0.00%." in said


def test_records_whose_labels_may_still_come_are_not_held_against_the_model(report, replay):
    stream = []  # A third are frauds, and a wave of them comes last, not yet reported.
    for n in range(1200):
        fraud = n % 3 == 0 or n >= 1100
        stream.append({"key": f"r{n}", "note": "gift" if fraud else "lunch", "y": None})
        stream += [{"key": f"r{n}", "y": "fraud"}] * (fraud and n < 1100)
    options = ("--id", "key", "--label-wait", "100", "--default-label", "ok", "--window", "100")
    (remark,) = report(*options, of=stream).locator(".remark").all_text_contents()
    assert remark.startswith("Labels may still come for 100 of the newest records.")
    assert replay(*options, "--json", of=stream).json["drift"]["marks"] == []


def test_a_topic_gives_the_report_that_a_file_does(show, new_topic, replay, records, tmp_path):
    topic, path = new_topic(), tmp_path / "report.html"
    topic.produce(records)
    options = ("--label", "y", "--text", "note", "--report", path)
    with Process("replay", topic.url, *options) as process:
        assert process.wait() == 0
    page, result = show(path), replay("--json").json
    assert "1,200 scored" in page.text_content("header")
    assert topic.url in page.text_content("pre")
    assert page.text_content("dd") == f"{result['accuracy']:.2%}"
    assert sum(map(int, page.locator(".matrix td:not(:empty)").all_text_contents())) == 1200


@pytest.mark.parametrize("fault", [("--strict",), ("--positive", "nobody")])
def test_a_failed_run_leaves_no_file_and_spoils_none(replay, records, tmp_path, fault):
    report, config = tmp_path / "report.html", tmp_path / "best.toml"
    config.write_text("alpha = 2")
    outputs = ("--report", report, "--write-config", config, "--overwrite")
    replay(*outputs, *fault, of=[*records[:50], {"y": ["a"]}], status=len(fault))
    assert (report.exists(), config.read_text()) == (False, "alpha = 2")


def test_a_positive_class_that_comes_after_many_others_gets_its_thresholds(report, tmp_path):
    records = [{"note": f"word{c}", "y": f"c{c}"} for c in [*range(300)] * 4]
    page = report("--positive", "c290", "--output", tmp_path / "out.jsonl", of=records)
    assert page.text_content("#chart-thresholds h2") == "Flagging c290"
    lines = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    scores = [line["probabilities"].get("c290", 0) for line in lines]
    auc = roc_auc_score([record["y"] == "c290" for record in records], scores)
    shown = page.locator("dl div", has_text="ROC AUC").locator("dd").text_content()
    assert float(shown) == pytest.approx(auc, abs=0.005)
    assert "among the first 256 classes" in page.text_content("#chart-confused p")


def test_a_report_of_nothing_says_so(report):
    assert "nothing to score" in report(of=[]).text_content(".remark")


def test_an_empty_model_has_no_charts():
    assert charts(Metrics().report([])) == []


def test_the_matrix_of_very_many_classes_is_cut_and_says_so():
    confusion = charts(report_of(scored(2000, [1] * 150)))[-1]
    assert len(confusion["matrix"]["counts"]) == 100
    assert "100 commonest" in confusion["note"]


def shown_command(path):
    return html.unescape(re.search('<pre class="card">(.*?)</pre>', path.read_text())[1])


@pytest.mark.parametrize(
    "secret",
    [
        "-X sasl.password=s3cret",
        "-Xsasl.password=s3cret",
        "--kafka-property=any.name=s3cret",
        *(f"--schema-registry {url}" for url in SECRET_URLS),
        "--rejected me:s3cret@host",
    ],
)
def test_no_output_holds_a_secret(tmp_path, monkeypatch, secret):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("x,y\n1,a\n2,b\n1,a\n")
    outputs = "--report r.html --write-config c.toml --json"
    result = run("replay", "in.csv", "--label", "y", *secret.split(), *outputs.split())
    assert "s3cret" not in Path("r.html").read_text() + Path("c.toml").read_text() + result.stdout
    assert shown_command(Path("r.html")).endswith(f" *** {outputs}")


def test_the_shown_command_is_quoted_and_can_be_run_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my log.csv").write_text("x,the y\n1,a\n2,b\n1,a\n")
    command = (
        "stream-nb replay 'my log.csv' --label 'the y' --cost a:b=2 --cost b:a=3 --window 5 "
        "--overwrite --report r.html"
    )
    run(*shlex.split(command)[1:], stdin="")
    assert shown_command(Path("r.html")) == command


def test_it_is_written_although_nobody_reads_the_tables(tmp_path):
    source, report = tmp_path / "in.csv", tmp_path / "report.html"
    source.write_text("x,y\n1,a\n2,b\n1,a\n")
    with Process("replay", source, "--label", "y", "--report", report) as replay:
        replay.stdout.close()
        replay.wait()
    assert "</html>" in report.read_text()


def test_with_positive_the_model_is_judged_on_that_class(replay, records):
    rare = [
        r for n, r in enumerate(records) if r["y"] == "ok" or (r["y"] == "fraud" and n % 4 == 0)
    ]
    eager = "--cost", "fraud:ok=1000"
    assert "does not beat guessing" in replay(*eager, of=rare).stderr
    assert "does not beat" not in replay(*eager, "--positive", "fraud", of=rare).stderr
    timid = replay("--cost", "ok:fraud=1e200", "--positive", "fraud", of=rare[:300])
    assert "finds no 'fraud'" in timid.stderr
    blind = [{"note": "same", "y": "fraud" if n % 20 == 19 else "ok"} for n in range(400)]
    assert "flagging 'fraud' at random" in replay("--positive", "fraud", of=blind).stderr
