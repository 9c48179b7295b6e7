"""Dense points, and the one way in which every search among them measures a pair: in 64 bits."""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.compiling import subroutine
from gossipknn.graph.best import Keys, bar_of


class Points(NamedTuple):
    values: NDArray[np.floating]  # (points, dimensions)
    scales: NDArray[np.float64]  # (points,) 1, or under cosine what makes a row's length 1

    def take(self, rows: slice | NDArray[np.intp]) -> "Points":
        return Points(self.values[rows], self.scales[rows])

    def scaled(self) -> NDArray[np.float64]:
        return self.values * self.scales[:, None]


class PointSearch(NamedTuple):
    is_cosine: bool
    is_manhattan: bool
    base: Points
    queries: Points
    selves: NDArray[np.intp]  # (queries,) the row of `base` that each is, or -1
    lists: Keys  # (queries, k) A score is minus a distance.

    def of_queries(self, some: NDArray[np.intp]) -> "PointSearch":
        """With copies of their lists."""
        queries = self.queries.take(some)
        return self._replace(queries=queries, selves=self.selves[some], lists=self.lists[some])


def points_of(values: NDArray[Any], is_cosine: bool) -> Points:
    if not is_cosine:
        return Points(values, np.ones(len(values)))
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values, dtype=np.float64))
    return Points(values, 1 / np.where(lengths > 0, lengths, np.inf))


@subroutine
def distance(search: PointSearch, query: int, row: int) -> float:
    point, other = search.queries.values[query], search.base.values[row]
    scale, other_scale = search.queries.scales[query], search.base.scales[row]
    if search.is_manhattan:
        return _manhattan(point, other)  # type: ignore[no-any-return]
    if scale == 0 or other_scale == 0:
        return 1.0
    gap = squared_gap(point, scale, other, other_scale)
    # By way of the cosine, so that parallel rows tie at exactly 0.
    return 1 - (1 - gap / 2) if search.is_cosine else math.sqrt(gap)


@subroutine
def reach_of(search: PointSearch, query: int) -> float:
    """No scaled point that is farther than this can enter a query's list, however it is rounded."""
    farthest = -bar_of(search.lists[query]) * (1 + 1e-6) + 1e-15
    return math.sqrt(2 * farthest) if search.is_cosine else farthest


# A sum is only vectorized if its terms may be added in another order.
_vectorized_sum: Any = numba.njit(fastmath={"reassoc"}, no_cpython_wrapper=True, _nrt=False)


@_vectorized_sum  # type: ignore[untyped-decorator]
def squared_gap(a: NDArray[Any], a_scale: float, b: NDArray[Any], b_scale: float) -> float:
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
