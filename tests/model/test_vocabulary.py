from collections import Counter

import numpy as np

from stream_nb import NaiveBayes


def test_a_large_vocabulary_of_near_twins_is_counted_as_a_dict_counts_it():
    """Keys are read eight bytes at a time, so these differ on both sides of each such boundary."""
    rng = np.random.default_rng(0)
    words = ["a" * n + end + "a" * m for n in range(26) for m in range(26) for end in "b\0é文"]
    texts = [[words[i] for i in row] for row in rng.integers(len(words), size=(600, 30))]
    model = NaiveBayes({"t": "text", "u": "text"})
    model.learn_many([{"t": text, "u": text[:2]} for text in texts], ["y"] * 600)
    counts = model._learner.model.counts
    for field, width in enumerate((30, 2)):
        stored = zip(counts.terms(field, slice(None)), counts.counts(field)[0][:, 0], strict=True)
        assert list(stored) == [*Counter(w.encode() for t in texts for w in t[:width]).items()]


def test_a_long_category_keeps_its_key_apart_from_its_spelling():
    model, sizes = NaiveBayes({"c": "categorical"}), (1, 8, 9, 63, 64, 65, 128, 200)
    model.learn_many([{"c": letter * n} for letter in "Xx" for n in sizes], ["y"] * 16)
    counts = model._learner.model.counts
    assert counts.terms(0, slice(None)) == [b"x" * n + b"\xff" + b"X" * n for n in sizes]
    assert counts.counts(0)[0].tolist() == [[2.0]] * 8
