"""The best k found so far for each query, which every exact search fills.

A list is a row of *keys*, the greatest last. A key holds a 32-bit score above a row counted
downward, so that one comparison ranks by score and gives a tie to the earlier row. The order in
which rows are offered therefore changes nothing.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.cores import in_shares

# Their 63 bits always spell a positive, normal float. AVX2 has no maximum of 64-bit integers.
Keys: TypeAlias = NDArray[np.float64]

_LOW_31 = 2**31 - 1
_ENTRY_NS = 20.0


class Found(NamedTuple):
    indices: NDArray[np.int32]  # (queries, k) best first, then -1
    similarities: NDArray[np.floating]  # (queries, k) 0 beside a -1


def empty_lists(queries: int, k: int, floor: float) -> Keys:
    """Lists that only a score above `floor` can enter."""
    rank = int(_in_order(np.float32(floor).view(np.int32))) + 2**31
    return np.full((queries, k), rank << 31 | _LOW_31, np.int64).view(np.float64)


def filling_ns(k: int, offers: int) -> float:
    """An estimate for one list. Offered in random order, ever fewer rows enter it."""
    return _ENTRY_NS * k * math.log1p(offers / k)


def unpacked(lists: Keys) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The rows and their scores, best first. An empty place has -1 and 0."""
    rows, scores = np.empty(lists.shape, np.int32), np.empty(lists.shape, np.float32)
    in_shares(lambda at: _unpack(lists[at].view(np.int64), rows[at], scores[at]), *lists.shape)
    return rows, scores


@subroutine
def offer(keys: Keys, row: int, score: float | np.floating) -> None:
    key = _key_of(row, score)
    if key > keys[0]:
        # Every place is rewritten: that costs less than mispredicting where to stop.
        for place in range(len(keys) - 1):
            keys[place] = _greater(keys[place], _lesser(keys[place + 1], key))
        keys[-1] = _greater(keys[-1], key)


@subroutine
def offer_in_turn(keys: Keys, turn: int, row: int, score: float) -> None:
    """For rows that come nearly best first, to a list that has had at most `turn` offers."""
    key, place = _key_of(row, score), max(len(keys) - 1 - turn, 0)
    if key > keys[place]:
        while place + 1 < len(keys) and key > keys[place + 1]:
            keys[place], place = keys[place + 1], place + 1
        keys[place] = key


@subroutine
def bar_of(keys: Keys) -> float:
    """The score of the weakest in a list."""
    return np.float64(_score_in(np.float64(keys[0]).view(np.int64)))


@subroutine
def _key_of(row: int, score: float | np.floating) -> np.float64:
    rank = _in_kernel_order(np.float32(score).view(np.int32)) + 2**31
    return np.int64(rank << 31 | (_LOW_31 - 1 - row)).view(np.float64)


@subroutine
def _score_in(bits: Any) -> np.float32:
    return np.int32(_in_kernel_order((bits >> 31) - 2**31)).view(np.float32)


@kernel
def _unpack(lists: NDArray[np.int64], rows: NDArray[np.int32], scores: NDArray[np.float32]) -> None:
    for query in range(len(lists)):
        for place in range(lists.shape[1]):
            bits = lists[query, np.uint64(lists.shape[1] - 1 - place)]
            row = _LOW_31 - 1 - (bits & _LOW_31)
            rows[query, place], scores[query, place] = row, _score_in(bits) if row >= 0 else 0


def _in_order(bits: Any) -> Any:
    """A float's bits as an integer that sorts as the float does, or back again."""
    return bits ^ (bits >> 31 & _LOW_31)


_in_kernel_order = subroutine(_in_order)
# One instruction each, where `max` and `min` would also look for NaN.
_greater: Any = subroutine(lambda a, b: a if a > b else b)
_lesser: Any = subroutine(lambda a, b: a if a < b else b)
