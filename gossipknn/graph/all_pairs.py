"""The search that visits every pair, and only once if every user is a query.

An item that many rated is a dense column, added by vector instructions. Any other item is a list of
its raters. Columns are cut into *strips* of so few users that their sums stay in registers, and a
group of queries passes over one strip while it is in cache.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gossipknn.compute.arrays import aligned_zeros
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.cores import in_parallel
from gossipknn.compute.intrinsics import SPAN, STRIP_BYTES, above_line, add_rows, trailing_zeros
from gossipknn.compute.plain_code import Bundle
from gossipknn.core.measures.scoring import Floats, Scorer, similarity_of
from gossipknn.graph.best import filling_ns, offer
from gossipknn.graph.blocks import LEAST_MUTUAL_TILES, TileSearch, for_each_block
from gossipknn.graph.overlaps import Runs, Search, add_overlaps, raters_in, runs_of, set_hurdle

_TILE_USERS = 4_096
_GROUP_BYTES = 2**19  # Of a group's overlaps with a tile.

_RATER_NS = 0.7  # To add to one rater's overlap from a list,
_LIST_NS = 5.0  # and to begin a list.
_COLUMN_NS = 0.008  # For each byte of the sums: to add a column to them,
_TEST_NS = 0.04  # and to test and clear them.


class Plan(NamedTuple):
    is_mutual: bool
    has_column: NDArray[np.bool_]  # (items,)
    cost_ns: float  # An estimate.


class _Profiles(NamedTuple):
    in_lists: Runs
    in_columns: Runs  # Of these, the members are counted among the items that have a column.


class _Tile(NamedTuple):
    first: int  # The row of its first user.
    raters: Runs
    strips: Floats  # (strips, columns, users in a strip)


def plan_for(scorer: Scorer, search: Search, raters: NDArray[np.intp], among: int) -> Plan:
    """From how many rated each item. It decides how sums are rounded, so threads have no say."""
    (queries, k), sum_bytes = search.lists.shape, among * search.slopes.itemsize
    # Only a product is sure to be the same both ways, and may take a column's gaps for zeros.
    is_mutual = scorer.multiplies and np.array_equal(search.rows, np.arange(among))
    as_column = _COLUMN_NS * sum_bytes if scorer.multiplies else np.inf
    has_column = as_column < _RATER_NS * raters
    tiles = max(among / _TILE_USERS, LEAST_MUTUAL_TILES if is_mutual else 1)
    adding = raters * np.where(has_column, as_column, _RATER_NS * raters + _LIST_NS * tiles)
    meeting = (adding.sum() / among + _TEST_NS * sum_bytes) / (2 if is_mutual else 1)
    return Plan(is_mutual, has_column, float(queries * (meeting + filling_ns(k, among))))


def fill(measure: Bundle, profiles: csr_array, search: Search, among: int, plan: Plan) -> None:
    parts = in_parallel(lambda items: profiles[:, items], [~plan.has_column, plan.has_column])
    for part in parts:
        part.sort_indices()  # So that a sum is rounded alike from either side.
    runs, real = _Profiles(*map(runs_of, parts)), search.slopes.dtype

    def prepare(users: slice) -> TileSearch:
        width = -(-(users.stop - users.start) // SPAN) * SPAN
        strips = _strips_of(parts[1][users], width, STRIP_BYTES // real.itemsize)
        tile = _Tile(users.start, raters_in(parts[0], users), strips)

        def search_tile(batch: slice, mirrors: bool) -> None:
            group = min(_GROUP_BYTES // (width * real.itemsize), batch.stop - batch.start)
            overlaps = aligned_zeros((group, width), real)
            _search(
                measure, search, runs, (batch.start, batch.stop), tile, among, mirrors, overlaps
            )

        return search_tile

    for_each_block(len(search.rows), among, plan.is_mutual, _TILE_USERS, prepare)


def _strips_of(profiles: csr_array, width: int, each: int) -> Floats:
    columns = profiles.shape[1]
    strips = aligned_zeros((width // each, columns, each), np.float32)
    strip, place = np.divmod(np.arange(profiles.shape[0]), each)
    starts = np.repeat(strip * columns * each + place, np.diff(profiles.indptr))
    strips.ravel()[starts + profiles.indices * each] = profiles.data
    return strips


@kernel
def _search(
    measure: Bundle,
    search: Search,
    profiles: _Profiles,
    queries: tuple[int, int],
    tile: _Tile,
    among: int,
    mirrors: bool,
    overlaps: NDArray[Any],
) -> None:
    for first in range(queries[0], queries[1], len(overlaps)):
        rows = search.rows[first : min(first + len(overlaps), queries[1])]
        for at in range(len(rows)):
            add_overlaps(measure, profiles.in_lists, rows[at], tile.raters, overlaps[at])
        _add_columns(profiles.in_columns, rows, tile.strips, overlaps)
        for at in range(len(rows)):
            _sift(measure, search, first + at, tile.first, among, mirrors, overlaps[at])


@subroutine
def _add_columns(
    profiles: Runs, rows: NDArray[np.int64], strips: Floats, overlaps: NDArray[Any]
) -> None:
    for strip in range(len(strips) if strips.size else 0):
        for at in range(len(rows)):
            own = slice(profiles.offsets[rows[at]], profiles.offsets[rows[at] + 1])
            sums = overlaps[at, strip * strips.shape[2] :]
            add_rows(profiles.members[own], profiles.weights[own], strips[strip], sums)


@subroutine
def _sift(
    measure: Bundle,
    search: Search,
    query: int,
    first: int,
    among: int,
    mirrors: bool,
    overlaps: NDArray[Any],
) -> None:
    """Offer the users from `first` on to a query, and perhaps it to them. Clears the overlaps."""
    row, sizes = search.rows[query], search.rough_sizes[first:]
    slopes, bases = search.slopes[first:], search.bases[first:]
    for start in range(0, len(overlaps), SPAN):
        passed = above_line(overlaps, search.slopes[query], sizes, search.bases[query], start)
        while passed:
            at, passed = start + trailing_zeros(passed), passed & passed - 1
            if first + at != row and first + at < among:
                _offer_one(measure, search, query, first + at, overlaps[at])
        passed = mirrors and above_line(overlaps, slopes, search.rough_sizes[row], bases, start)
        while passed:
            at, passed = start + trailing_zeros(passed), passed & passed - 1
            _offer_one(measure, search, first + at, row, overlaps[at])
    for at in range(len(overlaps)):
        overlaps[at] = 0


@subroutine
def _offer_one(measure: Bundle, search: Search, query: int, user: int, overlap: float) -> None:
    size, other_size = search.sizes[search.rows[query]], search.sizes[user]
    offer(search.lists[query], user, similarity_of(measure, np.float64(overlap), size, other_size))
    set_hurdle(measure, search, query)
