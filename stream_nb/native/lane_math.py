"""More for lanes: moving them to and from arrays, reducing them to one float, and e^x."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from stream_nb.native.arrays import Array
from stream_nb.native.decorators import inlined
from stream_nb.native.lanes import (
    _BIAS,
    _FLOATS,
    _FRACTION_BITS,
    _INTEGERS,
    _LANES,
    _WORDS,
    LANES,
    _intrinsic,
    _mask,
    _spread,
    lane,
    where_above,
)

_cgutils: Any = cgutils  # it has no annotations
_ROUNDER = 1.5 * 2.0**_FRACTION_BITS  # adding it leaves the nearest integer in the lowest bits
_LN2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)  # its multiples are exact
_LN2_LOW = -4.2009150726810846e-11  # the rest of log 2
_TERMS = tuple(1 / math.factorial(n) for n in range(14))


@_intrinsic
def fetch(_context: Any, floats: Any, _first: Any, _fill: Any) -> Any:
    """The floats of an array from `first` on, which must be in it. Past its end they are `fill`."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array, first = context.make_array(floats)(context, builder, arguments[0]), arguments[1]
        width = builder.sub(builder.extract_value(array.shape, 0), first)
        mask, fill = _mask(builder, width), _spread(builder, arguments[2])
        if floats.layout == "C":
            operands = _address(builder, array, first), cgutils.int32_t(8), mask, fill
            shape = ir.FunctionType(_FLOATS, [operand.type for operand in operands])
            name = f"llvm.masked.load.v{LANES}f64.p0"
            load = _cgutils.get_or_insert_function(builder.module, shape, name)
            return builder.call(load, operands)
        lanes = fill
        for i in map(first.type, range(LANES)):
            at = builder.select(builder.icmp_signed("<", i, width), builder.add(first, i), first)
            item = _cgutils.get_item_pointer(context, builder, floats, array, [at])
            lanes = builder.insert_element(lanes, builder.load(item, align=1), i)
        return builder.select(mask, lanes, fill)

    return _LANES(floats, types.intp, types.float64), emit


@_intrinsic
def store(_context: Any, floats: Any, _first: Any, _lanes: Any) -> Any:
    """Write all the lanes to a contiguous array, from `first` on."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        array = context.make_array(floats)(context, builder, arguments[0])
        builder.store(arguments[2], _address(builder, array, arguments[1]), align=8)

    return (types.void(floats, types.intp, _LANES), emit) if floats.layout == "C" else None


@_intrinsic
def only_first(_context: Any, _lanes: Any, _width: Any) -> Any:
    """The first `width` lanes, and zeros after them."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(_mask(builder, arguments[1]), arguments[0], _FLOATS(None))

    return _LANES(_LANES, types.intp), emit


@inlined
def put(floats: Array, first: int, lanes: Any) -> None:
    """Write as many lanes as any array has room for, from `first` on.

    One by one, because a masked store holds up the next load from anywhere near.
    """
    for i in range(min(LANES, len(floats) - first)):
        floats[np.uint64(first + i)] = lane(lanes, i)


def _reduction(combine: Any) -> Any:
    """A function that folds the lanes into one float by halves, so in one order on every CPU."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (lanes,), half = arguments, LANES // 2
        while half:
            order = _INTEGERS([i ^ half for i in range(LANES)])
            lanes = combine(builder, lanes, builder.shuffle_vector(lanes, lanes, order))
            half //= 2
        return builder.extract_element(lanes, cgutils.int32_t(0))

    return _intrinsic(lambda _context, _lanes: (types.float64(_LANES), emit))


sum_of = _reduction(ir.IRBuilder.fadd)
product_of = _reduction(ir.IRBuilder.fmul)
largest_of = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@inlined
def magnitude(x: Any) -> Any:
    """`abs`, of a float or of lanes."""
    return where_above(x, 0.0, x, 0.0 - x)


@inlined
def exp(x: Any) -> Any:
    """e^x to within two units of the last place, for lanes that are at most 0."""
    x = where_above(x, -746.0, x, -746.0)  # which gives 0
    rounded = x * (1 / math.log(2)) + _ROUNDER
    halvings, t = rounded - _ROUNDER, _TERMS
    r = x - halvings * _LN2_HIGH - halvings * _LN2_LOW
    # Taylor's series, in Estrin's order, where few products have to wait for another.
    r2 = r * r
    r4 = r2 * r2
    low = (t[2] + t[3] * r) + (t[4] + t[5] * r) * r2
    middle = (t[6] + t[7] * r) + (t[8] + t[9] * r) * r2
    high = (t[10] + t[11] * r) + (t[12] + t[13] * r) * r2
    series = 1.0 + (r + (low + (middle + high * r4) * r4) * r2)
    return series * _power_of_two(rounded + 64.0) * 2.0**-64  # the last step may underflow


@_intrinsic
def _power_of_two(_context: Any, _rounded: Any) -> Any:
    """2^n from n + `_ROUNDER`."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        exponent = builder.add(builder.bitcast(arguments[0], _WORDS), _WORDS([_BIAS] * LANES))
        return builder.bitcast(builder.shl(exponent, _WORDS([_FRACTION_BITS] * LANES)), _FLOATS)

    return _LANES(_LANES), emit


def _address(builder: Any, array: Any, first: Any) -> Any:
    return builder.bitcast(builder.gep(array.data, [first]), _FLOATS.as_pointer())
