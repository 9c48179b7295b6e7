"""The best k found so far for each query, which every exact search fills.

A list is a row of *keys*, the greatest last. A key holds a 32-bit score above a row counted
downward, so that one comparison ranks by score and gives a tie to the earlier row.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.cores import THREADS, in_parallel, in_shares

Keys: TypeAlias = NDArray[np.int64]

_ALL_BUT_SIGN = 2**31 - 1


class Found(NamedTuple):
    indices: NDArray[np.int32]  # (queries, k) best first, then -1
    similarities: NDArray[np.floating]  # (queries, k) 0 beside a -1


def empty_lists(queries: int, k: int, floor: float) -> Keys:
    """Lists that only a score above `floor` can enter."""
    bits = int(_in_order(np.float32(floor).view(np.int32)))
    return np.full((queries, k), bits << 32 | 2**32 - 1)


def unpacked(lists: Keys) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The rows and their scores, best first. An empty place has -1 and 0."""
    rows, scores = np.empty(lists.shape, np.int32), np.empty(lists.shape, np.float32)
    in_shares(lambda at: _unpack(lists[at], rows[at], scores[at]), *lists.shape)
    return rows, scores


def for_each_batch(count: int, most: int, work: Callable[[slice], object]) -> None:
    """Share queries among the cores, in enough batches that slow ones even out."""
    size = min(max(count // (4 * THREADS), 64), most)
    in_parallel(work, [slice(first, first + size) for first in range(0, count, size)])


@subroutine
def offer(keys: Keys, row: int, score: float | np.floating) -> None:
    key = _in_kernel_order(np.float32(score).view(np.int32)) << 32 | (2**32 - 2 - row)
    if key > keys[0]:
        # Every place is rewritten: that costs less than mispredicting where to stop.
        for place in range(len(keys) - 1):
            keys[place] = max(keys[place], min(keys[place + 1], key))
        keys[-1] = max(keys[-1], key)


@subroutine
def bar_of(keys: Keys) -> float:
    """The score of the weakest in a list."""
    return np.float64(_score_in(keys[0]))


@subroutine
def _score_in(key: int) -> np.float32:
    return np.int32(_in_kernel_order(key >> 32)).view(np.float32)


@kernel
def _unpack(lists: Keys, rows: NDArray[np.int32], scores: NDArray[np.float32]) -> None:
    for query in range(len(lists)):
        for place, key in enumerate(lists[query, ::-1]):
            rows[query, place] = -2 - np.int32(key)
            scores[query, place] = _score_in(key) if rows[query, place] >= 0 else 0


def _in_order(bits: Any) -> Any:
    """A float's bits as an integer that sorts as the float does, or back again."""
    return bits ^ (bits >> 31 & _ALL_BUT_SIGN)


_in_kernel_order = subroutine(_in_order)
