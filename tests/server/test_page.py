"""The page, in Chromium."""

import functools
import http.server
import os
import re
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.cli import COMMAND, run
from tests.server.records import ORDERS, as_lines
from tests.server.running import TIMEOUT, Server, running

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
A4_WIDTH = 703  # pixels between the margins
CUT_OFF = """boxes => boxes.filter(box =>
    box.scrollHeight > box.clientHeight + 2 || box.scrollWidth > box.clientWidth + 2
).map(box => [box.className, box.scrollWidth, box.clientWidth])"""
# Only 20 of the 200 who stayed have a cabin, and none of those who left has a fare.
GUESTS = [
    {"cabin": f"C{n % 20}", "fare": n, "kin": n % 3, "at": "2020-03-01T12:00:00Z", "y": "stayed"}
    for n in [*range(19), 0]
]
GUESTS += [{"kin": 0, "y": "stayed"}] * 180 + [{"cabin": "D1", "kin": 2, "y": "left"}] * 50
GUEST_KINDS = "--categorical", "cabin", "--numeric", "fare", "--binned", "kin", "--calendar", "at"

expect.set_options(timeout=TIMEOUT * 1000)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.set_default_timeout(TIMEOUT * 1000)
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        yield page
        assert not faults


@pytest.fixture(scope="module")
def guests(tmp_path_factory):
    """`serve`, after a plain `learn`."""
    folder = tmp_path_factory.mktemp("guests")
    (folder / "in.jsonl").write_text(as_lines(GUESTS))
    run("learn", folder / "in.jsonl", "--label", "y", *GUEST_KINDS, "--model", folder / "model")
    with running("serve", "--model", folder / "model") as server:
        yield server


@pytest.fixture(scope="module")
def payments(tmp_path_factory):
    """`serve --learn` with late labels, for tests that teach it."""
    flags = "--label", "y", "--id", "id", "--numeric", "amount", "--categorical", "shop"
    with running("serve", "--learn", *flags, "--model", tmp_path_factory.mktemp("m")) as server:
        yield server


def tile(page, name):
    return page.locator(".tiles .card", has_text=name).first.locator(".value")


def test_it_shows_the_model_and_classifies_a_typed_record(page, trained):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(trained.url)
    expect(tile(page, "Learned")).to_have_text("400")
    accuracy = trained.answer("/evaluation")["window"]["accuracy"]
    assert float(tile(page, "accuracy").inner_text()[:-1]) == pytest.approx(
        100 * accuracy, abs=0.06
    )
    for chart in ("accuracy", "log-loss", "rate"):
        expect(page.locator(f"#chart-{chart} svg").first).to_be_visible()
    expect(page.locator("#chart-accuracy")).to_contain_text("majority class")
    expect(page.locator("#profile .dot")).to_have_count(2)
    expect(page.locator("#telling tr", has_text="fraud")).to_contain_text("urgent")
    page.select_option("#field", "country")
    expect(page.locator("#profile thead th")).to_have_text(["DE", "FR", "XX"])

    page.get_by_label("amount").fill("20")
    page.get_by_label("note").fill("urgent wire")
    page.get_by_role("button", name="Classify").click()
    expect(page.locator(".verdict strong")).to_have_text("fraud")
    why = trained.answer("/predict?explain=true", {"amount": 20, "note": "urgent wire"})
    for name, share in {
        "wire": why["explanation"]["tokens"]["note"]["wire"],
        "amount = 20": why["explanation"]["fields"]["amount"],
    }.items():
        row = page.locator("#answer tr", has_text=name)
        expect(row).to_contain_text(f"{share:+.2f}")
        expect(row.locator("i.for" if share > 0 else "i.against")).to_be_visible()
    page.get_by_label("amount").fill("dear")
    page.get_by_label("amount").press("Enter")
    expect(page.locator("#answer")).to_contain_text("'dear' is not a number")
    page.get_by_role("button", name="example").click()
    expect(page.locator(".verdict")).to_contain_text("after 400 records")

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)
    assert all(url.startswith((trained.url, "data:", "blob:")) for url in requests)


def test_it_goes_from_locked_and_empty_to_77_classes_and_keeps_text_as_text(page, tmp_path):
    with running("serve", "--learn", "--label", "y", "--model", tmp_path, token="open") as server:
        server.headers["authorization"] = "Bearer open"
        page.goto(server.url)
        for token, then in (("shut", "not the server's token"), ("open", "Nothing has been")):
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Open").click()
            expect(page.get_by_text(then)).to_be_visible()

        labels = [MARKUP, "__proto__", "x" * 300, *(f"class {i}" for i in range(74))]
        records = [{MARKUP: label, "words": [MARKUP, label], "y": label} for label in labels]
        server.answer("/learn", records * 3)
        server.answer("/learn", {"y": [MARKUP]}, status=422)
        expect(page.locator("#about")).to_contain_text("77 classes")
        expect(page.locator("#empty")).to_be_hidden()
        expect(page.locator("#profile tbody tr")).to_have_count(77)
        expect(page.locator("#telling tr")).to_have_count(77)
        expect(page.locator("#chart-confusion tbody th")).to_have_count(77)
        page.get_by_label(MARKUP).fill(MARKUP)
        page.get_by_role("button", name="Classify").click()
        for part in (
            "#answer",
            "#profile",
            "#telling",
            "#inputs",
            "#rejections",
            "#chart-confusion",
        ):
            expect(page.locator(part)).to_contain_text(MARKUP[:18])
        assert not page.locator("main img").count()
        expect(page.locator("#chart-confused tbody tr")).to_have_count(10)
        for width in (1400, 390):
            page.set_viewport_size({"width": width, "height": 900})
            page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
            assert page.locator("th, th > *, #inputs span").evaluate_all(CUT_OFF) == []
        page.set_viewport_size({"width": A4_WIDTH, "height": 900})
        page.emulate_media(media="print")
        assert page.locator(".scroll, #watch .card > *").evaluate_all(CUT_OFF) == []
    expect(page.locator("#state")).to_contain_text("No answer")


def test_a_page_of_another_site_can_neither_teach_nor_read(page, trained, tmp_path):
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
    attempt = "([url, options]) => fetch(url, options).then((r) => r.text(), () => '')"
    blind = {"method": "POST", "mode": "no-cors", "body": '{"y": "planted"}'}
    with page.expect_response("**/learn") as response:
        page.evaluate(attempt, [f"{trained.url}/learn", blind])
    assert response.value.status == 403
    assert page.evaluate(attempt, [f"{trained.url}/model", {}]) == ""
    assert trained.answer("/status")["records"] == len(ORDERS)


def test_one_slow_answer_does_not_freeze_it(page, payments):
    held = []
    page.add_init_script("window.clock = 0; performance.now = () => clock")
    page.route("**/model", held.append, times=1)
    page.goto(payments.url)
    while not held:
        page.wait_for_timeout(20)
    page.evaluate("clock = 18_000")  # and there it stays, so any rest would last for ever
    held[0].continue_()
    expect(page.locator("#about")).to_contain_text("Predicts")
    payments.answer("/learn", {"amount": 5, "after_the_wait": "a", "y": "ok"})
    expect(page.get_by_label("after_the_wait")).to_be_visible()
    expect(tile(page, "accuracy")).to_contain_text("%")
    expect(page.locator("#unscored")).to_be_hidden()


def test_it_shows_what_became_of_events(page, payments):
    payments.answer("/predict", [{"id": f"e{n}", "amount": n} for n in range(5)])
    payments.answer("/learn", [{"id": f"e{n}", "y": "ok"} for n in (0, 1, 9)])
    page.goto(payments.url)
    for name, count in {"Waiting": "3", "Joined": "2", "Early labels": "1"}.items():
        expect(tile(page, name)).to_have_text(count)
    counts = payments.answer("/status")["late_labels"]
    expect(page.locator("#late .value")).to_have_text([*map(str, counts.values())])
    expect(tile(page, "Last label")).to_have_text(re.compile(r"^\d+ s$"))


def test_after_a_plain_learn_it_says_why_there_is_no_score(page, guests):
    page.goto(guests.url)
    expect(page.locator("#unscored")).to_be_visible()
    expect(page.locator("#unscored")).to_contain_text(re.compile("no score.*--http", re.DOTALL))
    expect(tile(page, "accuracy")).not_to_contain_text("%")


def test_a_share_is_of_all_the_records_of_a_class_and_a_bin_of_one_number_is_that(page, guests):
    page.goto(guests.url)
    page.select_option("#field", "cabin")
    expect(page.get_by_title("C0: 1.0% of stayed")).to_have_text("1")
    expect(page.get_by_title("C1: 0.5% of stayed")).to_have_text("0.5")
    page.select_option("#field", "kin")
    expect(page.locator("#profile thead th")).to_have_text(["0", "1", "2"])


def test_the_form_offers_choices_names_an_unknown_value_and_makes_up_sound_examples(page, guests):
    page.goto(guests.url)
    cabin, answer = page.get_by_label("cabin"), page.locator("#answer")
    expect(cabin).to_be_visible()
    offered = cabin.evaluate("input => [...input.list.options].map(option => option.value)")
    assert sorted(offered) == sorted({guest["cabin"] for guest in GUESTS if "cabin" in guest})
    cabin.fill("Z9")
    cabin.press("Enter")
    expect(answer).to_contain_text("“Z9” is an unknown value of cabin")
    cabin.fill("d1")
    cabin.press("Enter")
    expect(answer).to_contain_text("cabin = d1")
    expect(answer).not_to_contain_text("unknown")

    for chance, fare, kin in ((0, "8.55", "0"), (0.9, "", "2")):
        page.get_by_role("button", name="Clear").click()
        page.evaluate(f"() => {{ Math.random = () => {chance} }}")
        page.get_by_role("button", name="example").click()
        expect(answer).to_contain_text("after 250 records")
        expect(page.get_by_label("fare")).to_have_value(fare)
        expect(page.get_by_label("kin")).to_have_value(kin)


def test_a_server_that_hangs_is_reported_in_view_until_it_answers_again(page, guests):
    page.set_viewport_size({"width": 390, "height": 600})
    page.goto(guests.url)
    expect(page.locator("#learned")).to_be_visible()
    page.locator("#rejections").scroll_into_view_if_needed()
    state = page.locator("#state")
    guests.process.send_signal(signal.SIGSTOP)
    try:
        expect(state).to_contain_text("No answer")
        expect(state).to_be_in_viewport(ratio=1)
    finally:
        guests.process.send_signal(signal.SIGCONT)
    expect(state).to_have_text("Following snapshots")


def test_the_empty_page_sends_ones_own_records_and_a_restart_clears_the_form(page, tmp_path):
    def teach_by_the_sample(record):
        expect(page.locator("#empty")).to_be_visible()
        (tmp_path / "records.json").write_text(record)
        command = page.locator("#empty-how").inner_text()
        subprocess.run(command, shell=True, cwd=tmp_path, check=True, timeout=TIMEOUT)

    flags = "serve", "--learn", "--label", "y", "--model"
    with running(*flags, tmp_path / "first") as first:
        page.goto(first.url)
        teach_by_the_sample('[{"old": 1, "both": 1, "y": "mine"}]')
        page.get_by_label("both").fill("7")
        assert list(first.answer("/model")["classes"]) == ["mine"]
    with running(*flags, tmp_path / "second", port=first.port):
        teach_by_the_sample('[{"new": 1, "both": 1, "y": "mine"}]')
        expect(page.locator("#inputs label")).to_have_text(
            [re.compile("^new"), re.compile("^both")]
        )
        expect(page.get_by_label("both")).to_have_value("")


def test_a_second_make_live_leaves_the_first_ones_model(page, tmp_path):
    make = ["make", "-C", Path(__file__).parents[2], "--old-file=.venv/.runnable", "live"]
    make += [f"BIN={Path(COMMAND).parent}", f"LIVE={tmp_path}"]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen([*make, "PORT=0"], stderr=log, start_new_session=True) as first,
    ):
        try:
            with Server(first, log) as server:
                page.goto(server.url)
                expect(tile(page, "accuracy")).to_contain_text("%")
                server.answer("/snapshot", {})
                snapshot, port = min(tmp_path.rglob("*.snapshot")), f"PORT={server.port}"
                second = subprocess.run(
                    [*make, port], capture_output=True, check=False, timeout=TIMEOUT
                )
        finally:
            os.killpg(first.pid, signal.SIGKILL)
    assert b"Cannot listen" in second.stderr
    assert snapshot.exists()


def test_it_shows_the_lag_of_a_topic(page, new_topic, tmp_path):
    topic, size = new_topic(partitions=1), 60_000
    topic.produce([b'{"a": 1, "y": "ok"}'] * size)
    with running(
        "learn", topic.url, "--label", "y", "--model", tmp_path, "--output", "-"
    ) as server:
        predictions = server.process.stdout  # while they are not read, the learner falls behind
        for _ in range(1000):
            predictions.readline()
        page.goto(server.url)
        expect(tile(page, "Lag")).to_have_text(re.compile("^[1-9]"))
        assert int(tile(page, "Lag").inner_text().replace(",", "")) <= size - 1000
        expect(page.locator("#chart-rate")).to_contain_text("records waiting")
        topic.produce([b'{"a": 1, "y": "ok"}'] * 2 * size)  # it grows although nothing polls
        expect(tile(page, "Lag")).to_have_text(re.compile(r"^1\d\d,\d{3}$"))
        for _ in range(3 * size - 1000):
            predictions.readline()
        expect(tile(page, "Lag")).to_have_text("0")
        expect(tile(page, "Learned")).to_have_text(f"{3 * size:,}")


def test_the_score_of_earlier_records_is_not_given_as_that_of_the_latest(page, tmp_path):
    def learn(start, stop, *options):
        (source := tmp_path / f"{start}.jsonl").write_text(as_lines(ORDERS[start:stop]))
        run("learn", source, "--label", "y", "--model", tmp_path / "model", *options)

    learn(0, 100, "--output", "-")
    with running("serve", "--model", tmp_path / "model") as server:
        page.goto(server.url)
        expect(page.locator("#tiles")).to_contain_text("last 100 records")
        learn(100, 300)
        expect(page.locator("#unscored")).to_contain_text("The latest records were not scored")
        expect(page.locator("#unscored")).to_contain_text("100 of the 300")
        expect(tile(page, "accuracy")).not_to_contain_text("%")
        assert "\nstream_nb_recent_accuracy_ratio " not in server.get("/metrics").text
        learn(300, 330, "--output", "-")
        expect(page.locator("#tiles")).to_contain_text("last 30 records")
        learn(330, 340, "--output", "-")
        expect(page.locator("#tiles")).to_contain_text("last 40 records")


def test_each_refused_post_is_counted_once_and_listed(page, payments):
    before = payments.answer("/status")["rejected"]
    payments.answer("/predict", [{"id": "r1"}, {"id": "r2", "amount": "dear"}], status=422)
    payments.answer("/learn", {"amount": "cheap", "y": "ok"}, status=422)
    payments.answer("/learn", b'[{"amount": 1, "y": "ok"}, {"amou', status=422)
    payments.answer("/learn", [{}] * 10_001, status=413)
    with payments.begin_post("/learn", 1 << 30) as oversized:
        assert b" 413 " in oversized.recv(100)
    after = payments.answer("/status")["rejected"]
    added = {cause: after[cause] - before[cause] for cause in after}
    assert added == {"value": 2, "unreadable": 1, "limit": 2, "label": 0}
    page.goto(payments.url)
    expect(tile(page, "Rejected")).to_have_text(str(sum(after.values())))
    expect(page.locator("#rejections tr", has_text="POST /predict, record 2")).to_contain_text("r2")
    for cause in ("does not end", "more than 10,000", "larger than 16 MiB"):
        expect(page.locator("#rejections")).to_contain_text(cause)


def test_a_missed_rare_class_and_unknown_values_show_beside_a_high_accuracy(page, tmp_path):
    usual = {"shop": "near", "y": "ok"}
    with running("serve", "--learn", "--label", "y", "--model", tmp_path) as server:
        server.answer("/learn", [usual] * 98 + [usual | {"y": "fraud"}] * 2)
        page.goto(server.url)
        expect(tile(page, "accuracy")).to_have_text("97.0%")
        server.answer("/predict", [{"shop": "near"}, {"shop": "new"}, {}, {}])
        expect(page.locator("#chart-classes tbody td")).to_have_text(
            [*("fraud", "0.0%", "2", "0.0%", "-"), *("ok", "100.0%", "98", "99.0%", "98.0%")]
        )
        expect(page.locator("#chart-inputs tbody td")).to_have_text(["shop", "50.0%", "25.0%"])
