"""The arrays that compiled loops work on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

NONE = -1  # no label, no slot, no choice, no entry


def concatenated(arrays: Sequence[Array]) -> Array:
    """Always a copy. Records go as bytes, since numpy would copy them field by field."""
    if not (dtype := arrays[0].dtype).names:
        return np.concatenate(arrays)
    return np.concatenate([array.view(np.uint8) for array in arrays]).view(dtype)


def resized(array: Array, *shape: int) -> Array:
    """`array` cut or filled with zeros at the far end of each axis. A copy, if that changes it."""
    if array.shape == shape:
        return array
    result = np.zeros(shape, array.dtype)
    shared = tuple(map(slice, map(min, shape, array.shape)))
    result[shared] = array[shared]
    return result
