import json

import numpy as np
import pytest

from tests.cli import run


@pytest.fixture(scope="session")
def records():
    """Three classes and every kind of field. Halfway, two classes trade places."""
    random, made = np.random.default_rng(7), []
    for i, c in enumerate(random.choice(3, 1200, p=[0.6, 0.3, 0.1]).tolist()):
        looks = c if i < 600 else [1, 0, 2][c]
        made.append(
            {
                "size": round(random.normal(1.5 * looks), 3),
                "colour": f"k{random.binomial(4, 0.25 + 0.25 * looks)}",
                "note": " ".join(f"w{n}" for n in random.binomial(30, 0.4 + 0.03 * looks, 6)),
                "y": ["ok", "odd", "fraud"][c],
            }
        )
    return made


@pytest.fixture
def write(tmp_path):
    def write_lines(records, name="log.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(record) + "\n" for record in records))
        return tmp_path / name

    return write_lines


@pytest.fixture
def replay(records, write):
    """Replays `records`, or those given as `of`, and returns the result."""

    def replay_with(*options, of=records, status=0):
        return run("replay", write(of), "--label", "y", "--text", "note", *options, status=status)

    return replay_with


@pytest.fixture
def show(browser):
    """Opens a report's file, and fails if the page errs or asks for any other file."""
    pages, faults = [], []

    def open_page(path, **device):
        pages.append(page := browser.new_page(offline=True, **device))
        page.set_default_timeout(120_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda r: r.url.startswith(("http", "ws")) and faults.append(r.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []
