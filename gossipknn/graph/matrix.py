"""Matrices, sparse or dense: checking them, and searching their rows."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from gossipknn.core.limits import MAX_RATING
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Metric
from gossipknn.errors import InputError
from gossipknn.graph.best import Found
from gossipknn.graph.dense import DENSE_METRICS, nearest_points
from gossipknn.graph.exact import nearest
from gossipknn.graph.graph import Graph, distances_of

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
    matrix = sparse.csr_array(checked_matrix(X))
    used, columns = np.arange(min(matrix.shape[1], matrix.nnz)), matrix.indices
    if matrix.shape[1] > matrix.nnz:  # Hashed features can leave billions of columns empty.
        used, columns = np.unique(columns, return_inverse=True)
    return Ratings(
        _row_ids(matrix),
        [str(column) for column in used.tolist()],
        matrix.indptr.astype(np.int64),
        columns.astype(np.int32),
        matrix.data.astype(np.float32),
    )


def matrix_graph(X: Any, k: int, metric: Metric) -> Graph:
    """Each row's k most similar others. Ties go to the earlier row."""
    matrix = checked_matrix(X)
    found = search(matrix, None, min(k, matrix.shape[0] - 1), metric)
    return Graph(_row_ids(matrix), *found, metric)


def search(base: Any, queries: Any, k: int, metric: Metric, *, unlike: bool = False) -> Found:
    """The k rows of `base` most similar to each query, best first, then -1. Ties go to the earlier.

    With None for `queries`, each row of `base` is searched for among the others.
    With `unlike`, rows at a similarity of 0 or below count too, as they do in scikit-learn.
    """
    base = checked_matrix(base)
    queries = None if queries is None else checked_matrix(queries)
    if queries is not None and queries.shape[1] != base.shape[1]:
        raise InputError(f"the queries have {queries.shape[1]} columns, not {base.shape[1]}")
    if metric in DENSE_METRICS and not (sparse.issparse(base) or sparse.issparse(queries)):
        return nearest_points(base, queries, k, metric, unlike)
    return _search_sparse(base, queries, k, metric, unlike)


def _search_sparse(base: Matrix, queries: Matrix, k: int, metric: Metric, unlike: bool) -> Found:
    count = base.shape[0]
    both = base if queries is None else sparse.vstack([*map(sparse.csr_array, (base, queries))])
    rows = np.arange(0 if queries is None else count, both.shape[0])
    # In 32 bits, 1 / (1 + d) cannot tell tiny distances apart, so tiny values are magnified.
    largest = abs(both).max() if metric in ("euclidean", "manhattan") else 1
    if not 0 < largest < 1:
        return nearest(ratings_from_matrix(both), rows, k, metric, among=count, unlike=unlike)
    zoom = np.exp2(np.ceil(-np.log2(float(largest))))
    indices, similarities = nearest(ratings_from_matrix(both * zoom), rows, k, metric, among=count)
    return Found(indices, 1 / (1 + distances_of(similarities, metric) / zoom))


def _row_ids(matrix: Matrix) -> list[str]:
    return [str(row) for row in range(matrix.shape[0])]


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
