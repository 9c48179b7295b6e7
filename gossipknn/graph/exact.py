"""Exact search among sparse profiles, one tile of users after another.

An overlap is turned into a similarity only if it clears a *hurdle*, a quick test of whether it
could beat the query's k-th best so far. That comes from the measure's `least_overlap`: with none,
every pair clears it. A measure that is more than one sum is scored as in gossip, with no tiles.
"""

import math
import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Records
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.cores import in_parallel
from gossipknn.compute.intrinsics import LANES
from gossipknn.compute.plain_code import Bundle
from gossipknn.core.measures.built_in import Metric, measure_of
from gossipknn.core.measures.scoring import Batches, Floats, Scorer, similarity_of
from gossipknn.core.ratings import Ratings
from gossipknn.graph.best import Found, Keys, bar_of, empty_lists, for_each_batch, offer, unpacked
from gossipknn.graph.graph import Graph
from gossipknn.graph.tile import (
    TILE_USERS,
    Profiles,
    Sums,
    Tile,
    add_overlaps,
    profiles_of,
    sums_for,
    tile_of,
)

_MOST_QUERIES = 4_096  # In one call of the kernel, which Ctrl-C must wait for.
_SCAN_FROM = 1 / 8  # A query that met this many ratings per user scans the tile, not its lists.
_SPAN = 64  # Users that a scan tests at once.
_HANDFUL = 32  # Candidates that are gathered, with no branch to mispredict, before any is offered.
_SLACK = 1e-6  # Keeps the hurdle on the safe side of 32-bit rounding.
_CANDIDATE = np.dtype([("user", np.int64), ("score", np.float64)])


class _Query(NamedTuple):
    measure: Bundle
    row: int
    keys: Keys


def exact_graph(ratings: Ratings, k: int, metric: Metric) -> Graph:
    """Each user's k most similar others. Ties go to the id that sorts first."""
    count = len(ratings.users)
    k, name = min(k, max(count - 1, 0)), str(measure_of(metric))
    if all(map(operator.le, ratings.users, ratings.users[1:])):  # As every reader leaves them.
        return Graph(ratings.users, *nearest(ratings, np.arange(count), k, metric), name)
    order = np.array(sorted(range(count), key=ratings.users.__getitem__), np.int32)
    indices, similarities = nearest(ratings.take(order), np.argsort(order), k, metric)
    return Graph(ratings.users, np.where(indices < 0, -1, order[indices]), similarities, name)


def nearest(
    ratings: Ratings,
    rows: NDArray[np.int64],
    k: int,
    metric: Metric,
    *,
    among: int | None = None,
    unlike: bool = False,
) -> Found:
    """For each of `rows`, the k most similar others among the first so many users, or among all.

    Ties go to the earlier row. With `unlike`, users at a similarity of 0 or below count too.
    """
    scorer, among = Scorer(metric, ratings.items), len(ratings.users) if among is None else among
    lists = empty_lists(len(rows), k, -math.inf if unlike else 0)
    tiles = [
        slice(at, min(at + TILE_USERS, among)) for at in range(0, among if k else 0, TILE_USERS)
    ]
    fill = _fill_by_tiles if scorer.has_one_sum else _fill_by_scoring
    fill(scorer, ratings, np.asarray(rows, np.int64), tiles, lists)
    return Found(*unpacked(lists))


def _fill_by_tiles(
    scorer: Scorer, ratings: Ratings, rows: NDArray[np.int64], tiles: list[slice], lists: Keys
) -> None:
    profiles = profiles_of(ratings, scorer)

    def search(tile: Tile, batch: slice) -> None:
        passed = np.zeros(_HANDFUL + _SPAN, _CANDIDATE)
        _search(scorer.compiled, profiles, tile, rows[batch], sums_for(tile), passed, lists[batch])

    for users in tiles:
        tile = tile_of(scorer, profiles, len(ratings.items), users)
        for_each_batch(len(rows), _MOST_QUERIES, partial(search, tile))


def _fill_by_scoring(
    scorer: Scorer, ratings: Ratings, rows: NDArray[np.int64], tiles: list[slice], lists: Keys
) -> None:
    shelf = scorer.shelf_of(ratings)

    def search(first: int) -> None:
        queries, subjects = rows[first : first + LANES], np.full((1, LANES), NONE, np.int32)
        subjects[0, : len(queries)] = queries
        for users in tiles:
            others = np.arange(users.start, users.stop, dtype=np.int32)
            scores = scorer.score(shelf, Batches(subjects, np.array([0, len(others)]), others))
            _offer_scored(queries, users.start, scores.similarities, lists[first:])

    firsts = range(0, len(rows), LANES)
    in_parallel(search, firsts) if scorer.compiled else [*map(search, firsts)]


@kernel
def _offer_scored(rows: NDArray[np.int64], first: int, similarities: Floats, lists: Keys) -> None:
    for at in range(len(similarities)):
        for lane, row in enumerate(rows):
            if first + at != row:
                offer(lists[lane], first + at, similarities[at, lane])


@kernel
def _search(
    measure: Bundle,
    profiles: Profiles,
    tile: Tile,
    rows: NDArray[np.int64],
    sums: Sums,
    passed: Records,
    lists: Keys,
) -> None:
    for at in range(len(rows)):
        query = _Query(measure, rows[at], lists[at])
        met = add_overlaps(measure, profiles, query.row, tile, sums)
        slope, base = _hurdle(query, profiles, tile)
        needs_no_overlap = min(slope * tile.least_size, slope * tile.far_size) + base < 0
        if needs_no_overlap or met > _SCAN_FROM * len(tile.sizes):
            _sift_everyone(query, profiles, tile, sums.overlaps, passed)
        else:
            _sift_co_raters(query, profiles, tile, sums.overlaps, passed)


@subroutine
def _hurdle(query: _Query, profiles: Profiles, tile: Tile) -> tuple[float, float]:
    """(slope, base): only a user whose overlap is above slope * size + base can enter the list."""
    bar, size = bar_of(query.keys) * (1 - _SLACK), profiles.sizes[query.row]
    base = np.float64(query.measure.least_overlap(bar, size, 0.0))
    slope = (query.measure.least_overlap(bar, size, tile.far_size) - base) / tile.far_size
    if bar < 0 or not math.isfinite(slope):
        return 0.0, -math.inf
    return (slope - _SLACK * abs(slope)) / profiles.unit, (
        base - _SLACK * abs(base)
    ) / profiles.unit


@subroutine
def _sift_co_raters(
    query: _Query, profiles: Profiles, tile: Tile, overlaps: NDArray[Any], passed: Records
) -> None:
    slope, base = _hurdle(query, profiles, tile)
    count = 0
    for at in range(profiles.offsets[query.row], profiles.offsets[query.row + 1]):
        item = profiles.columns[at]
        for entry in range(tile.offsets[item], tile.offsets[item + 1]):
            user, candidate = tile.raters[entry], passed[np.uint64(count)]
            # Zeroed at once, a user who shares a second item cannot pass twice.
            overlap, overlaps[user] = overlaps[user], 0
            candidate.user, candidate.score = user, overlap
            count += overlap > slope * tile.sizes[user] + base
            if count == _HANDFUL:
                slope, base = _offer_all(query, profiles, tile, passed, count)
                count = 0
    _offer_all(query, profiles, tile, passed, count)


@subroutine
def _sift_everyone(
    query: _Query, profiles: Profiles, tile: Tile, overlaps: NDArray[Any], passed: Records
) -> None:
    real = tile.sizes.dtype.type
    slope, base = _hurdle(query, profiles, tile)
    count = 0
    for start in range(0, len(overlaps), _SPAN):
        span, sizes = overlaps[start : start + _SPAN], tile.sizes[start : start + _SPAN]
        any_passes = False
        for user in range(len(span)):
            any_passes |= real(span[user]) > real(slope) * sizes[user] + real(base)
        if not any_passes:
            continue
        for user in range(len(span)):
            candidate = passed[np.uint64(count)]
            candidate.user, candidate.score = start + user, span[user]
            count += real(span[user]) > real(slope) * sizes[user] + real(base)
        if count >= _HANDFUL:
            slope, base = _offer_all(query, profiles, tile, passed, count)
            count = 0
    _offer_all(query, profiles, tile, passed, count)
    for user in range(len(overlaps)):
        overlaps[user] = 0


@subroutine
def _offer_all(
    query: _Query, profiles: Profiles, tile: Tile, passed: Records, count: int
) -> tuple[float, float]:
    """Offer so many candidates, which come with overlaps as scores, and return the new hurdle."""
    first, size = tile.first, profiles.sizes[query.row]
    for at in range(count):  # On their own, the divisions overlap in time.
        overlap, other_size = (
            passed[at].score * profiles.unit,
            profiles.sizes[first + passed[at].user],
        )
        passed[at].score = similarity_of(query.measure, overlap, size, other_size)
    for at in range(count):
        if first + passed[at].user != query.row:
            offer(query.keys, first + passed[at].user, passed[at].score)
    return _hurdle(query, profiles, tile)
