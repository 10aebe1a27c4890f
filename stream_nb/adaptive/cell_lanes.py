"""Loading the scorer's numbers for several classes into SIMD lanes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from stream_nb.native.arrays import Array
from stream_nb.native.decorators import inlined
from stream_nb.native.lanes import LANES, load

_intrinsic: Callable[[Any], Any] = (
    extending.intrinsic
)  # its annotations do not describe what it returns


@inlined
def load_cells(cells: Array, first: int, width: int) -> Any:
    """The counts and the weights of `cells[first : first + width]`. The lanes after them are 0."""
    floats, first, width = cells.view(np.float64), 2 * first, 2 * width
    return _unzip(load(floats, first, width), load(floats, first + LANES, width - LANES))


@_intrinsic
def _unzip(_context: Any, low: Any, high: Any) -> Any:
    """Of cells that were loaded as pairs of doubles: the first double, and the third single."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        order = ir.VectorType(ir.IntType(32), LANES)
        singles = [builder.bitcast(a, ir.VectorType(ir.FloatType(), 2 * LANES)) for a in arguments]
        counts = builder.shuffle_vector(*arguments, order([*range(0, 2 * LANES, 2)]))
        weights = builder.shuffle_vector(*singles, order([*range(2, 4 * LANES, 4)]))
        columns = counts, builder.fpext(weights, counts.type)
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(low, 2)(low, high), emit  # type: ignore[no-untyped-call]
