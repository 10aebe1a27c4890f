"""Reads a decimal number inside a compiled loop: exactly as `float` would, or not at all."""

from fractions import Fraction

import numpy as np

from stream_nb.native.arrays import Array
from stream_nb.native.decorators import inlined

_MINUS, _PLUS, _POINT, _E = b"-+.e"
_ZERO, _TEN = np.uint64(ord("0")), np.uint64(10)
_FULL = np.uint64(10**18)  # one more digit might not fit 64 bits
_EXACT, _EXACT_POWER = np.uint64(2**53), 22  # up to these, a float holds the number exactly

_RANGE = 200
_POWERS = np.array(  # each as a float, and what is left of it
    [
        (float(power), float(power - Fraction(float(power))))
        for power in (Fraction(10) ** n for n in range(-_RANGE, _RANGE + 1))
    ]
)


@inlined
def read_float(text: Array, at: int) -> tuple[float, int]:
    """The number, or NaN, and where it ends. Some byte that is no part of it must follow."""
    negative = text[np.uint64(at)] == _MINUS
    start = at + (negative | (text[np.uint64(at)] == _PLUS))
    digits, at, fits = _read_digits(text, start, np.uint64(0))
    count, power = at - start, 0
    if text[np.uint64(at)] == _POINT:
        digits, end, still_fits = _read_digits(text, at + 1, digits)
        power, at, fits = at + 1 - end, end, fits & still_fits
        count -= power
    if text[np.uint64(at)] | 0x20 == _E:
        sign = text[at + 1]
        start = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
        exponent, at, _ = _read_digits(text, start, np.uint64(0))
        fits &= 0 < at - start <= 4
        power += -int(np.int64(exponent)) if sign == _MINUS else int(np.int64(exponent))
    if not (fits and count and -_RANGE <= power <= _RANGE):
        return np.nan, at
    if digits <= _EXACT and -_EXACT_POWER <= power <= 0:
        number = float(digits) / _POWERS[np.uint64(_RANGE - power), 0]
    else:
        number = _scaled(digits, power)
    return number * (1.0 - 2.0 * negative), at


@inlined
def _read_digits(text: Array, at: int, digits: np.uint64) -> tuple[np.uint64, int, bool]:
    fits = True
    while True:
        digit = np.uint64(text[np.uint64(at)]) - _ZERO
        if digit >= _TEN:
            return digits, at, fits
        fits &= bool(digits < _FULL)
        digits, at = digits * _TEN + digit, at + 1


@inlined
def _scaled(digits: np.uint64, power: int) -> float:
    """digits * 10**power, worked out to about 100 bits. NaN if those leave its rounding open."""
    high, scale = float(digits), _POWERS[_RANGE + power, 0]
    low = float(np.int64(digits - np.uint64(high)))
    head = high * scale
    tail = _lost(high, scale, head) + (high * _POWERS[_RANGE + power, 1] + low * scale)
    doubt = head * 2.0**-90
    return float(head + tail) if head + (tail - doubt) == head + (tail + doubt) else np.nan


@inlined
def _lost(a: float, b: float, product: float) -> float:
    """What rounding took from a * b, exactly (Dekker's product)."""
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2


@inlined
def _halves(number: float) -> tuple[float, float]:
    spread = number * (2.0**27 + 1)
    high = spread - (spread - number)
    return high, number - high
