"""Sharing a search among the cores: *tiles* of the rows searched, against batches of queries."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from threading import Lock

from gossipknn.compute.cores import THREADS, in_parallel
from gossipknn.compute.intrinsics import SPAN

# Searches one tile for a batch of queries. If told to *mirror*, it offers each query to the tile's
# own lists as well.
TileSearch = Callable[[slice, bool], object]

LEAST_MUTUAL_TILES = 16  # The pairs within a tile are not mirrored, so they should be few.
_MOST_QUERIES = 4_096  # In one call of a kernel, which Ctrl-C must wait for.
_LEAST_TILE = 4 * SPAN  # Below that, the calls cost more than mirroring saves.


def cut(count: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def for_each_batch(count: int, work: Callable[[slice], object], most: int = _MOST_QUERIES) -> None:
    """Share queries among the cores, in enough batches that slow ones even out."""
    in_parallel(work, cut(count, min(max(count // (4 * THREADS), 64), most)))


def for_each_block(
    queries: int, count: int, is_mutual: bool, most: int, prepare: Callable[[slice], TileSearch]
) -> None:
    """Have each query meet each of `count` rows, `most` at a time, which must be whole spans.

    In a mutual search the queries are those rows, and two tiles meet only once. The lists of both
    are then written, so each tile has a lock.
    """
    if not is_mutual:
        for tile in cut(count, most):
            for_each_batch(queries, partial(_unmirrored, prepare(tile)), most)
        return
    size = min(max(count // max(LEAST_MUTUAL_TILES, 4 * THREADS), _LEAST_TILE), most)
    tiles = cut(count, size + -size % SPAN)
    locks = [Lock() for _ in tiles]

    def meet_earlier_tiles(own: int) -> None:
        search = prepare(tiles[own])
        for other in own, *range(own):
            with locks[other], nullcontext() if other == own else locks[own]:
                search(tiles[other], other != own)

    in_parallel(meet_earlier_tiles, range(len(tiles))[::-1])  # The longest task first.


def _unmirrored(search: TileSearch, batch: slice) -> None:
    search(batch, False)
