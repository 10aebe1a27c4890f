"""Many classes and long names in Chromium: on a desktop, on a phone and on paper."""

from collections import Counter

import pytest

from stream_nb.evaluation.metrics import Metrics
from stream_nb.evaluation.report import report_page
from tests.evaluation.streams import scored

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1300, "height": 900}}
A4_WIDTH = 703  # pixels between the margins
NAME = "balance_not_updated_after_cheque_or_cash_deposit_{}".format

# The cells whose text runs out of them, or is too small to read.
UNREADABLE = """cells => cells.filter(cell => {
    const range = new Range();
    range.selectNodeContents(cell.firstElementChild ?? cell);
    const [text, box] = [range.getBoundingClientRect(), cell.getBoundingClientRect()];
    const over = Math.max(box.left - text.left, text.right - box.right, text.bottom - box.bottom);
    return over > 1.5 || parseFloat(getComputedStyle(cell).fontSize) < 11;
}).map(cell => cell.textContent)"""


@pytest.fixture
def report_of(show, tmp_path):
    """Opens the report of so many classes, which were first seen in falling order."""

    def open_report(classes, name=NAME, **device):
        metrics, predictions = Metrics(), scored(3000, [1] * classes)
        metrics.update(predictions)
        names = [name(classes - c) for c in range(classes)]
        result = metrics.report(names) | {"label": "y", "unlabelled": 0, "rejected": 0}
        (tmp_path / "report.html").write_bytes(report_page(result, [], "", []))
        pairs = zip(predictions.truth, predictions.choices, strict=True)
        mistakes = Counter((names[a], names[p]) for a, p in pairs if a != p)
        return show(tmp_path / "report.html", **device), mistakes

    return open_report


def test_the_commonest_mistakes_lead_a_sorted_matrix_with_a_scale(report_of):
    page, mistakes = report_of(77, **DESKTOP)
    listed = [row.split("\t") for row in page.locator("#chart-confused tbody tr").all_inner_texts()]
    counts = [count for _, count in mistakes.most_common(10)]
    assert [int(row[2]) for row in listed] == [mistakes[a, p] for a, p, *_ in listed] == counts
    assert page.locator("#chart-confused + #chart-confusion").count() == 1

    in_order = [NAME(n) for n in range(1, 78)]
    assert page.locator(".matrix tbody th").all_text_contents() == in_order
    assert page.locator(".matrix thead th + th").all_text_contents() == in_order
    assert (
        page.locator(".card:has-text('Classes') .scroll td:first-child").all_text_contents()
        == in_order
    )
    row, column = (in_order.index(name) for name in listed[0][:2])
    cell = page.locator(".matrix tbody tr").nth(row).locator("td").nth(column)
    assert cell.text_content() == listed[0][2]
    colours = page.locator(".scale .shaded").evaluate_all(
        "keys => keys.map(key => getComputedStyle(key).backgroundColor)"
    )
    assert len(set(colours)) == 8


@pytest.mark.parametrize(("classes", "device"), [(12, DESKTOP), (77, PHONE)])
def test_every_name_is_whole_and_stays_in_view_as_the_matrix_scrolls(report_of, classes, device):
    page, _ = report_of(classes, **device)
    assert page.evaluate("document.documentElement.scrollWidth") == device["viewport"]["width"]
    assert page.locator(".matrix th, .matrix .right").evaluate_all(UNREADABLE) == []
    last = page.locator(".matrix td").last
    last.scroll_into_view_if_needed()
    frame, cell = page.locator(".matrix").bounding_box(), last.bounding_box()
    row, column = (page.locator(f".matrix {p} th").last.bounding_box() for p in ("tbody", "thead"))
    assert frame["x"] <= row["x"] < row["x"] + row["width"] <= cell["x"] + 1
    assert frame["y"] <= column["y"] < column["y"] + column["height"] <= cell["y"] + 1
    assert cell["width"] >= 20


def test_a_swipe_over_a_chart_scrolls_the_page(report_of):
    page, _ = report_of(3, **PHONE)
    plot = page.locator("#chart-accuracy .plot")
    plot.scroll_into_view_if_needed()
    box, top = plot.bounding_box(), page.evaluate("scrollY")
    shown = plot.evaluate("plot => plot.layout.yaxis.range")
    touch = page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 8, "touchEnd"]):
        points = [{"x": 200, "y": box["y"] + 240 - 15 * step}] * (kind != "touchEnd")
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function(f"() => scrollY > {top} + 50", timeout=20_000)
    assert plot.evaluate("plot => plot.layout.yaxis.range") == shown


def test_on_paper_nothing_is_cut_off(report_of):
    page, _ = report_of(77, **DESKTOP, color_scheme="dark")
    # What the charts are like at the moment when the browser lays out the pages.
    page.evaluate("""addEventListener("beforeprint", () => {
        window.printed = [...document.querySelectorAll(".main-svg:first-child")]
            .map(svg => [svg.width.baseVal.value, svg.style.background]);
    })""")
    page.pdf(format="A4")
    assert page.evaluate("printed") == [[620, "rgb(255, 255, 255)"]] * 3
    page.wait_for_function("() => document.querySelector('.main-svg').width.baseVal.value > 1000")

    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_WIDTH, "height": 1000})
    hiding = """boxes => boxes.filter(box =>
        box.scrollHeight > box.clientHeight + 2 || box.scrollWidth > box.clientWidth + 2).length"""
    assert page.locator(".scroll, .matrix").evaluate_all(hiding) == 0
    assert page.locator(".matrix").bounding_box()["width"] < A4_WIDTH


def test_on_paper_a_very_long_name_does_not_widen_the_matrix(report_of):
    page, _ = report_of(40, name=lambda c: "w" * 300 * (c in (1, 2)) + str(c), **DESKTOP)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_WIDTH, "height": 1000})
    matrix = page.locator(".matrix")
    assert matrix.evaluate("box => box.scrollWidth - box.clientWidth") <= 2
    overlapping = "cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth + 2).length"
    assert matrix.locator("th").evaluate_all(overlapping) == 0
    cut = "names => names.filter(name => name.scrollWidth > name.clientWidth + 2).length"
    assert matrix.locator("th div").evaluate_all(cut) == 2
