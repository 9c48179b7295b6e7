"""A tile: an index of few enough users that one profile's overlaps with them all stay in cache.

An item that many of them rated is a dense column, added by vector instructions. Any other item is
a list of its raters.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gossipknn.compute.compiling import subroutine
from gossipknn.compute.plain_code import Bundle
from gossipknn.core.measures.scoring import Scorer
from gossipknn.core.ratings import Ratings

TILE_USERS = 16_384

# A place in a column costs about this share of what a place in a list does.
_POPULAR_SHARE = 0.05
_GANG = 4  # Columns that are added in one pass.
_MAX_HALF_STARS = 90  # A gang's sum of products must fit in 16 bits.
_CACHE_LINE_BYTES = 64


class Profiles(NamedTuple):
    """Whole and half stars are kept as integers, which is as exact and twice as fast."""

    offsets: NDArray[np.int64]  # (users + 1,)
    columns: NDArray[np.int32]  # (ratings,)
    weights: NDArray[Any]  # (ratings,) float32, or int8 that counts halves
    sizes: NDArray[np.float64]  # (users,)
    unit: float  # The overlap that a product of two weights of 1 stands for.


class Tile(NamedTuple):
    first: int  # The row of its first user.
    offsets: NDArray[np.uint32]  # (items + 1,)
    raters: NDArray[np.uint16]  # (ratings,) counted from `first`, item after item
    weights: NDArray[Any]  # (ratings,)
    longest_list: int  # An item with more raters than this has a column.
    slots: NDArray[np.int32]  # (items,) where in `dense` its column is, if it has one
    dense: NDArray[Any]  # (popular items, users)
    sizes: NDArray[Any]  # (users,) in 32 bits if the weights are integers
    least_size: float
    far_size: float  # At least as large as any, and above 0.


class Sums(NamedTuple):
    """One thread's room to add in."""

    overlaps: NDArray[Any]  # (users,) in `Profiles.unit`; zeros between queries
    slots: NDArray[np.int32]  # (_GANG,) columns that wait to be added,
    factors: NDArray[Any]  # (_GANG,) and the query's weights for them, or 0


def profiles_of(ratings: Ratings, scorer: Scorer) -> Profiles:
    weights, sizes = scorer.weigh(ratings)
    profiles = Profiles(ratings.offsets, ratings.columns, weights, sizes, 1.0)
    most_halves = 2 * float(max(weights.max(initial=0), -weights.min(initial=0)))
    may_overflow = most_halves**2 * ratings.lengths.max(initial=0) >= 2**31
    if not scorer.multiplies or not most_halves <= _MAX_HALF_STARS or may_overflow:
        return profiles
    halves = (2 * weights).astype(np.int8)
    return (
        profiles._replace(weights=halves, unit=0.25) if (halves == 2 * weights).all() else profiles
    )


def tile_of(scorer: Scorer, profiles: Profiles, items: int, users: slice) -> Tile:
    sizes, offsets = profiles.sizes[users], profiles.offsets[users.start : users.stop + 1]
    span = slice(offsets[0], offsets[-1])
    rows = profiles.weights[span], profiles.columns[span], (offsets - offsets[0]).astype(np.int32)
    by_item = csr_array(rows, shape=(len(sizes), items)).tocsc()
    # Only a product may take the gaps in a column for zeros.
    longest_list = int(len(sizes) * (_POPULAR_SHARE if scorer.multiplies else 1))
    popular = np.diff(by_item.indptr) > longest_list
    return Tile(
        users.start,
        by_item.indptr.astype(np.uint32),
        by_item.indices.astype(np.uint16),
        by_item.data,
        longest_list,
        np.cumsum(popular, dtype=np.int32) - 1,
        by_item[:, popular].T.toarray(order="C"),
        sizes.astype(np.float32 if by_item.dtype == np.int8 else np.float64),
        float(sizes.min()),
        float(sizes.max()) or 1.0,
    )


def sums_for(tile: Tile) -> Sums:
    whole = tile.weights.dtype == np.int8
    room = np.zeros(len(tile.sizes) + _CACHE_LINE_BYTES, np.int32 if whole else np.float64)
    # Start on a cache line, or every vector would straddle two.
    overlaps = room[-room.ctypes.data % _CACHE_LINE_BYTES // room.itemsize :][: len(tile.sizes)]
    factors = np.zeros(_GANG, np.int16 if whole else np.float64)
    return Sums(overlaps, np.zeros(_GANG, np.int32), factors)


@subroutine
def add_overlaps(measure: Bundle, profiles: Profiles, row: int, tile: Tile, sums: Sums) -> int:
    """Add up one profile's overlap with each user, and return how many ratings that met."""
    overlaps = sums.overlaps
    met = waiting = 0
    for at in range(profiles.offsets[row], profiles.offsets[row + 1]):
        item, weight = profiles.columns[at], overlaps.dtype.type(profiles.weights[at])
        entries = range(tile.offsets[item], tile.offsets[item + 1])
        met += len(entries)
        if not measure.multiplies:
            for entry in entries:
                term = measure.term(np.float64(weight), np.float64(tile.weights[entry]))
                overlaps[tile.raters[entry]] += term
        elif len(entries) > tile.longest_list:
            sums.slots[waiting], sums.factors[waiting] = tile.slots[item], weight
            waiting = (waiting + 1) % _GANG
            if not waiting:
                _add_columns(tile.dense, sums)
        else:
            for entry in entries:
                overlaps[tile.raters[entry]] += weight * tile.weights[entry]
    if waiting:
        _add_columns(tile.dense, sums)
    return met


@subroutine
def _add_columns(dense: NDArray[Any], sums: Sums) -> None:
    overlaps, slots, factors = sums
    a, b, c, d = dense[slots[0]], dense[slots[1]], dense[slots[2]], dense[slots[3]]
    p, q, r, s = factors[0], factors[1], factors[2], factors[3]
    for user in range(len(overlaps)):
        overlaps[user] += factors.dtype.type(p * a[user] + q * b[user] + r * c[user] + s * d[user])
    factors[0] = factors[1] = factors[2] = factors[3] = 0
