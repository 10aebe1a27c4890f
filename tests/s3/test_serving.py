"""`serve` on a model in a bucket."""

from tests.cli import run
from tests.server.records import KINDS, ORDERS, as_lines
from tests.server.running import running


def test_serve_answers_from_a_bucket_follows_it_and_writes_nothing(workspace, s3, url):
    def learn(name, records):
        source = workspace.file(as_lines(records), name)
        run("learn", source, "--label", "y", *KINDS, "--model", url, "--output", "-")

    def check_answers(server, version):
        (expected,) = workspace.run("predict", workspace.file(as_lines(ORDERS[:1]))).lines
        answer = server.answer("/predict", ORDERS[0])
        assert answer["probabilities"] == expected["probabilities"]
        assert answer["model_version"] == version

    learn("first.jsonl", ORDERS[:100])
    with running("serve", "--model", url) as server:
        check_answers(server, version=1)
        learn("second.jsonl", ORDERS[100:])
        stored = s3.find(url, detail=True)
        server.wait_for_records(len(ORDERS))
        check_answers(server, version=2)
        assert server.answer("/evaluation")["records"] == len(ORDERS)
        server.stop()
    assert s3.find(url, detail=True) == stored
