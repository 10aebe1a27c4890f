"""SIMD vectors for compiled loops: `LANES` floats that take `+ - * /` as one float does.

The compiler leaves a loop as short as one over a few classes to scalar instructions. These are
LLVM's portable vectors, and each lane gets exactly the result that a scalar would.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from stream_nb.native.arrays import Array
from stream_nb.native.decorators import inlined

LANES = 8

_numba: Any = extending  # its annotations do not describe what these functions return
_cgutils: Any = cgutils  # it has no annotations
_intrinsic: Callable[[Any], Any] = _numba.intrinsic
_FLOATS, _WORDS, _INTEGERS = (
    ir.VectorType(element, LANES) for element in (ir.DoubleType(), ir.IntType(64), ir.IntType(32))
)
_BIAS, _FRACTION_BITS = 1023, 52  # of a float
_ROUNDER = 1.5 * 2.0**_FRACTION_BITS  # adding it leaves the nearest integer in the lowest bits
_LN2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)  # its multiples are exact
_LN2_LOW = -4.2009150726810846e-11  # the rest of log 2
_TERMS = tuple(1 / math.factorial(n) for n in range(14))


class _Lanes(types.Type):
    """numba's type for lanes."""


_LANES = _Lanes("Lanes")
_numba.register_model(_Lanes)(lambda dmm, lanes: _numba.models.PrimitiveModel(dmm, lanes, _FLOATS))


@_intrinsic
def filled(_context: Any, _value: Any) -> Any:
    """A float in every lane."""
    return _LANES(types.float64), lambda _c, builder, _s, arguments: _spread(builder, *arguments)


@_intrinsic
def load(_context: Any, floats: Any, _first: Any, _width: Any) -> Any:
    """`floats[first : first + width]` of a contiguous array. The lanes after them are 0."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array, first, width = arguments
        view = context.make_array(floats)(context, builder, array)
        return _masked_load(builder, view, first, _mask(builder, width), _FLOATS(None))

    return (_LANES(floats, types.intp, types.intp), emit) if floats.layout == "C" else None


@_intrinsic
def lane(_context: Any, _lanes: Any, _index: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float64(_LANES, types.intp), emit


@_intrinsic
def with_lane(_context: Any, _lanes: Any, _value: Any, _index: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.insert_element(*arguments)

    return _LANES(_LANES, types.float64, types.intp), emit


@_intrinsic
def where_above(_context: Any, x: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """`then if x > limit else otherwise`, for a float or for each of its lanes."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        if x == _LANES:
            arguments = [_spread(builder, each) for each in arguments]
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return x(*map(_operand, (x, limit, then, otherwise))), emit


@_intrinsic
def all_between(_context: Any, _lanes: Any, _width: Any, _low: Any, _high: Any) -> Any:
    """Whether each of the first `width` lanes is above `low` and below `high`."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        lanes, width, low, high = arguments
        outside = builder.or_(
            builder.fcmp_unordered("<=", lanes, _spread(builder, low)),
            builder.fcmp_unordered(">=", lanes, _spread(builder, high)),
        )
        found = builder.bitcast(builder.and_(outside, _mask(builder, width)), ir.IntType(LANES))
        return builder.icmp_unsigned("==", found, found.type(0))

    return types.boolean(_LANES, types.intp, types.float64, types.float64), emit


@_intrinsic
def split_exponent(_context: Any, _lanes: Any) -> Any:
    """(e, m) with lanes = 2^e * m exactly, for lanes from 0 to 2^1022. Unless tiny, m is 1 to 2."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bias, shift = _WORDS([_BIAS] * LANES), _WORDS([_FRACTION_BITS] * LANES)
        exponent = builder.sub(builder.lshr(builder.bitcast(arguments[0], _WORDS), shift), bias)
        inverse = builder.bitcast(builder.shl(builder.sub(bias, exponent), shift), _FLOATS)
        narrow = builder.trunc(exponent, _INTEGERS)  # which more CPUs can convert
        parts = builder.sitofp(narrow, _FLOATS), builder.fmul(arguments[0], inverse)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_LANES, 2)(_LANES), emit  # type: ignore[no-untyped-call]


@inlined
def logarithms(lanes: Any, width: int) -> Any:
    """The logarithm of each of the first `width` lanes. The others are left as they are."""
    result = lanes
    for i in range(width):
        result = with_lane(result, math.log(lane(lanes, i)), i)
    return result


@_intrinsic
def fetch(_context: Any, floats: Any, _first: Any, _fill: Any) -> Any:
    """The floats of an array from `first` on, which must be in it. Past its end they are `fill`."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array, first = context.make_array(floats)(context, builder, arguments[0]), arguments[1]
        width = builder.sub(builder.extract_value(array.shape, 0), first)
        mask, fill = _mask(builder, width), _spread(builder, arguments[2])
        if floats.layout == "C":
            return _masked_load(builder, array, first, mask, fill)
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


def _masked_load(builder: Any, array: Any, first: Any, mask: Any, fill: Any) -> Any:
    operands = _address(builder, array, first), cgutils.int32_t(8), mask, fill
    shape = ir.FunctionType(_FLOATS, [operand.type for operand in operands])
    name = f"llvm.masked.load.v{LANES}f64.p0"
    return builder.call(builder.module.declare_intrinsic(name, fnty=shape), operands)


def _define(operation: Any, instruction: Any) -> None:
    """Let an operator take lanes, with other lanes or with a float."""

    def result(a: Any, b: Any) -> Any:
        return _LANES if _LANES in (a, b) else None

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return instruction(builder, *(_spread(builder, each) for each in arguments))

    _numba.type_callable(operation)(lambda _context: result)
    for operands in (_Lanes, _Lanes), (_Lanes, types.float64), (types.float64, _Lanes):
        _numba.lower_builtin(operation, *operands)(emit)


def _operand(given: Any) -> Any:
    return given if given == _LANES else types.float64


def _mask(builder: Any, width: Any) -> Any:
    widths = _spread(builder, builder.trunc(width, _INTEGERS.element))
    return builder.icmp_signed("<", _INTEGERS(list(range(LANES))), widths)


def _spread(builder: Any, value: Any) -> Any:
    """A scalar in every lane, or lanes as they are."""
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(ir.VectorType(value.type, 1)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
