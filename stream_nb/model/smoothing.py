"""From counts to log-probabilities. Smoothing happens here, and never touches what is stored."""

import math
from typing import Any

from stream_nb.native.decorators import inlined
from stream_nb.native.lanes import all_between, split_exponent, where_above

_NEAR_UNDERFLOW, _NEAR_OVERFLOW = 1e-200, 1e200
_LN_2 = math.log(2)
TINY = 1e-300  # less has no finite reciprocal to speak of


@inlined
def smoothing(total: Any, values: float, alpha: float) -> tuple[Any, Any]:
    """For `smoothed`: (count + alpha) / (total + values * alpha), or its limit at 0 / 0.

    The total and the count are those of one class, or lanes of them.
    """
    denominator = total + values * alpha
    added = where_above(denominator, TINY, alpha, 1.0)
    return added, 1.0 / where_above(denominator, TINY, denominator, values)


@inlined
def smoothed(count: Any, by: tuple[Any, Any]) -> Any:
    return (count + by[0]) * by[1]


@inlined
def multiply(logarithm: float, product: float, factor: float) -> tuple[float, float]:
    """Extend exp(logarithm) * product by a factor.

    A logarithm costs many multiplications, so one is taken only when the product nears the limits.
    """
    if _NEAR_UNDERFLOW < product * factor < _NEAR_OVERFLOW:
        return logarithm, product * factor
    return logarithm + math.log(product) + math.log(factor), 1.0


@inlined
def multiply_lanes(logarithm: Any, product: Any, factor: Any, width: int) -> tuple[Any, Any]:
    """`multiply` for so many lanes. Near the limits it moves their exponents, which is cheap."""
    if all_between(product * factor, width, _NEAR_UNDERFLOW, _NEAR_OVERFLOW):
        return logarithm, product * factor
    (first, product), (second, factor) = split_exponent(product), split_exponent(factor)
    return logarithm + (first + second) * _LN_2, product * factor
