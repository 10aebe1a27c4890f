"""Real data as shuffled frames, whose label is `y`, and how well a model does on them."""

import polars as pl

from stream_nb import NaiveBayes

_FILES = {
    "weather": (["weather.csv"], "target"),
    "waimai": (["waimai_10k.csv"], "label"),
    "banking77": (["banking77_train.csv", "banking77_test.csv"], "category"),
}


def split(data, name):
    """Four fifths to learn from, and the rest to test on."""
    files, label = _FILES[name]
    frame = pl.concat(pl.read_csv(data / file) for file in files).rename({label: "y"})
    frame = frame.sample(fraction=1, shuffle=True, seed=0)
    return frame[: len(frame) * 4 // 5], frame[len(frame) * 4 // 5 :]


def learned(frame, **settings):
    model = NaiveBayes(**settings)
    model.learn_many(frame.drop("y"), frame["y"])
    return model


def accuracy(model, frame):
    return (pl.Series(model.predict_many(frame.drop("y"))) == frame["y"]).mean()
