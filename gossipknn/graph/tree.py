"""Searching points in few dimensions with SciPy's k-d tree.

The tree only names candidates, since it breaks ties as it likes. A query is *settled* once its last
candidate is too far to tie with its k-th. Until then it asks again, for more.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.compiling import kernel
from gossipknn.graph.best import offer_in_turn
from gossipknn.graph.blocks import for_each_batch
from gossipknn.graph.points import PointSearch, distance, reach_of

_BUILD_NS = 15.0  # For each point and level.
_QUERY_NS, _CANDIDATE_NS = 500.0, 70.0
_VISIT_NS, _DIMENSION_NS = 7.0, 1.0  # For a point, and more for each of its dimensions.
_GROWTH = 1.9  # Points visited for each candidate grow so with each dimension.
_MORE = 3  # Times as many candidates, for a query that is not settled.
_BATCH_CANDIDATES = 2**17


def fill_if_cheaper(search: PointSearch, other_ns: float) -> NDArray[np.intp]:
    """Fill the lists if that should cost less than `other_ns` each. Returns the queries left."""
    count, k, left = len(search.base.values), search.lists.shape[1], np.arange(len(search.lists))
    wanted = k + 2  # One may be the query itself, and one shows how far the next is.
    if len(left) * (other_ns - _cost_ns(search, wanted)) <= _BUILD_NS * count * math.log2(count):
        return left
    from scipy.spatial import KDTree  # Slow to import.

    rows = _without_spare_copies(search.base.values, k + 1)
    tree = KDTree(search.base.take(rows).scaled(), balanced_tree=False)
    if search.queries is search.base and len(rows) == count:
        left = rows[tree.indices]  # In this order, a query finds in cache what the last one read.

    def ask(batch: slice) -> None:
        some = search.of_queries(left[batch])
        ranks = np.arange(min(wanted, len(rows))) + 1
        gaps, found = tree.query(some.queries.scaled(), ranks, p=1 if search.is_manhattan else 2)
        beyond = gaps[:, -1] + (0 if wanted < len(rows) else np.inf)
        _offer_candidates(some, rows[found], beyond, settled := is_settled[batch])
        search.lists[left[batch][settled]] = some.lists[settled]

    while len(left) and _cost_ns(search, wanted) < other_ns:
        is_settled = np.zeros(len(left), np.bool_)
        for_each_batch(len(left), ask, max(_BATCH_CANDIDATES // wanted, 1))
        left, wanted = left[~is_settled], wanted * _MORE
    return left


def _without_spare_copies(values: NDArray[Any], most: int) -> NDArray[np.intp]:
    """The rows, of equal ones only the first so many: the later would lose every tie."""
    firsts = np.sort(values[:, 0])
    if not (firsts[most:] == firsts[:-most]).any():
        return np.arange(len(values))
    order = np.lexsort(values.T)
    is_spare = (values[order[most:]] == values[order[:-most]]).all(axis=1)
    return np.delete(order, most + np.flatnonzero(is_spare))


def _cost_ns(search: PointSearch, wanted: int) -> float:
    """An estimate for one query, if the points fill all of their dimensions."""
    count, dimensions = search.base.values.shape
    growth = _GROWTH ** min(dimensions - search.is_cosine, 64)
    visits_ns = (_VISIT_NS + _DIMENSION_NS * dimensions) * min(wanted * growth, count)
    return float(_QUERY_NS + _CANDIDATE_NS * wanted + visits_ns)


@kernel
def _offer_candidates(
    search: PointSearch,
    rows: NDArray[np.intp],
    beyond: NDArray[np.float64],
    is_settled: NDArray[np.bool_],
) -> None:
    """No other row is nearer to a query than `beyond`."""
    for query in range(len(rows)):
        turn = 0
        for row in rows[query]:
            if row != search.selves[query]:
                offer_in_turn(search.lists[query], turn, row, -distance(search, query, row))
                turn += 1
        is_settled[query] = beyond[query] >= reach_of(search, query)
