"""The README and the guides, run as they are written, and the links."""

import doctest
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.broker import free_ports

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """`follow(page)` runs a page's commands as in a clone, and checks the output that it shows.

    `here` replaces addresses. A command that ends in `&` runs until the page ends, and must then
    stop cleanly.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for folder in ("configs", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)

    def follow(page, here=None):
        session = "".join(blocks(page, "console"))
        if here:
            session = re.sub("|".join(here), lambda found: str(here[found[0]]), session)
        outputs, jobs = [], []
        with ExitStack() as stack:
            for lines, shown in re.findall(r"(?m)^\$ (.*\n(?:> .*\n)*)((?:[^$].*\n)*)", session):
                command = lines.replace("\n> ", "\n").strip()
                if command.endswith("&"):
                    jobs.append(stack.enter_context(shell(f"exec {command[:-1]}")))
                    continue
                with shell(command) as process:
                    output, _ = process.communicate(timeout=240)
                assert process.returncode == 0, command
                assert not shown or is_shown(output, shown), f"{command}\n{output}"
                outputs.append(output)
            for job in jobs:
                assert job.poll() is None, job.args
                job.terminate()
                assert job.wait(timeout=60) == 0, job.args
        return outputs

    return follow


@contextmanager
def shell(command):
    script = ["bash", "-eo", "pipefail", "-c", command]
    with subprocess.Popen(script, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def is_shown(output, shown):
    """`...` stands for any text. The last digits of a number may differ between machines."""
    output = re.sub(r"\d\.\d{10,}", lambda number: str(round(float(number[0]), 9)), output)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, output, flags)


def test_the_readme(follow):
    learned, _ = follow("README.md")
    assert not learned
    (python,) = blocks("README.md", "pycon")
    examples = doctest.DocTestParser().get_doctest(python, {}, "README.md", None, 0)
    assert tuple(doctest.DocTestRunner().run(examples)) == (0, 4)


def test_the_readmes_job_is_that_of_the_fraud_guide():
    def commands(text):
        lines = re.sub(r"\\\n>?", "", text).splitlines()
        return {" ".join(line.strip("$& ").split()) for line in lines if "stream-nb " in line}

    (job,) = blocks("README.md", "sh")
    assert len(commands(job)) == 3
    assert commands(job) <= commands("".join(blocks("docs/fraud.md", "console")))


def test_getting_started(follow):
    *_, answer = follow("docs/getting-started.md")
    assert json.loads(answer)["prediction"] == "sky"


def test_the_fraud_guide(follow, broker):
    learner, predictor = free_ports(2)
    topics = f"kafka://{broker.address}/guide-"
    follow("docs/fraud.md", {"9100": learner, "9101": predictor, "kafka://localhost:9092/": topics})


def test_the_spam_guide(follow):
    follow("docs/spam.md", {"8000": free_ports(1)[0]})


def test_the_log_guide(follow):
    follow("docs/logs.md")
    assert len(Path("routed.jsonl").read_text().splitlines()) == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub("```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
