"""The search that visits only the pairs who share an item, through the lists of its raters.

All whom a query meets are scored side by side, by vector instructions. A *floor* is then found that
few more than k of them reach, since entering a list is what costs most.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.intrinsics import SPAN, above_line, trailing_zeros
from gossipknn.compute.plain_code import Bundle
from gossipknn.core.measures.scoring import Floats, similarity_of
from gossipknn.graph.best import filling_ns, offer
from gossipknn.graph.blocks import cut, for_each_batch
from gossipknn.graph.overlaps import Runs, Search, add_overlaps, raters_in, runs_of

_TILE_USERS = 2**17  # Their overlaps and sizes stay in a core's own cache, or nearly.
_RATER_NS = 1.5  # To add to one rater's overlap, and to come back and score it.


class _Met(NamedTuple):
    """Room for the users that one query meets."""

    users: NDArray[np.uint32]  # Counted from the first of the tile.
    overlaps: NDArray[Any]
    sizes: NDArray[np.float64]
    scores: Floats
    tops: NDArray[np.int32]  # (2k or more, in whole spans,) Positive floats sort as their bits do.


def cost_ns(search: Search, raters: NDArray[np.intp], among: int) -> float:
    """An estimate, from how many rated each item."""
    (queries, k), met = search.lists.shape, np.square(raters, dtype=float).sum() / among
    return float(queries * (_RATER_NS * met + filling_ns(k, 2 * k)))


def fill(measure: Bundle, profiles: csr_array, search: Search, among: int) -> None:
    runs, real, groups = runs_of(profiles), search.slopes.dtype, 2 * search.lists.shape[1]

    def search_tile(tile: slice, raters: Runs, batch: slice) -> None:
        overlaps = np.zeros(tile.stop - tile.start, real)
        room: Any = partial(np.empty, len(overlaps) + SPAN)
        tops = np.empty(groups + -groups % SPAN, np.int32)
        met = _Met(room(np.uint32), room(real), room(np.float64), room(np.float32), tops)
        _search(measure, search, runs, (batch.start, batch.stop), raters, tile.start, overlaps, met)

    for tile in cut(among, _TILE_USERS):
        for_each_batch(len(search.rows), partial(search_tile, tile, raters_in(profiles, tile)))


@kernel
def _search(
    measure: Bundle,
    search: Search,
    profiles: Runs,
    queries: tuple[int, int],
    raters: Runs,
    first: int,
    overlaps: NDArray[Any],
    met: _Met,
) -> None:
    sizes = search.sizes[first:]
    for query in range(*queries):
        row, keys = search.rows[query], search.lists[query]
        add_overlaps(measure, profiles, row, raters, overlaps)
        if 0 <= row - first < len(overlaps):
            overlaps[row - first] = 0
        count, size = _collect(profiles, row, raters, overlaps, met), search.sizes[row]
        for at in range(count):  # Apart, so that the next loop is vectorized.
            met.sizes[at] = sizes[met.users[at]]
        for at in range(count):
            overlap = np.float64(met.overlaps[at])
            met.scores[at] = similarity_of(measure, overlap, size, met.sizes[at])
        for at in range(SPAN):
            met.scores[np.uint64(count + at)] = 0
        floor = _floor(met.scores, count, len(keys), met.tops)
        for start in range(0, count, SPAN):
            passed = above_line(met.scores, 0, 0, floor, start)
            while passed:
                at, passed = start + trailing_zeros(passed), passed & passed - 1
                offer(keys, first + met.users[at], met.scores[at])


@subroutine
def _collect(profiles: Runs, row: int, raters: Runs, overlaps: NDArray[Any], met: _Met) -> int:
    """Move the overlaps above 0 to `met`, and count them. All are left at 0."""
    count = 0
    for item in profiles.members[profiles.offsets[row] : profiles.offsets[row + 1]]:
        for entry in range(raters.offsets[item], raters.offsets[item + 1]):
            user, place = raters.members[entry], np.uint64(count)
            # Zeroed at once, a user who shares a second item is not counted twice.
            overlap, overlaps[user] = overlaps[user], 0
            met.users[place], met.overlaps[place] = user, overlap
            count += overlap > 0
    return count


@subroutine
def _floor(scores: Floats, count: int, k: int, tops: NDArray[np.int32]) -> np.float32:
    """0, or a score that k exceed: just below the k-th best of the tops of some groups."""
    if count <= len(tops):
        return np.float32(0)
    for at in range(len(tops)):
        tops[at] = 0
    first = 0
    for start in range(0, count, SPAN):
        for at in range(SPAN):
            group, score = np.uint64(first + at), np.float32(scores[np.uint64(start + at)])
            tops[group] = max(tops[group], score.view(np.int32))
        first = first + SPAN if first + SPAN < len(tops) else 0
    kth = 1
    for top in tops:
        as_good = np.int32(0)
        for at in range(len(tops)):
            as_good = np.int32(as_good + (tops[at] >= top))
        kth = max(kth, top if as_good >= k else 0)
    return np.int32(kth - 1).view(np.float32)
