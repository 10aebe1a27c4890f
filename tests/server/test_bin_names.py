import math

import pytest

from stream_nb import NaiveBayes
from stream_nb.learner.summary import bin_names, value_shares


def names_of(values):
    model = NaiveBayes({"x": "binned"})
    for value in values:
        model.learn_one({"x": value}, "a")
    return value_shares(model._flushed(), "x")["values"]


@pytest.mark.parametrize("values", [[-1, 0, 0.1, 1], [1234567, 1234568], [1.0000001, 1.0000002]])
def test_a_bin_of_one_number_is_named_by_it(values):
    assert names_of(values) == [str(value) for value in values]


def test_wider_bins_are_intervals_but_for_that_of_zero():
    names = names_of(range(1000))
    assert (names[0], names[-1]) == ("0", "[960, 1024)")
    assert names_of([1, *range(10**9, 10**9 + 100)])[:2] == ["1", "[1000000000, 1000000002)"]
    assert bin_names([(-math.inf, 0.0), (0.0, math.inf)]) == ["[-inf, 0)", "[0, inf)"]
