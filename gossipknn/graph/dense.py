"""Exact search among dense points, under cosine, Euclidean and Manhattan distance.

A 32-bit matrix product rules out nearly every pair. The rest are measured directly, in 64 bits, so
neither its rounding nor the way BLAS splits its work can change a result.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.graph.best import Found, Keys, bar_of, empty_lists, for_each_batch, offer, unpacked

DENSE_METRICS = ("cosine", "euclidean", "manhattan")

_MOST_QUERIES = 256
_TILE_ROWS = 1_024  # With that many queries, 1 MB of products.
_TILE_BYTES = 2**18  # Of the points that Manhattan passes over again for each query.
_SPAN = 64  # Products that are tested at once.
_RIGHT_ANGLE = 1 - 2e-7  # The cosine distance from which rounding may hide a similarity of 0.


class _Points(NamedTuple):
    values: NDArray[np.floating]  # (points, dimensions)
    scales: NDArray[np.float64]  # (points,) 1, or under cosine what makes a row's length 1


class _Rough(NamedTuple):
    """Scaled points in 32 bits, moved to the origin, where rounding costs least."""

    values: NDArray[np.float32]  # (points, dimensions)
    halves: NDArray[np.float32]  # (points,) half the squared length, less all rounding error


class _Block(NamedTuple):
    first_query: int
    first_row: int
    products: NDArray[np.float32]  # (queries, rows)
    query_halves: NDArray[np.float32]
    row_halves: NDArray[np.float32]


def nearest_points(
    base: NDArray[Any], queries: NDArray[Any] | None, k: int, metric: str, unlike: bool
) -> Found:
    """As `matrix.search`, for C-ordered arrays of floats."""
    is_cosine = metric == "cosine"
    points = _points_of(base, is_cosine)
    asked = points if queries is None else _points_of(queries, is_cosine)
    floor = -_RIGHT_ANGLE if is_cosine and not unlike else -math.inf
    lists = empty_lists(len(asked.values), k, floor)  # A score is minus a distance.
    if k and metric == "manhattan":
        _fill_directly(points, asked, lists)
    elif k:
        _fill_by_products(is_cosine, points, asked, lists)
    indices, scores = unpacked(lists)
    distances = -scores.astype(np.float64)
    similarities = 1 - distances if is_cosine else 1 / (1 + distances)
    return Found(indices, np.where(indices < 0, 0, similarities))


def _points_of(values: NDArray[Any], is_cosine: bool) -> _Points:
    if not is_cosine:
        return _Points(values, np.ones(len(values)))
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values, dtype=np.float64))
    return _Points(values, 1 / np.where(lengths > 0, lengths, np.inf))


def _fill_directly(base: _Points, queries: _Points, lists: Keys) -> None:
    count, step = len(base.values), max(_TILE_BYTES // base.values[0].nbytes, 1)

    def search(batch: slice) -> None:
        for first in range(0, count, step):
            tile = first, min(first + step, count)
            _offer_all(
                base.values, tile, queries.values, batch.start, queries is base, lists[batch]
            )

    for_each_batch(len(lists), _MOST_QUERIES, search)


def _fill_by_products(is_cosine: bool, base: _Points, queries: _Points, lists: Keys) -> None:
    center = np.mean(base.values[:1_000] * base.scales[:1_000, None], axis=0)
    rough = _rough(base, center)
    asked = rough if queries is base else _rough(queries, center)

    def search(batch: slice) -> None:
        for first in range(0, len(base.values), _TILE_ROWS):
            tile = slice(first, first + _TILE_ROWS)
            products = asked.values[batch] @ rough.values[tile].T
            block = _Block(batch.start, first, products, asked.halves[batch], rough.halves[tile])
            _offer_near(is_cosine, base, queries, queries is base, block, lists[batch])

    with _thread_pools().limit(limits=1, user_api="blas"):  # Our own threads fill the cores.
        for_each_batch(len(lists), _MOST_QUERIES, search)


def _rough(points: _Points, center: NDArray[np.float64]) -> _Rough:
    values = np.empty(points.values.shape, np.float32)
    squares = np.empty(len(values))
    _move(points, center, values, squares)
    error = (len(center) + 16) * np.finfo(np.float32).eps
    return _Rough(values, (squares * (1 - float(error)) / 2 - 1e-30).astype(np.float32))


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


@kernel
def _move(
    points: _Points,
    center: NDArray[np.float64],
    moved: NDArray[np.float32],
    squares: NDArray[np.float64],
) -> None:
    for row in range(len(moved)):
        point, scale, rounded = points.values[row], points.scales[row], moved[row]
        for at in range(len(center)):
            rounded[at] = point[at] * scale - center[at]
        squares[row] = _squared_gap(rounded, 1.0, rounded, 0.0)


@kernel
def _offer_near(
    is_cosine: bool, base: _Points, queries: _Points, same: bool, block: _Block, lists: Keys
) -> None:
    for at in range(len(lists)):
        query, keys = block.first_query + at, lists[at]
        hurdle = _hurdle(is_cosine, keys, block.query_halves[at])
        for start in range(0, len(block.row_halves), _SPAN):
            products = block.products[at][start : start + _SPAN]
            halves = block.row_halves[start : start + _SPAN]
            any_passes = False
            for place in range(len(halves)):
                any_passes |= products[place] - halves[place] >= hurdle
            for place in range(len(halves) if any_passes else 0):
                row = block.first_row + start + place
                if products[place] - halves[place] >= hurdle and not (same and row == query):
                    offer(keys, row, -_distance(is_cosine, queries, query, base, row))
                    hurdle = _hurdle(is_cosine, keys, block.query_halves[at])


@kernel
def _offer_all(
    base: NDArray[Any],
    tile: tuple[int, int],
    queries: NDArray[Any],
    first_query: int,
    same: bool,
    lists: Keys,
) -> None:
    for at in range(len(lists)):
        query = first_query + at
        for row in range(*tile):
            if not (same and row == query):
                offer(lists[at], row, -_manhattan(queries[query], base[row]))


@subroutine
def _hurdle(is_cosine: bool, keys: Keys, half: float) -> np.float32:
    """What a product, less the row's half, must reach for the row to enter the list."""
    farthest = -bar_of(keys) * (1 + 1e-6) + 1e-15
    return np.float32(half - (farthest if is_cosine else farthest * farthest / 2))


@subroutine
def _distance(is_cosine: bool, queries: _Points, query: int, base: _Points, row: int) -> float:
    scale, other_scale = queries.scales[query], base.scales[row]
    if scale == 0 or other_scale == 0:
        return 1.0
    gap = _squared_gap(queries.values[query], scale, base.values[row], other_scale)
    # By way of the cosine, so that parallel rows tie at exactly 0.
    return 1 - (1 - gap / 2) if is_cosine else math.sqrt(gap)


# A sum is only vectorized if its terms may be added in another order.
_vectorized_sum: Any = numba.njit(fastmath={"reassoc"}, no_cpython_wrapper=True, _nrt=False)


@_vectorized_sum  # type: ignore[untyped-decorator]
def _squared_gap(a: NDArray[Any], a_scale: float, b: NDArray[Any], b_scale: float) -> float:
    total = 0.0
    for at in range(len(a)):
        difference = a[at] * a_scale - b[at] * b_scale
        total += difference * difference
    return total


@_vectorized_sum  # type: ignore[untyped-decorator]
def _manhattan(a: NDArray[Any], b: NDArray[Any]) -> float:
    total = 0.0
    for at in range(len(a)):
        total += abs(np.float64(a[at]) - b[at])
    return total
