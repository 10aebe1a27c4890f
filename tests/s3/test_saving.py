"""`save` guards a model in S3 as it does one in a folder."""

import pytest

from stream_nb import NaiveBayes, SnapshotError


def test_a_stale_model_is_saved_only_on_request(url):
    NaiveBayes().save(url)
    first, second = NaiveBayes.load(url), NaiveBayes.load(f"{url}/")
    first.learn_one({"x": 1}, "a")
    first.save(url)
    with pytest.raises(SnapshotError, match="would drop"):
        second.save(url)
    assert NaiveBayes.load(url).records == 1
    second.save(url, overwrite=True)
    assert NaiveBayes.load(url).records == 0
