"""An error does not repeat a secret that was typed in the wrong place."""

import pytest

from tests.cli import run
from tests.end_to_end.workspace import lines

URL = "https://me:hunter2@example.invalid/data.csv?token=hunter2"


@pytest.mark.parametrize(
    "words",
    [
        [URL],
        ["me:hunter2@broker/events"],
        ["--labels", URL],
        ["--output", URL],
        ["--rejected", URL],
        ["--report", URL],
        ["--config", URL],
        ["--model", URL],
        ["-X", "client.id=a", "sasl.password=hunter2"],
    ],
    ids=lambda words: words[0][:10],
)
def test_a_misplaced_secret_is_not_shown(workspace, words):
    result = run("replay", workspace.file(lines(5)), *workspace.FLAGS, *words, status=2)
    assert "hunter2" not in result.stdout + result.stderr
