"""The arrays that compiled loops work on."""

from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

NONE = -1  # no label, no slot, no choice, no entry


def resized(array: Array, *shape: int) -> Array:
    """`array` cut or filled with zeros at the far end of each axis. A copy, if that changes it."""
    if array.shape == shape:
        return array
    result = np.zeros(shape, array.dtype)
    shared = tuple(map(slice, map(min, shape, array.shape)))
    result[shared] = array[shared]
    return result
