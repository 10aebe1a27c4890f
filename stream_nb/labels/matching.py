"""The rules of late labels, as one loop over records and labels in order of time.

It works on the few stored events that a batch can touch, and gives the model's work as operations.
An event is kept for a while, and the model always holds its latest label, once.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_nb.labels.events import CLOSED, COMPLETE, FORGOTTEN, JOINED, WAITING
from stream_nb.model.rows import FINAL, PROVISIONAL, SETTLES
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.byte_ops import same_run
from stream_nb.native.decorators import inlined, kernel
from stream_nb.native.hash_table import mix

# What became of a record. docs/late-labels.md explains each.
FATES = (
    "ignored", "learned", "waiting", "defaulted", "joined", "corrected", "repeated", "early",
    "late",
)  # fmt: skip
_IGNORED, _LEARNED, _WAITS, _DEFAULTED, _JOINED, _CORRECTED, _REPEATED, _EARLY, _LATE = range(9)

COUNTS = (
    "waiting", "early_labels", "joined", "corrected", "defaulted", "expired", "dropped",
    "surplus_labels", "repeated_events", "unlearned",
)  # fmt: skip

# All that lasts from one call to the next, and so is in a snapshot.
STATE = np.dtype(
    [
        ("clock", "f8"),  # the latest time seen, or the number of events; NaN before any
        ("reached", "f8"),  # the latest time of a record, up to which labels are taken
        ("first", "i8"),  # the serial number of the oldest event that is kept
        ("size", "i8"),  # and that of the next to come
        ("restarted", "i8"),  # those before this one wait as if they had arrived at `restart`
        ("restart", "f8"),
        ("early", "i8"),  # the next early label's serial number
        ("number", "f8"),  # the next `number` of an event
        ("now", "f8"),  # the latest time that the model has learned
        ("first_time", "f8"),  # and the first, which events learned before it count as having
        ("previous", "i8"),  # the latest label
        ("scored", "i8"),  # the records that the metrics have
        ("scored_from", "i8"),  # the first event that they can have
        *((name, "i8") for name in COUNTS),
    ]
)
RULES = np.dtype(
    [
        ("wait", "f8"),
        ("by_count", "i8"),  # whether the clock counts events
        ("room", "i8"),
        ("default", "i8"),  # a label, or NONE
        ("has_source", "i8"),  # of labels, which then outrank those that events bring
        ("relearns", "i8"),  # whether a label is settled by learning its event again
        ("evaluates", "i8"),
        ("horizon", "f8"),  # no wait may end after this, since a label may yet come for it
        ("labels_move_clock", "i8"),
    ]
)

RECORD = np.dtype(
    [
        ("key", "i8"),  # the hash of its id, or 0
        ("content", "i8"),  # the hash of its features, or 0 if it has none
        ("time", "f8"),  # the latest of the records so far
        ("hold", "f8"),  # its wait does not start before this
        ("label", "i4"),
        ("fate", "i4"),
    ]
)
LABEL = np.dtype([("key", "i8"), ("time", "f8"), ("label", "i8")])

# A hash table of the ids in a batch, with what the store has under each.
SLOT = np.dtype(
    [
        ("key", "i8"),
        ("serial", "i8"),  # of the latest event, or NONE
        ("content", "i8"),
        ("event", "i4"),  # its row in the work's events, or NONE if it has gone
        ("early", "i4"),  # a label that awaits an event, or NONE
        ("changed", "i8"),  # NEW_EVENT and NEW_EARLY
    ]
)
NEW_EVENT, NEW_EARLY = 1, 2

OPERATION = np.dtype(
    [
        ("event", "i4"),
        ("label", "i4"),  # to learn it as, or NONE
        ("rescores", "i4"),  # the label that the metrics had for it, or NONE
        ("sign", "i1"),  # -1 takes it back
        ("outcome", "i1"),
        ("fresh", "?"),  # it has just come, and is to be predicted
        ("scores", "?"),  # the metrics get this label
    ]
)
# How far one call has got. `oldest` and `newest` are places in `order`.
CURSOR = np.dtype(
    [(name, "i8") for name in ("records", "labels", "operations", "oldest", "newest")]
)


class Work(NamedTuple):
    """The arrays of one call. `state`, `rules` and `cursor` have one element."""

    state: Array
    rules: Array
    cursor: Array
    meanings: Array  # by label: what its spellings share, or NONE if the model has no room for it
    slots: Array
    order: Array  # the oldest events, whose waits may end; the new ones follow if none is between
    operations: Array
    events: Array  # the stored ones that can be touched, then one for each record
    numbers: Array
    binned: Array
    cells: Array
    data: Array
    compared: Array  # by counted field: whether it is a feature, and not the time


@kernel
def match(work: Work, records: Array, labels: Array) -> None:
    """Stops early where a wait may be over whose event is not at hand."""
    state, rules, cursor = work.state[0], work.rules[0], work.cursor[0]
    stored = len(work.events) - len(records)
    while cursor.records < len(records) or cursor.labels < len(labels):
        is_label = cursor.labels < len(labels) and (
            cursor.records == len(records)
            or labels[cursor.labels].time <= records[cursor.records].time
        )
        if is_label:
            label = labels[cursor.labels]
            if rules.labels_move_clock and not rules.by_count:
                advance(state, label.time)
            # The clock may be ahead, if this label was read late.
            if not _end_waits(work, 0, -math.inf if rules.by_count else label.time):
                return
            _take_label(work, _slot(work.slots, label.key), label.label)
            cursor.labels += 1
        elif _take_record(work, records[cursor.records], stored + cursor.records):
            cursor.records += 1
        else:
            return
    _end_waits(work, 0, math.inf)


@kernel
def assign_default(work: Work) -> None:
    """Give the default label to each of the events that has no other."""
    for event in range(len(work.events)):
        if work.events[event].status == WAITING:
            _set_label(work, event, work.rules[0].default, False)


@kernel
def forget(work: Work) -> None:
    """Take all the events back. The metrics keep them: those predictions were made."""
    for event in range(len(work.events)):
        _set_label(work, event, NONE, False)
        work.state[0].waiting -= work.events[event].status == WAITING
        work.events[event].status = FORGOTTEN


@kernel
def places_of(slots: Array, keys: Array, places: Array) -> None:
    """Find the slots of these keys, and add those that are new."""
    for i in range(len(keys)):
        places[i] = _place(slots, keys[i])


@kernel
def earlier_keys(slots: Array, records: Array, keys: Array) -> int:
    """The keys under which the store may have an earlier event with a record's id and features."""
    count = 0
    for record in records:
        if record.key and (record.content or record.label == NONE):
            slot = _slot(slots, record.key)
            if slot.serial != NONE and slot.content != record.content:
                keys[count] = _earlier_key(record.key, record.content)
                count += 1
    return count


@inlined
def advance(state: Any, time: float) -> None:
    if math.isfinite(time) and not time <= state.clock:
        if math.isnan(state.clock):
            state.restarted, state.restart = state.size, time
        state.clock = time


@inlined
def _take_record(work: Work, record: Any, row: int) -> bool:
    """Returns False, with nothing lost, if waits must end first that cannot."""
    state, rules = work.state[0], work.rules[0]
    if not rules.by_count:
        advance(state, record.time)
    if not _end_waits(work, 0, math.inf):
        return False
    if record.key:
        slot = _same_event(work, record, row)
        if slot.serial != NONE or (record.label != NONE and not record.content):
            # A record that comes again is answered again. A label is not answered.
            is_kept = slot.serial >= state.first
            came_whole = record.content and is_kept and work.events[slot.event].status == COMPLETE
            if record.label == NONE or came_whole:
                _emit(work, row, NONE, 1, FINAL).fresh = True
            if record.label == NONE:
                record.fate = _REPEATED
                state.repeated_events += 1
            else:
                record.fate = _take_label(work, slot, record.label)
            return True
    if rules.by_count:
        advance(state, state.size + 1.0)
    if not _end_waits(work, 1, math.inf):
        return False
    record.fate = _add_event(work, record, row)
    return True


@inlined
def _same_event(work: Work, record: Any, row: int) -> Any:
    """The slot of the event that a record repeats or labels. If it has no event, there is none."""
    slot = _slot(work.slots, record.key)
    if slot.serial == NONE or (record.label != NONE and not record.content):
        return slot
    if slot.serial >= work.state[0].first:
        conflicts, differs = _compare(work, slot.event, row)
        # The label of an event that came without one may bring more fields, such as a reason.
        is_report = record.label != NONE and work.events[slot.event].status != COMPLETE
        if not (conflicts if is_report else differs):
            return slot
    elif slot.content == record.content:
        return slot
    return _slot(work.slots, _earlier_key(record.key, record.content))


@inlined
def _compare(work: Work, first: int, second: int) -> tuple[bool, bool]:
    """Whether two records have different values of a field, and whether they differ at all."""
    conflicts = differs = False
    for numbers in (work.numbers, work.binned):
        for field in range(numbers.shape[1]):
            x, y = numbers[first, field], numbers[second, field]
            conflicts |= (x < y) | (x > y)
            differs |= math.isnan(x) != math.isnan(y)
    for field in range(work.cells.shape[1]):
        x, y = work.cells[first, field, 0], work.cells[second, field, 0]
        size, other = work.cells[first, field, 1] - x, work.cells[second, field, 1] - y
        if work.compared[field] and size and other:
            conflicts |= size != other or not same_run(work.data, x, work.data, y, size)
        differs |= work.compared[field] and size != other
    return conflicts, conflicts or differs


@inlined
def _add_event(work: Work, record: Any, row: int) -> int:
    state, rules, cursor, event = work.state[0], work.rules[0], work.cursor[0], work.events[row]
    event.serial, event.key, event.previous = state.size, record.key, state.previous
    event.arrived = max(record.hold, state.clock)
    event.predicted, event.status = rules.evaluates, WAITING if record.label == NONE else COMPLETE
    if cursor.newest - cursor.oldest == state.size - state.first:
        work.order[cursor.newest] = row
        cursor.newest += 1
    state.size += 1
    label, fate = record.label, _LEARNED
    if record.key:
        slot = _slot(work.slots, record.key)
        if slot.serial != NONE:  # so that a repeat of that one is still known
            _register(work, _earlier_key(slot.key, slot.content), slot, slot.serial, slot.event)
        slot.content = record.content
        _register(work, record.key, slot, event.serial, row)
        if slot.early != NONE:
            usable = work.meanings[slot.early] != NONE
            if usable and (label == NONE or rules.has_source):
                label, fate, event.status = slot.early, _JOINED, event.status or JOINED
                state.joined += 1
            state.unlearned += not usable
            state.early_labels -= 1
            slot.early, slot.changed = NONE, slot.changed | NEW_EARLY
    if event.status == WAITING and not record.key:  # no label can find it
        event.status, fate = CLOSED, _IGNORED
    elif event.status == WAITING:
        label, fate = rules.default, _WAITS if rules.default == NONE else _DEFAULTED
        state.waiting += 1
    _set_label(work, row, label, True)
    return fate if event.weight else _IGNORED


@inlined
def _register(work: Work, key: int, of: Any, serial: int, event: int) -> None:
    slot = _slot(work.slots, key)
    slot.serial, slot.content, slot.event = serial, of.content, event
    slot.changed |= NEW_EVENT


@inlined
def _take_label(work: Work, slot: Any, label: int) -> int:
    state = work.state[0]
    if slot.serial == NONE:
        state.early_labels += slot.early == NONE
        slot.early, slot.changed = label, slot.changed | NEW_EARLY
        return _EARLY
    if slot.serial < state.first:
        state.surplus_labels += 1
        return _LATE
    if work.meanings[label] == NONE:
        state.unlearned += 1
        return _IGNORED
    event, fate = work.events[slot.event], _CORRECTED
    if event.status == WAITING:
        event.status, fate = JOINED, _JOINED
        state.waiting -= 1
        state.joined += 1
    elif work.meanings[event.label] == work.meanings[label]:
        state.repeated_events += 1
        return _REPEATED
    else:
        state.corrected += 1
    _set_label(work, slot.event, label, False)
    return fate


@inlined
def _set_label(work: Work, row: int, label: int, fresh: bool) -> None:
    """Make the model and the metrics hold this label, or none, for an event."""
    state, rules, event = work.state[0], work.rules[0], work.events[row]
    if work.meanings[label] == work.meanings[event.label] and not fresh:
        return
    if event.label != NONE:
        _emit(work, row, event.label, -1, event.outcome)
    elif label != NONE and event.weight:
        event.number, state.number = state.number, state.number + 1
        _learn_time(state, event)
    event.label, event.outcome = label, FINAL if rules.default == NONE else PROVISIONAL
    if label == NONE and not fresh:
        return
    operation = _emit(work, row, label, 1, event.outcome)
    operation.fresh = fresh
    if label != NONE:
        state.previous = label
        if rules.evaluates and event.predicted and event.serial >= state.scored_from:
            if event.scored_at == NONE:
                event.scored_at, state.scored = state.scored, state.scored + 1
            operation.scores, operation.rescores, event.scored_as = True, event.scored_as, label


@inlined
def _learn_time(state: Any, event: Any) -> None:
    """As in the model, a record without a time is as new as the newest."""
    if math.isnan(event.time):
        event.time = state.now
    elif not event.time <= state.now:
        state.first_time = event.time if math.isnan(state.now) else state.first_time
        state.now = event.time


@inlined
def _end_waits(work: Work, room: int, until: float) -> bool:
    """End those that are over, and as many more as leave `room`. False if one is not at hand."""
    state, rules, cursor = work.state[0], work.rules[0], work.cursor[0]
    while state.first < state.size:
        if cursor.oldest == cursor.newest:
            return False
        row = work.order[cursor.oldest]
        event = work.events[row]
        due = (state.restart if event.serial < state.restarted else event.arrived) + rules.wait
        if not (due <= state.clock and due <= min(rules.horizon, until)):
            if state.size - state.first + room <= rules.room:
                break
            state.dropped += event.status == WAITING
        if event.status == WAITING:
            state.waiting -= 1
            state.expired += event.label == NONE
            state.defaulted += event.label != NONE
        if event.label != NONE and event.outcome == PROVISIONAL:
            if rules.relearns:
                _emit(work, row, event.label, -1, PROVISIONAL)
            _emit(work, row, event.label, 1, FINAL if rules.relearns else SETTLES)
        state.first += 1
        cursor.oldest += 1
    return True


@inlined
def _emit(work: Work, row: int, label: int, sign: int, outcome: int) -> Any:
    cursor = work.cursor[0]
    operation = work.operations[cursor.operations]
    operation.event, operation.label, operation.sign, operation.outcome = row, label, sign, outcome
    operation.rescores, operation.fresh, operation.scores = NONE, False, False
    cursor.operations += 1
    return operation


@inlined
def _earlier_key(key: int, content: int) -> int:
    return mix(mix(key, 1), content) | 1


@inlined
def _slot(slots: Array, key: int) -> Any:
    return slots[_place(slots, key)]


@inlined
def _place(slots: Array, key: int) -> int:
    mask = len(slots) - 1
    place = key >> 1 & mask
    while slots[place].key and slots[place].key != key:
        place = place + 1 & mask
    slot = slots[place]
    if not slot.key:
        slot.key, slot.serial, slot.event, slot.early = key, NONE, NONE, NONE
    return place
