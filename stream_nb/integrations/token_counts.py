"""Tables of token counts, as vectorisers make them: telling one, and reading its rows as texts."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from stream_nb.records import frames

BAG = "tokens"  # the name of the text field

FILLED = 0.1  # of the cells, at most. A text has few of all the words; a measurement is seldom 0
FILLED_IF_SPARSE = 0.5  # where leaving out the zeros was the maker's choice


def as_numbers(X: Any) -> Any:
    """The table as a sparse or dense matrix, or None if it holds anything but numbers."""
    if sparse.issparse(X):
        return X
    if _is_sparse_frame(X):
        return X.sparse.to_coo()
    return frames.to_matrix(X)


def are_counts(X: Any) -> bool:
    """Whether the cells are mostly zeros, or are whole numbers in a sparse table."""
    if (matrix := as_numbers(X)) is None or not (cells := matrix.shape[0] * matrix.shape[1]):
        return False
    if not sparse.issparse(matrix):
        return bool(np.count_nonzero(matrix) <= FILLED * cells and not np.isnan(matrix).any())
    stored = sparse.csr_array(matrix).data
    whole = (stored >= 0).all() and (stored % 1 == 0).all()
    return bool(whole or np.count_nonzero(stored) <= FILLED_IF_SPARSE * cells)


def bags(X: Any) -> list[dict[str, Any]]:
    """A record for each row. A token is named by its column, or by that column's number."""
    if (matrix := as_numbers(X)) is None:
        raise ValueError("Token counts must all be numbers. For a table of fields, use `fields=`.")
    matrix = sparse.csr_array(matrix, copy=True)
    matrix.sum_duplicates()
    if hasattr(X, "columns"):
        names = getattr(X, "column_names", X.columns)  # Arrow's `columns` are the arrays
        tokens = np.array([*map(token, names)], object)[matrix.indices].tolist()
    else:
        tokens = matrix.indices.astype(str).tolist()
    counts, spans = matrix.data.astype(float).tolist(), pairwise(matrix.indptr.tolist())
    return [{BAG: dict(zip(tokens[a:b], counts[a:b], strict=True))} for a, b in spans]


def token(name: Any) -> str:
    """river writes an n-gram as a tuple of tokens."""
    return " ".join(name) if isinstance(name, tuple) else str(name)


def _is_sparse_frame(X: Any) -> bool:
    return hasattr(X, "sparse") and hasattr(X.sparse, "to_coo") and X.shape[1] > 0
