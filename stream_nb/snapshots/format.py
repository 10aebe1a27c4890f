"""The snapshot file: a state of plain data and arrays, versioned and checksummed.

    magic (8 bytes) | format version (u32) | header size (u64) | header | arrays | XXH3-128 of those

The header is the state as JSON, with `{"$array": [dtype, shape]}` in place of each array of its
"progress" and "model". The arrays follow in the header's order, as raw little-endian bytes.
"""

import itertools
import os
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec
import numpy as np
import xxhash

from stream_nb.errors import SnapshotError

FORMAT_VERSION = 3

_MAGIC = b"STREAMNB"
_PREAMBLE = struct.Struct("<8sIQ")
_CHECKSUM_BYTES = 16
_BLOCK = 1 << 22


class DamagedError(SnapshotError):
    """The file is not a whole snapshot."""


def write(file: BinaryIO, state: dict[str, Any]) -> None:
    arrays: list[Any] = []

    def describe(array: Any) -> dict[str, Any]:
        arrays.append(array)
        return {"$array": [array.dtype.newbyteorder("<").str, array.shape]}

    header, checksum = msgspec.json.encode(state, enc_hook=describe), xxhash.xxh3_128()
    blocks = [_PREAMBLE.pack(_MAGIC, FORMAT_VERSION, len(header)), header]
    for block in itertools.chain(blocks, *map(_blocks, arrays)):
        checksum.update(block)
        file.write(block)
    file.write(checksum.digest())


def read(file: BinaryIO) -> dict[str, Any]:
    """The state, with arrays of its own."""
    _verify(file)
    file.seek(0)
    _, version, size = _PREAMBLE.unpack(file.read(_PREAMBLE.size))
    if version > FORMAT_VERSION:
        raise SnapshotError(
            f"The snapshot has format {version}, and this stream-nb reads up to "
            f"{FORMAT_VERSION}. Upgrade stream-nb."
        )
    state = msgspec.json.decode(file.read(size), type=dict[str, Any])
    for key in [key for key in state if key in ("progress", "model")]:
        state[key] = _with_arrays(state[key], file)
    if version == 1:
        from stream_nb.snapshots.migration import migrate_format_1

        migrate_format_1(state)
    return state


def _verify(file: BinaryIO) -> None:
    left, checksum = file.seek(0, os.SEEK_END) - _CHECKSUM_BYTES, xxhash.xxh3_128()
    file.seek(0)
    while left > 0 and (block := file.read(min(left, _BLOCK))):
        checksum.update(block)
        left -= len(block)
    if file.read() != checksum.digest():
        raise DamagedError("its checksum does not match")


def _blocks(array: Any) -> Iterator[Any]:
    """An array's bytes a few megabytes at a time, so that a large one is never copied whole.

    Unlike `tobytes`, this holds up no other thread.
    """
    rows = max(1, _BLOCK * len(array) // max(array.nbytes, 1))
    for start in range(0, len(array), rows):
        block = np.ascontiguousarray(array[start : start + rows], array.dtype.newbyteorder("<"))
        yield block.reshape(-1).view(np.uint8)


def _with_arrays(value: Any, file: BinaryIO) -> Any:
    if not isinstance(value, dict):
        return value
    if "$array" not in value:
        return {key: _with_arrays(item, file) for key, item in value.items()}
    dtype, shape = value["$array"]
    array = np.empty(shape, dtype)
    file.readinto(array.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
    return array
