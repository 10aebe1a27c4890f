"""The arrays that compiled loops work on."""

from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

NONE = -1  # no label, no slot, no choice, no entry


def resized(array: Array, *shape: int) -> Array:
    """A copy of `array` in another shape, cut or filled with zeros at the far end of each axis."""
    result = np.zeros(shape, array.dtype)
    shared = tuple(map(slice, map(min, shape, array.shape)))
    result[shared] = array[shared]
    return result
