"""Searching the rows of a matrix, sparse or dense."""

from typing import Any

import numpy as np
from scipy import sparse

from gossipknn.core.measures.built_in import DISTANCES, Metric, measure_of
from gossipknn.data.matrix import Matrix, checked_matrix, ratings_in, row_ids
from gossipknn.errors import InputError
from gossipknn.graph.best import Found
from gossipknn.graph.dense import DENSE_METRICS, nearest_points
from gossipknn.graph.exact import nearest
from gossipknn.graph.graph import Graph, distances_of


def matrix_graph(X: Any, k: int, metric: Metric) -> Graph:
    """Each row's k most similar others. Ties go to the earlier row."""
    matrix = checked_matrix(X)
    found = search(matrix, None, min(k, matrix.shape[0] - 1), metric)
    return Graph(row_ids(matrix), *found, str(measure_of(metric)))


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
        return nearest_points(base, queries, k, str(metric), unlike)
    return _search_sparse(base, queries, k, metric, unlike)


def _search_sparse(base: Matrix, queries: Matrix, k: int, metric: Metric, unlike: bool) -> Found:
    count = base.shape[0]
    both = base if queries is None else sparse.vstack([*map(sparse.csr_array, (base, queries))])
    rows = np.arange(0 if queries is None else count, both.shape[0])
    # In 32 bits, 1 / (1 + d) cannot tell tiny distances apart, so tiny values are magnified.
    largest = abs(both).max() if metric in DISTANCES else 1
    if not 0 < largest < 1:
        return nearest(ratings_in(both), rows, k, metric, among=count, unlike=unlike)
    zoom = np.exp2(np.ceil(-np.log2(float(largest))))
    indices, similarities = nearest(ratings_in(both * zoom), rows, k, metric, among=count)
    return Found(indices, 1 / (1 + distances_of(similarities, metric) / zoom))
