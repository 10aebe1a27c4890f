"""`promote` from S3 to S3."""

from tests.cli import run
from tests.end_to_end.workspace import Workspace, lines


def test_a_checked_snapshot_reaches_the_bucket_that_predictors_follow(tmp_path, s3, url):
    source, live = Workspace(tmp_path).file(lines(200)), f"{url}-live"
    run("learn", source, *Workspace.FLAGS, "--model", url)
    promote = "promote", "--model", url, "--to", live, "--check", source, "--min-accuracy"
    run(*promote, 0.99, status=1)
    assert not s3.exists(live)
    run(*promote, 0.5)
    traced = run("predict", source, "--model", live, "--trace").lines
    assert traced == run("predict", source, "--model", url, "--trace").lines
    assert traced[0]["model_id"]
    run("promote", "--model", live, "--to", url, status=2)
