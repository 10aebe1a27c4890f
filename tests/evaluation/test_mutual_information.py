import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from stream_nb import NaiveBayes
from stream_nb.evaluation.mutual_information import informative_fields


def test_fields_are_ranked_by_what_they_tell_of_the_label():
    random, size = np.random.default_rng(0), 4000
    y = random.integers(2, size=size)
    columns = {
        "category": (y ^ (random.random(size) < 0.1)).tolist(),
        "number": random.normal(2.0 * y).tolist(),
        "constant": [5.0] * size,
        "rare flag": [float(i == 7) for i in range(size)],
        "noise": random.normal(size=size).tolist(),
        "identifier": [f"u{i}" for i in range(size)],
    }
    model = NaiveBayes(fields=dict.fromkeys(["category", "identifier"], "categorical"))
    for label, *values in zip(y.tolist(), *columns.values(), strict=True):
        model.learn_one(dict(zip(columns, values, strict=True)), label)
    model.predict_one({})
    found = {field["name"]: field["information"] for field in informative_fields(model._learner)}
    assert list(found)[:2] == ["category", "number"]
    assert found == pytest.approx(
        dict.fromkeys(columns, 0)
        | {
            "category": mutual_info_score(y, columns["category"]) / np.log(2),
            "number": 0.486,  # the capacity of a binary Gaussian channel at 0 dB
        },
        abs=0.02,
    )
