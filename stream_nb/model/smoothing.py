"""From counts to log-probabilities. Smoothing happens here, and never touches what is stored."""

import math

from stream_nb.native.decorators import inlined

_NEAR_UNDERFLOW, _NEAR_OVERFLOW = 1e-200, 1e200
TINY = 1e-300  # less has no finite reciprocal to speak of


@inlined
def smoothing(total: float, values: float, alpha: float) -> tuple[float, float]:
    """For `smoothed`: (count + alpha) / (total + values * alpha), or its limit at 0 / 0."""
    denominator = total + values * alpha
    return (alpha, 1 / denominator) if denominator > TINY else (1.0, 1 / values)


@inlined
def smoothed(count: float, by: tuple[float, float]) -> float:
    return (count + by[0]) * by[1]


@inlined
def multiply(logarithm: float, product: float, factor: float) -> tuple[float, float]:
    """Extend exp(logarithm) * product by a factor.

    A logarithm costs many multiplications, so one is taken only when the product nears the limits.
    """
    if _NEAR_UNDERFLOW < product * factor < _NEAR_OVERFLOW:
        return logarithm, product * factor
    return logarithm + math.log(product) + math.log(factor), 1.0
