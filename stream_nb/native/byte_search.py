"""Finds the bytes that give a text its structure, 64 at a time, with vector instructions."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from stream_nb.native.arrays import Array
from stream_nb.native.decorators import inlined, kernel, trailing_zeros

BLOCK = 64

_SPACE = ord(" ")
_cgutils: Any = cgutils  # it has no annotations
_BYTES = ir.VectorType(ir.IntType(8), BLOCK)


def _matches(_context: Any, data: Any, _at: Any, _byte: Any, _below: Any) -> Any:
    """A bit for each byte of the block at `at` that is `byte` or less than `below`.

    The first byte has the lowest bit. Past the end of the data, the bytes are 0.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, at, byte, below = arguments
        block = _load(builder, context.make_array(signature.args[0])(context, builder, array), at)
        equal = builder.icmp_unsigned("==", block, _repeated(builder, byte))
        less = builder.icmp_unsigned("<", block, _repeated(builder, below))
        return builder.bitcast(builder.or_(equal, less), ir.IntType(BLOCK))

    return numba.uint64(data, numba.intp, numba.uint8, numba.uint8), emit


def _repeated(builder: Any, byte: Any) -> Any:
    first = builder.insert_element(_BYTES(None), byte, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, BLOCK)(None))


def _between(_context: Any, data: Any, _at: Any, low: Any, high: Any) -> Any:
    """As `_matches`, for the bytes from one constant up to another."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        view = context.make_array(data)(context, builder, arguments[0])
        above = builder.sub(_load(builder, view, arguments[1]), _BYTES([low.literal_value] * BLOCK))
        most = _BYTES([high.literal_value - low.literal_value] * BLOCK)
        return builder.bitcast(builder.icmp_unsigned("<=", above, most), ir.IntType(BLOCK))

    return numba.uint64(data, numba.intp, low, high), emit


def _load(builder: Any, view: Any, at: Any) -> Any:
    """A block of an array, filled up with zeros if fewer bytes are left."""
    address, left = builder.gep(view.data, [at]), builder.sub(view.nitems, at)
    source = _cgutils.alloca_once(builder, address.type)
    builder.store(address, source)
    with builder.if_then(builder.icmp_signed("<", left, left.type(BLOCK)), likely=False):
        padded = _cgutils.alloca_once_value(builder, _BYTES(None))
        builder.store(builder.bitcast(padded, address.type), source)
        size = builder.select(builder.icmp_signed("<", left, left.type(0)), left.type(0), left)
        _cgutils.raw_memcpy(builder, padded, address, size, 1)
    return builder.load(builder.bitcast(builder.load(source), _BYTES.as_pointer()), align=1)


matches: Any = intrinsic(_matches)
between: Any = intrinsic(prefer_literal=True)(_between)


@inlined
def next_control_or(data: Array, at: int, first: int, second: int) -> int:
    """Where the next control character or one of two bytes is, or else the end of the data."""
    while True:
        found = matches(data, at, first, _SPACE) | matches(data, at, second, 0)
        if found:
            return int(at + trailing_zeros(found))
        at += BLOCK


@kernel
def count(data: Array, byte: int) -> int:
    """As `bytes.count`, which takes ten times as long and holds the GIL."""
    found = np.uint32(0)
    for i in range(len(data)):
        found = np.uint32(found + (data[i] == np.uint8(byte)))
    return int(found)
