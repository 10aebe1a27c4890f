"""Migrates the state of a format-1 snapshot, whose text was read by other rules.

Format 1 kept invisible characters and colour codes, and took a run of Thai, Hangul and the like for
one token. So stored labels, categories and tokens are read again, and those that now agree are
added up.
"""

import re
from typing import Any

import numpy as np

from stream_nb.adaptive.constants import MAX_ADVANTAGE
from stream_nb.model import terms
from stream_nb.model.model import COUNTED, GROUP_OF
from stream_nb.model.numeric import Gaussians
from stream_nb.native.arrays import Array, resized
from stream_nb.records import values
from stream_nb.records.rules import LabelRules
from stream_nb.settings import Field, Settings

State = dict[str, Any]

_NOW_UNSPACED = re.compile("|".join(f"[{chr(a)}-{chr(b)}]" for a, b in terms.OTHER_UNSPACED))
_ESCAPE = 0x1B
_NOTABLE = 0.1  # the fraction of a field's weight, in terms that changed


def migrate_format_1(state: State) -> None:
    """Change the state in place. Its parts still have the layout of format 1."""
    settings = Settings.parse(state["settings"])
    changed = _migrate_terms(state, settings.case_sensitive)
    if changed > _NOTABLE and "adaptive" in state["model"]:
        # The scorer knows terms only by their hashes. The plain model answers until it catches up.
        state["model"]["adaptive"]["stream"]["lead"][:] = -MAX_ADVANTAGE
    _migrate_classes(state, settings)


def _migrate_terms(state: State, case_sensitive: bool) -> float:
    """Returns the greatest fraction of any field's weight that lay in terms that changed."""
    counted = state["model"]["counted"]
    heap, starts, owners = counted["terms"], counted["starts"], counted["fields"]
    fields = [field for field in state["fields"] if GROUP_OF.get(field[1]) == COUNTED]
    kinds = [kind for _, kind, _ in fields]
    of_lists = _fields_with_gaps(counted)
    of_lists |= {f for f, (_, _, reason) in enumerate(fields) if reason == "lists of tokens"}
    data = heap.tobytes()
    pieces: dict[int, dict[bytes, float]] = {}
    for i in _terms_with((heap >= 0x80) | (heap == _ESCAPE), starts).tolist():
        stored, field = data[starts[i] : starts[i + 1]], owners[i]
        now = _read_again(stored, kinds[field], field in of_lists, case_sensitive)
        if now != {stored: 1}:
            pieces[i] = now
    if not pieces:
        return 0.0
    weights, changed = counted["counts"].sum(axis=1), list(pieces)
    by_field = np.bincount(owners[changed], weights[changed], len(kinds))
    fractions = by_field / np.maximum(np.bincount(owners, weights, len(kinds)), 1e-300)
    _replace_terms(counted, pieces, np.array(kinds) == "bernoulli")
    return float(fractions.max())


def _terms_with(found: Array, starts: Array) -> Array:
    """The terms that hold any of these bytes of the heap."""
    return np.unique(starts.searchsorted(np.flatnonzero(found), side="right") - 1)


def _fields_with_gaps(counted: State) -> set[int]:
    """The fields with a space or punctuation in some term. No prose gives such a token."""
    is_gap = resized(terms.character_roles()[:0x80] == terms.GAP, 0x100)
    return set(counted["fields"][_terms_with(is_gap[counted["terms"]], counted["starts"])].tolist())


def _read_again(stored: bytes, kind: str, ready: bool, case_sensitive: bool) -> dict[bytes, float]:
    """What a stored term is today. A token that came `ready` in a list is not split."""
    text = terms.spelling_of(stored)
    if kind == "categorical":
        cell = values.to_category(text, case_sensitive)
        return {cell: 1} if cell else {}
    is_prose = not ready and _NOW_UNSPACED.search(text)
    cell = values.to_text(text if is_prose else [text], case_sensitive=True)  # it is folded already
    return {token.encode(): amount for token, amount in terms.tokens_of(cell).items()}


def _replace_terms(counted: State, pieces: dict[int, dict[bytes, float]], bernoulli: Array) -> None:
    data, starts, owners = counted["terms"].tobytes(), counted["starts"].tolist(), counted["fields"]
    rows: dict[tuple[int, str], tuple[int, bytes]] = {}  # by field and key, with the first spelling
    moves = []
    for i, field in enumerate(owners.tolist()):
        for stored, amount in pieces.get(i, {data[starts[i] : starts[i + 1]]: 1}).items():
            row, _ = rows.setdefault((field, terms.key_of(stored)), (len(rows), stored))
            moves.append((i, row, amount))
    old, new, amounts = np.array(moves, np.int64).reshape(-1, 3).T
    fields = np.array([field for field, _ in rows], owners.dtype)
    totals = counted["totals"]
    before = resized(counted["counts"], len(owners), totals.shape[1])
    counts = _summed(before[old] * amounts[:, None], new, len(rows))
    # Which records had several of the old terms is not known, so take them to be independent.
    records, absent = totals[owners[old]], np.ones_like(counts)
    np.multiply.at(absent, new, np.maximum(1 - before[old] / np.where(records, records, 1), 0))
    counts = np.where(bernoulli[fields, None], totals[fields] * (1 - absent), counts)
    gained = _summed(counts, fields, len(totals)) - _summed(before, owners, len(totals))
    heap = [stored for _, stored in rows.values()]
    counted |= {
        "terms": np.frombuffer(bytearray().join(heap), np.uint8),
        "starts": np.cumsum([0, *map(len, heap)]),
        "key_lengths": np.array([len(key.encode()) for _, key in rows], np.int64),
        "fields": fields,
        "counts": counts,
        "totals": np.maximum(totals + gained * ~bernoulli[:, None], 0),
    }


def _migrate_classes(state: State, settings: Settings) -> None:
    key, numbers = LabelRules(settings).key, dict[str, int]()
    classes = np.array([numbers.setdefault(key(c), len(numbers)) for c in state["classes"]], int)
    firsts = np.unique(classes, return_index=True)[1]
    state["classes"] = [_visible(state["classes"][c]) for c in firsts]
    progress = state.get("progress", {})
    if late := progress.get("late"):
        names = late["shelf"]["names"]
        names["probabilities"] = list(map(_visible, names["probabilities"]))
    if len(firsts) < len(classes):
        _join_classes(state["model"], classes, settings)
        progress.pop("metrics", None)  # they counted one spelling for another as a mistake


def _visible(label: Any) -> Any:
    return values.visible(label) if isinstance(label, str) else label


def _join_classes(model: State, classes: Array, settings: Settings) -> None:
    """Add up the statistics of the classes that have the same new number."""
    size, weights = classes.max() + 1, model["prior"]["weights"]

    def joined(array: Array) -> Array:
        by_class = resized(array, *array.shape[:-1], len(classes)).T
        return np.ascontiguousarray(_summed(by_class, classes, size).T)

    model["prior"]["weights"] = joined(weights)
    for group in (model["binned"], model["counted"]):
        group |= {name: joined(group[name]) for name in ("counts", "totals")}
    fields = [Field("numeric")] * model["numeric"]["moments"].shape[2]
    old, new = Gaussians(), Gaussians()
    old.configure(fields, len(classes), settings)
    new.configure(fields, size, settings)
    old.restore(model["numeric"])
    new.merge(old, np.arange(len(fields)), classes, (1.0, 1.0))
    model["numeric"] = new.state()
    if adaptive := model.get("adaptive"):
        # Learned weights do not add up, so a class keeps those of its commonest spelling.
        kept = [np.argmax(np.where(classes == c, weights, -1)) for c in range(size)]
        for part in (adaptive["classes"], adaptive["cells"], adaptive["cues"]):
            for name, array in part.items():
                part[name] = joined(array) if name in ("count", "records") else array[..., kept]
        adaptive["recent"] = adaptive["recent"][kept]
        adaptive["stream"]["label"] = classes[adaptive["stream"]["label"]]


def _summed(rows: Array, groups: Array, size: int) -> Array:
    sums = np.zeros((size, *rows.shape[1:]), rows.dtype)
    np.add.at(sums, groups, rows)
    return sums
