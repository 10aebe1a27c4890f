"""Programs that fork. test_forking.py runs each as a process of its own, by its name."""

import copy
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import UserDict

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import stream_nb

SIZE = 3000
NUMBERS = {"0": [i % 7 * 1.0 for i in range(SIZE)], "1": [i % 5 for i in range(SIZE)]}
MIXED = NUMBERS | {
    "c": [f"v{i % 13}" if i % 9 else None for i in range(SIZE)],
    "body": [f"some words, such as w{i % 17}" for i in range(SIZE)],
    "user": [{"age": i % 60} for i in range(SIZE)],
}
LABELS, WEIGHTS = [f"class {i % 3}" for i in range(SIZE)], [1.0 + i % 2 for i in range(SIZE)]


def in_a_fork(function):
    """What it returns there. A worker that hangs is ended by its alarm."""
    ours, theirs = multiprocessing.Pipe()

    def work():
        signal.alarm(120)
        theirs.send(function())

    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    theirs.close()
    return ours.recv()


def in_chunks(table):
    return pl.concat([table[:1000], table[1000:]], rechunk=False)


def inputs():
    for columns in (NUMBERS, MIXED):
        frame = pl.DataFrame(columns)
        yield pd.DataFrame(columns), pd.Series(LABELS), pd.Series(WEIGHTS)
        yield pa.table(columns), pa.array(LABELS), pa.array(WEIGHTS)
        yield in_chunks(frame), in_chunks(pl.Series(LABELS)), pl.Series(WEIGHTS)
        yield frame.to_dicts(), LABELS, WEIGHTS
    yield pd.DataFrame(NUMBERS).to_numpy(), np.arange(SIZE) % 3, np.array(WEIGHTS)


def plain(answer):
    """As lists, made without polars' threads."""
    if isinstance(answer, pl.DataFrame):
        return {name: answer[name].to_list() for name in answer.columns}
    methods = (
        getattr(answer, name, None) for name in ("to_pylist", "to_dict", "tolist", "to_list")
    )
    return next(filter(None, methods), lambda: answer)()


def use(model, X, y, w):
    answers = [model.predict_many(X), model.predict_proba_many(X)]
    model, new = copy.copy(model), stream_nb.NaiveBayes()
    for learner in (model, new):
        learner.learn_many(X, y, w)
    return [(type(answer), plain(answer)) for answer in answers], model.inspect(), new.inspect()


def tables():
    cases = [(stream_nb.NaiveBayes(), *arguments) for arguments in inputs()]
    for model, X, y, w in cases:
        model.learn_many(X, y, w)
    expected = [use(*case) for case in cases]
    assert in_a_fork(lambda: [use(*case) for case in cases]) == expected


def late_import():
    """The parent has used polars for itself, and only the worker makes a model."""
    frame = pl.DataFrame(MIXED)
    frame.group_by("c").len()

    def work():
        model = stream_nb.NaiveBayes()
        model.learn_many(frame, LABELS)
        return model.records

    assert in_a_fork(work) == SIZE


def held_lock():
    model, inside = stream_nb.NaiveBayes(), threading.Event()
    model.learn_one({"x": 1.0}, "a")
    model.predict_one({"x": 1.0})

    class Slow(UserDict):
        def items(self):
            inside.set()
            time.sleep(0.3)
            return super().items()

    threading.Thread(target=model.learn_one, args=(Slow(x=5.0), "b")).start()
    inside.wait()
    assert in_a_fork(lambda: (model.records, model.predict_one({"x": 5.0}))) == (2, "b")
    assert model.records == 2


def forking_generator():
    """Records that come from workers, which start only when the first is asked for."""

    def records():
        yield {"x": in_a_fork(os.getpid)}

    model = stream_nb.NaiveBayes()
    model.learn_many(records(), ["a"])
    assert model.records == 1


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
