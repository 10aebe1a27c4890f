"""SIMD vectors for compiled loops: `LANES` floats that take `+ - * /` as one float does.

The compiler leaves a loop as short as one over a few classes to scalar instructions. These are
LLVM's portable vectors, and each lane gets exactly the result that a scalar would.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from stream_nb.native.decorators import inlined

LANES = 8

_numba: Any = extending  # its annotations do not describe what these functions return
_intrinsic: Callable[[Any], Any] = _numba.intrinsic
_FLOATS, _WORDS, _INTEGERS = (
    ir.VectorType(element, LANES) for element in (ir.DoubleType(), ir.IntType(64), ir.IntType(32))
)
_BIAS, _FRACTION_BITS = 1023, 52  # of a float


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
        data = context.make_array(floats)(context, builder, array).data
        address = builder.bitcast(builder.gep(data, [first]), _FLOATS.as_pointer())
        operands = address, cgutils.int32_t(8), _mask(builder, width), _FLOATS(None)
        shape = ir.FunctionType(_FLOATS, [operand.type for operand in operands])
        name = f"llvm.masked.load.v{LANES}f64.p0"
        return builder.call(builder.module.declare_intrinsic(name, fnty=shape), operands)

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
