"""What both searches by overlaps share: lists of each item's raters, and the hurdles.

A query's *hurdle* is a quick test of whether an overlap could beat its k-th best so far. The first
hurdles tell whether users who share nothing matter at all. They come from the measure's
`least_overlap`: with none, every pair clears them.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gossipknn.compute.arrays import padded
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.intrinsics import SPAN, prefetch
from gossipknn.compute.plain_code import Bundle
from gossipknn.core.measures.scoring import Floats, Scorer
from gossipknn.core.ratings import Ratings
from gossipknn.graph.best import Keys, bar_of

_AHEAD = 4  # Lists that are fetched before their turn.
_SLACK = 1e-6  # Keeps the hurdle on the safe side of 32-bit rounding.


class Runs(NamedTuple):
    """Compressed rows: each user's items, or each item's raters. Unsigned indices are faster."""

    offsets: NDArray[np.uint64]  # (runs + 1,)
    members: NDArray[np.uint32]  # (ratings,)
    weights: Floats  # (ratings,)


class Search(NamedTuple):
    """Only a user whose overlap is above slope * size + base can enter a query's list.

    The last three have the type that overlaps are added in. NaN fills them up to whole spans.
    """

    rows: NDArray[np.int64]  # (queries,)
    lists: Keys  # (queries, k)
    sizes: NDArray[np.float64]  # (users,)
    far_size: float  # At least as large as any, and above 0.
    rough_sizes: NDArray[Any]  # (users,)
    slopes: NDArray[Any]  # (queries,)
    bases: NDArray[Any]  # (queries,)


def begin_search(
    scorer: Scorer, ratings: Ratings, rows: NDArray[np.int64], lists: Keys
) -> tuple[csr_array, Search]:
    """The weights as a matrix of users by items, and a search with its first hurdles."""
    weights, sizes = scorer.weigh(ratings)
    fits = scorer.multiplies and _are_exact_in_32_bits(ratings.offsets, weights)
    real = np.float32 if fits else np.float64
    lines = sizes.astype(real), np.zeros(len(rows), real), np.zeros(len(rows), real)
    far_size = float(sizes.max()) or 1.0
    search = Search(rows, lists, sizes, far_size, *(padded(each, SPAN, np.nan) for each in lines))
    _set_hurdles(scorer.compiled, search)
    offsets = ratings.offsets.astype(np.int32 if len(weights) < 2**31 else np.int64)
    return csr_array((weights, ratings.columns, offsets), (len(sizes), len(ratings.items))), search


@kernel
def _are_exact_in_32_bits(offsets: NDArray[np.int64], weights: Floats) -> bool:
    """So are sums of products of small weights in halves, as stars are. That is twice as fast."""
    for row in range(len(offsets) - 1):
        squares, is_whole = 0.0, True
        for weight in weights[offsets[row] : offsets[row + 1]]:
            halves = 2.0 * weight
            squares, is_whole = squares + halves * halves, is_whole & (np.rint(halves) == halves)
        if not is_whole or squares > 2**24:  # No sum of products is above both squares.
            return False
    return True


def needs_overlap(search: Search) -> bool:
    """Whether users who share nothing can never be neighbors."""
    return not any((part < 0).any() for part in (search.slopes, search.sizes, search.bases))


def runs_of(matrix: Any) -> Runs:
    members = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return Runs(matrix.indptr.astype(np.uint64), members, matrix.data)


def raters_in(profiles: csr_array, users: slice) -> Runs:
    """For each item, those of these users who rated it, counted from the first of them."""
    is_all = users.stop - users.start == profiles.shape[0]
    return runs_of((profiles if is_all else profiles[users]).tocsc())


@subroutine
def add_overlaps(
    measure: Bundle, profiles: Runs, row: int, raters: Runs, overlaps: NDArray[Any]
) -> None:
    real = overlaps.dtype.type
    for at in range(profiles.offsets[row], profiles.offsets[row + 1]):
        _fetch_ahead(profiles.members, np.int64(at), raters)
        item, weight = profiles.members[at], real(profiles.weights[at])
        for entry in range(raters.offsets[item], raters.offsets[item + 1]):
            overlaps[raters.members[entry]] += measure.term(weight, real(raters.weights[entry]))


@subroutine
def _fetch_ahead(items: NDArray[np.uint32], at: Any, raters: Runs) -> None:
    """Among many items nearly every list is a cache miss, and so is the place where it starts."""
    last = len(items) - 1
    prefetch(raters.offsets, items[min(at + 2 * _AHEAD, last)], 1)
    start = raters.offsets[items[min(at + _AHEAD, last)]]
    prefetch(raters.members, start, 2)
    prefetch(raters.weights, start, 2)


@subroutine
def set_hurdle(measure: Bundle, search: Search, query: int) -> None:
    bar, size = bar_of(search.lists[query]) * (1 - _SLACK), search.sizes[search.rows[query]]
    base = np.float64(measure.least_overlap(bar, size, 0.0))
    slope = (measure.least_overlap(bar, size, search.far_size) - base) / search.far_size
    is_known = bar >= 0 and math.isfinite(slope)
    search.slopes[query] = slope - _SLACK * abs(slope) if is_known else 0
    search.bases[query] = base - _SLACK * abs(base) if is_known else -math.inf


@kernel
def _set_hurdles(measure: Bundle, search: Search) -> None:
    for query in range(len(search.rows)):
        set_hurdle(measure, search, query)
