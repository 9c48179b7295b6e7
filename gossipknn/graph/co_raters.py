"""The search that visits only the pairs who share an item, through the lists of its raters."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.intrinsics import SPAN, above_line, trailing_zeros
from gossipknn.compute.plain_code import Bundle
from gossipknn.core.measures.scoring import similarity_of
from gossipknn.graph.best import offer
from gossipknn.graph.blocks import cut, for_each_batch
from gossipknn.graph.overlaps import Runs, Search, add_overlaps, raters_in, runs_of, set_hurdle

_TILE_USERS = 2**17  # Their overlaps and sizes stay in a core's own cache, or nearly.
_RATER_NS = 1.5  # To add to one rater's overlap, and to come back and test it.


class _Met(NamedTuple):
    """A span of the users that a query met, side by side, to be tested at once."""

    users: NDArray[np.uint32]
    overlaps: NDArray[Any]
    sizes: NDArray[Any]


def cost_ns(search: Search, raters: NDArray[np.intp], among: int) -> float:
    """An estimate, from how many rated each item."""
    return _RATER_NS * len(search.rows) / among * float(np.square(raters, dtype=float).sum())


def fill(measure: Bundle, profiles: csr_array, search: Search, among: int) -> None:
    runs = runs_of(profiles)

    def search_tile(tile: slice, raters: Runs, batch: slice) -> None:
        overlaps = np.zeros(tile.stop - tile.start, search.slopes.dtype)
        met = _Met(np.zeros(SPAN, np.uint32), *np.zeros((2, SPAN), overlaps.dtype))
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
    sizes = search.rough_sizes[first:]
    for query in range(*queries):
        row, count = search.rows[query], 0
        add_overlaps(measure, profiles, row, raters, overlaps)
        for item in profiles.members[profiles.offsets[row] : profiles.offsets[row + 1]]:
            entry, stop = np.int64(raters.offsets[item]), np.int64(raters.offsets[item + 1])
            while entry < stop:
                users = raters.members[entry : min(stop, entry + SPAN - count)]
                for at in range(len(users)):
                    user, place = users[at], np.uint64(count + at)
                    met.users[place], met.sizes[place] = user, sizes[user]
                    # Zeroed at once, a user who shares a second item is not offered twice.
                    met.overlaps[place], overlaps[user] = overlaps[user], 0
                entry, count = entry + len(users), count + len(users)
                if count == SPAN:
                    _sift(measure, search, query, first, met, -1)
                    count = 0
        _sift(measure, search, query, first, met, (1 << count) - 1)


@subroutine
def _sift(measure: Bundle, search: Search, query: int, first: int, met: _Met, bits: int) -> None:
    """Offer those who clear the hurdle, of the places that have their bit set."""
    passed = bits & above_line(
        met.overlaps, search.slopes[query], met.sizes, search.bases[query], 0
    )
    if not passed:
        return
    row, count = search.rows[query], 0
    while passed:  # On their own, the divisions and their cache misses overlap in time.
        at, passed = np.uint64(trailing_zeros(passed)), passed & passed - 1
        user, overlap = np.uint64(first + met.users[at]), np.float64(met.overlaps[at])
        similarity = similarity_of(measure, overlap, search.sizes[row], search.sizes[user])
        met.users[count] = user
        met.overlaps[count] = similarity if (overlap > 0) & (np.int64(user) != row) else 0
        count += 1
    for place in range(count):
        offer(search.lists[query], met.users[place], met.overlaps[place])
    set_hurdle(measure, search, query)
