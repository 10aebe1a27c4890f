"""Moves the events that wait in a snapshot of format 1 or 2 into the event store."""

import math
from typing import Any

import numpy as np

from stream_nb.labels.arrivals import contents_of, keys_of, salts_of
from stream_nb.labels.event_store import EARLY, ID, EventStore
from stream_nb.labels.events import EVENT, Events
from stream_nb.labels.segments import Block
from stream_nb.learner.learner import Learner
from stream_nb.native.arrays import NONE, Array


def migrated(old: dict[str, Any], learner: Learner, store: EventStore) -> dict[str, Any]:
    """The joiner's state of today. Its events have no label yet, not even the default one."""
    ids, size = old["ids"], old["events"]
    (clock, wait), keys = ids["clock"].tolist(), keys_of(ids["keys"])
    first = size - len(keys)
    labels = [None, *dict.fromkeys([*learner.classes.names, *ids["early"]["labels"]])]
    store.layout = store.layout._replace(models=1)
    events = Events.read(_block(old, keys, first), slice(None), store.layout)
    store.append(events)

    finished = keys_of(ids["finished"])  # they get a number that has gone, and is not NONE
    known = np.zeros(len(keys) + len(finished), ID)
    known["key"], known["serial"] = np.append(keys, finished), first - 1 if first else -2
    known["serial"][: len(keys)] = events.states["serial"]
    known["content"][: len(keys)] = contents_of(events.rows(slice(None)), salts_of(learner.schema))
    store.ids.add(_by_key(known))

    early = np.zeros(len(ids["early"]["keys"]), EARLY)
    position = {label: i for i, label in enumerate(labels)}
    early["key"] = keys_of(ids["early"]["keys"])
    early["label"] = [position[label] for label in ids["early"]["labels"]]
    store.early.add(_by_key(early))

    numbers = ids["counts"] | {"waiting": len(keys), "early_labels": len(early)}
    numbers |= {"first": first, "size": size, "early": len(early)}
    has_end = wait < math.inf  # else each wait starts anew
    return {
        "numbers": numbers | {"clock": clock if has_end else math.nan},
        "wait": wait if has_end else 0.0,
        "by_count": old["by_count"] if has_end else bool(learner.settings.wait.records),
        "default": NONE,
        "labels": labels,
        "fields": [],
        "models": 1,
        "store": store.state(),
    }


def _block(old: dict[str, Any], keys: Array, first: int) -> Block:
    ids, shelf = old["ids"], old["shelf"]
    rows = shelf["columns"]["serial"].searchsorted(ids["serials_and_sizes"][0])
    had = {name: column[rows] for name, column in shelf["columns"].items()}
    names, states = dict(shelf["names"]), np.zeros(len(keys), EVENT)
    names["classes"] = names.pop("probabilities")
    states["serial"], states["key"] = np.arange(first, first + len(keys)), keys
    arrived = np.nan_to_num(ids["times"][0], nan=-math.inf, posinf=0) - ids["clock"][1]
    states["arrived"], states["predicted"] = np.maximum.accumulate(arrived), had["known"] != NONE
    states["weight"], states["time"] = had["weight"], had["time"]
    states["sample"] = had.get("sample", 0)
    states["label"] = states["scored_at"] = states["scored_as"] = NONE
    states["previous"] = had["previous"] + 1  # the labels begin with None, then the classes
    columns = {name: states[name] for name in EVENT.names or ()} | {
        "numbers": had["numbers"],
        "binned": had["binned"],
        "starts": had["cells"][:, :, 0],
        "ends": had["cells"][:, :, 1],
        "probabilities0": had["probabilities"],
        "choices0": had["choice"],
    }
    return Block(columns, names, shelf["data"])


def _by_key(rows: Array) -> Array:
    return rows[np.unique(rows["key"], return_index=True)[1]]
