"""Matrices, sparse or dense: checking them, and reading their rows as profiles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from gossipknn.core.limits import MAX_RATING
from gossipknn.core.ratings import Ratings
from gossipknn.errors import InputError

Matrix: TypeAlias = Any  # A CSR array with no repeated entry, or a C-ordered array of floats.


def checked_matrix(X: Any) -> Matrix:
    """Any sparse matrix or table of numbers as a `Matrix`, which may share its memory."""
    try:
        X = X if sparse.issparse(X) else np.asanyarray(X)
        if X.dtype.kind == "O":
            X = X.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"X is not a matrix of numbers: {error}") from None
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X has the shape {X.shape}: pass a matrix with a row for each point")
    if X.dtype.kind not in "biuf":
        raise InputError(f"X holds {X.dtype}: pass real numbers, or ratings as a data frame")
    dtype = np.float32 if np.can_cast(X.dtype, np.float32) else np.float64
    if sparse.issparse(X):
        matrix = _canonical(X.astype(dtype, copy=False))
    else:  # A masked cell is a missing one.
        matrix = np.ascontiguousarray(np.ma.filled(X, 0), dtype)
    _check_values(matrix)
    return matrix


def ratings_from_matrix(X: Any) -> Ratings:
    """Rows as the users "0", "1" and so on. A dense 0 is no rating; a stored sparse 0 is one."""
    ratings = ratings_in(checked_matrix(X))
    return replace(ratings, users=list(ratings.users), items=list(ratings.items))


def ratings_in(matrix: Matrix) -> Ratings:
    """The same for a search, which seldom reads a name: none is spelled before it is read."""
    matrix = sparse.csr_array(matrix)
    used: Any = range(matrix.shape[1])
    columns = matrix.indices
    if matrix.shape[1] > matrix.nnz:  # Hashed features can leave billions of columns empty.
        used, columns = np.unique(columns, return_inverse=True)
    return Ratings(
        _Numerals(range(matrix.shape[0])),
        _Numerals(used),
        matrix.indptr.astype(np.int64),
        columns.astype(np.int32),
        matrix.data.astype(np.float32),
    )


def row_ids(matrix: Matrix) -> list[str]:
    return list(_Numerals(range(matrix.shape[0])))


@dataclass(frozen=True)
class _Numerals(Sequence[str]):
    numbers: Sequence[int]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, at: Any) -> Any:
        return _Numerals(self.numbers[at]) if isinstance(at, slice) else str(self.numbers[at])

    def __iter__(self) -> Iterator[str]:
        return map(str, self.numbers)


def _canonical(X: Any) -> Matrix:
    matrix = sparse.csr_array(X)
    if X.format in ("bsr", "dia"):  # Their stored zeros are padding, not ratings.
        matrix = matrix.copy()
        matrix.eliminate_zeros()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _check_values(matrix: Matrix) -> None:
    values = matrix.data if sparse.issparse(matrix) else matrix.ravel()
    if values.min(initial=0) >= -MAX_RATING and values.max(initial=0) <= MAX_RATING:
        return
    at = int(np.argmin(np.abs(values) <= MAX_RATING))
    row, column = divmod(at, matrix.shape[1])
    if sparse.issparse(matrix):
        row, column = matrix.indptr.searchsorted(at, "right") - 1, matrix.indices[at]
    raise InputError(
        f"X holds {'NaN' if np.isnan(values[at]) else values[at]} at row {row}, column {column}: "
        f"replace it with a finite number of at most {MAX_RATING:g}, or 0 for no rating"
    )
