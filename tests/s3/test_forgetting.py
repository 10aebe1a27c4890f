"""An erase reaches the bucket, and the learner's copy of it."""

from stream_nb import NaiveBayes
from stream_nb.snapshots.directory import ModelDirectory
from tests.cli import run
from tests.labels.streams import write
from tests.labels.test_forgetting import TIMED, files_in, forget, traces_in, with_secret


def test_an_erase_leaves_no_byte_of_them(tmp_path, url, s3):
    def files():
        return s3.cat(s3.find(url)) | files_in(ModelDirectory(url).path)

    source = write(tmp_path / "all.jsonl", with_secret())
    run("learn", source, "--model", url, *TIMED, "--snapshot-every", 21)
    assert "Forgot 1 record." in forget(url, "--ids", "zq-id")
    assert traces_in(files())
    forget(url, "--ids", "zq-id", "--erase")
    assert not traces_in(files())
    assert any(b"other" in s3.cat(key) for key in s3.find(f"{url}/rejected"))
    assert "Forgot 14 records" in forget(url, "--where", "shop=n")
    assert NaiveBayes.load(url).records == 27
