"""The tables that Python callers hand in (pandas, polars, Arrow, numpy, lists), and get back.

Where polars cannot be used, as after a fork, they are read by row. Only its calls that build a
series from a list, or a list from a series, are then made: those use no other thread.
"""

import functools
import importlib.util
import sys
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.errors import RecordError
from stream_nb.native.arrays import Array
from stream_nb.records import values
from stream_nb.records.batch import Distinct
from stream_nb.records.forks import polars_is_usable
from stream_nb.records.limits import MAX_NUMBER
from stream_nb.records.table import Frame, Records, Table
from stream_nb.settings import Field, Kind

if TYPE_CHECKING:
    import polars as pl

_NARROW = 256  # whole-number labels within such a range need no hashing


class DataTable(Table):
    """A polars, pandas or Arrow table, or a numpy matrix. It is converted only when it must be."""

    def __init__(self, data: Any) -> None:
        self._data, self._library, self.size = data, _library_of(data), len(data)
        self._names = column_names(data)
        if len(set(self._names)) < len(self._names):
            raise RecordError("Two columns have the same name. Rename one of them.")

    @functools.cached_property
    def names(self) -> Sequence[str]:  # type: ignore[override]
        return self._frame.names if polars_is_usable() else ()

    @functools.cached_property
    def declared(self) -> Mapping[str, Field]:  # type: ignore[override]
        return declared(self._data)

    @functools.cached_property
    def has_fixed_names(self) -> bool:  # type: ignore[override]
        return polars_is_usable() and self._frame.has_fixed_names and not self._has_objects()

    def record(self, row: int) -> Mapping[Any, Any]:
        if polars_is_usable():
            return self._frame.record(row)
        return {name: column[row] for name, column in self._lists.items()}

    def columns(self) -> tuple["pl.DataFrame | None", Array]:
        return self._frame.columns() if polars_is_usable() else super().columns()

    def _has_objects(self) -> bool:
        return any(dtype.is_object() for dtype in self._frame.columns()[0].dtypes)

    @functools.cached_property
    def _frame(self) -> Frame:
        import polars as pl

        if self._library in ("polars", "pyarrow"):
            return Frame(pl.DataFrame(self._data))
        series = {name: _series(column) for name, column in self._columns().items()}
        return Frame(pl.DataFrame(series, height=self.size))

    @functools.cached_property
    def _lists(self) -> dict[str, list[Any]]:
        return {name: _to_list(column) for name, column in self._columns().items()}

    def _columns(self) -> dict[str, Any]:
        if self._library == "pandas":
            return {str(name): column for name, column in self._data.items()}
        if self._library == "numpy":
            return dict(zip(self._names, self._data.T, strict=True))
        return {name: self._data[name] for name in self._names}


def checked(data: Any) -> Any:
    """A polars, pandas or Arrow table, a numpy matrix, or a list made of any other iterable."""
    library = _library_of(data)
    if hasattr(type(data), "tocsr"):
        raise RecordError(
            "A sparse matrix has no fields. Give it to the estimator, "
            "`stream_nb.integrations.sklearn.NaiveBayesClassifier`, which reads token counts."
        )
    if library == "builtins" and isinstance(data, Iterable) and not isinstance(data, str | Mapping):
        return list(data)
    if library == "polars" and isinstance(data, sys.modules[library].DataFrame):
        return data
    if library == "pyarrow" and hasattr(data, "column_names"):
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
    return Records(data) if isinstance(data, list) else DataTable(data)


def to_matrix(data: Any) -> Array | None:
    """A table of nothing but numbers as floats, which are contiguous by row or by column."""
    library = _library_of(data)
    if library == "polars":
        if not polars_is_usable() or not all(t.is_float() or t.is_integer() for t in data.dtypes):
            return None
        data = data.cast(float).to_numpy()
    elif library in ("pandas", "numpy"):
        dtypes = set(data.dtypes.tolist()) if library == "pandas" else [data.dtype]
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes):
            return None
        data = data.to_numpy() if library == "pandas" else data
    else:
        return None
    matrix: Array = np.require(data, np.float64, ["F" if data.flags.fortran else "C", "A", "E"])
    return matrix


def from_records(records: Sequence[Mapping[Any, Any]]) -> Table:
    """As columns if the records are flat and alike, since those are quicker to type."""
    import polars as pl

    names = records[0].keys() if records else None
    if names and all(record.keys() == names for record in records):
        columns = {name: _series([record[name] for record in records]) for name in names}
        if not any(column.dtype.is_object() for column in columns.values()):
            return Frame(pl.DataFrame(columns))
    return Records(records)


def column_names(data: Any) -> list[str]:
    """Those of a numpy matrix are 0, 1, 2. A list of records has none."""
    library = _library_of(data)
    if library == "builtins":
        return []
    if library == "numpy":
        return list(map(str, range(data.shape[1])))
    names = data.column_names if library == "pyarrow" else data.columns
    return list(map(str, names.tolist() if library == "pandas" else names))


def named(matrix: Array, names: Iterable[str]) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame(dict(zip(names, map(_series, matrix.T), strict=True)))


def is_matrix(data: Any) -> bool:
    """Whether the columns have only their positions for names."""
    library = _library_of(data)
    if library == "pandas":
        return type(data.columns).__name__ == "RangeIndex" and data.columns.start == 0
    return library == "numpy"


def declared(data: Any) -> dict[str, Field]:
    """Columns of pandas' or polars' categorical types, whose values may look like numbers.

    Also a matrix's last column if it is empty, since a model knows its width by the last field.
    """
    if is_matrix(data) and data.size:
        last = data[:, -1] if _library_of(data) == "numpy" else data.iloc[:, -1]
        if all(
            value is None or (isinstance(value, float | np.floating) and np.isnan(value))
            for value in last
        ):
            kind: Kind = "numeric" if last.dtype.kind == "f" else "categorical"
            return {str(data.shape[1] - 1): Field(kind)} | _categorical(data)
    return _categorical(data)


def _categorical(data: Any) -> dict[str, Field]:
    if _library_of(data) not in ("pandas", "polars"):
        return {}
    return {
        name.strip(): Field("categorical")
        for name, dtype in zip(column_names(data), data.dtypes, strict=True)
        if type(dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum")
    }


def to_targets(labels: Any, size: int) -> Distinct:
    """The labels that come beside a table of `size` records, in their own types."""
    labels = _checked_column(labels, "labels", size)
    column = _series(labels) if polars_is_usable() else None
    if column is None or column.dtype.is_object() or column.dtype.is_nested():
        items = _to_list(labels)
        return Distinct.of(items) if _has_one_type(items) else Distinct(items, np.arange(size))
    if column.dtype.is_signed_integer() and size and not column.has_nulls():
        numbers = column.to_numpy()
        low, high = int(numbers.min()), int(numbers.max())
        if high - low < _NARROW:
            return Distinct([*range(low, high + 1)], np.subtract(numbers, low, dtype=np.int64))
    from stream_nb.records.columns import distinct

    return distinct(column)


def to_weights(weights: Any, size: int) -> Array:
    """The weights that come beside a table of `size` records."""
    weights = _checked_column(weights, "weights", size)
    if polars_is_usable() and (column := _series(weights)).dtype.is_numeric():
        numbers = column.cast(float)
        if numbers.is_between(0, MAX_NUMBER).all(ignore_nulls=False):
            return numbers.to_numpy()
    return np.array([*map(values.to_weight, _to_list(weights))])


def probabilities_like(data: Any, probabilities: Array, labels: Sequence[Any]) -> Any:
    """A table of the same library as `data`, with a column for each label."""
    library = _library_of(data)
    if library == "numpy":
        return probabilities
    if library == "builtins":
        return [dict(zip(labels, row, strict=True)) for row in probabilities.tolist()]
    module = sys.modules[library]
    if library == "pandas":
        return module.DataFrame(probabilities, index=data.index, columns=list(labels), copy=False)
    columns = dict(zip(map(values.spelling, labels), probabilities.T, strict=True))
    if library == "pyarrow":
        return module.table(columns) if columns else module.table(data).select([])
    return module.DataFrame(columns, height=len(probabilities))


def predictions_like(data: Any, choices: Array, labels: Sequence[Any]) -> Any:
    """A column of the same library as `data`. `choices` are positions in `labels`, or -1."""
    library, options = _library_of(data), np.array([*labels, None], object)
    if library in ("polars", "pyarrow"):
        import polars as pl

        plain = [label.value if isinstance(label, Enum) else label for label in options]
        column = pl.Series("prediction", plain, strict=False)
        if polars_is_usable():
            column = column.gather(choices)
        else:
            chosen = np.array(column.to_list(), object)[choices].tolist()
            column = pl.Series("prediction", chosen, column.dtype)
        return column if library == "polars" else column.to_arrow()
    if library == "builtins":
        return options[choices].tolist()
    complete = len({type(label) for label in labels}) == 1 and (choices >= 0).all()
    predictions = (np.array(labels) if complete else options)[choices]
    if library == "numpy":
        return predictions
    return sys.modules[library].Series(predictions, index=data.index, name="prediction")


def _checked_column(column: Any, what: str, size: int) -> Any:
    flat = isinstance(column, Iterable) and len(getattr(column, "shape", (0,))) == 1
    if not flat or isinstance(column, str | Mapping):
        raise RecordError(f"Give the {what} as one list, array or series.")
    if _library_of(column) == "builtins" or np.ma.isMaskedArray(column):
        column = _to_list(column)
    if len(column) != size:
        raise RecordError(f"There are {size:,} records but {len(column):,} {what}.")
    return column


def _library_of(data: Any) -> str:
    roots = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next(r for r in roots if r in ("polars", "pandas", "pyarrow", "numpy", "builtins"))


def _series(column: Any) -> "pl.Series":
    """A column of one simple type becomes such a series. Any other keeps its Python objects."""
    import polars as pl

    library = _library_of(column)
    if library in ("polars", "pyarrow"):
        return pl.Series(column)
    if library in ("pandas", "numpy") and isinstance(column.dtype, np.dtype):
        if column.dtype.kind in "fiubU":
            return pl.Series(np.asarray(column))
        if column.dtype.kind == "m":  # as a list, nanoseconds would be plain integers
            return pl.Series(np.asarray(column).astype("m8[us]"))
    elif library == "pandas" and column.dtype.name in ("str", "string") and _has_arrow():
        return pl.Series(column)
    items = _to_list(column)
    if _has_one_type(items):
        try:
            return pl.Series(items)
        except (OverflowError, TypeError, UnicodeError):  # a huge integer, or a lone surrogate
            pass
    return pl.Series(items, dtype=pl.Object)


def _to_list(column: Any) -> list[Any]:
    library = _library_of(column)
    if library == "builtins":
        return list(column)
    method = {"polars": "to_list", "pyarrow": "to_pylist"}.get(library, "tolist")
    items: list[Any] = getattr(column, method)()
    return items


def _has_one_type(items: list[Any]) -> bool:
    return set(map(type, items)) - {type(None)} in (set(), {str}, {bool}, {int}, {float})


@functools.cache
def _has_arrow() -> bool:
    return importlib.util.find_spec("pyarrow") is not None
