"""Tables on disk, as Arrow files that never change. Small ones are joined into larger ones."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_nb.native.arrays import Array
from stream_nb.native.decorators import kernel
from stream_nb.snapshots.attachments import Attachments

Columns = dict[str, Array]

_FAN_IN = 4  # segments that are joined at a time
_UNSAVED = 1 << 26  # bytes of a table that stay in memory between two snapshots


class Block(NamedTuple):
    """What a segment holds. A column has a number, or a row of numbers, for each row."""

    columns: Columns
    names: Mapping[str, list[str]] = {}  # what the numbers in such a row stand for
    data: Array = np.zeros(0, np.uint8)  # bytes that a column points into


class Extent(msgspec.Struct, frozen=True, array_like=True):
    """What a snapshot says of a segment, so that its file is opened only when it is needed."""

    bytes: int
    rows: int
    last: int  # the greatest serial number in it
    file: str = ""  # empty while it is in memory


class Segment:
    """Some rows of a table, in memory or in a file."""

    def __init__(self, files: Attachments, extent: Extent, block: Block | None = None) -> None:
        self._files, self.extent, self._block = files, extent, block

    @classmethod
    def of(cls, files: Attachments, block: Block) -> "Segment":
        serials = block.columns["serial"]
        size = block.data.nbytes + sum(column.nbytes for column in block.columns.values())
        return cls(files, Extent(size, len(serials), int(serials.max())), block)

    def read(self) -> Block:
        """A file is mapped anew each time, so that only what is in use takes memory."""
        return self._block or _read(str(self._files.path(self.extent.file)))

    @functools.cached_property
    def keys(self) -> Array:
        keys = self.read().columns["key"].view()
        keys.flags.writeable = False  # as a file's are, so that one loop serves both
        return keys

    def save(self) -> None:
        if self._block:
            file = self._files.add(_encoded(self._block))
            self.extent, self._block = msgspec.structs.replace(self.extent, file=file), None
            vars(self).pop("keys", None)

    def discard(self) -> None:
        self._files.discard(self.extent.file)


class Segments:
    """A table's segments, oldest first. None that is joined from others is over `largest` bytes."""

    def __init__(
        self, files: Attachments, join: Callable[[list[Block]], Block], largest: int
    ) -> None:
        self._files, self._join, self._largest = files, join, largest
        self.list: list[Segment] = []

    def append(self, block: Block) -> None:
        if len(block.columns["serial"]):
            self.list.append(Segment.of(self._files, block))
        # A row is copied only when its segment at least doubles.
        while len(sizes := [s.extent.bytes for s in self.list[-_FAN_IN:]]) == _FAN_IN:
            if 2 * sizes[0] > sum(sizes) or sum(sizes) > self._largest:
                break
            self._join_last(_FAN_IN)
        unsaved = list(self._unsaved())
        while sum(segment.extent.bytes for segment in unsaved) > _UNSAVED:
            unsaved.pop(0).save()

    def drop_before(self, serial: int) -> None:
        """Remove the oldest segments, as long as all their serial numbers are less."""
        while self.list and self.list[0].extent.last < serial:
            self.list.pop(0).discard()

    def rewrite(self, change: Callable[[Block], Block | None]) -> None:
        """Replace each segment for which `change` gives a block."""
        old, self.list = self.list, []
        for segment in old:
            if (block := change(segment.read())) is None:
                self.list.append(segment)
                continue
            segment.discard()
            if len(block.columns["serial"]):
                self.list.append(Segment.of(self._files, block))
            if segment.extent.file and self.list:
                self.list[-1].save()

    def state(self) -> list[Any]:
        """Writes what is only in memory."""
        for segment in self._unsaved():
            segment.save()
        return [msgspec.to_builtins(segment.extent) for segment in self.list]

    def restore(self, state: list[Any]) -> None:
        self.list = [Segment(self._files, e) for e in msgspec.convert(state, list[Extent])]

    def _unsaved(self) -> Iterator[Segment]:
        return (segment for segment in self.list if not segment.extent.file)

    def _join_last(self, count: int) -> None:
        parts, self.list = self.list[-count:], self.list[:-count]
        self.list.append(Segment.of(self._files, self._join([part.read() for part in parts])))
        for part in parts:
            part.discard()


class SortedTable(Segments):
    """Rows by their `key`, as in a log-structured merge tree: the newest for a key counts."""

    def __init__(self, files: Attachments, dtype: np.dtype[Any]) -> None:
        super().__init__(files, _merged, 1 << 26)
        self._dtype = dtype

    def add(self, rows: Array) -> None:
        """The rows must be in order of their keys, which must differ."""
        names = self._dtype.names or ()
        self.append(Block({name: np.ascontiguousarray(rows[name]) for name in names}))

    def find(self, keys: Array) -> Array:
        """The rows that these sorted keys have, in no order."""
        found, places = [np.zeros(0, self._dtype)], np.empty((2, len(keys)), np.int64)
        for segment in reversed(self.list):
            if count := _search(segment.keys, keys, places):
                found.append(taken(segment.read().columns, places[1, :count], self._dtype))
                keys = np.delete(keys, places[0, :count])
        return np.concatenate(found)

    def remove(self, select: Callable[[Columns], Array]) -> None:
        """Remove the rows that `select` marks. An older row with the same key then counts."""

        def change(block: Block) -> Block | None:
            kept = ~select(block.columns)
            return None if kept.all() else Block({n: c[kept] for n, c in block.columns.items()})

        self.rewrite(change)


def taken(columns: Columns, rows: Array | slice, dtype: np.dtype[Any]) -> Array:
    """Some rows of some columns, as one structured array."""
    result = np.empty(len(columns["serial"][rows]), dtype)
    for name in dtype.names or ():
        result[name] = columns[name][rows]
    return result


def _merged(blocks: Sequence[Block]) -> Block:
    def joined(name: str) -> Array:
        return np.concatenate([block.columns[name] for block in blocks])

    order = (keys := joined("key")).argsort(kind="stable")  # which merges the sorted runs
    keys = keys[order]
    newest = order[np.append(keys[:-1] != keys[1:], True)]
    return Block({name: joined(name)[newest] for name in blocks[0].columns})


@kernel
def _search(keys: Array, wanted: Array, places: Array) -> int:
    """Both are sorted. Fills in where each common key is in `wanted` and in `keys`."""
    low = count = 0
    for i in range(len(wanted)):
        key, step = wanted[i], 1
        while low + step <= len(keys) and keys[np.uint64(low + step - 1)] < key:
            low, step = low + step, 2 * step
        while step > 1:
            step >>= 1
            low += step * (keys[np.uint64(min(low + step, len(keys)) - 1)] < key)
        if low >= len(keys):
            break
        if keys[low] == key:
            places[0, count], places[1, count] = i, low
            count += 1
    return count


def _encoded(block: Block) -> Any:
    """An Arrow file. All of `data` is in the first row of its column."""
    import pyarrow as pa

    def array(column: Array) -> Any:  # `pa.array` would import pandas
        buffers = [None, pa.py_buffer(np.ascontiguousarray(column))]
        flat = pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), column.size, buffers)
        return pa.FixedSizeListArray.from_arrays(flat, column.shape[1]) if column.ndim > 1 else flat

    arrays = {name: array(column) for name, column in block.columns.items() if column.size}
    if len(block.data):
        ends = np.full(len(arrays["serial"]) + 1, len(block.data), np.int32)
        ends[0] = 0
        buffers = [None, pa.py_buffer(ends), pa.py_buffer(block.data)]
        arrays["data"] = pa.Array.from_buffers(pa.binary(), len(ends) - 1, buffers)
    schema = pa.schema(
        [(name, array.type) for name, array in arrays.items()],
        {"names": msgspec.json.encode(block.names)},
    )
    with pa.ipc.new_file(file := pa.BufferOutputStream(), schema) as writer:
        writer.write_batch(pa.RecordBatch.from_arrays(list(arrays.values()), schema=schema))
    return file.getvalue()


def _read(path: str) -> Block:
    import pyarrow as pa

    with pa.memory_map(path) as file:
        batch = pa.ipc.open_file(file).get_batch(0)
    columns, data = {}, np.zeros(0, np.uint8)
    for name, array in zip(batch.schema.names, batch.columns, strict=True):
        values = array.buffers()[-1]
        if name == "data":
            data = np.frombuffer(values, np.uint8)
        elif pa.types.is_fixed_size_list(array.type):
            shape, dtype = (len(array), array.type.list_size), str(array.type.value_type)
            columns[name] = np.ndarray(shape, dtype, values)
        else:
            columns[name] = np.ndarray(len(array), str(array.type), values)
    return Block(columns, msgspec.json.decode(batch.schema.metadata[b"names"]), data)
