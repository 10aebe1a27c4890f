"""The scanner of JSON objects: checks their grammar, and notes where each key's value lies.

A record that is anything but nested objects of single values and lists of strings has no cells and
is marked irregular, to be read by the json module. The values in bags, if the scan is told of any,
have cells of their own.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_nb.formats.json_escapes import BACKSLASH, BEGIN, unescaped
from stream_nb.formats.lines import CR, LF, QUOTE, SPACE, TAB
from stream_nb.native import hash_table as words
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.byte_ops import word_at
from stream_nb.native.byte_search import next_control_or
from stream_nb.native.decorators import inlined, kernel
from stream_nb.native.hash_table import Vocabulary
from stream_nb.records.cells import ROW, SPAN, Cells
from stream_nb.records.names import Shape
from stream_nb.records.number_parser import leading_digits, whole_word

OPEN, CLOSE, END, COMMA = b"{}],"
_COLON, _MINUS, _PLUS, _POINT, _ZERO, _NINE, _E, _U = b":-+.09eu"
_N, _CAPITAL_N = b"nN"
_WORDS = np.array(  # each with its length
    [(int.from_bytes(word, "little"), len(word)) for word in (b"null", b"true", b"false", b"NaN")]
)
_ESCAPED, _HEX = (np.isin(range(256), list(s)) for s in (b'"\\/bfnrt', b"0123456789abcdefABCDEF"))

_MAX_KEYS = 4096
_MAX_KEY_BYTES = 1 << 18
_MAX_DEPTH = 16
_MAX_BAG_BYTES = 1 << 18  # of a record. A longer one may be past a limit
_LIST, _OBJECT = Shape.LIST.value, Shape.OBJECT.value

KEY = np.dtype(
    [
        ("column", "i8"),  # NONE until it has had a single value
        ("row", "i8"),  # the last row that had it, to notice a key that is given twice
        ("next", "i8"),  # the key that followed it then, which is the first guess next time
        ("object", "i8"),  # as `row`, for a key in a bag: the last object that had it
    ]
)
_LEAF = np.dtype([("row", "i8"), ("key", "i8")])
_COUNTS = np.dtype([("columns", "i8"), ("leaves", "i8"), ("escaped", "i8")])
_OPENED = np.dtype([("key", "i8"), ("start", "i8")])


class Scan(NamedTuple):
    """The cells of the records."""

    irregular: Array
    cells: Cells
    paths: list[list[bytes]]  # for each column, its keys as they were written
    leaves: Array  # for each value in a bag: its row, and the key of its field
    # And two cells: its own key if the bag is an object, and itself. A string keeps one quote.
    leaf_cells: Cells
    leaf_paths: dict[int, list[bytes]]


class _State(NamedTuple):
    """The keys that a scan has met, and what it has found in bags."""

    vocabulary: Vocabulary  # a key's owner is the key of the object around it, or NONE
    keys: Array  # the last one stands before a record's first key
    counts: Array
    shapes: Array  # by key: those in which its value is a bag
    opened: Array  # the lists and objects of a bag that the scan is in
    leaves: Array
    leaf_spans: Array


def scan(data: bytes, places: Array, bags: Mapping[tuple[bytes, ...], Shape]) -> Scan:
    """`bags` are named by their keys as they are written."""
    text, irregular = np.frombuffer(data, np.uint8), np.ones(len(places), np.bool_)
    for room in (len(data) // 4, 2 * len(data)):  # records with few keys in common have many nulls
        state = _new_state(bags, len(data) // 2 + 1 if bags else 0)
        cells = Cells(text, np.empty(room + _MAX_KEYS, SPAN), np.zeros(len(places), ROW))
        if _scan(cells, places, state, irregular) == len(places):
            break
    vocabulary, keys, (_, count, is_escaped) = state.vocabulary, state.keys, state.counts[0].item()
    leaves, rows = state.leaves[:count], np.empty(count, ROW)
    rows["first"], rows["width"] = np.arange(0, 2 * count, 2), 2
    leaf_cells = Cells(text, state.leaf_spans, rows)
    if is_escaped:
        cells, leaf_cells, odd, odd_leaves = unescaped(cells, leaf_cells)
        irregular |= odd
        irregular[leaves["row"][odd_leaves]] = True
    used = np.flatnonzero(keys["column"] != NONE)
    paths = _paths(vocabulary)
    columns = [paths[key] for key in used[keys["column"][used].argsort()].tolist()]
    fields = {key: paths[key] for key in np.flatnonzero(np.bincount(leaves["key"])).tolist()}
    return Scan(irregular, cells, columns, leaves, leaf_cells, fields)


def _new_state(bags: Mapping[tuple[bytes, ...], Shape], leaves: int) -> _State:
    keys = np.full(1, NONE, KEY).repeat(_MAX_KEYS + 1)
    vocabulary, shapes = Vocabulary.empty(_MAX_KEYS, _MAX_KEY_BYTES), np.zeros(_MAX_KEYS, np.uint8)
    for path, shape in bags.items():
        if (key := _enter(vocabulary, path)) != NONE:
            shapes[key] = shape.value
    in_bags = np.empty(_MAX_DEPTH, _OPENED), np.empty(leaves, _LEAF), np.empty(2 * leaves, SPAN)
    return _State(vocabulary, keys, np.zeros(1, _COUNTS), shapes, *in_bags)


def _enter(vocabulary: Vocabulary, path: tuple[bytes, ...]) -> int:
    """The last key of a path, or NONE if there is no room for it."""
    key = NONE
    for written in path:
        if (key := _intern(vocabulary, key, np.frombuffer(written, np.uint8))) == NONE:
            break
    return key


def _paths(vocabulary: Vocabulary) -> list[list[bytes]]:
    """For each key, those of the objects around it and then itself."""
    (entries, heap), paths = vocabulary.used, list[list[bytes]]()
    written = heap.tobytes()
    for owner, start, length in entries[["owner", "start", "length"]][:-1].tolist():
        paths.append([*([] if owner == NONE else paths[owner]), written[start : start + length]])
    return paths


@kernel
def _intern(vocabulary: Vocabulary, owner: int, key: Array) -> int:
    if not words.has_room(vocabulary, 1, len(key)):
        return NONE
    return words.intern(vocabulary, owner, key, 0, len(key), len(key))


@kernel
def _scan(cells: Cells, places: Array, state: _State, irregular: Array) -> int:
    """Returns how many records there was room for."""
    first, counts = 0, state.counts[0]
    for row in range(len(places)):
        if first + _MAX_KEYS > len(cells.spans):
            return row
        spans, leaves = cells.spans[first:], counts.leaves
        for column in range(counts.columns):
            spans[column].start = spans[column].end = 0
        irregular[row] = not _read_record(cells.data, places[row], row, state, spans)
        if irregular[row]:
            counts.leaves = leaves
        else:
            cells.rows[row].first, cells.rows[row].width = first, counts.columns
            first += counts.columns
    return len(places)


@inlined
def _read_record(text: Array, place: Any, row: int, state: _State, spans: Array) -> bool:
    """Note where the values lie. Returns whether the record is regular.

    A broken one may be read beyond its end, but only a regular one closes there.
    """
    at, owner, previous, depth = _skip_space(text[: place.end], place.start), NONE, _MAX_KEYS, 0
    unseen = False  # an object that holds only nulls leaves no cell to show that it was there
    more = _peek(text, at) == OPEN
    while more and at < place.end:  # `at` is on the brace or comma before a key
        key, at = _read_key(text, _skip_space(text, at + 1), owner, previous, state)
        if key == NONE or state.keys[np.uint64(key)].row == row or depth == _MAX_DEPTH:
            return False
        known = state.keys[np.uint64(key)]
        known.row, previous = row, key
        if _peek(text, at) == OPEN and not state.shapes[np.uint64(key)] & _OBJECT:
            owner, depth, unseen = key, depth + 1, True
            continue
        end, escaped = _value_end(text, at)
        is_bag = end == NONE and place.end - place.start <= _MAX_BAG_BYTES
        if is_bag:
            end = _read_bag(text[: place.end], at, key, row, state)
        if end == NONE:
            return False
        if text[np.uint64(at)] != _N:
            quote = text[np.uint64(at)] == QUOTE
            # A bag's cell is null, but records of nothing else still have a column.
            cell = (0, 0) if is_bag else (at + quote, end - quote)
            _store(state, spans[np.uint64(_column_of(known, state))], cell, escaped)
            unseen = False
        at = _skip_space(text, end)
        while _peek(text, at) == CLOSE:
            closed, at = at, _skip_space(text, at + 1)
            if not depth or unseen:
                return not depth and closed < place.end <= at
            owner, depth = state.vocabulary.entries[owner].owner, depth - 1
        more = _peek(text, at) == COMMA
    return False


@inlined
def _read_bag(text: Array, at: int, key: int, row: int, state: _State) -> int:
    """Note its values, and return its end. NONE if it is no bag, or an unusual one."""
    if _peek(text, at) == OPEN:
        return _read_members(text, at, key, row, state)
    if _peek(text, at) == BEGIN and state.shapes[key] & _LIST:
        return _read_items(text, at, key, row, state)
    return NONE


@inlined
def _read_members(text: Array, at: int, key: int, row: int, state: _State) -> int:
    """An object of single values."""
    if _peek(text, _skip_space(text, at + 1)) == CLOSE:  # it is not missing, so it leaves a trace
        _store_leaf(text, (at, at + 1, at, at), False, key, row, state)
        return _skip_space(text, at + 1) + 1
    while True:  # `at` is on the brace or comma before a key
        name = _skip_space(text, at + 1)
        name_end, is_name_escaped = _string_end(text, name)
        if name_end == NONE or _peek(text, _skip_space(text, name_end)) != _COLON:
            return NONE
        at = _skip_space(text, _skip_space(text, name_end) + 1)
        end, escaped = _single_end(text, at)
        if end == NONE or text[at] in (_N, _CAPITAL_N):
            return NONE
        _store_leaf(text, (name, name_end, at, end), escaped or is_name_escaped, key, row, state)
        at = _skip_space(text, end)
        if _peek(text, at) != COMMA:
            return at + 1 if _peek(text, at) == CLOSE else NONE


@inlined
def _read_items(text: Array, at: int, key: int, row: int, state: _State) -> int:
    """A list of anything."""
    opened, depth = state.opened, 0
    while key != NONE and depth < _MAX_DEPTH:  # `at` is on a value
        if _peek(text, at) in (OPEN, BEGIN):
            opened[depth].key, opened[depth].start = key, at
            at, depth = _skip_space(text, at + 1), depth + 1
            if _peek(text, at) not in (CLOSE, END):
                key, at = _next_item(text, at, opened[depth - 1], key, state)
                continue
        else:
            end, escaped = _single_end(text, at)
            if end == NONE or text[at] == _CAPITAL_N:
                return NONE
            if text[at] != _N:
                _store_leaf(text, (at, at, at, end), escaped, key, row, state)
            at = _skip_space(text, end)
        while _peek(text, at) == (CLOSE if text[opened[depth - 1].start] == OPEN else END):
            at, depth = _skip_space(text, at + 1), depth - 1
            if not depth:
                return at
        if _peek(text, at) != COMMA:
            return NONE
        key, at = _next_item(text, _skip_space(text, at + 1), opened[depth - 1], key, state)
    return NONE


@inlined
def _next_item(text: Array, at: int, outer: Any, previous: int, state: _State) -> tuple[int, int]:
    """As `_read_key`, in a bag. The items of a list have the key of the list."""
    if text[outer.start] == BEGIN:
        return outer.key, at
    key, at = _read_key(text, at, outer.key, previous, state)
    if key == NONE or state.keys[key].object == outer.start:
        return NONE, at
    state.keys[key].object = outer.start
    return key, at


@inlined
def _store_leaf(
    text: Array, spans: tuple[int, int, int, int], escaped: bool, key: int, row: int, state: _State
) -> None:
    leaf = state.counts[0].leaves
    state.leaves[leaf].row, state.leaves[leaf].key = row, key
    for i in range(2):
        start, end = spans[2 * i], spans[2 * i + 1]
        end -= start < end and text[start] == QUOTE
        _store(state, state.leaf_spans[2 * leaf + i], (start, end), escaped)
    state.counts[0].leaves += 1


@inlined
def _read_key(text: Array, at: int, owner: int, previous: int, state: _State) -> tuple[int, int]:
    """The key, or NONE, and where its value begins."""
    key, vocabulary = state.keys[np.uint64(previous)].next, state.vocabulary
    end = at if key == NONE else min(at + vocabulary.entries[np.uint64(key)].length, len(text))
    if key == NONE or not words.holds(vocabulary, key, owner, text, at, end):
        end = _string_end(text, at)[0]
        if end == NONE or not words.has_room(vocabulary, 1, end - at):
            return NONE, at
        key = state.keys[previous].next = words.intern(vocabulary, owner, text, at, end, end)
    colon = _skip_space(text, end)
    return key if _peek(text, colon) == _COLON else NONE, _skip_space(text, colon + 1)


@inlined
def _column_of(key: Any, state: _State) -> int:
    if key.column == NONE:
        key.column = state.counts[0].columns
        state.counts[0].columns += 1
    return int(key.column)


@inlined
def _store(state: _State, span: Any, cell: tuple[int, int], escaped: bool) -> None:
    """The span of a cell that must still be unescaped is reversed."""
    span.start, span.end = cell
    if escaped:
        span.end, span.start = cell
        state.counts[0].escaped = True


@inlined
def _value_end(text: Array, at: int) -> tuple[int, bool]:
    """Its end or NONE, and whether it must be unescaped, as every list must."""
    return (_list_end(text, at), True) if _peek(text, at) == BEGIN else _single_end(text, at)


@inlined
def _single_end(text: Array, at: int) -> tuple[int, bool]:
    first = _peek(text, at)
    if first == QUOTE:
        return _string_end(text, at)
    if first <= _NINE:
        return _number_end(text, at), False
    for i in range(len(_WORDS)):
        if np.int64(word_at(text, at, min(_WORDS[i, 1], len(text) - at))) == _WORDS[i, 0]:
            return at + _WORDS[i, 1], False
    return NONE, False


@inlined
def _list_end(text: Array, at: int) -> int:
    end = _skip_space(text, at + 1)
    if _peek(text, end) == END:
        return end + 1
    while True:  # `at` is on the bracket or comma before a string
        end = _string_end(text, _skip_space(text, at + 1))[0]
        if end == NONE:
            return NONE
        at = _skip_space(text, end)
        if _peek(text, at) != COMMA:
            return at + 1 if _peek(text, at) == END else NONE


@inlined
def _string_end(text: Array, at: int) -> tuple[int, bool]:
    """Its end or NONE, and whether it has escapes."""
    escaped = False
    if _peek(text, at) != QUOTE:
        return NONE, escaped
    while True:
        at = next_control_or(text, at + 1, QUOTE, BACKSLASH)
        if _peek(text, at) != BACKSLASH:
            return at + 1 if _peek(text, at) == QUOTE else NONE, escaped
        at, escaped = at + 1, True
        if not _is_escape(text, at):
            return NONE, escaped


@inlined
def _is_escape(text: Array, at: int) -> bool:
    """Whether half of a surrogate pair has its other half is seen when the string is decoded."""
    if _peek(text, at) != _U:
        return bool(_ESCAPED[_peek(text, at)])
    digits = 0
    while digits < 4 and _HEX[_peek(text, at + 1 + digits)]:
        digits += 1
    return digits == 4


@inlined
def _number_end(text: Array, at: int) -> int:
    start = at + (_peek(text, at) == _MINUS)
    at = _digits_end(text, start)
    if (at > start + 1) & (_peek(text, start) == _ZERO):
        return NONE
    if at != NONE and _peek(text, at) == _POINT:
        at = _digits_end(text, at + 1)
    if at != NONE and _peek(text, at) | 0x20 == _E:
        at = _digits_end(text, at + 1 + (_peek(text, at + 1) in (_MINUS, _PLUS)))
    return at


@inlined
def _digits_end(text: Array, start: int) -> int:
    at, count = start, 8
    while count == 8:
        count = leading_digits(whole_word(text, at))
        at += count
    return at if at > start else NONE


@inlined
def _skip_space(text: Array, at: int) -> int:
    while _peek(text, at) <= SPACE and _peek(text, at) in (SPACE, TAB, LF, CR):
        at += 1
    return at


@inlined
def _peek(text: Array, at: int) -> int:
    """The byte there, or 0 past the end, which no JSON holds."""
    return int(text[np.uint64(at)]) if at < len(text) else 0
