"""What the store has under the ids of a batch, as a hash table that matching reads and changes."""

import numpy as np

from stream_nb.labels import matching
from stream_nb.labels.event_store import EARLY, ID, REMEMBERED, EventStore
from stream_nb.labels.matching import NEW_EARLY, NEW_EVENT, SLOT
from stream_nb.native.arrays import NONE, Array


class Lookup:
    """`first` is the serial number of the oldest event that is kept."""

    def __init__(self, store: EventStore, records: Array, labels: Array, first: int) -> None:
        self._store, self._first = store, first
        # A record may add its id, and that id with its own and with the latest event's features.
        self.slots = np.zeros(1 << (3 * len(records) + 2 * len(labels)).bit_length(), SLOT)
        self._places, self._serials = np.zeros(0, np.int64), np.zeros(0, np.int64)
        keys = _distinct(np.concatenate([records["key"], labels["key"]]))
        self._find_events(keys)
        early = store.early.find(keys)
        self.slots["early"][self._places_of(early["key"])] = early["label"]
        if len(self._places):
            keys = np.empty(len(records), np.int64)
            self._find_events(_distinct(keys[: matching.earlier_keys(self.slots, records, keys)]))

    def events_needed(self, oldest: int) -> Array:
        """The serial numbers of so many of the oldest events and of those that were found, sorted.

        Each slot learns where its event is among them.
        """
        first, kept = self._first, self._serials >= self._first
        found = self._serials[kept]
        later = _distinct(found[found >= first + oldest] + 1) - 1
        serials = np.concatenate([np.arange(first, first + oldest), later])
        self.slots["event"][self._places[kept]] = serials.searchsorted(found)
        return serials

    def save(self, early: int) -> int:
        """Store what has changed. `early` numbers the early labels; returns its next value."""
        changed = self.slots.take(np.flatnonzero(self.slots["changed"]))
        changed = changed.take(np.ascontiguousarray(changed["key"]).argsort())
        new = changed.take(np.flatnonzero(changed["changed"] & NEW_EVENT))
        ids = np.empty(len(new), ID)
        ids["key"], ids["serial"], ids["content"] = new["key"], new["serial"], new["content"]
        self._store.ids.add(ids)
        new = changed.take(np.flatnonzero(changed["changed"] & NEW_EARLY))
        labels = np.empty(len(new), EARLY)
        labels["key"], labels["label"], labels["serial"] = new["key"], new["early"], early
        self._store.early.add(labels)
        return early + int((new["early"] != NONE).sum())

    def _find_events(self, keys: Array) -> None:
        found = self._store.ids.find(keys)
        found = found.take(np.flatnonzero(found["serial"] >= self._first - REMEMBERED))
        places = self._places_of(found["key"])
        self.slots["serial"][places] = found["serial"]
        self.slots["content"][places] = found["content"]
        self._places = np.append(self._places, places)
        self._serials = np.append(self._serials, found["serial"])

    def _places_of(self, keys: Array) -> Array:
        places = np.empty(len(keys), np.int64)
        matching.places_of(self.slots, np.ascontiguousarray(keys), places)
        return places


def _distinct(keys: Array) -> Array:
    """Sorted, and without 0."""
    keys = np.sort(keys)
    return keys.compress((keys != 0) & (keys != np.append(keys[1:], 0)))
