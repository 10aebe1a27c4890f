"""The tables that Python callers hand in."""

import functools
import importlib.util
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from stream_nb.errors import RecordError
from stream_nb.native.arrays import Array
from stream_nb.records import values
from stream_nb.records.batch import Distinct
from stream_nb.records.columns import distinct
from stream_nb.records.limits import MAX_NUMBER
from stream_nb.records.table import Frame, Records, Table
from stream_nb.settings import Field

_NARROW = 256  # whole-number labels within such a range need no hashing


def checked(data: Any) -> Any:
    """A polars, pandas or Arrow table, a numpy matrix, or a list made of any other iterable."""
    library = library_of(data)
    if library == "builtins" and isinstance(data, Iterable) and not isinstance(data, str | Mapping):
        return list(data)
    if isinstance(data, pl.DataFrame) or (library == "pyarrow" and hasattr(data, "column_names")):
        return data
    if np.ma.isMaskedArray(data) and data.ndim == 2:
        return np.where(np.ma.getmaskarray(data), np.nan, data.data.astype(object))
    if library in ("pandas", "numpy") and data.ndim == 2:
        return np.asarray(data) if library == "numpy" else data
    raise RecordError(
        "Give the records as a polars, pandas or Arrow table, a numpy matrix or a list of "
        f"dicts, not as {type(data).__name__} {values.shown(data)}."
    )


def to_table(data: Any) -> Table:
    """From what `checked` returns."""
    library = library_of(data)
    if library == "builtins":
        return Records(data)
    if library in ("polars", "pyarrow"):
        return Frame(pl.DataFrame(data))
    names = _names(data)
    if len(set(names)) < len(names):
        raise RecordError("Two columns have the same name. Rename one of them.")
    columns = data.T if library == "numpy" else (column for _, column in data.items())
    series = dict(zip(names, map(_series, columns), strict=True))
    return Frame(pl.DataFrame(series, height=len(data)))


def declared(data: Any) -> dict[str, Field]:
    """Columns of pandas' or polars' categorical types, whose values may look like numbers."""
    library = library_of(data)
    if library not in ("pandas", "polars"):
        return {}
    columns = zip(_names(data), data.dtypes, strict=True)
    return {
        name.strip(): Field("categorical")
        for name, dtype in columns
        if type(dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum")
    }


def numeric_columns(data: Any) -> list[str]:
    """The names of the columns if all of them hold machine numbers, and otherwise none."""
    library = library_of(data)
    if library == "polars":
        plain = all(dtype.is_float() or dtype.is_integer() for dtype in data.dtypes)
    elif library in ("pandas", "numpy"):
        dtypes = [data.dtype] if library == "numpy" else data.dtypes
        plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes)
    else:
        plain = False
    return _names(data) if plain else []


def to_matrix(data: Any) -> Array:
    """The `numeric_columns` as the loops take them. Such a numpy matrix is not copied."""
    if isinstance(data, pl.DataFrame):
        data = data.cast(pl.Float64).to_numpy(order="c", writable=True)
    matrix: Array = np.require(data, np.float64, ["C", "A", "W", "E"])
    return matrix


def to_targets(labels: Any, size: int) -> Distinct:
    column = _beside(labels, "labels", size)
    if column.dtype.is_object() or column.dtype.is_nested():
        return Distinct(column.to_list(), np.arange(size))
    if column.dtype.is_signed_integer() and size and not column.has_nulls():
        numbers = column.to_numpy()
        low, high = int(numbers.min()), int(numbers.max())
        if high - low < _NARROW:
            return Distinct([*range(low, high + 1)], np.subtract(numbers, low, dtype=np.int64))
    return distinct(column)


def to_weights(weights: Any, size: int) -> Array:
    found = _beside(weights, "weights", size)
    plain = found.dtype.is_numeric() and found.is_between(0, MAX_NUMBER).all(ignore_nulls=False)
    return found.cast(pl.Float64).to_numpy() if plain else np.array([*map(values.to_weight, found)])


def _beside(column: Any, what: str, size: int) -> pl.Series:
    """A column that comes beside a table of `size` records."""
    flat = isinstance(column, Iterable) and len(getattr(column, "shape", (0,))) == 1
    if not flat or isinstance(column, str | Mapping):
        raise RecordError(f"Give the {what} as one list, array or series.")
    series = _series(column)
    if len(series) != size:
        raise RecordError(f"There are {size:,} records but {len(series):,} {what}.")
    return series


def _names(data: Any) -> list[str]:
    return [str(name) for name in getattr(data, "columns", range(data.shape[1]))]


def library_of(data: Any) -> str:
    roots = [kind.__module__.partition(".")[0] for kind in type(data).__mro__]
    return next(r for r in roots if r in ("polars", "pandas", "pyarrow", "numpy", "builtins"))


def _series(column: Any) -> pl.Series:
    """A column of one plain type becomes such a series. Any other keeps its Python objects."""
    library = library_of(column)
    if library in ("polars", "pyarrow"):
        return pl.Series(column)
    if library in ("pandas", "numpy") and isinstance(column.dtype, np.dtype):
        if column.dtype.kind in "fiubU":
            return pl.Series(np.asarray(column))
    elif library == "pandas" and column.dtype.name in ("str", "string") and _has_arrow():
        return pl.Series(column)
    items = column.tolist() if library in ("pandas", "numpy") else list(column)
    types = set(map(type, items)) - {type(None)}
    if types <= {str} or types in ({bool}, {int}, {float}):
        try:
            return pl.Series(items)
        except (OverflowError, TypeError, UnicodeError):  # a huge integer, or a lone surrogate
            pass
    return pl.Series(items, dtype=pl.Object)


@functools.cache
def _has_arrow() -> bool:
    return importlib.util.find_spec("pyarrow") is not None
