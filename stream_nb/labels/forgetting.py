"""Forgets stored events, with their ids and the labels that wait for them."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from stream_nb.labels.arrivals import contents_of, keys_of, salts_of
from stream_nb.labels.event_store import ID
from stream_nb.labels.events import FORGOTTEN
from stream_nb.labels.joiner import Joiner
from stream_nb.labels.segments import SortedTable
from stream_nb.learner.learner import Learner
from stream_nb.learner.unlearning import has_values
from stream_nb.model.rows import Rows
from stream_nb.native.arrays import NONE, Array
from stream_nb.records.batch import blank_rows
from stream_nb.snapshots.attachments import Attachments

_MOST_HALF_LIVES = 20  # to turn the clock back by; more would magnify rounding past 1e-9


def known_ids(joiner: Joiner, keys: Array) -> dict[tuple[int, int], int]:
    """The latest event of each of these ids, kept or not: its number, by its key and content."""
    rows = joiner.store.ids.find(np.unique(keys)).tolist()
    return {(key, content): serial for key, serial, content in rows}


def is_any_kept(state: dict[str, Any], files: Attachments, ids: Sequence[Any]) -> bool:
    """Whether a joiner's stored state keeps an event with one of these ids."""
    (table := SortedTable(files, ID)).restore(state["store"]["ids"])
    return bool((table.find(np.unique(keys_of(ids)))["serial"] >= state["numbers"]["first"]).any())


def with_labels(joiner: Joiner, keys: Array) -> set[int]:
    """Those of the ids that have an early label, or one that is read but not yet due."""
    early = joiner.store.early.find(np.unique(keys))
    queued = np.intersect1d(joiner.source.labels["key"], keys)
    return {*early["key"][early["label"] != NONE].tolist(), *queued.tolist()}


def forget(
    joiner: Joiner,
    learner: Learner,
    serials: Sequence[int],
    gone: Sequence[tuple[int, int]],
    keys: Collection[int],
) -> None:
    """Take back kept events. `gone` are the keys and contents of others, which were subtracted.

    The ids with these `keys` become unknown, unless another kept event has one of them.
    """
    schema, numbers, named = learner.schema, np.array(serials), np.array(sorted(keys), np.int64)
    taken, others = [blank_rows(0, schema)], [np.zeros(0, ID)]
    is_used = np.zeros(len(schema.features), np.bool_)
    latest, had_now = -math.inf, False  # the time of the learned events that stay, and the clock's
    for events in joiner.kept_events():
        states = events.states
        if (marks := np.isin(states["serial"], numbers)).any():
            taken.append((own := events.take(np.flatnonzero(marks))).rows(slice(None)))
            joiner.take_back(own)
        stays = ~marks & (states["status"] != FORGOTTEN)
        times = np.where((states["label"] != NONE) & (states["weight"] > 0), states["time"], np.nan)
        latest = float(np.fmax.reduce(times[stays], initial=latest))
        had_now |= learner.model.prior.now in times[marks]
        is_used |= has_values(events.rows(np.flatnonzero(stays))).any(axis=0)
        rows = np.flatnonzero(stays & np.isin(states["key"], named))
        others.append(ids := np.zeros(len(rows), ID))
        ids["key"], ids["serial"] = states["key"][rows], states["serial"][rows]
        ids["content"] = contents_of(events.rows(rows), salts_of(schema))

    known = known_ids(joiner, named)
    unknown = np.array([*serials, *(known[name] for name in gone if name in known)], np.int64)
    joiner.store.ids.remove(lambda columns: np.isin(columns["serial"], unknown))
    newest = np.concatenate(others)[::-1]
    joiner.store.ids.add(newest[np.unique(newest["key"], return_index=True)[1]])
    joiner.remove_labels(np.setdiff1d(named, newest["key"]))

    lead = learner.model.prior.now - latest
    if had_now and 0 < lead < _MOST_HALF_LIVES * schema.settings.fading.seconds:
        learner.rewind(latest)
    learner.model.recount()
    learner.prune(_without(Rows.joined(taken), is_used))
    joiner.follow(schema, learner.schema)


def erase(joiner: Joiner, keys: Array) -> None:
    """Leave nothing of the forgotten events. `keys` are those of their ids."""
    first = joiner.events - joiner.counts["kept"]
    joiner.store.ids.remove(lambda c: np.isin(c["key"], keys) & (c["serial"] < first))
    joiner.erase()


def _without(rows: Rows, fields: Array) -> Rows:
    """With no values of these fields, which must stay although their events may not be learned."""
    ends = np.cumsum([rows.numbers.shape[1], rows.binned.shape[1]])
    numeric, binned, counted = np.split(fields, ends)
    rows.numbers[:, numeric] = rows.binned[:, binned] = np.nan
    rows.cells[:, counted] = 0
    return rows
