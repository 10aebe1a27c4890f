"""`predict --follow` from a log to a topic."""

from tests.end_to_end.test_output_rotation import append
from tests.end_to_end.workspace import Workspace, lines
from tests.kafka.streams import Running


def test_each_line_is_sent_once_through_a_crash(tmp_path, new_topic):
    workspace, output = Workspace(tmp_path), new_topic()
    workspace.run("learn", log := workspace.file(lines(100)), "--label", "y", "--ignore", "n")
    state = tmp_path / "state"
    command = "predict", log, "--follow", "--model", workspace.model, "--state", state
    for count in (100, 150):
        with Running(tmp_path / "log", *command, "--output", output.url) as process:
            process.wait_until(lambda n=count: len(output.records()) >= n, "the answers")
        for snapshot in state.glob("*.snapshot"):  # as if the crash had come before any
            snapshot.unlink()
        append(log, lines(50, count))
    assert [each["id"] for each in output.records()] == list(range(1, 151))
    assert {each["model_records"] for each in output.records()} == {100}
