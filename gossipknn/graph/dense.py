"""Exact search among dense points, under cosine, Euclidean and Manhattan distance.

In few dimensions a tree rules out nearly every pair, and in more a 32-bit matrix product does. The
rest are measured directly, so neither's rounding nor how BLAS splits its work can change a result.
"""

import math
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from gossipknn.compute.arrays import NONE, padded
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.intrinsics import SPAN, above_line, trailing_zeros
from gossipknn.graph import tree
from gossipknn.graph.best import Found, empty_lists, filling_ns, offer, unpacked
from gossipknn.graph.blocks import for_each_block
from gossipknn.graph.points import Points, PointSearch, distance, points_of, reach_of, squared_gap

DENSE_METRICS = ("cosine", "euclidean", "manhattan")

_TILE_ROWS = 512  # With as many queries, 1 MB of products.
_TILE_BYTES = 2**18  # Of the points that Manhattan passes over again for each query.
_RIGHT_ANGLE = 1 - 2e-7  # The cosine distance from which rounding may hide a similarity of 0.

# For one pair, and more for each dimension.
_PRODUCT_NS, _MANHATTAN_NS = (0.25, 0.017), (2.0, 0.1)


class _Rough(NamedTuple):
    """Scaled points in 32 bits, moved to the origin, where rounding costs least. In whole spans."""

    values: NDArray[np.float32]  # (points, dimensions)
    halves: NDArray[np.float32]  # (points,) half the squared length, less all rounding error


class _Hurdles(NamedTuple):
    """A row can enter a query's list only if their product is above its half plus the hurdle."""

    row_halves: NDArray[np.float32]
    query_halves: NDArray[np.float32]
    of_queries: NDArray[np.float32]


def nearest_points(
    base: NDArray[Any], queries: NDArray[Any] | None, k: int, metric: str, unlike: bool
) -> Found:
    """As `matrix.search`, for C-ordered arrays of floats."""
    is_cosine = metric == "cosine"
    points = points_of(base, is_cosine)
    asked = points if queries is None else points_of(queries, is_cosine)
    selves = np.arange(len(base)) if queries is None else np.full(len(queries), NONE)
    floor = -_RIGHT_ANGLE if is_cosine and not unlike else -math.inf
    lists = empty_lists(len(selves), k, floor)
    if k:
        _fill(PointSearch(is_cosine, metric == "manhattan", points, asked, selves, lists))
    indices, scores = unpacked(lists)
    similarities = np.add(1, scores if is_cosine else -scores, dtype=np.float64)
    if not is_cosine:
        np.reciprocal(similarities, out=similarities)
    similarities[indices < 0] = 0
    return Found(indices, similarities)


def _fill(search: PointSearch) -> None:
    fill_by_pairs = _fill_directly if search.is_manhattan else _fill_by_products
    left = tree.fill_if_cheaper(search, _query_cost_ns(search))
    if len(left) == len(search.lists):
        fill_by_pairs(search)
    elif len(left):
        fill_by_pairs(rest := search.of_queries(left))
        search.lists[left] = rest.lists


def _query_cost_ns(search: PointSearch) -> float:
    """An estimate, for a query that meets every row."""
    (count, dimensions), k = search.base.values.shape, search.lists.shape[1]
    pair, dimension = _MANHATTAN_NS if search.is_manhattan else _PRODUCT_NS
    pairs = count / 2 if search.queries is search.base else count
    return float(pairs * (pair + dimension * dimensions) + filling_ns(k, count))


def _fill_directly(search: PointSearch) -> None:
    def search_tile(tile: slice, batch: slice, mirrors: bool) -> None:
        _offer_all(search, (batch.start, batch.stop), (tile.start, tile.stop), mirrors)

    spans = max(_TILE_BYTES // search.base.values[0].nbytes // SPAN, 1)
    _for_each_block(search, min(spans * SPAN, _TILE_ROWS), search_tile)


def _fill_by_products(search: PointSearch) -> None:
    center = search.base.take(slice(1_000)).scaled().mean(axis=0)
    rows = _rough(search.base, center)
    queries = rows if search.queries is search.base else _rough(search.queries, center)
    lowest = np.full(len(queries.halves), -np.inf, np.float32)
    hurdles = _Hurdles(rows.halves, queries.halves, lowest)

    def search_tile(tile: slice, batch: slice, mirrors: bool) -> None:
        spans = rows.values[tile.start : tile.stop + -tile.stop % SPAN]
        products = queries.values[batch] @ spans.T
        _offer_near(search, hurdles, batch.start, tile.start, products, mirrors)

    with _thread_pools().limit(limits=1, user_api="blas"):  # Our own threads fill the cores.
        _for_each_block(search, _TILE_ROWS, search_tile)


def _for_each_block(search: PointSearch, most: int, search_tile: Any) -> None:
    counts, is_mutual = (len(search.lists), len(search.base.values)), search.queries is search.base
    for_each_block(*counts, is_mutual, most, lambda tile: partial(search_tile, tile))


def _rough(points: Points, center: NDArray[np.float64]) -> _Rough:
    squares = np.empty(len(points.values))
    values = np.zeros((len(squares) + -len(squares) % SPAN, len(center)), np.float32)
    _move(points, center, values, squares)
    error = (len(center) + 16) * np.finfo(np.float32).eps
    halves = (squares * (1 - float(error)) / 2 - 1e-30).astype(np.float32)
    return _Rough(values, padded(halves, SPAN, np.nan))


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


@kernel
def _move(
    points: Points,
    center: NDArray[np.float64],
    moved: NDArray[np.float32],
    squares: NDArray[np.float64],
) -> None:
    for row in range(len(squares)):
        point, scale, rounded = points.values[row], points.scales[row], moved[row]
        for at in range(len(center)):
            rounded[at] = point[at] * scale - center[at]
        squares[row] = squared_gap(rounded, 1.0, rounded, 0.0)


@kernel
def _offer_near(
    search: PointSearch,
    hurdles: _Hurdles,
    first_query: int,
    first_row: int,
    block: NDArray[np.float32],
    mirrors: bool,
) -> None:
    halves, theirs = hurdles.row_halves[first_row:], hurdles.of_queries[first_row:]
    for at in range(len(block)):
        query, products = first_query + at, block[at]
        for start in range(0, len(products), SPAN):
            passed = above_line(products, 1, halves, hurdles.of_queries[query], start)
            wanted = 0
            if mirrors:
                wanted = above_line(products, 1, hurdles.query_halves[query], theirs, start)
            either = passed | wanted
            while either:
                place, either = trailing_zeros(either), either & either - 1
                row = first_row + start + place
                if row < len(search.base.values) and row != search.selves[query]:
                    score = -distance(search, query, row)
                    if passed >> place & 1:
                        _offer_and_raise(search, hurdles, query, row, score)
                    if wanted >> place & 1:
                        _offer_and_raise(search, hurdles, row, query, score)


@subroutine
def _offer_and_raise(
    search: PointSearch, hurdles: _Hurdles, query: int, row: int, score: float
) -> None:
    offer(search.lists[query], row, score)
    hurdles.of_queries[query] = hurdles.query_halves[query] - reach_of(search, query) ** 2 / 2


@kernel
def _offer_all(
    search: PointSearch, queries: tuple[int, int], rows: tuple[int, int], mirrors: bool
) -> None:
    for query in range(*queries):
        for row in range(*rows):
            if row != search.selves[query]:
                score = -distance(search, query, row)
                offer(search.lists[query], row, score)
                if mirrors:
                    offer(search.lists[row], query, score)
