"""The scanner of JSON objects: checks their grammar, finds their keys, and fills a grid.

A cell is a value exactly as it was written, with its quotes. A record that is anything but nested
objects of single values and lists of strings is left empty and marked irregular, to be read by the
json module. The values in bags, if the scan is told of any, go into a grid of their own.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_nb.formats.grid import CELL, ROW
from stream_nb.formats.lines import CR, LF, QUOTE, SPACE, TAB
from stream_nb.native import hash_table as words
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.byte_ops import copy_run, same_bytes
from stream_nb.native.decorators import inlined, kernel
from stream_nb.native.hash_table import Vocabulary
from stream_nb.records.names import Shape

BACKSLASH, OPEN, CLOSE, BEGIN, END, COMMA = b"\\{}[],"
_COLON, _MINUS, _PLUS, _POINT, _ZERO, _NINE, _E, _U = b":-+.09eu"
_NULL = np.frombuffer(b"null", np.uint8)
_TRUE, _FALSE, _NAN = (np.frombuffer(word, np.uint8) for word in (b"true", b"false", b"NaN"))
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
_VALUE = np.dtype([("row", "i8"), ("start", "i8"), ("end", "i8")])
_LEAF = np.dtype([("row", "i8"), ("key", "i8")])
_OPENED = np.dtype([("key", "i8"), ("start", "i8")])


class Scan(NamedTuple):
    """The grid of the first records, as many as fitted it."""

    irregular: Array
    grid: Array
    paths: list[list[bytes]]  # for each column, its keys as they were written
    leaves: Array  # for each value in a bag: its row, and the key of its field
    leaf_grid: Array  # and two cells: its own key if the bag is an object, and itself
    leaf_paths: dict[int, list[bytes]]


class _State(NamedTuple):
    """The keys that a scan has met, and where their latest values lie."""

    vocabulary: Vocabulary  # a key's owner is the key of the object around it, or NONE
    keys: Array  # the last one stands before a record's first key
    values: Array  # by column
    width: Array
    shapes: Array  # by key: those in which its value is a bag
    opened: Array  # the lists and objects of a bag that the scan is in
    leaves: Array
    leaf_grid: Array
    filled: Array  # how much of those two


def scan(data: bytes, places: Array, bags: Mapping[tuple[bytes, ...], Shape]) -> Scan:
    """`bags` are named by their keys as they are written."""
    keys, values = np.full(_MAX_KEYS + 1, NONE, KEY), np.full(_MAX_KEYS, NONE, _VALUE)
    vocabulary, shapes = Vocabulary.empty(_MAX_KEYS, _MAX_KEY_BYTES), np.zeros(_MAX_KEYS, np.uint8)
    for path, shape in bags.items():
        if (key := _enter(vocabulary, path)) != NONE:
            shapes[key] = shape.value
    room = len(data) if bags else 0
    leaves, leaf_grid = np.empty(room // 2 + 1, _LEAF), np.empty(2 * room + 16, np.uint8)
    in_bags = shapes, np.empty(_MAX_DEPTH, _OPENED), leaves, leaf_grid, np.zeros(2, int)
    state = _State(vocabulary, keys, values, np.zeros(1, int), *in_bags)
    irregular, grid = np.empty(len(places), np.bool_), np.empty(2 * len(data) + 8192, np.uint8)
    rows, filled = _scan(np.frombuffer(data, np.uint8), places, state, irregular, grid)
    used = np.flatnonzero(keys["column"] != NONE)
    paths = [_path(vocabulary, key) for key in used[keys["column"][used].argsort()]]
    leaves, leaf_grid = leaves[: state.filled[0]], leaf_grid[: state.filled[1]]
    fields = np.flatnonzero(np.bincount(leaves["key"])).tolist()
    leaf_paths = {key: _path(vocabulary, key) for key in fields}
    return Scan(irregular[:rows], grid[:filled], paths, leaves, leaf_grid, leaf_paths)


def _enter(vocabulary: Vocabulary, path: tuple[bytes, ...]) -> int:
    """The last key of a path, or NONE if there is no room for it."""
    key = NONE
    for written in path:
        if (key := _intern(vocabulary, key, np.frombuffer(written, np.uint8))) == NONE:
            break
    return key


def _path(vocabulary: Vocabulary, key: int) -> list[bytes]:
    owner = int(vocabulary.entries["owner"][key])
    return [*([] if owner == NONE else _path(vocabulary, owner)), vocabulary.stored(key)]


@kernel
def _intern(vocabulary: Vocabulary, owner: int, key: Array) -> int:
    if not words.has_room(vocabulary, 1, len(key)):
        return NONE
    return words.intern(vocabulary, owner, key, 0, len(key), len(key))


@kernel
def _scan(
    data: Array, places: Array, state: _State, irregular: Array, grid: Array
) -> tuple[int, int]:
    out = 0
    for row in range(len(places)):
        first = places[row].start
        text = data[first : places[row].end]
        if out + len(text) + _MAX_KEYS + 9 > len(grid):  # the records have few keys in common
            return row, out
        irregular[row] = not _read_record(text, row, state)
        for column in range(1 if irregular[row] else max(state.width[0], 1)):
            grid[np.uint64(out)] = CELL
            out += 1
            value = state.values[column]
            if value.row == row and not irregular[row]:
                out = copy_run(data, first + value.start, first + value.end, grid, out)
        grid[out] = ROW
        out += 1
    return len(places), out


@inlined
def _read_record(text: Array, row: int, state: _State) -> bool:
    """Note where the values lie. Returns whether the record is regular."""
    at, owner, previous, depth = _skip_space(text, 0), NONE, _MAX_KEYS, 0
    unseen = False  # an object that holds only nulls leaves no cell to show that it was there
    more = _peek(text, at) == OPEN
    while more:  # `at` is on the brace or comma before a key
        key, at = _read_key(text, _skip_space(text, at + 1), owner, previous, state)
        if key == NONE or state.keys[np.uint64(key)].row == row or depth == _MAX_DEPTH:
            return False
        known = state.keys[np.uint64(key)]
        known.row, previous = row, key
        if _peek(text, at) == OPEN and not state.shapes[np.uint64(key)] & _OBJECT:
            owner, depth, unseen = key, depth + 1, True
            continue
        end = cell_end = _value_end(text, at)
        if end == NONE:  # a bag's cell is empty, but records of nothing else still have a column
            end, cell_end = _read_bag(text, at, key, row, state), at
        if end == NONE:
            return False
        if text[np.uint64(at)] != _NULL[0]:
            _store_value(state, known, row, at, cell_end)
            unseen = False
        at = _skip_space(text, end)
        while _peek(text, at) == CLOSE:
            at = _skip_space(text, at + 1)
            if not depth or unseen:
                return not depth and at == len(text)
            owner, depth = state.vocabulary.entries[owner].owner, depth - 1
        more = _peek(text, at) == COMMA
    return False


@inlined
def _read_bag(text: Array, at: int, key: int, row: int, state: _State) -> int:
    """Note its values, and return its end. NONE if it is no bag, or an unusual one."""
    if len(text) > _MAX_BAG_BYTES:
        return NONE
    if _peek(text, at) == OPEN:
        return _read_members(text, at, key, row, state)
    if _peek(text, at) == BEGIN and state.shapes[key] & _LIST:
        return _read_items(text, at, key, row, state)
    return NONE


@inlined
def _read_members(text: Array, at: int, key: int, row: int, state: _State) -> int:
    """An object of single values."""
    if _peek(text, _skip_space(text, at + 1)) == CLOSE:  # it is not missing, so it leaves a trace
        _store_leaf(text, (at, at + 1, at, at), key, row, state)
        return _skip_space(text, at + 1) + 1
    while True:  # `at` is on the brace or comma before a key
        name = _skip_space(text, at + 1)
        name_end = _string_end(text, name)
        if name_end == NONE or _peek(text, _skip_space(text, name_end)) != _COLON:
            return NONE
        at = _skip_space(text, _skip_space(text, name_end) + 1)
        end = _value_end(text, at)
        if end == NONE or text[at] == BEGIN or text[at] in (_NULL[0], _NAN[0]):
            return NONE
        _store_leaf(text, (name, name_end, at, end), key, row, state)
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
                key, at = _next_item(text, at, opened[depth - 1], key, row, state)
                continue
        else:
            end = _value_end(text, at)
            if end == NONE or text[at] == _NAN[0]:
                return NONE
            if text[at] != _NULL[0]:
                _store_leaf(text, (at, at, at, end), key, row, state)
            at = _skip_space(text, end)
        while _peek(text, at) == (CLOSE if text[opened[depth - 1].start] == OPEN else END):
            at, depth = _skip_space(text, at + 1), depth - 1
            if not depth:
                return at
        if _peek(text, at) != COMMA:
            return NONE
        key, at = _next_item(text, _skip_space(text, at + 1), opened[depth - 1], key, row, state)
    return NONE


@inlined
def _next_item(
    text: Array, at: int, outer: Any, previous: int, row: int, state: _State
) -> tuple[int, int]:
    """As `_read_key`, in a bag. The items of a list have the key of the list."""
    if text[outer.start] == BEGIN:
        return outer.key, at
    key, at = _read_key(text, at, outer.key, previous, state)
    place = row * _MAX_BAG_BYTES + outer.start
    if key == NONE or state.keys[key].object == place:
        return NONE, at
    state.keys[key].object = place
    return key, at


@inlined
def _store_leaf(
    text: Array, spans: tuple[int, int, int, int], key: int, row: int, state: _State
) -> None:
    leaf, grid, out = state.leaves[state.filled[0]], state.leaf_grid, state.filled[1]
    leaf.row, leaf.key = row, key
    for i in (0, 2):
        grid[out] = CELL
        out = copy_run(text, spans[i], spans[i + 1], grid, out + 1)
    grid[out] = ROW
    state.filled[0], state.filled[1] = state.filled[0] + 1, out + 1


@inlined
def _read_key(text: Array, at: int, owner: int, previous: int, state: _State) -> tuple[int, int]:
    """The key, or NONE, and where its value begins."""
    key, vocabulary = state.keys[np.uint64(previous)].next, state.vocabulary
    end = at if key == NONE else min(at + vocabulary.entries[np.uint64(key)].length, len(text))
    if key == NONE or not words.holds(vocabulary, key, owner, text, at, end):
        end = _string_end(text, at)
        if end == NONE or not words.has_room(vocabulary, 1, end - at):
            return NONE, at
        key = state.keys[previous].next = words.intern(vocabulary, owner, text, at, end, end)
    colon = _skip_space(text, end)
    return key if _peek(text, colon) == _COLON else NONE, _skip_space(text, colon + 1)


@inlined
def _store_value(state: _State, key: Any, row: int, start: int, end: int) -> None:
    if key.column == NONE:
        key.column = state.width[0]
        state.width[0] += 1
    value = state.values[np.uint64(key.column)]
    value.row, value.start, value.end = row, start, end


@inlined
def _value_end(text: Array, at: int) -> int:
    first = _peek(text, at)
    if first == QUOTE:
        return _string_end(text, at)
    if first <= _NINE:
        return _number_end(text, at)
    if first == BEGIN:
        return _list_end(text, at)
    for word in (_NULL, _TRUE, _FALSE, _NAN):
        if same_bytes(text[at : at + len(word)], word):
            return at + len(word)
    return NONE


@inlined
def _list_end(text: Array, at: int) -> int:
    end = _skip_space(text, at + 1)
    if _peek(text, end) == END:
        return end + 1
    while True:  # `at` is on the bracket or comma before a string
        end = _string_end(text, _skip_space(text, at + 1))
        if end == NONE:
            return NONE
        at = _skip_space(text, end)
        if _peek(text, at) != COMMA:
            return at + 1 if _peek(text, at) == END else NONE


@inlined
def _string_end(text: Array, at: int) -> int:
    if _peek(text, at) != QUOTE:
        return NONE
    while True:
        at += 1
        byte = _peek(text, at)
        if byte == QUOTE:
            return at + 1
        if byte == BACKSLASH:
            at += 1
            if not _is_escape(text, at):
                return NONE
        elif byte < SPACE:
            return NONE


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
    at += _peek(text, at) == _MINUS
    at = at + 1 if _peek(text, at) == _ZERO else _digits_end(text, at)
    if at != NONE and _peek(text, at) == _POINT:
        at = _digits_end(text, at + 1)
    if at != NONE and _peek(text, at) | 0x20 == _E:
        at = _digits_end(text, at + 1 + (_peek(text, at + 1) in (_MINUS, _PLUS)))
    return at


@inlined
def _digits_end(text: Array, start: int) -> int:
    at = start
    while _ZERO <= _peek(text, at) <= _NINE:
        at += 1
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
