"""The page, in Chromium."""

import functools
import http.server
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.records import ORDERS
from tests.server.running import TIMEOUT, running

_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"

expect.set_options(timeout=TIMEOUT * 1000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("There is no chromium on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)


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


def tile(page, name):
    return page.locator("#tiles .card", has_text=name).first.locator(".value")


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
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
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
