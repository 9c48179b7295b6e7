"""Exact search among sparse profiles, one tile of users after another.

An overlap is turned into a similarity only if it clears a *hurdle*, a quick test of whether it
could beat the query's k-th best so far.
"""

import math
import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import Records
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.core.measures.built_in import EUCLIDEAN, JACCARD, MANHATTAN, code_of, similarity_of
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Metric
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
_SLACK = 1 - 1e-6  # Keeps the hurdle on the safe side of 32-bit rounding.
_CANDIDATE = np.dtype([("user", np.int64), ("score", np.float64)])


class _Query(NamedTuple):
    measure: int
    row: int
    keys: Keys


def exact_graph(ratings: Ratings, k: int, metric: Metric) -> Graph:
    """Each user's k most similar others. Ties go to the id that sorts first."""
    count = len(ratings.users)
    k = min(k, max(count - 1, 0))
    if all(map(operator.le, ratings.users, ratings.users[1:])):  # As every reader leaves them.
        return Graph(ratings.users, *nearest(ratings, np.arange(count), k, metric), metric)
    order = np.array(sorted(range(count), key=ratings.users.__getitem__), np.int32)
    indices, similarities = nearest(ratings.take(order), np.argsort(order), k, metric)
    return Graph(ratings.users, np.where(indices < 0, -1, order[indices]), similarities, metric)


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
    measure = code_of(metric)
    profiles = profiles_of(ratings, measure)
    lists = empty_lists(len(rows), k, -math.inf if unlike else 0)

    def search(tile: Tile, batch: slice) -> None:
        passed = np.zeros(_HANDFUL + _SPAN, _CANDIDATE)
        _search(measure, profiles, tile, rows[batch], sums_for(tile), passed, lists[batch])

    among = len(ratings.users) if among is None else among
    for first in range(0, among if k else 0, TILE_USERS):
        users = slice(first, min(first + TILE_USERS, among))
        tile = tile_of(measure, profiles, len(ratings.items), users)
        for_each_batch(len(rows), _MOST_QUERIES, partial(search, tile))
    return Found(*unpacked(lists))


@kernel
def _search(
    measure: int,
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
        slope, base = _hurdle(query, profiles)
        needs_no_overlap = slope * tile.least_size + base < 0
        if needs_no_overlap or met > _SCAN_FROM * len(tile.sizes):
            _sift_everyone(query, profiles, tile, sums.overlaps, passed)
        else:
            _sift_co_raters(query, profiles, tile, sums.overlaps, passed)


@subroutine
def _hurdle(query: _Query, profiles: Profiles) -> tuple[float, float]:
    """(slope, base): only a user whose overlap is above slope * size + base can enter the list."""
    bar, mass = bar_of(query.keys) * _SLACK, profiles.masses[query.row]
    if bar < 0:
        slope, base = 0.0, -math.inf
    elif query.measure == EUCLIDEAN:
        slope, base = _SLACK / 2, (mass * _SLACK - (1 / bar - 1) * (1 / bar - 1)) / 2
    elif query.measure == MANHATTAN:
        slope, base = _SLACK / 2, (mass * _SLACK - (1 / bar - 1)) / 2
    elif query.measure == JACCARD:
        slope, base = bar / (1 + bar), mass * bar / (1 + bar)
    else:
        slope, base = bar * math.sqrt(mass), 0.0
    return slope / profiles.unit, base / profiles.unit


@subroutine
def _sift_co_raters(
    query: _Query, profiles: Profiles, tile: Tile, overlaps: NDArray[Any], passed: Records
) -> None:
    slope, base = _hurdle(query, profiles)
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
                slope, base = _offer_all(query, profiles, tile.first, passed, count)
                count = 0
    _offer_all(query, profiles, tile.first, passed, count)


@subroutine
def _sift_everyone(
    query: _Query, profiles: Profiles, tile: Tile, overlaps: NDArray[Any], passed: Records
) -> None:
    real = tile.sizes.dtype.type
    slope, base = _hurdle(query, profiles)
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
            slope, base = _offer_all(query, profiles, tile.first, passed, count)
            count = 0
    _offer_all(query, profiles, tile.first, passed, count)
    for user in range(len(overlaps)):
        overlaps[user] = 0


@subroutine
def _offer_all(
    query: _Query, profiles: Profiles, first: int, passed: Records, count: int
) -> tuple[float, float]:
    """Offer so many candidates, which come with overlaps as scores, and return the new hurdle."""
    for at in range(count):  # On their own, the square roots and divisions overlap in time.
        overlap, other_mass = (
            passed[at].score * profiles.unit,
            profiles.masses[first + passed[at].user],
        )
        passed[at].score = similarity_of(
            query.measure, overlap, profiles.masses[query.row], other_mass
        )
    for at in range(count):
        if first + passed[at].user != query.row:
            offer(query.keys, first + passed[at].user, passed[at].score)
    return _hurdle(query, profiles)
